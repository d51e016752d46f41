//! `convene trust`: shows what a project's settings files would do, and trusts them.

use super::exit_code;
use crate::{
    cli::{Folder, Output, must_be_a_person},
    host::{self, Home},
    model::{Env, Error, ErrorKind, Result, duration, text},
    roster::project_config::{DEFAULT_TIMEOUT, IncludeFile, Location, Settings, SettingsFile},
};
use serde_json::{Value, json};
use std::{process::ExitCode, time::Duration};

/// Show what this project's .agents/convene.toml and .worktreeinclude would do, and trust them
///
/// On a terminal it asks first. Trust lasts until what they say changes. For an agent's file, see `convene agents trust`.
#[derive(clap::Args)]
pub struct Trust {
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    folder: Folder,
}

#[derive(clap::Args)]
pub(super) struct Confirmation {
    /// Do not ask
    #[arg(long, short, conflicts_with = "dry_run")]
    yes: bool,
    /// Only show it; writes and trusts nothing
    #[arg(long)]
    pub dry_run: bool,
}

/// The settings files as they were read once, so that what is trusted is what was shown.
#[derive(Default)]
pub(super) struct Reading {
    pub settings: Option<SettingsFile>,
    pub include: Option<IncludeFile>,
    pub warnings: Vec<String>,
}

impl Trust {
    pub fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        must_be_a_person("grant trust")?;
        let location = Location::require(&self.folder.resolve()?, home)?;
        let reading = Reading::of(&location, &host::own_env(), home)?;
        if reading.settings.is_none() && reading.include.is_none() {
            let nothing = "This project has no .agents/convene.toml or .worktreeinclude to trust.".to_owned();
            return Err(match reading.warnings.into_iter().next() {
                Some(fault) => Error::new(ErrorKind::ConfigInvalid, fault),
                None => Error::new(ErrorKind::NotFound, nothing).hint("`convene init` proposes settings."),
            });
        }
        offer(&reading, &self.confirmation, home, output)
    }
}

pub(super) fn offer(reading: &Reading, confirmation: &Confirmation, home: &Home, output: &Output) -> Result<ExitCode> {
    if !output.json {
        output.stream(&reading.describe());
    }
    let is_trusted = confirmation.is_given("Trust this?", output);
    if is_trusted {
        reading.grant(home)?;
    }
    output.show(&reading.report(if is_trusted { "trusted" } else { "shown" }), || {
        if is_trusted { "Trusted, until it changes." } else { "Nothing was changed." }.to_owned()
    });
    Ok(confirmation.exit_code(is_trusted))
}

impl Confirmation {
    /// Asks the person at the terminal. Where there is none, running the command is the answer.
    pub fn is_given(&self, question: &str, output: &Output) -> bool {
        !self.dry_run && (self.yes || !output.can_ask() || output.agrees(question))
    }

    /// Whether a person will be asked, or has said yes beforehand.
    pub fn is_explicit(&self, output: &Output) -> bool {
        self.yes || output.can_ask()
    }

    pub fn exit_code(&self, was_given: bool) -> ExitCode {
        exit_code(was_given || self.dry_run)
    }
}

impl Reading {
    pub fn of(location: &Location, env: &Env, home: &Home) -> Result<Self> {
        let settings = location.settings_file().map(|file| SettingsFile::read(file, env, home)).transpose()?;
        Ok(Self { settings, ..Self::of_include_file(location) })
    }

    pub fn of_include_file(location: &Location) -> Self {
        match location.include_file().map(IncludeFile::read).transpose() {
            Ok(include) => Self { include, ..Self::default() },
            Err(error) => Self { warnings: vec![error.message], ..Self::default() },
        }
    }

    pub fn check_trust(&self, env: &Env, home: &Home) -> Result<()> {
        if let Some(settings) = &self.settings {
            settings.check_trust(env, home)?;
        }
        self.include.as_ref().map_or(Ok(()), |include| include.check_trust(env, home))
    }

    pub fn grant(&self, home: &Home) -> Result<()> {
        if let Some(settings) = &self.settings {
            settings.grant(home)?;
        }
        self.include.as_ref().map_or(Ok(()), |include| include.grant(home))
    }

    pub fn report(&self, status: &str) -> Value {
        let unset = Settings::default();
        let settings = self.settings.as_ref().map_or(&unset, |file| &file.settings);
        let review = &settings.review;
        json!({
            "status": status,
            "file": self.settings.as_ref().map(|it| it.file.path().to_string_lossy().into_owned()),
            "setup": settings.setup,
            "check": settings.check,
            "setup_timeout": typed(settings.setup_timeout.unwrap_or(DEFAULT_TIMEOUT)),
            "check_timeout": typed(settings.check_timeout.unwrap_or(DEFAULT_TIMEOUT)),
            "sandbox": {"writable": settings.writable, "env": settings.env, "network": settings.network},
            "review": {
                "reviewers": review.reviewers,
                "fail_on": review.fail_on,
                "focus": review.focus,
                "verify": review.verify,
                "timeout": review.timeout.map(typed),
            },
            "worktree_include": self.include.as_ref().map(|include| &include.patterns),
            "warnings": self.warnings,
        })
    }

    /// Says all that the files would do, with a blank line after each.
    pub fn describe(&self) -> String {
        let mut shown = String::new();
        if let Some(SettingsFile { file, settings, .. }) = &self.settings {
            shown += &format!("{}\n{}\n", text::visible(&file.path().to_string_lossy()), describe_settings(settings));
        }
        if let Some(IncludeFile { file, patterns }) = &self.include {
            let copied = section("Ignored files that are copied into worktrees, where agents can read them:", patterns);
            shown += &format!("{}\n{copied}\n", text::visible(&file.path().to_string_lossy()));
        }
        for warning in &self.warnings {
            shown += &format!("warning: {}\n\n", text::visible(warning));
        }
        shown
    }
}

fn describe_settings(settings: &Settings) -> String {
    let limit =
        |timeout: Option<Duration>| timeout.map(|it| format!(", for at most {}", typed(it))).unwrap_or_default();
    let mut powers = Vec::new();
    if settings.network {
        powers.push("use the network".to_owned());
    }
    powers.extend(settings.writable.iter().map(|folder| format!("write in {folder}")));
    powers.extend(settings.env.iter().map(|name| format!("read the variable {name}")));

    let review = &settings.review;
    let options = [
        (!review.reviewers.is_empty()).then(|| format!("--reviewers {}", review.reviewers.join(","))),
        review.fail_on.map(|severity| format!("--fail-on {severity}")),
        review.verify.map(|verifies| if verifies { "--verify" } else { "--no-verify" }.to_owned()),
        review.timeout.map(|timeout| format!("--timeout {}", typed(timeout))),
        review.focus.as_ref().map(|focus| format!("--focus {focus}")),
    ];
    let setup = format!("Set-up, run as you in each new worktree{}:", limit(settings.setup_timeout));
    let check = format!("Check, run in the sandbox{}:", limit(settings.check_timeout));
    let sections = [
        section(&setup, &settings.setup),
        section(&check, &settings.check),
        section("In the sandbox, an agent's code may also:", &powers),
        section("Defaults of a review:", &Vec::from_iter(options.into_iter().flatten())),
    ];
    let shown = sections.concat();
    if shown.is_empty() { "  It runs nothing.\n".to_owned() } else { shown }
}

/// A heading with its items, or nothing if there are none. A line of an item cannot pass for a heading.
fn section(heading: &str, items: &[String]) -> String {
    if items.is_empty() {
        return String::new();
    }
    let lines = items.iter().flat_map(|item| item.lines()).map(|line| format!("    {}\n", text::visible(line)));
    format!("  {heading}\n{}", lines.collect::<String>())
}

fn typed(timeout: Duration) -> String {
    duration::typed(timeout.as_millis() as i64)
}
