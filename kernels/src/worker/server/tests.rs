//! Checking and timing, on a fake device.

use graphrun_cache::Digest;

use super::open_device::OpenDevice;
use super::originals::Held;
use super::prepared::PreparedJobs;
use super::stopwatch::time_race;
use super::watchdog::Watchdog;
use crate::backend::fake::{EVENTS_MS, FakeProgram, FakeSession};
use crate::model::argument::{Access, Argument, Buffer, Layout};
use crate::model::element::Element;
use crate::model::fault::DeviceError;
use crate::model::job::{Job, Launch, Timing};
use crate::model::measurement::{Measurements, TIME_MS, WARM_TIME_MS};
use crate::model::staging::Poison;

fn launch(entry: &str, argument: Argument) -> Launch {
    Launch::new(entry, vec![1], None, vec![argument])
}

/// Checks and times launches on the buffer `x`, which is one byte that starts as 7.
fn measured(
    program: FakeProgram,
    access: Access,
    launches: Vec<Launch>,
) -> Result<Measurements, DeviceError> {
    let (mut device, name) =
        (OpenDevice::new(FakeSession::new(), Watchdog::start(drop)), Digest::of(""));
    device.programs.insert(name, program);
    device.data.insert(name, (Element::U8.into(), Held::Sent(vec![7])));
    let x = Buffer {
        content: Some(name),
        ..Buffer::new("x", Element::U8, Layout::dense(&[1]), access)
    };
    let job = Job { programs: vec![name], buffers: vec![x], launches, timeout: 60.0 };
    let mut prepared = PreparedJobs::new(&device, &[job], Poison::Marker)?;
    prepared.run_checked(&device)?;
    let timing = Timing { repeats: Some(3), is_final: true, ..Timing::default() };
    Ok(time_race(&device, &mut prepared, 1, &timing)?.remove(0).measurements)
}

#[track_caller]
fn assert_near(time_ms: f64, wanted_ms: f64) {
    assert!((time_ms - wanted_ms).abs() < EVENTS_MS / 10.0, "{time_ms} is not {wanted_ms}");
}

#[test]
fn a_short_kernel_is_timed_cold_and_without_the_cost_of_the_events() {
    let program: FakeProgram =
        |device, _, at| if device.cached.borrow().contains(&at[0]) { 0.001 } else { 0.003 };
    let times =
        measured(program, Access::In, vec![launch("k", Argument::Buffer("x".into()))]).unwrap();
    assert_near(times[TIME_MS], 0.003);
    assert_near(times[WARM_TIME_MS], 0.001);
}

#[test]
fn every_run_of_a_batch_gets_its_input_afresh_and_prepared_but_preparing_is_not_timed() {
    let program: FakeProgram = |device, entry, at| {
        let x = &mut device.memory.borrow_mut()[at[0]];
        assert_eq!(*x, if entry == "prepare" { 7 } else { 8 });
        *x += 1;
        if entry == "prepare" { 0.05 } else { 0.004 }
    };
    let [prepare, work] =
        ["prepare", "work"].map(|entry| launch(entry, Argument::Buffer("x".into())));
    let times = measured(program, Access::InOut, vec![Launch { is_timed: false, ..prepare }, work])
        .unwrap();
    assert_near(times[TIME_MS], 0.004);
    assert_near(times[WARM_TIME_MS], 0.004);
}

#[test]
fn an_array_of_pointers_and_what_it_points_to_are_guarded() {
    let program: FakeProgram = |device, entry, at| {
        let mut memory = device.memory.borrow_mut();
        let x = u64::from_le_bytes(memory[at[0]..].as_chunks().0[0]) as usize;
        assert_eq!(memory[x], 7);
        match entry {
            "past x" => memory[x + 1] = 0,
            "past the array" => memory[at[0] + 8] = 0,
            _ => {}
        }
        0.001
    };
    let outcome = |entry| {
        measured(program, Access::In, vec![launch(entry, Argument::Pointers(vec!["x".into()]))])
    };
    let log = |entry| anyhow::Error::from(outcome(entry).unwrap_err()).to_string();
    assert_near(outcome("reads").unwrap()[TIME_MS], 0.001);
    assert!(log("past x").contains("wrote outside x"));
    assert!(log("past the array").contains("wrote outside the array of pointers [x]"));
}
