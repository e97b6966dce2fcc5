//! The messages between scheduler and worker. Each request gets one reply.
//!
//! A frame is a mark, the length of the message and the message in postcard's encoding.

use std::io::{self, ErrorKind, Read, Write};
use std::path::PathBuf;

use graphrun_cache::Digest;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::{Binary, Built, Device, Element, Expectation, Fault, Job, Program, Timing, Verdict};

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
    match stream.take(length).read_to_end(&mut bytes)? as u64 == length {
        true => Ok(bytes),
        false => Err(ErrorKind::UnexpectedEof.into()),
    }
}

pub(super) fn receive<T: DeserializeOwned>(stream: &mut impl Read) -> io::Result<T> {
    postcard::from_bytes(&receive_bytes(stream)?)
        .map_err(|error| io::Error::new(ErrorKind::InvalidData, error))
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn a_frame_survives_the_trip_and_a_damaged_one_never_panics() {
        let samples = Samples { times_ms: vec![0.0004, 2.5], cut_short: true, processor: None };
        let mut frame = Vec::new();
        send(&mut frame, &Reply::Raced(vec![samples.clone()])).unwrap();
        assert!(matches!(receive(&mut &frame[..]), Ok(Reply::Raced(all)) if all == [samples]));
        for length in 0..frame.len() {
            assert!(receive::<Reply>(&mut &frame[..length]).is_err());
        }
        let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(1);
        for _ in 0..5000 {
            let (mut damaged, place) = (frame.clone(), random.random_range(0..frame.len()));
            damaged[place] ^= random.random_range(1..=255u8);
            let (reply, request) =
                (receive::<Reply>(&mut &damaged[..]), receive::<Request>(&mut &damaged[..]));
            assert!(place >= MARK.len() || (reply.is_err() && request.is_err()));
        }
    }
}
