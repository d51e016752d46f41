//! Turns the vendors' rules about paths into denials that hold in every checkout of a project.

use super::SettingsFile;
use crate::{
    backends::Disk,
    model::{
        Result,
        denied::{Access, Denial, DeniedPaths},
    },
};
use std::path::{Component, Path, PathBuf};

/// The checkouts and the folder that a turn works in.
#[derive(Clone, Default)]
pub struct Workspace {
    /// The turn's own checkout, and then those that it is a worktree of. Their untracked settings are in no worktree,
    /// and their files are as denied as its own. Outside git, this is just the working folder.
    pub checkouts: Vec<PathBuf>,
    /// The working folder, from the top of a checkout.
    pub subfolder: PathBuf,
    pub is_repository: bool,
    pub home: Option<PathBuf>,
}

impl Workspace {
    /// Each folder that may have settings, from the top down: its path within a checkout, and its whole path.
    pub(super) fn folders(&self) -> Vec<(PathBuf, PathBuf)> {
        let mut folders = Vec::new();
        for folder in self.subfolder.ancestors().collect::<Vec<_>>().into_iter().rev() {
            for checkout in &self.checkouts {
                let place = join(checkout, folder);
                // The settings in the home folder are the user's, which each CLI loads by itself.
                if Some(&place) != self.home.as_ref() {
                    folders.push((folder.to_owned(), place));
                }
            }
        }
        folders
    }

    /// A path within a checkout, as it is in each of them.
    pub(super) fn everywhere(&self, inside: &Path) -> Vec<PathBuf> {
        self.checkouts.iter().map(|checkout| join(checkout, inside)).collect()
    }
}

/// A rule about a path, in a form that is the same for every vendor.
pub(super) struct PathRule {
    pub effect: Effect,
    pub access: Access,
    pub anchor: Anchor,
    pub glob: String,
    /// The rule as the file spells it.
    pub written: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Deny,
    Ask,
    /// Takes back part of the rules before it in the same file.
    Except,
}

/// What a rule's glob starts from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Anchor {
    SettingsFolder,
    Checkout,
    Home,
    Root,
}

/// Turns the files' rules into denials, leaving out repeats and rules that would deny a whole checkout.
pub(super) fn denials(
    files: &[SettingsFile],
    workspace: &Workspace,
    disk: &dyn Disk,
    warnings: &mut Vec<String>,
) -> Result<Vec<Denial>> {
    let mut denials: Vec<Denial> = Vec::new();
    for denial in files.iter().flat_map(|file| denials_in(file, workspace, disk)) {
        // A rule such as `Read(**)` takes a tool away from one CLI. Handed on, it would leave no agent able to work.
        let covered = checkouts_covered(&denial, workspace)?;
        if covered > 0 && covered < workspace.checkouts.len() {
            warnings
                .push(format!("{denial} covers a whole checkout of the project, so other vendors are not given it."));
        }
        let is_repeat = |other: &Denial| {
            *other == Denial { rule: other.rule.clone(), source: other.source.clone(), ..denial.clone() }
        };
        if covered == 0 && !denials.iter().any(is_repeat) {
            denials.push(denial);
        }
    }
    Ok(denials)
}

fn denials_in(file: &SettingsFile, workspace: &Workspace, disk: &dyn Disk) -> Vec<Denial> {
    let mut denials: Vec<Denial> = Vec::new();
    for rule in (file.format.path_rules)(&file.value) {
        for (base, pattern) in places(&rule, file, workspace, disk) {
            if rule.effect == Effect::Except {
                for earlier in denials.iter_mut().filter(|it| it.base == base && it.access == rule.access) {
                    earlier.except.push(pattern.clone());
                }
                continue;
            }
            denials.push(Denial {
                access: rule.access,
                base,
                pattern,
                except: Vec::new(),
                asks: rule.effect == Effect::Ask,
                rule: rule.written.clone(),
                source: file.path.clone(),
            });
        }
    }
    denials
}

/// Each folder that a rule applies from, with the rule's pattern from there.
fn places(rule: &PathRule, file: &SettingsFile, workspace: &Workspace, disk: &dyn Disk) -> Vec<(PathBuf, String)> {
    let mut glob = rule.glob.trim_end_matches("/**").trim_matches('/');
    let mut bases = match rule.anchor {
        Anchor::SettingsFolder => workspace.everywhere(&file.folder),
        Anchor::Checkout => workspace.checkouts.clone(),
        Anchor::Home => workspace.home.iter().cloned().collect(),
        Anchor::Root => vec![PathBuf::from("/")],
    };
    loop {
        let (first, rest) = glob.split_once('/').unwrap_or((glob, ""));
        match first {
            "." => {}
            ".." => {
                for base in &mut bases {
                    base.pop();
                }
            }
            _ => break,
        }
        glob = rest;
    }
    if matches!(rule.anchor, Anchor::Home | Anchor::Root) {
        let (literal, rest) = split_literal(glob);
        bases = bases.iter().flat_map(|base| spellings(&join(base, Path::new(literal)), workspace, disk)).collect();
        glob = rest;
    }
    let patterns = readings(glob);
    bases.iter().flat_map(|base| patterns.iter().map(|pattern| (base.clone(), pattern.clone()))).collect()
}

/// The ways to reach an absolute path: as written, through its links, and in the project's other checkouts.
fn spellings(path: &Path, workspace: &Workspace, disk: &dyn Disk) -> Vec<PathBuf> {
    let real = disk.resolve(path).unwrap_or(path.to_owned());
    let inside = workspace.checkouts.iter().find_map(|checkout| real.strip_prefix(checkout).ok());
    let mut paths = inside.map_or_else(|| vec![real.clone()], |inside| workspace.everywhere(inside));
    if !paths.iter().any(|known| known == path) {
        paths.push(path.to_owned());
    }
    paths
}

/// The patterns that a glob may mean. Brackets may be a glob's or part of a name, as in `app/[id]`, so both are tried.
pub(super) fn readings(glob: &str) -> Vec<String> {
    let as_name = glob.replace(['[', ']', '{', '}', '\\'], "?");
    if as_name != glob && globset::Glob::new(glob).is_ok() { vec![glob.to_owned(), as_name] } else { vec![as_name] }
}

/// Splits a glob into the folders at its start that have no wildcard, and the rest.
pub fn split_literal(glob: &str) -> (&str, &str) {
    match glob.find(['*', '?', '[', '{', '\\']) {
        None => (glob, ""),
        Some(wildcard) => glob[..wildcard].rfind('/').map_or(("", glob), |slash| (&glob[..slash], &glob[slash + 1..])),
    }
}

/// Counts the checkouts in which the rule denies a file of any name.
fn checkouts_covered(denial: &Denial, workspace: &Workspace) -> Result<usize> {
    let alone = DeniedPaths::new(vec![denial.clone()])?;
    let is_covered = |checkout: &&PathBuf| alone.denial(Access::Write, &checkout.join("\u{1}")).is_some();
    let covered = workspace.checkouts.iter().filter(is_covered).count();
    // A rule that starts from one checkout has a twin for each of the others.
    Ok(if covered > 0 && workspace.checkouts.contains(&denial.base) { workspace.checkouts.len() } else { covered })
}

/// Joins two paths. `Path::join` would leave a trailing slash after an empty path, and keep the dot of `./name`.
pub(super) fn join(base: &Path, rest: &Path) -> PathBuf {
    base.components().chain(rest.components()).filter(|part| *part != Component::CurDir).collect()
}
