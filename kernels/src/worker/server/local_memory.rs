//! Fills the device's local memory with poison. Drivers do not clear it between launches, so a
//! kernel that forgets to write its local array would find what an earlier kernel left there.

use std::collections::HashMap;

use anyhow::{Context, Result};

use crate::backend::traits::Session;
use crate::model::argument::Argument;
use crate::model::device::DeviceKind;
use crate::model::element::{Element, Scalar};
use crate::model::fault::DeviceError;
use crate::model::job::Launch;
use crate::model::program::{Binary, Program};
use crate::model::staging::Poison;

/// On a CPU the driver aligns each local array, so they reach a little further than their sizes say.
const CPU_PADDING: u64 = 4 << 10;
/// On a GPU the driver may keep a few bytes of a work-group's local memory for itself.
const GPU_RESERVE: u64 = 16;

/// Loads the back end's kernel for filling local memory from a stored binary. Without a binary that
/// works, builds the kernel, and also returns the binary to store.
pub(super) fn load_or_build<S: Session>(
    session: &S,
    stored: Option<&Binary>,
) -> Result<(S::Program, Option<Binary>)> {
    let try_out = |program: &S::Program| {
        let mut filler = LocalFiller::new(session, program, 4, Poison::Marker)?;
        filler.enqueue(session).and_then(|()| session.finish())
    };
    let loaded = stored.and_then(|binary| session.load(binary));
    if let Some(program) = loaded.filter(|program| try_out(program).is_ok()) {
        return Ok((program, None));
    }
    let build = || {
        let source = Program::of_text("fill_local", S::FILL_LOCAL, session.device().language);
        let (mut program, built) = session.build(&source)?;
        try_out(&program)?;
        let binary = session.refine(&mut program).unwrap_or(built.binary);
        anyhow::Ok((program, Some(binary)))
    };
    build().context("the driver cannot run the kernel that fills local memory")
}

/// The filling kernel, set up for one amount of local memory and one poison.
pub(super) struct LocalFiller<S: Session> {
    kernel: S::Kernel,
    /// The count of the work-groups that have started.
    started: S::Memory,
}

impl<S: Session> LocalFiller<S> {
    /// Prepares to fill every place where a work-group with `bytes` of local memory could run.
    pub fn new(session: &S, program: &S::Program, bytes: u64, poison: Poison) -> Result<Self> {
        let device = session.device();
        let (units, most) = (device.compute_units as usize, device.local_memory);
        let (bytes, groups, items, patience) = match device.kind {
            // Each of the driver's threads has a local memory of its own. A group waits for the
            // others to start, for some tens of milliseconds at most, so that no thread takes two.
            DeviceKind::Cpu => ((bytes + CPU_PADDING).min(most), units, 1, 1 << 26),
            // A compute unit divides its local memory among up to 32 groups. A short wait lets that
            // many run at once.
            _ => (bytes.min(most.saturating_sub(GPU_RESERVE)), 32 * units, 64, 32),
        };
        let words = bytes.div_ceil(4).max(1) as u32;
        let number = |value: u32| Argument::Scalar(Scalar::new(Element::U32, value.into()));
        let items = items.min(device.max_work_group_size);
        let arguments = vec![
            Argument::Local(4 * words as usize),
            number(words),
            number(poison.word()),
            Argument::Buffer("started".into()),
            number(patience),
        ];
        let launch = Launch::new("fill_local", vec![groups * items], Some(vec![items]), arguments);
        let started = session.allocate(4)?;
        let kernel = session.bind(program, &launch, &HashMap::from([("started", &started)]))?;
        Ok(Self { kernel, started })
    }

    /// Enqueues the filling. No variant is to blame if that fails.
    pub fn enqueue(&mut self, session: &S) -> Result<(), DeviceError> {
        session.fill(&mut self.started, &[0; 4], 4)?;
        let launched = session.launch(&self.kernel).map_err(anyhow::Error::from);
        Ok(launched.map(drop).context("the driver cannot fill local memory")?)
    }
}
