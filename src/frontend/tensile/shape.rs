//! Resolves a permutation's shape parameters to tiles, widths and a depth. The device plays no part
//! in this.

use super::setting::{Instruction, ShapeSetting};

/// The largest DepthU that a search tries.
const MOST_DEPTH: usize = 1024;
const VECTOR_BYTES: usize = 16;

/// The shape parameters as a permutation sets them, with automatic values still open.
#[derive(Clone, Copy, Debug)]
pub struct ShapeRequest {
    work_group: [usize; 3],
    thread_tile: [usize; 2],
    instruction: Instruction,
    wavefront: usize,
    depth: i64,
    vector: Option<usize>,
    load: Option<usize>,
    macro_tile: Option<[usize; 2]>,
    aspects: [usize; 2],
}

/// The shape of a solution, with every value decided.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// Work-items along M and N, and the LocalSplitU.
    pub work_group: [usize; 3],
    pub thread_tile: [usize; 2],
    pub vector: usize,
    pub load: usize,
    pub depth: usize,
    /// Whether a search chose the depth. If so, the depth may be lowered to fit a device.
    pub searched: bool,
}

/// The reason why a permutation is not a solution.
pub type Rejection = &'static str;

impl Default for ShapeRequest {
    fn default() -> Self {
        Self {
            work_group: [16, 16, 1],
            thread_tile: [4, 4],
            instruction: Instruction::None,
            wavefront: 64,
            depth: -1,
            vector: None,
            load: None,
            macro_tile: None,
            aspects: [1, 64],
        }
    }
}

impl ShapeRequest {
    pub fn set(&mut self, shaping: ShapeSetting) {
        match shaping {
            ShapeSetting::WorkGroup(sides) => self.work_group = sides,
            ShapeSetting::ThreadTile(sides) => self.thread_tile = sides,
            ShapeSetting::Instruction(instruction) => self.instruction = instruction,
            ShapeSetting::Wavefront(width) => self.wavefront = width,
            ShapeSetting::Depth(depth) => self.depth = depth,
            ShapeSetting::Vector(width) => self.vector = width,
            ShapeSetting::Load(width) => self.load = width,
            ShapeSetting::MacroTile(sides) => self.macro_tile = Some(sides),
            ShapeSetting::LeastAspect(ratio) => self.aspects[0] = ratio,
            ShapeSetting::MostAspect(ratio) => self.aspects[1] = ratio,
        }
    }

    /// Resolves the shape for inputs whose elements have `element_size` bytes.
    pub fn resolve(&self, element_size: usize) -> Result<Shape, Rejection> {
        let split = self.work_group[2];
        let spread = self.instruction_tile()?.map(|(tile, items)| spread(tile, items));
        let ([w0, w1], [t0, t1]) =
            spread.unwrap_or(([self.work_group[0], self.work_group[1]], self.thread_tile));
        let tile = [w0 * t0, w1 * t1];
        if self.macro_tile.is_some_and(|wanted| wanted != tile) {
            return Err("WorkGroup and ThreadTile do not give the MacroTile");
        }
        let aspect = (tile[0] / tile[1]).max(tile[1] / tile[0]);
        if aspect < self.aspects[0] || aspect > self.aspects[1] {
            return Err("the macro tile lies outside MacroTileShapeMin and MacroTileShapeMax");
        }

        let widest = VECTOR_BYTES / element_size;
        let asked = self.vector.unwrap_or(widest);
        // With a matrix instruction, graphrun chooses the thread tile, so it narrows the width and
        // rejects nothing.
        if self.vector.is_some() && spread.is_none() && (t0 % asked, t1 % asked) != (0, 0) {
            return Err("VectorWidth does not divide the ThreadTile");
        }
        let vector = even_part(asked | t0 | t1 | 16);
        let load = even_part(self.load.unwrap_or(vector) | widest);
        let depth = match usize::try_from(self.depth) {
            Ok(depth) if depth.is_multiple_of(split) => depth,
            Ok(_) => return Err("DepthU is no multiple of LocalSplitU"),
            Err(_) => search_depth(self.depth, tile, w0 * w1 * split, load, split)?,
        };
        let (work_group, searched) = ([w0, w1, split], self.depth < 0);
        Ok(Shape { work_group, thread_tile: [t0, t1], vector, load, depth, searched })
    }

    /// The macro tile that a matrix instruction implies, and the work-items that share it.
    fn instruction_tile(&self) -> Result<Option<([usize; 2], usize)>, Rejection> {
        let [m, n, _, blocks, blocks_m, tiles_m, tiles_n, waves_m, waves_n] = match self.instruction
        {
            Instruction::None => return Ok(None),
            Instruction::Long(numbers) => numbers,
            Instruction::Short([m, n, k, blocks]) => {
                let ([w0, w1, _], [t0, t1]) = (self.work_group, self.thread_tile);
                let (waves, along_m) = (w0 * w1 / self.wavefront, (w0 / m).max(1));
                if waves == 0 || !t1.is_multiple_of(n) {
                    return Err("the WorkGroup or ThreadTile does not suit the MatrixInstruction");
                }
                let blocks_m = along_m.min(blocks);
                let waves_m = (along_m / blocks_m).min(waves);
                [m, n, k, blocks, blocks_m, t0, t1 / n, waves_m, waves / waves_m]
            }
        };
        let tile = [m * blocks_m * tiles_m * waves_m, n * (blocks / blocks_m) * tiles_n * waves_n];
        let items = waves_m * waves_n * self.wavefront;
        if items > 4096 || tile.iter().any(|side| !(1..=1 << 16).contains(side)) {
            return Err("the MatrixInstruction gives no usable macro tile");
        }
        Ok(Some((tile, items)))
    }
}

impl Shape {
    pub fn macro_tile(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.work_group[axis] * self.thread_tile[axis])
    }
}

/// The largest power of two that divides a number. For `a | b`, that is the largest one that
/// divides both.
fn even_part(number: usize) -> usize {
    1 << number.trailing_zeros()
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// Divides a macro tile among at most `items` work-items, as squarely as possible. Returns the
/// work-group and the thread tile.
fn spread(tile: [usize; 2], items: usize) -> ([usize; 2], [usize; 2]) {
    let (mut group, mut rest, mut left) = ([1, 1], tile, items);
    let mut factor = 2;
    while left > 1 {
        if !left.is_multiple_of(factor) {
            factor = if factor * factor > left { left } else { factor + 1 };
            continue;
        }
        left /= factor;
        let divisible = (0..2).filter(|&axis| rest[axis].is_multiple_of(factor));
        if let Some(axis) = divisible.max_by_key(|&axis| rest[axis]) {
            group[axis] *= factor;
            rest[axis] /= factor;
        }
    }
    (group, rest)
}

/// Finds the least depth at which `items` work-items can share the loading of A's and B's tiles
/// evenly. The negative `code` chooses Tensile's rule for the load widths.
fn search_depth(
    code: i64,
    tile: [usize; 2],
    items: usize,
    load: usize,
    split: usize,
) -> Result<usize, Rejection> {
    if code == -1 && tile[0] != tile[1] {
        return Err("DepthU -1 needs a square macro tile");
    }
    // The width at which one operand's tile is loaded. It is `load`, or less if each work-item has
    // fewer elements.
    let width = |side: usize, depth: usize| {
        let each = Some(side * depth / items).filter(|each| each * items == side * depth)?;
        (each.is_multiple_of(load) || load.is_multiple_of(each)).then_some(each.min(load))
    };
    let suits = |&depth: &usize| match (width(tile[0], depth), width(tile[1], depth)) {
        (Some(a), Some(b)) if depth.is_multiple_of(split) => match code {
            -1 => (a, b) == (1, 1),
            -2 => a == load || b == load,
            _ => (a, b) == (load, load),
        },
        _ => false,
    };
    // Only multiples of `step` give each work-item a whole number of elements. At `load` steps both
    // operands load at full width, so the search can stop there.
    let step = [items / gcd(items, tile[0]), items / gcd(items, tile[1]), split]
        .into_iter()
        .fold(2, |step, factor| (step / gcd(step, factor) * factor).min(MOST_DEPTH + 1));
    let least = (step..=MOST_DEPTH).step_by(step).take(load).find(suits);
    let depth = least.map(|depth| depth << (-3 - code).max(0));
    depth.filter(|&depth| depth <= MOST_DEPTH).ok_or("the search finds no DepthU up to 1024")
}
