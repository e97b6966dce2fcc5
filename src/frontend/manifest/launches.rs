//! Reads a kernel's launches: one in the target's own table, or a list with repeats and conditions.

use anyhow::Result;
use graphrun_kernels::Language;
use graphrun_tune::Value;

use super::reader::{KernelReader, given, language_of, refuse_given, source_files};
use super::schema::{LaunchArg, LaunchTable};
use crate::frontend::options::compiler_options;
use crate::input::{Formula, Place, check_macro_name};
use crate::targets::kernel::{
    Action, BuildSpec, LaunchSpec, LaunchStep, Passed, Repeat, template_words,
};

impl KernelReader<'_> {
    /// The launch that the target's own keys describe.
    pub fn only_launch(&self, target: &str) -> LaunchTable {
        let table = self.table;
        LaunchTable {
            entry: Some(table.entry.as_deref().unwrap_or(target).into()),
            global: table.global.clone(),
            grid: table.grid.clone(),
            local: table.local.clone(),
            shared_bytes: table.shared_bytes.clone(),
            cluster: table.cluster.clone(),
            cooperative: table.cooperative,
            ..LaunchTable::default()
        }
    }

    pub fn target_steps(&self, target: &str) -> Result<Vec<LaunchStep>> {
        let Self { table, place, .. } = self;
        if table.launches.is_empty() {
            return Ok(vec![self.step(&self.only_launch(target), place)?]);
        }
        let beside = LaunchTable { entry: table.entry.clone(), ..self.only_launch(target) };
        refuse_given(&launch_keys(&beside), place, "goes in each of the `launches`")?;
        let steps = self.steps(&table.launches, place)?;
        match LaunchStep::launches(&steps).iter().any(|launch| launch.is_timed) {
            true => Ok(steps),
            false => Err(place
                .at("launches")
                .error("every launch has `timed = false`; time at least one")),
        }
    }

    /// Reads the key `launches` of the table at `place`.
    pub fn steps(&self, tables: &[LaunchTable], place: &Place) -> Result<Vec<LaunchStep>> {
        place.at("launches").items(tables).map(|(table, at)| self.step(table, &at)).collect()
    }

    pub fn step(&self, table: &LaunchTable, place: &Place) -> Result<LaunchStep> {
        let condition =
            table.condition.as_deref().map(|text| self.formula(&text.into(), place.at("if")));
        let action = match &table.repeat {
            None if table.launches.is_empty() => Action::Launch(self.launch(table, place)?.into()),
            None => Action::Repeat(self.repeat(&Value::Int(1), table, place)?),
            Some(count) => Action::Repeat(self.repeat(count, table, place)?),
        };
        Ok(LaunchStep { condition: condition.transpose()?, action })
    }

    fn repeat(&self, count: &Value, table: &LaunchTable, place: &Place) -> Result<Repeat> {
        let cause = "goes in one of the `launches` that are repeated";
        refuse_given(&launch_keys(table), place, cause)?;
        if table.launches.is_empty() {
            return Err(place
                .at("repeat")
                .error("`repeat` needs `launches`, the list of what is repeated"));
        }
        let counter = table.counter.as_deref().unwrap_or("step");
        check_macro_name(counter, &place.at("counter"))?;
        if super::names::known_names(self.table).iter().any(|name| name == counter) {
            let cause =
                format!("the target has its own `{counter}`; give the passes another `counter`");
            return Err(place.at("repeat").error(cause));
        }
        let at = place.at("swap");
        let pairs = match &table.swap {
            Some(Value::List(pairs)) if matches!(pairs.first(), Some(Value::List(_))) => &pairs[..],
            swap => swap.as_slice(),
        };
        let buffer = |name: &str| self.global_buffer(name, &at);
        let swap = |pair: &Value| match if let Value::List(names) = pair { &names[..] } else { &[] }
        {
            [Value::Str(a), Value::Str(b)] if a != b => Ok([buffer(a)?, buffer(b)?]),
            _ => Err(at.error(
                "`swap` names two buffers, as in [\"a\", \"b\"], or is a list of such pairs",
            )),
        };
        Ok(Repeat {
            count: self.formula(count, place.at("repeat"))?,
            counter: counter.into(),
            swaps: pairs.iter().map(swap).collect::<Result<_>>()?,
            steps: self.knowing([counter]).steps(&table.launches, place)?,
            place: place.clone(),
        })
    }

    fn launch(&self, table: &LaunchTable, place: &Place) -> Result<LaunchSpec> {
        let LaunchTable { shared_bytes, cluster, defines, computed, .. } = table;
        refuse_given(&given!(table: swap, counter), place, "goes with `repeat`")?;
        self.only_in(Language::Cuda, &given!(table: shared_bytes, cluster, cooperative), place)?;
        let unnamed = || place.error("a launch needs `entry`, the name of its kernel");
        let entry = table.entry.clone().ok_or_else(unnamed)?;
        self.names_read.borrow_mut().extend(template_words(&entry).map(String::from));
        let source = source_files(table.source.as_ref(), place)?;
        if language_of(self.table.language.map(|_| self.language), &source)
            .is_some_and(|language| language != self.language)
        {
            let cause = format!(
                "a target's launches share their buffers, so they must all be in {}",
                self.language
            );
            return Err(place.at("source").error(cause));
        }
        let reader = self.knowing(defines.keys().chain(computed.keys()).map(String::as_str));
        let is_triton = source_files(self.table.source.as_ref(), self.place)?
            .iter()
            .chain(&source)
            .any(|file| file.path.ends_with(".py"));
        let (key, size) = match (&table.global, &table.grid, &table.local) {
            (Some(global), None, _) => ("global", global),
            (None, Some(grid), local) if local.is_some() || is_triton => ("grid", grid),
            (None, Some(_), _) => {
                return Err(place
                    .at("grid")
                    .error("`grid` counts work-groups, so it needs their size in `local`"));
            }
            (Some(_), Some(_), _) => {
                return Err(place.at("grid").error("give `global` or `grid`, and not both"));
            }
            (None, None, _) => {
                return Err(place.error("a kernel needs `global`, its number of work-items along each axis, or `grid`, its number of work-groups"));
            }
        };
        let size = reader.formulas(size, place.at(key))?;
        if !(1..=3).contains(&size.len()) {
            return Err(place.at(key).error(format!("`{key}` has one to three sizes")));
        }
        let along_axes = |other: &str, sizes| match reader
            .formulas_if_given(sizes, place.at(other))?
        {
            Some(sizes) if sizes.len() != size.len() => {
                let cause =
                    format!("`{other}` needs as many sizes as `{key}`, which has {}", size.len());
                Err(place.at(other).error(cause))
            }
            sizes => Ok(sizes),
        };
        Ok(LaunchSpec {
            entry,
            local: along_axes("local", &table.local)?,
            cluster: along_axes("cluster", cluster)?,
            size,
            counts_groups: key == "grid",
            is_cooperative: table.cooperative == Some(true),
            is_timed: table.timed != Some(false),
            passes_all: table.args.is_none(),
            shared_bytes: shared_bytes
                .as_ref()
                .map(|bytes| reader.formula(bytes, place.at("shared_bytes")))
                .transpose()?,
            args: reader.passed(table.args.as_deref(), &place.at("args"))?,
            source,
            build: reader.build_spec(table, place)?,
        })
    }

    fn passed(&self, listed: Option<&[LaunchArg]>, place: &Place) -> Result<Vec<Passed>> {
        let Some(listed) = listed else {
            let passed = self.table.args.iter().enumerate().filter(|(_, arg)| !arg.symbol);
            return Ok(passed.map(|(position, _)| Passed::Declared(position)).collect());
        };
        let read = |(index, arg): (usize, &LaunchArg)| match arg {
            LaunchArg::Name(name) => self.position(name, &place.at(index)).map(Passed::Declared),
            LaunchArg::InPlace(table) => match self.argument(table, place.at(index))? {
                arg if arg.as_buffer().is_none() => Ok(Passed::InPlace(arg.into())),
                _ => Err(place
                    .at(index)
                    .error("declare a buffer in the target's `args`, and name it here")),
            },
        };
        listed.iter().enumerate().map(read).collect()
    }

    fn build_spec(&self, table: &LaunchTable, place: &Place) -> Result<BuildSpec> {
        for (key, macros) in [("defines", &table.defines), ("computed", &table.computed)] {
            macros.keys().try_for_each(|name| check_macro_name(name, &place.at(key).at(name)))?;
        }
        let computed = |(name, value): (&String, &Value)| -> Result<(String, Formula)> {
            Ok((name.clone(), self.formula(value, place.at("computed").at(name))?))
        };
        Ok(BuildSpec {
            options: compiler_options(&table.options, self.language, &place.at("options"), None)?,
            defines: table.defines.clone(),
            computed: table.computed.iter().map(computed).collect::<Result<_>>()?,
            ..BuildSpec::default()
        })
    }
}

/// The keys that describe one launch, each with whether the table has it.
pub fn launch_keys(table: &LaunchTable) -> [(&'static str, bool); 13] {
    given!(table: entry, global, grid, local, shared_bytes, cluster, cooperative, timed, args, source, options, defines, computed)
}
