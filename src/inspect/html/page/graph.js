// The overview: the targets, what each one needs, and how many of its nodes were cached.
"use strict";

const BOX = { width: 200, height: 68, across: 250, down: 84 };
const MOST_DRAWN = 60;

const nodeCount = (target, counts) => sum(target.nodes.filter(counts).map((group) => group.count));
const ranCount = (target) => nodeCount(target, (group) => group.ran);
const cachedCount = (target) => nodeCount(target, (group) => !group.ran);
const outcomeOf = (group) => (group.failed ? "failed" : group.ran ? "ran" : "cached");

/** Returns a target's status in a few words, and the class that gives it its colour. */
function statusOf({ error, blocked, altered, kernel }) {
  if (error) return blocked ? ["blocked", "warn"] : ["failed", "bad"];
  const winners = kernel?.problems.filter((problem) => problem.best);
  // The least trusted winner speaks for the target.
  const trust = ({ best }) => best.checked + best.is_beyond_doubt;
  const weakest = winners?.toSorted((a, b) => trust(a) - trust(b))[0]?.best;
  const word = !kernel ? "made" : !weakest ? "no winner" : weakest.is_beyond_doubt ? "validated" : weakest.verdict;
  if (altered.length) return [`${word}, out of date`, "warn"];
  return [word, !kernel ? "faint" : word === "validated" ? "good" : "warn"];
}

function badge(target) {
  const [word, kind] = statusOf(target);
  return span(kind, word);
}

/** Draws the graph, with each target to the right of the targets that it needs. */
function drawing(targets) {
  const byName = new Map(targets.map((target) => [target.name, target]));
  const needsOf = (target) => target.needs.map((name) => byName.get(name)).filter(Boolean);
  const [places, heights] = [new Map(), []];
  function place(target) {
    if (!places.has(target)) {
      // Results from different runs can form a cycle, and this provisional place ends the
      // recursion.
      places.set(target, { column: 0 });
      const column = Math.max(-1, ...needsOf(target).map((need) => place(need).column)) + 1;
      heights[column] = (heights[column] ?? 0) + 1;
      places.set(target, { column, x: column * BOX.across, y: (heights[column] - 1) * BOX.down });
    }
    return places.get(target);
  }
  targets.filter((target) => target.needs.length).concat(targets).forEach(place);

  const arrow = (from, to) => {
    const [x0, y0, x1, y1] = [from.x + BOX.width, from.y + BOX.height / 2, to.x, to.y + BOX.height / 2];
    return element("path", { d: `M${x0} ${y0}C${x0 + 25} ${y0} ${x1 - 30} ${y1} ${x1} ${y1}m-6 -4l6 4l-6 4` });
  };
  const box = (target) => {
    const { x, y } = place(target);
    const share = (outcome) => element("span", { class: outcome, style: `flex: ${nodeCount(target, (group) => outcomeOf(group) === outcome)}` });
    const style = `left: ${x}px; top: ${y}px; width: ${BOX.width}px; height: ${BOX.height}px`;
    const counts = target.nodes.length && !target.error ? `${ranCount(target)} ran, ${cachedCount(target)} cached` : badge(target);
    return element("a", { href: linkTo(target), title: target.name, style },
      element("b", {}, target.name), span("bar", ["cached", "ran", "failed"].map(share)), element("small", { class: "faint" }, counts));
  };
  const [width, height] = [(heights.length - 1) * BOX.across + BOX.width, (Math.max(...heights.filter(Boolean)) - 1) * BOX.down + BOX.height];
  const arrows = targets.map((target) => needsOf(target).map((need) => arrow(place(need), place(target))));
  const style = `width: ${width}px; height: ${height}px`;
  return element("div", { class: "scroll" }, element("div", { class: "graph", style }, element("svg", { width, height }, arrows), targets.map(box)));
}

function overview(targets) {
  const columns = [
    { name: "target", value: (target) => target.name, show: (target) => element("a", { href: linkTo(target) }, target.name) },
    { name: "status", value: (target) => statusOf(target)[0], show: badge },
    { name: "problems", value: (target) => target.kernel?.problems.length },
    { name: "trials", value: (target) => target.kernel?.trials.length },
    { name: "ran", value: (target) => (target.nodes.length ? ranCount(target) : null) },
    { name: "cached", value: (target) => (target.nodes.length ? cachedCount(target) : null) },
    { name: "needs", kind: "prose", value: (target) => target.needs.join(", ") },
    { name: "device", kind: "prose", value: (target) => target.kernel?.device.name },
  ];
  const note = ["Each target's nodes when it was last made:", ["cached", "ran", "failed"].map((outcome) => [span(`key ${outcome}`), outcome])];
  return [
    element("h1", {}, "All targets"),
    targets.length <= MOST_DRAWN && section("graph", "Graph", { note }, drawing(targets)),
    section("targets", "Targets", {}, table(columns, targets, { id: "targets", pageSize: 25 })),
  ];
}

function nodesSection(target) {
  const examples = ({ examples, count }) => examples.filter(Boolean).join("; ") + (count > examples.length ? "; …" : "");
  const columns = [
    { name: "kind", value: (group) => group.kind },
    { name: "nodes", value: (group) => group.count },
    { name: "outcome", value: (group) => `${group.ran ? "ran" : "cached"}${group.failed ? ", failed" : ""}` },
    { name: "why", kind: "prose", value: (group) => group.reasons.join(", ") },
    { name: "such as", kind: "prose", value: examples },
  ];
  return section("nodes", "What ran and what was cached", { note: "When the target was last made." }, table(columns, target.nodes));
}
