//! Compares an output with its reference.

use anyhow::{Result, bail, ensure};

/// Splits plain text or JSON into words, dropping the punctuation.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || ",;:=[]{}()\"".contains(c))
        .filter(|word| !word.is_empty())
}

/// Fails if the output holds a NaN, since no tolerance can accept one.
pub fn forbid_nan(output: &[u8]) -> Result<()> {
    let is_nan = |word: &str| word.parse().is_ok_and(f64::is_nan);
    match words(str::from_utf8(output).unwrap_or_default()).position(is_nan) {
        Some(index) => bail!("item {index} is NaN"),
        None => Ok(()),
    }
}

/// Compares an output with its reference, and returns the largest difference. With a `threshold`,
/// the numbers in a text may differ by that much. Otherwise the bytes must be equal. A NaN fails
/// too, though [`forbid_nan`] gives a clearer message.
pub fn compare(output: &[u8], reference: &[u8], threshold: Option<f64>) -> Result<f64> {
    let (Some(threshold), Ok(output), Ok(reference)) =
        (threshold, str::from_utf8(output), str::from_utf8(reference))
    else {
        let same = output.iter().zip(reference).take_while(|(got, wanted)| got == wanted).count();
        let line = output[..same].split(|&byte| byte == b'\n').count();
        ensure!(output == reference, "it differs from byte {same} on, in line {line}");
        return Ok(0.0);
    };
    let reference = reference.trim_start_matches('\u{feff}');
    let (count, expected) = (words(output).count(), words(reference).count());
    ensure!(count == expected, "it has {count} items, and the reference has {expected}");
    let (mut worst, mut wrong) = (0.0_f64, Vec::new());
    for (index, (got, wanted)) in words(output).zip(words(reference)).enumerate() {
        let difference = match (got.parse::<f64>(), wanted.parse::<f64>()) {
            (Ok(got), Ok(wanted)) if got != wanted => (got - wanted).abs(),
            (Ok(_), Ok(_)) => 0.0,
            _ if got == wanted => 0.0,
            _ => f64::INFINITY,
        };
        worst = worst.max(difference);
        wrong.extend(
            (difference > threshold || difference.is_nan()).then_some((index, got, wanted)),
        );
    }
    match wrong.first() {
        Some((index, got, wanted)) => bail!(
            "{} of {count} items differ by more than {threshold}; item {index} is {got}, and should be {wanted}",
            wrong.len()
        ),
        None => Ok(worst),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn within(output: &str, reference: &str, threshold: Option<f64>) -> Option<f64> {
        compare(output.as_bytes(), reference.as_bytes(), threshold).ok()
    }

    #[test]
    fn numbers_may_differ_by_the_threshold_and_nothing_else_may() {
        assert_eq!(
            within("[1.25, 2, Infinity]", "[\r\n 1.0,\r\n 2.0, Infinity]", Some(0.25)),
            Some(0.25)
        );
        for output in
            ["[1.3, 2]", "[1]", "[1, 2, 3]", "[NaN, 2]", "[-nan, 2]", "[inf, 2]", "[null, 2]"]
        {
            assert_eq!(within(output, "[1, 2]", Some(0.25)), None, "{output}");
        }
        assert_eq!(within("[NaN]", "[NaN]", Some(1.0)), None);
        assert_eq!((within("1.0", "1", None), within("1", "1", None)), (None, Some(0.0)));
        assert!(forbid_nan(b"1 -nan").is_err() && forbid_nan(b"banana 1").is_ok());
    }
}
