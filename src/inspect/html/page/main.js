// Builds the list of targets, and shows the page that the URL's fragment names.
"use strict";

const { version, targets } = JSON.parse(document.getElementById("data").textContent);
const MOST_LISTED = 200;

// Failed targets come first, then the targets with the most trials. A blocked one has nothing to show.
const weight = (target) => (target.error && !target.blocked ? Infinity : target.kernel?.trials.length ?? 0);
const byWeight = [...targets].sort((a, b) => weight(b) - weight(a) || 0);
const listed = new Set(byWeight.slice(0, MOST_LISTED));
const links = new Map([
  [undefined, element("a", { href: "#all" }, "All targets", element("small", { class: "faint" }, "and their graph"))],
  ...targets.filter((target) => listed.has(target)).map((target) =>
    [target, element("a", { href: linkTo(target) }, target.name, element("small", {}, badge(target)))]),
]);
document.querySelector("nav").append(element("header", {}, "graphrun ", element("small", {}, version)), ...links.values());

function show() {
  if (!location.hash) address("target", byWeight.find(weight)?.name);
  const target = targets.find((one) => one.name === addressed("target"));
  links.forEach((link) => link.removeAttribute("aria-current"));
  links.get(target)?.setAttribute("aria-current", "page");
  document.title = `${target?.name ?? "All targets"} · graphrun report`;
  document.querySelector("main").replaceChildren(element("div", {}, target ? targetPage(target) : overview(targets)));
}

/** Shows the page from its top, or from the table that a link has filtered. The tables fit themselves first. */
function follow() {
  show();
  scrollTo(0, 0);
  queueMicrotask(() => document.getElementById(addressedTable())?.scrollIntoView());
}

history.scrollRestoration = "manual";
addEventListener("hashchange", follow);
addEventListener("resize", () => document.querySelectorAll("table").forEach(fit));
// A chart keeps the colours that it was drawn with, so a new colour scheme needs a redraw.
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", show);
follow();
