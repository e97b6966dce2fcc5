//! Reads the environment variables that configure the store.

use std::env;

/// An environment variable, unless it is unset or empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}
