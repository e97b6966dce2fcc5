//! Chooses the dataset of a command.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

use super::meta::{Command, Reference};
use super::repository::{Entry, Repositories};
use super::value::Variables;
use crate::input::{refusal, suggestion};
use crate::recipe::Files;
use crate::results::at_most;

/// An error lists at most this many datasets to choose from.
const MOST_LISTED: usize = 20;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Description {
    tags: Vec<String>,
    dataset_files: Vec<String>,
    cm_properties: Value,
}

#[derive(Clone)]
pub struct Dataset {
    /// The dataset's entry, or `None` if the user named a plain file.
    pub entry: Option<Entry>,
    pub folder: PathBuf,
    /// The name of the chosen file among `files`. It is empty if the dataset has no files.
    pub file: String,
    pub files: Vec<String>,
    /// The values that the dataset gives to tokens such as `$#key#$`.
    pub tokens: Variables,
    /// The variables in the JSON file beside the chosen file, if the command has
    /// `add_dataset_file_to_env`.
    pub variables: Variables,
}

impl Dataset {
    /// Finds the dataset that `--dataset` names as a path or as `ENTRY[:FILE]`, or else the only
    /// one with the command's `dataset_tags`. A command without such tags has no dataset.
    pub fn choose(
        repositories: &Repositories,
        command: &Command,
        choice: Option<&str>,
    ) -> Result<Option<Self>> {
        let (files, tags) = (repositories.files, &command.dataset_tags);
        let mut dataset = match choice {
            None if tags.is_empty() => return Ok(None),
            Some(_) if tags.is_empty() => {
                return Err(refusal(
                    "--dataset: this command has no `dataset_tags`, and takes none",
                ));
            }
            Some(path) if files.content(Path::new(path))?.is_some() => {
                Self::of_file(Path::new(path))
            }
            Some(choice) => {
                let (name, file) = choice.split_once(':').unzip();
                let name = name.unwrap_or(choice);
                let Some(entry) = repositories.find(&Reference::new("dataset", name))? else {
                    let all = repositories.all("dataset")?;
                    return Err(refusal(format!(
                        "--dataset {choice}: there is no such file, and no such dataset {}{}",
                        repositories.searched(),
                        suggestion(name, all.iter().map(|entry| &*entry.name))
                            .replacen("; ", "\n", 1)
                    )));
                };
                Self::of_entry(files, entry, file, tags)?
            }
            None => Self::of_entry(files, only_match(repositories, tags)?, None, tags)?,
        };
        if command.add_dataset_file_to_env.0 && !dataset.file.is_empty() {
            let path = dataset.path().with_extension("json");
            if files.content(&path)?.is_some() {
                dataset.variables = files.document(&path)?.parse_json()?;
            }
        }
        Ok(Some(dataset))
    }

    /// The entries of the datasets that have all these tags.
    pub fn with_tags(repositories: &Repositories, tags: &[String]) -> Result<Vec<Entry>> {
        let files = repositories.files;
        // Candidates are read through a separate record, so that the provenance does not list the
        // rejected ones as inputs.
        let separate = files.with_new_record();
        let mut matches = Vec::new();
        for entry in repositories.all("dataset")? {
            let reader =
                if crate::input::paths::owner(&entry.folder).is_some() { files } else { &separate };
            if reader.content(&entry.manifest())?.is_some() {
                let description: Description = reader.document(&entry.manifest())?.parse_json()?;
                matches
                    .extend(tags.iter().all(|tag| description.tags.contains(tag)).then_some(entry));
            }
        }
        files.depend_on(&separate.seen());
        Ok(matches)
    }

    /// A value for `--dataset` that names a file of the first dataset with these tags.
    pub fn first_choice(repositories: &Repositories, tags: &[String]) -> Option<String> {
        let entry = Self::with_tags(repositories, tags)
            .ok()?
            .into_iter()
            .next()
            .filter(|_| !tags.is_empty())?;
        let description: Description =
            repositories.files.document(&entry.manifest()).ok()?.parse_json().ok()?;
        let file = description.dataset_files.first().map(|file| format!(":{file}"));
        Some(entry.name + &file.unwrap_or_default())
    }

    /// The path of the chosen file.
    pub fn path(&self) -> PathBuf {
        self.folder.join(&self.file)
    }

    /// The dataset's name in the results: `ENTRY`, `ENTRY:FILE`, or a plain file's name.
    pub fn label(&self) -> String {
        match &self.entry {
            Some(entry) if self.files.len() > 1 => format!("{}:{}", entry.name, self.file),
            Some(entry) => entry.name.clone(),
            None => self.file.clone(),
        }
    }

    fn of_file(path: &Path) -> Self {
        let file = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self {
            entry: None,
            folder: path.parent().unwrap_or(path).into(),
            files: vec![file.clone()],
            file,
            tokens: Variables::new(),
            variables: Variables::new(),
        }
    }

    fn of_entry(files: &Files, entry: Entry, file: Option<&str>, tags: &[String]) -> Result<Self> {
        let description: Description = files.document(&entry.manifest())?.parse_json()?;
        let (name, all) = (&entry.name, description.dataset_files);
        if let Some(tag) = tags.iter().find(|tag| !description.tags.contains(tag)) {
            return Err(refusal(format!(
                "the dataset {name} lacks the tag `{tag}`, which the command asks for; to use one of its files all the same, give --dataset its path"
            )));
        }
        let file = match (file, &all[..]) {
            (None, []) => String::new(),
            (None, [only]) => only.clone(),
            (Some(file), _) if all.iter().any(|known| known == file) => file.into(),
            _ => {
                let choices = all.iter().map(|file| format!("{name}:{file}"));
                return Err(refusal(format!(
                    "choose a file of the dataset {name}:{}",
                    listed(choices)
                )));
            }
        };
        let tokens = description.cm_properties["run_time"]["run_cmd_main"].as_object();
        Ok(Self {
            folder: entry.folder.clone(),
            entry: Some(entry),
            file,
            files: all,
            tokens: tokens.cloned().into_iter().flatten().collect(),
            variables: Variables::new(),
        })
    }
}

fn only_match(repositories: &Repositories, tags: &[String]) -> Result<Entry> {
    let mut matches = Dataset::with_tags(repositories, tags)?;
    let tags = tags.join(", ");
    match matches.len() {
        1 => Ok(matches.remove(0)),
        0 => Err(refusal(format!(
            "the command needs a dataset. Name a file with --dataset FILE; no dataset has the tags {tags} {}",
            repositories.searched()
        ))),
        _ => Err(refusal(format!(
            "several datasets have the tags {tags}; choose one:{}",
            listed(matches.into_iter().map(|entry| entry.name))
        ))),
    }
}

fn listed(choices: impl Iterator<Item = String>) -> String {
    let lines = choices.map(|choice| format!("\n  --dataset {choice}"));
    at_most(MOST_LISTED, lines, |more| format!("\n  and {more} more")).concat()
}
