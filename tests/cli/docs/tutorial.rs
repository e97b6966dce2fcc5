//! Follows the tutorial from top to bottom, and compares the output on the page with the real output.
//!
//! A block's opening fence says what the reader does with it. After the language comes `save FILE`,
//! `append FILE` or, for a diff, `edit FILE`. A `console` block holds commands and their output.

use regex::Regex;

use super::examples::shell_line;
use super::{Block, Page};
use crate::support::fixture::{CHECKOUT, Project, unwrapped};

pub const PAGE: &str = "docs/tutorial.md";

/// The parts of the output that depend on the driver or on times, each with its replacement.
const MAY_DIFFER: [(&str, &str); 10] = [
    // The ranges of `ship` depend on what its trials cost, but an odd size is always refused.
    (r"(?s)on [^\n]* from 1 problem.*refused: n=359.*matmul.h: [^\n]*", "SHIPPED"),
    (r"matmul on .*", "matmul on DEVICE"),
    (r"[\d.]+ ms \[.*\] [\d.]+ GFLOP/s|in [\d.]+ s", "TIME"),
    (r"worst error [\d.e-]+\)", "worst error ERROR)"),
    (r"winner: ROWS=[14] COLUMNS=[48]( \(tied with .*\))?", "WINNER"),
    (r"#define (ROWS [14]|COLUMNS [48])\n", "WINNER\n"),
    // The finalists add nodes, so only the number of builds and a total of 0 are certain.
    (r"[1-9]\d* nodes? ran(.*)\n (\d+ build)?.*", "some nodes ran$1 ($2)"),
    (r"\d+ cached", "some cached"),
    (r"(?m)^(matmul n=360) .* (faster|slower|unchanged|unsure)(; .*)?\n(† .*\n)?", "$1 VERDICT\n"),
    (r"(no|1) regression in 1 problem: 1 (faster|slower|unchanged|unsure)", "VERDICT"),
];

#[test]
fn the_tutorial_shows_the_real_output() {
    let mut project = Project::new(&[]);
    project.env.insert("PYTHONPATH".into(), format!("{CHECKOUT}/python"));
    project.env.insert("PYTHONDONTWRITEBYTECODE".into(), "1".into());
    for block in Page::read(PAGE).blocks {
        let text = &block.text;
        match block.info.split(' ').collect::<Vec<_>>()[..] {
            [_, "save", file] => project.write(file, text),
            [_, "append", file] => project.write(file, project.read(file) + text),
            ["diff", "edit", file] => project.edit(file, &without(text, "+"), &without(text, "-")),
            ["console"] => run_commands(&project, &block),
            _ => panic!("{PAGE}:{}: the fence does not say what to do with the block", block.line),
        }
    }
    assert_eq!(project.statuses("matmul"), ["ok"; 4]);
    assert_eq!(
        project.read("results/matmul/results.json"),
        project.read("main/matmul/results.json")
    );
}

/// One side of a diff: the text without the lines that have this mark.
fn without(diff: &str, mark: &str) -> String {
    diff.split_inclusive('\n')
        .filter(|line| !line.starts_with(mark))
        .map(|line| &line[1..])
        .collect()
}

fn run_commands(project: &Project, block: &Block) {
    let mut real = String::new();
    for command in block.text.lines().filter_map(|line| line.strip_prefix("$ ")) {
        let outcome = shell_line(project, command);
        // Times decide the verdict of `compare`, but its exit status must agree with the verdict.
        let status = i32::from(outcome.stdout.contains("1 regression"));
        real += &format!("$ {command}\n{}", outcome.exits(status).stdout);
    }
    let (shown, line) = (&block.text, block.line);
    assert!(masked(&real) == masked(shown), "{PAGE}:{line} shows\n{shown}\nand not\n{real}");
}

fn masked(output: &str) -> String {
    MAY_DIFFER.iter().fold(unwrapped(output), |text, (pattern, replacement)| {
        Regex::new(pattern).unwrap().replace_all(&text, *replacement).into_owned()
    })
}
