//! The commands other than `make`.

mod basics;
mod compare;
mod replay;
mod report;
mod verify;
