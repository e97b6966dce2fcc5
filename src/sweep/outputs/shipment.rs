//! `best.json`: each winner's source, options and launches, which is enough to build and launch it
//! without graphrun.

use std::collections::BTreeMap;

use anyhow::Result;
use graphrun_cache::Digest;
use graphrun_kernels::{
    Argument, Device, Language, Launch, Program, ShippedLaunch, ShippedWinner, ShippedWinners,
};
use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::dispatch;
use crate::input::Values;
use crate::recipe::Artifact;
use crate::results::{Best, Results};
use crate::sweep::runner::KernelCode;

#[derive(Default)]
pub struct Shipment {
    pub winners: Vec<ShippedWinner>,
    /// The file name of each text. Winners that reach the same headers share a file.
    sources: IndexMap<Vec<u8>, String>,
    /// The file name of each build, since many problems may have one winner.
    builds: BTreeMap<Digest, String>,
}

impl Shipment {
    /// Adds a winner. A program's winner has no kernel, and so no buffers and launches.
    pub fn add(&mut self, best: &Best, kernel: Option<&KernelCode>) {
        let (buffers, launches) = kernel.map(|kernel| self.describe(kernel)).unwrap_or_default();
        self.winners.push(ShippedWinner {
            sweep: best.sweep.clone(),
            problem: table(&best.problem),
            params: table(&best.winner.params),
            time_ms: best.winner.time_ms,
            buffers,
            launches,
        });
    }

    fn describe(
        &mut self,
        KernelCode { programs, job, starts_as, device }: &KernelCode,
    ) -> (Map<String, Value>, Vec<ShippedLaunch>) {
        let files = Vec::from_iter(programs.iter().map(|program| self.file_of(program, device)));
        let launch = |launch: &Launch| {
            let program = &programs[launch.program];
            let has_shared_bytes = !device.language.features().passes_local_memory;
            let is_shared = |arg: &&Argument| has_shared_bytes && matches!(arg, Argument::Local(_));
            let passed = launch.arguments.iter().filter(|arg| !is_shared(arg));
            ShippedLaunch {
                source: files[launch.program].clone(),
                entry: launch.entry.clone(),
                options: program.options.clone(),
                defines: program
                    .defines
                    .iter()
                    .map(|(name, text)| (name.clone(), json!(text)))
                    .collect(),
                global: launch.global.clone(),
                local: launch.local.clone(),
                shared_bytes: has_shared_bytes.then(|| launch.local_bytes()),
                cluster: launch.cluster.clone(),
                cooperative: launch.is_cooperative,
                starts_early: launch.starts_early,
                args: passed.map(argument).collect(),
            }
        };
        let buffers = job.buffers.iter().map(|buffer| {
            let access = format!("{:?}", buffer.access).to_lowercase();
            let mut fields = json!({ "type": buffer.element.to_string(), "bytes": buffer.size(), "access": access });
            starts_as.get(&buffer.name).inspect(|name| fields["starts_as"] = json!(name));
            (buffer.name.clone(), fields)
        });
        (buffers.collect(), job.launches.iter().map(launch).collect())
    }

    fn file_of(&mut self, program: &Program, device: &Device) -> String {
        let build = self.builds.entry(graphrun_kernels::build_node("", program, device).digest());
        let name = build.or_insert_with(|| {
            let number = if self.sources.is_empty() {
                String::new()
            } else {
                format!("-{}", self.sources.len() + 1)
            };
            let name = format!("best{number}.{}", program.language.features().extension);
            self.sources.entry(program.standalone_text(device)).or_insert(name).clone()
        });
        name.clone()
    }

    /// `best.json`, `dispatch.h` and the sources, by their names.
    pub fn files(
        self,
        results: &Results,
        language: Language,
    ) -> Result<BTreeMap<String, Artifact>> {
        if self.winners.is_empty() {
            return Ok(BTreeMap::new());
        }
        let (device, winners) = (results.device.name.clone(), self.winners);
        let shipped = ShippedWinners { format: ShippedWinners::FORMAT, device, language, winners };
        // A program's winner has nothing to launch.
        let header = (!self.sources.is_empty())
            .then(|| dispatch::header(&results.target, &shipped, &self.sources));
        let texts =
            self.sources.into_iter().chain(header.map(|text| (text.into(), "dispatch.h".into())));
        let texts = texts.map(|(text, name)| (name, Artifact::Bytes(text)));
        Ok(texts.chain([(ShippedWinners::FILE.into(), Artifact::json(&shipped)?)]).collect())
    }
}

fn table(values: &Values) -> Map<String, Value> {
    values.iter().map(|(name, value)| (name.clone(), json!(value))).collect()
}

fn argument(argument: &Argument) -> Value {
    let hex = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
    match argument {
        Argument::Buffer(name) => json!({ "buffer": name }),
        Argument::Local(bytes) => json!({ "local_bytes": bytes }),
        Argument::Scalar(scalar) => {
            let value = serde_json::from_str::<Value>(&scalar.to_string()).ok();
            json!({ "type": scalar.element().to_string(), "value": value, "hex": hex(scalar.bytes()) })
        }
        Argument::Value(kind, bytes) => json!({ "type": kind.to_string(), "hex": hex(bytes) }),
        Argument::Null => json!({ "null": true, "hex": hex(&Argument::NULL_BYTES) }),
        Argument::Pointers(names) => json!({ "pointers": names }),
        Argument::Sampler(sampler) => json!({ "sampler": sampler }),
        Argument::TensorMap(map) => json!({ "tensor_map": map }),
    }
}
