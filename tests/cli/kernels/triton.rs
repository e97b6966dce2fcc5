//! Triton functions as kernel targets.

use std::path::Path;

use serde_json::{Value, json};

use super::build::{each, without_driver};
use crate::support::fixture::{CHECKOUT, Project};

fn with_triton(mut project: Project) -> Project {
    let python = format!("{}/bin:{}", project.env["CUDA_HOME"], std::env::var("PATH").unwrap());
    project.env.insert("PATH".into(), python);
    project
}

fn triton_example() -> Project {
    Project::copy_of(Path::new(CHECKOUT).join("examples/triton"))
}

#[test]
fn a_triton_function_compiles_again_only_if_it_or_what_it_uses_has_changed() {
    let Some(project) = without_driver(triton_example()).map(with_triton) else { return };
    let build = |status| project.run("build --arch sm_90a --budget 1 --json").exits(status);
    let first = build(0);
    assert!(first.json()["variants"][0]["resources"]["registers"].as_f64() > Some(0.0));
    assert!(!first.stderr.contains("misspelt"), "{}", first.stderr);
    project.write(
        "matmul.py",
        format!("# A comment.\n{}\nraise SystemExit('never run')", project.read("matmul.py")),
    );
    assert_eq!(build(0).ran("build"), 0);
    project.edit("matmul.py", "tl.arange(0, size)", "tl.arange(0, size) + 0 * start");
    assert_eq!(build(0).ran("build"), 1);
    project.edit("matmul.py", "import triton\n", "import triton\nNAMES = {'dot': 1}\n");
    project.edit(
        "matmul.py",
        "@triton.jit\ndef matmul(",
        "del NAMES['dot']\n@triton.jit(debug=NAMES['dot'])\ndef matmul(",
    );
    build(1).says("KeyError");
    project.edit("matmul.py", "(debug=NAMES['dot'])", "");
    project.edit("matmul.py", "tl.dot(", "tl.dots(");
    build(1).says("has no attribute 'dots'").says("in matmul: sums = tl.dots(");
    project.edit("matmul.py", "tl.arange(0, size)", "inner(size)");
    project.edit(
        "matmul.py",
        "def span(",
        "def inner(size):\n return tl.arange(0, 3)\n@triton.jit\ndef span(",
    );
    build(1).says("power of 2").says("in span: return").says("in inner: return tl.arange(0, 3)");
    project.edit("graphrun.toml", "grid =", "local = [32, 1]\ngrid =");
    build(2).says("only `grid`");
}

#[test]
fn one_triton_process_serves_several_variants_and_a_pack_hides_no_edit_to_a_module() {
    let Some(project) = without_driver(triton_example()).map(with_triton) else { return };
    project.write(
        "parts/start.py",
        "import os, triton.language as tl\nprint('started', os.getpid())\nZERO = tl.constexpr(0)",
    );
    project.edit("matmul.py", "import triton\n", "import triton\nfrom parts.start import ZERO\n");
    project.edit("matmul.py", "range(0, k", "range(ZERO, k");
    let two = "--arch sm_90a --set BLOCK_M=64 --set BLOCK_N=64 --set BLOCK_K=32 --set num_warps=4";
    let built = project.run(&format!("build --json -j1 {two}")).exits(0).json();
    assert_eq!(each(&built, "status"), json!(["ok", "ok"]));
    let logs = each(&built, "log");
    assert!(logs[0] == logs[1] && logs[0].to_string().contains("started"), "{logs}");
    project.edit("parts/start.py", "ZERO =", "# A comment.\nZERO =");
    assert_eq!(project.run(&format!("build --json {two}")).exits(0).ran("build"), 0);
    project.run(&format!("pack -o all.pack {two}")).exits(0).says("2 programs");
    project.edit("parts/start.py", "ZERO =", "NOUGHT =");
    let stale = project.run(&format!("build --pack all.pack {two}"));
    stale.exits(1).says("cannot import name 'ZERO'");
}

#[test]
fn a_triton_descriptor_gets_the_tile_that_its_code_expects_with_its_shape_and_strides() {
    let kernel = "import triton\n@triton.jit\ndef k(x, n: 'i64'):
        x.store([0, 0], x.load([0, 0]) + n.to(triton.language.float16))";
    let manifest = "[kernel.k]\nsource = 'k.py'\ngrid = [1]\naudit = false\nargs = [
        { name = 'a', type = 'f16', shape = [96, 256], fill = 1, access = 'inout' },
        { name = 'x', tensor_map = 'a', box = [32, 128] },
        { name = 'n', type = 'i64', value = 1 },\n]";
    let project = Project::new(&[("graphrun.toml", manifest), ("k.py", kernel)]);
    let Some(project) = project.on_stand_in().map(with_triton) else { return };
    project.run("ship results/k -o shipped").exits(0);
    let shipped: Value = serde_json::from_str(&project.read("shipped/k.ship.json")).unwrap();
    let steps = &shipped["devices"][0]["functions"][0]["cases"][0]["variants"][0]["steps"];
    let arguments = &steps.as_array().unwrap().last().unwrap()["arguments"];
    let map = &arguments[0]["tensor_map"];
    assert_eq!(json!([map["tile"], map["swizzle"]]), json!([[64, 32], 3]));
    let numbers = [
        &96_i32.to_le_bytes()[..],
        &256_i32.to_le_bytes(),
        &256_i64.to_le_bytes(),
        &1_i64.to_le_bytes(),
        &1_i64.to_le_bytes(),
    ];
    for (at, bytes) in (1..).zip(numbers) {
        assert_eq!(arguments[at]["value"]["bytes"], json!(bytes), "argument {at}");
    }
    project.edit("graphrun.toml", "128] }", "32], swizzle = 64 }");
    project.run("make").exits(2).says("Triton chooses the swizzle");
}

#[test]
fn a_triton_variant_that_is_wrong_cannot_win() {
    let Some(project) = triton_example().on_gpu() else { return };
    project.edit("matmul.py", "range(0, k, BLOCK_K)", "range(0, k - BLOCK_K // 64 * 64, BLOCK_K)");
    project
        .make("--set BLOCK_M=64 --set BLOCK_N=64 --set num_warps=4 --set num_stages=3 --no-audit");
    assert_eq!(project.statuses("matmul"), ["ok", "wrong"]);
}

#[test]
fn a_triton_function_gets_the_constants_that_python_would_give_it() {
    let kernel = "import json, os, pathlib, triton, triton.language as tl
from pk.plugins import ONE
from . import TWO
from ..tens import TEN
FILE = json.loads(pathlib.Path(__file__).with_name('c.json').read_text())
LATE = 0
def configure():
    global LATE
    LATE = 20000
configure()
CARD = triton.runtime.driver.active.get_current_target().arch * 100000
ALL = tl.constexpr(ONE + TWO + TEN + FILE + int(os.environ.get('NUM_TOKENS', 0)) + LATE + CARD)
if os.path.exists('/no/gpu'):
    @triton.jit
    def k(y):
        tl.store(y, ALL)";
    let project = Project::new(&[
        ("src/pk/__init__.py", ""),
        ("src/pk/plugins.py", "import importlib\nONE = importlib.import_module('pk.' + 'one').N"),
        ("src/pk/one.py", "N = 1"),
        ("src/pk/tens.py", "TEN = 10"),
        ("src/pk/ops/__init__.py", "TWO = 2"),
        ("src/pk/ops/c.json", "300"),
        ("src/pk/ops/k.py", kernel),
    ]);
    let Some(mut project) = without_driver(project).map(with_triton) else { return };
    project.run("init src/pk/ops/k.py").exits(0);
    project.edit("graphrun.toml", "f32", "i32");
    let stores = |project: &Project, number: &str| {
        project.run("show k --arch sm_90a --asm").exits(0).says(number);
    };
    stores(&project, "9020313");
    project.env.insert("NUM_TOKENS".into(), "4000".into());
    project.write("src/pk/ops/c.json", "500");
    stores(&project, "9024513");
    project.edit("src/pk/ops/k.py", "20000", "30000");
    project.write("src/pk/one.py", "N = 3");
    stores(&project, "9034515");
    project.edit("src/pk/ops/k.py", "if os.path.exists('/no/gpu'):", "def make(ALL):");
    project.run("build --arch sm_90a").exits(1).says("uses ALL of the function around it");
}

/// A project whose function `k` stores the constant `C`, which this code defines.
fn storing(code: &str, files: &[(&str, &str)]) -> Option<Project> {
    let kernel = format!(
        "import json, os, pathlib, sys, triton, triton.language as tl\n{code}
@triton.jit\ndef k(y):\n    tl.store(y, C)"
    );
    let manifest = "[kernel.k]\nsource = 'k.py'\ngrid = [1]
        args = [{ name = 'y', type = 'i32', shape = [1], access = 'out' }]";
    let all = [&[("k.py", &*kernel), ("graphrun.toml", manifest)], files].concat();
    without_driver(Project::new(&all)).map(with_triton)
}

const SHOW: &str = "show k --arch sm_90a --asm";

#[test]
fn a_change_counts_under_whichever_name_it_is_made_and_host_code_is_still_not_run() {
    let code = "import torch_is_missing as torch
os.environ['FIRST'] = '1'
os.environ['TRITON_INTERPRET'] = '1'
import settings, patches
settings.SECOND = 2
settings.set_third(3)
TABLE = {name: [0] for name in 'abcd'}
def tweak(row): row[0] = 4
tweak(TABLE['a'])
for name, row in TABLE.items():
    if name == 'b': row[0] = 5
alias = TABLE['c']
alias[0] = 6
def register(function): TABLE['d'] = [function()]
@register
def seven(): return 7
class Box: size = 0
setattr(Box, 'size', 8)
DIGITS = [*settings.all(), *(row[0] for row in TABLE.values()), Box.size, settings.LAST]
if C := tl.constexpr(int(''.join(map(str, DIGITS)))): pass
DEVICE = os.environ.get('DEVICE')
torch.backends.tf32 = True
row = torch.zeros(C, device=DEVICE.lower())
row.zero_()
for name in DIGITS: torch.print(name)";
    let settings = "import os\nFIRST, SECOND, THIRD, LAST = int(os.getenv('FIRST', 0)), 0, 0, 0
def set_third(value):\n    'A docstring.'\n    global THIRD\n    THIRD = value
def all(): return FIRST, SECOND, THIRD";
    let files = [("settings.py", settings), ("patches.py", "import settings\nsettings.LAST = 9")];
    let Some(project) = storing(code, &files) else { return };
    project.run(SHOW).exits(0).says("123456789");
    project.edit("settings.py", "A docstring", "Another");
    assert_eq!(project.run("build --arch sm_90a --json").exits(0).ran("build"), 0);
}

#[test]
fn a_triton_function_finds_files_and_variables_whose_names_are_put_together() {
    let code = "HERE = pathlib.Path(__file__).parent
sys.path.insert(0, str(HERE / 'lib'))
try: from local import ONE
except ImportError: ONE = 0
def read(path): return json.load(open(path)) if os.path.exists(path) else 0
def setting(name): return int(os.environ.get(name, 0))
CARD = 'a100'
FILES = read(HERE / 'configs' / 'h100.json') + read(f'{CARD}.json')
C = tl.constexpr(ONE + FILES + setting('THOUSANDS') + 50000 * ('THOUSANDS' in os.environ))";
    let files = [("lib/local.py", "ONE = 1"), ("configs/h100.json", "20"), ("a100.json", "300")];
    let Some(mut project) = storing(code, &files) else { return };
    project.env.insert("THOUSANDS".into(), "4000".into());
    project.run(SHOW).exits(0).says("54321");
}

#[test]
fn a_setting_of_tritons_compiles_again() {
    let Some(mut project) = storing("C = tl.constexpr(1)", &[]) else { return };
    let builds =
        |project: &Project| project.run("build --arch sm_90a --json").exits(0).ran("build");
    assert_eq!([builds(&project), builds(&project)], [1, 0]);
    for (name, value) in
        [("TRITON_DEBUG", "1"), ("PTXAS_OPTIONS", "-O0"), ("DISABLE_PTXAS_OPT", "1")]
    {
        project.env.insert(name.into(), value.into());
        assert_eq!(builds(&project), 1, "{name}");
    }
}

#[test]
fn a_triton_function_gets_truth_values_and_its_assertions_and_no_default_that_is_never_used() {
    let Some(project) = storing("@triton.heuristics({'F': lambda args: True})", &[]) else {
        return;
    };
    project.edit(
        "k.py",
        "(y):",
        "(y, F: tl.constexpr = False):\n    tl.device_assert(tl.load(y) > 0)",
    );
    project.edit("k.py", "y, C)", "y, 2222 if F is True else 3333)");
    project.run(SHOW).exits(2).says("`F` needs a parameter");
    project.edit("graphrun.toml", "grid", "defines.F = true\ngrid");
    assert!(!project.run(SHOW).exits(0).says("2222").stdout.contains("assertfail"));
    project.edit("k.py", "@triton.jit", "@triton.jit(debug=True)");
    project.run(SHOW).exits(0).says("assertfail");
}
