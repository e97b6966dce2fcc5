//! The other inputs on which a winner is audited: which random numbers are drawn in place of the
//! problem's own.

use graphrun_kernels::Element;

/// With more integer inputs than this, they are only widened all together.
const MOST_WIDENED_ALONE: usize = 4;

/// One way to draw a problem's random data again.
#[derive(Clone, Debug, PartialEq)]
pub struct Draw {
    /// What messages call the data.
    pub name: String,
    /// What is added to the problem's seed.
    pub seed_offset: i64,
    /// The inputs that get another range. With none, all data is of the declared kind.
    pub ranges: Vec<Range>,
    /// Whether each float is moved by about its last digit, to see if the answer depends on that.
    pub is_nudged: bool,
}

/// Uniform numbers from `low` up to, but not including, `high`.
#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    pub input: OpenInput,
    pub low: f64,
    pub high: f64,
}

/// An input, or a field of one, that is only said to be random, and so stands for any data.
#[derive(Clone, Debug, PartialEq)]
pub struct OpenInput {
    pub name: String,
    pub element: Element,
}

impl Draw {
    /// The draws for a problem that has these open inputs. Where one name comes with several
    /// types, the narrowest counts. A `brief` audit gets only those that find the most.
    pub fn all(mut open: Vec<OpenInput>, is_brief: bool) -> Vec<Self> {
        open.sort_by_key(|input| (input.name.clone(), input.element.size()));
        open.dedup_by_key(|input| input.name.clone());
        let (floats, integers): (Vec<_>, Vec<_>) =
            open.into_iter().partition(|input| input.element.is_float());
        let mut draws = vec![Self::fresh(1)];
        draws.extend((!is_brief).then(|| Self::fresh(2)));
        let has = |element| floats.iter().any(|input| input.element == element);
        // `exp` overflows at these sizes.
        let large =
            if floats.iter().all(|input| input.element == Element::F64) { 1024.0 } else { 128.0 };
        // Half precision has few digits for tiny numbers, and none for huge ones.
        let (tiny, huge) = if has(Element::F16) { (0.0625, None) } else { (0.00025, Some(1e10)) };
        let ranges = [
            Some(("large numbers", -large, large)),
            huge.map(|huge| ("huge numbers", -huge, huge)),
            Some(("tiny numbers", -tiny, tiny)),
            Some(("positive numbers", 0.0625, 1.0)),
            Some(("negative numbers", -1.0, -0.0625)),
        ];
        let count = if floats.is_empty() {
            0
        } else if is_brief {
            1
        } else {
            ranges.len()
        };
        for (name, low, high) in ranges.into_iter().take(count).flatten() {
            let range = |input: &OpenInput| Range { input: input.clone(), low, high };
            draws.push(Self::within(name.into(), floats.iter().map(range).collect()));
        }
        let whole = Vec::from_iter(integers.iter().filter_map(Range::of_whole_type));
        // An input that holds indices spoils a draw, so each input is also widened alone.
        let are_few = !is_brief && (2..=MOST_WIDENED_ALONE).contains(&whole.len());
        let alone = whole.iter().filter(|_| are_few).map(|range| {
            Self::within(format!("any integers in {}", range.input.name), vec![range.clone()])
        });
        draws.extend(alone);
        draws.extend((!whole.is_empty()).then(|| Self::within("any integers".into(), whole)));
        draws
    }

    /// Data of the declared kind, from another seed.
    pub fn fresh(seed_offset: i64) -> Self {
        let name = format!("fresh data {seed_offset}");
        Self { name, seed_offset, ranges: Vec::new(), is_nudged: false }
    }

    fn within(name: String, ranges: Vec<Range>) -> Self {
        Self { name, seed_offset: 0, ranges, is_nudged: false }
    }

    /// Tells the user of a manifest how to get this data, and how to rule it out. `seed` is the problem's.
    pub fn how_to_repeat(&self, seed: i64) -> String {
        if !self.is_wide() {
            return format!(
                "to repeat this, run with --set seed={}",
                seed.wrapping_add(self.seed_offset)
            );
        }
        let fills = |fill: fn(&Range) -> String| {
            let each =
                self.ranges.iter().map(|range| format!("{} `{}`", range.input.name, fill(range)));
            Vec::from_iter(each).join(" and ")
        };
        let usual = |range: &Range| {
            let (low, high) =
                if range.input.element.is_float() { (-1.0, 1.0) } else { (0.0, 128.0) };
            Range { low, high, ..range.clone() }.as_fill()
        };
        format!(
            "to repeat this, give {}\n\"random\" stands for any data; if yours is narrower, declare it, as in {}",
            fills(Range::as_fill),
            fills(usual)
        )
    }

    /// Whether the data may be more than the user has thought of.
    pub fn is_wide(&self) -> bool {
        !self.ranges.is_empty()
    }

    /// Whether the data has integers that a kernel may take for indices or for counts of loops.
    pub fn widens_integers(&self) -> bool {
        self.ranges.iter().any(|range| !range.input.element.is_float())
    }

    /// How many times larger the floats are than those of `"random"`.
    pub fn magnification(&self) -> f64 {
        let float = self.ranges.iter().find(|range| range.input.element.is_float());
        float.map_or(1.0, |range| range.high.max(-range.low))
    }
}

impl Range {
    fn of_whole_type(input: &OpenInput) -> Option<Self> {
        let (least, most) = input.element.integer_range()?;
        Some(Self { input: input.clone(), low: least as f64, high: (most + 1) as f64 })
    }

    /// The `fill` of a manifest that gives these very numbers.
    fn as_fill(&self) -> String {
        // TOML has no integers beyond 63 bits.
        let number = |number: f64| match number.abs() < i64::MAX as f64 {
            true => number.to_string(),
            false => format!("{number:e}"),
        };
        format!("fill = {{ uniform = [{}, {}] }}", number(self.low), number(self.high))
    }
}
