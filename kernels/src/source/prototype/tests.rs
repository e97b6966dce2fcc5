//! Each kind of source gives the kernels that it declares, and a damaged one causes no panic.

use rand::seq::IndexedRandom;

use super::{Prototype, c, triton};
use crate::fuzz::{damaged, fuzz};
use crate::model::encoding;
use crate::model::language::Language;
use crate::model::source::Source;

const OPENCL: &str = "#ifndef TILE\n#define TILE 4\n#endif\n#define ROW(p) __global const float *p, int p##_pitch
typedef struct { float dt, gain[2]; uint4 mask; } World;
typedef REAL real;
enum Mode { FAST, SLOW };
kernel __attribute__((reqd_work_group_size(WG / 2, 2, 1))) void k(ROW(x), global real *restrict y,
        global unsigned long *sums, global int *seen, local half2 *tile, World world, enum Mode mode,
        write_only image2d_t picture, sampler_t edges, global union Odd *odd) {
    int i = get_global_id(1) * x_pitch, j;
    #pragma unroll UNROLL
    for (j = 0; j < TILE * depth; j++) y[seen[i]] = mode == FAST ? FLT_MAX : world.dt * x[i];
    sums[i] += 1;
}";
const CUDA: &str = "#include <cuda_fp16.h>
__constant__ float taps[3];
namespace outer { extern \"C\" {
template <typename T, int THREADS = 128, bool EXACT>
__global__ void __launch_bounds__(MOST) k(const T *__restrict__ x, std::uint8_t *y, __half2 a, size_t n) {
    extern __shared__ float row[];
    atomicAdd(&y[threadIdx.z], taps[0] * x[n]);
} } }
int main() { k<<<1, ON_HOST>>>(stderr); }";
const TRITON: &str = "import triton
@triton.jit
def span(start, size: tl.constexpr):
    return start * size

@triton.autotune(
    configs=[triton.Config({'BLOCK': 256}, num_warps=4)], key=['n'],
)
@triton.jit
def k(x, out,  # a comment (with a bracket)
      n: tl.int64, eps, BLOCK: tl.constexpr, EVEN: tl.constexpr = False):
    \"\"\"Calls no k().\"\"\"
    row = x + tl.program_id(axis=1) * n
    at = row + span(0, BLOCK)
    tl.store(out + n, tl.load(at) + eps)

def wrapper(x):
    k[(1,)](x)
";

fn read(text: &[u8], language: Option<Language>) -> anyhow::Result<Vec<Prototype>> {
    match language {
        Some(language) => c::read(Source::of_text("k", text), language),
        None => triton::read(&encoding::decode(text)),
    }
}

/// The only kernel of a text, with its parameters and its constants in words.
fn only(text: &str, language: Option<Language>) -> (Prototype, Vec<String>, String) {
    let [kernel] = read(text.as_bytes(), language).unwrap().try_into().unwrap();
    let parameters = kernel.parameters.iter().map(|it| {
        let kind = it.kind.as_ref().map_or("?".into(), ToString::to_string);
        format!("{} {:?} {kind}{}", it.name, it.passed, if it.is_factor { " *" } else { "" })
    });
    let constants =
        kernel.constants.iter().map(|it| format!("{} {:?} {:?}", it.name, it.kind, it.value));
    (kernel.clone(), parameters.collect(), Vec::from_iter(constants).join(", "))
}

#[test]
fn opencl_is_read_through_macros_and_typedefs() {
    let (kernel, parameters, constants) = only(OPENCL, Some(Language::OpenCl));
    let expected = [
        "x Buffer(In) f32 *",
        "x_pitch Value i32 *",
        "y Buffer(Out) f32",
        "sums Buffer(InOut) u64",
        "seen Buffer(In) i32",
        "tile Local f16x2",
        "world Value { dt = f32, gain = f32[2], mask = u32x4 }",
        "mode Value i32",
        "picture Image(Out) ?",
        "edges Sampler ?",
        "odd Buffer(In) ?",
    ];
    assert_eq!(parameters, expected);
    let open = "REAL Type None, WG Number None, depth Number None, UNROLL Number None";
    assert_eq!(constants, format!("TILE Number Some(4), {open}"));
    assert_eq!((kernel.axes, kernel.group.join(", ")), (2, "WG // 2, 2, 1".into()));
}

#[test]
fn cuda_is_read_with_its_templates_and_without_its_host_code() {
    let (kernel, parameters, constants) = only(CUDA, Some(Language::Cuda));
    let expected = [
        "x Buffer(In) f32 *",
        "y Buffer(InOut) u8",
        "a Value f16x2",
        "n Value u64",
        "taps Symbol f32[3]",
    ];
    assert_eq!(parameters, expected);
    assert_eq!(constants, "MOST Number None, THREADS Template Some(128), EXACT Template None");
    assert_eq!(
        (&*kernel.name, kernel.template.join(" ")),
        ("outer::k", "float THREADS EXACT".into())
    );
    assert_eq!((kernel.axes, kernel.has_dynamic_shared), (3, true));
}

#[test]
fn tritons_pointers_are_told_by_their_uses() {
    let (kernel, parameters, constants) = only(TRITON, None);
    assert_eq!(
        parameters,
        ["x Buffer(In) ?", "out Buffer(Out) ?", "n Value i64 *", "eps Value f32"]
    );
    assert_eq!(constants, "BLOCK Number Some(256)");
    assert_eq!((&*kernel.name, kernel.axes), ("k", 2));
    for line_end in ["\r\n", "\r"] {
        assert_eq!(only(&TRITON.replace('\n', line_end), None).1, parameters);
    }
}

#[test]
fn a_triton_kernel_is_found_under_a_condition_and_its_pointers_in_helpers() {
    let text = "if HAS_TRITON:
    @triton.jit
    def fetch(at, mask):
        return tl.load(at, mask)

    def k(x, y, token_ids, gain, D: tl.constexpr, out_dtype: tl.constexpr, MODE: tl.constexpr = max(1, 2)):
        at = tl.arange(0, D)
        tl.store(y + at, fetch(x + tl.load(token_ids), at < 9) * gain.to(tl.float32))
    k = triton.jit(k)
";
    let (_, parameters, constants) = only(text, None);
    let expected =
        ["x Buffer(In) ?", "y Buffer(Out) ?", "token_ids Buffer(In) i32", "gain Value f32 *"];
    assert_eq!(parameters, expected);
    assert_eq!(constants, "D Number Some(64), out_dtype Type None");
}

#[test]
fn braces_in_an_attribute_hide_no_kernel_and_a_keyword_is_no_constant() {
    let text = "enum class Order { Big };
        __device__ int twice(int x) noexcept { return 2 * x; }
        template <Order O> __global__ __launch_bounds__(Block{}.size) void k(float *y) {}";
    let (kernel, _, constants) = only(text, Some(Language::Cuda));
    assert_eq!(kernel.template, ["(Order)O"]);
    assert!(!constants.contains("noexcept"), "{constants}");
}

#[test]
fn too_many_kernels_are_refused_and_structs_cannot_grow_without_end() {
    let many = String::from_iter((0..101).map(|at| format!("kernel void k{at}() {{}}")));
    let error = read(many.as_bytes(), Some(Language::OpenCl)).unwrap_err();
    assert_eq!(error.to_string(), "it has more than 100 kernels");
    let doubled = (0..99).map(|at| format!("typedef struct {{ T{at} a, b; }} T{};", at + 1));
    let text = format!("typedef int T0; {} kernel void k(T99 a) {{}}", String::from_iter(doubled));
    assert_eq!(only(&text, Some(Language::OpenCl)).1, ["a Value ?"]);
}

#[test]
fn damaged_sources_are_read_or_refused() {
    let samples = [(OPENCL, Some(Language::OpenCl)), (CUDA, Some(Language::Cuda)), (TRITON, None)];
    fuzz(1000, |random| {
        let (text, language) = samples.choose(random).unwrap();
        let once = damaged(random, text.as_bytes());
        for kernel in read(&damaged(random, &once), *language).unwrap_or_default() {
            assert!((1..=3).contains(&kernel.axes) && !kernel.name.is_empty());
        }
    });
}
