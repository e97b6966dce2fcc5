//! Lowers a `[kernel.NAME]` table to a target, and reads the arguments, launches and checks of a
//! user's own kernel.

use std::sync::Arc;

use anyhow::Result;
use graphrun_kernels::Access;
use graphrun_tune::Value;

use super::schema::{AccessWord, ArgTable, KernelTable};
use super::{names, operation, settings, spec, tolerance};
use crate::input::choices::Choices;
use crate::input::document::Place;
use crate::input::error::suggestion;
use crate::input::formula::Formula;
use crate::recipe::target::{Target, need};
use crate::targets::kernel::declared::{
    Arg, ArgKind, CheckSpec, DeclaredKernel, FileName, Initial, KernelSource, KernelSpec,
    LaunchSpec, RegistryFolders, SEED,
};
use crate::targets::kernel::{KernelTarget, Workload};

pub fn lower(
    name: String,
    table: KernelTable,
    place: &Place,
    choices: &Choices,
    registry: &Arc<RegistryFolders>,
    packs: &[FileName],
) -> Result<Target> {
    let common = spec::lower(&name, &table, place, choices)?;
    let mut settings =
        settings::lower(&table, place, table.operation.map(|operation| operation.rate()))?;
    settings.packs = packs.iter().map(|pack| pack.path.clone().into()).collect();
    let source = table.source.clone().map(|path| FileName { path, place: place.at("source") });
    let mut needs: Vec<_> = common
        .program
        .include
        .iter()
        .filter_map(|folder| need(folder, || place.at("include")))
        .collect();
    needs.extend(
        source.iter().chain(packs).filter_map(|file| need(&file.path, || file.place.clone())),
    );
    if source.is_none() && table.operation.is_none() {
        needs.extend(registry.needs());
    }
    let mut read = |common: &KernelSpec, file: &FileName| {
        needs.extend(
            common
                .problems
                .iter()
                .filter_map(|(_, vars)| need(file.resolve(vars), || file.place.clone())),
        )
    };
    let workload: Box<dyn Workload> = match (table.operation, source) {
        (Some(operation), source) => {
            let kernel = operation::lower(operation, &table, common, source, place)?;
            kernel
                .inputs
                .iter()
                .map(|(_, file)| file)
                .chain(&kernel.check.file)
                .for_each(|file| read(&kernel.common, file));
            Box::new(kernel)
        }
        (None, None) if table.global.is_none() && table.launches.is_empty() => {
            return Err(place.error(
                "a kernel needs `source`, its .cl file, or `use`, an operation of the library; one that is found by name needs `global` and `args`",
            ));
        }
        (None, source) => {
            let by_name = || KernelSource::Registry(Arc::clone(registry), place.at("entry"));
            let kernel = KernelReader { table: &table, place, known: names::known_names(&table) }
                .declared(common, source.map_or_else(by_name, KernelSource::File))?;
            check_problems(&table, &kernel, place)?;
            kernel.arrays().for_each(|file| read(&kernel.common, file));
            Box::new(kernel)
        }
    };
    Ok(Target {
        name,
        needs,
        recipe: Box::new(KernelTarget { place: place.clone(), workload, settings }),
    })
}

/// Refuses a problem's variable that nothing reads, since the same problem would be measured under
/// several names.
fn check_problems(table: &KernelTable, kernel: &DeclaredKernel, place: &Place) -> Result<()> {
    let mut read = kernel.names();
    read.extend(table.args.iter().any(ArgTable::is_random).then_some(SEED));
    let in_path =
        |name: &str| kernel.arrays().any(|file| file.path.contains(&format!("{{{name}}}")));
    for (index, problem) in table.problems.iter().flatten().enumerate() {
        if let Some(name) =
            problem.keys().find(|name| !read.contains(name.as_str()) && !in_path(name))
        {
            let hint = suggestion(name, read.iter().copied());
            return Err(place.at("problems").at(index).at(name).error(format!(
                "no expression or path reads `{name}`, and a variable is no macro, so it changes nothing{}",
                if hint.is_empty() { "; use it in a size or an argument, or drop it" } else { &hint }
            )));
        }
    }
    Ok(())
}

struct KernelReader<'a> {
    table: &'a KernelTable,
    place: &'a Place,
    known: Vec<String>,
}

impl KernelReader<'_> {
    fn declared(&self, common: KernelSpec, source: KernelSource) -> Result<DeclaredKernel> {
        let Self { table, place, .. } = self;
        if !table.inputs.is_empty() {
            return Err(place
                .at("inputs")
                .error("`inputs` goes with `use`; give a kernel of your own its files in `args`"));
        }
        let mut args: Vec<Arg> = Vec::new();
        for (index, arg) in table.args.iter().enumerate() {
            let place = place.at("args").at(index);
            if arg.name.is_empty()
                || !arg.name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'))
            {
                return Err(place.at("name").error(
                    "an argument's name also names a file, so use letters, digits, `-` and `_`",
                ));
            }
            if args.iter().any(|earlier| earlier.name == arg.name) {
                return Err(place
                    .at("name")
                    .error(format!("two arguments are named `{}`", arg.name)));
            }
            args.push(Arg {
                name: arg.name.clone(),
                element: arg.element,
                kind: self.arg_kind(arg, &place)?,
            });
        }
        Ok(DeclaredKernel {
            launches: self.launches(&common.name)?,
            checks: self.checks(&args)?,
            common,
            source,
            args,
        })
    }

    fn formula(&self, value: &Value, place: Place) -> Result<Formula> {
        Formula::of(value, place)?.knowing(&self.known)
    }

    /// Reads a list of formulas. A single formula counts as a list of one.
    fn formulas(&self, value: &Value, place: Place) -> Result<Vec<Formula>> {
        match value {
            Value::List(items) => items
                .iter()
                .enumerate()
                .map(|(index, item)| self.formula(item, place.at(index)))
                .collect(),
            _ => Ok(vec![self.formula(value, place)?]),
        }
    }

    fn arg_kind(&self, arg: &ArgTable, place: &Place) -> Result<ArgKind> {
        let shape =
            arg.shape.as_ref().map(|shape| self.formulas(shape, place.at("shape"))).transpose()?;
        let initial = match (&arg.file, &arg.fill) {
            (Some(_), Some(_)) => {
                return Err(place.at("fill").error("give `file` or `fill`, and not both"));
            }
            (Some(path), None) => {
                Initial::File(FileName { path: path.clone(), place: place.at("file") })
            }
            (None, _) if arg.is_random() => Initial::Random,
            (None, Some(value)) => Initial::Constant(
                Formula::of(value, place.at("fill"))?
                    .knowing(&[&self.known[..], &["random".into()]].concat())?,
            ),
            (None, None) => Initial::Poison,
        };
        let empty = matches!(initial, Initial::Poison);
        if let Some(value) = &arg.value {
            if shape.is_some()
                || !empty
                || arg.access.is_some_and(|access| access != AccessWord::In)
            {
                return Err(place.error(
                    "`value` makes a scalar, which has no `shape`, `file`, `fill` or `access`",
                ));
            }
            return self.formula(value, place.at("value")).map(ArgKind::Scalar);
        }
        if shape.is_none() && arg.file.is_none() {
            return Err(
                place.error("an argument needs `value`, for a scalar, or `shape`, for a buffer")
            );
        }
        let access = match (arg.access.unwrap_or(AccessWord::In), empty) {
            (AccessWord::In | AccessWord::InOut, true) => return Err(place.error("a buffer that is read needs a `file` or a `fill`; one that is only written has access = \"out\"")),
            (AccessWord::Scratch | AccessWord::Local, false) => return Err(place.error("scratch and local memory have no first content; drop `file` and `fill`, or use access = \"inout\"")),
            (AccessWord::Local, true) => return Ok(ArgKind::Local(shape.unwrap_or_default())),
            (AccessWord::In, false) => Access::In,
            (AccessWord::Out, true) => Access::Out,
            // An output with initial content is treated as `inout`, so that the content is restored
            // before every launch.
            (AccessWord::Out | AccessWord::InOut, false) => Access::InOut,
            (AccessWord::Scratch, true) => Access::Scratch,
        };
        Ok(ArgKind::Buffer { shape, initial, access })
    }

    fn launches(&self, target: &str) -> Result<Vec<LaunchSpec>> {
        let Self { table, place, .. } = self;
        if table.launches.is_empty() {
            let global = table.global.as_ref().ok_or_else(|| {
                place.error("a kernel needs `global`, its number of work-items along each axis")
            })?;
            return Ok(vec![self.launch(
                table.entry.as_deref().unwrap_or(target),
                global,
                table.local.as_ref(),
                None,
                place,
            )?]);
        }
        if table.entry.is_some() || table.global.is_some() || table.local.is_some() {
            return Err(place.at("launches").error("with `launches`, give `entry`, `global` and `local` in each of them, and not beside them"));
        }
        let launches = table.launches.iter().enumerate();
        launches
            .map(|(index, launch)| {
                self.launch(
                    &launch.entry,
                    &launch.global,
                    launch.local.as_ref(),
                    launch.args.as_deref(),
                    &place.at("launches").at(index),
                )
            })
            .collect()
    }

    fn launch(
        &self,
        entry: &str,
        global: &Value,
        local: Option<&Value>,
        args: Option<&[String]>,
        place: &Place,
    ) -> Result<LaunchSpec> {
        let (global, local) = (
            self.formulas(global, place.at("global"))?,
            local.map(|local| self.formulas(local, place.at("local"))).transpose()?,
        );
        if !(1..=3).contains(&global.len()) {
            return Err(place.at("global").error("`global` has one to three sizes"));
        }
        if local.as_ref().is_some_and(|local| local.len() != global.len()) {
            return Err(place.at("local").error(format!(
                "`local` needs as many sizes as `global`, which has {}",
                global.len()
            )));
        }
        let args = match args {
            Some(names) => names
                .iter()
                .enumerate()
                .map(|(index, name)| self.position(name, &place.at("args").at(index)))
                .collect::<Result<_>>()?,
            None => (0..self.table.args.len()).collect(),
        };
        Ok(LaunchSpec { entry: entry.into(), global, local, args })
    }

    fn position(&self, name: &str, place: &Place) -> Result<usize> {
        let mut names = self.table.args.iter().map(|arg| arg.name.as_str());
        let hint = suggestion(name, names.clone());
        names
            .position(|known| known == name)
            .ok_or_else(|| place.error(format!("the target's `args` have no `{name}`{hint}")))
    }

    fn checks(&self, args: &[Arg]) -> Result<Vec<CheckSpec>> {
        let mut checks = Vec::new();
        for (name, check) in &self.table.check {
            let place = self.place.at("check").at(name);
            let arg = &args[self.position(name, &place)?];
            if !matches!(arg.kind, ArgKind::Buffer { access: Access::Out | Access::InOut, .. }) {
                return Err(place.error(format!(
                    "`{name}` is no output; give it access = \"out\" or \"inout\""
                )));
            }
            let path = check.file.clone().ok_or_else(|| {
                place.error("a check needs `file`, the array that the output must equal")
            })?;
            let tolerance =
                tolerance::stated(check, &place)?.unwrap_or(tolerance::default_for(arg.element));
            checks.push(CheckSpec {
                buffer: name.clone(),
                file: FileName { path, place: place.at("file") },
                tolerance,
                is_default: check.atol.or(check.rtol).is_none(),
            });
        }
        Ok(checks)
    }
}
