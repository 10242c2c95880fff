use weir_sdk::{Result, Row, Verdict};

fn apply(row: &mut Row) -> Result<Verdict> {
    if row.get::<i64>("flag")? != Some(0) {
        return Ok(Verdict::Drop);
    }
    row.update("email", |email: &str| ["***", &email[email.find('@').unwrap_or(0)..]].concat())?;
    Ok(Verdict::Keep)
}

weir_sdk::filter!(fn apply);
