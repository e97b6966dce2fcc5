//! Writes an operation's answer to the files that the program declares.

use anyhow::Result;
use graphrun_kernels::Element;

use crate::frontend::ck::format::text;
use crate::frontend::ck::program::CkProgram;
use crate::input::{Array, Format, OperationName, paths};

/// NNTest's programs write the bytes of their answer to the file that this variable names.
const RAW_FILE: &str = "CK_OUT_RAW_DATA";
/// Of a longer answer, NNTest keeps this many evenly spaced numbers in its JSON file and its references.
const NNTEST_NUMBERS: usize = 100_000;

/// What a declared file holds.
#[derive(Clone, Copy)]
pub enum Content {
    Log,
    Bytes,
    /// A JSON list of at most this many numbers.
    Numbers(usize),
    Picture,
}

/// The name under which a file of the program's is published.
pub fn published_name(path: &str) -> Option<String> {
    paths::confined(path.rsplit('/').next()?).filter(|name| !name.contains(['$', '*']))
}

/// The output files that the chosen command declares, apart from its timer file. A file has no content
/// if only the program knows its format.
pub fn declared(program: &CkProgram, with: OperationName) -> Vec<(String, Option<Content>)> {
    let Some(command) = program.command_name().map(|name| &program.meta.run_cmds[name]) else {
        return Vec::new();
    };
    let variables = program.variables(&program.choices.set, Some(command), None);
    let (run, raw) = (&command.run_time, variables.get(RAW_FILE).map(text));
    let content = |path: &String| match path.rsplit('.').next()? {
        _ if *path == run.run_cmd_out1 || *path == run.run_cmd_out2 => Some(Content::Log),
        _ if raw.as_deref() == Some(path) => Some(Content::Bytes),
        "bin" | "raw" => Some(Content::Bytes),
        "json" => Some(Content::Numbers(if raw.is_some() { NNTEST_NUMBERS } else { usize::MAX })),
        "png" if with == OperationName::Dilate => Some(Content::Picture),
        _ => None,
    };
    let checked =
        run.run_correctness_output_files.iter().chain(&program.meta.run_correctness_output_files);
    let paths = indexmap::IndexSet::<_>::from_iter(run.run_output_files.iter().chain(checked));
    let paths = paths.into_iter().filter(|path| **path != run.fine_grain_timer_file);
    let named = |path: &String| match published_name(path) {
        Some(name) => (name, content(path)),
        None => (path.clone(), None),
    };
    paths.map(named).collect()
}

impl Content {
    /// `answer` is the operation's own output file, and `note` says what ran.
    pub fn of(self, answer: &[u8], note: &str) -> Result<Vec<u8>> {
        let array = || Array::decode(answer.to_vec());
        match self {
            Self::Log => Ok(format!("{note}\n").into()),
            Self::Bytes => Ok(array()?.bytes),
            Self::Picture => array()?.encode(Format::Png),
            Self::Numbers(most) => {
                let Array { element, bytes, .. } = array()?;
                let element = element.as_number().unwrap_or(Element::U8);
                let count = bytes.len() / element.size();
                // The positions are summed as NNTest sums them, so that the same numbers are picked.
                let step = (count as f64 / most as f64).max(1.0);
                let positions = std::iter::successors(Some(0.0), |at| Some(at + step));
                let positions = positions.take_while(|at| *at < count as f64);
                let numbers = Vec::from_iter(positions.map(|at| element.get(&bytes, at as usize)));
                Ok((serde_json::to_string_pretty(&numbers)? + "\n").into())
            }
        }
    }
}
