//! What reaches NVRTC: files, options, macros and the C library's headers.

use serde_json::json;

use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

/// A kernel `k(float *y)` in a `.cuh` file, with these further keys.
fn compiling(source: &str, keys: &str) -> Option<Project> {
    let manifest = format!(
        "[kernel.k]\nsource = 'k.cuh'\ngrid = [1]\nlocal = [32]\n{keys}
        args = [{{ name = 'y', type = 'f32', shape = [1], access = 'out' }}]\n"
    );
    Project::new(&[(MANIFEST, &manifest), ("k.cuh", source)]).on_stand_in()
}

#[test]
fn options_and_quoted_defines_arrive_whole() {
    let source = r#"__global__ void k(float *y) {
        static_assert(sizeof(A) == 2 && sizeof(B) == 8 && sizeof(S) == 4 && sizeof(W) == 4, "");
    }"#;
    let keys = r#"options = ['-O3', '-Xptxas', '-O3', '-DA="unsigned short"', '-DB=long long',
        '-DS="abc"', """-DW='"a b"'"""]"#;
    let Some(project) = compiling(source, keys) else { return };
    project.run("show k --asm").exits(0).says(".target sm_90a");
}

#[test]
fn the_c_library_has_its_standard_names() {
    let source = r#"#include <cstdint>
        #include <cmath>
        #include <cstring>
        #if __has_include(<cuda/std/cstdint>)
        #include <cuda/std/cstdint>
        #endif
        #define INT8_C(number) (number)
        struct Pair { char first; double second; };
        static_assert(offsetof(Pair, second) == 8 && CHAR_BIT == 8 && LLONG_MIN < 0, "");
        static_assert(SIZE_MAX == std::size_t(-1) && UINT_LEAST16_MAX == 65535, "");
        static_assert(INT64_C(1) << 40 > UINT32_MAX && sizeof(std::uintptr_t) == 8, "");
        static_assert(FLT_MAX == 0x1.fffffep127f && FLT_MIN == 0x1p-126f && FLT_EPSILON == 0x1p-23f, "");
        static_assert(DBL_MAX == 0x1.fffffffffffffp1023 && DBL_MIN == 0x1p-1022 && DBL_EPSILON == 0x1p-52, "");
        static_assert(sizeof(std::sqrt(2.f)) == 4 && sizeof(std::sqrt(2)) == 8, "");
        __global__ void k(float *y) {
            using namespace std;
            std::memset(y, 0, sizeof(std::int32_t));
            *y = std::pow(*y, 2.0) + exp(*y) * M_SQRT1_2 + std::abs(*y) + std::isnan(*y);
            printf("%" PRIu64, uint64_t(1));
        }"#;
    let Some(project) = compiling(source, "") else { return };
    let outcome = project.run("show k --log").exits(0).says("registers");
    assert!(!outcome.stdout.contains("warning"), "{}", outcome.stdout);
}

#[test]
fn only_the_listed_parameters_become_macros() {
    let source = "constexpr int twice(int TILE) { return 2 * TILE; }
        template <int N> __global__ void k(float *y) { static_assert(N == 4 && BLOCK == 32); }";
    let keys = "entry = 'k<TILE>'\noptions = ['-default-device']
        tune.params = { TILE = [4], BLOCK = [32] }\nmacros = ['BLOCK']";
    let Some(project) = compiling(source, keys) else { return };
    project.run("show k --asm --set TILE=4 --set BLOCK=32").exits(0).says(".entry");
    project.edit(MANIFEST, "k<TILE>", "k<4>");
    project.run("make").says("`macros` leaves out the parameter `TILE`");
    project.edit(MANIFEST, "['BLOCK']", "['BLOCKS']");
    project.run("make").exits(2).says("no parameter or define `BLOCKS`").says("`BLOCK`");
    project.edit(MANIFEST, "['BLOCKS']", "[]\noverride = ['BLOCK']");
    project.run("make").exits(2).says("`override` needs `BLOCK` to be a macro");
}

#[test]
fn a_cuda_t1_file_counts_blocks_unless_it_says_otherwise() {
    let mut problem = json!({
        "ConfigurationSpace": {"TuningParameters": [{"Name": "A", "Type": "int", "Values": "[1]"}]},
        "KernelSpecification": {
            "Language": "CUDA", "KernelName": "k", "KernelFile": "k.cu",
            "GlobalSize": {"X": "8"}, "LocalSize": {"X": "4"},
            "Arguments": [{
                "Name": "y", "Type": "float", "MemoryType": "Vector", "AccessType": "ReadWrite",
                "Size": 1, "FillType": "Constant", "FillValue": 0,
            }],
        },
    });
    let project = Project::new(&[("k.cu", "__global__ void k(float *y) { *y = A; }")]);
    let Some(project) = project.on_gpu_or_stand_in() else { return };
    for threads in [32, 8] {
        project.write("p.json", problem.to_string());
        project.make("p.json");
        let best = project.json("results/p/best.json");
        assert_eq!(best["winners"][0]["launches"][0]["global"], json!([threads]));
        problem["KernelSpecification"]["GlobalSizeType"] = json!("OpenCL");
    }
}
