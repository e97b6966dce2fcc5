//! The other inputs on which a winner is audited: which random numbers are drawn in place of the
//! problem's own.

use graphrun_kernels::Element;

/// The problem's own random integers stay below this limit, so that they fit in every integer type.
pub(super) const RANDOM_INTEGER_LIMIT: u32 = 128;
/// With more integer inputs than this, they are only widened all together.
const MOST_WIDENED_ALONE: usize = 4;
/// Beyond this, right kernels overflow in products such as that of two squared norms.
const HUGE: f64 = 1e7;
/// Giant numbers exceed the huge ones, and fit no 32-bit integer. Right kernels may overflow on
/// them, so few failures count.
const GIANT: f64 = 1e10;
/// Below this, too few digits of `x` remain in `exp(x) - 1` or `log(1 + x)`.
const TINY: f64 = 1e-4;

/// One way to draw a problem's random data again.
#[derive(Clone, Debug, PartialEq)]
pub struct Draw {
    /// What messages call the data.
    pub name: String,
    /// What is added to the problem's seed.
    pub seed_offset: i64,
    /// The inputs that get another range. With none, all data is of the declared kind.
    pub ranges: Vec<Range>,
    /// Unless this is 0, each float is moved by about its last digit, to see if the answer depends on
    /// that. Each number moves them in another way.
    pub nudge: u8,
}

/// The numbers that one input gets.
#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    pub input: OpenInput,
    pub numbers: Numbers,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Numbers {
    /// From the first bound up to, but not including, the second.
    Uniform([f64; 2]),
    /// The five halves from -1 to 1, by [`Numbers::few`]. Random floats have neither zeros nor ties.
    Few,
}

impl Numbers {
    /// The number of [`Self::Few`] at an index, and the same as a formula.
    pub fn few(i: u64) -> f64 {
        ((i % 1009 * (i % 1013) + i / 3) % 5) as f64 / 2.0 - 1.0
    }
    const FEW: &str = "(i % 1009 * (i % 1013) + i // 3) % 5 / 2 - 1";

    /// The `fill` of a manifest that gives these very numbers.
    fn as_fill(self) -> String {
        // TOML has no integers beyond 63 bits.
        let number = |number: f64| match number.abs() < i64::MAX as f64 {
            true => number.to_string(),
            false => format!("{number:e}"),
        };
        match self {
            Self::Uniform([low, high]) => {
                format!("fill = {{ uniform = [{}, {}] }}", number(low), number(high))
            }
            Self::Few => format!("fill = {{ expr = \"{}\" }}", Self::FEW),
        }
    }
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
        draws.extend((!is_brief && floats.is_empty()).then(|| Self::fresh(2)));
        let most = if is_brief { 1 } else { usize::MAX };
        draws.extend(Self::of_floats(&floats).into_iter().take(most));
        draws.extend(Self::of_integers(&integers, is_brief));
        draws
    }

    fn of_floats(inputs: &[OpenInput]) -> Vec<Self> {
        let are = |element| inputs.iter().map(move |input| input.element == element);
        // `exp` overflows at these sizes.
        let large = if are(Element::F64).all(|is_it| is_it) { 1024.0 } else { 128.0 };
        // The narrow floats have few digits for tiny numbers, and none for huge ones.
        let is_half = inputs.iter().any(|input| input.element.largest() < 1e5);
        let tiny = if is_half { 0.0625 } else { TINY };
        // These catch a running maximum that starts at 0 or -1e4. `exp` of each of them is zero.
        let low = if is_half { [-128.0, -108.0] } else { [-2e5, -1e5] };
        let all = [
            Some(("large numbers", Numbers::Uniform([-large, large]))),
            (!is_half).then_some(("huge numbers", Numbers::Uniform([-HUGE, HUGE]))),
            (!is_half).then_some(("giant numbers", Numbers::Uniform([GIANT / 2.0, GIANT]))),
            Some(("tiny numbers", Numbers::Uniform([-tiny, tiny]))),
            Some(("positive numbers", Numbers::Uniform([0.0625, 8.0]))),
            Some(("negative numbers", Numbers::Uniform([-8.0, -0.0625]))),
            Some(("large negative numbers", Numbers::Uniform(low))),
            Some(("zeros and equal numbers", Numbers::Few)),
        ];
        let draw =
            |(name, numbers): (&str, _)| Self::within(name.into(), inputs, |_| Some(numbers));
        all.into_iter().flatten().filter_map(draw).collect()
    }

    fn of_integers(inputs: &[OpenInput], is_brief: bool) -> Vec<Self> {
        let whole = |element: Element| {
            let (least, most) = element.integer_range()?;
            Some(Numbers::Uniform([least as f64, (most + 1) as f64]))
        };
        // These exceed a `short`, while their sums still fit an `int`.
        let larger =
            |element: Element| (element.size() > 2).then_some(Numbers::Uniform([0.0, 40000.0]));
        let mut draws = vec![Self::within("any integers".into(), inputs, whole)];
        if !is_brief {
            draws.push(Self::within("larger integers".into(), inputs, larger));
            // An input that holds indices spoils a draw, so each input is also widened alone.
            let alone =
                inputs.chunks(1).filter(|_| (2..=MOST_WIDENED_ALONE).contains(&inputs.len()));
            draws.extend(
                alone.map(|one| {
                    Self::within(format!("any integers in {}", one[0].name), one, whole)
                }),
            );
        }
        draws.into_iter().flatten().collect()
    }

    /// Data of the declared kind, from another seed.
    pub fn fresh(seed_offset: i64) -> Self {
        let name = format!("fresh data {seed_offset}");
        Self { name, seed_offset, ranges: Vec::new(), nudge: 0 }
    }

    /// The draw that gives inputs the `numbers` for their type, unless there are none for any.
    fn within(
        name: String,
        inputs: &[OpenInput],
        numbers: impl Fn(Element) -> Option<Numbers>,
    ) -> Option<Self> {
        let range = |input: &OpenInput| {
            Some(Range { input: input.clone(), numbers: numbers(input.element)? })
        };
        let ranges = Vec::from_iter(inputs.iter().filter_map(range));
        (!ranges.is_empty()).then_some(Self { name, seed_offset: 0, ranges, nudge: 0 })
    }

    /// Tells the user of a manifest how to get this data, and how to rule it out. `seed` is the problem's.
    pub fn how_to_repeat(&self, seed: i64) -> String {
        if !self.is_wide() {
            return format!(
                "to repeat this, run with --set seed={}",
                seed.wrapping_add(self.seed_offset)
            );
        }
        let fills = |numbers: fn(&Range) -> Numbers| {
            let fill =
                |range: &Range| format!("{} `{}`", range.input.name, numbers(range).as_fill());
            Vec::from_iter(self.ranges.iter().map(fill)).join(" and ")
        };
        let usual = |range: &Range| {
            Numbers::Uniform(if range.input.element.is_float() {
                [-1.0, 1.0]
            } else {
                [0.0, RANDOM_INTEGER_LIMIT.into()]
            })
        };
        let overflow = "\nif the reference overflows on this data, as NumPy's integers do, compute it in a wider type";
        format!(
            "to repeat this, give {}\n\"random\" stands for any data; if yours is narrower, declare it, as in {}{}",
            fills(|range| range.numbers),
            fills(usual),
            if self.widens_integers() { overflow } else { "" }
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

    /// Whether a loop that depends on the data may never end.
    pub fn may_hang(&self) -> bool {
        self.widens_integers() || self.magnification() >= HUGE
    }

    /// Whether the floats are the largest that a right kernel must survive.
    pub fn is_huge(&self) -> bool {
        self.magnification() == HUGE
    }

    /// Whether a right kernel may overflow on its way to a finite answer.
    pub fn may_overflow(&self) -> bool {
        self.magnification() > HUGE
    }

    /// Whether the right answer may be open, as the position of a maximum is among equal numbers.
    pub fn has_ties(&self) -> bool {
        self.ranges.iter().any(|range| range.numbers == Numbers::Few)
    }

    /// How many times larger the floats are than those of `"random"`.
    pub fn magnification(&self) -> f64 {
        match self.ranges.iter().find(|range| range.input.element.is_float()) {
            Some(Range { numbers: Numbers::Uniform([low, high]), .. }) => high.max(-low),
            _ => 1.0,
        }
    }
}
