// Service registries: the pipelines that read or write them, and NacosSync's tasks.

import { call, refreshAll, v1 } from "../api.js";
import { h, valueOf } from "../dom.js";
import { plural } from "../format.js";
import { badge, button, empty, field, heading, live, pipelineLinks, table } from "../parts.js";

const KINDS = ["nacos", "zookeeper", "eureka", "consul", "rocketmq", "rocketmq-namesrv"];
const LISTED_TASKS = 100;

/** @typedef {Outline & {readers: Pipeline[], writers: Pipeline[]}} Registry */

/** @param {Pipeline[]} pipelines */
function registryTable(pipelines) {
  /** @type {Map<string, Registry>} */
  const all = new Map();
  for (const pipeline of pipelines) {
    for (const end of [pipeline.source, ...pipeline.loaders].filter((it) => KINDS.includes(it.type))) {
      const registry = all.get(end.type + end.address) ?? { ...end, readers: [], writers: [] };
      (end === pipeline.source ? registry.readers : registry.writers).push(pipeline);
      all.set(end.type + end.address, registry);
    }
  }
  /** @param {Pipeline} it */
  const user = (it) => h("div.list", {}, pipelineLinks([it.name]), badge(it.state), Object.keys(it.conditions).map((kind) => badge(kind, "warn")));
  /** @type {Record<string, (it: Registry) => Child>} */
  const columns = { Registry: (it) => h("strong", {}, it.address), Type: (it) => badge(it.type), "Read by": (it) => it.readers.map(user), "Written by": (it) => it.writers.map(user) };
  if (all.size > 0) return table([...all.values()], columns);
  return empty("No pipeline uses a registry", "Give one a source or a loader of type nacos, zookeeper, eureka, consul or rocketmq, or add tasks through NacosSync's API at /v1.");
}

/**
 * @param {SyncCluster[]} clusters
 * @param {SyncTask[]} tasks
 * @param {boolean} isAdmin
 */
function taskTable(clusters, tasks, isAdmin) {
  const nameOf = (/** @type {string} */ id) => clusters.find((it) => it.clusterId === id)?.clusterName;
  /** @param {SyncTask} task */
  const actions = ({ taskId, taskStatus, serviceName }) => {
    const set = (/** @type {string} */ to) => () => call("v1/task/update", "POST", JSON.stringify({ taskId, taskStatus: to }));
    const warning = `The copies of ${serviceName} are withdrawn.`;
    return [
      taskStatus === "SYNC" ? button("Pause", { change: set("DELETE"), done: "Paused.", warning }) : button("Resume", { change: set("SYNC"), done: "Resumed." }),
      button("Delete", { change: () => call(`v1/task/delete?taskId=${taskId}`, "DELETE"), done: "Deleted.", warning }),
    ];
  };
  /** @type {Record<string, (it: SyncTask) => Child>} */
  const columns = {
    Service: (it) => it.serviceName,
    Group: (it) => it.groupName || "–",
    From: (it) => nameOf(it.sourceClusterId),
    To: (it) => nameOf(it.destClusterId),
    State: (it) => badge(it.taskStatus === "SYNC" ? "enabled" : "paused"),
    "": (it) => isAdmin && h("div.actions", {}, actions(it)),
  };
  return table(tasks, columns, (it) => it.taskId);
}

/** @param {Page} page */
export function registries({ root, signal, isAdmin }) {
  let service = "";
  /** @param {Event} event */
  const oninput = (event) => {
    service = valueOf(/** @type {HTMLElement} */ (event.target));
    refreshAll();
  };
  const render = async () => {
    const [{ pipelines }, { clusterModels }, { taskModels, totalSize }] = await Promise.all([
      call(v1`/pipelines`),
      call("v1/cluster/list?pageSize=1000"),
      call(`v1/task/list?pageSize=${LISTED_TASKS}&serviceName=${encodeURIComponent(service)}`),
    ]);
    const head = h("header", {}, h("h2", {}, `NacosSync: ${plural(totalSize, "task")}`), field("Find a service", h("input", { type: "search", oninput })));
    return [registryTable(pipelines), clusterModels.length > 0 && h("section", {}, head, taskTable(clusterModels, taskModels, isAdmin))];
  };
  root.append(heading("Registries"), live(signal, render));
}
