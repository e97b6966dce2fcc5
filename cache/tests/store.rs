//! The store through its public interface: damage, concurrency, formats and collection.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use graphrun_cache::{Digest, Record, Store};
use tempfile::TempDir;
use walkdir::WalkDir;

fn key(name: &str) -> Digest {
    Digest::of(name)
}

/// Stores a record with a blob of 1,000 bytes.
fn put(store: &Store, name: &str) -> Record {
    let blob = store.put_blob(format!("{name:1000}").as_bytes()).unwrap();
    let record = Record { kind: "build".into(), payload: name.into(), blobs: vec![blob] };
    store.put_record(key(name), &record).unwrap();
    record
}

/// Does one whole run. To the store, it looks like a separate process.
fn run<T>(folder: &Path, work: impl FnOnce(&Store) -> T) -> T {
    let store = Store::open(folder).unwrap();
    let outcome = work(&store);
    store.finish();
    assert_eq!(store.take_warnings(), [""; 0]);
    outcome
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(folder).sort_by_file_name().into_iter().map(Result::unwrap);
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

fn present(folder: &Path, names: &[&'static str]) -> Vec<&'static str> {
    let store = Store::open(folder).unwrap();
    names.iter().copied().filter(|name| store.record(key(name)).is_some()).collect()
}

#[test]
fn records_and_blobs_outlive_the_process_and_can_be_replaced() {
    let folder = TempDir::new().unwrap();
    let (id, first) = run(folder.path(), |store| (store.id(), put(store, "a")));
    run(folder.path(), |store| {
        assert_eq!(store.id(), id);
        assert_eq!(store.record(key("a")), Some(first.clone()));
        assert_eq!(store.record(key("b")), None);
        assert_eq!(store.blob(first.blobs[0]).unwrap().len(), 1000);
        let second = Record { payload: "again".into(), ..first };
        store.put_record(key("a"), &second).unwrap();
        assert_eq!(store.record(key("a")), Some(second));
    });
    fs::remove_dir_all(&folder).unwrap();
    assert_ne!(run(folder.path(), Store::id), id);
}

#[test]
fn a_copy_is_independent_of_the_store_and_of_what_it_replaces() {
    let (folder, work) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let [source, copy] = ["source", "copy"].map(|name| work.path().join(name));
    fs::write(&source, "content").unwrap();
    run(folder.path(), |store| {
        let digest = store.put_file(&source).unwrap();
        assert_eq!(digest, Digest::of("content"));
        fs::write(&source, "edited").unwrap();
        fs::hard_link(&source, &copy).unwrap();
        assert!(store.copy_blob(digest, &copy).unwrap());
        assert_eq!(fs::read(&copy).unwrap(), b"content");
        assert_eq!(fs::read(&source).unwrap(), b"edited");
        fs::write(&copy, "altered").unwrap();
        assert_eq!(store.blob(digest).unwrap(), b"content");
        assert!(!store.copy_blob(key("absent"), &copy).unwrap());
        assert!(!copy.exists());
    });
}

#[test]
fn damage_to_any_one_file_costs_at_most_the_record_that_needs_it() {
    let harms: [fn(&Path, Vec<u8>); 3] = [
        |path, bytes| fs::write(path, &bytes[..bytes.len() / 2]).unwrap(),
        |path, bytes| fs::write(path, bytes.iter().map(|b| b ^ 4).collect::<Vec<_>>()).unwrap(),
        |path, _| fs::remove_file(path).unwrap(),
    ];
    let filled = || {
        let folder = TempDir::new().unwrap();
        run(folder.path(), |store| put(store, "a"));
        run(folder.path(), |store| put(store, "b"));
        folder
    };
    for (number, harm) in (0..files(filled().path()).len()).flat_map(|n| harms.map(|h| (n, h))) {
        let folder = filled();
        let path = &files(folder.path())[number];
        harm(path, fs::read(path).unwrap());
        let is_result =
            ["records", "blobs"].iter().any(|f| path.starts_with(folder.path().join(f)));

        let store = Store::open(folder.path()).unwrap();
        let lost: Vec<_> =
            ["a", "b"].into_iter().filter(|n| store.record(key(n)).is_none()).collect();
        assert_eq!(lost.len(), usize::from(is_result), "{path:?}");
        lost.iter().for_each(|name| drop(put(&store, name)));
        store.finish();
        assert_eq!(store.stats().records, 2);
        let verified = run(folder.path(), |store| store.verify().unwrap());
        assert_eq!(
            (verified.records, verified.blobs, verified.damaged.len()),
            (2, 2, 0),
            "{path:?}"
        );
    }
}

#[test]
fn verify_names_and_mends_damage() {
    let folder = TempDir::new().unwrap();
    let [a, _] = run(folder.path(), |store| ["a", "b"].map(|name| put(store, name)));
    let blob = format!("blobs/{0:.2}/{0}", a.blobs[0]);
    for file in [&blob, "index.sled/db", "format"] {
        fs::write(folder.path().join(file), "junk").unwrap();
    }
    let verified = run(folder.path(), |store| store.verify().unwrap());
    let named: Vec<_> = verified.damaged.iter().map(|damage| &damage.file).collect();
    assert_eq!(named, [&blob, &format!("records/{0:.2}/{0}", key("a")), "index.sled", "format"]);
    assert!(verified.damaged.iter().all(|damage| damage.mended));
    assert!(run(folder.path(), |store| store.verify().unwrap()).damaged.is_empty());
    assert_eq!(present(folder.path(), &["a", "b"]), ["b"]);
}

#[test]
fn a_newer_store_is_refused_untouched() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("format"), "graphrun store format 2\nand more\n").unwrap();
    let error = Store::open(folder.path()).err().unwrap().to_string();
    assert!(error.contains("format 2, newer"), "{error}");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn claims_let_each_key_be_computed_once() {
    let folder = TempDir::new().unwrap();
    let computed = AtomicUsize::new(0);
    let work = |store: &Store| {
        for name in (0..50).map(|number| number.to_string()) {
            let _outer = store.claim(key(&name)).unwrap();
            let _inner = store.claim(key(&format!("part of {name}"))).unwrap();
            if store.record(key(&name)).is_none() {
                computed.fetch_add(1, Ordering::Relaxed);
                put(store, &name);
            }
        }
    };
    thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(|| run(folder.path(), work)))));
    assert_eq!(computed.into_inner(), 50);
    assert!(files(&folder.path().join("claims")).is_empty());
    assert_eq!(run(folder.path(), Store::stats).kinds["build"].hits, 7 * 50);
}

#[test]
fn collection_takes_the_least_recently_used_first() {
    let folder = TempDir::new().unwrap();
    let names = ["a", "b", "c", "d"];
    names.iter().for_each(|name| drop(run(folder.path(), |store| put(store, name))));
    run(folder.path(), |store| store.record(key("a")).unwrap());
    let collected = run(folder.path(), |store| store.collect(Some(2500)).unwrap());
    assert_eq!((collected.removed_records, collected.removed_blobs), (2, 2));
    assert_eq!(collected.bytes, run(folder.path(), Store::stats).bytes);
    assert_eq!(present(folder.path(), &names), ["a", "d"]);
}

#[test]
fn collection_spares_what_a_run_in_progress_uses_and_files_that_are_not_ours() {
    let folder = TempDir::new().unwrap();
    run(folder.path(), |store| ["read", "idle"].map(|name| put(store, name)));
    let foreign = folder.path().join("blobs/my/notes.txt");
    fs::create_dir(foreign.parent().unwrap()).unwrap();
    fs::write(&foreign, "mine").unwrap();

    let busy = Store::open(folder.path()).unwrap();
    let read = busy.record(key("read")).unwrap();
    let unrecorded = busy.put_blob(b"its record is yet to come").unwrap();
    let scratch = busy.scratch().unwrap();
    let collected = run(folder.path(), |store| store.collect(Some(0)).unwrap());
    assert_eq!((collected.removed_records, collected.bytes), (1, collected.bytes_in_use));
    assert!(busy.blob(read.blobs[0]).is_some() && busy.blob(unrecorded).is_some());
    assert!(scratch.path().exists());

    busy.finish();
    assert_eq!(run(folder.path(), |store| store.collect(Some(0)).unwrap()).bytes, 0);
    assert!(foreign.exists());
}

#[test]
fn what_a_killed_run_left_is_swept() {
    let folder = TempDir::new().unwrap();
    run(folder.path(), |_| ());
    let left = folder.path().join("runs/run-graphrun-killed");
    fs::create_dir_all(left.join("scratch")).unwrap();
    fs::write(left.join("journal"), "").unwrap();
    run(folder.path(), |store| put(store, "a"));
    assert!(!left.exists());
}

#[test]
fn a_store_of_the_first_release_still_opens() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1");
    let folder = TempDir::new().unwrap();
    for file in files(&fixture) {
        let copy = folder.path().join(file.strip_prefix(&fixture).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(file, copy).unwrap();
    }
    run(folder.path(), |store| {
        assert!(store.verify().unwrap().damaged.is_empty());
        let record = store.record(Digest::of("0 16")).unwrap();
        assert_eq!((record.kind.as_str(), record.payload), ("post", vec![0; 200]));
        assert_eq!(store.blob(record.blobs[0]).unwrap(), [[0; 8], [1; 8]].concat());
    });
}
