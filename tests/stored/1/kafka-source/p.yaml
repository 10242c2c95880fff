name: stored-source
source: {type: kafka, brokers: "${BROKERS}", topics: [stored-source]}
converter: canal-json
loader: {type: sqlite, path: target.db}
on_error: dead-letter
