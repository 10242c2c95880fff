//! Adds a column, `email_domain`, computed from `email`.

use weir_sdk::{Column, Filter, NoConfig, Result, Row, Table, Type, Verdict};

struct EmailDomain {
    email: Column,
    domain: Column,
}

impl Filter for EmailDomain {
    type Config = NoConfig;

    fn declare(_: &NoConfig, table: &mut Table) -> Result<Self> {
        Ok(Self {
            email: table.column("email")?,
            domain: table.output().add("email_domain", Type::Text),
        })
    }

    fn apply(&self, row: &mut Row) -> Result<Verdict> {
        let parts = row.get::<&str>(self.email)?.and_then(|email| email.rsplit_once('@'));
        row.set(self.domain, parts.map(|(_, domain)| domain.to_lowercase()))?;
        Ok(Verdict::Keep)
    }
}

weir_sdk::filter!(EmailDomain);

#[cfg(test)]
mod tests {
    use weir_sdk::{Value, row, testing::Input};

    use super::*;

    #[test]
    fn the_domain_is_null_where_there_is_none() {
        let users = Input::new("t")
            .column("email", Type::Text)
            .rows([row!["ada@Example.com"], row!["ada"]]);
        let expected = [row!["ada@Example.com", "example.com"], row!["ada", Value::Null]];
        assert_eq!(users.run::<EmailDomain>("{}").unwrap()["t"], expected);
    }
}
