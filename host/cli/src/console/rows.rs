//! Rows and changes, a line each.

use console::style;
use weir_engine::{Edit, Mismatch};
use weir_model::{Column, Literal, Type};

const CELL_CHARS: usize = 200;
const MOST_MISMATCHES: usize = 20;

/// With nothing in it that a terminal would act on.
pub(crate) fn printable(text: &str, most: usize) -> String {
    let mut shown = String::new();
    for c in text.chars().take(most) {
        if c.is_control() { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown + if text.chars().nth(most).is_some() { "…" } else { "" }
}

/// As `show` spells a value, or both values of an update that changes it.
pub(super) fn transition(cells: [Option<&Literal>; 2], show: impl Fn(&str) -> String) -> String {
    let spell = |cell: &Literal| match cell {
        Literal::Absent => "(absent)".to_owned(),
        Literal::Null => "NULL".to_owned(),
        Literal::Text(text) => show(text),
    };
    match cells {
        [Some(old), Some(new)] if old != new && *old != Literal::Absent => {
            format!("{} → {}", spell(old), spell(new))
        }
        [old, new] => new.or(old).map(spell).unwrap_or_default(),
    }
}

pub(crate) fn line(edit: &Edit) -> String {
    let cells = edit.schema.columns.iter().filter_map(|it| Some(pair(it, edit.cells(&it.name)?)));
    let table = printable(&edit.schema.name.to_string(), CELL_CHARS);
    format!("{table} {} {{{}}}", style(edit.operation()).bold(), Vec::from_iter(cells).join(", "))
}

/// What was expected with `-`, and what was found with `+`.
pub(crate) fn mismatches(all: &[Mismatch]) -> Vec<String> {
    let (mut lines, mut table) = (Vec::new(), None);
    for Mismatch { schema, expected, found } in all.iter().take(MOST_MISMATCHES) {
        if table.replace(&schema.name) != Some(&schema.name) {
            lines.push(format!(
                "{} ({}, {})",
                schema.name,
                style("- expected").red(),
                style("+ found").green()
            ));
        }
        let stated =
            |column: &Column| Some(&expected.as_ref()?.iter().find(|it| it.0 == column.name)?.1);
        let (mut missing, mut extra) = (Vec::new(), Vec::new());
        for (index, column) in schema.columns.iter().enumerate() {
            let (want, have) = (stated(column), found.as_ref().map(|it| &it[index]));
            let differs = want.zip(have).is_some_and(|(want, have)| want != have);
            let show = |cell| {
                let text = style(pair(column, [None, Some(cell)]));
                if differs { text.bold().underlined() } else { text }.to_string()
            };
            missing.extend(want.map(show));
            extra.extend(have.filter(|_| want.is_some() || expected.is_none()).map(show));
        }
        lines.extend(
            expected.as_ref().map(|_| format!("{} {{{}}}", style("-").red(), missing.join(", "))),
        );
        lines.extend(
            found.as_ref().map(|_| format!("{} {{{}}}", style("+").green(), extra.join(", "))),
        );
    }
    lines.extend(
        all.len()
            .checked_sub(MOST_MISMATCHES)
            .filter(|&it| it > 0)
            .map(|more| format!("and {more} more")),
    );
    lines
}

fn pair(Column { name, ty, .. }: &Column, cells: [Option<&Literal>; 2]) -> String {
    let show = |text: &str| match ty {
        Type::Text | Type::Json => format!(
            "\"{}\"",
            printable(&text.replace('\\', "\\\\").replace('"', "\\\""), CELL_CHARS)
        ),
        _ => printable(text, CELL_CHARS),
    };
    format!("{}: {}", printable(name, CELL_CHARS), transition(cells, show))
}
