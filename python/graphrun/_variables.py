"""Finds the values of a shipped function's variables from a call's arrays and keywords."""

import bisect
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ._arrays import BITS
from ._errors import Error
from ._process import Json
from ._terms import NoValue, Term, Values, evaluate, names

DTYPES = {
    **{f"i{bits}": f"int{bits}" for bits in [8, 16, 32, 64]},
    **{f"u{bits}": f"uint{bits}" for bits in [8, 16, 32, 64]},
    **{f"f{bits}": f"float{bits}" for bits in [16, 32, 64]},
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "complex64": "complex64",
    "complex128": "complex128",
}


class Form(NamedTuple):
    """An array's type, as NumPy or PyTorch names it, and its shape."""

    dtype: str
    shape: Sequence[Any]

    @staticmethod
    def of(array: Any) -> "Form":
        return Form(str(array.dtype).removeprefix("torch."), array.shape)


def typed(function: Json, keywords: Values) -> dict[str, Any]:
    """The keywords, each in the type of its variable."""
    values: dict[str, Any] = {}
    for name, value in keywords.items():
        kind = function["variables"].get(name)
        if kind is None:
            known = ", ".join([*function["buffers"], *function["variables"]])
            raise Error(f"there is no array or variable `{name}`; the names are: {known}")
        if kind == "text":
            values[name] = str(value)
        elif not isinstance(value, numbers.Real) or not math.isfinite(value):
            raise Error(f"`{name}` must be a finite number, and is {value!r}")
        elif kind == "real":
            values[name] = float(value)
        elif value != math.floor(value) or math.fabs(value) >= 2**63:
            raise Error(f"`{name}` must be a whole number of 64 bits, and is {value!r}")
        else:
            values[name] = math.floor(value)
    return values


def resolve(function: Json, forms: Mapping[str, Form], given: Values) -> list[tuple[Json, Values]]:
    """The cases that fit a call, each with the values of all its variables. There is at least one."""
    cases = function["cases"]
    for name, value in given.items():
        tuned = sorted({case["when"][name] for case in cases if name in case["when"]})
        cases = [case for case in cases if case["when"].get(name, value) == value]
        if not cases:
            raise Error(f"no variant was tuned for {name}={value!r}, only for {tuned}")
    for at, name in enumerate(function["buffers"]):
        if name in forms:
            types = sorted({case["buffers"][at]["type"] for case in cases})
            cases = [
                case for case in cases if _is_type(forms[name].dtype, case["buffers"][at]["type"])
            ]
            if not cases:
                wanted = " or ".join(DTYPES[element] for element in types)
                raise Error(f"`{name}` must have the type {wanted}, and has {forms[name].dtype}")
    # A shape is no proof of a text variable: a square matrix fits every transposition.
    for name in cases[0]["when"]:
        if len(tuned := sorted({case["when"].get(name, "") for case in cases}, key=str)) > 1:
            raise Error(f"give `{name}` as a keyword; it is one of {tuned}")
    fitting, errors = [], []
    for case in cases:
        try:
            fitting.append((case, _values(function, case, forms, given)))
        except Error as error:
            errors.append(error)
    if not fitting:
        raise errors[0]
    return fitting


def _is_type(dtype: str, element: str) -> bool:
    return dtype in (DTYPES[element], BITS.get(DTYPES[element]))


def _values(function: Json, case: Json, forms: Mapping[str, Form], given: Values) -> Values:
    buffers = [buffer for buffer in case["buffers"] if buffer["name"] in forms]
    axes: list[tuple[Term, Any]] = []
    for buffer in buffers:
        name, shape = buffer["name"], forms[buffer["name"]].shape
        if len(shape) != len(buffer["shape"]):
            raise Error(
                f"`{name}` must have {len(buffer['shape'])} axes, and has the shape {tuple(shape)}"
            )
        axes += zip(buffer["shape"], shape, strict=True)
    values = {**case["when"], **given}
    _solve(axes, values)
    for name, term in [*case["defaults"].items()] * 2:
        if name not in values and names(term) <= values.keys():
            values[name] = evaluate(term, values)
            _solve(axes, values)
    values = {name: 0 for name in function["variables"] if not _is_used(name, case)} | values
    if missing := [name for name in function["variables"] if name not in values]:
        raise Error(f"the shapes do not tell `{missing[0]}`; give it as a keyword")
    for buffer in buffers:
        shape, wanted = tuple(forms[buffer["name"]].shape), shape_of(buffer, values)
        if shape != wanted:
            raise Error(
                f"`{buffer['name']}` has the shape {shape}, and {describe(values)} needs {wanted}"
            )
    return values


def _is_used(name: str, case: Json) -> bool:
    """A variable that only some problems have means nothing to the other cases."""
    return name in case["regions"][0]["problem"] or any(
        name in names(buffer["bytes"]) for buffer in case["buffers"]
    )


def _solve(axes: list[tuple[Term, Any]], values: dict[str, Any]) -> None:
    """Adds each variable that one axis determines. An extent may be symbolic under torch.compile."""
    for term, extent in axes:
        if isinstance(term, str):
            values.setdefault(term, extent)
    for term, extent in axes * len(axes):
        if len(unknown := names(term) - values.keys()) == 1:
            name = unknown.pop()
            if (value := _only_solution(term, name, int(extent), values)) is not None:
                values[name] = value


def _only_solution(term: Term, name: str, extent: int, values: Values) -> int | None:
    def at(value: int) -> Any:
        try:
            return evaluate(term, {**values, name: value})
        except NoValue:
            return math.inf

    value = bisect.bisect_left(range(2**40), extent, key=at)
    return value if at(value) == extent != at(value + 1) else None


def shape_of(buffer: Json, values: Values) -> tuple[Any, ...]:
    try:
        return tuple(evaluate(term, values) for term in buffer["shape"])
    except NoValue:
        raise Error(f"`{buffer['name']}` has no shape for {describe(values)}") from None


def describe(values: Values) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())
