//! The keys of a Kudu loader.

use weir_model::{Error, Place, Result};

use crate::{
    OnUnfit,
    endpoints::{is_host_and_port, require},
    raw,
    resolve::{Resolver, count_up_to},
};

pub(crate) const KEYS: &[&str] = &["url", "partitions", "replication", "on_unfit"];
const DEFAULT_PARTITIONS: u16 = 4;
const MAX_PARTITIONS: u16 = 2000;

#[derive(Clone, Debug, PartialEq)]
pub struct KuduLoaderPlan {
    /// As `host:port`.
    pub masters: Vec<String>,
    /// The tablets of a table that weir creates.
    pub partitions: u16,
    /// The copies of each. `None` leaves it to the cluster.
    pub replication: Option<u8>,
    pub on_unfit: OnUnfit,
}

impl Resolver<'_> {
    pub(crate) fn kudu_loader(&self, loader: &raw::Loader, kind: &Place) -> Result<KuduLoaderPlan> {
        let partitions =
            self.read_optional(&loader.partitions, |text| count_up_to(text, MAX_PARTITIONS))?;
        Ok(KuduLoaderPlan {
            masters: self.read(require("url", loader.url.as_ref(), kind)?, masters)?,
            partitions: partitions.unwrap_or(DEFAULT_PARTITIONS),
            replication: self.read_optional(&loader.replication, replication)?,
            on_unfit: loader.on_unfit(),
        })
    }
}

fn masters(text: &str) -> Result<Vec<String>> {
    let master = |address: &str| match address.trim() {
        address if is_host_and_port(address) && !address.starts_with(':') => Ok(address.to_owned()),
        _ => Err(Error::invalid("Kudu's masters are written as `host:port,host:port`")
            .help("name all of them; the usual port is 7051")),
    };
    text.split(',').map(master).collect()
}

fn replication(text: &str) -> Result<u8> {
    text.parse().ok().filter(|count| count % 2 == 1).ok_or_else(|| {
        Error::invalid(format!("Kudu cannot keep `{text}` copies of a table"))
            .help("give an odd number, such as 1 or 3")
    })
}
