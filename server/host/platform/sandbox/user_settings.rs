//! Gives the sandbox the user's settings that choose a registry or a tool's version, without their credentials.

use super::{
    Place,
    layout::{Layout, Mount},
    place,
};
use crate::{
    host::files,
    model::{Env, Result},
};
use regex::Regex;
use std::{path::Path, sync::LazyLock};
use toml::{Table, Value};

const SIZE_LIMIT: usize = 1 << 20;

struct SettingsFile {
    place: Place,
    redact: fn(&str) -> String,
}

const FILES: [SettingsFile; 3] = [
    SettingsFile { place: place("CARGO_HOME", ".cargo", "config.toml"), redact: cargo_settings },
    SettingsFile { place: place("", ".npmrc", ""), redact: npm_registries },
    SettingsFile { place: place("XDG_CONFIG_HOME", ".config", "mise/config.toml"), redact: mise_tools },
];

pub fn redact(layout: &mut Layout, env: &Env) -> Result<()> {
    for file in FILES {
        if let Some(path) = layout.admit(&file.place.locate(env, &layout.home))
            && let Some(text) = read(&path)
        {
            layout.redact(&path, &(file.redact)(&text), true)?;
        }
    }
    Ok(())
}

/// Replaces the settings of the npm that is installed in `prefix`, if they would be seen.
pub fn redact_global_npmrc(layout: &mut Layout, prefix: &Path) -> Result<()> {
    if let Ok(path) = prefix.join("etc/npmrc").canonicalize()
        && layout.rule(&path) == Some(&Mount::ReadOnly)
        && let Some(text) = read(&path)
    {
        layout.redact(&path, &npm_registries(&text), may_hold_secret(&text))?;
    }
    Ok(())
}

pub fn read(path: &Path) -> Option<String> {
    let bytes = if path.is_file() { files::read(path, SIZE_LIMIT).ok()? } else { return None };
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// Whether a text has a web address with a login or a query in it, or a word that goes with a credential.
pub fn may_hold_secret(text: &str) -> bool {
    static SIGNS: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?i)https?://\S*[@?]|:[^/\s]+@|token|passw|secret|extraheader|api.?key").ok());
    SIGNS.as_ref().is_none_or(|signs| signs.is_match(text))
}

fn cargo_settings(text: &str) -> String {
    let mut settings = tables(text, &["alias", "build", "net", "profile", "registries", "source", "target"]);
    if let Some(Value::Table(build)) = settings.get_mut("build") {
        // These lead out of the worktree, to a folder or a server that the sandbox does not have.
        build.retain(|key, _| !["target-dir", "build-dir", "rustc-wrapper"].contains(&key));
    }
    settings.to_string()
}

fn mise_tools(text: &str) -> String {
    tables(text, &["tools"]).to_string()
}

/// The named tables of a TOML file, without any value that may be a secret.
fn tables(text: &str, names: &[&str]) -> Table {
    let mut table: Table = text.parse().unwrap_or_default();
    table.retain(|name, _| names.contains(&name));
    remove_secrets(&mut table);
    table
}

fn remove_secrets(table: &mut Table) {
    table.retain(|key, value| match value {
        Value::Table(inner) => {
            remove_secrets(inner);
            true
        }
        _ => !key.starts_with("credential") && !may_hold_secret(&format!("{key} {value}")),
    });
}

fn npm_registries(text: &str) -> String {
    let mut kept = String::new();
    for line in text.lines() {
        let Some((key, value)) = line.split_once('=') else { continue };
        let key = key.trim();
        if (key == "registry" || (key.starts_with('@') && key.ends_with(":registry"))) && !may_hold_secret(value) {
            kept.push_str(&format!("{line}\n"));
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn registries_are_kept_and_their_credentials_are_not() {
        let npm = "registry=https://a.invalid/\n//a.invalid/:_authToken=x\n@b:registry=https://me:x@b.invalid/\n\
                   @c:registry=https://c.invalid/\n";
        assert_eq!(npm_registries(npm), "registry=https://a.invalid/\n@c:registry=https://c.invalid/\n");

        let cargo = "[registries.a]\nindex = 'sparse+https://a.invalid/'\ntoken = 'x'\n[env]\nKEY = 'x'\n\
                     [registry]\ntoken = 'x'\n[build]\njobs = 2\ntarget-dir = '/shared'\n";
        let expected: Table = "registries.a.index = 'sparse+https://a.invalid/'\nbuild.jobs = 2".parse().unwrap();
        assert_eq!(cargo_settings(cargo).parse::<Table>().unwrap(), expected);
    }
}
