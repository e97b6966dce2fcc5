//! The kinds of argument, and where their data comes from.

use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

/// A kernel that copies `x` to `y`. Both have the C type `kind`, and `keys` complete the table of `x`.
pub fn copying(kind: &str, name: &str, keys: &str) -> Project {
    let manifest = format!(
        "[kernel.k]\nsource = 'k.cl'\nglobal = [64]\ntiming.repeats = 1\nargs = [
          {{ name = 'x', type = {name}, shape = [64], {keys} }},
          {{ name = 'y', type = {name}, shape = [64], access = 'out' }},\n]\n"
    );
    let kernel = format!(
        "typedef {kind} T;\nkernel void k(global const T *x, global T *y) {{ y[get_global_id(0)] = x[get_global_id(0)]; }}"
    );
    Project::new(&[(MANIFEST, &manifest), ("k.cl", &kernel)])
}

/// Runs Python with NumPy in the project. The code asserts what it must.
#[track_caller]
pub fn numpy(project: &Project, code: &str) {
    let output =
        project.program("python3").args(["-c", &format!("import numpy as np\n{code}")]).output();
    crate::support::fixture::Outcome::from(output.unwrap()).exits(0);
}

#[test]
fn every_type_goes_from_a_file_through_a_check_to_a_file() {
    for (kind, name, array) in [
        ("float3", "'f32x3'", "np.arange(192, dtype='f4').reshape(64, 3)"),
        ("uchar16", "'u8x16'", "np.arange(1024).astype('u1').reshape(64, 16)"),
        ("float2", "'complex64'", "(np.arange(64) * (1 + 2j)).astype('c8')"),
        ("double2", "'complex128'", "np.arange(64) * (1 - 2j)"),
        ("ushort", "'bf16'", "np.arange(64, dtype='f4')"),
        (
            "struct { char a; double b; }",
            "{ a = 'i8', b = 'f64' }",
            "np.array([(i, i / 2) for i in range(64)], [('a', 'i1'), ('b', 'f8')])",
        ),
    ] {
        let project = copying(kind, name, "file = 'x.npy'");
        project.write(MANIFEST, project.read(MANIFEST) + "check.y.file = 'want.npy'");
        numpy(&project, &format!("x = {array}\nnp.save('x', x)\nnp.save('want', x)"));
        project.make("--no-audit").says("a copy of x would pass");
        numpy(
            &project,
            "x, y = np.load('x.npy'), np.load('results/k/y.npy')\nassert (x == y).all() and x.shape == y.shape\nnp.save('want', x[::-1])",
        );
        project.run("make").exits(1).says("differ from the reference");
    }
}

#[test]
fn data_is_drawn_or_computed_as_asked() {
    let project = copying("float", "'f32'", "fill = { uniform = [10, 11] }");
    let values = || project.array::<f32>("results/k/y.npy");
    project.make("");
    assert!(
        values().iter().all(|value| (10.0..11.0).contains(value)) && values()[0] != values()[1]
    );
    project.reruns(&[("uniform = [10, 11]", "normal = [100, 2]", "1 run")]);
    assert!(
        (values().iter().sum::<f32>() / 64.0 - 100.0).abs() < 1.0
            && values().iter().any(|value| *value > 101.0)
    );
    project.reruns(&[("normal = [100, 2]", "expr = 'i * 2'", "1 run")]);
    assert_eq!(values()[..3], [0.0, 2.0, 4.0]);
}

#[test]
fn a_file_may_be_an_archive_raw_or_of_another_type() {
    let project = copying("float", "'f32'", "file = 'all.npz'");
    numpy(
        &project,
        "x = np.arange(64, dtype='f4')\nnp.savez_compressed('all', x=x, twice=2 * x, wide=3. * np.arange(64))\n(4 * x).tofile('x.bin')",
    );
    let second = || project.array::<f32>("results/k/y.npy")[1];
    project.make("");
    assert_eq!(second(), 1.0);
    for (from, to, value) in [
        ("'all.npz'", "'all.npz', member = 'twice'", 2.0),
        ("'twice'", "'wide', convert = true", 3.0),
        ("'all.npz', member = 'wide', convert", "'x.bin', raw", 4.0),
    ] {
        project.reruns(&[(from, to, "1 run")]);
        assert_eq!(second(), value);
    }
    project.refuses(&[
        ("'x.bin', raw = true", "'all.npz', member = 'wide'", "convert"),
        ("'x.bin', raw = true", "'all.npz', member = 'twise'", "twice"),
        ("raw = true", "raw = true, member = 'x'", "a raw file is none"),
        ("raw = true", "raw = true, convert = true", "says its type"),
        ("shape = [64], file", "shape = [63], file", "bytes"),
        ("file = 'x.bin'", "fill = 1", "goes with `file`"),
    ]);
}

#[test]
fn a_mistake_in_an_argument_is_shown_in_its_place() {
    copying("float", "'f32'", "fill = 1").refuses(&[
        ("'x', type = 'f32'", "'x', type = 'float'", "did you mean `f32`"),
        ("'x', type = 'f32'", "'x', type = 'f32x5'", "is no type"),
        ("'x', type = 'f32'", "'x', type = {}", "at least one field"),
        ("'x', type = 'f32'", "'x', type = '1 + 1'", "type"),
        ("fill = 1", "fill = { uniform = [1] }", "two numbers"),
        ("fill = 1", "fill = { uniform = [2, 1] }", ""),
        ("fill = 1", "fill = { normal = [0, -1] }", ""),
        ("fill = 1", "fill = { gauss = [0, 1] }", "a table here is one of"),
        ("fill = 1", "fill = { expr = 'j' }", "`j`"),
        ("fill = 1", "fill = [1, 2]", ""),
        ("fill = 1", "fill = 1, symbol = true", "CUDA"),
        ("fill = 1", "fill = 1, normalized = true", "goes with `image"),
        ("fill = 1", "fill = 1, image = true, tensor = true", "no strides"),
        ("'f32', shape = [64], fill = 1", "{ a = 'f32' }, value = { b = 1 }", "no field `b`"),
        ("'f32', shape = [64], fill = 1", "'f32x4', value = [1, 2]", "4"),
        ("'f32', shape = [64], fill = 1", "'sampler', value = { filter = 'cubic' }", "linear"),
    ]);
}

#[test]
fn a_tensor_is_passed_with_its_strides_and_offset() {
    let manifest = "[kernel.k]\nsource = 'k.cl'\nglobal = [1]\ntiming.repeats = 1\nargs = [
        { name = 'x', type = 'f32', shape = [3, 8], fill = 0, tensor = [2, 1] },
        { name = 'y', type = 'u32', shape = [5], access = 'out' }]";
    let kernel = "kernel void k(global uchar *x, uint stride_x, uint step_x, uint stride_y, uint step_y, uint offset,
        global uint *y) { y[0] = stride_x; y[1] = step_x; y[2] = stride_y; y[3] = step_y; y[4] = offset; }";
    let project = Project::new(&[(MANIFEST, manifest), ("k.cl", kernel)]);
    project.make("");
    assert_eq!(project.array::<u32>("results/k/y.npy"), [4, 8, 32, 32, 0]);
    project.reruns(&[("[2, 1]", "true", "1 run")]);
}

#[test]
fn floats_of_8_bits_are_rounded_from_f32_and_published_as_that() {
    let manifest = "[kernel.k]\nsource = 'k.cl'\nglobal = [4]\nargs = [
        { name = 'x', type = 'f8e4m3', shape = [4], fill = { expr = '17 + i' } },
        { name = 'y', type = 'f8e4m3', shape = [4], access = 'out' },\n]";
    let kernel = "kernel void k(global const uchar *x, global uchar *y) { int i = get_global_id(0); y[i] = x[i] ^ 0x80; }";
    let project = Project::new(&[("graphrun.toml", manifest), ("k.cl", kernel)]);
    project.make("");
    assert_eq!(project.array::<f32>("results/k/y.npy"), [-16.0, -18.0, -20.0, -20.0]);
    project.edit("graphrun.toml", "global = [4]", "global = [3]");
    project.make("").says("1 of 4 elements of y were never written");
}
