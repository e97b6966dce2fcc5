//! Seeded property tests, which `GRAPHRUN_FUZZ_SECONDS` turns into fuzzers.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use rand::SeedableRng;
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
