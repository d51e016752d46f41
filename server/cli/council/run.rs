//! Carries out `convene council` and its subcommands: sends each request to the server, and prints the result.

use super::{Council, NewCouncil, Resume, RunDir, Verb, Which, Whom, follow};
use crate::{
    cli::{Output, client::Client, follow::Follower, output, question, runs_dir, starter},
    councils::{
        self, CouncilCommand, CouncilRequest, CouncilWorkflow, Files, FollowUp, Move, Steering, TEXT_LIMIT, envelope,
        markdown,
        model::{self, CouncilConfig},
        panels::{self, Panel},
        progress::CouncilProgress,
        synthesis,
    },
    host::{self, Home, files, git, outputs, platform},
    http::api::{
        councils::{CommandCouncil, CouncilRow, CouncilView, ListCouncils, StartCouncil},
        runs::{CancelRun, HandledView, RunName},
    },
    model::{Env, Error, ErrorKind, Result, text},
    runs::{Export, RunState},
    runtime::{Caller, VendorLimits},
    store::Store,
};
use serde_json::{Value, json};
use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

impl Council {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let cwd = self.folder.resolve();
        let Some(verb) = self.verb else {
            let ran = async { self.new.run(cwd?, home, output).await }.await;
            return Ok(ran.unwrap_or_else(|error| self.new.refuse(error, output)));
        };
        let cwd = cwd?;
        Connection { client: starter::server_for(home, &cwd).await?, home, output }.act(verb, cwd).await
    }
}

impl NewCouncil {
    async fn run(&self, cwd: PathBuf, home: &Home, output: &Output) -> Result<ExitCode> {
        let caller = Caller { env: self.credit.env(), job: None, peer: None };
        let mut request = self.request(cwd, home)?;
        // Without a database there are no turns, and so no limit is known.
        request.limits = Store::peek(&home.database(), VendorLimits::read).unwrap_or_default();
        let planned = request.prepare(&caller, home)?.run;
        if self.dry_run {
            return Ok(show_plan(&planned, output));
        }
        request.files = files_of(self.out.as_deref())?;
        let client = starter::server_for(home, &request.config.cwd).await?;
        let follower = Follower::new(&client, home)?;
        let HandledView { view, took_effect } = client.call(&StartCouncil { request, env: caller.env }).await?;
        Ok(show_verdict(&follow::wait_for_end(follower, view, took_effect).await, output))
    }

    fn request(&self, cwd: PathBuf, home: &Home) -> Result<CouncilRequest> {
        question::refuse_bare_word::<Verb>("council", self.question.plain())?;
        let panel = self.panel.as_ref().map(|name| panel(home, name)).transpose()?;
        let panel = panel.unwrap_or(Panel { rounds: 1, ..Panel::default() });
        let members = self.members.as_deref().map(text::names);
        if members.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::invalid("--members names nobody."));
        }
        let search = self.lookup.resolve()?;
        let config = CouncilConfig {
            question: self.question.read(TEXT_LIMIT)?,
            cwd,
            agents_dir: search.agents_dir,
            strict_agents_dir: search.strict_agents_dir,
            enable_roles: search.enable_roles,
            members: members.unwrap_or(panel.members),
            chairman: self.chairman.clone().unwrap_or(panel.chairman),
            fallback: self.chairman_fallback.clone(),
            rounds: self.rounds.unwrap_or(panel.rounds),
            quorum: self.quorum,
            min_successful: self.min_successful_members,
            timeouts: self.limits.applied_to(Default::default())?,
            pauses: self.pause,
            ..CouncilConfig::default()
        };
        Ok(CouncilRequest {
            config,
            runs_dir: runs_dir(self.run_dir.clone().or(self.results_dir.clone()))?,
            ..CouncilRequest::default()
        })
    }

    /// Reports a council that could not start, on the terminal and in the `--out` file.
    fn refuse(&self, error: Error, output: &Output) -> ExitCode {
        let refusal = envelope::refusal(&error);
        if let Some(file) = &self.out
            && !self.dry_run
            && error.kind != ErrorKind::ResultPathConflict
        {
            outputs::write_refusal(&std::path::absolute(file).unwrap_or(file.clone()), &refusal);
        }
        if output.json {
            output.show(&refusal, String::new);
        }
        output.note(&format!("error: {error}"));
        ExitCode::FAILURE
    }
}

/// Reads a saved panel without starting a server. Where there is no database yet, no panel is known.
fn panel(home: &Home, name: &str) -> Result<Panel> {
    Store::peek(&home.database(), |db| panels::find(db, name)).map_err(|error| match error.kind {
        ErrorKind::JournalFailure => panels::unknown(name),
        _ => error,
    })
}

fn files_of(out: Option<&Path>) -> Result<Files> {
    Ok(Files { out: out.map(files::writable_file).transpose()?, redirections: platform::redirections() })
}

/// A connection to the server, for the subcommands that act on councils which exist already.
struct Connection<'a> {
    client: Client,
    home: &'a Home,
    output: &'a Output,
}

impl Connection<'_> {
    async fn act(&self, verb: Verb, cwd: PathBuf) -> Result<ExitCode> {
        match verb {
            Verb::Resume(resume) => return self.resume(resume).await,
            Verb::Retry(Whom { which, agent }) => {
                return self.steer_and_wait(&which, Move::Retry { agent }.into(), host::own_env(), None).await;
            }
            Verb::Chair(Whom { which, agent }) => {
                let action = Move::Chair { agent };
                if self.get(&which).await?.run.state.has_ended() {
                    return self.steer_and_wait(&which, action.into(), host::own_env(), None).await;
                }
                self.show_status(&self.steer(&which, action.into()).await?);
            }
            Verb::Ask { which, to, question } => {
                let text = question.read(TEXT_LIMIT)?;
                return self.ask(&which, FollowUp { text, to }).await;
            }
            Verb::Status { which, copy } => {
                let view = self.get(&which).await?;
                copy.export(&view)?;
                self.show_status(&view);
            }
            Verb::Pause(which) => self.show_status(&self.steer(&which, Move::Pause.into()).await?),
            Verb::Drop(Whom { which, agent }) => {
                self.show_status(&self.steer(&which, Move::Drop { member: agent }.into()).await?)
            }
            Verb::Cancel(which) => {
                let cancel = CancelRun { run: RunName::of::<CouncilWorkflow>(&which.id) };
                self.show_status(&self.client.call(&cancel).await?.typed()?);
            }
            Verb::List { limit } => {
                let councils = self.client.call(&ListCouncils { project: git::project(&cwd).id, limit }).await?;
                let row =
                    |it: &CouncilRow| vec![it.id.to_string(), text::head(&it.headline, 60), text::head(&it.title, 60)];
                let statuses: Vec<&Value> = councils.iter().map(|council| &council.status).collect();
                self.output.show(&json!({"mode": "council-list", "councils": statuses}), || {
                    if councils.is_empty() {
                        "This project has no councils.".into()
                    } else {
                        output::table(&councils.iter().map(row).collect::<Vec<_>>())
                    }
                });
            }
            Verb::Open { which, browser } => {
                let opener = browser.opener()?;
                let council = self.get(&which).await?.run;
                let folder = Some(council.config.cwd.clone()).filter(|folder| folder.is_dir()).unwrap_or(cwd);
                opener.show(&self.client, folder, Some(council.path())).await?.print(self.output);
            }
            Verb::Export { which, out } => {
                let document = markdown::document(&self.get(&which).await?.run);
                self.output.deliver("markdown", &document, out.as_deref())?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn resume(&self, resume: Resume) -> Result<ExitCode> {
        let mut council = self.get(&resume.which).await?.run;
        let steering = Steering {
            action: Move::Resume { context: resume.context },
            files: files_of(if resume.dry_run { None } else { resume.out.as_deref() })?,
            refresh: !resume.keep_results,
            timeouts: if resume.limits.is_given() {
                Some(resume.limits.applied_to(council.config.timeouts)?)
            } else {
                None
            },
        };
        if resume.dry_run {
            steering.preview(&mut council, &host::own_env(), self.home).await?;
            return Ok(show_plan(&council, self.output));
        }
        self.steer_and_wait(&resume.which, steering, resume.credit.env(), Some(&resume.copy)).await
    }

    /// Sends a command that makes the council run again, waits for its end, and prints its verdict.
    async fn steer_and_wait(
        &self,
        which: &Which,
        mut steering: Steering,
        env: Env,
        copy: Option<&RunDir>,
    ) -> Result<ExitCode> {
        steering.files.redirections = platform::redirections();
        let follower = Follower::new(&self.client, self.home)?;
        let before = self.get(which).await?.run;
        let view = self.send(which, CouncilCommand::Steer(steering), env).await?;
        for warning in view.run.warnings.iter().filter(|warning| !before.warnings.contains(warning)) {
            Output::alert(warning);
        }
        let view = follow::wait_for_end(follower, view, before.state != RunState::Running).await;
        let code = show_verdict(&view, self.output);
        if let Some(Err(error)) = copy.map(|copy| copy.export(&view)) {
            return Ok(Output { json: false }.fail(error));
        }
        Ok(code)
    }

    /// Asks a follow-up question, waits for the answers, and prints them.
    async fn ask(&self, which: &Which, follow_up: FollowUp) -> Result<ExitCode> {
        let follower = Follower::new(&self.client, self.home)?;
        let view = self.send(which, CouncilCommand::Ask(follow_up), host::own_env()).await?;
        let index = view.run.data.follow_ups.len().saturating_sub(1);
        let council = follow::wait_for_answers(follower, view, index).await.run;
        let answer = |it: &model::CouncilStep| {
            format!(
                "── {}\n{}",
                it.agent(),
                it.turn().failure().map_or(it.text().to_owned(), |error| format!("error: {error}"))
            )
        };
        let readable = || council.answers_to(index).map(answer).collect::<Vec<_>>().join("\n\n");
        self.output.show(&envelope::follow_up(&council, index), readable);
        Ok(u8::from(council.answers_to(index).any(|it| it.turn().failure().is_some())).into())
    }

    async fn get(&self, which: &Which) -> Result<CouncilView> {
        self.client.run(&which.id).await
    }

    async fn steer(&self, which: &Which, steering: Steering) -> Result<CouncilView> {
        self.send(which, CouncilCommand::Steer(steering), host::own_env()).await
    }

    async fn send(&self, which: &Which, command: CouncilCommand, env: Env) -> Result<CouncilView> {
        self.client.call(&CommandCouncil { id: which.id.clone(), command, env }).await
    }

    fn show_status(&self, CouncilView { run: council, url }: &CouncilView) {
        self.output.show(&envelope::status(council, url), || {
            let progress = CouncilProgress::of(council);
            let row = |slot: &councils::progress::Slot| {
                let why = slot.fault().map(|fault| fault.message).unwrap_or_default();
                vec![slot.inputs.stage.noun().into(), slot.agent.into(), slot.state.to_string(), why]
            };
            let rows = output::table(&progress.slots().map(row).collect::<Vec<_>>());
            format!("{}\n{}.\n\n{rows}\n{url}", council.title, progress.headline())
        });
    }
}

impl RunDir {
    /// Copies the council's files to `--run-dir`, if that flag was given.
    fn export(&self, CouncilView { run: council, url }: &CouncilView) -> Result<()> {
        let Some(folder) = &self.run_dir else { return Ok(()) };
        let folder = files::writable_folder(&folder.join(council.id.as_str()), "run folder")?;
        // A folder that the server is still writing to is left to it.
        if folder == council.data.run_dir && council.state == RunState::Running {
            return Ok(());
        }
        let copy = Export { folder, out: None, ..councils::export::of(council, url) };
        if copy.is_sealed(&copy.folder) {
            Output { json: false }
                .note("No copy was written: the members are at work, and could read it in the project.");
            return Ok(());
        }
        copy.write_copy()
    }
}

/// Prints the turns that the council would take, for `--dry-run`.
fn show_plan(council: &model::Council, output: &Output) -> ExitCode {
    output.show(&councils::dry_run(council), || {
        let turns = CouncilProgress::of(council).outlook();
        let row = |(stage, agent): &(model::Stage, &str)| {
            vec![stage.noun().into(), agent.to_string(), council.agent(agent).map(|it| it.line()).unwrap_or_default()]
        };
        let fallback = if turns.is_empty() { None } else { council.config.fallback.as_ref() };
        let more = fallback.map(|agent| format!(", and one by {agent} if the chair fails")).unwrap_or_default();
        let rows = output::table(&turns.iter().map(row).collect::<Vec<_>>());
        format!("{rows}That is {}{more}. Nobody was called.", text::count(turns.len(), "turn"))
    });
    for warning in &council.warnings {
        output.note(&format!("warning: {warning}"));
    }
    ExitCode::SUCCESS
}

/// Prints how the council ended or paused and what can be done next, and returns the exit code.
fn show_verdict(CouncilView { run: council, url }: &CouncilView, output: &Output) -> ExitCode {
    let progress = CouncilProgress::of(council);
    output.show_markdown(&envelope::envelope(council, url), || markdown::verdict(council));
    output.note(&format!("\n── {} · {}", council.id, council.spend().line()));
    let short = council.short_id();
    output
        .note(&format!("Read every position with `convene council export {short}` or `convene council open {short}`."));
    if progress.verdict().is_some_and(|verdict| synthesis::options_in(verdict.text()).len() >= 2) {
        output.note(&format!("`convene vote --from-council {short}` puts the chair's options to a vote."));
    }
    let turns = Move::Resume { context: None }.turns(council).unwrap_or_default();
    if turns > 0 {
        output.note(&format!("`convene council resume {short}` goes on, with up to {}.", text::count(turns, "turn")));
    }
    if let Some(pause) = &council.credit_pause {
        let advice = format!("`convene council resume {short}` pays for one stage, and with --allow-credit for all.");
        Output { json: false }.note(&format!("{pause} {advice}"));
    }
    let has_paused_as_asked = council.state == RunState::Paused && council.credit_pause.is_none();
    u8::from(!progress.is_success() && !has_paused_as_asked).into()
}
