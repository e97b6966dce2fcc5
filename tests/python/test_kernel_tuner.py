"""The arguments and results of `tune_kernel` mean what they mean in Kernel Tuner."""

import json
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

import graphrun
from graphrun._settings import Objective, search
from graphrun._space import Space

ONES = np.ones(16, np.float32)
LAUNCH = """kernel void k(global int *y) {
    if (get_global_id(0) || get_global_id(1)) return;
    y[0] = get_local_size(0); y[1] = get_local_size(1);
    y[2] = get_num_groups(0); y[3] = get_num_groups(1);
}"""


def tune(body="", params=None, answer=ONES, **more):
    source = f"kernel void k(global float *y) {{ int i = get_global_id(0); y[i] = 1; {body} }}"
    params = params or {"block_size_x": [4, 8]}
    return graphrun.tune_kernel(
        "k", source, 16, [0 * ONES], params, answer=[answer], quiet=True, **more
    )


def output(source, size, params, name="k", **more):
    (y,) = graphrun.run_kernel(name, source, size, [np.zeros(4, "i4")], params, quiet=True, **more)
    return y.tolist()


@pytest.mark.parametrize(
    "goal, names",
    [
        ("min", "time energy cost loss"),
        ("max", "fitness GFLOP/s TFLOP/s GB/s TB/s GFLOPS/W TFLOPS/W GFLOP/J TFLOP/J"),
    ],
)
def test_known_objectives_have_their_direction(goal, names):
    for name in names.split():
        assert Objective.of(name, None, None, {name: "1"}).setting()["goal"] == goal


@pytest.mark.parametrize(
    "name, given, winner",
    [
        ("GFLOP/J", {"objective": "GFLOP/J"}, 8),
        ("GFLOP/J", {"objective": ["GFLOP/J"], "objective_higher_is_better": [False]}, 4),
        ("score", {"objectives": {"score": True}}, 8),
        ("time", {"objective_higher_is_better": True}, 8),
    ],
)
def test_the_objective_chooses_the_winner(name, given, winner):
    metrics = {"least": lambda result: min(result["times"]), name: "100.0 * block_size_x"}
    best = tune(metrics=metrics, **given)[1]["best_config"]
    assert (best["block_size_x"], best["least"]) == (winner, min(best["times"]))


def test_every_optimiser_selects_the_guided_search():
    names = """minimize basinhopping diff_evo genetic_algorithm greedy_mls ordered_greedy_mls
        greedy_ils dual_annealing mls pso simulated_annealing skopt firefly_algorithm bayes_opt
        pyatf_strategies hybrid_vndx adaptive_tabu_greywolf nsga2 nsga3"""
    for name in names.split():
        found = search(name, {"max_fevals": 5})
        assert (found["strategy"], found["trials"], found["seconds"]) == ("guided", 5, None)
    assert search(SimpleNamespace(__name__="a.random_sample", tune=id), {})["strategy"] == "random"
    with pytest.warns(UserWarning, match="popsize.* no effect"):
        assert search("pso", {"popsize": 3})["trials"] == 100
    with pytest.warns(UserWarning, match="in place of this strategy"):
        assert search(SimpleNamespace(tune=id), {})["strategy"] == "guided"


@pytest.mark.parametrize(
    "params, given, launch",
    [
        ({"BLOCK_SIZE_X": 4, "Block_Size_Y": 2}, {}, [4, 2, 3, 3]),
        ({"block_size_x": 4, "BLOCK_SIZE_Y": 2}, {}, [4, 2, 3, 3]),
        ({"V": 1}, {}, [256, 1, 12, 6]),
        ({"block_size_y": 2}, {"grid_div_x": 256}, [256, 2, 1, 3]),
        ({"w": 4, "block_size_y": 2}, {"block_size_names": ["w"]}, [4, 2, 3, 3]),
        ({"block_size_x": 4}, {"grid_div_x": [], "grid_div_y": 2}, [4, 1, 12, 3]),
        ({"block_size_x": 5, "t": "1+1"}, {"grid_div_x": ["block_size_x/2", ["t"]]}, [5, 1, 3, 6]),
    ],
)
def test_blocks_and_grids(params, given, launch):
    assert output(LAUNCH, (12, 6), params, **given) == launch


def test_a_block_size_that_is_no_parameter_draws_a_warning():
    with pytest.warns(UserWarning, match="no parameter is a block size"):
        graphrun.tune_kernel("k", LAUNCH, 1, [np.zeros(4, "i4")], {"V": [1]}, quiet=True)
    with pytest.warns(UserWarning, match="'height', which is no parameter"):
        tune(block_size_names=["block_size_x", "height"])


def test_parameters_are_replaced_in_defines_and_in_the_name():
    source = """kernel void first(global int *y) {}
    kernel void second(global int *y) {
        #pragma unroll loop_unroll_factor_i
        for (int i = 0; i < 1; i++) y[0] = AREA;
        y[1] = HALF; y[2] = FIXED;
    }"""
    params = {"block_size_x": 1, "side": 6, "unroll": 0, "which": "second"}
    defines = {
        "AREA": "side * side",
        "HALF": lambda config: config["side"] // 2,
        "FIXED": 7,
        "loop_unroll_factor_i": "unroll",
    }
    assert output(source, 1, params, "which", defines=defines) == [36, 3, 7, 0]


def test_a_restriction_may_name_its_parameters():
    found = Space({"a": [1, 2], "b": [1, 2]}, [(lambda x, y: x < y, ["b", "a"])]).listed()
    assert found == [{"a": 2, "b": 1}]


def test_a_nan_passes_only_where_the_answer_has_one():
    answer = np.where(np.arange(16) == 3, np.nan, ONES)
    with pytest.warns(UserWarning, match="NaN"):
        assert len(tune("if (i == 3) y[i] = NAN;", answer=answer)[0]) == 2
    with pytest.warns(UserWarning, match="NaN"), pytest.raises(graphrun.WrongAnswer):
        tune("if (i == 3 || i == 4) y[i] = NAN;", answer=answer)


def test_every_reported_time_is_measured():
    results, facts = tune()
    for kind in ["compile", "verification", "benchmark", "strategy", "framework"]:
        times = [result[f"{kind}_time"] for result in results]
        assert min(times) > 0 and facts[f"total_{kind}_time"] == sum(times), kind
    assert facts["overhead_time"] > 0
    assert tune()[1]["total_verification_time"] == 0


def test_the_cache_file_has_no_result_of_an_older_kernel(tmp_path):
    path = tmp_path / "cache.json"
    tune(params={"block_size_x": [2, 4, 8]}, cache=path)
    with pytest.warns(UserWarning, match="left out"):
        tune("if (block_size_x == 8) y[i + 16] = 0;", cache=path)
    entries = json.loads(path.read_text())["cache"]
    assert list(entries) == ["4", "8"] and entries["4"]["time"] > 0
    assert entries["8"]["time"] == entries["8"]["__error__"] == "RuntimeFailedConfig"
    assert list(tmp_path.iterdir()) == [path]

    with pytest.warns(UserWarning, match="older kernel"), pytest.raises(graphrun.WrongAnswer):
        tune("y[i] = 2;", cache=path)
    assert list(tmp_path.iterdir()) == [tmp_path / "cache.json.1.old"]


def test_a_file_that_graphrun_did_not_write_is_never_lost(tmp_path):
    path = tmp_path / "cache.json"
    interrupted = '{"kernel_name": "k", "problem_size": [16], "cache": {\n"2": {"time": 1e-9},'
    path.write_text(interrupted)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        tune(cache=path)
        tune(cache=path)
    moves = [warning for warning in warned if "cache.json.1.old" in str(warning.message)]
    assert len(moves) == 1 and (tmp_path / "cache.json.1.old").read_text() == interrupted
    assert list(json.loads(path.read_text())["cache"]) == ["4", "8"]

    for text in ['{"my": "settings"}', interrupted.replace('"k"', '"other"')]:
        path.write_text(text)
        with pytest.raises(ValueError, match="name another file"):
            tune(cache=path)
        assert path.read_text() == text
