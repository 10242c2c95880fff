# What each language's `converter` must do.
source: { type: kafka, brokers: "${BROKERS}", topics: [feed] }
converter: { plugin: converter/plugin.wasm, config: { table: people } }
tables: [{ match: people, add: { at: "{commit_time}" } }]
loader: { type: sqlite, path: never.db }
tests:
  - name: an update keeps what it leaves out
    messages: [insert 1 ada, insert 2 bob, name 1 żaneta, delete 2]
    expect:
      people: [{ id: 1, name: żaneta, raw: insert 1 ada, at: 2023-11-14T22:13:20.25Z }]

  - name: a truncate has its place
    messages: [insert 1 ada, truncate, insert 2 bob]
    expect: { people: [{ id: 2 }] }

  - name: a rejection costs only its message
    table: feed
    messages: [insert 1 ada, juggle 2, insert 3 cy]
    error: unknown verb in feed
    expect: { people: [{ id: 1 }, { id: 3 }] }
