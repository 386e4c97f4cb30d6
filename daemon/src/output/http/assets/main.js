// Receives the daemon's updates, and renders the table, the cards and the alerts that the URL selects.

import { showAlerts } from "./alerts.js";
import { buildUrl, fetchJson } from "./api.js";
import { Card } from "./card.js";
import { clearColorCache, createElement, findElement, setChildren, setText, showMessage, showStatus } from "./dom.js";
import { getSelectedKeys, updateRoute } from "./route.js";
import { focusRow, listMatches, searchBox, showTable } from "./table.js";

/** @typedef {import("./api.js").SeriesLine} SeriesLine */

const MAX_CARDS = 6;
/** The daemon sends an update at least every four seconds. */
const CONNECTION_TIMEOUT_MS = 10000;
/** A hidden or paused page has no event stream, and polls for its title instead. */
const TITLE_POLL_INTERVAL_MS = 3000;

/** @type {import("./api.js").TableUpdate} */
let table = { columns: [], series: [], period: null, hasHistory: false, maxLayers: 0 };
/** @type {import("./api.js").IncidentLine[]} */
let incidents = [];
/** @type {Record<number, import("./api.js").CardData>} */
let finalCards = {};
/** @type {Map<string, Card>} */
const cards = new Map();
/** Counts the updates of `table`. */
let version = 0;
/** @type {EventSource | null} */
let eventSource = null;
let timeoutId = 0;
/** @type {number | undefined} */
let pauseId;
let isFinished = false;
let isOffline = false;

/** A hidden page closes its stream, because a browser allows few connections for each host. */
function updateConnection() {
  eventSource?.close();
  eventSource = null;
  clearTimeout(timeoutId);
  if (pauseId !== undefined || document.hidden) return;
  eventSource = new EventSource("page/updates");
  eventSource.onerror = showOffline;
  eventSource.onmessage = (event) => {
    restartTimeout();
    applyUpdate(JSON.parse(event.data));
  };
  restartTimeout();
}

function restartTimeout() {
  clearTimeout(timeoutId);
  timeoutId = setTimeout(() => {
    showOffline();
    updateConnection();
  }, CONNECTION_TIMEOUT_MS);
}

function showOffline() {
  const [status, message] = isFinished
    ? [{ severity: "stale", text: "finished, and densight has exited" }, "densight has exited. These are its final results."]
    : [{ severity: "alert", text: "disconnected" }, "Disconnected. These are the last results; the page reconnects by itself."];
  showStatus(findElement("#input-status"), status);
  showStatus(findElement("#offline"), { ...status, text: `${message} Zoom, Log, CSV, overlays and periods are unavailable.` }).hidden = false;
  if (isOffline) return;
  isOffline = true;
  renderPage();
}

/** @param {import("./api.js").PageUpdate} update */
function applyUpdate(update) {
  const needsRender = isOffline || update.table || update.incidents;
  isOffline = false;
  isFinished = update.isFinished;
  finalCards = isFinished ? (update.finalCards ?? finalCards) : {};
  incidents = update.incidents ?? incidents;
  if (update.table) [table, version] = [update.table, version + 1];
  findElement("#offline").hidden = true;
  showStatus(findElement("#input-status"), update.pauseId === null ? update.inputStatus : { severity: "stale", text: "paused" });
  setText(findElement("#line-counts"), [update.lineCounts, table.period].filter(Boolean).join(" · "));
  showList("#notices", update.notices);
  showList("#skipped", update.skipMessages);
  showTitle(table.series.filter(({ severity }) => severity === "alert").length);
  if (needsRender) renderPage();
}

/**
 * @param {string} selector Selects a section with a list.
 * @param {string[]} lines
 */
function showList(selector, lines) {
  findElement(selector).hidden = lines.length === 0;
  setChildren(findElement(`${selector} ul`), lines.map((line) => createElement("li", line)));
}

/** @param {number} alertingCount */
function showTitle(alertingCount) {
  document.title = alertingCount > 0 ? `▲ ${alertingCount} alerting · densight` : "densight";
}

function renderPage() {
  const { series } = table;
  const keys = getSelectedKeys();
  const selected = keys.flatMap((key) => series.find((line) => line.key === key) ?? []).slice(0, table.maxLayers);
  const matches = listMatches(table);
  findElement("#pause").toggleAttribute("disabled", isOffline && pauseId === undefined);
  findElement("#side").hidden = series.length < 2;
  showTable(table, matches, selected);
  showAlerts(incidents, series, selected);

  const overview = matches.slice(0, MAX_CARDS);
  showCards(selected.length > 0 ? [selected] : overview.map((line) => [line]));
  const isUnknown = series.length > 0 && selected.length < keys.length;
  showMessage(findElement("#unknown"), isUnknown ? "The link names a series that this run does not have, or does not have yet." : "");
  const emptyMessage = series.length > 0 ? "No series matches the search." : isFinished ? "The input had no rows." : "Waiting for data.";
  showMessage(findElement("#empty"), cards.size > 0 ? "" : emptyMessage);
  const isTruncated = selected.length === 0 && matches.length > MAX_CARDS;
  const lacksHistory = !table.hasHistory && series.some(({ hasSteps }) => hasSteps);
  showMessage(findElement("#timeline-hint"), lacksHistory ? "For a timeline, run with --step, such as --step 10s, or with --history." : "");
  showMessage(findElement("#more"), isTruncated ? `These are the first ${MAX_CARDS} of ${matches.length} series in the table.` : "");
}

/** @param {SeriesLine[][]} groups The series of each card. */
function showCards(groups) {
  const ids = groups.map((group) => (group.length > 1 ? "overlay" : String(group[0].key)));
  for (const [id, card] of cards) {
    if (ids.includes(id)) continue;
    card.destroy();
    cards.delete(id);
  }
  const visible = ids.map((id) => cards.get(id) ?? new Card(id));
  setChildren(findElement("#cards"), visible.map((card) => card.element));
  const neighbours = groups.map(([{ key }]) => key).sort();
  visible.forEach((card, index) => {
    const group = groups[index];
    const isSingle = group.length === 1;
    cards.set(card.id, card);
    card.update({
      keys: group.map(({ key }) => key),
      neighbours,
      hasTimeline: table.hasHistory && isSingle && groups.length <= 2 && group[0].hasSteps,
      finalData: isSingle ? finalCards[group[0].key] : undefined,
      version,
      pauseId,
      isOffline,
    });
  });
}

/** @param {number} offset From the selected row of the table. */
function selectAdjacentSeries(offset) {
  const matches = listMatches(table);
  const index = matches.findIndex(({ key }) => key === getSelectedKeys().at(-1));
  const next = matches[Math.max(0, Math.min(matches.length - 1, index + offset))];
  if (!next) return;
  updateRoute({}, [next.key]);
  focusRow(next.key);
}

function showAllSeries() {
  searchBox.value = "";
  searchBox.blur();
  updateRoute({}, []);
}

/** The daemon keeps the paused data, so that every control applies to it. */
async function togglePause() {
  /** @type {import("./api.js").PageUpdate | undefined} */
  const update = pauseId === undefined ? await fetchJson(buildUrl("pause")).catch(showOffline) : undefined;
  pauseId = update?.pauseId ?? undefined;
  findElement("#pause").ariaPressed = String(pauseId !== undefined);
  updateConnection();
  if (update) applyUpdate(update);
}

/** @param {KeyboardEvent} event */
function handleKey(event) {
  const { key, target } = event;
  if (event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
  if (key === "Escape") showAllSeries();
  else if (["ArrowDown", "ArrowUp"].includes(key) && table.series.length > 1 && target !== findElement("#incidents")) {
    selectAdjacentSeries(key === "ArrowDown" ? 1 : -1);
  } else if (target === searchBox) return;
  else if (key === "/") searchBox.focus();
  else if (key === "p") togglePause();
  else {
    // Any other key is offered to the first chart, unless a chart has already received it.
    const chart = target instanceof Element && target.matches(".chart") ? null : document.querySelector(".chart");
    const copy = new KeyboardEvent("keydown", { key, shiftKey: event.shiftKey, cancelable: true });
    if (!(chart instanceof HTMLElement) || chart.dispatchEvent(copy)) return;
    chart.focus();
  }
  event.preventDefault();
}

function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
  clearColorCache();
  cards.forEach((card) => card.draw());
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.onchange = applyTheme;
findElement("#theme").onclick = () => {
  const isDark = (localStorage.getItem("theme") ?? (prefersDark.matches ? "dark" : "light")) === "dark";
  localStorage.setItem("theme", isDark ? "light" : "dark");
  applyTheme();
};
findElement("#pause").onclick = togglePause;
findElement("#all").onclick = showAllSeries;
searchBox.oninput = () => updateRoute({}, getSelectedKeys().length > 1 ? getSelectedKeys() : []);
addEventListener("hashchange", renderPage);
addEventListener("keydown", handleKey);
document.addEventListener("visibilitychange", updateConnection);
setInterval(() => {
  if (!eventSource) fetchJson(buildUrl("alerting")).then(showTitle, showOffline);
}, TITLE_POLL_INTERVAL_MS);
applyTheme();
updateConnection();
