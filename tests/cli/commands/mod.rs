//! The commands other than `make`.

mod basics;
mod compare;
mod output;
mod replay;
mod report;
mod verify;
