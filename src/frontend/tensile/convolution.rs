//! Lowers a convolution to a contraction, as Tensile does. Lists of spatial values start with the
//! width, although a config writes them height first.

use super::indices::{Factor, Indices, Pad};
use super::notes::Notes;
use super::yaml::{Map, Node, Result};

const KEYS: &str = "TensorAFormat TensorBFormat TensorDFormat Filter Stride Dilation PadStart PadEnd \
    Spatial GroupCount PackedSpatialDims PackedFilterDims UnrollOnChannel";
/// The settings that have a value for each spatial dimension, with their default, and the keys
/// under which a `Conv` size gives those values.
const SPATIAL: [(&str, Option<usize>, [&str; 3]); 6] = [
    ("Spatial", None, ["w", "h", "d"]),
    ("Filter", Some(1), ["x", "y", "z"]),
    ("Stride", Some(1), ["v", "u", "#"]),
    ("Dilation", Some(1), ["j", "l", "^"]),
    ("PadStart", Some(0), ["q", "p", "$"]),
    ("PadEnd", Some(0), ["q_", "p_", "$_"]),
];
const MOST: i64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Dimension {
    Image,
    /// The channel that D has, and the one that is summed over.
    KeptChannel,
    SummedChannel,
    /// A spatial dimension. If they are merged, dimension 0 stands for all.
    Space(usize),
    Filter(usize),
}

#[derive(Clone, Debug)]
pub struct Convolution {
    /// The values of each of [`SPATIAL`], where the config fixes them.
    settings: [Vec<Option<usize>>; 6],
    is_backward: bool,
    is_channel_last: bool,
    is_merged: bool,
    /// What each index stands for.
    dimensions: Vec<Dimension>,
    pub indices: Indices,
}

/// A `Conv` size after lowering.
pub struct Lowered {
    pub sizes: Vec<usize>,
    /// A's strides by axis, and the start and the end of each of its pads.
    pub strides: Vec<Option<usize>>,
    pub pads: [Vec<Option<usize>>; 2],
}

impl Convolution {
    pub fn read(map: &Map, is_backward: bool, notes: &mut Notes) -> Result<Self> {
        use Dimension::*;
        let mut config = Map::default();
        for entry in map.list("ConvolutionConfig")? {
            config = config.overlaid(&*entry.map("an entry of ConvolutionConfig")?);
        }
        notes.check_keys(&config, "ConvolutionConfig key", KEYS);
        let formats = ["NCHW", "NHWC", "CNHW", "NCDHW", "NDHWC", "CNDHW"];
        let a = config.word("TensorAFormat", "NCHW", &formats)?;
        let count = a.len() - 2;
        let filters: &[_] = if count == 2 {
            &["KCYX", "KYXC", "CKYX", "CYXK"]
        } else {
            &["KCZYX", "CKZYX", "CZYXK"]
        };
        let b = config.word("TensorBFormat", filters[0], filters)?;
        let d = config.word("TensorDFormat", a, &formats[3 * (count - 2)..][..3])?;
        let mut settings = <[Vec<_>; 6]>::default();
        for (values, (key, usual, _)) in settings.iter_mut().zip(SPATIAL) {
            *values = config
                .get(key)
                .map_or(Ok(vec![usual; count]), |node| spatial_values(node, key, count))?;
        }
        let [_, filter, stride, dilation, start, end] = &settings;
        let is_not =
            |values: &[Option<usize>], usual| values.iter().any(|value| *value != Some(usual));
        let is_merged = config.flag("PackedSpatialDims", true)?
            && !(is_not(start, 0) || is_not(end, 0) || is_not(&stride[1..], 1));
        let keeps_all = !config.flag("PackedFilterDims", true)?
            || (is_not(&dilation[1..], 1) && is_not(filter, 1));
        let is_padded = |axis: usize| start[axis] != Some(0) || end[axis] != Some(0);
        let taps = Vec::from_iter(
            (0..count)
                .filter(|&axis| keeps_all || filter[axis] != Some(1) || is_padded(axis))
                .map(Filter),
        );
        let space = Vec::from_iter((0..if is_merged { 1 } else { count }).map(Space));

        // Each format is read from the right. Its letter for the width stands for all spatial indices.
        let spelled = |format: &str, channel, width: &[Dimension]| {
            let [k, c] = if is_backward {
                [SummedChannel, KeptChannel]
            } else {
                [KeptChannel, SummedChannel]
            };
            let dimensions = format.chars().rev().flat_map(|letter| match letter {
                'N' => vec![Image],
                'C' => vec![Option::unwrap_or(channel, c)],
                'K' => vec![k],
                'W' | 'X' => width.into(),
                _ => Vec::new(),
            });
            Vec::from_iter(dimensions)
        };
        let mut dimensions = spelled(d, Some(KeptChannel), &space);
        let kept = dimensions.len();
        dimensions.extend(taps.iter().rev());
        dimensions.insert(
            if config.flag("UnrollOnChannel", true)? { dimensions.len() } else { kept },
            SummedChannel,
        );
        let index = |wanted| dimensions.iter().position(|dimension| *dimension == wanted);
        let factor = |axes: Vec<Dimension>| Factor {
            indices: axes.into_iter().filter_map(index).collect(),
            ..Factor::default()
        };
        let mut factors = [
            spelled(a, Some(SummedChannel), &[&taps[..], &space].concat()),
            [spelled(b, None, &taps), vec![Image]].concat(),
        ]
        .map(factor);

        let is_channel_last = a.ends_with('C');
        let fixed = match is_channel_last {
            true => vec![(SummedChannel, Some(1))],
            false => vec![(Space(0), stride[0]), (Filter(0), dilation[0])],
        };
        factors[0].fixed_strides =
            fixed.into_iter().filter_map(|(axis, stride)| index(axis).zip(stride)).collect();
        let image = index(Image).map(|image| (image, 0));
        factors[1].fixed_strides = image.into_iter().chain([(factors[1].indices[0], 1)]).collect();
        for axis in (0..count).filter(|&axis| is_padded(axis)) {
            // Only a pad along the fastest axis is known without the image's size.
            let ends =
                [start[axis], end[axis]].map(|pad| pad.filter(|_| axis == 0 && !is_channel_last));
            if let Some((free, bound)) = index(Space(axis)).zip(index(Filter(axis))) {
                factors[0].pads.push(Pad { free, bound, ends });
            }
        }
        let indices = Indices { kept, factors };
        Ok(Self { settings, is_backward, is_channel_last, is_merged, dimensions, indices })
    }

    /// Whether this is a plain 1x1 convolution, which alone may add C.
    pub fn is_pointwise(&self) -> bool {
        !self.dimensions.iter().any(|dimension| matches!(dimension, Dimension::Filter(_)))
    }

    pub fn lower(&self, node: &Node) -> Result<Lowered> {
        let map = node.map("a Conv size")?;
        let is_known = |name| {
            ["n", "c", "k", "g", "count"].contains(&name)
                || SPATIAL.iter().any(|(.., keys)| keys.contains(&name))
        };
        if let Some((name, key, _)) = map.iter().find(|(name, ..)| !is_known(name)) {
            return Err(key.error(format!(
                "a Conv size has no `{name}`; it takes n, c, k, h, w, y, x, u, v, l, j, p and q"
            )));
        }
        let given = |key: &str| {
            let number = map.get(key).map(|node| node.int(key, -1..=MOST)).transpose()?;
            Ok(number.and_then(|number| usize::try_from(number).ok()))
        };
        let missing = |key: &str| node.error(format!("this Conv size needs `{key}`"));
        let mut values = <[Vec<usize>; 6]>::default();
        for ((list, fixed), (setting, _, keys)) in
            values.iter_mut().zip(&self.settings).zip(SPATIAL)
        {
            for (fixed, key) in fixed.iter().zip(keys) {
                list.push(match (given(key)?, *fixed) {
                    (Some(given), Some(fixed)) if given != fixed => {
                        return Err(node.error(format!(
                            "`{key}` is {given}, but the ConvolutionConfig's {setting} has {fixed}"
                        )));
                    }
                    (stated, fixed) => stated
                        .or(fixed)
                        .or(given(key.trim_end_matches('_'))?)
                        .ok_or_else(|| missing(key))?,
                });
            }
        }
        let [n, c, k] = ["n", "c", "k"].map(|key| given(key)?.ok_or_else(|| missing(key)));
        let ([n, c, k], [input, filter, stride, dilation, start, end]) = ([n?, c?, k?], &values);
        let mut output = Vec::new();
        for axis in 0..input.len() {
            let room = (input[axis] + start[axis] + end[axis])
                .checked_sub(filter[axis].saturating_sub(1) * dilation[axis] + 1);
            let steps = room.and_then(|room| room.checked_div(stride[axis]));
            output.push(
                1 + steps.ok_or_else(|| {
                    node.error("the filter does not fit the image, or a stride is 0")
                })?,
            );
        }
        let [kept, summed] = if self.is_backward { [c, k] } else { [k, c] };
        let size = |dimension: &Dimension| match *dimension {
            Dimension::Image => n,
            Dimension::KeptChannel => kept,
            Dimension::SummedChannel => summed,
            Dimension::Space(_) if self.is_merged => output.iter().product(),
            Dimension::Space(axis) => output[axis],
            Dimension::Filter(axis) => filter[axis],
        };
        // Tensile steps in depth by the height alone.
        let unit = |axis: usize| if axis == 0 { 1 } else { input[axis - 1] } * if self.is_channel_last { c } else { 1 };
        let (area, a) = (input.iter().product::<usize>(), &self.indices.factors[0]);
        let stride = |index: &usize| match self.dimensions[*index] {
            Dimension::Space(axis) => Some(unit(axis) * stride[axis]),
            Dimension::Filter(axis) => Some(unit(axis) * dilation[axis]),
            Dimension::Image => Some(area.saturating_mul(c)),
            _ => Some(area).filter(|_| !self.is_backward && !self.is_channel_last),
        };
        let axes = || {
            a.pads.iter().filter_map(|pad| {
                let Dimension::Space(axis) = self.dimensions[pad.free] else { return None };
                Some(axis)
            })
        };
        let pads =
            [start, end].map(|pads| axes().map(|axis| Some(pads[axis] * unit(axis))).collect());
        Ok(Lowered {
            sizes: self.dimensions.iter().map(size).collect(),
            strides: a.indices.iter().map(stride).collect(),
            pads,
        })
    }
}

/// Reads a value such as `3x3` or `Nx1`, in which `N` leaves a value to each problem.
fn spatial_values(node: &Node, key: &str, count: usize) -> Result<Vec<Option<usize>>> {
    let error = || {
        node.error(format!(
            "{key} has {count} numbers with an x between them, as in 3x3; N stands for any"
        ))
    };
    // YAML reads `0x1` as a hexadecimal number.
    let text = match node.content {
        super::yaml::Content::Int(number) => format!("0x{number:x}"),
        _ => node.text(key)?,
    };
    let value = |word: &str| match word {
        "N" => Ok(None),
        _ => {
            word.parse().ok().filter(|number| *number <= MOST as usize).map(Some).ok_or_else(error)
        }
    };
    let values = text.split('x').rev().map(value).collect::<Result<Vec<_>>>()?;
    if values.len() == count { Ok(values) } else { Err(error()) }
}
