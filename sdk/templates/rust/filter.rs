use weir_sdk::{Result, Row, Verdict};

#[allow(unused_variables)]
fn apply(row: &mut Row) -> Result<Verdict> {
    // if row.get::<i64>("flag")? != Some(0) {
    //     return Ok(Verdict::Drop);
    // }
    // row.update("email", |email: &str| email.to_lowercase())?;
    Ok(Verdict::Keep)
}

weir_sdk::filter!(fn apply);
