// Small helpers. Users' text reaches the page only as text nodes and attribute values.
"use strict";

function element(tag, attributes = {}, ...children) {
  const node = ["svg", "path"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child != null && child !== false) node.append(child);
  return node;
}

const span = (kind, text) => element("span", { class: kind }, text);

function section(id, title, { note, controls } = {}, ...content) {
  const header = element("header", {}, element("h2", {}, title), controls);
  return element("section", { id }, header, note && element("p", {}, note), content);
}

/** Formats a number with four significant digits, or with all the digits before the point if there are more. */
const figure = (number) => (number == null ? "" : Math.abs(number) >= 1000 ? number.toFixed(0) : number.toPrecision(4));
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const describe = (pairs) => pairs.filter(([, value]) => value != null).map((pair) => pair.join("=")).join(" ");
const varies = (items, value) => items.some((item) => value(item) !== value(items[0]));
const linkTo = (target) => `#target=${encodeURIComponent(target.name)}`;

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    const name = key(item);
    if (!groups.has(name)) groups.set(name, []);
    groups.get(name).push(item);
  }
  return groups;
}

const collator = new Intl.Collator("en", { numeric: true });
const ascending = (a, b) => (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a, b));
