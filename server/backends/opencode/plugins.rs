//! Keeps opencode out of a repository that has plugins, which it imports in spite of `--pure` and every other switch.

use crate::{
    backends::{Disk, Request, jsonc},
    model::{Error, ErrorKind, Result, Tier},
};
use std::path::{Path, PathBuf};

/// The names through which a repository can bring a plugin in.
pub const SOURCES: [&str; 3] = [".opencode", "opencode.json", "opencode.jsonc"];

pub fn check(request: &Request) -> Result<()> {
    if request.tier == Tier::Yolo {
        return Ok(());
    }
    let home = request.env.path("HOME").and_then(|home| request.disk.resolve(&home));
    let mut folders = request.cwd.ancestors().filter(|folder| Some(*folder) != home.as_deref());
    let Some(source) = folders.find_map(|folder| find(folder, request.disk)) else { return Ok(()) };
    let (source, tier) = (source.display(), request.tier);
    let message = format!("opencode could load a plugin from {source}, and that would run outside the {tier} tier.");
    Err(Error::new(ErrorKind::PermissionUnsupported, message).hint("Use an agent on another backend in this folder."))
}

fn find(folder: &Path, disk: &dyn Disk) -> Option<PathBuf> {
    let own = folder.join(SOURCES[0]);
    let scripts = ["plugin", "plugins"].into_iter().flat_map(|name| disk.list(&own.join(name)));
    let configs = [folder, &own].into_iter().flat_map(|place| SOURCES[1..].iter().map(|name| place.join(name)));
    // What we cannot read, opencode may.
    let is_harmless = |file: &PathBuf| {
        // Two parsers can disagree on where a comment ends, so one that names plugins may have none.
        let is_plain = |text: &String| {
            !text.contains("plugin") && !text.contains("\\u") || serde_json::from_str::<serde_json::Value>(text).is_ok()
        };
        let config = disk.read_settings(file).filter(is_plain).and_then(|text| jsonc::parse(&text, "").ok());
        let is_empty = |list: &serde_json::Value| list.is_null() || list.as_array().is_some_and(Vec::is_empty);
        config.is_some_and(|config| is_empty(&config["plugin"]) && is_empty(&config["plugins"]))
    };
    scripts.chain(configs.filter(|file| disk.read_end(file).is_some() && !is_harmless(file))).next()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{backends::plan::Files, model::Env};

    const DISK: Files = Files(&[
        ("/home/.opencode/plugin/mine.js", ""),
        ("/home/plain/opencode.json", r#"{"plugin": [], "model": "p/m"}"#),
        ("/home/script/.opencode/plugins/a.ts", ""),
        ("/home/listed/opencode.jsonc", r#"{"pl\u0075gin": ["a"]}"#),
        ("/home/nested/.opencode/opencode.json", r#"{"plugins": ["a"]}"#),
        ("/home/broken/opencode.json", "{"),
        ("/home/hidden/opencode.json", "{ // note\r\"plugin\": [\"a\"]\n}"),
    ]);

    #[test]
    fn a_plugin_in_or_above_the_working_folder_is_refused_unless_it_is_the_users() {
        let env = Env::from_iter([("HOME", "/home")]);
        for folder in ["plain", "script/src", "listed", "nested", "broken", "hidden"] {
            let cwd = Path::new("/home").join(folder);
            let at = |tier| check(&Request { tier, cwd: &cwd, disk: &DISK, ..Request::example(&env) }).is_ok();
            assert_eq!([at(Tier::ReadOnly), at(Tier::Yolo)], [folder == "plain", true], "{folder}");
        }
    }
}
