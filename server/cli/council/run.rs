//! Carries out each `council` command.

use super::{Convening, Council, Resume, RunDir, Verb, Which, Whom, follow::Watch};
use crate::{
    cli::{Output, client::Client, output, runs_dir, starter},
    councils::{
        self, Files, Move, Proposal, Steering, TEXT_LIMIT, envelope, markdown,
        model::{self, CouncilConfig, Panel},
        progress::CouncilProgress,
    },
    host::{self, Home, files, git, outputs, platform},
    http::api::councils::{
        AskFollowUp, CancelCouncil, CouncilStarted, CouncilView, FollowUpAsked, GetCouncil, ListCouncils, StartCouncil,
        SteerCouncil,
    },
    model::{Env, Error, ErrorKind, Result, text},
    runtime::Caller,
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
            let ran = async { self.convening.run(cwd?, home, output).await }.await;
            return Ok(ran.unwrap_or_else(|error| self.convening.refuse(error, output)));
        };
        let cwd = cwd?;
        Session { client: starter::server_for(home, &cwd).await?, home, output }.act(verb, cwd).await
    }
}

impl Convening {
    async fn run(&self, cwd: PathBuf, home: &Home, output: &Output) -> Result<ExitCode> {
        let caller = Caller { env: self.credit.env(), job: None, peer: None };
        let mut proposal = self.proposal(cwd, home)?;
        let (planned, _) = proposal.prepare(caller.initiator(None), &caller.env, home)?;
        if self.dry_run {
            return Ok(show_plan(&planned, output));
        }
        proposal.files = files_of(self.out.as_deref())?;
        let client = starter::server_for(home, &proposal.charter.cwd).await?;
        let watch = Watch::new(&client, home)?;
        let CouncilStarted { view, is_new } = client.call(&StartCouncil { proposal, env: caller.env }).await?;
        Ok(show_verdict(&watch.council(view, is_new).await, output))
    }

    fn proposal(&self, cwd: PathBuf, home: &Home) -> Result<Proposal> {
        let panel = self.panel.as_ref().map(|name| panel(home, name)).transpose()?;
        let panel = panel.unwrap_or(Panel { rounds: 1, ..Panel::default() });
        let members = self.members.as_deref().map(text::names);
        if members.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::invalid("--members names nobody."));
        }
        let search = self.lookup.resolve()?;
        let charter = CouncilConfig {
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
            timeouts: self.limits.over(Default::default())?,
            pauses: self.pause,
            ..CouncilConfig::default()
        };
        Ok(Proposal {
            charter,
            runs_dir: runs_dir(self.run_dir.clone().or(self.results_dir.clone()))?,
            ..Proposal::default()
        })
    }

    fn refuse(&self, error: Error, output: &Output) -> ExitCode {
        let refusal = envelope::refusal(&error);
        if let Some(file) = self.out.as_ref().filter(|_| !self.dry_run && error.kind != ErrorKind::ResultPathConflict) {
            outputs::write_refusal(&std::path::absolute(file).unwrap_or(file.clone()), &refusal);
        }
        if output.json {
            output.show(&refusal, String::new);
        }
        output.note(&format!("error: {error}"));
        ExitCode::FAILURE
    }
}

fn panel(home: &Home, name: &str) -> Result<Panel> {
    Store::peek(&home.database(), |db| db.panel(name)).map_err(|error| match error.kind {
        ErrorKind::JournalFailure => Panel::unknown(name),
        _ => error,
    })
}

fn files_of(out: Option<&Path>) -> Result<Files> {
    Ok(Files { out: out.map(files::writable_file).transpose()?, redirections: platform::redirections() })
}

struct Session<'a> {
    client: Client,
    home: &'a Home,
    output: &'a Output,
}

impl Session<'_> {
    async fn act(&self, verb: Verb, cwd: PathBuf) -> Result<ExitCode> {
        match verb {
            Verb::Resume(resume) => return self.resume(resume).await,
            Verb::Retry(Whom { which, agent }) => {
                return self.go_on(&which, Move::Retry { agent }.into(), host::own_env(), None).await;
            }
            Verb::Chair(Whom { which, agent }) => {
                let action = Move::Chair { agent };
                if self.get(&which).await?.council.state.has_ended() {
                    return self.go_on(&which, action.into(), host::own_env(), None).await;
                }
                self.show_status(&self.steer(&which, action.into()).await?);
            }
            Verb::Ask { which, to, question } => {
                let text = question.read(TEXT_LIMIT)?;
                return self.ask(AskFollowUp { id: which.id, text, to, env: host::own_env() }).await;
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
            Verb::Cancel(which) => self.show_status(&self.client.call(&CancelCouncil { id: which.id }).await?),
            Verb::List { limit } => {
                let councils = self.client.call(&ListCouncils { project: git::project(&cwd).id, limit }).await?;
                let row = |it: &Value| {
                    ["run_id", "headline", "title"].map(|key| text::head(it[key].as_str().unwrap_or("?"), 60)).to_vec()
                };
                self.output.show(&json!({"mode": "council-list", "councils": councils}), || {
                    match councils.is_empty() {
                        true => "This project has no councils.".into(),
                        false => output::table(&councils.iter().map(row).collect::<Vec<_>>()),
                    }
                });
            }
            Verb::Open { which, browser } => {
                let (opener, council) = (browser.opener()?, self.get(&which).await?.council);
                let folder = Some(council.charter.cwd).filter(|folder| folder.is_dir()).unwrap_or(cwd);
                opener.show(&self.client, folder, Some(format!("/councils/{}", council.id))).await?.print(self.output);
            }
            Verb::Export { which, out } => {
                let document = markdown::document(&self.get(&which).await?.council);
                self.output.deliver("markdown", &document, out.as_deref())?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn resume(&self, resume: Resume) -> Result<ExitCode> {
        let mut council = self.get(&resume.which).await?.council;
        let steering = Steering {
            action: Move::Resume { context: resume.context },
            files: files_of(resume.out.as_deref().filter(|_| !resume.dry_run))?,
            refresh: !resume.keep_results,
            timeouts: Some(resume.limits.over(council.charter.timeouts)?).filter(|_| resume.limits.is_given()),
        };
        if resume.dry_run {
            steering.prepare(&mut council, &host::own_env(), self.home).await?;
            return Ok(show_plan(&council, self.output));
        }
        self.go_on(&resume.which, steering, resume.credit.env(), Some(&resume.copy)).await
    }

    async fn go_on(&self, which: &Which, mut steering: Steering, env: Env, copy: Option<&RunDir>) -> Result<ExitCode> {
        steering.files.redirections = platform::redirections();
        let watch = Watch::new(&self.client, self.home)?;
        let before = self.get(which).await?.council;
        let view = self.client.call(&SteerCouncil { id: which.id.clone(), steering, env }).await?;
        let news = view.council.course.warnings.iter().filter(|warning| !before.course.warnings.contains(warning));
        news.for_each(|warning| Output { json: false }.note(warning));
        let view = watch.council(view, before.state != model::State::Running).await;
        let code = show_verdict(&view, self.output);
        if let Some(Err(error)) = copy.map(|copy| copy.export(&view)) {
            return Ok(Output { json: false }.fail(error));
        }
        Ok(code)
    }

    async fn ask(&self, request: AskFollowUp) -> Result<ExitCode> {
        let watch = Watch::new(&self.client, self.home)?;
        let FollowUpAsked { view, index } = self.client.call(&request).await?;
        let council = watch.follow_up(view, index).await.council;
        let answer = |it: &model::CouncilStep| {
            format!(
                "── {}\n{}",
                it.agent(),
                it.turn.failure().map_or(it.text().to_owned(), |error| format!("error: {error}"))
            )
        };
        let readable = || council.answers_to(index).map(answer).collect::<Vec<_>>().join("\n\n");
        self.output.show(&envelope::follow_up(&council, index), readable);
        Ok(u8::from(council.answers_to(index).any(|it| it.turn.failure().is_some())).into())
    }

    async fn get(&self, which: &Which) -> Result<CouncilView> {
        self.client.call(&GetCouncil { id: which.id.clone(), seen: None }).await
    }

    async fn steer(&self, which: &Which, steering: Steering) -> Result<CouncilView> {
        self.client.call(&SteerCouncil { id: which.id.clone(), steering, env: host::own_env() }).await
    }

    fn show_status(&self, CouncilView { council, url }: &CouncilView) {
        self.output.show(&envelope::status(council, url), || {
            let progress = CouncilProgress::of(council);
            let row = |slot: &councils::progress::Slot| {
                let why = slot.fault().map(|fault| fault.message).unwrap_or_default();
                vec![slot.brief.stage.noun().into(), slot.agent.into(), slot.part.to_string(), why]
            };
            let rows = output::table(&progress.slots().map(row).collect::<Vec<_>>());
            format!("{}\n{}.\n\n{rows}\n{url}", council.title, progress.headline())
        });
    }
}

impl RunDir {
    fn export(&self, CouncilView { council, url }: &CouncilView) -> Result<()> {
        let Some(folder) = &self.run_dir else { return Ok(()) };
        let folder = files::writable_folder(&folder.join(&council.id), "run folder")?;
        // A folder that the server is still writing to is left to it.
        if folder == council.course.run_dir && council.state == model::State::Running {
            return Ok(());
        }
        if councils::export::is_sealed(council, &folder) {
            Output { json: false }
                .note("No copy was written: the members are at work, and could read it in the project.");
            return Ok(());
        }
        councils::export::copy_to(&folder, council, url)
    }
}

fn show_plan(council: &model::Council, output: &Output) -> ExitCode {
    output.show(&councils::dry_run(council), || {
        let turns = CouncilProgress::of(council).outlook();
        let row = |(stage, agent): &(model::Stage, &str)| {
            vec![stage.noun().into(), agent.to_string(), council.seat(agent).map(|it| it.line()).unwrap_or_default()]
        };
        let fallback = council.charter.fallback.as_ref().filter(|_| !turns.is_empty());
        let more = fallback.map(|agent| format!(", and one by {agent} if the chair fails")).unwrap_or_default();
        let rows = output::table(&turns.iter().map(row).collect::<Vec<_>>());
        format!("{rows}That is {}{more}. Nobody was called.", text::count(turns.len(), "turn"))
    });
    council.course.warnings.iter().for_each(|warning| output.note(&format!("warning: {warning}")));
    ExitCode::SUCCESS
}

fn show_verdict(CouncilView { council, url }: &CouncilView, output: &Output) -> ExitCode {
    let progress = CouncilProgress::of(council);
    output.show(&envelope::envelope(council, url), || markdown::verdict(council));
    output.note(&format!("\n── {} · {}", council.id, council.spend().line()));
    let short = text::tail(&council.id, 4);
    output
        .note(&format!("Read every position with `convene council export {short}` or `convene council open {short}`."));
    let turns = Move::Resume { context: None }.turns(council).unwrap_or_default();
    if turns > 0 {
        output.note(&format!("`convene council resume {short}` goes on, with up to {}.", text::count(turns, "turn")));
    }
    if let Some(pause) = &council.course.credit_pause {
        let advice = format!("`convene council resume {short}` pays for one stage, and with --allow-credit for all.");
        Output { json: false }.note(&format!("{pause} {advice}"));
    }
    let has_paused_as_asked = council.state == model::State::Paused && council.course.credit_pause.is_none();
    u8::from(!progress.is_success() && !has_paused_as_asked).into()
}
