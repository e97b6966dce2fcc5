//! `graphrun log`.

use anyhow::{Context, Result, bail, ensure};
use graphrun_cache::{Series, Store};
use serde_json::{Value, json};

use super::output::{answer, say_json};
use super::selection::published_target_names;
use super::subfolder::RelativeArgs;
use crate::action::command_line;
use crate::input::Exit;
use crate::input::paths::RESULTS;
use crate::inspect::published_targets;
use crate::inspect::trackers::Tracker;
use crate::make::history_of;
use crate::results::history::PastRun;
use crate::results::{Results, at_most, counted, figure, table};

const MOST_NAMED_FILES: usize = 3;

/// Lists the runs that have changed a target's answer, newest first
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  graphrun log results/blur\n  graphrun log --format bencher > times.json"
)]
pub struct LogArgs {
    /// The target, as in results/NAME; --format takes several [default: the only one, or all]
    #[arg(value_name = "TARGET")]
    targets: Vec<String>,

    /// Shows at most this many runs
    #[arg(short = 'n', long, value_name = "N", default_value_t = 100)]
    limit: usize,

    /// Prints today's times as the JSON that a benchmark tracker reads
    #[arg(long, value_name = "TRACKER", conflicts_with = "limit")]
    format: Option<Tracker>,
}

/// The results of the named targets, or of all that have some.
fn published(words: &[String]) -> Result<Vec<Results>> {
    if words.is_empty() {
        return Ok(published_targets()?
            .iter()
            .filter_map(|name| Results::published(name))
            .collect());
    }
    let read = |name: String| {
        Results::published(&name)
            .with_context(|| format!("{RESULTS}/{name} has no times; make it first"))
    };
    published_target_names(words)?.into_iter().map(read).collect()
}

/// The name and the runs of the target that the words name. The target may be gone, or failing.
pub fn history_of_one(words: &[String]) -> Result<(String, Series)> {
    let names = match words {
        [] => published(words)?.into_iter().map(|results| results.target).collect(),
        _ => published_target_names(words)?,
    };
    let [name] = &names[..] else {
        bail!("name one target, as in {RESULTS}/NAME; `graphrun list` shows them")
    };
    let series = history_of(name, &Store::from_env(true)?)?;
    ensure!(
        series.ids().len() > 0,
        "{RESULTS}/{name} has no history; `make` keeps one for each kernel and program"
    );
    Ok((name.clone(), series))
}

impl LogArgs {
    pub fn relative_args(&mut self) -> RelativeArgs<'_> {
        RelativeArgs { goals: &mut self.targets, paths: Vec::new() }
    }

    pub fn run(&self, json: bool) -> Result<Exit> {
        if let Some(tracker) = self.format {
            let results = published(&self.targets)?;
            ensure!(!results.is_empty(), "there are no times; run `graphrun make` first");
            return say_json(&tracker.render(&results)).map(|()| Exit::Done);
        }
        let (target, series) = history_of_one(&self.targets)?;
        let runs =
            Vec::from_iter(PastRun::newest_first(&series).take(self.limit.saturating_add(1)));
        let fastest = runs.first().and_then(|newest| newest.fastest_like(&series));
        let steps =
            runs.iter().enumerate().take(self.limit).map(|(at, run)| (run, runs.get(at + 1)));
        let (count, fastest_id) = (series.ids().len(), fastest.as_ref().map(|run| &run.id));

        let mut rows = vec![
            ["id", "time (UTC)", "commit", "ms", "change", "what changed"]
                .map(String::from)
                .to_vec(),
        ];
        rows.extend(
            steps.clone().map(|(run, before)| row(run, before, Some(&run.id) == fastest_id)),
        );
        let mut lines =
            vec![format!("{RESULTS}/{target}: {}", counted(count, "run")), table("  ", &rows)];
        lines.extend(
            (count > self.limit)
                .then(|| format!("  and {} older; -n shows more", count - self.limit)),
        );
        let is_mixed = runs.iter().any(|run| run.league() != runs[0].league());
        let among = if is_mixed { " of those like the newest" } else { "" };
        lines.extend(fastest.iter().filter(|_| count > 1).map(|run @ PastRun { id, .. }| {
            let time = run.time_ms().map(figure).unwrap_or_default();
            format!("the fastest{among} is {id}, at {time} ms; to get it back:\n  graphrun restore {RESULTS}/{target} --at {id} -o DIR")
        }));
        let runs = Vec::from_iter(steps.map(|(run, before)| entry(run, before)));
        answer(
            json,
            &json!({ "ok": true, "target": target, "count": count, "fastest": fastest_id, "runs": runs }),
            lines.join("\n"),
        )?;
        Ok(Exit::Done)
    }
}

fn entry(run: &PastRun, before: Option<&PastRun>) -> Value {
    let PastRun { id, time, commit, options, device, changed, winners, .. } = run;
    let change_percent = before.and_then(|before| run.change_since(before));
    json!({
        "id": id, "time": time, "commit": commit, "options": options, "device": device, "changed": changed,
        "time_ms": run.time_ms(), "change_percent": change_percent, "winners": winners,
    })
}

fn row(run: &PastRun, before: Option<&PastRun>, is_fastest: bool) -> Vec<String> {
    let mut what =
        at_most(MOST_NAMED_FILES, run.changed.iter().cloned(), |more| format!("{more} more"));
    if let Some(before) = before {
        what.extend(
            (run.device != before.device)
                .then(|| format!("now on {} {}", run.device.name, run.device.driver)),
        );
        what.extend((run.options != before.options).then(|| match run.options.is_empty() {
            true => "no options".into(),
            false => command_line(&run.options),
        }));
    }
    if before.is_some_and(|before| {
        before.league() != run.league()
            && before.is_checked() == run.is_checked()
            && before.device == run.device
    }) {
        what.push("other problems".into());
    }
    if what.is_empty() {
        what.push(if before.is_some() { "timed again" } else { "the first run" }.into());
    }
    let marks = [(is_fastest, " (fastest)"), (!run.is_checked(), " (not validated)")];
    vec![
        run.id.clone(),
        run.time.replace('T', " ").chars().take(16).collect(),
        run.commit.as_deref().unwrap_or("-").chars().take(7).collect(),
        run.time_ms().map_or("-".into(), figure),
        before
            .and_then(|before| run.change_since(before))
            .map_or("-".into(), |percent| format!("{percent:+.1}%")),
        what.join(", ")
            + &String::from_iter(
                marks.into_iter().filter_map(|(applies, mark)| applies.then_some(mark)),
            ),
    ]
}
