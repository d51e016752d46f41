//! Carries out the subcommands of `convene implement`, which act on runs that exist already.

use super::{Verb, Which, progress, report};
use crate::{
    cli::{Output, client::Client, follow::Follower, jobs::worktree, output, starter},
    host::{self, Home, git},
    http::api::{
        implementations::{CommandImplementation, ImplementView, ImplementationRow, ListImplementations},
        jobs::GetJob,
        runs::{CancelRun, RunName},
        worktrees::DiscardWorktree,
    },
    implement::{
        ImplementCommand, ImplementWorkflow, Resumption,
        summary::{Outcome, Summary},
    },
    model::{Env, Error, ErrorKind, Result, duration, now_ms, text},
    runs::RunState,
};
use serde_json::json;
use std::{path::PathBuf, process::ExitCode};

/// A connection to the server, from the folder that the command works in.
struct Connection<'a> {
    client: Client,
    cwd: PathBuf,
    home: &'a Home,
    output: &'a Output,
}

impl Verb {
    pub(super) async fn run(self, cwd: PathBuf, home: &Home, output: &Output) -> Result<ExitCode> {
        let connection = Connection { client: starter::server_for(home, &cwd).await?, cwd, home, output };
        match self {
            Self::List { limit } => connection.list(limit).await,
            Self::Show { which, wait } => connection.show(which, wait).await,
            Self::Steer { which, message, attempt, background, credit } => {
                let command = ImplementCommand::Steer { text: message, attempt: attempt.attempt };
                connection.continue_run(which, command, credit.env(), background).await
            }
            Self::Resume { which, attempt, agent, background, sandbox, limits } => {
                let resumption = Resumption {
                    attempt: attempt.attempt,
                    agent,
                    limits: limits.limits()?,
                    consent: sandbox.consent(),
                };
                connection
                    .continue_run(which, ImplementCommand::Resume(resumption), limits.credit.env(), background)
                    .await
            }
            Self::Cancel(which) => connection.cancel(which).await,
            Self::Pick { which, attempt } => connection.pick(which, attempt).await,
            Self::Apply { which, attempt } => connection.apply(which, attempt.attempt).await,
            Self::Discard { which, attempt, force } => connection.discard(which, attempt.attempt, force).await,
        }
    }
}

impl Connection<'_> {
    async fn list(&self, limit: u32) -> Result<ExitCode> {
        let rows = self.rows(limit).await?;
        self.output.show(&json!({"implementations": rows}), || {
            if rows.is_empty() {
                return "No implementations yet. `convene implement \"TASK\"` starts one.".to_owned();
            }
            let cells = |row: &ImplementationRow| {
                let id = text::tail(row.run_id.as_str(), 4).to_owned();
                vec![
                    id,
                    duration::age(now_ms() - row.created_ms),
                    row.label.clone(),
                    text::visible(&text::head(&row.title, 48)),
                ]
            };
            output::table_with_header(&["RUN", "AGE", "OUTCOME", "TASK"], rows.iter().map(cells))
        });
        Ok(ExitCode::SUCCESS)
    }

    async fn show(&self, which: Which, waits: bool) -> Result<ExitCode> {
        let mut view = self.find(which).await?;
        if waits && view.run.state == RunState::Running {
            view = progress::follow(Follower::new(&self.client, self.home)?, view, false).await;
        }
        Ok(report::show_with_steps(&view, self.output))
    }

    /// A run that was running already belongs to whoever follows it, so the command returns at once.
    async fn continue_run(
        &self,
        which: Which,
        command: ImplementCommand,
        env: Env,
        is_background: bool,
    ) -> Result<ExitCode> {
        let before = self.find(which).await?.run;
        let follower = Follower::new(&self.client, self.home)?;
        let view = self.client.call(&CommandImplementation { id: before.id.to_string(), command, env }).await?.view;
        Output::alert(&report::limits(&view.run));
        if is_background || before.state == RunState::Running {
            report::show_started(&view, self.output);
            return Ok(ExitCode::SUCCESS);
        }
        Ok(report::show(&progress::follow(follower, view, true).await, self.output))
    }

    async fn cancel(&self, which: Which) -> Result<ExitCode> {
        let run = self.find(which).await?.run;
        self.client.call(&CancelRun { run: RunName::of::<ImplementWorkflow>(run.id.as_str()) }).await?;
        let (status, words) = if run.state.has_ended() {
            ("already_ended", "It had already ended.".to_owned())
        } else {
            (
                "cancelled",
                format!("Stopped. Its work is kept, and `convene implement resume {}` goes on.", run.short_id()),
            )
        };
        self.output.show(&json!({"status": status, "run_id": run.id}), || words);
        Ok(ExitCode::SUCCESS)
    }

    async fn pick(&self, which: Which, attempt: String) -> Result<ExitCode> {
        let id = self.find(which).await?.run.id.to_string();
        let follower = Follower::new(&self.client, self.home)?;
        let mut view = self.command(id, ImplementCommand::Pick { attempt }).await?;
        if view.run.state == RunState::Running {
            view = progress::follow(follower, view, true).await;
        }
        report::show(&view, self.output);
        Ok(ExitCode::SUCCESS)
    }

    async fn apply(&self, which: Which, attempt: Option<String>) -> Result<ExitCode> {
        let run = self.find_at_rest(which).await?.run;
        let summary = Summary::of(&run);
        let chosen = match attempt {
            Some(typed) => &summary.attempts[run.find_attempt(&typed)?],
            None => summary.chosen(),
        };
        let job = chosen.attempt.latest_job().ok_or_else(|| Error::invalid("That attempt has no work to apply."))?;
        let job = self.client.call(&GetJob { key: job.job.to_string(), seen: None }).await?.job;
        // What is called ready is the tree that was checked and reviewed, and nothing that was written there since.
        let is_ready = chosen.outcome == Some(Outcome::Ready);
        let tree = if is_ready { chosen.attempt.latest_inspection().map(|it| it.tree.clone()) } else { None };
        if !is_ready || !summary.is_checked() {
            Output::alert(&format!("warning: {}. {}", chosen.label(), text::visible(&chosen.reason)));
        }
        let code = worktree::apply(&self.client, &job, tree, self.output).await?;
        self.command(run.id.to_string(), ImplementCommand::Refresh).await?;
        Ok(code)
    }

    async fn discard(&self, which: Which, attempt: Option<String>, force: bool) -> Result<ExitCode> {
        let run = self.find_at_rest(which).await?.run;
        let mut attempts = run.attempts();
        if let Some(typed) = attempt {
            attempts = vec![run.attempt(run.find_attempt(&typed)?)];
        } else if run.state == RunState::Paused {
            self.client.call(&CancelRun { run: RunName::of::<ImplementWorkflow>(run.id.as_str()) }).await?;
        }
        let mut reports = Vec::new();
        let mut sentences = Vec::new();
        for attempt in attempts {
            let (Some(job), Some(worktree)) = (attempt.latest_job(), attempt.worktree()) else { continue };
            let discarded =
                self.client.call(&DiscardWorktree { job: job.job.clone(), force, env: host::own_env() }).await?;
            let fate = if discarded.was_there { "Removed" } else { "Had already removed" };
            sentences.push(format!("{fate} the worktree of {}.", worktree.branch));
            sentences.extend(discarded.kept.sentences());
            reports.push(json!({"attempt": attempt.index + 1, "branch": worktree.branch, "branch_removed": discarded.branch_removed, "kept": discarded.kept}));
        }
        self.command(run.id.to_string(), ImplementCommand::Refresh).await?;
        if sentences.is_empty() {
            sentences.push("It has no worktree.".to_owned());
        }
        self.output
            .show(&json!({"status": "discarded", "run_id": run.id, "attempts": reports}), || sentences.join("\n"));
        Ok(ExitCode::SUCCESS)
    }

    async fn command(&self, id: String, command: ImplementCommand) -> Result<ImplementView> {
        Ok(self.client.call(&CommandImplementation { id, command, env: host::own_env() }).await?.view)
    }

    async fn find_at_rest(&self, which: Which) -> Result<ImplementView> {
        let view = self.find(which).await?;
        if view.run.state == RunState::Running {
            return Err(Error::conflict("The implementation is still running.").hint("Wait for it, or cancel it."));
        }
        Ok(view)
    }

    async fn find(&self, which: Which) -> Result<ImplementView> {
        let id = match which.id {
            Some(id) => id,
            None => {
                let none = Error::new(ErrorKind::NotFound, "This project has no implementation yet.");
                self.rows(1).await?.pop().ok_or(none)?.run_id.to_string()
            }
        };
        self.client.run(&id).await
    }

    async fn rows(&self, limit: u32) -> Result<Vec<ImplementationRow>> {
        self.client.call(&ListImplementations { project: git::project(&self.cwd).id, limit }).await
    }
}
