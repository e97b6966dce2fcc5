//! Makes a git revision of the project in a scratch folder. Nothing in the user's checkout or
//! repository is written to.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use graphrun_cache::{Digest, Store};
use serde::Deserialize;

use crate::input::paths::{RESULTS, STATE, results_of};
use crate::input::{Choices, CkOptions, encoding, on_disk, options, pattern};
use crate::make::MakeRequest;
use crate::results::Results;
use crate::results::provenance::Provenance;

/// The mode with which git lists a submodule.
const SUBMODULE: &[u8] = b"160000 ";

/// What the request's targets give at a revision.
pub struct Made {
    pub results: Vec<Results>,
    /// The name and the error of each target that fails there.
    pub failures: Vec<(String, String)>,
}

pub fn make_at(revision: &str, request: &MakeRequest) -> Result<Made> {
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
    // Results that were committed may be stale, or from another machine.
    let published = project.join(RESULTS);
    let _ = fs::remove_dir_all(&published);

    // A new file that git does not ignore may be part of the change, so it is lent only if it is needed.
    let (left_out, mut failures) =
        ([here.join(RESULTS), here.join(STATE), store.folder().canonicalize()?], Ok(Vec::new()));
    for kind in [&["--ignored", "--exclude-standard"][..], &[]] {
        let listed =
            git(&top, None, &[&["ls-files", "--others", "--directory", "-z"], kind].concat())?;
        for path in listed.split(|byte| *byte == 0).filter(|path| !path.is_empty()).map(path_of) {
            let [real, link] =
                [&top, &copy].map(|folder| PathBuf::from_iter(folder.join(path).components()));
            lend(&real, &link, &left_out)?;
        }
        failures = make_in(&project, request, &store);
        if failures.as_ref().is_ok_and(Vec::is_empty) {
            break;
        }
    }
    let failures = failures.with_context(|| format!("{revision} cannot be made"))?;
    let results = if published.is_dir() { Results::all_in(&published)? } else { Vec::new() };
    for Results { target, .. } in &results {
        refuse_todays_files(&Provenance::read(&published.join(target))?, &project, [&top, &copy])?;
    }
    Ok(Made { results, failures })
}

/// A link or an absolute path may lead from the copy back into the checkout, where the files are today's.
fn refuse_todays_files(
    Provenance { target, inputs, .. }: &Provenance,
    project: &Path,
    [top, copy]: [&Path; 2],
) -> Result<()> {
    for (path, digest) in inputs {
        let Ok(real) = project.join(on_disk(path)).canonicalize() else { continue };
        let Ok(inside) = real.strip_prefix(top) else { continue };
        ensure!(
            !Digest::of_file(&copy.join(inside)).is_ok_and(|then| then != *digest),
            "the old {target} would read today's {}, through {path}; reach that file by a relative path, or by a link that git tracks",
            inside.display()
        );
    }
    Ok(())
}

fn git(folder: &Path, index: Option<&Path>, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
    let mut git = Command::new("git");
    git.current_dir(folder)
        .args(["-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false"])
        .args(arguments);
    git.envs(index.map(|index| ("GIT_INDEX_FILE", index))).env("GIT_OPTIONAL_LOCKS", "0");
    let output = git.stdin(Stdio::null()).output().context("cannot run git")?;
    ensure!(output.status.success(), "{}", encoding::decode(output.stderr.trim_ascii()));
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

/// Lets the copy see a file or a folder that git does not track, without the parts that are `left_out`.
fn lend(real: &Path, link: &Path, left_out: &[PathBuf]) -> Result<()> {
    let Ok(kind) = real.symlink_metadata().map(|metadata| metadata.file_type()) else {
        return Ok(());
    };
    let is_real_folder = link.symlink_metadata().map(|metadata| metadata.is_dir());
    if left_out.iter().any(|other| real.starts_with(other)) || matches!(is_real_folder, Ok(false)) {
        return Ok(());
    }
    if kind.is_dir()
        && (is_real_folder.is_ok() || left_out.iter().any(|other| other.starts_with(real)))
    {
        return fs::read_dir(real)?
            .flatten()
            .try_for_each(|entry| lend(&entry.path(), &link.join(entry.file_name()), left_out));
    }
    if is_real_folder.is_err()
        && link.parent().is_some_and(|folder| fs::create_dir_all(folder).is_ok())
    {
        symlink(real, link)?;
    }
    Ok(())
}

/// Makes those of the request's targets that the copy has. Returns the ones that fail.
fn make_in(
    project: &Path,
    MakeRequest { goals, choices, .. }: &MakeRequest,
    store: &Store,
) -> Result<Vec<(String, String)>> {
    let mut words = options(choices).into_iter().map(OsString::from).collect::<Vec<_>>();
    for pack in &choices.pack {
        words.extend(["--pack".into(), std::path::absolute(pack)?.into()]);
    }
    let file = || ["--".into()].into_iter().chain(goals.file.clone().map(OsString::from));
    words.extend(file());
    if !goals.targets.is_empty() {
        // `list` refuses the options that do not decide which targets there are.
        let Choices { set, reference, ck: CkOptions { command, with, .. }, .. } = choices.clone();
        let ck = CkOptions { command, with, ..CkOptions::default() };
        let naming = Choices { set, reference, ck, ..Choices::default() };
        let naming = Vec::from_iter(options(&naming).into_iter().map(OsString::from).chain(file()));
        let known = Vec::from_iter(
            targets_of(&["list"], &naming, project, store)?.into_iter().map(|target| target.name),
        );
        let is_wanted = |name: &&String| {
            goals.targets.iter().any(|goal| {
                goal == *name || !pattern::matching(goal, [name.as_str()].into_iter()).is_empty()
            })
        };
        let wanted = Vec::from_iter(known.iter().filter(is_wanted));
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        words.extend(wanted.into_iter().map(|name| results_of(name).into()));
    }
    let made =
        targets_of(&["make", "--keep-going", "--quiet", "--no-history"], &words, project, store)?;
    Ok(made.into_iter().filter_map(|target| Some((target.name, target.error?))).collect())
}

#[derive(Deserialize)]
struct ListedTarget {
    name: String,
    error: Option<String>,
}

/// Runs a command of graphrun in the copy, and returns the targets that it lists.
fn targets_of(
    command: &[&str],
    words: &[OsString],
    project: &Path,
    store: &Store,
) -> Result<Vec<ListedTarget>> {
    const SHARED: &str = "GRAPHRUN_SHARED_CACHE";
    let mut graphrun = Command::new(std::env::current_exe()?);
    graphrun
        .current_dir(project)
        .env("GRAPHRUN_CACHE", store.folder())
        .arg("--json")
        .args(command)
        .args(words);
    graphrun.envs(
        std::env::var_os(SHARED)
            .and_then(|shared| Some((SHARED, Path::new(&shared).canonicalize().ok()?))),
    );
    graphrun_kernels::end_with_parent(graphrun.stdin(Stdio::null()));
    let output = graphrun.output()?;
    let printed = serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap_or_default();
    let targets = Vec::deserialize(&printed["targets"]).unwrap_or_default();
    ensure!(
        output.status.success() || !targets.is_empty(),
        "{}",
        encoding::decode(output.stderr.trim_ascii())
    );
    Ok(targets)
}
