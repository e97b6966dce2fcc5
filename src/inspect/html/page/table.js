// A table that sorts and filters all its rows, and draws one page of them.
"use strict";

const RELATIONS = new Map([
  ["=", (order) => order === 0],
  ["!=", (order) => order !== 0],
  ["<", (order) => order < 0],
  ["<=", (order) => order <= 0],
  [">", (order) => order > 0],
  [">=", (order) => order >= 0],
]);

/** Turns one word of a filter into a test for rows. The word is a comparison such as `time_ms<2`, or text that some cell must contain. */
function condition(word, columns) {
  const [, name, relation, wanted] = word.match(/^(.+?)(<=|>=|!=|=|<|>)(.*)$/) ?? [];
  const plain = (value) => String(value ?? "").replaceAll(" ", "").toLowerCase();
  const column = columns.find((one) => one.name === name) ?? columns.find((one) => name && plain(one.name) === plain(name));
  if (!column) return (row) => columns.some((one) => plain(one.value(row)).includes(plain(word)));
  if (wanted === "") return () => true;
  return (row) => {
    const value = column.value(row);
    const order = typeof value === "number" ? value - Number(wanted) : collator.compare(plain(value), plain(wanted));
    return value != null && RELATIONS.get(relation)(order);
  };
}

/**
 * Builds a table. Each column has a `name` and a function `value(row)`. It may also have `show(row)`,
 * which formats the cell, and `kind`, the cell's class. `decorate` is called with each row's element
 * and the row.
 */
function table(columns, rows, { pageSize = 10, hint, decorate } = {}) {
  let [sorted, shown, conditions, page] = [rows, rows, [], 0];
  const [body, count] = [element("tbody"), element("output")];
  const kinds = columns.map(({ kind, value }) => kind ?? (rows.some((row) => typeof value(row) === "number") ? "number" : null));
  const pageButton = (name, step) => element("button", { click: () => draw(page + step) }, name);
  const [previous, next] = [pageButton("Previous", -1), pageButton("Next", 1)];

  function draw(wanted) {
    page = wanted;
    const [first, end] = [page * pageSize, Math.min((page + 1) * pageSize, shown.length)];
    body.replaceChildren(...shown.slice(first, end).map((row) => {
      const cell = ({ show, value }, index) => element("td", { class: kinds[index] }, show ? show(row) : value(row));
      const line = element("tr", {}, columns.map(cell));
      decorate?.(line, row);
      return line;
    }));
    count.textContent = shown.length ? `${first + 1}–${end} of ${shown.length.toLocaleString("en")}` : "No row matches";
    [previous.disabled, next.disabled] = [page === 0, end === shown.length];
  }

  function filter() {
    shown = sorted.filter((row) => conditions.every((holds) => holds(row)));
    draw(0);
  }

  function sort(index) {
    const direction = heads[index].getAttribute("aria-sort") === "ascending" ? -1 : 1;
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[index].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    // Empty cells come last either way.
    const order = ([a], [b]) => (a == null || b == null ? (a == null) - (b == null) : direction * ascending(a, b));
    sorted = rows.map((row) => [columns[index].value(row), row]).sort(order).map(([, row]) => row);
    filter();
  }

  const heads = columns.map(({ name }, index) =>
    element("th", { class: kinds[index] }, element("button", { click: () => sort(index) }, name)));
  const input = (event) => {
    const words = event.target.value.replace(/\s*(<=|>=|!=|=|<|>)\s*/g, "$1").split(/\s+/).filter(Boolean);
    conditions = words.map((word) => condition(word, columns));
    filter();
  };
  const search = element("input", { type: "search", "aria-label": "Filter", placeholder: hint ?? "Filter", input });
  draw(0);
  return [
    (hint || rows.length > pageSize) && element("div", { class: "controls" }, search, count, previous, next),
    element("div", { class: "scroll" }, element("table", {}, element("thead", {}, element("tr", {}, heads)), body)),
  ];
}
