//! Asks the compiler for the types of a kernel's parameters, which a cubin does not record.
//!
//! Templates at the end of the program turn each type into a number. The numbers become the
//! arguments of another template, whose mangled name then spells them out.

use std::fmt::Write;

use crate::model::signature::{Parameter, Passing};

/// The types that are told apart, each with the name that graphrun knows it by. Of any other type,
/// only the size is known.
fn known_types() -> Vec<(String, String)> {
    let scalars = [
        ("bool", "uchar"),
        ("char", "char"),
        ("signed char", "char"),
        ("unsigned char", "uchar"),
        ("short", "short"),
        ("unsigned short", "ushort"),
        ("int", "int"),
        ("unsigned", "uint"),
        ("long", "long"),
        ("unsigned long", "ulong"),
        ("long long", "long"),
        ("unsigned long long", "ulong"),
        ("float", "float"),
        ("double", "double"),
        ("double2", "double2"),
        ("struct __half", "half"),
        ("struct __half2", "half2"),
        ("struct __nv_bfloat16", "bfloat16"),
    ];
    let mut types = Vec::from(scalars.map(|(name, known)| (name.into(), known.into())));
    for lane in ["char", "uchar", "short", "ushort", "int", "uint", "float"] {
        // Unlike OpenCL's, CUDA's vectors of three lanes have no padding.
        for (lanes, known) in [(2, "2"), (3, "[3]"), (4, "4")] {
            types.push((format!("{lane}{lanes}"), format!("{lane}{known}")));
        }
    }
    types.extend(["e4m3", "e5m2"].map(|name| (format!("struct __nv_fp8_{name}"), "uchar".into())));
    types
}

/// The text to add to a program. Every name in it has a prefix, since the program's macros apply.
pub(super) fn templates() -> String {
    let mut text = String::from(
        "#line 1 \"<signatures>\"
        struct __half; struct __half2; struct __nv_bfloat16; struct __nv_fp8_e4m3; struct __nv_fp8_e5m2;
        template <long long _N> struct $number { static const long long _v = _N; };
        template <class _T, class = void> struct $size : $number<0> {};
        template <class _T> struct $size<_T, decltype(void(sizeof(_T)))> : $number<sizeof(_T)> {};
        template <class _T> struct $type : $number<256 * $size<_T>::_v> {};
        template <class _T> struct $type<volatile _T> : $type<_T> {};
        template <class _T> struct $parameter : $number<4 * $type<_T>::_v> {};
        template <class _T> struct $parameter<_T *> : $number<4 * $type<_T>::_v + 1> {};
        template <class _T> struct $parameter<const _T *> : $number<4 * $type<_T>::_v + 2> {};
        template <long long...> struct $list {};
        template <class... _T> __device__ $list<$parameter<_T>::_v...> $parameters(void (*)(_T...));
        template <class _T> __global__ void $signature() {}\n",
    );
    for (code, (name, _)) in (1..).zip(known_types()) {
        let _ = writeln!(text, "template <> struct $type<{name}> : $number<{code}> {{}};");
    }
    text.replace('$', "graphrun_")
}

/// The name whose symbol describes the parameters of this kernel.
pub(super) fn question(entry: &str) -> String {
    format!("graphrun_signature<decltype(graphrun_parameters(&{entry}))>")
}

/// Reads the symbol of a [`question`], in which each number is written as in `Lx53E`.
pub(super) fn answer(symbol: &str) -> Vec<Option<Parameter>> {
    let types = known_types();
    let parameter = |text: &str| {
        let code: usize = text.split_once('E')?.0.parse().ok()?;
        let mut type_name = match (code / 4 % 256, code / 4 / 256) {
            (0, 0) => "void".into(),
            (0, size) => format!("struct({size} bytes)"),
            (known, _) => types.get(known - 1)?.1.clone(),
        };
        let passing = *[Passing::Value, Passing::Buffer, Passing::ConstBuffer].get(code % 4)?;
        type_name += if passing == Passing::Value { "" } else { "*" };
        Some(Parameter { name: String::new(), type_name, passing })
    };
    symbol.split("Lx").skip(1).map(parameter).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{damaged, fuzz};

    #[test]
    fn each_number_in_a_symbol_gives_one_parameter() {
        let symbol = "_Z18graphrun_signatureI13graphrun_listIJLx54ELx28ELx12288EEEEvv";
        let names = answer(symbol).into_iter().map(|parameter| parameter.unwrap().type_name);
        assert_eq!(Vec::from_iter(names), ["float*", "int", "struct(12 bytes)"]);
        fuzz(300, |random| {
            let symbol = String::from_utf8_lossy(&damaged(random, symbol.as_ref())).into_owned();
            assert_eq!(answer(&symbol).len(), symbol.matches("Lx").count());
        });
    }
}
