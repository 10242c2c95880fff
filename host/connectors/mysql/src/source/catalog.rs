//! The selected tables' definitions.
//!
//! On default settings the binlog has no column names, keys or labels. So a table's definition is
//! read once, when a pipeline first sees it, and kept with the checkpoints.

use std::{collections::BTreeMap, sync::Arc};

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};
use tracing::warn;
use weir_formats::mysql::{Declaration, Kind};
use weir_manifest::TableSet;
use weir_model::{
    Column, Error, Position, Result, Schema, SourceTable, TableName, TransactionId, names,
};
use weir_sql::TextRow;

use super::server::Server;
use crate::client::{address, literal, quote};

const SYSTEM_DATABASES: [&str; 4] = ["information_schema", "mysql", "performance_schema", "sys"];

/// Stored with the checkpoints, so the form is fixed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Definition {
    pub database: String,
    table: String,
    columns: Vec<ColumnDefinition>,
    key: Vec<String>,
    /// The name of the index that makes `key` unique.
    key_index: String,
    transactional: bool,
    /// The transactions that came before the definition was read, and are in the table's copy.
    since: Position,
}

#[derive(Clone, Serialize, Deserialize)]
struct ColumnDefinition {
    name: String,
    declared: String,
    /// Empty unless the column holds text.
    collation: String,
    nullable: bool,
}

impl Definition {
    pub(super) fn name(&self) -> TableName {
        TableName::new(&self.database, &self.table)
    }
}

pub(super) struct Table {
    pub schema: Arc<Schema>,
    pub fields: Vec<Field>,
    pub key_index: String,
    pub transactional: bool,
    since: Position,
}

pub(super) struct Field {
    pub kind: Kind,
    /// Of text in the binlog, unless it is UTF-8.
    pub encoding: Option<&'static Encoding>,
}

impl Table {
    fn new(definition: &Definition) -> Result<Self> {
        let mut schema = Schema { name: definition.name(), columns: Vec::new(), key: Vec::new() };
        let mut fields = Vec::new();
        for column in &definition.columns {
            let (field, model) = field(column).map_err(|error| {
                let error =
                    error.within(format_args!("column `{}` of {}", column.name, schema.name));
                error.help("leave the table out of the source's `tables`")
            })?;
            fields.push(field);
            schema.columns.push(model);
        }
        schema.key =
            definition.key.iter().map(|name| schema.column(name)).collect::<Result<_>>()?;
        let Definition { key_index, transactional, since, .. } = definition.clone();
        Ok(Self { schema: Arc::new(schema), fields, key_index, transactional, since })
    }

    pub(super) fn quoted(&self) -> String {
        format!("{}.{}", quote(&self.schema.name.database), quote(&self.schema.name.table))
    }

    pub(super) fn select(&self) -> String {
        let columns: Vec<_> =
            self.schema.columns.iter().map(|column| quote(&column.name)).collect();
        format!("SELECT {} FROM {}", columns.join(", "), self.quoted())
    }

    /// Whether the copy stands in for this transaction.
    pub(super) fn skips(&self, transaction: &TransactionId) -> bool {
        self.since.contains(transaction)
    }
}

fn field(column: &ColumnDefinition) -> Result<(Field, Column)> {
    let declaration = Declaration::parse(&column.declared)?;
    let collation: String =
        column.collation.matches(|c: char| c.is_ascii_alphanumeric() || c == '_').collect();
    let encoding = match collation.split('_').next().unwrap_or_default() {
        _ if declaration.kind != Kind::Text => None,
        "utf8mb4" | "utf8mb3" | "utf8" | "ascii" => None,
        "latin1" => Some(encoding_rs::WINDOWS_1252),
        "gbk" => Some(encoding_rs::GBK),
        other => {
            return Err(Error::fatal(format!("weir does not handle the character set `{other}`")));
        }
    };
    let collation = (!collation.is_empty()).then(|| collation.into());
    let model = Column { nullable: column.nullable, ..declaration.column(&column.name, collation) };
    Ok((Field { kind: declaration.kind, encoding }, model))
}

/// The tables that a stream is read for.
pub(super) struct Tables {
    pub known: BTreeMap<TableName, Arc<Table>>,
    pub patterns: TableSet,
    /// Any table that these transactions made is known, or is gone again.
    pub surveyed: Position,
    /// The server keeps names in lower case, and takes them in any.
    pub ignores_case: bool,
}

impl Tables {
    pub(super) fn new(
        definitions: &[Definition],
        patterns: TableSet,
        surveyed: Position,
        ignores_case: bool,
    ) -> Result<Self> {
        let entry =
            |definition: &Definition| Ok((definition.name(), Arc::new(Table::new(definition)?)));
        Ok(Self {
            known: definitions.iter().map(entry).collect::<Result<_>>()?,
            patterns,
            surveyed,
            ignores_case,
        })
    }

    pub(super) fn selects(&self, name: &TableName) -> bool {
        self.patterns.contains(name) && !SYSTEM_DATABASES.contains(&&*name.database)
    }
}

/// What the server has now.
#[derive(Default)]
pub(super) struct Survey {
    tables: BTreeMap<TableName, Found>,
    passed_over: Vec<String>,
}

#[derive(Default)]
struct Found {
    definition: Definition,
    estimated_rows: u64,
    parents: Vec<TableName>,
    cascades: bool,
}

pub(super) async fn read(server: &mut Server, patterns: &TableSet) -> Result<Survey> {
    let databases =
        server.query("SELECT schema_name FROM information_schema.schemata").await?.concat();
    let wanted = |name: &&String| {
        patterns.reaches_database(name) && !SYSTEM_DATABASES.contains(&name.as_str())
    };
    let mut survey = Survey::default();
    for database in databases.iter().filter(wanted) {
        survey.read_database(server, database, patterns).await?;
    }
    Ok(survey)
}

impl Survey {
    async fn read_database(
        &mut self,
        server: &mut Server,
        database: &str,
        patterns: &TableSet,
    ) -> Result<()> {
        let literal = literal(database);
        let mut ask = async |sql: &str| server.query(sql.replace('?', &literal)).await;
        let name = |row: &TextRow| TableName::new(database, &row[0]);

        let tables = "SELECT table_name, table_rows, transactions FROM information_schema.tables
            LEFT JOIN information_schema.engines USING (engine) WHERE table_schema = ? AND table_type = 'BASE TABLE'";
        for row in ask(tables).await? {
            if !patterns.contains(&name(&row)) {
                self.passed_over.push(row[0].clone());
                continue;
            }
            let (database, table, transactional) =
                (database.to_owned(), row[0].clone(), row[2] == "YES");
            let definition = Definition { database, table, transactional, ..Definition::default() };
            let estimated_rows = row[1].parse().unwrap_or(0);
            self.tables
                .insert(name(&row), Found { definition, estimated_rows, ..Found::default() });
        }

        let columns = "SELECT table_name, column_name, column_type, collation_name, is_nullable
            FROM information_schema.columns WHERE table_schema = ? ORDER BY ordinal_position";
        for row in ask(columns).await? {
            let Some(found) = self.tables.get_mut(&name(&row)) else { continue };
            let [name, declared, collation] = [1, 2, 3].map(|index| row[index].clone());
            found.definition.columns.push(ColumnDefinition {
                name,
                declared,
                collation,
                nullable: row[4] == "YES",
            });
        }

        // The key is the primary one, or else a unique index that no NULL can slip past.
        let keys = "SELECT table_name, index_name, column_name, nullable FROM information_schema.statistics
            WHERE table_schema = ? AND non_unique = 0
            ORDER BY BINARY table_name, index_name <> 'PRIMARY', index_name, seq_in_index";
        for index in ask(keys).await?.chunk_by(|a, b| a[..2] == b[..2]) {
            let Some(Found { definition, .. }) = self.tables.get_mut(&name(&index[0])) else {
                continue;
            };
            if definition.key.is_empty()
                && index.iter().all(|part| !part[2].is_empty() && part[3] != "YES")
            {
                definition.key = index.iter().map(|part| part[2].clone()).collect();
                definition.key_index.clone_from(&index[0][1]);
            }
        }

        let references = "SELECT table_name, unique_constraint_schema, referenced_table_name, update_rule, delete_rule
            FROM information_schema.referential_constraints WHERE constraint_schema = ?";
        for row in ask(references).await? {
            let Some(found) = self.tables.get_mut(&name(&row)) else { continue };
            found.parents.push(TableName::new(&row[1], &row[2]));
            found.cascades |= row[3..].iter().any(|rule| rule == "CASCADE" || rule == "SET NULL");
        }
        Ok(())
    }

    /// Adds the definitions of the tables that `known` lacks, having checked that they can be read.
    pub(super) async fn add_new(
        &self,
        known: &mut Vec<Definition>,
        since: &Position,
        server: &mut Server,
    ) -> Result<()> {
        let names: std::collections::BTreeSet<_> = known.iter().map(Definition::name).collect();
        for (name, found) in &self.tables {
            if found.cascades {
                warn!(
                    "MySQL does not log the foreign key cascades into {name}; the target follows them only if it has the same foreign key"
                );
            }
            if !names.contains(name) {
                server
                    .query(format!("{} LIMIT 0", Table::new(&found.definition)?.select()))
                    .await?;
                known.push(Definition { since: since.clone(), ..found.definition.clone() });
            }
        }
        Ok(())
    }

    /// Each table after those that it refers to, in case the target has the same foreign keys.
    pub(super) fn list(&self, tables: &Tables, server_uuid: &str) -> Vec<SourceTable> {
        let (mut listed, mut unlisted) = (Vec::new(), tables.known.clone());
        while let Some(first) = unlisted.pop_first() {
            let mut path = vec![first];
            while let Some((name, table)) = path.pop() {
                let found = self.tables.get(&name);
                match found
                    .iter()
                    .flat_map(|it| &it.parents)
                    .find_map(|it| unlisted.remove_entry(it))
                {
                    Some(parent) => path.extend([(name, table), parent]),
                    None => {
                        let estimated_rows = found.map_or(0, |found| found.estimated_rows);
                        let address = address(server_uuid, &name.database, &name.table);
                        listed.push(SourceTable {
                            schema: table.schema.clone(),
                            address,
                            estimated_rows,
                        });
                    }
                }
            }
        }
        listed
    }

    /// Warns of each pattern that matches no table, and fails if that is all of them.
    pub(super) fn check_patterns(&self, tables: &Tables) -> Result<()> {
        for pattern in &tables.patterns.0 {
            if !tables.known.keys().any(|name| pattern.matches(name)) {
                let unmatched = self.nothing_matches(&pattern.to_string());
                if tables.known.is_empty() {
                    return Err(unmatched);
                }
                warn!("{unmatched}");
            }
        }
        Ok(())
    }

    fn nothing_matches(&self, pattern: &str) -> Error {
        let error = Error::misconfigured(format!("no table matches `{pattern}`"));
        let wanted = pattern.rsplit('.').next().unwrap_or_default();
        match self.passed_over.is_empty() {
            true => {
                error.help("check the database's name, and that the user has SELECT on its tables")
            }
            false => {
                error.help(names::suggest(wanted, self.passed_over.iter().map(String::as_str)))
            }
        }
    }
}
