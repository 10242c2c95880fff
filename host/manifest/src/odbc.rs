//! The keys of a database that is reached by ODBC, and its connection string.

use schemars::JsonSchema;
use serde::Deserialize;
use weir_model::{Error, Place, Result};

use crate::{
    OnUnfit, Secret,
    endpoints::require,
    raw::{self, Spanned, Text, Word},
    resolve::Resolver,
    secrets,
    variables::{UNSET, Variables},
};

pub(crate) const KEYS: &[&str] = &["url", "dialect", "on_unfit"];

/// Whose SQL a database speaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OdbcDialect {
    #[default]
    Generic,
    Oracle,
}

#[derive(Clone, Debug, PartialEq)]
pub struct DataSource {
    attributes: Vec<Attribute>,
    pub dialect: OdbcDialect,
}

#[derive(Clone, Debug, PartialEq)]
struct Attribute {
    key: String,
    value: Secret,
    is_braced: bool,
}

impl DataSource {
    /// For a driver manager. Only the values that need braces get them, as some drivers know none.
    pub fn connection_string(&self) -> Secret {
        let spell = |Attribute { key, value, is_braced }: &Attribute| {
            let value = value.expose();
            match *is_braced || value.contains([';', '{', '}']) || value.trim() != value {
                true => format!("{key}={{{}}}", value.replace('}', "}}")),
                false => format!("{key}={value}"),
            }
        };
        Secret::new(Vec::from_iter(self.attributes.iter().map(spell)).join(";"))
    }

    /// For messages, and so without secrets.
    pub fn address(&self) -> String {
        let shown = ["dsn", "server", "servername", "hostname", "dbq", "port", "database"];
        let shown = self.attributes.iter().filter(|it| shown.contains(&&*it.key.to_lowercase()));
        // Oracle's DBQ may begin with a login.
        let spell = |Attribute { key, value, .. }: &Attribute| {
            format!("{key}={}", value.expose().rsplit('@').next().unwrap_or_default())
        };
        format!("odbc:{}", Vec::from_iter(shown.map(spell)).join(";"))
    }

    /// A driver's message may quote the connection string, or any piece of a password that it
    /// took for an attribute.
    pub fn conceal(&self, message: &str) -> String {
        let secrets = self.attributes().filter(|(key, _)| secrets::is_secret(key));
        let pieces = secrets.flat_map(|(_, value)| value.split([';', '}']));
        pieces
            .filter(|it| !it.is_empty())
            .fold(message.to_owned(), |text, it| text.replace(it, "***"))
    }

    /// The keys are in lower case.
    pub(crate) fn attributes(&self) -> impl Iterator<Item = (String, &str)> {
        self.attributes.iter().map(|it| (it.key.to_lowercase(), it.value.expose()))
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.attributes().find(|(it, _)| it == key).map(|(_, value)| value)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct OdbcLoaderPlan {
    pub source: DataSource,
    pub on_unfit: OnUnfit,
}

impl Resolver<'_> {
    pub(crate) fn data_source(
        &self,
        url: &Text,
        dialect: &Option<Spanned<Word<OdbcDialect>>>,
    ) -> Result<DataSource> {
        let dialect = dialect.as_ref().map(|it| it.value.0).unwrap_or_default();
        let read = || {
            let source =
                DataSource { attributes: parse(&url.value, Some(&self.variables))?, dialect };
            let mut keys = Vec::from_iter(source.attributes().map(|(key, _)| key));
            keys.sort();
            // Drivers differ in which of the two they take.
            if let Some(twins) = keys.windows(2).find(|it| it[0] == it[1]) {
                return Err(refuse(&format!("it sets `{}` twice", twins[0])));
            }
            // Its driver would take the whole string for the name of a file.
            let is_sqlite =
                source.get("driver").is_some_and(|it| it.to_lowercase().contains("sqlite"));
            if is_sqlite && source.get("database").is_none() {
                return Err(Error::invalid("the connection string names no file")
                    .help("add `Database=` and its path"));
            }
            self.allowed(|it| it.data_source(&source)).map(|()| source)
        };
        read().map_err(|error| error.at(&self.place(url)))
    }

    pub(crate) fn odbc_loader(&self, loader: &raw::Loader, kind: &Place) -> Result<OdbcLoaderPlan> {
        let url = require("url", loader.url.as_ref(), kind)?;
        let source = self.data_source(url, &loader.dialect)?;
        Ok(OdbcLoaderPlan { source, on_unfit: loader.on_unfit() })
    }
}

/// Takes the string apart before its variables expand, so that each stays within its value. One
/// that stands in place of an attribute holds whole attributes.
fn parse(text: &str, variables: Option<&Variables<'_>>) -> Result<Vec<Attribute>> {
    let (mut attributes, mut rest) = (Vec::new(), text);
    let cut = |text, marks: &[char]| cut(text, marks, variables.is_some());
    while !rest.trim().is_empty() {
        let (key, mark, after) = cut(rest, &['=', ';']);
        let key = key.trim();
        rest = after;
        if mark != Some('=') {
            match variables {
                _ if key.is_empty() => {}
                Some(variables) if key.starts_with("${") => {
                    let held = variables.expand(key)?;
                    attributes
                        .extend(parse(if held == UNSET { "DSN=unset" } else { &held }, None)?);
                }
                _ => return Err(refuse("a part of it has no `=`")),
            }
            continue;
        }
        if key.is_empty()
            || !key.chars().all(|it| it.is_ascii_alphanumeric() || " _-.".contains(it))
        {
            return Err(refuse("what stands before an `=` is not the name of an attribute"));
        }
        let (mut value, braced) = (String::new(), rest.trim_start().strip_prefix('{'));
        if let Some(inside) = braced {
            rest = inside;
            loop {
                let (piece, Some(_), after) = cut(rest, &['}']) else {
                    return Err(refuse("a `{` is never closed"));
                };
                value.push_str(piece);
                rest = after.strip_prefix('}').unwrap_or(after);
                if !after.starts_with('}') {
                    break;
                }
                value.push('}');
            }
        }
        let (bare, _, after) = cut(rest, &[';']);
        if braced.is_some() && !bare.trim().is_empty() {
            return Err(refuse("something follows a `}`"));
        }
        value.push_str(bare.trim());
        rest = after;
        let value = variables.map_or_else(|| Ok(value.clone()), |it| it.expand(&value))?;
        if value.contains('\0') {
            return Err(refuse("it holds a NUL character"));
        }
        let (key, value) = (key.to_owned(), Secret::new(value));
        attributes.push(Attribute { key, value, is_braced: braced.is_some() });
    }
    Ok(attributes)
}

/// What lies before and after the first of `marks` that is in no variable's reference.
fn cut<'a>(text: &'a str, marks: &[char], has_variables: bool) -> (&'a str, Option<char>, &'a str) {
    let mut reference_end = 0;
    for (at, next) in text.char_indices() {
        let (before, rest) = text.split_at(at);
        if has_variables && rest.starts_with("${") && !before.ends_with('$') {
            reference_end = rest.find('}').map_or(text.len(), |it| at + it + 1);
        }
        if at >= reference_end && marks.contains(&next) {
            return (before, Some(next), &rest[1..]);
        }
    }
    (text, None, "")
}

/// It quotes nothing, as any part may be a piece of the password.
fn refuse(cause: &str) -> Error {
    Error::invalid(format!("the connection string cannot be used: {cause}"))
        .help("write `DSN=name;UID=user;PWD=${PASSWORD}`; a variable's value is escaped for you")
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::{Allowance, Beside, Context};

    fn source(text: &str, value: &str) -> Result<DataSource> {
        let (path, environment) = (Path::new("p.yaml"), |_: &str| Some(value.to_owned()));
        let library = Beside(path);
        let variables = Variables::new(&Context::of_file(path, &library), &environment);
        Ok(DataSource { attributes: parse(text, Some(&variables))?, dialect: OdbcDialect::Generic })
    }

    #[test]
    fn a_variable_stays_one_value_whatever_it_holds() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let pieces = ["a", ";", "{", "}", "=", " ", "${V}", "é", "Driver=x"];
            let value = String::from_iter((0..rng.usize(..6)).flat_map(|_| rng.choice(pieces)));
            for text in ["DSN=x;PWD=${V};UID=u", "DSN=x; PWD = {${V}} ;UID=u;"] {
                let sent = source(text, &value).unwrap().connection_string();
                let read = parse(sent.expose(), None).unwrap();
                assert_eq!(
                    Vec::from_iter(read.iter().map(|it| it.value.expose())),
                    ["x", &value, "u"]
                );
            }
        }
    }

    #[test]
    fn a_variable_may_hold_the_whole_string_and_no_password_shows() {
        let source = source("${V};Port=1", "DBQ=me/hunter2@db/app;PWD={hunter2;x}}}").unwrap();
        assert_eq!(source.get("pwd"), Some("hunter2;x}"));
        assert_eq!(source.address(), "odbc:DBQ=db/app;Port=1");
        assert!(!format!("{source:?}{}", source.conceal("bad hunter2")).contains("hunter2"));
    }

    #[test]
    fn a_broken_string_is_refused_without_being_quoted() {
        for text in ["PWD=a;hunter2", "PWD={hunter2", "PWD={a}hunter2", "mysql://u:hunter2@h?a=b"] {
            assert!(!source(text, "").unwrap_err().to_string().contains("hunter2"), "{text}");
        }
    }

    #[test]
    fn a_string_from_the_api_names_no_library_file_or_login_of_the_node() {
        let allowance = Allowance { dirs: vec!["/srv/weir".into()], ..Allowance::default() };
        let is_allowed = |text: &str| allowance.data_source(&source(text, "").unwrap()).is_ok();
        assert!(is_allowed("Driver={Oracle 21 ODBC driver};DBQ=db:1521/app;UID=u;PWD=p"));
        assert!(is_allowed("Driver=SQLite3;Database=/srv/weir/a.db"));
        for text in [
            "DSN=x;Server=db;PWD=p",
            "FileDSN=/srv/weir/a.dsn",
            "Driver=/tmp/a;Server=db;PWD=p",
            "Driver=liba.so.1;Server=db;PWD=p",
            "Driver=A;Server=db",
            "Driver=A;Server=/run/db;PWD=p",
            "Driver=A;Server=db;PWD=p;Database=../a",
            "Driver=A;Server=db;PWD=p;Plugin_Dir=/tmp",
            "Driver=SQLite3;Database=/srv/other.db",
            "Driver=SQLite3;Database=/srv/weir/a.db;PWD={;LoadExt=a}",
        ] {
            assert!(!is_allowed(text), "{text}");
        }
    }
}
