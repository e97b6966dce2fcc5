//! Keeps a command alive for further actions, if starting it costs more than its work.
//!
//! The actions differ only in the file [`REQUEST`]. If the command finds the pipe `.done` after its
//! work, it writes its status there as one byte, waits for a byte on the pipe `.more`, and starts
//! over. Each action's trace is all that the process has read so far.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, ExitStatus};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;
use graphrun_cache::Digest;
use parking_lot::Mutex;
use rustix::fs::{CWD, Mode, mkfifoat};

use super::accesses::Accesses;
use super::process_group::start_leader;
use super::runs::{Ending, Runs};
use super::sandbox::Sandbox;
use super::tracer::{self, Access};
use super::tree::Origin;
use crate::input::encoding;

pub const REQUEST: &str = ".request.json";
/// The tracer's thread writes this byte to `.done` when the process has ended.
const ENDED: u8 = u8::MAX;

struct Resident {
    sandbox: Arc<Sandbox>,
    accesses: Arc<Mutex<Accesses>>,
    more: File,
    statuses: mpsc::Receiver<u8>,
    log: File,
    /// How much of the log belongs to earlier actions.
    logged: u64,
    group: Child,
    tracer: Option<JoinHandle<()>>,
}

impl Runs<'_> {
    /// Like [`Self::run`], in a process that has served an earlier action of this run, if one is idle.
    /// Also returns those of the `outputs` that exist.
    pub fn run_resident<const N: usize>(
        &mut self,
        outputs: [&str; N],
    ) -> Result<(Ending, [Option<Vec<u8>>; N])> {
        let (cx, name) = (self.cx, self.resident_name());
        let mut idle = cx.run.residents.lock();
        let found = idle.iter().position(|(other, _)| *other == name);
        let found = found.and_then(|at| idle.swap_remove(at).1.downcast::<Resident>().ok());
        drop(idle);
        if tracer::is_available() {
            let (start, busy) = (Instant::now(), cx.busy()?);
            let mut resident = match found {
                Some(resident) => resident.resume(self)?,
                None => Resident::start(self)?,
            };
            if let Some(ending) = resident.ending(self.action.limit, start)? {
                let files = outputs.map(|name| fs::read(resident.sandbox.work.join(name)).ok());
                (self.accesses, self.timed_out) =
                    (resident.accesses.lock().clone(), ending.timed_out);
                if !ending.timed_out {
                    cx.run.residents.lock().push((name, resident));
                }
                return Ok((ending, files));
            }
            drop(busy);
        }
        // Earlier work may have harmed a process, so only a run of its own tells why one has ended.
        let ending = self.run()?;
        Ok((ending, outputs.map(|name| fs::read(self.path(name).ok()?).ok())))
    }

    /// A digest of all that a process was started with, but its first request.
    fn resident_name(&self) -> Digest {
        let action = &self.action;
        let files = action.tree.files.iter().filter(|(path, _)| *path != REQUEST);
        let files = Vec::from_iter(files.map(|(path, file)| (path, file.content)));
        Digest::of_value(&(
            &action.words,
            &action.env,
            &action.inherited,
            &action.search_path,
            files,
        ))
    }
}

impl Resident {
    fn start(runs: &mut Runs) -> Result<Box<Self>> {
        let sandbox = Arc::new(Sandbox::new(runs.cx, None)?);
        runs.write_tree(&sandbox)?;
        let pipe = |name| {
            mkfifoat(CWD, sandbox.work.join(name), Mode::RUSR | Mode::WUSR)?;
            // A pipe that is open for both never waits for its other end.
            File::options().read(true).write(true).open(sandbox.work.join(name))
        };
        let (more, done, command) = (pipe(".more")?, pipe(".done")?, runs.command(&sandbox)?);
        let (log, group) = (tempfile::tempfile_in(&sandbox.top)?, start_leader()?);
        let accesses = Arc::new(Mutex::new(Accesses::default()));
        let (noted, place, id) = (accesses.clone(), sandbox.clone(), group.id().cast_signed());
        let (output, mut ended) = (log.try_clone()?, done.try_clone()?);
        let tracer = thread::spawn(move || {
            let listen = &mut |access, path: &Path| noted.lock().note(&place, access, path);
            listen(Access::Execute, Path::new(command.get_program()));
            let _ = tracer::run_without_gaps(&command, &output, id, listen);
            let _ = ended.write_all(&[ENDED]);
        });
        let (sender, statuses) = mpsc::channel();
        thread::spawn(move || {
            let bytes = std::io::BufReader::new(done).bytes().map_while(Result::ok);
            bytes.take_while(|byte| *byte != ENDED).try_for_each(|byte| sender.send(byte))
        });
        let tracer = Some(tracer);
        Ok(Box::new(Self { sandbox, accesses, more, statuses, log, logged: 0, group, tracer }))
    }

    fn resume(mut self: Box<Self>, runs: &Runs) -> Result<Box<Self>> {
        if let Some(Origin::Bytes(request)) =
            runs.action.tree.files.get(REQUEST).map(|file| &file.origin)
        {
            fs::write(self.sandbox.work.join(REQUEST), &**request)?;
        }
        self.more.write_all(&[0])?;
        Ok(self)
    }

    /// Waits for the current work. Returns `None` if the process ends instead.
    fn ending(&mut self, limit: Option<f64>, start: Instant) -> Result<Option<Ending>> {
        let limit = limit.map_or(Duration::MAX, Duration::from_secs_f64);
        let (status, timed_out) = match self.statuses.recv_timeout(limit) {
            Ok(status) => (status, false),
            Err(mpsc::RecvTimeoutError::Timeout) => (ENDED, true),
            Err(mpsc::RecvTimeoutError::Disconnected) => return Ok(None),
        };
        let from = std::mem::replace(&mut self.logged, self.log.stream_position()?);
        let mut bytes = vec![0; (self.logged - from) as usize];
        self.log.read_exact_at(&mut bytes, from)?;
        Ok(Some(Ending {
            status: ExitStatus::from_raw(i32::from(status) << 8),
            log: self.sandbox.portable(encoding::decode(&bytes).trim_end()),
            seconds: start.elapsed().as_secs_f64(),
            timed_out,
        }))
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        // The leader kills its group once its input is closed, which `wait` does.
        let _ = self.group.wait();
        let _ = self.tracer.take().map(JoinHandle::join);
    }
}
