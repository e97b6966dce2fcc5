//! Copies this executable to another machine through a shell there, and starts it as a relay.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use graphrun_cache::Digest;

/// The most bytes to read before the shell answers. This is more than any login banner.
const MOST_GREETING: u64 = 1 << 20;

/// What is sent to every remote shell.
struct Payload {
    script: String,
    executable: Vec<u8>,
}

static PAYLOAD: LazyLock<Result<Payload, Arc<io::Error>>> = LazyLock::new(|| {
    let executable = std::fs::read(std::env::current_exe()?)?;
    let machine = Command::new("uname").arg("-sm").output()?.stdout;
    let (digest, size, machine) =
        (Digest::of(&executable), executable.len(), String::from_utf8_lossy(&machine));
    let values = format!("digest={digest:.32} size={size} machine='{}'\n", machine.trim());
    Ok(Payload { script: values + include_str!("ship.sh"), executable })
});

/// Turns a shell that reads its standard input into a relay. Nothing is passed as an argument,
/// because `ssh` splits arguments into words again and `srun` does not.
pub(super) fn ship(shell: &mut impl Write, answers: &mut impl BufRead) -> io::Result<()> {
    let payload = PAYLOAD.as_ref().map_err(|error| io::Error::other(Arc::clone(error)))?;
    shell.write_all(payload.script.as_bytes())?;
    for line in answers.take(MOST_GREETING).split(b'\n') {
        match line? {
            line if line.ends_with(b"graphrun: send") => shell.write_all(&payload.executable)?,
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
