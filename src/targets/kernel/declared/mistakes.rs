//! Mistakes in a manifest that would change a kernel's answer without any sign.

use anyhow::{Error, Result};
use graphrun_kernels::Device;
use indexmap::IndexSet;

use super::{Arg, DeclaredKernel, LaunchStep, Passed, ReferenceKernel};
use crate::input::Values;
use crate::targets::kernel::model::{ParameterNames, Work};

/// Arguments are passed by position. If two of them have each other's names in the kernel, the
/// reference gets them swapped too, and agrees. A launch that lists its own arguments may mean that.
pub(super) fn refuse_swapped_arguments(
    kernel: &DeclaredKernel,
    work: &Work,
    names: &ParameterNames,
) -> Result<()> {
    let in_order = |passed: &[Passed]| {
        let position =
            |passed: &Passed| if let Passed::Declared(at) = passed { Some(*at) } else { None };
        let positions = passed.iter().map(position).collect::<Option<Vec<_>>>()?;
        positions
            .is_sorted()
            .then(|| Vec::from_iter(positions.into_iter().map(|at| &kernel.args[at])))
    };
    for spec in LaunchStep::launches(&kernel.steps).into_iter().filter(|_| kernel.is_manifest) {
        let function = |entry: &str| entry.split('<').next().map(String::from);
        let launch =
            work.launches.iter().find(|launch| function(&launch.entry) == function(&spec.entry));
        let Some((launch, args)) = launch.zip(in_order(&spec.args)) else { continue };
        let wanted = names(launch);
        // Kernels often have `A` where their manifests have `a`.
        let is_swapped = |(arg, wanted_here): &(&&Arg, &String)| {
            !arg.name.eq_ignore_ascii_case(wanted_here)
                && wanted.iter().any(|name| name.eq_ignore_ascii_case(&arg.name))
                && args.iter().any(|other| other.name.eq_ignore_ascii_case(wanted_here))
        };
        if let Some((arg, other)) =
            args.iter().zip(&wanted).find(is_swapped).filter(|_| args.len() == wanted.len())
        {
            return Err(arg.place.error(format!(
                "arguments are passed in order, so `{}` would become the parameter `{other}` of `{}({})`; \
                 list `args` in the kernel's order, or give them other names",
                arg.name,
                launch.entry,
                wanted.join(", ")
            )));
        }
    }
    Ok(())
}

/// A source that defines a parameter itself compiles to the same kernel for every value.
pub(super) fn refuse_redefinitions(
    kernel: &DeclaredKernel,
    work: &Work,
    params: &Values,
    device: &Device,
) -> Result<()> {
    let names = Vec::from_iter(params.keys().map(String::as_str));
    let mut programs =
        work.programs.iter().filter(|program| kernel.is_manifest && !program.is_triton());
    let Some((name, place)) = programs.find_map(|program| program.redefinition(&names, device))
    else {
        return Ok(());
    };
    let all = IndexSet::<_>::from_iter(kernel.common.build.overrides.iter().chain([&name]));
    Err(kernel.common.sweep.params_place.at(&name).error(format!(
        "{place} defines `{name}` itself, so the parameter would have no effect; put `#ifndef {name}` \
         around that line, or add to the target: override = {:?}",
        Vec::from_iter(all)
    )))
}

/// The error for a reference whose answer changes with the parameters that it leaves out, which it
/// takes from some variant. Returns `None` if it leaves out none.
pub(super) fn lent_parameters(reference: &ReferenceKernel, variant: &Values) -> Option<Error> {
    let lent = variant.keys().filter(|name| !reference.params.contains_key(*name));
    let lent = Some(Vec::from_iter(lent.map(String::as_str))).filter(|lent| !lent.is_empty())?;
    let example = Vec::from_iter(variant.keys().map(|name| format!("{name} = ..."))).join(", ");
    Some(reference.place.error(format!(
        "the reference's answer depends on tuning parameters that it does not give ({}), so it is \
         open which variants are right; add the values that you trust: params = {{ {example} }}",
        lent.join(", ")
    )))
}
