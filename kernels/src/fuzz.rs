//! Seeded property tests, which `GRAPHRUN_FUZZ_SECONDS` turns into fuzzers.
//!
//! The tests of the `graphrun` package include this file too.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
pub use rand_xoshiro::Xoshiro256PlusPlus as Random;

/// Runs `check` with `cases` seeds, and then with further seeds until `GRAPHRUN_FUZZ_SECONDS` have
/// passed.
pub fn fuzz(cases: u64, check: impl Fn(&mut Random)) {
    let seconds = std::env::var("GRAPHRUN_FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let (end, mut seed) = (Instant::now() + Duration::from_secs(seconds), 0);
    while seed < cases || Instant::now() < end {
        let outcome = catch_unwind(AssertUnwindSafe(|| check(&mut Random::seed_from_u64(seed))));
        assert!(outcome.is_ok(), "seed {seed} fails");
        seed += 1;
    }
    println!("{seed} cases");
}

/// A copy of `valid` with a few random faults: a byte changed, a piece lost or repeated, or a word
/// replaced by another of the file's words or by an extreme one.
pub fn damaged(random: &mut Random, valid: &[u8]) -> Vec<u8> {
    const EXTREMES: &str = "0|-1|1e999|nan|inf|4294967296|18446744073709551615|-9223372036854775808\
                            |2**62|1//0|0.5|true|null|[]|{}|[[1]]|\"\"|é|\0|../x|";
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.".contains(byte);
    let words =
        Vec::from_iter(valid.split(|byte| !is_in_word(byte)).filter(|word| !word.is_empty()));
    let extremes = Vec::from_iter(EXTREMES.split('|').map(str::as_bytes));
    let mut bytes = valid.to_vec();
    for _ in 0..random.random_range(1..3) {
        let at = random.random_range(0..=bytes.len());
        let piece = at..bytes.len().min(at + random.random_range(1..40));
        let word = at - bytes[..at].iter().rev().take_while(|byte| is_in_word(byte)).count()
            ..at + bytes[at..].iter().take_while(|byte| is_in_word(byte)).count();
        let (place, new) = match random.random_range(0..9) {
            0 => (at..bytes.len().min(at + 1), vec![random.random()]),
            1 => (piece, Vec::new()),
            2 => (at..at, bytes[piece].to_vec()),
            3..6 => (word, words.choose(random).copied().unwrap_or_default().to_vec()),
            _ => (word, extremes.choose(random).copied().unwrap_or_default().to_vec()),
        };
        bytes.splice(place, new);
    }
    bytes
}
