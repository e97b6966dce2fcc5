"""Writes `.bare/.kernel.py`, which has only one Triton function and what it uses, without comments.

The rest of the user's file is never run, and an edit to it compiles nothing. The modules that the
file may import go from `.modules` to `.bare` too, and lose their comments.
"""

import ast
import contextlib
import sys
from pathlib import Path

BLOCKS = (ast.If, ast.Try, ast.For, ast.While, ast.With)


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
        inner = part.func if isinstance(part, ast.Call) else part if is_store else None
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


def main(path: str, entry: str) -> None:
    module = ast.parse(Path(".source.py").read_bytes(), path)
    functions = [part for part in module.body if isinstance(part, ast.FunctionDef)]
    if entry not in [function.name for function in functions]:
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
    gives = {part: defined_by(part) | (changed_by(part) & variables) for part in module.body}
    while more := [part for part in module.body if part not in kept and gives[part] & needed]:
        kept += more
        needed.update(*map(used_by, more))
    module.body = [part for part in module.body if part in kept]
    write(Path(".kernel.py"), ast.unparse(module).encode())
    for file in Path(".modules").rglob("*.py"):
        text = file.read_bytes()
        # A module that is never imported need not be valid.
        with contextlib.suppress(SyntaxError, ValueError):
            text = ast.unparse(ast.parse(text)).encode()
        write(file.relative_to(".modules"), text)


def write(path: Path, text: bytes) -> None:
    (".bare" / path).parent.mkdir(parents=True, exist_ok=True)
    (".bare" / path).write_bytes(text + b"\n")


try:
    main(*sys.argv[1:])
except SyntaxError as error:
    sys.exit(f"{error.filename}:{error.lineno}: error: {error.msg}")
