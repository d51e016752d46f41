//! What every backend's reading of an agent's `args` has in common.

use crate::model::{Error, ErrorKind, Result, Tier};

/// A flag with the words that follow it. `--flag=value` reads as `--flag value`.
pub struct Flag<'a> {
    pub name: &'a str,
    pub values: Vec<&'a str>,
    /// As they were written. Passing on anything else could turn a value into a flag.
    pub words: &'a [String],
}

pub fn flags(args: &[String]) -> Result<Vec<Flag<'_>>> {
    args.chunk_by(|_, next| !next.starts_with('-')).map(Flag::of).collect()
}

impl<'a> Flag<'a> {
    fn of(words: &'a [String]) -> Result<Self> {
        let first = words.first().map_or("", String::as_str);
        match (first.split_once('='), &words[1..]) {
            _ if !first.starts_with('-') => {
                Err(Error::invalid(format!("`args` must begin with a flag, not `{first}`.")))
            }
            (Some((name, value)), []) => Ok(Self { name, values: vec![value], words }),
            (Some(_), [stray, ..]) => Err(Error::invalid(format!("`{stray}` in `args` belongs to no flag."))),
            (None, values) => Ok(Self { name: first, values: values.iter().map(String::as_str).collect(), words }),
        }
    }

    /// Its one value, which is safe to pass as a word of its own.
    pub fn value(&self) -> Result<&'a str> {
        match self.values[..] {
            [value] if !value.starts_with('-') => Ok(value),
            _ => Err(Error::invalid(format!("`{}` in `args` takes one value.", self.name))),
        }
    }
}

/// Vendors add flags faster than a list of dangerous ones could follow, so only those known to be safe pass.
pub fn might_lift(what: &str, tier: Tier) -> Error {
    Error::new(ErrorKind::PermissionUnsupported, format!("`{what}` in `args` could lift the {tier} tier."))
        .hint("Remove it, or give the agent `permission: yolo`.")
}

/// Folds a model named in `args` into the one that is already chosen.
pub fn choose_model(chosen: &mut Option<String>, named: &str) -> Result<()> {
    match chosen.get_or_insert_with(|| named.to_owned()) {
        same if same == named => Ok(()),
        other => Err(Error::new(
            ErrorKind::ModelSelectionConflict,
            format!("Two models are chosen: `{other}`, and `{named}` in `args`."),
        )
        .hint("Remove the one in `args`.")),
    }
}
