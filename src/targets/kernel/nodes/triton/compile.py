"""Compiles the variant of a Triton function that `.request.json` describes. It needs no GPU.

Starting Triton takes seconds, so the process then waits for further requests.
"""

import ast
import importlib.util
import json
import os
import re
import sys
import types
import warnings
from pathlib import Path
from typing import Any, NoReturn

# The status that blames the installation, and not the variant.
UNUSABLE = 3
# Only for these releases is it known that the hidden parameters come last, and may be null.
RELEASES = [(3, 6), (3, 7), (3, 8), (3, 9)]
OPTIONS = ["num_warps", "num_stages", "num_ctas", "maxnreg", "enable_fp_fusion"]


def give_up(message: str) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(UNUSABLE)


os.environ.update(
    TRITON_CACHE_DIR=os.path.join(os.environ["TMPDIR"], "cache"),
    TRITON_ALWAYS_COMPILE="1",
    TRITON_DISABLE_LINE_INFO="1",
    TRITON_DUMP_PTXAS_LOG="1",
)
try:
    import triton
    from triton.backends.compiler import GPUTarget
except ImportError:
    give_up(
        f"a Triton kernel needs Triton; install it with: {sys.executable} -m pip install triton"
    )


def literal(text: str) -> Any:
    """A define's value. Text that is no Python constant, and no type such as `tl.float16`, is a string."""
    try:
        code = ast.parse(text, mode="eval")
    except SyntaxError:
        return text
    known = {"tl": triton.language, "float": float}
    names = {part.id for part in ast.walk(code) if isinstance(part, ast.Name)}
    return eval(text, known) if names <= known.keys() and text not in known else text


def load(entry: str) -> Any:
    # Triton remembers things in a function, so each variant gets the user's modules afresh.
    for name, known in list(sys.modules.items()):
        if name != "__main__" and str(vars(known).get("__file__")).startswith(os.getcwd()):
            del sys.modules[name]
    # The file may be part of a package, and import its neighbours as `.name`.
    sys.modules["folder"] = package = types.ModuleType("folder")
    package.__path__ = [os.getcwd()]
    spec = importlib.util.spec_from_file_location("folder._kernel", ".kernel.py")
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    function = getattr(module, entry)
    if not isinstance(function, triton.JITFunction):
        sys.exit(f"error: `{entry}` is no @triton.jit function")
    return function


def source(function: Any, arguments: list[str], values: dict[str, Any]) -> Any:
    """Specialises as Triton does: on an integer without annotation that is 1, and on multiples of 16."""
    passed = [parameter.name for parameter in function.params if not parameter.is_constexpr]
    if len(passed) != len(arguments):
        takes = f"`{function.__name__}({', '.join(passed)})` takes {len(passed)} arguments"
        sys.exit(f"error: {takes} besides its constants, but `args` gives {len(arguments)}")
    given = dict(zip(passed, arguments))
    signature, constants, hints = {}, dict[str, Any](), {}
    for position, parameter in enumerate(function.params):
        name = parameter.name
        kind, _, hint = given.get(name, "constexpr").partition(":")
        declared = parameter.annotation_type
        if (kind, declared) == ("*u8", "*u1"):
            kind = declared
        if declared.replace("*k", "*") not in ("", kind) and kind not in ("null", "constexpr"):
            sys.exit(f"error: `{name}` is annotated as {declared}, but `args` gives {kind}")
        hint = "" if parameter.do_not_specialize else hint
        if parameter.is_constexpr:
            if name not in values and not parameter.has_default:
                sys.exit(f"error: the constant `{name}` needs a parameter or a define of its name")
            constants[name] = values.get(name, parameter.default)
        elif kind == "null" or (hint == "1" and not declared):
            constants[name] = None if kind == "null" else 1
        elif hint == "16" and not parameter.do_not_specialize_on_alignment:
            hints[position,] = [["tt.divisibility", 16]]
        signature[name] = "constexpr" if name in constants else kind
    parameters = [(name, name not in constants) for name in passed]
    return triton.compiler.ASTSource(function, signature, constants, hints), parameters


def compile_request() -> None:
    request = json.loads(Path(".request.json").read_text(encoding="utf-8"))
    values = {name: literal(text) for name, text in request["defines"]}
    code, parameters = source(load(request["entry"]), request["arguments"], values)
    options = {name: values[name] for name in OPTIONS if name in values}
    kernel = triton.compile(code, GPUTarget("cuda", request["capability"], 32), options)
    facts, ptx = kernel.metadata, kernel.asm["ptx"]
    if facts.profile_scratch_size:
        sys.exit("error: the kernel is instrumented for Triton's profiler; switch that off")
    declared = ptx.split(f".entry {facts.name}(")[1].split(")")[0].count(".param")
    descriptors = getattr(facts, "tensordesc_meta", None) or []
    if len(descriptors) != sum(kind.startswith("tensordesc") for kind in request["arguments"]):
        sys.exit("error: Triton has compiled the function without its tensor maps")
    tiles = [(list(one["block_size"])[::-1], one["swizzle"]) for one in descriptors]
    # Each tensor map is followed by a size and a stride for each axis.
    declared -= sum(2 * len(tile) for tile, _ in tiles)
    launch = {
        "symbol": facts.name,
        "parameters": parameters,
        "tiles": tiles,
        "hidden": declared - sum(is_passed for _, is_passed in parameters),
        "threads": 32 * facts.num_warps,
        "cluster": facts.num_ctas,
        "shared_bytes": facts.shared,
        "scratch_bytes": facts.global_scratch_size * facts.num_ctas,
    }
    Path("kernel.cubin").write_bytes(kernel.asm["cubin"])
    Path("kernel.ptx").write_text(ptx, encoding="utf-8")
    Path("launch.json").write_text(json.dumps(launch), encoding="utf-8")


def answer() -> int:
    """Compiles the current request, and returns its status."""
    try:
        compile_request()
    except (ModuleNotFoundError, MemoryError, OSError) as error:
        give_up(f"{type(error).__name__}: {error}")
    except Exception as error:  # noqa: BLE001
        print(f"error: {type(error).__name__}: {error}\n{error.__cause__ or ''}".rstrip())
        return 1
    return 0


def main() -> None:
    if tuple(map(int, re.findall(r"\d+", triton.__version__)[:2])) not in RELEASES:
        give_up(
            f"graphrun knows how to call the kernels of Triton 3.6 to 3.9, and not {triton.__version__}"
        )
    # Triton's notices about its own settings would stand in the log of every variant.
    warnings.filterwarnings("ignore", module=r"triton\.knobs")
    # Triton would hash all its libraries for a cache that is thrown away here.
    triton.runtime.cache.triton_key = lambda: triton.__version__
    sys.path.insert(0, os.getcwd())
    if not os.path.exists(".done"):
        sys.exit(answer())
    with open(".done", "wb", 0) as done, open(".more", "rb", 0) as more:
        while True:
            status = answer()
            sys.stdout.flush()
            done.write(bytes([status]))
            more.read(1)


main()
