//! The paths that a project's settings keep from agents, in one form for every vendor.
//!
//! Whatever hands a project's files to an agent asks [`DeniedPaths`] first. `runtime::project` loads it.

use super::{
    Error, ErrorKind, Result, text,
    worktree::{ChangedFile, Changes, readable},
};
use globset::{Glob, GlobBuilder, GlobSet};
use serde::{Deserialize, Serialize};
use std::{
    fmt,
    path::{Path, PathBuf},
};

/// A project's deny rules, compiled. They compare names only, and ignore case as macOS does, so the caller must follow
/// links.
#[derive(Clone, Default)]
pub struct DeniedPaths {
    denials: Vec<Denial>,
    /// [`GLOBS_PER_PATTERN`] for each denial, in order.
    globs: GlobSet,
    /// The paths that each denial does not cover, in the order of `denials`.
    exceptions: Vec<GlobSet>,
}

/// One rule, as it applies to one checkout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Denial {
    pub access: Access,
    /// The absolute path that `pattern` and `except` are relative to. It is taken literally, not as a glob.
    pub base: PathBuf,
    /// A glob, or the empty string for `base` itself. A folder that it matches is denied with all of its contents.
    pub pattern: String,
    pub except: Vec<String>,
    /// Whether the rule lets a person allow the access. Where nobody can be asked, that is a denial.
    pub asks: bool,
    /// The rule as it was written, and the file that holds it.
    pub rule: String,
    pub source: PathBuf,
}

/// What is denied. A file that may not be read may not be written either.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
}

/// One glob matches the path itself, and one what is below it.
const GLOBS_PER_PATTERN: usize = 2;

impl DeniedPaths {
    pub fn new(denials: Vec<Denial>) -> Result<Self> {
        let mut globs = Vec::new();
        let mut exceptions = Vec::new();
        for denial in &denials {
            globs.extend(denial.globs(&denial.pattern)?);
            let excepted = denial.except.iter().map(|pattern| denial.globs(pattern)).collect::<Result<Vec<_>>>()?;
            exceptions.push(glob_set(excepted.into_iter().flatten().collect())?);
        }
        Ok(Self { denials, globs: glob_set(globs)?, exceptions })
    }

    pub fn denials(&self) -> &[Denial] {
        &self.denials
    }

    pub fn is_empty(&self) -> bool {
        self.denials.is_empty()
    }

    pub fn denies_reading(&self) -> bool {
        self.denials.iter().any(|denial| denial.access == Access::Read)
    }

    /// The rule that forbids this access to an absolute path, if there is one. A denial outranks a rule to ask.
    pub fn denial(&self, access: Access, path: &Path) -> Option<&Denial> {
        if self.is_empty() {
            return None;
        }
        let path = path.to_string_lossy().to_lowercase();
        let matched = self.globs.matches(&path).into_iter().map(|glob| glob / GLOBS_PER_PATTERN);
        let in_force = matched.filter(|index| !self.exceptions[*index].is_match(&path));
        in_force
            .map(|index| &self.denials[index])
            .filter(|denial| denial.access <= access)
            .min_by_key(|denial| denial.asks)
    }

    /// Takes the files that may not be read out of a diff. `root` is the top of the checkout that the changes are in.
    pub fn screen(&self, root: &Path, changes: &Changes) -> String {
        let names = |file: &ChangedFile| [Some(file.path.clone()), file.renamed_from.clone()].into_iter().flatten();
        let is_denied =
            |file: &ChangedFile| names(file).any(|name| self.denial(Access::Read, &root.join(name)).is_some());
        let denied: Vec<&ChangedFile> = changes.files.iter().filter(|file| is_denied(file)).collect();
        let mut parts = readable(&changes.patch);
        for part in &mut parts {
            let header = part.lines().next().unwrap_or_default();
            // Git quotes a name with unusual characters, so a quoted header is assumed to match any such denied file.
            let is_about = |file: &&ChangedFile| {
                header.ends_with(&format!(" b/{}", file.path)) || header.ends_with('"') && may_be_quoted(&file.path)
            };
            if denied.iter().any(is_about) {
                *part = format!("{header}\n(Left out: the project's settings deny reading this file.)");
            }
        }
        parts.join("\n")
    }
}

impl Denial {
    /// A rule against reading that Convene derives, and that no settings file spells out.
    pub fn of_reading(base: PathBuf, pattern: &str) -> Self {
        let pattern = pattern.to_owned();
        let rule = pattern.clone();
        Self { access: Access::Read, source: base.clone(), base, pattern, except: Vec::new(), asks: false, rule }
    }

    pub fn refusal(&self, path: &Path) -> Error {
        let verb = if self.access == Access::Read { "reading" } else { "changing" };
        Error::new(ErrorKind::Forbidden, format!("The project denies {verb} {}, by {self}.", path.display()))
    }

    fn globs(&self, pattern: &str) -> Result<[Glob; GLOBS_PER_PATTERN]> {
        let base = globset::escape(&self.base.to_string_lossy()).replace('\\', "\\\\");
        let whole = format!("{}/{pattern}", base.trim_end_matches('/')).trim_end_matches('/').to_lowercase();
        let build = |glob: &str| {
            GlobBuilder::new(glob).literal_separator(true).build().map_err(|cause| {
                Error::new(ErrorKind::ConfigInvalid, format!("{self} is not a pattern of paths: {}.", cause.kind()))
            })
        };
        Ok([build(&whole)?, build(&format!("{whole}/**"))?])
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` in {}", text::head(&self.rule, 200), self.source.display())
    }
}

fn may_be_quoted(name: &str) -> bool {
    name.contains(|c: char| !c.is_ascii() || c.is_control() || c == '"' || c == '\\')
}

fn glob_set(globs: Vec<Glob>) -> Result<GlobSet> {
    GlobSet::new(globs).map_err(|cause| {
        Error::new(ErrorKind::ConfigInvalid, format!("The project's deny rules cannot be compiled: {cause}."))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn denied(rules: &[(Access, &str, &[&str])]) -> DeniedPaths {
        let denial = |(access, pattern, except): &(Access, &str, &[&str])| Denial {
            access: *access,
            base: "/my [app]".into(),
            pattern: (*pattern).into(),
            except: except.iter().map(|pattern| (*pattern).into()).collect(),
            asks: false,
            rule: String::new(),
            source: PathBuf::new(),
        };
        DeniedPaths::new(rules.iter().map(denial).collect()).unwrap()
    }

    #[test]
    fn a_diff_loses_every_part_about_a_denied_file_and_no_other() {
        let file = |path: &str| ChangedFile { path: path.into(), renamed_from: None, added: None, removed: None };
        // A file that becomes a link has two parts, and one that is too large has none.
        let patch = "diff --git a/.env b/.env\n-secret\ndiff --git a/.env b/.env\n+secret\n\
                     diff --git a/.env.example b/.env.example\n+open\n\
                     diff --git \"a/\\303\\251.key\" \"b/\\303\\251.key\"\n+secret\n";
        let files = [".env", ".env.example", "é.key", "large"].map(file).into();
        let changes = Changes { tree: String::new(), files, left_out: Vec::new(), patch: patch.as_bytes().into() };
        let rules = denied(&[(Access::Read, ".env", &[]), (Access::Read, "*.key", &[])]);
        let shown = rules.screen(Path::new("/my [app]"), &changes);
        assert!(shown.contains("+open") && !shown.contains("secret"), "{shown}");
        assert_eq!(shown.matches("Left out").count(), 2, "{shown}");
    }

    #[test]
    fn a_rule_covers_what_is_below_it_in_any_case_less_its_exceptions() {
        let denied = denied(&[
            (Access::Write, "docs", &[]),
            (Access::Read, "**/.env*", &["**/.env.example"]),
            (Access::Read, "docs/*.key", &[]),
        ]);
        for (path, unreadable, unwritable) in [
            ("/my [app]/.env", true, true),
            ("/my [app]/api/.ENV.local", true, true),
            ("/my [app]/.env.d/a", true, true),
            ("/my [app]/api/.env.example", false, false),
            ("/my [app]/docs/a.key", true, true),
            ("/my [app]/docs/more/a.key", false, true),
            ("/my [app]/docs-2/a", false, false),
            ("/my a/.env", false, false),
        ] {
            let is_denied = |access| denied.denial(access, Path::new(path)).is_some();
            assert_eq!([is_denied(Access::Read), is_denied(Access::Write)], [unreadable, unwritable], "{path}");
        }
    }
}
