// The plots, drawn by Chart.js.
"use strict";

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const painted = (paint) => ({ backgroundColor: paint, borderColor: paint });
const SERIES = ["#e07b1a", "#2aa876", "#b563d6", "#d6557a", "#8a9a2b", "#2aa3b8"];
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const exact = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });

/** Returns a box for a chart. The chart is drawn once the box is on the page, and charts that have left the page are freed. */
function plot(label, configuration) {
  const canvas = element("canvas", { role: "img", "aria-label": label });
  queueMicrotask(() => {
    Object.values(Chart.instances).filter((chart) => !chart.canvas.isConnected).forEach((chart) => chart.destroy());
    Object.assign(Chart.defaults, { color: colour("faint"), borderColor: colour("line"), animation: false, maintainAspectRatio: false });
    Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
    Object.assign(Chart.defaults.plugins.legend.labels, { usePointStyle: true, boxWidth: 7, boxHeight: 7 });
    if (canvas.isConnected) new Chart(canvas, configuration);
  });
  return element("div", { class: "plot" }, canvas);
}

/** Configures an axis. If the values span a wide range, the axis is logarithmic and marked only at round numbers. */
function axis(title, values) {
  const [least, most] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b), values[0]));
  const callback = (value) => (value && Math.abs(value) < 1e-3 ? Number(value.toPrecision(3)).toExponential() : (Math.abs(value) >= 1e5 ? compact : exact).format(value));
  const common = { title: { display: Boolean(title), text: title }, ticks: { callback, maxTicksLimit: 7, maxRotation: 0 } };
  if (!(least > 0 && most / least > 10)) return { type: "linear", grace: "4%", ...common };
  const round = most / least > 1000 ? /^1e/ : /^[125]e/;
  const afterBuildTicks = (scale) => {
    scale.ticks = scale.ticks.filter((tick) => round.test(Number(tick.value.toPrecision(6)).toExponential()));
  };
  return { type: "logarithmic", min: least / 1.25, max: most * 1.25, afterBuildTicks, ...common };
}

/**
 * Like `axis`, but 0 does not make a wide range linear: it gets a mark of its own, a power of ten below the
 * rest. Also returns the function that places a value on the axis.
 */
function axisWithZero(title, values) {
  const least = values.reduce((smallest, value) => (value > 0 ? Math.min(smallest, value) : smallest), Infinity);
  const zero = Number(`1e${Math.floor(Math.log10(least)) - 1}`);
  if (!values.includes(0) || values.some((value) => value < 0) || !values.some((value) => value > 10 * least)) return [axis(title, values), (value) => value];
  const scale = axis(title, values.map((value) => value || zero));
  const callback = (value) => (value < 1.01 * zero ? "0" : value < 9.9 * zero ? null : scale.ticks.callback(value));
  return [{ ...scale, ticks: { ...scale.ticks, callback, autoSkip: false } }, (value) => value || zero];
}

/** Writes its name beside each point that has one, on the side that has more room. */
const pointNames = {
  id: "pointNames",
  afterDatasetsDraw(chart) {
    const { ctx: pen, chartArea: { left, right, top }, data } = chart;
    pen.save();
    pen.fillStyle = colour("text");
    data.datasets.forEach((dataset, at) => chart.getDatasetMeta(at).data.forEach(({ x, y }, index) => {
      const isRight = x > (left + right) / 2;
      pen.textAlign = isRight ? "right" : "left";
      pen.fillText(dataset.data[index].name ?? "", x + (isRight ? -9 : 9), y < top + 16 ? y + 14 : y - 6);
    }));
    pen.restore();
  },
};

const tooltip = { callbacks: { title: () => "", label: ({ raw }) => raw.text?.() ?? "" } };

/** Builds one dataset that draws a line segment for each interval. */
function whiskers(segments, paint) {
  const data = segments.flatMap(([from, to]) => [from, to, { x: NaN, y: NaN }]);
  return { data, showLine: true, pointRadius: 0, pointHitRadius: 0, borderWidth: 2, order: 1, ...painted(paint) };
}

/** Plots each winner's `measure` against its problem's `size`, with a series for each sweep. */
function speedPlot(problems, size, measure) {
  const sweeps = [...groupBy(problems, (problem) => problem.sweep ?? "")];
  const datasets = sweeps.flatMap(([label, members], index) => {
    const paint = index ? SERIES[(index - 1) % SERIES.length] : colour("accent");
    const point = (problem) => {
      const y = measure.value(problem.winner);
      const text = () => [problem.label, `${figure(y)} ${measure.name}${problem.best.checked ? "" : `, ${problem.best.verdict}`}`];
      return { x: size.value(problem), y, text, ends: measure.interval?.(problem.winner) };
    };
    const data = members.map(point).filter(({ x, y }) => x != null && y != null).sort((a, b) => a.x - b.x);
    const showLine = new Set(data.map(({ x }) => x)).size === data.length;
    const intervals = data.filter(({ ends }) => ends).map(({ x, ends }) => ends.map((y) => ({ x, y })));
    return [{ label, data, showLine, borderWidth: 1.5, pointRadius: 3.5, ...painted(paint) }, whiskers(intervals, paint)];
  });
  const all = (key) => datasets.flatMap(({ data }) => data.map((point) => point[key])).filter(Number.isFinite);
  const legend = { display: sweeps.length > 1 && sweeps.length <= SERIES.length + 1, labels: { filter: (item) => item.text } };
  const scales = { x: axis(size.name, all("x")), y: { ...axis(measure.name, all("y")), beginAtZero: true } };
  return plot("Speed against problem size", { type: "scatter", data: { datasets }, options: { scales, plugins: { legend, tooltip } } });
}

/** Plots the trials in the order in which they ran, with a line for the best so far. */
function progressPlot(trials, objective) {
  const [tried, failed, records] = [[], [], []];
  trials.filter((trial) => trial.status !== "skipped").forEach((trial, index) => {
    const [x, y] = [index + 1, objective.value(trial)];
    const text = () => [y == null ? trial.status : `${figure(y)} ${objective.name}`, ...trial.label().match(/.{1,48}(\s|$)|\S+/g)];
    (y == null ? failed : tried).push({ x, y: y ?? 1, text });
    // A trial that has only seemed better than the winner is no record.
    const counts = trial.isAllowed && y != null && objective.standing(trial) === y;
    if (trial.rank === "winner" || (counts && (!records.length || objective.order(y, records.at(-1).y) < 0))) records.push({ x, y, text });
  });
  const count = tried.length + failed.length;
  if (records.length) records.push({ ...records.at(-1), x: count });
  const datasets = [
    { label: "best so far", data: records, showLine: true, stepped: true, pointRadius: 0, borderWidth: 2, ...painted(colour("accent")) },
    { label: "trial", data: tried, pointRadius: count > 1000 ? 1 : 3, ...painted(colour("soft")) },
    { label: "failed", data: failed, yAxisID: "failed", pointStyle: "crossRot", pointRadius: 4, ...painted(colour("bad")) },
  ].filter(({ data }) => data.length);
  const scales = {
    x: { title: { display: true, text: "evaluation" }, min: 0, max: count + 1, ticks: { precision: 0, includeBounds: false } },
    y: axis(objective.name, tried.map(({ y }) => y)),
    failed: { axis: "y", display: false, min: 0, max: 1.02 },
  };
  return plot("Search progress", { type: "scatter", data: { datasets }, options: { parsing: false, scales, plugins: { tooltip } } });
}

/** Groups the trials' scores by the value of one parameter. Each group has its best score first. */
function scoresByValue(trials, param, objective) {
  const valid = trials.filter((trial) => trial.isAllowed && objective.value(trial) != null && trial.params[param] != null);
  const groups = [...groupBy(valid, (trial) => trial.params[param])].sort(([a], [b]) => ascending(a, b));
  return groups.map(([value, members]) => [value, members.map(objective.standing).sort(objective.order)]);
}

function effectPlot(name, groups, objective) {
  const at = (share) => groups.map(([, scores]) => {
    const rank = share * (scores.length - 1);
    return scores[Math.floor(rank)] * (1 - (rank % 1)) + scores[Math.ceil(rank)] * (rank % 1);
  });
  const [best, lower, median, upper] = [0, 0.25, 0.5, 0.75].map(at);
  const datasets = [
    { type: "line", data: best, borderWidth: 1.5, ...painted(colour("accent")) },
    { type: "line", data: median, showLine: false, pointStyle: "line", pointRadius: Math.min(9, 50 / groups.length), borderWidth: 2, ...painted(colour("faint")) },
    { data: lower.map((score, index) => [score, upper[index]]), maxBarThickness: 18, ...painted(colour("soft")) },
  ];
  const label = ({ dataIndex: index }) =>
    `best ${figure(best[index])}, median ${figure(median[index])} of ${groups[index][1].length}`;
  const options = {
    interaction: { mode: "index", intersect: false },
    scales: { x: { grid: { display: false } }, y: { ...axis(objective.name, [...best, ...upper]), beginAtZero: false } },
    plugins: { legend: { display: false }, tooltip: { displayColors: false, filter: (item) => !item.datasetIndex, callbacks: { label } } },
  };
  return plot(`The effect of ${name}`, { type: "bar", data: { labels: groups.map(([value]) => String(value)), datasets }, options });
}

/** Plots two measures of the trials. Each has a `sign`, which is 1 if lower is better and -1 if higher is. */
function paretoPlot(trials, [across, up]) {
  const MOST_NAMED = 8;
  trials = trials.filter((trial) => across.value(trial) != null && up.value(trial) != null);
  const scale = ({ name, sign, value }) => axisWithZero(`${name} (${sign > 0 ? "lower" : "higher"} is better)`, trials.map(value));
  const [[x, placeX], [y, placeY]] = [across, up].map(scale);
  const text = (trial) => [...trial.label().match(/.{1,48}(\s|$)|\S+/g), ...[across, up].map(({ name, value }) => `${name} ${figure(value(trial))}`)];
  const points = trials.map((trial) => ({ trial, x: placeX(across.value(trial)), y: placeY(up.value(trial)), text: () => text(trial) }));
  const [allowed, forbidden] = [true, false].map((wanted) => points.filter(({ trial }) => trial.isAllowed === wanted));
  const isWinner = ({ trial }) => trial.rank === "winner";
  const front = [];
  for (const candidate of allowed.sort((a, b) => across.sign * (a.x - b.x) || up.sign * (a.y - b.y) || isWinner(b) - isWinner(a))) {
    if (!front.length || up.sign * (candidate.y - front.at(-1).y) < 0) front.push(candidate);
  }
  const named = (point) => ({ ...point, name: point.trial.shortLabel().slice(0, 48) });
  const some = (all, isNamed) => all.map((point) => (isNamed && !isWinner(point) ? named(point) : point));
  const isFew = points.length <= MOST_NAMED;
  const datasets = [
    { label: "Pareto front", data: some(front, !isFew && front.length <= MOST_NAMED), showLine: true, pointRadius: 4, borderWidth: 2, order: 1, ...painted(colour("accent")) },
    { label: "winner", data: points.filter(isWinner).map(named), pointStyle: "rectRot", pointRadius: 8, ...painted(colour("good")) },
    { label: "trial", data: some(allowed, isFew), pointRadius: points.length > 1000 ? 1 : 3, order: 2, ...painted(colour("soft")) },
    { label: "ruled out by require", data: some(forbidden, isFew), pointStyle: "crossRot", pointRadius: 4, ...painted(colour("bad")) },
  ].filter(({ data }) => data.length);
  return plot("One figure against another", { type: "scatter", data: { datasets }, plugins: [pointNames], options: { scales: { x, y }, plugins: { tooltip } } });
}

/** Plots the runs of a history, oldest first. A click on one calls `choose`. */
function historyPlot(runs, choose) {
  const point = (run, index) => ({ run, x: index + 1, y: run.time_ms, text: () => [`${run.id}: ${figure(run.time_ms)} ms`, ...run.changed.map(([file]) => file)] });
  const data = runs.toReversed().map(point).filter(({ y }) => y != null);
  const scales = { x: { title: { display: true, text: "run" }, grace: "4%", ticks: { precision: 0 } }, y: { ...axis("time_ms", data.map(({ y }) => y)), beginAtZero: true } };
  const onClick = (_, [hit]) => hit && choose(data[hit.index].run);
  const datasets = [{ data, showLine: true, pointRadius: 4, borderWidth: 2, ...painted(colour("accent")) }];
  return plot("The time of each run", { type: "scatter", data: { datasets }, options: { scales, onClick, plugins: { legend: { display: false }, tooltip } } });
}
