source: {type: rocketmq-namesrv, listen: "${ADDRESS}"}
loader: {type: sqlite, path: target.db}
