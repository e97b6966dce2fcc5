//! The numbers of a problem, which are either plain or traced.
//!
//! An operation plans its launches once, for any [`Extent`]. A sweep gives it plain sizes. To ship a
//! variant, [`trace`] gives it sizes that carry a formula. Arithmetic then builds further formulas,
//! and each comparison records its outcome as a condition. So the plan holds for all sizes that
//! meet those conditions, and cannot differ from the plan that was checked.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::fmt::{self, Debug, Display};
use std::ops::{Add, Sub};

use graphrun_tune::{Operator, Term};

/// An `f32` holds every integer up to this one.
const MOST_EXACT: f64 = (1 << 24) as f64;

/// A size or a stride. Its arithmetic saturates, so that an absurd size fails a limit check instead
/// of wrapping around.
pub trait Extent:
    Copy + Debug + Display + Ord + From<usize> + Into<Term> + Add<Output = Self> + Sub<Output = Self>
{
    /// A real number of the same problem, such as a factor.
    type Real: Copy + Debug + PartialEq + From<f64> + Into<Term>;

    /// The product.
    fn times(self, other: impl Into<Self>) -> Self;

    /// The quotient, rounded up.
    fn cdiv(self, divisor: usize) -> Self;

    /// Whether a number divides this one.
    fn divides_by(self, divisor: usize) -> bool;

    /// The base-2 logarithm of a positive number, rounded down.
    fn log2(self) -> usize;

    /// Whether a real number is a whole one that an `f32` holds exactly.
    fn is_small_integer(number: Self::Real) -> bool;

    /// The next multiple of a number, or this one if it is a multiple.
    fn rounded_up(self, step: usize) -> Self {
        self.cdiv(step).times(step)
    }

    /// Whether this is the number.
    fn is(self, number: usize) -> bool {
        self == number.into()
    }

    /// Whether this is more than the number.
    fn exceeds(self, number: usize) -> bool {
        self > number.into()
    }

    /// This as a formula.
    fn term(self) -> Term {
        self.into()
    }
}

impl Extent for usize {
    type Real = f64;

    fn times(self, other: impl Into<Self>) -> Self {
        self.saturating_mul(other.into())
    }

    fn cdiv(self, divisor: usize) -> Self {
        self.div_ceil(divisor)
    }

    fn divides_by(self, divisor: usize) -> bool {
        self.is_multiple_of(divisor)
    }

    fn log2(self) -> usize {
        self.ilog2() as usize
    }

    fn is_small_integer(number: f64) -> bool {
        number == number.clamp(-MOST_EXACT, MOST_EXACT).round()
    }
}

/// A number with its formula. It is meaningful only inside the [`trace`] that made it.
#[derive(Clone, Copy, Debug)]
pub struct Traced<T = usize> {
    value: T,
    /// The formula's position in the trace. A constant has none.
    term: Option<usize>,
}

#[derive(Default)]
struct Trace {
    terms: Vec<Term>,
    conditions: Vec<Term>,
}

thread_local! {
    /// The formulas live here so that a traced number is `Copy`, like the plain one.
    static TRACE: RefCell<Trace> = RefCell::default();
}

/// Returns the result of `work`, and the conditions under which it takes the same way for other
/// values of its traced numbers.
pub fn trace<R>(work: impl FnOnce() -> R) -> (R, Vec<Term>) {
    (work(), TRACE.take().conditions)
}

impl<T: Copy + Into<Term>> Traced<T> {
    /// A number that has this value now, and this formula in general.
    pub fn new(value: T, term: Term) -> Self {
        let add = |trace: &mut Trace| {
            trace.terms.push(term.clone());
            trace.terms.len() - 1
        };
        let is_constant = matches!(term, Term::Integer(_) | Term::Real(_));
        Self { value, term: (!is_constant).then(|| TRACE.with_borrow_mut(add)) }
    }

    fn formula(self, operator: Operator, other: Self) -> Term {
        Term::from(self).with(operator, other)
    }
}

/// Records how a condition has come out, and returns that.
fn decided(condition: Term, outcome: bool) -> bool {
    let condition = if outcome { condition } else { condition.negated() };
    TRACE.with_borrow_mut(|trace| trace.conditions.push(condition));
    outcome
}

impl Extent for Traced {
    type Real = Traced<f64>;

    fn times(self, other: impl Into<Self>) -> Self {
        let other = other.into();
        Self::new(self.value.times(other.value), self.formula(Operator::Multiply, other))
    }

    fn cdiv(self, divisor: usize) -> Self {
        Self::new(self.value.cdiv(divisor), self.formula(Operator::CeilDivide, divisor.into()))
    }

    fn divides_by(self, divisor: usize) -> bool {
        decided(
            (self.term() % divisor).with(Operator::Equal, 0_i64),
            self.value.divides_by(divisor),
        )
    }

    fn log2(self) -> usize {
        let logarithm = Term::apply(Operator::FloorLog2, [self.term()]);
        decided(logarithm.with(Operator::Equal, self.value.log2()), true);
        self.value.log2()
    }

    fn is_small_integer(number: Traced<f64>) -> bool {
        let near =
            Term::from(number).with(Operator::Max, -MOST_EXACT).with(Operator::Min, MOST_EXACT);
        let is_equal = Term::apply(Operator::Round, [near]).with(Operator::Equal, number);
        decided(is_equal, usize::is_small_integer(number.value))
    }
}

impl Add for Traced {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::new(self.value.saturating_add(other.value), self.formula(Operator::Add, other))
    }
}

impl Sub for Traced {
    type Output = Self;

    /// The difference must not be negative.
    fn sub(self, other: Self) -> Self {
        Self::new(self.value - other.value, self.formula(Operator::Subtract, other))
    }
}

impl<T: Copy + Into<Term> + PartialEq> PartialEq for Traced<T> {
    fn eq(&self, other: &Self) -> bool {
        decided(self.formula(Operator::Equal, *other), self.value == other.value)
    }
}

impl Eq for Traced {}

/// Each comparison records only what it asks, so that a plan holds for as many sizes as it can.
impl PartialOrd for Traced {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }

    fn lt(&self, other: &Self) -> bool {
        decided(self.formula(Operator::Less, *other), self.value < other.value)
    }

    fn le(&self, other: &Self) -> bool {
        !other.lt(self)
    }

    fn gt(&self, other: &Self) -> bool {
        other.lt(self)
    }

    fn ge(&self, other: &Self) -> bool {
        !self.lt(other)
    }
}

impl Ord for Traced {
    fn cmp(&self, other: &Self) -> Ordering {
        match () {
            () if self.lt(other) => Ordering::Less,
            () if other.lt(self) => Ordering::Greater,
            () => Ordering::Equal,
        }
    }

    fn max(self, other: Self) -> Self {
        Self::new(self.value.max(other.value), self.formula(Operator::Max, other))
    }

    fn min(self, other: Self) -> Self {
        Self::new(self.value.min(other.value), self.formula(Operator::Min, other))
    }
}

impl<T> From<T> for Traced<T> {
    fn from(value: T) -> Self {
        Self { value, term: None }
    }
}

impl<T: Into<Term>> From<Traced<T>> for Term {
    fn from(number: Traced<T>) -> Self {
        let stored = |at: usize| TRACE.with_borrow(|trace| trace.terms[at].clone());
        number.term.map_or_else(|| number.value.into(), stored)
    }
}

impl Display for Traced {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(&self.value, f)
    }
}
