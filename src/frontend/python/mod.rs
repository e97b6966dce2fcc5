//! The front end for the Python package's `tune_kernel` and `run_kernel`.
//!
//! The package writes a request, and its arrays beside it. Sizes, sources and metrics may be Python
//! functions, so the package stays on the line and answers questions about each variant. Both sides
//! ship together, so the request is no stable format.

mod caller;
mod request;
mod workload;

use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::Timing;
use graphrun_tune::Space;

use super::options::compiler_options;
use crate::input::{Budget, Document};
use crate::recipe::Target;
use crate::sweep::{AuditLimit, FailurePolicy, Settings};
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
    let settings = Settings {
        strategy: Some(request.strategy),
        budget: Some(request.seconds.map_or(Budget::Evaluations(request.trials), Budget::Seconds)),
        most_trials: Some(request.trials),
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
        audit: if request.audit { AuditLimit::Unlimited } else { AuditLimit::Off },
        ..Settings::default()
    };
    let space = Arc::new(Space::from_points(&request.names, &std::mem::take(&mut request.points))?);
    let name = request.name.clone();
    let workload = Box::new(PythonWorkload { request, space, place: place.clone() });
    Ok(vec![Target {
        name,
        needs: Vec::new(),
        recipe: Box::new(KernelTarget { place, workload, settings }),
    }])
}
