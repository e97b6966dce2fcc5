//! Expressions, spaces and search.
