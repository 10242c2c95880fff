//! Telling people that a pipeline needs them.

use chrono::{DateTime, Utc};

use crate::{Config, Result};

pub trait Alerter: Sized + 'static {
    /// The manifest's `config`: anything that serde can deserialise, or [`NoConfig`](crate::NoConfig).
    type Config: Config;

    fn new(config: Self::Config) -> Result<Self>;

    /// After [`Error::retry`](crate::Error::retry), it is called again.
    fn notify(&self, alert: &Alert) -> Result<()>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Alert {
    pub pipeline: String,
    /// Names the condition. An alert and its resolution share it.
    pub kind: String,
    pub severity: Severity,
    pub message: String,
    pub raised: DateTime<Utc>,
    pub labels: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Resolved,
    Warning,
    Critical,
}

/// Makes this crate a plugin, given its [`Alerter`].
#[macro_export]
macro_rules! alerter {
    ($alerter:ty) => {
        $crate::export!(alerter, export_alerter, $alerter as Alerter: new, notify);
    };
}
