//! The rules for names and paths under `results/`.

use std::fs::Metadata;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use graphrun_kernels::tidy_path;

use super::file_names::{name_to_text, on_disk};

/// The names that a project's manifest may have. The first that exists counts.
pub const MANIFESTS: [&str; 2] = ["graphrun.toml", "graphrun.json"];
pub const RESULTS: &str = "results";
/// The project's own folder, for its snapshot and its lock.
pub const STATE: &str = ".graphrun";
/// Where the user's versions of published files are kept.
pub const SAVED: &str = "graphrun-saved";

/// Where a bundle keeps the files that are not in the project's folder.
pub const OUTSIDE: &str = "outside";

/// The most links that Linux follows in one path.
pub const MOST_LINKS: usize = 40;

/// Whether a file's owner may run it. No other part of its mode is stored.
pub fn is_executable(file: &Metadata) -> bool {
    file.permissions().mode() & 0o100 != 0
}

/// The path of the manifest in a folder, if there is one.
pub fn manifest_in(folder: &Path) -> Option<PathBuf> {
    MANIFESTS.into_iter().map(|name| folder.join(name)).find(|path| path.exists())
}

/// The folder that a target publishes.
pub fn results_of(target: &str) -> PathBuf {
    Path::new(RESULTS).join(target)
}

/// The path on disk of a file that a target publishes under this name.
pub fn published_path(target: &str, name: &str) -> PathBuf {
    results_of(target).join(on_disk(name))
}

/// The target that a path into `results/` belongs to, and the rest of the path.
pub fn owner(path: &Path) -> Option<(String, PathBuf)> {
    Destination::of(path).owner()
}

/// What follows `results/` in the path's plainest spelling, if the path leads there.
pub fn inside_results(path: &Path) -> Option<PathBuf> {
    if let Destination::Results(inside) = Destination::of(path) { Some(inside) } else { None }
}

/// Where a path leads. It may be absolute or pass through links, and its file need not exist yet.
pub enum Destination {
    /// To this path inside the project's `results/`.
    Results(PathBuf),
    /// To the absolute path `real`, when it is followed from the folder `project`.
    Elsewhere { project: PathBuf, real: PathBuf },
}

impl Destination {
    pub fn of(path: &Path) -> Self {
        if let Ok(inside) = path.strip_prefix(RESULTS)
            && tidy_path(path) == path
        {
            return Self::Results(inside.into());
        }
        let (project, mut links) = (std::env::current_dir().unwrap_or_default(), 0..MOST_LINKS);
        // `results` may itself be a link, even to a folder that holds the project.
        let results = follow(project.clone(), Path::new(RESULTS), None, &mut links);
        let results = if project.starts_with(&results) { project.join(RESULTS) } else { results };
        let real = follow(project.clone(), &on_disk(path), Some(&results), &mut links);
        match real.strip_prefix(&results) {
            Ok(inside) => Self::Results(name_to_text(inside).into()),
            Err(_) => Self::Elsewhere { project, real },
        }
    }

    pub fn owner(&self) -> Option<(String, PathBuf)> {
        let Self::Results(inside) = self else { return None };
        let mut parts = inside.components();
        Some((parts.next()?.as_os_str().to_str()?.into(), parts.as_path().into()))
    }

    /// The folders that may be other projects, since the path leads into a `results/` of theirs. That
    /// may be a link, so the path's spelling counts too.
    pub fn other_projects(&self, spelt: &Path) -> Vec<PathBuf> {
        let Self::Elsewhere { project, real } = self else { return Vec::new() };
        let spelt = tidy_path(&project.join(on_disk(spelt)));
        // A project may itself lie in another's results, as one that was fetched does.
        let is_other = |folder: &&Path| folder.ends_with(RESULTS) && !project.starts_with(folder);
        let results = spelt.ancestors().chain(real.ancestors()).filter(is_other);
        let others = results.filter_map(Path::parent).filter(|other| other != project);
        others.map(|other| other.strip_prefix(project).unwrap_or(other).into()).collect()
    }
}

/// Walks a path from the folder `here`, and follows each link that is not inside `end`. Unlike
/// `canonicalize`, this works for a file that is still to be made.
fn follow(mut here: PathBuf, path: &Path, end: Option<&Path>, links: &mut Range<usize>) -> PathBuf {
    for part in path.components() {
        let next = tidy_path(&here.join(part));
        let may_follow = end.is_none_or(|end| !next.starts_with(end));
        here = match may_follow.then(|| next.read_link().ok()).flatten() {
            Some(target) if links.next().is_some() => follow(here, &target, end, links),
            _ => next,
        };
    }
    here
}

/// Tidies a path, but keeps its `..` if one of them leaves a linked folder. Cutting that one out
/// would name another file.
pub fn tidy(path: &Path) -> PathBuf {
    let is_link = |folder: &Path| on_disk(tidy_path(folder)).is_symlink();
    let leaves_link = |start: &Path| start.ends_with("..") && start.parent().is_some_and(is_link);
    if path.ancestors().any(leaves_link) { without_dots(path) } else { tidy_path(path) }
}

/// Turns a path that was written in a manifest in `folder` into one that starts at the project. A
/// project has one `results/`, which every manifest calls by that name.
pub fn from_folder(folder: &Path, written: &Path) -> PathBuf {
    if folder == Path::new("") || tidy_path(written).starts_with(RESULTS) {
        return written.into();
    }
    Some(tidy(&folder.join(written))).filter(|path| path != Path::new("")).unwrap_or(".".into())
}

/// The path without any `.`, but with each `..`.
pub fn without_dots(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

/// Normalises a relative path. Returns `None` unless it names something inside its base folder.
pub fn confined(path: &str) -> Option<String> {
    let tidy = tidy_path(Path::new(path));
    let inside =
        matches!(tidy.components().next(), Some(Component::Normal(_))) && !path.contains('\0');
    inside.then(|| tidy.to_string_lossy().into_owned())
}

/// Where a bundle keeps a file: at the same path, or under `outside/` if the file is not in the
/// project. A bundle has no links, so a path that [`tidy`] could not shorten is kept there too.
pub fn in_bundle(path: &Path) -> PathBuf {
    let tidy = tidy_path(path);
    if tidy != without_dots(path) {
        let escaped = name_to_text(without_dots(path)).replace("..", "%2E%2E");
        return on_disk(format!("{OUTSIDE}/linked/{}", escaped.trim_start_matches('/')));
    }
    let rest =
        PathBuf::from_iter(tidy.components().filter(|part| matches!(part, Component::Normal(_))));
    match tidy.components().filter(|part| *part == Component::ParentDir).count() {
        _ if tidy.is_absolute() => Path::new(OUTSIDE).join("root").join(rest),
        0 => tidy,
        levels => Path::new(OUTSIDE).join(format!("up-{levels}")).join(rest),
    }
}

/// The original path of a file that a bundle keeps under `outside/`.
pub fn before_bundling(path: &Path) -> Option<PathBuf> {
    let mut parts = path.strip_prefix(OUTSIDE).ok()?.iter();
    let start = match parts.next()?.to_str()? {
        "root" => "/".into(),
        up => "../".repeat(up.strip_prefix("up-")?.parse::<u8>().ok()?.into()),
    };
    Some(Path::new(&start).join(parts.as_path()))
}

/// Checks that a target may have this name. The error says why it may not.
pub fn check_target_name(name: &str) -> Result<(), String> {
    let odd = |c: char| c.is_control() || matches!(c, '/' | '\\');
    if name.is_empty()
        || name.len() > 200
        || name.starts_with('.')
        || name.contains(odd)
        || name == "report.html"
    {
        return Err(format!(
            "{name:?} cannot name a folder of its own under results/; use letters, digits, `-` and `_`"
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_confined_path_cannot_leave_its_folder() {
        assert_eq!(confined("./a/../b/c.txt").as_deref(), Some("b/c.txt"));
        for path in ["", ".", "..", "../a", "a/../../b", "/a", "a/.."] {
            assert_eq!(confined(path), None, "{path}");
        }
    }

    #[test]
    fn a_path_under_results_has_an_owner_however_it_is_spelt() {
        assert_eq!(owner(Path::new("./x/../results/a/b/c")), Some(("a".into(), "b/c".into())));
        assert_eq!(owner(Path::new("resultsx/a")), None);
    }
}
