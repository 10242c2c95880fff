//! Splits a comma-separated `tags` column into the rows of another table, `<table>_tags`.
//!
//! The filter only says which tag rows a row stands for. When an update changes the list, weir
//! deletes the rows that left it and writes the others.

use std::collections::BTreeSet;

use weir_sdk::{Column, Filter, NoConfig, OutputId, Result, Row, Table, Type, Verdict};

struct SplitTags {
    list: Column,
    tags: OutputId,
    tag: Column,
}

impl Filter for SplitTags {
    type Config = NoConfig;

    fn declare(_: &NoConfig, table: &mut Table) -> Result<Self> {
        let (list, parent_key) = (table.column("tags")?, table.key().to_vec());
        let tags = table.add_output(&format!("{}_tags", table.name()));
        let key =
            parent_key.into_iter().map(|column| tags.copy(column)).collect::<Result<Vec<_>>>()?;
        let tag = tags.add("tag", Type::Text);
        if !key.is_empty() {
            tags.set_key(key.into_iter().chain([tag]));
        }
        Ok(Self { list, tags: tags.id(), tag })
    }

    fn apply(&self, row: &mut Row) -> Result<Verdict> {
        let list = row.get::<&str>(self.list)?.unwrap_or_default();
        for tag in
            list.split(',').map(str::trim).filter(|tag| !tag.is_empty()).collect::<BTreeSet<_>>()
        {
            row.emit(self.tags)?.set(self.tag, tag)?;
        }
        Ok(Verdict::Keep)
    }
}

weir_sdk::filter!(SplitTags);

#[cfg(test)]
mod tests {
    use weir_sdk::{row, testing::Input};

    use super::*;

    #[test]
    fn each_distinct_tag_becomes_a_row() {
        let posts = Input::new("post").key("id", Type::Int64).column("tags", Type::Text);
        let tables =
            posts.rows([row![1, "rust, sql,rust"], row![2, ""]]).run::<SplitTags>("{}").unwrap();
        assert_eq!(tables["post_tags"], [row![1, "rust"], row![1, "sql"]]);
        assert_eq!(tables["post"].len(), 2);
    }
}
