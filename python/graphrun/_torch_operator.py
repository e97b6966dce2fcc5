"""A shipped function as a PyTorch operator, which `torch.compile` keeps in its graph."""

import itertools
from collections.abc import Callable
from typing import Any

from . import _variables
from ._process import Json
from ._variables import DTYPES, Form

_TYPES = {"integer": "SymInt", "real": "float", "text": "str"}
_numbers = itertools.count()
# PyTorch forgets an operator with its library, and compiled code may still call it.
_libraries: list[object] = []


class Operator:
    """Takes the inputs and then the variables, changes `inout` arrays, and returns the `out` ones."""

    def __init__(
        self, name: str | None, function: Json, run: Callable[[tuple[Any, ...], Json], Any]
    ) -> None:
        import torch

        self._function, self._run, self.is_compiling = function, run, torch.compiler.is_compiling
        self._access = {
            buffer["name"]: buffer["access"] for buffer in function["cases"][0]["buffers"]
        }
        self._inputs = [name for name, access in self._access.items() if access != "out"]
        self._outputs = [name for name, access in self._access.items() if access != "in"]
        self._new = [name for name, access in self._access.items() if access == "out"]
        self._variables = [*function["variables"]]
        # The user's names may be words of PyTorch's schemas, so an unnamed operator has its own.
        label = (lambda word: word) if name else (lambda word: f"x{next(_numbers)}")
        parameters = [
            f"Tensor(a{at}!) {label(word)}" if word in self._outputs else f"Tensor {label(word)}"
            for at, word in enumerate(self._inputs)
        ]
        parameters += [
            f"{_TYPES[kind]}? {label(word)}=None" for word, kind in function["variables"].items()
        ]
        results = "Tensor" if len(self._new) == 1 else f"({', '.join(['Tensor'] * len(self._new))})"
        name = name or f"graphrun::shipped_{next(_numbers)}"
        space, _, short = name.rpartition("::")
        _libraries.append(library := torch.library.Library(space or "graphrun", "FRAGMENT"))
        library.define(f"{short}({', '.join(parameters)}) -> {results}")
        library.impl(short, self._real, "CompositeExplicitAutograd")
        torch.library.register_fake(f"{library.ns}::{short}", self._fake, lib=library)
        self.overload = getattr(getattr(torch.ops, library.ns), short).default

    def trace(self, arrays: Json, keywords: Json) -> Any:
        """Does what a call of the function does, through the operator."""
        values = [keywords.get(name) for name in self._variables]
        if any(name not in arrays and name not in self._variables for name in keywords):
            _variables.typed(self._function, {k: v for k, v in keywords.items() if k not in arrays})
        made = self.overload(*[arrays[name] for name in self._inputs], *values)
        for at, name in enumerate(self._new):
            result = made if len(self._new) == 1 else made[at]
            arrays[name] = arrays[name].copy_(result) if name in arrays else result
        return self._result([arrays[name] for name in self._outputs])

    def _keywords(self, arguments: tuple[Any, ...]) -> Json:
        pairs = zip(self._variables, arguments[len(self._inputs) :], strict=False)
        return {name: value for name, value in pairs if value is not None}

    @staticmethod
    def _result(arrays: list[Any]) -> Any:
        return arrays[0] if len(arrays) == 1 else tuple(arrays) or None

    def _real(self, *arguments: Any) -> Any:
        made = self._run(arguments[: len(self._inputs)], self._keywords(arguments))
        outputs = dict(zip(self._outputs, made if isinstance(made, tuple) else [made], strict=True))
        return self._result([outputs[name] for name in self._new])

    def _fake(self, *arguments: Any) -> Any:
        import torch

        forms = {name: Form.of(array) for name, array in zip(self._inputs, arguments, strict=False)}
        case, values = _variables.resolve(self._function, forms, self._keywords(arguments))[0]
        device = arguments[0].device if self._inputs else "cpu"
        new = [buffer for buffer in case["buffers"] if buffer["name"] in self._new]
        shapes = [(_variables.shape_of(b, values), getattr(torch, DTYPES[b["type"]])) for b in new]
        return self._result(
            [torch.empty(shape, dtype=dtype, device=device) for shape, dtype in shapes]
        )
