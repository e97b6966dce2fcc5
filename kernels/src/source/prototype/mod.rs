//! Reads what a kernel's own text tells about how to call it, for `graphrun init FILE`.
//!
//! No compiler is asked, since a source often compiles only once its macros are known. All that is found
//! here goes into a manifest for the user to check, so a wrong guess can never give a wrong result.

mod c;
mod constants;
pub(super) mod declarator;
mod items;
mod model;
#[cfg(test)]
mod tests;
mod triton;
mod types;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
pub use model::{Constant, ConstantKind, Formal, Passed, Prototype};
use regex::bytes::Regex;

use super::files::{SourceFiles, tidy_path};
use super::lex::regex;
use crate::model::encoding;
use crate::model::language::Language;
use crate::model::source::Source;

const MOST_MIB: usize = 4;

impl Prototype {
    /// The language of a file and the kernels in it. Its name tells the language, or else its text does.
    pub fn all_in(path: &Path, files: &dyn SourceFiles) -> Result<(Language, Vec<Self>)> {
        let bytes = files.read(path)?.context("there is no such file")?;
        ensure!(bytes.len() <= MOST_MIB << 20, "it has more than {MOST_MIB} MiB");
        let text = encoding::decode(&bytes);
        let by_text = if text.contains("__global__") { Language::Cuda } else { Language::OpenCl };
        let language = Language::of_file(path).unwrap_or(by_text);
        let (kernels, sign) = match language {
            _ if path.extension() == Some("py".as_ref()) => (triton::read(&text)?, "@triton.jit"),
            _ => (read_c(path, language, files)?, language.features().kernel_keyword),
        };
        ensure!(
            !kernels.is_empty(),
            "it defines no {sign} function, or only under a condition that is false"
        );
        Ok((language, kernels))
    }
}

/// The kernels of a C source. Those of headers in other folders count only if it has none of its own.
fn read_c(path: &Path, language: Language, files: &dyn SourceFiles) -> Result<Vec<Prototype>> {
    let mut kernels = c::read(Source::gather(path, &[], &[], files)?, language)?;
    let (source, include) = with_headers(path, files)?;
    if !include.is_empty() && kernels.is_empty() {
        kernels = c::read(source, language)?;
    } else if !include.is_empty() {
        // The headers of a large library can be more than this reader understands.
        for better in c::read(source, language).unwrap_or_default() {
            if let Some(kernel) = kernels.iter_mut().find(|kernel| kernel.name == better.name) {
                *kernel = better;
            }
        }
    }
    let include = Vec::from_iter(include.iter().map(|folder| folder.display().to_string()));
    kernels.iter_mut().for_each(|kernel| kernel.include.clone_from(&include));
    Ok(kernels)
}

/// Reads a source, and finds the folders of its headers among the usual ones of the folders above it.
fn with_headers(path: &Path, files: &dyn SourceFiles) -> Result<(Source, Vec<PathBuf>)> {
    static INCLUDE: LazyLock<Regex> =
        LazyLock::new(|| regex(r#"(?m)^\s*#\s*include\s*["<]([\w./-]{1,200})[">]"#));
    let above = path.ancestors().skip(1).filter(|folder| folder.is_relative());
    let usual = above.flat_map(|folder| ["include", "", "src", "common"].map(|at| folder.join(at)));
    let mut others = Vec::from_iter(usual.map(|folder| tidy_path(&folder)));
    let mut include = Vec::new();
    loop {
        // A header that was found has another name by now.
        let source = Source::gather(path, &include, &[], files)?;
        let named = source.texts().flat_map(|(_, text)| INCLUDE.captures_iter(text));
        let named = Vec::from_iter(named.map(|found| found[1].escape_ascii().to_string()));
        let has_one = |folder: &PathBuf| {
            named.iter().any(|name| files.read(&folder.join(name)).is_ok_and(|file| file.is_some()))
        };
        let Some(position) = others.iter().position(has_one) else { return Ok((source, include)) };
        let folder = others.remove(position);
        include.push(if folder.as_os_str().is_empty() { ".".into() } else { folder });
    }
}
