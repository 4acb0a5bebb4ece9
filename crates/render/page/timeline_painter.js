// Paints the timeline's canvas. Only the rows in view are painted, with one rectangle a pixel at
// most.

import { roundStep } from "./axes.js";
import { h } from "./dom.js";
import { moment, shortened } from "./format.js";
import { firstWhere } from "./timeline_data.js";
import { AXIS_HEIGHT, HEADING_HEIGHT, HEADING_ROW, ROW_HEIGHT } from "./timeline_viewport.js";

/** @import {Drawing, Label, Part, Spot} from "./timeline_data.js" */
/** @import {Lane, Line, Viewport} from "./timeline_viewport.js" */
/** @typedef {{part: Part, spot: Spot, links: Spot[]}} Selected A span, with its launch or work. */

/** @type {Record<string, string>} */
export const KIND_COLOURS = {
  kernel: "blue",
  collective: "purple",
  copy: "orange",
  op: "green",
  range: "sky",
  wait: "red",
  fallback: "yellow",
  other: "grey",
  running: "green",
  "no CPU": "red",
  "I/O": "orange",
  blocked: "grey",
  collection: "yellow",
  compile: "purple",
  "your code": "sky",
  library: "grey",
};

const PIXELS_PER_TICK = 120;
const PIXELS_PER_LETTER = 6.2;
const MIN_WIDTH_FOR_NAME = 30;
const MAX_LINKS_DRAWN = 200;
/** Browsers misdraw lines to places that are very far outside the canvas. */
const MAX_COORDINATE = 1e5;
const FADED = 0.14;

/**
 * Reads the colours of the current theme, which a canvas cannot take from CSS variables.
 * @param {Element} parent
 */
function readPalette(parent) {
  /** @type {Record<string, string>} */
  const palette = {};
  const probe = parent.appendChild(h("i"));
  for (const name of ["back", "panel", "line", "text", "dim", ...Object.values(KIND_COLOURS)]) {
    probe.style.color = `var(--${name})`;
    palette[name] = getComputedStyle(probe).color;
  }
  probe.remove();
  return palette;
}

/**
 * Finds the first index from `low` on whose value is at least `edge`. That is usually near, so the
 * search gallops outwards before it bisects.
 * @param {Float64Array} values
 * @param {number} edge
 * @param {number} low
 */
function firstAtLeast(values, edge, low) {
  let stride = 1;
  while (low + stride <= values.length && values[low + stride - 1] < edge) {
    low += stride;
    stride *= 2;
  }
  for (stride >>= 1; stride > 0; stride >>= 1) {
    if (low + stride <= values.length && values[low + stride - 1] < edge) low += stride;
  }
  return low;
}

export class Painter {
  /** @param {Viewport} view */
  constructor(view) {
    this.view = view;
    this.pen = /** @type {CanvasRenderingContext2D} */ (view.canvas.getContext("2d"));
    /** @type {Record<string, string>} */
    this.palette = {};
    this.isPaletteStale = true;
  }

  /** @param {number} ns A moment of the timeline. */
  xOf(ns) {
    return (ns - this.view.from) / this.view.nsPerPixel;
  }

  /**
   * Returns how many spans were too narrow to draw one by one.
   * @param {string} query What is searched for, in lower case.
   * @param {Selected | undefined} selected
   * @param {number | undefined} marker A moment that gets a dashed line.
   */
  paint(query, selected, marker) {
    const { view } = this;
    this.reset();
    const tickStep = Math.max(1, roundStep(view.nsPerPixel * PIXELS_PER_TICK));
    const firstTick = Math.floor(view.from / tickStep);
    const tickCount = Math.ceil((view.to - view.from) / tickStep) + 1;
    const ticks = Array.from({ length: tickCount }, (_, index) => (firstTick + index) * tickStep);
    this.paintGrid(ticks);

    const scrolled = view.element.scrollTop;
    let narrowSpans = 0;
    for (const line of view.lines) {
      const y = line.top - scrolled;
      if (y <= 0 || y >= view.height) continue;
      if (line.row === HEADING_ROW) {
        this.paintHeading(line.lane, y);
      } else {
        const drawing = view.drawingOf(line.lane.part);
        drawing.search(query);
        narrowSpans += this.paintRow(drawing, line, y);
      }
    }
    if (selected) this.paintSelected(selected);
    if (marker !== undefined) this.paintMarker(marker);
    this.paintAxis(ticks, tickStep);
    return narrowSpans;
  }

  /** Clears the canvas, and fits it to its element and to the screen's pixels. */
  reset() {
    const { view, pen } = this;
    if (this.isPaletteStale) this.palette = readPalette(view.element);
    this.isPaletteStale = false;
    view.width = view.element.clientWidth || 1;
    view.canvas.width = Math.round(view.width * devicePixelRatio);
    view.canvas.height = Math.round(view.height * devicePixelRatio);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11.5px system-ui, sans-serif";
    pen.textBaseline = "middle";
  }

  /** @param {number[]} ticks */
  paintGrid(ticks) {
    this.pen.fillStyle = this.palette.line;
    for (const tick of ticks)
      this.pen.fillRect(Math.round(this.xOf(tick)), 0, 0.5, this.view.height);
  }

  /**
   * @param {number[]} ticks
   * @param {number} step
   */
  paintAxis(ticks, step) {
    const { pen, palette } = this;
    pen.fillStyle = palette.back;
    pen.fillRect(0, 0, this.view.width, AXIS_HEIGHT);
    pen.fillStyle = palette.dim;
    for (const tick of ticks) {
      pen.fillRect(Math.round(this.xOf(tick)), 6, 1, AXIS_HEIGHT - 6);
      pen.fillText(moment(tick, step), this.xOf(tick) + 4, AXIS_HEIGHT / 2 + 1);
    }
  }

  /** @param {number} ns */
  paintMarker(ns) {
    this.pen.fillStyle = this.palette.text;
    for (let y = AXIS_HEIGHT; y < this.view.height; y += 8) {
      this.pen.fillRect(this.xOf(ns) - 0.75, y, 1.5, 5);
    }
  }

  /**
   * @param {Lane} lane
   * @param {number} y
   */
  paintHeading(lane, y) {
    const { pen, palette, view } = this;
    const hiddenRows = lane.track.rows - view.shownRows(lane);
    let text = lane.title;
    if (hiddenRows > 0) text = `▸ ${text}  (${hiddenRows} more rows)`;
    else if (lane.track.rows !== 1) text = `▾ ${text}`;
    pen.fillStyle = palette.panel;
    pen.fillRect(0, y + 1, view.width, HEADING_HEIGHT - 2);
    pen.fillStyle = palette.text;
    pen.fillText(text, 6, y + HEADING_HEIGHT / 2 + 1);
  }

  /**
   * Items that start in the same pixel become one rectangle, whose opacity shows how busy it is.
   * The loop makes no lists or closures: the first zooms run before it is optimised, when those
   * would double their time.
   * @param {Drawing} drawing
   * @param {Line} line
   * @param {number} y
   */
  paintRow(drawing, { lane, row }, y) {
    const { pen, palette } = this;
    const { starts, ends, labels, count, spansBefore, busyBefore, matchesBefore } =
      drawing.rows[row];
    const { nsPerPixel, width: canvasWidth } = this.view;
    const from = this.view.from - lane.part.shift;
    const to = this.view.to - lane.part.shift;
    let narrowSpans = 0;
    // Setting the pen's colour is slow, so it is only done when the colour changes.
    let penColour = "";
    let next = firstWhere(count, (index) => ends[index] >= from);
    while (next < count && starts[next] <= to) {
      const first = next;
      next++;
      let left = Math.max(0, (starts[first] - from) / nsPerPixel);
      let width = Math.min(canvasWidth, (ends[first] - from) / nsPerPixel) - left;
      if (width < 1) {
        left = Math.floor(left);
        width = 1;
        next = firstAtLeast(starts, from + (left + 1) * nsPerPixel, next);
        const isLastWide = ends[next - 1] - starts[next - 1] >= nsPerPixel;
        if (next > first + 1 && isLastWide) next--;
      }
      const label = drawing.labels[labels[(first + next - 1) >> 1]];
      const spans = spansBefore[next] - spansBefore[first];
      if (spans > 1 || width === 1) narrowSpans += spans;

      const isFaded = matchesBefore !== undefined && matchesBefore[next] === matchesBefore[first];
      if (matchesBefore) {
        pen.globalAlpha = isFaded ? FADED : 1;
      } else {
        const extent = Math.max(nsPerPixel, ends[next - 1] - starts[first]);
        const busyShare = (busyBefore[next] - busyBefore[first]) / extent;
        pen.globalAlpha = 0.35 + 0.65 * Math.min(1, busyShare);
      }
      const colour = KIND_COLOURS[label.kind] ?? KIND_COLOURS.other;
      if (penColour !== colour) pen.fillStyle = palette[colour];
      penColour = colour;
      pen.fillRect(left, y, width > 3 ? width - 0.75 : width, ROW_HEIGHT - 1);

      if (label.isUnfinished && spans === 1) {
        this.paintDashes(left, y, width);
        penColour = "";
      }
      if (width >= MIN_WIDTH_FOR_NAME) {
        this.paintName(label, spans, isFaded, left, y, width);
        penColour = "";
      }
    }
    pen.globalAlpha = 1;
    return narrowSpans;
  }

  /**
   * Underlines a span that never ended.
   * @param {number} left
   * @param {number} y
   * @param {number} width
   */
  paintDashes(left, y, width) {
    this.pen.fillStyle = this.palette.text;
    for (let x = 0; x < width; x += 8) {
      this.pen.fillRect(left + x, y + ROW_HEIGHT - 3, Math.min(4, width - x), 2);
    }
  }

  /**
   * @param {Label} label
   * @param {number} spans
   * @param {boolean} isFaded
   * @param {number} left
   * @param {number} y
   * @param {number} width
   */
  paintName(label, spans, isFaded, left, y, width) {
    const { pen } = this;
    let text = shortened(label.name);
    if (spans > 1) text = `${spans} spans`;
    else if (label.isUnfinished) text += " (unfinished)";
    const room = width - 6;
    const letters = Math.floor(room / PIXELS_PER_LETTER);
    if (text.length > letters) text = `${text.slice(0, letters - 1)}…`;

    const colour = KIND_COLOURS[label.kind] ?? KIND_COLOURS.other;
    if (isFaded || spans > 1 || colour === "grey") pen.fillStyle = this.palette.text;
    else pen.fillStyle = colour === "blue" ? "#fff" : "#000";
    pen.globalAlpha = isFaded ? 0.55 : 1;
    pen.fillText(text, left + 3, y + ROW_HEIGHT / 2, room);
  }

  /**
   * A span in a row that is folded away is placed in the last row that its lane shows.
   * @param {Part} part
   * @param {Spot} spot
   */
  boxOf(part, [row, start, length]) {
    const [left, right] = [start, start + length].map((ns) =>
      Math.max(-MAX_COORDINATE, Math.min(MAX_COORDINATE, this.xOf(ns + part.shift))),
    );
    const line = this.view.lines.findLast(
      (each) => each.lane.part === part && each.row !== HEADING_ROW && each.row <= row,
    );
    const top = (line?.top ?? 0) - this.view.element.scrollTop;
    return { left, top, width: Math.max(2, right - left) };
  }

  /**
   * Outlines the selected span, and joins it to its launch or its work.
   * @param {Selected} selected
   */
  paintSelected({ part, spot, links }) {
    const { pen } = this;
    pen.strokeStyle = this.palette.text;
    pen.lineWidth = 1.5;
    pen.beginPath();
    const origin = this.boxOf(part, spot);
    for (const each of [spot, ...links.slice(0, MAX_LINKS_DRAWN)]) {
      const box = this.boxOf(part, each);
      pen.rect(box.left - 0.5, box.top, box.width, ROW_HEIGHT - 1);
      pen.moveTo(origin.left, origin.top + ROW_HEIGHT / 2);
      pen.lineTo(box.left, box.top + ROW_HEIGHT / 2);
    }
    pen.stroke();
  }
}
