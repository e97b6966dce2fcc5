//! Writes a variant's two C functions: one says whether it fits, and one enqueues its steps.

use std::fmt::Write;

use graphrun_kernels::{
    ArgumentTerms, Element, LaunchTerms, ShippedVariant, Step, TensorMap, TunedDevice,
};
use graphrun_tune::Term;
use indexmap::IndexSet;

use super::formulas::Formulas;
use crate::results::c_text::literal;

/// What the variants of all devices share in a handle.
#[derive(Default)]
pub struct Tables {
    /// Each kernel's program and symbol.
    pub kernels: IndexSet<(usize, String)>,
    pub scratch: IndexSet<String>,
}

pub struct VariantWriter<'a> {
    pub formulas: Formulas<'a>,
    pub tables: &'a mut Tables,
    pub device: &'a TunedDevice,
    /// The position of the device's first program among all.
    pub first_program: usize,
    /// The application's buffers, and then the variant's own.
    pub buffers: IndexSet<String>,
    /// The statements of the two functions.
    pub checks: String,
    pub steps: String,
}

impl VariantWriter<'_> {
    /// `name` starts the functions' names, and `values` is the type of the variables.
    pub fn write(mut self, variant: &ShippedVariant, name: &str, values: &str) -> String {
        let (prefix, callers) = (self.formulas.prefix, self.buffers.len());
        // A range whose formulas fail is only one that does not hold.
        let range = |conditions: &Vec<Term>| {
            let texts = conditions
                .iter()
                .map(|condition| format!("{} != 0 && ", self.formulas.text(condition)));
            format!("    if (!known) {{ bad = 0; known = {}!bad; }}\n", String::from_iter(texts))
        };
        self.checks =
            String::from_iter(variant.ranges.iter().map(range)) + "    if (!known) return 0;\n";
        variant.conditions.iter().for_each(|condition| self.require(condition));
        variant.steps.iter().for_each(|step| self.step(step));
        let (Self { checks, steps, .. }, count) = (&self, self.buffers.len().max(1));
        format!(
            "static inline int {name}_fits(const {prefix}_handle *self, const {values} *v) {{\n    int bad = 0, known = 0;\n    (void)self, (void)v;\n{checks}    return !bad;\n}}\n\n\
             static inline int {name}_run({prefix}_handle *self, const {prefix}_buffer *given, const {values} *v) {{\n    \
             /* `memory` has each buffer, and `held` what its name stands for after the swaps. */\n    \
             {prefix}_buffer memory[{count}] = {{0}}, held[{count}];\n    int bad = 0, error = 0;\n    (void)self, (void)v, (void)bad;\n    \
             memcpy(memory, given, {callers} * sizeof *given);\n    memcpy(held, memory, sizeof held);\n{steps}    return error;\n}}\n\n"
        )
    }

    fn require(&mut self, condition: &Term) {
        let _ = writeln!(
            self.checks,
            "    if ({} == 0 || bad) return 0;",
            self.formulas.text(condition)
        );
    }

    fn size(&self, term: &Term) -> String {
        format!("(size_t){}", self.formulas.text(term))
    }

    fn slot(&mut self, buffer: &str) -> usize {
        self.buffers.insert_full(buffer.into()).0
    }

    /// A program's position among all, and its name for a kernel or a variable.
    fn symbol(&self, program: usize, name: &String) -> (usize, String) {
        (
            self.first_program + program,
            self.device.programs[program].symbols.get(name).unwrap_or(name).clone(),
        )
    }

    /// Adds a call that returns an error, after the declarations that it needs.
    fn call(&mut self, declarations: &str, function: &str, arguments: &str) {
        let prefix = self.formulas.prefix;
        let _ = writeln!(
            self.steps,
            "    {{\n{declarations}        if ((error = {prefix}_{function}(self, {arguments})) != 0) return error;\n    }}"
        );
    }

    fn step(&mut self, step: &Step) {
        match step {
            Step::Require { condition } => self.require(condition),
            Step::Scratch { buffer, bytes } => {
                let (slot, (kept, _)) =
                    (self.slot(buffer), self.tables.scratch.insert_full(buffer.clone()));
                self.call("", "scratch", &format!("{kept}, {}, &memory[{slot}]", self.size(bytes)));
                let _ = writeln!(self.steps, "    held[{slot}] = memory[{slot}];");
            }
            Step::Fill { buffer, bytes, pattern } => {
                let arguments = format!(
                    "held[{}], {}, {}, {}",
                    self.slot(buffer),
                    self.size(bytes),
                    literal(pattern),
                    pattern.len()
                );
                self.call("", "fill", &arguments);
            }
            Step::Copy { from, to, bytes } => {
                let arguments = format!(
                    "held[{}], memory[{}], {}",
                    self.slot(from),
                    self.slot(to),
                    self.size(bytes)
                );
                self.call("", "copy", &arguments);
            }
            Step::SetSymbol { program, symbol, from, bytes } => {
                let ((program, symbol), mut declarations) =
                    (self.symbol(*program, symbol), String::new());
                let from = self.argument(0, from, &mut declarations);
                let _ = writeln!(
                    declarations,
                    "        const {}_argument from = {from};",
                    self.formulas.prefix
                );
                self.call(
                    &declarations,
                    "set_symbol",
                    &format!("{program}, {}, from, {}", literal(symbol), self.size(bytes)),
                );
            }
            Step::Pointers { buffer, of } => {
                let each =
                    Vec::from_iter(of.iter().map(|name| format!("held[{}]", self.slot(name))));
                let addresses =
                    format!("        const CUdeviceptr addresses[] = {{{}}};\n", each.join(", "));
                let arguments = format!("held[{}], addresses, sizeof addresses", self.slot(buffer));
                self.call(&addresses, "store", &arguments);
            }
            Step::Launch(launch) => self.launch(launch),
            Step::Swap { buffers } => {
                let [first, second] = buffers.each_ref().map(|buffer| self.slot(buffer));
                let _ = writeln!(
                    self.steps,
                    "    {}_swap(&held[{first}], &held[{second}]);",
                    self.formulas.prefix
                );
            }
            Step::Repeat { counter, count, steps } => {
                let pass = format!("pass_{}", self.formulas.variables.len());
                let head = format!(
                    "    for (int64_t {pass} = 0, end_of_{pass} = {}; {pass} < end_of_{pass}; {pass}++) {{\n",
                    self.formulas.text(count)
                );
                self.formulas.variables.push((counter.clone(), pass));
                self.checks += &head;
                self.steps += &head;
                steps.iter().for_each(|step| self.step(step));
                self.checks += "    }\n";
                self.steps += "    }\n";
                self.formulas.variables.pop();
            }
        }
    }

    fn launch(
        &mut self,
        LaunchTerms {
            program,
            entry,
            global,
            local,
            cluster,
            cooperative,
            starts_early,
            arguments,
        }: &LaunchTerms,
    ) {
        let (kernel, prefix) =
            (self.tables.kernels.insert_full(self.symbol(*program, entry)).0, self.formulas.prefix);
        let _ = writeln!(self.checks, "    if (!self->kernels[{kernel}]) return 0;");
        let mut declarations = String::new();
        let sizes = [Some(global), local.as_ref(), cluster.as_ref()].map(|sizes| {
            let side = |axis| {
                sizes.map_or("0".into(), |sizes| {
                    sizes.get(axis).map_or("1".into(), |size| self.size(size))
                })
            };
            format!("{{{}}}", [0, 1, 2].map(side).join(", "))
        });
        let _ = writeln!(
            declarations,
            "        const {prefix}_sizes sizes = {{{}, {}, {}, {}}};",
            global.len(),
            sizes.join(", "),
            u8::from(*cooperative),
            u8::from(*starts_early)
        );
        let each = arguments
            .iter()
            .enumerate()
            .map(|(at, argument)| self.argument(at, argument, &mut declarations) + ", ");
        let each = String::from_iter(each);
        let _ = writeln!(
            declarations,
            "        const {prefix}_argument arguments[] = {{{each}{{0, 0, 0}}}};"
        );
        let _ = writeln!(declarations, "        void *addresses[{}];", arguments.len() + 1);
        self.call(
            &declarations,
            "launch",
            &format!("{kernel}, &sizes, arguments, {}, addresses", arguments.len()),
        );
    }

    /// An argument's initialiser. What that points to is added to `declarations`.
    fn argument(
        &mut self,
        at: usize,
        argument: &ArgumentTerms,
        declarations: &mut String,
    ) -> String {
        let prefix = self.formulas.prefix;
        match argument.clone().folded() {
            ArgumentTerms::Buffer(name) => {
                format!("{{&held[{}], sizeof *held, 1}}", self.slot(&name))
            }
            ArgumentTerms::Local(bytes) => format!("{{0, {}, 0}}", self.size(&bytes)),
            ArgumentTerms::Sampler(sampler) => {
                let settings = format!(
                    "{}, {}, {}",
                    u8::from(sampler.normalized),
                    sampler.address as u8,
                    sampler.filter as u8
                );
                format!("{{{prefix}_sampler(self, {settings}), sizeof(cl_sampler), 0}}")
            }
            ArgumentTerms::TensorMap(map) => {
                let TensorMap {
                    buffer, offset, data_type, extents, strides, tile, swizzle, ..
                } = &*map;
                let numbers = extents
                    .iter()
                    .chain(strides)
                    .map(|number| format!("(cuuint64_t){}, ", self.formulas.text(number)));
                let (numbers, axes) = (String::from_iter(numbers), extents.len());
                let tile = Vec::from_iter(tile.iter().map(u32::to_string)).join(", ");
                let start = format!("held[{}] + {}", self.slot(buffer), self.size(offset));
                let _ = writeln!(
                    declarations,
                    "        const cuuint64_t layout_{at}[] = {{{numbers}0}};\n        const cuuint32_t tile_{at}[] = {{{tile}}};\n        unsigned char room_{at}[256];\n        \
                     const void *map_{at} = {prefix}_tensor_map(room_{at}, {start}, {data_type}, {axes}, layout_{at}, tile_{at}, {swizzle}, &error);\n        \
                     if (error) return error;"
                );
                format!("{{map_{at}, sizeof(CUtensorMap), 0}}")
            }
            ArgumentTerms::Value { bytes, numbers, .. } => {
                let list = Vec::from_iter(bytes.iter().map(u8::to_string)).join(",");
                let _ = writeln!(declarations, "        unsigned char value_{at}[] = {{{list}}};");
                for (offset, element, term) in numbers {
                    let (kind, text) = (c_type(element), self.formulas.text(&term));
                    let _ = writeln!(
                        declarations,
                        "        {{ {kind} number = ({kind}){text}; memcpy(value_{at} + {offset}, &number, sizeof number); }}"
                    );
                }
                format!("{{value_{at}, {}, 0}}", bytes.len())
            }
            ArgumentTerms::Number(..) => unreachable!("a folded number is a value"),
        }
    }
}

fn c_type(element: Element) -> String {
    match element.integer_range() {
        Some((0, _)) => format!("uint{}_t", 8 * element.size()),
        Some(_) => format!("int{}_t", 8 * element.size()),
        None => element.opencl_name().into(),
    }
}
