//! What a run does when an S3 server is busy, refuses one file, or refuses everything.

use crate::support::fixture::Project;
use crate::support::server::{Server, direct, response};

/// A project whose shared cache is on this server. It has a step for each size of output.
fn uploading(server: &Server, sizes: impl IntoIterator<Item = u32>) -> Project {
    let step = |size| {
        format!("[step.s{size}]\nrun = ['sh', '-c', 'yes | head -c {size} >y']\noutputs = ['y']\n")
    };
    let manifest = String::from_iter(sizes.into_iter().map(step));
    let mut project = direct(Project::new(&[("graphrun.toml", &manifest)]));
    let variables = [
        ("GRAPHRUN_SHARED_CACHE", "s3://bucket"),
        ("AWS_ENDPOINT_URL_S3", &server.url),
        ("AWS_ACCESS_KEY_ID", "key"),
        ("AWS_SECRET_ACCESS_KEY", "secret"),
        ("AWS_SESSION_TOKEN", ""),
    ];
    project.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
    project
}

fn refusal(status: &str, code: &str) -> Vec<u8> {
    response(status, format!("<Error><Code>{code}</Code></Error>").as_bytes())
}

/// The answer of a bucket that has no object and accepts every upload.
fn empty_bucket(head: &str) -> Vec<u8> {
    response(if head.starts_with("PUT") { "200 OK" } else { "404 Not Found" }, b"")
}

/// A step has two records: the shape of its trace, and its outcome.
fn records_uploaded(server: &Server) -> usize {
    server.heads().iter().filter(|head| head.starts_with("PUT /bucket/records/")).count()
}

#[test]
fn a_busy_server_is_asked_again() {
    for (status, code) in
        [("429 Slow\r\nRetry-After: 0", ""), ("400 Bad Request", "RequestTimeout")]
    {
        // The first three reads fail, and so does the first write.
        let server = Server::start(move |earlier, head| match earlier {
            0..=2 | 4 => refusal(status, code),
            _ => empty_bucket(head),
        });
        let log = uploading(&server, [1]).make("").stderr;
        assert!(!log.contains("warning") && server.heads()[4].starts_with("PUT"), "{log}");
        assert_eq!(records_uploaded(&server), 2);
    }
}

#[test]
fn a_user_who_may_not_list_the_bucket_can_use_it_without_its_format_file() {
    let server = Server::start(|_, head| match head.starts_with("PUT") {
        true => response("200 OK", b""),
        false => refusal("403 Forbidden", "AccessDenied"),
    });
    let log = uploading(&server, [1]).make("").stderr;
    assert!(!log.contains("warning") && records_uploaded(&server) > 0, "{log}");
}

#[test]
fn a_file_that_is_too_large_does_not_stop_the_other_uploads() {
    for (answer, cause) in [
        (refusal("400 Bad Request", "EntityTooLarge"), "EntityTooLarge"),
        (response("413 Content Too Large", b""), "413"),
        (Vec::new(), "left out"),
    ] {
        let is_final = !answer.is_empty();
        let server = Server::start(move |_, head| match head.contains("content-length: 20000") {
            true => answer.clone(),
            false => empty_bucket(head),
        });
        let project = uploading(&server, (1..=40).chain(2_000_000..2_000_004));
        let log = project.make("").says(cause).stderr;
        assert!(log.matches("warning").count() == 1 && !log.contains("going on without"), "{log}");
        assert_eq!(records_uploaded(&server), 44 + 40);

        // The next run repeats an upload whose connection broke, but not one that was refused.
        let requests = server.requests();
        project.make("").executed("");
        assert_eq!(server.requests() == requests, is_final);
    }
}

#[test]
fn a_refusal_is_reported_with_the_servers_code_and_fitting_advice() {
    for (code, advice) in [
        ("InvalidS3Request2", None),
        ("ExpiredToken", Some("AWS_SESSION_TOKEN")),
        ("AuthorizationQueryParametersError", Some("AWS_REGION")),
    ] {
        let server = Server::start(move |_, _| refusal("400 Bad Request", code));
        let log = uploading(&server, [1]).make("").says(code).stderr;
        assert!(advice.map_or(!log.contains("check"), |advice| log.contains(advice)), "{log}");
    }
}
