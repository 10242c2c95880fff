source: {type: file, path: log.jsonl}
converter: canal-json
loader: {type: sqlite, path: target.db}
