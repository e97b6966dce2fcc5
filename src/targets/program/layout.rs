//! The fixed paths of the sandbox in which a program's commands run.

/// A placeholder for the sandbox's folder. It is replaced only when a command runs, so that no key
/// contains a temporary path.
pub const ROOT: &str = "/graphrun-sandbox";
/// The folder inside the sandbox for graphrun's own files, such as scripts and lists of headers.
pub const PRIVATE: &str = ".graphrun";
