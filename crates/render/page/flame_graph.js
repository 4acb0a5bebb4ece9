// Draws a tree of times as a flame graph, in which a click zooms in on a node.

import { legend } from "./colours.js";
import { h, link, note } from "./dom.js";
import { time } from "./format.js";
import { hideTip, showTip } from "./tooltip.js";

/** @import {Series} from "./types.js" */

/**
 * @typedef {object} Box
 * @property {string} label
 * @property {number} depth
 * @property {number} ns
 * @property {string} colour
 * @property {string[]} facts The lines of its tooltip, after its label.
 * @property {boolean} isOdd
 */
/** @typedef {{box: Box, parent?: FlameNode, children: FlameNode[]}} FlameNode */

/** A node with less of the width than this is drawn only after zooming in. */
const MIN_SHARE = 0.002;

/**
 * @param {Box[]} boxes Each follows its parent.
 * @returns {FlameNode} A root around all of them.
 */
function nest(boxes) {
  const ns = boxes.filter((box) => box.depth === 0).reduce((sum, box) => sum + box.ns, 0);
  const all = { label: "all", depth: 0, ns, colour: "green", facts: [time(ns)], isOdd: false };
  /** @type {FlameNode[]} */
  const path = [{ box: all, children: [] }];
  for (const box of boxes) {
    const parent = path[box.depth];
    const node = { box, parent, children: [] };
    parent.children.push(node);
    path[box.depth + 1] = node;
  }
  return path[0];
}

/**
 * @param {FlameNode} node
 * @param {(node: FlameNode) => void} zoom
 */
function drawBox(node, zoom) {
  const { box } = node;
  const description = [box.label, ...box.facts].join("\n");
  const attributes = {
    class: box.isOdd ? "odd" : undefined,
    style: `background: var(--${box.colour})`,
    "aria-label": description,
    click: () => zoom(node),
    pointermove: (/** @type {PointerEvent} */ event) => showTip(description, event),
    pointerleave: hideTip,
  };
  return h("button", attributes, box.label);
}

/**
 * @param {FlameNode} node
 * @param {number} parentNs
 * @param {number} minNs
 * @param {(node: FlameNode) => void} zoom
 * @returns {HTMLElement}
 */
function drawNode(node, parentNs, minNs, zoom) {
  const { ns } = node.box;
  const wide = node.children.filter((child) => child.box.ns >= minNs);
  const children = wide.map((child) => drawNode(child, ns, minNs, zoom));
  const style = `width: ${(100 * ns) / parentNs}%`;
  return h("div", { style }, drawBox(node, zoom), h("div", { class: "inside" }, children));
}

/**
 * @param {Box[]} boxes Each follows its parent.
 * @param {Series[]} series What their colours mean.
 * @param {string} help
 */
export function flameGraph(boxes, series, help) {
  const root = nest(boxes);
  if (!(root.box.ns > 0)) return undefined;
  const graph = h("div", { class: "flame" });
  const trail = h("p", { class: "dim" });

  /** @param {FlameNode} node */
  function show(node) {
    const { ns } = node.box;
    graph.replaceChildren(drawNode(node, ns, ns * MIN_SHARE, zoom));
    trail.replaceChildren();
    for (let outer = node.parent; outer; outer = outer.parent) {
      const target = outer;
      const back = link(target.box.label, () => zoom(target));
      trail.prepend(back, " › ");
    }
  }

  /** @param {FlameNode} node */
  function zoom(node) {
    hideTip();
    show(node);
    graph.querySelector("button")?.focus();
  }

  show(root);
  return h("div", {}, trail, graph, legend(series), note(help));
}
