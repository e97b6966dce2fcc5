//! Works out the command that runs a program's problem on the library, for when the program cannot run.

use super::variables::{self, GEMM, PLANES, TENSOR};
use crate::frontend::ck::format::{Dataset, Repositories};
use crate::frontend::ck::program::CkProgram;
use crate::input::{Choices, CkOptions, OperationName, shell_line};

/// These stand in for what neither the manifest nor a dataset gives.
const SOME_SIZE: &str = "1024";
const SOME_PICTURE: &str = "photo.jpg";

impl CkProgram {
    /// The operation that the program seems to be.
    fn likely_operation(&self) -> Option<OperationName> {
        let text = format!("{} {}", self.entry.name, self.raw).to_lowercase();
        let has = |variable: &str| text.contains(&variable.to_lowercase());
        if has(GEMM[0]) {
            Some(OperationName::Gemm)
        } else if has("softmax") && (has(PLANES[2]) || has(TENSOR[0]) || has(TENSOR[1])) {
            Some(OperationName::Softmax)
        } else {
            has("dilate").then_some(OperationName::Dilate)
        }
    }

    /// A sentence that ends in the whole command. `file` is the program's manifest, as the user named it.
    pub fn advice_to_use_library(&self, repositories: &Repositories, file: &str) -> Option<String> {
        let operation = self.likely_operation()?;
        let needs_picture = operation == OperationName::Dilate;
        let (name, command) = self.meta.run_cmds.iter().find(|(name, command)| {
            self.command_name().is_none_or(|chosen| chosen == *name)
                && !(needs_picture && command.dataset_tags.is_empty())
        })?;
        let choose = |choice: Option<&str>| Dataset::choose(repositories, command, choice).ok();
        let mut choice = self.choices.ck.dataset.clone();
        if choose(choice.as_deref()).is_none() {
            choice = Dataset::first_choice(repositories, &command.dataset_tags);
        }
        let dataset = choose(choice.as_deref()).flatten();
        let mut examples = Vec::new();
        if needs_picture && dataset.is_none() {
            choice = Some(SOME_PICTURE.into());
            examples.push(format!(", with your picture in place of {SOME_PICTURE}"));
        }

        let (read, needed) = variables::of(self, operation);
        let mut set = self.choices.set.to_vec();
        set.retain(|(name, _)| read.contains(&name.as_str()));
        let known = self.variables(&self.choices.set, Some(command), dataset.as_ref());
        for name in needed.iter().filter(|name| !known.contains_key(**name)) {
            set.push(((*name).into(), SOME_SIZE.into()));
            examples.push(format!(", with the {name} of your choice"));
        }
        let command = (self.meta.run_cmds.len() > 1).then(|| name.clone());
        let ck =
            CkOptions { command, dataset: choice, with: Some(operation), ..CkOptions::default() };
        let device = self.choices.device.clone();
        let choices = Choices { set: set.into(), device, ck, ..Choices::default() };
        Some(format!(
            "the program cannot run here, but graphrun's own {operation} can take its place{}:\n  {}",
            examples.concat(),
            shell_line(&choices.make_command(file))?
        ))
    }
}
