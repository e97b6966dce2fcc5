"""`autotune`, and shipped CUDA kernels with unusual arguments. These tests need an NVIDIA GPU."""

import shutil
from pathlib import Path

import pytest

import graphrun

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("there is no NVIDIA GPU", allow_module_level=True)

import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

FACTOR = tl.constexpr(2.0)


@pytest.fixture(autouse=True)
def own_store(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPHRUN_CACHE", str(tmp_path / "store"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("GRAPHRUN_DEVICE", "gpu")


@triton.jit
def scaled(x):
    return FACTOR * x


@triton.jit
def add(x, y, bias, n, BLOCK: tl.constexpr, FAULT: tl.constexpr, EVEN: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = (at < n + (FAULT == "overrun")) & (at >= (FAULT == "gap"))
    total = scaled(tl.load(x + at, inside)) + tl.load(y + at, inside)
    tl.store(y + at, total, inside)


def tuned_add(*configs):
    configs = [triton.Config({"BLOCK": block, "FAULT": fault}) for block, fault in configs]
    even = triton.heuristics({"EVEN": lambda given: given["n"] % given["BLOCK"] == 0})
    kernel, n = graphrun.autotune(configs, key=["n"])(even(add)), 100_001
    x, y = torch.rand(2, n, device="cuda").unbind()
    x, y, wanted = x.clone(), y.clone(), 2 * x + y
    kernel[lambda meta: [triton.cdiv(n, meta["BLOCK"])]](x, y, None, n=n)
    torch.testing.assert_close(y, wanted)
    return kernel


def test_a_wrong_or_overrunning_config_cannot_win_and_nothing_is_done_twice():
    configs = [(512, "gap"), (512, "overrun"), (32, None), (64, None)]
    with pytest.warns(UserWarning, match="left out") as said:
        first, again, more = (tuned_add(*configs, *extra) for extra in [[], [], [(128, None)]])
    assert first.best_config.kwargs["FAULT"] is None
    assert (again.nodes["build"], again.nodes["run"], more.nodes["build"]) == (0, 0, 1)
    assert any("wrote outside" in str(warning.message) for warning in said)


def test_two_configs_that_disagree_have_no_winner():
    with pytest.raises(graphrun.WrongAnswer, match="no answer has a majority"):
        tuned_add((512, "gap"), (64, None))


@triton.jit
def apply(
    x, y, floor: tl.float32, RULE: tl.constexpr, BLOCK: tl.constexpr, WAY: tl.constexpr = "up"
):
    tile = RULE(x.load([tl.program_id(0) * BLOCK, 0]))
    y.store([tl.program_id(0) * BLOCK, 0], tl.maximum(tile, floor) if WAY == "up" else tile)


def test_descriptors_whose_blocks_a_hook_sets_and_a_function_as_a_constant():
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("the GPU has no tensor maps")

    def set_blocks(given):
        given["x"].block_shape = given["y"].block_shape = [given["BLOCK"], 64]

    configs = [triton.Config({"BLOCK": block}, pre_hook=set_blocks) for block in (16, 32, 64)]
    x, y = torch.rand(256, 64, device="cuda"), torch.zeros(256, 64, device="cuda")
    described = [TensorDescriptor.from_tensor(tensor, [1, 4]) for tensor in (x, y)]
    kernel = graphrun.autotune(configs, key=[])(apply)
    kernel[lambda meta: [256 // meta["BLOCK"]]](*described, float("-inf"), scaled)
    assert torch.equal(y, 2 * x)


def shipped(example, target, folder, **given):
    shutil.copytree(Path(__file__).parents[2] / "examples" / example, folder / example)
    run = graphrun.make(folder / example, set=given)
    assert {trial["status"] for trial in run.trials} <= {"ok", "skipped"}
    assert run.winners[0]["checked"]
    return graphrun.load(folder / example / "results" / target)


def test_a_triton_kernel_is_shipped_for_sizes_that_it_was_not_specialised_on(tmp_path):
    one = {"BLOCK_M": 64, "BLOCK_N": 64, "BLOCK_K": 32, "num_warps": 4, "num_stages": 3}
    matmul = shipped("triton", "matmul", tmp_path, m=256, n=256, k=256, **one)
    for m, n, k in [(256, 256, 256), (100, 77, 33)]:
        a, b = (torch.rand(shape, device="cuda").half() for shape in [(m, k), (k, n)])
        torch.testing.assert_close(matmul(a, b), a @ b)


def test_a_tensor_map_is_shipped(tmp_path):
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("the GPU has no tensor maps")
    copy, x = shipped("tensor-map", "copy", tmp_path), torch.rand(77, 100, device="cuda")
    assert torch.equal(copy(x), x)
    with pytest.raises(graphrun.Error):
        copy(torch.rand(77, 101, device="cuda"))


def test_a_cooperative_launch_with_an_array_of_pointers_is_shipped(tmp_path):
    total, (a, b) = shipped("cooperative", "sum", tmp_path), torch.rand(2, 4000, device="cuda")
    torch.testing.assert_close(total(a, b)[0], a.sum() + b.sum())


DESCRIBED = """
import triton
import triton.language as tl

@triton.jit
def widen(x, y, n, BLOCK: tl.constexpr):
    source = tl.make_tensor_descriptor(x, [n, n], [n, 1], [BLOCK, BLOCK])
    target = tl.make_tensor_descriptor(y, [n, n], [n, 1], [BLOCK, BLOCK])
    at = [tl.program_id(0) * BLOCK, tl.program_id(1) * BLOCK]
    target.store(at, source.load(at).to(tl.float32))
"""
CLUSTER = """
#include <cooperative_groups.h>
#include <cuda_fp8.h>
__global__ void fill(float *t) { t[blockIdx.x] = cooperative_groups::this_cluster().num_blocks(); }
__global__ void narrow(const float *t, __nv_fp8_e5m2 *y) { y[blockIdx.x] = __nv_fp8_e5m2(t[blockIdx.x]); }
"""
MANIFEST = """
[kernel.widen]
source = "widen.py"
grid = [8, 8]
defines = { BLOCK = 32 }
reference = { python = "reference.py:widen" }
args = [
  { name = "x", type = "f8e4m3", shape = [256, 256], fill = "random" },
  { name = "y", type = "f32", shape = [256, 256], access = "out" },
  { name = "n", type = "i32", value = 256 },
]
[kernel.cluster]
source = "cluster.cu"
reference = { python = "reference.py:cluster" }
args = [
  { name = "t", type = "f32", shape = [32], access = "scratch" },
  { name = "y", type = "f8e5m2", shape = [32], access = "out" },
]
launches = [
  { entry = "fill", grid = [32], local = [1], cluster = [16], args = ["t"], timed = false },
  { entry = "narrow", grid = [32], local = [1] },
]
"""


def test_small_floats_large_clusters_and_tritons_own_tensor_maps(tmp_path):
    if torch.cuda.get_device_capability() < (9, 0):
        pytest.skip("the GPU has no clusters")
    reference = "def widen(x): return x\ndef cluster(): return [16.0] * 32"
    files = {"widen.py": DESCRIBED, "cluster.cu": CLUSTER, "reference.py": reference}
    for name, text in (files | {"graphrun.toml": MANIFEST}).items():
        (tmp_path / name).write_text(text)
    trials = graphrun.make(tmp_path).trials
    assert [(trial["status"], trial["worst_error"]) for trial in trials] == [("ok", 0), ("ok", 0)]
    x = torch.randn(256, 256, device="cuda").to(torch.float8_e4m3fn)
    assert torch.equal(graphrun.load(tmp_path / "results/widen")(x), x.float())
    assert graphrun.load(tmp_path / "results/cluster")().tolist() == [0x4C] * 32
