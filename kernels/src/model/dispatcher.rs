//! What `graphrun ship` writes: a target's variants, and the rule that chooses among them. The C
//! header is generated from this, and Python and Rust read it as JSON.
//! `docs/reference/shipping.md` describes the fields.
#![allow(missing_docs)]

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use graphrun_tune::{Term, Value};
use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::argument::Access;
use super::device::Device;
use super::language::Language;
use super::steps::{Command, LaunchTerms, Lookup, Step, holds};

#[derive(Serialize, Deserialize)]
pub struct Dispatcher {
    pub format: u32,
    pub name: String,
    pub language: Language,
    /// There is at least one.
    pub devices: Vec<TunedDevice>,
}

/// All that was shipped from one device.
#[derive(Serialize, Deserialize)]
pub struct TunedDevice {
    /// As the driver's API gives it.
    pub name: String,
    pub driver: String,
    pub is_gpu: bool,
    /// Programs that differ only in their defines share one.
    pub sources: Vec<Bytes>,
    pub programs: Vec<ShippedProgram>,
    pub functions: Vec<Function>,
}

#[derive(Serialize, Deserialize)]
pub struct ShippedProgram {
    pub source: usize,
    pub defines: IndexMap<String, String>,
    pub options: Vec<String>,
    /// The compiled forms, in the order in which to offer them to the driver. CUDA's last is PTX.
    pub binaries: Vec<Bytes>,
    /// What the binaries call each CUDA kernel and variable.
    pub symbols: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub struct Function {
    /// Empty, unless the target has several kinds of problem, as a Tensile config does.
    pub name: String,
    pub buffers: Vec<String>,
    pub variables: IndexMap<String, VariableType>,
    pub cases: Vec<Case>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum VariableType {
    Integer,
    Real,
    Text,
}

/// The problems that agree in all that is not a number, such as a type's name.
#[derive(Serialize, Deserialize)]
pub struct Case {
    /// The values that select this case. Each is text, or a boolean as 0 or 1.
    pub when: IndexMap<String, Value>,
    /// Whether a sound check has seen the variants' answers.
    pub is_checked: bool,
    /// What Python takes for a number that neither a keyword nor a shape gives.
    pub defaults: IndexMap<String, Term>,
    pub buffers: Vec<CallerBuffer>,
    pub regions: Vec<Region>,
    pub variants: Vec<ShippedVariant>,
}

/// An input or an output, which the application owns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallerBuffer {
    pub name: String,
    /// The name of a number's type, or `complex64` or `complex128`. A vector's lanes are a last
    /// axis of the shape, and so are the bytes of a struct.
    #[serde(rename = "type")]
    pub element: String,
    pub shape: Vec<Term>,
    pub bytes: Term,
    pub access: Access,
    pub is_image: bool,
}

/// The sizes that are nearest to one tuned problem.
#[derive(Serialize, Deserialize)]
pub struct Region {
    pub problem: IndexMap<String, Value>,
    /// The time of that problem's fastest variant.
    pub time_ms: f64,
    pub distance: Term,
    /// The positions of the case's variants, with the fastest on that problem first.
    pub order: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct ShippedVariant {
    pub params: IndexMap<String, Value>,
    /// Where the variant is known to be right: all the conditions of one of these lists hold.
    pub ranges: Vec<Vec<Term>>,
    /// What the steps need besides.
    pub conditions: Vec<Term>,
    pub steps: Vec<Step>,
}

impl Dispatcher {
    pub const FORMAT: u32 = 1;
    /// The file is named after the target, with this ending.
    pub const ENDING: &str = ".ship.json";

    /// The dispatchers in a folder, or the one that a `NAME.h` or `NAME.ship.json` stands for.
    pub fn files_at(path: &Path) -> Vec<PathBuf> {
        let is_one =
            |path: &PathBuf| path.to_string_lossy().ends_with(Self::ENDING) && path.is_file();
        let named = [path.into(), path.with_extension(&Self::ENDING[1..])].into_iter();
        let mut files = match fs::read_dir(path) {
            Ok(entries) => {
                Vec::from_iter(entries.flatten().map(|entry| entry.path()).filter(is_one))
            }
            Err(_) => named.filter(is_one).take(1).collect(),
        };
        files.sort();
        files
    }

    pub fn read(file: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            format: u32,
        }
        let shown = file.display();
        let bytes = fs::read(file).with_context(|| format!("cannot read {shown}"))?;
        let damaged = || format!("{shown} is damaged; run `graphrun ship` again");
        match serde_json::from_slice(&bytes).with_context(damaged)? {
            Version { format: Self::FORMAT } => {}
            Version { format } => bail!("{shown} has format {format}; use a newer graphrun"),
        }
        let mut dispatcher: Self = serde_json::from_slice(&bytes).with_context(damaged)?;
        let are_whole = dispatcher.devices.iter_mut().all(TunedDevice::is_whole);
        ensure!(are_whole && !dispatcher.devices.is_empty(), damaged());
        Ok(dispatcher)
    }

    /// What was shipped from a device, or else from the one that is most like it.
    pub(crate) fn for_device(mut self, device: &Device) -> TunedDevice {
        self.devices.sort_by_key(|tuned| {
            (
                tuned.name != device.name,
                tuned.is_gpu != device.is_gpu(),
                tuned.driver != device.driver,
            )
        });
        self.devices.remove(0)
    }
}

impl TunedDevice {
    /// Whether every position names something.
    fn is_whole(&mut self) -> bool {
        let is_whole = |case: &mut Case| {
            let mut ordered = case.regions.iter().flat_map(|region| &region.order);
            let is_ordered =
                !case.regions.is_empty() && ordered.all(|at| *at < case.variants.len());
            is_ordered
                && case
                    .variants
                    .iter_mut()
                    .flat_map(ShippedVariant::programs)
                    .all(|at| at < self.programs.len())
        };
        self.functions.iter_mut().flat_map(|function| &mut function.cases).all(is_whole)
            && self.programs.iter().all(|program| program.source < self.sources.len())
    }

    /// Offers only the variants whose programs are all usable.
    pub(crate) fn keep_variants(&mut self, is_usable: impl Fn(usize) -> bool) {
        for Case { regions, variants, .. } in
            self.functions.iter_mut().flat_map(|function| &mut function.cases)
        {
            for region in regions {
                region.order.retain(|&at| variants[at].programs().into_iter().all(&is_usable));
            }
        }
    }
}

impl ShippedProgram {
    /// The defines as directives, which go before the source.
    pub fn define_lines(&self) -> String {
        self.defines.iter().map(|(name, text)| format!("#define {name} {text}\n")).collect()
    }
}

impl Case {
    /// The commands of the first variant that fits, in the order of the nearest region.
    pub(crate) fn choose(&self, values: &Lookup) -> Option<Vec<Command>> {
        self.when.iter().all(|(name, value)| values(name).as_ref() == Some(value)).then_some(())?;
        let distance = |region: &Region| {
            region.distance.eval(values).and_then(|value| value.as_f64()).unwrap_or(f64::INFINITY)
        };
        let region = self.regions.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
        region.order.iter().find_map(|&at| self.variants[at].commands(values))
    }
}

impl ShippedVariant {
    fn programs(&mut self) -> Vec<usize> {
        let mut programs = Vec::new();
        Step::walk(&mut self.steps, &mut |step| {
            if let Step::Launch(LaunchTerms { program, .. }) | Step::SetSymbol { program, .. } =
                step
            {
                programs.push(*program);
            }
        });
        programs
    }

    /// Returns `None` unless the variant is known to be right for these values.
    fn commands(&self, values: &Lookup) -> Option<Vec<Command>> {
        let all_hold = |all: &Vec<Term>| all.iter().all(|condition| holds(condition, values));
        let fits = self.ranges.iter().any(all_hold) && all_hold(&self.conditions);
        fits.then(|| Step::unroll(&self.steps, values))?
    }
}

/// Bytes that JSON holds in Base64.
#[derive(PartialEq)]
pub struct Bytes(pub Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        STANDARD.decode(String::deserialize(deserializer)?).map(Self).map_err(de::Error::custom)
    }
}
