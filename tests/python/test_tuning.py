"""`tune_kernel` and `run_kernel`."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import graphrun

SOURCE = """
__kernel void scale(__global float *y, __global const float *x, int n) {
    int i = get_global_id(0);
    if (i < n) y[i] = 2 * x[i];
}"""
X = np.arange(1000, dtype=np.float32)
ARGUMENTS = [np.zeros_like(X), X, np.int32(X.size)]


def tune(source=SOURCE, size=X.size, params=None, **more):
    params = params or {"block_size_x": [16, 32, 1 << 20]}
    return graphrun.tune_kernel("scale", source, size, ARGUMENTS, params, quiet=True, **more)


def test_a_second_call_compiles_and_times_nothing():
    results, facts = tune(answer=[2 * X, None, None], iterations=3)
    assert [result["block_size_x"] for result in results] == [16, 32]
    assert [len(result["times"]) for result in results] == [3, 3]
    assert facts["best_config"]["time"] == min(result["time"] for result in results)
    json.dumps([results, facts])
    again, facts = tune(answer=[2 * X, None, None], iterations=3)
    assert again[0]["times"] == results[0]["times"]
    assert sum(kind["ran"] for kind in facts["nodes"].values()) == 0


def test_the_finals_choose_the_best_configuration():
    # The objective hides the time, so both configurations reach the finals.
    metrics = {"cost": lambda result: 1000 - result["block_size_x"] + result["time"] * 1e-6}
    results, facts = tune(iterations=3, metrics=metrics, objective="cost")
    for result in results:
        assert len(result["times"]) == 3 and len(result["final_times"]) >= 9
        assert result["time"] == pytest.approx(np.median(result["final_times"]))
    assert facts["best_config"] == results[1] and results[1]["block_size_x"] == 32


def test_errors_are_exceptions_with_the_log():
    with pytest.raises(graphrun.WrongAnswer, match="999 of 1000"):
        tune(answer=[3 * X, None, None])
    with pytest.raises(graphrun.CompileError, match="kernel.cl:4.*twice"):
        tune(SOURCE.replace("2 *", "twice *"))
    with pytest.raises(graphrun.Error, match="float"):
        graphrun.run_kernel("scale", SOURCE, 8, [X.astype("f8"), X, np.int32(8)], {})
    with pytest.raises(ZeroDivisionError):
        tune(grid_div_x=lambda config: 1 // 0)


@pytest.mark.parametrize(
    "given, named",
    [
        ({"texmem_args": {"t": X}}, "texmem_args"),
        ({"observers": [object()]}, "observers"),
        ({"lang": "HIP"}, "lang"),
        ({"cmem_args": {"c": X}}, "cmem_args"),
        ({"strategy": "pso", "strategy_options": {"swarm": 3}}, "swarm"),
        ({"strategy_options": {"x0": [17]}}, "x0"),
        ({"simulation_mode": True}, "cache file"),
        ({"restrictions": "block_size_x < 0"}, "no configuration"),
        ({"objective": "speed"}, "objective"),
        ({"answer": [X[:5], None, None]}, "answer"),
        ({"answer": [None] * 3, "verify": lambda answer, outputs: False}, "verify"),
        ({"objective": "FLOPS", "metrics": {"FLOPS": "1"}}, "objective_higher_is_better"),
        ({"objectives": {"time": False, "cost": False}}, "several objectives"),
        ({"objective": "cost", "metrics": {"cost": "min(times)"}}, "may read only"),
        ({"strategy": object()}, "strategy"),
        ({"strategy": "random_sample", "strategy_options": {"fraction": 10}}, "fraction"),
        ({"params": {"time": [1]}}, "reserved"),
        ({"params": {"nvml_gr_clock": [1000]}}, "nvml_gr_clock"),
        ({"block_size_names": "block_size_x"}, "block_size_names"),
        ({"defines": {"A B": 1}}, "defines"),
        ({"grid_div_x": ["block_size_x / 64"]}, "divisor along x is 0"),
        ({"restrictions": [(max, ["block_size_x", "tile"])]}, "tile"),
    ],
)
def test_an_argument_that_cannot_be_honoured_is_named(given, named):
    with pytest.raises((NotImplementedError, ValueError, TypeError), match=named):
        tune(**given)


def test_functions_give_sources_sizes_restrictions_and_verdicts():
    seen = []

    def verify(answer, outputs, atol):
        seen.append(int(np.count_nonzero(outputs[0])))
        return outputs[1] is None and atol == 0.5 and answer[0] == "any"

    results, _ = tune(
        lambda config: SOURCE.replace("2 *", f"{config['factor']} +"),
        lambda config: (config["items"],),
        {"width": [8, 16], "items": [32, 64], "factor": [1, 2]},
        block_size_names=["width"],
        restrictions=["width < 16", lambda items, factor: items == 32 * factor],
        answer=["any", None, None],
        verify=verify,
        atol=0.5,
    )
    assert [(result["items"], result["factor"]) for result in results] == [(32, 1), (64, 2)]
    # The audit offers the function an output of zeros too.
    assert set(seen) == {0, 32, 64}
    with pytest.raises(graphrun.WrongAnswer):
        tune(answer=[X, None, None], verify=lambda answer, outputs: False)


def test_a_search_keeps_to_its_budget_and_follows_the_objective(tmp_path):
    metrics = {"score": lambda result: -abs(result["block_size_x"] - 7), "twice": "2 * score"}
    results, facts = tune(
        params={"block_size_x": range(1, 13)},
        metrics=metrics,
        objective="twice",
        objective_higher_is_better=True,
        strategy="bayes_opt",
        strategy_options={"max_fevals": 10},
        cache=tmp_path / "cache",
    )
    assert len(results) == 10 and facts["best_config"]["block_size_x"] == 7
    replay = [os.environ["GRAPHRUN_BINARY"], "replay", "--json", tmp_path / "cache.json"]
    assert json.loads(subprocess.check_output(replay))["configurations"] == 10


def test_run_kernel_returns_the_arguments_and_finds_headers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("factor.h").write_text("#define FACTOR 3")
    loop = "\n#pragma unroll loop_unroll_factor_a\nfor (int k = 0; k < 1; k++) if (i < n)"
    source = SOURCE.replace("2 *", "FACTOR *").replace("if (i < n)", loop)
    Path("scale.cl").write_text(f'#include "factor.h"{source}')
    matrix = np.asfortranarray(X.reshape(10, 100))
    arguments = [np.zeros_like(matrix), matrix, np.int32(1000)]
    for factor, unrolling in [(3, 0), (4, 2)]:
        Path("factor.h").write_text(f"#define FACTOR {factor}")
        params = {"block_size_x": 8, "loop_unroll_factor_a": unrolling}
        y, x, n = graphrun.run_kernel("scale", "scale.cl", 1000, arguments, params)
        assert (y == factor * matrix).all() and (x == matrix).all() and n == 1000


def test_an_interrupt_stops_the_workers_and_a_terminal_shows_a_bar():
    script = """
import numpy, graphrun
graphrun.tune_kernel("k", "kernel void k(global volatile int *y) { while (1) *y = 1; }", 1,
    [numpy.zeros(1, "i4")], {"block_size_x": [1]})"""
    ours, theirs = os.openpty()
    with subprocess.Popen(
        [sys.executable, "-c", script], stderr=theirs, start_new_session=True
    ) as child:
        shown = b""
        while b"0/1" not in shown:
            shown += os.read(ours, 1000)
        child.send_signal(signal.SIGINT)
    os.close(theirs)
    deadline = time.monotonic() + 20
    while running_in_session(child.pid):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def running_in_session(session):
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, _, its_session = path.read_text().rpartition(")")[2].split()[:4]
            if int(its_session) == session and state != "Z":
                return True
    return False


def test_the_winner_is_audited_unless_that_is_declined():
    def score(result):
        return 1 + 9 * result["LAZY"]

    # y[0] is 0 anyway, so only another content in y shows that it is never written.
    source = SOURCE.replace("i < n", "i < n && i >= LAZY")
    more = {"answer": [2 * X, None, None], "metrics": {"score": score}, "objective": "score"}
    more |= {"objective_higher_is_better": True, "params": {"block_size_x": [8], "LAZY": [0, 1]}}
    with pytest.warns(UserWarning, match="never written"):
        results, facts = tune(source, **more)
    assert [result["LAZY"] for result in results] == [0]
    assert facts["verdict"] == "validated on 1 input"
    assert tune(source, audit=False, **more)[1]["best_config"]["LAZY"] == 1


def test_default_tolerances_follow_the_answer_and_its_type():
    with pytest.raises(graphrun.WrongAnswer):
        tune(SOURCE.replace("2 * x[i]", "0"), answer=[X * 1e-10, None, None])
    source = "kernel void k(global int *y) { *y = 1000001; }"
    call = ("k", source, 1, [np.zeros(1, np.int32)], {"block_size_x": [1]})
    with pytest.raises(graphrun.WrongAnswer):
        graphrun.tune_kernel(*call, answer=[np.array([1000000])], quiet=True)
    graphrun.tune_kernel(*call, answer=[np.array([1000000])], atol=1, quiet=True)


def test_verify_is_tested_with_impostors_and_may_raise_on_them():
    def strict(answer, outputs):
        np.testing.assert_allclose(outputs[0], 2 * outputs[1])
        return True

    assert tune(verify=strict)[1]["verdict"].startswith("validated")
    with pytest.warns(UserWarning, match="zeros would pass"):
        assert tune(verify=lambda answer, outputs: True)[1]["verdict"] == "weakly checked"
