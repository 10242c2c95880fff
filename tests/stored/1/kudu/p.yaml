source: {type: poll, path: source.db, tables: [stored], cursor: at, resync_every: never}
loader: {type: kudu, url: "${TARGET}"}
