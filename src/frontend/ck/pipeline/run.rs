//! Runs a program, with the pre-processing and post-processing that its manifest asks for.

use anyhow::{Context as _, Result};
use graphrun_cache::Digest;
use graphrun_graph::Kind;
use graphrun_kernels::worker::Samples;
use graphrun_kernels::{Device, Language};
use serde_json::{Map, Value};

use super::environment::Environment;
use super::state::Pipeline;
use super::timing::{Clock, Sampling, TIMER, TimedStage, timers};
use crate::frontend::ck::format::{
    Mark, PostProcessing, Script, positive, quoted, text, value_word,
};
use crate::frontend::ck::program::{REPEAT, THRESHOLD};
use crate::input::paths::confined;
use crate::input::refusal;
use crate::recipe::Listing;
use crate::targets::program::timed::Sampled;

/// The seconds that one run may take unless the user says otherwise.
const TIMEOUT: f64 = 3600.0;
/// `--calibrate` raises the count until a run takes this long.
const CALIBRATED_SECONDS: f64 = 1.0;
/// Programs read the count into an `int`.
const MOST_REPEATS: f64 = 1e9;

/// What one execution of the program gave.
#[derive(Clone)]
pub struct Execution<'a> {
    pub device: Option<&'a Device>,
    /// Tells this execution from any other of the same node.
    pub identity: Digest,
    /// The last run's time by the wall clock.
    pub seconds: f64,
    pub times: Times,
    /// The files that the last run wrote, before any post-processing.
    pub written: Listing,
    pub status: i32,
    pub printed: String,
    /// The values in the timer file, and those that the hooks reported.
    pub characteristics: Map<String, Value>,
    /// The path of the hook that defines `ck_check_output`, which replaces graphrun's comparison.
    pub checker: Option<String>,
}

/// The samples of an execution, and how they were taken.
#[derive(Clone)]
pub struct Times {
    pub node: Digest,
    pub timed: TimedStage,
    pub sampled: Sampled,
    pub clock: Clock,
}

/// What a pre-processing hook adds to the command.
#[derive(Default)]
struct Additions {
    before: String,
    post_command: String,
}

fn lines<'a>(list: &'a [String], single: &'a String) -> impl Iterator<Item = &'a String> {
    list.iter().chain([single]).filter(|line| !line.trim().is_empty())
}

impl<'a> Pipeline<'a> {
    /// Runs and times the program. Under `--calibrate`, the outputs come from a run with the usual
    /// count, so that the usual reference applies, and the times from runs with a raised count.
    pub fn run(&mut self, sampling: &Sampling) -> Result<Execution<'a>> {
        let once = &Sampling { repeats: Some(1), ..Sampling::default() };
        // A verification compares no times.
        if self.cx.run.winners.is_some() {
            return self.run_with(once);
        } else if !self.program.choices.ck.calibrate {
            return self.run_with(sampling);
        }
        let unrun = self.clone();
        let mut count = positive(self.variables.get(REPEAT)).ok_or_else(|| {
            refusal(format!("--calibrate raises {REPEAT}, and the program has no such variable"))
        })?;
        let with_count = |count: f64, sampling| {
            let mut raised = unrun.clone();
            raised.variables.insert(REPEAT.into(), (count as u64).into());
            raised.run_with(sampling)
        };
        let run = self.run_with(once)?;
        let mut seconds = run.seconds;
        // Powers of two keep the counts, and so the nodes, the same from one sweep to the next.
        while seconds < CALIBRATED_SECONDS && count < MOST_REPEATS {
            count *= (CALIBRATED_SECONDS / seconds).log2().ceil().clamp(1.0, 6.0).exp2();
            count = count.min(MOST_REPEATS);
            seconds = with_count(count, once)?.seconds;
        }
        // The outputs of those runs belong to another count.
        let mut times = with_count(count, sampling)?.times;
        times.timed.checked.clear();
        times.sampled.outputs.clear();
        Ok(Execution { times, ..run })
    }

    fn run_with(&mut self, sampling: &Sampling) -> Result<Execution<'a>> {
        self.add_providers(false)?;
        let device = self.device()?;
        if let Some((path, dataset)) = self.dataset_path()?.zip(self.invocation.dataset.as_ref()) {
            self.variables.insert("CK_DATASET_PATH".into(), path.into());
            self.variables.insert("CK_DATASET_FILENAME".into(), dataset.file.as_str().into());
        }
        let additions = self.preprocess()?;
        let mut run = self.execute(device, &additions.before, sampling)?;
        self.postprocess(&additions.post_command, &mut run)?;
        let Times { sampled, clock, timed, .. } = &mut run.times;
        if let Some(seconds) =
            positive(run.characteristics.get(TIMER)).filter(|_| *clock == Clock::Wall)
        {
            sampled.wall_ms = Some(run.seconds * 1e3);
            sampled.samples =
                Samples { times_ms: vec![seconds * 1e3 / timed.count], ..Samples::default() };
            *clock = Clock::PostProcessing;
        }
        Ok(run)
    }

    /// Returns the OpenCL device if the program may use one, and sets the run variables that hold
    /// its indices.
    fn device(&mut self) -> Result<Option<&'a Device>> {
        let needed = &*self.invocation.command.run_time.need_compute_device;
        let mut queries = self.dependencies.iter().map(|each| &each.dependency.query);
        let links_opencl = queries.any(|query| query.sufficient_tags().contains(&"opencl"));
        let opens_device = needed == "opencl" || links_opencl;
        let device =
            if opens_device { Some(self.cx.pool(Language::OpenCl)?.device()) } else { None };
        let indices =
            device.map(|device| device.position).or((!needed.is_empty()).then_some([0, 0]));
        for (name, index) in ["CK_COMPUTE_PLATFORM_ID", "CK_COMPUTE_DEVICE_ID"]
            .into_iter()
            .zip(indices.into_iter().flatten())
        {
            self.variables.entry(name.into()).or_insert(index.into());
        }
        Ok(device)
    }

    /// The variables of the dependencies and of the run, except the one that `without` names.
    fn run_environment(&mut self, without: Option<&str>) -> Result<Environment> {
        let mut environment = self.environment(false)?;
        for (name, value) in self.variables.iter().filter(|(name, _)| Some(&***name) != without) {
            // The shell may expand a manifest's value, but not one that the user has given.
            let assignment = (name.clone(), text(value));
            let is_literal =
                self.invocation.set.contains(&assignment) || name == "CK_DATASET_FILENAME";
            let word = if is_literal { quoted } else { value_word };
            environment.set_word(name, word(&assignment.1))?;
        }
        Ok(environment)
    }

    /// Expands a pre-processing or post-processing command, in which `$<<NAME>>$` is replaced by
    /// the run variable's value.
    fn expand_with_variables(&mut self, template: &str) -> Result<String> {
        let variables = self.variables.clone();
        self.expand_with(template, |mark| match mark {
            Mark::Variable(name) => variables.get(name).map(text),
            Mark::Token(_) => None,
        })
    }

    fn preprocess(&mut self) -> Result<Additions> {
        let (meta, run_time) = (&self.program.meta, &self.invocation.command.run_time);
        let mut additions = Additions::default();
        if run_time.pre_process_via_ck != Script::default() {
            let script = self.script_path(&run_time.pre_process_via_ck, "preprocess")?;
            let answer = self.call(Kind::Post, &script, "ck_preprocess", &[])?;
            let said = |key| answer.result[key].as_str().unwrap_or_default().to_owned();
            additions =
                Additions { before: said("bat"), post_command: said("extra_post_process_cmd") };
            self.variables
                .extend(answer.env.clone().into_iter().chain(answer.variables("new_env")));
        }
        let commands = lines(&meta.pre_process_cmds, &meta.pre_process_cmd)
            .chain(lines(&run_time.pre_process_cmds, &run_time.pre_process_cmd));
        for (index, template) in commands.enumerate() {
            let (line, environment) =
                (self.expand_with_variables(template)?, self.run_environment(None)?);
            let name = format!("pre-processing command {}", index + 1);
            self.run_stage(Kind::Post, &name, &environment, line)?;
        }
        Ok(additions)
    }

    /// The name of the file to which the program writes its timers. It is empty if there is none.
    fn timer_file(&self) -> String {
        let named = &self.invocation.command.run_time.fine_grain_timer_file;
        let renamed = self.variables.get("XOPENME_TIME_FILE").filter(|_| !named.is_empty());
        renamed.map_or(named.clone(), text)
    }

    /// Whether the program cannot be reading the tolerance variable. If so, the variable stays out
    /// of the run's key, and a new tolerance does not repeat the timing. `before` holds the lines
    /// that a hook has put before the command.
    fn ignores_threshold(&self, before: &str) -> Result<bool> {
        let line = &self.invocation.command.run_time.run_cmd_main;
        let starts_others =
            ["&&", "& ", ";", "|", "\n", "`", "$("].iter().any(|part| line.trim().contains(part));
        let is_binary_alone = line.trim_start().starts_with("$#BIN_FILE#$") && !starts_others;
        let is_named = line.contains(THRESHOLD) || before.contains(THRESHOLD);
        let used_in_value = self.variables.values().any(|value| text(value).contains(THRESHOLD));
        let mut providers = self.dependencies.iter().map(|each| &each.provider);
        let has_libraries = providers.any(|each| each.folder.is_some() && each.sources.is_empty());
        let is_plain = is_binary_alone && !is_named && !used_in_value && !has_libraries;
        let Some(binary) = self.program.meta.binary().filter(|_| is_plain) else {
            return Ok(false);
        };
        let bytes = self.read(&binary)?.unwrap_or_default();
        let is_mentioned = bytes.windows(THRESHOLD.len()).any(|part| part == THRESHOLD.as_bytes());
        Ok(bytes.starts_with(b"\x7fELF") && !is_mentioned)
    }

    fn execute(
        &mut self,
        device: Option<&'a Device>,
        before: &str,
        sampling: &Sampling,
    ) -> Result<Execution<'a>> {
        let (command, place) = (self.invocation.command, self.invocation.place.at("run_time"));
        let run_time = &command.run_time;
        if run_time.run_cmd_main.trim().is_empty() {
            return Err(place.error("this command has no `run_cmd_main`"));
        }
        for name in run_time.run_output_files.iter().chain([&self.timer_file()]) {
            self.tree.files.remove(&self.locate(name));
        }
        for name in &run_time.run_make_directories {
            let cause = format!("{name} is outside the program's repository");
            let outside = || place.at("run_make_directories").error(cause);
            self.tree.folders.insert(confined(&self.locate(name)).ok_or_else(outside)?);
        }
        let mut line = self.expand(run_time.run_cmd_main.trim())?;
        let environment =
            self.run_environment(self.ignores_threshold(before)?.then_some(THRESHOLD))?;
        let (out, err) = (&run_time.run_cmd_out1, &run_time.run_cmd_out2);
        if !out.is_empty() {
            line += &format!(" > {}", quoted(out));
        }
        if !err.is_empty() {
            line += &if err == out { " 2>&1".into() } else { format!(" 2> {}", quoted(err)) };
        }
        let (name, lines) =
            (format!("command {}", self.invocation.name), format!("{before}\n{line}"));
        let mut stage = self.stage(Kind::Run, &name, &environment, lines.trim_start().into())?;
        stage.action.limit = Some(self.program.choices.ck.timeout.unwrap_or(TIMEOUT));
        stage.any_status = command.ignore_return_code.0;
        stage.logs = [out, err].into_iter().filter(|name| !name.is_empty()).cloned().collect();
        let count = positive(self.variables.get(REPEAT)).unwrap_or(1.0);
        let checked = self.checked_files().iter().filter_map(|name| confined(&self.locate(name)));
        let timed =
            TimedStage::new(stage, self.locate(&self.timer_file()), checked.collect(), count);
        let (node, done) = timed.demand(self.cx, device, sampling)?;
        let clock = if done.is_self_timed { Clock::Program } else { Clock::Wall };
        let run = Execution {
            times: Times { node, timed, sampled: done.sampled.clone(), clock },
            written: done.changes.written.clone(),
            device,
            identity: Digest::of_value(&(node, done.seconds)),
            seconds: done.seconds,
            status: done.status,
            printed: done.log.clone(),
            characteristics: Map::new(),
            checker: None,
        };
        self.advance(&[(node, done)]);
        Ok(run)
    }

    fn postprocess(&mut self, extra: &String, run: &mut Execution) -> Result<()> {
        let run_time = &self.invocation.command.run_time;
        let (imported, own_hook) = match &run_time.post_process_via_ck {
            Some(PostProcessing::Script(script)) if *script != Script::default() => {
                (true, Some(script))
            }
            Some(PostProcessing::Imported(flag)) => (flag == "yes", None),
            _ => (false, None),
        };
        let mut hooks = Vec::new();
        let commands = lines(&run_time.post_process_cmds, &run_time.post_process_cmd)
            .map(|line| (line, imported));
        for (index, (template, imported)) in
            lines(&[], extra).map(|line| (line, false)).chain(commands).enumerate()
        {
            let line = self.expand_with_variables(template)?;
            match shlex::split(&line).as_deref() {
                Some([python, script, ..]) if imported && python.starts_with("python") && script.ends_with(".py") => {
                    hooks.push(script.clone());
                }
                _ if imported => self.cx.warn(format!("`{template}` is skipped, as in CK: with post_process_via_ck, only `python X.py` counts")),
                _ => {
                    let name = format!("post-processing command {}", index + 1);
                    self.run_stage(Kind::Post, &name, &Environment::default(), line)?;
                }
            }
        }
        hooks.extend(own_hook.map(|script| self.script_path(script, "postprocess")).transpose()?);
        for script in hooks {
            let answer = self.call(Kind::Post, &script, "ck_postprocess", &[])?;
            run.characteristics.extend(answer.variables("characteristics"));
            run.checker = answer.checks.then_some(script).or(run.checker.take());
        }
        let name = self.timer_file();
        if !name.is_empty() {
            let place = self.invocation.place.at("run_time").at("fine_grain_timer_file").line();
            let unwritten = || {
                format!(
                    "the program, which ended with status {}, wrote no timer file {name} ({place})",
                    run.status
                )
            };
            let bytes = self.read(&name)?.with_context(unwritten)?;
            let timers = timers(&bytes)
                .with_context(|| format!("the timer file {name} ({place}) is not a JSON object"))?;
            run.characteristics.extend(timers);
        }
        Ok(())
    }
}
