// One target's page.
"use strict";

/** Turns a kernel target's compact rows into objects, and lists the measures: the time and each metric. */
function expand({ params, metrics, logs, ...kernel }) {
  const labelled = (values) => describe(params.map((name, index) => [name, values[index]]));
  const distinguishing = problemColumns(kernel.problems, (problem) => problem);
  const problems = kernel.problems.map((problem) => {
    const caveats = [problem.best?.few_samples && " (under 95%: too few samples)", problem.best?.host_clock && " by the host's clock"].filter(Boolean).join("");
    const finalists = (problem.best?.finalists ?? []).map(([values, time, interval]) => ({ params: values, time, interval, caveats }));
    const label = describe(distinguishing.map(({ name, value }) => [name, value(problem)]));
    return { ...problem, label, finalists, trials: [], winner: problem.best && { ...finalists[0], metrics: problem.best.metrics } };
  });
  const trials = kernel.trials.map(([at, status, time, samples, log, values, figures], index) => {
    const trial = { number: index + 1, problem: problems[at], status, time, samples, log: logs[log], params: values, metrics: figures };
    trial.label = () => labelled(values) || "the kernel";
    problems[at].trials.push(trial);
    return trial;
  });
  const time = { name: "time_ms", value: (trial) => trial.time, interval: (winner) => winner.interval };
  const measures = [time, ...metrics.map((name, index) => ({ name, value: (trial) => trial.metrics[index] }))];
  const sign = kernel.objective.goal === "max" ? -1 : 1;
  const objective = { ...(measures.find(({ name }) => name === kernel.objective.name) ?? time), order: (a, b) => sign * (a - b) };
  return { device: kernel.device, params, problems, trials, measures, objective };
}

const titled = (title, { label }) => [title, label && span("faint", ` on ${label}`)];
const hasFailed = (trial) => !["ok", "skipped"].includes(trial.status);
const statusBadge = (trial) => span(hasFailed(trial) ? "bad" : trial.status === "ok" ? "good" : "faint", trial.status);
const measureColumn = ({ name, value }, of = (row) => row) => ({ name, value: (row) => of(row) && value(of(row)), show: (row) => figure(of(row) && value(of(row))) });
const intervalColumn = (of) => ({ name: "95% interval", kind: "number", value: (row) => of(row)?.interval[0], show: (row) => span("faint", of(row) && of(row).interval.map(figure).join(" – ") + of(row).caveats) });

/** Whether a column is a matrix's leading dimension, which adds no work and usually equals one of the sizes. */
const isLeadingDimension = ({ name }) => /^ld[a-d]$/i.test(name);

/** Returns the columns whose values differ between problems. */
function problemColumns(problems, of) {
  const names = [...new Set(problems.flatMap((problem) => Object.keys(problem.values)))];
  const columns = [{ name: "sweep", value: (problem) => problem.sweep }, ...names.map((name) => ({ name, value: (problem) => problem.values[name] }))];
  const sizes = columns.filter((column) => !isLeadingDimension(column));
  const follows = (column) => isLeadingDimension(column) && sizes.some((size) => problems.every((problem) => size.value(problem) === column.value(problem)));
  return columns.filter((column) => varies(problems, column.value) && !follows(column)).map(({ name, value }) => ({ name, value: (row) => value(of(row)) }));
}

/** The names of the tables' own columns. A parameter with such a name gets a prefix. */
const OWN_COLUMNS = ["status", "time_ms", "samples", "log", "answer", "ties", "sweep"];

/** Returns a column for each parameter that has more than one value. */
function paramColumns({ params, trials }, of) {
  const tuned = params.map((name, index) => [name, index]).filter(([, index]) => varies(trials, (trial) => trial.params[index]));
  return tuned.map(([name, index]) => ({ name: OWN_COLUMNS.includes(name) ? `params.${name}` : name, value: (row) => of(row)?.params[index] }));
}

function winnersSection(kernel, choose) {
  const { problems, measures: [time, ...metrics] } = kernel;
  const winner = (problem) => problem.winner;
  const check = ({ best }) => (!best ? "no winner" : best.checked ? "validated" : "unchecked");
  const params = paramColumns(kernel, winner);
  const columns = [
    ...problemColumns(problems, (problem) => problem),
    measureColumn(time, winner),
    intervalColumn(winner),
    ...metrics.map((metric) => measureColumn(metric, winner)),
    { name: "answer", value: check, show: (problem) => span(problem.best?.checked ? "good" : "warn", check(problem)) },
    ...params,
    ...(params.length ? [{ name: "ties", value: (problem) => problem.best?.ties }] : []),
  ];
  const lines = new Map();
  let chosen;
  const mark = (problem) => {
    chosen = problem;
    lines.forEach((line, own) => line.classList.toggle("chosen", own === chosen));
  };
  const decorate = choose && ((line, problem) => {
    lines.set(problem, line);
    line.className = problem === chosen ? "choice chosen" : "choice";
    line.addEventListener("click", () => choose(problem));
  });
  const named = (problem) => ({ sweep: problem?.sweep, ...problem?.values });
  const shared = describe(Object.entries(named(problems[0])).filter(([name]) => !varies(problems, (problem) => named(problem)[name])));
  const fixed = describe(kernel.params.map((name, index) => [name, kernel.trials[0].params[index]]).filter(([name]) => !params.some((column) => [name, `params.${name}`].includes(column.name))));
  const note = [(shared || fixed) && `Throughout: ${`${shared} ${fixed}`.trim()}.`, params.length && "Ties are the other variants that the timings cannot tell from the winner."].filter(Boolean).join(" ");
  return [section("winners", problems.length === 1 ? "Winner" : "Winners", { note }, table(columns, problems, { decorate })), mark];
}

function speedSection({ problems, measures }) {
  const won = problems.filter((problem) => problem.winner);
  const sizes = problemColumns(won, (problem) => problem).filter(({ value }) => won.every((problem) => typeof (value(problem) ?? 0) === "number"));
  if (!sizes.length) return null;
  const factors = sizes.filter((column) => !isLeadingDimension(column));
  if (factors.length > 1) {
    const value = (problem) => factors.reduce((product, factor) => product * (factor.value(problem) ?? 1), 1);
    sizes.unshift({ name: factors.map(({ name }) => name).join(" × "), value });
  }
  const speeds = [...measures.slice(1), measures[0]];
  const [picked, box] = [[0, 0], element("div")];
  const draw = () => box.replaceChildren(speedPlot(won, sizes[picked[1]], speeds[picked[0]]));
  const controls = [speeds, sizes].map((options, which) => options.length > 1 &&
    chooser(which ? "Size" : "Speed", options.map(({ name }) => name), (index) => { picked[which] = index; draw(); }));
  draw();
  return section("speed", "Speed against size", { controls }, box);
}

function effectsSection({ params, objective }, problem) {
  const effects = params.map((name, index) => {
    const groups = scoresByValue(problem.trials, index, objective);
    const bests = groups.map(([, scores]) => scores[0]).sort((a, b) => a - b);
    return { name, groups, ratio: bests[0] > 0 ? bests.at(-1) / bests[0] : null };
  }).filter(({ groups }) => groups.length > 1).sort((a, b) => b.ratio - a.ratio);
  const multiples = effects.map(({ name, groups, ratio }) =>
    element("div", {}, element("h3", {}, name, ratio && span("faint", ` ${ratio.toFixed(2)}×`)), effectPlot(name, groups, objective)));
  const note = "For each value: the best trial as a dot, and the median and middle half of its trials. The factor is between the best and worst dot.";
  return effects.length > 0 && section("effects", titled("The effect of each parameter", problem), { note }, element("div", { class: "multiples" }, multiples));
}

function finalistsSection(kernel, problem) {
  const { finalists } = problem;
  const columns = [measureColumn(kernel.measures[0]), intervalColumn((row) => row), ...paramColumns(kernel, (row) => row)];
  const note = "The best trials, timed again in turns. The first is the winner.";
  return finalists.length > 1 && section("finalists", titled("Finalists", problem), { note }, table(columns, finalists, { pageSize: 5 }));
}

function logCell(log) {
  const lines = log.split("\n");
  const firstError = (lines.find((line) => line.includes("error")) ?? lines[0]).slice(0, 160);
  return log === firstError ? log : element("details", {}, element("summary", {}, firstError), element("pre", {}, log));
}

function trialsSection(kernel) {
  const { problems, trials, measures } = kernel;
  const params = paramColumns(kernel, (trial) => trial);
  const columns = [
    { name: "#", value: (trial) => trial.number },
    ...problemColumns(problems, (trial) => trial.problem),
    { name: "status", value: (trial) => trial.status, show: statusBadge },
    ...measures.map((measure) => measureColumn(measure)),
    { name: "samples", value: (trial) => trial.samples || null },
    ...params,
    ...(trials.some((trial) => trial.log) ? [{ name: "log", kind: "prose", value: (trial) => trial.log || null, show: (trial) => logCell(trial.log) }] : []),
  ];
  const example = params.length ? describe([[params[0].name, params[0].value(trials[0])]]).replaceAll(" ", "") : "";
  return section("trials", "Trials", {}, table(columns, trials, { pageSize: 20, hint: `Filter, as in: status=ok time_ms<2 ${example}` }));
}

function failuresSection({ trials }) {
  const groups = [...groupBy(trials.filter(hasFailed), (trial) => `${trial.status} ${trial.log}`).values()];
  const columns = [
    { name: "status", value: ([first]) => first.status, show: ([first]) => statusBadge(first) },
    { name: "trials", value: (group) => group.length },
    { name: "first", kind: "prose", value: ([first]) => `${first.problem.label} ${first.label()}` },
    { name: "log", kind: "prose", value: ([first]) => first.log, show: ([first]) => logCell(first.log) },
  ];
  return groups.length > 0 && section("failures", "Failures", { note: "Trials with the same log share a row." }, table(columns, groups));
}

function provenanceSection({ graphrun, manifest, choices, device, programs, inputs, outputs }) {
  const given = Object.entries(choices).filter(([, value]) => value !== null && value !== false && value.length !== 0);
  const facts = [
    ["graphrun", graphrun],
    ["manifest", manifest],
    ["choices", given.map(([name, value]) => `${name} ${JSON.stringify(value)}`).join(", ")],
    ["device", device && `${device.name} (${device.type}, ${counted(device.compute_units, "compute unit")})`],
    ["platform", device?.platform],
    ["driver", device?.driver],
  ].filter(([, value]) => value);
  const files = [["input", inputs], ["output", outputs]].flatMap(([role, all]) => Object.entries(all).map((file) => [role, ...file]));
  const fileColumns = [
    { name: "role", value: (file) => file[0] },
    { name: "file", kind: "prose", value: (file) => file[1] },
    { name: "BLAKE3", value: (file) => file[2], show: (file) => element("code", {}, file[2]) },
  ];
  const flags = ({ options, defines }) => [...options, ...Object.entries(defines).map((define) => `-D${define.join("=")}`)].join(" ");
  const programColumns = [
    { name: "problem", kind: "prose", value: ({ sweep, problem }) => `${sweep ?? ""} ${describe(Object.entries(problem))}` },
    { name: "sources", kind: "prose", value: ({ sources }) => Object.keys(sources).join(", ") },
    { name: "built with", kind: "prose", value: flags, show: (program) => element("code", {}, flags(program)) },
  ];
  return section("provenance", "Provenance", {},
    element("dl", {}, facts.map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)])),
    table(fileColumns, files), programs.length > 0 && [element("h3", {}, "The winners' programs"), table(programColumns, programs, { pageSize: 5 })]);
}

function kernelSections(kernel) {
  const searched = kernel.problems.filter((problem) => problem.trials.length > 1);
  const [progress, details] = [element("div"), element("div")];
  const picker = chooser("Problem", searched.map(({ label }) => label), (index) => choose(searched[index]));
  const [winners, mark] = winnersSection(kernel, searched.length > 1 ? choose : null);
  function choose(problem) {
    if (!searched.includes(problem)) return;
    picker.selectedIndex = searched.indexOf(problem);
    mark(problem);
    progress.replaceChildren(progressPlot(problem.trials, kernel.objective));
    details.replaceChildren(element("div", {}, effectsSection(kernel, problem), finalistsSection(kernel, problem)));
  }
  choose(searched.at(-1));
  const search = searched.length > 0 && section("progress", "Search progress", { controls: searched.length > 1 && picker }, progress);
  return [winners, element("div", { class: "row" }, speedSection(kernel), search), details, trialsSection(kernel), failuresSection(kernel)];
}

function targetPage(target) {
  const kernel = target.kernel && expand(target.kernel);
  const failedSweep = target.failed_sweep && expand(target.failed_sweep);
  const counts = kernel && [...groupBy(kernel.trials, (trial) => trial.status)].map(([status, own]) => `${own.length.toLocaleString("en")} ${status}`);
  const alarm = (title, text) => element("section", { class: "alarm" }, element("h2", {}, title), element("pre", {}, text));
  return [
    element("h1", {}, target.name),
    element("p", {}, badge(target), kernel && ` · ${counted(kernel.trials.length, "trial")}: ${counts.join(", ")} · ${kernel.device.name} (${kernel.device.type})`),
    target.error && alarm("It has no results", target.error),
    target.altered.length > 0 && alarm("Files have changed since it was made", target.altered.map((file) => file.join(": ")).join("\n")),
    kernel && kernelSections(kernel),
    failedSweep && [failuresSection(failedSweep), trialsSection(failedSweep)],
    target.nodes.length > 0 && nodesSection(target),
    target.provenance && provenanceSection(target.provenance),
  ];
}
