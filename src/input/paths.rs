//! The rules for names and paths under `results/`.

use std::path::{Component, Path, PathBuf};

use super::file_names::on_disk;

pub const RESULTS: &str = "results";
/// The project's own folder, for its snapshot and its lock.
pub const STATE: &str = ".graphrun";

/// Where a bundle keeps the files that are not in the project's folder.
pub const OUTSIDE: &str = "outside";

/// The folder that a target publishes.
pub fn results_of(target: &str) -> PathBuf {
    Path::new(RESULTS).join(target)
}

/// The path on disk of a file that a target publishes under this name.
pub fn published_path(target: &str, name: &str) -> PathBuf {
    results_of(target).join(on_disk(name))
}

/// The target that a path under `results/` belongs to, and the rest of the path.
pub fn owner(path: &Path) -> Option<(String, PathBuf)> {
    let path = graphrun_kernels::tidy_path(path);
    let mut parts = path.strip_prefix(RESULTS).ok()?.components();
    Some((parts.next()?.as_os_str().to_str()?.into(), parts.as_path().into()))
}

/// Normalises a relative path. Returns `None` unless it names something inside its base folder.
pub fn confined(path: &str) -> Option<String> {
    let tidy = graphrun_kernels::tidy_path(Path::new(path));
    let inside =
        matches!(tidy.components().next(), Some(Component::Normal(_))) && !path.contains('\0');
    inside.then(|| tidy.to_string_lossy().into_owned())
}

/// Where a bundle keeps a file: at the same path, or under `outside/` if the file is not in the
/// project.
pub fn in_bundle(path: &Path) -> PathBuf {
    let tidy = graphrun_kernels::tidy_path(path);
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
