"""Calls a user's function on each set of inputs that `.call.json` lists, or times it on one."""

import contextlib
import inspect
import json
import os
import resource
import runpy
import signal
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from typing import Any

try:
    import numpy as np
except ImportError:
    sys.exit(
        f"a Python reference needs NumPy; install it with: {sys.executable} -m pip install numpy"
    )

Function = Callable[..., Any]


def load(path: str, name: str) -> Function:
    """Imports the file as a module, so that it finds the modules beside it."""
    sys.path.insert(0, str(Path(path).absolute().parent))
    loader = SourceFileLoader(Path(path).stem, path)
    spec = spec_from_loader(loader.name, loader)
    assert spec
    module = module_from_spec(spec)
    sys.modules.setdefault(loader.name, module)
    loader.exec_module(module)
    function: Function | None = getattr(module, name, None)
    if not callable(function):
        others = ", ".join(name for name, _ in inspect.getmembers(module, inspect.isfunction))
        sys.exit(f"{path} has no function `{name}`; it has: {others or 'none'}")
    return function


def arguments(function: Function, folder: str, variables: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs and variables that the function's parameters name."""
    files = {path.stem: path for path in sorted(Path(f"{folder}in").iterdir())}
    parameters = inspect.signature(function).parameters.values()
    takes_all = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    names = list(files) if takes_all else []
    for parameter in parameters:
        is_variadic = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        if parameter.name in files or parameter.name in variables:
            names.append(parameter.name)
        elif parameter.default is parameter.empty and not is_variadic:
            known = ", ".join({**files, **variables}) or "none"
            sys.exit(
                f"its parameter `{parameter.name}` is no input or variable; those are: {known}"
            )

    def value(name: str) -> Any:
        if name not in files:
            return variables[name]
        array = np.load(files[name])
        return array if array.ndim else array[()] if array.dtype.names else array.item()

    return {name: value(name) for name in names}


def by_name(returned: Any, outputs: list[str], needed: list[str]) -> Mapping[str, Any]:
    """Names what the function has returned."""
    if isinstance(returned, tuple) and len(returned) == len(outputs):
        return dict(zip(outputs, returned))
    if isinstance(returned, Mapping) and all(name in returned for name in needed):
        return returned
    if len(needed) == 1 and returned is not None and not isinstance(returned, Mapping):
        return {needed[0]: returned}
    wanted = needed[0] if len(needed) == 1 else f"a dict with {', '.join(needed)}"
    given = f"a dict with {list(returned)}" if isinstance(returned, Mapping) else type(returned)
    sys.exit(f"it must return {wanted}, and returns {'nothing' if returned is None else given}")


def as_array(answer: Any) -> Any:
    """NumPy takes no PyTorch tensor that is on a GPU, has a float that NumPy lacks, or has a gradient."""
    if hasattr(answer, "detach"):
        answer = answer.detach().cpu()
        is_exotic = "bfloat16" in str(answer.dtype) or "float8" in str(answer.dtype)
        answer = answer.float() if is_exotic else answer
    return np.asarray(answer)


@contextlib.contextmanager
def within(seconds: float, input_bytes: int) -> Iterator[None]:
    """Limits time and memory, since a function may take a random integer for a count or a size."""
    limits = resource.getrlimit(resource.RLIMIT_DATA)
    used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (used + (4 << 30) + 32 * input_bytes, limits[1]))
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        resource.setrlimit(resource.RLIMIT_DATA, limits)


def main() -> None:
    request = json.loads(Path(".call.json").read_text(encoding="utf-8"))
    function = load(*sys.argv[1:])

    def answer(folder: str, place: Callable[[str, Any], Any] = lambda _, value: value) -> None:
        given = arguments(function, folder, request["variables"])
        returned = function(**{name: place(name, value) for name, value in given.items()})
        for name in request["needed"]:
            array = as_array(by_name(returned, request["outputs"], request["needed"])[name])
            np.save(".answer.npy", array.astype(np.uint8) if array.dtype == bool else array)
            os.replace(".answer.npy", f"{folder}out/{name}.npy")

    if "timing" in request:
        watch = runpy.run_path(".timing.py")["Stopwatch"](
            request["timing"] | {"written": request["outputs"]}
        )
        answer("", watch.placed)
        times = watch.times(function, arguments(function, "", request["variables"]))
        Path("times.json").write_text(json.dumps(times), encoding="utf-8")
    for folder, seconds in request.get("cases", []):
        if seconds is None:
            answer(folder)
            continue
        # The audit drops the data on which the function fails.
        size = sum(path.stat().st_size for path in Path(f"{folder}in").iterdir())
        with contextlib.suppress(BaseException), within(seconds, size):
            answer(folder)


if __name__ == "__main__":
    try:
        main()
    except Exception as error:  # noqa: BLE001
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [
            frame
            for frame in report.stack
            if frame.filename != __file__ and not frame.filename.startswith("<frozen")
        ]
        is_missing = isinstance(error, (ModuleNotFoundError, FileNotFoundError))
        hint = "if that is a file of the project, add it to the `inputs` beside `python`"
        sys.exit("".join([*report.format(), hint if is_missing else ""]).rstrip())
