//! A relay is the process that graphrun talks to on another machine. It starts the real worker
//! there, and replaces the worker after a fault. So a bad variant does not cost the place in a
//! cluster's queue, and a crash is never confused with a lost connection.

use std::io;

use anyhow::Result;

use super::handle::{Launcher, Worker};
use crate::model::fault::DeviceError;
use crate::system;
use crate::worker::protocol::{self, Reply, Request};
use crate::worker::waits::report_waits;

/// Passes requests from standard input to a local worker until the input closes.
pub fn relay() -> Result<()> {
    let launcher = Launcher::local()?;
    // When the relay ends, the worker's input closes, and the worker ends too.
    let requests = protocol::listen(|| system::exit_at_once());
    report_waits(|notice| {
        let _ = protocol::send(&mut io::stdout().lock(), &Reply::Waiting(notice.into()));
    });
    let mut worker = None;
    for (request, bytes) in requests {
        let mut pass_on = || -> Result<Reply, DeviceError> {
            let at_hand = worker.take().filter(|_| !matches!(request, Request::Renew));
            let worker = worker.insert(at_hand.map_or_else(|| Worker::start(&launcher), Ok)?);
            match request {
                Request::Renew => Ok(Reply::Done),
                _ => worker.call(&request, bytes.as_deref()),
            }
        };
        let reply = pass_on().unwrap_or_else(Reply::from);
        protocol::send(&mut io::stdout().lock(), &reply)?;
    }
    Ok(())
}
