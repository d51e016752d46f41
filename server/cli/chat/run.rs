//! Carries out each `chat` action.

use super::{Action, Chat, OpenArgs, readable};
use crate::{
    cli::{Output, client::Client, starter},
    host::{self, Home, files, git},
    http::api::rooms::{
        CancelTurns, ContinueRoom, GetHistory, GetInbox, ListRooms, OpenRoom, PauseRoom, RecoverTurn, RetryTurn,
        RoomCall, RoomKey, RoomRequest, SendResponse,
    },
    model::{
        Env, Error, Result,
        id::ProjectId,
        text::{self, names},
    },
    rooms::{Forking, Note, Opening, Question},
};
use std::{
    cell::RefCell,
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::ExitCode,
};

/// A connection to the server, with what every `chat` action needs.
pub struct ChatClient<'a> {
    pub client: Client,
    pub home: &'a Home,
    pub output: &'a Output,
    pub cwd: PathBuf,
    project: ProjectId,
    /// The rooms that the action used, which `--conversation-dir` exports when it is done.
    rooms_to_export: RefCell<BTreeSet<String>>,
}

impl Chat {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let cwd = match &self.action {
            Action::Open(OpenArgs { project_root: Some(root), .. }) => files::existing_folder(root, "project root")?,
            _ => self.folder.resolve()?,
        };
        if let Some(folder) = &self.conversation_dir {
            std::fs::create_dir_all(folder).map_err(|cause| Error::io("create", folder, &cause))?;
        }
        let client = starter::server_for(home, &cwd).await?;
        let project = git::project(&cwd).id;
        let chat = ChatClient { client, home, output, cwd, project, rooms_to_export: RefCell::default() };
        let code = chat.act(self.action).await?;
        if let Some(folder) = &self.conversation_dir
            && let Err(error) = chat.export(folder).await
        {
            // The result has been printed, and stdout holds only one.
            Output { json: false }.note(&format!("error: the room was not exported. {error}"));
            return Ok(ExitCode::FAILURE);
        }
        Ok(code)
    }
}

impl ChatClient<'_> {
    async fn act(&self, action: Action) -> Result<ExitCode> {
        match action {
            Action::Say(say) => return self.say(say).await,
            Action::Continue { room, credit } => {
                return self.converse(room.get(), ContinueRoom {}, credit.env(), false).await;
            }
            Action::Pause { room } => {
                let paused = self.call(room.get(), PauseRoom {}).await?;
                self.output.show(&paused, || "Paused. `convene chat continue`, or a new question, goes on.".into());
            }
            Action::Turn { target, ask } => {
                let to = vec![target.required_agent()?];
                let question = Question { to, ignore_mentions: true, ..ask.question(ask.text.required()?)? };
                return self.converse(target.room.get(), question, ask.credit.env(), true).await;
            }
            Action::Retry { target, fresh, hand_to } => {
                let retry = RetryTurn { participant: Some(target.required_agent()?), fresh, hand_to };
                return self.converse(target.room.get(), retry, host::own_env(), true).await;
            }
            Action::Open(open) => self.open(open).await?,
            Action::Post { room, text } => {
                self.post(room.get(), Note { text: text.required()?, ..Note::default() }).await?
            }
            Action::Message { target, recipient, to, text } => {
                let to = recipient
                    .or(to)
                    .ok_or(Error::invalid("--to is missing.").hint("`chat post` writes to everyone."))?;
                let note = Note { text: text.required()?, from: target.agent(), to: Some(to), message_id: None };
                self.post(target.room.get(), note).await?;
            }
            Action::Inbox { target, since } => {
                let inbox = self
                    .call(target.room.get(), GetInbox { after: since.after.into(), participant: target.agent() })
                    .await?;
                self.output.show(&inbox, || readable::messages(&inbox.messages));
            }
            Action::Show { room, since } => {
                let history = self.call(room.get(), GetHistory { after: since.after.into() }).await?;
                self.output.show(&history, || {
                    format!("{}\n\n{}", readable::room(&history.room), readable::messages(&history.messages))
                });
            }
            Action::List { all } => {
                let project = if all { None } else { Some(self.project.to_string()) };
                let list = self.client.call(&ListRooms { project }).await?;
                for room in &list.rooms {
                    self.mark_for_export(&room.room_id);
                }
                self.output.show(&list, || readable::rooms(&list.rooms));
            }
            Action::Cancel { target } => {
                let done =
                    self.call(target.room.get(), CancelTurns { participant: target.agent(), under: None }).await?;
                self.output.show(&done, || format!("Stopped {}.", text::count(done.cancelled.len(), "turn")));
            }
            Action::Fork { target, reason, text } => {
                let request = Forking { participant: target.agent(), reason, message: text.get()?, upto: None };
                self.report(&self.call(target.room.get(), request).await?);
            }
            Action::Recover { chat_confirm: false, .. } => {
                return Err(Error::invalid(
                    "Recovery records that you have checked the interrupted turn, whose cost is unknown.",
                )
                .hint("Add --chat-confirm."));
            }
            Action::Recover { target, .. } => {
                let done =
                    self.call(target.room.get(), RecoverTurn { participant: Some(target.required_agent()?) }).await?;
                self.output.show(&done, || {
                    format!("{}'s interrupted turn is closed. It was not run again.", done.participant)
                });
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn open(&self, open: OpenArgs) -> Result<()> {
        let env = host::own_env();
        let opener = open.chat_browser.map(|browser| browser.opener()).transpose()?;
        let request = Opening {
            name: Some(open.room.get().to_owned()),
            title: open.title,
            cwd: self.cwd.clone(),
            relocate: open.project_root.is_some(),
            project_label: open.project_id,
            initiator_host: open.initiator_host,
            initiator_agent: open.initiator_agent,
            mode: open.mode,
            participants: names(&open.participants),
            permission: open.permission,
            reply_cap: open.reply_cap,
            search: open.lookup.resolve()?,
        };
        let mut opened = self.client.call(&OpenRoom { env, request }).await?;
        self.mark_for_export(&opened.room.room_id);
        if let Some(opener) = opener {
            opened.room.url =
                opener.show(&self.client, self.cwd.clone(), Some(format!("/rooms/{}", opened.room.room_id))).await?.url;
        }
        self.output.show(&opened, || readable::room(&opened.room));
        Ok(())
    }

    async fn post(&self, room: &str, note: Note) -> Result<()> {
        self.report(&self.call(room, note).await?);
        Ok(())
    }

    /// Prints the response to a message that started no turn.
    pub fn report(&self, sent: &SendResponse) {
        if let SendResponse::Forked { session_id, .. } = sent {
            self.mark_for_export(session_id);
        }
        self.output.show(sent, || readable::sent(sent));
    }

    /// Sends a request that starts no turn, and so needs no environment.
    pub async fn call<R: RoomRequest>(&self, room: &str, request: R) -> Result<R::Response> {
        self.call_with_env(room, request, Env::default()).await
    }

    pub async fn call_with_env<R: RoomRequest>(&self, room: &str, request: R, env: Env) -> Result<R::Response> {
        self.mark_for_export(room);
        let room = RoomKey { key: room.to_owned(), project: Some(self.project.to_string()) };
        self.client.call(&RoomCall { room, request, env }).await
    }

    pub fn mark_for_export(&self, room: &str) {
        self.rooms_to_export.borrow_mut().insert(room.to_owned());
    }

    async fn export(&self, folder: &Path) -> Result<()> {
        for room in self.rooms_to_export.take() {
            let history = self.call(&room, GetHistory { after: 0 }).await?;
            files::write_private(&folder.join(format!("{}.jsonl", history.room.session_id)), &history.to_jsonl())?;
        }
        Ok(())
    }
}
