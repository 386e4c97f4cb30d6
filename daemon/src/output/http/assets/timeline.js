// The timeline of a series: a heat map with quantile lines and alert marks, on which periods are selected.

import { Loader, ResponseError, buildUrl } from "./api.js";
import { FONT_FAMILY, findElement, getColor, setText, showMessage, showReadout } from "./dom.js";
import { getInterval, getPeriods, updateRoute } from "./route.js";

/** @typedef {{start: number, end: number}} Period */
/** @typedef {{period: Period, left: number, right: number, intensities: number[], readout: string[]}} Column */
/**
 * @typedef {object} TimelineData Coordinates are axis positions in [0, 1].
 * @property {Period} period
 * @property {import("./api.js").Axis} x
 * @property {import("./api.js").Axis} y
 * @property {Column[]} columns
 * @property {number} maxIntensity
 * @property {[string, [number, number][][]][]} lines
 * @property {{left: number, right: number, label: string}[]} alerts
 */

const MIN_REFRESH_INTERVAL_MS = 500;
/** The margins of the heat map within the canvas, in pixels. The left one depends on the labels. */
const MARGIN = { top: 16, right: 14, bottom: 22 };
const LINE_COLORS = ["ink", "reference"];
const HINTS = ["Drag to select a period.", "Drag again to compare it with a second period.", "Dragging replaces period B."];

export class Timeline {
  /** @type {TimelineData | null} */
  #data = null;
  #error = "";
  /** @type {number | null} The time under the cursor. */
  #cursorTime = null;
  /** @type {number | null} The time at which the unfinished selection started. */
  #anchorTime = null;
  /** @type {Loader<TimelineData | null>} */
  #loader = new Loader(
    (data) => this.#setData(data, data ? "" : "This series has no steps to draw."),
    (error) => this.#setData(this.#data, error instanceof ResponseError ? error.message : ""),
    MIN_REFRESH_INTERVAL_MS,
  );
  #isOffline = false;
  #canvas;

  /** @param {HTMLElement} element */
  constructor(element) {
    this.element = element;
    this.#canvas = /** @type {HTMLCanvasElement} */ (findElement("canvas", element));
    this.#findPart("clear").onclick = () => updateRoute({ a: undefined, b: undefined });
    this.#findPart("zoom-time").onclick = () => updateRoute({ time: getPeriods().at(-1) });
    this.#findPart("reset-time").onclick = () => updateRoute({ time: undefined });
    this.#canvas.onkeydown = (event) => this.#handleKey(event);
    this.#canvas.onpointermove = (event) => this.#moveCursor(this.#getPointerTime(event));
    this.#canvas.onpointerdown = (event) => {
      this.#canvas.setPointerCapture(event.pointerId);
      this.#moveCursor(this.#getPointerTime(event));
      this.#anchorTime = this.#cursorTime;
    };
    this.#canvas.onpointerup = () => this.#finishSelection();
    this.#canvas.onpointerleave = this.#canvas.onpointercancel = this.#canvas.onblur = () => {
      this.#anchorTime = null;
      this.#moveCursor(null);
    };
  }

  /**
   * @param {Record<string, unknown> | null} params `null` stops the requests.
   * @param {number} version
   * @param {boolean} isOffline Whether the last data stays visible without `params`.
   */
  update(params, version, isOffline) {
    this.#isOffline = isOffline;
    if (params) this.#loader.load(buildUrl("timeline", { ...params, period: getInterval("time") }), version);
    else this.#loader.cancel();
    if (!params && !isOffline) [this.#data, this.#error] = [null, ""];
    this.draw();
  }

  draw() {
    const data = this.#data;
    const periodCount = getPeriods().length;
    this.element.hidden = !data && !this.#error;
    this.#findPart("clear").hidden = this.#findPart("zoom-time").hidden = periodCount === 0;
    this.#findPart("reset-time").hidden = !getInterval("time");
    this.#findPart("plot").hidden = !data;
    showMessage(this.#findPart("hint"), this.#error || (this.#isOffline ? "" : HINTS[periodCount]));
    const context = this.#canvas.getContext("2d");
    if (!data || !context) return;
    setText(this.#findPart("value-title"), data.y.title);
    setText(this.#findPart("time-title"), data.x.title);
    this.#findPart("alert-key").hidden = data.alerts.length === 0;
    this.#canvas.width = this.#canvas.clientWidth * devicePixelRatio;
    this.#canvas.height = this.#canvas.clientHeight * devicePixelRatio;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `12px ${FONT_FAMILY}`;
    this.#drawAxes(context, data);
    this.#drawCells(context, data);
    this.#drawSelections(context, data);
  }

  /**
   * @param {CanvasRenderingContext2D} context
   * @param {TimelineData} data
   */
  #drawAxes(context, { x, y }) {
    Object.assign(context, { fillStyle: getColor("muted"), textAlign: "right", textBaseline: "middle" });
    for (const tick of y.ticks) context.fillText(tick.label, this.#mapX(0) - 6, this.#mapY(tick.position));
    context.textAlign = "center";
    for (const { position, label } of x.ticks) {
      const maxCenter = this.#canvas.clientWidth - context.measureText(label).width / 2;
      context.fillRect(this.#mapX(position), this.#mapY(0), 1, 4);
      context.fillText(label, Math.min(this.#mapX(position), maxCenter), this.#mapY(0) + 13);
    }
    context.fillStyle = getColor("page");
    this.#fillRectangle(context, 0, 1, 0, 1);
  }

  /**
   * Draws the heat map, the quantile lines and the alert marks.
   * @param {CanvasRenderingContext2D} context
   * @param {TimelineData} data
   */
  #drawCells(context, { columns, maxIntensity, lines, alerts }) {
    for (let intensity = 1; intensity <= maxIntensity; intensity++) {
      context.fillStyle = getColor("accent", (0.9 * intensity) / maxIntensity);
      for (const { left, right, intensities } of columns) {
        intensities.forEach((own, index, { length }) => {
          if (own === intensity) this.#fillRectangle(context, left, right, index / length, (index + 1) / length);
        });
      }
    }
    lines.forEach(([, segments], index) => {
      context.beginPath();
      for (const points of segments) {
        points.forEach(([x, y], pointIndex) => context[pointIndex > 0 ? "lineTo" : "moveTo"](this.#mapX(x), this.#mapY(y)));
      }
      Object.assign(context, { strokeStyle: getColor(LINE_COLORS[index]), lineWidth: 1.5, lineJoin: "round" });
      context.stroke();
    });
    context.fillStyle = getColor("alert");
    for (const { left, right } of alerts) {
      context.fillRect(this.#mapX(left), MARGIN.top - 8, Math.max(3, this.#mapX(right) - this.#mapX(left)), 5);
      context.fillRect(this.#mapX(left), MARGIN.top - 13, 2, 13);
    }
  }

  /**
   * Draws the selected periods, the unfinished selection and the cursor.
   * @param {CanvasRenderingContext2D} context
   * @param {TimelineData} data
   */
  #drawSelections(context, { period: { start, end }, alerts }) {
    /** @type {(time: number) => number} */
    const toPosition = (time) => Math.max(0, Math.min(1, (time - start) / (end - start)));
    const pending = this.#getPendingPeriod();
    const periods = pending ? [...getPeriods().slice(0, 1), pending] : getPeriods();
    Object.assign(context, { font: `bold 12px ${FONT_FAMILY}`, textAlign: "left", lineWidth: 2 });
    periods.forEach((period, index) => {
      const [left, right] = period.map(toPosition);
      if (left === right) return;
      context.fillStyle = getColor(`layer-${index}`, 0.12);
      this.#fillRectangle(context, left, right, 0, 1);
      context.fillStyle = context.strokeStyle = getColor(`layer-${index}`);
      context.strokeRect(this.#mapX(left), this.#mapY(1), this.#mapX(right) - this.#mapX(left), this.#mapY(0) - this.#mapY(1));
      context.fillRect(this.#mapX(left), this.#mapY(1), 15, 16);
      context.fillStyle = getColor("card");
      context.fillText("AB"[index], this.#mapX(left) + 3, this.#mapY(1) + 9);
    });
    const column = this.#findColumn(this.#cursorTime);
    if (!column) return showMessage(this.#findPart("readout"), "");
    context.fillStyle = getColor("ink", 0.2);
    this.#fillRectangle(context, column.left, column.right, 0, 1);
    const labels = alerts.filter(({ left, right }) => left < column.right && right >= column.left).map(({ label }) => `▲ ${label}`);
    showReadout(this.#findPart("readout"), [...column.readout, ...labels.slice(0, 3)], this.#mapX(column.right));
  }

  /**
   * Rounds to device pixels, so that adjacent cells have no seam.
   * @param {CanvasRenderingContext2D} context
   * @param {number} left An axis position, as are the other edges.
   * @param {number} right
   * @param {number} bottom
   * @param {number} top
   */
  #fillRectangle(context, left, right, bottom, top) {
    const edges = [this.#mapX(left), this.#mapX(right), this.#mapY(top), this.#mapY(bottom)];
    const [x0, x1, y0, y1] = edges.map((edge) => Math.round(edge * devicePixelRatio) / devicePixelRatio);
    context.fillRect(x0, y0, Math.max(1, x1 - x0), y1 - y0);
  }

  /** The size of the canvas in CSS pixels, from attributes that can be read without a layout. */
  #getSize() {
    return { width: this.#canvas.width / devicePixelRatio, height: this.#canvas.height / devicePixelRatio };
  }

  /** @param {number} position */
  #mapX(position) {
    const left = 16 + 7.5 * (this.#data?.y.ticks ?? []).reduce((length, { label }) => Math.max(length, label.length), 5);
    return left + position * (this.#getSize().width - left - MARGIN.right);
  }

  /** @param {number} position */
  #mapY(position) {
    const bottom = this.#getSize().height - MARGIN.bottom;
    return bottom - position * (bottom - MARGIN.top);
  }

  /** @param {PointerEvent} event */
  #getPointerTime({ offsetX }) {
    const { start = 0, end = 0 } = this.#data?.period ?? {};
    return start + ((end - start) * (offsetX - this.#mapX(0))) / (this.#mapX(1) - this.#mapX(0));
  }

  /**
   * Returns the column that is nearest to `time`.
   * @param {number | null} time
   */
  #findColumn(time) {
    if (time === null) return undefined;
    /** @type {(column: Column) => number} */
    const getDistance = ({ period }) => Math.max(period.start - time, time - period.end);
    return this.#data?.columns.reduce((nearest, column) => (getDistance(column) < getDistance(nearest) ? column : nearest));
  }

  /** @returns {import("./route.js").Interval | null} The whole columns from the anchor to the cursor. */
  #getPendingPeriod() {
    const [anchor, cursor] = [this.#anchorTime, this.#cursorTime].map((time) => this.#findColumn(time)?.period);
    return anchor && cursor && !this.#isOffline ? [Math.min(anchor.start, cursor.start), Math.max(anchor.end, cursor.end)] : null;
  }

  #finishSelection() {
    const period = this.#getPendingPeriod();
    this.#anchorTime = null;
    if (period) updateRoute({ [getInterval("a") ? "b" : "a"]: period });
  }

  /** @param {number | null} time */
  #moveCursor(time) {
    const hasMoved = this.#findColumn(time) !== this.#findColumn(this.#cursorTime);
    this.#cursorTime = time;
    if (hasMoved) this.draw();
  }

  /** @param {KeyboardEvent} event */
  #handleKey(event) {
    const columns = this.#data?.columns;
    if (!columns || event.ctrlKey || event.metaKey || event.altKey) return;
    let index = columns.indexOf(this.#findColumn(this.#cursorTime) ?? columns[columns.length - 1]);
    if (event.key === "ArrowLeft") index -= event.shiftKey ? 10 : 1;
    else if (event.key === "ArrowRight") index += event.shiftKey ? 10 : 1;
    else if (event.key !== "Enter") return;
    const { start, end } = columns[Math.max(0, Math.min(columns.length - 1, index))].period;
    this.#cursorTime = (start + end) / 2;
    if (event.key === "Enter" && this.#anchorTime === null) this.#anchorTime = this.#cursorTime;
    else if (event.key === "Enter") this.#finishSelection();
    this.draw();
    event.preventDefault();
  }

  /**
   * @param {TimelineData | null} data
   * @param {string} error
   */
  #setData(data, error) {
    [this.#data, this.#error] = [data, error];
    this.draw();
  }

  /** @param {string} className */
  #findPart(className) {
    return findElement(`.${className}`, this.element);
  }
}
