//! Compares an output with its reference.

use anyhow::{Result, bail, ensure};

use crate::frontend::ck::program::THRESHOLD;
use crate::input::encoding;
use crate::sweep::{Cause, Weakness};

/// Splits plain text or JSON, in any encoding that extends ASCII, into words without the punctuation.
fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    text.split(|byte| byte.is_ascii_whitespace() || b",;:=[]{}()\"".contains(byte))
        .filter(|word| !word.is_empty())
}

/// Binary data has control characters that no text uses. Its bytes must not be taken for words.
fn is_text(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte >= 7)
}

fn number(word: &[u8]) -> Option<f64> {
    str::from_utf8(word).ok()?.parse().ok()
}

/// Fails if the output holds a NaN, since no tolerance can accept one.
pub fn forbid_nan(output: &[u8]) -> Result<()> {
    match words(output)
        .position(|word| number(word).is_some_and(f64::is_nan))
        .filter(|_| is_text(output))
    {
        Some(index) => bail!("item {index} is NaN"),
        None => Ok(()),
    }
}

/// Compares an output with its reference, and returns the largest difference. With a `threshold`,
/// the numbers in a text may differ by that much. Otherwise the bytes must be equal. A NaN fails
/// too, though [`forbid_nan`] gives a clearer message.
pub fn compare(output: &[u8], reference: &[u8], threshold: Option<f64>) -> Result<f64> {
    let Some(threshold) = threshold.filter(|_| is_text(output) && is_text(reference)) else {
        let same = output.iter().zip(reference).take_while(|(got, wanted)| got == wanted).count();
        let line = output[..same].split(|&byte| byte == b'\n').count();
        ensure!(output == reference, "it differs from byte {same} on, in line {line}");
        return Ok(0.0);
    };
    let (count, expected) = (words(output).count(), words(reference).count());
    ensure!(count == expected, "it has {count} items, and the reference has {expected}");
    let (mut worst, mut wrong) = (0.0_f64, Vec::new());
    for (index, (got, wanted)) in words(output).zip(words(reference)).enumerate() {
        let difference = match (number(got), number(wanted)) {
            (Some(got), Some(wanted)) if got != wanted => (got - wanted).abs(),
            (Some(_), Some(_)) => 0.0,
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
            "{} of {count} items differ by more than {threshold}; item {index} is {}, and should be {}",
            wrong.len(),
            encoding::decode(got),
            encoding::decode(wanted)
        ),
        None => Ok(worst),
    }
}

/// Why a comparison with this reference proves little, if it does.
pub fn weakness(name: &str, reference: &[u8], threshold: Option<f64>) -> Option<Weakness> {
    let numbers =
        Vec::from_iter(words(reference).filter_map(number).filter(|_| is_text(reference)));
    let all = |test: &dyn Fn(f64) -> bool| !numbers.is_empty() && numbers.iter().copied().all(test);
    // Words may be the answer, and a zero beside them a count of errors.
    let has_only_numbers = numbers.len() == words(reference).count();
    let (reason, cause) = if words(reference).next().is_none() {
        (format!("there is nothing in {name}"), Cause::Answer)
    } else if all(&|number| !number.is_finite()) {
        (format!("the right {name} has no finite number"), Cause::Answer)
    } else if reference.iter().all(|byte| *byte == 0)
        || (has_only_numbers && all(&|number| number == 0.0))
    {
        (format!("zeros would pass for {name}, since that is the right answer"), Cause::Answer)
    } else if threshold.is_some_and(|most| all(&|number| number.abs() <= most))
        && !all(&|number| number == 0.0)
    {
        (format!("zeros would pass for {name}; give a smaller {THRESHOLD}"), Cause::Tolerance)
    } else {
        return None;
    };
    Some(Weakness::new(name, reason, cause))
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

    #[test]
    fn text_in_latin_1_keeps_its_tolerance_and_binary_data_has_none() {
        assert_eq!(compare(b"1.25 \xb5s", b"1.0 \xb5s", Some(0.5)).ok(), Some(0.25));
        assert!(compare(b"2.0 \xb5s", b"1.0 \xb5s", Some(0.5)).is_err());
        assert!(compare(b"1.0 \xb0s", b"1.0 \xb5s", Some(0.5)).is_err());
        assert!(forbid_nan(b"nan \xb5s").is_err());
        // The integers 9 and 10 are a tab and a line end.
        assert!(compare(&9_u32.to_le_bytes(), &10_u32.to_le_bytes(), Some(0.5)).is_err());
    }
}
