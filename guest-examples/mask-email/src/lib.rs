//! Turns `ada@example.com` into `a***@example.com`.
//!
//! ```yaml
//! config: { columns: [email, backup_email] }   # default: [email]
//! ```

use serde::Deserialize;
use weir_sdk::{Column, Filter, Result, Row, Table, Verdict};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Config {
    columns: Option<Vec<String>>,
}

struct MaskEmail {
    columns: Vec<Column>,
}

impl Filter for MaskEmail {
    type Config = Config;

    fn declare(config: &Config, table: &mut Table) -> Result<Self> {
        let names = config.columns.clone().unwrap_or_else(|| vec!["email".into()]);
        Ok(Self { columns: names.iter().map(|name| table.column(name)).collect::<Result<_>>()? })
    }

    fn apply(&self, row: &mut Row) -> Result<Verdict> {
        for &column in &self.columns {
            row.update(column, mask)?;
        }
        Ok(Verdict::Keep)
    }
}

weir_sdk::filter!(MaskEmail);

fn mask(email: &str) -> String {
    let (user, domain) = email.split_at(email.rfind('@').unwrap_or(email.len()));
    [&user[..user.ceil_char_boundary(1)], "***", domain].concat()
}

#[cfg(test)]
mod tests {
    use weir_sdk::{Type, Value, row, testing::Input};

    use super::*;

    #[test]
    fn hides_all_but_the_first_letter_and_the_domain() {
        let rows = [row!["ada@example.com"], row!["élan"], row![Value::Null]];
        let tables = Input::new("t")
            .column("mail", Type::Text)
            .rows(rows)
            .run::<MaskEmail>(r#"{"columns": ["mail"]}"#);
        assert_eq!(
            tables.unwrap()["t"],
            [row!["a***@example.com"], row!["é***"], row![Value::Null]]
        );
    }
}
