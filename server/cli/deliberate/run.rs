//! Carries out the subcommands of `convene vote` and `convene deliberate`: sends each request about a vote to the
//! server, and prints the result.

use super::{AnyVerb, CommandArgs, Deliberate, Verb, Which, follow, verify::verify};
use crate::{
    cli::{Folder, Output, browser::Browser, client::Client, follow::Follower, output, starter},
    deliberations::{VoteCommand, VoteWorkflow, entry::Action, export},
    host::{self, Home, files, git},
    http::{
        Format,
        api::{
            deliberations::{CommandVote, ExportVote, ListVotes, RecoverVote, VoteRow, VoteView},
            runs::HandledView,
            server::ShareLedger,
        },
    },
    model::{Env, ErrorKind, Result, id::VOTE_PREFIX, text},
    runs::Export,
};
use clap::ValueEnum;
use serde_json::{Value, json};
use std::{path::PathBuf, process::ExitCode};

impl Deliberate {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        match self.verb {
            None => self.new.run(self.folder.resolve()?, home, output).await,
            Some(verb) => verb.run("deliberate", &self.folder, home, output).await,
        }
    }
}

impl AnyVerb {
    /// `command` is the one that the user typed, `vote` or `deliberate`, which hints then name.
    pub(super) async fn run(self, command: &str, folder: &Folder, home: &Home, output: &Output) -> Result<ExitCode> {
        match self {
            Self::Verify { file, head } => verify(&file, head.as_deref(), output),
            Self::Served(verb) => {
                let cwd = folder.resolve()?;
                let client = starter::server_for(home, &cwd).await?;
                Connection { client, home, output, cwd, command }.act(verb).await
            }
        }
    }
}

/// A connection to the server, for the subcommands that act on votes which exist already.
struct Connection<'a> {
    client: Client,
    home: &'a Home,
    output: &'a Output,
    cwd: PathBuf,
    command: &'a str,
}

impl Connection<'_> {
    async fn act(&self, verb: Verb) -> Result<ExitCode> {
        match verb {
            Verb::Status(which) => self.show(&self.get(&which).await?, "status", json!({}))?,
            Verb::Replay(which) => self.replay(&self.get(&which).await?)?,
            Verb::Recover(which) => {
                let view = which.copy_to_run_dir(self.client.call(&RecoverVote { id: which.id.clone() }).await?)?;
                return self.show_and_check_spend(&view, "recover");
            }
            Verb::Resume { args, retry_indeterminate, skip_indeterminate, credit } => {
                let action = match (retry_indeterminate, skip_indeterminate) {
                    (true, _) => Action::RetryIndeterminate,
                    (_, true) => Action::SkipIndeterminate,
                    _ => Action::Resume,
                };
                return self.resume(args, action, credit.env()).await;
            }
            Verb::Approve(args) => self.send_and_show(args, Action::Approve).await?,
            Verb::Deny(args) => self.send_and_show(args, Action::Deny).await?,
            Verb::Cancel(args) => self.send_and_show(args, Action::Cancel).await?,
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
        which.copy_to_run_dir(self.client.run(&which.id).await?)
    }

    async fn send(&self, args: &CommandArgs, action: Action, env: Env) -> Result<HandledView<VoteWorkflow>> {
        let command = VoteCommand { action, command_id: args.command_id.clone() };
        self.client.call(&CommandVote { id: args.which.id.clone(), command, env }).await
    }

    /// Sends the owner's approve, deny or cancel, and prints the vote's new state.
    async fn send_and_show(&self, args: CommandArgs, action: Action) -> Result<()> {
        self.get(&args.which).await?;
        let HandledView { view, took_effect } = self.send(&args, action, host::own_env()).await?;
        let command = view.run.machine().commands.iter().rfind(|command| command.action == action);
        let extra_fields = json!({"applied": took_effect, "command_id": command.map(|command| &command.command_id)});
        self.show(&args.which.copy_to_run_dir(view)?, &action.to_string(), extra_fields)
    }

    async fn resume(&self, args: CommandArgs, action: Action, env: Env) -> Result<ExitCode> {
        // The vote is copied only afterwards, since the voters that are asked again could read the copy.
        let before: VoteView = self.client.run(&args.which.id).await?;
        let follower = Follower::new(&self.client, self.home)?;
        let HandledView { view, took_effect } = match self.send(&args, action, env).await {
            Err(error) if error.kind == ErrorKind::UncertainSpend => {
                return self.show_and_check_spend(&args.which.copy_to_run_dir(before)?, "resume");
            }
            sent => sent?,
        };
        let entries_before = if took_effect { Some(before.run.data.ledger.entries.len()) } else { None };
        let view = follow::wait_for_end(follower, view, entries_before).await?;
        follow::show_outcome(&args.which.copy_to_run_dir(view)?, self.command, "resume", self.output)
    }

    /// Prints the vote's state. The command fails as blocked if a turn was cut off that may have been paid for.
    fn show_and_check_spend(&self, view: &VoteView, verb: &str) -> Result<ExitCode> {
        let Some(error) = view.run.uncertain_spend() else {
            return self.show(view, verb, json!({})).map(|()| ExitCode::SUCCESS);
        };
        let mut extra_fields = json!(error);
        extra_fields["status"] = "blocked".into();
        extra_fields["uncertain_spend"] = true.into();
        self.output.note(&error.message);
        self.show(view, verb, extra_fields).map(|()| ExitCode::FAILURE)
    }

    /// Prints the vote's state. `extra_fields` are added to the JSON, and `verb` completes its `mode` field.
    fn show(&self, view: &VoteView, verb: &str, extra_fields: Value) -> Result<()> {
        let vote = &view.run;
        let mut status = vote.status(verb, &view.url);
        for (key, value) in extra_fields.as_object().into_iter().flatten() {
            status[key] = value.clone();
        }
        self.output.show(&status, || format!("{}\n{}", vote.title, follow::summary(vote, self.command)));
        follow::show_next_steps(vote, self.command, self.output);
        Ok(())
    }

    /// Prints every entry of the ledger. No agent is called.
    fn replay(&self, view: &VoteView) -> Result<()> {
        let vote = &view.run;
        let mut replay = vote.status("replay", &view.url);
        replay["records"] = json!(vote.data.ledger.entries);
        let rows = vote.data.ledger.entries.iter().map(|entry| {
            let (who, words) = vote.data.ledger.words(&entry.event);
            vec![entry.seq.to_string(), entry.sha256[..8].to_owned(), who.to_owned(), words]
        });
        self.output.show(&replay, || {
            format!("{}\n{}", output::table(&rows.collect::<Vec<_>>()), follow::summary(vote, self.command))
        });
        Ok(())
    }

    async fn list(&self, limit: u32) -> Result<()> {
        let votes = self.client.call(&ListVotes { project: git::project(&self.cwd).id, limit }).await?;
        let row = |vote: &VoteRow| {
            let short = vote.id.trim_start_matches(VOTE_PREFIX).chars().take(8).collect();
            let state = vote.state.map_or("damaged".into(), |state| state.to_string());
            vec![short, state, vote.candidate.clone().unwrap_or_default(), text::head(&vote.title, 60)]
        };
        let statuses: Vec<&Value> = votes.iter().map(|vote| &vote.status).collect();
        self.output.show(&json!({"mode": "deliberation-list", "deliberations": statuses}), || {
            if votes.is_empty() {
                "This project has no votes.".into()
            } else {
                output::table(&votes.iter().map(row).collect::<Vec<_>>())
            }
        });
        Ok(())
    }

    /// A browser that is launched gets the owner's page. What is printed, and so may be passed on, is a view link.
    async fn open(&self, which: &Which, browser: Browser) -> Result<()> {
        let opener = browser.opener()?;
        let VoteView { run, url: plain } = self.get(which).await?;
        let url = self.client.call(&ShareLedger { vote: run.id.to_string() }).await?.url;
        let folder = Some(run.config.cwd.clone()).filter(|folder| folder.is_dir()).unwrap_or(self.cwd.clone());
        let page = Some(run.path());
        let opened = opener.launches() && opener.show(&self.client, folder, page).await?.opened;
        self.output.note("This link reads the ledger, and nothing else, until the server stops:");
        let shown = json!({"mode": "deliberation-open", "status": "success", "run_id": run.id, "url": url, "plain_url": plain, "opened": opened});
        self.output.show(&shown, || url.clone());
        Ok(())
    }
}

impl Which {
    /// Exports the vote to `--run-dir`, unless the server keeps it there already.
    fn copy_to_run_dir(&self, view: VoteView) -> Result<VoteView> {
        let Some(folder) = &self.run_dir else { return Ok(view) };
        let vote = &view.run;
        let folder = files::writable_folder(&folder.join("deliberations").join(vote.id.as_str()), "run folder")?;
        if Some(&folder) != vote.config.run_dir.canonicalize().ok().as_ref() {
            let copy = Export { folder, out: None, ..export::of(vote, &view.url) };
            if copy.is_sealed(&copy.folder) {
                Output::alert("No copy was written: the seats are at work, and could read it in the project.");
            }
            copy.write_copy()?;
        }
        Ok(view)
    }
}
