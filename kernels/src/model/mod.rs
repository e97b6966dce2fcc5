//! Plain data that every other layer shares: devices, programs, jobs and their faults. Nothing here
//! calls a driver.

pub(crate) mod argument;
pub(crate) mod compare;
pub(crate) mod compare_items;
pub(crate) mod data_type;
pub(crate) mod device;
pub(crate) mod dispatcher;
pub(crate) mod element;
pub mod encoding;
pub(crate) mod fault;
pub(crate) mod job;
pub(crate) mod language;
pub(crate) mod measurement;
pub(crate) mod options;
pub(crate) mod program;
pub mod sampling;
pub(crate) mod shipped;
pub(crate) mod signature;
pub(crate) mod small_float;
pub(crate) mod source;
pub(crate) mod staging;
pub(crate) mod steps;
pub(crate) mod tensor_map;
pub(crate) mod tolerance;
pub(crate) mod type_layout;
pub(crate) mod values;
