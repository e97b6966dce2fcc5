"""`load` with the arrays of NumPy and PyOpenCL."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest

import graphrun

MANIFEST = """
[kernel.k]
source = "k.cl"
vars = { n = 32, shift = 1.0 }
problems = [{ ty = "f32" }, { ty = "f64" }]
computed = { T = "'float' if ty == 'f32' else 'double'" }
global = ["n"]
local = [1]
audit = false
args = [
  { name = "shift", type = "f32", value = "shift" },
  { name = "pairs", type = "ty", shape = ["2 * n"], fill = "random" },
  { name = "sums", type = "ty", shape = ["n"], access = "out" },
  { name = "counts", type = "i32", shape = ["n + 1"], fill = "random", access = "inout" },
]
reference = { params = { V = 0 } }
tune.params = { V = [1] }
"""
KERNEL = """kernel void k(float shift, global const T *pairs, global T *sums, global int *counts) {
    int i = get_global_id(0);
    sums[i] = pairs[2 * i] + pairs[2 * i + 1] + shift;
    counts[i] += 1 + 0 * V;
}"""


@pytest.fixture(scope="module")
def k(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    (folder / "graphrun.toml").write_text(MANIFEST)
    (folder / "k.cl").write_text(KERNEL)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GRAPHRUN_CACHE", str(folder / "store"))
        graphrun.make(folder, device="cpu")
        return graphrun.load(folder / "results/k")


def inputs(n, dtype="f"):
    return np.arange(2 * n, dtype=dtype), np.zeros(n + 1, "i")


def test_shapes_and_types_give_the_variables_and_inout_arrays_change_in_place(k):
    for dtype in "fd":
        pairs, counts = inputs(3, dtype)
        sums, same = k(pairs, counts=counts)
        assert sums.dtype == dtype and sums.tolist() == [2, 6, 10]
        assert same is counts and counts.tolist() == [1, 1, 1, 0]
        assert k(pairs, counts, sums=sums, shift=np.float32(-1))[0] is sums
        assert sums.tolist() == [0, 4, 8]


def test_threads_share_a_function(k):
    def last(n):
        return k(*inputs(n), shift=0)[0][-1]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(last, [5, 6] * 100)) == [17, 21] * 100


def test_pyopencl_arrays_stay_on_their_queue(k):
    context = cl.create_some_context(interactive=False)
    unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    queue = cl.CommandQueue(context, properties=unordered)
    pairs, counts = (cl.array.to_device(queue, array) for array in inputs(3))
    sums, _ = k(pairs * 2, counts)
    assert sums.queue == queue and (sums + 1).get().tolist() == [4, 12, 20]
    with pytest.raises(graphrun.Error, match="slice"):
        k(pairs[2:], counts[1:])
    with pytest.raises(graphrun.Error, match="differ in their library"):
        k(pairs, inputs(3)[1])


@pytest.mark.parametrize(
    ("arrays", "keywords", "message"),
    [
        (inputs(3, "e"), {}, "must have the type float32 or float64, and has float16"),
        ((inputs(3)[0], inputs(4)[1]), {}, r"`counts` has the shape \(5,\)"),
        ((inputs(6)[0][::2], inputs(3)[1]), {}, "not contiguous"),
        ((inputs(3)[0].reshape(3, 2), inputs(3)[1]), {}, "must have 1 axes"),
        (inputs(3), {"n": 2}, "`pairs` has the shape"),
        (inputs(3), {"n": 2.5}, "whole number"),
        (inputs(3), {"shift": [1]}, "finite number"),
        (inputs(3), {"shift": 1e60}, "no variant of k is known to be right"),
        (inputs(3), {"shfit": 1}, "the names are: pairs, sums, counts, n, shift, ty"),
        (inputs(3), {"ty": "f16"}, "only for"),
        (inputs(3)[:1], {}, "give each of these inputs once"),
        ((*inputs(3), 1.0), {}, "give a number as a keyword"),
    ],
)
def test_a_mistake_is_refused(k, arrays, keywords, message):
    with pytest.raises(graphrun.Error, match=message):
        k(*arrays, **keywords)


def test_a_description_whose_whole_numbers_were_rewritten_is_refused(tmp_path):
    cases = [{"regions": [{"order": [0.0]}]}]
    description = {"format": 1.0, "devices": [{"functions": [{"cases": cases}]}]}
    (tmp_path / "k.ship.json").write_text(json.dumps(description))
    with pytest.raises(graphrun.Error, match="is damaged"):
        graphrun.load(tmp_path)
