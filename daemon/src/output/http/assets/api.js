// Requests to the daemon. The types mirror the structs in `http/page`.

/** @typedef {import("./dom.js").Status} Status */
/** @typedef {{position: number, label: string}} Tick */
/** @typedef {{title: string, ticks: Tick[]}} Axis */
/**
 * @typedef {object} SeriesLine
 * @property {number} key
 * @property {string} name
 * @property {string} title
 * @property {string | null} overlayGroup
 * @property {boolean} hasSteps
 * @property {string | null} severity
 * @property {string | null} verdict
 * @property {[number | null, string][]} cells
 */
/** @typedef {{columns: string[], series: SeriesLine[], period: string | null, hasHistory: boolean, maxLayers: number}} TableUpdate */
/** @typedef {{series: string, cause: string, raised: string, cleared: string | null}} IncidentLine */
/**
 * @typedef {object} CardData
 * @property {string} title
 * @property {string} rows
 * @property {Status | null} status
 * @property {[string, string][]} statistics
 * @property {string[][]} table
 * @property {[string, number][]} weights
 * @property {import("./chart.js").ChartData | null} chart
 */
/**
 * @typedef {object} PageUpdate
 * @property {Status} inputStatus
 * @property {boolean} isFinished
 * @property {string} lineCounts
 * @property {string[]} skipMessages
 * @property {string[]} notices
 * @property {TableUpdate | null} table `null` if unchanged, as is `incidents`.
 * @property {IncidentLine[] | null} incidents
 * @property {number | null} pauseId
 * @property {Record<number, CardData> | null} finalCards
 */

/** After a request for new data, the next waits this multiple of its duration, which bounds the daemon's load. */
const IDLE_FACTOR = 4;

/** An error response, whose message is meant for the user. Any other error means that the daemon is unreachable. */
export class ResponseError extends Error {}

/**
 * @param {string} endpoint
 * @param {Record<string, unknown>} [params] Each defined value is sent as JSON.
 */
export function buildUrl(endpoint, params = {}) {
  const entries = Object.entries(params).filter(([, value]) => value !== undefined);
  return `page/${endpoint}?${new URLSearchParams(entries.map(([name, value]) => [name, JSON.stringify(value)]))}`;
}

/** @param {string} url */
export async function fetchJson(url) {
  const response = await fetch(url, { cache: "no-store" });
  if (!response.ok) throw new ResponseError(await response.text());
  return response.json();
}

/**
 * Keeps one resource up to date, with at most one request in flight.
 * @template T
 */
export class Loader {
  /** The URL and data version that are required. */
  #target = { url: "", version: -1 };
  /** The URL and data version of the last request. */
  #requested = this.#target;
  #isFetching = false;
  #nextRefreshTime = 0;
  #timer = 0;

  /**
   * @param {(data: T) => void} onData
   * @param {(error: unknown) => void} onError
   * @param {number} [minRefreshIntervalMs]
   */
  constructor(onData, onError, minRefreshIntervalMs = 0) {
    this.onData = onData;
    this.onError = onError;
    this.minRefreshIntervalMs = minRefreshIntervalMs;
  }

  /**
   * A new `url` is requested at once. A new `version` of the same URL is rate-limited.
   * @param {string} url
   * @param {number} version
   */
  load(url, version) {
    this.#target = { url, version };
    this.#requestIfDue();
  }

  cancel() {
    this.#requested = this.#target = { url: "", version: -1 };
  }

  async #requestIfDue() {
    const target = this.#target;
    const isSameUrl = target.url === this.#requested.url;
    if (this.#isFetching || (isSameUrl && target.version === this.#requested.version)) return;
    clearTimeout(this.#timer);
    const start = performance.now();
    if (isSameUrl && start < this.#nextRefreshTime) {
      this.#timer = setTimeout(() => this.#requestIfDue(), this.#nextRefreshTime - start + 1);
      return;
    }
    this.#requested = target;
    this.#isFetching = true;
    const showResult = await fetchJson(target.url).then(
      (data) => () => this.onData(data),
      (error) => () => this.onError(error),
    );
    const end = performance.now();
    this.#isFetching = false;
    this.#nextRefreshTime = end + Math.max(this.minRefreshIntervalMs, IDLE_FACTOR * (end - start));
    if (target.url === this.#target.url) showResult();
    this.#requestIfDue();
  }
}
