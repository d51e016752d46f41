//! Tests of freezing, with real git in temporary folders.

mod omissions;
mod patches;
mod snapshots;
mod targets;

use super::{Frozen, Snapshot, freeze};
use crate::{
    host::platform,
    model::{Error, Result},
    reviews::{
        change::{Selection, Target},
        diff::LineKind,
    },
    testing::{Server, World},
};
use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

const DENY_VAULT: &str = r#"{"permissions": {"deny": ["Read(./vault/**)"]}}"#;

/// A folder of a running world, with shorthands for working in it.
#[derive(Clone)]
struct Checkout<'a> {
    world: &'a World,
    server: &'a Server,
    top: PathBuf,
}

/// Runs a test in a repository whose branch `main` has a README and these files.
fn with_repository(files: &[(&str, &str)], test: impl AsyncFnOnce(Checkout)) {
    let world = World::new();
    world.run(async |server| {
        let checkout = Checkout { world: &world, server, top: world.project.clone() };
        checkout.write_all(files);
        world.init_repository(&world.project);
        Box::pin(test(checkout)).await;
    });
}

impl Checkout<'_> {
    /// Another folder, beside the project.
    fn beside(&self, name: &str) -> Self {
        let top = self.world.path(name);
        fs::create_dir_all(&top).unwrap();
        Self { top, ..self.clone() }
    }

    fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.top.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    fn write_all(&self, files: &[(&str, &str)]) {
        for (path, contents) in files {
            self.write(path, contents);
        }
    }

    fn link(&self, path: &str, target: &str) {
        let path = self.top.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        platform::make_link(Path::new(target), &path).unwrap();
    }

    /// Runs git. The command is split at its spaces.
    fn git(&self, command: &str) -> String {
        self.world.git(&self.top, &Vec::from_iter(command.split(' ')))
    }

    fn commit(&self, message: &str, files: &[(&str, &str)]) {
        self.write_all(files);
        self.git("add --all");
        self.git(&format!("commit --quiet --allow-empty --message={message}"));
    }

    fn select(&self, target: Target) -> Selection {
        Selection { cwd: self.top.clone(), target, ..Selection::default() }
    }

    async fn try_freeze(&self, selection: &Selection) -> Result<Frozen> {
        Box::pin(freeze(&self.server.runs, selection, None, &self.world.env)).await
    }

    async fn freeze(&self, target: Target) -> Frozen {
        self.try_freeze(&self.select(target)).await.unwrap()
    }

    /// The error's message and hints.
    async fn refusal(&self, target: Target) -> String {
        whole(self.try_freeze(&self.select(target)).await.err().unwrap())
    }

    async fn try_snapshot(&self, frozen: &Frozen) -> Result<Snapshot> {
        let selection = self.select(Target::Patch);
        Box::pin(Snapshot::open(&self.world.home, &selection, &frozen.change, &self.world.env)).await
    }

    async fn snapshot(&self, frozen: &Frozen) -> Snapshot {
        self.try_snapshot(frozen).await.unwrap()
    }
}

fn whole(error: Error) -> String {
    format!("{} {}", error.message, error.hints.join(" "))
}

/// Each file as `kind path`, and then its omission if it has one.
fn listing(frozen: &Frozen) -> Vec<String> {
    let mut lines = Vec::new();
    for file in &frozen.change.files {
        let omission = file.omission.map(|omission| format!(" {omission:?}")).unwrap_or_default();
        lines.push(format!("{} {}{omission}", file.kind, file.path));
    }
    lines
}

/// A file's added and removed lines with their numbers, and its notes.
fn edits(frozen: &Frozen, path: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for line in &frozen.material.diff_of(path).unwrap().lines {
        match line.kind {
            LineKind::Added => lines.push(format!("+{} {}", line.new.unwrap(), line.text)),
            LineKind::Removed => lines.push(format!("-{} {}", line.old.unwrap(), line.text)),
            LineKind::Heading if !line.text.starts_with("@@") => lines.push(line.text.clone()),
            _ => {}
        }
    }
    lines
}

/// Every file below a folder, with its contents. A link is `-> target`.
fn contents(folder: &Path) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for entry in ignore::WalkBuilder::new(folder).standard_filters(false).build() {
        let path = entry.unwrap().into_path();
        let name = path.strip_prefix(folder).unwrap().display().to_string();
        if let Ok(target) = fs::read_link(&path) {
            files.insert(name, format!("-> {}", target.display()));
        } else if path.is_file() {
            files.insert(name, String::from_utf8_lossy(&fs::read(&path).unwrap()).into_owned());
        }
    }
    files
}

fn names(folder: &Path) -> Vec<String> {
    contents(folder).into_keys().collect()
}
