//! Writes the measurements in Tensile's own formats: a CSV and a list of solutions for each size
//! group, and a table of winners for each problem type.

use std::collections::{BTreeMap, HashMap};

use graphrun_kernels::library::Contraction;
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value as Json, json};

use super::config::{Config, Group, Logic};
use super::globals::{Globals, VERSION};
use super::{problem, sizes, solution};
use crate::input::{Values, describe};
use crate::results::statistics::median;
use crate::results::{Results, Trial};

/// The CSV's value for a solution that failed, was skipped or was not tried.
const NO_RESULT: &str = "-1";

/// Returns the text of each file, by its path.
pub fn files(config: &Config, results: &Results) -> BTreeMap<String, String> {
    let Config { globals, groups, logic } = config;
    let mut sweeps: HashMap<_, Vec<_>> = HashMap::new();
    for trial in &results.trials {
        sweeps.entry(trial.sweep.as_deref()).or_default().push(trial);
    }
    let mut files = BTreeMap::new();
    let mut types: IndexMap<_, Vec<_>> = IndexMap::new();
    for group in groups {
        let trials = sweeps.remove(&Some(&group.name)).unwrap_or_default();
        let table = Table::new(group, globals, &trials);
        let mark = if globals.export_winner { "_CSVWinner" } else { "" };
        let stem = format!("2_BenchmarkData/{}{mark}", group.name);
        files.insert(format!("{stem}.csv"), table.csv(globals));
        files.insert(format!("{stem}.yaml"), table.contents());
        types.entry(&group.kind.name).or_default().push(table);
    }
    if let Some(logic) = logic {
        for (name, tables) in types {
            let path = format!("3_LibraryLogic/{}_{name}.yaml", logic.schedule);
            files.insert(path, winner_table(logic, &tables, results.checked));
        }
    }
    files
}

/// A group's trials, with a row for each problem and a column for each solution that was tried.
struct Table<'a> {
    group: &'a Group,
    solutions: Vec<&'a Values>,
    problems: Vec<Contraction>,
    /// The trials, keyed by the problem's description and then by the solution's column.
    trials: HashMap<String, BTreeMap<usize, &'a Trial>>,
}

impl<'a> Table<'a> {
    fn new(group: &'a Group, globals: &Globals, all: &[&'a Trial]) -> Self {
        let mut solutions = IndexMap::new();
        let mut trials: HashMap<_, BTreeMap<_, _>> = HashMap::new();
        for &trial in all.iter().filter(|trial| solution::exists(&trial.params)) {
            let (column, _) = solutions.insert_full(describe(&trial.params), &trial.params);
            trials.entry(describe(&trial.problem)).or_default().insert(column, trial);
        }
        let problems = group.sizes.problems(&group.kind, globals);
        Self { group, solutions: solutions.into_values().collect(), problems, trials }
    }

    /// The time in milliseconds of each column that was timed. The samples are divided into `count`
    /// equal parts, and the time is the best median among the given `parts`.
    fn times(&self, product: &Contraction, parts: &[usize], count: usize) -> BTreeMap<usize, f64> {
        let problem = describe(&problem::values(product, &self.group.kind));
        let trials = self.trials.get(&problem).into_iter().flatten();
        let time = |samples: &[f64]| {
            let of =
                |&part: &usize| median(samples.chunks((samples.len() / count).max(1)).nth(part)?);
            parts.iter().filter_map(of).min_by(f64::total_cmp)
        };
        trials.filter_map(|(&column, trial)| Some((column, time(&trial.samples_ms)?))).collect()
    }

    fn name(&self, column: usize) -> String {
        solution::name(self.group, self.solutions[column])
    }

    fn csv(&self, globals: &Globals) -> String {
        let kind = &self.group.kind;
        let sizes = Vec::from_iter(('I'..).take(kind.rank()).map(|letter| format!("Size{letter}")));
        let mut header = vec!["GFlops"];
        header.extend(sizes.iter().map(String::as_str));
        header.extend(["LDD", "LDC", "LDA", "LDB", "WinnerFreq"]);
        if globals.export_winner {
            header.extend(["WinnerGFlops", "WinnerTimeUS", "WinnerIdx", "WinnerName"]);
        }
        header.extend(["TotalFlops", "WinnerPower", "WinnerTemperature"]);
        let columns = || 0..self.solutions.len();
        let header = header.into_iter().map(String::from).chain(columns().map(|at| self.name(at)));
        let mut text = Vec::from_iter(header).join(", ") + "\n";
        let all = Vec::from_iter(0..globals.benchmarks);
        for parts in all.chunks(if globals.merge_rows { all.len() } else { 1 }) {
            for (index, product) in self.problems.iter().enumerate() {
                let times = self.times(product, parts, all.len());
                let mut row = vec![index.to_string()];
                row.extend(
                    product
                        .sizes
                        .iter()
                        .chain(&sizes::leading_dimensions(product))
                        .map(usize::to_string),
                );
                // Tensile gets frequency, power and temperature from AMD's hardware monitor, and
                // writes 0 without one.
                row.push("0".into());
                if globals.export_winner {
                    row.extend(fastest(&times).map_or(
                        [NO_RESULT; 4].map(String::from),
                        |(at, ms)| {
                            [
                                speed(product, ms),
                                format!("{:.3}", ms * 1e3),
                                at.to_string(),
                                self.name(at),
                            ]
                        },
                    ));
                }
                row.extend([format!("{:.0}", problem::flops(product)), "0".into(), "0".into()]);
                let cell = |at| times.get(&at).map_or(NO_RESULT.into(), |&ms| speed(product, ms));
                row.extend(columns().map(cell));
                text += &(row.join(", ") + "\n");
            }
        }
        text
    }

    /// The YAML file beside the CSV, which lists the sizes of its rows and the solutions of its
    /// columns.
    fn contents(&self) -> String {
        let exact = |product| json!({ "Exact": sizes::tuple(product, &self.group.kind) });
        let sizes = nested(self.problems.iter().map(exact));
        let solutions =
            (0..self.solutions.len()).map(|at| format!("- {}\n", self.solution(at, at)));
        format!("- {}\n- ProblemSizes:{sizes}\n{}", version(), String::from_iter(solutions))
    }

    fn solution(&self, column: usize, index: usize) -> Json {
        let mut solution = json!(self.solutions[column]);
        solution["ProblemType"] = self.group.kind.to_json();
        solution["SolutionIndex"] = index.into();
        solution["SolutionNameMin"] = self.name(column).into();
        solution
    }
}

/// The column with the least time, and that time. Among equal times, the first column wins.
fn fastest(times: &BTreeMap<usize, f64>) -> Option<(usize, f64)> {
    times.iter().map(|(&column, &ms)| (column, ms)).min_by(|a, b| a.1.total_cmp(&b.1))
}

/// Formats a speed in GFLOP/s. It avoids an exponent, which YAML 1.1 would read as text.
fn speed(product: &Contraction, time_ms: f64) -> String {
    format!("{:.6}", problem::flops(product) * 1e-6 / time_ms)
}

/// The logic file of one problem type, which names the winner for each size among all the type's
/// groups.
fn winner_table(logic: &Logic, tables: &[Table], checked: bool) -> String {
    let kind = &tables[0].group.kind;
    let mut winners = IndexMap::new();
    for (number, table) in tables.iter().enumerate() {
        for product in &table.problems {
            let Some((column, ms)) = fastest(&table.times(product, &[0], 1)) else { continue };
            let found = (ms, (number, column), product);
            let best = winners.entry(sizes::tuple(product, kind)).or_insert(found);
            if ms < best.0 {
                *best = found;
            }
        }
    }
    let mut used = IndexSet::new();
    let entries = nested(winners.iter().map(|(sizes, &(ms, solution, product))| {
        format!("[{sizes:?}, [{}, {}]]", used.insert_full(solution).0, speed(product, ms))
    }));
    let solutions = used.iter().enumerate();
    let solutions = nested(solutions.map(|(index, &(of, at))| tables[of].solution(at, index)));
    let order = format!("{:?}", Vec::from_iter((2..kind.rank()).chain([0, 1])));
    let caveat =
        if checked { "" } else { "# The answers of these solutions were not validated.\n" };
    format!(
        "{caveat}- {}\n- {}\n- {}\n- {}\n- {}\n-{solutions}\n- {order}\n-{entries}\n\
         - null\n- null\n- DeviceEfficiency\n",
        version(),
        json!(logic.schedule),
        logic.architecture,
        logic.devices,
        kind.to_json(),
    )
}

fn version() -> Json {
    json!({ "MinimumRequiredVersion": VERSION.map(|part| part.to_string()).join(".") })
}

/// Formats a nested YAML list with one item on each line. The items may be JSON, which is valid
/// YAML.
fn nested(items: impl Iterator<Item = impl std::fmt::Display>) -> String {
    let lines: String = items.map(|item| format!("\n  - {item}")).collect();
    if lines.is_empty() { " []".into() } else { lines }
}
