//! Translates the types of C, OpenCL and CUDA, and those that a source declares itself.

use std::collections::HashMap;

use super::declarator::{Declarator, list};
use crate::model::data_type::DataType;
use crate::model::element::Element;
use crate::model::language::Language;
use crate::source::lex::Token;

/// A larger type counts as unknown. Nobody would want to see it in a manifest, and structs of structs
/// can double with each line.
const LONGEST_DESCRIPTION: usize = 2000;
/// The names that differ from those of OpenCL C.
const SYNONYMS: [(&str, &str); 12] = [
    ("", "int"),
    ("u", "uint"),
    ("bool", "uchar"),
    ("size_t", "ulong"),
    ("ptrdiff_t", "long"),
    ("__half", "half"),
    ("__half2", "half2"),
    ("longlong", "long"),
    ("ulonglong", "ulong"),
    ("atomic_int", "int"),
    ("atomic_uint", "uint"),
    ("atomic_float", "float"),
];

#[derive(Clone)]
pub(super) struct Types<'a> {
    language: Language,
    declared: HashMap<&'a str, DataType>,
}

impl<'a> Types<'a> {
    pub fn new(language: Language) -> Self {
        Self { language, declared: HashMap::new() }
    }

    pub fn assume_float(&mut self, name: &'a str) {
        self.declared.insert(name, Element::F32.into());
    }

    pub fn named(&self, words: &[&str]) -> Option<DataType> {
        match words {
            ["enum", ..] => Some(Element::I32.into()),
            [name] | ["struct", name] if let Some(kind) = self.declared.get(name) => {
                Some(kind.clone())
            }
            [] => None,
            _ => built_in(words, self.language),
        }
    }

    /// The type of a name that is no pointer, with the axes of its array.
    pub fn of_value(&self, declarator: &Declarator) -> Option<DataType> {
        let item = self.named(declarator.type_and_name().0).filter(|_| declarator.stars == 0)?;
        with_axes(item, &declarator.lengths)
    }

    /// Learns the types that a `typedef`, a `using`, a `struct` or an `enum` declares.
    pub fn learn(&mut self, tokens: &'a [Token]) {
        let (whole, braces) =
            (Declarator::of(tokens), tokens.iter().position(|token| token.is("{")));
        let (kind, names) = match (&whole.words[..], braces) {
            (["using", name], _) => {
                let other = Declarator::of(whole.value);
                (self.named(&other.words).filter(|_| other.stars == 0), vec![*name])
            }
            (["enum", names @ ..], Some(_)) => (Some(Element::I32.into()), names.into()),
            (["struct", names @ ..], Some(at)) if whole.stars == 0 => {
                (self.structure(&tokens[at..]), names.into())
            }
            ([.., name], None) if whole.has("typedef") => (self.of_value(&whole), vec![*name]),
            _ => return,
        };
        if let Some(kind) = kind.filter(|kind| kind.to_string().len() <= LONGEST_DESCRIPTION) {
            self.declared.extend(names.into_iter().map(|name| (name, kind.clone())));
        }
    }

    /// The struct whose fields start at this opening brace.
    fn structure(&self, tokens: &[Token]) -> Option<DataType> {
        let inside = &tokens[1..tokens.len() - list(tokens)?.1.len() - 1];
        let mut fields = Vec::new();
        for statement in inside.split(|token| token.is(";")).filter(|tokens| !tokens.is_empty()) {
            let mut declarators = statement.split(|token| token.is(",")).map(Declarator::of);
            let first = declarators.next()?;
            let item = self.named(first.type_and_name().0)?;
            for field in [first].into_iter().chain(declarators) {
                let is_plain = field.stars == 0 && fields.len() < LONGEST_DESCRIPTION;
                let kind = with_axes(item.clone(), &field.lengths).filter(|_| is_plain)?;
                fields.push((field.words.last()?.to_string(), kind));
            }
        }
        (!fields.is_empty()).then(|| DataType::of_fields(fields))
    }
}

/// A manifest has arrays only of the types that have a name.
fn with_axes(item: DataType, lengths: &[Option<usize>]) -> Option<DataType> {
    let language =
        if let DataType::Vector(.., language) = item { language } else { Language::OpenCl };
    let array = |item, length: &Option<usize>| {
        DataType::named(&format!("{item}[{}]", (*length)?), language)
    };
    lengths.iter().rev().try_fold(item, array)
}

pub(super) fn built_in(words: &[&str], language: Language) -> Option<DataType> {
    let sign = if words.contains(&"unsigned") { "u" } else { "" };
    let stem = words.iter().filter(|word| !["signed", "unsigned", "int"].contains(word));
    let name = sign.to_owned() + &String::from_iter(stem.copied());
    let name = SYNONYMS.iter().find(|(other, _)| *other == name).map_or(&*name, |(_, usual)| usual);
    let (scalar, number) =
        name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len()));
    let ours = match (name.trim_start_matches('_'), number.strip_suffix("_t")) {
        ("cuComplex" | "cuFloatComplex", _) => "complex64".into(),
        ("cuDoubleComplex", _) => "complex128".into(),
        ("nv_bfloat16", _) => "bf16".into(),
        ("nv_bfloat162", _) => "bf16x2".into(),
        ("nv_fp8_e4m3", _) => Element::F8E4M3.to_string(),
        ("nv_fp8_e5m2", _) => Element::F8E5M2.to_string(),
        (_, Some(bits)) if ["int", "uint"].contains(&scalar) => format!("{}{bits}", &scalar[..1]),
        _ => {
            let element =
                Element::ALL.into_iter().find(|element| element.opencl_name() == scalar)?;
            format!("{element}{}{number}", if number.is_empty() { "" } else { "x" })
        }
    };
    DataType::named(&ours, language)
}
