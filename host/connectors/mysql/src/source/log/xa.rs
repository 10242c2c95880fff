//! Moves the rows of an XA transaction from where it is prepared to where it commits.
//!
//! Between the two, it holds its locks, so neither those rows nor their tables' columns can change.
//! Nothing is stored about it: one that was prepared before the stream began is searched for, file
//! by file backwards, when its commit comes.

use foldhash::HashMap;
use weir_manifest::ServerUrl;
use weir_model::Result;

use super::{Begin, Entry, Item, Log};
use crate::source::{
    decode,
    position::{Numbering, Point},
    server::Server,
    statement::Statement,
};

/// The tables of a larger transaction are resynced instead.
const MAX_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(in crate::source) struct Branches {
    open: Option<Branch>,
    prepared: HashMap<String, Branch>,
}

#[derive(Default)]
pub(in crate::source) struct Branch {
    xid: String,
    items: Vec<Item>,
    bytes: usize,
}

pub(in crate::source) enum Release {
    Branch(Branch),
    /// The id of one that was prepared before the stream began.
    Unseen(String),
}

impl Branches {
    /// Takes what belongs to an XA transaction out of an item. Returns what must go before it.
    pub(in crate::source) fn divert(&mut self, item: &mut Item) -> Option<Release> {
        match (&item.entry, &mut self.open) {
            (Entry::Begin(Begin { xa, .. }) | Entry::Statement(Statement::Begin { xa }, _), _) => {
                self.open = xa.then(Branch::default);
            }
            (Entry::Statement(Statement::XaCommit(xid), _), None) => {
                return Some(
                    self.prepared
                        .remove(xid)
                        .map_or_else(|| Release::Unseen(xid.clone()), Release::Branch),
                );
            }
            (Entry::Statement(Statement::XaRollback(xid), _), None) => {
                drop(self.prepared.remove(xid))
            }
            (Entry::Statement(Statement::XaEnd(xid), _), Some(branch)) => {
                branch.xid.clone_from(xid)
            }
            (Entry::Prepare { one_phase: false }, open) => {
                self.prepared.extend(open.take().map(|it| (it.xid.clone(), it)))
            }
            (_, open) if item.ends => return open.take().map(Release::Branch),
            (
                Entry::Map(_) | Entry::Rows(_) | Entry::Statement(..) | Entry::Unreadable(_),
                Some(branch),
            ) => {
                branch.hold(Item {
                    entry: std::mem::replace(&mut item.entry, Entry::Nothing),
                    ..*item
                });
            }
            _ => {}
        }
        None
    }

    /// Finds the branch that was waiting under this id at `commit`, if the server still has its file.
    pub(in crate::source) async fn search(
        &mut self,
        url: &ServerUrl,
        xid: &str,
        commit: &Point,
    ) -> Result<Option<Branch>> {
        let mut server = Server::connect(url).await?;
        let files = server.files().await?;
        server.close().await;
        for file in files.iter().rev().filter(|file| file.start.number < commit.number) {
            let (mut log, mut found) =
                (Log::open(url, Numbering::Offset, &file.start.position()).await?, Self::default());
            while log.point().number < file.end.min(commit.number) {
                let mut item = log.next().await?;
                if item.at < commit.number {
                    found.divert(&mut item);
                }
            }
            let wanted = found.prepared.remove(xid);
            if commit.number <= file.end {
                self.prepared.extend(found.prepared);
            }
            if wanted.is_some() {
                return Ok(wanted);
            }
        }
        Ok(None)
    }
}

impl Branch {
    fn hold(&mut self, item: Item) {
        self.bytes +=
            size_of::<Item>() + if let Entry::Rows(rows) = &item.entry { rows.len() } else { 0 };
        if self.bytes <= MAX_BYTES || !matches!(item.entry, Entry::Rows(_)) {
            self.items.push(item);
        }
    }

    /// What it did, as far as that is known.
    pub(in crate::source) fn into_items(self) -> Vec<Item> {
        let replace = |item: Item| match &item.entry {
            Entry::Map(map) if self.bytes > MAX_BYTES => {
                let name = decode::table_number(map).and_then(|(_, body)| decode::table_name(body));
                Some(Item { entry: Entry::Unheld(name.ok().map(|name| vec![name])), ..item })
            }
            Entry::Rows(_) if self.bytes > MAX_BYTES => None,
            _ => Some(item),
        };
        self.items.into_iter().filter_map(replace).collect()
    }
}
