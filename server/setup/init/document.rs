//! Writes `.agents/convene.toml`, and changes single settings in it while its comments and layout stay.

use crate::{
    host::Home,
    model::{Env, Error, Result, text},
    roster::project_config::{ProjectFile, SettingsFile},
};
use std::fs;
use toml_edit::{Array, Decor, DocumentMut, Item, TableLike, Value};

/// A new value for one setting.
pub struct Edit {
    /// The key with its table, as in `sandbox.network`.
    pub path: &'static str,
    /// `None` removes the key.
    pub value: Option<Value>,
}

/// The text of a new file with these commands.
pub fn new_text(setup: &[String], check: &[String]) -> String {
    format!(
        "# How Convene prepares and tests a worktree. After a change, run `convene trust`.\n\n\
         # Runs once in each new worktree, as you and with the network.\n\
         setup = {}\n\n\
         # Runs in a sandbox, and passes if every command exits 0.\n\
         check = {}\n",
        commands(setup),
        commands(check)
    )
}

/// One command as a string, and any other number as a list with a line for each.
pub fn commands(commands: &[String]) -> Value {
    if let [only] = commands {
        return only.into();
    }
    let mut list = Array::new();
    for command in commands {
        list.push_formatted(Value::from(command).decorated("\n  ", ""));
        list.set_trailing_comma(true);
        list.set_trailing("\n");
    }
    list.into()
}

/// Returns `source`, which must be valid settings, with the edits made.
pub fn edited(source: &str, edits: Vec<Edit>) -> Result<String> {
    if edits.is_empty() {
        return Ok(source.to_owned());
    }
    let mut document: DocumentMut = text::unix_newlines(source).parse().map_err(Error::internal)?;
    let mut orphaned = document.trailing().as_str().unwrap_or_default().to_owned();
    for Edit { path, value } in edits {
        let (item, key) = match path.split_once('.') {
            Some((table, key)) => (document.entry(table).or_insert(toml_edit::table()), key),
            None => (document.as_item_mut(), path),
        };
        let table = item.as_table_like_mut().ok_or(Error::internal("a table of the settings is none"))?;
        match value {
            Some(value) => set(table, key, value),
            None => orphaned += &remove(table, key),
        }
    }
    document.set_trailing(orphaned);
    let text = document.to_string();
    Ok(if source.contains("\r\n") { text.replace('\n', "\r\n") } else { text })
}

fn set(table: &mut dyn TableLike, key: &str, mut new: Value) {
    let Some(old) = table.get_mut(key).and_then(Item::as_value_mut) else {
        table.insert(key, Item::Value(new));
        return;
    };
    // A list may have comments between its items, so it stays a list, and the items that stay keep theirs.
    if let Some(old_list) = old.as_array().filter(|list| list.to_string().contains('#')) {
        let items: Vec<&Value> = new.as_array().map_or(vec![&new], |list| list.iter().collect());
        let mut list = old_list.clone();
        list.clear();
        for item in items {
            let kept = old_list.iter().find(|known| known.as_str() == item.as_str());
            list.push_formatted(kept.cloned().unwrap_or_else(|| item.clone().decorated("\n  ", "")));
        }
        new = list.into();
    }
    *new.decor_mut() = old.decor().clone();
    *old = new;
}

/// Removes a key, and returns the lines of the comments that were above it and beside it.
fn remove(table: &mut dyn TableLike, key: &str) -> String {
    let above = table.key(key).map(|key| key.leaf_decor().clone()).unwrap_or_default();
    let removed = table.remove(key);
    let beside = removed.as_ref().and_then(Item::as_value).map(Value::decor).and_then(Decor::suffix);
    let texts = [above.prefix(), beside].into_iter().flatten().filter_map(|raw| raw.as_str());
    texts.flat_map(str::lines).filter(|line| line.contains('#')).map(|line| format!("{}\n", line.trim())).collect()
}

/// Checks `text`, makes it the contents of `file`, and trusts it. The user must have been shown all that it sets.
pub fn save_and_trust(file: ProjectFile, text: &str, env: &Env, home: &Home) -> Result<()> {
    let path = file.real_path()?;
    let is_unchanged = file.text().is_ok_and(|stored| stored == text);
    let settings = SettingsFile::parse(file, text, env, home)?;
    if !is_unchanged {
        // The file is the project's, so it gets the usual permissions and not those of Convene's private files.
        let written = fs::create_dir_all(path.parent().unwrap_or(&path)).and_then(|()| fs::write(&path, text));
        written.map_err(|cause| Error::io("write", &path, &cause))?;
    }
    settings.grant(home)
}
