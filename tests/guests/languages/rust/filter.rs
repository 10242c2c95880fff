use weir_sdk::{
    Error, Filter, OutputId, Result, Row, Table, Type, Value, Verdict,
    bigdecimal::BigDecimal,
    chrono::{DateTime, NaiveDate, NaiveDateTime, TimeDelta, Utc},
};

#[derive(serde::Deserialize)]
struct Config {
    suffix: String,
}

enum Conformance {
    Every(String),
    Users(OutputId),
    Trail,
}

impl Filter for Conformance {
    type Config = Config;

    fn declare(config: &Config, table: &mut Table) -> Result<Self> {
        Ok(match table.name() {
            "every" => Self::Every(config.suffix.clone()),
            "users" => {
                let (id, output) = (table.column("id")?, table.output());
                output.rename("people");
                output.remove("secret")?;
                output.add("domain", Type::Text);
                let tags = table.add_output("tags");
                let key = [tags.copy(id)?, tags.add("tag", Type::Text)];
                tags.set_key(key);
                Self::Users(tags.id())
            }
            _ => table.column("note").map(|_| Self::Trail)?,
        })
    }

    fn apply(&self, row: &mut Row) -> Result<Verdict> {
        match self {
            Self::Every(suffix) => every(row, suffix)?,
            Self::Users(tags) => return user(row, *tags),
            Self::Trail => {
                row.update("note", |it: &str| format!("{it}/"))?;
                row.update("NOTE", |it: &str| format!("{it}rust"))?;
            }
        }
        Ok(Verdict::Keep)
    }
}

fn every(row: &mut Row, suffix: &str) -> Result<()> {
    row.update("yes", |it: bool| !it)?;
    row.update("big", |it: i64| it + 1)?;
    row.update("huge", |it: u64| it - 1)?;
    row.update("single", |it: f64| it * 2.0)?;
    row.update("double", |it: f64| it / 2.0)?;
    row.update("price", |it: BigDecimal| -it)?;
    row.update("name", |it: &str| [it, suffix].concat())?;
    row.update("blob", |it: &[u8]| Vec::from_iter(it.iter().rev().copied()))?;
    row.update("doc", |it: &str| format!("[{it}]"))?;
    row.update("day", |it: NaiveDate| it + TimeDelta::days(1))?;
    row.update("span", |it: TimeDelta| -it)?;
    row.update("at", |it: NaiveDateTime| it)?;
    row.update("instant", |it: DateTime<Utc>| it + TimeDelta::seconds(1))
}

fn user(row: &mut Row, tags: OutputId) -> Result<Verdict> {
    let email = row.get::<&str>("EMAIL")?.unwrap_or_default();
    match email.split_once('@') {
        Some((_, domain)) => row.set("domain", domain)?,
        None => row.set("email", Value::Null)?,
    }
    for tag in row.get::<&str>("tags")?.unwrap_or_default().split_whitespace() {
        row.emit(tags)?.set("tag", tag)?;
    }
    let flag = row.get::<i64>("flag")?;
    match flag {
        Some(6) => return Err(Error::fatal("no more")),
        Some(7) => return Err(Error::reject("not this one")),
        Some(8) => panic!("too much"),
        Some(9) => row.set("flag", "nine")?,
        _ => {}
    }
    Ok(Verdict::keep_if(flag == Some(0)))
}

weir_sdk::filter!(Conformance);
