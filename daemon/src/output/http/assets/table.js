// The sortable table of series. Its check boxes select the series to overlay.

import { cloneTemplate, createElement, findElement, setChildren, setText, showMessage } from "./dom.js";
import { buildHash, getSelectedKeys, getString, updateRoute } from "./route.js";

/** @typedef {import("./api.js").SeriesLine} SeriesLine */

/** Rows are added in pages of this size, which bounds the cost of an update. */
const PAGE_SIZE = 100;
const STATE_NAMES = new Map([["alert", "alerting"], ["stale", "stale"], ["learning", "learning"], ["normal", "normal"]]);
const SEVERITIES = [...STATE_NAMES.keys()];
const naturalOrder = new Intl.Collator("en", { numeric: true });

export const searchBox = /** @type {HTMLInputElement} */ (findElement("#search"));
const body = findElement("#series tbody");
/** @type {Map<number, HTMLElement>} */
let rows = new Map();
let maxRowCount = PAGE_SIZE;

/** Returns the sort column, which is "" for the daemon's order, and whether its natural direction is reversed. */
function getSortOrder() {
  const sort = getString("sort") ?? "";
  return { column: sort.replace(/^-/, ""), isReversed: sort.startsWith("-") };
}

/**
 * Returns the series that match the search, in the order of the table.
 * @param {import("./api.js").TableUpdate} table
 */
export function listMatches({ columns, series }) {
  const words = searchBox.value.toLowerCase().split(/\s+/);
  const matches = series.filter(({ title }) => words.every((word) => title.toLowerCase().includes(word)));
  const { column, isReversed } = getSortOrder();
  const sign = isReversed ? -1 : 1;
  const index = columns.indexOf(column);
  /** @type {(line: SeriesLine) => number} Series without a value are last in both directions. */
  const getRank = ({ severity, cells }) => {
    if (column === "state") return severity === null ? Number.MAX_VALUE : sign * SEVERITIES.indexOf(severity);
    const [value] = cells[index];
    return value === null ? Number.MAX_VALUE : -sign * value;
  };
  if (column === "series") matches.sort((a, b) => sign * naturalOrder.compare(a.title, b.title));
  else if (column === "state" || index >= 0) matches.sort((a, b) => getRank(a) - getRank(b));
  return matches;
}

/**
 * @param {import("./api.js").TableUpdate} table
 * @param {SeriesLine[]} matches
 * @param {SeriesLine[]} selected
 */
export function showTable({ columns, series, maxLayers }, matches, selected) {
  const allLink = findElement("#all");
  setText(allLink, matches.length === series.length ? `All ${series.length} series` : `${matches.length} of ${series.length} series · All`);
  allLink.setAttribute("href", buildHash([]));
  findElement("nav .hint").hidden = series.every(({ overlayGroup }) => overlayGroup === null);
  const hasStates = series.some(({ severity }) => severity !== null);
  const headers = ["series", ...columns, ...(hasStates ? ["state"] : [])].map(createHeader);
  setChildren(findElement("#series thead tr"), [createElement("td"), ...headers]);

  maxRowCount = Math.max(maxRowCount, matches.indexOf(selected[0]) + 1);
  const visible = matches.slice(0, maxRowCount);
  rows = new Map(visible.map(({ key }) => [key, rows.get(key) ?? cloneTemplate("#row")]));
  // The table is one stop for the Tab key, and the arrow keys move within it.
  const tabStop = visible.find((line) => selected.includes(line)) ?? visible[0];
  for (const line of visible) {
    const row = /** @type {HTMLElement} */ (rows.get(line.key));
    const texts = [...line.cells.map(([, text]) => text), ...(hasStates ? [line.verdict ?? STATE_NAMES.get(line.severity ?? "") ?? ""] : [])];
    updateRow(row, line, texts, [...columns, "state"]);
    const [checkBox, link] = /** @type {[HTMLInputElement, HTMLElement]} */ ([findElement("input", row), findElement("a", row)]);
    checkBox.checked = selected.includes(line);
    row.ariaCurrent = String(checkBox.checked);
    const canOverlay = line.overlayGroup !== null && selected.every(({ overlayGroup }) => overlayGroup === line.overlayGroup);
    checkBox.disabled = !checkBox.checked && (!canOverlay || selected.length >= maxLayers);
    checkBox.tabIndex = link.tabIndex = line === tabStop ? 0 : -1;
  }
  setChildren(body, [...rows.values()]);
  showMessage(findElement("#more-rows"), matches.length > visible.length ? `Show more (${matches.length - visible.length} left)` : "");
}

/** @param {number} key */
export function focusRow(key) {
  rows.get(key)?.querySelector("a")?.focus();
}

/** @param {string} name */
function createHeader(name) {
  const header = createElement("th", [createElement("button", name)]);
  const { column, isReversed } = getSortOrder();
  header.dataset.column = name;
  if (name === column) header.ariaSort = (name === "series") === isReversed ? "descending" : "ascending";
  return header;
}

/**
 * @param {HTMLElement} row
 * @param {SeriesLine} line
 * @param {string[]} texts
 * @param {string[]} columns The name of the column of each text.
 */
function updateRow(row, { key, title, severity }, texts, columns) {
  Object.assign(row.dataset, { key, severity: severity ?? "" });
  const link = findElement("a", row);
  setText(link, title);
  link.setAttribute("href", buildHash([key]));
  findElement("input", row).ariaLabel = `Overlay ${title}`;
  while (row.children.length > texts.length + 2) row.lastElementChild?.remove();
  texts.forEach((text, index) => {
    const cell = row.children[index + 2] ?? row.appendChild(createElement("td"));
    cell.setAttribute("data-column", columns[index]);
    setText(cell, text);
  });
}

body.onchange = (/** @type {Event} */ { target }) => {
  const key = Number(/** @type {HTMLElement} */ (target).closest("tr")?.dataset.key);
  const keys = getSelectedKeys();
  updateRoute({}, keys.includes(key) ? keys.filter((other) => other !== key) : [...keys, key]);
};
// Clicks on one header cycle through its natural direction, the reverse, and the daemon's order.
findElement("#series thead").onclick = ({ target }) => {
  const name = /** @type {HTMLElement} */ (target).closest("th")?.dataset.column;
  if (!name) return;
  const { column, isReversed } = getSortOrder();
  updateRoute({ sort: name !== column ? name : isReversed ? undefined : `-${name}` });
  findElement(`#series th[data-column="${name}"] button`).focus();
};
findElement("#more-rows").onclick = () => {
  maxRowCount += PAGE_SIZE;
  updateRoute({});
};
