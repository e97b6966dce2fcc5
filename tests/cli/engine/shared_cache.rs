//! A team's cache, in a folder and on an S3 server, and results that are the same anywhere.

use std::fs;
use std::path::Path;

use crate::support::fixture::{Outcome, Project, files_under, missing};
use crate::support::pipeline::{self, results};
use crate::support::server::{Server, direct, response};

const SHARED: &str = "GRAPHRUN_SHARED_CACHE";
const STEP: &str = "[step.s]\nrun = ['sh', '-c', 'echo $$ > out']\noutputs = ['out']\n";

fn with(project: Project, variables: &[(&str, &str)]) -> Project {
    let mut project = direct(project);
    project.env.extend(variables.iter().map(|&(name, value)| (name.into(), value.into())));
    project
}

/// A project of one step, whose output differs from run to run, with an empty local store.
fn colleague(variables: &[(&str, &str)]) -> Project {
    with(Project::new(&[("graphrun.toml", STEP)]), variables)
}

fn s3<'a>(
    address: &'a str,
    server: &'a str,
    key: &'a str,
    secret: &'a str,
) -> [(&'a str, &'a str); 5] {
    [
        (SHARED, address),
        ("AWS_ENDPOINT_URL_S3", server),
        ("AWS_ACCESS_KEY_ID", key),
        ("AWS_SECRET_ACCESS_KEY", secret),
        ("AWS_SESSION_TOKEN", ""),
    ]
}

/// Gives the first project.
fn assert_a_copy_runs_nothing(variables: &[(&str, &str)]) -> Project {
    let first = with(pipeline::sweep(), variables);
    let made = first.make("");
    assert!(made.ran("build") == 1 && !made.stderr.contains("warning"), "{}", made.stderr);
    let copy = with(Project::copy_of(first.path("")), variables);
    let mut elsewhere = copy.command("make --json");
    elsewhere.env("TZ", "Asia/Tokyo").env("LC_ALL", "C").arg("-j1");
    Outcome::from(elsewhere.output().unwrap()).exits(0).executed("");
    assert_eq!(results(&copy), results(&first));
    first
}

#[test]
fn a_copy_runs_nothing_with_a_shared_folder() {
    let shared = tempfile::tempdir().unwrap();
    assert_a_copy_runs_nothing(&[(SHARED, shared.path().to_str().unwrap())]);
}

#[test]
fn a_copy_runs_nothing_with_an_s3_server() {
    let variable = |suffix| std::env::var(format!("GRAPHRUN_TEST_S3{suffix}")).ok();
    let Some(server) = variable("").or_else(|| missing("`.ci/s3 scripts/test` starts a server"))
    else {
        return;
    };
    let (key, secret) = (variable("_KEY").unwrap(), variable("_SECRET").unwrap());
    let address = format!("s3://graphrun-test/a team/{}", std::process::id());
    let first = assert_a_copy_runs_nothing(&s3(&address, &server, &key, &secret));
    for text in files_under(first.root.path()).values().map(|bytes| String::from_utf8_lossy(bytes))
    {
        assert!(!text.contains(&key) && !text.contains(&secret));
    }
    let refused = colleague(&s3(&address, &server, &key, "wrong")).make("");
    refused.executed("1 post").says("AWS_SECRET_ACCESS_KEY");
    let lost = colleague(&s3("s3://no-such-bucket", &server, &key, &secret)).make("");
    lost.executed("1 post").says("NoSuchBucket");
}

#[test]
fn from_empty_stores_only_the_measurements_differ() {
    let [first, second] = [(); 2].map(|()| {
        let project = pipeline::single();
        project.make("");
        for file in ["results/k/results.json", "results/k/provenance.json"] {
            assert_eq!(project.json(file)["format"], 1);
        }
        let mut files = results(&project);
        files.retain(|name, _| {
            !["k/results.json", "k/results.csv", "k/best.json"].contains(&name.as_str())
        });
        files
    });
    assert!(first.contains_key("k/provenance.json"));
    assert_eq!(first, second);
}

#[test]
fn a_read_only_cache_is_not_written_and_earlier_work_is_shared_later() {
    let shared = tempfile::tempdir().unwrap();
    let writer = [(SHARED, shared.path().to_str().unwrap())];
    let reader = [writer[0], ("GRAPHRUN_SHARED_CACHE_MODE", "read-only")];
    let first = colleague(&reader);
    first.make("").executed("1 post");
    assert!(files_under(shared.path()).is_empty());
    let first = with(first, &[("GRAPHRUN_SHARED_CACHE_MODE", "read-write")]);
    first.make("").executed("");
    let second = colleague(&reader);
    second.make("--offline").executed("");
    assert_eq!(results(&second), results(&first));
}

#[test]
fn a_damaged_file_costs_a_warning_and_is_replaced() {
    for part in ["records", "blobs"] {
        let shared = tempfile::tempdir().unwrap();
        let variables = [(SHARED, shared.path().to_str().unwrap())];
        colleague(&variables).make("");
        for name in files_under(&shared.path().join(part)).keys() {
            fs::write(shared.path().join(part).join(name), "junk").unwrap();
        }
        colleague(&variables).make("").executed("1 post").says("damaged");
        colleague(&variables).make("").executed("");
    }
}

/// Deletes files as a rule that expires old ones does, and leaves their folders.
fn expire(shared: &Path, parts: &[&str]) {
    let names = files_under(shared).into_keys();
    for name in names.filter(|name| parts.iter().any(|part| name.starts_with(part))) {
        fs::remove_file(shared.join(name)).unwrap();
    }
}

#[test]
fn a_reader_needs_no_format_file_but_is_told_of_an_empty_cache() {
    let shared = tempfile::tempdir().unwrap();
    let writer = [(SHARED, shared.path().to_str().unwrap())];
    let reader = [writer[0], ("GRAPHRUN_SHARED_CACHE_MODE", "read-only")];
    colleague(&reader).make("").executed("1 post").says("seems empty");
    colleague(&writer).make("");
    expire(shared.path(), &["format"]);
    let log = colleague(&reader).make("").executed("").stderr;
    assert!(!log.contains("warning"), "{log}");
}

#[test]
fn whatever_expires_the_next_writer_fills_the_cache_again() {
    let all = ["format", "records", "blobs"];
    for parts in [&all[..], &["format", "records"], &["format", "blobs"], &["blobs"]] {
        for is_warm in [false, true] {
            let shared = tempfile::tempdir().unwrap();
            let variables = [(SHARED, shared.path().to_str().unwrap())];
            let first = colleague(&variables);
            first.make("");
            expire(shared.path(), parts);
            fs::remove_dir_all(first.path(".graphrun")).unwrap();
            let writer = if is_warm { first } else { colleague(&variables) };
            let log = writer.make("").executed(if is_warm { "" } else { "1 post" }).stderr;
            assert!(!log.contains("warning"), "{parts:?}: {log}");
            colleague(&variables).make("").executed("");
        }
    }
}

#[test]
fn a_cache_that_was_unreachable_gets_its_uploads_later() {
    let disk = Project::new(&[("mount", "a file in the folder's way")]);
    let folder = disk.path("mount/cache");
    let variables = [(SHARED, folder.to_str().unwrap())];
    let first = colleague(&variables);
    first.make("").executed("1 post").says("going on without the shared cache");
    fs::remove_file(disk.path("mount")).unwrap();
    first.make("").executed("");
    colleague(&variables).make("").executed("");
}

#[test]
fn a_failing_server_costs_one_warning_that_shows_no_credentials() {
    let answers: [fn(usize, &str) -> Vec<u8>; 3] = [
        |_, head| response("403 Forbidden", head.as_bytes()),
        |_, head| response("500 Oops", head.as_bytes()),
        |_, head| head.into(),
    ];
    for server in answers.map(Server::start) {
        let variables = s3("s3://bucket", &server.url, "hush-key", "hush-secret");
        colleague(&variables).make("--offline").executed("1 post");
        assert_eq!(server.requests(), 0);
        let log = colleague(&variables).make("").executed("1 post").stderr;
        assert!(log.matches("warning").count() == 1 && !log.contains("hush"), "{log}");
    }
}
