//! One problem of an operation, and the work that each variant does on it.

use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::library::{Operand, Operation, Params};
use graphrun_kernels::{
    Access, Buffer, Device, Element, Expectation, Measurements, Program, Scalar, Scaling, Source,
    TIME_MS,
};
use graphrun_tune::{Parameter, Space, Value};

use super::fixed::FixedParams;
use super::{reference, sources};
use crate::input::{Formula, Place, Scope, Values};
use crate::results::Metrics;
use crate::sweep::{Check, Data, ProblemOf, TIMEOUT};
use crate::targets::kernel::model::{ScriptInput, Work, WorkBuffer};

/// One problem of an operation, with its data.
pub struct OperationProblem {
    pub operation: Arc<dyn Operation>,
    /// A buffer for each operand. The last one is the output.
    pub buffers: Vec<WorkBuffer>,
    /// The user's own source, if it replaces the bundled one.
    pub source: Option<Arc<Source>>,
    pub timeout: f64,
    pub checks: Vec<Check>,
    /// The inputs under the names that the user knows, for a Python baseline.
    pub script_inputs: Vec<ScriptInput>,
    /// The values of the operation's variables that the user has left out.
    pub defaults: Values,
}

impl OperationProblem {
    /// `data` gives the initial content of each operand that is read, and an operand without
    /// content starts out poisoned. Every element of the output is checked against a reference that
    /// the host computes.
    pub fn new(
        operation: Arc<dyn Operation>,
        mut data: impl FnMut(&Operand) -> Result<Option<Arc<Data>>>,
    ) -> Result<Self> {
        let mut buffers = Vec::new();
        for operand in operation.operands() {
            let content = if operand.access == Access::Out { None } else { data(&operand)? };
            let Operand { name, element, mut layout, access } = operand;
            // Files and messages show a batch of one as a plain matrix.
            if let [(1, _), _, _] = layout.axes[..] {
                layout.axes.remove(0);
            }
            buffers.push(WorkBuffer::new(Buffer::new(name, element, layout, access), content));
        }
        let mut instance = Self {
            operation,
            script_inputs: buffers.iter().filter_map(WorkBuffer::script_input).collect(),
            buffers,
            source: None,
            timeout: TIMEOUT,
            checks: Vec::new(),
            defaults: Values::new(),
        };
        let magnitude = |data: Option<Arc<Data>>| data.map_or(0.0, |data| data.magnitude());
        let magnitudes = Vec::from_iter(instance.inputs().into_iter().map(magnitude));
        let tolerance = instance.operation.tolerance(&magnitudes);
        let rule = Expectation::new(
            &instance.output().name,
            tolerance,
            Scaling::Lowered(instance.operation.most_error_share()),
        );
        instance.checks = vec![Check { rule, reference: instance.reference(1) }];
        Ok(instance)
    }

    pub fn output(&self) -> &Buffer {
        &self.buffers[self.buffers.len() - 1].buffer
    }

    fn inputs(&self) -> Vec<Option<Arc<Data>>> {
        let read = self.buffers.iter().filter(|slot| slot.buffer.access != Access::Out);
        read.map(|slot| slot.data.clone()).collect()
    }

    /// Every `step`-th element of the right answer.
    pub fn reference(&self, step: usize) -> Arc<Data> {
        reference::of(Arc::clone(&self.operation), self.inputs(), step)
    }

    /// The operation's own space on a device, narrowed by the `fixed` parameters and by the user's
    /// `constraints` over `scope`, with its starting points and its budget. The caller names the problem
    /// and adds its variants.
    pub fn search_space(
        &self,
        device: &Device,
        fixed: &FixedParams,
        (constraints, scope): (&[Formula], &Scope),
        place: &Place,
    ) -> Result<ProblemOf<()>> {
        let mut tuning = self.operation.tuning(device);
        fixed.narrow(&mut tuning);
        let params = fixed.apply(tuning.params.into_iter().map(|(name, values)| Parameter {
            name: name.into(),
            values: values.into_iter().map(Value::Int).collect(),
        }));
        // An operation lists either its points, or its parameters and constraints.
        let listed = tuning.points.iter().take(1).flat_map(Params::keys);
        let known = params.iter().map(|param| &param.name).chain(listed).chain(scope.fixed.keys());
        let known = Vec::from_iter(known.cloned());
        let bundled = tuning.constraints.iter().map(|text| Formula::parse(text, place.at("use")));
        let all = bundled
            .chain(constraints.iter().map(|formula| formula.clone().knowing(&known)))
            .collect::<Result<Vec<_>>>()?;
        let mut space = match tuning.points.is_empty() {
            true => scope.space(params, &all, place)?,
            false => listed_space(&tuning.points, &all, scope)?,
        };
        // The operation's constraints also leave out variants that are merely thought to be slow.
        if space.is_empty() && !fixed.is_empty() && !tuning.starts.is_empty() {
            space = listed_space(&tuning.starts, constraints, scope)?;
        }
        let problem = ProblemOf::new(String::new(), Values::new(), space.into(), ());
        let starts =
            tuning.starts.iter().filter_map(|start| problem.point(&values(start))).collect();
        Ok(ProblemOf { starts, budget: Some(tuning.budget as u64), ..problem })
    }

    /// Like [`Self::work`], for the values of a point. A value that is no whole number skips the variant.
    pub fn work_at(&self, device: &Device, point: &Values) -> Result<Result<Work, String>> {
        match whole_params(point) {
            Ok(params) => self.work(device, &params),
            Err(reason) => Ok(Err(reason)),
        }
    }

    /// A variant's work, or why it is skipped.
    pub fn work(&self, device: &Device, params: &Params) -> Result<Result<Work, String>> {
        let planned =
            self.operation.plan(device, params).and_then(|plan| Ok((plan.evaluated()?, plan)));
        let ((own_buffers, launches), plan) = match planned {
            Ok(planned) => planned,
            Err(reason) => return Ok(Err(reason)),
        };
        let source = self.source.clone().map_or_else(|| sources::bundled(plan.source), Ok)?;
        let own_buffers = own_buffers.into_iter().map(|buffer| {
            let zeros = || Data::repeated(Scalar::new(Element::U32, 0.0), buffer.layout.count());
            let content = (buffer.access == Access::In).then(zeros);
            WorkBuffer::new(buffer, content)
        });
        let program = |source, defines| Program {
            language: device.language,
            ..Program::new(source, Vec::new(), defines)
        };
        let mut programs = vec![program(source, plan.defines)];
        if let Some((source, defines)) = plan.helper {
            programs.push(program(sources::bundled(source)?, defines));
        }
        launches.iter().for_each(|launch| programs[launch.program].require_entry(&launch.entry));
        let buffers = self.buffers.iter().cloned().chain(own_buffers).collect();
        let work = Work::new(programs, buffers, launches, self.timeout);
        Ok(Ok(Work {
            checks: self.checks.clone(),
            script_inputs: self.script_inputs.clone(),
            ..work
        }))
    }

    /// The operation's own metric, which is a rate such as GFLOP/s.
    pub fn metrics(&self, measurements: &Measurements) -> Metrics {
        let (name, in_one_second) = self.operation.rate();
        let rate = measurements.get(TIME_MS).map(|time_ms| in_one_second * 1e3 / time_ms);
        Metrics::from_iter(rate.filter(|rate| rate.is_finite()).map(|rate| (name.to_owned(), rate)))
    }
}

fn values(point: &Params) -> Values {
    point.iter().map(|(name, value)| (name.clone(), Value::Int(*value))).collect()
}

/// The space of those points that meet the constraints. There is at least one point.
fn listed_space(points: &[Params], constraints: &[Formula], scope: &Scope) -> Result<Space> {
    let mut admitted = Vec::new();
    for point in points.iter().map(values) {
        let scope = scope.for_variant(&point);
        let verdicts = constraints.iter().map(|formula| formula.value(&scope));
        if verdicts.collect::<Result<Vec<_>>>()?.iter().all(Value::is_true) {
            admitted.push(Vec::from_iter(point.into_values()));
        }
    }
    Ok(Space::from_points(&Vec::from_iter(points[0].keys().cloned()), &admitted)?)
}

pub(super) fn whole_params(point: &Values) -> Result<Params, String> {
    let whole = |(name, value): (&String, &Value)| {
        let reason = || format!("{name} is {}, and must be a whole number", value.repr());
        Ok((name.clone(), value.as_i64().ok_or_else(reason)?))
    };
    point.iter().map(whole).collect()
}
