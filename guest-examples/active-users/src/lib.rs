//! Keeps the users whose FLAG is 0.

use weir_sdk::{Column, Filter, NoConfig, Result, Row, Table, Value, Verdict};

struct ActiveUsers {
    flag: Column,
}

impl Filter for ActiveUsers {
    type Config = NoConfig;

    fn declare(_: &NoConfig, table: &mut Table) -> Result<Self> {
        Ok(Self { flag: table.column("flag")? })
    }

    fn apply(&self, row: &mut Row) -> Result<Verdict> {
        Ok(Verdict::keep_if(match row.get(self.flag)? {
            Some(Value::Int(0) | Value::UInt(0)) => true,
            // A DECIMAL or CHAR flag.
            Some(Value::Text(text)) => text.parse() == Ok(0.0),
            _ => false,
        }))
    }
}

weir_sdk::filter!(ActiveUsers);

#[cfg(test)]
mod tests {
    use weir_sdk::{Type, row, testing::Input};

    use super::*;

    #[test]
    fn keeps_only_a_flag_of_zero() {
        let users = Input::new("t_user").key("ID", Type::Int64).column("FLAG", Type::Int16);
        let users = users.rows([row![1, 0], row![2, 1], row![3, Value::Null]]);
        assert_eq!(users.run::<ActiveUsers>("{}").unwrap()["t_user"], [row![1, 0]]);
    }

    #[test]
    fn a_flag_may_be_text() {
        let users = Input::new("t_user").column("Flag", Type::Text).rows([row!["0"], row!["1"]]);
        assert_eq!(users.run::<ActiveUsers>("{}").unwrap()["t_user"], [row!["0"]]);
    }
}
