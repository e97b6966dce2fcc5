//! Fetch nodes, against servers, files and repositories that the tests set up.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Cursor, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use flate2::write::GzEncoder;
use tar::EntryType;
use zip::write::SimpleFileOptions;

use crate::support::fixture::{Project, files_under};
use crate::support::pipeline::{forget, results};
use crate::support::server::{Server, direct, response};

/// The published test vector for "abc".
const ABC: &str = r#"sha256 = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad""#;
/// "abc" as bzip2, xz and zstd write it.
const BZ2: &str = "425a6839314159265359648cbb73000000010038002000219819846177245385090648cbb730";
const XZ: &str = "fd377a585a0000016922de360200210116000000742fe5a30100026162630000\
                  c24124350001170307600cbc9042990d010000000001595a";
const ZST: &str = "28b52ffd0458190000616263990977ad";

fn fetching(keys: &str) -> Project {
    direct(Project::new(&[("graphrun.toml", &format!("[fetch.f]\n{keys}\n"))]))
}

fn from_url(url: &str) -> Project {
    fetching(&format!("url = \"{url}\"\n{ABC}"))
}

fn unpacking(archive: &[u8]) -> Project {
    let sum = blake3::hash(archive);
    let project = fetching(&format!("url = \"file:data.gz\"\nblake3 = \"{sum}\"\nunpack = true"));
    project.write("data.gz", archive);
    project
}

fn names(project: &Project) -> Vec<String> {
    results(project).into_keys().collect()
}

/// Entries of a type, a name, and content or a link's target. Names are written unchecked.
fn tar(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &(kind, name, text) in entries {
        let (content, target) = if kind.is_file() { (text, "") } else { ("", text) };
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(target).unwrap();
        header.set_entry_type(kind);
        header.set_mode(if name.ends_with(".sh") { 0o4755 } else { 0o644 });
        header.set_size(content.len() as u64);
        header.set_cksum();
        archive.append(&header, content.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn zip(files: &[(&str, &str)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in files {
        archive.start_file(*name, SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

/// Runs a tool in the project, and gives its output.
fn tool(project: &Project, line: &str) -> String {
    let words = shlex::split(line).unwrap();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).current_dir(project.path(""));
    command
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .env_remove("GIT_DIR")
        .env_remove("GIT_INDEX_FILE");
    let output = command.output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

#[test]
fn a_hit_needs_no_network_and_offline_forbids_a_miss() {
    let server = Server::start(|_, _| response("200 OK", b"abc"));
    let project = from_url(&format!("{}/caf%C3%A9%20a.txt?v=1", server.url));
    project.run("make --offline").exits(2).says("--offline").says("graphrun.toml:1");
    project.run("make -n").exits(0).says("1 fetch");
    assert_eq!(server.requests(), 0);
    project.make("").executed("1 fetch");
    forget(&project);
    project.make("--offline").executed("");
    project.edit("graphrun.toml", "sha256", "file_name = \"in/b\"\nsha256");
    project.make("").executed("");
    assert_eq!(names(&project), ["f/in/b"]);
    project.edit("graphrun.toml", "file_name", "# file_name");
    project.make("").executed("");
    assert_eq!((project.read("results/f/café a.txt"), server.requests()), ("abc".into(), 1));
}

#[test]
fn a_missing_checksum_is_printed_and_pasting_it_downloads_nothing() {
    let server = Server::start(|_, _| response("200 OK", b"abc"));
    let project = fetching(&format!("url = \"{}/a\"", server.url));
    project.run("make").exits(2).says(ABC).says("graphrun.toml:1");
    assert!(results(&project).is_empty());
    project.write("graphrun.toml", project.read("graphrun.toml") + ABC);
    project.make("");
    assert_eq!((project.read("results/f/a"), server.requests()), ("abc".into(), 1));
}

#[test]
fn a_new_url_beside_an_old_checksum_fails_and_is_not_remembered() {
    let server = Server::start(|n, _| response("200 OK", if n == 1 { b"abd" } else { b"abc" }));
    let project = from_url(&format!("{}/a?version=1", server.url));
    project.make("");
    project.edit("graphrun.toml", "version=1", "version=2");
    project.run("make").exits(1).says("does not match").says(ABC).says("received sha256");
    assert!(results(&project).is_empty());
    project.make("").executed("1 fetch");
}

#[test]
fn passing_trouble_is_retried_and_lasting_trouble_is_not() {
    let server = Server::start(|earlier, head| match earlier {
        0 => response("503 Busy\r\nRetry-After: 0", b""),
        1 => Vec::new(),
        2 => response("200 OK", b"abc").strip_suffix(b"c").unwrap().into(),
        _ if head.starts_with("GET /a ") => response("302 Found\r\nLocation: /b", b""),
        _ => response("200 OK", b"abc"),
    });
    let project = from_url(&format!("{}/a", server.url));
    project.make("");
    assert_eq!((project.read("results/f/a"), server.requests()), ("abc".into(), 5));

    for (status, attempts) in [("404 Not Found", 1), ("500 Oops\r\nRetry-After: 0", 5)] {
        let server = Server::start(move |_, _| response(status, b"abc"));
        from_url(&server.url).run("make").exits(1).says(&status[..3]);
        assert_eq!(server.requests(), attempts);
    }
}

#[test]
fn a_urls_secrets_reach_the_server_alone() {
    let server = Server::start(|earlier, head| {
        let known = head.contains("Basic bWU6aHVzaA==") && head.contains("token=hush");
        response(if known && earlier > 0 { "200 OK" } else { "403 Forbidden" }, b"abc")
    });
    let project = from_url(&format!("{}/a?token=hush", server.url.replace("//", "//me:hush@")));
    let logs = [project.run("make").exits(1), project.make("")].map(|run| run.stdout + &run.stderr);
    fs::remove_file(project.path("graphrun.toml")).unwrap();
    let mut texts = files_under(project.root.path()).into_values().chain(logs.map(Vec::from));
    assert!(!texts.any(|text| String::from_utf8_lossy(&text).contains("hush")));
}

#[test]
fn an_error_hides_the_secrets_of_an_address_or_a_proxy() {
    let server = Server::start(|_, _| response("403 Forbidden", b""));
    for table in [
        "url = 'ftp://me:hush@127.0.0.1/a?token=hush'",
        "url = 'https://me:hush/hush@127.0.0.1/a'",
        "unpack = 'https://hush@127.0.0.1/a'",
        &format!("git = '{}/a?token=hush'", server.url.replace("//", "//hush@")),
    ] {
        let mut project = Project::new(&[("graphrun.toml", &format!("[fetch.f]\n{table}"))]);
        // Git refuses this proxy, and quotes it.
        let variables =
            [("http_proxy", "me:hush@127.0.0.1:x"), ("no_proxy", "x"), ("NO_PROXY", "x")];
        project.env.extend(variables.map(|(name, value)| (name.into(), value.into())));
        let outcome = project.run("make --json").says("127.0.0.1");
        let printed = outcome.stdout + &outcome.stderr;
        assert!(outcome.status != Some(0) && !printed.contains("hush"), "{printed}");
    }
}

#[test]
fn https_needs_a_trusted_certificate() {
    let site = Project::new(&[("a", "abc")]);
    tool(
        &site,
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key \
         -out cert -subj /CN=test -addext subjectAltName=IP:127.0.0.1 \
         -addext basicConstraints=critical,CA:FALSE",
    );
    let mut server = Command::new("openssl");
    server.args("s_server -WWW -accept 127.0.0.1:0 -key key -cert cert".split(' '));
    server.current_dir(site.path("")).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut server = server.spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.as_mut().unwrap()).lines().map_while(Result::ok);
    let address = lines.find_map(|line| Some(line.strip_prefix("ACCEPT ")?.to_owned())).unwrap();

    let mut project = from_url(&format!("https://{address}/a"));
    let untrusted = project.run("make");
    project.env.insert("SSL_CERT_FILE".into(), site.path("cert").display().to_string());
    let trusted = project.run("make");
    server.kill().and_then(|()| server.wait()).unwrap();
    untrusted.exits(1).says("SSL_CERT_FILE");
    trusted.exits(0);
    assert_eq!(project.read("results/f/a"), "abc");
}

#[test]
fn archives_are_unpacked_whatever_their_names() {
    let plain = tar(&[
        (EntryType::Regular, "./v1/é a.h", "text"),
        (EntryType::Regular, "v1/bin/run.sh", "true"),
        (EntryType::Symlink, "v1/b.h", "é a.h"),
        (EntryType::Link, "v1/c.h", "v1/é a.h"),
        (EntryType::Fifo, "v1/pipe", ""),
    ]);
    for archive in [gzip(&plain), plain] {
        let project = unpacking(&archive);
        project.make("").executed("1 fetch");
        assert_eq!(names(&project), ["f/v1/b.h", "f/v1/bin/run.sh", "f/v1/c.h", "f/v1/é a.h"]);
        project.edit("graphrun.toml", "unpack", "strip_components = 1\nunpack");
        project.make("").executed("");
        assert_eq!(names(&project), ["f/b.h", "f/bin/run.sh", "f/c.h", "f/é a.h"]);
        assert_eq!(project.read("results/f/b.h"), "text");
        let mode = project.path("results/f/bin/run.sh").metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o7100, 0o100);
    }
    let compressed = [BZ2, XZ, ZST].map(|hex: &str| {
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        ((0..hex.len()).step_by(2).map(byte).collect(), "data")
    });
    let others = [(zip(&[("d\\a", "abc")]), "d/a"), (gzip(b"abc"), "data")];
    for (archive, name) in others.into_iter().chain(compressed) {
        let project = unpacking(&archive);
        project.make("");
        assert_eq!(project.read(&format!("results/f/{name}")), "abc");
    }
}

#[test]
fn an_archive_cannot_write_outside_its_folder() {
    let victim = Project::new(&[("kept", "mine")]);
    let (folder, file) = (victim.path("").display().to_string(), victim.path("kept"));
    let (fine, file) = ((EntryType::Regular, "fine", "x"), file.to_str().unwrap());
    let archives = [
        tar(&[fine, (EntryType::Regular, "../../out", "x")]),
        tar(&[fine, (EntryType::Regular, file, "x")]),
        tar(&[(EntryType::Symlink, "d", &folder), (EntryType::Regular, "d/kept", "x")]),
        tar(&[fine, (EntryType::Symlink, "link", "../../graphrun.toml")]),
        tar(&[fine, (EntryType::Link, "link", file)]),
        zip(&[("fine", "x"), ("../../out", "x")]),
        zip(&[("..\\..\\out", "x")]),
        zip(&[(file, "x")]),
    ];
    for archive in archives {
        let project = unpacking(&archive);
        project.run("make").exits(1).says("cannot unpack").says("side");
        assert!(!project.path("results").exists() && !project.path("out").exists());
    }
    assert_eq!(victim.read("kept"), "mine");
}

#[test]
fn an_archive_that_is_broken_or_expands_too_far_is_refused() {
    let mut huge = tar::Header::new_gnu();
    huge.set_path("zeros").unwrap();
    huge.set_size(2 << 30);
    huge.set_cksum();
    unpacking(&gzip(huge.as_bytes())).run("make").exits(1).says("limit of 256.0 MiB");
    let whole = tar(&[(EntryType::Regular, "a", &"x".repeat(2000))]);
    unpacking(&whole[..1000]).run("make").exits(1).says("cannot unpack");
    unpacking(b"plain text").run("make").exits(1).says("remove `unpack = true`");
}

#[test]
fn too_many_entries_are_refused_before_one_is_stored() {
    let first = tar(&[(EntryType::Regular, "a", "the first file")]);
    let folder = tar(&[(EntryType::Directory, "b", "")]);
    // The members of a gzip file join into one stream.
    let thousand = gzip(&folder[..512].repeat(1000));
    let project = unpacking(&[gzip(&first[..1024]), thousand.repeat(250)].concat());
    project.run("make").exits(1).says("more than the limit of 250000 entries");
    assert!(!files_under(&project.store()).values().any(|bytes| bytes == b"the first file"));
}

#[test]
fn a_commit_is_fetched_as_it_was_committed() {
    let project = fetching("git = \"repo\"\nrev = \"v1\"");
    project.write("repo/inc/a.h", "one\n");
    project.write("repo/.gitattributes", "*.h export-ignore eol=crlf\n");
    let git = |line: &str| {
        tool(&project, &format!("git -C repo -c user.name=test -c user.email=test@test {line}"))
    };
    for line in ["init", "add .", "commit -m one", "tag -a v1 -m one"] {
        git(line);
    }
    let first = git("rev-parse HEAD");
    project.write("repo/inc/a.h", "two\n");
    git("commit -am two");

    project.run("make").exits(2).says(&format!("rev = \"{first}\""));
    project.edit("graphrun.toml", "v1", &git("rev-parse --short HEAD"));
    project.make("").executed("1 fetch");
    assert_eq!(project.read("results/f/inc/a.h"), "two\n");
    project.edit("graphrun.toml", &git("rev-parse --short HEAD"), "1234567");
    project.run("make").exits(1).says("no commit 1234567");
    project.edit("graphrun.toml", "1234567", &first);
    project.make("--offline").executed("1 fetch");
    fs::remove_dir_all(project.path("repo")).unwrap();
    forget(&project);
    project.make("").executed("");
    assert_eq!(project.read("results/f/inc/a.h"), "one\n");
}

#[test]
fn any_start_of_a_sha256_commit_is_enough() {
    let project = fetching("git = \"repo\"");
    project.write("repo/a", "abc");
    let git = |line: &str| {
        tool(&project, &format!("git -C repo -c user.name=test -c user.email=test@test {line}"))
    };
    for line in ["init --object-format=sha256", "add .", "commit -m one"] {
        git(line);
    }
    let (manifest, hash) = (project.read("graphrun.toml"), git("rev-parse HEAD"));
    for digits in [7, 40, 41, 64] {
        project.write("graphrun.toml", format!("{manifest}rev = '{}'", &hash[..digits]));
        project.make("").executed("1 fetch");
        assert_eq!(project.read("results/f/a"), "abc");
    }
}

#[test]
fn git_obeys_offline_and_its_complaints_show_no_token() {
    let server = Server::start(|_, _| response("401 Who\r\nWWW-Authenticate: Basic", b""));
    let mut project = fetching(&format!("git = \"{}/r\"", server.url.replace("//", "//hush@")));
    let no_helpers =
        [("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_ASKPASS", "")];
    project.env.extend(no_helpers.map(|(name, value)| (name.into(), value.into())));
    project.run("make --offline").exits(2).says("--offline");
    assert_eq!(server.requests(), 0);
    let log = project.run("make").exits(1).stderr;
    assert!(server.requests() > 0 && !log.contains("hush"), "{log}");
}

#[test]
fn a_file_under_results_is_made_first() {
    let step = "[step.s]\nrun = ['sh', '-c', 'printf abc > a']\noutputs = ['a']";
    let project = fetching(&format!("url = 'file:results/s/a'\n{ABC}\n{step}"));
    project.make("f").executed("1 fetch, 1 post");
}

#[test]
fn a_bad_table_is_refused_at_its_line() {
    let cases = [
        ("unpack = true", "either `url` or `git`", 1),
        ("url = \"data/a\"", "file:RELATIVE/PATH", 2),
        ("url = \"file://data/a\"", "another machine", 2),
        ("url = \"ftp://127.0.0.1/a\"", "over ftp", 2),
        ("url = \"file:a\"\nsha256 = \"abc\"", "64 hexadecimal digits", 3),
        ("url = \"file:a\"\nsha265 = \"abc\"", "did you mean `sha256`", 3),
        ("url = \"file:a\"\nfile_name = \"../a\"", "inside the target's folder", 3),
        ("url = \"file:a\"\nstrip_components = 1", "needs `unpack = true`", 3),
        ("git = \"a\"\nunpack = true", "goes with `url`", 3),
    ];
    for (keys, cause, line) in cases {
        fetching(keys).run("plan").exits(2).says(cause).says(&format!("graphrun.toml:{line}"));
    }
}

#[test]
fn a_name_in_an_archive_keeps_its_bytes() {
    let names = [&b"caf\xe9"[..], "café".as_bytes()].map(OsStr::from_bytes);
    let mut archive = tar::Builder::new(Vec::new());
    for name in names {
        let mut header = tar::Header::new_gnu();
        header.set_size(name.len() as u64);
        archive.append_data(&mut header, name, name.as_bytes()).unwrap();
    }
    let project = unpacking(&archive.into_inner().unwrap());
    project.make("");
    for name in names {
        assert_eq!(fs::read(project.path("results/f").join(name)).unwrap(), name.as_bytes());
    }
}
