//! The key of a variant's launches, on which every node that runs them is keyed.

use graphrun_graph::Key;
use graphrun_kernels::Argument;

use super::build::BuiltProgram;
use crate::targets::kernel::model::{Work, WorkBuffer};

pub(super) fn add(mut key: Key, work: &Work, builds: &[BuiltProgram]) -> Key {
    for (position, build) in builds.iter().enumerate() {
        let label =
            if position == 0 { "the program".into() } else { format!("program {}", position + 1) };
        key = key.content(label, build.identity());
    }
    for (position, launch) in work.launches.iter().enumerate() {
        let prefix =
            if position == 0 { String::new() } else { format!("launch {} ", position + 1) };
        let sizes = |sizes: &Option<Vec<usize>>| {
            sizes.as_ref().map(|sizes| format!("{sizes:?}")).unwrap_or_default()
        };
        key = key
            .text(format!("{prefix}program"), launch.program + 1)
            .text(format!("{prefix}entry"), &launch.entry)
            .text(format!("{prefix}global size"), format!("{:?}", launch.global))
            .text(format!("{prefix}local size"), sizes(&launch.local))
            .text(format!("{prefix}cluster"), sizes(&launch.cluster))
            .text(format!("{prefix}cooperative"), launch.is_cooperative)
            .text(format!("{prefix}starts early"), launch.starts_early)
            .text(format!("{prefix}timed"), launch.is_timed);
        let kernels = builds[launch.program].kernels();
        let kernel = kernels.iter().find(|kernel| kernel.name() == launch.entry);
        for (index, argument) in launch.arguments.iter().enumerate() {
            let name = kernel
                .and_then(|kernel| kernel.parameter_name(index))
                .map_or_else(|| (index + 1).to_string(), String::from);
            let value = match argument {
                Argument::Scalar(scalar) => format!("{scalar} ({})", scalar.element()),
                Argument::Buffer(name) => format!("buffer {name}"),
                Argument::Local(bytes) => format!("{bytes} local bytes"),
                Argument::Value(kind, bytes) => {
                    format!("{kind} {:.16}", graphrun_cache::Digest::of(bytes))
                }
                Argument::Pointers(names) => Argument::pointer_table(names),
                Argument::Null => "null".into(),
                Argument::Sampler(sampler) => format!("{sampler:?}"),
                Argument::TensorMap(map) => format!("{map:?}"),
            };
            key = key.text(format!("{prefix}argument {name}"), value);
        }
    }
    for WorkBuffer { buffer, .. } in &work.buffers {
        let (name, layout) = (&buffer.name, &buffer.layout);
        let gaps = match layout.is_dense() {
            true => String::new(),
            false => format!(" at {} in {:?}", layout.offset, layout.axes),
        };
        let access = format!("{:?}", buffer.access).to_lowercase();
        key = key.text(
            format!("buffer {name}"),
            format!("{access} {} {:?}{gaps}", buffer.element, layout.shape()),
        );
        key = key.text(format!("storage of {name}"), format!("{:?}", buffer.storage));
        if let Some(content) = buffer.content {
            key = key.content(format!("input {name}"), content);
        }
    }
    key.text("timeout", work.timeout)
}
