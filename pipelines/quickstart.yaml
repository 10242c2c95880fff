# Loads a change log into SQLite, keeping only the users whose FLAG is 0.
name: quickstart
source:
  type: file
  path: users.canal.jsonl
converter: canal-json
filters:
  - plugin: active_users.wasm
    tables: [t_user]
loader:
  type: sqlite
  path: quickstart.db
