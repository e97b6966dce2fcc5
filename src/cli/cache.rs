//! `graphrun cache`.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use bytesize::ByteSize;
use graphrun_cache::{HistorySize, Store};
use serde_json::{Value, json};

use super::output::answer;
use crate::input::Exit;
use crate::recipe::tell;
use crate::results::{counted, table};

/// Inspects, checks or shrinks the store
#[derive(clap::Args)]
#[command(after_help = "Example:\n  graphrun cache gc --max-size 2GB")]
pub struct CacheArgs {
    #[command(subcommand)]
    action: CacheAction,
}

#[derive(clap::Subcommand)]
enum CacheAction {
    /// Counts the records and files in the store
    #[command(after_help = "Example:\n  graphrun cache stats --json")]
    Stats,
    /// Reads every stored file, and removes or rebuilds the damaged ones
    #[command(after_help = "Example:\n  graphrun cache verify")]
    Verify,
    /// Removes the least recently used results until the rest fit in a size
    #[command(after_help = "Example:\n  graphrun cache gc --max-size 2GB")]
    Gc {
        /// The size to shrink the store to, such as 500MB or 0 [default: GRAPHRUN_CACHE_MAX_SIZE, or 20GiB]
        #[arg(long, value_name = "SIZE")]
        max_size: Option<ByteSize>,

        /// Also drops the runs of the history that are older than this many days; 0 drops them all
        #[arg(long, value_name = "DAYS")]
        drop_history: Option<u16>,
    },
}

/// What a `cache` command found, as JSON and as text.
struct ActionOutput {
    ok: bool,
    json: Value,
    text: String,
}

impl CacheArgs {
    pub fn run(&self, json: bool) -> Result<Exit> {
        let store = Store::from_env(false)?;
        let ActionOutput { ok, json: mut object, text } = match self.action {
            CacheAction::Stats => stats(&store),
            CacheAction::Verify => verify(&store),
            CacheAction::Gc { max_size, drop_history } => collect(&store, max_size, drop_history),
        }?;
        store.take_warnings().iter().for_each(|warning| tell(format!("warning: {warning}")));
        object["ok"] = ok.into();
        answer(json, &object, text)?;
        Ok(if ok { Exit::Done } else { Exit::Failed })
    }
}

fn stats(store: &Store) -> Result<ActionOutput> {
    let (stats, folder) = (store.stats(), store.folder().display().to_string());
    let mut lines = vec![format!(
        "{folder}: {} and {}, {} of at most {}",
        counted(stats.records, "record"),
        counted(stats.blobs, "blob"),
        ByteSize(stats.bytes),
        ByteSize(stats.max_bytes)
    )];
    if !stats.kinds.is_empty() {
        let mut rows = vec![["kind", "records", "size", "hits"].map(String::from).to_vec()];
        rows.extend(stats.kinds.iter().map(|(name, kind)| {
            let size = ByteSize(kind.bytes).to_string();
            vec![name.clone(), kind.records.to_string(), size, kind.hits.to_string()]
        }));
        lines.push(table("  ", &rows));
    }
    lines.extend(store.shared_cache().map(|shared| format!("shared cache: {shared}")));
    let history = store.history().size();
    lines.extend((history.runs > 0).then(|| format!("history: {}", in_words(&history))));
    let mut json = serde_json::to_value(stats)?;
    json["history"] = json!(history);
    json["folder"] = folder.into();
    json["shared"] = json!(store.shared_cache());
    Ok(ActionOutput { ok: true, json, text: lines.join("\n") })
}

fn verify(store: &Store) -> Result<ActionOutput> {
    let verified = store.verify()?;
    let mut lines = Vec::from_iter(verified.damaged.iter().map(|damage| {
        let action = if damage.mended { "mended" } else { "it cannot be removed" };
        format!("{} {}; {action}", damage.file, damage.problem)
    }));
    let remaining = verified.damaged.iter().filter(|damage| !damage.mended).count();
    let outcome = match (verified.damaged.len(), remaining) {
        (0, _) => "no damage".into(),
        (found, 0) => format!("{} mended; lost work is redone when needed", counted(found, "file")),
        _ => format!("{} left, which no run will use", counted(remaining, "damaged file")),
    };
    let (records, blobs) = (counted(verified.records, "record"), counted(verified.blobs, "blob"));
    lines.push(format!("{records} and {blobs} are sound; {outcome}"));
    Ok(ActionOutput {
        ok: remaining == 0,
        json: serde_json::to_value(verified)?,
        text: lines.join("\n"),
    })
}

fn collect(
    store: &Store,
    max_size: Option<ByteSize>,
    history_days: Option<u16>,
) -> Result<ActionOutput> {
    let collected = store.collect(max_size.map(|size| size.as_u64()))?;
    let mut text = format!(
        "removed {} and {}, freeing {}; the store has {}",
        counted(collected.removed_records, "record"),
        counted(collected.removed_blobs, "blob"),
        ByteSize(collected.freed_bytes),
        ByteSize(collected.bytes)
    );
    if collected.bytes_in_use > 0 {
        text += &format!(", of which runs in progress use {}", ByteSize(collected.bytes_in_use));
    }
    let mut json = serde_json::to_value(collected)?;
    if let Some(days) = history_days {
        let dropped = store
            .history()
            .drop_before(SystemTime::now() - Duration::from_hours(24 * u64::from(days)))?;
        text += &format!("\ndropped {} from the history", in_words(&dropped));
        json["dropped_history"] = json!(dropped);
    }
    let history = store.history().size();
    if history.runs > 0 {
        text += &format!(
            "\nkept the history, which cannot be made again; --drop-history 0 would drop its {}",
            in_words(&history)
        );
    }
    json["history"] = json!(history);
    Ok(ActionOutput { ok: true, json, text })
}

fn in_words(&HistorySize { runs, bytes }: &HistorySize) -> String {
    format!("{} ({})", counted(runs, "run"), ByteSize(bytes))
}
