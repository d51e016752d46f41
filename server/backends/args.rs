//! What every backend's reading of an agent's `args` has in common.

use crate::model::{Error, ErrorKind, Result, Tier};

/// A flag with the words that follow it. `--flag=value` reads as `--flag value`.
pub struct Flag<'a> {
    pub name: &'a str,
    pub values: Vec<&'a str>,
}

pub fn flags(args: &[String]) -> Result<Vec<Flag<'_>>> {
    let mut flags: Vec<Flag> = Vec::new();
    for word in args {
        match (word.starts_with('-'), flags.last_mut()) {
            (true, _) => flags.push(match word.split_once('=') {
                Some((name, value)) => Flag { name, values: vec![value] },
                None => Flag { name: word, values: Vec::new() },
            }),
            (false, Some(flag)) => flag.values.push(word),
            (false, None) => return Err(Error::invalid(format!("`args` must begin with a flag, not `{word}`."))),
        }
    }
    Ok(flags)
}

impl<'a> Flag<'a> {
    pub fn value(&self) -> Result<&'a str> {
        match self.values[..] {
            [value] => Ok(value),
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
