// One pipeline: what it does now, what is wrong with it, and what can be done to it.

import { call, v1 } from "../api.js";
import { charts, statistics } from "../chart.js";
import { h, valueOf } from "../dom.js";
import { count, duration, rates, targetOf } from "../format.js";
import { ask, attempt, badge, banner, button, field, heading, live, pipelineAddress, table, throttleButton } from "../parts.js";
import { editor } from "./editor.js";
import { flow, snapshot, tableCounts } from "./flow.js";
import { logLines } from "./journals.js";
import { rollbackButton } from "./plugins.js";
import { letters, tap } from "./rows.js";

/** @type {Map<string, [string, (page: Page) => void]>} */
const TABS = new Map([
  ["", ["Flow", activity]],
  ["tap", ["Live tap", tap]],
  ["dead-letters", ["Dead letters", letters]],
  ["manifest", ["Manifest", editor]],
  ["logs", ["Logs", ({ root, signal, path }) => root.append(live(signal, () => logLines({ pipeline: path[0] })))]],
]);

/** @param {Page} page */
export function pipeline(page) {
  const [name, tab = ""] = page.path;
  const head = async () => {
    /** @type {[PipelineDetail, {plugins: StoredPlugin[]}]} */
    const [it, { plugins }] = await Promise.all([call(v1`/pipelines/${name}`), call(v1`/plugins`)]);
    const used = plugins.filter((plugin) => page.isAdmin && plugin.pipelines.includes(name));
    return [heading([name, badge(it.state)], page.isAdmin && actions(it)), facts(it), troubles(it, used)];
  };
  const links = [...TABS].map(([key, [label]]) => h("a", { href: `${pipelineAddress(name)}/${key}`, "aria-current": key === tab && "page" }, label));
  page.root.append(live(page.signal, head), h("nav.tabs", {}, links));
  (TABS.get(tab)?.[1] ?? activity)(page);
}

/** @param {Page} page */
function activity({ root, signal, path: [name] }) {
  const render = async () => {
    /** @type {[PipelineDetail, Statistics] | null} */
    const both = await Promise.all([call(v1`/pipelines/${name}`), statistics(name)]).catch(() => null);
    // The head of the page says why.
    if (!both) return null;
    const [it, stretch] = both;
    return [flow(it), it.reports.map(snapshot), charts(stretch), tableCounts(it.reports)];
  };
  root.append(live(signal, render));
}

/** @param {PipelineDetail} it */
function facts(it) {
  const positions = [...new Set(it.reports.map((report) => report.position).filter(Boolean))];
  const all = {
    Lag: duration(it.lag_seconds),
    Node: (it.nodes.join(", ") || "–") + (it.replicas > 1 ? ` (${it.nodes.length} of ${it.replicas})` : ""),
    From: it.origin.file ?? (it.origin.type === "api" ? "the API" : "NacosSync's tasks"),
    Throttle: rates(it.limits),
    Position: h("code", {}, positions.join(" ") || "–"),
  };
  return h("dl.facts", {}, Object.entries(all).map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value))));
}

/**
 * @param {PipelineDetail} it
 * @param {StoredPlugin[]} plugins those that it uses, if the user may roll them back
 */
function troubles(it, plugins) {
  /** @param {string} message */
  const remedy = (message) => plugins.filter(({ name }) => [...":, "].some((end) => message.includes(`plugin ${name}${end}`))).map((plugin) => rollbackButton(plugin, `Roll back ${plugin.name}`));
  const failure = it.error && banner(it.error, {
    title: { retrying: "It is trying again", waiting: "No node runs it" }[it.state] ?? "It has stopped",
    tone: it.state === "failed" ? "bad" : "warn",
    action: remedy(it.error.message),
  });
  const others = Object.entries(it.conditions).filter(([kind]) => !["stopped", "retrying"].includes(kind));
  return [
    failure,
    others.map(([kind, message]) => banner({ message }, { title: kind.replaceAll("-", " "), tone: "warn", action: remedy(message) })),
  ];
}

/** @param {PipelineDetail} it */
function actions({ name, paused, state, limits, origin, source, loaders }) {
  const post = (/** @type {string} */ verb) => () => call(v1`/pipelines/${name}/${verb}`, "POST");
  const isRegistry = loaders.some((it) => ["nacos", "zookeeper", "eureka", "consul"].includes(it.type));
  const unserved = source.type === "rocketmq-namesrv" ? "Its name server stops answering brokers and clients." : undefined;
  const withdrawal = isRegistry ? "Its copies are withdrawn from the registry." : unserved;
  const remove = async () => {
    await call(v1`/pipelines/${name}`, "DELETE");
    location.hash = "#/";
  };
  return [
    paused ? button("Resume", { change: post("resume"), done: "Resumed." }) : button("Pause", { change: post("pause"), done: "Paused.", warning: withdrawal }),
    throttleButton(v1`/pipelines/${name}/limits`, limits, "the manifest"),
    h("button", { onclick: () => verify(name) }, "Verify"),
    button("Resync", { change: post("resync"), done: "The resync is asked for.", warning: "Every table is read again, and rows that the source lacks are removed." }),
    h("button", { onclick: () => setPosition(name) }, "Set position"),
    origin.type === "api" && button("Delete", { change: remove, done: "Deleted.", warning: withdrawal ?? "The pipeline stops. Its target keeps its rows and its checkpoint." }),
    state === "failed" && button("Try again", { change: post("resume"), done: "It is trying again." }),
  ];
}

/** @param {string} name */
function verify(name) {
  /** @type {Record<string, (it: Comparison) => Child>} */
  const columns = {
    Table: targetOf,
    Result: (it) => badge(it.compared ? (it.different || it.rejected ? "different" : "equal") : "not compared"),
    "#Equal": (it) => count(it.equal),
    "#Different": (it) => count(it.different),
    "#Rejected": (it) => count(it.rejected),
    "Such as": (it) => it.examples.slice(0, 3).map(({ key, difference }) => h("div", {}, `${key}: ${difference}`)),
  };
  const compare = async () => void ask("The target and its source", table((await call(v1`/pipelines/${name}/verify`, "POST")).tables, columns));
  return attempt(compare, "Compared.");
}

/** @param {string} name */
async function setPosition(name) {
  const position = h("input", { required: true });
  const advice = "A time with its zone; for MySQL a GTID set or FILE:OFFSET; for Kafka TOPIC/PARTITION:OFFSET, earliest or latest. Changes that it passes over are not loaded.";
  if (!(await ask("Set position", [field("Position", position), h("p.muted", {}, advice)], "Set"))) return;
  await attempt(() => call(v1`/pipelines/${name}/position`, "PUT", JSON.stringify({ position: valueOf(position) })), "The position is set.");
}
