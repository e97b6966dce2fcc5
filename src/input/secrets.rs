//! Recognises the files that hold credentials, which graphrun must not copy unasked.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::node::Node;
use super::paths;

const NAMES: &str = r"(?x-u)
      (^|/)( \.env([._-][^/]*)? | \.(envrc|netrc|pypirc|npmrc|pgpass|htpasswd|s3cfg|boto) | _netrc
           | \.git-credentials | id_(rsa|dsa|ecdsa|ed25519)(_sk)? | credentials(\.(toml|json))?
           | \.docker/config\.json | \.kube/config )$
    | (^|/)\.(ssh|gnupg|aws)/
    | \.(env|key|p12|pfx|ppk|jks|keystore)$";
const TEMPLATES: &str = r"\.(example|sample|template|dist)$";
/// A private key, also inside a JSON string. Code that only mentions the header does not match.
const CONTENTS: &str = r"(?-u)BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)? ?-{4,}(\s|\\[rn])+[A-Za-z0-9+/]|PuTTY-User-Key-File-\d:|AGE-SECRET-KEY-1\w{50}";
const BYTES_SEARCHED: u64 = 1 << 20;

/// Whether a file seems to hold credentials, by its name, the name that it links to, or its content.
pub fn is_secret(path: &Path) -> bool {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [NAMES, TEMPLATES, CONTENTS]
            .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    let [names, templates, contents] = &*PATTERNS;
    let has_secret_name = |path: &Path| {
        let name = path.as_os_str().as_encoded_bytes();
        names.is_match(name) && !templates.is_match(name)
    };
    let mut start = Vec::new();
    let _ = File::open(path).and_then(|file| file.take(BYTES_SEARCHED).read_to_end(&mut start));
    has_secret_name(path)
        || path.read_link().is_ok_and(|target| has_secret_name(&target))
        || contents.is_match(&start)
}

/// Returns a manifest's text without the user and password of any web address, and without the query
/// of an address that it fetches. Returns `None` if it has none of those.
pub fn without_url_credentials(original: &[u8]) -> Option<Vec<u8>> {
    const USER: &str = r#"(?i-u)(https?://)[^\s"'/]+@"#;
    const QUERY: &str = r#"(?i-u)(\b(?:url|git)["']?\s*[=:]\s*["']+https?://[^\s"'?]+)\?[^\s"']+"#;
    let text = [USER, QUERY].into_iter().fold(original.to_vec(), |text, pattern| {
        Regex::new(pattern).expect("the pattern is valid").replace_all(&text, b"$1").into()
    });
    (text != original).then_some(text)
}

/// Returns the paths that a target's table names as inputs.
pub fn named_inputs(table: &Node) -> Vec<PathBuf> {
    inputs_in(table, false)
}

fn inputs_in(node: &Node, is_input: bool) -> Vec<PathBuf> {
    let of_part = |(key, part): (String, _)| {
        inputs_in(part, is_input || ["inputs", "source", "file"].contains(&key.as_str()))
    };
    match node.as_text() {
        Some(path) if is_input => vec![paths::tidy(node.place.path(path).as_ref())],
        _ => node.parts().into_iter().flat_map(of_part).collect(),
    }
}
