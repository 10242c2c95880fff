//! Finds columns by name, and remembers the few names that a filter asks for in every row.

use std::cell::RefCell;

use crate::{Error, Field, Result};

#[derive(Default)]
pub(crate) struct Names(RefCell<Vec<(String, usize)>>);

impl Names {
    #[inline(always)]
    pub(crate) fn find<'a>(
        &self,
        name: &str,
        fields: impl Iterator<Item = (usize, &'a Field)> + Clone,
    ) -> Result<usize> {
        for (known, index) in self.0.borrow().iter() {
            if name == known {
                return Ok(*index);
            }
        }
        self.search(name, fields)
    }

    /// Spelled exactly so, or else the only one that differs just in letter case.
    #[cold]
    fn search<'a>(
        &self,
        name: &str,
        fields: impl Iterator<Item = (usize, &'a Field)> + Clone,
    ) -> Result<usize> {
        let exact = fields.clone().find(|(_, field)| field.name == name);
        let mut alike = fields.clone().filter(|(_, field)| field.name.eq_ignore_ascii_case(name));
        let Some((index, _)) = exact.or_else(|| alike.next().filter(|_| alike.next().is_none()))
        else {
            let names: Vec<_> = fields.map(|(_, field)| field.name.as_str()).collect();
            return Err(Error::fatal(format!(
                "column `{name}` is not in the table, which has {}",
                names.join(", ")
            )));
        };
        self.0.borrow_mut().push((name.to_owned(), index));
        Ok(index)
    }
}
