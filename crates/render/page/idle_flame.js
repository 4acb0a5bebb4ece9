// Draws the host's stacks as a flame graph of the idle time that they caused.

import { flameGraph } from "./flame_graph.js";
import { time, visible } from "./format.js";

/**
 * @typedef {object} IdleTreeRow A row of the report's table `idle_tree`.
 * @property {string} function
 * @property {string | null} file
 * @property {boolean} is_own
 * @property {number} depth
 * @property {number} idle_ns
 * @property {string} state
 */

const OWN = { label: "your code", colour: "sky" };
const LIBRARY = { label: "library", colour: "grey" };

/** @param {IdleTreeRow} row */
function facts(row) {
  const state = row.state === "unknown" ? "" : `, mostly ${row.state}`;
  const lines = [`${time(row.idle_ns)} of idle time${state}`];
  if (row.file) lines.push(visible(row.file));
  return lines;
}

/** @param {IdleTreeRow[]} rows Each follows its caller. */
export function idleFlame(rows) {
  const boxes = rows.map((row) => ({
    label: visible(row.function),
    depth: row.depth,
    ns: row.idle_ns,
    colour: (row.is_own ? OWN : LIBRARY).colour,
    facts: facts(row),
    isOdd: false,
  }));
  const help =
    "Width is the time for which a device waited for the host, or with no device the time outside " +
    "the model's ops. Click a function to zoom in.";
  return flameGraph(boxes, [OWN, LIBRARY], help);
}
