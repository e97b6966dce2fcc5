"""Translates Kernel Tuner's objectives and strategies into the settings of graphrun's search."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ._process import Json
from ._space import Config, evaluate, label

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
# These options of theirs have no counterpart in that search.
OPTIMISERS_OPTIONS = """B0 CR F T T_min acq_func alpha batch_size budget c1 c2 cand_pool
    constraint_aware cooling covariancekernel covariancelengthscale elite_size gamma jump_rate k kappa
    learner lie_strategy maxiter method mutation_chance neighbor no_improvement num_initial order
    pack_size popsize popsize_times_dimensions random_walk randomize restart restart_iter
    restart_ratio samplingmethod searchspace_construction_options searchtechnique shake_rate
    skopt_kwargs stagn_limit t0 t_decay t_min tabu_factor tabu_size temp0 use_searchspace_cache w"""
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
        observed: Sequence[str] = (),
    ) -> "Objective":
        if objectives:
            objective, higher_is_better = list(objectives), list(objectives.values())
        name, is_maximised = _only(objective or "time"), _only(higher_is_better)
        if name not in ("time", *metrics, *observed):
            raise ValueError(
                f"objective must be 'time', a metric or an observer's value, and is {name!r}; "
                "an observer of launches gives its values only after the search"
            )
        if is_maximised is None and name not in (*MINIMISED, *MAXIMISED, *observed):
            raise ValueError(
                f"the direction of the objective {name!r} is unknown; give objective_higher_is_better"
            )
        return cls(name, name in MAXIMISED if is_maximised is None else bool(is_maximised), metrics)

    def setting(self) -> Json:
        return {
            "name": "time_ms"
            if self.name == "time" and "time" not in self.metrics
            else "objective",
            "goal": "max" if self.is_maximised else "min",
        }

    def with_metrics(self, result: Json) -> Json:
        for name, rule in self.metrics.items():
            result[name] = evaluate(rule, result)
        return result

    def value(self, known: Config) -> float | None:
        """The objective as the search sees it: from the parameters, the time and the observers."""
        for name, rule in self.metrics.items():
            try:
                known[name] = evaluate(rule, known)
            except (KeyError, NameError) as error:
                # Other metrics may read more, since they are computed again from the whole result.
                if name == self.name:
                    raise ValueError(
                        f"the objective {name!r} may read only the parameters, the time, the "
                        "values of observers that do not watch launches, and the metrics that "
                        f"follow from them: {error!r}"
                    ) from error
        value = float(known[self.name])
        return value if math.isfinite(value) else None


def search(strategy: Any, given: Mapping[str, Any]) -> Json:
    """graphrun's strategy and budget for one of Kernel Tuner's."""
    options = {option: value for option, value in given.items() if value is not None}
    if hasattr(strategy, "tune"):
        # Kernel Tuner's own strategies are modules.
        strategy = getattr(strategy, "__name__", "").rpartition(".")[2]
        if strategy not in ("brute_force", "random_sample", *OPTIMISERS.split()):
            warnings.warn("graphrun's guided search runs in place of this strategy", stacklevel=3)
            strategy, options = "guided", _without_tuning(options, list(options))
    options = _without_tuning(options, OPTIMISERS_OPTIONS.split())
    trials, fraction = options.pop("max_fevals", None), 1.0
    seconds, start = options.pop("time_limit", None), options.pop("x0", None)
    if not strategy or strategy == "brute_force":
        name = "exhaustive"
    elif strategy == "random_sample":
        name, fraction = "random", options.pop("fraction", 0.1)
        if not 0 < fraction <= 1:
            raise ValueError(f"strategy_options['fraction'] is {fraction}, and not from 0 to 1")
    elif strategy in OPTIMISERS.split():
        name = "guided"
        trials = USUAL_BUDGET if trials is None and seconds is None else trials
    else:
        raise ValueError(
            f"strategy {strategy!r} is unknown; use brute_force, random_sample or guided"
        )
    refuse(**{f"strategy_options[{option!r}]": True for option in options})
    if (trials is not None and trials < 1) or (seconds is not None and seconds <= 0):
        raise ValueError("strategy_options must allow at least one evaluation")
    return {
        "strategy": name,
        "trials": trials and int(trials),
        "fraction": fraction,
        "seconds": seconds,
        "starts": [] if start is None else [list(map(label, start))],
    }


def budget(search: Json, size: int) -> int:
    """The number of trials in a space that has been listed."""
    return min(size, int(search["trials"] or math.ceil(search["fraction"] * size)))


def _without_tuning(options: Json, names: list[str]) -> Json:
    """Drops the named options that steer one optimiser, with a warning."""
    dropped = options.keys() & set(names) - {"max_fevals", "time_limit", "x0"}
    if dropped:
        warnings.warn(
            f"graphrun runs its own search, so strategy_options {sorted(dropped)} have no effect",
            stacklevel=4,
        )
    return {name: value for name, value in options.items() if name not in dropped}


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
