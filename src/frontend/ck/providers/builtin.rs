//! The providers that graphrun finds without a declaration: compilers, Python, OpenCL and xOpenME.

use std::path::Path;

use anyhow::Result;
use graphrun_graph::Subject;
use regex::Regex;

use super::machine::{ask, first_program};
use super::provider::{Found, Provider};
use crate::action::ROOT;
use crate::frontend::ck::format::{Query, split};
use crate::recipe::{Context, Files};

/// The variables that CK sets for gcc. Manifests build their command lines from them.
const TOOLCHAIN: [(&str, &str); 23] = [
    ("CK_MAKE", "make"),
    ("CK_OBJDUMP", "objdump -d"),
    ("CK_LIB_EXT", ".a"),
    ("CK_DLL_EXT", ".so"),
    ("CK_AR", "ar"),
    ("CK_OBJ_EXT", ".o"),
    ("CK_FLAGS_CREATE_OBJ", "-c"),
    ("CK_FLAGS_OUTPUT", "-o "),
    ("CK_FLAG_PREFIX_INCLUDE", "-I"),
    ("CK_FLAG_PREFIX_LIB_DIR", "-L"),
    ("CK_FLAG_PREFIX_VAR", "-D"),
    ("CK_OPT_SPEED", "-O3"),
    ("CK_FLAGS_STATIC_BIN", "-static -fPIC"),
    ("CK_COMPILER_FLAG_CPP11", "-std=c++11"),
    ("CK_COMPILER_FLAG_CPP14", "-std=c++14"),
    ("CK_COMPILER_FLAG_CPP17", "-std=c++17"),
    ("CK_COMPILER_FLAG_CPP0X", "-std=c++0x"),
    ("CK_COMPILER_FLAG_STD99", "-std=c99"),
    ("CK_COMPILER_FLAG_OPENMP", "-fopenmp"),
    ("CK_COMPILER_FLAG_PTHREAD_LIB", "-lpthread"),
    ("CK_EXTRA_LIB_M", "-lm"),
    ("CK_EXTRA_LIB_DL", "-ldl"),
    ("CK_EXTRA_LIB_RT", "-lrt"),
];

/// For each language: its CK tags, CK's variable for its compiler, the user's variable for the
/// same, and the compilers to look for.
const LANGUAGES: [(&str, &str, &str, &[&str]); 3] = [
    ("lang-c", "CK_CC", "CC", &["gcc", "cc", "clang"]),
    ("lang-cpp", "CK_CXX", "CXX", &["g++", "c++", "clang++"]),
    ("lang-f77,lang-f90,lang-f95", "CK_FC", "FC", &["gfortran"]),
];

/// Looks for the built-in provider that matches a query. Returns `None` if no built-in provider has
/// its tags.
pub fn find(cx: &Context, query: &Query) -> Result<Option<Found>> {
    let files = &cx.files;
    let means = |tags: &str| query.has_tags(&Vec::from_iter(split(tags).map(String::from)));
    let found = if let Some(language) =
        LANGUAGES.iter().position(|(tags, ..)| means(&format!("compiler,gcc,{tags}")))
    {
        compilers(files, language)?
    } else if means("compiler,python,lang-python,v3") {
        python(files)?
    } else if means("lib,opencl") {
        opencl(files)?
    } else if means("lib,xopenme,rtl") {
        Ok(xopenme())
    } else {
        return Ok(None);
    };
    match found {
        Ok(provider) => within_bounds(cx, provider, query).map(Some),
        missing => Ok(Some(missing)),
    }
}

/// Checks the provider's version against the query's bounds. If there are no bounds, the provider's
/// program is not started.
fn within_bounds(cx: &Context, mut provider: Provider, query: &Query) -> Result<Found> {
    let Some(name) = provider.program.clone().filter(|_| query.sufficient_version().is_some())
    else {
        return Ok(Ok(provider));
    };
    let said = ask(cx, &[&name, "--version"])?.unwrap_or_default();
    let version = Regex::new(r"\d+(\.\d+)+")?.find(&said).map_or("", |found| found.as_str());
    provider.version = version.into();
    Ok(match query.admits_version(version) {
        true => Ok(provider),
        false => Err(format!("{name} has version {version}, which is out of its bounds")),
    })
}

/// One provider for the C and C++ compilers together, as in CK. `needed` is the index in
/// [`LANGUAGES`] of the language whose compiler must be present.
pub fn compilers(files: &Files, needed: usize) -> Result<Found> {
    let variables = TOOLCHAIN.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let mut provider = Provider { name: "compiler".into(), variables, ..Provider::default() };
    for language in indexmap::IndexSet::from([needed, 0, 1]) {
        let (_, variable, users, usual) = LANGUAGES[language];
        let chosen = files.variable(users)?.filter(|line| !line.trim().is_empty());
        // The user's choice may be a line such as `ccache gcc`.
        let words: Vec<_> = chosen.iter().flat_map(|line| line.split_whitespace()).collect();
        let names = words.get(..1).unwrap_or(usual);
        match first_program(files, names)? {
            Some(name) => {
                provider.program.get_or_insert(name.into());
                let line = chosen.clone().unwrap_or(name.into());
                provider.variables.insert(format!("{variable}_FULL_PATH"), line.clone());
                provider.variables.insert(variable.into(), line);
            }
            None if language == needed => {
                return Ok(Err(match chosen {
                    Some(_) => format!("the program that ${users} names is not on PATH"),
                    None => format!("there is no {} on PATH; install it, or set {users}", usual[0]),
                }));
            }
            None => {}
        }
    }
    Ok(Ok(provider))
}

pub fn python(files: &Files) -> Result<Found> {
    let Some(name) = first_program(files, &["python3", "python"])? else {
        return Ok(Err("there is no python3 on PATH; install it".into()));
    };
    let variables = ["CK_ENV_COMPILER_PYTHON_FILE", "CK_PYTHON_BIN", "CK_PYC"];
    let variables = variables.map(|variable| (variable.into(), name.into())).into();
    let program = Some(name.into());
    Ok(Ok(Provider { name: "python".into(), program, variables, ..Provider::default() }))
}

fn opencl(files: &Files) -> Result<Found> {
    let mut provider = Provider {
        name: "opencl".into(),
        link_flags: vec!["-lOpenCL".into()],
        ..Provider::default()
    };
    for (root, lib) in [
        ("/usr", None),
        ("/usr/local", Some("lib")),
        ("/usr/local/cuda", Some("lib64")),
        ("/opt/rocm", Some("lib")),
    ] {
        if files.observe(Subject::File(Path::new(root).join("include/CL/cl.h")))?.is_some() {
            provider.includes.push(format!("{root}/include"));
            provider.library_folders.extend(lib.map(|lib| format!("{root}/{lib}")));
            return Ok(Ok(provider.export("CK_ENV_LIB_OPENCL", root)));
        }
    }
    Ok(Err("there is no CL/cl.h; install OpenCL's headers: `apt install ocl-icd-opencl-dev` on Debian and Ubuntu, `dnf install ocl-icd-devel` on Fedora".into()))
}

fn xopenme() -> Provider {
    let mut provider = Provider {
        name: "xopenme".into(),
        embedded: &[
            ("xopenme.c", include_str!("xopenme.c")),
            ("xopenme.h", include_str!("xopenme.h")),
        ],
        sources: vec!["xopenme.c".into()],
        library: "rtlxopenme".into(),
        ..Provider::default()
    };
    let root = format!("{ROOT}/{}", provider.home());
    provider.includes.push(root.clone());
    provider.export("CK_ENV_LIB_RTL_XOPENME", &root)
}
