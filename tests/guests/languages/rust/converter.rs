use weir_sdk::{Changes, Converter, Error, Message, Result, Schema, Type};

#[derive(serde::Deserialize)]
struct Config {
    table: String,
}

struct Verbs(Schema);

impl Converter for Verbs {
    type Config = Config;

    fn new(config: Config) -> Result<Self> {
        let table = Schema::new("", &config.table).key("id", Type::Int64);
        Ok(Self(table.column("name", Type::Text).column("raw", Type::Bytes)))
    }

    fn convert(&self, message: &Message, changes: &mut Changes) -> Result<()> {
        let (table, text) = (&self.0, message.text()?);
        let key = |id: &str| id.parse::<i64>().map(|id| ("id", id.into()));
        changes.set_commit_time("2023-11-14T22:13:20.250Z".parse()?);
        match Vec::from_iter(text.split(' '))[..] {
            ["insert", id, name] => changes
                .insert(table, &[key(id)?, ("name", name.into()), ("raw", text.as_bytes().into())]),
            ["name", id, name] => changes.update(table, &[key(id)?], &[("name", name.into())]),
            ["delete", id] => changes.delete(table, &[key(id)?]),
            ["truncate"] => changes.truncate(table),
            _ => Err(Error::reject(format!("unknown verb in {}", message.origin))),
        }
    }
}

weir_sdk::converter!(Verbs);
