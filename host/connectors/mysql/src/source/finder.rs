//! Reads rows by their keys, for the values that the log leaves out.

use async_trait::async_trait;
use weir_formats::mysql::Declaration;
use weir_manifest::ServerUrl;
use weir_model::{Batch, Cursor, Result};
use weir_snapshot::Database;
use weir_sql::TextRow;

use super::{definition::Table, select::Selection, server::Server};
use crate::client::literal;

pub(super) struct ByKey(pub ServerUrl);

#[async_trait]
impl Database for ByKey {
    type Table = Table;
    type Connection = Server;

    async fn connect(&self) -> Result<Server> {
        let mut server = Server::connect(&self.0).await?;
        // Without gap locks.
        server.query("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED").await?;
        Ok(server)
    }

    async fn select(&self, server: &mut Server, table: &Table, keys: &[Cursor]) -> Result<Batch> {
        let mut selection = Selection::keys(server, table, keys).await?;
        Ok(selection.next(usize::MAX, usize::MAX).await?.0)
    }

    async fn is_unaltered(server: &mut Server, Table { schema, .. }: &Table) -> Result<bool> {
        let (database, table) = (literal(&schema.name.database), literal(&schema.name.table));
        let columns = server.query(format!(
            "SELECT column_name, column_type FROM information_schema.columns
            WHERE table_schema = {database} AND table_name = {table} ORDER BY ordinal_position"
        ));
        let column = |row: &TextRow| {
            Some((row[0].to_lowercase(), Declaration::parse(&row[1]).ok()?.kind.ty()))
        };
        Ok(columns
            .await?
            .iter()
            .map(column)
            .eq(schema.columns.iter().map(|it| Some((it.name.to_lowercase(), it.ty)))))
    }
}
