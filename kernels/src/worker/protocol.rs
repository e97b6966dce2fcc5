//! The messages between scheduler and worker. Each request gets one reply, which notices of a
//! long wait may precede.
//!
//! A frame consists of a mark, the message's length, the message in postcard's encoding, and a line
//! feed. Without the line feed, `srun` would hold the frame back.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::mpsc;

use graphrun_cache::Digest;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::model::compare::{Comparison, Expectation};
use crate::model::data_type::DataType;
use crate::model::device::Device;
use crate::model::fault::{DeviceChanged, DeviceError, Fault};
use crate::model::job::{Job, Timing};
use crate::model::language::Language;
use crate::model::measurement::{Measurements, Timed};
use crate::model::program::{Binary, Built, Program};
use crate::model::staging::Staging;

/// Starts every frame. It tells a frame from a login banner, and this release's protocol from
/// another's.
const MARK: &[u8] = concat!("graphrun ", env!("CARGO_PKG_VERSION"), "\0").as_bytes();

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    /// Lists the devices of a back end. A worker serves only the back end that it is first asked for.
    Inventory(Language),
    /// Describes the stand-in for the CUDA cards of a compute capability. The worker then only compiles.
    Architecture(u32),
    Open(Box<Device>),
    /// Says that the worker will not only compile, so that it can get the device ready meanwhile.
    ExpectLaunches,
    Build(Digest, Program),
    Load(Digest, Binary),
    /// Asks for a program's binary again, in case a launch has compiled more of it.
    Refine(Digest),
    /// Gives the worker the stored binary of the kernel that fills local memory, if there is one.
    /// The reply has a binary to store if the worker had to build the kernel.
    LoadFiller(Option<Binary>),
    /// Gives the worker data to hold under this name. A frame with the raw bytes follows.
    Hold(Digest, DataType),
    /// Like `Hold`, for data in a file of the worker's machine, which never changes.
    Map(Digest, DataType, PathBuf),
    /// Drops all programs and data but these.
    KeepOnly(Vec<Digest>),
    /// Launches a job on fresh inputs. The worker keeps its buffers and outputs for `Time`,
    /// `Compare` and `Output`.
    Launch(Job, Staging),
    /// Waits until the worker has the device to itself, for the `Time` that must follow.
    AwaitTurn,
    /// Times the job that was launched last. Sampling may stop early if it is clearly behind one that
    /// takes this many milliseconds.
    Time(Timing, Option<f64>),
    /// Compares an output with the data of this name.
    Compare(Expectation, Digest),
    /// Asks for these bytes of an output.
    Output(String, Range<usize>),
    Race(Vec<Job>, Timing),
    /// Asks what a job's kernels take of the device, without launching them.
    Resources(Job),
    Energy(Job),
    /// Builds and launches a trivial kernel, to show that the driver works.
    Canary,
    /// Sets how long the following work may take.
    Patience(Patience),
    /// Makes a relay replace its worker process.
    Renew,
}

/// Limits that come from the client's hurry, and not from the variant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Patience {
    /// The seconds from now after which any work is given up.
    pub seconds: Option<f64>,
    pub compile_seconds: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Reply {
    Done,
    Inventory(Inventory),
    Built(Built),
    Loaded(bool),
    Refined(Option<Binary>),
    Launched(Launched),
    Timed(Timed),
    Compared(Comparison),
    Output(ByteBuf),
    Raced(Vec<Timed>),
    Measured(Measurements),
    Fault(Fault),
    Crashed(String),
    Environment(String),
    Lost(String),
    /// A notice for the user that the worker is waiting for a lock. The reply is still to come.
    Waiting(String),
    DeviceChanged(String),
}

impl From<DeviceError> for Reply {
    fn from(error: DeviceError) -> Self {
        match error {
            DeviceError::Variant(fault) => Self::Fault(fault),
            DeviceError::Crashed(log) => Self::Crashed(log),
            DeviceError::Lost(log) => Self::Lost(log),
            DeviceError::Environment(error) => match error.downcast() {
                Ok(DeviceChanged(difference)) => Self::DeviceChanged(difference),
                Err(error) => Self::Environment(format!("{error:#}")),
            },
        }
    }
}

/// What a worker's machine offers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inventory {
    /// The devices of every platform.
    pub devices: Vec<Device>,
    /// The files that the list depends on, such as the libraries of the drivers.
    pub libraries: Vec<PathBuf>,
}

/// What a launch on fresh inputs showed, besides its outputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Launched {
    /// What the kernels printed.
    pub printed: String,
    /// The name of each `out` buffer that was not written in full, with a sentence that says which
    /// elements are missing.
    pub unwritten: Vec<(String, String)>,
    /// How much of each output was written.
    pub coverage: BTreeMap<String, Coverage>,
    /// The inputs that the kernels take without `const`, and have written to.
    pub overwritten: Vec<String>,
    /// The position of the device among the machine's.
    pub position: [u32; 2],
}

/// How much of an output a launch wrote. An output that starts with content counts as written in
/// full if it has changed at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Coverage {
    /// The number of elements that were written.
    pub written: usize,
    /// The number of elements in the output.
    pub elements: usize,
}

pub(super) fn send_bytes(stream: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    stream.write_all(&[MARK, &(bytes.len() as u64).to_le_bytes()].concat())?;
    stream.write_all(bytes)?;
    stream.write_all(b"\n")?;
    stream.flush()
}

pub(super) fn send(stream: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    send_bytes(stream, &postcard::to_stdvec(message).map_err(io::Error::other)?)
}

pub(super) fn receive_bytes(stream: &mut impl Read) -> io::Result<Vec<u8>> {
    let (mut mark, mut length) = ([0; MARK.len()], [0; 8]);
    stream.read_exact(&mut mark)?;
    if mark != MARK {
        let said = String::from_utf8_lossy(&mark);
        return Err(io::Error::new(
            ErrorKind::InvalidData,
            format!("it said {said:?}; is it this release of graphrun?"),
        ));
    }
    stream.read_exact(&mut length)?;
    let length = u64::from_le_bytes(length);
    // The length may be damaged, so large buffers grow only as bytes really arrive.
    let mut bytes = Vec::with_capacity(length.min(1 << 26) as usize);
    if stream.take(length).read_to_end(&mut bytes)? as u64 != length {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    let mut end = [0];
    stream.read_exact(&mut end)?;
    match &end {
        b"\n" => Ok(bytes),
        _ => Err(io::Error::new(ErrorKind::InvalidData, "a message was altered on its way")),
    }
}

/// A request, with the raw bytes that follow it if it is a `Hold`.
pub(super) type Incoming = (Request, Option<Vec<u8>>);

fn receive_request(stream: &mut impl Read) -> io::Result<Incoming> {
    let request = receive(stream)?;
    let bytes = matches!(request, Request::Hold(..)).then(|| receive_bytes(stream)).transpose()?;
    Ok((request, bytes))
}

/// Reads requests from standard input, and calls `closed` when it ends. A separate thread does the
/// reading, so the end is noticed even while a kernel hangs.
pub(super) fn listen(closed: impl FnOnce() + Send + 'static) -> mpsc::Receiver<Incoming> {
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        let mut stdin = io::stdin().lock();
        while let Ok(incoming) = receive_request(&mut stdin) {
            let _ = sender.send(incoming);
        }
        closed();
    });
    requests
}

pub(super) fn receive<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    postcard::from_bytes(&receive_bytes(stream)?)
        .map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rand::RngExt;

    use super::*;
    use crate::fuzz::{Random, fuzz};
    use crate::model::argument::{Access, Argument, Buffer, Layout};
    use crate::model::element::{Element, Scalar};
    use crate::model::fault::Status;
    use crate::model::job::Launch;
    use crate::model::measurement::Samples;
    use crate::model::source::Source;

    fn bytes(random: &mut Random) -> Vec<u8> {
        (0..random.random_range(0..40)).map(|_| random.random()).collect()
    }

    fn text(random: &mut Random) -> String {
        String::from_utf8_lossy(&bytes(random)).into_owned()
    }

    /// The frames of one request and one reply.
    fn exchange(random: &mut Random) -> [Vec<u8>; 2] {
        let name = Digest::of(bytes(random));
        let layout = Layout::dense(&[random.random_range(0..1 << 20), 3]);
        let (element, access) = (Element::F32, Access::InOut);
        let buffer =
            Buffer { content: Some(name), ..Buffer::new(&text(random), element, layout, access) };
        let arguments = vec![
            Argument::Scalar(Scalar::new(element, random.random())),
            Argument::Buffer(text(random)),
        ];
        let launch = Launch::new(&text(random), vec![7], None, arguments);
        let job = Job {
            programs: vec![name],
            buffers: vec![buffer],
            launches: vec![launch],
            timeout: 1.0,
        };
        let source = Arc::new(Source::of_text("k.cl", text(random)));
        let program = Program::new(source, vec![text(random)], Vec::new());
        let binary = Binary([bytes(random).into(), bytes(random).into()]);
        let samples = Samples { times_ms: vec![random.random(); 3], ..Samples::default() };
        let inventory = Inventory { devices: vec![Device::typical_gpu()], libraries: Vec::new() };
        let (request, reply) = match random.random_range(0..6) {
            0 => (Request::Inventory(Language::Cuda), Reply::Inventory(inventory)),
            1 => (
                Request::Build(name, program),
                Reply::Fault(Fault::new(Status::Compile, text(random))),
            ),
            2 => (Request::Load(name, binary.clone()), Reply::Refined(Some(binary))),
            3 => (Request::Hold(name, element.into()), Reply::Output(bytes(random).into())),
            4 => (Request::Launch(job, Staging::default()), Reply::Crashed(text(random))),
            _ => {
                (Request::Race(vec![job; 2], Timing::default()), Reply::Raced(vec![samples.into()]))
            }
        };
        let follows = matches!(request, Request::Hold(..)).then(|| bytes(random));
        let mut frames = [encoded(&(request, follows)), Vec::new()];
        send(&mut frames[1], &reply).unwrap();
        frames
    }

    fn encoded((request, bytes): &Incoming) -> Vec<u8> {
        let mut frames = Vec::new();
        send(&mut frames, request).unwrap();
        bytes.iter().for_each(|bytes| send_bytes(&mut frames, bytes).unwrap());
        frames
    }

    #[test]
    fn messages_survive_the_trip_and_a_cut_one_is_refused() {
        fuzz(1000, |random| {
            let [request, reply] = exchange(random);
            let both = [&request[..], &reply].concat();
            let (mut stream, mut again) = (&both[..], Vec::new());
            assert_eq!(encoded(&receive_request(&mut stream).unwrap()), request);
            send(&mut again, &receive::<Reply>(&mut stream).unwrap()).unwrap();
            assert!(again == reply && stream.is_empty());
            assert!(
                receive_request(&mut &request[..random.random_range(0..request.len())]).is_err()
            );
            assert!(receive::<Reply>(&mut &reply[..random.random_range(0..reply.len())]).is_err());
        });
    }

    #[test]
    fn no_damage_makes_either_side_panic() {
        fuzz(5000, |random| {
            for mut frame in exchange(random) {
                for _ in 0..random.random_range(1..4) {
                    let place = random.random_range(0..frame.len());
                    match random.random_range(0..4) {
                        0 => frame[place] ^= 1 << random.random_range(0..8),
                        1 => frame[place..].iter_mut().take(9).for_each(|byte| *byte = 0xff),
                        2 => drop(frame.splice(place..place, bytes(random))),
                        _ => drop(frame.remove(place)),
                    }
                }
                let accepted = receive::<Reply>(&mut &frame[..]).is_ok()
                    | receive_request(&mut &frame[..]).is_ok();
                assert!(!accepted || frame.starts_with(MARK));
            }
        });
    }
}
