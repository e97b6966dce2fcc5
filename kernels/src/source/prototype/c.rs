//! Reads the kernels of an OpenCL or a CUDA source.

use std::collections::HashMap;

use anyhow::{Result, anyhow};

use super::constants::constants;
use super::declarator::{Declarator, list};
use super::items::{Function, Item, items};
use super::model::{Constant, ConstantKind, Formal, Passed, Prototype, Uses, check_counts};
use super::types::Types;
use crate::model::argument::Access;
use crate::model::device::Device;
use crate::model::language::Language;
use crate::model::program::Program;
use crate::model::source::Source;
use crate::source::lex::{Token, spell};
use crate::source::walk::{Policy, Walk};

pub(super) fn read(source: Source, language: Language) -> Result<Vec<Prototype>> {
    let program = Program { language, ..Program::new(source.into(), Vec::new(), Vec::new()) };
    let walk = Walk::of(&program, &Device::typical_gpu_for(language), Policy::Guess(&[]));
    let mut tokens = walk.expanded().map_err(|_| anyhow!("its macros expand to too much text"))?;
    tokens.retain(|token| !token.text.starts_with("#pragma"));
    let items = items(&tokens);
    let (constants, mut types) = (constants(&walk, &items, language), Types::new(language));
    let open_types = constants.iter().filter(|constant| constant.kind == ConstantKind::Type);
    open_types.for_each(|constant| types.assume_float(&constant.name));

    let (mut kernels, mut symbols, mut helpers_axes) = (Vec::<&Function>::new(), Vec::new(), 1);
    for item in &items {
        match item {
            Item::Function(function) if is_kernel(function, language) => {
                check_counts(
                    kernels.len() + 1,
                    function.parameters.len() + function.template.len(),
                )?;
                let is_new = kernels.iter().all(|earlier| earlier.name != function.name);
                kernels.extend(is_new.then_some(function));
            }
            Item::Function(helper) => helpers_axes = helpers_axes.max(axes(helper.body)),
            Item::Other(tokens) => {
                types.learn(tokens);
                let variable = Declarator::of(tokens);
                let is_open = variable.has("constant") && variable.value.is_empty();
                symbols.extend((is_open && language == Language::Cuda).then_some(variable));
            }
        }
    }
    let has_dynamic_shared = |tokens: &[Token]| {
        tokens.windows(2).any(|pair| pair[0].is("extern") && pair[1].is("__shared__"))
    };
    let enums =
        Vec::from_iter(tokens.windows(3).filter(|words| words[0].is("enum")).map(|words| {
            &*words[1 + usize::from(words[1].is("class") || words[1].is("struct"))].text
        }));
    let prototype = |function: &Function| {
        let mut found = Prototype {
            name: function.name.clone(),
            constants: constants.clone(),
            axes: axes(function.body).max(helpers_axes),
            group: function.attributes.into_iter().find_map(required_group).unwrap_or_default(),
            has_dynamic_shared: has_dynamic_shared(&tokens),
            ..Prototype::default()
        };
        found.add_parameters(function, &symbols, types.clone(), &enums);
        found
    };
    Ok(kernels.into_iter().map(prototype).collect())
}

fn is_kernel(function: &Function, language: Language) -> bool {
    let is_named = function.name.starts_with(|first: char| first.is_alphabetic() || first == '_');
    is_named
        && match language {
            Language::OpenCl => function.has("kernel") || function.has("__kernel"),
            Language::Cuda => function.has("__global__"),
        }
}

impl Prototype {
    fn add_parameters<'a>(
        &mut self,
        function: &Function<'a>,
        symbols: &[Declarator],
        mut types: Types<'a>,
        enums: &[&str],
    ) {
        for parameter in &function.template {
            match parameter.type_and_name() {
                (["typename" | "class"], name) => {
                    name.into_iter().for_each(|name| types.assume_float(name));
                    self.template.push("float".into());
                }
                (words, Some(name)) => {
                    let cast = words.last().filter(|word| enums.contains(word));
                    let value = spell(parameter.value).parse().ok().or(cast.map(|_| 0));
                    self.constants.push(Constant {
                        name: name.into(),
                        kind: ConstantKind::Template,
                        value,
                    });
                    self.template.push(cast.map_or(name.into(), |kind| format!("({kind}){name}")));
                }
                (_, None) => self.template.push("1".into()),
            }
        }
        let uses = uses(function.body);
        for (position, parameter) in function.parameters.iter().enumerate() {
            let (words, name) = parameter.type_and_name();
            let used = name.and_then(|name| uses.get(name)).copied().unwrap_or_default();
            let passed = passed(parameter, used);
            let kind = types.named(words).filter(|_| parameter.stars <= 1);
            let name = name.map_or_else(|| format!("argument{}", position + 1), String::from);
            self.parameters.push(Formal { name, passed, kind, is_factor: used.multiplies });
        }
        for symbol in symbols {
            if let Some(name) = symbol.type_and_name().1.filter(|name| uses.contains_key(name))
                && let kind @ Some(_) = types.of_value(symbol)
            {
                self.parameters.push(Formal {
                    name: name.into(),
                    passed: Passed::Symbol,
                    kind,
                    is_factor: false,
                });
            }
        }
    }
}

fn passed(parameter: &Declarator, used: Uses) -> Passed {
    let is_pointer = parameter.stars > 0 || !parameter.lengths.is_empty();
    match parameter.type_and_name().0 {
        ["sampler_t"] => Passed::Sampler,
        ["image2d_t"] if parameter.has("write_only") => Passed::Image(Access::Out),
        ["image2d_t"] if parameter.has("read_write") => Passed::Image(Access::InOut),
        ["image2d_t"] => Passed::Image(Access::In),
        _ if !is_pointer => Passed::Value,
        _ if parameter.has("local") => Passed::Local,
        _ if parameter.has("const") || parameter.has("constant") => Passed::Buffer(Access::In),
        _ => Passed::Buffer(used.access()),
    }
}

/// How a body uses each name. A pointer that is passed on may be both read and written.
fn uses(body: &[Token]) -> HashMap<&str, Uses> {
    let text = |at: usize| body.get(at).map_or("", |token| &*token.text);
    let (mut all, mut indexed) = (HashMap::<_, Uses>::new(), Vec::new());
    for (at, token) in body.iter().enumerate() {
        let (previous, next) = (text(at.wrapping_sub(1)), text(at + 1));
        if token.is("[") {
            indexed.push((previous, text(at.wrapping_sub(2))));
        } else if token.is("]")
            && let Some((name, prefix)) = indexed.pop()
        {
            let after = if next == "." { text(at + 3) } else { next };
            let is_change = after.ends_with('=') && !["==", "!=", "<=", ">="].contains(&after);
            let used = all.entry(name).or_default();
            used.reads |= after != "=" || next == ".";
            used.writes |= is_change
                || [after, prefix].iter().any(|it| ["++", "--"].contains(it))
                || prefix == "&";
        } else if token.is_identifier() && previous != "." {
            let used = all.entry(&token.text).or_default();
            let before_bracket = if previous == "(" { text(at.wrapping_sub(2)) } else { previous };
            used.multiplies |= before_bracket == "*" || next == "*";
            if next != "[" {
                (used.reads, used.writes) = (true, true);
            }
        }
    }
    all
}

/// How many axes of the launch a body asks about.
fn axes(body: &[Token]) -> usize {
    let axis = |words: &[Token]| match (&*words[0].text, &*words[1].text, &*words[2].text) {
        ("get_global_id" | "get_group_id" | "get_local_id", "(", axis) => {
            ["0", "1", "2"].iter().position(|it| *it == axis)
        }
        ("threadIdx" | "blockIdx", ".", axis) => ["x", "y", "z"].iter().position(|it| *it == axis),
        _ => None,
    };
    1 + body.windows(3).filter_map(axis).max().unwrap_or(0)
}

fn required_group(attributes: &[Token]) -> Option<Vec<String>> {
    let at = attributes.iter().position(|token| token.is("reqd_work_group_size"))?;
    let (sizes, _) = list(&attributes[at + 1..]).filter(|(sizes, _)| sizes.len() == 3)?;
    Some(sizes.into_iter().map(|size| spell(size).replace('/', "//")).collect())
}
