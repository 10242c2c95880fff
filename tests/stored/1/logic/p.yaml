source: {type: file, path: log.jsonl}
converter: canal-json
filters:
  - {plugin: filter.wasm, tables: [t, users], config: {suffix: "!", more: [1, 2.5, {b: true, a: null}]}}
tables:
  - match: t
    where: >-
      (id = 1 OR id <> 2 OR id < 3 OR id <= 4 OR id > 5.5 OR id >= -6 OR FALSE)
      AND (id + 1 - 2) * 3 % 4 BETWEEN -9 AND 9 AND id NOT IN (98, 99) AND note IS NOT NULL
      AND NOT LOWER(note) LIKE 'x%' AND UPPER(COALESCE(note, NULL, '')) != 'Y' AND CHAR_LENGTH(note) > 0
    to: "{database}_{table}"
    add: {shard: "eu/{database}.{table}", op: "{op}", place: "{position}", at: "{commit_time}"}
    key: [shard, id]
    scope: [shard]
    rename: {note: remark}
  - {match: history, mode: append}
  - {match: soft, mode: soft-delete, drop: [note]}
loader: {type: sqlite, path: target.db}
