"""Compiles the variant that `.request.json` describes, of a Triton function in the given file.

It needs no GPU. Starting Triton takes seconds, so the process then waits for further requests.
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
KERNEL = Path(sys.argv[1]).absolute()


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


class Target:
    """Stands for Triton's driver, which code may ask about the card that it is compiled for."""

    def __init__(self, capability: int) -> None:
        self.target = GPUTarget("cuda", capability, 32)

    def get_current_target(self) -> Any:
        return self.target


class Folder(types.ModuleType):
    """A package around the kernel's file. Its `__init__.py` often loads a whole library and needs a
    GPU, so that is run only for a name that it defines."""

    def __getattr__(self, name: str) -> Any:
        folder = Path(self.__path__[0])
        is_module = (folder / name).is_dir() or (folder / f"{name}.py").exists()
        if name.startswith("__") or is_module or vars(self).get("__file__"):
            raise AttributeError(name)
        self.__file__ = str(folder / "__init__.py")
        exec(compile(Path(self.__file__).read_bytes(), self.__file__, "exec"), vars(self))  # noqa: S102
        return getattr(self, name)


def set_search_path() -> None:
    """Lets a script import its neighbours, and a package's module the package."""
    folder = root = KERNEL.parent
    while (root / "__init__.py").exists() and root != Path.cwd():
        root = root.parent
    sys.path[:0] = [str(root), os.getcwd()]
    # Inside a package, a neighbour must not hide an installed module of its name.
    sys.path.append(str(folder))


def load(entry: str) -> Any:
    # Triton remembers things in a function, so each variant gets the user's modules afresh.
    for name, known in list(sys.modules.items()):
        if name != "__main__" and str(vars(known).get("__file__")).startswith(os.getcwd()):
            del sys.modules[name]
    name = ""
    for folder in reversed([at for at in KERNEL.parents if at.is_relative_to(Path.cwd())]):
        name += "." + folder.name.replace(".", "_") if name else "_project"
        sys.modules[name] = package = Folder(name)
        package.__path__, package.__package__ = [str(folder)], name
    spec = importlib.util.spec_from_file_location(f"{name}._kernel", KERNEL)
    assert spec and spec.loader
    sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    function: Any = getattr(module, entry, None)
    # The manifest takes the place of Triton's own tuner and heuristics.
    while not isinstance(function, triton.JITFunction) and hasattr(function, "fn"):
        function = function.fn
    if not isinstance(function, triton.JITFunction):
        raise TypeError(f"`{entry}` is no @triton.jit function")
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
            if name not in values and (not parameter.has_default or parameter.default is ...):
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
    driver = Target(request["capability"])
    triton.runtime.driver.set_active(driver)
    function = load(request["entry"])
    code, parameters = source(function, request["arguments"], values)
    options = {name: values[name] for name in OPTIONS if name in values}
    options["debug"] = bool(function.debug or triton.knobs.runtime.debug)
    kernel = triton.compile(code, driver.target, options)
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


def explain(error: BaseException) -> str:
    """Triton nests an error for each call. Its line numbers count from the start of a function without
    comments, so each line is quoted instead."""
    calls = []
    while isinstance(error, triton.CompilationError) and error.src:
        line = error.src.splitlines()[getattr(error.node, "lineno", 1) - 1].strip()
        calls.append(f"  in {error.src.removeprefix('def ').split('(')[0]}: {line}")
        if not error.__cause__:
            return "\n".join([f"error: {error.error_message or type(error).__name__}", *calls])
        error = error.__cause__
    lines = [f"error: {type(error).__name__}: {error}", *calls, str(error.__cause__ or "")]
    return "\n".join(lines).rstrip()


def answer() -> int:
    """Compiles the current request, and returns its status."""
    try:
        compile_request()
    except ModuleNotFoundError as error:
        give_up(f"{error}; put it in the project, or install it for {sys.executable}")
    except (MemoryError, OSError) as error:
        give_up(f"{type(error).__name__}: {error}")
    except Exception as error:  # noqa: BLE001
        if "NVIDIA driver" in str(error):
            give_up(f"a module needs a GPU even to be imported, so build it on one: {error}")
        print(explain(error))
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
    # The user's file may ask for the interpreter, which makes no machine code.
    triton.knobs.runtime.interpret = False
    set_search_path()
    if not os.path.exists(".done"):
        sys.exit(answer())
    with open(".done", "wb", 0) as done, open(".more", "rb", 0) as more:
        while True:
            status = answer()
            sys.stdout.flush()
            done.write(bytes([status]))
            more.read(1)


main()
