// Draws source → plugins → tables, with what passes each now.

import { h } from "../dom.js";
import { bytes, count, plural, rate, targetOf } from "../format.js";
import { badge, table } from "../parts.js";

const DRAWN_TABLES = 5;
const COUNTS = /** @type {const} */ (["copied", "inserted", "updated", "deleted", "filtered", "rejected", "rows_per_second"]);

/**
 * With the counts of all replicas added up.
 * @param {RunReport[]} reports
 */
function tablesOf(reports) {
  /** @type {Map<string, TableReport>} */
  const routes = new Map();
  for (const table of reports.flatMap((it) => it.tables)) {
    const report = { ...table, target: table.target && targetOf(table) };
    const key = JSON.stringify([report.source, report.target]);
    const sum = routes.get(key);
    if (sum) for (const name of COUNTS) sum[name] += report[name];
    else routes.set(key, report);
  }
  return [...routes.values()];
}

/**
 * @param {string} kind
 * @param {Child[]} content
 */
function stage(kind, ...content) {
  return h("div.card.stage", {}, h("span.kind", {}, kind), content);
}

/**
 * @param {string} label
 * @param {boolean} isFlowing
 */
function arrow(label, isFlowing) {
  return h(`div.arrow${isFlowing ? ".flowing" : ""}`, {}, h("span", {}, label));
}

/** @param {Outline} end */
function outline({ type, address }) {
  return [h("strong", {}, type), h("span.muted", {}, address)];
}

/** @param {PipelineDetail} pipeline */
export function flow({ source, loaders, reports, rows_per_second: loaded, bytes_per_second: read }) {
  const tables = tablesOf(reports).filter((it) => it.target);
  const plugins = (reports.find((it) => it.plugins.length > 0)?.plugins ?? []).filter((it) => it.role !== "alerter");
  /** @param {PluginReport} plugin */
  const pluginStage = ({ name, role, version, crashes }) => {
    const given = reports.reduce((sum, it) => sum + (it.plugins.find((other) => other.name === name)?.rows.per_second ?? 0), 0);
    const crashed = crashes > 0 && badge(`crashed ${plural(crashes, "time")}`, "bad");
    return [arrow(rate(given), given > 0), stage(role, h("strong", {}, name), h("code.muted", { title: version }, version.slice(0, 12)), crashed)];
  };
  const drawn = tables.slice(0, DRAWN_TABLES).map((it) => h("li", {}, h("span", {}, it.target), h("span.muted", {}, rate(it.rows_per_second))));
  const more = tables.length > DRAWN_TABLES && h("li.muted", {}, `and ${tables.length - DRAWN_TABLES} more`);
  return h(
    "div.flow",
    { role: "group", "aria-label": "From the source to the tables" },
    stage("source", ...outline(source), h("span", {}, `${bytes(read)}/s`)),
    plugins.map(pluginStage),
    arrow(rate(loaded), loaded > 0),
    stage("target", ...loaders.flatMap(outline), h("ul", {}, drawn, more)),
  );
}

/** @param {RunReport} report */
export function snapshot({ snapshot: copy }) {
  if (!copy) return null;
  const text = `${count(copy.rows)} of about ${plural(copy.estimated_rows, "row")}, with ${plural(copy.tables_left, "table")} to go`;
  const bar = h("progress", { value: copy.rows, max: Math.max(1, copy.estimated_rows), "aria-label": "Snapshot" });
  return h("div.card.stack", {}, h("header", {}, h("h3", {}, "Copying"), h("span.muted", {}, text)), bar);
}

/** @param {RunReport[]} reports */
export function tableCounts(reports) {
  const tables = tablesOf(reports);
  /** @type {Record<string, (it: TableReport) => Child>} */
  const columns = {
    Source: (it) => it.source,
    Target: (it) => h("span.list", {}, it.target || "–", it.stale && badge("stale")),
    "#Copied": (it) => count(it.copied),
    "#Inserted": (it) => count(it.inserted),
    "#Updated": (it) => count(it.updated),
    "#Deleted": (it) => count(it.deleted),
    "#Filtered": (it) => count(it.filtered),
    "#Rejected": (it) => count(it.rejected),
  };
  return tables.length > 0 && h("section", {}, h("h2", {}, "Tables"), table(tables, columns));
}
