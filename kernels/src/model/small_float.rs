//! Floats of 8 bits: a sign, an exponent and a mantissa. Their formats differ in the bias, and in
//! which bytes are not finite.

#[derive(Clone, Copy)]
pub(crate) struct SmallFloat {
    pub mantissa_bits: i32,
    pub bias: i32,
    /// The byte of the largest finite number.
    pub largest: u8,
}

const SIGN: u8 = 0x80;
const NAN: u8 = 0x7f;
/// Only E5M2 has an infinity.
const INFINITY: u8 = 0x7c;

impl SmallFloat {
    /// The two formats of the Open Compute Project, which NVIDIA's cards and PyTorch use.
    pub const E4M3: Self = Self { mantissa_bits: 3, bias: 7, largest: 0x7e };
    pub const E5M2: Self = Self { mantissa_bits: 2, bias: 15, largest: 0x7b };

    pub fn decode(self, byte: u8) -> f64 {
        let (bits, code) = (self.mantissa_bits, i32::from(byte & !SIGN));
        let size = match byte & !SIGN {
            finite if finite <= self.largest => {
                let (exponent, mantissa) = (code >> bits, code % (1 << bits));
                f64::from(mantissa + (exponent.min(1) << bits))
                    * power_of_two(exponent.max(1) - self.bias - bits)
            }
            INFINITY => f64::INFINITY,
            _ => f64::NAN,
        };
        if byte & SIGN == 0 { size } else { -size }
    }

    /// Rounds to the nearest number. A finite one saturates, as in CUDA's conversions.
    pub fn encode(self, value: f64) -> u8 {
        let size = match value.is_finite() {
            true => self.rounded(value).min(self.largest.into()) as u8,
            false if value.is_infinite() && self.largest < INFINITY => INFINITY,
            false => return NAN,
        };
        size | if value.is_sign_negative() { SIGN } else { 0 }
    }

    /// Whether a finite number lies beyond the range.
    pub fn saturates(self, value: f64) -> bool {
        self.rounded(value) > self.largest.into()
    }

    /// The byte of a finite number's size, if the exponent had no limit.
    fn rounded(self, value: f64) -> i32 {
        let exponent = (((value.to_bits() >> 52) & 0x7ff) as i32 - 1023 + self.bias).clamp(1, 64);
        let steps = value.abs() * power_of_two(self.bias + self.mantissa_bits - exponent);
        ((exponent - 1) << self.mantissa_bits) + steps.min(256.0).round_ties_even() as i32
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_byte_comes_back_and_e5m2_is_the_upper_half_of_an_f16() {
        for byte in 0..=u8::MAX {
            for format in [SmallFloat::E4M3, SmallFloat::E5M2] {
                let number = format.decode(byte);
                assert_eq!(format.encode(number), if number.is_nan() { NAN } else { byte });
            }
            let half = half::f16::from_le_bytes([0, byte]).to_f64();
            assert_eq!(half.to_string(), SmallFloat::E5M2.decode(byte).to_string());
        }
    }

    #[test]
    fn e4m3_rounds_to_even_and_saturates() {
        let format = SmallFloat::E4M3;
        let rounded = |value| format.decode(format.encode(value));
        let given = [17.0, 19.0, 464.0, 1e300, -1e9, 0.001953125, 0.0009765625, 0.3];
        assert_eq!(
            given.map(rounded),
            [16.0, 20.0, 448.0, 448.0, -448.0, 0.001953125, 0.0, 0.3125]
        );
        assert!(!format.saturates(464.0) && format.saturates(465.0));
    }
}
