//! The messages between scheduler and worker. Each request gets one reply.
//!
//! A frame is a mark, the length of the message the message in postcard's encoding, and a line
//! feed, without which `srun` would hold the frame back.

use std::io::{self, ErrorKind, Read, Write};
use std::path::PathBuf;
use std::sync::mpsc;

use graphrun_cache::Digest;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{
    Binary, Built, Device, Element, Expectation, Fault, Job, Program, Timing, Trouble, Verdict,
};

/// Tells a frame from a login banner, and this protocol from another release's.
const MARK: &[u8] = concat!("graphrun ", env!("CARGO_PKG_VERSION"), "\0").as_bytes();

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    Inventory,
    /// Opens the device at this position in the inventory.
    Open(usize),
    Build(Digest, Program),
    Load(Digest, Binary),
    /// Asks for a binary that has become better since it was built.
    Refine(Digest),
    /// Followed by a frame of raw bytes.
    Hold(Digest, Element),
    /// Drops all programs and data but these.
    KeepOnly(Vec<Digest>),
    /// Launches on fresh inputs. The job's buffers and outputs stay for the next four requests.
    Launch(Job),
    /// With the milliseconds past which a variant is clearly slow.
    Time(Timing, Option<f64>),
    Judge(Expectation),
    Output(String),
    Race(Vec<Job>, Timing),
    /// Has a relay replace its worker.
    Renew,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Reply {
    Done,
    Inventory(Inventory),
    Built(Built),
    Loaded(bool),
    Refined(Option<Binary>),
    Launched(Launched),
    Timed(Samples),
    Judged(Verdict),
    Output(ByteBuf),
    Raced(Vec<Samples>),
    Fault(Fault),
    Crashed(String),
    Environment(String),
    Lost(String),
}

impl From<Trouble> for Reply {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::Variant(fault) => Self::Fault(fault),
            Trouble::Crashed(log) => Self::Crashed(log),
            Trouble::Lost(log) => Self::Lost(log),
            Trouble::Environment(error) => Self::Environment(format!("{error:#}")),
        }
    }
}

/// What a worker's machine offers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Inventory {
    /// The devices of every platform.
    pub devices: Vec<Device>,
    /// The shared libraries that listing them loaded: the drivers among them.
    pub libraries: Vec<PathBuf>,
}

/// What a launch on fresh inputs showed, besides its outputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Launched {
    /// What the kernels printed.
    pub printed: String,
    /// Each `out` buffer that was not written in full, and a sentence on it.
    pub unwritten: Vec<(String, String)>,
}

/// The times of one job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Samples {
    /// Milliseconds, all positive, in the order taken.
    pub times_ms: Vec<f64>,
    /// Whether sampling stopped early because the job was clearly slow.
    pub cut_short: bool,
    /// On a CPU device, what the samples cost in processor time.
    pub processor: Option<super::ProcessorTime>,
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
    // The length is trusted only as far as bytes really arrive.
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

/// A request, with the bytes that follow some.
type Incoming = (Request, Option<Vec<u8>>);

fn receive_request(stream: &mut impl Read) -> io::Result<Incoming> {
    let request = receive(stream)?;
    let bytes = matches!(request, Request::Hold(..)).then(|| receive_bytes(stream)).transpose()?;
    Ok((request, bytes))
}

/// The requests on standard input. A thread of their own sees it close even while a kernel hangs.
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
    use crate::{Access, Argument, Buffer, Launch, Layout, Scalar, Source, Status};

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
        let buffer = Buffer { name: text(random), element, layout, access, content: Some(name) };
        let arguments = vec![
            Argument::Scalar(Scalar::new(element, random.random())),
            Argument::Buffer(text(random)),
        ];
        let launch = Launch { entry: text(random), global: vec![7], local: None, arguments };
        let job =
            Job { program: name, buffers: vec![buffer], launches: vec![launch], timeout: 1.0 };
        let source = Arc::new(Source::of_text("k.cl", &text(random)));
        let program = Program { source, options: vec![text(random)], defines: Vec::new() };
        let binary = Binary { official: bytes(random), native: bytes(random) };
        let samples = Samples { times_ms: vec![random.random(); 3], ..Samples::default() };
        let inventory = Inventory { devices: vec![Device::typical_gpu()], libraries: Vec::new() };
        let (request, reply) = match random.random_range(0..6) {
            0 => (Request::Inventory, Reply::Inventory(inventory)),
            1 => (
                Request::Build(name, program),
                Reply::Fault(Fault::new(Status::Compile, text(random))),
            ),
            2 => (Request::Load(name, binary.clone()), Reply::Refined(Some(binary))),
            3 => (Request::Hold(name, element), Reply::Output(bytes(random).into())),
            4 => (Request::Launch(job), Reply::Crashed(text(random))),
            _ => (Request::Race(vec![job; 2], Timing::default()), Reply::Raced(vec![samples])),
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
