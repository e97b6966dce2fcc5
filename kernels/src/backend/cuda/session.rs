//! CUDA's implementation of the back-end traits.
//!
//! Compiling needs no context, and making one takes long. So a worker that only compiles makes
//! none, another makes it in a thread, and a program is loaded when it is first used.

use std::cell::{Cell, OnceCell};
use std::collections::{BTreeMap, HashMap};
use std::ffi::{CString, OsString, c_int};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow};

use super::compile::{Compiler, Listing};
use super::devices;
use super::driver::{Address, Driver, Error, Handle, Owned, STREAM, check, driver, unless_refused};
use super::graph::Graph;
use super::helpers::{COUNT_EQUAL, Helper};
use super::launch::{BoundKernel, allow_shared};
use crate::backend::nvidia::PAUSE;
use crate::backend::nvidia::cubin;
use crate::backend::traits::{Backend, Session};
use crate::model::device::Device;
use crate::model::encoding;
use crate::model::fault::{DeviceError, Status};
use crate::model::job::Launch;
use crate::model::measurement::{LOCAL_BYTES, Measurements, OCCUPANCY};
use crate::model::program::{Binary, Built, Program};

pub(crate) struct Cuda;

impl Backend for Cuda {
    type Session = CudaSession;

    fn variables(_folder: &Path) -> Vec<(&'static str, OsString)> {
        Vec::new()
    }

    fn devices() -> Result<(Vec<Device>, Vec<PathBuf>)> {
        devices::list(driver()?)
    }

    fn open(device: Device) -> Result<CudaSession> {
        let driver = driver()?;
        let (toolkit, nvrtc) = devices::toolkit_of(driver, &device)?;
        Ok(CudaSession {
            compiler: Compiler::new(&toolkit, nvrtc, &device)?,
            device,
            driver,
            starting: Cell::new(None),
            has_started: false.into(),
            is_idle: true.into(),
            pause: OnceCell::new(),
            comparer: OnceCell::new(),
        })
    }
}

pub(crate) struct CudaSession {
    device: Device,
    compiler: Compiler,
    driver: &'static Driver,
    /// The thread that makes the context, until the context is first needed.
    starting: Cell<Option<JoinHandle<Result<Handle>>>>,
    has_started: Cell<bool>,
    /// Whether nothing has been launched since the last wait.
    is_idle: Cell<bool>,
    /// graphrun's own kernels, if the driver takes them.
    pause: OnceCell<Option<Helper>>,
    comparer: OnceCell<Option<Helper>>,
}

pub(crate) struct Module {
    cubin: Vec<u8>,
    /// The assembler's report.
    report: String,
    symbols: BTreeMap<String, String>,
    loaded: OnceCell<Owned<Handle>>,
}

pub(crate) struct Memory {
    address: Address,
    /// A slice or a module's variable owns no allocation.
    _allocation: Option<Owned<Address>>,
}

pub(crate) enum Launchable {
    Kernel(BoundKernel),
    Graph(Graph),
}

/// The marks before and after a launch. Marks cost time, so a launch that follows another has no
/// mark before it.
pub(crate) struct Marks {
    start: Option<Owned<Handle>>,
    end: Owned<Handle>,
}

impl Module {
    fn new(binary: &Binary) -> Option<Self> {
        let (cubin, report) = cubin::split(&binary.0[1])?;
        let (report, symbols) = (encoding::decode(report), Listing::of(binary)?.symbols);
        Some(Self { cubin: cubin.into(), report, symbols, loaded: OnceCell::new() })
    }

    fn symbol(&self, name: &str) -> &str {
        self.symbols.get(name).map_or("", String::as_str)
    }
}

impl CudaSession {
    fn loaded(&self, module: &Module) -> Result<Handle, DeviceError> {
        if let Some(loaded) = module.loaded.get() {
            return Ok(loaded.value);
        }
        let driver = self.driver;
        // SAFETY: the bytes are a whole ELF file, which the driver copies.
        let load = |handle: &mut Handle| unsafe {
            (driver.cuModuleLoadData)(handle, module.cubin.as_ptr())
        };
        let loaded = Owned::new(load, driver.cuModuleUnload)?;
        Ok(module.loaded.get_or_init(|| loaded).value)
    }

    fn function(&self, module: &Module, entry: &str) -> Result<Handle, DeviceError> {
        let (handle, mut function) = (self.loaded(module)?, 0);
        let symbol = CString::new(module.symbol(entry)).unwrap_or_default();
        // SAFETY: the module is loaded, and the symbol ends with a NUL.
        check(unsafe { (self.driver.cuModuleGetFunction)(&mut function, handle, symbol.as_ptr()) })
            .map_err(|error| {
                // The driver loads a kernel only now, so it may also run out of memory here.
                error.explained(Status::Launch, format!("cannot find kernel `{entry}` ({error})"))
            })?;
        Ok(function)
    }

    /// The share of a multiprocessor's threads that the launch can keep resident. There is none if
    /// the driver would refuse the launch.
    fn occupancy(&self, module: &Module, launch: &Launch) -> Result<Option<f64>> {
        let (driver, function) = match self.function(module, &launch.entry) {
            Err(DeviceError::Variant(_)) => return Ok(None),
            function => (self.driver, function?),
        };
        let (threads, shared) = (launch.block().iter().product::<usize>(), launch.local_bytes());
        let (count, mut blocks) = (driver.cuOccupancyMaxActiveBlocksPerMultiprocessor, 0);
        let counted = allow_shared(driver, function, shared as u32).and_then(|()| {
            // SAFETY: the function belongs to a module that is loaded.
            check(unsafe { count(&mut blocks, function, threads as c_int, shared as usize) })
        });
        let ordinal = self.device.position[1] as c_int;
        let most = devices::attribute(driver, ordinal, devices::MULTIPROCESSOR_THREADS)?;
        let share = f64::from(blocks) * threads.next_multiple_of(32) as f64 / f64::from(most);
        Ok(unless_refused(counted)?.map(|()| share))
    }

    fn mark(&self) -> Result<Owned<Handle>, Error> {
        // SAFETY: the pointer outlives the call.
        let create = |event: &mut Handle| unsafe { (self.driver.cuEventCreate)(event, 0) };
        Owned::new(create, self.driver.cuEventDestroy_v2)
    }

    fn record(&self, mark: &Owned<Handle>) -> Result<(), Error> {
        // SAFETY: the handle is that of a live event.
        check(unsafe { (self.driver.cuEventRecord)(mark.value, STREAM) })
    }
}

impl Session for CudaSession {
    type Program = Module;
    type Memory = Memory;
    type Kernel = Launchable;
    type Event = Marks;

    const CANARY: &str = "__global__ void canary(float *out) { *out = 1; }";

    const FILL_LOCAL: &str = "
        __global__ void fill_local(unsigned words, unsigned pattern, unsigned *started,
                                   unsigned patience) {
            extern __shared__ volatile unsigned memory[];
            for (unsigned i = threadIdx.x; i < words; i += blockDim.x) memory[i] = pattern;
            if (threadIdx.x == 0) {
                atomicAdd(started, 1);
                while (patience-- > 0 && *(volatile unsigned *)started < gridDim.x) {}
            }
        }";

    fn device(&self) -> &Device {
        &self.device
    }

    fn start_opening(&self) {
        let (driver, listed) = (self.driver, self.device.clone());
        self.starting.set(Some(std::thread::spawn(move || {
            devices::confirm(driver, &listed)?;
            let (mut context, ordinal) = (0, listed.position[1] as c_int);
            // SAFETY: the pointer outlives the call, and the driver checks the ordinal.
            check(unsafe { (driver.cuDevicePrimaryCtxRetain)(&mut context, ordinal) })?;
            Ok(context)
        })));
        self.has_started.set(true);
    }

    fn wait_until_open(&self) -> Result<()> {
        (!self.has_started.get()).then(|| self.start_opening());
        let Some(starting) = self.starting.take() else { return Ok(()) };
        let context = starting.join().map_err(|_| anyhow!("the driver's thread has failed"))?;
        let context = context.with_context(|| format!("cannot open {}", self.device.name))?;
        // SAFETY: the handle is that of a context which is never released.
        Ok(check(unsafe { (self.driver.cuCtxSetCurrent)(context) })?)
    }

    fn build(&self, program: &Program) -> Result<(Module, Built), DeviceError> {
        let built = self.compiler.build(program)?;
        Ok((Module::new(&built.binary).context("NVRTC's output is no cubin")?, built))
    }

    fn load(&self, binary: &Binary) -> Option<Module> {
        Module::new(binary).filter(|module| self.loaded(module).is_ok())
    }

    fn allocate(&self, size: usize) -> Result<Memory> {
        let driver = self.driver;
        // SAFETY: the pointer outlives the call. The driver refuses a size of zero.
        let allocate =
            |address: &mut Address| unsafe { (driver.cuMemAlloc_v2)(address, size.max(1)) };
        let allocation = Owned::new(allocate, driver.cuMemFree_v2)?;
        Ok(Memory { address: allocation.value, _allocation: Some(allocation) })
    }

    fn slice(&self, memory: &Memory, range: Range<usize>) -> Result<Memory> {
        Ok(Memory { address: memory.address + range.start as u64, _allocation: None })
    }

    fn variable(
        &self,
        module: &Module,
        name: &str,
    ) -> Result<Option<(Memory, usize)>, DeviceError> {
        let (handle, mut address, mut size) = (self.loaded(module)?, 0, 0);
        let symbol = CString::new(module.symbol(name)).unwrap_or_default();
        // SAFETY: the module is loaded, and the symbol ends with a NUL.
        let found = check(unsafe {
            (self.driver.cuModuleGetGlobal_v2)(&mut address, &mut size, handle, symbol.as_ptr())
        });
        Ok(unless_refused(found)?.map(|()| (Memory { address, _allocation: None }, size)))
    }

    fn write(&self, to: &mut Memory, offset: usize, bytes: &[u8]) -> Result<(), DeviceError> {
        let to = to.address + offset as u64;
        // SAFETY: the driver reads the bytes before it returns, and checks the device's range.
        Ok(check(unsafe { (self.driver.cuMemcpyHtoD_v2)(to, bytes.as_ptr(), bytes.len()) })?)
    }

    fn read(&self, from: &Memory, offset: usize, bytes: &mut [u8]) -> Result<(), DeviceError> {
        let from = from.address + offset as u64;
        // SAFETY: the driver writes the bytes before it returns, and checks the device's range.
        Ok(check(unsafe { (self.driver.cuMemcpyDtoH_v2)(bytes.as_mut_ptr(), from, bytes.len()) })?)
    }

    fn copy(&self, from: &Memory, to: &mut Memory, size: usize) -> Result<(), DeviceError> {
        // SAFETY: no host memory is involved, and the driver checks the ranges.
        Ok(check(unsafe {
            (self.driver.cuMemcpyDtoDAsync_v2)(to.address, from.address, size, STREAM)
        })?)
    }

    fn are_surely_equal(&self, a: &Memory, b: &Memory, size: usize) -> Result<bool, DeviceError> {
        const THREADS: usize = 1 << 17;
        let comparer =
            self.comparer.get_or_init(|| Helper::load(self.driver, COUNT_EQUAL, c"count_equal"));
        let Some(comparer) = comparer.as_ref().filter(|_| size.is_multiple_of(4)) else {
            return Ok(false);
        };
        let (mut count, mut bytes) = (self.allocate(8)?, [0; 8]);
        self.write(&mut count, 0, &bytes)?;
        comparer.enqueue(
            self.driver,
            THREADS,
            &[a.address, b.address, size as u64, count.address],
        )?;
        self.read(&count, 0, &mut bytes)?;
        Ok(u64::from_le_bytes(bytes) == size as u64)
    }

    fn fill(&self, to: &mut Memory, pattern: &[u8], size: usize) -> Result<(), DeviceError> {
        let (driver, start, count) = (self.driver, to.address, size / pattern.len());
        let word = |at: usize| u32::from_le_bytes(pattern.as_chunks().0[at]);
        // SAFETY: no host memory is involved, and the driver checks the ranges.
        unsafe {
            match *pattern {
                _ if size == 0 => {}
                [byte] => check((driver.cuMemsetD8Async)(start, byte, count, STREAM))?,
                [a, b] => check((driver.cuMemsetD16Async)(
                    start,
                    u16::from_le_bytes([a, b]),
                    count,
                    STREAM,
                ))?,
                _ => check((driver.cuMemsetD32Async)(start, word(0), size / 4, STREAM))?,
            }
            // The driver has no fill of 8 bytes, so the first copy is doubled until it is enough.
            if pattern.len() == 8 && word(0) != word(1) && size > 0 {
                check((driver.cuMemsetD32Async)(start + 4, word(1), 1, STREAM))?;
                for done in (3..).map(|power| 1_usize << power).take_while(|done| *done < size) {
                    let more = done.min(size - done);
                    check((driver.cuMemcpyDtoDAsync_v2)(start + done as u64, start, more, STREAM))?;
                }
            }
        }
        Ok(())
    }

    fn bind(
        &self,
        module: &Module,
        launch: &Launch,
        buffers: &HashMap<&str, &Memory>,
    ) -> Result<Launchable, DeviceError> {
        let addresses = buffers.iter().map(|(name, memory)| (*name, memory.address)).collect();
        BoundKernel::new(self.driver, self.function(module, &launch.entry)?, launch, &addresses)
            .map(Launchable::Kernel)
    }

    fn address(&self, memory: &Memory) -> Option<u64> {
        Some(memory.address)
    }

    fn can_join(&self) -> bool {
        Graph::is_supported()
    }

    fn join(&self, kernels: &[&Launchable]) -> Option<Launchable> {
        let plain = kernels.iter().map(|kernel| match kernel {
            Launchable::Kernel(kernel) => Some(kernel),
            Launchable::Graph(_) => None,
        });
        Graph::of(self.driver, &plain.collect::<Option<Vec<_>>>()?).map(Launchable::Graph)
    }

    fn resources(&self, module: &Module, launch: &Launch) -> Result<Measurements> {
        let mut resources = cubin::resources(&module.report, module.symbol(&launch.entry));
        *resources.entry(LOCAL_BYTES.into()).or_default() += launch.local_bytes() as f64;
        resources.extend(self.occupancy(module, launch)?.map(|share| (OCCUPANCY.into(), share)));
        Ok(resources)
    }

    fn pause(&self) -> Result<(), DeviceError> {
        let pause = self.pause.get_or_init(|| Helper::load(self.driver, PAUSE, c"pause"));
        pause.iter().try_for_each(|pause| pause.enqueue(self.driver, 1, &[]))
    }

    fn launch(&self, launched: &Launchable) -> Result<Marks, DeviceError> {
        match launched {
            Launchable::Kernel(kernel) => kernel.prepare(self.driver)?,
            Launchable::Graph(graph) => graph.prepare(self.driver)?,
        }
        let start = self.is_idle.replace(false).then(|| self.mark()).transpose()?;
        let end = self.mark()?;
        start.iter().try_for_each(|start| self.record(start))?;
        match launched {
            Launchable::Kernel(kernel) => kernel.enqueue(self.driver, STREAM)?,
            Launchable::Graph(graph) => graph.enqueue()?,
        }
        self.record(&end)?;
        Ok(Marks { start, end })
    }

    fn wait(&self, marks: &Marks) -> Result<(), DeviceError> {
        self.is_idle.set(true);
        // SAFETY: the handle is that of a live event.
        Ok(check(unsafe { (self.driver.cuEventSynchronize)(marks.end.value) })?)
    }

    fn finish(&self) -> Result<(), DeviceError> {
        self.is_idle.set(true);
        // SAFETY: the call takes no arguments.
        Ok(check(unsafe { (self.driver.cuCtxSynchronize)() })?)
    }

    fn elapsed_ms(&self, first: &Marks, last: &Marks) -> Result<f64, DeviceError> {
        let (start, mut time) = (first.start.as_ref().unwrap_or(&first.end), 0.0);
        // SAFETY: both handles are those of live events.
        check(unsafe { (self.driver.cuEventElapsedTime)(&mut time, start.value, last.end.value) })?;
        Ok(time.into())
    }
}
