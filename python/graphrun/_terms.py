"""Evaluates the formulas of a shipped target. A term is a number, a name, or an operator with its
operands."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

Term = Any
Values = Mapping[str, Any]


class NoValue(Exception):
    """A variable has no value, or an operator has no result."""


def _whole(number: float) -> int:
    if number != int(number):
        raise ValueError
    return int(number)


def _power(base: float, exponent: float) -> Any:
    if isinstance(base, float):
        return math.pow(base, exponent)
    if exponent < 0:
        raise ValueError
    # Any exponent past 63 overflows, except with 0, 1 and -1, where only its parity counts.
    return base ** min(exponent, 64 + exponent % 2)


def _floor_log2(number: int) -> int:
    if number < 1:
        raise ValueError
    return number.bit_length() - 1


_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "ceil_divide": lambda a, b: -(-a // b),
    "remainder": operator.mod,
    "power": _power,
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_xor": operator.xor,
    "shift_left": lambda a, b: a << min(b, 64),
    "shift_right": operator.rshift,
    "equal": lambda a, b: int(a == b),
    "not_equal": lambda a, b: int(a != b),
    "less": lambda a, b: int(a < b),
    "at_most": lambda a, b: int(a <= b),
    "min": min,
    "max": max,
    "float": float,
    "round": round,
    "whole": _whole,
    "floor_log2": _floor_log2,
    "largest_divisor": lambda a, most: max(d for d in range(1, most + 1) if a % d == 0),
    **{
        name: getattr(math, name)
        for name in ["floor", "ceil", "gcd", "sqrt", "log2", "log", "exp", "sin", "cos"]
    },
}


def evaluate(term: Term, values: Values) -> Any:
    if isinstance(term, str):
        if term not in values:
            raise NoValue
        return values[term]
    if not isinstance(term, list):
        return term
    name, operands = term
    if name == "if":
        return evaluate(operands[1 if evaluate(operands[0], values) else 2], values)
    try:
        result = _OPERATORS[name](*[evaluate(operand, values) for operand in operands])
    except (ArithmeticError, ValueError):
        raise NoValue from None
    is_too_wide = isinstance(result, int) and not -(2**63) <= result < 2**63
    if is_too_wide or (isinstance(result, float) and not math.isfinite(result)):
        raise NoValue
    return result


def holds(conditions: list[Term], values: Values) -> bool:
    """Whether all the conditions are true. One that has no value is not."""
    try:
        return all(evaluate(condition, values) for condition in conditions)
    except NoValue:
        return False


def names(term: Term) -> set[str]:
    """The variables in a term."""
    if isinstance(term, list):
        return {name for operand in term[1] for name in names(operand)}
    return {term} if isinstance(term, str) else set()
