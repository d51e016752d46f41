//! Makes and undoes the edits that put a CLI on the bridge. What was done is recorded, with what it replaced.

mod document;
mod records;

use crate::{
    backends::hosts::{
        self, Front,
        install::{Change, Edit},
    },
    host::{Home, files, platform},
    model::{Env, Error, ErrorKind, Result, mail::Host, text},
};
use document::Document;
use records::{Done, Record, Records};
use serde::Serialize;
use serde_json::{Value, json};
use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

const FILE_LIMIT: usize = 64 << 20;
const BOM: char = '\u{feff}';

/// Every file as it would be. Nothing has been written.
pub struct Plan {
    home: Home,
    record_file: PathBuf,
    record: Record,
    /// What installs for the CLI's other logins did.
    others: Vec<Done>,
    drafts: BTreeMap<PathBuf, Draft>,
}

#[derive(Serialize)]
pub struct FileChanges {
    pub file: PathBuf,
    pub changes: Vec<String>,
}

struct Draft {
    was: Option<String>,
    text: Option<String>,
    changes: Vec<String>,
}

impl Plan {
    /// Without a `server`, it keeps the name of the last install.
    pub fn install(host: Host, server: Option<&str>, harmless: &[&str], home: &Home, env: &Env) -> Result<Self> {
        let (mut plan, recorded) = Self::read(host, home, env)?;
        let Record { server: last, done: mut earlier } = recorded.unwrap_or_default();
        plan.record.server = server.map(String::from).or(last);
        let edits = edits(host, plan.server(), harmless, home, env)?;
        let outdated: Vec<Done> = earlier.extract_if(.., |done| !edits.iter().any(|edit| done.is_for(edit))).collect();
        outdated.iter().rev().try_for_each(|done| plan.undo(done))?;
        for edit in edits {
            let done = match earlier.iter().find(|done| done.is_for(&edit)) {
                Some(earlier) => plan.renew(earlier.clone(), edit)?,
                None => match records::shared(&plan.others, &edit).cloned() {
                    // Whichever login is uninstalled last has to restore what was there before the first.
                    Some(first) => plan.renew(first, edit)?,
                    None => plan.make(edit)?,
                },
            };
            plan.record.done.push(done);
        }
        // All of it can only have come from an install whose record is lost.
        if plan.record.done.iter().all(|done| done.was_there) {
            plan.record.done.iter_mut().for_each(|done| done.was_there = false);
        }
        Ok(plan)
    }

    /// With no record at all, it takes out what a plain install puts in.
    pub fn uninstall(host: Host, harmless: &[&str], home: &Home, env: &Env) -> Result<Self> {
        let (mut plan, recorded) = Self::read(host, home, env)?;
        let done = match recorded {
            Some(record) => record.done,
            None => {
                let assumed =
                    |edit| Done { edit, was_there: false, replaced: None, keys_found: usize::MAX, file_found: true };
                edits(host, hosts::SERVER, harmless, home, env)?.into_iter().map(assumed).collect()
            }
        };
        done.iter().rev().try_for_each(|done| plan.undo(done)).map(|()| plan)
    }

    /// The name that the MCP server has once this is applied.
    pub fn server(&self) -> &str {
        self.record.server.as_deref().unwrap_or(hosts::SERVER)
    }

    pub fn changes(&self) -> Vec<FileChanges> {
        self.changed().map(|(file, draft)| FileChanges { file: file.clone(), changes: draft.changes.clone() }).collect()
    }

    /// The record is filled first and emptied last, so that a failure in between can be undone or repeated.
    pub fn apply(&self) -> Result<()> {
        let save = || self.home.create().and(files::write_private(&self.record_file, &json!(self.record).to_string()));
        if !self.record.done.is_empty() {
            save()?;
        }
        self.changed().try_for_each(|(file, draft)| write(file, draft.text.as_deref()))?;
        if self.record.done.is_empty() && self.record_file.exists() { save() } else { Ok(()) }
    }

    fn changed(&self) -> impl Iterator<Item = (&PathBuf, &Draft)> {
        self.drafts.iter().filter(|(_, draft)| draft.text != draft.was)
    }

    /// An empty plan for the settings folder that `env` selects, and the record of the last install there.
    fn read(host: Host, home: &Home, env: &Env) -> Result<(Self, Option<Record>)> {
        let edits = edits(host, hosts::SERVER, &[], home, env)?;
        let folder = edits.first().and_then(|edit| edit.file.parent());
        let folder = folder.ok_or(Error::internal("an install has no settings folder"))?;
        let Records { file: record_file, own, others } = Records::read(host, folder, home)?;
        Ok((Self { home: home.clone(), record_file, record: Record::default(), others, drafts: BTreeMap::new() }, own))
    }

    /// Brings an earlier edit up to date. What the user has changed since stays, and so does what there is to restore.
    fn renew(&mut self, earlier: Done, mut edit: Edit) -> Result<Done> {
        let (draft, wanted) = (self.draft(&edit.file)?, edit.clone());
        match (&earlier.edit.change, &mut edit.change) {
            (Change::Write(ours), _) if draft.text.as_ref().is_some_and(|text| text != ours) => return Ok(earlier),
            (Change::Set(_, old), Change::Set(keys, new)) => {
                draft.edit(&wanted.file, |document| {
                    if let Some(found) = document.get(keys) {
                        *new = merged(found, old, new);
                    }
                    Ok(String::new())
                })?;
            }
            _ => {}
        }
        self.make(edit).map(|_| Done { edit: wanted, ..earlier })
    }

    fn make(&mut self, edit: Edit) -> Result<Done> {
        let draft = self.draft(&edit.file)?;
        let (mut replaced, mut keys_found, before) = (None, 0, draft.text.clone());
        let file_found = before.is_some();
        match &edit.change {
            Change::Write(text) => {
                let was = draft.text.replace(text.clone());
                draft.changes.push(if file_found { "replace this file" } else { "create this file" }.into());
                replaced = was.filter(|was| was != text).map(Value::from);
            }
            Change::Set(keys, value) | Change::Append(keys, value) => draft.edit(&edit.file, |document| {
                keys_found = (1..=keys.len()).take_while(|count| document.get(&keys[..*count]).is_some()).count();
                if matches!(edit.change, Change::Append(..)) {
                    return document
                        .set_item(keys, value, true)
                        .map(|()| format!("add to {}: {value}", keys.join(".")));
                }
                if document.get(keys).is_some_and(|was| includes(&was, value)) {
                    return Ok(String::new());
                }
                replaced = document.get(keys);
                let verb = if replaced.is_some() { "replace" } else { "set" };
                document.set(keys, Some(value)).map(|()| format!("{verb} {}: {value}", keys.join(".")))
            })?,
        }
        Ok(Done { was_there: draft.text == before, edit, replaced, keys_found, file_found })
    }

    fn undo(&mut self, Done { edit, was_there, replaced, keys_found, file_found }: &Done) -> Result<()> {
        if records::shared(&self.others, edit).is_some() {
            return Ok(());
        }
        let draft = self.draft(&edit.file)?;
        match &edit.change {
            _ if *was_there => {}
            // One that the user has changed is theirs.
            Change::Write(text) if draft.text.as_ref() != Some(text) => {}
            Change::Write(_) => {
                draft.text = replaced.as_ref().and_then(Value::as_str).map(String::from);
                draft.changes.push(if draft.text.is_some() { "restore this file" } else { "remove this file" }.into());
            }
            _ if draft.text.is_none() => {}
            Change::Set(keys, value) | Change::Append(keys, value) => {
                draft.edit(&edit.file, |document| {
                    let said = match (&edit.change, replaced) {
                        (Change::Append(..), _) => document
                            .set_item(keys, value, false)
                            .map(|()| format!("remove from {}: {value}", keys.join("."))),
                        (_, Some(was)) => document.set(keys, Some(was)).map(|()| format!("restore {}", keys.join("."))),
                        (_, None) => document.set(keys, None).map(|()| format!("remove {}", keys.join("."))),
                    };
                    for made in (1..=keys.len()).rev().filter(|count| count > keys_found).map(|count| &keys[..count]) {
                        if document.get(made).is_some_and(|left| left == json!({}) || left == json!([])) {
                            document.set(made, None)?;
                        }
                    }
                    said
                })?;
                draft.text.take_if(|text| !file_found && text.chars().all(|c| c.is_whitespace() || "{}".contains(c)));
            }
        }
        Ok(())
    }

    fn draft(&mut self, file: &Path) -> Result<&mut Draft> {
        let was = if self.drafts.contains_key(file) { None } else { read(file)? };
        Ok(self.drafts.entry(file.to_owned()).or_insert_with(|| Draft { text: was.clone(), was, changes: Vec::new() }))
    }
}

impl Done {
    /// Whether `edit` is this one, or takes its place.
    fn is_for(&self, edit: &Edit) -> bool {
        self.edit.file == edit.file
            && match (&self.edit.change, &edit.change) {
                (Change::Write(_), Change::Write(_)) => true,
                (Change::Set(old, _), Change::Set(new, _)) => old == new,
                (old, new) => old == new,
            }
    }
}

impl Draft {
    /// `change` says what it did. The file keeps its byte order mark and its line ends.
    fn edit(&mut self, file: &Path, change: impl FnOnce(&mut Document) -> Result<String, String>) -> Result<()> {
        let before = self.text.clone().unwrap_or_default();
        let plain = text::unix_newlines(before.trim_start_matches(BOM));
        let mut document = Document::parse(&plain, file.extension().is_some_and(|it| it == "toml"))
            .map_err(|cause| unusable(file, cause))?;
        let meant = document.get(&[]);
        let said = change(&mut document).map_err(|cause| unusable(file, cause))?;
        if document.get(&[]) != meant {
            let line_end = if before.contains("\r\n") { "\r\n" } else { "\n" };
            let mark: String = before.starts_with(BOM).then_some(BOM).into_iter().collect();
            self.text = Some(mark + &document.text().replace('\n', line_end));
            self.changes.push(said);
        }
        Ok(())
    }
}

fn edits(host: Host, server: &str, harmless: &[&str], home: &Home, env: &Env) -> Result<Vec<Edit>> {
    let own = std::env::current_exe().and_then(fs::canonicalize).map_err(Error::internal)?;
    // A package manager's link outlasts an upgrade, and the file behind it does not.
    let linked =
        platform::find_program("convene", env).filter(|link| link.canonicalize().is_ok_and(|file| file == own));
    let front =
        Front { program: linked.unwrap_or(own), home: env.get_os("CONVENE_HOME").map(|_| home.path().to_owned()) };
    if [&front.program].into_iter().chain(&front.home).any(|path| path.to_str().is_none()) {
        return Err(Error::invalid(
            "The path of Convene or of its state folder is not Unicode, so no settings file can name it.",
        ));
    }
    hosts::install::edits(host, server, &front, harmless, env, Path::exists)
}

/// The user, or the CLI itself, may have added settings to our entry.
fn includes(whole: &Value, part: &Value) -> bool {
    part.as_object().map_or(whole == part, |fields| fields.iter().all(|(key, value)| includes(&whole[key], value)))
}

/// What was `found`, with each part that differs between our `old` value and our `new` one brought up to date.
fn merged(found: Value, old: &Value, new: &Value) -> Value {
    match (found, new.as_object()) {
        (Value::Object(mut found), Some(fields)) => {
            found.retain(|key, value| fields.contains_key(key) || old[key] != *value);
            for (key, value) in fields {
                let part = found.get(key).map_or(value.clone(), |part| merged(part.clone(), &old[key], value));
                found.insert(key.clone(), part);
            }
            found.into()
        }
        (found, _) if old == new => found,
        _ => new.clone(),
    }
}

fn read(file: &Path) -> Result<Option<String>> {
    let decode = |bytes| {
        String::from_utf8(bytes)
            .ok()
            .filter(|text| !text.contains('\0'))
            .ok_or_else(|| unusable(file, "it is not UTF-8 text"))
    };
    file.exists().then(|| files::read(file, FILE_LIMIT).and_then(decode)).transpose()
}

/// Through any link, and with the permissions that the file had. `None` removes it.
fn write(file: &Path, text: Option<&str>) -> Result<()> {
    let Some(text) = text else {
        fs::remove_file(file).map_err(|cause| Error::io("remove", file, &cause))?;
        let ours =
            file.ancestors().skip(1).take_while(|folder| folder.iter().rev().take(3).any(|name| name == hosts::SERVER));
        ours.take(3).for_each(|folder| drop(fs::remove_dir(folder)));
        return Ok(());
    };
    let real = file.canonicalize().unwrap_or(file.to_owned());
    let permissions = fs::metadata(&real).map(|meta| meta.permissions()).ok();
    files::write_private(&real, text)?;
    permissions.map_or(Ok(()), |it| fs::set_permissions(&real, it)).map_err(|cause| Error::io("write", file, &cause))
}

fn unusable(file: &Path, cause: impl std::fmt::Display) -> Error {
    let message = format!("{}: {}", file.display(), text::head(cause.to_string().trim_end(), 400));
    Error::new(ErrorKind::ConfigInvalid, message).hint("Nothing was changed. Mend that file, and run this again.")
}
