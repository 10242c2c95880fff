source: {type: file, path: log.jsonl}
converter: canal-json
filters: [{plugin: filter.wasm, config: {suffix: ""}}]
loader: {type: sqlite, path: target.db}
