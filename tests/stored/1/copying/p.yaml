source: {type: poll, path: source.db, tables: [t], cursor: at, resync_every: never}
loader: {type: sqlite, path: target.db}
