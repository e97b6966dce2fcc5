//! Input past a limit is refused with its cause, in a gigabyte of memory.

use std::io::Write;

use crate::support::fixture::{BINARY, Outcome, Project};
use crate::support::samples::{MANIFEST, scale};

const MIB: usize = 1 << 20;

#[track_caller]
fn refused(project: &Project, line: &str, cause: &str) {
    let mut shell = project.program("sh");
    shell.args(["-c", &format!("ulimit -d 1000000 && exec \"$0\" {line}"), BINARY]);
    let outcome = Outcome::from(shell.output().unwrap()).exits(2).says(cause);
    assert!(outcome.stderr.len() < 100_000);
}

#[test]
fn a_manifest_of_too_many_parts_is_not_parsed() {
    for (name, text, cause) in [
        (MANIFEST, format!("[step.s]\nrun = [{}]", "1,".repeat(3 * MIB)), "5000000 tokens"),
        (MANIFEST, format!("a = [{}]", "{a.a.a.a.a.a.a.a=1},".repeat(MIB / 4)), "400000 tables"),
        (MANIFEST, " [[a]]\n".repeat(MIB), "400000 tables"),
        ("graphrun.json", format!("{{\"a\": [{}]}}", "{},".repeat(MIB)), "400000 tables"),
        (MANIFEST, format!("a = {}", "[".repeat(100_000)), "graphrun.toml:1:"),
        (
            "graphrun.json",
            format!("{{\"kernel\": {{\"k\": {{\"vars\": {{\"a\": {}", "[".repeat(100_000)),
            "recursion limit",
        ),
        (MANIFEST, format!("{} = 1", "a".repeat(MIB)), "graphrun.toml:1:1"),
    ] {
        refused(&Project::new(&[(name, &text)]), "plan", cause);
    }
}

#[test]
fn an_array_is_not_believed_on_its_header() {
    let npy = |shape: &str| {
        let header = format!("{{'descr': '<f4', 'fortran_order': True, 'shape': {shape}}}\n");
        [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()].concat()
    };
    let project = scale();
    for (file, cause) in [
        (npy("(1099511627776,)"), "but 0 follow"),
        (npy("(1099511627776, 1099511627776, 0)"), "more than 2^56 bytes"),
        (npy(&("[".repeat(40) + &"]".repeat(40))), "its header is damaged"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff{".into(), "the limit is 10000"),
        (b"\x93NUMPY".into(), "header is damaged"),
        (b"P5 60000 60000 255\n".into(), "the limit is 2.0 GiB"),
        (b"P5 40000 40000 255\n".into(), "40000 by 40000 pixels take 1.5 GiB"),
    ] {
        project.write("x.npy", file);
        refused(&project, "make scale", cause);
    }
}

#[test]
fn headers_are_limited_in_sum() {
    let project = scale();
    project.write("inc/a.h", "#include <1.h>\n#include <2.h>\n#include <3.h>\n");
    for name in ["inc/1.h", "inc/2.h", "inc/3.h"] {
        project.write(name, format!("//{}", " ".repeat(43 * MIB)));
    }
    project
        .run("make scale")
        .exits(1)
        .says("3.h: a program and its headers may have at most 128 MiB");
}

#[test]
fn a_buffer_beyond_the_device_is_never_filled() {
    let project = scale();
    project.edit(
        MANIFEST,
        r#"shape = [1], access = "out""#,
        r#"shape = ["2**40"], fill = "random""#,
    );
    project.run("make other").exits(1).says("the device's largest buffer");
}

#[test]
fn inputs_beyond_the_device_are_not_made_for_a_reference() {
    let devices = Project::new(&[]).run("devices --json").exits(0).json();
    let device = &devices["devices"][devices["chosen"].as_u64().unwrap() as usize];
    let [largest, memory] = ["max_allocation", "global_memory"].map(|key| &device[key]);
    let [largest, memory] = [largest, memory].map(|bytes| bytes.as_u64().unwrap());
    for (count, bytes, cause) in [
        (1, 1 << 42, "the device's largest buffer"),
        (memory / largest + 1, largest, "bytes in all, and the device"),
    ] {
        let buffer = |number| {
            format!(
                "{{ name = 'y{number}', type = 'u8', shape = [{bytes}], fill = 1, access = 'inout' }},"
            )
        };
        let args = String::from_iter((0..count).map(buffer));
        let manifest = format!(
            "[kernel.k]\nsource = 'k.cl'\nglobal = [1]\nreference.run = ['true']\nargs = [{args}]"
        );
        let project = Project::new(&[(MANIFEST, &manifest), ("k.cl", "kernel void k() {}")]);
        project.run("make").exits(1).says(cause);
    }
}

#[test]
fn a_bundle_that_announces_too_much_is_not_unpacked() {
    let project = Project::new(&[]);
    for (kind, size, cause) in [
        (tar::EntryType::Regular, 65 << 30, "limit of 64.0 GiB"),
        (tar::EntryType::GNULongName, 4 << 30, "a header in it is larger"),
    ] {
        let mut header = tar::Header::new_gnu();
        header.set_path("bundle/a").unwrap();
        header.set_entry_type(kind);
        header.set_size(size);
        header.set_cksum();
        let mut archive = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        archive.write_all(&[header.as_bytes(), &vec![b'a'; 2 * MIB][..]].concat()).unwrap();
        project.write("b.tar.gz", archive.finish().unwrap());
        refused(&project, "verify b.tar.gz", cause);
    }
}
