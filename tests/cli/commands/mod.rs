//! The commands other than `make`.

mod basics;
mod compare;
mod gate;
mod history;
mod init;
mod output;
mod replay;
mod report;
mod report_reasons;
mod verify;
