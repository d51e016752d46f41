//! Finds JSON in an agent's prose.

use serde::de::IgnoredAny;
use std::ops::Range;

/// Where the last whole value that begins with one of `openers` is.
pub fn last_value(text: &str, openers: &[char]) -> Option<Range<usize>> {
    let (mut at, mut last) = (0, None);
    while let Some(start) = text[at..].find(openers) {
        at += start;
        let rest = &text[at..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        let read = match values.next()? {
            Ok(_) => {
                last = Some(at..at + values.byte_offset());
                values.byte_offset()
            }
            // What was read up to the fault is part of something broken, and no answer in itself.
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
