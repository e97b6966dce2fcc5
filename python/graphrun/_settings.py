"""Translates Kernel Tuner's objectives and strategies into the settings of graphrun's search."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._process import Json
from ._space import Config, evaluate

# Kernel Tuner knows the direction of these objectives, and of no others.
MINIMISED = ("time", "energy", "cost", "loss")
MAXIMISED = (
    "fitness",
    "GB/s",
    "TB/s",
    "GFLOP/s",
    "TFLOP/s",
    "GFLOP/J",
    "TFLOP/J",
    "GFLOPS/W",
    "TFLOPS/W",
)
# Each of Kernel Tuner's optimisers stands for graphrun's guided search.
OPTIMISERS = """guided adaptive_tabu_greywolf basinhopping bayes_opt diff_evo dual_annealing
    firefly_algorithm genetic_algorithm greedy_ils greedy_mls hybrid_vndx minimize mls nsga2 nsga3
    ordered_greedy_mls pso pyatf_strategies simulated_annealing skopt
    HybridVNDX AdaptiveTabuGreyWolf"""
USUAL_BUDGET = 100


@dataclass
class Objective:
    name: str
    is_maximised: bool
    metrics: Mapping[str, Any]

    @classmethod
    def of(
        cls,
        objective: str | Sequence[str] | None,
        higher_is_better: bool | Sequence[bool] | None,
        objectives: Mapping[str, bool] | None,
        metrics: Mapping[str, Any],
    ) -> "Objective":
        if objectives:
            objective, higher_is_better = list(objectives), list(objectives.values())
        name, is_maximised = _only(objective or "time"), _only(higher_is_better)
        if name != "time" and name not in metrics:
            raise ValueError(f"objective must be 'time' or one of the metrics, and is {name!r}")
        if is_maximised is None and name not in MINIMISED + MAXIMISED:
            raise ValueError(
                f"the direction of the objective {name!r} is unknown; give objective_higher_is_better"
            )
        return cls(name, name in MAXIMISED if is_maximised is None else bool(is_maximised), metrics)

    def setting(self) -> Json:
        return {
            "name": "objective" if self.name in self.metrics else "time_ms",
            "goal": "max" if self.is_maximised else "min",
        }

    def with_metrics(self, result: Json) -> Json:
        for name, rule in self.metrics.items():
            result[name] = evaluate(rule, result)
        return result

    def value(self, config: Config, time: float) -> float | None:
        """The objective as the search sees it, which knows only the parameters and the time."""
        known = {**config, "time": time}
        for name, rule in self.metrics.items():
            try:
                known[name] = evaluate(rule, known)
            except (KeyError, NameError) as error:
                # Other metrics may read more, since they are computed again from the whole result.
                if name == self.name:
                    raise ValueError(
                        f"the objective {name!r} may read only the parameters, the time and the "
                        f"metrics that follow from them: {error!r}"
                    ) from error
        value = float(known[self.name])
        return value if math.isfinite(value) else None


def search(strategy: str | None, given: Mapping[str, Any], size: int) -> Json:
    """graphrun's strategy and budget for one of Kernel Tuner's."""
    options = {option: value for option, value in given.items() if value is not None}
    known = {"max_fevals", "time_limit"}
    if not strategy or strategy == "brute_force":
        name, trials = "exhaustive", size
    elif not isinstance(strategy, str):
        raise NotImplementedError("strategy must be a name, since graphrun runs its own search")
    elif strategy == "random_sample":
        if not 0 <= (fraction := options.get("fraction", 0.1)) <= 1:
            raise ValueError(f"strategy_options['fraction'] is {fraction}, and not from 0 to 1")
        name, trials = "random", math.ceil(fraction * size)
        known.add("fraction")
    elif strategy in OPTIMISERS.split():
        name, trials = "guided", size if "time_limit" in options else USUAL_BUDGET
    else:
        raise ValueError(
            f"strategy {strategy!r} is unknown; use brute_force, random_sample or guided"
        )
    refuse(**{f"strategy_options[{option!r}]": True for option in options.keys() - known})
    trials = int(options.get("max_fevals", trials))
    if trials < 1 or options.get("time_limit", 1) <= 0:
        raise ValueError("strategy_options must allow at least one evaluation")
    return {"strategy": name, "trials": trials, "seconds": options.get("time_limit")}


def refuse(**given: Any) -> None:
    for name, value in given.items():
        if value:
            raise NotImplementedError(f"graphrun cannot honour the argument {name}; leave it out")


def _only(given: Any) -> Any:
    if not isinstance(given, list | tuple):
        return given
    if len(given) != 1:
        raise NotImplementedError("graphrun cannot honour several objectives; give one")
    return given[0]
