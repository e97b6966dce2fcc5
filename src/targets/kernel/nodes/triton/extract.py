"""Writes `.bare/.kernel.py`, which has only one Triton function and what it uses, without comments.

The rest of the user's file is never run, and an edit to it compiles nothing. The modules that the
file may import go from `.modules` to `.bare` too, and lose their comments.
"""

import ast
import contextlib
import sys
from pathlib import Path

BLOCKS = (ast.If, ast.Try, ast.For, ast.While, ast.With)
# Any other method may change its object.
READERS = ("get", "keys", "values", "items", "index", "copy", "format", "warmup", "run")


def defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
        return {statement.name}
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        return {(alias.asname or alias.name).split(".")[0] for alias in statement.names}
    if isinstance(statement, BLOCKS):
        inner = (part for part in ast.walk(statement) if isinstance(part, ast.stmt))
        is_script = isinstance(statement, ast.If) and "__name__" in used_by(statement.test)
        simple = (part for part in inner if not isinstance(part, BLOCKS))
        return set() if is_script else {name for part in simple for name in defined_by(part)}
    names = (part for part in ast.walk(statement) if isinstance(part, ast.Name))
    is_assignment = isinstance(statement, (ast.Assign, ast.AnnAssign, ast.AugAssign))
    return {name.id for name in names if is_assignment and isinstance(name.ctx, ast.Store)}


def changed_by(statement: ast.stmt) -> set[str]:
    """The names whose values a statement may change in place, as in `a[0] = 1` or `a.update(b)`."""
    if isinstance(statement, (ast.FunctionDef, ast.ClassDef)) or "__name__" in used_by(statement):
        return set()
    changed = set()
    for part in ast.walk(statement):
        is_store = isinstance(getattr(part, "ctx", None), (ast.Store, ast.Del))
        called = part.func if isinstance(part, ast.Call) else None
        is_change = isinstance(called, ast.Attribute) and called.attr not in READERS
        inner = called if is_change else part if is_store else None
        while isinstance(inner, (ast.Attribute, ast.Subscript)):
            inner = inner.value
            changed.update([inner.id] if isinstance(inner, ast.Name) else [])
    return changed


def used_by(code: ast.AST) -> set[str]:
    """The global names that some code reads."""
    names = [part for part in ast.walk(code) if isinstance(part, ast.Name)]
    used = {name.id for name in names}
    if isinstance(code, ast.FunctionDef):
        used -= {name.id for name in names if isinstance(name.ctx, ast.Store)}
        used -= {part.arg for part in ast.walk(code.args) if isinstance(part, ast.arg)}
        # A default or an annotation is read outside the function.
        used |= used_by(code.args)
    return used


def effects(module: ast.Module) -> dict[str, set[str]]:
    """For each function, the global names that a call of it may change."""
    functions = [part for part in module.body if isinstance(part, ast.FunctionDef)]
    changed = {function.name: set[str]() for function in functions}
    for function in functions:
        for part in ast.walk(function):
            changed[function.name].update(part.names if isinstance(part, ast.Global) else [])
        changed[function.name] |= set().union(*map(changed_by, function.body)) & used_by(function)
    # Each pass follows the calls one level deeper.
    uses = {function.name: used_by(function) & changed.keys() for function in functions}
    while more := [(a, b) for a in uses for b in uses[a] if changed[b] - changed[a]]:
        for caller, called in more:
            changed[caller] |= changed[called]
    return changed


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
        # The manifest takes the place of Triton's own tuner.
        names = [ast.unparse(getattr(one, "func", one)) for one in function.decorator_list]
        pairs = zip(function.decorator_list, names)
        function.decorator_list = [
            one for one, name in pairs if not name.endswith(("autotune", "heuristics"))
        ]
        if ast.get_docstring(function) and len(function.body) > 1:
            del function.body[0]
    needed, kept = {entry, "*", "annotations"}, list[ast.stmt]()
    assignments = (part for part in module.body if isinstance(part, (ast.Assign, ast.AnnAssign)))
    variables = set[str]().union(*map(defined_by, assignments))
    changed = effects(module)
    variables.update(*(part.names for part in ast.walk(module) if isinstance(part, ast.Global)))

    def given_by(part: ast.stmt) -> set[str]:
        is_run = not isinstance(part, (ast.FunctionDef, ast.ClassDef))
        called = (
            used_by(part) & changed.keys() if is_run and "__name__" not in used_by(part) else []
        )
        return defined_by(part) | (
            changed_by(part).union(*map(changed.__getitem__, called)) & variables
        )

    gives = {part: given_by(part) for part in module.body}
    while more := [part for part in module.body if part not in kept and gives[part] & needed]:
        kept += more
        needed.update(*map(used_by, more))
    if unknown := ", ".join(sorted(given & needed)):
        sys.exit(
            f"{path}: `{entry}` uses {unknown} of the function around it; make that a constexpr"
        )
    module.body = [part for part in module.body if part in kept]
    write(Path(".kernel.py"), ast.unparse(module).encode())
    for file in filter(Path.is_file, Path(".modules").rglob("*")):
        text = file.read_bytes()
        # A module that is never imported need not be valid.
        with contextlib.suppress(SyntaxError, ValueError):
            text = ast.unparse(ast.parse(text)).encode() if file.suffix == ".py" else text
        write(file.relative_to(".modules"), text)


def write(path: Path, text: bytes) -> None:
    (".bare" / path).parent.mkdir(parents=True, exist_ok=True)
    (".bare" / path).write_bytes(text + b"\n")


try:
    main(*sys.argv[1:])
except SyntaxError as error:
    sys.exit(f"{sys.argv[1]}:{error.lineno or 1}: error: {error.msg}")
