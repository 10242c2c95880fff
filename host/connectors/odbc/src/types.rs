//! Columns' types: reading a declaration, and choosing one.

use weir_model::{Column, NativeType, Type, Typing};

/// Keys must be short enough for three to fit in any database's index.
const KEY_LENGTH: usize = 255;
/// At four bytes each, this many characters fit in any database's VARCHAR.
const MAX_SIZED: usize = 1000;
/// For a decimal or a time that the database has no type for.
const SPELLED_LENGTH: usize = 100;

/// A declared type, such as `TIMESTAMP(3) WITH TIME ZONE`, taken apart.
pub(crate) struct Declared {
    /// In lower case, without the parentheses or a collation.
    pub(crate) name: String,
    pub(crate) numbers: Vec<i64>,
    /// Oracle's `CHAR` after a length.
    pub(crate) counts_characters: bool,
    /// Its collation is one of SQL Server's, which alone have capitals, and is not for UTF-8.
    has_code_page: bool,
}

impl Declared {
    pub(crate) fn parse(declared: &str) -> Self {
        let collation = declared.split_once(" COLLATE ").unwrap_or_default().1;
        let has_code_page = collation.contains(char::is_uppercase)
            && collation.contains('_')
            && !collation.ends_with("_UTF8");
        let declared = declared.to_lowercase();
        let mut parts = declared.split(" collate ").next().unwrap_or_default().split(['(', ')']);
        let [head, inside, tail] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let numbers = inside.split([',', ' ']).filter_map(|it| it.parse().ok()).collect();
        Self {
            name: format!("{head}{tail}"),
            numbers,
            has_code_page,
            counts_characters: inside.ends_with(" char"),
        }
    }

    /// The most characters or bytes, if it is a type of those and says.
    pub(crate) fn length(&self) -> Option<usize> {
        self.numbers.first().and_then(|&it| it.try_into().ok())
    }

    /// Decimals of a second.
    pub(crate) fn digits(&self, default: u8) -> u8 {
        self.numbers.first().map_or(default, |&it| it.clamp(0, 9) as u8)
    }

    /// One with a negative scale holds no decimal's every value.
    pub(crate) fn decimal(&self) -> Type {
        match self.numbers[..] {
            [precision, scale] if scale >= 0 => {
                Type::Decimal { precision: precision.max(scale) as u16, scale: scale as u16 }
            }
            [precision] => Type::Decimal { precision: precision as u16, scale: 0 },
            _ => Type::Number,
        }
    }

    pub(crate) fn is_padded(&self) -> bool {
        matches!(&*self.name, "char" | "character" | "nchar" | "graphic" | "binary")
    }

    pub(crate) fn is_national(&self) -> bool {
        matches!(
            &*self.name,
            "nchar" | "nvarchar" | "nvarchar2" | "nclob" | "graphic" | "vargraphic" | "dbclob"
        )
    }

    /// It may take a character that it lacks for `?`, with no error.
    pub(crate) fn is_narrow(&self) -> bool {
        self.has_code_page && matches!(&*self.name, "char" | "varchar" | "text")
    }

    pub(crate) fn is_lob(&self) -> bool {
        self.name.ends_with("lob")
    }
}

/// A database's types for new columns. `{}` stands for the numbers.
pub(crate) struct Types {
    /// For a boolean, and for integers of 16, 32 and 64 bits, the last also unsigned.
    pub integers: [&'static str; 5],
    pub floats: [&'static str; 2],
    /// With the most digits, and the most of those after the point.
    pub decimal: (&'static str, u16, u16),
    /// For a decimal of any size.
    pub number: &'static str,
    pub date: &'static str,
    /// Without a zone and with one, and the most decimals of a second.
    pub moment: (&'static str, &'static str, u8),
    /// Otherwise an instant in a key is held with no zone, in UTC.
    pub has_zoned_keys: bool,
    /// With a length, and without.
    pub text: [&'static str; 2],
    pub bytes: [&'static str; 2],
    /// For text of which only some values have been seen.
    pub inferred_text: Option<&'static str>,
}

impl Types {
    pub(crate) fn declare(&self, column: &Column, in_key: bool) -> String {
        let fill =
            |template: &str, numbers: &dyn ToString| template.replace("{}", &numbers.to_string());
        let string = |[sized, unbounded]: [&str; 2]| match source_length(column) {
            Some(length @ 1..=MAX_SIZED) => fill(sized, &length),
            _ if in_key => fill(sized, &KEY_LENGTH),
            _ => unbounded.to_owned(),
        };
        let ((decimal, most, most_scale), (plain, zoned, most_digits)) =
            (self.decimal, self.moment);
        match column.ty {
            Type::Bool => self.integers[0].into(),
            Type::Int16 => self.integers[1].into(),
            Type::Int32 => self.integers[2].into(),
            Type::Int64 => self.integers[3].into(),
            Type::UInt64 => self.integers[4].into(),
            Type::Float32 => self.floats[0].into(),
            Type::Float64 => self.floats[1].into(),
            Type::Decimal { precision, scale } if precision <= most && scale <= most_scale => {
                fill(decimal, &format!("{precision},{scale}"))
            }
            Type::Decimal { precision, .. } => {
                fill(self.text[0], &SPELLED_LENGTH.max(usize::from(precision) + 3))
            }
            Type::Number => self.number.into(),
            Type::Date => self.date.into(),
            Type::DateTime { digits } if digits <= most_digits => fill(plain, &digits),
            Type::Timestamp { digits } if digits <= most_digits => {
                fill(if in_key && !self.has_zoned_keys { plain } else { zoned }, &digits)
            }
            // A time is a span, which may be negative or pass 24 hours.
            Type::Time { .. } | Type::DateTime { .. } | Type::Timestamp { .. } => {
                fill(self.text[0], &SPELLED_LENGTH)
            }
            Type::Bytes => string(self.bytes),
            Type::Text if column.typing != Typing::Declared && !in_key => {
                self.inferred_text.map_or_else(|| string(self.text), Into::into)
            }
            Type::Text | Type::Json => string(self.text),
        }
    }
}

/// The most characters or bytes that the source's own type allows, if it is known to be few.
fn source_length(column: &Column) -> Option<usize> {
    let Some(NativeType::MySql { declared: spelled, .. }) = &column.native else { return None };
    let declared = Declared::parse(spelled);
    match &*declared.name {
        "char" | "varchar" | "binary" | "varbinary" => declared.length(),
        "tinytext" | "tinyblob" => Some(255),
        // No value is longer than the list of its labels.
        _ if spelled.starts_with("enum(") || spelled.starts_with("set(") => Some(spelled.len()),
        _ => None,
    }
}
