name: stored-target
source: {type: file, path: log.jsonl}
converter: canal-json
loader: {type: kafka, brokers: "${BROKERS}", topic: stored-target, format: jsonl}
on_error: dead-letter
