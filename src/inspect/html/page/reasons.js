// The sections of a target's page that say why: history, two variants, baselines and the audit.
"use strict";

const percent = (change) => (change == null ? "" : `${change > 0 ? "+" : ""}${change.toFixed(1)}%`);

function historySection({ runs, fastest, texts }, name) {
  if (runs.length < 2) return null;
  const step = element("div");
  const fileDiff = ([file, sides]) => [element("h3", {}, file), sides ? diff(...sides.map((at) => texts[at].split("\n"))) : element("p", {}, "Its text is not kept.")];
  const list = chooser("run", "Run", runs.map(({ id }) => id), (index) => {
    const { id, changed } = runs[index];
    const restore = element("p", {}, "To get this run's files back: ", element("code", {}, `graphrun restore results/${name} --at ${id} -o DIR`));
    step.replaceChildren(element("div", {}, changed.length ? changed.map(fileDiff) : element("p", {}, "No file has changed in this step."), restore));
  });
  const choose = (run) => pick(list, runs.indexOf(run));
  const columns = [
    { name: "run", value: ({ id }) => id, show: ({ id }) => [id, id === fastest && span("good", " fastest")] },
    { name: "time (UTC)", value: ({ time }) => time.replace("T", " ").slice(0, 16) },
    { name: "commit", value: ({ commit }) => commit?.slice(0, 7) },
    measureColumn({ name: "time_ms", value: (run) => run.time_ms }),
    { name: "change", value: ({ change }) => change, show: ({ change }) => percent(change) },
    { name: "what changed", kind: "prose", value: ({ changed, options }) => [...changed.map(([file]) => file), options].join(" ").trim() },
  ];
  const decorate = (line, run) => {
    line.className = "choice";
    line.addEventListener("click", () => choose(run));
  };
  const note = "Each run that has changed the answer. With several problems, the time is their geometric mean. Choose a run to see its edit.";
  return section("history", "History", { note, controls: list }, historyPlot(runs, choose), table(columns, runs, { id: "history", pageSize: 5, decorate }), step);
}

function sideBySideSection(kernel, problem) {
  const valid = problem.trials.filter((trial) => trial.status === "ok");
  if (valid.length < 2) return null;
  const { params, measures: [, ...metrics], resources, objective, code } = kernel;
  const isWinner = (trial) => trial.rank === "winner";
  const ranked = valid.toSorted((a, b) => isWinner(b) - isWinner(a) || b.isAllowed - a.isAllowed || objective.order(objective.value(a), objective.value(b)));
  const options = ranked.map((trial) => ({ name: `${trial.shortLabel()}${trial.rank ? ` (${trial.rank})` : ""}`, trial }));
  const rows = [
    ...params.map((name, index) => ({ name, value: (trial) => trial.params[index] })),
    timeColumn(kernel, "first"),
    ...(kernel.isRaced ? [timeColumn(kernel, "final", (trial) => trial.finalist)] : []),
    ...metrics.map((metric) => measureColumn(metric)),
    ...resources,
  ];
  const [controls, box] = withChoices([["left", "Left", options], ["right", "Right", options, 1]], ({ trial: left }, { trial: right }) => {
    const side = (name, trial) => ({ name, kind: "number", value: (row) => row.value(trial), show: (row) => (row.show ?? row.value)(trial) });
    const decorate = (line, row) => line.classList.toggle("chosen", row.value(left) !== row.value(right));
    const views = [["source", "Source"], ["asm", "Assembly"]].map(([option, title], view) => {
      const sides = [left, right].map((trial) => code?.variants[trial.number - 1]?.[view]?.map((at) => code.lines[at]));
      const absent = `The page has this only for the best variants of a kernel; \`graphrun show --${option}\` prints it for any.`;
      return element("div", { class: option }, element("h3", {}, title), sides.every(Boolean) ? diff(...sides) : element("p", {}, absent));
    });
    const columns = [{ name: "", value: (row) => row.name }, side("left", left), side("right", right)];
    return element("div", {}, table(columns, rows, { pageSize: Infinity, decorate }), views);
  });
  return section("side-by-side", titled("Two variants", problem), { note: "In the code, a minus marks the left one and a plus the right one.", controls }, box);
}

function baselinesSection({ problems }) {
  const rows = problems.flatMap((problem) => Object.entries(problem.best?.baselines ?? {}).map(([name, timed]) => ({ problem, name, ...timed })));
  const columns = [
    ...problemColumns(problems, (row) => row.problem),
    { name: "baseline", value: (row) => row.name },
    measureColumn({ name: "time_ms", value: (row) => row.time_ms }),
    { name: "the winner is", value: (row) => row.speedup, show: (row) => `${Number(row.speedup.toPrecision(3))} times as fast` },
    { name: "answer", value: (row) => row.checked, show: (row) => (row.checked ? span("good", "validated") : span("warn", "not validated")) },
  ];
  return rows.length > 0 && section("baselines", "Baselines", {}, table(columns, rows, { id: "baselines" }));
}

function auditSection({ problems, trials }) {
  const outcomes = ({ audit }) => [
    ...Object.keys(audit.limits ?? {}).map((probe) => [probe, "every variant fails", "warn"]),
    ...audit.passed.map((probe) => [probe, "the winner passed", "good"]),
    ...(audit.dropped ?? []).map((probe) => [probe, "could not be tried", "faint"]),
  ];
  const caught = trials.filter((trial) => trial.failedProbe).map((trial) => [trial.failedProbe, `caught ${trial.shortLabel()}`, "bad"]);
  const all = [...caught, ...problems.filter(({ best }) => best).flatMap(({ best }) => outcomes(best))];
  const groups = [...groupBy(all, String).values()];
  const columns = [
    { name: "probe", kind: "prose", value: ([[probe]]) => probe },
    { name: "outcome", kind: "prose", value: ([[, outcome]]) => outcome, show: ([[, outcome, kind]]) => span(kind, outcome) },
    ...(problems.length > 1 ? [{ name: "problems", value: (group) => group.length }] : []),
  ];
  return groups.length > 0 && section("audit", "What the audit tried", {}, table(columns, groups, { id: "audit", pageSize: 20 }));
}
