//! Starts a vote from the command line.

use super::{NewVote, follow};
use crate::{
    cli::{Output, follow::Follower, output, runs_dir, starter},
    deliberations::{Vote, VotePaths, VoteRequest, export, policy::Choice},
    host::{Home, files},
    http::api::{deliberations::StartVote, runs::HandledView},
    model::{Error, Result, text},
    runs::Export,
    runtime::Caller,
};
use serde_json::{Value, json};
use std::{path::PathBuf, process::ExitCode};

impl NewVote {
    pub async fn run(self, cwd: PathBuf, home: &Home, output: &Output) -> Result<ExitCode> {
        let caller = Caller { env: self.credit.env(), job: None, peer: None };
        let mut request = self.request(cwd)?;
        request.context = self.context.bind(&request.paths.cwd, &caller.env, self.run_dir.clone(), home).await?;
        let planned = request.prepare(&caller, home)?.run;
        for warning in &planned.warnings {
            output.note(&format!("warning: {warning}"));
        }
        if self.dry_run {
            show_plan(&planned, output);
            return Ok(ExitCode::SUCCESS);
        }
        request.paths.out = self.out.as_deref().map(files::writable_file).transpose()?;
        let out = request.paths.out.clone();
        let client = starter::server_for(home, &request.paths.cwd).await?;
        let follower = Follower::new(&client, home)?;
        let HandledView { view, took_effect } = client.call(&StartVote { env: caller.env, request }).await?;
        let entries_before = if took_effect { Some(0) } else { None };
        let view = follow::wait_for_end(follower, view, entries_before).await?;
        if !took_effect {
            // The server writes only the files of the command that began the vote.
            let folder = planned.config.run_dir.with_file_name(view.run.id.as_str());
            Export { folder, out, ..export::of(&view.run, &view.url) }.write_copy()?;
        }
        follow::show_outcome(&view, "deliberate", "run", output)
    }

    fn request(&self, cwd: PathBuf) -> Result<VoteRequest> {
        let question = self.question.read_if_given(1 << 20)?;
        let choices =
            |ids: &Vec<String>| text::names(ids).into_iter().map(|id| Choice { id, description: None }).collect();
        let mut options: Option<Vec<Choice>> = self.options.as_ref().map(choices);
        // Without --options, the refusal names that flag and not --describe.
        let descriptions = if options.is_some() { &self.describe[..] } else { &[] };
        for described in descriptions {
            let (id, description) = described.split_once('=').unwrap_or_default();
            let option = options.iter_mut().flatten().find(|option| option.id == id.trim());
            let unknown =
                Error::invalid(format!("--describe takes ID=TEXT for one of the options, not `{described}`."));
            option.ok_or(unknown)?.description = text::label(Some(description), usize::MAX);
        }
        let search = self.lookup.resolve()?;
        Ok(VoteRequest {
            question,
            topic: self.topic.clone(),
            seats: self.seats.as_deref().map(text::names),
            options,
            quorum: self.quorum.clone(),
            rounds: self.rounds,
            max_attempts: self.max_attempts,
            deadline: self.deadline.clone(),
            seat_timeout: self.seat_timeout.clone(),
            require_human_approval: self.require_human_approval,
            text_only_consent: text::names(&self.consents.text_only_consent),
            full_authority_consent: text::names(&self.consents.full_authority_consent),
            paths: VotePaths {
                cwd,
                agents_dir: search.agents_dir,
                strict_agents_dir: search.strict_agents_dir,
                enable_roles: search.enable_roles,
                ..VotePaths::default()
            },
            runs_dir: runs_dir(self.run_dir.clone())?,
            request_key: self.command_id.clone(),
            ..VoteRequest::default()
        })
    }
}

/// The JSON that `--dry-run` prints.
pub fn plan(vote: &Vote) -> Value {
    let policy = &vote.machine().policy;
    json!({
        "mode": "deliberation-run",
        "status": "dry_run",
        "dry_run": true,
        "max_turns": policy.max_turns(),
        "receipt": policy.receipt(),
        "warnings": vote.warnings,
    })
}

fn show_plan(vote: &Vote, output: &Output) {
    let policy = &vote.machine().policy;
    let voter_count = policy.seats.len();
    output.show(&plan(vote), || {
        let rows = output::table(
            &policy.seats.iter().map(|voter| vec![voter.agent.clone(), voter.line()]).collect::<Vec<_>>(),
        );
        let options = policy.option_ids().join(", ");
        let turns = text::count(policy.max_turns(), "turn");
        format!(
            "{rows}{} of these {voter_count} must agree on one of {options}, in up to {turns}. Nobody was called.",
            policy.quorum
        )
    });
}
