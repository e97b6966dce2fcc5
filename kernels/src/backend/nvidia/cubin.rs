//! NVIDIA's machine code. graphrun stores a cubin, which is an ELF file, followed by the report in
//! which the assembler lists each kernel's registers and spills.

use std::sync::LazyLock;

use memchr::memmem::find;
use regex::Regex;

use crate::model::measurement::{LOCAL_BYTES, Measurements, REGISTERS, SPILL_BYTES};

/// The first 64-bit ELF file inside some bytes, and what follows it. The file ends where the later
/// of its two header tables ends.
pub(crate) fn split(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let elf = &bytes[find(bytes, b"\x7fELF\x02\x01")?..];
    let number = |at: usize, size: usize| {
        Some(elf.get(at..at + size)?.iter().rfold(0usize, |n, byte| n << 8 | usize::from(*byte)))
    };
    let table_end =
        |offset, sizes| number(offset, 8)?.checked_add(number(sizes, 2)? * number(sizes + 2, 2)?);
    elf.split_at_checked(table_end(0x20, 0x36)?.max(table_end(0x28, 0x3a)?))
}

/// Separates a compiler's log into its messages and the assembler's report.
pub(crate) fn take_report(log: &str) -> (String, String) {
    let is_report = |line: &&str| {
        // An `info` line with a code, such as (C7510), is a warning about speed.
        // The assembler names itself by its file, which Triton calls `ptxas-blackwell`.
        (line.starts_with("ptxas") && line.contains(" info ") && !line.contains(": (C"))
            || line.contains("bytes stack frame")
    };
    let (report, messages): (Vec<_>, Vec<_>) = log.lines().partition(is_report);
    (messages.join("\n").trim().into(), report.join("\n"))
}

/// What the report says about the kernel with this symbol.
pub(crate) fn resources(report: &str, symbol: &str) -> Measurements {
    static FIGURE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(\d+) (registers|bytes spill stores|bytes smem)")
            .expect("the pattern is valid")
    });
    let start = format!(" '{symbol}'");
    let section = report.split("Compiling entry function").find(|part| part.starts_with(&start));
    let mut resources = Measurements::new();
    for figure in FIGURE.captures_iter(section.unwrap_or_default()) {
        let name = match &figure[2] {
            "registers" => REGISTERS,
            "bytes smem" => LOCAL_BYTES,
            _ => SPILL_BYTES,
        };
        // The spills of the functions that the kernel calls are listed after its own.
        *resources.entry(name.into()).or_default() += figure[1].parse().unwrap_or(0.0);
    }
    resources
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::{damaged, fuzz};

    #[test]
    fn an_elf_file_is_cut_from_its_surroundings_unless_it_is_torn() {
        let mut elf = vec![0; 200];
        elf[..6].copy_from_slice(b"\x7fELF\x02\x01");
        (elf[0x28], elf[0x3a], elf[0x3c]) = (72, 64, 2);
        let entry = [b"the PTX".as_slice(), &elf, b"trailer"].concat();
        assert_eq!(split(&entry), Some((elf.as_slice(), b"trailer".as_slice())));
        assert_eq!(split(&entry[..150]), None);
        fuzz(3000, |random| {
            let entry = damaged(random, &entry);
            assert!(split(&entry).is_none_or(|(elf, rest)| entry.ends_with(&[elf, rest].concat())));
        });
    }

    #[test]
    fn each_kernel_gets_its_own_figures() {
        let log = "k.cu(3): warning: unused\n\
                   ptxas info    : Compiling entry function 'ab' for 'sm_90'\n\
                   ptxas info    : Used 8 registers\n\
                   ptxas info    : Compiling entry function 'a' for 'sm_90'\n\
                   \x20   56 bytes stack frame, 48 bytes spill stores, 96 bytes spill loads\n\
                   ptxas info    : Used 32 registers, used 1 barriers, 4096 bytes smem";
        let (messages, report) = take_report(log);
        assert_eq!(messages, "k.cu(3): warning: unused");
        assert_eq!(Vec::from_iter(resources(&report, "a").into_values()), [4096.0, 32.0, 48.0]);
        fuzz(1000, |random| {
            let (_, report) = take_report(&String::from_utf8_lossy(&damaged(random, log.as_ref())));
            assert!(resources(&report, "a").values().all(|figure| *figure >= 0.0));
        });
    }
}
