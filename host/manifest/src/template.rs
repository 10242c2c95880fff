//! Text with `{placeholders}`, as `to` and `add` take it.

use std::fmt;

use serde::Serialize;
use weir_model::{Error, Result, TableName, names};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Template(pub Vec<Part>);

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Text(String),
    Database,
    Table,
    CommitTime,
    Op,
    Position,
}

const PLACEHOLDERS: [(&str, Part); 5] = [
    ("database", Part::Database),
    ("table", Part::Table),
    ("commit_time", Part::CommitTime),
    ("op", Part::Op),
    ("position", Part::Position),
];

impl Template {
    pub(crate) fn parse(mut rest: &str) -> Result<Self> {
        let mut parts = Vec::new();
        while let Some((before, opened)) = rest.split_once('{') {
            parts.push(Part::Text(before.replace("}}", "}")));
            if let Some(after) = opened.strip_prefix('{') {
                parts.push(Part::Text("{".into()));
                rest = after;
                continue;
            }
            let (name, after) = opened.split_once('}').ok_or_else(|| {
                Error::invalid("`{` is never closed")
                    .help("add `}`, or write `{{` for the brace itself")
            })?;
            let known = PLACEHOLDERS.map(|(name, _)| name).into_iter();
            let index = names::find(name, known.clone()).ok_or_else(|| {
                Error::invalid(format!("`{{{name}}}` is not a placeholder"))
                    .help(names::suggest(name, known))
            })?;
            parts.push(PLACEHOLDERS[index].1.clone());
            rest = after;
        }
        parts.push(Part::Text(rest.replace("}}", "}")));
        parts.retain(|part| *part != Part::Text(String::new()));
        Ok(Self(parts))
    }

    pub(crate) fn parse_table_name(text: &str) -> Result<Self> {
        let template = Self::parse(text)?;
        match template.constant_for(&TableName::new("database", "table")) {
            Some(name) if !name.is_empty() => Ok(template),
            _ => Err(Error::invalid("this cannot name a table")
                .help("it takes text, `{database}` and `{table}`")),
        }
    }

    pub fn has_table(&self) -> bool {
        self.0.contains(&Part::Table)
    }

    /// The text, if it is the same for every change to `table`.
    pub fn constant_for(&self, table: &TableName) -> Option<String> {
        self.0.iter().map(|part| part.constant_for(table)).collect()
    }
}

/// As a manifest would have it.
impl fmt::Display for Template {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| match part {
            Part::Text(text) => out.write_str(&text.replace('{', "{{").replace('}', "}}")),
            _ => {
                let mut names = PLACEHOLDERS.iter().filter(|(_, known)| known == part);
                names.try_for_each(|(name, _)| write!(out, "{{{name}}}"))
            }
        })
    }
}

impl Part {
    pub fn constant_for<'a>(&'a self, table: &'a TableName) -> Option<&'a str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Database => Some(&table.database),
            Self::Table => Some(&table.table),
            Self::CommitTime | Self::Op | Self::Position => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_shows_as_it_was_written() {
        let text = "out/{database}/{{{table}}}.jsonl";
        assert_eq!(Template::parse(text).unwrap().to_string(), text);
    }
}
