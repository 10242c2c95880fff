use weir_sdk::{Changes, Converter, Error, Message, NoConfig, Result, Schema, Type};

/// Reads messages such as `colour=red`.
struct Pairs(Schema);

impl Converter for Pairs {
    type Config = NoConfig;

    fn new(_: NoConfig) -> Result<Self> {
        Ok(Self(Schema::new("", "pairs").key("name", Type::Text).column("value", Type::Text)))
    }

    fn convert(&self, message: &Message, changes: &mut Changes) -> Result<()> {
        let Some((name, value)) = message.text()?.split_once('=') else {
            return Err(Error::reject("the message has no `=`"));
        };
        changes.insert(&self.0, &[("name", name.into()), ("value", value.into())])
    }
}

weir_sdk::converter!(Pairs);
