"""Writes `.bare/.kernel.py`, which has only one Triton function and what it uses, without comments.

The rest of the user's file is never run, and an edit to it compiles nothing. The modules that the
file may import go from `.modules` to `.bare` too, and lose their comments and docstrings.
"""

import ast
import contextlib
import sys
from pathlib import Path

from needs import File, defined_by, used_by


def lifted(body: list[ast.stmt], function: ast.stmt, given: set[str]) -> list[ast.stmt]:
    """Takes a function out of the conditions and functions around it, as if they had all been entered.

    `given` gets the parameters of those functions.
    """
    for at, outer in enumerate(body):
        if outer is not function and function in ast.walk(outer):
            if isinstance(outer, ast.FunctionDef):
                given.update(part.arg for part in ast.walk(outer.args) if isinstance(part, ast.arg))
            fields = (value for part in ast.walk(outer) for _, value in ast.iter_fields(part))
            blocks = (one for one in fields if isinstance(one, list) and is_block(one))
            block = next(one for one in blocks if any(function in ast.walk(part) for part in one))
            return [*body[:at], *lifted(block, function, given), *body[at + 1 :]]
    return body


def is_block(parts: list[object]) -> bool:
    return all(isinstance(part, ast.stmt) for part in parts)


def drop_tuners(function: ast.FunctionDef) -> None:
    """The manifest takes the place of Triton's own tuner and heuristics. A default of a constant that
    those set would never have been compiled, so it becomes `...`, which stands for none."""
    for one in list(function.decorator_list):
        if ast.unparse(getattr(one, "func", one)).endswith(("autotune", "heuristics")):
            function.decorator_list.remove(one)
            tables = (part for part in ast.walk(one) if isinstance(part, ast.Dict))
            names = {getattr(key, "value", None) for table in tables for key in table.keys}
            for at in range(-len(function.args.defaults), 0):
                if [*function.args.posonlyargs, *function.args.args][at].arg in names:
                    function.args.defaults[at] = ast.Constant(...)


def bare_text(module: ast.Module) -> bytes:
    for part in ast.walk(module):
        if isinstance(part, (ast.Module, ast.FunctionDef, ast.ClassDef)) and ast.get_docstring(
            part
        ):
            is_needless = isinstance(part, ast.FunctionDef) and len(part.body) > 1
            part.body[:1] = [] if is_needless else [ast.Expr(ast.Constant(""))]
    return ast.unparse(module).encode()


def copy_modules(files: list[Path], project: set[str]) -> set[str]:
    """Returns the names of the modules that change others when they are imported."""
    with_side_effects = set()
    for file in files:
        text = file.read_bytes()
        # A module that is never imported need not be valid.
        with contextlib.suppress(SyntaxError, ValueError):
            if file.suffix == ".py":
                module = ast.parse(text)
                text = bare_text(module)
                if File(module, project).changes_others():
                    with_side_effects.add(
                        file.parent.name if file.stem == "__init__" else file.stem
                    )
        write(file.relative_to(".modules"), text)
    return with_side_effects


def main(path: str, entry: str) -> None:
    module = ast.parse(Path(".source.py").read_bytes(), path)
    functions = [part for part in ast.walk(module) if isinstance(part, ast.FunctionDef)]
    named = [function for function in functions if function.name == entry]
    marked = [one for one in named if any("jit" in ast.unparse(d) for d in one.decorator_list)]
    given = set[str]()
    # Conditions that choose among several such functions are left to Python.
    if len(marked or named) == 1:
        module.body = lifted(module.body, (marked or named)[0], given)
    if not any(entry in defined_by(statement) for statement in module.body):
        others = ", ".join(function.name for function in functions) or "none"
        sys.exit(f"{path} has no function `{entry}` (it has: {others}); set `entry`")
    for function in functions:
        drop_tuners(function)
    files = list(filter(Path.is_file, Path(".modules").rglob("*")))
    sources = (file.with_suffix("") for file in files if file.suffix == ".py")
    project = {name for source in sources for name in source.parts}
    module.body = File(module, project).needed_by(entry, copy_modules(files, project))
    if unknown := ", ".join(sorted(given & set[str]().union(*map(used_by, module.body)))):
        sys.exit(
            f"{path}: `{entry}` uses {unknown} of the function around it; make that a constexpr"
        )
    write(Path(".kernel.py"), bare_text(module))


def write(path: Path, text: bytes) -> None:
    (".bare" / path).parent.mkdir(parents=True, exist_ok=True)
    (".bare" / path).write_bytes(text + b"\n")


try:
    main(*sys.argv[1:])
except SyntaxError as error:
    sys.exit(f"{sys.argv[1]}:{error.lineno or 1}: error: {error.msg}")
