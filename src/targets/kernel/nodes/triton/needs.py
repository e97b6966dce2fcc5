"""Finds the statements of a Python file that one of its functions needs.

The rest often wants a GPU, so it must not run. A statement is needed if it defines a needed name,
or may change that name's value in place.
"""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain

# This stands for the environment, Triton's knobs and `sys.path`, which every function needs.
SETTINGS = "<settings>"
# This finds code that touches one of Triton's own settings.
FOR_TRITON = re.compile(r"\[.TRITON_|setdefault\(.TRITON_|\bknobs\b")
DEFINITIONS = (ast.FunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
ASSIGNMENTS = (ast.Assign, ast.AnnAssign, ast.NamedExpr)
# Any other method may change its object.
READERS = ("get", "keys", "values", "items", "index", "copy", "format", "warmup", "run")
# These functions return parts of their arguments.
VIEWS = ("zip", "enumerate", "list", "reversed", "sorted", "getattr", "vars")

Links = Mapping[str, set[str]]


def closure(names: set[str], links: Links) -> set[str]:
    found, waiting = set(names), list(names)
    while waiting:
        more = links.get(waiting.pop(), set()) - found
        found |= more
        waiting += more
    return found


def names_in(code: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(code) if isinstance(part, ast.Name)}


def is_script(statement: ast.AST) -> bool:
    return isinstance(statement, ast.If) and "__name__" in names_in(statement.test)


def defined_by(code: ast.AST) -> set[str]:
    if isinstance(code, DEFINITIONS):
        return {code.name}
    if isinstance(code, IMPORTS):
        return {(alias.asname or alias.name).split(".")[0] for alias in code.names}
    if isinstance(code, ast.Name) and isinstance(code.ctx, ast.Store):
        return {code.id}
    if is_script(code) or isinstance(code, ast.comprehension):
        return set()
    return set[str]().union(*map(defined_by, ast.iter_child_nodes(code)))


def used_by(code: ast.AST) -> set[str]:
    """The global names that some code reads."""
    used = names_in(code)
    for part in ast.walk(code):
        if isinstance(part, (ast.For, ast.comprehension)):
            used -= names_in(part.target) - names_in(part.iter)
        elif isinstance(part, ast.withitem) and part.optional_vars:
            used -= defined_by(part.optional_vars)
    if isinstance(code, ast.FunctionDef):
        used -= set[str]().union(*map(defined_by, code.body))
        used -= {part.arg for part in ast.walk(code.args) if isinstance(part, ast.arg)}
        used.update(*(part.names for part in ast.walk(code) if isinstance(part, ast.Global)))
        # A default or an annotation is read outside the function.
        used |= used_by(code.args)
    return used


def last_name(value: ast.AST) -> str:
    return str(getattr(value, "attr", getattr(value, "id", "")))


def reached_by(value: ast.AST) -> set[str]:
    """The names whose objects a value may be, or may share a part with."""
    if last_name(value) in ("environ", "knobs"):
        return {SETTINGS}
    if isinstance(value, ast.Name):
        return {value.id}
    if isinstance(value, ast.Call) and last_name(value.func) in VIEWS:
        return set[str]().union(*map(reached_by, value.args))
    if isinstance(value, ast.Call) and last_name(value.func) in (*READERS, "setdefault"):
        return reached_by(value.func)
    if isinstance(value, (ast.Attribute, ast.Subscript, ast.Starred)):
        if (last_name(value.value), last_name(value)) == ("sys", "path"):
            return {SETTINGS}
        # The environment holds only texts, which cannot be changed.
        return set() if last_name(value.value) == "environ" else reached_by(value.value)
    if isinstance(value, (ast.Tuple, ast.List, ast.Dict, ast.IfExp, ast.BoolOp)):
        return set[str]().union(*map(reached_by, ast.iter_child_nodes(value)))
    return set()


def calls_in(code: ast.AST) -> Iterator[ast.Call]:
    """A decorator counts as a call too."""
    for part in ast.walk(code):
        yield from [part] if isinstance(part, ast.Call) else []
        yield from (ast.Call(one, [], []) for one in getattr(part, "decorator_list", []))


class File:
    """A module's statements. `project` has the names of the project's own modules and packages."""

    def __init__(self, module: ast.Module, project: set[str]) -> None:
        self.body = module.body
        self.definitions = {part.name: part for part in self.body if isinstance(part, DEFINITIONS)}
        self.uses = {name: used_by(part) for name, part in self.definitions.items()}
        # A name from the project has the modules on the way to it as its origins. Others are foreign.
        self.origins, self.foreign = dict[str, set[str]](), set[str]()
        # These foreign names are neither Python's own nor Triton's.
        self.libraries = set[str]()
        for part in ast.walk(module):
            for alias in part.names if isinstance(part, IMPORTS) else []:
                name = alias.asname or alias.name.split(".")[0]
                path = f"{getattr(part, 'module', None) or ''}.{alias.name}".strip(".").split(".")
                if path[0] in project or getattr(part, "level", None):
                    self.origins[name] = set(path) & project
                else:
                    self.foreign.add(name)
                    if path[0] not in (*sys.stdlib_module_names, "triton"):
                        self.libraries.add(name)
        self.assignments = [
            (defined_by(inner), inner.value)
            for part in self.body
            if not isinstance(part, DEFINITIONS) and not is_script(part)
            for inner in ast.walk(part)
            if isinstance(inner, ASSIGNMENTS) and inner.value and reached_by(inner.value)
        ]
        self.effects = {name: self.changed_by(part) for name, part in self.definitions.items()}

    def bindings(self, code: ast.AST) -> Iterator[tuple[set[str], ast.AST]]:
        """Each value that gets other names by an assignment, a loop or a call."""
        for part in ast.walk(code):
            if isinstance(part, ASSIGNMENTS) and part.value:
                yield defined_by(part), part.value
            elif isinstance(part, (ast.For, ast.comprehension)):
                yield names_in(part.target), part.iter
            elif isinstance(part, ast.Call):
                called = self.definitions.get(last_name(part.func))
                parameters = called.args.args if isinstance(called, ast.FunctionDef) else []
                yield from (({one.arg}, value) for one, value in zip(parameters, part.args))
                yield from (({str(one.arg)}, one.value) for one in part.keywords if called)

    def with_aliases(self, names: set[str], running: list[ast.AST]) -> set[str]:
        """Adds the other names that these values have while some code is running."""
        aliases = defaultdict[str, set[str]](set)
        for bound, value in chain(self.assignments, *map(self.bindings, running)):
            for name in bound:
                aliases[name] |= reached_by(value) - self.foreign
        return closure(names, aliases)

    def changed_by(self, code: ast.AST) -> set[str]:
        """The names whose values some code itself may change, as in `a[0] = 1` or `a.update(b)`."""
        changed = set[str]()
        for part in ast.walk(code):
            if isinstance(part, (ast.Attribute, ast.Subscript)):
                changed |= set() if isinstance(part.ctx, ast.Load) else reached_by(part.value)
            changed.update(part.names if isinstance(part, ast.Global) else [])
        for call in calls_in(code):
            if isinstance(call.func, ast.Attribute) and call.func.attr not in READERS:
                changed |= reached_by(call.func.value) - self.foreign - self.origins.keys()
            elif last_name(call.func) in ("setattr", "delattr") and call.args:
                changed |= reached_by(call.args[0])
        return changed

    def changed_by_running(self, statement: ast.stmt, entry: str) -> set[str]:
        """Like `changed_by`, but also through the functions that it calls and through other names."""
        parts: list[ast.AST] = [statement]
        if isinstance(statement, DEFINITIONS):
            parts = [ast.Call(decorator, [], []) for decorator in statement.decorator_list]
        callers = (part for part in parts if any(calls_in(part)))
        reached = closure(set[str]().union(*map(used_by, callers)), self.uses)
        # Code that launches the function comes too late to matter.
        if is_script(statement) or entry in reached:
            return set()
        changed = set[str]().union(*map(self.changed_by, parts))
        changed.update(*(self.effects.get(name, ()) for name in reached))
        called = [self.definitions[name] for name in reached & self.definitions.keys()]
        changed = self.with_aliases(changed, [*parts, *called]) if changed else changed
        # Code that sets up another library, such as PyTorch, may need a GPU.
        if SETTINGS in changed and reached & self.libraries:
            texts = map(ast.unparse, [*parts, *called])
            return changed if any(map(FOR_TRITON.search, texts)) else changed - {SETTINGS}
        return changed

    def changed_by_import(self, statement: ast.stmt) -> set[str]:
        """What a statement such as `config.use(table)` may change. Its function is in another file."""
        call = statement.value if isinstance(statement, ast.Expr) else None
        if not isinstance(call, ast.Call) or used_by(call) & self.definitions.keys():
            return set()
        modules = set[str]().union(*(self.origins.get(name, ()) for name in reached_by(call.func)))
        changed = {name for name, origin in self.origins.items() if origin & modules}
        changed.update(*map(reached_by, call.args if modules else []))
        return self.with_aliases(changed - self.foreign, [])

    def changes_others(self) -> bool:
        """Whether importing this file changes the settings or another of the project's modules."""
        outside = {SETTINGS, *self.origins}
        code = (part for part in self.body if not isinstance(part, DEFINITIONS))
        return any(self.changed_by_running(part, "") & outside for part in code)

    def needed_by(self, entry: str, with_side_effects: set[str]) -> list[ast.stmt]:
        """`with_side_effects` are the project's modules that change others."""
        last = max(at for at, part in enumerate(self.body) if entry in defined_by(part))
        gives = {}
        for at, part in enumerate(self.body):
            gives[part] = defined_by(part)
            if any(self.origins.get(name, set()) & with_side_effects for name in gives[part]):
                gives[part] |= {SETTINGS}
            gives[part] |= self.changed_by_running(part, entry)
            gives[part] |= self.changed_by_import(part) if at < last else set()
        needed, kept = {entry, "*", "annotations", SETTINGS}, set[ast.stmt]()
        while more := [part for part in self.body if part not in kept and gives[part] & needed]:
            kept.update(more)
            needed.update(*map(used_by, more))
        return [part for part in self.body if part in kept]
