//! How changes to a mirror of the source become what a table of each mode stores.

use serde_json::Value as Json;
use weir_manifest::Mode;
use weir_model::{
    Absence, Array, Batch, Change, Column, Error, Layout, Origin, Result, Rows, Schema, Stamp,
    Type, Value, text,
};

use super::Output;

const DELETED_AT: &str = "deleted_at";
const HISTORY: [(&str, Type); 6] = [
    ("_op", Type::Text),
    ("_position", Type::Text),
    ("_time", text::INSTANT),
    ("_old", Type::Json),
    ("_absent", Type::Json),
    ("_sequence", Type::Int64),
];

/// The table that stores these columns of a mirror's. Its own come after them.
pub(super) fn table(mode: Mode, mirror: &Schema, kept: &[usize]) -> Result<Schema> {
    let columns = kept.iter().map(|&index| mirror.columns[index].clone()).collect();
    let key = mirror.key.iter().filter_map(|index| kept.binary_search(index).ok()).collect();
    let mut table = Schema::new(mirror.name.clone(), columns, key);
    match mode {
        Mode::Mirror => {}
        Mode::SoftDelete => {
            table.deleted_at = Some(kept.len());
            table.columns.push(Column::new(DELETED_AT, text::INSTANT));
        }
        // With a key, a pipeline that counted from 1 again would overwrite the history.
        Mode::Append => {
            table.key.clear();
            table.columns.extend(HISTORY.map(|(name, ty)| Column::new(name, ty)));
        }
    }
    table.validate().map(|()| table)
}

/// `sequence` counts the rows of a history.
pub(crate) fn store(
    output: &Output,
    batch: &Batch,
    origin: &Origin,
    sequence: &mut u64,
) -> Result<Batch> {
    let (rows, changes) = match output.mode {
        Mode::Mirror => (batch.rows.select(&output.kept, Vec::new()), batch.changes.clone()),
        Mode::SoftDelete => soft_delete(output, batch, origin)?,
        Mode::Append => append(output, batch, origin, sequence)?,
    };
    Ok(Batch::new(output.table.clone(), rows, changes))
}

/// A delete becomes an update to a copy of the old image, with the time on it.
fn soft_delete(output: &Output, batch: &Batch, origin: &Origin) -> Result<(Rows, Vec<Change>)> {
    let (live, mut changes) = (batch.rows.len() as u32, batch.changes.clone());
    let (mut deleted, mut times) = (Vec::new(), Vec::new());
    for change in changes.iter_mut().filter(|change| change.new.is_none()) {
        change.new = Some(live + deleted.len() as u32);
        deleted.extend(change.old);
        times.push(origin.time(change.stamp));
    }
    let stamps = (0..live).map(|_| Value::Null).chain(times.iter().map(|it| Value::Text(it)));
    let rows = batch.rows.concat(&batch.rows.take(&deleted)?)?;
    let rows = rows.select(&output.kept, vec![Array::collect(Layout::Text, stamps)?]);
    // A partial update does not say that the row passes `where`, and must not bring it back.
    let keeps_stamp = |(row, absence): (u32, Absence)| {
        let stamp = (row < live).then_some(output.kept.len());
        (
            row,
            Absence { columns: absence.columns.iter().copied().chain(stamp).collect(), ..absence },
        )
    };
    let absences = Vec::from_iter(rows.absences().map(keeps_stamp));
    Ok((rows.with_absences(absences), changes))
}

fn append(
    output: &Output,
    batch: &Batch,
    origin: &Origin,
    sequence: &mut u64,
) -> Result<(Rows, Vec<Change>)> {
    let rows = batch.rows.select(&output.kept, Vec::new());
    let columns = &output.table.columns[..output.kept.len()];
    let images: Vec<_> = batch.changes.iter().filter_map(|it| it.new.or(it.old)).collect();
    let record = |(change, &image): (&Change, &u32)| {
        let absent = rows.absence(image).map(|absence| {
            Json::from_iter(absence.columns.iter().map(|&index| &*columns[index].name)).to_string()
        });
        let old = change.old.map(|old| to_json(columns, &rows, old));
        Record { op: origin.op(change), stamp: change.stamp, old, absent }
    };
    let records: Vec<_> = batch.changes.iter().zip(&images).map(record).collect();
    history(&rows.take(&images)?, &records, origin, sequence)
}

/// A history's row for what is no change to one row. It has values only in its scope.
pub(crate) fn marker(
    output: &Output,
    op: &'static str,
    stamp: Stamp,
    origin: &Origin,
    sequence: &mut u64,
) -> Result<Batch> {
    let cell = |column: &Column| {
        let value = output.scope.iter().find(|(name, _)| *name == column.name);
        Array::collect(column.ty.layout(), [value.map_or(Value::Null, |it| Value::Text(&it.1))])
    };
    let cells = output.table.columns[..output.kept.len()].iter().map(cell);
    let record = Record { op, stamp, old: None, absent: None };
    let (rows, changes) =
        history(&Rows::new(cells.collect::<Result<_>>()?), &[record], origin, sequence)?;
    Ok(Batch::new(output.table.clone(), rows, changes))
}

struct Record {
    op: &'static str,
    stamp: Stamp,
    old: Option<String>,
    absent: Option<String>,
}

/// Inserts of each row, with the columns of [`HISTORY`] from its record.
fn history(
    rows: &Rows,
    records: &[Record],
    origin: &Origin,
    sequence: &mut u64,
) -> Result<(Rows, Vec<Change>)> {
    let texts = |text: &dyn Fn(&Record) -> Option<String>| {
        let texts: Vec<_> = records.iter().map(text).collect();
        Array::collect(
            Layout::Text,
            texts.iter().map(|it| it.as_deref().map_or(Value::Null, Value::Text)),
        )
    };
    let first = i64::try_from(*sequence + 1).map_err(Error::fatal)?;
    *sequence += records.len() as u64;
    let mut columns = rows.columns().to_vec();
    columns.extend([
        texts(&|it| Some(it.op.to_owned()))?,
        texts(&|it| Some(origin.position(it.stamp)))?,
        texts(&|it| Some(origin.time(it.stamp)))?,
        texts(&|it| it.old.clone())?,
        texts(&|it| it.absent.clone())?,
        Array::collect(Layout::Int, (first..).take(records.len()).map(Value::Int))?,
    ]);
    let insert =
        |(record, row): (&Record, u32)| Change { old: None, new: Some(row), stamp: record.stamp };
    Ok((Rows::new(columns), records.iter().zip(0..).map(insert).collect()))
}

/// An object of the values that an image has. Decimals and times are strings, and bytes are hex.
pub(crate) fn to_json(columns: &[Column], rows: &Rows, image: u32) -> String {
    let member = |(index, column): (usize, &Column)| {
        let value = match rows.get(image, index) {
            Value::Null => Json::Null.to_string(),
            Value::Int(value) => value.to_string(),
            Value::UInt(value) => value.to_string(),
            // JSON has no number for these.
            Value::Float(value) if !value.is_finite() => {
                format!("\"{}\"", value.to_string().replace("inf", "Infinity"))
            }
            Value::Float(value) if column.ty == Type::Float32 => {
                format!("{:?}", value as f32)
            }
            Value::Float(value) => Json::from(value).to_string(),
            Value::Text(json) if column.ty == Type::Json => json.to_owned(),
            Value::Text(text) => Json::from(text).to_string(),
            Value::Bytes(bytes) => format!("\"{}\"", hex::encode(bytes)),
        };
        format!("{}: {value}", Json::from(&*column.name))
    };
    let members = columns.iter().enumerate().filter(|&(index, _)| rows.has(image, index));
    format!("{{{}}}", Vec::from_iter(members.map(member)).join(", "))
}
