//! Where a download comes from.

use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use percent_encoding::percent_decode_str;
use url::Url;

use crate::input::name_to_text;

/// A download's address. It is displayed without its secrets.
pub enum Location {
    Web(Url),
    /// A path that is absolute, or relative to the manifest.
    File(PathBuf),
}

impl Location {
    pub fn parse(text: &str) -> Result<Self> {
        const FORMS: &str = "write https://HOST/PATH, file:///ABSOLUTE/PATH or file:RELATIVE/PATH";
        if let Some(relative) = text.strip_prefix("file:").filter(|rest| !rest.starts_with('/')) {
            return Ok(Self::File(decoded(relative)));
        }
        let url = Url::parse(text).ok().with_context(|| format!("this is not a URL; {FORMS}"))?;
        match url.scheme() {
            "https" | "http" => Ok(Self::Web(url)),
            "file" => (url.to_file_path().map(Self::File))
                .map_err(|()| anyhow!("this names another machine; {FORMS}")),
            scheme => bail!("graphrun cannot fetch over {scheme}; {FORMS}"),
        }
    }

    pub fn query(&self) -> &str {
        match self {
            Self::Web(url) => url.query().unwrap_or_default(),
            Self::File(_) => "",
        }
    }

    /// What follows the last slash of the path.
    pub fn last_part(&self) -> Option<String> {
        match self {
            Self::Web(url) => Some(name_to_text(decoded(url.path_segments()?.next_back()?))),
            Self::File(path) => path.file_name().map(name_to_text),
        }
    }
}

fn decoded(path: &str) -> PathBuf {
    OsString::from_vec(percent_decode_str(path).collect()).into()
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Web(url) => without_secrets(url).fmt(f),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

/// A URL without its user, password and query, which must not reach a public CI log.
pub fn without_secrets(url: &Url) -> Url {
    let mut url = url.clone();
    let _ = url.set_username("");
    let _ = url.set_password(None);
    url.set_query(None);
    url
}
