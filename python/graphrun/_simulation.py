"""Runs a search over the results in a cache file, with no device."""

import tempfile
from pathlib import Path

from . import _process
from ._process import Json
from ._settings import Objective, budget
from ._space import Space

SPENT = ("compile_time", "verification_time", "benchmark_time")


def simulate(
    recorded: Json, space: Space, goal: Objective, search: Json
) -> tuple[list[Json], Json]:
    """Returns the valid results that the search comes to, and facts about the run."""
    entries = []
    for config in space.listed():
        key = ",".join(map(str, config.values()))
        if key in recorded["cache"]:
            entry = recorded["cache"][key] | config
            entries.append(goal.with_metrics(entry) if _is_valid(entry) else entry)
    if not any(map(_is_valid, entries)):
        raise ValueError("simulation_mode needs a cache file with results for these tune_params")
    if search["starts"]:
        raise NotImplementedError("simulation_mode cannot honour strategy_options['x0']")
    results, spent_ms = [], 0.0
    for entry in _in_order(entries, space, goal, search):
        if search["seconds"] and spent_ms >= 1e3 * search["seconds"]:
            break
        spent_ms += sum(entry.get(name, 0) for name in SPENT)
        results += [entry] if _is_valid(entry) else []
    best = (max if goal.is_maximised else min)(results, key=lambda result: result[goal.name])
    facts = {"simulation": True, "simulated_time": spent_ms, "best_config": best}
    return results, facts | {"device_name": recorded.get("device_name")}


def _is_valid(entry: Json) -> bool:
    return "__error__" not in entry and isinstance(entry.get("time"), int | float)


def _in_order(entries: list[Json], space: Space, goal: Objective, search: Json) -> list[Json]:
    """The command searches a table of the values' positions, with positive costs as its times."""
    sign = -1 if goal.is_maximised else 1
    least = min(sign * entry[goal.name] for entry in entries if _is_valid(entry))
    rows, lines = {}, [",".join([*(f"p{at}" for at in range(len(space.params))), "time_ms"])]
    for entry in entries:
        row = tuple(values.index(entry[name]) for name, values in space.params.items())
        cost = sign * entry[goal.name] - least + (abs(least) or 1) if _is_valid(entry) else ""
        rows[row] = entry
        lines.append(",".join(map(str, [*row, cost])))
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "recording.csv")
        table.write_text("\n".join(lines), encoding="utf-8")
        options = {name: search[name] for name in ("strategy", "seed")}
        options["budget"] = budget(search, len(entries))
        words = [f"--{name}={value}" for name, value in options.items()]
        evaluated = _process.run("replay", str(table), *words)["evaluated"]
    return [rows[tuple(point.values())] for point in evaluated]
