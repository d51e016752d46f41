//! Reads the `args` of an agent's file, and refuses those that could lift its tier. Also helps to build command lines.

use super::Request;
use crate::model::{Error, ErrorKind, Result, Tier};

/// A flag with the words that follow it. `--flag=value` reads as `--flag value`.
pub struct Flag<'a> {
    pub name: &'a str,
    pub values: Vec<&'a str>,
    /// The flag and its values as they were written. Passing on anything else could turn a value into a flag.
    pub words: &'a [String],
}

/// Groups `args` into flags.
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

    /// The flag's one value, which is safe to pass as a word of its own.
    pub fn value(&self) -> Result<&'a str> {
        match self.values[..] {
            [value] if !value.starts_with('-') => Ok(value),
            _ => Err(Error::invalid(format!("`{}` in `args` takes one value.", self.name))),
        }
    }
}

/// The refusal of a flag that is not known to be safe. Vendors add flags faster than a list of dangerous ones could
/// follow.
pub fn might_lift(what: &str, tier: Tier) -> Error {
    Error::new(ErrorKind::PermissionUnsupported, format!("`{what}` in `args` could lift the {tier} tier."))
        .hint("Remove it, or give the agent `permission: yolo`.")
}

/// The refusal of a flag that would take the turn out of Convene's hands.
pub fn reserved(flag: &str) -> Error {
    Error::invalid(format!("`{flag}` cannot be in `args`: Convene runs the session itself."))
}

/// Takes the model that `args` name, unless a different one has been chosen already.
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

/// Which of a CLI's flags an agent may pass.
pub struct ArgRules {
    /// The flags that name a model.
    pub model: &'static [&'static str],
    /// Flags that cannot change what the agent may touch, with how many values each takes.
    pub harmless: &'static [(&'static str, usize)],
    /// Flags that would take the turn out of Convene's hands, at any tier.
    pub reserved: &'static [&'static str],
}

pub struct CheckedArgs {
    /// The model that the request or its `args` name.
    pub model: Option<String>,
    /// The rest of the `args`, to pass on to the CLI.
    pub extra: Vec<String>,
}

impl ArgRules {
    /// Checks an agent's `args`, and takes the model out of them.
    pub fn check(&self, request: &Request) -> Result<CheckedArgs> {
        let mut model = request.model.map(String::from);
        let mut extra = Vec::new();
        for flag in flags(request.args)? {
            match flag.name {
                name if self.model.contains(&name) => choose_model(&mut model, flag.value()?)?,
                name if name == "--" || self.reserved.contains(&name) => return Err(reserved(name)),
                name if request.tier == Tier::Yolo || self.harmless.contains(&(name, flag.values.len())) => {
                    extra.extend_from_slice(flag.words);
                }
                name => return Err(might_lift(name, request.tier)),
            }
        }
        Ok(CheckedArgs { model, extra })
    }
}

/// Splits a fixed command line at its spaces.
pub fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(String::from).collect()
}

/// A flag and its value, or nothing if there is no value.
pub fn option(flag: &str, value: Option<impl ToString>) -> Vec<String> {
    match value {
        Some(value) => vec![flag.to_owned(), value.to_string()],
        None => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        backends::{ALL, Launch},
        model::{Env, turn_options::Isolation},
    };

    fn plan(backend: &str, tier: Tier, args: &str) -> Result<String, ErrorKind> {
        let args = words(args);
        let env = Env::from_iter([("HOME", "/h"), ("SUMMON_ALLOW_UNENFORCED_READONLY", "1")]);
        let isolation = Isolation { lane: true, ..Isolation::default() };
        let request = Request { tier, args: &args, model: Some("p/m"), isolation, ..Request::example(&env) };
        let plan = ALL.iter().find(|known| known.name() == backend).unwrap().plan(&request);
        let Launch::Process { args, .. } = plan.map_err(|error| error.kind)?.launch else { panic!("not a process") };
        Ok(args.join(" "))
    }

    #[test]
    fn args_cannot_lift_a_tier() {
        for (backend, args) in [
            ("gemini", "-y"),
            ("gemini", "--skip-trust"),
            ("gemini", "--policy=allow.toml"),
            ("gemini", "--include-directories /"),
            ("gemini", "--debug mcp add"),
            ("gemini", "-dy"),
            ("opencode", "--auto"),
            ("opencode", "--agent build"),
            ("opencode", "--file /etc/passwd"),
            ("opencode", "--thinking false"),
            ("kimi", "--agent-file wide.md"),
            ("kimi", "--add-dir /"),
            ("cursor-agent", "--force"),
            ("agy", "--dangerously-skip-permissions"),
        ] {
            assert_eq!(plan(backend, Tier::ReadOnly, args), Err(ErrorKind::PermissionUnsupported), "{backend} {args}");
        }
    }

    #[test]
    fn yolo_passes_on_all_but_the_session_and_a_second_model() {
        for backend in ["gemini", "opencode", "kimi", "cursor-agent", "agy"] {
            assert!(plan(backend, Tier::Yolo, "--new-flag x --model p/m").unwrap().contains("--new-flag x"));
            assert_eq!(plan(backend, Tier::Yolo, "--model other"), Err(ErrorKind::ModelSelectionConflict));
            assert_eq!(plan(backend, Tier::Yolo, "--model=--yolo"), Err(ErrorKind::Validation));
            assert_eq!(plan(backend, Tier::Yolo, "-p hello"), Err(ErrorKind::Validation));
        }
    }

    crate::model::mangle::survives!(["--a=b -c 'd e'"], words);
}
