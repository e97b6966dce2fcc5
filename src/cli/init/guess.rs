//! Guesses sizes for a kernel from the names and uses of its parameters.
//!
//! All sizes get the same value, and every buffer is as large as any index that they can make. So the
//! kernel stays inside its buffers whichever size belongs to which.

use std::sync::LazyLock;

use graphrun_kernels::{Constant, ConstantKind, Formal, Passed, Prototype};
use regex::Regex;

/// The value of every size, for buffers of one to four axes.
const EXTENTS: [i64; 4] = [4096, 256, 64, 32];
/// The shape of a work-group, for launches of one to three axes.
const GROUPS: [&[i64]; 3] = [&[64], &[16, 16], &[4, 4, 4]];
const MOST_ELEMENTS: i64 = 1 << 26;
const TRITON_BLOCK: i64 = 64;
/// The words that an expression cannot use as a variable.
const RESERVED: [&str; 6] = ["and", "or", "not", "in", "device", "time_ms"];

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

static OFFSET: LazyLock<Regex> =
    LazyLock::new(|| regex("off|start|begin|first|base|pad|shift|seed|conj|trans"));
static STRIDE: LazyLock<Regex> = LazyLock::new(|| regex("stride|pitch|^ld.?$|(^|_)ld(_|$)"));
static COUNT: LazyLock<Regex> =
    LazyLock::new(|| regex("inc|radius|halo|step|iter|repeat|mode|flag|^(is|do|use|has)_"));
static SIZE: LazyLock<Regex> =
    LazyLock::new(|| regex("width|height|rows|cols|size|length|^[mnk]$"));
/// The name of a work-group's size, with its axis.
static GROUP: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        "^(?:block|(?:work_?)?group|wg|wgs|local|(?:num_)?threads)_?(?:size|dim|per_block)?_?([xyz]?)$",
    )
});

/// Every number is an expression.
pub struct Guess {
    pub vars: Vec<(String, i64)>,
    /// The constants that the manifest must give, with a value for each.
    pub params: Vec<(String, i64)>,
    pub shape: Vec<String>,
    pub grid: Vec<String>,
    pub local: Vec<String>,
    /// The value of each parameter that is a whole number, by its position.
    pub values: Vec<Option<String>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Size,
    Stride,
    Fixed(i64),
}

fn role(parameter: &Formal) -> Option<Role> {
    let element = parameter.kind.as_ref()?.as_number().filter(|element| !element.is_float())?;
    let name = parameter.name.to_lowercase();
    (parameter.passed == Passed::Value).then(|| match &name {
        name if STRIDE.is_match(name) => Role::Stride,
        name if OFFSET.is_match(name) => Role::Fixed(0),
        name if COUNT.is_match(name) || element.size() == 1 || RESERVED.contains(&&**name) => {
            Role::Fixed(1)
        }
        _ => Role::Size,
    })
}

/// The part of a stride's name that tells its array, as `a` does in `stride_am` and `a_row_stride`.
fn array_of(stride: &Formal) -> String {
    let name = stride.name.to_lowercase().replace("stride", "").replace("__", "_");
    let name = name.trim_matches('_');
    let last = name.char_indices().last().map_or(0, |(at, _)| at);
    name[..name.rfind('_').unwrap_or(last)].into()
}

/// For each stride, the number of axes that it steps over. The strides of one array stand together, the
/// slowest first, and a stride that stands alone is that of a row.
fn strides(parameters: &[Formal]) -> Vec<usize> {
    let is_stride = |parameter: &Formal| role(parameter) == Some(Role::Stride);
    let is_of_axis = |it: &Formal| {
        is_stride(it) && it.name.to_lowercase().contains("stride") && !array_of(it).is_empty()
    };
    let runs =
        parameters.chunk_by(|a, b| is_of_axis(a) && is_of_axis(b) && array_of(a) == array_of(b));
    let of_run = |run: &[Formal]| match run {
        [only] => vec![usize::from(is_stride(only))],
        _ => (0..run.len()).rev().map(|axes| axes.min(EXTENTS.len() - 1)).collect(),
    };
    runs.flat_map(of_run).collect()
}

/// The axis of the launch along which a constant seems to be the size of a work-group.
fn group_axis(constant: &Constant) -> Option<usize> {
    let name = constant.name.to_lowercase();
    "xyz".find(&GROUP.captures(&name).filter(|_| constant.kind != ConstantKind::Type)?[1])
}

/// The largest size that the source fixes itself, as in `#define WIDTH 1024`, if buffers can have it.
fn fixed_extent(constants: &[Constant], rank: usize) -> Option<i64> {
    let sizes = constants.iter().filter(|constant| SIZE.is_match(&constant.name.to_lowercase()));
    let fits = |size: &i64| size.checked_pow(rank as u32).is_some_and(|all| all <= MOST_ELEMENTS);
    sizes.filter_map(|size| size.value).filter(|size| *size > EXTENTS[rank - 1]).filter(fits).max()
}

impl Guess {
    pub fn of(kernel: &Prototype, is_triton: bool) -> Self {
        let Prototype { parameters, constants, axes, .. } = kernel;
        let (strides, mut sizes) = (strides(parameters), Vec::from_iter(parameters));
        sizes.retain(|parameter| role(parameter) == Some(Role::Size));
        let of_factors = 1 + usize::from(sizes.iter().any(|size| size.is_factor));
        let rank = strides.iter().map(|axes| axes + 1).fold(of_factors.max(*axes), usize::max);
        let mut names = Vec::from_iter(sizes.iter().map(|size| size.name.clone()));
        if names.is_empty() {
            let is_taken = |name: &str| constants.iter().any(|constant| constant.name == name);
            names.push(if is_taken("n") { "items" } else { "n" }.into());
        }
        let extent = fixed_extent(constants, rank).filter(|_| sizes.is_empty());
        let extent = extent.unwrap_or(EXTENTS[rank - 1]);
        let shape = Vec::from_iter(names.iter().cycle().take(rank).cloned());
        let value = |(parameter, axes): (&Formal, usize)| match role(parameter)? {
            Role::Size => Some(parameter.name.clone()),
            Role::Stride if axes == 0 => Some("1".into()),
            Role::Stride => Some(shape[rank - axes..].join(" * ")),
            Role::Fixed(number) => Some(number.to_string()),
        };
        let values = parameters.iter().zip(strides).map(value).collect();

        let usual = GROUPS[axes - 1];
        let is_block = |constant: &&Constant| {
            is_triton
                && ["block", "tile"].iter().any(|word| constant.name.to_lowercase().contains(word))
        };
        let param = |constant: &Constant| {
            let of_group = group_axis(constant).and_then(|axis| usual.get(axis).copied());
            let guessed = is_block(&constant).then_some(TRITON_BLOCK).or(of_group);
            (constant.name.clone(), constant.value.or(guessed).unwrap_or(1))
        };
        let is_open = |constant: &&Constant| {
            matches!(constant.kind, ConstantKind::Number | ConstantKind::Template)
        };
        let side = |axis: usize| {
            let named = match is_triton {
                true => constants.iter().filter(is_block).nth(axis),
                false => constants.iter().find(|constant| group_axis(constant) == Some(axis)),
            };
            match (kernel.group.get(axis), named) {
                (Some(required), _) => required.clone(),
                (_, Some(Constant { kind: ConstantKind::Fixed, value: Some(size), .. })) => {
                    size.to_string()
                }
                (_, Some(constant)) => constant.name.clone(),
                _ if is_triton => "1".into(),
                _ => usual[axis].to_string(),
            }
        };
        let required_axes =
            kernel.group.iter().rposition(|side| side != "1").map_or(0, |at| at + 1);
        let local = Vec::from_iter((0..required_axes.max(*axes)).map(side));
        let groups = |(axis, side): (usize, &String)| match shape.get(axis).filter(|_| axis < *axes)
        {
            Some(size) if side == "1" => size.clone(),
            Some(size) => format!("cdiv({size}, {side})"),
            None => "1".into(),
        };
        Self {
            vars: names.into_iter().map(|name| (name, extent)).collect(),
            params: constants.iter().filter(is_open).map(param).collect(),
            grid: local.iter().enumerate().map(groups).collect(),
            local: if is_triton { Vec::new() } else { local },
            shape,
            values,
        }
    }
}
