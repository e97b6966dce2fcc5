//! Writes a function of the application: the rule that chooses a variant, and the two calls.

use std::fmt::Write;

use graphrun_kernels::{
    Access, CallerBuffer, Case, Dispatcher, Function, Language, TunedDevice, VariableType,
};
use graphrun_tune::{Term, Value};

use super::formulas::Formulas;
use super::variant::{Tables, VariantWriter};
use crate::input::describe;
use crate::results::c_text::{identifier, literal, remark};

/// C99 promises strings of 4,095 characters.
const MOST_NAME_CHARS: usize = 1000;

pub struct FunctionWriter<'a> {
    pub dispatcher: &'a Dispatcher,
    /// The start of the names that the application sees, and of all others.
    pub public: &'a str,
    pub prefix: &'a str,
    /// The function's position on each device.
    pub position: usize,
}

impl FunctionWriter<'_> {
    fn function(&self) -> &Function {
        &self.dispatcher.devices[0].functions[self.position]
    }

    /// The start of the function's public names. A target with one kind of problem has the short one too.
    fn names(&self) -> Vec<String> {
        let (name, is_only) =
            (&self.function().name, self.dispatcher.devices[0].functions.len() == 1);
        let long = (!name.is_empty()).then(|| format!("{}_{}", self.public, identifier(name)));
        long.into_iter().chain(is_only.then(|| self.public.into())).collect()
    }

    /// The C type and the C name of each buffer, and then of each variable. The endings keep a name
    /// apart from keywords, from macros and from each other.
    fn parameters(&self) -> (Vec<[String; 2]>, Vec<[String; 2]>) {
        let Function { buffers, variables, .. } = self.function();
        let buffer =
            if self.dispatcher.language == Language::Cuda { "CUdeviceptr " } else { "cl_mem " };
        let kinds = variables.values().map(|kind| match kind {
            VariableType::Integer => "int64_t ",
            VariableType::Real => "double ",
            VariableType::Text => "const char *",
        });
        let mut all = Vec::<[String; 2]>::new();
        for (name, kind) in
            buffers.iter().map(|name| (name, buffer)).chain(variables.keys().zip(kinds))
        {
            let name = identifier(name) + "_";
            let is_taken = all.iter().any(|[_, other]| *other == name);
            all.push([kind.into(), if is_taken { format!("{name}{}", all.len()) } else { name }]);
        }
        let variables = all.split_off(buffers.len());
        (all, variables)
    }

    fn formulas(&self) -> Formulas<'_> {
        let fields = self.parameters().1.into_iter().map(|[_, name]| format!("v->{name}"));
        Formulas {
            prefix: self.prefix,
            variables: self.function().variables.keys().cloned().zip(fields).collect(),
        }
    }

    fn signatures(&self, name: &str) -> [String; 2] {
        let list = |parameters: &[[String; 2]]| {
            String::from_iter(parameters.iter().map(|[kind, name]| format!(", {kind}{name}")))
        };
        let (public, (buffers, variables)) = (self.public, self.parameters());
        let (buffers, variables) = (list(&buffers), list(&variables));
        [
            format!("static inline int {name}_run({public}_t *self{buffers}{variables})"),
            format!("static inline const char *{name}_choice({public}_t *self{variables})"),
        ]
    }

    /// The prototypes, after a comment on what the buffers hold.
    pub fn declarations(&self) -> String {
        let mut text =
            String::from("/* The buffers are row-major, and lie apart from each other.\n");
        for Case { when, buffers, is_checked, .. } in &self.function().cases {
            if !when.is_empty() {
                let _ = writeln!(text, "   With {}:", remark(&describe(when)));
            }
            for CallerBuffer { name, element, shape, access, .. } in buffers {
                let shape = Vec::from_iter(shape.iter().map(ToString::to_string)).join(", ");
                let role = match access {
                    Access::Out => "written",
                    Access::InOut => "read and written",
                    _ => "read",
                };
                let _ = writeln!(
                    text,
                    "     {}",
                    remark(&format!("{name}: {element} [{shape}], {role}"))
                );
            }
            text += if *is_checked {
                ""
            } else {
                "     NOT CHECKED: no sound check has seen these variants' answers.\n"
            };
        }
        let prototypes = self.names().into_iter().flat_map(|name| self.signatures(&name));
        format!(
            "{} */\n{}\n",
            text.trim_end(),
            String::from_iter(prototypes.map(|prototype| prototype + ";\n"))
        )
    }

    pub fn definitions(&self, tables: &mut Tables) -> String {
        let Self { prefix, position, .. } = *self;
        let (own, (buffers, variables)) =
            (format!("{prefix}_function_{position}"), self.parameters());
        let fields =
            String::from_iter(variables.iter().map(|[kind, name]| format!("{kind}{name}; ")));
        let mut text = format!("typedef struct {{ {fields}char end; }} {own}_values;\n\n");
        let (mut calls, mut first_program) = (String::new(), 0);
        for (number, device) in self.dispatcher.devices.iter().enumerate() {
            for (at, case) in device.functions[position].cases.iter().enumerate() {
                let name = format!("{own}_{number}_{at}");
                text += &self.case(
                    &name,
                    &format!("{own}_values"),
                    case,
                    (device, first_program),
                    tables,
                );
                let _ = writeln!(
                    calls,
                    "    if (self->device == {number} && error == {prefix}_no_variant) error = {name}(self, given, v, choice);"
                );
            }
            first_program += device.programs.len();
        }
        let _ = writeln!(
            text,
            "/* Chooses a variant, and enqueues it if there are buffers. */\n\
             static inline int {own}({prefix}_handle *self, const {prefix}_buffer *given, const {own}_values *v, const char **choice) {{\n    \
             int error = {prefix}_no_variant;\n    if (!self) return error;\n{calls}    return error;\n}}\n"
        );
        let [buffers, variables] = [buffers, variables]
            .map(|all| String::from_iter(all.iter().map(|[_, name]| format!("{name}, "))));
        let start =
            format!("    const {own}_values v = {{{variables}0}};\n    const char *choice = 0;\n");
        for [run, choice] in self.names().iter().map(|name| self.signatures(name)) {
            let _ = writeln!(
                text,
                "{run} {{\n{start}    const {prefix}_buffer given[] = {{{buffers}0}};\n    return {own}(self, given, &v, &choice);\n}}\n\n\
                 {choice} {{\n{start}    {own}(self, 0, &v, &choice);\n    return choice;\n}}\n"
            );
        }
        text
    }

    /// A case's variants, and the function that does what `Case::choose` does.
    fn case(
        &self,
        name: &str,
        values: &str,
        case: &Case,
        (device, first_program): (&TunedDevice, usize),
        tables: &mut Tables,
    ) -> String {
        let (prefix, formulas, mut text, mut rows) =
            (self.prefix, self.formulas(), String::new(), String::new());
        for (at, variant) in case.variants.iter().enumerate() {
            let (buffers, (checks, steps)) =
                (self.function().buffers.iter().cloned().collect(), Default::default());
            let writer = VariantWriter {
                formulas: self.formulas(),
                tables,
                device,
                first_program,
                buffers,
                checks,
                steps,
            };
            text += &writer.write(variant, &format!("{name}_{at}"), values);
            let params =
                literal(String::from_iter(describe(&variant.params).chars().take(MOST_NAME_CHARS)));
            let _ = writeln!(rows, "        {{{params}, {name}_{at}_fits, {name}_{at}_run}},");
        }
        let differs = |(variable, value): (&String, &Value)| {
            let field = formulas.text(&Term::variable(variable, false));
            match value {
                Value::Str(text) => format!(
                    "    if (strcmp({field} ? {field} : \"\", {}) != 0) return {prefix}_no_variant;\n",
                    literal(&**text)
                ),
                _ => format!(
                    "    if (({field} != 0) != {}) return {prefix}_no_variant;\n",
                    u8::from(value.is_true())
                ),
            }
        };
        let when = String::from_iter(case.when.iter().map(differs));
        let (mut orders, mut distances) = (String::new(), String::new());
        for (at, region) in case.regions.iter().enumerate() {
            let _ = writeln!(
                orders,
                "        {{{}}},",
                Vec::from_iter(region.order.iter().map(usize::to_string)).join(", ")
            );
            if case.regions.iter().any(|other| other.order != region.order) {
                let distance = formulas.text(&region.distance);
                let _ = writeln!(
                    distances,
                    "    {prefix}_keep_nearer({at}, {distance}, &nearest, &least);"
                );
            }
        }
        let sizes = case.buffers.iter().enumerate().filter(|(_, buffer)| !buffer.is_image);
        let sizes = sizes.map(|(at, buffer)| format!("        if (!{prefix}_holds(given[{at}], (size_t){})) return {prefix}_bad_buffer;\n", formulas.text(&buffer.bytes)));
        let is_written = |at: usize| matches!(case.buffers[at].access, Access::Out | Access::InOut);
        let pairs = (0..case.buffers.len()).flat_map(|at| (0..at).map(move |other| (at, other)));
        let apart = pairs.filter(|&(at, other)| is_written(at) || is_written(other)).map(|(at, other)| {
            format!("        if (given[{at}] && given[{at}] == given[{other}]) return {prefix}_bad_buffer;\n")
        });
        let (sizes, count) = (String::from_iter(sizes.chain(apart)), case.variants.len());
        text + &format!(
            "static inline int {name}({prefix}_handle *self, const {prefix}_buffer *given, const {values} *v, const char **choice) {{
    static const struct {{
        const char *params;
        int (*fits)(const {prefix}_handle *, const {values} *);
        int (*run)({prefix}_handle *, const {prefix}_buffer *, const {values} *);
    }} variants[] = {{\n{rows}    }};
    static const int orders[][{count}] = {{\n{orders}    }};
    int bad = 0, nearest = 0, error;
    double least = DBL_MAX;
    (void)bad, (void)least;
{when}{distances}    for (int at = 0; at < {count}; at++) {{
        const int variant = orders[nearest][at];
        if (!variants[variant].fits(self, v)) continue;
        *choice = variants[variant].params;
        if (!given) return 0;
{sizes}        {prefix}_lock(&self->lock);
        if ((error = {prefix}_enter(self)) == 0) error = variants[variant].run(self, given, v);
        {prefix}_leave(self);
        {prefix}_unlock(&self->lock);
        return error;
    }}
    return {prefix}_no_variant;
}}\n\n"
        )
    }
}
