"""Lists the configurations that meet a caller's restrictions."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

Config = dict[str, Any]
Restriction = str | Callable[..., Any]
MOST_CONFIGURATIONS = 5_000_000


def evaluate(rule: Any, config: Mapping[str, Any]) -> Any:
    """The value of a function of the configuration, of an expression over it, or of a constant."""
    if isinstance(rule, str):
        return eval(rule, {"math": math, **config})
    return rule(dict(config)) if callable(rule) else rule


def label(value: Any) -> int | float | str:
    """A parameter's value as the command knows it. Only its search looks at the value."""
    value = value.item() if isinstance(value, np.generic) else value
    is_number = isinstance(value, int | float) and abs(value) < 2**63
    return value + 0 if is_number else str(value)


def configurations(
    params: Mapping[str, Iterable[Any]], restrictions: Restriction | Iterable[Restriction] | None
) -> list[Config]:
    """Each restriction is applied as soon as its parameters have values, which prunes early."""
    if isinstance(restrictions, str) or callable(restrictions):
        restrictions = [restrictions]
    waiting = [_test(restriction, list(params)) for restriction in restrictions or []]
    configs: list[Config] = [{}]
    known: set[str] = set()
    for name, given in params.items():
        known.add(name)
        tests = [test for needs, test in waiting if needs <= known]
        waiting = [(needs, test) for needs, test in waiting if not needs <= known]
        values = list(given)
        if len(configs) * len(values) > MOST_CONFIGURATIONS:
            raise ValueError(
                f"tune_params has more than {MOST_CONFIGURATIONS} configurations; "
                "give fewer values, or restrictions as strings"
            )
        longer = ({**config, name: value} for config in configs for value in values)
        configs = [config for config in longer if all(test(config) for test in tests)]
    if not configs:
        raise ValueError("no configuration of tune_params meets the restrictions")
    return configs


def _test(restriction: Restriction, names: list[str]) -> tuple[set[str], Callable[[Config], Any]]:
    """The parameters that a restriction needs, and the restriction as a test."""
    if isinstance(restriction, str):
        code = compile(restriction.strip(), "<restrictions>", "eval")
        needs = {name for name in names if name in restriction}
        return needs, lambda config: eval(code, {"math": math, **config})
    if not callable(restriction):
        raise TypeError(f"restrictions has {restriction!r}, which is neither text nor a function")
    taken = list(inspect.signature(restriction).parameters)
    if taken and set(taken) <= set(names):
        return set(taken), lambda config: restriction(*(config[name] for name in taken))
    if len(taken) > 1:
        return set(names), lambda config: restriction(*config.values())
    return set(names), restriction
