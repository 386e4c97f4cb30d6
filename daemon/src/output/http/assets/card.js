// A card: the chart and statistics of one series, of selected periods, or of an overlay.

import { Loader, ResponseError, buildUrl } from "./api.js";
import { Chart } from "./chart.js";
import { CHARACTER_WIDTH, cloneTemplate, createElement, findElement, setChildren, setText, showMessage, showStatus } from "./dom.js";
import { buildHash, getBoolean, getInterval, getPeriods, updateRoute } from "./route.js";
import { Timeline } from "./timeline.js";

/** @typedef {import("./api.js").CardData} CardData */
/**
 * @typedef {object} CardContext
 * @property {number[]} keys The series to display.
 * @property {number[]} neighbours The series of all visible cards.
 * @property {boolean} hasTimeline
 * @property {number} version Changes when the daemon has new data.
 * @property {number | undefined} pauseId
 * @property {boolean} isOffline
 * @property {CardData | undefined} finalData What to display if the daemon is offline.
 */

export class Card {
  /** @type {CardContext | null} */
  #context = null;
  /** @type {CardData | null} */
  #data = null;
  /** The keys that `#data` was loaded for. */
  #dataKeys = "";
  #error = "";
  /** @type {Chart | null} */
  #chart = null;
  #timeline;
  /** @type {Loader<CardData>} */
  #loader = new Loader(
    (data) => this.#setData(data, ""),
    (error) => this.#setData(null, error instanceof ResponseError ? error.message : "densight does not respond."),
  );
  #resizeObserver = new ResizeObserver(() => {
    if (this.#context) this.update(this.#context);
    this.draw();
  });

  /** @param {string} id The prefix of its parameters in the URL. */
  constructor(id) {
    this.id = id;
    this.element = cloneTemplate("#card");
    this.element.dataset.id = id;
    this.#timeline = new Timeline(this.#findPart("timeline"));
    this.#findPart("reset").onclick = () => this.#setZoom(undefined);
    this.#findPart("wider").onclick = () => this.#setZoom(this.#data?.chart?.widerRange);
    this.#findPart("full").onclick = () => this.#setZoom(this.#data?.chart?.fullRange ?? undefined);
    this.#findPart("log").onclick = () => updateRoute({ [`${id}.log`]: !this.#data?.chart?.isLog, [`${id}.zoom`]: undefined });
    this.#resizeObserver.observe(this.#findPart("drawing"));
  }

  /** @param {CardContext} context */
  update(context) {
    const { keys, neighbours, hasTimeline, version, pauseId: pause, isOffline, finalData } = (this.#context = context);
    const [log, zoom] = [getBoolean(`${this.id}.log`), getInterval(`${this.id}.zoom`)];
    const periods = hasTimeline ? getPeriods() : [];
    const characters = Math.max(20, Math.min(250, Math.round((this.element.clientWidth - 100) / CHARACTER_WIDTH)));
    this.#findPart("title").setAttribute("href", buildHash(keys));
    this.#findPart("reset").hidden = !zoom;
    this.element.classList.toggle("has-timeline", hasTimeline);
    this.element.querySelectorAll("button").forEach((button) => (button.disabled = isOffline));
    if (isOffline) {
      this.#findPart("csv").removeAttribute("href");
      this.#loader.cancel();
      const hasData = this.#data !== null && this.#dataKeys === keys.join();
      const fallback = finalData ?? null;
      if (!hasData || (fallback && !log && !zoom && periods.length === 0 && fallback.rows !== this.#data?.rows)) {
        this.#data = null;
        this.#setData(fallback, fallback ? "" : "This chart cannot be loaded, because densight is not running.");
      }
    } else {
      this.#findPart("csv").setAttribute("href", buildUrl("csv", { keys, periods, pause }));
      this.#loader.load(buildUrl("card", { keys, neighbours, periods, log, zoom, pause, characters }), version);
    }
    this.#timeline.update(hasTimeline && !isOffline ? { key: keys[0], log, pause, characters } : null, version, isOffline);
  }

  draw() {
    if (!this.element.isConnected) return;
    showMessage(this.#findPart("error"), this.#error);
    this.#findPart("drawing").hidden = !this.#data?.chart;
    this.#findPart("blank").hidden = !this.#data || Boolean(this.#data.chart);
    this.#timeline.draw();
    const { title = "", rows = "", status, statistics = [], table = [], weights = [], chart } = this.#data ?? {};
    setText(this.#findPart("title"), title);
    setText(this.#findPart("rows"), rows);
    this.#findPart("csv").setAttribute("download", `${title.replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 80)}.csv`);
    showStatus(this.#findPart("status"), status ?? { severity: "", text: "" }).hidden = !status;
    setChildren(this.#findPart("statistics"), statistics.map(([name, value]) => createDefinition(name, [new Text(value)])));
    setChildren(this.#findPart("layers"), table.map(createLayerRow));
    this.#findPart("features").hidden = weights.length === 0;
    setChildren(this.#findPart("weights"), weights.map(createWeightBar));
    if (chart) this.#drawChart(chart, title);
  }

  destroy() {
    this.#loader.cancel();
    this.#timeline.update(null, 0, false);
    this.#resizeObserver.disconnect();
    this.#chart?.destroy();
    this.element.remove();
  }

  /**
   * @param {import("./chart.js").ChartData} chart
   * @param {string} title
   */
  #drawChart(chart, title) {
    setText(this.#findPart("x-title"), chart.x.title);
    setText(this.#findPart("y-title"), chart.y.title);
    setText(this.#findPart("notes"), chart.notes.join(" · "));
    setChildren(this.#findPart("legend"), chart.legend.map(([role, name]) => createElement("li", name, role)));
    this.#findPart("log").ariaPressed = String(chart.isLog);
    this.#findPart("full").hidden = !chart.fullRange;
    this.#findPart("chart").ariaLabel = `Chart of ${title}. The left and right arrows read its values.`;
    this.#chart ??= new Chart(this.#findPart("chart"), chart, (zoom) => this.#setZoom(zoom));
    this.#chart.draw(chart);
  }

  /**
   * Without `data`, the last chart stays visible.
   * @param {CardData | null} data
   * @param {string} error
   */
  #setData(data, error) {
    if (data) [this.#data, this.#dataKeys] = [data, this.#context?.keys.join() ?? ""];
    this.#error = error;
    this.draw();
  }

  /** @param {import("./route.js").Interval | undefined} zoom */
  #setZoom(zoom) {
    if (!this.#context?.isOffline) return updateRoute({ [`${this.id}.zoom`]: zoom });
    this.#setData(null, "The chart cannot be zoomed, because densight is not running.");
  }

  /** @param {string} className */
  #findPart(className) {
    return findElement(`.${className}`, this.element);
  }
}

/**
 * @param {string} name
 * @param {Node[]} content
 */
function createDefinition(name, content) {
  return createElement("div", [createElement("dt", name), createElement("dd", content)]);
}

/** @param {[string, number]} feature */
function createWeightBar([name, weight]) {
  const meter = createElement("meter");
  meter.setAttribute("value", String(weight));
  return createDefinition(name, [meter, new Text(` ${(100 * weight).toFixed(weight < 0.1 ? 1 : 0)}%`)]);
}

/**
 * @param {string[]} cells
 * @param {number} rowIndex The header is row 0, and each later row is a layer.
 */
function createLayerRow(cells, rowIndex) {
  if (rowIndex === 0) return createElement("tr", cells.map((text) => createElement("th", text)));
  const [name, ...values] = cells;
  return createElement("tr", [createElement("th", name, `layer-${rowIndex - 1}`), ...values.map((text) => createElement("td", text))]);
}
