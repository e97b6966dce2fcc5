"""Lists the configurations that meet a caller's restrictions."""

import inspect
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

Config = dict[str, Any]
Restriction = str | Callable[..., Any] | tuple[Callable[..., Any], Sequence[str]]
MOST_CONFIGURATIONS = 5_000_000
# What an expression may use besides the parameters.
GLOBALS = {"math": math, "np": np, "inf": math.inf, "nan": math.nan}
RESERVED_NAMES = ("time", "grid_size_x", "grid_size_y", "grid_size_z")
# With these, Kernel Tuner changes the device's clocks, its power limit or its share of the device.
DEVICE_SETTINGS = re.compile(r"nvml_.*|tegra_gr_clock|cuda_sm_percentage")


def substitute(text: str, config: Mapping[str, Any], spell: Callable[[Any], str] = str) -> str:
    """The text, with its value in place of each word that names a parameter."""
    return re.sub(r"\w+", lambda word: spell(config.get(word[0], word[0])), text)


def evaluate(rule: Any, config: Mapping[str, Any]) -> Any:
    """The value of a function of the configuration, of an expression over it, or of a constant."""
    if isinstance(rule, str):
        # As in Kernel Tuner, a value is pasted in as text, so it may be an expression itself.
        return eval(substitute(rule, config), {**GLOBALS})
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
    for name in params:
        if name in RESERVED_NAMES:
            raise ValueError(f"tune_params has {name!r}, which is a reserved name; rename it")
        if DEVICE_SETTINGS.fullmatch(name):
            raise NotImplementedError(
                f"tune_params has {name!r}, but graphrun changes no setting of a device"
            )
    is_single = isinstance(restrictions, str) or callable(restrictions)
    listed: Any = [restrictions] if is_single else restrictions or []
    waiting = [_test(restriction, list(params)) for restriction in listed]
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
        return needs, lambda config: eval(code, {**GLOBALS, **config})
    function, stated = restriction[:2] if isinstance(restriction, tuple) else (restriction, None)
    # The constraints of the package python-constraint can be called, but only by its solver.
    if not callable(function) or hasattr(function, "preProcess"):
        raise TypeError(f"restrictions has {restriction!r}, which is neither text nor a function")
    taken = list(stated or inspect.signature(function).parameters)
    if taken and set(taken) <= set(names):
        return set(taken), lambda config: function(*(config[name] for name in taken))
    if stated:
        raise ValueError(
            f"restrictions has {min(set(taken) - set(names))!r}, which is no parameter"
        )
    if len(taken) > 1:
        return set(names), lambda config: function(*config.values())
    return set(names), function
