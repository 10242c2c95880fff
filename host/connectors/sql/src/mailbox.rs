//! The `request` column of a pipeline's row in `_weir_pipelines`.

use async_trait::async_trait;
use weir_model::{Mailbox, Result};

use crate::{
    Connection,
    bookkeeping::{Hold, PipelineRows},
};

pub(crate) struct SqlMailbox<C> {
    pub connection: C,
    pub pipeline: String,
}

impl<C: Connection> SqlMailbox<C> {
    fn row(&self) -> PipelineRows<C> {
        PipelineRows::named([&self.pipeline])
    }
}

#[async_trait]
impl<C: Connection> Mailbox for SqlMailbox<C> {
    async fn read(&mut self) -> Result<String> {
        Ok(self.connection.query(self.row().select("request")).await?.concat().concat())
    }

    async fn swap(&mut self, old: &str, new: &str) -> Result<bool> {
        let lock = format!("{}; {}", C::BEGIN, self.row().lock("request", Hold::Exclusive));
        let is_unchanged = self.connection.query(lock).await?.concat().concat() == old;
        let update = self.row().update(&format!("request = {}", C::text(new))) + "; COMMIT";
        self.connection.query(if is_unchanged { update } else { "ROLLBACK".into() }).await?;
        Ok(is_unchanged)
    }
}
