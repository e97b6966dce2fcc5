//! The worker's main loop.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use graphrun_cache::Digest;
use parking_lot::Mutex;

use super::bench::{Bench, Output, Stock};
use super::folder::Folder;
use super::processor::Meter;
use super::protocol::{self, Inventory, Launched, Reply, Request};
use super::sampling;
use super::watchdog::Watchdog;
use crate::driver::{self, Session};
use crate::{DeviceKind, Job, Program, Quiet, Trouble, Values, system};

/// Answers requests on standard input and output until the input closes, then ends the process.
/// Call it before any thread has been started.
pub fn serve() -> Result<()> {
    system::forbid_core_dumps();
    let (folder, stdout) = Folder::enter()?;
    configure_drivers(&folder.path);
    let replies = Arc::new(Mutex::new(stdout));

    let path = folder.path.clone();
    let requests = protocol::listen(move || leave(&path));

    let mut server =
        Server { folder, replies, stock: None, unrefined: HashMap::new(), launched: None };
    for (request, bytes) in requests {
        let reply =
            server.answer_if_room(request, bytes.unwrap_or_default()).unwrap_or_else(Reply::from);
        if protocol::send(&mut *server.replies.lock(), &reply).is_err() {
            break;
        }
    }
    leave(&server.folder.path)
}

/// Among other things, keeps their caches in `folder`.
#[allow(unsafe_code)]
fn configure_drivers(folder: &Path) {
    let (pocl, cuda) = (folder.join("pocl"), folder.join("cuda"));
    let variables = [
        ("POCL_CACHE_DIR", pocl.as_os_str()),
        ("POCL_KERNEL_CACHE", "1".as_ref()),
        // PoCL writes out a group of two work-items in full, and then aborts on some barriers.
        ("POCL_FULL_REPLICATION_THRESHOLD", "1".as_ref()),
        ("CUDA_CACHE_PATH", cuda.as_os_str()),
        ("CUDA_CACHE_DISABLE", "0".as_ref()),
        (driver::PRIVATE_CACHES, folder.as_os_str()),
    ];
    // SAFETY: `serve` calls this before it starts a thread, and is itself called before any.
    unsafe { system::set_variables(&variables) };
}

fn leave(folder: &Path) -> ! {
    let _ = fs::remove_dir_all(folder);
    system::exit_at_once()
}

struct Server {
    folder: Folder,
    replies: Arc<Mutex<File>>,
    stock: Option<Stock>,
    /// Programs whose binary will gain the code that their first launch compiles.
    unrefined: HashMap<Digest, Program>,
    launched: Option<Current>,
}

/// The job that was launched last.
struct Current {
    /// Freed once it has been timed.
    bench: Option<Bench>,
    time_ms: f64,
    outputs: Vec<Output>,
}

impl Server {
    /// No binary and no fault is believed if it came about on a full disk.
    fn answer_if_room(&mut self, request: Request, bytes: Vec<u8>) -> Result<Reply, Trouble> {
        let opens = matches!(request, Request::Open(_));
        let reply = self.answer(request, bytes);
        if opens || matches!(reply, Err(_) | Ok(Reply::Built(_) | Reply::Refined(Some(_)))) {
            self.folder.check_room()?;
        }
        reply
    }

    fn answer(&mut self, request: Request, bytes: Vec<u8>) -> Result<Reply, Trouble> {
        let stock = match (&request, &mut self.stock) {
            (Request::Inventory, _) => return Ok(Reply::Inventory(inventory())),
            (Request::Open(index), _) => return Ok(self.open(*index).map(|()| Reply::Done)?),
            (_, stock) => stock.as_mut().context("no device is open")?,
        };
        let (lock, on_host) =
            (stock.session.lock.clone(), stock.session.device.kind == DeviceKind::Cpu);
        let _quiet = match request {
            Request::Time(..) | Request::Race(..) => Some(Quiet::alone(&lock)?),
            Request::Launch(_) => Some(Quiet::busy(&lock)?),
            _ => on_host.then(|| Quiet::busy(&lock)).transpose()?,
        };
        Ok(match request {
            Request::Inventory | Request::Open(_) | Request::Renew => Reply::Done,
            Request::Build(name, source) => {
                let (program, built) = stock
                    .watchdog
                    .compiling(|| stock.session.compiler().build(&source, Path::new("headers")))?;
                stock.programs.insert(name, program);
                if stock.session.device.is_pocl() {
                    self.unrefined.insert(name, source);
                }
                Reply::Built(built)
            }
            Request::Load(name, binary) => {
                let program = stock.watchdog.compiling(|| stock.session.compiler().load(&binary));
                Reply::Loaded(program.map(|program| stock.programs.insert(name, program)).is_some())
            }
            Request::Refine(name) => {
                // A program's binary is fixed by the first query, so it takes a second program to get
                // the new code. PoCL answers that build from its cache, without compiling.
                let again = self.unrefined.remove(&name).and_then(|source| {
                    stock
                        .watchdog
                        .compiling(|| stock.session.compiler().build(&source, Path::new("headers")))
                        .ok()
                });
                Reply::Refined(again.map(|(_, built)| built.binary))
            }
            Request::Hold(name, element) => {
                stock.data.insert(name, (element, bytes));
                Reply::Done
            }
            Request::KeepOnly(names) => {
                self.launched = None;
                stock.programs.retain(|name, _| names.contains(name));
                stock.data.retain(|name, _| names.contains(name));
                self.unrefined.retain(|name, _| names.contains(name));
                Reply::Done
            }
            Request::Launch(job) => {
                self.launched = None;
                let (current, launched) = launch(stock, &self.folder, job)?;
                self.launched = Some(current);
                Reply::Launched(launched)
            }
            Request::Time(timing, slow_ms) => {
                let current = self.launched.as_mut().context("nothing was launched")?;
                let mut bench = current.bench.take().context("the job was timed already")?;
                let mut meter = Meter::new(1, on_host);
                let mut samples = sampling::trial(&timing, current.time_ms, slow_ms, &mut |job| {
                    bench.sample(stock, job, &timing, &mut meter)
                })?;
                meter.annotate(std::slice::from_mut(&mut samples));
                Reply::Timed(samples)
            }
            Request::Race(jobs, timing) => {
                self.launched = None;
                let mut bench = Bench::set_up(stock, &jobs)?;
                let mut meter = Meter::new(jobs.len(), on_host);
                let mut all = sampling::race(jobs.len(), &timing, &mut |job| {
                    bench.sample(stock, job, &timing, &mut meter)
                })?;
                if timing.repeats.is_none() && meter.is_busy() {
                    sampling::prolong(&mut all, &mut |job| {
                        bench.sample(stock, job, &timing, &mut meter)
                    })?;
                }
                meter.annotate(&mut all);
                Reply::Raced(all)
            }
            Request::Judge(expectation) => {
                let Output { spec, bytes, .. } = output(&self.launched, &expectation.buffer)?;
                let (element, want) = stock.data(expectation.reference)?;
                let (got, want) = (
                    Values { element: spec.element, bytes },
                    Values { element: *element, bytes: want },
                );
                Reply::Judged(expectation.judge(&spec.layout.shape(), got, want))
            }
            Request::Output(name) => {
                Reply::Output(output(&self.launched, &name)?.bytes.clone().into())
            }
        })
    }

    fn open(&mut self, index: usize) -> Result<()> {
        let (device, handle) =
            driver::devices().into_iter().nth(index).context("the device has disappeared")?;
        let (replies, path) = (Arc::clone(&self.replies), self.folder.path.clone());
        let watchdog = Watchdog::start(move |fault| {
            let _ = protocol::send(&mut *replies.lock(), &Reply::Fault(fault));
            leave(&path)
        });
        let session = Session::open(device, handle)?;
        self.stock =
            Some(Stock { session, watchdog, programs: HashMap::new(), data: HashMap::new() });
        Ok(())
    }
}

fn launch(stock: &Stock, folder: &Folder, job: Job) -> Result<(Current, Launched), Trouble> {
    let mut bench = Bench::set_up(stock, &[job])?;
    folder.take_printed()?;
    let launched = bench.launch(stock);
    let printed = folder.take_printed()?;
    let (time_ms, mut outputs) = launched.map_err(|mut trouble| {
        if let Trouble::Variant(fault) = &mut trouble
            && !printed.is_empty()
        {
            fault.log += &format!("\nit printed:\n{printed}");
        }
        trouble
    })?;
    bench.find_unwritten(stock, &mut outputs)?;
    let unwritten = outputs
        .iter_mut()
        .filter_map(|output| Some((output.spec.name.clone(), output.unwritten.take()?)))
        .collect();
    Ok((Current { bench: Some(bench), time_ms, outputs }, Launched { printed, unwritten }))
}

fn output<'a>(launched: &'a Option<Current>, name: &str) -> Result<&'a Output> {
    let mut outputs = launched.iter().flat_map(|current| &current.outputs);
    outputs
        .find(|output| output.spec.name == name)
        .with_context(|| format!("there is no output `{name}`"))
}

fn inventory() -> Inventory {
    let devices = driver::devices().into_iter().map(|(device, _)| device).collect();
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let mapped = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
    let libraries: BTreeSet<_> =
        mapped.filter(|path| path.contains(".so")).map(PathBuf::from).collect();
    Inventory { devices, libraries: libraries.into_iter().collect() }
}
