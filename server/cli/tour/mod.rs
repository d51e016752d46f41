//! `convene tour`: the real server and runtime, in a throwaway home, with agents that read from a script.

pub mod author;
mod repository;
mod script;

use super::{Output, browser::Browser, client::Client};
use crate::{
    councils::{CouncilRequest, model::CouncilConfig},
    deliberations::{VoteRequest, policy::Choice},
    flows::Draft,
    host::{Home, files, platform::sandbox},
    http::{
        self, Server,
        api::{
            councils::StartCouncil,
            deliberations::StartVote,
            implementations::StartImplementation,
            reviews::{ReviewView, StartReview},
            rooms::{OpenRoom, RoomCall, RoomKey, RoomRequest, SendResponse, WaitForAnswers},
            runs::{GetRun, RunName, RunView},
        },
    },
    implement::{ImplementRequest, TaskInput},
    model::{
        Env, Error, ErrorKind, Result,
        check::{CheckRequest, SandboxConsent},
        turn_options::TextSeat,
    },
    reviews::{
        ReviewRequest,
        change::Selection,
        findings::{self, Finding},
    },
    rooms::{Opening, Question},
    runs::Workflow,
};
use script::Script;
use std::{path::PathBuf, process::ExitCode};

const REVIEWER: &str = "scripted-reviewer";

/// See a room, a review, a council, a vote and an implementation, played by scripted agents
///
/// It needs no account and no CLI, and calls no model. It runs in a throwaway folder until Ctrl-C, apart from your own
/// agents and history.
#[derive(clap::Args)]
pub struct Tour {
    /// Where to open it
    #[arg(long, value_enum, default_value_t)]
    browser: Browser,
}

impl Tour {
    pub async fn run(self, output: &Output) -> Result<ExitCode> {
        super::must_be_a_person("start a server")?;
        let opener = self.browser.opener()?;
        let script = Script::load()?;
        let folder = tempfile::TempDir::with_prefix("convene-tour-");
        let folder = folder.map_err(|cause| Error::io("make a folder in", &std::env::temp_dir(), &cause))?;
        let home = Home::at(&folder.path().join("state"));
        let cwd = files::writable_folder(&folder.path().join("shop-api"), "folder")?;
        home.create()?;
        script.clone().serve(&home).await?;
        author::install(&home)?;

        http::mark_as_scripted();
        let mut server = tokio::spawn(Server::start(home.clone()).await?.run(false));
        let (client, _) = Client::connect(&home).await?.ok_or(Error::internal("the tour's server does not answer"))?;
        // With only git on its PATH and a home of its own, the tour can find none of the user's CLIs, keys or agents.
        let env = Env::from_iter([("HOME", folder.path()), ("PATH", folder.path())]);
        let repository = repository::create(&cwd, folder.path(), &script, &env).await;
        if let Err(error) = &repository {
            output.warn(format!("The tour has no review and no implementation, which need git. {}", error.message));
        }
        let player = TourPlayer { client, env, cwd, script, has_repository: repository.is_ok() };
        let room = player.open_room().await?;
        opener
            .show_with(&player.client, player.cwd.clone(), Some(format!("/rooms/{room}")), player.env.clone())
            .await?
            .print(output);
        output.note("The agents are scripted. A review, a council, a vote and an implementation follow the room, in the list on the left. Ctrl-C ends the tour.");
        let ended = tokio::select! {
            ended = &mut server => ended,
            played = player.play(&room) => match played {
                Err(error) if !matches!(error.kind, ErrorKind::Interrupted | ErrorKind::ServerUnavailable) => return Err(error),
                _ => server.await,
            },
        };
        ended.map(|()| ExitCode::SUCCESS).map_err(Error::internal)
    }
}

/// Starts the tour's room, review, council, vote and implementation, as a user's commands would.
struct TourPlayer {
    client: Client,
    env: Env,
    cwd: PathBuf,
    script: Script,
    has_repository: bool,
}

impl TourPlayer {
    async fn open_room(&self) -> Result<String> {
        let title = Some(self.script.title.clone());
        let participants = self.script.members();
        let opening = Opening {
            title,
            cwd: self.cwd.clone(),
            participants,
            initiator_host: Some("the tour".into()),
            ..Opening::default()
        };
        Ok(self.client.call(&OpenRoom { request: opening, env: self.env.clone() }).await?.room.room_id.to_string())
    }

    /// Asks the room's question, starts the review, holds the council and its vote, and has the review's findings fixed.
    async fn play(&self, room: &str) -> Result<()> {
        let question = Question { text: self.script.opening.clone(), ..Question::default() };
        if let SendResponse::Queued { message, .. } = self.call_room(room, question).await? {
            self.call_room(room, WaitForAnswers { under: message.number, quiet: true, ..WaitForAnswers::default() })
                .await?;
        }

        let host = Some("the tour".to_owned());
        let mut review = None;
        if self.has_repository {
            let request = ReviewRequest {
                selection: Selection { cwd: self.cwd.clone(), ..Selection::default() },
                reviewers: self.script.members(),
                host: host.clone(),
                ..ReviewRequest::default()
            };
            review = Some(self.client.call(&StartReview { request, env: self.env.clone() }).await?.view);
        }
        self.hold_council_and_vote(room, host.clone()).await?;
        match review {
            Some(review) => self.fix(review, host).await,
            None => Ok(()),
        }
    }

    async fn fix(&self, review: ReviewView, host: Option<String>) -> Result<()> {
        let review = self.ended(review).await?.run;
        // The visitor may have stopped the review, or dismissed its findings.
        if !findings::of(&review).iter().any(Finding::counts) {
            return Ok(());
        }
        let request = ImplementRequest {
            cwd: self.cwd.clone(),
            task: TaskInput { review: Some(review.id.to_string()), ..TaskInput::default() },
            authors: vec![author::NAME.to_owned()],
            reviewers: vec![REVIEWER.to_owned()],
            check: CheckRequest { commands: vec![". ./lint.sh".to_owned()], ..CheckRequest::default() },
            // All of the code is the tour's own, so a machine without a sandbox can play it too.
            consent: SandboxConsent { no_sandbox: sandbox::availability().is_err(), setup_network: false },
            host,
            ..ImplementRequest::default()
        };
        self.client.call(&StartImplementation { request, env: self.env.clone() }).await.map(drop)
    }

    async fn ended<W: Workflow>(&self, mut view: RunView<W>) -> Result<RunView<W>> {
        while !view.run.state.has_ended() {
            let run = RunName::of::<W>(&view.run.id);
            view = self.client.call(&GetRun { run, seen: Some(view.run.revision) }).await?.typed()?;
        }
        Ok(view)
    }

    async fn hold_council_and_vote(&self, room: &str, host: Option<String>) -> Result<()> {
        let config = CouncilConfig {
            question: self.script.question.clone(),
            room: Some(room.to_owned()),
            cwd: self.cwd.clone(),
            members: self.script.members(),
            chairman: script::CHAIR.into(),
            rounds: 2,
            text_seat: TextSeat::Allowed,
            ..CouncilConfig::default()
        };
        let request = CouncilRequest { config, host: host.clone(), ..CouncilRequest::default() };
        let view = self.ended(self.client.call(&StartCouncil { request, env: self.env.clone() }).await?.view).await?;
        let draft = Draft::of_council(&view.run);
        // The visitor may have stopped the council before it named any options.
        if draft.options.len() < 2 {
            return Ok(());
        }
        let request = VoteRequest {
            question: Some(self.script.vote_question.clone()),
            background: Some(draft.background).filter(|background| !background.is_empty()),
            options: Some(
                draft
                    .options
                    .into_iter()
                    .map(|option| Choice { id: option.id, description: Some(option.text) })
                    .collect(),
            ),
            quorum: Some("2/3".into()),
            rounds: Some(2),
            max_attempts: Some(2 * draft.voters.len()),
            deadline: Some("2h".into()),
            require_human_approval: true,
            text_only_consent: draft.voters.clone(),
            seats: Some(draft.voters),
            paths: draft.paths,
            host,
            ..VoteRequest::default()
        };
        self.client.call(&StartVote { request, env: self.env.clone() }).await.map(drop)
    }

    async fn call_room<R: RoomRequest>(&self, room: &str, request: R) -> Result<R::Response> {
        let room = RoomKey { key: room.to_owned(), project: None };
        self.client.call(&RoomCall { room, request, env: self.env.clone() }).await
    }
}
