// The view state is stored in the URL fragment, so that a link or a reload restores it:
// `#KEY,KEY?NAME=JSON&NAME=JSON`, where the keys are those of the selected series.

/** @typedef {[number, number]} Interval */

/** @param {string} hash */
function parseHash(hash = location.hash) {
  const [path, query] = hash.slice(1).split("?");
  return { keys: [...new Set(path.split(",").filter(Boolean).map(Number))], params: new URLSearchParams(query) };
}

export function getSelectedKeys() {
  return parseHash().keys;
}

/**
 * Returns `undefined` if the parameter is absent or is not JSON.
 * @param {string} name
 * @returns {unknown}
 */
function getParam(name) {
  try {
    return JSON.parse(parseHash().params.get(name) ?? "");
  } catch {
    return undefined;
  }
}

/**
 * @param {unknown} value
 * @returns {value is Interval}
 */
function isInterval(value) {
  return Array.isArray(value) && value.length === 2 && value.every(Number.isFinite) && value[0] < value[1];
}

/** @param {string} name */
export function getInterval(name) {
  const value = getParam(name);
  return isInterval(value) ? value : undefined;
}

/** @param {string} name */
export function getBoolean(name) {
  const value = getParam(name);
  return typeof value === "boolean" ? value : undefined;
}

/** @param {string} name */
export function getString(name) {
  const value = getParam(name);
  return typeof value === "string" ? value : undefined;
}

/** The periods that are selected on the timeline. They apply to whichever series is open. */
export function getPeriods() {
  return [getInterval("a"), getInterval("b")].filter((period) => period !== undefined);
}

/**
 * Returns the fragment that selects `keys` and has the current parameters.
 * @param {number[]} keys
 * @param {Record<string, unknown>} [changes] `undefined` removes a parameter.
 */
export function buildHash(keys, changes = {}) {
  const { params } = parseHash();
  for (const [name, value] of Object.entries(changes)) {
    if (value === undefined) params.delete(name);
    else params.set(name, JSON.stringify(value));
  }
  return `#${keys.join()}${params.size > 0 ? `?${params}` : ""}`;
}

/**
 * Changes the view without adding an entry to the browser's history.
 * @param {Record<string, unknown>} changes
 * @param {number[]} [keys]
 */
export function updateRoute(changes, keys = getSelectedKeys()) {
  history.replaceState(null, "", buildHash(keys, changes));
  dispatchEvent(new Event("hashchange"));
}
