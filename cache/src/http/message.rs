//! Reads what a server's answer says about trying again.

use std::time::Duration;

use ureq::http::{HeaderMap, StatusCode, header};

/// Whether a status says that the same request may succeed later.
pub fn is_temporary(status: StatusCode) -> bool {
    [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status)
        || status.is_server_error()
}

/// How long the server asks the client to wait before it tries again.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    headers.get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok().map(Duration::from_secs)
}
