openapi: 3.1.0
info:
  title: weir
  version: "1"
  description: >
    A read-only token may call each GET, and an admin token anything. A node with no tokens asks for none.
    Any node of a cluster answers. A change is durable by the time that it is answered.
    Replies may gain fields, and lists of states may gain values.
security: [{token: []}]
paths:
  /healthz:
    get: {summary: Whether the process is up, security: [], responses: {"200": {description: It is}}}
  /readyz:
    get:
      summary: Whether the node is in its cluster
      security: []
      responses: {"200": {description: It is}, "503": {description: "It is cut off, joining or leaving"}}
  /metrics:
    get: {summary: This node's metrics, responses: {"200": {description: Prometheus's text format}, default: &refusal {$ref: "#/components/responses/Refusal"}}}
  /api/v1/openapi.json:
    get: {summary: This document, security: [], responses: {"200": {description: OpenAPI 3.1}}}
  /api/v1/session:
    get:
      summary: Who the caller is, and which node has answered
      responses:
        "200":
          description: The session
          content:
            application/json:
              schema:
                type: object
                properties: {name: &text {type: string}, access: {enum: [admin, read-only]}, node: *text, version: *text, standalone: &flag {type: boolean}, ready: *flag}
        default: *refusal

  /api/v1/pipelines:
    get:
      summary: List the pipelines
      responses:
        "200":
          description: By name, without `manifest` and `reports`
          content: {application/json: {schema: {type: object, properties: {pipelines: {type: array, items: {$ref: "#/components/schemas/Pipeline"}}}}}}
        default: *refusal
    post:
      summary: Create a pipeline
      parameters:
        - &given-name {name: name, in: query, description: Needed unless the manifest has one, schema: *text}
        - &connect {name: connect, in: query, description: Also check the source and the target, schema: *flag}
      requestBody: &manifest
        description: A manifest in YAML or JSON, of up to 1 MiB. A line with a secret may be sent back as it was shown.
        required: true
        content: {application/yaml: {schema: *text}, application/json: {schema: {type: object}}}
      responses: {"201": &pipeline {$ref: "#/components/responses/Pipeline"}, default: *refusal}
  /api/v1/check:
    post:
      summary: Check a manifest, and store nothing
      parameters: [*given-name, *connect]
      requestBody: *manifest
      responses:
        "200":
          description: The findings. `tables` needs `connect`.
          content:
            application/json:
              schema:
                type: object
                properties:
                  ok: *flag
                  errors: &problems {type: array, items: {$ref: "#/components/schemas/Problem"}}
                  warnings: *problems
                  tables:
                    type: array
                    items:
                      type: object
                      properties:
                        loader: {type: [string, "null"]}
                        source: *text
                        target: *text
                        columns: {type: array, items: {type: object, properties: {name: *text, type: *text}}}
                        key: {type: array, items: *text}
        default: *refusal
  /api/v1/pipelines/{name}:
    parameters: &named [{name: name, in: path, required: true, schema: *text}]
    get: {summary: Show a pipeline, responses: &shown {"200": *pipeline, default: *refusal}}
    put:
      summary: Create or change a pipeline
      parameters:
        - *connect
        - {name: revision, in: query, description: Refuse with 409 unless it is still at this one. 0 means that it must not exist., schema: &count {type: integer}}
      requestBody: *manifest
      responses: {"200": *pipeline, "201": *pipeline, default: *refusal}
    delete:
      summary: Delete a pipeline, and withdraw its copies from a registry. Rows, checkpoints and dead letters stay.
      responses: {"204": {description: It has stopped}, "202": {description: It is still stopping}, default: *refusal}
  /api/v1/pipelines/{name}/pause:
    parameters: *named
    post: {summary: "Stop it, and withdraw its copies from a registry. This waits up to 25 s for the stop.", responses: *shown}
  /api/v1/pipelines/{name}/resume:
    parameters: *named
    post: {summary: "Start it again, or have it try again now", responses: *shown}
  /api/v1/pipelines/{name}/limits:
    parameters: *named
    put:
      summary: Throttle each replica. A limit that is left out is the manifest's.
      requestBody: &rates {content: {application/json: {schema: {$ref: "#/components/schemas/Rates"}}}}
      responses: *shown
  /api/v1/pipelines/{name}/resync:
    parameters: &of-loader
      - {name: name, in: path, required: true, schema: *text}
      - {name: loader, in: query, description: "One of the manifest's `loaders`. Default: all, or the first where only one will do.", schema: *text}
    post:
      summary: Read tables again, and remove the rows that the source lacks
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                tables: {type: array, items: *text, description: "Globs of source tables. Default: all."}
                from_now: {type: boolean, description: "Give up the checkpoint, and go on from the log's end"}
      responses: {"202": {description: It begins now or when the pipeline next runs}, default: *refusal}
  /api/v1/pipelines/{name}/verify:
    parameters: *of-loader
    post:
      summary: Compare the target with plugins(source). The reply comes when that is done.
      responses:
        "200":
          description: The comparison
          content: {application/json: {schema: {type: object, properties: {ok: *flag, tables: {type: array, items: {$ref: "#/components/schemas/Comparison"}}}}}}
        default: *refusal
  /api/v1/pipelines/{name}/position:
    parameters: *of-loader
    get:
      summary: Read the checkpoint from the target
      responses:
        "200":
          description: The position, with what has stopped the pipeline and what has been skipped
          content:
            application/json:
              schema:
                type: object
                properties:
                  position: *text
                  stop: &stop {type: [object, "null"], properties: {obstacle: *text, at: *text, cause: *text, time: *text}}
                  skips: {type: array, items: *stop}
        default: *refusal
    put:
      summary: Move the position, or skip what has stopped the pipeline. It is paused meanwhile.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                position: {type: string, description: As for `weir position --set`}
                skip: {type: string, description: The `at` of the stop}
      responses:
        "200":
          description: The position as it was rounded, and whether it may pass over changes
          content: {application/json: {schema: {type: object, properties: {position: *text, stale: *flag}}}}
        default: *refusal
  /api/v1/pipelines/{name}/dead-letters:
    parameters: *of-loader
    get:
      summary: List its dead letters, oldest first
      parameters: [{name: offset, in: query, schema: *count}, {name: limit, in: query, schema: {type: integer, default: 100}}]
      responses:
        "200":
          description: A page of them
          content: {application/json: {schema: {type: object, properties: {total: *count, dead_letters: {type: array, items: {$ref: "#/components/schemas/DeadLetter"}}}}}}
        default: *refusal
  /api/v1/pipelines/{name}/dead-letters/replay:
    parameters: *of-loader
    post:
      summary: Try dead letters again
      requestBody: &ids {content: {application/json: {schema: {type: object, properties: {ids: {type: array, items: *text, description: "Default: all."}}}}}}
      responses: &disposed
        "200": {description: It is done. `total` letters are left., content: &left {application/json: {schema: {type: object, properties: {total: *count}}}}}
        "202": {description: It is done when the pipeline next runs, content: *left}
        default: *refusal
  /api/v1/pipelines/{name}/dead-letters/discard:
    parameters: *of-loader
    post: {summary: Give dead letters up, requestBody: *ids, responses: *disposed}
  /api/v1/pipelines/{name}/tap:
    parameters: *of-loader
    get:
      summary: Watch a sample of the rows that pass one replica, until it stops
      parameters:
        - {name: stage, in: query, description: "`messages`, `source`, `where`, `filter-1` and so on, or `target`", schema: {type: string, default: source}}
        - {name: table, in: query, description: A glob of source tables, schema: *text}
        - {name: rate, in: query, description: The most changes in a second, schema: {type: integer, default: 20, maximum: 1000}}
      responses: {"200": {description: The lines that `weir tap --record` writes, content: {application/x-ndjson: {schema: *text}}}, default: *refusal}
  /api/v1/statistics:
    get:
      summary: Rows, bytes and lag over time
      parameters:
        - {name: pipeline, in: query, description: "Default: all together", schema: *text}
        - {name: span, in: query, description: "Five minutes by 2 s, or 24 hours by the minute", schema: {enum: [recent, day]}}
      responses:
        "200":
          description: Times are seconds since 1970. A step in which nothing happened has no sample.
          content:
            application/json:
              schema: {type: object, properties: {from: *count, to: *count, step: *count, samples: &samples {type: array, items: {$ref: "#/components/schemas/Sample"}}}}
        default: *refusal

  /api/v1/connections:
    get:
      summary: List the named connections
      responses:
        "200": {description: By name, content: {application/json: {schema: {type: object, properties: {connections: {type: array, items: {$ref: "#/components/schemas/Connection"}}}}}}}
        default: *refusal
  /api/v1/connections/{name}:
    parameters: *named
    get: {summary: Show a connection, responses: {"200": &connection {$ref: "#/components/responses/Connection"}, default: *refusal}}
    put:
      summary: Create or change a connection. The pipelines that use it reconnect.
      requestBody:
        description: "`type`, and any of `url`, `brokers`, `properties`, `name`, `namespace`, `token`, `namesrv`, `access_key` and `secret_key`"
        required: true
        content: {application/yaml: {schema: *text}, application/json: {schema: {type: object}}}
      responses: {"200": *connection, "201": *connection, default: *refusal}
    delete: {summary: Delete a connection that no pipeline uses, responses: &gone {"204": {description: It is gone}, default: *refusal}}

  /api/v1/plugins:
    get:
      summary: List the uploaded plugins
      responses:
        "200": {description: By name, content: {application/json: {schema: {type: object, properties: {plugins: {type: array, items: {$ref: "#/components/schemas/Plugin"}}}}}}}
        default: *refusal
  /api/v1/plugins/{name}:
    parameters: *named
    get: {summary: Show a plugin, responses: {"200": &plugin {$ref: "#/components/responses/Plugin"}, default: *refusal}}
    put:
      summary: Upload a version, which every pipeline that names the plugin reloads
      requestBody: {description: Up to 64 MiB, required: true, content: {application/wasm: {}}}
      responses: {"200": *plugin, "201": *plugin, default: *refusal}
    delete: {summary: Delete a plugin that no pipeline uses, responses: *gone}
  /api/v1/plugins/{name}/rollback:
    parameters: *named
    post:
      summary: Make another version the current one
      requestBody: {content: {application/json: {schema: {type: object, properties: {version: {type: string, description: "The start of a hash. Default: the version before."}}}}}}
      responses: {"200": *plugin, default: *refusal}

  /api/v1/nodes:
    get:
      summary: List the nodes
      responses:
        "200": {description: By name, content: {application/json: {schema: {type: object, properties: {nodes: {type: array, items: {$ref: "#/components/schemas/Node"}}}}}}}
        default: *refusal
  /api/v1/nodes/{name}:
    parameters: *named
    get: {summary: Show a node, responses: &node {"200": {$ref: "#/components/responses/Node"}, default: *refusal}}
    delete: {summary: Forget a node that is not up, responses: *gone}
  /api/v1/nodes/{name}/drain:
    parameters: *named
    post: {summary: "Have it give up its pipelines, and take no more", responses: *node}
  /api/v1/nodes/{name}/resume:
    parameters: *named
    post: {summary: Have it take pipelines again, responses: *node}
  /api/v1/nodes/{name}/limits:
    parameters: *named
    put: {summary: Throttle all its pipelines together. A limit that is left out is that of its settings., requestBody: *rates, responses: *node}

  /api/v1/logs:
    get:
      summary: The latest log lines of all nodes, newest first
      parameters:
        - &limit {name: limit, in: query, schema: {type: integer, default: 200}}
        - {name: pipeline, in: query, schema: *text}
        - {name: node, in: query, schema: *text}
        - {name: level, in: query, description: The least, schema: {enum: [debug, info, warn, error]}}
      responses:
        "200":
          description: The lines, and the nodes whose lines could not be had
          content:
            application/json:
              schema:
                type: object
                properties:
                  lines: {type: array, items: {type: object, properties: {time: *text, level: *text, node: *text, pipeline: *text, message: *text}}}
                  unreachable: &texts {type: array, items: *text}
        default: *refusal
  /api/v1/alerts:
    get:
      summary: The latest alerts and recoveries, newest first
      parameters: [*limit]
      responses:
        "200":
          description: The alerts
          content:
            application/json:
              schema:
                type: object
                properties:
                  alerts:
                    type: array
                    items:
                      type: object
                      properties: {time: *text, pipeline: &maybe-text {type: [string, "null"]}, node: *text, kind: *text, severity: {enum: [warning, critical, resolved]}, message: *text}
        default: *refusal
  /api/v1/audit:
    get:
      summary: The latest changes, made or refused, newest first
      parameters: [*limit]
      responses:
        "200":
          description: The changes
          content:
            application/json:
              schema:
                type: object
                properties:
                  changes: {type: array, items: {type: object, properties: {time: *text, node: *text, by: *text, method: *text, path: *text, detail: *maybe-text, status: *count}}}
        default: *refusal

  /v1/cluster/list:
    get:
      summary: "NacosSync: list `clusterModels`"
      parameters: [&page {name: pageNum, in: query, schema: *count}, &size {name: pageSize, in: query, schema: *count}, {name: clusterName, in: query, schema: *text}]
      responses: &synced {default: {$ref: "#/components/responses/NacosSync"}}
  /v1/cluster/detail:
    get: {summary: "NacosSync: show a `clusterModel`", parameters: &cluster [{name: clusterId, in: query, required: true, schema: *text}], responses: *synced}
  /v1/cluster/types:
    get: {summary: "NacosSync: list the `types` of cluster", responses: *synced}
  /v1/cluster/add:
    post:
      summary: "NacosSync: add a cluster"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [clusterName, clusterType, connectKeyList]
              properties: {clusterName: *text, clusterType: {enum: [NACOS, ZK, EUREKA, CONSUL]}, connectKeyList: *texts, userName: *text, password: *text, namespace: *text}
      responses: *synced
  /v1/cluster/delete:
    delete: {summary: "NacosSync: delete a cluster that no task uses", parameters: *cluster, responses: *synced}
  /v1/task/list:
    get: {summary: "NacosSync: list `taskModels`", parameters: [*page, *size, {name: serviceName, in: query, schema: *text}], responses: *synced}
  /v1/task/detail:
    get: {summary: "NacosSync: show a `taskModel`", parameters: &task [{name: taskId, in: query, required: true, schema: *text}], responses: *synced}
  /v1/task/add:
    post:
      summary: "NacosSync: add or resume a task"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [sourceClusterId, destClusterId, serviceName]
              properties: {sourceClusterId: *text, destClusterId: *text, serviceName: *text, groupName: *text, version: *text}
      responses: *synced
  /v1/task/addAll:
    post:
      summary: "NacosSync: add a task for each service that a Nacos cluster has"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              required: [sourceClusterId, destClusterId]
              properties: {sourceClusterId: *text, destClusterId: *text, groupName: *text, excludeConsumer: {type: boolean, default: true}}
      responses: *synced
  /v1/task/update:
    post:
      summary: "NacosSync: pause or resume a task"
      requestBody: {content: {application/json: {schema: {type: object, required: [taskId, taskStatus], properties: {taskId: *text, taskStatus: {enum: [SYNC, DELETE]}}}}}}
      responses: *synced
  /v1/task/delete:
    delete: {summary: "NacosSync: delete a task", parameters: *task, responses: *synced}
  /v1/task/deleteInBatch:
    delete: {summary: "NacosSync: delete tasks", parameters: [{name: taskIds, in: query, required: true, schema: *texts}], responses: *synced}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  responses:
    Refusal:
      description: >
        400 a mistake in the request, 401 no token or a wrong one, 403 not allowed, 404 no such thing, 409 a conflict,
        413 too large, 422 a server's settings or data forbid it, 503 a server or ZooKeeper cannot be reached
      content: {application/json: {schema: {type: object, properties: {error: {$ref: "#/components/schemas/Problem"}}}}}
    Pipeline: {description: The pipeline, content: {application/json: {schema: {$ref: "#/components/schemas/Pipeline"}}}}
    Connection: {description: The connection, content: {application/json: {schema: {$ref: "#/components/schemas/Connection"}}}}
    Plugin: {description: The plugin, content: {application/json: {schema: {$ref: "#/components/schemas/Plugin"}}}}
    Node: {description: The node, content: {application/json: {schema: {$ref: "#/components/schemas/Node"}}}}
    NacosSync:
      description: An operation that fails is still 200, with `success` false. A request that is malformed or not allowed gets the same body, with a status of 4xx.
      content: {application/json: {schema: {type: object, properties: {success: *flag, resultCode: *text, resultMessage: *maybe-text}}}}
  schemas:
    Problem:
      type: [object, "null"]
      properties: {message: *text, help: *maybe-text, line: &maybe-count {type: [integer, "null"]}, column: *maybe-count}
    Rates: {type: object, properties: {rows_per_second: *maybe-count, bytes_per_second: {type: [integer, string, "null"], description: A request may give a size such as 10MiB}}}
    State: {enum: [starting, copying, running, retrying, failed, paused, waiting]}
    Flow: {type: object, properties: {total: *count, per_second: &number {type: number}}}
    Sample: {type: object, properties: {time: *count, rows: *count, bytes: *count, lag_seconds: *number}}
    Pipeline:
      type: object
      properties:
        name: *text
        state: {$ref: "#/components/schemas/State", description: The worst among its replicas that have a node}
        paused: *flag
        origin: {type: object, properties: {type: {enum: [api, file, nacos-sync]}, file: *text, nodes: *texts}}
        revision: *count
        source: &end {type: object, properties: {type: *text, address: *text}}
        loaders: {type: array, items: *end}
        replicas: *count
        node_labels: &labels {type: object, additionalProperties: *text}
        limits: {$ref: "#/components/schemas/Rates", description: Those that were set through the API}
        nodes: *texts
        lag_seconds: {type: [number, "null"]}
        rows: *count
        rows_per_second: *number
        bytes_per_second: *number
        stale_tables: *count
        error: {$ref: "#/components/schemas/Problem"}
        conditions: {type: object, description: "Each kind of alert that holds, with its message", additionalProperties: *text}
        recent: *samples
        manifest: {type: string, description: With stars for secrets}
        reports: {type: array, items: {$ref: "#/components/schemas/Report"}}
    Report:
      description: Of one replica. Its counts begin when its node takes it on.
      type: object
      properties:
        node: *text
        state: {$ref: "#/components/schemas/State"}
        error: {$ref: "#/components/schemas/Problem"}
        conditions: *labels
        position: *maybe-text
        lag_seconds: *number
        retained_bytes: {type: [integer, "null"]}
        rows: &flow {$ref: "#/components/schemas/Flow"}
        bytes: *flow
        snapshot: {type: [object, "null"], properties: {rows: *count, estimated_rows: *count, tables_left: *count}}
        loaders:
          description: Only of a manifest that has `loaders`. The figures above are then the worst of these.
          type: array
          items: {type: object, properties: {name: *text, state: {$ref: "#/components/schemas/State"}, position: *maybe-text, lag_seconds: *number}}
        tables:
          type: array
          items:
            type: object
            properties:
              {loader: *text, source: *text, target: *text, copied: *count, inserted: *count, updated: *count, deleted: *count, filtered: *count, rejected: *count, stale: *flag, rows_per_second: *number}
        plugins:
          type: array
          items: {type: object, properties: {name: *text, role: *text, version: *text, rows: *flow, calls: *count, crashes: *count, seconds: *number, peak_bytes: *count}}
    Comparison:
      type: object
      properties:
        loader: *maybe-text
        sources: *texts
        target: *text
        compared: *flag
        stale: *flag
        equal: *count
        different: *count
        in_flux: *count
        rejected: *count
        examples: {type: array, items: {type: object, properties: {key: *text, difference: {enum: [missing, extra, columns]}, columns: *texts}}}
    DeadLetter:
      type: object
      properties: {id: *text, loader: *text, source: *text, target: *text, key: *text, position: *text, rejected_at: *text, cause: *text, row: &thing {type: [object, "null"]}, message: *thing}
    Connection: {type: object, properties: {name: *text, type: *text, text: {type: string, description: With stars for secrets}, pipelines: *texts}}
    Plugin:
      type: object
      properties:
        name: *text
        role: {enum: [filter, converter, loader, alerter]}
        current: {type: string, description: A SHA-256 hash}
        versions: {type: array, items: {type: object, properties: {hash: *text, bytes: *count, uploaded_at: *text, uploaded_by: *text}}}
        pipelines: *texts
    Node:
      type: object
      properties:
        name: *text
        state: {enum: [up, left, lost]}
        drained: *flag
        url: *maybe-text
        version: *maybe-text
        started_at: *maybe-text
        labels: *labels
        max_pipelines: *maybe-count
        limits: {$ref: "#/components/schemas/Rates"}
        pipelines: *texts
