//! Reads the files of one commit. It runs the user's own `git`, so their credentials apply.

use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{fmt, fs, io};

use anyhow::{Result, anyhow, ensure};
use graphrun_cache::Store;
use graphrun_cache::http::{Failure, with_retries};
use url::Url;

use super::archive::read_tar;
use super::download::{LARGEST_DOWNLOAD, OFFLINE};
use super::location::without_secrets;
use super::tree::OutwardLinks;
use super::web::{ATTEMPTS, PAUSES, TIMEOUT};
use crate::input::{encoding, mask_credentials, refusal};
use crate::recipe::Listing;

/// Git attributes that turn off every conversion, so that files arrive exactly as they were
/// committed.
const AS_COMMITTED: &str =
    "* -export-ignore -export-subst -text -eol -ident -filter -working-tree-encoding\n";

/// Git sets these variables for its hooks. They would point our git commands at the user's own
/// repository.
const REPOSITORY_VARIABLES: [&str; 6] = [
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
];

/// Phrases in git's messages that show a network problem, which a retry may get past.
const NETWORK_ERRORS: [&str; 7] = [
    "Could not resolve host",
    "Failed to connect",
    "Connection re",
    "returned error: 5",
    "returned error: 429",
    "early EOF",
    "RPC failed",
];

const SHA1_DIGITS: usize = 40;
const SHA256_DIGITS: usize = 64;

/// What a manifest's `rev` says.
#[derive(Clone, Debug)]
pub enum Revision {
    /// A hash, or the start of one.
    Commit(String),
    /// A branch or a tag. It can move, so graphrun only uses it to tell the user which commit to
    /// pin.
    Name(String),
}

impl Revision {
    pub fn parse(rev: &str) -> Self {
        match (rev.bytes().all(|byte| byte.is_ascii_hexdigit()), rev.len()) {
            (true, 7..=SHA256_DIGITS) => Self::Commit(rev.to_ascii_lowercase()),
            _ => Self::Name(rev.into()),
        }
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Commit(text) | Self::Name(text)) = self;
        f.write_str(text)
    }
}

/// A repository to fetch from. It is displayed without its secrets.
pub struct Remote<'a> {
    /// A URL or a path, in any form that git takes.
    pub address: &'a str,
    pub offline: bool,
}

impl Remote<'_> {
    /// Stores the files of a commit.
    pub fn fetch(&self, revision: &Revision, store: &Store) -> Result<Listing> {
        let scratch = store.scratch()?;
        let bare = BareRepository { remote: self, folder: scratch.path() };
        match revision {
            Revision::Commit(hash) => bare.files(hash, store),
            Revision::Name(name) => bare.refuse_name(name),
        }
    }
}

impl fmt::Display for Remote<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Url::parse(self.address) {
            // If the scheme was forgotten, `user:password@host` parses as a scheme and a path.
            Ok(url) if !url.cannot_be_a_base() => without_secrets(&url).fmt(f),
            _ => f.write_str(&mask_credentials(self.address)),
        }
    }
}

/// A bare repository that lasts for one fetch.
struct BareRepository<'a> {
    remote: &'a Remote<'a>,
    folder: &'a Path,
}

impl BareRepository<'_> {
    /// Starts an empty repository, in place of any earlier one. Git fetches only between
    /// repositories with the same kind of hash, so this one gets the kind of `sample_hash`.
    fn create(&self, sample_hash: &str) -> Result<()> {
        let is_sha256 = sample_hash.len() > SHA1_DIGITS;
        let format = if is_sha256 { "--object-format=sha256" } else { "--object-format=sha1" };
        fs::remove_dir_all(self.folder)?;
        self.run(&["init", "--quiet", "--bare", "--template=", format])?;
        fs::create_dir_all(self.folder.join("info"))?;
        Ok(fs::write(self.folder.join("info/attributes"), AS_COMMITTED)?)
    }

    /// Fetches one commit, or else all branches and tags. Some servers do not serve a commit by its
    /// hash, and none serves one by a short hash.
    fn fetch(&self, hash: &str) -> Result<()> {
        let address = self.remote.address;
        self.create(hash)?;
        if self.run(&["fetch", "--quiet", "--no-tags", "--depth=1", "--", address, hash]).is_ok() {
            return Ok(());
        }
        // A short hash does not show its kind, so the kind is taken from the server's listing.
        let listing = self.over_network(&["ls-remote", "--heads", "--tags", "--", address])?;
        self.create(listing.split('\t').next().unwrap_or_default())?;
        // The branches and tags get names that cannot be mistaken for a hash.
        let refs = ["+refs/heads/*:refs/fetched/heads/*", "+refs/tags/*:refs/fetched/tags/*"];
        self.over_network(&["fetch", "--quiet", "--no-tags", "--", address, refs[0], refs[1]])?;
        Ok(())
    }

    fn files(&self, hash: &str, store: &Store) -> Result<Listing> {
        self.fetch(hash)?;
        let commit = self.run(&["rev-parse", "--verify", "--quiet", &format!("{hash}^{{commit}}")]);
        let commit =
            commit.map_err(|_| anyhow!("it has no commit {hash}; has that been pushed?"))?;

        let mut archive = self.command(&["archive", "--format=tar", commit.trim()]);
        let mut child = archive.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let mut stream = child.stdout.take().expect("it was piped");
        // A link that leads out of a repository is left out rather than refused, since such links
        // are often meant for the authors' own machines.
        let tree = read_tar(&mut stream, store, LARGEST_DOWNLOAD, OutwardLinks::Omit);
        if tree.is_ok() {
            io::copy(&mut stream, &mut io::sink())?;
        }
        drop(stream);
        let status = child.wait()?;
        let tree = tree?;
        ensure!(status.success(), "`git archive` ended with {status}");
        Ok(tree)
    }

    fn refuse_name(&self, name: &str) -> Result<Listing> {
        let listing = self.over_network(&[
            "ls-remote",
            "--",
            self.remote.address,
            name,
            &format!("{name}^{{}}"),
        ])?;
        let find = |wanted: String| {
            let mut refs = listing.lines().filter_map(|line| line.split_once('\t'));
            refs.find(|(_, name)| *name == wanted).map(|(hash, _)| hash)
        };
        // Names are tried in git's own order. An annotated tag's commit comes before the tag
        // object.
        let candidates = ["", "refs/tags/", "refs/heads/"].into_iter();
        let mut candidates =
            candidates.flat_map(|kind| [format!("{kind}{name}^{{}}"), format!("{kind}{name}")]);
        Err(refusal(match candidates.find_map(find) {
            Some(hash) => format!("`{name}` can move, so pin what it names now:\nrev = \"{hash}\""),
            None => format!("it has no branch or tag `{name}`; `rev` takes the hash of a commit"),
        }))
    }

    fn over_network(&self, arguments: &[&str]) -> Result<String> {
        with_retries(PAUSES, || {
            self.run(arguments).map_err(|error| {
                let message = error.to_string();
                if self.remote.offline && message.contains("not allowed") {
                    Failure::permanent(refusal(OFFLINE))
                } else if NETWORK_ERRORS.iter().any(|part| message.contains(part)) {
                    Failure::temporary(error, ATTEMPTS)
                } else {
                    Failure::permanent(error)
                }
            })
        })
    }

    /// Runs git and returns its output. The error is git's own message, which may quote the repository's
    /// address or the proxy's.
    fn run(&self, arguments: &[&str]) -> Result<String> {
        let output = self.command(arguments).output().map_err(|error| match error.kind() {
            ErrorKind::NotFound => refusal("`git` is not on the PATH; install it"),
            _ => anyhow!("cannot run git: {error}"),
        })?;
        let message = encoding::decode(&output.stderr);
        ensure!(output.status.success(), mask_credentials(message.trim()));
        Ok(encoding::decode(&output.stdout))
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut git = Command::new("git");
        git.args(["-c", "gc.auto=0", "-c", "maintenance.auto=false"]).args(arguments);
        graphrun_kernels::end_with_parent(git.stdin(Stdio::null()));
        git.env("GIT_DIR", self.folder).env("GIT_TERMINAL_PROMPT", "0").env("LC_ALL", "C");
        git.env("GIT_HTTP_LOW_SPEED_LIMIT", "1");
        git.env("GIT_HTTP_LOW_SPEED_TIME", TIMEOUT.as_secs().to_string());
        if self.remote.offline {
            git.env("GIT_ALLOW_PROTOCOL", "file");
        }
        for variable in REPOSITORY_VARIABLES {
            git.env_remove(variable);
        }
        git
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_shown_without_its_password() {
        let shown = |address| Remote { address, offline: true }.to_string();
        assert_eq!(shown("https://me:hush@example.com/a?key=hush"), "https://example.com/a");
        assert_eq!(shown("me:hush@example.com/a"), "me:****@example.com/a");
        assert_eq!(shown("git@example.com:a/b.git"), "git@example.com:a/b.git");
    }
}
