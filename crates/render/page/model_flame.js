// Draws the model's tree as a flame graph.

import { flameGraph } from "./flame_graph.js";
import { counted, percent, time, visible } from "./format.js";

/**
 * @typedef {object} TreeRow A row of the report's table `tree`.
 * @property {string} name
 * @property {string} kind
 * @property {number} depth
 * @property {string | null} source
 * @property {number | null} instances
 * @property {number} count
 * @property {number} device_ns
 * @property {number} backward_ns
 * @property {number | null} share
 * @property {string | null} odd_instance
 * @property {number | null} odd_ratio
 */

/** @type {Record<string, string>} */
const COLOURS = {
  range: "green",
  module: "sky",
  op: "orange",
  shape: "yellow",
  kernel: "purple",
  copy: "purple",
};

/** @param {TreeRow} row */
function facts(row) {
  const launches = counted(row.count, "launch", "launches");
  const lines = [`${time(row.device_ns)}, ${percent(row.share ?? 0)}, ${launches}`];
  if (row.backward_ns > 0) lines.push(`${time(row.backward_ns)} in the backward pass`);
  if (row.source) lines.push(visible(row.source));
  if (row.odd_instance) {
    lines.push(`${visible(row.odd_instance)} takes ${row.odd_ratio?.toFixed(1)} times the median`);
  }
  return lines;
}

/** @param {TreeRow[]} rows Each follows its parent. */
export function modelFlame(rows) {
  const boxes = rows.map((row) => ({
    label: visible(row.name) + ((row.instances ?? 0) > 1 ? ` ×${row.instances}` : ""),
    depth: row.depth,
    ns: row.device_ns,
    colour: COLOURS[row.kind],
    facts: facts(row),
    isOdd: Boolean(row.odd_instance),
  }));
  const kinds = [...new Set(rows.map((row) => row.kind))];
  const series = kinds.map((kind) => ({ label: kind, colour: COLOURS[kind] }));
  const help = "Width is time. Click a node to zoom in. A dashed one has a layer that stands out.";
  return flameGraph(boxes, series, help);
}
