//! glibc's `rand()`, from which CK's neural-network tests draw their inputs.

/// An additive lagged Fibonacci generator over 31 words, with lags 3 and 31.
pub struct Rand {
    words: [u32; 31],
    /// The oldest word, which the next draw replaces.
    oldest: usize,
}

impl Rand {
    /// The state after `srand(seed)`.
    pub fn new(seed: u32) -> Self {
        let mut words = [seed.max(1); 31];
        for i in 1..words.len() {
            words[i] =
                (16807 * i64::from(words[i - 1].cast_signed())).rem_euclid(0x7fff_ffff) as u32;
        }
        let mut rand = Self { words, oldest: 3 };
        for _ in 0..310 {
            rand.draw();
        }
        rand
    }

    fn draw(&mut self) -> u32 {
        let word = self.words[self.oldest].wrapping_add(self.words[(self.oldest + 28) % 31]);
        self.words[self.oldest] = word;
        self.oldest = (self.oldest + 1) % 31;
        word >> 1
    }

    /// The endless sequence of input values, which are multiples of a millionth from -1 to 1.
    pub fn inputs(mut self) -> impl Iterator<Item = f32> {
        std::iter::repeat_with(move || {
            ((self.draw() % 2_000_001).cast_signed() - 1_000_000) as f32 / 1e6
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_what_glibc_draws() {
        let first = |seed| Rand::new(seed).draw();
        assert_eq!([first(0), first(1), first(42)], [1804289383, 1804289383, 71876166]);
        assert_eq!(first(u32::MAX), 254925627);
        assert_eq!(
            Rand::new(42).inputs().take(3).collect::<Vec<_>>(),
            [0.876131, -0.407614, 0.128140]
        );
    }
}
