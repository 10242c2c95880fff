source: {type: mysql, url: "${SOURCE}"}
loader: {type: sqlite, path: target.db}
