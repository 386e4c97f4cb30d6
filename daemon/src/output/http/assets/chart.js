// Draws a chart with uPlot. The daemon has laid it out: both axes run from 0 to 1.

import { FONT_FAMILY, createElement, getColor, showReadout } from "./dom.js";

/** @typedef {import("./route.js").Interval} Interval */
/** @typedef {(number | null)[]} Heights */
/**
 * @typedef {object} ChartData
 * @property {import("./api.js").Axis} x
 * @property {import("./api.js").Axis} y
 * @property {boolean} isLog
 * @property {number[]} scale The x values at evenly spaced positions from 0 to 1.
 * @property {Interval} widerRange
 * @property {Interval | null} fullRange
 * @property {number[]} positions
 * @property {[string, string[]][]} readouts
 * @property {[string, string][]} legend
 * @property {{role: string, heights: Heights}[]} curves
 * @property {[Heights, Heights] | null} band
 * @property {[Heights, Heights] | null} whiskers
 * @property {{position: number, height: number}[]} dots
 * @property {{role: string, position: number, height: number, label: string}[]} atoms
 * @property {number} labelledAtomCount
 * @property {import("./api.js").Tick[]} quantiles
 * @property {string[]} notes
 */

const RIGHT_MARGIN = 14;
/** The read-out includes an atom within this many pixels of the cursor. */
const ATOM_HIT_RADIUS = 6;
/** Layers beyond this count repeat the colours with dashes. */
const LAYER_COLOR_COUNT = 8;

export class Chart {
  /** @type {uPlot} */
  #plot;
  #readout = createElement("div", "", "readout");

  /**
   * @param {HTMLElement} element
   * @param {ChartData} data
   * @param {(zoom: Interval | undefined) => void} setZoom Requests the values at the ends of the x-axis.
   */
  constructor(element, data, setZoom) {
    this.element = element;
    this.data = data;
    this.setZoom = setZoom;
    this.#plot = new uPlot(this.#buildOptions(), buildColumns(data), element);
    this.#readout.hidden = true;
    this.#readout.role = "status";
    this.#plot.over.append(this.#readout);
    element.ondblclick = () => setZoom(undefined);
    element.onkeydown = (event) => this.#handleKey(event);
    element.onblur = () => this.#plot.setCursor({ left: -10, top: -10 });
    this.#addTouchListeners();
  }

  /** @param {ChartData} data */
  draw(data) {
    this.data = data;
    this.#plot.batch(() => {
      this.#plot.setSize({ width: this.element.clientWidth, height: this.element.clientHeight });
      this.#plot.setData(buildColumns(data));
    });
  }

  destroy() {
    this.#plot.destroy();
  }

  /** @returns {uPlot.Options} */
  #buildOptions() {
    /** @type {(side: "x" | "y") => uPlot.Axis} */
    const buildAxis = (side) => ({
      font: `12px ${FONT_FAMILY}`,
      stroke: () => getColor("muted"),
      splits: () => this.data[side].ticks.map((tick) => tick.position),
      values: () => this.data[side].ticks.map((tick) => tick.label),
      size: () => (side === "x" ? 28 : 16 + 7.5 * Math.max(5, ...this.data.y.ticks.map((tick) => tick.label.length))),
      grid: { show: side === "y", width: 1, stroke: () => getColor("line") },
      ticks: { show: side === "x", width: 1, size: 4, stroke: () => getColor("muted") },
    });
    const points = { show: false };
    const bandEdge = { points, width: 0 };
    const accent = { points, width: 2, stroke: () => getColor("accent") };
    return {
      width: this.element.clientWidth,
      height: this.element.clientHeight,
      padding: [20, RIGHT_MARGIN, 0, 0],
      pxAlign: false,
      legend: { show: false },
      scales: { x: { time: false, range: () => [0, 1] }, y: { range: () => [0, 1] } },
      axes: [buildAxis("x"), buildAxis("y")],
      series: [
        {},
        bandEdge,
        bandEdge,
        { points, width: 1.5, dash: [6, 3], stroke: () => getColor("reference") },
        { ...accent, fill: () => getColor("accent", 0.1) },
        { ...accent, points: { show: () => this.data.positions.length < 20, fill: accent.stroke } },
        { ...accent, width: 1 },
      ],
      bands: [{ series: [1, 2], fill: () => getColor("accent", 0.25) }],
      cursor: { y: false, points, drag: { setScale: false, dist: 8 } },
      hooks: {
        draw: [(plot) => drawMarks(plot, this.data), (plot) => drawAnnotations(plot, this.data)],
        setCursor: [(plot) => this.#updateReadout(plot)],
        setSelect: [(plot) => this.#zoomToSelection(plot)],
      },
    };
  }

  /** @param {uPlot} plot */
  #updateReadout(plot) {
    const { left = -1, idx: index } = plot.cursor;
    if (left < 0 || index === null || index === undefined) return showReadout(this.#readout, [], 0);
    const lines = this.data.readouts.map(([name, texts]) => `${name} ${texts[index]}`);
    const atoms = this.data.atoms.filter((atom) => Math.abs(plot.valToPos(atom.position, "x") - left) < ATOM_HIT_RADIUS);
    showReadout(this.#readout, [...lines, ...atoms.slice(0, 3).map((atom) => atom.label)], left);
  }

  /** @param {uPlot} plot */
  #zoomToSelection(plot) {
    const { left, width } = plot.select;
    plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    if (width > 0) this.#zoomToPositions(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
  }

  /**
   * @param {number} left
   * @param {number} right
   */
  #zoomToPositions(left, right) {
    const { scale } = this.data;
    const [low, high] = [left, right].map((position) => {
      const offset = Math.max(0, Math.min(1, position)) * (scale.length - 1);
      const index = Math.min(Math.floor(offset), scale.length - 2);
      return scale[index] + (offset - index) * (scale[index + 1] - scale[index]);
    });
    if (low < high) this.setZoom([low, high]);
  }

  /** @param {KeyboardEvent} event */
  #handleKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const width = this.#plot.over.clientWidth;
    const { left = -1 } = this.#plot.cursor;
    const position = left < 0 ? 0.5 : left / width;
    if (event.key === "ArrowLeft" || event.key === "ArrowRight") {
      const step = (event.key === "ArrowLeft" ? -1 : 1) * (event.shiftKey ? 0.1 : 0.01);
      this.#plot.setCursor({ left: width * Math.min(1, Math.max(0, position + step)), top: 10 });
    } else if (event.key === "+" || event.key === "=") this.#zoomToPositions(position / 2, (position + 1) / 2);
    else if (event.key === "-") this.setZoom(this.data.widerRange);
    else if (event.key === "0") this.setZoom(undefined);
    else return;
    event.preventDefault();
  }

  /** One finger reads values, and two zoom to the interval between them. */
  #addTouchListeners() {
    const plot = this.#plot;
    /** @param {TouchEvent} event */
    const followTouches = ({ touches }) => {
      const edge = plot.over.getBoundingClientRect().left;
      const offsets = [...touches].map((touch) => Math.max(0, touch.clientX - edge));
      const left = Math.min(...offsets);
      plot.setCursor({ left, top: 10 });
      plot.setSelect({ left, width: Math.max(...offsets) - left, top: 0, height: plot.over.clientHeight }, false);
    };
    plot.over.addEventListener("touchstart", followTouches, { passive: true });
    plot.over.addEventListener("touchmove", followTouches, { passive: true });
    plot.over.addEventListener("touchend", () => this.#zoomToSelection(plot));
  }
}

/**
 * Every type of chart has the same columns, so that one uPlot instance can draw any of them.
 * @param {ChartData} data
 * @returns {uPlot.AlignedData}
 */
function buildColumns({ positions, band, curves }) {
  const empty = positions.map(() => null);
  const [lower, upper] = band ?? [empty, empty];
  const roles = ["reference", "density", "fit", "guide"];
  return [positions, upper, lower, ...roles.map((role) => curves.find((curve) => curve.role === role)?.heights ?? empty)];
}

/**
 * Returns the index of a layer, or NaN for another role.
 * @param {string} role
 */
function parseLayerIndex(role) {
  return Number(role.split("layer-")[1]);
}

/**
 * @param {string} role A layer or "atom".
 * @param {number} [opacity]
 */
function getRoleColor(role, opacity) {
  return getColor(role === "atom" ? role : `layer-${parseLayerIndex(role) % LAYER_COLOR_COUNT}`, opacity);
}

/**
 * @param {uPlot} plot
 * @param {number} position
 * @param {number} height
 * @returns {[number, number]} Canvas pixels.
 */
function mapPoint(plot, position, height) {
  return [plot.valToPos(position, "x", true), plot.valToPos(height, "y", true)];
}

/**
 * @param {uPlot} plot
 * @param {number} position
 * @param {number} bottom
 * @param {number} top
 */
function drawVerticalLine(plot, position, bottom, top) {
  plot.ctx.beginPath();
  plot.ctx.moveTo(...mapPoint(plot, position, bottom));
  plot.ctx.lineTo(...mapPoint(plot, position, top));
  plot.ctx.stroke();
}

/**
 * @param {uPlot} plot
 * @param {{position: number, height: number}} point
 * @param {number} radius
 */
function drawDot(plot, { position, height }, radius) {
  plot.ctx.beginPath();
  plot.ctx.arc(...mapPoint(plot, position, height), radius * uPlot.pxRatio, 0, 2 * Math.PI);
  plot.ctx.fill();
}

/**
 * Draws the whiskers, the dots and the curves of layers, clipped to the axes.
 * @param {uPlot} plot
 * @param {ChartData} data
 */
function drawMarks(plot, { positions, whiskers, dots, curves }) {
  const { ctx: context, bbox } = plot;
  context.save();
  context.beginPath();
  context.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  context.clip();
  Object.assign(context, { strokeStyle: getColor("accent", 0.25), fillStyle: getColor("reference", 0.8), lineWidth: uPlot.pxRatio });
  context.setLineDash([]);
  whiskers?.[0].forEach((lower, index) => {
    if (lower !== null) drawVerticalLine(plot, positions[index], lower, whiskers[1][index] ?? lower);
  });
  dots.forEach((dot) => drawDot(plot, dot, 2));
  for (const { role, heights } of curves.filter((curve) => parseLayerIndex(curve.role) >= 0)) {
    context.beginPath();
    heights.forEach((height, index) => {
      if (height !== null) context[heights[index - 1] === null ? "moveTo" : "lineTo"](...mapPoint(plot, positions[index], height));
    });
    context.setLineDash(parseLayerIndex(role) < LAYER_COLOR_COUNT ? [] : [6 * uPlot.pxRatio, 4 * uPlot.pxRatio]);
    Object.assign(context, { strokeStyle: getRoleColor(role), lineWidth: 2 * uPlot.pxRatio, lineJoin: "round" });
    context.stroke();
  }
  context.restore();
}

/**
 * Draws the quantiles and atoms, with the labels that do not overlap.
 * @param {uPlot} plot
 * @param {ChartData} data
 */
function drawAnnotations(plot, { quantiles, atoms, labelledAtomCount }) {
  const { ctx: context, bbox } = plot;
  const pixel = uPlot.pxRatio;
  /** @type {{left: number, right: number, y: number}[]} */
  const drawnLabels = [];
  /** @type {(text: string, position: number, height: number) => boolean} Returns whether there was space. */
  const drawLabel = (text, position, height) => {
    const width = context.measureText(text).width + 6 * pixel;
    const [center, y] = mapPoint(plot, position, height);
    const left = Math.max(bbox.left, Math.min(center - width / 2, bbox.left + bbox.width - width));
    if (drawnLabels.some((other) => left < other.right && other.left < left + width && Math.abs(other.y - y) < 14 * pixel)) return false;
    drawnLabels.push({ left, right: left + width, y });
    context.save();
    Object.assign(context, { strokeStyle: getColor("card"), lineWidth: 3 * pixel, lineJoin: "round" });
    context.setLineDash([]);
    context.strokeText(text, left + width / 2, y - 6 * pixel);
    context.fillText(text, left + width / 2, y - 6 * pixel);
    context.restore();
    return true;
  };

  context.save();
  Object.assign(context, { font: `${11 * pixel}px ${FONT_FAMILY}`, textAlign: "center", textBaseline: "bottom" });
  Object.assign(context, { fillStyle: getColor("muted"), strokeStyle: getColor("muted", 0.6), lineWidth: pixel });
  context.setLineDash([2 * pixel, 4 * pixel]);
  for (const { label, position } of quantiles) if (drawLabel(label, position, 1)) drawVerticalLine(plot, position, 0, 1);
  context.setLineDash([]);
  atoms.forEach((atom, index) => {
    Object.assign(context, { fillStyle: getRoleColor(atom.role), strokeStyle: getRoleColor(atom.role), lineWidth: 1.5 * pixel });
    drawVerticalLine(plot, atom.position, 0, atom.height);
    drawDot(plot, atom, atoms.length > 40 ? 1.5 : 3.5);
    if (index < labelledAtomCount) drawLabel(atom.label, atom.position, atom.height);
  });
  context.restore();
}
