//! Chooses the proxy for a URL from the environment variables.

use std::net::IpAddr;

use ipnet::IpNet;
use ureq::http::Uri;
use ureq::http::uri::Scheme;

use crate::environment::variable;

/// The variable that names the proxy for a URL, and the proxy's address. `None` means that the
/// connection is direct.
pub(super) fn choose(url: &Uri) -> Option<(&'static str, String)> {
    let first_set =
        |names: [&'static str; 2]| names.into_iter().find_map(|name| Some((name, variable(name)?)));
    let exceptions = first_set(["no_proxy", "NO_PROXY"]).unwrap_or_default().1;
    if is_listed(url.host()?, &exceptions) {
        return None;
    }
    let of_scheme = match url.scheme() == Some(&Scheme::HTTPS) {
        true => ["https_proxy", "HTTPS_PROXY"],
        false => ["http_proxy", "HTTP_PROXY"],
    };
    let (name, address) = first_set(of_scheme).or_else(|| first_set(["all_proxy", "ALL_PROXY"]))?;
    let scheme = if address.contains("://") { "" } else { "http://" };
    Some((name, format!("{scheme}{}", address.trim())))
}

/// Whether a `no_proxy` list covers a host.
fn is_listed(host: &str, list: &str) -> bool {
    let plain = |name: &str| name.trim_matches(['[', ']', '.']).to_ascii_lowercase();
    let host = plain(host);
    let covers = |entry: &str| {
        if let Some(prefix) = entry.strip_suffix('*') {
            return host.starts_with(&prefix.to_ascii_lowercase());
        }
        let entry = plain(entry.trim_start_matches('*'));
        match host.parse::<IpAddr>() {
            Ok(address) => {
                entry.parse() == Ok(address)
                    || entry.parse::<IpNet>().is_ok_and(|range| range.contains(&address))
            }
            Err(_) => host == entry || host.ends_with(&format!(".{entry}")),
        }
    };
    list.split([',', ' ', '\t', '\n']).any(covers)
}

#[cfg(test)]
mod tests {
    use super::is_listed;

    #[test]
    fn no_proxy_takes_names_addresses_and_ranges() {
        for (list, covered, other) in [
            ("a.test, B.test", "b.test", "ab.test"),
            ("a.test b.test", "www.B.test.", "b.test.other"),
            (".a.test,", "a.test", "test"),
            ("*.a.test", "www.a.test", "wwwa.test"),
            ("10.0.0.0/8", "10.200.0.1", "11.0.0.1"),
            ("10.0.0.9/30", "10.0.0.11", "10.0.0.12"),
            ("0.0.1, 127.0.0.2", "127.0.0.2", "127.0.0.1"),
            ("10.1.*", "10.1.2.3", "10.11.2.3"),
            ("::1", "[0::1]", "[::2]"),
            ("[::1],fd00::/8", "[fd12::1]", "[fe80::1]"),
        ] {
            assert!(is_listed(covered, list) && !is_listed(other, list), "{list}");
        }
        assert!(is_listed("a.test", "*") && !is_listed("a.test", ""));
    }
}
