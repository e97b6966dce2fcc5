//! One softmax problem.

/// `y = exp(x - max) / sum` along each row of a row-major `f32` matrix. The operands are `x` and `y`.
///
/// An element of `-inf` gives 0, even in a row that holds nothing else. Elements of `+inf` share
/// the whole weight equally. A NaN makes its whole row NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Softmax<S = usize> {
    /// The number of rows.
    pub rows: S,
    /// The number of elements in each row.
    pub width: S,
}
