//! A table as it was when it was opened, and where its tablets are now.

use std::{collections::HashMap, sync::Mutex};

use weir_model::{Error, Result, names};

use crate::{
    client::{Client, declined, lock},
    kind::Kind,
    partition::Partitions,
    proto::{
        Column,
        master::{Address, Describe, Description, Identifier, Locate, Location, Locations},
    },
};

const LEADER: i32 = 1;
/// More than a cluster can hold, so that one call lists them all.
const MAX_TABLETS: u32 = 1_000_000;

pub(crate) struct Table {
    pub description: Description,
    pub partitions: Partitions,
    access: Mutex<Access>,
}

struct Access {
    /// The address of each tablet's leader, if it has one.
    leaders: HashMap<Vec<u8>, Option<String>>,
    token: Option<Vec<u8>>,
}

impl Table {
    pub(crate) async fn open(client: &Client, description: Description) -> Result<Self> {
        let locations = locate(client, &description).await?;
        let partitions = Partitions::new(&description, &locations.tablets).ok_or_else(|| {
            Error::transient("its tablets do not match its partitioning").help(
                "if it is not being altered, it is partitioned in a way that weir does not know",
            )
        })?;
        let access = Mutex::new(Access::new(&description, &locations));
        Ok(Self { description, partitions, access })
    }

    /// The same table, with whatever ranges and columns it has gained.
    pub(crate) async fn reopen(&self, client: &Client) -> Result<Self> {
        Self::open(client, self.description.again(client).await?).await
    }

    /// The address of a tablet's leader, and what to show there.
    pub(crate) fn access(&self, tablet: &[u8]) -> Result<(Option<String>, Option<Vec<u8>>)> {
        let Access { leaders, token } = &*lock(&self.access);
        let leader = leaders.get(tablet).ok_or_else(|| Error::transient("a tablet is gone"))?;
        Ok((leader.clone(), token.clone()))
    }

    /// Also renews the token, which lasts some minutes.
    pub(crate) async fn relocate(&self, client: &Client) -> Result<()> {
        let description = self.description.again(client).await?;
        let locations = locate(client, &description).await?;
        *lock(&self.access) = Access::new(&description, &locations);
        Ok(())
    }
}

impl Description {
    pub(crate) fn identifier(&self) -> Identifier {
        Identifier { id: Some(self.id.clone()), name: None }
    }

    pub(crate) async fn again(&self, client: &Client) -> Result<Self> {
        client.master(&Describe { table: self.identifier() }).await?.map_err(declined)
    }

    /// In any letter case, where that is unambiguous.
    pub(crate) fn column(&self, name: &str) -> Option<&Column> {
        let columns = &self.schema.columns;
        names::find(name, columns.iter().map(|it| it.name.as_str())).map(|index| &columns[index])
    }

    /// Likewise, with its kind, if weir knows that.
    pub(crate) fn typed(&self, name: &str) -> Option<(&Column, Kind)> {
        self.column(name).and_then(|column| Some((column, Kind::of(column)?)))
    }

    pub(crate) fn key(&self) -> impl Iterator<Item = &Column> {
        self.schema.columns.iter().take_while(|it| it.is_key)
    }
}

async fn locate(client: &Client, table: &Description) -> Result<Locations> {
    let request = Locate { table: table.identifier(), most: MAX_TABLETS, interned: true };
    client.master(&request).await?.map_err(declined)
}

impl Access {
    fn new(table: &Description, Locations { tablets, servers }: &Locations) -> Self {
        let leader = |tablet: &Location| {
            let replica = tablet.replicas.iter().find(|it| it.role == LEADER)?;
            let Address { host, port } = servers.get(replica.server as usize)?.addresses.first()?;
            let is_bare_ipv6 = host.contains(':') && !host.starts_with('[');
            Some(if is_bare_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") })
        };
        let leaders = tablets.iter().map(|it| (it.id.clone(), leader(it))).collect();
        Self { leaders, token: table.token.clone() }
    }
}
