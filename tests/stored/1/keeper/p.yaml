source: {type: file, path: log.jsonl}
converter: canal-json
loader: {type: file, path: "out/{database}.{table}.jsonl", format: jsonl}
on_error: dead-letter
