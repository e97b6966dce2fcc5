//! Reads a kernel's arguments: their types, their content and their access.

use anyhow::Result;
use graphrun_kernels::{Access, DataType, Element, Language};
use graphrun_tune::Value;

use super::reader::{KernelReader, file_name, given, refuse_given};
use super::schema::{AccessWord, ArgTable, Nested, TypeWord};
use crate::input::{Place, suggestion};
use crate::sweep::{ArrayFile, Conversion, INDEX};
use crate::targets::kernel::{
    Arg, ArgKind, BufferSpec, Fill, Initial, StorageSpec, TensorMapSpec, TypeSpec,
};

const SAMPLER: &str = "sampler";
const MOST_POINTERS: usize = 4096;

impl KernelReader<'_> {
    pub fn arguments(&self) -> Result<Vec<Arg>> {
        let mut args: Vec<Arg> = Vec::new();
        for (index, table) in self.table.args.iter().enumerate() {
            let (place, name) = (self.place.at("args").at(index), &table.name);
            if name.is_empty() {
                return Err(place.error("an argument needs a `name`"));
            }
            if !name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-')) {
                let cause =
                    "an argument's name also names a file, so use letters, digits, `-` and `_`";
                return Err(place.at("name").error(cause));
            }
            if args.iter().any(|earlier| earlier.name == *name) {
                return Err(place.at("name").error(format!("two arguments are named `{name}`")));
            }
            args.push(self.argument(table, place)?);
        }
        Ok(args)
    }

    pub fn argument(&self, table: &ArgTable, place: Place) -> Result<Arg> {
        let ArgTable { member, raw, convert, image, normalized, symbol, tensor, .. } = table;
        if table.file.is_none() {
            let keys = [("member", member.is_some()), ("raw", *raw), ("convert", *convert)];
            refuse_given(&keys, &place, "goes with `file`")?;
        }
        refuse_given(&[("normalized", *normalized && !image)], &place, "goes with `image = true`")?;
        self.only_in(Language::OpenCl, &[("image", *image)], &place)?;
        self.only_in(Language::Cuda, &[("symbol", *symbol)], &place)?;
        let is_sampler = matches!(&table.element, Some(TypeWord::Text(name)) if name == SAMPLER);
        let kind = match &table.value {
            _ if let Some(kind) = self.indirect(table, &place)? => kind,
            _ if table.null => {
                let keys = given!(table: value, shape, file, fill, access);
                refuse_given(
                    &keys,
                    &place,
                    "is not for a null pointer; drop this, or drop `null`",
                )?;
                table.element.as_ref().map(|_| self.type_of(table, &place)).transpose()?;
                ArgKind::Null
            }
            Some(_)
                if table.shape.is_some()
                    || table.file.is_some()
                    || table.fill.is_some()
                    || table.access.is_some_and(|access| access != AccessWord::In) =>
            {
                return Err(place.error(
                    "`value` makes a scalar, which has no `shape`, `file`, `fill` or `access`",
                ));
            }
            value if is_sampler => self.sampler(value.as_ref(), table, &place)?,
            Some(value) => {
                let element = self.type_of(table, &place)?;
                let fill = self.fill(value, &element, false, place.at("value"))?;
                match symbol {
                    true => ArgKind::Buffer(Box::new(BufferSpec {
                        element,
                        shape: Some(Vec::new()),
                        initial: Initial::Fill(fill),
                        access: Access::In,
                        is_cleared: false,
                        storage: StorageSpec::Variable,
                    })),
                    false => ArgKind::Value(element, fill),
                }
            }
            None => self.array(table, &place)?,
        };
        if table.value.is_some() || !matches!(kind, ArgKind::Buffer(_)) {
            let keys = [
                ("image", *image),
                ("tensor", tensor.is_some()),
                ("symbol", *symbol && table.value.is_none()),
            ];
            refuse_given(&keys, &place, "is for a buffer in global memory")?;
        }
        Ok(Arg { name: table.name.clone(), place, kind })
    }

    /// Reads a tensor map or an array of pointers, if the argument is one.
    fn indirect(&self, table: &ArgTable, place: &Place) -> Result<Option<ArgKind>> {
        self.only_in(Language::Cuda, &given!(table: tensor_map, pointers), place)?;
        if table.tensor_map.is_none() {
            let keys = [("box", table.tile.is_some()), ("swizzle", table.swizzle.is_some())];
            refuse_given(&keys, place, "goes with `tensor_map`")?;
        }
        let kind = match (&table.tensor_map, &table.pointers) {
            (None, None) => return Ok(None),
            (Some(_), Some(_)) => {
                return Err(place
                    .at("pointers")
                    .error("give `tensor_map` or `pointers`, and not both"));
            }
            (Some(name), None) => {
                let missing =
                    || place.error("a tensor map needs `box`, the shape of what one copy takes");
                let swizzle =
                    table.swizzle.as_ref().map(|bytes| self.formula(bytes, place.at("swizzle")));
                ArgKind::TensorMap(TensorMapSpec {
                    buffer: self.global_buffer(name, &place.at("tensor_map"))?,
                    tile: self
                        .formulas(table.tile.as_ref().ok_or_else(missing)?, place.at("box"))?,
                    swizzle: swizzle.transpose()?,
                    place: place.clone(),
                })
            }
            (None, Some(names)) if (1..=MOST_POINTERS).contains(&names.len()) => {
                let each = place
                    .at("pointers")
                    .items(names)
                    .map(|(name, at)| self.global_buffer(name, &at));
                ArgKind::Pointers(each.collect::<Result<_>>()?)
            }
            (None, Some(_)) => {
                return Err(place
                    .at("pointers")
                    .error(format!("list from 1 to {MOST_POINTERS} buffers")));
            }
        };
        let others = [("type", table.element.is_some()), ("null", table.null)];
        let keys = [&given!(table: value, shape, file, fill, access)[..], &others].concat();
        refuse_given(&keys, place, "belongs to the buffer that this argument names")?;
        Ok(Some(kind))
    }

    /// The position of the target's buffer of this name.
    pub fn global_buffer(&self, name: &str, place: &Place) -> Result<usize> {
        let position = self.position(name, place)?;
        let table = &self.table.args[position];
        let has_elements = table.shape.is_some() || table.file.is_some();
        let is_buffer = has_elements && !table.symbol && table.access != Some(AccessWord::Local);
        is_buffer.then_some(position).ok_or_else(|| place.error(format!("`{name}` is no buffer")))
    }

    fn sampler(&self, value: Option<&Nested>, table: &ArgTable, place: &Place) -> Result<ArgKind> {
        if !self.language.features().has_images {
            return Err(place.at("type").error(format!("{} has no samplers", self.language)));
        }
        let keys = given!(table: shape, file, fill);
        refuse_given(&keys, place, "is not for a sampler, which has only a `value`")?;
        let sampler =
            value.map(|value| serde_json::from_value(serde_json::json!(value))).transpose();
        sampler
            .map(|sampler| ArgKind::Sampler(sampler.unwrap_or_default()))
            .map_err(|error| place.at("value").error(error))
    }

    fn array(&self, table: &ArgTable, place: &Place) -> Result<ArgKind> {
        let element = self.type_of(table, place)?;
        let shape = self.formulas_if_given(&table.shape, place.at("shape"))?;
        let initial = match (&table.file, &table.fill) {
            (Some(_), Some(_)) => {
                return Err(place.at("fill").error("give `file` or `fill`, and not both"));
            }
            (Some(_), None) if table.convert && table.raw => {
                let cause = "`convert` needs a file that says its type, and a raw one does not";
                return Err(place.at("convert").error(cause));
            }
            (Some(path), None) => {
                let conversion =
                    if table.convert { Conversion::Convert } else { Conversion::Refuse };
                let file =
                    array_file(path, &table.name, (&table.member, table.raw), conversion, place);
                Initial::File(file?)
            }
            (None, Some(fill)) => {
                Initial::Fill(self.fill(fill, &element, true, place.at("fill"))?)
            }
            (None, None) => Initial::Poison,
        };
        if shape.is_none() && table.file.is_none() {
            return Err(
                place.error("an argument needs `value`, for a scalar, or `shape`, for a buffer")
            );
        }
        let access = match (
            table.access.unwrap_or(AccessWord::In),
            matches!(initial, Initial::Poison),
        ) {
            (AccessWord::In | AccessWord::InOut, true) => {
                return Err(place.error("a buffer that is read needs a `file` or a `fill`; one that is only written has access = \"out\""));
            }
            (AccessWord::Scratch | AccessWord::Local, false) => {
                return Err(place.error("scratch and local memory have no first content; drop `file` and `fill`, or use access = \"inout\""));
            }
            (AccessWord::Local, true) if !self.language.features().passes_local_memory => {
                return Err(place.at("access").error(
                    "CUDA takes no local memory as an argument; give the launch `shared_bytes`",
                ));
            }
            (AccessWord::Local, true) => {
                return Ok(ArgKind::Local(element, shape.unwrap_or_default()));
            }
            (AccessWord::In, false) => Access::In,
            (AccessWord::Out, true) => Access::Out,
            // An output with initial content is treated as `inout`, so that the content is restored
            // before every launch.
            (AccessWord::Out | AccessWord::InOut, false) => Access::InOut,
            (AccessWord::Scratch, true) => Access::Scratch,
        };
        let storage =
            match table.tensor.as_ref().filter(|steps| !matches!(steps, Value::Bool(false))) {
                None if table.image => StorageSpec::Image { is_normalized: table.normalized },
                None if table.symbol => StorageSpec::Variable,
                None => StorageSpec::Global,
                Some(_) if table.image || table.symbol => {
                    let cause = "an image or a symbol has no strides to pass";
                    return Err(place.at("tensor").error(cause));
                }
                Some(Value::Bool(true)) => StorageSpec::Tensor(Vec::new()),
                Some(steps) => StorageSpec::Tensor(self.formulas(steps, place.at("tensor"))?),
            };
        let is_cleared = table.access == Some(AccessWord::Out);
        Ok(ArgKind::Buffer(Box::new(BufferSpec {
            element,
            shape,
            initial,
            access,
            is_cleared,
            storage,
        })))
    }

    fn type_of(&self, table: &ArgTable, place: &Place) -> Result<TypeSpec> {
        let word = table.element.as_ref();
        let word =
            word.ok_or_else(|| place.error("an argument needs a `type`, such as \"f32\""))?;
        self.type_spec(word, &place.at("type"))
    }

    fn type_spec(&self, word: &TypeWord, place: &Place) -> Result<TypeSpec> {
        match word {
            TypeWord::Number(element) => Ok(TypeSpec::Named(element.to_string())),
            TypeWord::Text(name) if DataType::named(name, self.language).is_some() => {
                Ok(TypeSpec::Named(name.clone()))
            }
            TypeWord::Text(name)
                if name.chars().all(|c| c.is_alphanumeric() || "_[]".contains(c))
                    && !self.known.iter().any(|known| name.split('[').next() == Some(known)) =>
            {
                let of_c = Element::ALL.into_iter().find(|element| element.opencl_name() == name);
                let names = Element::ALL.map(|element| element.to_string());
                let hint = match of_c {
                    Some(element) => format!("; did you mean `{element}`?"),
                    None => suggestion(name, names.iter().map(String::as_str)),
                };
                Err(place
                    .error(format!("`{name}` is no type{hint}\nA type is {}.", TypeSpec::NAMES)))
            }
            TypeWord::Text(text) => {
                self.formula(&text.as_str().into(), place.clone()).map(TypeSpec::Computed)
            }
            TypeWord::Fields(fields) if fields.is_empty() => {
                Err(place.error("a struct has at least one field"))
            }
            TypeWord::Fields(fields) => {
                let field = |(name, word): (&String, &TypeWord)| match !name.is_empty()
                    && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                {
                    true => Ok((name.clone(), self.type_spec(word, &place.at(name))?)),
                    false => {
                        Err(place.at(name).error("a field's name has letters, digits and `_`"))
                    }
                };
                fields.iter().map(field).collect::<Result<_>>().map(TypeSpec::Struct)
            }
        }
    }

    /// Reads a `value`, or with `is_data` a `fill`, which may also be random or follow the index.
    fn fill(&self, written: &Nested, kind: &TypeSpec, is_data: bool, place: Place) -> Result<Fill> {
        let table = match written {
            Nested::Plain(value) if is_data && *value == "random".into() => {
                return Ok(Fill::Random);
            }
            // The name is known here so that a misspelling of it gets a hint.
            Nested::Plain(value) => {
                let formulas =
                    self.knowing(is_data.then_some("random")).formulas(value, place.clone())?;
                return Ok(Fill::Constant(formulas, place));
            }
            Nested::Table(table) => table,
        };
        let fields = if let TypeSpec::Struct(fields) = kind { &fields[..] } else { &[] };
        let field =
            |name: &str| fields.iter().find(|(field, _)| field == name).map(|(_, kind)| kind);
        let pair = |value, key| {
            let formulas = self.formulas(value, place.at(key))?;
            formulas
                .try_into()
                .map_err(|_| place.at(key).error(format!("`{key}` has two numbers, as in [0, 1]")))
        };
        match table.first().filter(|(key, _)| is_data && table.len() == 1 && field(key).is_none()) {
            Some((key, Nested::Plain(value))) if key == "uniform" => {
                return pair(value, key).map(Fill::Uniform);
            }
            Some((key, Nested::Plain(value))) if key == "normal" => {
                return pair(value, key).map(Fill::Normal);
            }
            Some((key, Nested::Plain(value))) if key == "expr" => {
                return self.knowing([INDEX]).formula(value, place.at(key)).map(Fill::Indexed);
            }
            _ if !fields.is_empty() => {}
            _ if is_data => {
                return Err(place.error("a table here is one of { uniform = [0, 10] }, { normal = [0, 1] } and { expr = \"i * 2\" }"));
            }
            _ => return Err(place.error("only a struct has a table as its value")),
        }
        let of_field = |(name, written): (&String, &Nested)| {
            let hint = || suggestion(name, fields.iter().map(|(field, _)| field.as_str()));
            let kind = field(name).ok_or_else(|| {
                place.at(name).error(format!("the struct has no field `{name}`{}", hint()))
            })?;
            Ok((name.clone(), self.fill(written, kind, is_data, place.at(name))?))
        };
        Ok(Fill::Fields(table.iter().map(of_field).collect::<Result<_>>()?, place))
    }
}

/// Reads the keys `file`, `member` and `raw` of the table at `place`.
pub fn array_file(
    path: &str,
    argument: &str,
    (member, is_raw): (&Option<String>, bool),
    conversion: Conversion,
    place: &Place,
) -> Result<ArrayFile> {
    let cause = "is for a .npz or safetensors file, and a raw file is none";
    refuse_given(&[("member", is_raw && member.is_some())], place, cause)?;
    let file = file_name(path, place.at("file"));
    let (member, keys) = (member.clone(), &["member", "raw"]);
    Ok(ArrayFile { file, argument: argument.into(), member, is_raw, conversion, keys })
}
