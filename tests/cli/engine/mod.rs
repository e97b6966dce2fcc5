//! The engine through the command line: keys, the store, publishing, kills and workers elsewhere.

mod cache;
mod cluster;
mod concurrency;
mod disk;
mod fetch;
mod formats;
mod incremental;
mod keys;
mod kills;
mod proxies;
mod publishing;
mod s3_errors;
mod secrets;
mod shared_cache;
mod steps;
mod used_folders;
mod watch;
