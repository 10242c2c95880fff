//! Reads a table, one tablet after another, each as it is when its turn comes.

use bytes::Bytes;
use weir_model::{Error, Result, Scope};

use crate::{
    cell::Cell,
    client::Client,
    kind::Kind,
    proto::{
        Column, Empty,
        master::Description,
        tablet::{Equality, NewScan, Predicate, Scan},
    },
    row::Layout,
    rpc,
    table::Table,
};

const PAGE_BYTES: u32 = 512 << 10;
/// Unlike a read of the latest, it waits for all that an earlier leader had accepted.
const AT_SNAPSHOT: i32 = 2;

pub(crate) struct Scanner<'a> {
    client: &'a Client,
    table: &'a Table,
    layout: &'a Layout,
    predicates: Vec<Predicate>,
    /// The most rows of each tablet.
    limit: Option<u64>,
    /// The index of the one being read.
    tablet: usize,
    /// What goes on with it, once it is begun.
    sequel: Option<Scan>,
    /// The last page, which its cells borrow from.
    sidecars: Vec<Bytes>,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(
        client: &'a Client,
        table: &'a Table,
        layout: &'a Layout,
        predicates: Vec<Predicate>,
    ) -> Self {
        let (limit, tablet, sequel, sidecars) = Default::default();
        Self { client, table, layout, predicates, limit, tablet, sequel, sidecars }
    }

    /// The cells of one or more rows, each with as many as the layout has.
    pub(crate) async fn next(&mut self) -> Result<Option<Vec<Option<Cell<'_>>>>> {
        let block = loop {
            let Some(tablet) = self.table.partitions.tablets.get(self.tablet) else {
                return Ok(None);
            };
            let request = self.sequel.take().unwrap_or_else(|| self.beginning(tablet));
            let sequence = request.sequence + 1;
            let (reply, sidecars) = self.client.tablet(self.table, tablet, request, None).await?;
            self.sidecars = sidecars;
            let sequel =
                Scan { scanner: reply.scanner, new: None, sequence, batch_bytes: PAGE_BYTES };
            match reply.has_more {
                true => self.sequel = Some(sequel),
                false => self.tablet += 1,
            }
            if let Some(block) = reply.block.filter(|it| it.count > 0) {
                break block;
            }
        };
        let sidecar = |index: Option<i32>| {
            index.and_then(|it| self.sidecars.get(it as usize)).map_or(&[][..], |it| it)
        };
        let (rows, indirect) = (sidecar(block.rows), sidecar(block.indirect));
        self.layout
            .read_rows(block.count as usize, rows, indirect)
            .map(Some)
            .ok_or_else(rpc::garbled)
    }

    fn beginning(&self, tablet: &[u8]) -> Scan {
        let new = NewScan {
            tablet: tablet.to_vec(),
            limit: self.limit,
            columns: self.layout.columns.clone(),
            mode: AT_SNAPSHOT,
            predicates: self.predicates.clone(),
            token: None,
        };
        Scan { scanner: None, new: Some(new), sequence: 0, batch_bytes: PAGE_BYTES }
    }
}

/// Whether the table has a row that meets all the predicates.
pub(crate) async fn any(
    client: &Client,
    table: &Table,
    predicates: Vec<Predicate>,
) -> Result<bool> {
    let key = Layout::new(table.description.key())?;
    let mut scanner = Scanner { limit: Some(1), ..Scanner::new(client, table, &key, predicates) };
    Ok(scanner.next().await?.is_some())
}

pub(crate) fn within(table: &Description, scope: &Scope) -> Result<Vec<Predicate>> {
    let predicate = |(name, text): &(String, String)| {
        let found = table.typed(name).and_then(|(column, kind)| {
            Some(Predicate::equal(column, kind, &Cell::parse(text, kind.implied(), kind).ok()?))
        });
        found.ok_or_else(|| {
            Error::misconfigured(format!("it has no column `{name}` that can hold {text:?}"))
                .help("check the table's `scope`")
        })
    };
    scope.iter().map(predicate).collect()
}

impl Predicate {
    pub(crate) fn equal(column: &Column, kind: Kind, cell: &Cell<'_>) -> Self {
        let value = match cell {
            Cell::Null => return Self::null(column),
            Cell::Word(word) => word.to_le_bytes()[..kind.width()].to_vec(),
            Cell::Bytes(bytes) => bytes.to_vec(),
        };
        Self { column: column.name.clone(), equals: Some(Equality { value }), ..Self::default() }
    }

    pub(crate) fn null(column: &Column) -> Self {
        Self { column: column.name.clone(), is_null: Some(Empty {}), ..Self::default() }
    }

    pub(crate) fn not_null(column: &Column) -> Self {
        Self { column: column.name.clone(), is_not_null: Some(Empty {}), ..Self::default() }
    }
}
