//! `init FILE`, which writes a manifest from a kernel's own signature.

use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

const PRODUCT: &str = "typedef struct { REAL alpha; float4 bias; int2 unused[2]; } Scaling;
kernel void product(int m, int n, int k, Scaling scaling, global const REAL *a, int a_offset, int lda,
                    global const REAL *b, int ldb, global REAL *c, int ldc, local float *spare) {
    int row = get_global_id(0), column = get_group_id(1) * block_size_y + get_local_id(1);
    REAL sum = 0;
    for (int i = 0; i < k; i++) sum += a[a_offset + row * lda + i] * b[i * ldb + column];
    if (row < m && column < n) c[row * ldc + column] = scaling.alpha * sum + scaling.bias.w;
}
kernel void copy(read_only image2d_t in, sampler_t edges, write_only image2d_t out) {
    int2 at = (int2)(get_global_id(0), get_global_id(1));
    write_imagef(out, at, read_imagef(in, edges, at));
}";

#[test]
fn the_manifest_for_an_opencl_file_runs_as_written_and_takes_its_reference() {
    let project = Project::new(&[("my kernels/k.cl", PRODUCT)]);
    project.run("init 'my kernels/k.cl'").exits(0).says("check each line with a TODO");
    project.make("").says("results/product").says("results/copy").says("not validated");
    let reference = "def product(a, b, **others):\n    return a @ b + 1\n";
    project.write("reference.py", reference);
    let line = "reference = { python = \"reference.py:product";
    project.edit(MANIFEST, &format!("# {line}"), line);
    project.make("product --no-audit").says("validated on 1 input");
}

#[test]
fn a_size_that_the_source_fixes_is_the_buffers_size() {
    let kernel = "#define LENGTH 5000\nkernel void k(global int *y) { y[LENGTH - 1] = 1; }";
    let project = Project::new(&[("k.cl", kernel)]);
    project.run("init k.cl --print").exits(0).says("vars = { n = 5000 }");
}

#[test]
fn headers_in_a_usual_folder_are_found_and_give_no_parameters() {
    let kernel = "#include \"tile.h\"\nkernel void k(global int *y) { y[0] = TILE; }";
    let header = "#define TILE (3)\nkernel void other() {}";
    let project = Project::new(&[("src/k.cl", kernel), ("include/tile.h", header)]);
    project.run("init src/k.cl").exits(0);
    let manifest = project.read(MANIFEST);
    assert!(!manifest.contains("TILE") && !manifest.contains("other"), "{manifest}");
    project.run("build").exits(0);
}

#[test]
fn a_cuda_template_compiles_as_written() {
    let Some(project) = Project::copy_of("examples/cuda").on_stand_in() else { return };
    std::fs::remove_file(project.path(MANIFEST)).unwrap();
    project.run("init rows.cu").exits(0);
    let manifest = project.read(MANIFEST);
    for part in ["filtered_sum<float, THREADS>", "local = [\"THREADS\"]", "shared_bytes", "symbol"]
    {
        assert!(manifest.contains(part), "{manifest}");
    }
    project.run("build --arch sm_90a").exits(0).says("1 variant: 1 ok");
}

#[test]
fn a_triton_function_gets_its_blocks_and_strides() {
    let kernel = "@triton.jit
def turn(x_ptr, y_ptr, M, N, stride_xm, stride_xn, y_row_stride, BLOCK_M: tl.constexpr):
    rows, column = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M), tl.program_id(1)
    tl.store(y_ptr + column * y_row_stride + rows, tl.load(x_ptr + rows * stride_xm + column * stride_xn))";
    let project = Project::new(&[("k.py", kernel)]);
    project.run("init k.py").exits(0);
    let target = &project.run("list --resolved --json").exits(0).json()["targets"][0]["resolved"];
    assert_eq!(target["grid"].to_string(), r#"["cdiv(M, BLOCK_M)","N"]"#);
    let values = target["args"].as_array().unwrap()[2..].iter().map(|arg| arg["value"].to_string());
    assert_eq!(String::from_iter(values), r#""M""N""N"1"N""#);
    assert_eq!(target["args"][1]["access"], "out");
    project.run("plan").exits(0);
}

#[test]
fn nothing_is_overwritten_and_each_refusal_says_why() {
    let project = Project::new(&[("k.cl", PRODUCT), ("helper.cu", "__device__ void f() {}")]);
    project.run("init missing.cl").exits(2).says("missing.cl: there is no such file");
    project.run("init helper.cu").exits(2).says("defines no __global__ function");
    project.run("init k.cl --language cuda").exits(2).says("--language is for the example");
    project.run("init --print").exits(2).says("needs the file of a kernel");
    project.write("large.cl", " ".repeat(5 << 20));
    project.run("init large.cl").exits(2).says("more than 4 MiB");

    let step = "[step.s]\nrun = ['true']\n";
    project.write(MANIFEST, step);
    project.run("init k.cl").exits(2).says("--print shows the targets");
    let printed = project.run("init k.cl --print").exits(0).stdout;
    assert_eq!(project.read(MANIFEST), step);
    project.write(MANIFEST, step.to_owned() + &printed);
    project.run("list").exits(0).says("results/product");
}
