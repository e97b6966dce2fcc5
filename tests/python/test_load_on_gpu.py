"""`load` with the tensors of PyTorch and CuPy. These tests need an NVIDIA GPU."""

import runpy
import shutil
from pathlib import Path

import pytest

import graphrun

torch = pytest.importorskip("torch")
if not torch.cuda.is_available():
    pytest.skip("there is no NVIDIA GPU", allow_module_level=True)

LIBRARY = """
[kernel.gemm]
use = "gemm"
language = "cuda"
vars = { type = "f16", transpose_b = true, beta = 1.0 }
problems = [{ m = 1024, n = 1024, k = 1024 }, { m = 16, n = 256, k = 8192 }]
audit = false
tune.budget = 4
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    shutil.copytree(Path(__file__).parents[2] / "examples/rmsnorm", folder, dirs_exist_ok=True)
    return folder


@pytest.fixture(autouse=True)
def own_store(folder, monkeypatch):
    monkeypatch.setenv("GRAPHRUN_CACHE", str(folder / "store"))
    monkeypatch.setenv("GRAPHRUN_DEVICE", "gpu")


@pytest.fixture
def rmsnorm(folder):
    graphrun.make(folder)
    return graphrun.load(folder / "results/rmsnorm")


def draw(*shape, dtype=torch.bfloat16):
    return torch.randn(shape, dtype=dtype, device="cuda")


def check(y, x, weight):
    wanted = torch.nn.functional.rms_norm(x.float(), weight.shape, weight.float(), 1e-6)
    torch.testing.assert_close(y, wanted.bfloat16())


def test_the_example_runs(folder):
    runpy.run_path(str(folder / "app.py"))


def test_a_call_is_captured_on_the_current_stream(rmsnorm):
    x, weight, graph = draw(50, 777), draw(777), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = rmsnorm(x, weight)
    x.copy_(draw(50, 777))
    graph.replay()
    check(y, x, weight)
    with pytest.raises(graphrun.Error, match="multiple of 16 bytes"):
        rmsnorm(x[1:], weight)
    check(rmsnorm(x.cpu(), weight.cpu()), x.cpu(), weight.cpu())


def test_a_registered_operator_takes_dynamic_shapes(rmsnorm):
    operator = rmsnorm.register("tests::rmsnorm")
    torch.library.opcheck(operator, (draw(5, 64), draw(64)), {"eps": 1e-3})
    compiled = torch.compile(
        lambda x, w: torch.ops.tests.rmsnorm(x * 2, w), fullgraph=True, dynamic=True
    )
    for x, weight in [(draw(rows, n), draw(n)) for rows, n in [(9, 128), (31, 1000)]]:
        check(compiled(x, weight), x * 2, weight)


def test_the_librarys_gemm_is_right_on_tensors_of_both_libraries(tmp_path):
    cupy = pytest.importorskip("cupy")
    (tmp_path / "graphrun.toml").write_text(LIBRARY)
    graphrun.make(tmp_path)
    gemm = graphrun.load(tmp_path)
    for m, n, k in [(1000, 1200, 904), (3, 264, 9000), (77, 131, 259), (1, 1, 1)]:
        a, b, c = (draw(*shape, dtype=torch.half) for shape in [(m, k), (n, k), (m, n)])
        wanted = (a.double() @ b.double().T + 2 * c).half()
        torch.testing.assert_close(gemm(a, b, c, beta=2), wanted, atol=0.05, rtol=2e-3)
        product = gemm(*map(cupy.asarray, [a, b, c]), beta=2)
        torch.testing.assert_close(torch.as_tensor(product), wanted, atol=0.05, rtol=2e-3)
