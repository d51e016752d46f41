//! Carries out each `deliberate` verb.

use super::{AnyVerb, Deliberate, Order, Verb, Which, follow, verify::verify};
use crate::{
    cli::{Output, browser::Browser, client::Client, output, starter},
    deliberations::{entry::Action, export, model::Deliberation},
    host::{self, Home, files, git, platform::StopSignals},
    http::{
        Format,
        api::{
            deliberations::{CommandVote, ExportVote, GetVote, ListVotes, RecoverVote, VoteCommanded, VoteView},
            server::ShareLedger,
        },
    },
    model::{Env, Error, ErrorKind, Result, text},
};
use clap::ValueEnum;
use serde_json::{Value, json};
use std::{path::PathBuf, process::ExitCode};

impl Deliberate {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        match self.verb {
            None => self.proposing.run(self.folder.resolve()?, home, output).await,
            Some(AnyVerb::Verify { file, head }) => verify(&file, head.as_deref(), output),
            Some(AnyVerb::Served(verb)) => {
                let cwd = self.folder.resolve()?;
                Session { client: starter::server_for(home, &cwd).await?, home, output, cwd }.act(verb).await
            }
        }
    }
}

struct Session<'a> {
    client: Client,
    home: &'a Home,
    output: &'a Output,
    cwd: PathBuf,
}

impl Session<'_> {
    async fn act(&self, verb: Verb) -> Result<ExitCode> {
        match verb {
            Verb::Status(which) => self.show(&self.get(&which).await?, "status", json!({}))?,
            Verb::Replay(which) => self.replay(&self.get(&which).await?)?,
            Verb::Recover(which) => {
                let view = which.copied(self.client.call(&RecoverVote { id: which.id.clone() }).await?)?;
                return self.unless_uncertain(&view, "recover");
            }
            Verb::Resume { order, retry_indeterminate, skip_indeterminate, credit } => {
                let action = match (retry_indeterminate, skip_indeterminate) {
                    (true, _) => Action::RetryIndeterminate,
                    (_, true) => Action::SkipIndeterminate,
                    _ => Action::Resume,
                };
                return self.resume(order, action, credit.env()).await;
            }
            Verb::Approve(order) => self.rule(order, Action::Approve).await?,
            Verb::Deny(order) => self.rule(order, Action::Deny).await?,
            Verb::Cancel(order) => self.rule(order, Action::Cancel).await?,
            Verb::List { limit } => self.list(limit).await?,
            Verb::Open { which, browser } => self.open(&which, browser).await?,
            Verb::Export { which, format, out } => {
                self.get(&which).await?;
                let implied = || Format::from_str(out.as_ref()?.extension()?.to_str()?, true).ok();
                let format = format.or_else(implied).unwrap_or_default();
                let document = self.client.call(&ExportVote { id: which.id, format }).await?;
                self.output.deliver(&format.to_string(), &document, out.as_deref())?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn get(&self, which: &Which) -> Result<VoteView> {
        which.copied(self.client.call(&GetVote { id: which.id.clone(), seen: None }).await?)
    }

    async fn send(&self, order: &Order, action: Action, env: Env) -> Result<VoteCommanded> {
        self.client
            .call(&CommandVote { id: order.which.id.clone(), action, command_id: order.command_id.clone(), env })
            .await
    }

    async fn rule(&self, order: Order, action: Action) -> Result<()> {
        self.get(&order.which).await?;
        let VoteCommanded { view, is_applied } = self.send(&order, action, host::own_env()).await?;
        let command = view.vote()?.ledger.machine.commands.into_iter().rfind(|command| command.action == action);
        let more = json!({"applied": is_applied, "command_id": command.map(|command| command.command_id)});
        self.show(&order.which.copied(view)?, &action.to_string(), more)
    }

    async fn resume(&self, order: Order, action: Action, env: Env) -> Result<ExitCode> {
        // It is copied only afterwards, since the seats that are asked again could read the copy.
        let before = self.client.call(&GetVote { id: order.which.id.clone(), seen: None }).await?;
        let signals = StopSignals::listen().map_err(Error::internal)?;
        let VoteCommanded { view, is_applied } = match self.send(&order, action, env).await {
            Err(error) if error.kind == ErrorKind::UncertainSpend => {
                return self.unless_uncertain(&order.which.copied(before)?, "resume");
            }
            sent => sent?,
        };
        let since = is_applied.then_some(before.run.lines.len());
        let view = follow::to_end(&self.client, signals, self.home, view, since).await?;
        follow::show_outcome(&order.which.copied(view)?, "resume", self.output)
    }

    fn unless_uncertain(&self, view: &VoteView, verb: &str) -> Result<ExitCode> {
        let Some(error) = view.vote()?.uncertain_spend() else {
            return self.show(view, verb, json!({})).map(|()| ExitCode::SUCCESS);
        };
        let mut more = json!(error);
        (more["status"], more["uncertain_spend"]) = ("blocked".into(), true.into());
        self.output.note(&error.message);
        self.show(view, verb, more).map(|()| ExitCode::FAILURE)
    }

    fn show(&self, view: &VoteView, verb: &str, more: Value) -> Result<()> {
        let vote = view.vote()?;
        let mut status = vote.status(verb, &view.url);
        more.as_object().into_iter().flatten().for_each(|(key, value)| status[key] = value.clone());
        self.output.show(&status, || format!("{}\n{}", vote.run.title, follow::summary(&vote)));
        follow::next_steps(&vote, self.output);
        Ok(())
    }

    fn replay(&self, view: &VoteView) -> Result<()> {
        let vote = view.vote()?;
        let mut replay = vote.status("replay", &view.url);
        replay["records"] = json!(vote.ledger.entries);
        let rows = vote.ledger.entries.iter().map(|entry| {
            let (who, words) = vote.ledger.words(&entry.event);
            vec![entry.seq.to_string(), entry.sha256[..8].to_owned(), who.to_owned(), words]
        });
        self.output
            .show(&replay, || format!("{}\n{}", output::table(&rows.collect::<Vec<_>>()), follow::summary(&vote)));
        Ok(())
    }

    async fn list(&self, limit: u32) -> Result<()> {
        let votes = self.client.call(&ListVotes { project: git::project(&self.cwd).id, limit }).await?;
        let row = |vote: &Value| {
            let field = |key: &str| vote[key].as_str().unwrap_or("damaged");
            let short = field("run_id").trim_start_matches(Deliberation::PREFIX).chars().take(8).collect();
            let option = vote["projection"]["candidate_option"].as_str().unwrap_or_default();
            vec![short, field("state").into(), option.into(), text::head(field("title"), 60)]
        };
        self.output.show(&json!({"mode": "deliberation-list", "deliberations": votes}), || match votes.is_empty() {
            true => "This project has no votes.".into(),
            false => output::table(&votes.iter().map(row).collect::<Vec<_>>()),
        });
        Ok(())
    }

    /// A browser that is launched gets the owner's page. What is printed, and so may be passed on, is a view link.
    async fn open(&self, which: &Which, browser: Browser) -> Result<()> {
        let (opener, VoteView { run, url: plain }) = (browser.opener()?, self.get(which).await?);
        let url = self.client.call(&ShareLedger { vote: run.id.clone() }).await?.url;
        let folder = Some(run.venue.cwd).filter(|folder| folder.is_dir()).unwrap_or(self.cwd.clone());
        let page = Some(format!("/deliberations/{}", run.id));
        let opened = opener.launches() && opener.show(&self.client, folder, page).await?.opened;
        self.output.note("This link reads the ledger, and nothing else, until the server stops:");
        let shown = json!({"mode": "deliberation-open", "status": "success", "run_id": run.id, "url": url, "plain_url": plain, "opened": opened});
        self.output.show(&shown, || url.clone());
        Ok(())
    }
}

impl Which {
    /// Exports the vote to `--run-dir`, unless the server keeps it there already.
    fn copied(&self, view: VoteView) -> Result<VoteView> {
        if let Some(folder) = &self.run_dir {
            let mut vote = view.vote()?;
            let folder = files::writable_folder(&folder.join("deliberations").join(&vote.run.id), "run folder")?;
            if Some(&folder) != vote.run.venue.run_dir.canonicalize().ok().as_ref() {
                (vote.run.venue.run_dir, vote.run.venue.out) = (folder, None);
                if export::is_sealed(&vote, &vote.run.venue.run_dir) {
                    Output { json: false }
                        .note("No copy was written: the seats are at work, and could read it in the project.");
                }
                export::write_copy(&vote, &view.url)?;
            }
        }
        Ok(view)
    }
}
