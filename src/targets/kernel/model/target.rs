//! What a front end says about a kernel target: its problems, and each variant's work on them.

use std::collections::BTreeMap;

use anyhow::{Error, Result};
use graphrun_kernels::{Device, HeaderSearch, Language, Launch, Measurements};

use super::{Baseline, LaunchPlan, OpenVariables, Work};
use crate::input::{Place, Scope, Values, describe};
use crate::recipe::{Artifact, Context, Files, Plan};
use crate::results::{Metrics, Results};
use crate::sweep::{Draw, ProblemOf, ProblemsOf, Settings, SweepOutputs, SweepSpec};

pub struct KernelTarget {
    /// Where the user's file defines the target.
    pub place: Place,
    pub workload: Box<dyn Workload>,
    pub settings: Settings,
}

/// The kernels and problems of a target. Each front end has its own implementation.
pub trait Workload: Send + Sync {
    /// Adds the sizes of the sweeps to the answer of `graphrun plan`, without opening a device.
    fn outline(&self, files: &Files, plan: &mut Plan) -> Result<()>;

    /// The language of the kernels, which decides the back end.
    fn language(&self) -> Language {
        Language::OpenCl
    }

    fn baselines(&self) -> &[Baseline] {
        &[]
    }

    /// A line that tells the user of an unchecked sweep how to add a check.
    fn how_to_check(&self) -> Option<String> {
        None
    }

    /// A line for the summary about a better way to do the same.
    fn advice(&self, _device: &Device, _results: &Results) -> Option<String> {
        None
    }

    /// Runs before a device is chosen, so that a workload can refuse what no device could run, or
    /// announce how long it will take.
    fn check(&self, _cx: &Context) -> Result<()> {
        Ok(())
    }

    /// Reads the sources and returns the problems. Each problem is created only when its turn
    /// comes, because there may be millions.
    fn problems<'a>(&'a self, cx: &'a Context<'a>, device: &'a Device) -> Result<Problems<'a>>;

    /// Extra files to publish, which present the sweep in the front end's own format.
    fn reports(&self, _sweep: &SweepOutputs) -> Result<BTreeMap<String, Artifact>> {
        Ok(BTreeMap::new())
    }
}

pub type Problems<'a> = ProblemsOf<'a, Box<dyn Variants + 'a>>;

/// A kernel's problem.
pub type Problem<'a> = ProblemOf<Box<dyn Variants + 'a>>;

impl dyn Variants + '_ {
    /// The variant with these parameters, and with every header that its defines lead to.
    pub fn complete(
        &self,
        params: Values,
        headers: &HeaderSearch,
        files: &Files,
    ) -> Result<Variant> {
        let mut variant = self.variant(params)?;
        variant.work.iter_mut().try_for_each(|work| work.add_headers(headers, files))?;
        Ok(variant)
    }
}

/// Gives the names of the parameters of a launch's kernel.
pub type ParameterNames<'a> = dyn Fn(&Launch) -> Vec<String> + 'a;

/// The variants of one problem.
pub trait Variants: Sync {
    fn variant(&self, params: Values) -> Result<Variant>;

    /// The work of the baseline of this name that has launches of its own, or why it does not fit.
    fn baseline(&self, name: &str, _params: &Values) -> Result<Result<Work, String>> {
        Ok(Err(format!("the target has no launches for `{name}`")))
    }

    /// The metrics that the workload itself brings, such as GFLOP/s.
    fn metrics(&self, _params: &Values, _measurements: &Measurements) -> Result<Metrics> {
        Ok(Metrics::new())
    }

    /// The user's own metrics and requirements, with the scope in which a variant evaluates them.
    fn formulas(&self, _params: &Values) -> Result<Option<(&SweepSpec, Scope)>> {
        Ok(None)
    }

    /// The same variants, if they can take other values of the variables.
    fn shippable(&self) -> Option<&dyn Shippable> {
        None
    }

    /// Refuses work whose arguments have the names of a kernel's parameters, but in another order.
    fn check_argument_names(&self, _work: &Work, _names: &ParameterNames) -> Result<()> {
        Ok(())
    }

    /// If the reference is a kernel that takes some parameters from a variant, returns its work with
    /// this variant's values, and the error for the case that those change its answer.
    fn reference_like(&self, _params: &Values) -> Result<Option<(Work, Error)>> {
        Ok(None)
    }

    /// Lines that tell the user how to get the audit's data, and how to rule it out.
    fn how_to_repeat(&self, _draw: &Draw) -> Option<String> {
        None
    }

    /// The variant's name in messages. It is empty if the problem has no parameters.
    fn name(&self, params: &Values) -> String {
        describe(params)
    }
}

/// A problem's variants, as an application calls them.
pub trait Shippable: Variants {
    /// The name of the application's function, if the target has several kinds of problem.
    fn function(&self) -> String {
        String::new()
    }

    /// What the application gives, with this problem's values.
    fn variables(&self) -> Values;

    /// A formula for each variable whose usual value follows from the others.
    fn usual_values(&self) -> OpenVariables {
        OpenVariables::new()
    }

    /// The problem with other values of some variables. Those that follow from them may change too.
    fn with<'a>(&'a self, cx: &Context, changed: &Values) -> Result<Box<dyn Shippable + 'a>>;

    /// A variant's `work` as formulas over the `open` variables. Returns `None` if the variant
    /// breaks a constraint on this problem.
    fn launch_plan(
        &self,
        params: &Values,
        work: &Work,
        open: &OpenVariables,
    ) -> Result<Option<LaunchPlan>>;

    /// A few unlike variants that may suit this problem, in case none that was tuned does.
    fn further_variants(&self) -> Result<Vec<Values>>;
}

pub struct Variant {
    /// The parameters that the trial records. They differ from the point's values where the front
    /// end has worked out a value that the user left open.
    pub params: Values,
    /// What the variant does, or the reason why it is skipped.
    pub work: Result<Work, String>,
}
