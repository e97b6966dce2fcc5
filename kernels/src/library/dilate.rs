//! Dilation of an 8-bit grey image.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::extent::Extent;
use super::operation::{Operand, Operation, Params, Plan, Tuning};
use super::parameters::{
    buffer, check_extent, check_group, define, int, largest_group, launch, parameters, points,
    require, reserve,
};
use crate::model::argument::{Access, Layout};
use crate::model::device::{Device, DeviceKind};
use crate::model::element::Element;
use crate::model::tolerance::Tolerance;

/// The largest structuring element that the strip kernel handles. That kernel keeps its unfinished
/// output rows in registers.
const LARGEST_STRIP: usize = 15;
/// The most `ROWS` of a strip that is read at once. Its code is unrolled, and its rows are kept in
/// registers.
const MOST_ROWS_AT_ONCE: usize = 16;

/// Each pixel becomes the maximum under a structuring element centred on it, as in OpenCV: pixels
/// outside the image do not count. The operands are `image` and `out`, both `height` rows of `u8`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dilate<S = usize> {
    /// The pixels in a row.
    pub width: S,
    /// The number of rows.
    pub height: S,
    /// The shape of the structuring element.
    pub shape: Shape,
    /// The width and height of the structuring element, an odd number.
    pub size: usize,
}

impl Dilate {
    /// The names of all tuning parameters. A problem's space may have only some of them.
    pub fn parameter_names() -> Vec<String> {
        Variant::names()
    }
}

/// The shape of a structuring element, as OpenCV's `getStructuringElement` draws it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    /// The inscribed disc, with each row's half width rounded to the nearest pixel.
    Ellipse,
    /// The middle row and the middle column.
    Cross,
    /// The whole square.
    Rectangle,
}

impl Shape {
    /// How many pixels the structuring element reaches to either side, `dy` rows from its centre.
    fn reach(self, radius: usize, dy: usize) -> usize {
        match self {
            Self::Ellipse => ((radius - dy) as f64 * (radius + dy) as f64).sqrt().round() as usize,
            Self::Cross if dy > 0 => 0,
            Self::Cross | Self::Rectangle => radius,
        }
    }
}

impl fmt::Display for Shape {
    /// The name that manifests use, such as `ellipse`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

parameters!(Variant {
    wg_x: usize = 32, 1..=1024;
    wg_y: usize = 2, 1..=1024;
    vector: usize = 16, 1..=16;
    tables: bool = 0, 0..=1;
    rows: usize = 16, 1..=4096;
    batch: usize = 1, 0..=16;
    ahead: usize = 0, 0..=64;
    words: usize = 0, 0..=2;
    realign: bool = 0, 0..=1;
});

impl Variant {
    /// The bytes of local memory that the kernel declares, in its array `lines`.
    fn local_memory(&self) -> u64 {
        let lines = if self.batch > 0 { self.batch } else { self.rows };
        let bytes = self.wg_y * lines * (self.wg_x + 1) * self.vector;
        if self.realign && !self.tables { bytes as u64 } else { 0 }
    }
}

impl<S: Extent> Dilate<S> {
    fn choose(&self, device: &Device, params: &Params) -> Result<Variant, String> {
        let Self { width, height, size, .. } = *self;
        require!(size % 2 == 1, "the size is {size}, and must be odd");
        for (name, extent) in
            [("the width", width), ("the height", height), ("the size", size.into())]
        {
            check_extent(name, extent)?;
        }
        let mut variant = Variant::resolve(params)?;
        variant.tables |= size > LARGEST_STRIP && !params.contains_key("TABLES");
        let Variant { vector, words, .. } = variant;
        require!(
            variant.tables || size <= LARGEST_STRIP,
            "a size over {LARGEST_STRIP} needs TABLES"
        );
        require!(vector.is_power_of_two(), "VECTOR is {vector}, and must be 1, 2, 4, 8 or 16");
        require!(words == 0 || vector >= 4, "WORDS needs a VECTOR of at least 4");
        require!(
            words < 2 || device.compute_capability >= 90,
            "WORDS 2 needs an NVIDIA GPU of compute capability 9.0 or later"
        );
        if !variant.tables {
            let unaligned = words > 0 && !width.divides_by(vector);
            variant.realign |= unaligned && !params.contains_key("REALIGN");
            require!(
                variant.realign || !unaligned,
                "REALIGN is 0, and VECTOR {vector} does not divide the width {width}"
            );
            require!(!variant.realign || words > 0, "REALIGN needs WORDS");
            require!(
                variant.ahead == 0 || (words > 0 && variant.batch > 0),
                "AHEAD needs WORDS and BATCH"
            );
            require!(
                variant.batch > 0 || variant.rows <= MOST_ROWS_AT_ONCE,
                "ROWS is {}, and BATCH 0 allows at most {MOST_ROWS_AT_ONCE}",
                variant.rows
            );
        }
        check_group(device, variant.wg_x * variant.wg_y, variant.local_memory())?;
        Ok(variant)
    }

    /// [`Operation::plan`], for plain or traced sizes.
    pub fn plan(&self, device: &Device, params: &Params) -> Result<Plan, String> {
        let variant = self.choose(device, params)?;
        let (Self { width, height, .. }, radius) = (*self, self.size / 2);
        let cover = |entry, columns: S, rows: S, arguments: &[&[_]]| {
            let abreast = columns.cdiv(variant.wg_x * variant.vector);
            let groups = abreast.times(rows.cdiv(variant.wg_y));
            launch(entry, groups, variant.wg_x * variant.wg_y, arguments.concat())
        };
        let mut plan = Plan::new("dilate.cl", variant.defines());
        plan.defines.push(define("SHAPE", self.shape as u8));
        let sizes = [int(width), int(height)];
        if !variant.tables {
            plan.defines.push(define("RADIUS", radius));
            let (strips, buffers) = (height.cdiv(variant.rows), ["image", "out"].map(buffer));
            plan.launches.push(cover("dilate", width, strips, &[&sizes, &buffers])?);
            return Ok(plan);
        }

        let margin = (width.max(1.into()) - 1.into()).min(radius.into());
        let pitch = (width + margin.times(2) + variant.vector.into()).rounded_up(16);
        check_extent("the width with both margins", pitch)?;
        let levels = (margin.times(2) + 1.into()).log2() + 1;
        reserve(&mut plan, device, "tables", Element::U8, height.times(pitch).times(levels))?;
        let table = [int(margin), int(pitch)];
        for level in 0..levels {
            let rest = [int(level), buffer("image"), buffer("tables")];
            plan.launches.push(cover("dilate_table", pitch, height, &[&sizes, &table, &rest])?);
        }
        let rest = [int(radius), buffer("tables"), buffer("out")];
        plan.launches.push(cover("dilate", width, height, &[&sizes, &table, &rest])?);
        Ok(plan)
    }
}

impl Dilate {
    /// Each work-item computes a strip of `ROWS` rows. Short strips that are read at once go through
    /// memory much as a copy does. Long strips compute fewer rows twice, which counts where the
    /// arithmetic is the limit: for a large element, or with `REALIGN`.
    fn strips_for_gpu(&self, device: &Device) -> Tuning {
        let words = if device.compute_capability >= 90 { 2 } else { 1 };
        let alignment = 1 << self.width.trailing_zeros().min(4);
        let params = [
            ("WG_X", vec![32, 64, 128]),
            ("WG_Y", vec![1, 2]),
            ("VECTOR", vec![4, 8, 16]),
            ("ROWS", vec![4, 8, 12, 16, 28, 60]),
            ("BATCH", vec![0, 4, 8]),
            ("AHEAD", vec![0, 4, 12]),
            ("WORDS", vec![words]),
            ("REALIGN", vec![0, 1]),
        ];
        let wide = if alignment == 8 { 8 } else { 16 };
        let mut rows = [
            [64, 1, wide, 16, 0, 0],
            [64, 1, wide, 12, 0, 0],
            [128, 1, wide, 8, 0, 0],
            [64, 1, 16, 28, 4, 0],
            [64, 1, 16, 60, 4, 4],
            [64, 1, 8, 60, 4, 4],
            [128, 1, 4, 12, 0, 0],
            [32, 2, 8, 4, 0, 0],
            [64, 1, 4, 4, 0, 0],
        ]
        .map(|[x, y, vector, rows, batch, ahead]| {
            [x, y, vector, rows, batch, ahead, words, (vector > alignment).into()]
        });
        // Only the smallest strips give a small image enough work-items.
        if self.width.saturating_mul(self.height) < 1 << 23 {
            rows.rotate_right(3);
        }
        let starts = points(&params, &rows);
        let constraints = vec![
            format!("BATCH > 0 or ROWS <= {MOST_ROWS_AT_ONCE}"),
            "BATCH > 0 or AHEAD == 0".into(),
            format!("REALIGN == (1 if VECTOR > {alignment} else 0)"),
            format!(
                "REALIGN * WG_Y * (BATCH if BATCH > 0 else ROWS) * (WG_X + 1) * VECTOR <= {}",
                device.local_memory
            ),
        ];
        Tuning { params: params.into(), constraints, points: Vec::new(), starts, budget: 16 }
    }
}

fn tables_for_gpu() -> Tuning {
    let params = [
        ("TABLES", vec![1]),
        ("WG_X", vec![32, 64]),
        ("WG_Y", vec![2, 4]),
        ("VECTOR", vec![2, 4, 8]),
    ];
    let starts = points(&params, &[[1, 64, 2, 4]]);
    Tuning {
        params: params.into(),
        constraints: Vec::new(),
        points: Vec::new(),
        starts,
        budget: 12,
    }
}

/// The space for a CPU, which is small enough to try every variant.
fn for_cpu(tables: bool) -> Tuning {
    let last = if tables { ("TABLES", vec![1]) } else { ("ROWS", vec![8, 32]) };
    let start = [64, 1, last.1[0]];
    let params = [("WG_X", vec![16, 64]), ("WG_Y", vec![1]), last];
    let starts = points(&params, &[start]);
    Tuning { params: params.into(), constraints: Vec::new(), points: Vec::new(), starts, budget: 4 }
}

impl Operation for Dilate {
    fn describe(&self) -> String {
        let Self { width, height, shape, size } = *self;
        format!("dilate u8, {width} by {height}, {size} by {size} {shape}")
    }

    fn operands(&self) -> Vec<Operand> {
        let layout = Layout::dense(&[self.height, self.width]);
        [("image", Access::In), ("out", Access::Out)]
            .map(|(name, access)| Operand {
                name,
                element: Element::U8,
                layout: layout.clone(),
                access,
            })
            .into()
    }

    fn tuning(&self, device: &Device) -> Tuning {
        let mut tuning = match (device.kind, self.size > LARGEST_STRIP) {
            (DeviceKind::Cpu, tables) => for_cpu(tables),
            (_, true) => tables_for_gpu(),
            (_, false) => self.strips_for_gpu(device),
        };
        tuning.starts.retain(|start| self.choose(device, start).is_ok());
        tuning.constraints.push(format!("WG_X * WG_Y <= {}", largest_group(device)));
        tuning
    }

    fn plan(&self, device: &Device, params: &Params) -> Result<Plan, String> {
        Self::plan(self, device, params)
    }

    /// For each input row, takes running maxima over ever wider windows, and merges each into the
    /// output rows where the structuring element has that width.
    fn reference(&self, inputs: &[&[u8]], step: usize) -> (Element, Vec<u8>) {
        let (Self { width, height, .. }, radius) = (*self, self.size / 2);
        let mut out = vec![0; width * height];
        for (y, row) in inputs[0].chunks_exact(width.max(1)).enumerate() {
            let (mut smeared, mut reach) = (row.to_vec(), 0);
            for dy in (0..=radius.min(height)).rev() {
                while reach < self.shape.reach(radius, dy).min(width) {
                    reach += 1;
                    brighten(&mut smeared[reach..], row);
                    brighten(&mut smeared, &row[reach..]);
                }
                for to in y.checked_sub(dy).into_iter().chain([y + dy]).filter(|&to| to < height) {
                    brighten(&mut out[to * width..], &smeared);
                }
            }
        }
        (Element::U8, if step > 1 { out.into_iter().step_by(step).collect() } else { out })
    }

    fn tolerance(&self, _: &[f64]) -> Tolerance {
        Tolerance::Close { atol: 0.0, rtol: 0.0 }
    }

    fn rate(&self) -> (&'static str, f64) {
        ("GB/s", 2e-9 * self.width as f64 * self.height as f64)
    }
}

fn brighten(pixels: &mut [u8], others: &[u8]) {
    pixels.iter_mut().zip(others).for_each(|(pixel, other)| *pixel = (*pixel).max(*other));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::library::tests::params;

    /// The dilation of one bright pixel is the element itself.
    fn element(shape: Shape, size: usize) -> String {
        let mut image = vec![b'.'; size * size];
        image[size * size / 2] = b'x';
        let (_, out) = Dilate { width: size, height: size, shape, size }.reference(&[&image], 1);
        String::from_utf8(out.chunks(size).collect::<Vec<_>>().join(&b' ')).unwrap()
    }

    #[test]
    fn the_elements_are_those_of_opencv() {
        assert_eq!(element(Shape::Ellipse, 1), "x");
        assert_eq!(element(Shape::Ellipse, 3), ".x. xxx .x.");
        assert_eq!(element(Shape::Ellipse, 5), "..x.. xxxxx xxxxx xxxxx ..x..");
        assert_eq!(
            element(Shape::Ellipse, 7),
            "...x... .xxxxx. xxxxxxx xxxxxxx xxxxxxx .xxxxx. ...x..."
        );
        assert_eq!(element(Shape::Cross, 5), "..x.. ..x.. xxxxx ..x.. ..x..");
        assert_eq!(element(Shape::Rectangle, 3), "xxx xxx xxx");
    }

    #[test]
    fn an_even_size_is_refused() {
        let dilate = Dilate { width: 9, height: 9, shape: Shape::Cross, size: 4 };
        assert!(dilate.plan(&Device::typical_gpu(), &Params::new()).unwrap_err().contains("odd"));
    }

    #[test]
    fn rows_are_realigned_only_where_the_vectors_do_not_divide_them() {
        let realign = |width, given: &[(&str, i64)]| {
            let dilate = Dilate { width, height: 9, shape: Shape::Cross, size: 3 };
            dilate.choose(&Device::typical_gpu(), &params(given)).map(|variant| variant.realign)
        };
        assert_eq!(realign(24, &[("WORDS", 1)]), Ok(true));
        assert_eq!(realign(24, &[("WORDS", 1), ("VECTOR", 8)]), Ok(false));
        assert_eq!(realign(24, &[]), Ok(false));
        assert!(realign(24, &[("WORDS", 1), ("REALIGN", 0)]).unwrap_err().contains("divide"));
        assert!(realign(24, &[("REALIGN", 1)]).unwrap_err().contains("needs WORDS"));
        assert!(realign(24, &[("BATCH", 0), ("ROWS", 17)]).unwrap_err().contains("at most 16"));
        let large = [("WORDS", 1), ("WG_X", 512), ("BATCH", 16)];
        assert!(realign(24, &large).unwrap_err().contains("local memory"));
    }
}
