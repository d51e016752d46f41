//! Keeps opencode out of a repository that has plugins, which it imports in spite of `--pure` and every other switch.

use crate::{
    backends::{Disk, Request, jsonc},
    model::{Error, ErrorKind, Result, Tier},
};
use std::path::{Path, PathBuf};

/// The names through which a repository can bring a plugin in.
pub const SOURCES: [&str; 3] = [".opencode", "opencode.json", "opencode.jsonc"];

/// Refuses a turn below yolo if its folder, or one above it, could bring in a plugin. The home folder's are the user's
/// own.
pub fn check(request: &Request) -> Result<()> {
    if request.tier == Tier::Yolo {
        return Ok(());
    }
    let home = request.real_home();
    let mut folders = request.cwd.ancestors().filter(|folder| Some(*folder) != home.as_deref());
    let Some(source) = folders.find_map(|folder| plugin_source(folder, request.disk)) else { return Ok(()) };
    let source = source.display();
    let tier = request.tier;
    let message = format!("opencode could load a plugin from {source}, and that would run outside the {tier} tier.");
    Err(Error::new(ErrorKind::PermissionUnsupported, message).hint("Use an agent on another backend in this folder."))
}

/// A script or a config in this folder through which opencode could load a plugin.
fn plugin_source(folder: &Path, disk: &dyn Disk) -> Option<PathBuf> {
    let own = folder.join(SOURCES[0]);
    let scripts = ["plugin", "plugins"].into_iter().flat_map(|name| disk.list(&own.join(name)));
    let configs = [folder, &own].into_iter().flat_map(|place| SOURCES[1..].iter().map(|name| place.join(name)));
    scripts.chain(configs.filter(|file| disk.read_end(file).is_some() && may_name_plugin(file, disk))).next()
}

/// A config that Convene cannot read counts as naming a plugin, since opencode may be able to read it.
fn may_name_plugin(file: &Path, disk: &dyn Disk) -> bool {
    let Some(text) = disk.read_settings(file) else { return true };
    // Two parsers can disagree on where a comment ends, so a file that may mention plugins must have no comments.
    let may_mention_plugins = text.contains("plugin") || text.contains("\\u");
    if may_mention_plugins && serde_json::from_str::<serde_json::Value>(&text).is_err() {
        return true;
    }
    let Ok(config) = jsonc::parse(&text, "") else { return true };
    let is_empty = |list: &serde_json::Value| list.is_null() || list.as_array().is_some_and(Vec::is_empty);
    !is_empty(&config["plugin"]) || !is_empty(&config["plugins"])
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
