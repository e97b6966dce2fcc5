"""Writes a live Triton function, with all that it uses, as a module of its own."""

import ast
import importlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from ._errors import Error

ENTRY = "kernel"


def spelling(value: Any) -> str:
    """A constant as Python text, in which `tl` is Triton's language."""
    language = importlib.import_module("triton.language")
    value = value.value if isinstance(value, language.constexpr) else value
    if isinstance(value, language.dtype):
        return f"tl.{value.codegen_name()}"
    if isinstance(value, tuple):
        return f"({''.join(spelling(item) + ', ' for item in value)})"
    if isinstance(value, float):
        return f"float('{value}')"
    if value is None or isinstance(value, int | str):
        return repr(int(value) if isinstance(value, int) and type(value) is not bool else value)
    raise Error(f"graphrun cannot give Triton's compiler the constant {value!r}")


def is_function(value: Any) -> bool:
    return hasattr(value, "get_capture_scope")


def defines(constants: Mapping[str, Any]) -> dict[str, str]:
    """Spells constants. A function is left to `Changes.functions`, and its parameter is unused."""
    return {k: spelling(None if is_function(value) else value) for k, value in constants.items()}


@dataclass
class Changes:
    """What one call changes in a function's parameters."""

    annotations: Mapping[str, str] = field(default_factory=dict)
    functions: Mapping[str, Any] = field(default_factory=dict)
    """The Triton functions that some constants stand for. No define can spell those."""
    unaligned: Sequence[str] = ()


def module_text(function: Any, changes: Changes) -> str:
    """The function is called `ENTRY` there."""
    module = _Module()
    module.add_function(function, ENTRY, changes)
    return "\n\n".join(["import triton\nimport triton.language as tl", *module.statements]) + "\n"


class _Module:
    def __init__(self) -> None:
        self.statements: list[str] = []
        self._names: dict[int, str] = {}

    def add_function(self, function: Any, name: str, changes: Changes) -> None:
        (definition,) = ast.parse(function.src).body
        assert isinstance(definition, ast.FunctionDef)
        parts = list(ast.walk(definition))
        own = {part.arg for part in parts if isinstance(part, ast.arg)}
        own |= {p.id for p in parts if isinstance(p, ast.Name) and isinstance(p.ctx, ast.Store)}
        outer = function.get_capture_scope()
        visible = {known: value for known, value in outer.items() if known not in own}
        inner = _Renamer(self, {**visible, **changes.functions})
        definition.body = [inner.visit(statement) for statement in definition.body]
        definition.name, definition.returns = name, None
        # Triton has read the annotations, and keeps as text those that mean something to it.
        declared = {
            param.name: "constexpr" if param.is_constexpr else param.annotation_type
            for param in getattr(function, "params", [])
        }
        definition.args.defaults = [*map(_Renamer(self, outer).visit, definition.args.defaults)]
        for parameter in definition.args.args:
            text = {**declared, **changes.annotations}.get(parameter.arg)
            parameter.annotation = ast.Constant(text) if text else None
            # Triton takes a default for a constant only if it finds the class itself there.
            if text == "constexpr":
                parameter.annotation = ast.Name("tl.constexpr")
        options = ["do_not_specialize", "do_not_specialize_on_alignment", "noinline", "debug"]
        given = {key: value for key in options if (value := getattr(function, key, None))}
        if changes.unaligned:
            given[options[1]] = [*given.get(options[1], []), *changes.unaligned]
        decorator = f"jit(**{given!r})" if hasattr(function, "params") else "constexpr_function"
        self.statements.append(f"@triton.{decorator}\n{ast.unparse(definition)}")

    def name_of(self, value: Any, known_as: str) -> str:
        """The name under which the module has a global of the user's."""
        if id(value) in self._names:
            return self._names[id(value)]
        name = self._names[id(value)] = f"{known_as}_{len(self._names)}"
        if isinstance(value, ModuleType):
            self.statements.append(f"import {value.__name__} as {name}")
        elif _is_tritons(value) and hasattr(value, "__name__"):
            self.statements.append(f"from {value.__module__} import {value.__name__} as {name}")
        elif is_function(value):
            self.add_function(value, name, Changes())
        else:
            self.statements.append(f"{name} = tl.constexpr({spelling(value)})")
        return name


def _is_tritons(value: Any) -> bool:
    name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", "")
    return str(name).partition(".")[0] in ("triton", "math")


class _Renamer(ast.NodeTransformer):
    """Gives each global, also one in another of the user's modules, its name in the new module."""

    def __init__(self, module: _Module, scope: Mapping[str, Any]) -> None:
        self.module, self.scope = module, scope

    def _users_module(self, node: ast.expr) -> Any:
        value = self.scope.get(node.id) if isinstance(node, ast.Name) else None
        if isinstance(node, ast.Attribute):
            value = getattr(self._users_module(node.value), node.attr, None)
        return value if isinstance(value, ModuleType) and not _is_tritons(value) else None

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if owner := self._users_module(node.value):
            return ast.Name(self.module.name_of(getattr(owner, node.attr), node.attr))
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id not in self.scope:
            return node
        return ast.Name(self.module.name_of(self.scope[node.id], node.id))
