// A table that sorts and filters all its rows, and draws one page of them.
"use strict";

/** Lets the rows of a table wrap if it is too wide, so that no column is hidden or cut. */
function fit(grid) {
  grid.classList.remove("wrapped");
  grid.classList.toggle("wrapped", grid.parentElement.scrollWidth > grid.parentElement.clientWidth);
}

/**
 * Builds a table. Each column has a `name` and a function `value(row)`. It may also have `show(row)`,
 * which formats the cell, and `kind`, the cell's class. `decorate` is called with each row's element
 * and the row. A table with an `id` keeps its filter and its order in the address. The `hidden` columns
 * serve only the filter.
 */
function table(columns, rows, { id, pageSize = 10, hint, decorate, hidden = [] } = {}) {
  let [sorted, shown, page] = [rows, rows, 0];
  const keep = (what, value) => id && address(`${id}.${what}`, value);
  const kept = (what) => id && addressed(`${id}.${what}`);
  const [body, count] = [element("tbody"), element("output")];
  const kinds = columns.map(({ kind, value }) => kind ?? (rows.some((row) => typeof value(row) === "number") ? "number" : null));
  const pageButton = (name, step) => element("button", { click: () => draw(page + step) }, name);
  const [previous, next] = [pageButton("Previous", -1), pageButton("Next", 1)];

  function draw(wanted) {
    page = wanted;
    const [first, end] = [page && page * pageSize, Math.min((page + 1) * pageSize, shown.length)];
    body.replaceChildren(...shown.slice(first, end).map((row) => {
      const cell = ({ show, value }, index) => element("td", { class: kinds[index], "data-name": columns[index].name }, show ? show(row) : value(row));
      const line = element("tr", {}, columns.map(cell));
      decorate?.(line, row);
      return line;
    }));
    count.textContent = shown.length ? `${first + 1}–${end} of ${shown.length.toLocaleString("en")}` : "No row matches";
    [previous.disabled, next.disabled] = [page === 0, end === shown.length];
    queueMicrotask(() => fit(body.parentElement));
  }

  function filter() {
    let mistake;
    try {
      const tests = conditions(search.value, [...columns, ...hidden], rows);
      shown = sorted.filter((row) => tests.every((holds) => holds(row)));
    } catch (error) {
      [shown, mistake] = [[], error.message];
    }
    draw(0);
    search.setAttribute("aria-invalid", Boolean(mistake));
    if (mistake) count.replaceChildren(span("bad", mistake));
  }

  function sort(index, direction) {
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[index].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    // Empty cells come last either way.
    const order = ([a], [b]) => (a == null || b == null ? (a == null) - (b == null) : direction * ascending(a, b));
    sorted = rows.map((row) => [columns[index].value(row), row]).sort(order).map(([, row]) => row);
  }

  const heads = columns.map(({ name }, index) => {
    const click = () => {
      const direction = heads[index].getAttribute("aria-sort") === "ascending" ? -1 : 1;
      keep(direction > 0 ? "down" : "up", null);
      keep(direction > 0 ? "up" : "down", name);
      sort(index, direction);
      filter();
    };
    return element("th", { class: kinds[index] }, element("button", { click }, name));
  });
  const input = () => {
    keep("filter", search.value);
    filter();
  };
  const search = element("input", { type: "search", "aria-label": "Filter", placeholder: hint ?? "Filter", value: kept("filter"), input });
  columns.forEach(({ name }, index) => [kept("up"), kept("down")].includes(name) && sort(index, name === kept("up") ? 1 : -1));
  filter();
  return [
    (hint || rows.length > pageSize) && element("div", { class: "controls" }, search, count, previous, next),
    element("div", { class: "scroll" }, element("table", {}, element("thead", {}, element("tr", {}, heads)), body)),
  ];
}
