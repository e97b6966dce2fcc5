//! Writes the target for a kernel, with a mark at each thing that the user must decide.

use graphrun_kernels::{
    Access, ConstantKind, DataType, Element, Formal, Language, Passed, Prototype,
};

use super::guess::Guess;

pub const MARK: &str = "TODO";

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

fn key(name: &str) -> String {
    let is_bare = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_bare { name.into() } else { quoted(name) }
}

fn expression(text: &str) -> String {
    if text.parse::<i64>().is_ok() { text.into() } else { quoted(text) }
}

fn list(expressions: &[String]) -> String {
    format!("[{}]", Vec::from_iter(expressions.iter().map(|text| expression(text))).join(", "))
}

fn table<'a>(entries: impl Iterator<Item = (&'a String, String)>) -> String {
    let entries = entries.map(|(name, value)| format!("{} = {value}", key(name)));
    format!("{{ {} }}", Vec::from_iter(entries).join(", "))
}

/// `name` is the target's, and `source` is the kernel's file.
pub fn target(name: &str, source: &str, language: Language, kernel: &Prototype) -> String {
    let is_triton = source.ends_with(".py");
    let (guess, name_key) = (Guess::of(kernel, is_triton), key(name));
    let of_kind = |kind| {
        kernel
            .constants
            .iter()
            .filter(move |constant| constant.kind == kind)
            .map(|constant| &constant.name)
    };
    let mut lines = vec![format!("[kernel.{name_key}]"), format!("source = {}", quoted(source))];
    if Language::of_file(source).unwrap_or_default() != language {
        lines.push("language = \"cuda\"".into());
    }
    lines.extend(
        (!kernel.include.is_empty()).then(|| format!("include = {}", list(&kernel.include))),
    );
    if !kernel.template.is_empty() {
        let entry = quoted(&format!("{}<{}>", kernel.name, kernel.template.join(", ")));
        let macros = Vec::from_iter(
            of_kind(ConstantKind::Number).chain(of_kind(ConstantKind::Type)).cloned(),
        );
        lines.push(format!("entry = {entry}  # {MARK}: the template's arguments"));
        lines.extend(
            of_kind(ConstantKind::Template).next().map(|_| format!("macros = {}", list(&macros))),
        );
    } else if kernel.name != name {
        lines.push(format!("entry = {}", quoted(&kernel.name)));
    }
    if of_kind(ConstantKind::Type).next().is_some() {
        let float = quoted(if is_triton { "tl.float32" } else { "float" });
        let types = table(of_kind(ConstantKind::Type).map(|name| (name, float.clone())));
        lines.push(format!("defines = {types}  # {MARK}: these types, here and in `args`"));
    }
    let vars = table(guess.vars.iter().map(|(name, size)| (name, size.to_string())));
    lines.push(format!("vars = {vars}  # {MARK}: the sizes that matter to you"));
    lines
        .push(format!("grid = {}  # {MARK}: the groups that cover the problem", list(&guess.grid)));
    lines.extend((!guess.local.is_empty()).then(|| format!("local = {}", list(&guess.local))));
    if kernel.has_dynamic_shared {
        lines.push(format!("shared_bytes = 16384  # {MARK}: the size of `extern __shared__`"));
    }
    lines.push(format!("args = [  # {MARK}: each shape, fill and value"));
    let arguments = kernel.parameters.iter().zip(&guess.values);
    lines.extend(arguments.map(|(parameter, value)| argument(parameter, value.as_deref(), &guess)));
    lines.push("]".into());
    lines
        .push(format!("# {MARK}: nothing is validated until something computes the right answer:"));
    lines.push(format!("# reference = {{ python = \"reference.py:{name}\" }}"));
    if !guess.params.is_empty() {
        lines.push(format!("\n[kernel.{name_key}.tune.params]  # {MARK}: the values to try"));
        lines.extend(guess.params.iter().map(|(name, value)| format!("{} = [{value}]", key(name))));
    }
    lines.join("\n") + "\n"
}

fn argument(
    Formal { name, passed, kind, .. }: &Formal,
    whole: Option<&str>,
    guess: &Guess,
) -> String {
    let (float, unknown) = (Element::F32.into(), kind.is_none() && *passed != Passed::Sampler);
    let (mut kind, shape) = (kind.as_ref().unwrap_or(&float), list(&guess.shape));
    let content = |access: Access, kind: &DataType| {
        // Random integers are small enough to serve as indices. A struct takes a fill for each field.
        let fill = each_field(kind, &|_| quoted("random"));
        match access {
            Access::In => format!("fill = {fill}"),
            Access::InOut => format!("fill = {fill}, access = \"inout\""),
            _ => "access = \"out\"".into(),
        }
    };
    let one = |kind: &DataType| match kind.parts()[0].element.is_float() {
        true => "1.0".to_owned(),
        false => "1".into(),
    };
    let keys = match (*passed, kind) {
        (Passed::Sampler, _) => {
            return format!("  {{ name = {}, type = \"sampler\" }},", quoted(name));
        }
        (Passed::Value, _) => {
            format!("value = {}", whole.map_or_else(|| each_field(kind, &one), expression))
        }
        (Passed::Buffer(access), _) => format!("shape = {shape}, {}", content(access, kind)),
        (Passed::Local, _) => format!("shape = {}, access = \"local\"", list(&guess.local)),
        (Passed::Image(access), _) => {
            let sides = Vec::from_iter(guess.shape.iter().cycle().take(2).cloned());
            format!("shape = {}, image = true, {}", list(&sides), content(access, kind))
        }
        (Passed::Symbol, DataType::Array(..)) => {
            let mut lengths = Vec::new();
            while let DataType::Array(item, length) = kind {
                lengths.push(length.to_string());
                kind = item;
            }
            format!("shape = {}, symbol = true, {}", list(&lengths), content(Access::In, kind))
        }
        (Passed::Symbol, _) => format!("value = {}, symbol = true", each_field(kind, &one)),
    };
    let written = each_field(kind, &|kind| quoted(&kind.to_string()));
    let doubt = if unknown { format!("  # {MARK}: the type") } else { String::new() };
    format!("  {{ name = {}, type = {written}, {keys} }},{doubt}", quoted(name))
}

/// The text for a type, or for a struct a table with the text for each of its fields.
fn each_field(kind: &DataType, text: &dyn Fn(&DataType) -> String) -> String {
    match kind {
        DataType::Struct { fields, .. } => {
            table(fields.iter().map(|field| (&field.name, each_field(&field.kind, text))))
        }
        _ => text(kind),
    }
}
