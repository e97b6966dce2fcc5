//! Reads the compiler options of a manifest or a T1 file.

use std::path::PathBuf;

use anyhow::Result;
use graphrun_kernels::{Language, reads_files, split_options, unquote};

use crate::input::Place;

/// Splits compiler options into words, and moves the folders of `-I` to `include`, since graphrun
/// resolves every include itself. Without `include`, `-I` is an error.
pub fn compiler_options(
    options: &[String],
    language: Language,
    place: &Place,
    mut include: Option<&mut Vec<PathBuf>>,
) -> Result<Vec<String>> {
    let split = match language {
        Language::OpenCl => split_options,
        Language::Cuda => split_for_nvrtc,
    };
    let mut words = options.iter().flat_map(|option| split(option));
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        match (unquote(&word).strip_prefix("-I"), &mut include) {
            (Some(""), Some(include)) => {
                let folder =
                    words.next().ok_or_else(|| place.error("`-I` needs a folder after it"));
                include.push(unquote(&folder?).into());
            }
            (Some(folder), Some(include)) => include.push(folder.into()),
            (None, _) if !reads_files(&word) => kept.push(word),
            _ => {
                return Err(place.error(format!(
                    "with `{word}` here, a header's edit would go unnoticed; name the folder in \
                     `include`, and #include the file"
                )));
            }
        }
    }
    Ok(kept)
}

/// Splits one entry of the options for NVRTC, which takes each word exactly as it comes. So unlike an
/// OpenCL driver, it would neither remove the quotes around spaces nor join a value that has none.
fn split_for_nvrtc(entry: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    let is_define = |word: &str| word.starts_with("-D") || word.starts_with("--define-macro");
    let mut has_open_value = false;
    for written in split_options(entry) {
        let word = unquote(&written);
        if let Some(last) = words.last_mut().filter(|_| has_open_value && !is_option(&word)) {
            *last = format!("{last} {written}");
            continue;
        }
        // A word without a dash is an operand, as of `-D`.
        let is_macro = is_define(&word) || !word.starts_with('-');
        has_open_value = is_macro && word.contains('=');
        // Quotes that hold no spaces together can only be meant for the compiler.
        let is_string = written.split_once('=').is_some_and(|(name, value)| {
            !name.contains(['"', '\''])
                && value.starts_with('"')
                && !value.contains(char::is_whitespace)
        });
        words.push(if is_macro && is_string { written } else { word });
    }
    words.into_iter().map(quote).collect()
}

/// Tells an option from a minus sign or a negative number in a macro's value.
fn is_option(word: &str) -> bool {
    word.starts_with('-') && word.trim_start_matches('-').starts_with(char::is_alphabetic)
}

/// Spells a word so that [`unquote`] gives it back.
fn quote(word: String) -> String {
    if unquote(&word) == word && !word.contains(char::is_whitespace) {
        return word;
    }
    let escaped = |c: char| {
        (c.is_whitespace() || "\"'\\#".contains(c)).then_some('\\').into_iter().chain([c])
    };
    word.chars().flat_map(escaped).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nvrtc_gets_each_define_whole() {
        let cases: [(&str, &[&str]); 9] = [
            ("-Xptxas -O3 -DN=4", &["-Xptxas", "-O3", "-DN=4"]),
            (r#"-DT="unsigned int" -w"#, &["-DT=unsigned int", "-w"]),
            ("-DT=unsigned int -w", &["-DT=unsigned int", "-w"]),
            ("-D N=(M - 1) * -2", &["-D", "N=(M - 1) * -2"]),
            (r#"-DS="text""#, &[r#"-DS="text""#]),
            (r#"-DS=\"text\""#, &[r#"-DS="text""#]),
            (r#"-DS='"two words"'"#, &[r#"-DS="two words""#]),
            ("-DC='c'", &["-DC='c'"]),
            (r#"-Xptxas="-O3""#, &["-Xptxas=-O3"]),
        ];
        for (entry, expected) in cases {
            let words = Vec::from_iter(split_for_nvrtc(entry).iter().map(|word| unquote(word)));
            assert_eq!(words, expected, "{entry}");
        }
    }
}
