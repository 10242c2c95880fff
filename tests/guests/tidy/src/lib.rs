//! The benchmark's filter.

use weir_sdk::{Result, Row, Verdict};

fn tidy(row: &mut Row) -> Result<Verdict> {
    if row.get::<i64>("n1")? < Some(0) {
        return Ok(Verdict::Drop);
    }
    row.update("s1", str::to_ascii_uppercase)?;
    Ok(Verdict::Keep)
}

weir_sdk::filter!(fn tidy);
