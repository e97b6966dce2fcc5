//! Every documented item of the four library crates in release 0.1.0, as an application may use it.
//!
//! Nothing here runs. If this file stops compiling, a change has broken such an application, so
//! mend the change and leave this file as it is.

#![allow(dead_code, reason = "the compiler's type check is the test")]

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io::{self, Read};
use std::ops::{AddAssign, Index, Range};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Stands for any value of a type.
fn any<T>() -> T {
    unreachable!("this file is only compiled")
}

/// Calls each function with its released signature. Generic parameters go first, in brackets.
macro_rules! functions {
    ($(
        $([$($generics:tt)*])? $($path:ident)::+ ($($name:ident: $type:ty),*) $(-> $result:ty)?;
    )*) => {$(
        const _: () = {
            fn call<$($($generics)*)?>($($name: $type),*) $(-> $result)? {
                $($path)::+($($name),*)
            }
        };
    )*};
}

/// Builds each struct from its released fields, so a new field is an error too.
macro_rules! structs {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {$(
        const _: fn() -> $name = || $name { $($field: any::<$type>()),* };
    )*};
}

/// Reads the fields of structs that are `#[non_exhaustive]`, and so may gain more.
macro_rules! fields {
    ($($name:ident { $($field:ident: $type:ty),* })*) => {$($(
        const _: fn($name) -> $type = |value| value.$field;
    )*)*};
}

/// Builds each released variant, and matches on all of them, so a new variant is an error too.
macro_rules! enums {
    ($($name:ident { $($variant:ident $(($payload:ty))?),* })*) => {$(
        const _: fn($name) -> $name = |value| match value {
            $($name::$variant { .. } => $name::$variant $((any::<$payload>()))?),*
        };
    )*};
}

/// Checks that types still implement their traits.
macro_rules! traits {
    ($($($type:ty),+: $bounds:tt;)*) => {$($(traits!(@one $type, $bounds);)+)*};
    (@one $type:ty, [$($bounds:tt)*]) => {
        const _: fn() = || {
            fn implements<T: $($bounds)*>() {}
            implements::<$type>();
        };
    };
}

mod cache {
    use std::collections::BTreeMap;

    use graphrun_cache::{
        Claim, Collected, Damage, Digest, KindStats, Record, Stats, Store, Verified,
    };

    use super::*;

    functions! {
        Digest::of(bytes: impl AsRef<[u8]>) -> Digest;
        Digest::of_file(path: &Path) -> io::Result<Digest>;
        Digest::of_value(value: &(impl Serialize + ?Sized)) -> Digest;
        Digest::as_bytes(digest: &Digest) -> &[u8; 32];
        Store::from_env(offline: bool) -> Result<Store>;
        Store::open(folder: &Path) -> Result<Store>;
        Store::folder(store: &Store) -> &Path;
        Store::id(store: &Store) -> Digest;
        Store::shared_cache(store: &Store) -> Option<String>;
        Store::blob(store: &Store, digest: Digest) -> Option<Vec<u8>>;
        Store::copy_blob(store: &Store, digest: Digest, to: &Path) -> Result<bool>;
        Store::record(store: &Store, key: Digest) -> Option<Record>;
        Store::put_blob(store: &Store, bytes: &[u8]) -> Result<Digest>;
        Store::put_file(store: &Store, path: &Path) -> Result<Digest>;
        Store::put_stream(store: &Store, reader: &mut dyn Read) -> Result<io::Result<Digest>>;
        Store::put_record(store: &Store, key: Digest, record: &Record) -> Result<()>;
        Store::claim(store: &Store, key: Digest) -> Result<Claim>;
        Store::scratch(store: &Store) -> Result<tempfile::TempDir>;
        Store::take_warnings(store: &Store) -> Vec<String>;
        Store::finish(store: &Store);
        Store::stats(store: &Store) -> Stats;
        Store::verify(store: &Store) -> Result<Verified>;
        Store::collect(store: &Store, max_bytes: Option<u64>) -> Result<Collected>;
    }
    structs! {
        Record { kind: String, payload: Vec<u8>, blobs: Vec<Digest> }
    }
    fields! {
        Stats { format: u64, records: u64, blobs: u64, bytes: u64, max_bytes: u64 }
        Stats { kinds: BTreeMap<String, KindStats> }
        KindStats { records: u64, bytes: u64, hits: u64 }
        Verified { records: u64, blobs: u64, damaged: Vec<Damage> }
        Damage { file: String, problem: String, mended: bool }
        Collected { removed_records: u64, removed_blobs: u64, freed_bytes: u64 }
        Collected { bytes: u64, bytes_in_use: u64 }
    }
    traits! {
        Claim, Collected, Damage, Digest, KindStats, Record, Stats, Store, Verified: [Send + Sync];
        Digest: [Copy + Ord + Hash + Debug + Display + Serialize + DeserializeOwned];
        Digest: [FromStr<Err = anyhow::Error>];
        Record: [Clone + Debug + Eq];
        Stats, KindStats, Verified, Collected: [Debug + Default + Serialize];
        Damage: [Debug + Serialize];
    }
}

mod graph {
    use graphrun_cache::{Digest, Store};
    use graphrun_graph::{
        Content, Count, Engine, FactId, Facts, History, Key, Kind, Memo, Node, Note, Observer,
        Outcome, Pending, Policy, Schedule, Scope, Snapshot, State, Subject, Tally, Visit, recall,
        remember,
    };

    use super::*;

    functions! {
        Kind::name(kind: Kind) -> &'static str;
        Key::new(kind: Kind, action: &str) -> Key;
        Key::text(key: Key, label: impl Into<String>, value: impl Display) -> Key;
        Key::content(key: Key, label: impl Into<String>, digest: Digest) -> Key;
        Key::kind(key: &Key) -> Kind;
        Key::digest(key: &Key) -> Digest;
        Node::new(name: impl Into<String>, key: Key) -> Node;
        Node::after(node: Node, keys: impl IntoIterator<Item = Digest>) -> Node;
        Node::name(node: &Node) -> &str;
        Node::kind(node: &Node) -> Kind;
        Node::digest(node: &Node) -> Digest;
        [T: Outcome] recall(store: &Store, node: Digest) -> Option<T>;
        [T: Outcome] remember(store: &Store, node: &Node, outcome: &T) -> Result<()>;
        ['a] Engine::new(store: &'a Store, observer: &'a dyn Observer, policy: Policy, jobs: usize)
            -> Result<Engine<'a>>;
        ['a] Engine::scope(engine: &'a Engine<'a>, target: &'a str, earlier: History) -> Scope<'a>;
        [T: Outcome] Scope::demand(
            scope: &Scope, node: &Node, compute: impl FnOnce() -> Result<T> + Send
        ) -> Result<T>;
        [T: Outcome] Scope::discover(
            scope: &Scope, node: &Node, compute: impl FnOnce() -> Result<(Node, T)> + Send
        ) -> Result<T>;
        [T: Outcome] Scope::redo(
            scope: &Scope, node: &Node, reason: &str, compute: impl FnOnce() -> Result<T> + Send
        ) -> Result<T>;
        [T: Outcome] Scope::keep(scope: &Scope, node: &Node, outcome: &T) -> Result<()>;
        [I: Sync, T: Send] Scope::map(
            scope: &Scope, items: &[I], width: usize, work: impl Fn(&I) -> Result<T> + Sync
        ) -> Result<Vec<T>>;
        Scope::into_history(scope: Scope, finished: bool) -> History;
        History::encode(history: &History) -> Vec<u8>;
        History::decode(bytes: &[u8]) -> History;
        History::tally(history: &History, target_failed: bool) -> Tally;
        History::graph(history: &History) -> petgraph::graph::DiGraph<&Visit, ()>;
        Tally::cached(nodes: [u32; 5]) -> Tally;
        Tally::nodes(tally: &Tally) -> [u32; 5];
        Tally::total(tally: &Tally) -> Count;
        Facts::check(facts: &mut Facts, ids: impl IntoIterator<Item = FactId>) -> bool;
        Facts::hold(facts: &Facts, ids: &[FactId]) -> bool;
        Facts::of_paths(facts: &Facts, wanted: impl Fn(&Path) -> bool) -> Facts;
        Facts::refresh(facts: &mut Facts) -> Vec<PathBuf>;
        Facts::get(facts: &Facts, id: FactId) -> (Subject, Option<Content>);
        Facts::observe(facts: &Facts, subject: Subject) -> io::Result<(FactId, Option<Content>)>;
        Facts::read(facts: &Facts, path: &Path, limit: u64)
            -> io::Result<(FactId, Option<Vec<u8>>)>;
        Facts::written(facts: &Facts, path: PathBuf, content: Content) -> FactId;
        Memo::unfinished(name: &str, origin: &str) -> Memo;
        Snapshot::load(path: &Path) -> Snapshot;
        ['a] Snapshot::note(snapshot: &'a Snapshot, name: &str) -> Option<&'a Note>;
        Snapshot::set_note(snapshot: &mut Snapshot, note: Note);
        Snapshot::save(snapshot: &mut Snapshot, path: &Path) -> Result<()>;
        Schedule::new(count: usize, needs: impl IntoIterator<Item = (usize, usize)>)
            -> Result<Schedule, Vec<usize>>;
        Schedule::closure(schedule: &Schedule, targets: impl IntoIterator<Item = usize>)
            -> Vec<usize>;
        Schedule::dependants(schedule: &Schedule, targets: impl IntoIterator<Item = usize>)
            -> Vec<usize>;
        Schedule::run(
            schedule: &Schedule, targets: &[usize], threads: usize,
            make: impl Fn(usize) -> bool + Sync
        );
    }
    const _: [Kind; 5] = Kind::ALL;
    const _: Pending = Pending;
    structs! {
        Policy { dry_run: bool, remeasure: bool, retry_failed: bool }
        Visit {
            name: String, kind: Kind, key: Digest, after: Vec<Digest>, state: State, failed: bool,
            reasons: Vec<String>
        }
        History { visits: Vec<Visit> }
        Count { ran: u32, cached: u32, failed: u32, would_run: u32 }
        Content { digest: Digest, executable: bool }
        Memo {
            name: String, origin: String, setting: Option<Digest>, needs: Vec<(String, Digest)>,
            inputs: Vec<FactId>, outputs: Vec<FactId>, product: Digest, nodes: [u32; 5],
            summary: String, history: Vec<u8>
        }
        Note { name: String, facts: Vec<FactId>, answer: String }
        Snapshot { facts: Facts, memos: Vec<Memo>, notes: Vec<Note> }
    }
    enums! {
        Kind { Fetch, Build, Run, Validate, Post, Memory }
        State { Ran, Cached, WouldRun, NotReached }
        Subject {
            File(PathBuf), Stat(PathBuf), Folder(PathBuf), Variable(String), Variables(String)
        }
    }
    traits! {
        Content, Count, Engine, FactId, Facts, History, Key, Kind, Memo, Node, Note, Pending,
            Policy, Schedule, Scope, Snapshot, State, Subject, Tally, Visit: [Send + Sync];
        Content, Count, FactId, History, Key, Kind, Memo, Note, State, Subject, Visit:
            [Clone + Debug + Serialize + DeserializeOwned];
        Content, Count, FactId, Kind, State, Tally: [Copy + Debug + Eq];
        Count, Facts, History, Policy, Snapshot, Tally: [Default];
        Kind: [Ord + Hash + Display];
        Key: [PartialEq];
        Node: [Clone + Debug];
        Policy: [Copy + Debug];
        Pending: [std::error::Error];
        Count, Tally: [AddAssign];
        Tally: [Index<Kind, Output = Count>];
        Subject: [Eq + Hash];
        Content: [From<Digest>];
        FactId: [Ord];
    }

    /// An outcome that takes the default of every method.
    #[derive(Serialize, serde::Deserialize)]
    struct PlainOutcome;

    impl Outcome for PlainOutcome {}

    #[derive(Serialize, serde::Deserialize)]
    struct FullOutcome;

    impl Outcome for FullOutcome {
        fn blobs(&self) -> Vec<Digest> {
            any()
        }

        fn failed(&self) -> bool {
            any()
        }
    }

    struct SilentObserver;

    impl Observer for SilentObserver {
        fn started(&self, _target: &str, _node: &Node) {}
        fn finished(&self, _target: &str, _visit: &Visit) {}
    }
}

mod tune {
    use graphrun_tune::{Error, Expr, Parameter, Search, Space, Strategy, Value};

    use super::*;

    functions! {
        Error::span(error: &Error) -> Option<Range<usize>>;
        Error::constraint(error: &Error) -> Option<usize>;
        Expr::parse(text: &str) -> Result<Expr, Error>;
        Expr::text(expr: &Expr) -> &str;
        Expr::names(expr: &Expr) -> Vec<&str>;
        Expr::eval(expr: &Expr, lookup: &dyn Fn(&str) -> Option<Value>) -> Result<Value, Error>;
        Value::as_f64(value: &Value) -> Option<f64>;
        Value::as_i64(value: &Value) -> Option<i64>;
        Value::is_true(value: &Value) -> bool;
        Value::repr(value: &Value) -> String;
        Space::new(
            params: Vec<Parameter>, constraints: &[Expr], constants: &dyn Fn(&str) -> Option<Value>
        ) -> Result<Space, Error>;
        Space::from_points(names: &[String], points: &[Vec<Value>]) -> Result<Space, Error>;
        Space::params(space: &Space) -> &[Parameter];
        Space::permutations(space: &Space) -> u128;
        Space::len(space: &Space) -> u64;
        Space::is_empty(space: &Space) -> bool;
        Space::point(space: &Space, index: u64) -> Vec<Value>;
        Space::position(space: &Space, values: &[Value]) -> Option<u64>;
        ['a] Search::new(space: &'a Space, strategy: Strategy, seed: u64, starts: &[u64])
            -> Search<'a>;
        Search::propose(search: &mut Search) -> Vec<u64>;
        Search::observe(search: &mut Search, index: u64, cost: Option<f64>);
    }
    structs! {
        Parameter { name: String, values: Vec<Value> }
    }
    enums! {
        Value { Bool(bool), Int(i64), Float(f64), Str(Arc<str>), List(Arc<[Value]>) }
        Strategy { Exhaustive, Random, Guided }
    }
    traits! {
        Error, Expr, Parameter, Space, Strategy, Value: [Clone + Debug + Send + Sync];
        Search: [Send + Sync];
        Error: [std::error::Error];
        Parameter, Value: [PartialEq];
        Strategy, Value: [Serialize + DeserializeOwned + JsonSchema];
        Strategy: [Copy + Default + Eq];
        Value: [Display + From<bool> + From<i64> + From<f64> + From<Vec<Value>>];
        Value: [for<'a> From<&'a str>];
    }
}

mod kernels {
    use graphrun_kernels::opencl3::context::Context;
    use graphrun_kernels::opencl3::kernel::Kernel;
    use graphrun_kernels::{BuildOptions, Registry, RegistryBuilder, default_context};

    use super::*;

    functions! {
        default_context() -> Result<Context>;
        Registry::builder() -> RegistryBuilder;
        Registry::context(registry: &Registry) -> &Context;
        Registry::names(registry: &Registry) -> impl Iterator<Item = &str>;
        Registry::kernel(registry: &Registry, name: &str, options: &BuildOptions) -> Result<Kernel>;
        Registry::compilations(registry: &Registry) -> usize;
        Registry::take_warnings(registry: &Registry) -> Vec<String>;
        RegistryBuilder::folder(builder: RegistryBuilder, folder: impl Into<PathBuf>)
            -> RegistryBuilder;
        RegistryBuilder::pack(builder: RegistryBuilder, file: impl Into<PathBuf>)
            -> RegistryBuilder;
        RegistryBuilder::store(builder: RegistryBuilder, folder: impl Into<PathBuf>)
            -> RegistryBuilder;
        RegistryBuilder::open(builder: RegistryBuilder, context: impl Into<Arc<Context>>)
            -> Result<Registry>;
        BuildOptions::new() -> BuildOptions;
        BuildOptions::define(options: BuildOptions, name: &str, value: impl Display)
            -> BuildOptions;
        BuildOptions::flag(options: BuildOptions, flag: &str) -> BuildOptions;
        BuildOptions::when(
            options: BuildOptions, condition: bool, add: impl FnOnce(BuildOptions) -> BuildOptions
        ) -> BuildOptions;
    }
    traits! {
        BuildOptions, Registry, RegistryBuilder: [Send + Sync];
        BuildOptions, RegistryBuilder: [Clone + Debug + Default];
        BuildOptions: [Eq + Hash];
    }
}
