//! `verify` checks that published results can be reproduced, and `bundle` packs them so that
//! another machine can do the same.

pub mod bundle;
mod check;
mod index;
mod outcome;
mod rerun;

pub use check::verify;
pub use index::{FILE as BUNDLE_INDEX, is_bundle};
pub use outcome::{FileDifference, Verification, VerifiedTarget, VerifyStatus};
