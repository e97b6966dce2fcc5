"""Large spaces, large arrays, observers, host code and simulation in `tune_kernel`."""

import gc
import logging
from types import SimpleNamespace

import numpy as np
import pytest

import graphrun
from graphrun import _snapshots
from graphrun._observers import Observers

X = np.arange(1, 17, dtype=np.float32)
TWICE = (
    "kernel void k(global T *y, global const T *x) { int i = get_global_id(0); y[i] = 2 * x[i]; }"
)


def tune(params, arguments=(0 * X, X), source=TWICE, **more):
    """No parameter reaches the code as a macro, so one build serves all variants."""
    more = {"defines": {"T": "float"}, "audit": False, "quiet": True, "iterations": 1} | more
    return graphrun.tune_kernel("k", source, 16, arguments, params, **more)


@pytest.mark.parametrize("strategy", ["brute_force", "random_sample", "genetic_algorithm"])
def test_a_large_space_is_tested_on_demand(strategy):
    asked = []

    def is_odd(config):
        asked.append(config)
        return (config["a"] + config["c"]) % 2

    params = {"block_size_x": [1, 2, 4, 8, 16]} | dict.fromkeys("abc", range(200))
    results, _ = tune(
        params,
        restrictions=["a >= b", is_odd, "b not in {0, 1}"],
        strategy=strategy,
        strategy_options={"max_fevals": 1 if strategy == "brute_force" else 3, "x0": [2, 9, 8, 0]},
    )
    assert [results[0][name] for name in params] == [2, 9, 8, 0] or strategy == "brute_force"
    assert all(r["a"] >= r["b"] > 1 and (r["a"] + r["c"]) % 2 for r in results)
    assert len(asked) < 20_000


def test_rare_configurations_are_all_found():
    params = {"block_size_x": [4], "a": range(300), "b": range(300), "c": [None, (1, 2)]}
    results, _ = tune(
        params, restrictions=[lambda a, b: a * b == 299 * 298, "c != 'None'", "not c"]
    )
    assert [(r["a"], r["b"], r["c"]) for r in results] == [(298, 299, None), (299, 298, None)]


def test_a_large_array_is_copied_only_when_it_has_changed():
    # The last element lies beyond the last whole word.
    x = np.ones(_snapshots.LEAST_BYTES // 4 + 1, np.int32)
    source = f"kernel void k(global int *y, global const int *x) {{ *y = x[{x.size - 1}]; }}"

    def call(right):
        arguments, answer = [np.zeros(1, "i4"), x], [np.array([right], "i4"), None]
        _, facts = tune({"block_size_x": [1]}, arguments, source, answer=answer)
        (snapshot,) = _snapshots._kept.values()
        return snapshot, sum(kind["ran"] for kind in facts["nodes"].values())

    first, _ = call(1)
    assert first.digest and call(1) == (first, 0)
    x[-1] = 5
    second, _ = call(5)
    assert second.digest != first.digest
    x = None
    gc.collect()
    assert not _snapshots._kept


@pytest.mark.parametrize("index", [12345, _snapshots.LEAST_BYTES // 4])
def test_no_variant_sees_what_another_has_done_to_a_large_input(index):
    x = np.ones(_snapshots.LEAST_BYTES // 4 + 1, np.int32)
    source = f"""kernel void k(global int *y, global T int *x) {{
        if (get_global_id(0) == 0) *y = ((global int *)x)[{index}]++;
    }}"""
    call = ({"block_size_x": [1, 2]}, [np.zeros(1, "i4"), x], source)
    more = {"answer": [np.ones(1, "i4"), None], "parallel": 1}
    assert len(tune(*call, defines={"T": ""}, **more)[0]) == 2
    with pytest.raises(graphrun.WrongAnswer, match=f"const input argument_1.* index {index}"):
        tune(*call, defines={"T": "const"}, **more)


class Tunable(dict):
    def select_for_configuration(self, config):
        return self[config["T"]]


class WorstError:
    key = "error"

    def register_configuration(self, config):
        pass

    def process_output(self, answer, outputs):
        self.error = float(np.abs(answer[0] - outputs[0]).max())

    def get_results(self):
        return {"error": self.error}


@pytest.mark.filterwarnings("ignore:.*would pass")
def test_an_observer_of_outputs_can_be_the_objective():
    x = X.astype("f8") / 3
    y, given = (Tunable(float=array.astype("f4"), double=array) for array in (0 * x, x))
    results, facts = tune(
        {"block_size_x": [4], "T": ["float", "double"]},
        [y, given],
        defines=None,
        answer=[2 * x, None],
        observers=[WorstError],
        metrics={"scaled": "error * 1e9"},
        objective="error",
    )
    errors = [np.abs(2 * x - 2 * given["float"]).max(), 0]
    assert [result["error"] for result in results] == errors
    assert results[0]["scaled"] > 1 and facts["best_config"]["T"] == "double"


def test_observers_take_graphruns_measurements():
    nvml = type("NVMLObserver", (), {"observables": ["temperature"], "save_all": False})()
    nvml.continuous_observer = SimpleNamespace(observables=["nvml_energy"], continuous_duration=1)
    registers = type("RegisterObserver", (), {})()
    observers = Observers([nvml, registers])
    measured = {"energy_j": 0.5, "temperature_c": 40.0, "registers": 32.0}
    assert observers.setting()["measures_energy"]
    assert observers.values({}, measured) == {"nvml_energy": 0.5, "temperature": 40, "num_regs": 32}
    with pytest.raises(NotImplementedError, match="num_regs, which this device lacks"):
        tune({"block_size_x": [4]}, observers=[registers])


def test_host_code_is_built_timed_and_checked(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "factor.h").write_text("#define FACTOR 2")
    source = """#include "factor.h"
    float k(float *y, float *x, int n) {
        for (int i = 0; i < n; i++) y[i] = FACTOR * x[i];
        return COST * 1e-3f;
    }"""
    call = ({"COST": [3, 1, 2, -1]}, [0 * X, X, np.int32(16)], [source, "factor.h"])
    more = {
        "lang": "C",
        "defines": None,
        "restrictions": "COST != 2",
        "answer": [2 * X, None, None],
    }
    with pytest.warns(UserWarning, match="no time"), caplog.at_level(logging.INFO):
        results, facts = tune(*call, **more)
    assert [(r["COST"], round(r["time"] * 1e3)) for r in results] == [(3, 3), (1, 1)]
    assert facts["best_config"]["COST"] == 1 and "{'COST': 3}: ok" in caplog.text
    (tmp_path / "factor.h").write_text("#define FACTOR 3")
    with pytest.raises(graphrun.WrongAnswer):
        tune(*call, **more)
    (y, *_) = graphrun.run_kernel("k", source, 16, call[1], {"COST": 1}, quiet=True)
    assert (y == 3 * X).all()


def test_a_simulation_replays_the_cache_file(tmp_path):
    params, path = {"block_size_x": [1, 2, 4, 8]}, tmp_path / "cache.json"
    measured, _ = tune(params, cache=path)
    before, more = path.read_text(), {"cache": path, "simulation_mode": True, "source": "broken;"}
    results, facts = tune(params, metrics={"GB/s": "-block_size_x"}, objective="GB/s", **more)
    assert [result["time"] for result in results] == [result["time"] for result in measured]
    assert facts["best_config"]["block_size_x"] == 1 and path.read_text() == before
    assert len(tune(params, strategy="pso", strategy_options={"max_fevals": 2}, **more)[0]) == 2
