use weir_model::TableName;

use super::*;

const WHOLE: &str = r#"name: users
source:
  type: mysql
  url: mysql://weir:${DB_PASSWORD}@127.0.0.1:3306/shop
  tables: ["t_*", "crm.lead?"]
  snapshot: initial
filters:
  - plugin: mask.wasm
    tables: [t_user]
    config: { columns: [email], country: no, region: "${REGION:-eu}" }
    limits: { memory: 64MiB, time: 2s }
    allow: { http: [], dirs: [], env: [] }
tables:
  - match: t_user
    where: flag = 0
    to: t_user_2
    add: { shard: "eu/{database}" }
    key: [shard, id]
    scope: [shard]
    mode: mirror
    rename: { nick: nickname }
    drop: [password]
loader:
  type: postgres
  url: postgres://weir:hunter2@127.0.0.1/reports
order: table
on_error: stop
limits: { rows_per_second: 50000, memory: 256MiB }
"#;

fn plan(text: &str) -> Result<Plan> {
    let environment = |name: &str| (name == "DB_PASSWORD").then(|| "p@ss/w#rd: ${X}".to_owned());
    let library = Beside(Path::new("etc/users.yaml"));
    parse(&Context::of_file(library.0, &library), text, &environment, |resolver, it| {
        resolver.plan(it)
    })
}

fn refusal(from: &str, to: &str) -> Error {
    assert!(WHOLE.contains(from));
    plan(&WHOLE.replace(from, to)).unwrap_err()
}

#[test]
fn every_key_reaches_the_plan() {
    let plan = plan(WHOLE).unwrap();

    let SourcePlan::MySql(source) = &plan.source.value else { panic!("not MySQL") };
    let selects = |database, table| source.tables.contains(&TableName::new(database, table));
    assert!(selects("shop", "T_USER") && selects("crm", "leads") && !selects("crm", "t_user"));
    let plugin = &plan.branches[0].logic.filters[0].plugin.value;
    assert_eq!(plugin.path, Path::new("etc/mask.wasm"));
    assert_eq!(plugin.config, r#"{"columns":["email"],"country":"no","region":"eu"}"#);
    assert_eq!((plugin.memory, plugin.time.as_secs()), (64 << 20, 2));
    let shard =
        plan.branches[0].logic.rules[0].add[0].1.constant_for(&TableName::new("shop", "t_user"));
    assert_eq!(shard.as_deref(), Some("eu/shop"));
    assert_eq!(
        plan.limits,
        Limits {
            rates: Rates { rows_per_second: Some(50_000), bytes_per_second: None },
            memory: 256 << 20,
            message: 64 << 20
        }
    );
}

#[test]
fn fixed_words_take_any_letter_case() {
    let plan = plan(
        &WHOLE.replace("type: mysql", "type: MySQL").replace("order: table", "order: Transaction"),
    )
    .unwrap();
    assert_eq!(plan.order, Order::Transaction);
}

#[test]
fn a_url_taken_for_a_key_is_not_quoted_whole() {
    let text = "source: {type: mysql, url:mysql://weir:hunter2@host/shop}";
    assert!(plan(text).unwrap_err().message.contains("weir:*******@host"));
}

#[test]
fn a_variable_stays_inside_the_password() {
    let SourcePlan::MySql(source) = plan(WHOLE).unwrap().source.value else { panic!("not MySQL") };
    let password = percent_encoding::percent_decode_str(source.url.expose().password().unwrap());
    assert_eq!(password.decode_utf8().unwrap(), "p@ss/w#rd: ${X}");
    assert_eq!(source.url.to_string(), "mysql://127.0.0.1:3306/shop");
}

#[test]
fn mistakes_are_named_with_their_line_and_remedy() {
    for (from, to, expected) in [
        (
            "rename:",
            "renam:",
            "users.yaml:21:5: unknown key `renam` (help: did you mean `rename`?)",
        ),
        ("type: postgres", "type: postgress", "24:3: `postgress` is not supported here (help: did"),
        ("  snapshot", "\tsnapshot", "users.yaml:6:1: tabs"),
        ("${DB_PASSWORD}", "${NOPE}", "4:8: the variable NOPE is not set"),
        ("flag = 0", "flag = = 0", "15:12: `where` is not an SQL expression"),
        ("flag = 0", "now() > 0", "15:12: `where` cannot use `now()`"),
        ("{database}", "{databse}", "did you mean `database`?"),
        ("t_user_2", "\"{op}\"", "16:9: this cannot name a table"),
        ("64MiB", "64", "11:23: `64` is not a size"),
        (
            "snapshot: initial",
            "start: { file: b.1 }",
            "takes one of `gtid`, `time`, or `file` and `offset`",
        ),
        ("3306/shop", "3306", "5:12: no database is named"),
        ("time: 2s", "time: 2years", "`2years` is over a year"),
        (
            "order: table",
            "alert_after: {retained_wal: 2GiB}",
            "a mysql source takes no `alert_after.retained_wal`",
        ),
    ] {
        let message = refusal(from, to).to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_key_that_another_type_has_in_the_singular_is_suggested() {
    let text = "source: {type: nacos, url: a, group: blue}\nloader: {type: sqlite, path: a.db}";
    assert_eq!(plan(text).unwrap_err().help.as_deref(), Some("did you mean `groups`?"));
}

#[test]
fn no_error_shows_a_password() {
    for broken in ["hunter2@127.0.0.1:port/", "12/hunter2@127.0.0.1/", "hunter2#@127.0.0.1/"] {
        let error = refusal("hunter2@127.0.0.1/", broken);
        assert!(!format!("{error:?}").contains("hunter2"), "{error:?}");
    }
}

#[test]
fn a_password_is_starred_out_and_an_email_address_is_not() {
    for (line, shown) in [
        ("url: root:a b@c@db", "url: root:*****@db"),
        ("to: {url: root:pw@db, by: a@b.c}", "to: {url: root:**@db, by: a@b.c}"),
        ("url: 'mysql://root:a: b@db'", "url: 'mysql://root:****@db'"),
    ] {
        assert_eq!(crate::secrets::blank(line), shown);
    }
    for line in ["t: [{ id: 1, at: 10:30:00, email: a@b.c }]", r#"messages: ['{"email":"a@b.c"}']"#]
    {
        assert_eq!(crate::secrets::blank(line), line);
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let saved = format!("\u{feff}{}", WHOLE.replace('\n', "\r\n"));
    let (clean, saved) = (plan(WHOLE).unwrap(), plan(&saved).unwrap());
    assert!(saved.connects_like(&clean));
    assert_eq!(
        saved.branches[0].logic.rules[0].fingerprint,
        clean.branches[0].logic.rules[0].fingerprint
    );
    assert_eq!(saved.branches[0].logic.rules[0].drop[0].place.line_and_column(), (22, 12));
}

#[test]
fn an_endless_condition_is_refused() {
    let message = refusal("flag = 0", &"flag = 0 OR ".repeat(5000)).message;
    assert!(message.contains("over 500"), "{message}");
}

#[test]
fn between_takes_any_value_that_holds_no_other_between() {
    assert!(Expr::parse("(a + b) BETWEEN 1 AND 2").is_ok());
    for inner in ["(a BETWEEN 1 AND 2)", "coalesce(a NOT BETWEEN 1 AND 2)"] {
        let message = Expr::parse(&format!("{inner} BETWEEN 1 AND 2")).unwrap_err().message;
        assert!(message.contains("cannot use"), "{message}");
    }
}

#[test]
fn an_entry_after_a_bang_leaves_tables_out_wherever_it_stands() {
    const LIST: &str = r#"["t_*", "crm.lead?"]"#;
    let chosen = |list: &str| {
        let SourcePlan::MySql(source) = plan(&WHOLE.replace(LIST, list)).unwrap().source.value
        else {
            panic!("not a MySQL source")
        };
        [("shop", "t_user"), ("shop", "T_OLD"), ("shop", "misc"), ("crm", "t_old")]
            .map(|(database, table)| source.tables.contains(&TableName::new(database, table)))
    };
    assert_eq!(chosen(r#"["!t_old", "*.t_*"]"#), [true, false, false, true]);
    assert_eq!(chosen(r#"["*.t_*", "!*.t_o*"]"#), [true, false, false, false]);
    assert_eq!(chosen(r#"["!t_old"]"#), [true, false, true, false]);
    for unquoted in ["[t_user, !t_old ]", "\n    - t_user\n    - !t_old"] {
        assert!(refusal(LIST, unquoted).help.unwrap().contains("`!`"));
    }
}

fn with_loaders(list: &str) -> Result<Plan> {
    let one = "loader:\n  type: postgres\n  url: postgres://weir:hunter2@127.0.0.1/reports\n";
    plan(&WHOLE.replace(one, &format!("loaders: {list}\n")))
}

#[test]
fn only_a_named_loader_has_a_checkpoint_under_another_name() {
    let list =
        "[{type: sqlite, path: a}, {type: sqlite, path: b}, {type: sqlite, path: a, name: audit}]";
    let names = with_loaders(list)
        .unwrap()
        .branches
        .into_iter()
        .map(|it| format!("{} {}", it.label.unwrap(), it.checkpoint));
    assert_eq!(Vec::from_iter(names), ["sqlite users", "sqlite-2 users", "audit users.audit"]);
}

#[test]
fn a_loaders_own_rules_come_first_and_its_filters_last() {
    let list = "[{type: sqlite, path: a, tables: [{match: own}], filters: [{plugin: own.wasm}]}]";
    let LogicPlan { rules, filters, .. } = &with_loaders(list).unwrap().branches[0].logic;
    assert_eq!(
        Vec::from_iter(rules.iter().map(|it| it.pattern.value.to_string())),
        ["own", "t_user"]
    );
    assert_eq!(
        Vec::from_iter(filters.iter().map(|it| it.plugin.value.name())),
        ["mask.wasm", "own.wasm"]
    );
}

#[test]
fn loaders_that_cannot_be_told_apart_are_refused() {
    for (list, expected) in [
        ("[]", "takes 1 to 32 entries"),
        ("[{type: sqlite, path: a}, {type: sqlite, path: a}]", "give this one a `name`"),
        (
            "[{type: kafka, brokers: 'k:1', topic: a, format: canal-json},
              {type: kafka, brokers: 'k:1', topic: b, format: canal-json}]",
            "a `name`",
        ),
        ("[{type: sqlite, path: a, name: x}, {type: sqlite, path: b, name: x}]", "is called `x`"),
        (
            "[{type: sqlite, path: a}]\nloader: {type: sqlite, path: b}",
            "both `loader` and `loaders`",
        ),
    ] {
        let message = with_loaders(list).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}
