//! Columns, on their way into a guest and back. What comes back is checked against its type.

use arrow_array::StringArray;
use arrow_buffer::OffsetBuffer;
use serde::de::IgnoredAny;
use weir_model::{Array, ArrayBuilder, Error, Layout, Result, Type, Value, text};

use crate::bindings::weir::plugin::types::{PackedValues, Values};

pub(super) fn lower(array: &Array) -> Values {
    let packed = |offsets: &[i32], data: &[u8]| {
        let offsets = offsets.iter().map(|offset| offset.cast_unsigned()).collect();
        Values::Packed(PackedValues { offsets, data: data.to_vec() })
    };
    match array {
        Array::Int(array) => Values::Ints(array.values().to_vec()),
        Array::UInt(array) => Values::Uints(array.values().to_vec()),
        Array::Float(array) => Values::Floats(array.values().to_vec()),
        Array::Text(array) => packed(array.value_offsets(), array.value_data()),
        Array::Bytes(array) => packed(array.value_offsets(), array.value_data()),
    }
}

/// Each text after a zero byte, unless one holds such a byte.
pub(super) fn join(array: &Array) -> Option<String> {
    let Array::Text(texts) = array else { return None };
    let parts = texts.iter().flat_map(|it| ["\0", it.unwrap_or_default()]);
    (!texts.value_data().contains(&0)).then(|| parts.collect())
}

/// Undoes [`join`], if there are `count` texts.
pub(super) fn split(joined: &[u8], count: usize) -> Option<Values> {
    let mut texts = joined.split(|&byte| byte == 0);
    texts.next().filter(|before| before.is_empty())?;
    let (mut offsets, mut data) = (vec![0], Vec::with_capacity(joined.len()));
    for _ in 0..count {
        data.extend_from_slice(texts.next()?);
        offsets.push(data.len() as u32);
    }
    texts.next().is_none().then_some(Values::Packed(PackedValues { offsets, data }))
}

/// About how many bytes they take.
pub(super) fn size(values: &Values) -> usize {
    match values {
        Values::Ints(words) => size_of_val(&words[..]),
        Values::Uints(words) => size_of_val(&words[..]),
        Values::Floats(words) => size_of_val(&words[..]),
        Values::Packed(PackedValues { offsets, data }) => size_of_val(&offsets[..]) + data.len(),
        Values::Strings(texts) => texts.iter().map(|it| size_of::<String>() + it.len()).sum(),
    }
}

pub(super) fn lift(values: Values, ty: Type) -> Result<Array> {
    let misfit = |value: Value<'_>| {
        Error::rejected(format!("{value} is not a value of type {ty}"))
            .help("write a value that the declared type holds exactly")
    };
    match (values, ty.layout()) {
        (Values::Ints(values), Layout::Int) => {
            let range = ty.integers();
            match values.iter().find(|value| !range.contains(value)) {
                Some(&value) => Err(misfit(Value::Int(value))),
                None => Ok(Array::Int(values.into())),
            }
        }
        (Values::Uints(values), Layout::UInt) => Ok(Array::UInt(values.into())),
        (Values::Floats(values), Layout::Float) => {
            let rounded = |&&value: &&f64| {
                ty == Type::Float32 && f64::from(value as f32) != value && !value.is_nan()
            };
            match values.iter().find(rounded) {
                Some(&value) => Err(misfit(Value::Float(value))),
                None => Ok(Array::Float(values.into())),
            }
        }
        (Values::Strings(texts), Layout::Text) => {
            collect(texts.iter().map(|it| Some(it.as_bytes())), ty, misfit)
        }
        (Values::Strings(texts), Layout::Bytes) => {
            let bytes: Vec<_> =
                texts.iter().map(hex::decode).collect::<Result<_, _>>().map_err(Error::fatal)?;
            Array::collect(Layout::Bytes, bytes.iter().map(|it| Value::Bytes(it)))
        }
        (Values::Packed(PackedValues { offsets, data }), _) if ty == Type::Text => {
            let offsets = Vec::from_iter(offsets.into_iter().map(u32::cast_signed));
            let fits = offsets.first() >= Some(&0) && offsets.is_sorted();
            if !fits || offsets.last().is_some_and(|&end| end as usize > data.len()) {
                return Err(misplaced());
            }
            let texts = StringArray::try_new(OffsetBuffer::new(offsets.into()), data.into(), None);
            texts.map(Array::Text).map_err(|_| Error::rejected("a text is not valid UTF-8"))
        }
        (Values::Packed(PackedValues { offsets, data }), Layout::Text | Layout::Bytes) => collect(
            offsets.windows(2).map(|ends| data.get(ends[0] as usize..ends[1] as usize)),
            ty,
            misfit,
        ),
        _ => Err(Error::fatal(format!("the values are not of the form that carries type {ty}"))),
    }
}

fn misplaced() -> Error {
    Error::fatal("the offsets do not fit the data")
}

fn collect<'a>(
    values: impl Iterator<Item = Option<&'a [u8]>>,
    ty: Type,
    misfit: impl Fn(Value<'_>) -> Error,
) -> Result<Array> {
    let mut column = ArrayBuilder::new(ty.layout());
    for value in values {
        let bytes = value.ok_or_else(misplaced)?;
        if matches!(ty, Type::Text | Type::Bytes) {
            column.push_bytes(bytes);
            continue;
        }
        let text = str::from_utf8(bytes).map_err(|_| misfit(Value::Bytes(bytes)))?;
        let readable = ty != Type::Json || serde_json::from_str::<IgnoredAny>(text).is_ok();
        let pushed = column.push_with(|out| text::normalise(ty, text, out));
        pushed.filter(|()| readable).ok_or_else(|| misfit(Value::Text(text)))?;
    }
    column.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joined_texts_split_as_they_were_and_only_into_their_own_number() {
        for texts in [&[][..], &[""], &["", "\u{feff}żółw", "", "a"]] {
            let array = Array::Text(StringArray::from_iter_values(texts));
            let joined = join(&array).unwrap();

            let back = lift(split(joined.as_bytes(), texts.len()).unwrap(), Type::Text).unwrap();

            assert_eq!(back.arrow(), array.arrow());
            assert!(split(joined.as_bytes(), texts.len() + 1).is_none());
            assert!(split(format!("{joined}\0").as_bytes(), texts.len()).is_none());
        }
        assert!(split(b"a\0b", 1).is_none());
        assert!(join(&Array::Text(StringArray::from_iter_values(["a\0b"]))).is_none());
    }
}
