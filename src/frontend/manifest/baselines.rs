//! Reads a kernel's `baseline` tables.

use anyhow::Result;
use indexmap::IndexMap;

use super::checks::{check_params, command, tolerance};
use super::reader::{KernelReader, given, refuse_given};
use super::schema::{KernelTable, ReferenceTable};
use crate::input::Place;
use crate::targets::kernel::{
    Baseline, BaselineKind, KernelSpec, PythonBaseline, ReferenceKernel, ReferenceSpec,
};

/// The keys that describe launches, each with whether the table has it.
fn launch_keys(table: &ReferenceTable) -> [(&'static str, bool); 12] {
    given!(table: entry, source, language, global, grid, local, shared_bytes, args, options, defines, computed, launches)
}

/// The keys that only a baseline may have, each with whether the table has it.
pub fn own_keys(table: &ReferenceTable) -> [(&'static str, bool); 3] {
    given!(table: tensors, atol, rtol)
}

pub fn read(target: &KernelTable, common: &KernelSpec, place: &Place) -> Result<Vec<Baseline>> {
    let one = |(name, table): (&String, &ReferenceTable)| {
        let place = place.at("baseline").at(name);
        refuse_given(
            &given!(table: run),
            &place,
            "is for a reference; a baseline is a kernel, a variant or a Python function",
        )?;
        let kind = match command(&None, &table.python, &table.inputs, &place)? {
            Some(function) => {
                let keys = [&launch_keys(table)[..], &given!(table: params, timeout)].concat();
                refuse_given(&keys, &place, "is for a kernel, and this baseline is a function")?;
                BaselineKind::Python(PythonBaseline {
                    script: function.script,
                    takes_tensors: table.tensors.is_some(),
                })
            }
            None => of_kernel(table, target, common, &place)?,
        };
        Ok(Baseline {
            name: name.clone(),
            kind,
            tolerance: tolerance(table.atol, table.rtol, &place)?,
            place,
        })
    };
    target.baseline.iter().map(one).collect()
}

fn of_kernel(
    table: &ReferenceTable,
    target: &KernelTable,
    common: &KernelSpec,
    place: &Place,
) -> Result<BaselineKind> {
    refuse_given(&given!(table: tensors, inputs), place, "goes with `python`")?;
    if launch_keys(table).iter().any(|(_, is_given)| *is_given) {
        if target.operation.is_some() {
            refuse_given(
                &launch_keys(table),
                place,
                "does not go with `use`; give `params` or `python`",
            )?;
        }
        return Ok(BaselineKind::Kernel(table.params.clone()));
    }
    refuse_given(&given!(table: timeout), place, "is the target's for one of its variants")?;
    if table.params.is_empty() {
        return Err(place.error("a baseline needs `entry`, `source`, `params` or `python`, or it would be the kernel itself"));
    }
    // An operation's parameters are known only with the device.
    if target.operation.is_none() {
        check_params(&table.params, &common.sweep, place)?;
    }
    Ok(BaselineKind::Variant(table.params.clone()))
}

impl KernelReader<'_> {
    /// The launches of the baselines that have their own.
    pub fn baseline_kernels(
        &self,
        baselines: &[Baseline],
        common: &KernelSpec,
    ) -> Result<IndexMap<String, ReferenceKernel>> {
        let mut kernels = IndexMap::new();
        for Baseline { name, place, .. } in
            baselines.iter().filter(|baseline| matches!(baseline.kind, BaselineKind::Kernel(_)))
        {
            let ReferenceSpec::Kernel(kernel) =
                self.reference(&self.table.baseline[name], common, place.clone())?
            else {
                continue;
            };
            if kernel.language != common.language {
                return Err(place.error("a baseline is timed in turns with the finalists, so it must be in their language"));
            }
            kernels.insert(name.clone(), kernel);
        }
        Ok(kernels)
    }
}
