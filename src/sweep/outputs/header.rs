//! `best.h`: the macros that build each problem's winner.

use std::fmt::Write;

use graphrun_kernels::ShippedWinner;
use indexmap::{IndexMap, IndexSet};

use crate::input::describe;
use crate::results::Results;
use crate::results::c_text::remark;
use crate::results::provenance::RecordedWinner;

pub fn defines(
    results: &Results,
    winners: &[RecordedWinner],
    launched: &[ShippedWinner],
) -> String {
    let section = |(winner, launched): (&RecordedWinner, &ShippedWinner)| {
        let title = format!(
            "{} {}",
            winner.sweep.as_deref().unwrap_or_default(),
            describe(&winner.problem)
        );
        (
            title.trim().into(),
            if launched.launches.is_empty() { lines(&winner.defines) } else { programs(launched) },
        )
    };
    let title =
        remark(&format!("Tuned by graphrun for {} on {}.", results.target, results.device.name));
    format!(
        "/* {title} */\n{}",
        one_of("PROBLEM", winners.iter().zip(launched).map(section).collect())
    )
}

/// Launches may have defines of their own, and are then compiled apart.
fn programs(winner: &ShippedWinner) -> String {
    let mut kernels = IndexMap::<_, IndexSet<_>>::new();
    for launch in &winner.launches {
        kernels.entry(lines(&launch.macros())).or_default().insert(&*launch.entry);
    }
    one_of(
        "PROGRAM",
        kernels.into_iter().map(|(text, names)| (Vec::from_iter(names).join(", "), text)).collect(),
    )
}

fn lines(macros: &IndexMap<String, String>) -> String {
    macros
        .iter()
        .map(|(name, text)| format!("#define {name} {}\n", text.replace(['\n', '\r'], " ")))
        .collect()
}

/// Takes titles and texts. Of several, the user must choose one by a macro.
fn one_of(what: &str, sections: Vec<(String, String)>) -> String {
    if let [(_, text)] = &sections[..] {
        return text.clone();
    }
    let (name, what) = (format!("GRAPHRUN_{what}"), what.to_lowercase());
    let mut all = format!(
        "#if !defined({name})\n#error \"Define {name} as the number of a {what} in best.h\"\n"
    );
    for (number, (title, text)) in sections.iter().enumerate() {
        let _ = write!(all, "#elif {name} == {number} /* {} */\n{text}", remark(title));
    }
    all + &format!("#else\n#error \"{name} names no {what}\"\n#endif\n")
}
