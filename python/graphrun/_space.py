"""A caller's parameters and restrictions."""

import inspect
import itertools
import math
import random
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

Config = dict[str, Any]
Restriction = str | Callable[..., Any] | tuple[Callable[..., Any], Sequence[str]]
MOST_LISTED = 1_000_000
DRAWS = 2000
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
    """A parameter's value as the command knows it."""
    value = value.item() if isinstance(value, np.generic) else value
    is_number = isinstance(value, int | float) and abs(value) < 2**63
    return value + 0 if is_number else str(value)


class Space:
    """The command counts the configurations, and applies the restrictions that it understands."""

    def __init__(
        self,
        params: Mapping[str, Iterable[Any]],
        restrictions: Restriction | Iterable[Restriction] | None = None,
    ) -> None:
        self.params = {name: list(values) for name, values in params.items()}
        for name, values in self.params.items():
            if name in RESERVED_NAMES:
                raise ValueError(f"tune_params has {name!r}, which is a reserved name; rename it")
            if DEVICE_SETTINGS.fullmatch(name):
                raise NotImplementedError(
                    f"tune_params has {name!r}, but graphrun changes no setting of a device"
                )
            if not values:
                raise ValueError(f"tune_params has no value for {name!r}")
        self._positions = {
            name: {label(value): at for at, value in enumerate(values)}
            for name, values in self.params.items()
        }
        is_single = isinstance(restrictions, str) or callable(restrictions)
        listed: Any = [restrictions] if is_single else restrictions or []
        self._restrictions, names = list(listed), list(self.params)
        # The tests that can be applied once so many parameters have values.
        self._tests: list[list[Callable[[Config], Any]]] = [[] for _ in range(len(names) + 1)]
        for restriction in self._restrictions:
            needs, test = _test(restriction, names)
            self._tests[max((names.index(name) + 1 for name in needs), default=0)].append(test)

    def setting(self) -> dict[str, Any]:
        # Such a value reaches the command as its text, which a restriction might treat otherwise.
        disguised = [
            name
            for name, values in self.params.items()
            if any(isinstance(label(value), str) != isinstance(value, str) for value in values)
        ]
        texts = [text.strip() for text in self._restrictions if isinstance(text, str)]
        texts = [text for text in texts if not any(name in text for name in disguised)]
        return {
            "params": [(name, list(labels)) for name, labels in self._positions.items()],
            "constraints": texts,
            "has_tests": len(texts) < len(self._restrictions),
        }

    def config(self, labels: Mapping[str, Any]) -> Config:
        """The caller's own values for a variant's parameters."""
        return {
            name: values[at] for (name, values), at in zip(self.params.items(), self.rank(labels))
        }

    def rank(self, labels: Mapping[str, Any]) -> list[int]:
        """Sorts variants into the order of nested loops over the parameters."""
        return [positions[labels[name]] for name, positions in self._positions.items()]

    def allows(self, config: Config) -> bool:
        return all(test(config) for tests in self._tests for test in tests)

    def require(self, point: list[Any]) -> None:
        """Refuses a starting point that is no allowed configuration."""
        labels = dict(zip(self.params, point))
        is_known = len(point) == len(self.params) and all(
            value in self._positions[name] for name, value in labels.items()
        )
        if not is_known or not self.allows(self.config(labels)):
            raise ValueError(f"strategy_options['x0'] is {point}, which is no configuration")

    @cached_property
    def first(self) -> Config:
        """An allowed configuration. A late restriction may rule out millions of the first in order."""
        draw = random.Random(0).choice
        drawn = ({name: draw(values) for name, values in self.params.items()} for _ in range(DRAWS))
        start = {name: values[0] for name, values in self.params.items()}
        candidates = itertools.chain([start], drawn, self._completions({}, list(self.params)))
        return (
            next((config for config in candidates if self.allows(config)), None) or self.listed()[0]
        )

    def listed(self) -> list[Config]:
        configs = list(itertools.islice(self._completions({}, list(self.params)), MOST_LISTED + 1))
        if not configs:
            raise ValueError("no configuration of tune_params meets the restrictions")
        if len(configs) > MOST_LISTED:
            raise ValueError(f"this call must list its configurations, and has over {MOST_LISTED}")
        return configs

    def _completions(self, config: Config, rest: list[str]) -> Iterator[Config]:
        """Each restriction is applied as soon as its parameters have values, which prunes early."""
        if not config and not all(test(config) for test in self._tests[0]):
            return
        if not rest:
            yield config
            return
        tests = self._tests[len(config) + 1]
        for value in self.params[rest[0]]:
            longer = {**config, rest[0]: value}
            if all(test(longer) for test in tests):
                yield from self._completions(longer, rest[1:])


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
    return set(names), lambda config: function(dict(config))
