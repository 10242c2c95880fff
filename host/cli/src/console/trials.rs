//! What went into a trial and what came out, as a table for each source table.

use std::collections::{BTreeMap, BTreeSet};

use comfy_table::{Table, presets};
use console::{Style, Term, style};
use weir_engine::{Edit, Trial, Tried};

use super::{count, print, rows};

const CELL_CHARS: usize = 32;
/// Where standard output is no terminal.
const WIDTH: usize = 160;
/// What the mark, the table's name and the operation leave of the width.
const MARGIN: usize = 36;

static NOTHING: Tried = Tried { input: None, outputs: Vec::new(), rejection: None };

pub(crate) struct Comparison<'a> {
    pub now: &'a Trial,
    pub earlier: Option<&'a Trial>,
}

/// One source change as it is now, and as it was if that differs.
type Step<'a> = (&'a Tried, Option<&'a Tried>);

impl<'a> Comparison<'a> {
    fn steps(&self) -> impl Iterator<Item = Step<'a>> {
        let (now, earlier) = (self.now, self.earlier);
        let ids: BTreeSet<_> =
            now.steps.keys().chain(earlier.iter().flat_map(|it| it.steps.keys())).collect();
        ids.into_iter().map(move |id| {
            let [now, earlier] =
                [Some(now), earlier].map(|trial| Some(trial?.steps.get(id).unwrap_or(&NOTHING)));
            let now = now.unwrap_or(&NOTHING);
            // A message names its plugin's file and lines, which need not be the same.
            let differs = |it: &&Tried| {
                it.outputs != now.outputs || it.rejection.is_some() != now.rejection.is_some()
            };
            (now, earlier.filter(differs))
        })
    }

    pub(crate) fn changed(&self) -> impl Iterator<Item = Step<'a>> {
        self.steps().filter(|(_, earlier)| earlier.is_some())
    }

    /// Shows up to `most` steps: those that have changed, and unless `only` those, others after them.
    pub(crate) fn show(&self, most: usize, only: bool) {
        let mut by_table = BTreeMap::<_, Vec<Step<'_>>>::new();
        for step in self.steps().filter(|(_, earlier)| !only || earlier.is_some()) {
            let input = step.0.input.as_ref().or(step.1.and_then(|it| it.input.as_ref()));
            by_table.entry(input.map(|it| it.schema.name.clone())).or_default().push(step);
        }
        let share = most.div_ceil(by_table.len().max(1));
        for mut steps in by_table.into_values().filter(|_| share > 0) {
            steps.sort_by_key(|(now, earlier)| (earlier.is_none(), now.rejection.is_none()));
            print(format_args!("{}\n", table(&steps[..share.min(steps.len())])));
        }
    }

    pub(crate) fn summary(&self, when: &str) -> String {
        let (mut changed, mut kinds) = (0, BTreeMap::<_, u64>::new());
        for (now, earlier) in self.changed().filter_map(|(now, earlier)| Some((now, earlier?))) {
            let pairs = || now.outputs.iter().zip(&earlier.outputs);
            let is_alike = now.outputs.len() == earlier.outputs.len()
                && pairs()
                    .all(|(a, b)| a.schema.name == b.schema.name && a.operation() == b.operation());
            let columns = BTreeSet::from_iter(
                pairs().flat_map(|(a, b)| a.differences(b)).map(|it| format!("in `{it}`")),
            );
            let own = match (fate(earlier), fate(now)) {
                (was, is) if was != is => vec![format!("now {is}")],
                _ if is_alike && !columns.is_empty() => Vec::from_iter(columns),
                _ => vec!["in the rows that they give".to_owned()],
            };
            own.into_iter().for_each(|kind| *kinds.entry(kind).or_default() += 1);
            changed += 1;
        }
        let kinds = Vec::from_iter(
            kinds.iter().map(|(kind, count)| format!("{count} {}", rows::printable(kind, 80))),
        );
        match changed {
            0 => format!("No difference {when}."),
            1 => format!("1 change differs {when}: {}.", kinds.join(", ")),
            _ => format!("{changed} changes differ {when}: {}.", kinds.join(", ")),
        }
    }
}

pub(crate) fn tally(trial: &Trial) -> String {
    let [passed, dropped, rejected] = ["passed", "dropped", "rejected"]
        .map(|name| trial.steps.values().filter(|it| fate(it) == name).count());
    format!(
        "{}: {passed} passed, {dropped} dropped, {rejected} rejected",
        count(trial.steps.len() as u64, "change")
    )
}

fn fate(step: &Tried) -> &'static str {
    match (&step.rejection, step.outputs.is_empty()) {
        (Some(_), _) => "rejected",
        (None, true) => "dropped",
        (None, false) => "passed",
    }
}

/// A line of the table: its mark, and an edit or the lack of one.
struct Line<'a> {
    mark: &'static str,
    edit: Result<&'a Edit, &'static str>,
    /// The edit that its cells are highlighted against.
    base: Option<&'a Edit>,
    colour: Style,
}

fn lines<'a>(&(now, earlier): &Step<'a>) -> Vec<Line<'a>> {
    let outputs = |step: &'a Tried, mark, other: Option<&'a Tried>, colour: Style| {
        let base = |nth: usize| other.and_then(|it| it.outputs.get(nth)).or(now.input.as_ref());
        let line = |edit, base| Line { mark, edit, base, colour: colour.clone() };
        match step.outputs.is_empty() {
            true => vec![line(Err(fate(step)), None)],
            false => {
                step.outputs.iter().enumerate().map(|(nth, it)| line(Ok(it), base(nth))).collect()
            }
        }
    };
    let input = now.input.iter().map(|it| Line {
        mark: "in",
        edit: Ok(it),
        base: None,
        colour: Style::new().dim(),
    });
    let outputs = match earlier {
        Some(was) => [
            outputs(was, "- was", Some(now), Style::new().red()),
            outputs(now, "+ now", Some(was), Style::new().green()),
        ]
        .into_iter()
        .flatten()
        .collect(),
        None => outputs(now, "out", None, Style::new().cyan()),
    };
    input.chain(outputs).collect()
}

impl Line<'_> {
    fn text(&self, column: &str) -> String {
        let cells = self.edit.ok().and_then(|it| it.cells(column));
        cells
            .map(|it| rows::transition(it, |text| rows::printable(text, CELL_CHARS)))
            .unwrap_or_default()
    }

    fn stands_out(&self, column: &str) -> bool {
        let newest = |edit: &Edit| edit.cells(column).and_then(|[old, new]| new.or(old).cloned());
        self.edit.ok().zip(self.base).is_some_and(|(edit, base)| newest(edit) != newest(base))
    }
}

fn table(steps: &[Step<'_>]) -> String {
    let lines = Vec::from_iter(steps.iter().flat_map(lines));
    let (columns, hidden) = columns(&lines);
    let mut table = Table::new();
    let header = ["", "table", ""].into_iter().chain(columns.iter().copied());
    table
        .load_style(presets::NOTHING)
        .set_header(header.map(|it| style(rows::printable(it, CELL_CHARS)).bold()));
    for line in &lines {
        let (name, operation) = match line.edit {
            Ok(edit) => {
                (rows::printable(&edit.schema.name.to_string(), CELL_CHARS), edit.operation())
            }
            Err(fate) => (String::new(), fate),
        };
        let cell = |column: &&str| match line.stands_out(column) || line.mark == "in" {
            true => line.colour.apply_to(line.text(column)).to_string(),
            false => line.text(column),
        };
        let start = [line.mark, &name, operation].map(|it| line.colour.apply_to(it).to_string());
        table.add_row(start.into_iter().chain(columns.iter().map(cell)));
    }
    let more =
        (hidden > 0).then(|| format!("\n (and {} not shown)", count(hidden as u64, "column")));
    table.trim_fmt() + &more.unwrap_or_default()
}

/// As many as fit, in their own order: the key, then those that differ, then the rest. Also counts the others.
fn columns<'a>(lines: &[Line<'a>]) -> (Vec<&'a str>, usize) {
    let (mut all, mut keys) = (Vec::new(), BTreeSet::new());
    for schema in lines.iter().flat_map(|it| it.edit).map(|it| &it.schema) {
        keys.extend(schema.key.iter().map(|&it| &*schema.columns[it].name));
        all.extend(Vec::from_iter(
            schema.columns.iter().map(|it| &*it.name).filter(|it| !all.contains(it)),
        ));
    }
    let mut ranked = all.clone();
    ranked.sort_by_key(|it| (!keys.contains(it), !lines.iter().any(|line| line.stands_out(it))));
    let width = Term::stdout().size_checked().map_or(WIDTH, |(_, columns)| columns.into());
    let mut used = MARGIN;
    let fits = |(nth, column): &(usize, &str)| {
        used += 2 + lines
            .iter()
            .map(|it| it.text(column).chars().count())
            .fold(column.len(), usize::max);
        used <= width || *nth < 2
    };
    let shown = Vec::from_iter(ranked.into_iter().enumerate().take_while(fits).map(|(_, it)| it));
    let hidden = all.len() - shown.len();
    all.retain(|it| shown.contains(it));
    (all, hidden)
}
