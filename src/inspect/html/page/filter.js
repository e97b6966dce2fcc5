// Reads a table's filter.
"use strict";

const RELATIONS = new Map([
  ["<=", (order) => order <= 0],
  [">=", (order) => order >= 0],
  ["!=", (order) => order !== 0],
  ["==", (order) => order === 0],
  ["=", (order) => order === 0],
  ["<", (order) => order < 0],
  [">", (order) => order > 0],
]);
/** A value runs to the next space that is outside brackets and quotes. */
const VALUE = /^\s*(?:"([^"]*)"|((?:[[(].*?[\])]+(?=\s|$)|\S)*))/;

const plain = (value) => String(value ?? "").replaceAll(" ", "").toLowerCase();

/** Returns a test for each term of a filter. Throws an error that explains a term that cannot be meant. */
function conditions(text, columns, rows) {
  // A longer name comes first, since a name may have spaces and relations in it.
  const named = columns.flatMap((column) => [column.name, ...(column.aliases ?? [])].map((name) => [name, column])).sort(([a], [b]) => b.length - a.length);
  const tests = [];
  for (let rest = text.trim(); rest; rest = rest.trimStart()) {
    const relationAfter = (name) => [...RELATIONS.keys()].find((relation) => rest.slice(name.length).trimStart().startsWith(relation));
    const starts = (same) => named.find(([name]) => same(rest.slice(0, name.length), name) && relationAfter(name));
    const [name, column] = starts((a, b) => a === b) ?? starts((a, b) => a.toLowerCase() === b.toLowerCase()) ?? [];
    const relation = column && relationAfter(name);
    if (column) rest = rest.slice(rest.indexOf(relation, name.length) + relation.length);
    const [whole, quoted, bare] = rest.match(VALUE);
    const unknown = !column && quoted == null && rest.match(/^([^\s<>=!]*)\s*(?:!?=|<|>)/);
    if (unknown) throw new Error(`There is no column "${unknown[1]}". The columns are: ${columns.map((one) => one.name).join(", ")}.`);
    const wanted = quoted ?? bare;
    tests.push(column ? comparison(column, relation, wanted, rows) : (row) => columns.some((one) => plain(one.value(row)).includes(plain(wanted))));
    rest = rest.slice(whole.length);
  }
  return tests;
}

function comparison({ name, value, rounded }, relation, wanted, rows) {
  if (wanted === "") throw new Error(`Give a value after ${name}${relation}.`);
  const isNumeric = rows.some((row) => typeof value(row) === "number");
  if (isNumeric && Number.isNaN(Number(wanted)) && !rows.some((row) => typeof value(row) === "string")) {
    throw new Error(`${name} holds numbers, and "${wanted}" is none.`);
  }
  const order = (cell) => {
    if (typeof cell !== "number") return collator.compare(plain(cell), plain(wanted));
    // A figure is equal to the number that the page shows for it.
    return rounded && Number(figure(cell)) === Number(wanted) ? 0 : cell - Number(wanted);
  };
  return (row) => (value(row) == null ? relation === "!=" : RELATIONS.get(relation)(order(value(row))));
}
