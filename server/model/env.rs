//! A caller's environment. It holds keys, so it has no `Debug` and lives only in memory.

use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    path::PathBuf,
};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<(Word, Word)>", into = "Vec<(Word, Word)>")]
pub struct Env(BTreeMap<OsString, OsString>);

impl Env {
    /// Returns a variable's value, or `None` if it is unset, empty or not Unicode.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.get_os(name)?.to_str()
    }

    pub fn get_os(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub fn path(&self, name: &str) -> Option<PathBuf> {
        self.get_os(name).map(PathBuf::from)
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| ["1", "true", "yes", "on"].contains(&&*value.trim().to_lowercase()))
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.insert(name.into(), value.into());
    }

    pub fn remove(&mut self, name: &str) {
        self.0.remove(OsStr::new(name));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.0.iter()
    }
}

impl<K: Into<OsString>, V: Into<OsString>> FromIterator<(K, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

/// A name or value on the wire: a JSON string where it is Unicode, its raw bytes where not.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Word {
    Text(String),
    Raw(OsString),
}

impl From<Word> for OsString {
    fn from(word: Word) -> Self {
        match word {
            Word::Text(text) => text.into(),
            Word::Raw(raw) => raw,
        }
    }
}

impl From<Vec<(Word, Word)>> for Env {
    fn from(pairs: Vec<(Word, Word)>) -> Self {
        pairs.into_iter().collect()
    }
}

impl From<Env> for Vec<(Word, Word)> {
    fn from(env: Env) -> Self {
        let word = |raw: OsString| raw.into_string().map_or_else(Word::Raw, Word::Text);
        env.0.into_iter().map(|(name, value)| (word(name), word(value))).collect()
    }
}
