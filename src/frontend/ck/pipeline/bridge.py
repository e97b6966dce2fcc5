"""Calls one function of a CK hook, with the real `ck` package as its kernel.

Usage: bridge.py REQUEST ANSWER. The request names the script and the function, and holds the
function's argument. The answer holds what it returned and the variables as it left them.
"""

import importlib.util
import json
import os
import sys
import types
from typing import Any

# graphrun takes this status to mean that something must be installed.
NO_CK = 86


def load(name: str, path: str) -> types.ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        sys.exit(f"{path} is not a Python module")
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    spec.loader.exec_module(module)
    return module


def supply_imp() -> None:
    """CK loads its modules with `imp`, which left Python in 3.12."""

    def find_module(name: str, folders: list[str]) -> tuple[Any, str, None]:
        path = os.path.join(folders[0], name + ".py")
        if not os.path.isfile(path):
            raise ImportError(f"No module named {name!r}")
        return open(path, "rb"), path, None

    def load_module(name: str, _file: Any, path: str, _details: None) -> types.ModuleType:
        return load(name, path)

    imp = types.ModuleType("imp")
    vars(imp).update(find_module=find_module, load_module=load_module)
    sys.modules["imp"] = imp


def finite(value: Any) -> Any:
    """The value with NaN and the infinities, which JSON lacks, as null."""
    return json.loads(json.dumps(value, default=str), parse_constant=lambda _: None)


def main(request_path: str, answer_path: str) -> None:
    with open(request_path, encoding="utf-8") as file:
        request = json.load(file)
    if sys.version_info >= (3, 12):
        supply_imp()
    try:
        kernel = importlib.import_module("ck.kernel")
    except ModuleNotFoundError as error:
        print(f"the program's hooks need CK in {sys.executable} ({error}): pip install ck")
        sys.exit(NO_CK)
    started = kernel.init({})
    if started["return"] > 0:
        sys.exit(f"CK did not start: {started['error']}")

    script, name = request["script"], request["function"]
    sys.path.insert(0, os.path.dirname(script))
    hook = load("ck_hook", script)
    vars(hook)["ck"] = kernel
    argument = {**request["argument"], "ck_kernel": kernel}
    if hasattr(hook, name):
        result = getattr(hook, name)(argument)
    elif name == "ck_postprocess":
        result = {"return": 0}
    else:
        sys.exit(f"{script} defines no function {name}")
    if not isinstance(result, dict) or "return" not in result:
        sys.exit(f"{name} must return a dict with the key 'return', not {result!r}")
    if result["return"] != 0:
        sys.exit(f"{name} returned {result['return']}: {result.get('error', 'no error text')}")

    answer = {
        "result": result,
        "env": argument["env"],
        "checks": hasattr(hook, "ck_check_output"),
    }
    with open(answer_path, "w", encoding="utf-8") as file:
        json.dump(finite(answer), file)


if __name__ == "__main__":
    main(*sys.argv[1:])
