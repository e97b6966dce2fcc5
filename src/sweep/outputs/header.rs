//! `best.h`: the defines that build each problem's winner.

use std::fmt::Write;

use crate::input::describe;
use crate::results::Results;
use crate::results::provenance::RecordedWinner;

pub fn defines(results: &Results, winners: &[RecordedWinner]) -> String {
    let mut text =
        comment(&format!("Tuned by graphrun for {} on {}.", results.target, results.device.name))
            + "\n";
    let several = winners.len() > 1;
    if several {
        text += "/* Define GRAPHRUN_PROBLEM as the number of a problem below. */\n";
    }
    for (number, winner) in winners.iter().enumerate() {
        if several {
            let directive = if number == 0 { "if" } else { "elif" };
            let _ = writeln!(
                text,
                "#{directive} GRAPHRUN_PROBLEM == {number} {}",
                comment(&describe(&winner.problem))
            );
        }
        for (name, value) in &winner.defines {
            let _ = writeln!(text, "#define {name} {}", value.replace(['\n', '\r'], " "));
        }
    }
    if several {
        text += "#else\n#error \"GRAPHRUN_PROBLEM names no problem\"\n#endif\n";
    }
    text
}

fn comment(text: &str) -> String {
    format!(
        "/* {} */",
        text.replace(char::is_control, " ").replace("*/", "* /").replace("/*", "/ *")
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn text_cannot_leave_its_comment() {
        assert_eq!(super::comment("a*/\n#b"), "/* a* / #b */");
    }
}
