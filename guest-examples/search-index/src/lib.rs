//! Keeps an index of OpenSearch or Elasticsearch equal to each table, through the bulk API.
//!
//! A row is the document whose id is its key, so changes that come again end in the same documents.
//! An index has its table's name in lower case, so give tables of one name a `to` or a `scope`. A
//! truncate within a scope relies on the dynamic mapping of text.
//!
//! ```yaml
//! loader:
//!   plugin: search-index/plugin.wasm
//!   config: { url: "https://search.example.com:9200", authorization: "Basic ${SEARCH_LOGIN}" }
//!   allow: { http: ["search.example.com:9200"] }
//! ```

use std::io::Write;

use serde::Deserialize;
use serde_json::{Value as Json, json};
use weir_sdk::{Batch, Error, Loader, Record, Result, Table, Value, http::Request};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SearchIndex {
    url: String,
    authorization: Option<String>,
}

impl Loader for SearchIndex {
    type Config = Self;

    fn new(config: Self) -> Result<Self> {
        Ok(config)
    }

    /// A truncate comes alone, and is prepared as its query.
    fn prepare(&self, batch: &Batch) -> Result<Vec<u8>> {
        let (mut body, index) = (Vec::new(), index(batch.table)?);
        for change in &batch.changes {
            let [old, new] =
                [change.before, change.after].map(|it| it.map(|row| id(batch.table, row)));
            let (old, new) = (old.transpose()?, new.transpose()?);
            if old.is_none() && new.is_none() {
                return truncation(batch);
            }
            if old.is_some() && old != new {
                writeln!(body, "{}", json!({"delete": {"_index": index, "_id": old}}))?;
            }
            if let Some(row) = change.after {
                let action = json!({"index": {"_index": index, "_id": new}});
                writeln!(body, "{action}\n{}", serde_json::to_string(&row)?)?;
            }
        }
        Ok(body)
    }

    /// The server answers once a request is durable, so there is nothing to flush.
    fn load(&mut self, table: &Table, prepared: Vec<u8>) -> Result<()> {
        if prepared.starts_with(br#"{"query""#) {
            let index: String = index(table)?.bytes().map(|it| format!("%{it:02x}")).collect();
            self.post(&format!("{index}/_refresh?ignore_unavailable=true"), Vec::new())?;
            let answer =
                self.post(&format!("{index}/_delete_by_query?ignore_unavailable=true"), prepared)?;
            let is_done = answer["timed_out"] == false && answer["failures"] == json!([]);
            return is_done.then_some(()).ok_or_else(|| Error::retry("a truncate was cut short"));
        }
        let answer = self.post("_bulk?filter_path=items.*.error,items.*.status", prepared)?;
        let items = answer["items"].as_array().into_iter().flatten();
        match items
            .flat_map(Json::as_object)
            .flat_map(|it| it.values())
            .find(|it| it["error"].is_object())
        {
            None => Ok(()),
            Some(item) if item["status"] == 400 => Err(Error::reject(&item["error"]["reason"])),
            Some(item) => Err(Error::retry(&item["error"]["reason"])),
        }
    }
}

impl SearchIndex {
    fn post(&self, path: &str, body: Vec<u8>) -> Result<Json> {
        let request = Request::new("POST", &format!("{}/{path}", self.url.trim_end_matches('/')));
        let request =
            self.authorization.iter().fold(request, |it, login| it.header("authorization", login));
        let response = request.header("content-type", "application/json").body(body).send()?;
        Ok(serde_json::from_slice(&response.check()?.body)?)
    }
}

/// The server would take some names for patterns, which match other indices.
fn index(table: &Table) -> Result<String> {
    let name = table.name().to_lowercase();
    let is_plain = name.starts_with(char::is_alphanumeric)
        && name.chars().all(|it| it.is_alphanumeric() || "_-.".contains(it));
    let unfit = || Error::fatal(format!("`{}` cannot name an index: give it a `to`", table.name()));
    is_plain.then_some(name).ok_or_else(unfit)
}

/// A key of several columns is a JSON array.
fn id(table: &Table, row: Record) -> Result<String> {
    let cell = |&column| Ok(row.get(column)?.unwrap_or(Value::Null).to_string());
    let id = match &table.key().iter().map(cell).collect::<Result<Vec<_>>>()?[..] {
        [] => {
            return Err(Error::fatal(format!(
                "{} has no key to name its documents by",
                table.name()
            )));
        }
        [one] => one.clone(),
        several => json!(several).to_string(),
    };
    (1..=512)
        .contains(&id.len())
        .then_some(id)
        .ok_or_else(|| Error::reject("a document's id takes 1 to 512 bytes"))
}

fn truncation(batch: &Batch) -> Result<Vec<u8>> {
    let term =
        |(column, value): &(String, String)| json!({"term": {format!("{column}.keyword"): value}});
    let terms = Vec::from_iter(batch.scope.iter().map(term));
    Ok(serde_json::to_vec(&json!({"query": {"bool": {"filter": terms}}}))?)
}

weir_sdk::loader!(SearchIndex);
