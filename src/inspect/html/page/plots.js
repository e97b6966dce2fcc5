// The sections of a target's page that hold plots.
"use strict";

/** Builds a drop-down list for each of a plot's axes, and a box that `draw` fills for the chosen options. */
function withChoices(axes, draw) {
  const [picked, box] = [[], element("div")];
  const lists = axes.map(([key, label, options, usual], axis) => chooser(key, label, options.map(({ name }) => name), (index) => {
    picked[axis] = options[index];
    if (picked.length === axes.length) box.replaceChildren(draw(...picked));
  }, usual));
  return [lists.filter((list) => list.length > 1), box];
}

/** A size is a whole number above 0. Factors, seeds and leading dimensions may be such numbers too, but add no work. */
const isSize = (column, problems) => !isLeadingDimension(column) && !/^(alpha|beta|seed)$/i.test(column.name)
  && problems.every((problem) => Number.isInteger(column.value(problem) ?? 1) && (column.value(problem) ?? 1) > 0);

function speedSection({ problems, measures }) {
  const won = problems.filter((problem) => problem.winner);
  const numbers = problemColumns(won, (problem) => problem).filter(({ value }) => won.every((problem) => typeof (value(problem) ?? 0) === "number"));
  if (!numbers.length) return null;
  const sizes = numbers.filter((column) => isSize(column, won));
  const product = { name: sizes.map(({ name }) => name).join(" × "), value: (problem) => sizes.reduce((all, size) => all * (size.value(problem) ?? 1), 1) };
  const across = [...new Set([...(sizes.length > 1 ? [product] : []), ...sizes, ...numbers])];
  const axes = [["speed", "Speed", [...measures.slice(1), measures[0]]], ["size", "Size", across]];
  const [controls, box] = withChoices(axes, (speed, size) => speedPlot(won, size, speed));
  return section("speed", "Speed against size", { controls }, box);
}

function effectsSection({ params, objective }, problem) {
  const effects = params.map((name, index) => {
    const groups = scoresByValue(problem.trials, index, objective);
    const ranked = [...groups].sort(([, a], [, b]) => objective.order(a[0], b[0]));
    const valuesOf = (rank) => problem.trials.filter((trial) => trial.rank === rank).map((trial) => trial.params[index]);
    const [best = ranked[0]?.[0]] = valuesOf("winner");
    const tied = [...new Set(valuesOf("tie"))].filter((value) => value !== best).sort(ascending);
    const bests = groups.map(([, scores]) => scores[0]).sort((a, b) => a - b);
    const byValue = [...groupBy(problem.trials, (trial) => trial.params[index])];
    const failing = byValue.filter(([, members]) => members.some(hasFailed) && !members.some((trial) => trial.status === "ok")).map(([value]) => value);
    return { name, groups, best, tied, failing, ratio: bests[0] > 0 ? bests.at(-1) / bests[0] : null };
  }).filter(({ groups, failing }) => groups.length && groups.length + failing.length > 1).sort((a, b) => b.ratio - a.ratio);
  const multiples = effects.map(({ name, groups, best, tied, failing, ratio }) => element("div", {},
    element("h3", {}, name, ratio && span("faint", ` ${ratio.toFixed(2)}×`)),
    element("p", {}, `Best at ${best}${tied.length ? `, tied with ${tied.join(", ")}` : ""}.`, failing.length > 0 && span("bad", ` Always failed at ${failing.join(", ")}.`)),
    effectPlot(name, groups, objective)));
  const note = "For each value: the best trial as a dot, and the median and middle half of its trials. The factor is between the best and worst dot. Trials that `require` rules out are left out, and none is drawn better than the winner.";
  return effects.length > 0 && section("effects", titled("The effect of each parameter", problem), { note }, element("div", { class: "multiples" }, multiples));
}

const RATE_NAME = /(\/|_per_)(s|sec|W|J)$|[KMGT]i?Bps$|flops|^fps$|^occupancy$|bandwidth|throughput|speedup/i;

function tradeOffSection({ measures, resources, objective }, problem) {
  const valid = problem.trials.filter((trial) => trial.status === "ok");
  const standing = (measure) => (measure.name === objective.name ? { ...measure, value: objective.standing } : measure);
  const options = [...measures.map(standing), ...resources].filter(({ value }) => varies(valid, value));
  if (options.length < 2) return null;
  // Apart from the objective, a rate or an occupancy is better when higher, and anything else when lower.
  const work = (value, trial) => value(trial) * trial.time;
  const isRate = ({ name, value }) => RATE_NAME.test(name) || valid.every((trial) => Math.abs(work(value, trial) / work(value, valid[0]) - 1) < 1e-6);
  const signOf = (measure) => (measure.name === objective.name ? Math.sign(objective.order(1, 0)) : isRate(measure) ? -1 : 1);
  const axes = [["x", "Across", options], ["y", "Up", options, options.length - 1]];
  const [controls, box] = withChoices(axes, (...both) => paretoPlot(valid, both.map((measure) => ({ ...measure, sign: signOf(measure) }))));
  const note = "The line is the Pareto front: the trials that may win, and that no other beats in both figures.";
  return section("trade-off", titled("One figure against another", problem), { note, controls }, box);
}
