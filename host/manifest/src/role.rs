//! The four things that a plugin can be.

use std::str::FromStr;

use weir_model::{Error, Result, names};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Filter,
    Converter,
    Loader,
    Alerter,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Filter, Self::Converter, Self::Loader, Self::Alerter];

    /// Also that of its interface.
    pub fn name(self) -> &'static str {
        self.with_article().split_once(' ').map_or("", |(_, name)| name)
    }

    pub fn with_article(self) -> &'static str {
        match self {
            Self::Filter => "a filter",
            Self::Converter => "a converter",
            Self::Loader => "a loader",
            Self::Alerter => "an alerter",
        }
    }
}

impl FromStr for Role {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(text)).ok_or_else(|| {
            Error::invalid(format!("`{text}` is not a role"))
                .help(names::suggest(text, Self::ALL.map(Self::name).into_iter()))
        })
    }
}
