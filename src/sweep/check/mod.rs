//! The data that a variant reads, the answers that it must give, and how they are compared.

pub mod array_file;
pub mod array_summary;
pub mod compare;
pub mod data;
pub mod draw;
pub mod impostors;
mod random;
pub mod rule;
