//! What serde_json does not do: finding JSON in an agent's prose, allowing comments, and refusing a repeated key.

use jsonc_parser::ParseOptions;
use serde::de::{Deserialize, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use std::{collections::HashSet, fmt, ops::Range};

/// Allows comments and trailing commas, and none of JSON5's other liberties, which most programs would not read.
pub const WITH_COMMENTS: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// Finds the last complete JSON value in `text` that begins with one of `openers`.
pub fn last_value(text: &str, openers: &[char]) -> Option<Range<usize>> {
    let mut at = 0;
    let mut last = None;
    while let Some(start) = text[at..].find(openers) {
        at += start;
        let rest = &text[at..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        let read = match values.next()? {
            Ok(_) => {
                last = Some(at..at + values.byte_offset());
                values.byte_offset()
            }
            // The text before the error belongs to a broken value, so values nested in it are skipped too.
            Err(fault) if fault.is_eof() => rest.len(),
            Err(fault) => {
                let lines: usize = rest.split_inclusive('\n').take(fault.line().saturating_sub(1)).map(str::len).sum();
                (lines + fault.column()).saturating_sub(1).max(1)
            }
        };
        at += rest.ceil_char_boundary(read);
    }
    last
}

/// Deserialises from any JSON in which no object has a key twice, and fails on any other.
pub struct UniqueKeys;

impl<'de> Deserialize<'de> for UniqueKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($visit:ident($($kind:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $kind)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for UniqueKeys {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        let mut keys = HashSet::new();
        while let Some((key, Self)) = entries.next_entry::<String, Self>()? {
            if let Some(key) = keys.replace(key) {
                return Err(A::Error::custom(format!("duplicate field `{}`", super::text::head(&key, 80))));
            }
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    crate::model::mangle::survives!([r#"So: {"a": [1, {"b": "}"}]} and [2]."#], |text| last_value(text, &['{', '[']));
}
