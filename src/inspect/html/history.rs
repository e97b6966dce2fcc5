//! A target's last runs for the page, with the texts from which it shows each step's diff.

use graphrun_cache::Series;
use indexmap::IndexSet;
use serde::Serialize;

use crate::action::command_line;
use crate::results::history::PastRun;

const MOST_RUNS: usize = 50;
/// The most bytes of source that one target's history adds to the page. The newest steps come first.
const MOST_TEXT: usize = 1 << 20;

#[derive(Default, Serialize)]
pub struct PageHistory {
    /// The runs, newest first.
    runs: Vec<PageRun>,
    fastest: Option<String>,
    texts: IndexSet<String>,
}

#[derive(Serialize)]
struct PageRun {
    id: String,
    time: String,
    commit: Option<String>,
    options: String,
    time_ms: Option<f64>,
    change: Option<f64>,
    /// Each changed file, with the positions of its text before and after if both are known.
    changed: Vec<(String, Option<[usize; 2]>)>,
}

impl PageHistory {
    pub fn of(series: &Series) -> Self {
        let runs = Vec::from_iter(PastRun::newest_first(series).take(MOST_RUNS + 1));
        let fastest = runs.first().and_then(|newest| newest.fastest_like(series)).map(|run| run.id);
        let (mut page, mut room) = (Self { fastest, ..Self::default() }, MOST_TEXT);
        for (at, run) in runs.iter().enumerate().take(MOST_RUNS) {
            let before = runs.get(at + 1);
            let mut text = |run: &PastRun, name: &String| {
                let bytes =
                    run.files.get(name).map_or(Some(Vec::new()), |file| series.file(file.copy?))?;
                let text = String::from_utf8(bytes).ok()?;
                if !page.texts.contains(&text) {
                    room = room.checked_sub(text.len())?;
                }
                Some(page.texts.insert_full(text).0)
            };
            let mut texts = |name: &String| Some([text(before?, name)?, text(run, name)?]);
            let changed = run.changed.iter().map(|name| (name.clone(), texts(name))).collect();
            page.runs.push(PageRun {
                id: run.id.clone(),
                time: run.time.clone(),
                commit: run.commit.clone(),
                options: command_line(&run.options),
                time_ms: run.time_ms(),
                change: before.and_then(|before| run.change_since(before)),
                changed,
            });
        }
        page
    }
}
