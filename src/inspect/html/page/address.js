// The page's state lives in the URL's fragment, so that a link, a reload and Back all keep it.
"use strict";

const addressed = (name) => new URLSearchParams(location.hash.slice(1)).get(name);

/** Notes a choice in the address, in place of the current entry in the history. */
function address(name, value) {
  const state = new URLSearchParams(location.hash.slice(1));
  if (value == null || value === "") state.delete(name);
  else state.set(name, value);
  history.replaceState(null, "", `#${state}`);
}

/** Chooses an entry of a drop-down list, as a user would. */
function pick(list, index) {
  list.selectedIndex = index;
  list.dispatchEvent(new Event("change"));
}

/** The id of the table whose filter or order the address has, if there is one. */
const addressedTable = () => [...new URLSearchParams(location.hash.slice(1)).keys()].findLast((key) => key.includes("."))?.split(".")[0];

/** Builds a drop-down list whose choice is kept under `key`. `choose` gets the position of the chosen name, at once and after each change. */
function chooser(key, label, names, choose, usual = 0) {
  const change = () => {
    address(key, names[list.selectedIndex]);
    choose(list.selectedIndex);
  };
  const list = element("select", { "aria-label": label, change }, names.map((name) => element("option", {}, name)));
  list.selectedIndex = names.includes(addressed(key)) ? names.indexOf(addressed(key)) : usual;
  choose(list.selectedIndex);
  return list;
}
