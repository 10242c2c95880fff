//! The keys of a MySQL source.

use weir_model::{Error, Result};

use crate::{
    MySqlSourcePlan, Start, TablePattern,
    endpoints::MYSQL,
    raw::{self, Snapshot, Spanned, Text},
    resolve::Resolver,
};

impl Resolver<'_> {
    pub(crate) fn mysql_source(&self, source: &raw::Source, url: &Text) -> Result<MySqlSourcePlan> {
        let place = self.place(url);
        let url = self.url(url, MYSQL)?;
        let qualified = |text: &str| TablePattern::parse(text)?.or_in(url.database().as_deref());
        let tables = self.table_set(&source.tables, qualified).map_err(|error| error.at(&place))?;
        let snapshot = match (source.snapshot.as_ref().map(|given| given.value.0), &source.start) {
            (Some(Snapshot::Initial), Some(start)) => {
                return Err(Error::invalid("a snapshot finds its own start")
                    .help("remove `start`, or set `snapshot: never`")
                    .at(&self.place(start)));
            }
            (snapshot, start) => snapshot != Some(Snapshot::Never) && start.is_none(),
        };
        let start = source.start.as_ref().map(|start| self.start(start)).transpose()?;
        Ok(MySqlSourcePlan { url, tables, snapshot, start, readers: self.readers(source)? })
    }

    fn start(&self, start: &Spanned<raw::Start>) -> Result<Start> {
        let text = |text: &str| Ok(text.to_owned());
        let number = |text: &str| {
            text.parse().map_err(|_| Error::invalid(format!("`{text}` is not an offset in bytes")))
        };
        match &start.value {
            raw::Start { gtid: None, file: None, offset: None, time: Some(time), group: None } => {
                self.read(time, Start::seconds).map(Start::Time)
            }
            raw::Start { gtid: Some(gtid), file: None, offset: None, time: None, group: None } => {
                Ok(Start::Gtid(self.read(gtid, text)?))
            }
            raw::Start {
                gtid: None,
                file: Some(file),
                offset: Some(offset),
                time: None,
                group: None,
            } => Ok(Start::Offset {
                file: self.read(file, text)?,
                offset: self.read(offset, number)?,
            }),
            _ => Err(Error::invalid("`start` takes one of `gtid`, `time`, or `file` and `offset`")
                .help("`SHOW BINARY LOG STATUS` prints the present GTID set, file and offset")
                .at(&self.place(start))),
        }
    }
}
