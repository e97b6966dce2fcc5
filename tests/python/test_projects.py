"""`make` and `best`."""

import shutil
from pathlib import Path

import pandas
import pytest

import graphrun


def test_trials_go_into_a_data_frame_and_best_finds_a_tuned_problem(tmp_path):
    shutil.copytree(Path(__file__).parents[2] / "examples/shipping", tmp_path, dirs_exist_ok=True)
    run = graphrun.make(tmp_path, "results/saxpy", set={"WIDTH": [1, 4]}, options=["--no-audit"])
    frame = pandas.DataFrame(run.trials)
    assert sorted(set(frame["n"])) == [256, 16384, 1048576] and set(frame["WIDTH"]) == {1, 4}
    assert (frame["status"] == "ok").all() and frame["time_ms"].min() > 0
    winner = graphrun.best(tmp_path, n=16384)
    assert winner["problem"] == {"a": 3.0, "n": 16384}
    assert winner["params"]["WIDTH"] == run.winners[1]["WIDTH"]
    assert "saxpy" in Path(winner["launches"][0]["source"]).read_text()
    with pytest.raises(graphrun.Error, match="the variables are: a, n"):
        graphrun.best(tmp_path, m=1)
    with pytest.raises(graphrun.Error, match="serves other sizes"):
        graphrun.best(tmp_path, n=20000)
    with pytest.raises(graphrun.Error, match="name more variables"):
        graphrun.best(tmp_path)
    with pytest.raises(graphrun.Error, match="saxpy"):
        graphrun.make(tmp_path, ["saxpi"])
