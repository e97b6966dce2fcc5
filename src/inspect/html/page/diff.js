// Shows the difference between two texts.
"use strict";

const CONTEXT_LINES = 3;
/** Beyond this many pairs of lines, the differing middle is shown as replaced. */
const MOST_LINE_PAIRS = 16e6;

/** Returns each line with its mark: " " if both lists have it, "-" if only the old one, and "+" if only the new. */
function markedLines(before, after) {
  let [start, oldEnd, newEnd] = [0, before.length, after.length];
  while (start < Math.min(oldEnd, newEnd) && before[start] === after[start]) start++;
  while (start < Math.min(oldEnd, newEnd) && before[oldEnd - 1] === after[newEnd - 1]) [oldEnd, newEnd] = [oldEnd - 1, newEnd - 1];
  const [old, now] = [before.slice(start, oldEnd), after.slice(start, newEnd)];
  const isSmall = old.length * now.length <= MOST_LINE_PAIRS;
  // Each cell has the length of the longest sequence that the two rests have in common.
  const common = isSmall ? Array.from({ length: old.length + 1 }, () => new Uint16Array(now.length + 1)) : [];
  for (let i = common.length - 2; i >= 0; i--) {
    for (let j = now.length - 1; j >= 0; j--) common[i][j] = old[i] === now[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  }
  const marked = before.slice(0, start).map((line) => [" ", line]);
  for (let [i, j] = [0, 0]; i < old.length || j < now.length; ) {
    if (i < old.length && old[i] === now[j]) marked.push([" ", old[i++]]), j++;
    else if (j === now.length || (i < old.length && (!isSmall || common[i + 1][j] >= common[i][j + 1]))) marked.push(["-", old[i++]]);
    else marked.push(["+", now[j++]]);
  }
  return marked.concat(before.slice(oldEnd).map((line) => [" ", line]));
}

/** Shows the lines that differ between two lists, with a few lines around them. */
function diff(before, after) {
  const marked = markedLines(before, after);
  const isShown = (at) => marked.slice(Math.max(0, at - CONTEXT_LINES), at + CONTEXT_LINES + 1).some(([mark]) => mark !== " ");
  const lines = marked.map(([mark, line], at) =>
    isShown(at) ? span({ "-": "bad", "+": "good" }[mark], `${mark} ${line}\n`) : at > 0 && isShown(at - 1) && span("faint", "…\n"));
  return lines.some(Boolean) ? element("pre", { class: "diff" }, lines) : element("p", {}, "There is no difference.");
}
