//! Runs what `graphrun ship` has written, with any values of the variables.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use graphrun_tune::Value;
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::memory::ClMem;
use opencl3::program::Program as ClProgram;

use super::application::Registry;
use crate::backend::opencl::commands;
use crate::model::dispatcher::{Dispatcher, Function, ShippedProgram, VariableType};
use crate::model::language::Language;
use crate::model::program::Program;
use crate::model::source::Source;
use crate::model::steps::size;

/// A target's shipped variants, built for a registry's device. Threads may share it.
pub struct Shipped {
    context: Arc<Context>,
    /// A program that this device cannot build is `None`, and no variant that is offered uses it.
    programs: Vec<Option<ClProgram>>,
    functions: Vec<Function>,
}

impl Registry {
    /// Loads a folder that `graphrun ship` has written, or one `NAME.ship.json` in it. On a device
    /// that was tuned, nothing is compiled.
    ///
    /// # Errors
    /// If the file cannot be read, is for CUDA, or has no program that the device can build.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Shipped> {
        let shown = path.as_ref().display();
        let dispatcher = match &Dispatcher::files_at(path.as_ref())[..] {
            [file] => Dispatcher::read(file)?,
            [] => {
                bail!("{shown} holds no NAME{}; write one with `graphrun ship`", Dispatcher::ENDING)
            }
            [file, ..] => {
                bail!("{shown} holds several targets; name one, as in {}", file.display())
            }
        };
        let language = dispatcher.language;
        ensure!(
            language == Language::OpenCl,
            "{shown} is in {language}, and a registry builds OpenCL"
        );
        let mut tuned = dispatcher.for_device(&self.device);
        // A driver may crash on another's binary.
        let is_tuned = (&tuned.name, &tuned.driver) == (&self.device.name, &self.device.driver);
        let build = |shipped: &ShippedProgram| {
            let mut binaries = shipped.binaries.iter().filter(|_| is_tuned);
            let loaded = binaries.find_map(|binary| {
                ClProgram::create_and_build_from_binary(&self.context, &[&binary.0], "").ok()
            });
            loaded.map(Ok).unwrap_or_else(|| {
                let source = Source::of_text("shipped.cl", tuned.sources[shipped.source].0.clone());
                self.built(&Program::new(
                    source.into(),
                    shipped.options.clone(),
                    shipped.defines.clone().into_iter().collect(),
                ))
            })
        };
        let mut programs = Vec::from_iter(tuned.programs.iter().map(build));
        if programs.iter().all(Result::is_err) {
            programs.pop().transpose().with_context(|| format!("cannot build {shown}"))?;
        }
        tuned.keep_variants(|program| programs[program].is_ok());
        let programs = programs.into_iter().map(Result::ok).collect();
        Ok(Shipped { context: Arc::clone(&self.context), programs, functions: tuned.functions })
    }
}

impl Shipped {
    /// Enqueues the fastest variant that is known to be right for the `values`. The `buffers` are
    /// the inputs and outputs in the order of `args`. A variable that has one value in all tuned
    /// problems may be left out.
    ///
    /// # Errors
    /// If no variant is known to be right, or a buffer is too small; nothing is enqueued then. If the
    /// driver refuses a command.
    pub fn run(
        &self,
        queue: &CommandQueue,
        buffers: &[&dyn ClMem],
        values: &[(&str, Value)],
    ) -> Result<()> {
        let name = if let [only] = &self.functions[..] { &only.name } else { "" };
        self.run_function(name, queue, buffers, values)
    }

    /// Like [`Shipped::run`], for one problem type of a Tensile config, such as `Cijk_Ailk_Bljk_DB`.
    ///
    /// # Errors
    /// As for [`Shipped::run`], and if there is no such function.
    pub fn run_function(
        &self,
        name: &str,
        queue: &CommandQueue,
        buffers: &[&dyn ClMem],
        values: &[(&str, Value)],
    ) -> Result<()> {
        let function =
            self.functions.iter().find(|function| function.name == name).with_context(|| {
                let names = Vec::from_iter(self.functions.iter().map(|function| &*function.name));
                format!("give `run_function` one of the names {names:?}")
            })?;
        ensure!(
            buffers.len() == function.buffers.len(),
            "the buffers are {:?}, and {} were given",
            function.buffers,
            buffers.len()
        );
        let values = values.iter().map(|(name, value)| Ok((*name, typed(function, name, value)?)));
        let values = values.collect::<Result<Vec<_>>>()?;
        let given = |name: &str| {
            values.iter().find(|(known, _)| *known == name).map(|(_, value)| value.clone())
        };
        let is_shared = |name: &str, value: &&Value| {
            function.cases.iter().all(|case| case.when.get(name) == Some(value))
        };
        for case in &function.cases {
            let lookup = |name: &str| {
                let only_value =
                    || case.when.get(name).filter(|value| is_shared(name, value)).cloned();
                given(name).or_else(only_value).or_else(|| case.defaults.get(name)?.eval(&given))
            };
            let Some(commands) = case.choose(&lookup) else { continue };
            for (buffer, memory) in
                case.buffers.iter().zip(buffers).filter(|(buffer, _)| !buffer.is_image)
            {
                let (has, needs) =
                    (memory.size()?, size(&buffer.bytes, &lookup).unwrap_or(usize::MAX));
                ensure!(has >= needs, "`{}` has {has} bytes, and needs {needs}", buffer.name);
            }
            let handles =
                function.buffers.iter().zip(buffers).map(|(name, memory)| (&**name, memory.get()));
            return commands::enqueue(
                &self.context,
                queue,
                &self.programs,
                handles.collect(),
                &commands,
            );
        }
        let shown = Vec::from_iter(function.variables.keys().map(|name| match given(name) {
            Some(value) => format!("{name}={value}"),
            None => format!("{name} not given"),
        }));
        bail!(
            "no variant is known to be right for {}; `graphrun ship` prints what is covered",
            shown.join(", ")
        )
    }
}

/// A value in the type of its variable.
fn typed(function: &Function, name: &str, value: &Value) -> Result<Value> {
    let kind = function.variables.get(name).with_context(|| {
        format!(
            "there is no variable `{name}`; the variables are {:?}",
            Vec::from_iter(function.variables.keys())
        )
    })?;
    let (typed, kind) = match kind {
        VariableType::Integer => (value.as_i64().map(Value::Int), "a whole number"),
        VariableType::Real => (
            value.as_f64().filter(|number| number.is_finite()).map(Value::Float),
            "a finite number",
        ),
        VariableType::Text => (Some(value.to_string().as_str().into()), "text"),
    };
    typed.with_context(|| format!("`{name}` must be {kind}, and is {value}"))
}
