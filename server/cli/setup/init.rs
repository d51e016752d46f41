//! `convene init`: proposes a project's set-up and check, and writes them to `.agents/convene.toml`.

use super::trust::{self, Confirmation, Reading};
use crate::{
    cli::{Folder, Output, must_be_a_person},
    host::{self, Home},
    model::{Env, Error, Result, text},
    roster::project_config::{Location, ProjectFile, SettingsFile},
    setup::init::{self, Proposal, document},
};
use serde_json::json;
use std::process::ExitCode;

/// Propose how a worktree of this project is set up and checked, and write .agents/convene.toml
///
/// It recognises npm, pnpm, yarn, bun, uv, pip, cargo, go and make. On a terminal it asks before it writes. What it
/// writes is trusted. It runs none of the commands.
#[derive(clap::Args)]
pub struct Init {
    /// Use this set-up command, and not the proposed ones; repeat it for several
    #[arg(long, value_name = "CMD")]
    setup: Vec<String>,
    /// Use this check, and not the proposed ones; repeat it for several
    #[arg(long, value_name = "CMD")]
    check: Vec<String>,
    /// Write the file for this folder alone, and not at the top of the repository
    #[arg(long)]
    here: bool,
    /// Replace the whole file if there is one
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    folder: Folder,
}

impl Init {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        must_be_a_person("run `convene init`")?;
        let env = host::own_env();
        let location = Location::require(&self.folder.resolve()?, home)?;
        let mut file =
            if self.here { location.settings_file_in(&location.inside) } else { location.settings_file_to_edit() };
        if file.exists() && !self.force {
            return self.keep(&file, &location, &env, home, output);
        }
        // A linked worktree that has used the main checkout's file gets its own, and leaves that one alone.
        file.top.clone_from(&location.top);
        file.real_path()?;

        let proposal = self.proposal(&file, &env).await;
        if proposal.setup.is_empty() && proposal.check.is_empty() {
            let folder = file.folder_path();
            let error = Error::invalid(format!("Nothing in {} says how to set it up or test it.", folder.display()));
            let error = Error { hints: proposal.notes, ..error };
            return Err(error.hint("Name the commands, as in `convene init --setup ./bootstrap --check ./run-tests`."));
        }
        let source = document::new_text(&proposal.setup, &proposal.check);
        let mut reading = Reading::of_include_file(&location);
        reading.settings = Some(SettingsFile::parse(file.clone(), &source, &env, home)?);
        // A script agrees to what Convene proposes, and not to a file that came with the repository.
        if !self.confirmation.is_explicit(output)
            && let Some(include) = reading.include.take()
            && let Err(refusal) = include.check_trust(&env, home)
        {
            reading.warnings.push(format!("{} {}", refusal.message, refusal.hints.join(" ")));
        }
        show(&proposal, &reading, output);

        let verb = if file.exists() { "Replace the file with this" } else { "Write this" };
        let is_written = self.confirmation.is_given(&format!("{verb}, and trust it?"), output);
        if is_written {
            document::save_and_trust(file.clone(), &source, &env, home)?;
            reading.grant(home)?;
        }
        let mut report = reading.report(if is_written { "written" } else { "proposed" });
        report["found"] = json!(proposal.found);
        report["notes"] = json!(proposal.notes);
        output.show(&report, || {
            if !is_written {
                return "Nothing was written.".to_owned();
            }
            let check = if proposal.check.is_empty() { " --no-check" } else { "" };
            format!(
                "Wrote and trusted {}. Commit it to share it.\n\
                 Next: convene implement \"…\"{check}",
                file.path_from_top().display()
            )
        });
        Ok(self.confirmation.exit_code(is_written))
    }

    async fn proposal(&self, file: &ProjectFile, env: &Env) -> Proposal {
        let mut proposal = init::propose(&file.folder_path(), env).await;
        if !self.setup.is_empty() {
            proposal.setup.clone_from(&self.setup);
        }
        if !self.check.is_empty() {
            proposal.check.clone_from(&self.check);
            proposal.notes.retain(|note| note != init::NO_CHECK);
        }
        proposal
    }

    /// Leaves an existing file as it is, and offers to trust it.
    fn keep(&self, file: &ProjectFile, at: &Location, env: &Env, home: &Home, output: &Output) -> Result<ExitCode> {
        const FORCE: &str = "`convene init --force` replaces it.";
        let exists = format!("{} exists already, and is left as it is.", file.path().display());
        if !self.setup.is_empty() || !self.check.is_empty() {
            return Err(Error::conflict(exists).hint("Edit it, or add --force to replace it."));
        }
        let reading = Reading::of(at, env, home).map_err(|error| error.hint(FORCE))?;
        output.note(&format!("{exists} {FORCE}\n"));
        if self.confirmation.is_explicit(output) && reading.check_trust(env, home).is_err() {
            return trust::offer(&reading, &self.confirmation, home, output);
        }
        if let Some(settings) = reading.settings.as_ref().filter(|_| !self.confirmation.dry_run) {
            settings.check_trust(env, home)?;
        }
        output.show(&reading.report("exists"), || reading.describe());
        Ok(ExitCode::SUCCESS)
    }
}

fn show(proposal: &Proposal, reading: &Reading, output: &Output) {
    if output.json {
        return;
    }
    if !proposal.found.is_empty() {
        output.stream(&format!("Found {}.\n\n", text::visible(&proposal.found.join(", "))));
    }
    output.stream(&reading.describe());
    for note in &proposal.notes {
        output.stream(&format!("note: {}\n\n", text::visible(note)));
    }
}
