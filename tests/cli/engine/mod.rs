//! The engine through the command line: keys, the store, publishing, kills and workers elsewhere.

mod cache;
mod cluster;
mod concurrency;
mod detours;
mod disk;
mod fetch;
mod formats;
mod incremental;
mod inputs;
mod keys;
mod kills;
mod leftovers;
mod proxies;
mod publishing;
mod s3_errors;
mod secrets;
mod shared_cache;
mod steps;
mod stored_sweeps;
mod traces;
mod used_folders;
mod watch;
