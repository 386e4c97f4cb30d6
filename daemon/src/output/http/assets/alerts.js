// The list of alerts: one line for each, with the times at which it was raised and cleared.

import { createElement, findElement, setChildren, setText, showMessage } from "./dom.js";
import { buildHash } from "./route.js";

const MAX_LINES = 200;

/**
 * @param {import("./api.js").IncidentLine[]} incidents The open ones first.
 * @param {import("./api.js").SeriesLine[]} series
 * @param {import("./api.js").SeriesLine[]} selected If not empty, only their alerts are listed.
 */
export function showAlerts(incidents, series, selected) {
  findElement("#alerts").hidden = incidents.length === 0;
  if (incidents.length === 0) return;
  const keys = new Map(series.toReversed().map(({ name, key }) => [name, key]));
  const matches = incidents.filter((incident) => selected.length === 0 || selected.some(({ name }) => name === incident.series));
  const openCount = matches.filter(({ cleared }) => cleared === null).length;
  const scope = selected.length === 0 ? "" : selected.length === 1 ? ` of ${selected[0].name}` : " of the selected series";
  setText(findElement("#alerts h2"), `Alerts${scope}: ${openCount} open, ${matches.length - openCount} cleared`);
  setChildren(findElement("#incidents"), matches.slice(0, MAX_LINES).map((incident) => createLine(incident, keys.get(incident.series))));
  const isTruncated = matches.length > MAX_LINES;
  showMessage(findElement("#alerts p"), isTruncated ? `The first ${MAX_LINES} are listed. Select a series to list its own.` : "");
}

/**
 * @param {import("./api.js").IncidentLine} incident
 * @param {number | undefined} key
 */
function createLine({ series, cause, raised, cleared }, key) {
  const link = createElement("a", series);
  if (key !== undefined) link.setAttribute("href", buildHash([key]));
  const times = createElement("span", `${raised} · ${cleared === null ? "still open" : `cleared ${cleared}`}`, "times");
  const line = createElement("li", [link, createElement("span", ` ${cause}`), times]);
  line.dataset.severity = cleared === null ? "alert" : "normal";
  return line;
}
