//! The incremental engine.
