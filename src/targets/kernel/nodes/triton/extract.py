"""Writes `.kernel.py`, which has only one Triton function and what it uses, without comments.

The rest of the user's file is never run, and an edit to it compiles nothing.
"""

import ast
import sys
from pathlib import Path


def defined_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
        return {statement.name}
    if isinstance(statement, (ast.Import, ast.ImportFrom)):
        return {(alias.asname or alias.name).split(".")[0] for alias in statement.names}
    if isinstance(statement, (ast.If, ast.Try)):
        inner = (part for part in ast.walk(statement) if isinstance(part, ast.stmt))
        is_script = isinstance(statement, ast.If) and "__name__" in used_by(statement.test)
        simple = (part for part in inner if not isinstance(part, (ast.If, ast.Try)))
        return set() if is_script else {name for part in simple for name in defined_by(part)}
    names = (part for part in ast.walk(statement) if isinstance(part, ast.Name))
    is_assignment = isinstance(statement, (ast.Assign, ast.AnnAssign, ast.AugAssign))
    return {name.id for name in names if is_assignment and isinstance(name.ctx, ast.Store)}


def used_by(code: ast.AST) -> set[str]:
    """The global names that some code reads."""
    names = [part for part in ast.walk(code) if isinstance(part, ast.Name)]
    used = {name.id for name in names}
    if isinstance(code, ast.FunctionDef):
        used -= {name.id for name in names if isinstance(name.ctx, ast.Store)}
        used -= {part.arg for part in ast.walk(code.args) if isinstance(part, ast.arg)}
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
    while more := [part for part in module.body if part not in kept and defined_by(part) & needed]:
        kept += more
        needed.update(*map(used_by, more))
    module.body = [part for part in module.body if part in kept]
    Path(".kernel.py").write_text(ast.unparse(module) + "\n", encoding="utf-8")


try:
    main(*sys.argv[1:])
except SyntaxError as error:
    sys.exit(f"{error.filename}:{error.lineno}: error: {error.msg}")
