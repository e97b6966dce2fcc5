//! The lists of what graphrun models for certain. A program that uses an option, a pragma, a system
//! header or a built-in macro that is not here is identified by its whole text.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::lex::{Token, regex};
use crate::model::options::Meaning;

/// The starts of the options that neither put positions in the code, nor turn warnings into errors,
/// nor change how a source is read.
const OPTIONS: &str = "-cl- -O -std -Wall -Wextra -Wno- -arch -gpu-architecture -use_fast_math \
    -fmad -ftz -prec- -maxrregcount -restrict -default-device -device-as-default-execution-space \
    -extra-device-vectorization -device-int128 -diag-suppress -disable-warnings -dopt -Xptxas \
    -ptxas-options";
/// The pragmas that leave macros alone, and that make no warning an error.
const PRAGMAS: &str = "unroll|nounroll|ivdep|pack|OPENCL EXTENSION|OPENCL FP_CONTRACT\
    |STDC FP_CONTRACT|clang loop|clang fp|clang diagnostic ignored|clang diagnostic push\
    |clang diagnostic pop|GCC unroll|GCC diagnostic ignored|GCC diagnostic push|GCC diagnostic pop\
    |nv_diag_suppress|nv_diagnostic|nv_exec_check_disable";
/// The starts of the system headers in which only `assert` and reserved macros see where they are used.
const SYSTEM_HEADERS: &str = "cuda_ cuda/ cuComplex.h cooperative_groups mma.h vector_ math_ \
    device_ assert.h float.h inttypes.h limits.h math.h stddef.h stdint.h stdio.h stdlib.h cassert \
    cfloat cinttypes climits cmath cstddef cstdint cstdio cstdlib";
/// The starts of the built-in names in capitals whose meaning is the same on every line.
const CONSTANT_BUILTINS: &str = "__VA_ARGS__ __CUDA __NV __OPENCL __CL_ __ENDIAN_ __IMAGE_ \
    __FAST_RELAXED_ __EMBEDDED_ __GNUC __AMD __INTEL __SPIR __AVX __SSE __ARM __ATOMIC_";
/// Names that see their own position, or that ask the preprocessor something.
pub(super) const UNMODELLED_NAMES: &str = "assert source_location __builtin_source_location \
    __has_include __has_include_next __LINE__ __FILE__ __FILE_NAME__ __BASE_FILE__ \
    __INCLUDE_LEVEL__ __COUNTER__ __builtin_LINE __builtin_COLUMN __builtin_FILE";

/// How the names that a driver keeps for itself begin and end.
const DRIVER_PREFIXES: &str = "_ cl_ clk_ CL_ CLK_ FP_ FLT_ DBL_ HALF_ HUGE_ M_ POCL_ NV_ nv_ CUDA cuda \
    LLVM_ as_ sm_ memory_order_ memory_scope_ graphrun_ GRAPHRUN_";
const DRIVER_SUFFIXES: &str = "_MAX _MIN CHAR_BIT NULL NAN INFINITY MAXFLOAT";
/// The words that the macros of PoCL and NVRTC expand to, without a vector's length, and the
/// operators that C++ spells as words.
const LANGUAGE_WORDS: &str = "bool char uchar short ushort int uint long ulong half float double \
    size_t csize_t ptrdiff_t intptr_t uintptr_t cuintptr_t reserve_id_t void signed unsigned const \
    volatile restrict static extern inline struct union class template typename typedef namespace \
    decltype sizeof static_cast const_cast reinterpret_cast if else true false nullptr kernel global \
    local constant private generic aligned always_inline noinline noreturn overloadable convergent \
    pure deprecated address_space vec_type_hint work_group_size_hint std STD throw bad_alloc \
    requires nv target provides is_exactly is_host is_device any_target no_target \
    threadIdx blockIdx blockDim gridDim warpSize \
    and and_eq bitand bitor compl not not_eq or or_eq xor xor_eq";

/// A pattern that matches any word of a list.
fn any_of(list: &str) -> String {
    format!("(?:{})", Vec::from_iter(list.split_ascii_whitespace()).join("|"))
}

fn starts_with_any(text: &str, starts: &str) -> bool {
    starts.split_ascii_whitespace().any(|start| text.starts_with(start))
}

pub(super) fn is_known_option(option: &Meaning) -> bool {
    match option {
        // Drivers read quotes, commas and comments in a value in different ways.
        Meaning::Define(name, value) => {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "_.+-*()<>=|&".contains(c);
            name.chars().chain(value.chars()).all(is_plain)
        }
        Meaning::Undefine(_) => false,
        Meaning::Folder(_) | Meaning::ForcedInclude(_) => true,
        Meaning::Other(word) => {
            let option =
                word.strip_prefix('-').filter(|rest| rest.starts_with('-')).unwrap_or(word);
            let is_operand = word.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let is_listed = matches!(option, "-v" | "-w") || starts_with_any(option, OPTIONS);
            is_operand || (is_listed && !word.contains("debug") && !word.contains("line"))
        }
    }
}

/// If the tokens after `#pragma` start with the name of a known pragma, returns that name's tokens.
pub(super) fn known_pragma(tokens: &[Token]) -> Option<&[Token]> {
    PRAGMAS.split('|').find_map(|name| {
        let start = tokens.get(..name.split(' ').count())?;
        start.iter().map(|token| &*token.text).eq(name.split(' ')).then_some(start)
    })
}

pub(super) fn is_known_header(name: &str) -> bool {
    starts_with_any(name, SYSTEM_HEADERS)
}

/// Whether a name is, or is spelt like, a built-in macro that graphrun does not model.
pub(super) fn is_unmodelled(name: &str) -> bool {
    static LISTED: LazyLock<Regex> =
        LazyLock::new(|| regex(&format!("^{}$", any_of(UNMODELLED_NAMES))));
    let is_builtin = name.strip_prefix('_').is_some_and(|rest| rest.contains('_'))
        && name.as_bytes().windows(2).any(|pair| pair.iter().all(u8::is_ascii_uppercase));
    (is_builtin && !starts_with_any(name, CONSTANT_BUILTINS)) || LISTED.is_match(name.as_bytes())
}

/// Whether a driver may define this name, or have a macro that expands to it.
pub(super) fn may_be_the_drivers(name: &str) -> bool {
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let [start, end, word] = [DRIVER_PREFIXES, DRIVER_SUFFIXES, LANGUAGE_WORDS].map(any_of);
        regex(&format!("^{start}|{end}$|^{word}[0-9]*$"))
    });
    PATTERN.is_match(name.as_bytes())
}
