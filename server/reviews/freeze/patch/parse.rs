//! Reads a unified diff as `git diff`, `git show`, `git format-patch` or `diff -u` prints it, in colour or not.

use crate::{
    host::git::trees::to_path,
    model::{Error, Result, text},
    reviews::freeze::names,
};
use regex::Regex;
use std::{
    path::{Path, PathBuf},
    sync::LazyLock,
};

const MESSAGE_CHARS: usize = 4000;
const MESSAGES_GIVEN: usize = 100;

static COLOUR: LazyLock<Regex> = LazyLock::new(|| Regex::new("\x1b\\[[0-9;]*[mK]").expect("the pattern is valid"));

pub struct Patch {
    pub files: Vec<FilePatch>,
    /// The text before each run of files, such as a commit's message.
    pub messages: Vec<String>,
}

/// One file's part of a diff.
#[derive(Default)]
pub struct FilePatch {
    /// The file's paths before and after. A side that lacks it is `None`.
    pub old: Option<PathBuf>,
    pub new: Option<PathBuf>,
    /// The modes are given only if they change.
    pub old_mode: Option<String>,
    pub new_mode: Option<String>,
    pub is_copy: bool,
    pub is_binary: bool,
    pub is_from_git: bool,
    pub hunks: Vec<Hunk>,
}

pub struct Hunk {
    pub old_start: usize,
    pub new_start: usize,
    /// The `@@` line, and then the others with their markers.
    pub lines: Vec<String>,
}

pub struct HunkLine<'a> {
    pub marker: char,
    pub text: &'a str,
    pub has_ending: bool,
}

/// An empty text is a diff of no files. Any other text without a file is an error.
pub fn parse(diff: &str) -> Result<Patch> {
    let diff = diff.trim_start_matches('\u{feff}');
    // Only a coloured diff has a line that begins with an escape. In any other, escapes belong to the code.
    let is_coloured = diff.lines().any(|line| line.starts_with('\x1b'));
    let diff = if is_coloured { COLOUR.replace_all(diff, "") } else { diff.into() };
    let lines: Vec<&str> = diff.lines().map(|line| line.trim_end_matches('\r')).collect();
    let mut reader = Reader { lines: &lines, at: 0 };
    let mut patch = Patch { files: Vec::new(), messages: Vec::new() };
    let mut prose: Vec<&str> = Vec::new();
    while let Some(line) = reader.peek(0) {
        if line.starts_with("diff --cc ") || line.starts_with("diff --combined ") {
            return Err(Error::invalid("The combined diff of a merge cannot be reviewed.")
                .hint("Pass the merge to --commit, or make the diff with `git show --first-parent`."));
        }
        if line.starts_with("@@ -") {
            return Err(reader.malformed("a hunk has no file"));
        }
        let Some(file) = reader.file()? else {
            prose.push(line);
            reader.at += 1;
            continue;
        };
        patch.files.push(file);
        let is_message = prose.iter().any(|line| line.starts_with("commit ") || line.starts_with("Subject: "));
        if is_message && patch.messages.len() < MESSAGES_GIVEN {
            patch.messages.push(text::head(prose.join("\n").trim(), MESSAGE_CHARS));
        }
        prose.clear();
    }
    if patch.files.is_empty() && !diff.trim().is_empty() {
        return Err(Error::invalid("The text that was given is not a unified diff.")
            .hint("Pipe in the output of `git diff --no-ext-diff` or `diff -u`. To review a document, use --file."));
    }
    Ok(patch)
}

impl FilePatch {
    pub fn path(&self) -> &Path {
        self.new.as_deref().or(self.old.as_deref()).unwrap_or(Path::new(""))
    }

    pub fn names(&self) -> impl Iterator<Item = &PathBuf> {
        self.old.iter().chain(&self.new)
    }
}

impl Hunk {
    pub fn body(&self) -> Vec<HunkLine<'_>> {
        let mut body: Vec<HunkLine> = Vec::new();
        for line in &self.lines[1..] {
            let mut characters = line.chars();
            match (characters.next(), body.last_mut()) {
                (Some('\\'), Some(last)) => last.has_ending = false,
                (Some('\\') | None, _) => {}
                (Some(marker), _) => body.push(HunkLine { marker, text: characters.as_str(), has_ending: true }),
            }
        }
        body
    }
}

struct Reader<'a> {
    lines: &'a [&'a str],
    at: usize,
}

impl<'a> Reader<'a> {
    fn peek(&self, ahead: usize) -> Option<&'a str> {
        self.lines.get(self.at + ahead).copied()
    }

    /// Takes the next line if it begins so, and gives the rest of it.
    fn take(&mut self, beginning: &str) -> Option<&'a str> {
        let rest = self.peek(0)?.strip_prefix(beginning)?;
        self.at += 1;
        Some(rest)
    }

    fn malformed(&self, fault: &str) -> Error {
        Error::invalid(format!("The diff is malformed at line {}: {fault}.", self.at + 1))
    }

    /// Reads a file's part, if one begins here.
    fn file(&mut self) -> Result<Option<FilePatch>> {
        let mut file = FilePatch::default();
        if let Some(names) = self.take("diff --git ") {
            self.git_header(names, &mut file);
        } else if let Some(names) = self.peek(0).and_then(binary_names) {
            self.at += 1;
            file.is_binary = true;
            [file.old, file.new] = without_prefixes(names.0, names.1);
        }
        let begins = |ahead: usize, beginning: &str| self.peek(ahead).is_some_and(|line| line.starts_with(beginning));
        if !file.is_binary && begins(0, "--- ") && begins(1, "+++ ") && begins(2, "@@ -") {
            let old = self.take("--- ").unwrap_or_default();
            let new = self.take("+++ ").unwrap_or_default();
            if file.names().next().is_none() {
                [file.old, file.new] = without_prefixes(old, new);
            } else if !is_label_of(old, file.old.as_deref()) || !is_label_of(new, file.new.as_deref()) {
                // Otherwise the diff could be skipped as that of a lock file, and still be applied to code.
                return Err(self.malformed("a file's header gives it two names"));
            }
            while let Some(header) = self.peek(0).filter(|line| line.starts_with("@@ -")) {
                file.hunks.push(self.hunk(header)?);
            }
            // Lines past a hunk's stated length would go unreviewed. `-- ` begins the signature of a mail.
            let is_stray = |line: &str| line.starts_with(['+', '-']) && !line.starts_with("--");
            if self.peek(0).is_some_and(is_stray) {
                return Err(self.malformed("a hunk is longer than its header says"));
            }
        } else if !file.is_from_git && !file.is_binary {
            return Ok(None);
        }
        if file.names().next().is_none() {
            return Err(self.malformed("a file has no name"));
        }
        Ok(Some(file))
    }

    fn git_header(&mut self, names: &str, file: &mut FilePatch) {
        file.is_from_git = true;
        if let Some(path) = same_name_twice(names) {
            file.old = Some(path.clone());
            file.new = Some(path);
        }
        loop {
            if let Some(mode) = self.take("new file mode ") {
                file.old = None;
                file.new_mode = Some(mode.to_owned());
            } else if let Some(mode) = self.take("deleted file mode ") {
                file.new = None;
                file.old_mode = Some(mode.to_owned());
            } else if let Some(mode) = self.take("old mode ") {
                file.old_mode = Some(mode.to_owned());
            } else if let Some(mode) = self.take("new mode ") {
                file.new_mode = Some(mode.to_owned());
            } else if let Some(name) = self.take("rename from ") {
                file.old = Some(unquote(name));
            } else if let Some(name) = self.take("copy from ") {
                file.old = Some(unquote(name));
                file.is_copy = true;
            } else if let Some(name) = self.take("rename to ").or_else(|| self.take("copy to ")) {
                file.new = Some(unquote(name));
            } else if self.take("Binary files ").or_else(|| self.take("GIT binary patch")).is_some() {
                file.is_binary = true;
            } else if !["index ", "similarity ", "dissimilarity "].iter().any(|word| self.take(word).is_some()) {
                return;
            }
        }
    }

    /// Reads as many lines as the header states, since a removed line may look like the start of another file.
    fn hunk(&mut self, header: &str) -> Result<Hunk> {
        let range = |word: Option<&str>| -> Option<(usize, usize)> {
            let numbers = word?.get(1..)?;
            let (start, count) = numbers.split_once(',').unwrap_or((numbers, "1"));
            Some((start.parse::<u32>().ok()? as usize, count.parse().ok()?))
        };
        let mut words = header.split(' ').skip(1);
        let (Some((old_start, mut old_left)), Some((new_start, mut new_left))) =
            (range(words.next()), range(words.next()))
        else {
            return Err(self.malformed("a hunk's header has no line numbers"));
        };
        let mut lines = vec![header.to_owned()];
        self.at += 1;
        while old_left > 0 || new_left > 0 || self.peek(0).is_some_and(|line| line.starts_with('\\')) {
            // Editors and mail programs strip the space from an empty line of context.
            let line = self.peek(0).map(|line| if line.is_empty() { " " } else { line }).unwrap_or_default();
            match line.chars().next() {
                Some(' ') if old_left > 0 && new_left > 0 => {
                    old_left -= 1;
                    new_left -= 1;
                }
                Some('-') if old_left > 0 => old_left -= 1,
                Some('+') if new_left > 0 => new_left -= 1,
                Some('\\') => {}
                _ => return Err(self.malformed("a hunk does not have the lines that its header says")),
            }
            lines.push(line.to_owned());
            self.at += 1;
        }
        Ok(Hunk { old_start, new_start, lines })
    }
}

fn binary_names(line: &str) -> Option<(&str, &str)> {
    line.strip_prefix("Binary files ")?.strip_suffix(" differ")?.split_once(" and ")
}

/// The path in a `diff --git` line that names one file twice, whatever its prefixes are. The path may have spaces.
fn same_name_twice(names: &str) -> Option<PathBuf> {
    for (space, _) in names.match_indices(' ').take(100) {
        let old = unquote(&names[..space]);
        let new = unquote(&names[space + 1..]);
        if old == new {
            return Some(new);
        }
        if let Some(path) = below_first_folder(&old).filter(|path| Some(path) == below_first_folder(&new).as_ref()) {
            return Some(path);
        }
    }
    None
}

/// The paths of a `---` and a `+++` line. `x.orig` and `x` are one file, by the second name.
fn without_prefixes(old: &str, new: &str) -> [Option<PathBuf>; 2] {
    let path = |label: &str| {
        let (name, time) = label.split_once('\t').unwrap_or((label, ""));
        // `diff -N` dates a file that is absent to the start of 1970, in local time.
        let is_absent = name == "/dev/null" || time.starts_with("1970-01-01") || time.starts_with("1969-12-31");
        (unquote(name), is_absent)
    };
    let (old, is_added) = path(old);
    let (new, is_deleted) = path(new);
    let name = if new == Path::new("/dev/null") { &old } else { &new };
    let has_prefix = old != new
        && (below_first_folder(&old) == below_first_folder(&new) || name.starts_with("a") || name.starts_with("b"));
    let without_prefix = |path: &PathBuf| match below_first_folder(path) {
        Some(rest) if has_prefix => rest,
        _ => path.clone(),
    };
    let name = without_prefix(name);
    let file_name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    // `patch` may apply the diff to either file, so both names count.
    let is_another_file = !is_deleted && names::is_safe(&old) && !file_name(&old).starts_with(&file_name(&name));
    let old = if is_another_file { without_prefix(&old) } else { name.clone() };
    [if is_added { None } else { Some(old) }, if is_deleted { None } else { Some(name) }]
}

/// Whether the rest of a `---` or a `+++` line names this path, with a prefix or without.
fn is_label_of(label: &str, path: Option<&Path>) -> bool {
    let named = unquote(label.split('\t').next().unwrap_or(label));
    match path {
        Some(path) => named == path || below_first_folder(&named).is_some_and(|rest| rest == path),
        None => named == Path::new("/dev/null"),
    }
}

fn below_first_folder(path: &Path) -> Option<PathBuf> {
    let rest: PathBuf = path.components().skip(1).collect();
    if path.is_absolute() || rest.as_os_str().is_empty() { None } else { Some(rest) }
}

/// Reads a name that git may have quoted, as C does a string.
fn unquote(name: &str) -> PathBuf {
    let Some(quoted) = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else { return name.into() };
    let mut bytes = Vec::new();
    let mut rest = quoted.as_bytes();
    loop {
        let (byte, length) = match *rest {
            [] => return to_path(&bytes),
            [b'\\', high @ b'0'..=b'3', middle @ b'0'..=b'7', low @ b'0'..=b'7', ..] => {
                ((high - b'0') * 64 + (middle - b'0') * 8 + (low - b'0'), 4)
            }
            // These letters stand for the bytes from 7 on.
            [b'\\', letter, ..] => {
                (b"abtnvfr".iter().position(|it| *it == letter).map_or(letter, |at| at as u8 + 7), 2)
            }
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}

#[cfg(test)]
mod tests {
    crate::model::mangle::survives!(
        [
            "diff --git a/a b/a\nold mode 100644\nnew mode 100755\n--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@ f\n-a\n+b\n c\n\\ No newline\n",
            "diff --git \"a/\\303\\251\" b/b\nrename from \"\\303\\251\"\nrename to b\nBinary files a/c and b/c differ\n"
        ],
        |text| super::parse(text).map(|patch| patch
            .files
            .iter()
            .flat_map(|file| &file.hunks)
            .map(|it| it.body().len())
            .max())
    );
}
