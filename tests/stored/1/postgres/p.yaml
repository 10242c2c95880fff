source: {type: postgres, url: "${SOURCE}"}
loader: {type: sqlite, path: target.db}
