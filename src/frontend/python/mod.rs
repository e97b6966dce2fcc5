//! The front end for the Python package's `tune_kernel` and `run_kernel`.
//!
//! The package writes a request, and its arrays beside it. Sizes, sources and metrics may be Python
//! functions, so the package stays on the line and answers questions about each variant. Both sides
//! ship together, so the request is no stable format.

mod arrays;
mod caller;
mod request;
mod space;
mod workload;

use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::Timing;

use super::options::compiler_options;
use crate::input::{Budget, Document};
use crate::recipe::Target;
use crate::sweep::{AuditLimit, EnergyUse, FailurePolicy, Settings};
use crate::targets::kernel::KernelTarget;
use request::Request;
use workload::PythonWorkload;

const START: &str = r#"{"python_call":"#;

pub fn recognises(document: &Document) -> bool {
    document.text.starts_with(START)
}

pub fn lower(document: &Arc<Document>) -> Result<Vec<Target>> {
    let (mut request, place): (Request, _) = (document.parse_json()?, document.root());
    request.options = compiler_options(
        &request.options,
        request.language,
        &place.at("options"),
        Some(&mut request.include),
    )?;
    let (space, size) = space::of_request(&request.python_call, &request.space)?;
    // An estimate of the size must not end a search of the whole space early.
    let trials = request.trials.unwrap_or(match request.fraction {
        1.0.. => space.len(),
        fraction => (fraction * size as f64).ceil() as u64,
    });
    let settings = Settings {
        strategy: Some(request.strategy),
        budget: Some(request.seconds.map_or(Budget::Evaluations(trials), Budget::Seconds)),
        most_trials: Some(trials),
        seed: request.seed,
        timing: Timing {
            repeats: Some(request.iterations),
            warmup: request.publishes.then_some(0),
            // Kernel Tuner times with a warm cache.
            flush_cache: Some(false),
            ..Timing::default()
        },
        objective: request.objective.clone(),
        // The package raises the errors.
        failure_policy: FailurePolicy::Never,
        timings_only: !request.publishes,
        energy: if request.measures_energy { EnergyUse::Trials } else { EnergyUse::None },
        audit: if request.audit { AuditLimit::Unlimited } else { AuditLimit::Off },
        ..Settings::default()
    };
    let (name, space) = (request.name.clone(), Arc::new(space));
    let workload = Box::new(PythonWorkload { request, space, place: place.clone() });
    Ok(vec![Target {
        name,
        needs: Vec::new(),
        recipe: Box::new(KernelTarget { place, workload, settings }),
    }])
}
