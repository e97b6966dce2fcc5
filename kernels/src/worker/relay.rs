//! Workers on another machine. A shell there gets a copy of this executable and runs it as a relay,
//! which starts the worker proper and replaces it after a fault. So a bad variant costs no place in
//! a cluster's queue, and a crash is never confused with a lost connection.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use graphrun_cache::Digest;

use super::protocol::{self, Reply, Request};
use super::{Launcher, Worker};
use crate::{Trouble, system};

/// More than any login banner.
const MOST_GREETING: u64 = 1 << 20;

struct Shipment {
    script: String,
    executable: Vec<u8>,
}

static SHIPMENT: LazyLock<Result<Shipment, Arc<io::Error>>> = LazyLock::new(|| {
    let executable = std::fs::read(std::env::current_exe()?)?;
    let machine = Command::new("uname").arg("-sm").output()?.stdout;
    let (digest, size, machine) =
        (Digest::of(&executable), executable.len(), String::from_utf8_lossy(&machine));
    let values = format!("digest={digest:.32} size={size} machine='{}'\n", machine.trim());
    Ok(Shipment { script: values + include_str!("ship.sh"), executable })
});

/// Turns a shell that reads its standard input into a relay. No word of ours is in its arguments,
/// which `ssh` would split again and `srun` would not.
pub(super) fn ship(shell: &mut impl Write, answers: &mut impl BufRead) -> io::Result<()> {
    let shipment = SHIPMENT.as_ref().map_err(|error| io::Error::other(Arc::clone(error)))?;
    shell.write_all(shipment.script.as_bytes())?;
    for line in answers.take(MOST_GREETING).split(b'\n') {
        match line? {
            line if line.ends_with(b"graphrun: send") => shell.write_all(&shipment.executable)?,
            line if line.ends_with(b"graphrun: ready") => return Ok(()),
            line if line.ends_with(b"graphrun: ready\r") || line.ends_with(b"graphrun: send\r") => {
                return Err(io::Error::other(
                    "a terminal alters the stream; ask for none, as with `ssh -T`",
                ));
            }
            _ => {}
        }
    }
    Err(io::Error::new(ErrorKind::UnexpectedEof, "it ended without running a shell"))
}

/// Passes requests from standard input to a local worker until the input closes.
pub fn relay() -> Result<()> {
    let launcher = Launcher::local()?;
    // The worker leaves when we do, since its input closes.
    let requests = protocol::listen(|| system::exit_at_once());
    let mut worker = None;
    for (request, bytes) in requests {
        let mut pass_on = || -> Result<Reply, Trouble> {
            let at_hand = worker.take().filter(|_| !matches!(request, Request::Renew));
            let worker = worker.insert(at_hand.map_or_else(|| Worker::start(&launcher), Ok)?);
            match request {
                Request::Renew => Ok(Reply::Done),
                _ => worker.call(&request, bytes.as_deref()),
            }
        };
        protocol::send(&mut io::stdout().lock(), &pass_on().unwrap_or_else(Reply::from))?;
    }
    Ok(())
}
