//! A damaged ALTER is given up on, or comes to a definition that rows can be read by.

use std::collections::BTreeSet;

use weir_formats::mysql::Declaration;
use weir_model::{Descent, text};

use crate::source::{
    charset::Collations,
    definition::Definition,
    fixtures,
    statement::{self, Statement},
    words::Words,
};

const COLUMNS: [&str; 7] = [
    "int",
    "varchar(10) collate utf8mb4_bin",
    "decimal(8,2)",
    "enum('a','b') collate utf8mb4_bin",
    "set('x','y') collate latin1_bin",
    "datetime(3)",
    "blob",
];
const CLAUSES: [&str; 14] = [
    "ADD n int unsigned NOT NULL DEFAULT 7 AFTER c1",
    "ADD COLUMN (m decimal(5,2) DEFAULT -1.5, `é` varchar(3) CHARSET latin1 DEFAULT 'x')",
    "ADD d datetime(2) DEFAULT '2024-02-29 23:59:58.5' FIRST, ADD e date DEFAULT (now())",
    "ADD e enum('it''s','b ') NOT NULL COMMENT 'c', ADD j json, ADD b bool DEFAULT TRUE",
    "ADD s timestamp(6) NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE NOW(6) INVISIBLE",
    "MODIFY c0 bigint AUTO_INCREMENT, MODIFY COLUMN c2 decimal(12,2) zerofill AFTER c0",
    "CHANGE c1 c2 mediumtext COLLATE latin1_bin, CHANGE COLUMN c2 c1 bit(3) FIRST",
    "MODIFY c3 enum('b','a','c'), MODIFY c4 set('x','y','z'), MODIFY c6 varbinary(9)",
    "RENAME COLUMN c0 TO id, DROP COLUMN c5, DROP c6",
    "DROP c1, DROP c2, DROP c3, DROP c4, DROP c5, DROP c6",
    "ADD UNIQUE u (c1(4), c2), DROP INDEX i, ADD CONSTRAINT f FOREIGN KEY (c0) REFERENCES p (id)",
    "ENGINE = InnoDB DEFAULT CHARSET = latin1 COMMENT 'c', ADD n text, ALGORITHM = INPLACE",
    "/*!50100 ADD PARTITION (PARTITION p VALUES IN (1, 2)) */",
    "ALTER c1 SET DEFAULT 'a', COLLATE 'latin1_bin'",
];

fn altered(old: &Definition, clauses: &str) -> Option<Definition> {
    let Statement::Alter(_, tokens) = statement::read(&format!("ALTER TABLE t {clauses}"), "shop")
    else {
        return None;
    };
    super::apply(old, Words { rest: &tokens, database: "shop" }, &Collations::few())
}

/// Checks a new definition, and says what became of its columns.
fn judge(old: &Definition, new: &Definition) -> String {
    let schema = fixtures::table(new).schema.clone();
    let names = BTreeSet::from_iter(new.columns.iter().map(|it| it.name.to_lowercase()));
    assert_eq!((names.len(), schema.key.len()), (new.columns.len(), old.key.len()));
    assert!(schema.key.iter().all(|&it| !schema.columns[it].nullable));
    let Some(alteration) = &new.alteration else {
        assert!(new.columns == old.columns && new.version == old.version);
        return new.collation.clone();
    };
    assert_eq!(alteration.origins.len(), new.columns.len());
    let mut answer = alteration.rewritten.to_string();
    for (origin, column) in alteration.origins.iter().zip(&new.columns) {
        let Declaration { kind, sql } = Declaration::parse(&column.declared).unwrap();
        assert_eq!(sql, column.declared);
        answer.extend(sql.chars().take(3));
        match origin {
            Descent::Kept(name) => assert!(old.find(name).is_some()),
            Descent::Added(None) => assert!(column.nullable || alteration.rewritten),
            Descent::Added(Some(value)) => {
                let mut spelled = Vec::new();
                text::normalise(kind.ty(), value, &mut spelled);
                assert_eq!(String::from_utf8_lossy(&spelled), *value);
            }
        }
    }
    answer
}

#[test]
fn fuzz_alters() {
    let old = fixtures::definition(COLUMNS);
    for clauses in CLAUSES {
        assert!(altered(&old, clauses).is_some(), "{clauses}");
    }
    let words = Vec::from_iter(CLAUSES.iter().flat_map(|it| it.split_inclusive([' ', '('])));
    weir_fuzz::fuzz(&CLAUSES, &words, |input| {
        let new = altered(&old, &String::from_utf8_lossy(input));
        new.map_or("given up".into(), |new| judge(&old, &new))
    });
}

#[test]
fn an_alter_that_leaves_no_column_is_given_up_on() {
    let keyless = Definition { key: Vec::new(), ..fixtures::definition(["int"]) };
    assert!(altered(&keyless, "DROP c0").is_none());
}
