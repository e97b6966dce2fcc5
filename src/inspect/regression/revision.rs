//! Makes a git revision of the project in a scratch folder. Nothing in the user's checkout or
//! repository is written to.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use graphrun_cache::Store;

use crate::input::options;
use crate::input::paths::{RESULTS, STATE, results_of};
use crate::make::MakeRequest;
use crate::results::Results;

/// The mode with which git lists a submodule.
const SUBMODULE: &[u8] = b"160000 ";

/// Returns the results of the request's targets as they are at a revision.
pub fn results_at(revision: &str, request: &MakeRequest) -> Result<Vec<Results>> {
    let here = std::env::current_dir()?.canonicalize()?;
    let top = git(&here, None, &["rev-parse", "--show-toplevel"])
        .context("--against needs a git repository")?;
    let top = path_of(top.trim_ascii_end()).canonicalize()?;
    let commit = git(
        &top,
        None,
        &["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")],
    )
    .with_context(|| {
        format!("git knows no revision `{revision}`; a shallow clone may have to fetch it first")
    })?;
    let store = Store::from_env(request.offline)?;
    let scratch = store.scratch()?;
    let copy = scratch.path().join("copy");
    check_out(
        &top,
        str::from_utf8(commit.trim_ascii_end())?,
        &copy,
        &scratch.path().join("index"),
    )?;
    let (project, origin) = (copy.join(here.strip_prefix(&top)?), request.goals.origin()?);
    ensure!(
        project.join(&origin).exists(),
        "{revision} has no {}, so there is nothing to compare with",
        origin.display()
    );
    link_untracked(&top, &copy, &[here.join(RESULTS), here.join(STATE), store.folder().into()])?;
    // Results that were committed may be stale, or from another machine.
    let _ = fs::remove_dir_all(project.join(RESULTS));

    make_in(&project, request, &store)?;
    let published = project.join(RESULTS);
    if published.is_dir() { Results::all_in(&published) } else { Ok(Vec::new()) }
}

fn git(folder: &Path, index: Option<&Path>, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
    let mut git = Command::new("git");
    git.current_dir(folder)
        .args(["-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"])
        .args(arguments);
    git.envs(index.map(|index| ("GIT_INDEX_FILE", index))).env("GIT_OPTIONAL_LOCKS", "0");
    let output = git.stdin(Stdio::null()).output().context("cannot run git")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(output.stderr.trim_ascii()));
    Ok(output.stdout)
}

fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Writes a commit's files, with those of the submodules that the checkout has.
fn check_out(repository: &Path, commit: &str, to: &Path, index: &Path) -> Result<()> {
    let _ = fs::remove_file(index);
    git(repository, Some(index), &["read-tree", commit])?;
    let mut prefix = to.join("").into_os_string();
    prefix = [OsStr::new("--prefix="), &prefix].into_iter().collect();
    git(
        repository,
        Some(index),
        &["checkout-index".as_ref(), "--all".as_ref(), prefix.as_os_str()],
    )?;
    for entry in
        git(repository, Some(index), &["ls-files", "--stage", "-z"])?.split(|byte| *byte == 0)
    {
        let Some(rest) = entry.strip_prefix(SUBMODULE) else { continue };
        let mut parts = rest.splitn(2, |byte| *byte == b'\t');
        let Some((commit, path)) = parts.next().zip(parts.next().map(path_of)) else { continue };
        let commit = str::from_utf8(commit)?.split(' ').next().unwrap_or_default();
        if repository.join(path).join(".git").exists() {
            check_out(&repository.join(path), commit, &to.join(path), index).with_context(
                || format!("cannot check out the submodule {}; fetch its history", path.display()),
            )?;
        }
    }
    Ok(())
}

/// Lets the copy see the files that git does not track, such as large inputs, apart from `left_out`.
fn link_untracked(top: &Path, copy: &Path, left_out: &[PathBuf]) -> Result<()> {
    let listed = git(top, None, &["ls-files", "--others", "--directory", "-z"])?;
    for path in listed.split(|byte| *byte == 0).filter(|path| !path.is_empty()).map(path_of) {
        let (real, link) = (top.join(path), PathBuf::from_iter(copy.join(path).components()));
        let is_left_out =
            left_out.iter().any(|other| other.starts_with(&real) || real.starts_with(other));
        if !is_left_out
            && link.symlink_metadata().is_err()
            && link.parent().is_some_and(|folder| fs::create_dir_all(folder).is_ok())
        {
            symlink(PathBuf::from_iter(real.components()), link)?;
        }
    }
    Ok(())
}

/// Runs `make` in the copy. Targets may fail there, since the change may be what mends them.
fn make_in(
    project: &Path,
    MakeRequest { goals, choices, .. }: &MakeRequest,
    store: &Store,
) -> Result<()> {
    const SHARED: &str = "GRAPHRUN_SHARED_CACHE";
    let mut make = Command::new(std::env::current_exe()?);
    make.current_dir(project).env("GRAPHRUN_CACHE", store.folder());
    make.envs(
        std::env::var_os(SHARED)
            .and_then(|shared| Some((SHARED, Path::new(&shared).canonicalize().ok()?))),
    );
    make.args(["make", "--keep-going", "--quiet", "--no-history"]).args(options(choices));
    for pack in &choices.pack {
        make.arg("--pack").arg(std::path::absolute(pack)?);
    }
    make.arg("--").args(&goals.file).args(goals.targets.iter().map(|name| results_of(name)));
    graphrun_kernels::end_with_parent(make.stdin(Stdio::null()).stdout(Stdio::null()));
    let output = make.stderr(Stdio::piped()).output()?;
    let said = String::from_utf8_lossy(output.stderr.trim_ascii());
    ensure!(
        matches!(output.status.code(), Some(0 | 1)) || project.join(RESULTS).exists(),
        "the revision cannot be made:\n{said}"
    );
    Ok(())
}
