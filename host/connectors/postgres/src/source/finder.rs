//! Reads rows by their keys, for the values that the log leaves out.

use std::sync::Arc;

use async_trait::async_trait;
use weir_manifest::ServerUrl;
use weir_model::{Batch, Cursor, Result};
use weir_snapshot::Database;

use super::{
    definition::Table,
    select::Selection,
    server::{Server, literal},
    visibility::Unseen,
};

pub(super) struct ByKey {
    pub url: ServerUrl,
    pub unseen: Arc<Unseen>,
}

#[async_trait]
impl Database for ByKey {
    type Table = Table;
    type Connection = Server;

    async fn connect(&self) -> Result<Server> {
        Server::connect(&self.url).await
    }

    async fn select(&self, server: &mut Server, table: &Table, keys: &[Cursor]) -> Result<Batch> {
        self.unseen.wait(server).await?;
        let mut selection = Selection::new(server, table, &format!("WHERE {}", table.having(keys)));
        Ok(selection.next(usize::MAX, usize::MAX).await?.0)
    }

    async fn is_unaltered(server: &mut Server, Table { definition, .. }: &Table) -> Result<bool> {
        let columns = definition.columns.iter();
        let columns = Vec::from_iter(
            columns.map(|it| format!("({}, {}, {})", it.number, literal(&it.name), it.type_oid)),
        );
        let count = format!(
            "SELECT count(*) FROM pg_attribute WHERE attrelid = {} AND attrelid = to_regclass({})
            AND (attnum, attname::text, atttypid::int8) IN (VALUES {})",
            definition.oid,
            literal(&definition.quoted()),
            columns.join(", ")
        );
        Ok(server.text(&count).await? == columns.len().to_string())
    }
}
