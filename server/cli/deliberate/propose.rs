//! Starts a vote from the command line.

use super::{Proposing, follow};
use crate::{
    cli::{Output, Question, output, runs_dir, starter},
    deliberations::{Vote, VoteRequest, export, model::VotePaths, policy::Choice},
    host::{Home, files, platform::StopSignals},
    http::api::deliberations::{StartVote, VoteStarted},
    model::{Error, Result, text},
    runtime::Caller,
};
use serde_json::json;
use std::{path::PathBuf, process::ExitCode};

impl Proposing {
    pub async fn run(self, cwd: PathBuf, home: &Home, output: &Output) -> Result<ExitCode> {
        let caller = Caller { env: self.credit.env(), job: None, peer: None };
        let mut motion = self.motion(cwd)?;
        motion.context = self.context.bind(&motion.venue.cwd, &caller.env, self.run_dir.clone(), home).await?;
        let (planned, _) = motion.prepare(caller.initiator(None), &caller.env, home)?;
        planned.run.venue.warnings.iter().for_each(|warning| output.note(&format!("warning: {warning}")));
        if self.dry_run {
            show_plan(&planned, output);
            return Ok(ExitCode::SUCCESS);
        }
        motion.venue.out = self.out.as_deref().map(files::writable_file).transpose()?;
        let own_files =
            VotePaths { out: motion.venue.out.clone(), run_dir: planned.run.venue.run_dir, ..VotePaths::default() };
        let (client, signals) =
            (starter::server_for(home, &motion.venue.cwd).await?, StopSignals::listen().map_err(Error::internal)?);
        let VoteStarted { view, is_new } = client.call(&StartVote { env: caller.env, request: motion }).await?;
        let view = follow::to_end(&client, signals, home, view, if is_new { Some(0) } else { None }).await?;
        if !is_new {
            let mut copy = view.vote()?;
            (copy.run.venue.out, copy.run.venue.run_dir) =
                (own_files.out, own_files.run_dir.with_file_name(&copy.run.id));
            export::write_copy(&copy, &view.url)?;
        }
        follow::show_outcome(&view, "run", output)
    }

    fn motion(&self, cwd: PathBuf) -> Result<VoteRequest> {
        let question = match (&self.words, &self.question) {
            (words, Question { question: None, question_file: None }) => words.clone(),
            (None, question) => Some(question.read(1 << 20)?),
            (Some(_), _) => return Err(Error::invalid("The question is given twice: as a word, and by a flag.")),
        };
        let choices =
            |ids: &Vec<String>| text::names(ids).into_iter().map(|id| Choice { id, description: None }).collect();
        let mut options: Option<Vec<Choice>> = self.options.as_ref().map(choices);
        for described in self.describe.iter().filter(|_| self.options.is_some()) {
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
            text_only_consent: text::names(&self.text_only_consent),
            full_authority_consent: text::names(&self.full_authority_consent),
            venue: VotePaths {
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

fn show_plan(vote: &Vote, output: &Output) {
    let policy = &vote.ledger.machine.policy;
    let (seats, turns) = (policy.seats.len(), policy.max_attempts.min(policy.seats.len() * policy.rounds));
    let plan = json!({
        "mode": "deliberation-run",
        "status": "dry_run",
        "dry_run": true,
        "max_turns": turns,
        "receipt": policy.receipt(),
        "warnings": vote.run.venue.warnings,
    });
    output.show(&plan, || {
        let rows =
            output::table(&policy.seats.iter().map(|seat| vec![seat.agent.clone(), seat.line()]).collect::<Vec<_>>());
        let (options, turns) = (policy.option_ids().join(", "), text::count(turns, "turn"));
        format!(
            "{rows}{} of these {seats} must agree on one of {options}, in up to {turns}. Nobody was called.",
            policy.quorum
        )
    });
}
