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

use std::path::Path;

use anyhow::{Context, Result, ensure};
pub use model::{Constant, ConstantKind, Formal, Passed, Prototype};

use super::files::SourceFiles;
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
            _ => (
                c::read(Source::gather(path, &[], &[], files)?, language)?,
                if language == Language::Cuda { "__global__" } else { "__kernel" },
            ),
        };
        ensure!(
            !kernels.is_empty(),
            "it defines no {sign} function, or only under a condition that is false"
        );
        Ok((language, kernels))
    }
}
