//! MySQL's column types, from declarations such as `decimal(8,2) unsigned`.

use std::{fmt::Write, sync::Arc};

use weir_model::{Column, Error, NativeType, Result, Type};

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Integer {
        bytes: u8,
        unsigned: bool,
    },
    Float,
    Double,
    Decimal {
        precision: u16,
        scale: u16,
    },
    Bit {
        bits: u16,
    },
    Year,
    Date,
    Time {
        digits: u8,
    },
    DateTime {
        digits: u8,
    },
    Timestamp {
        digits: u8,
    },
    Text,
    /// Padded with zero bytes to this length.
    Binary {
        length: u16,
    },
    Bytes,
    Json,
    Geometry,
    /// MySQL 9's: 32-bit floats, little-endian.
    Vector,
    /// These three are MariaDB's.
    Uuid,
    Inet4,
    Inet6,
    Enum(Vec<String>),
    Set(Vec<String>),
}

impl Kind {
    pub fn ty(&self) -> Type {
        match *self {
            Self::Integer { bytes, unsigned } => match (bytes, unsigned) {
                (1, _) | (2, false) => Type::Int16,
                (2 | 3, _) | (4, false) => Type::Int32,
                (8, true) => Type::UInt64,
                _ => Type::Int64,
            },
            Self::Float => Type::Float32,
            Self::Double => Type::Float64,
            Self::Decimal { precision, scale } => Type::Decimal { precision, scale },
            Self::Bit { bits: ..16 } | Self::Year => Type::Int16,
            Self::Bit { bits: ..64 } => Type::Int64,
            Self::Bit { .. } => Type::UInt64,
            Self::Date => Type::Date,
            Self::Time { digits } => Type::Time { digits },
            Self::DateTime { digits } => Type::DateTime { digits },
            Self::Timestamp { digits } => Type::Timestamp { digits },
            Self::Text | Self::Enum(_) | Self::Set(_) => Type::Text,
            Self::Uuid | Self::Inet4 | Self::Inet6 => Type::Text,
            Self::Binary { .. } | Self::Bytes | Self::Geometry | Self::Vector => Type::Bytes,
            Self::Json => Type::Json,
        }
    }

    /// The index of an ENUM's label, or the mask of a SET's. `None` if a filter has made it something else.
    pub fn number_of(&self, text: &str) -> Option<u64> {
        let find = |labels: &[String], text: &str| labels.iter().position(|it| it == text);
        match self {
            Self::Enum(labels) => {
                find(labels, text).map(|it| it as u64 + 1).or(text.is_empty().then_some(0))
            }
            Self::Set(labels) => text
                .split_terminator(',')
                .try_fold(0, |mask, it| Some(mask | 1_u64.checked_shl(find(labels, it)? as u32)?)),
            _ => None,
        }
    }

    /// Appends the labels that an ENUM's index or a SET's mask stands for.
    pub fn write_labels(&self, number: u64, out: &mut Vec<u8>) -> Option<()> {
        match self {
            // Outside strict mode, MySQL stores a value that is no label as index 0.
            Self::Enum(_) if number == 0 => {}
            Self::Enum(labels) => {
                out.extend(labels.get(usize::try_from(number - 1).ok()?)?.bytes())
            }
            Self::Set(labels) => {
                let start = out.len();
                for bit in (0..64).filter(|bit| number >> bit & 1 == 1) {
                    out.extend((out.len() > start).then_some(b','));
                    out.extend(labels.get(bit)?.bytes());
                }
            }
            _ => return None,
        }
        Some(())
    }
}

/// The most decimals of a second that MySQL keeps.
const MAX_DIGITS: u8 = 6;

/// The type that holds the most of `ty`'s values.
pub fn nearest(ty: Type) -> String {
    match ty {
        Type::Bool => "tinyint(1)".into(),
        Type::Int16 => "smallint".into(),
        Type::Int32 => "int".into(),
        Type::Int64 => "bigint".into(),
        Type::UInt64 => "bigint unsigned".into(),
        Type::Float32 => "float".into(),
        Type::Float64 => "double".into(),
        Type::Decimal { precision: precision @ ..=65, scale: scale @ ..=30 } => {
            format!("decimal({precision},{scale})")
        }
        Type::Number => "decimal(65,30)".into(),
        Type::Bytes => "longblob".into(),
        Type::Json => "json".into(),
        Type::Date => "date".into(),
        Type::Time { digits: digits @ ..=MAX_DIGITS } => format!("time({digits})"),
        // TIMESTAMP ends in 2038.
        Type::DateTime { digits: digits @ ..=MAX_DIGITS }
        | Type::Timestamp { digits: digits @ ..=MAX_DIGITS } => {
            format!("datetime({digits})")
        }
        _ => "longtext".into(),
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    pub kind: Kind,
    /// Put together from known words, numbers and quoted labels, and so safe in DDL.
    pub sql: String,
}

impl Declaration {
    pub fn parse(text: &str) -> Result<Self> {
        Self::read(text)
            .ok_or_else(|| Error::fatal(format!("weir does not handle the type `{text}`")))
    }

    pub fn column(&self, name: &str, collation: Option<Arc<str>>) -> Column {
        let native = Some(NativeType::MySql { declared: self.sql.as_str().into(), collation });
        Column { native, ..Column::new(name, self.kind.ty()) }
    }

    fn read(text: &str) -> Option<Self> {
        let (head, arguments, tail) = match text.split_once('(') {
            Some((head, rest)) => rest.rsplit_once(')').map(|(inner, tail)| (head, inner, tail))?,
            None => (text, "", ""),
        };
        let words = format!("{head} {tail}").to_lowercase();
        let words: Vec<_> = words.split_whitespace().collect();
        let (name, unsigned) = match *words.first()? {
            "serial" => ("bigint", true),
            name => (name, words.contains(&"unsigned") || words.contains(&"zerofill")),
        };
        if let "enum" | "set" = name {
            let labels = labels(arguments)?;
            let quoted: Vec<_> = labels.iter().map(|label| quote(label)).collect();
            let kind = if name == "enum" { Kind::Enum(labels) } else { Kind::Set(labels) };
            return Some(Self { kind, sql: format!("{name}({})", quoted.join(",")) });
        }
        let numbers = arguments.split_terminator(',').map(|number| number.trim().parse().ok());
        let numbers: Vec<u16> = numbers.collect::<Option<_>>()?;
        let mut sql = name.to_owned();
        if !numbers.is_empty() {
            let numbers: Vec<_> = numbers.iter().map(u16::to_string).collect();
            write!(sql, "({})", numbers.join(",")).ok()?;
        }
        sql.push_str(if unsigned { " unsigned" } else { "" });
        sql.push_str(if words.contains(&"zerofill") { " zerofill" } else { "" });
        Some(Self { kind: kind(name, &numbers, unsigned)?, sql })
    }
}

fn kind(name: &str, numbers: &[u16], unsigned: bool) -> Option<Kind> {
    let number = |index: usize, default| numbers.get(index).copied().unwrap_or(default);
    let digits = || u8::try_from(number(0, 0)).ok().filter(|&digits| digits <= MAX_DIGITS);
    Some(match name {
        "tinyint" | "bool" | "boolean" => Kind::Integer { bytes: 1, unsigned },
        "smallint" => Kind::Integer { bytes: 2, unsigned },
        "mediumint" => Kind::Integer { bytes: 3, unsigned },
        "int" | "integer" => Kind::Integer { bytes: 4, unsigned },
        "bigint" => Kind::Integer { bytes: 8, unsigned },
        "float" if matches!(numbers, [bits] if *bits > 24) => Kind::Double,
        "float" => Kind::Float,
        "double" | "real" => Kind::Double,
        "decimal" | "numeric" | "dec" | "fixed" => {
            let (precision, scale) = (number(0, 10), number(1, 0));
            (scale.max(1)..=65)
                .contains(&precision)
                .then_some(Kind::Decimal { precision, scale })?
        }
        "bit" => Kind::Bit { bits: number(0, 1) },
        "year" => Kind::Year,
        "date" => Kind::Date,
        "time" => Kind::Time { digits: digits()? },
        "datetime" => Kind::DateTime { digits: digits()? },
        "timestamp" => Kind::Timestamp { digits: digits()? },
        "char" | "varchar" | "nchar" | "nvarchar" => Kind::Text,
        "tinytext" | "text" | "mediumtext" | "longtext" => Kind::Text,
        "binary" => Kind::Binary { length: number(0, 1) },
        "varbinary" | "tinyblob" | "blob" | "mediumblob" | "longblob" => Kind::Bytes,
        "json" => Kind::Json,
        "vector" => Kind::Vector,
        "uuid" => Kind::Uuid,
        "inet4" => Kind::Inet4,
        "inet6" => Kind::Inet6,
        "geometry" | "point" | "linestring" | "polygon" | "multipoint" | "multilinestring"
        | "multipolygon" | "geometrycollection" | "geomcollection" => Kind::Geometry,
        _ => return None,
    })
}

/// Reads `'a','it''s'`.
fn labels(text: &str) -> Option<Vec<String>> {
    let (mut labels, mut rest) = (Vec::new(), text.chars().peekable());
    while let Some(opening) = rest.find(|&c| c != ',' && c != ' ') {
        let mut label = (opening == '\'').then(String::new)?;
        loop {
            label.push(match rest.next()? {
                '\'' if rest.next_if_eq(&'\'').is_none() => break,
                '\\' => match rest.next()? {
                    '0' => '\0',
                    'n' => '\n',
                    'r' => '\r',
                    escaped => escaped,
                },
                plain => plain,
            });
        }
        labels.push(label);
    }
    Some(labels)
}

fn quote(label: &str) -> String {
    format!("'{}'", label.replace('\\', r"\\").replace('\'', "''").replace('\0', r"\0"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_declaration_is_spelled_afresh() {
        for (text, ty, sql) in [
            ("INT(8) UNSIGNED ZEROFILL", Type::Int64, "int(8) unsigned zerofill"),
            ("DECIMAL(8, 0)", Type::Decimal { precision: 8, scale: 0 }, "decimal(8,0)"),
            ("DOUBLE PRECISION(10,7)", Type::Float64, "double(10,7)"),
            ("SERIAL", Type::UInt64, "bigint unsigned"),
            ("serial unsigned", Type::UInt64, "bigint unsigned"),
            ("int; DROP TABLE t", Type::Int32, ""),
            ("int , x int", Type::Int32, "int"),
            ("datetime(7)", Type::Date, ""),
            (r"enum('x,y','o''c','(l)','b\\s')", Type::Text, r"enum('x,y','o''c','(l)','b\\s')"),
        ] {
            let parsed = Declaration::parse(text).ok().map(|it| (it.kind.ty(), it.sql));
            assert_eq!(parsed, (!sql.is_empty()).then(|| (ty, sql.to_owned())), "{text}");
        }
    }

    #[test]
    fn fuzz_a_declaration_is_the_same_once_spelled_afresh() {
        let seeds = [
            "INT(8) UNSIGNED ZEROFILL",
            "serial",
            "decimal(65, 30)",
            "float(25)",
            "bit(64)",
            "datetime(6)",
            "binary(16)",
            r"enum('x,y','o''c','(l)','b\\s\0')",
            "set('','é','b') character set utf8",
        ];
        assert!(seeds.iter().all(|it| Declaration::parse(it).is_ok()));
        let words = ["(", ")", ",", "'", "\\", "0", "65535", " unsigned", "serial", "İ"];
        weir_fuzz::fuzz(&seeds, &words, |input| {
            let Ok(declaration) = Declaration::parse(&String::from_utf8_lossy(input)) else {
                return "refused".into();
            };
            let ty = declaration.kind.ty();
            assert!(ty.widens_to(ty) && Declaration::parse(&nearest(ty)).is_ok());
            for number in [0, 1, 5, 1 << 63, u64::MAX] {
                let mut labels = Vec::new();
                declaration.kind.write_labels(number, &mut labels);
                declaration.kind.number_of(str::from_utf8(&labels).unwrap());
            }
            assert_eq!(Declaration::parse(&declaration.sql).unwrap(), declaration);
            ty.to_string()
        });
    }

    #[test]
    fn numbers_stand_for_labels() {
        let spell = |declaration, number| {
            let mut out = Vec::new();
            let written =
                Declaration::parse(declaration).unwrap().kind.write_labels(number, &mut out);
            written.map(|()| String::from_utf8(out).unwrap())
        };
        assert_eq!(spell("enum('2','it''s')", 2).unwrap(), "it's");
        assert_eq!(spell("set('a','b','c')", 5).unwrap(), "a,c");
        assert_eq!(spell("set('','a')", 3).unwrap(), "a");
        assert_eq!(spell("enum('a')", 2), None);
        assert_eq!(spell("set('a')", 2), None);
    }
}
