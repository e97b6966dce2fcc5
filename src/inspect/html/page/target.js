// One target's page.
"use strict";

/** Turns a kernel target's compact rows into objects, and lists the measures: the time and each metric. */
function expand({ params, metrics, resources, logs, ...kernel }) {
  const labelled = (values) => describe(params.map((name, index) => [name, values[index]]));
  const isTuned = params.map((_, index) => varies(kernel.trials, (trial) => trial[5][index]));
  const distinguishing = problemColumns(kernel.problems, (problem) => problem);
  const problems = kernel.problems.map((problem) => {
    const caveats = [problem.best?.few_samples && " (under 95%: too few samples)", problem.best?.host_clock && " by the host's clock"].filter(Boolean).join("");
    const finalists = (problem.best?.finalists ?? []).map(([values, time, interval]) => ({ params: values, time, interval, caveats }));
    const label = describe(distinguishing.map(({ name, value }) => [name, value(problem)]));
    const ranks = new Map((problem.best?.ties ?? []).map((tie) => [JSON.stringify(tie), "tie"]));
    if (finalists.length) ranks.set(JSON.stringify(finalists[0].params), "winner");
    finalists.forEach((finalist) => (finalist.rank = ranks.get(JSON.stringify(finalist.params))));
    return { ...problem, label, finalists, ranks, ties: problem.best?.ties.map(labelled), trials: [], winner: problem.best && { ...finalists[0], metrics: problem.best.metrics } };
  });
  const trials = kernel.trials.map(([at, status, time, samples, log, values, figures, used, isAllowed, failedProbe], index) => {
    const trial = { number: index + 1, problem: problems[at], status, time, samples, log: logs[log], params: values, metrics: figures, resources: used, isAllowed, failedProbe };
    trial.rank = problems[at].ranks.get(JSON.stringify(values));
    trial.label = () => labelled(values) || "the kernel";
    trial.shortLabel = () => labelled(values.map((value, index) => (isTuned[index] ? value : null))) || "the kernel";
    trial.finalist = problems[at].finalists.find((finalist) => finalist.params.every((value, index) => value === values[index]));
    if (trial.rank === "winner") problems[at].winningTrial = trial;
    problems[at].trials.push(trial);
    return trial;
  });
  const time = { name: "time_ms", value: (trial) => trial.time, interval: (winner) => winner.interval };
  const measures = [time, ...metrics.map((name, index) => ({ name, value: (trial) => trial.metrics[index] }))];
  const sign = kernel.objective.goal === "max" ? -1 : 1;
  const objective = { ...(measures.find(({ name }) => name === kernel.objective.name) ?? time), order: (a, b) => sign * (a - b) };
  const used = resources.map((name, index) => ({ name, value: (trial) => trial.resources[index] }));
  // The finals and the ties have shown that no trial is better than the winner, whatever its first timing says.
  objective.standing = (trial) => {
    const [own, best] = [trial, trial.problem.winningTrial].map((one) => one && objective.value(one));
    return own != null && best != null && trial.isAllowed && objective.order(own, best) < 0 ? best : own;
  };
  const isRaced = problems.some(({ best }) => best?.is_raced);
  return { ...kernel, isRaced, params, problems, trials, measures, resources: used, objective, goal: kernel.objective.goal };
}

const titled = (title, { label }) => [title, label && span("faint", ` on ${label}`)];
const hasFailed = (trial) => !["ok", "skipped"].includes(trial.status);
const statusBadge = (trial) => span(hasFailed(trial) ? "bad" : trial.status === "ok" ? "good" : "faint", trial.status);
const measureColumn = ({ name, value }, of = (row) => row) => ({ name, rounded: true, value: (row) => of(row) && value(of(row)), show: (row) => figure(of(row) && value(of(row))) });
/** A trial is timed once, and in most targets a finalist again. The filter knows both columns as `time_ms`. */
const timeColumn = ({ isRaced }, label, of) => ({ ...measureColumn({ name: isRaced ? `time_ms (${label})` : "time_ms", value: (row) => row.time }, of), aliases: ["time_ms"] });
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
const OWN_COLUMNS = ["status", "time_ms", "samples", "log", "answer", "ties", "rank", "sweep", "winner"];

/** Returns a column for each parameter that has more than one value. */
function paramColumns({ params, trials }, of) {
  const tuned = params.map((name, index) => [name, index]).filter(([, index]) => varies(trials, (trial) => trial.params[index]));
  return tuned.map(([name, index]) => ({ name: OWN_COLUMNS.includes(name) ? `params.${name}` : name, value: (row) => of(row)?.params[index] }));
}

const tiesCell = ({ ties }) => (ties?.length ? element("details", {}, element("summary", {}, String(ties.length)), element("pre", {}, ties.join("\n"))) : ties && "0");

/** Shows a winner's verdict, which opens to what the audit has tried and found. */
function verdictCell({ best }) {
  const verdict = span(best?.is_beyond_doubt ? "good" : "warn", best?.verdict ?? "no winner");
  const lines = best ? [...best.doubts, ...best.audit.passed.map((probe) => `passed: ${probe}`)] : [];
  return lines.length ? element("details", {}, element("summary", {}, verdict), element("pre", {}, lines.join("\n"))) : verdict;
}

function winnersSection(kernel, choose) {
  const { problems, measures: [, ...metrics], bandwidth_gb_s: bandwidth } = kernel;
  const winner = (problem) => problem.winner;
  const check = ({ best }) => best?.verdict ?? "no winner";
  const rate = bandwidth && metrics.find(({ name }) => name === "GB/s");
  const share = (problem) => problem.winner && rate.value(problem.winner) / bandwidth;
  const params = paramColumns(kernel, winner);
  const columns = [
    ...problemColumns(problems, (problem) => problem),
    ...params,
    timeColumn(kernel, "final", winner),
    intervalColumn(winner),
    ...metrics.map((metric) => measureColumn(metric, winner)),
    ...(rate ? [{ name: "of bandwidth", value: share, show: (problem) => share(problem) && `${(100 * share(problem)).toFixed(0)}%` }] : []),
    { name: "answer", kind: "prose", value: check, show: verdictCell },
    ...(params.length ? [{ name: "ties", kind: "prose", value: (problem) => problem.ties?.length, show: tiesCell }] : []),
  ];
  const lines = new Map();
  let chosen;
  const mark = (problem) => {
    chosen = problem;
    lines.forEach((line, shown) => line.classList.toggle("chosen", shown === chosen));
  };
  const decorate = choose && ((line, problem) => {
    lines.set(problem, line);
    line.className = problem === chosen ? "choice chosen" : "choice";
    line.addEventListener("click", () => choose(problem));
  });
  const named = (problem) => ({ sweep: problem?.sweep, ...problem?.values });
  const shared = describe(Object.entries(named(problems[0])).filter(([name]) => !varies(problems, (problem) => named(problem)[name])));
  const fixed = describe(kernel.params.map((name, index) => [name, kernel.trials[0].params[index]]).filter(([name]) => !params.some((column) => [name, `params.${name}`].includes(column.name))));
  const note = [(shared || fixed) && `Throughout: ${`${shared} ${fixed}`.trim()}.`, params.length && "Ties are the other variants that the timings cannot tell from the winner.", rate && `A plain copy moves ${figure(bandwidth)} GB/s on this device; data in a cache can exceed that.`].filter(Boolean).join(" ");
  return [section("winners", problems.length === 1 ? "Winner" : "Winners", { note }, table(columns, problems, { id: "winners", decorate })), mark];
}

const rankColumn = { name: "rank", value: (row) => row.rank, show: (row) => row.rank && span("good", row.rank) };

function finalistsSection(kernel, problem) {
  const { finalists } = problem;
  const columns = [timeColumn(kernel, "final"), intervalColumn((row) => row), ...paramColumns(kernel, (row) => row), rankColumn];
  const note = "The best trials, timed again in turns.";
  return finalists.length > 1 && section("finalists", titled("Finalists", problem), { note }, table(columns, finalists, { id: "finalists", pageSize: 5 }));
}

function logCell(log) {
  const lines = log.split("\n");
  const firstError = (lines.find((line) => line.includes("error")) ?? lines[0]).slice(0, 160);
  return log === firstError ? log : element("details", {}, element("summary", {}, firstError), element("pre", {}, log));
}

function trialsSection(kernel) {
  const { problems, trials, measures, resources } = kernel;
  const params = paramColumns(kernel, (trial) => trial);
  const columns = [
    { name: "#", value: (trial) => trial.number },
    ...problemColumns(problems, (trial) => trial.problem),
    { name: "status", value: (trial) => trial.status, show: statusBadge },
    timeColumn(kernel, "first"),
    ...measures.slice(1).map((measure) => measureColumn(measure)),
    { name: "samples", value: (trial) => trial.samples || null },
    ...params,
    ...(trials.some((trial) => trial.rank) && params.length ? [rankColumn] : []),
    ...resources.map(({ name, value }) => ({ name, value })),
    ...(trials.some((trial) => trial.log) ? [{ name: "log", kind: "prose", value: (trial) => trial.log || null, show: (trial) => logCell(trial.log) }] : []),
  ];
  const example = params.length ? describe([[params[0].name, params[0].value(trials[0])]]).replaceAll(" ", "") : "";
  const variables = [...new Set(problems.flatMap(({ values }) => Object.keys(values)))].map((name) => ({ name, value: (trial) => trial.problem.values[name] }));
  const fixed = kernel.params.map((name, index) => ({ name, value: (trial) => trial.params[index] }));
  // The filter knows every column of `results.csv`, where a name that is taken has a prefix.
  const prefixed = (prefix, all) => all.map((column) => ({ ...column, name: `${prefix}.${column.name}` }));
  const own = [{ name: "winner", value: (trial) => String(trial.rank === "winner") }, { name: "sweep", value: (trial) => trial.problem.sweep }];
  const ofCsv = [...own, ...fixed, ...variables, ...prefixed("params", fixed), ...prefixed("problem", variables), ...prefixed("metrics", measures.slice(1))];
  const hidden = ofCsv.filter(({ name }) => !columns.some((column) => column.name === name));
  const note = kernel.isRaced && "These are the first timings. The best trials were timed again, and those final timings chose the winner.";
  return section("trials", "Trials", { note }, table(columns, trials, { id: "trials", hidden, pageSize: 20, hint: `Filter, as in: status=ok time_ms<2 ${example}` }));
}

function failuresSection({ trials }) {
  const groups = [...groupBy(trials.filter(hasFailed), (trial) => `${trial.status} ${trial.log}`).values()];
  const columns = [
    { name: "status", value: ([first]) => first.status, show: ([first]) => statusBadge(first) },
    { name: "trials", value: (group) => group.length },
    { name: "first", kind: "prose", value: ([first]) => `${first.problem.label} ${first.label()}` },
    { name: "log", kind: "prose", value: ([first]) => first.log, show: ([first]) => logCell(first.log) },
  ];
  return groups.length > 0 && section("failures", "Failures", { note: "Trials with the same log share a row." }, table(columns, groups, { id: "failures" }));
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

function kernelSections(kernel, { history, name }) {
  const searched = kernel.problems.filter((problem) => problem.trials.length > 1);
  const [progress, details] = [element("div"), element("div")];
  const choose = (problem) => searched.includes(problem) && pick(picker, searched.indexOf(problem));
  const [winners, mark] = winnersSection(kernel, searched.length > 1 ? choose : null);
  const picker = searched.length > 0 && chooser("problem", "Problem", searched.map(({ label }) => label), (index) => {
    const problem = searched[index];
    mark(problem);
    progress.replaceChildren(progressPlot(problem.trials, kernel.objective));
    details.replaceChildren(element("div", {}, effectsSection(kernel, problem), tradeOffSection(kernel, problem), finalistsSection(kernel, problem), sideBySideSection(kernel, problem)));
  }, searched.length - 1);
  const search = searched.length > 0 && section("progress", "Search progress", { controls: searched.length > 1 && picker }, progress);
  const plots = element("div", { class: "row" }, speedSection(kernel), search);
  return [winners, baselinesSection(kernel), historySection(history, name), plots, details, trialsSection(kernel), failuresSection(kernel), auditSection(kernel)];
}

/** Says what decided the winners, and how much of the space was tried. */
function searchNote({ objective, goal, quick, trials, possible_trials: possible }) {
  const part = `The search was partial: ${trials.length.toLocaleString("en")} of ${possible?.toLocaleString("en")} possible trials.`;
  const extent = quick ? "Only the last winner and its ties were tried (--quick)." : trials.length < possible ? part : "";
  return element("p", { id: "objective" }, `The objective is the ${goal === "max" ? "highest" : "lowest"} ${objective.name}. ${extent}`.trim());
}

function targetPage(target) {
  const kernel = target.kernel && expand({ ...target.kernel, code: target.code });
  const failedSweep = target.failed_sweep && expand(target.failed_sweep);
  const counts = kernel && [...groupBy(kernel.trials, (trial) => trial.status)].map(([status, members]) => `${members.length.toLocaleString("en")} ${status}`);
  const alarm = (title, text, more) => element("section", { class: "alarm" }, element("h2", {}, title), element("pre", {}, text), more);
  const causes = target.blocked ? targets.filter((other) => other.error && target.needs.includes(other.name)) : [];
  return [
    element("h1", {}, target.name),
    element("p", {}, badge(target), kernel && ` · ${counted(kernel.trials.length, "trial")}: ${counts.join(", ")} · ${kernel.device.name} (${kernel.device.type})`),
    kernel && searchNote(kernel),
    target.is_copy && element("p", {}, "This is a copy of the results without their sources, so they cannot be checked for edits."),
    target.error && alarm("It has no results", target.error, causes.map((cause) => element("p", {}, "See ", element("a", { href: linkTo(cause) }, cause.name)))),
    target.altered.length > 0 && alarm("Files have changed since it was made", target.altered.map((file) => file.join(": ")).join("\n")),
    kernel && kernelSections(kernel, target),
    failedSweep && [failuresSection(failedSweep), trialsSection(failedSweep)],
    target.nodes.length > 0 && nodesSection(target),
    target.provenance && provenanceSection(target.provenance),
  ];
}
