"""`tune_kernel` and `run_kernel`, which take Kernel Tuner's arguments and return its values."""

import inspect
import json
import logging
import os
import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timezone
from typing import Any

from ._arguments import Arguments, Outputs
from ._cache_file import CacheFile
from ._call import Call
from ._errors import Error, WrongAnswer
from ._kernel import Kernel, Source
from ._observers import Observers
from ._process import Json
from ._settings import Objective, refuse, search
from ._simulation import simulate
from ._space import Config, Restriction, Space, label

TIMES = ("compile_time", "verification_time", "benchmark_time", "strategy_time", "framework_time")
# What `verify` gets unless the caller gives a tolerance, as in Kernel Tuner.
ATOL = 1e-6


def tune_kernel(
    kernel_name: str,
    kernel_source: Source,
    problem_size: Any,
    arguments: Sequence[Any],
    tune_params: Mapping[str, Iterable[Any]],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    restrictions: Restriction | Iterable[Restriction] | None = None,
    answer: Sequence[Any] | None = None,
    atol: float | None = None,
    verify: Callable[..., Any] | None = None,
    verbose: bool = False,
    lang: str | None = None,
    device: int = 0,
    platform: int = 0,
    smem_args: Mapping[str, Any] | None = None,
    cmem_args: Mapping[str, Any] | None = None,
    texmem_args: None = None,
    compiler: str | None = None,
    compiler_options: Sequence[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    log: int | str | None = None,
    iterations: int = 7,
    block_size_names: Sequence[str] | None = None,
    quiet: bool = False,
    strategy: Any = None,
    strategy_options: Mapping[str, Any] | None = None,
    cache: str | os.PathLike[str] | None = None,
    metrics: Mapping[str, Any] | None = None,
    simulation_mode: bool | None = None,
    parallel: bool | int | None = None,
    observers: Iterable[Any] | None = None,
    objective: str | Sequence[str] | None = None,
    objective_higher_is_better: bool | Sequence[bool] | None = None,
    objectives: Mapping[str, bool] | None = None,
    seed: int | None = None,
    audit: bool = True,
) -> tuple[list[Json], Json]:
    """Tunes a kernel. Returns a result for each valid configuration, and facts about the run.

    A result has the configuration's parameters, its median `time` in milliseconds, its `times` and
    its metrics. The best are timed again in turns, and their `time` is the median of those
    `final_times`. The facts have the winner as `best_config`, in `verdict` how far it was checked,
    and in `nodes` how much work ran.
    """
    start = time.perf_counter()
    refuse(texmem_args=texmem_args)
    _start_log(kernel_name, log)
    if iterations < 1:
        raise ValueError("iterations must be at least 1")
    if parallel and parallel < 1:
        raise ValueError("parallel must be True or a number of workers")
    watchers = Observers(observers)
    goal = Objective.of(
        objective, objective_higher_is_better, objectives, metrics or {}, watchers.names()
    )
    space = Space(tune_params, restrictions)
    params = space.params
    cache_file = CacheFile(cache, kernel_name, params, problem_size) if cache else None
    # No launch could fail the audit's probes if only observers look at the outputs.
    is_only_observed = bool(watchers.of_outputs) and not verify
    settings: Json = search(strategy, strategy_options or {}) | {
        "iterations": iterations,
        "seed": seed or 0,
        "objective": goal.setting(),
        "audit": audit and not is_only_observed,
    }
    for point in settings["starts"]:
        space.require(point)
    if simulation_mode:
        recorded = cache_file.earlier if cache_file else {"cache": {}}
        results, facts = simulate(recorded, space, goal, settings)
        if not quiet:
            _print(facts["device_name"], results, facts["best_config"], params, watchers, goal)
        return results, facts
    divisors = [grid_div_x, grid_div_y, grid_div_z]
    kernel = Kernel(
        kernel_name, kernel_source, problem_size, divisors, block_size_names, defines, smem_args
    )
    if kernel.language(lang, space.first) != "c":
        kernel.warn_about_block_sizes(params)
    passed = Arguments(arguments, cmem_args, answer, bool(verify or watchers.of_outputs))
    call = Call(
        kernel, space, passed, lang, device, platform, compiler, compiler_options, quiet, settings
    )
    call.atol, call.observers, call.objective = atol, watchers, goal.value
    call.jobs = None if isinstance(parallel, bool) else parallel
    if verify:
        call.verify = _verifier(verify, ATOL if atol is None else atol)
    try:
        with call.run() as (outcome, folder):
            published = json.loads((folder / "results.json").read_text(encoding="utf-8"))
            valid = _valid(published["trials"], call, verbose)
            call.watch(valid, published["device"]["name"])
    except (Error, KeyboardInterrupt):
        # The file may describe the kernel as it was before the edit that broke it.
        if cache_file:
            cache_file.set_aside()
        raise

    (winner,) = published["best"]
    shares = call.times.shares(len(valid))
    results = []
    for trial in valid:
        config = call.config(trial["params"])
        observed = watchers.values(config, trial.get("metrics", {}))
        result = _result(config, trial, winner["finalists"]) | observed | shares
        results.append(goal.with_metrics(result))
    best = results[[trial["params"] for trial in valid].index(winner["params"])]
    if settings["strategy"] == "exhaustive":
        results.sort(key=lambda result: space.rank({name: label(result[name]) for name in params}))
    facts = published["device"]
    if cache_file:
        failures = [
            (call.config(trial["params"]), trial["status"])
            for trial in published["trials"]
            if trial["status"] != "ok"
        ]
        cache_file.write(results, failures, facts["name"], goal.name)
    if not quiet:
        _print(facts["name"], results, best, params, watchers, goal)
    totals = {f"total_{name}": sum(result[name] for result in results) for name in TIMES}
    return results, totals | {
        "overhead_time": (time.perf_counter() - start) * 1e3 - call.times.last_event_ms,
        "device_name": facts["name"],
        "platform_name": facts["platform"],
        "driver_version": facts["driver"],
        "iterations": iterations,
        "compiler_options": compiler_options,
        "best_config": best,
        "nodes": outcome["nodes"],
        "verdict": outcome["targets"][0]["winners"][0]["verdict"],
    }


def run_kernel(
    kernel_name: str,
    kernel_source: Source,
    problem_size: Any,
    arguments: Sequence[Any],
    params: Mapping[str, Any],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    lang: str | None = None,
    device: int = 0,
    platform: int = 0,
    smem_args: Mapping[str, Any] | None = None,
    cmem_args: Mapping[str, Any] | None = None,
    texmem_args: None = None,
    compiler: str | None = None,
    compiler_options: Sequence[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    block_size_names: Sequence[str] | None = None,
    quiet: bool = False,
    log: int | str | None = None,
) -> list[Any]:
    """Launches one configuration. Returns the arguments as they are afterwards, as NumPy arrays."""
    refuse(texmem_args=texmem_args)
    _start_log(kernel_name, log)
    objective = {"name": "time_ms", "goal": "min"}
    settings = search(None, {}) | {
        "iterations": 1,
        "seed": 0,
        "objective": objective,
        "publishes": True,
    }
    divisors = [grid_div_x, grid_div_y, grid_div_z]
    kernel = Kernel(
        kernel_name, kernel_source, problem_size, divisors, block_size_names, defines, smem_args
    )
    space = Space({name: [value] for name, value in params.items()})
    passed = Arguments(arguments, cmem_args, are_returned=True)
    call = Call(
        kernel, space, passed, lang, device, platform, compiler, compiler_options, True, settings
    )
    with call.run() as (_, folder):
        published = json.loads((folder / "results.json").read_text(encoding="utf-8"))
        (trial,) = _valid(published["trials"], call, verbose=False)
        outputs = call.outputs(dict(params), folder)
    if not quiet:
        print(f"Using: {published['device']['name']}")
    print(trial.get("printed", ""), end="")
    return [given if output is None else output for given, output in zip(arguments, outputs)]


def _start_log(kernel_name: str, level: int | str | None) -> None:
    """As in Kernel Tuner, this does nothing if the program has set up its logging already."""
    if level:
        name = f"{kernel_name}{time.strftime('%Y%m%d-%H:%M:%S')}.log"
        logging.basicConfig(filename=name, level=level)


def _verifier(verify: Callable[..., Any], atol: float) -> Callable[[Any, Outputs], bool]:
    parameters = inspect.signature(verify).parameters.values()
    takes_atol = any(
        parameter.name == "atol" or parameter.kind is parameter.VAR_KEYWORD
        for parameter in parameters
    )
    more = {"atol": atol} if takes_atol else {}
    return lambda answer, outputs: bool(verify(answer, outputs, **more))


def _valid(trials: list[Json], call: Call, verbose: bool) -> list[Json]:
    """The trials that have a time. A crash or a hang has cost only its own configuration."""
    valid = [trial for trial in trials if trial["status"] == "ok"]
    for trial in trials:
        message = (
            f"{call.config(trial['params'])} is left out ({trial['status']}): {trial.get('log')}"
        )
        if not valid:
            kind = WrongAnswer if trial["status"] == "wrong" else Error
            raise kind(f"no configuration of {call.kernel.name} can run. {message}")
        if trial["status"] not in ("ok", "skipped"):
            warnings.warn(message, stacklevel=3)
        elif trial["status"] == "skipped" and verbose:
            print(message)
    return valid


def _result(config: Config, trial: Json, finalists: list[Json]) -> Json:
    measured = {"time": trial["time_ms"], "times": trial["samples_ms"]}
    # Configurations with equal code take one place in the finals.
    for finalist in finalists:
        if finalist["params"] in (trial["params"], trial.get("same_as")):
            measured |= {"time": finalist["time_ms"], "final_times": finalist["samples_ms"]}
    spent = {
        "compile_time": trial.get("compile_ms", 0.0),
        "benchmark_time": sum(measured["times"] + measured.get("final_times", [])),
    }
    return config | measured | spent | {"timestamp": str(datetime.now(timezone.utc))}


def _print(
    device: str,
    results: list[Json],
    best: Json,
    params: Config,
    watchers: Observers,
    goal: Objective,
) -> None:
    names = [*params, "time", *watchers.names(), *goal.metrics]
    lines = [f"Using: {device}", *(_line(result, names) for result in results)]
    print(*lines, "best configuration:", _line(best, names), sep="\n")


def _line(result: Json, names: list[str]) -> str:
    def text(name: str) -> str:
        value = f"{result[name]:.3f}" if isinstance(result[name], float) else result[name]
        return f"{name}={value}{'ms' if name == 'time' else ''}"

    return ", ".join(text(name) for name in names if name in result)
