//! A run as JUnit XML: a suite for each target, with a case for making it and one for each winner.

use std::io::{self, Write};

use anyhow::Result;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use crate::input::{Exit, describe, problem_name};
use crate::make::{RunSummary, TargetStatus, TargetSummary};
use crate::results::{Best, Results, Trial, figure, indented};

struct TestSuite {
    name: String,
    cases: Vec<TestCase>,
}

struct TestCase {
    name: String,
    /// Unless the case passed, the XML element that says so (`failure`, `error` or `skipped`) and
    /// its message.
    not_passed: Option<(&'static str, String)>,
    seconds: f64,
    output: String,
}

/// Writes the outcome of a run. A run that could not start is written as one error, so that CI does
/// not take an earlier file for its result.
pub fn write(out: &mut dyn Write, run: &Result<RunSummary>) -> Result<()> {
    let suites = match run {
        Ok(summary) => summary.targets.iter().map(suite).collect(),
        Err(error) => {
            let cases = vec![TestCase::of_making(Some(("error", format!("{error:#}"))), "")];
            vec![TestSuite { name: "graphrun".into(), cases }]
        }
    };
    Ok(out.write_all(&document(&suites)?)?)
}

fn suite(TargetSummary { name, status, summary, failed_trials, .. }: &TargetSummary) -> TestSuite {
    let not_passed = match status {
        TargetStatus::UpToDate | TargetStatus::Made => None,
        TargetStatus::Failed { message, exit: Exit::Refused } => Some(("error", message.clone())),
        TargetStatus::Failed { message, .. } => Some(("failure", message.clone())),
        other => Some(("skipped", format!("results/{name} {}", other.in_words()))),
    };
    let results = not_passed.is_none().then(|| Results::published(name)).flatten();
    let output = summary.clone() + &failed_trials.iter().map(whole_trial).collect::<String>();
    let mut cases = vec![TestCase::of_making(not_passed, &output)];
    cases.extend(results.iter().flat_map(|results| &results.best).map(TestCase::of_winner));
    TestSuite { name: name.clone(), cases }
}

/// A line that says how a trial ended, followed by its whole log.
fn whole_trial(Trial { sweep, problem, params, status, log, printed, .. }: &Trial) -> String {
    let names = [problem_name(sweep.as_deref(), problem), describe(params)];
    let headline = format!("{status}: {}", names.join(" ").trim());
    let parts = [headline, indented("  ", log), indented("  ", printed)];
    parts.into_iter().filter(|part| !part.is_empty()).map(|part| part + "\n").collect()
}

impl TestCase {
    fn of_making(not_passed: Option<(&'static str, String)>, summary: &str) -> Self {
        Self { name: "make".into(), not_passed, seconds: 0.0, output: summary.into() }
    }

    fn of_winner(best: &Best) -> Self {
        let Best { sweep, problem, winner, audit, .. } = best;
        let name = format!("validate {}", problem_name(sweep.as_deref(), problem));
        let [time, low, high] =
            [winner.time_ms, winner.interval_ms[0], winner.interval_ms[1]].map(figure);
        let headline = format!("{time} ms [{low}, {high}] {}", describe(&winner.params));
        let lines = [headline, best.verdict()].into_iter().chain(audit.doubts());
        Self {
            name: Vec::from_iter(name.split_whitespace()).join(" "),
            not_passed: (!best.is_beyond_doubt()).then(|| ("skipped", best.verdict())),
            seconds: winner.time_ms / 1e3,
            output: Vec::from_iter(lines).join("\n"),
        }
    }

    fn write(&self, xml: &mut Writer<Vec<u8>>, suite: &str) -> io::Result<()> {
        let (name, time) = (xml_text(&self.name), format!("{:.9}", self.seconds));
        let attributes = [("classname", suite), ("name", &name), ("time", &time)];
        xml.create_element("testcase").with_attributes(attributes).write_inner_content(|xml| {
            if let Some((element, message)) = &self.not_passed {
                let message = xml_text(message);
                xml.create_element(*element)
                    .with_attribute(("message", message.lines().next().unwrap_or_default()))
                    .write_text_content(BytesText::new(&message))?;
            }
            if !self.output.is_empty() {
                let output = xml_text(self.output.trim_end());
                xml.create_element("system-out").write_text_content(BytesText::new(&output))?;
            }
            Ok(())
        })?;
        Ok(())
    }
}

fn counts(suites: &[TestSuite]) -> [(&'static str, String); 4] {
    let cases = || suites.iter().flat_map(|suite| &suite.cases);
    let count = |wanted| {
        cases()
            .filter(|case| case.not_passed.as_ref().is_some_and(|(element, _)| *element == wanted))
            .count()
    };
    [
        ("tests", cases().count()),
        ("failures", count("failure")),
        ("errors", count("error")),
        ("skipped", count("skipped")),
    ]
    .map(|(name, count)| (name, count.to_string()))
}

fn document(suites: &[TestSuite]) -> io::Result<Vec<u8>> {
    fn group(
        xml: &mut Writer<Vec<u8>>,
        (element, name): (&str, &str),
        suites: &[TestSuite],
        content: impl FnOnce(&mut Writer<Vec<u8>>) -> io::Result<()>,
    ) -> io::Result<()> {
        let counts = counts(suites);
        let counts = counts.iter().map(|(name, count)| (*name, count.as_str()));
        let start = xml.create_element(element).with_attribute(("name", name));
        start.with_attributes(counts).write_inner_content(content).map(drop)
    }
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    group(&mut xml, ("testsuites", "graphrun"), suites, |xml| {
        suites.iter().try_for_each(|suite| {
            let name = xml_text(&suite.name);
            group(xml, ("testsuite", &name), std::slice::from_ref(suite), |xml| {
                suite.cases.iter().try_for_each(|case| case.write(xml, &name))
            })
        })
    })?;
    Ok([xml.into_inner(), b"\n".into()].concat())
}

/// Replaces the characters that XML 1.0 cannot hold, such as the escapes in a coloured log.
fn xml_text(text: &str) -> String {
    let illegal = |c| matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}');
    text.replace(illegal, "\u{fffd}")
}
