//! How a column's type grows to take whatever comes.

use serde::{Deserialize, Serialize};

use crate::{Column, Type};

/// Where a column's type comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Typing {
    /// By its source, its messages or a plugin.
    #[default]
    Declared,
    /// From a table that was in the target already.
    Target,
    /// From its values so far.
    Inferred,
    /// It has had nothing but NULL, and passes for text.
    Untyped,
}

impl Type {
    /// Whether `wider` is of the same family, and holds every value of this.
    pub fn widens_to(self, wider: Self) -> bool {
        use Type::*;
        match (self, wider) {
            (Bool | Int16 | Int32 | Int64, Int16 | Int32 | Int64) => {
                self.integers().end() <= wider.integers().end()
            }
            (Int16 | Int32 | Int64 | UInt64 | Float32 | Float64 | Decimal { .. }, Number)
            | (Float32, Float64) => true,
            (Decimal { precision, scale }, Decimal { precision: more, scale: finer }) => {
                scale <= finer
                    && i32::from(precision) - i32::from(scale) <= i32::from(more) - i32::from(finer)
            }
            (Time { digits }, Time { digits: finer })
            | (DateTime { digits }, DateTime { digits: finer })
            | (Timestamp { digits }, Timestamp { digits: finer }) => digits <= finer,
            _ => self == wider,
        }
    }

    /// Whether a target's column of another type may take this one's values, each exactly or not at all.
    /// Messages often declare more digits than their source has.
    fn is_kept_by(self, target: Self) -> bool {
        use Type::*;
        match (self, target) {
            (Time { .. } | DateTime { .. } | Timestamp { .. }, Text)
            | (DateTime { .. }, Timestamp { .. }) => true,
            (_, Decimal { .. } | Time { .. } | DateTime { .. } | Timestamp { .. }) => {
                self != target && target.widens_to(self)
            }
            _ => false,
        }
    }

    /// The narrowest type that holds the values of both. Bytes and others have none, so `later` wins.
    #[must_use]
    pub fn join(self, later: Self) -> Self {
        match () {
            () if later.widens_to(self) => self,
            () if self.widens_to(later) || [self, later].contains(&Self::Bytes) => later,
            () if self.widens_to(Self::Number) && later.widens_to(Self::Number) => Self::Number,
            () => Self::Text,
        }
    }
}

impl Column {
    /// This column, grown to take the values of `later` too.
    #[must_use]
    pub fn join(&self, later: &Self) -> Self {
        use Typing::*;
        let ty = match (self.typing, later.typing) {
            (_, Untyped) | (Declared | Target, Inferred) => return self.clone(),
            // A message's geometry is JSON, unless the target has a column for it.
            (Target, _) if (self.ty, later.ty) == (Type::Bytes, Type::Json) => return self.clone(),
            (Target, _) if later.ty.is_kept_by(self.ty) => return self.clone(),
            (Untyped | Target, _) => later.ty,
            // `true` is no number.
            (Inferred, Inferred) if (self.ty == Type::Bool) != (later.ty == Type::Bool) => {
                Type::Text
            }
            _ => self.ty.join(later.ty),
        };
        let native =
            [later, self].into_iter().find(|it| it.ty == ty).and_then(|it| it.native.clone());
        Self { ty, native, typing: later.typing, ..self.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::Type::*;

    /// PostgreSQL has such columns.
    #[test]
    fn a_scale_may_pass_its_precision() {
        assert!(Decimal { precision: 2, scale: 5 }.widens_to(Decimal { precision: 5, scale: 5 }));
        assert!(!Decimal { precision: 5, scale: 5 }.widens_to(Decimal { precision: 2, scale: 5 }));
    }

    #[test]
    fn a_join_only_ever_widens_and_then_stays() {
        let decimal = |precision, scale| Decimal { precision, scale };
        let types = [
            Bool,
            Int16,
            Int64,
            UInt64,
            Float32,
            Float64,
            decimal(5, 2),
            decimal(9, 0),
            Number,
            Text,
            Json,
            Date,
            DateTime { digits: 0 },
            DateTime { digits: 6 },
        ];
        for (a, b) in types.iter().flat_map(|&a| types.map(|b| (a, b))) {
            let joined = a.join(b);
            assert_eq!((b.join(a), joined.join(a), joined.join(b)), (joined, joined, joined));
            assert!(joined == Text || a.widens_to(joined) && b.widens_to(joined), "{a} and {b}");
        }
    }
}
