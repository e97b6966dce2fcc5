//! Downloads through proxies and redirects. Every server and proxy is the test's own, on loopback.

use std::io::{Read, Write};
use std::net::TcpListener;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::support::fixture::Project;
use crate::support::server::{Server, direct, response};

/// A project that fetches "abc" from a URL, with no proxy variables but these.
fn fetching(url: &str, variables: &[(&str, &str)]) -> Project {
    let manifest = format!("[fetch.f]\nurl = '{url}'\nblake3 = '{}'", blake3::hash(b"abc"));
    let mut project = Project::new(&[("graphrun.toml", &manifest)]);
    for name in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
        project.env.extend([(name.into(), String::new()), (name.to_uppercase(), String::new())]);
    }
    project.env.extend(variables.iter().map(|&(name, value)| (name.into(), value.into())));
    project
}

fn serving_abc() -> Server {
    Server::start(|_, _| response("200 OK", b"abc"))
}

/// A proxy that refuses tunnels, and answers every other request itself.
fn proxy() -> Server {
    Server::start(|_, head| match head.starts_with("GET http://") {
        true => response("200 OK", b"abc"),
        false => response("403 Forbidden", b""),
    })
}

fn redirect(location: &str) -> Vec<u8> {
    response(&format!("302 Found\r\nLocation: {location}"), b"")
}

fn basic(credentials: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(credentials))
}

#[test]
fn each_scheme_has_its_own_proxy_and_only_https_is_tunnelled() {
    let [origin, plain, secure, general] = [serving_abc(), proxy(), proxy(), proxy()];
    let with_user = plain.url.replace("//", "//me:p%40ss@");
    let variables =
        [("http_proxy", &*with_user), ("HTTPS_PROXY", &secure.url), ("all_proxy", &general.url)];
    fetching(&format!("{}/a?b=1", origin.url), &variables).make("");
    let [head] = &plain.heads()[..] else { panic!("{:?}", plain.heads()) };
    assert!(head.starts_with(&format!("GET {}/a?b=1 HTTP/1.1", origin.url)), "{head}");
    assert!(head.contains(&format!("proxy-authorization: {}", basic("me:p@ss"))), "{head}");

    fetching(&origin.url.replace("http", "https"), &variables).run("make").exits(1).says("403");
    assert!(secure.heads()[0].starts_with(&origin.url.replace("http://", "CONNECT ")));
    assert_eq!([&origin, &plain, &secure, &general].map(Server::requests), [0, 1, 1, 0]);

    fetching(&origin.url, &variables[1..]).make("");
    fetching(&origin.url, &variables[1..2]).make("");
    fetching(&origin.url, &[("http_proxy", &plain.url.replace("http://", ""))]).make("");
    assert_eq!([&origin, &plain, &secure, &general].map(Server::requests), [1, 2, 1, 1]);
}

#[test]
fn no_proxy_takes_spaces_and_ranges_and_applies_to_each_redirect() {
    let (origin, proxy) = (serving_abc(), proxy());
    for list in ["a.test, 127.0.0.1", "a.test 127.0.0.1 ", "10.0.0.0/8,127.0.0.0/8", "*"] {
        fetching(&origin.url, &[("http_proxy", &proxy.url), ("no_proxy", list)]).make("");
    }
    assert_eq!((origin.requests(), proxy.requests()), (4, 0));

    let by_name = origin.url.replace("127.0.0.1", "localhost");
    let mirror = Server::start(move |_, _| redirect(&by_name));
    fetching(&mirror.url, &[("http_proxy", &proxy.url), ("NO_PROXY", "127.0.0.0/31")]).make("");
    assert_eq!([&mirror, &origin, &proxy].map(Server::requests), [1, 4, 1]);
}

/// Starts a SOCKS5 proxy that answers one request for an IPv4 address itself, and returns its URL.
fn socks_proxy() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("socks5://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        // The client sends a greeting, an address and a request, and waits for an answer to each.
        for answer in [&[5, 0][..], &[5, 0, 0, 1, 0, 0, 0, 0, 0, 0], &response("200 OK", b"abc")] {
            assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
            stream.write_all(answer).unwrap();
        }
    });
    url
}

#[test]
fn a_socks_proxy_or_a_broken_one_is_never_bypassed() {
    let origin = serving_abc();
    for name in ["all_proxy", "http_proxy"] {
        fetching(&origin.url, &[(name, &socks_proxy())]).make("");
    }
    let misspelt = origin.url.replace("http://", "sock5://me:hush@");
    let refused = fetching(&origin.url, &[("ALL_PROXY", &misspelt)]).run("make").exits(1);
    assert!(!refused.says("ALL_PROXY is not the address of a proxy").stderr.contains("hush"));
    assert_eq!(origin.requests(), 0);
}

#[test]
fn credentials_are_decoded_and_follow_a_redirect_to_their_own_server_only() {
    let other = serving_abc();
    let elsewhere = other.url.clone();
    let server = Server::start(move |earlier, head| {
        let host = head.lines().find_map(|line| line.strip_prefix("host: ")).unwrap();
        match earlier {
            _ if !head.contains(&basic("me@home:p:ss/é")) => response("401 Unauthorized", b""),
            0 => redirect("/relative"),
            1 => redirect(&format!("http://{host}/absolute")),
            _ => redirect(&elsewhere),
        }
    });
    direct(fetching(&server.url.replace("//", "//me%40home:p%3Ass%2F%C3%A9@"), &[])).make("");
    assert_eq!((server.requests(), other.requests()), (3, 1));
    assert!(!other.heads()[0].to_lowercase().contains("authorization"));
}

#[test]
fn a_location_may_hold_spaces_and_other_letters() {
    for (location, path) in [
        ("/my files/a b?c=d e", "/my%20files/a%20b?c=d%20e"),
        ("../café#part", "/caf%C3%A9"),
        ("a%20b c", "/folder/a%20b%20c"),
    ] {
        let server = Server::start(move |earlier, _| match earlier {
            0 => redirect(location),
            _ => response("200 OK", b"abc"),
        });
        fetching(&format!("{}/folder/a", server.url), &[]).make("");
        assert!(server.heads()[1].starts_with(&format!("GET {path} ")), "{:?}", server.heads());
    }
}

#[test]
fn a_redirect_cannot_loop_or_lead_to_a_local_file() {
    let site = Project::new(&[("a", "abc")]);
    let file = format!("file://{}", site.path("a").display());
    for (location, cause) in [("/again".into(), "more than 50 times"), (file, "not HTTP")] {
        let server = Server::start(move |_, _| redirect(&location));
        fetching(&server.url, &[]).run("make").exits(1).says(cause);
    }
}
