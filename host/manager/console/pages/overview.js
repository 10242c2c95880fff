// Every pipeline at a glance, with those that need someone first.

import { call, v1 } from "../api.js";
import { charts, sparkline, statistics } from "../chart.js";
import { h } from "../dom.js";
import { count, duration, rate } from "../format.js";
import { badge, empty, heading, live, pipelineAddress, table } from "../parts.js";

/** @param {Pipeline} pipeline */
function isUnwell({ state, paused, conditions }) {
  return !paused && (["failed", "retrying", "waiting"].includes(state) || Object.keys(conditions).length > 0);
}

/**
 * @param {string} label
 * @param {string} value
 */
function tile(label, value, isBad = false) {
  return h(`div.card.tile${isBad ? ".bad" : ""}`, {}, h("span.muted", {}, label), h("strong", {}, value));
}

/**
 * @param {Pipeline[]} pipelines
 * @param {number} now
 */
export function pipelineTable(pipelines, now) {
  /** @type {Record<string, (it: Pipeline) => Child>} */
  const columns = {
    Pipeline: (it) => [h("a.name", { href: pipelineAddress(it.name) }, it.name), h("div.muted", {}, `${it.source.type} → ${it.loaders.map((loader) => loader.type).join(", ")}`)],
    State: (it) => h("span.list", {}, badge(it.state), Object.keys(it.conditions).filter((kind) => !["stopped", "retrying"].includes(kind)).map((kind) => badge(kind, "warn"))),
    Node: (it) => it.nodes.join(", ") || "–",
    "Last minute": (it) => sparkline(it.recent, now),
    "#Throughput": (it) => rate(it.rows_per_second),
    "#Lag": (it) => duration(it.lag_seconds),
    "#Rows": (it) => count(it.rows),
  };
  return table(pipelines.toSorted((a, b) => Number(isUnwell(b)) - Number(isUnwell(a))), columns, (it) => it.name);
}

/** @param {Page} page */
export function overview({ root, signal, isAdmin }) {
  const render = async () => {
    /** @type {[{pipelines: Pipeline[]}, {nodes: Member[]}, Statistics]} */
    const [{ pipelines }, { nodes }, stretch] = await Promise.all([call(v1`/pipelines`), call(v1`/nodes`), statistics()]);
    if (pipelines.length === 0) {
      return empty("No pipelines yet", isAdmin && [h("a", { href: "#/new" }, "Write one here"), ", or "], "put a manifest in the folder that this node runs.");
    }
    const running = pipelines.filter((it) => ["running", "copying"].includes(it.state)).length;
    const unwell = pipelines.filter(isUnwell).length;
    const expected = nodes.filter((it) => it.state !== "left");
    const up = expected.filter((it) => it.state === "up").length;
    return [
      h(
        "div.tiles",
        {},
        tile("Running", `${running} of ${pipelines.length}`),
        tile("Need attention", count(unwell), unwell > 0),
        tile("Throughput", rate(pipelines.reduce((sum, it) => sum + it.rows_per_second, 0))),
        tile("Worst lag", duration(Math.max(...pipelines.map((it) => it.lag_seconds ?? 0)))),
        tile("Nodes up", `${up} of ${expected.length}`, up < expected.length),
      ),
      charts(stretch),
      h("section", {}, h("h2", {}, "Pipelines"), pipelineTable(pipelines, stretch.to)),
    ];
  };
  root.append(heading("Overview", isAdmin && h("a.button.primary", { href: "#/new" }, "New pipeline")), live(signal, render));
}
