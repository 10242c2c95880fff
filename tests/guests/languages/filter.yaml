# What each language's `filter` must do.
source: { type: mysql, url: "mysql://weir:${PASSWORD}@127.0.0.1/shop" }
filters:
  - plugin: filter/plugin.wasm
    config: { suffix: "✓" }
loader: { type: sqlite, path: never.db }
tests:
  - name: every type is read and written exactly
    table: every
    columns: &every
      id: int16
      yes: bool
      big: int64
      huge: uint64
      single: float32
      double: float64
      price: decimal(38,8)
      name: text
      blob: bytes
      doc: json
      day: date
      span: time(6)
      at: datetime(6)
      instant: timestamp(3)
    changes:
      - insert:
          id: 1
          yes: true
          big: 9223372036854775806
          huge: 18446744073709551615
          single: 0.1
          double: 0.1
          price: 123456789012345678901234567890.00000001
          name: "żółw 🐢"
          blob: "0x00ff80"
          doc: '{"a": 1.10}'
          day: 2024-02-28
          span: 838:59:58.000001
          at: 2024-02-29T23:59:58.123456
          instant: 2024-12-31T23:59:59.999Z
      - insert:
          id: -2
          yes: false
          big: -9223372036854775808
          huge: 1
          single: -inf
          double: 1e-300
          price: -0.05000000
          name: ""
          blob: "0x"
          doc: "null"
          day: 1000-12-31
          span: -00:00:00.500000
          at: 1969-12-31T23:59:59.000001
          instant: 1969-12-31T23:59:59.500Z
    expect:
      every:
        - id: 1
          yes: false
          big: 9223372036854775807
          huge: 18446744073709551614
          single: 0.2
          double: 0.05
          price: -123456789012345678901234567890.00000001
          name: "żółw 🐢✓"
          blob: "0x80ff00"
          doc: '[{"a": 1.10}]'
          day: 2024-02-29
          span: -838:59:58.000001
          at: 2024-02-29T23:59:58.123456
          instant: 2025-01-01T00:00:00.999Z
        - id: -2
          yes: true
          big: -9223372036854775807
          huge: 0
          single: -inf
          double: 5e-301
          price: 0.05000000
          name: "✓"
          blob: "0x"
          doc: "[null]"
          day: 1001-01-01
          span: 00:00:00.500000
          at: 1969-12-31T23:59:59.000001
          instant: 1970-01-01T00:00:00.500Z

  - name: NULL stays NULL
    table: every
    columns: *every
    changes: [{ insert: { id: 1 } }, { insert: { id: 2, big: 1, name: a } }]
    expect:
      every:
        - { id: 1, yes: ~, big: ~, huge: ~, single: ~, double: ~, price: ~, name: ~, blob: ~, doc: ~, day: ~, span: ~, at: ~, instant: ~ }
        - { id: 2, yes: ~, big: 2, name: a✓ }

  - name: a zero byte and a byte order mark are text like any other
    table: t
    changes: [{ insert: { id: 1, note: "\uFEFFa" } }, { insert: { id: 2, note: "b\0c" } }]
    expect:
      t: [{ id: 1, note: "\uFEFFa/LANGUAGE" }, { id: 2, note: "b\0c/LANGUAGE" }]

  - name: a byte order mark may start a column
    table: t
    changes: [{ insert: { id: 1, note: "\uFEFFa" } }]
    expect:
      t: [{ id: 1, note: "\uFEFFa/LANGUAGE" }]

  - name: a value that an update leaves out stays as it was
    sample: partial.jsonl
    expect:
      t: [{ id: 1, n: 2, note: one/LANGUAGE }, { id: 2, n: 1, note: new/LANGUAGE }]

  - name: columns are added and removed, and rows are routed
    table: users
    changes:
      - insert: { id: 1, flag: 0, email: ada@example.com, secret: s, tags: a b }
      - insert: { id: 2, flag: 1, email: bob@example.org, secret: s, tags: c }
      - insert: { id: 3, flag: 0, email: nonsense, secret: s }
      - insert: { id: 4, flag: ~, email: dee@example.net }
    expect:
      people: [{ id: 1, email: ada@example.com, domain: example.com }, { id: 3, email: ~, domain: ~ }]
      tags: [{ id: 1, tag: a }, { id: 1, tag: b }, { id: 2, tag: c }]

  - name: updates enter, leave and fan out
    table: users
    changes:
      - insert: { id: 1, flag: 0, email: a@one, secret: s, tags: a b }
      - insert: { id: 2, flag: 1, email: b@two, secret: s, tags: c }
      - update: { id: 1, flag: 1, tags: b z }
      - update: { id: 2, flag: 0 }
      - { before: { id: 2 }, update: { id: 5 } }
    expect:
      people: [{ id: 5, domain: two }]
      tags: [{ id: 1, tag: b }, { id: 1, tag: z }, { id: 5, tag: c }]

  - name: a rejection costs only its row
    table: users
    changes:
      - insert: { id: 1, flag: 7, email: a@one, secret: s, tags: a }
      - insert: { id: 2, flag: 0, email: b@two, secret: s, tags: b }
    error: "in the row with id = 1: not this one"
    expect: { people: [{ id: 2 }], tags: [{ id: 2, tag: b }] }

  - name: a value of another type is rejected
    table: users
    changes: [{ insert: { id: 1, flag: 9, email: a@one, secret: s, tags: a } }]
    error: cannot hold
    expect: { people: [], tags: [] }

  - name: a fatal error is passed on
    table: users
    changes: [{ insert: { id: 1, flag: 6, email: a@one, secret: s, tags: a } }]
    error: no more

  - name: a crash has its message
    table: users
    changes: [{ insert: { id: 1, flag: 8, email: a@one, secret: s, tags: a } }]
    error: too much

  - name: a crash has its source line
    table: users
    changes: [{ insert: { id: 1, flag: 8, email: a@one, secret: s, tags: a } }]
    error: CRASH_LINE

  - name: a missing column is found before any row
    table: t
    changes: [{ insert: { id: 1, notes: a } }]
    error: column `note` is not in the table, which has id, notes
