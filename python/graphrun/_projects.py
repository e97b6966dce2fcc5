"""Makes the targets of a project, and reads its results."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _process
from ._errors import Error
from ._process import Json

Folder = str | os.PathLike[str]


@dataclass(frozen=True)
class Run:
    """What `make` did. `pandas.DataFrame(run.trials)` has a row for each trial."""

    trials: list[Json]
    winners: list[Json]
    nodes: dict[str, dict[str, int]]
    """For each kind of node, how many ran, were cached and failed."""


def make(
    folder: Folder = ".",
    targets: str | Sequence[str] = (),
    *,
    set: Mapping[str, Any] | None = None,
    budget: int | str | None = None,
    device: str | None = None,
    options: Sequence[str] = (),
    quiet: bool = False,
) -> Run:
    """Brings targets up to date, as `graphrun make` does in `folder`.

    `options` are any further options of that command. Raises `Error` if a target fails.
    """
    arguments = [*options]
    for name, value in (set or {}).items():
        text = (
            value
            if isinstance(value, str)
            else json.dumps(value, default=lambda array: array.tolist())
        )
        arguments.append(f"--set={name}={text}")
    given = {"budget": budget, "device": device}
    arguments += [f"--{name}={value}" for name, value in given.items() if value is not None]
    names = [targets] if isinstance(targets, str) else targets
    outcome = _process.make(Path(folder), [*arguments, "--", *names], quiet)
    if not outcome["ok"]:
        raise Error(_process.failures(outcome))
    trials, winners = [], []
    for target in outcome["targets"]:
        if "winners" in target:
            results = _read(Path(folder, "results", target["name"], "results.json"))
            trials += [_row(target["name"], trial) for trial in results["trials"]]
            winners += [_row(target["name"], winner) for winner in target["winners"]]
    return Run(trials, winners, outcome["nodes"])


def _row(target: str, record: Json) -> Json:
    """A record without nested tables. A name that is taken gets its table's name before it."""
    tables = ["problem", "params", "metrics", "resources"]
    row = {"target": target} | {key: value for key, value in record.items() if key not in tables}
    for table in tables:
        for name, value in record.get(table, {}).items():
            row[f"{table}.{name}" if name in row else name] = value
    return row


def _read(path: Path) -> Json:
    return dict(json.loads(path.read_text(encoding="utf-8")))


def results_folder(folder: Folder) -> Path:
    """A target's `results/NAME`, given that or a project with one tuned target."""
    paths = [*Path(folder).glob("best.json")] or sorted(Path(folder).glob("results/*/best.json"))
    if len(paths) != 1:
        found = ", ".join(str(path.parent) for path in paths) or "none; make the target first"
        raise Error(f"name one target's folder of results; {folder} has {found}")
    return paths[0].parent


def best(folder: Folder = ".", /, **problem: Any) -> Json:
    """Returns the winner of a tuned problem, as `best.json` has it. `load` serves any other size.

    `folder` is a target's `results/NAME`, or a project that has one kernel target. In each of the
    winner's launches, `source` is the path of the source file.
    """
    results = results_folder(folder)
    winners: list[Json] = _read(results / "best.json")["winners"]
    tuned = [
        {key: winner[key] for key in ["sweep"] if key in winner} | winner["problem"]
        for winner in winners
    ]
    if unknown := problem.keys() - {name for values in tuned for name in values}:
        known = ", ".join(tuned[0]) or "none"
        raise Error(f"no problem has the variable {min(unknown)}; the variables are: {known}")
    found = [
        at
        for at, values in enumerate(tuned)
        if all(values.get(name) == problem[name] for name in problem)
    ]
    if not found:
        raise Error(
            f"no problem with {problem} was tuned in {results}; graphrun.load serves other sizes"
        )
    if len(found) > 1:
        raise Error(
            f"several problems fit, such as {tuned[found[0]]} and {tuned[found[1]]}; name more variables"
        )
    for launch in winners[found[0]]["launches"]:
        launch["source"] = str(results / launch["source"])
    return winners[found[0]]
