//! Decides which paths of a history an agent may read. A denied file stays denied under every name that it has had.

use super::{History, REFS};
use crate::model::{
    Error, ErrorKind, Result,
    denied::{Access, Denial, DeniedPaths},
    text,
};
use std::{
    collections::{HashMap, HashSet},
    path::{Component, Path, PathBuf},
};

/// How many paths go on one command line.
const PATHS_PER_COMMAND: usize = 200;
/// Lists the renames and copies of a diff. A file that was moved and replaced by a template counts as a copy.
const MOVES: [&str; 7] = ["-z", "--name-status", "-C", "-l0", "--diff-filter=RC", "--no-ext-diff", "--no-textconv"];

/// The rules for one turn. A path in this file is from the top of the checkout, unless it is one that the agent wrote.
pub struct Screen {
    top: PathBuf,
    folder: PathBuf,
    /// Where the turn works, which for a reviewer is not in the checkout.
    cwd: PathBuf,
    denied: DeniedPaths,
}

/// For each path, the paths that it was renamed or copied to or from.
#[derive(Default)]
struct Moves(HashMap<String, Vec<String>>);

impl Screen {
    pub fn new(history: &History, cwd: &Path, mut denials: Vec<Denial>) -> Result<Self> {
        denials.retain(|denial| denial.access == Access::Read);
        let denied = DeniedPaths::new(denials)?;
        Ok(Self { top: history.top.clone(), folder: history.folder.clone(), cwd: cwd.to_owned(), denied })
    }

    /// The path that an agent means by `written`, or else its working folder. `None` is the whole checkout.
    pub fn locate(&self, written: Option<&str>) -> Result<Option<String>> {
        let written = Path::new(written.unwrap_or_default());
        let mut names: Vec<_> = self.folder.iter().map(|name| name.to_string_lossy()).collect();
        for part in written.strip_prefix(&self.cwd).unwrap_or(written).components() {
            match part {
                Component::CurDir => {}
                Component::Normal(name) => names.push(name.to_string_lossy()),
                _ => {
                    let written = text::head(&written.to_string_lossy(), 200);
                    return Err(Error::invalid(format!("{written} is not a path inside the working folder."))
                        .hint("Write it from that folder, without `..`."));
                }
            }
        }
        if names.is_empty() {
            return Ok(None);
        }
        let path = names.join("/");
        if self.denies(&path) { Err(self.refusal(&path)) } else { Ok(Some(path)) }
    }

    /// A path as the agent would write it.
    pub fn shown(&self, path: &str) -> String {
        text::visible(&self.in_folder(path).unwrap_or(Path::new(path)).to_string_lossy())
    }

    pub fn refusal(&self, path: &str) -> Error {
        let message = format!("{} is kept from agents, in every revision and under every name.", self.shown(path));
        Error::new(ErrorKind::Forbidden, text::head(&message, 400))
    }

    /// Whether the path may not be read under this name.
    pub fn denies(&self, path: &str) -> bool {
        is_dotenv(path) || self.has_rule_against(path)
    }

    /// Those of `paths` that a rule denies under this name or under another that the file has had.
    pub async fn withheld<'a>(&self, history: &History, paths: &[&'a str]) -> Result<HashSet<&'a str>> {
        let mut withheld: HashSet<&str> = paths.iter().copied().filter(|path| self.denies(path)).collect();
        if self.denied.is_empty() {
            return Ok(withheld);
        }
        let moves = self.trace(history, paths).await?;
        let mut pending: Vec<&str> = moves.0.keys().map(String::as_str).collect();
        pending.retain(|name| self.has_rule_against(name));
        let mut tainted = HashSet::new();
        while let Some(name) = pending.pop() {
            if tainted.insert(name) {
                pending.extend(moves.of(name));
            }
        }
        withheld.extend(paths.iter().copied().filter(|path| tainted.contains(*path)));
        Ok(withheld)
    }

    /// Follows the files through every rename and copy, the staged ones included, as far as a denied name.
    async fn trace(&self, history: &History, paths: &[&str]) -> Result<Moves> {
        let mut moves = Moves::default();
        if !history.is_for_copy() {
            moves.add(&history.read(&[&["diff-index", "--cached"][..], &MOVES, &["HEAD", "--"]].concat()).await?);
        }
        let mut seen: HashSet<String> = paths.iter().map(|path| (*path).to_owned()).collect();
        let mut names: Vec<String> = seen.iter().cloned().collect();
        loop {
            names.retain(|name| !self.has_rule_against(name));
            if names.is_empty() {
                return Ok(moves);
            }
            for batch in names.chunks(PATHS_PER_COMMAND) {
                let mut args = vec!["log", "--format=", "--no-notes", "--full-history", "--full-diff", "--no-merges"];
                args.extend(MOVES);
                args.extend(REFS);
                args.extend([history.tip(), "--"]);
                args.extend(batch.iter().map(String::as_str));
                moves.add(&history.read(&args).await?);
            }
            let others = names.iter().flat_map(|name| moves.of(name)).map(String::from);
            names = others.filter(|other| seen.insert(other.clone())).collect();
        }
    }

    fn has_rule_against(&self, path: &str) -> bool {
        let is_denied = |whole: PathBuf| self.denied.denial(Access::Read, &whole).is_some();
        is_denied(self.top.join(path)) || self.in_folder(path).is_some_and(|inside| is_denied(self.cwd.join(inside)))
    }

    fn in_folder<'a>(&self, path: &'a str) -> Option<&'a Path> {
        Path::new(path).strip_prefix(&self.folder).ok()
    }
}

impl Moves {
    /// Reads git's listing, in which each move is a status and two paths.
    fn add(&mut self, listing: &str) {
        let fields: Vec<&str> = listing.split('\0').filter(|field| !field.is_empty()).collect();
        for row in fields.chunks_exact(3) {
            self.0.entry(row[1].to_owned()).or_default().push(row[2].to_owned());
            self.0.entry(row[2].to_owned()).or_default().push(row[1].to_owned());
        }
    }

    fn of(&self, path: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.0.get(path).into_iter().flatten().map(String::as_str)
    }
}

/// Whether the file is one such as `.env`. Several CLIs refuse to read those, and history is where one that was
/// committed by mistake lives on.
fn is_dotenv(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or_default().to_lowercase();
    (name.ends_with(".env") || name.contains(".env.")) && !name.ends_with(".env.example")
}
