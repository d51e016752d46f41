//! Keeps secrets, this machine's paths and links to it out of what is published.

use crate::model::{Env, privacy::Secrets};
use regex::{Captures, Regex};
use std::{path::Path, sync::LazyLock};

/// Any absolute path. Most are kept, since a review is full of routes such as `/api/orders`.
static PATH: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(^|[^\w./:-]|\w:)((?:file://|[A-Za-z]:\\|/[^/\s])[^\s"'`)\]>]*[^\s"'`)\]>.,;:])"#).ok()
});
static LOOPBACK_LINK: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?i)https?://(?:(?:[\w-]+\.)*localhost|127(?:\.\d+){3}|0\.0\.0\.0|\[::1\])[^\s"'`)\]>]*"#).ok()
});

/// Where people's own files are, on any machine.
const PRIVATE_FOLDERS: [&str; 6] = ["file://", "/Users/", "/home/", "/root/", "/private/", "/var/folders/"];

pub struct Redactor {
    secrets: Secrets,
    /// The folders that hold the reviewed code, longest first. A path in one is made relative.
    checkouts: Vec<String>,
    /// Other folders of this user. A path in one is left out.
    private: Vec<String>,
}

impl Redactor {
    pub fn new<'a>(env: &Env, checkouts: impl IntoIterator<Item = &'a Path>) -> Self {
        // A folder as short as `/app` is also a common route, and names nobody.
        let is_telling = |folder: &&Path| folder.components().count() > 2;
        let name = |folder: &Path| folder.to_string_lossy().trim_end_matches('/').to_owned();
        let mut checkouts: Vec<String> = checkouts.into_iter().filter(is_telling).map(name).collect();
        checkouts.sort_by_key(|folder| std::cmp::Reverse(folder.len()));
        let private = ["HOME", "CONVENE_HOME", "TMPDIR"].into_iter().filter_map(|variable| env.get(variable));
        Self {
            secrets: Secrets::of(env),
            checkouts,
            private: private.map(Path::new).filter(is_telling).map(name).collect(),
        }
    }

    pub fn redact(&self, text: &str) -> String {
        let (Some(path), Some(loopback_link)) = (&*PATH, &*LOOPBACK_LINK) else { return String::new() };
        // Escapes go first, since one in the middle of a secret would hide it.
        let mut text = self.secrets.redact(&super::escape::printable(text));
        for folder in &self.checkouts {
            for start in [format!("file://{folder}/"), format!("{folder}/")] {
                text = text.replace(&start, "");
            }
        }
        for folder in self.checkouts.iter().chain(&self.private) {
            // A folder's name may hold a space, at which the pattern would stop.
            text = text.replace(folder, "/home/user");
        }
        let text = path.replace_all(&text, |found: &Captures| {
            let is_private = PRIVATE_FOLDERS.iter().any(|folder| found[2].starts_with(folder));
            if is_private || found[2].contains(":\\Users\\") {
                format!("{}[path]", &found[1])
            } else {
                found[0].to_owned()
            }
        });
        loopback_link.replace_all(&text, "[local link]").into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_local_or_secret_is_left_out() {
        let env = Env::from_iter([("HOME", "/srv/Ann Lee"), ("SHOP_TOKEN", "plain-words")]);
        let redactor = Redactor::new(&env, [Path::new("/srv/Ann Lee/shop"), Path::new("/app")]);
        for (text, expected) in [
            ("See /srv/Ann Lee/shop/src/a.js:4.", "See src/a.js:4."),
            ("See file:///srv/Ann Lee/shop/a.js", "See a.js"),
            ("In `/srv/Ann Lee/.ssh/id`, cwd:/Users/bo/x.", "In `[path]`, cwd:[path]."),
            (r"C:\Users\bo\x and /srv/Ann Lee/shop", "[path] and [path]"),
            ("(http://127.0.0.1:4100/s/abc) http://localhost", "([local link]) [local link]"),
            ("It sends plain-\x1b[0mwords", "It sends [secret]"),
        ] {
            assert_eq!(redactor.redact(text), expected);
        }
        let harmless = "GET /app/orders, src/home/a.js, https://a.example/home/b and /etc/passwd";
        assert_eq!(redactor.redact(harmless), harmless);
    }
}
