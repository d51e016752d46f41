//! The `chat` actions that start turns and wait for them.

use super::{AskArgs, readable, run::ChatClient};
use crate::{
    cli::client,
    host::platform::StopSignals,
    http::api::rooms::{CancelTurns, MessageList, RoomRequest, SendResponse, WaitForAnswers},
    model::{Env, Error, Result, duration, id::RoomId},
    rooms::{
        Format, Question,
        model::Body,
        record::{self, MessageRecord},
    },
    store::Store,
};
use serde_json::{Value, json};
use std::{collections::HashSet, process::ExitCode};

/// The answers that a request has queued under one message.
struct QueuedAnswers {
    room_name: String,
    room_id: RoomId,
    message: MessageRecord,
    count: usize,
    /// The command asked one agent, and does not wait for the rest of the room.
    single: bool,
}

impl ChatClient<'_> {
    /// Asks a question and waits for its answers. With `only`, exactly `to` is asked, and the rest of the room is not waited for.
    pub(super) async fn ask(
        &self,
        room: &str,
        to: Vec<String>,
        only: bool,
        format: Option<Format>,
        ask: &AskArgs,
    ) -> Result<ExitCode> {
        let text =
            if format == Some(Format::Merge) { ask.text.get()?.unwrap_or_default() } else { ask.text.required()? };
        let timeout = ask.timeout.as_deref().map(duration::parse).transpose()?;
        let question = Question {
            text,
            to,
            format,
            ignore_mentions: only,
            permission: ask.permission,
            timeout_ms: timeout.map(|limit| limit.as_millis() as u64),
            search: ask.lookup.resolve()?,
            ..Question::default()
        };
        self.converse(room, question, ask.credit.env(), only).await
    }

    /// Sends a request that may start turns, and prints their answers. With `single`, it waits for no other turn.
    pub(super) async fn converse(
        &self,
        room: &str,
        request: impl RoomRequest<Response = SendResponse>,
        env: Env,
        single: bool,
    ) -> Result<ExitCode> {
        let signals = StopSignals::listen().map_err(Error::internal)?;
        let queued = match self.call_with_env(room, request, env).await? {
            SendResponse::Queued { session_id, room_id, message, answers } => {
                let agents: Vec<&str> = answers.iter().map(|answer| &*answer.author).collect();
                self.output.note(&format!("Asking {}…\n", agents.join(", ")));
                QueuedAnswers { room_name: session_id, room_id, message, count: answers.len(), single }
            }
            SendResponse::Posted { session_id, message } => {
                // A hand-over that needs no turn is answered with the room's notice, which says why.
                let note = if message.author == "convene" {
                    message.text.as_str()
                } else {
                    "Nobody was asked, so the message is there as context. Mention an agent or @all, or pass --to."
                };
                let report = json!({"status": "posted", "session_id": session_id, "message": message, "answers": [], "warnings": [note]});
                self.output.show(&report, || note.into());
                return Ok(ExitCode::SUCCESS);
            }
            idle @ SendResponse::Idle { .. } => {
                self.report(&idle);
                return Ok(ExitCode::SUCCESS);
            }
            forked @ SendResponse::Forked { .. } => {
                self.report(&forked);
                return Ok(ExitCode::FAILURE);
            }
        };

        let MessageList { messages: answers, held, .. } = self.follow(&queued, signals).await?;
        if let Some(held) = &held {
            self.output.note(&format!("{held} `convene chat continue {}` goes on.", queued.room_name));
        }
        if self.output.json {
            self.output.show(&report(&queued, &answers, held), String::new);
        }
        Ok(if record::overall_status(&answers) == "success" { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// Waits for the answers, and shows a person each one as it ends. A signal cancels them.
    async fn follow(&self, queued: &QueuedAnswers, signals: StopSignals) -> Result<MessageList> {
        let room = &queued.room_id;
        let under = queued.message.number;
        let wait = || WaitForAnswers { under, ..WaitForAnswers::default() };
        let mut printed = HashSet::new();
        let work = async {
            if !self.output.json {
                for count in 1..=queued.count {
                    let mut found = self.call(room, WaitForAnswers { at_least: Some(count), ..wait() }).await?;
                    found.messages.retain(|answer| answer.cursor.is_some());
                    self.print_new(&found.messages, &mut printed);
                }
            }
            self.call(room, WaitForAnswers { quiet: !queued.single, ..wait() }).await
        };
        let cancel = async {
            self.call(room, CancelTurns { under: Some(under), participant: None }).await?;
            self.call(room, WaitForAnswers { led_to: !queued.single, ..wait() }).await
        };
        let found = match client::cancellable(signals, work, cancel).await {
            Ok(found) => found,
            Err(error) => {
                let messages = self.last_known(room, under, &error).map_err(|_| error)?;
                MessageList { room_name: queued.room_name.clone(), cursor: 0, messages, held: None }
            }
        };
        if !self.output.json {
            self.print_new(&found.messages, &mut printed);
        }
        Ok(found)
    }

    fn print_new(&self, answers: &[MessageRecord], printed: &mut HashSet<i64>) {
        for answer in answers {
            if printed.insert(answer.number) {
                self.output.show(answer, || readable::messages(std::slice::from_ref(answer)));
                self.output.note("");
            }
        }
    }

    /// Reads the answers as they were last stored, for when the server cannot be asked.
    fn last_known(&self, room: &RoomId, under: i64, error: &Error) -> Result<Vec<MessageRecord>> {
        let mut answers = Store::peek(&self.home.database(), |db| db.answers_since(room, under))?;
        for answer in &mut answers {
            if let Body::Answer { turn, .. } = &mut answer.body {
                turn.abandon(error);
            }
        }
        Ok(answers.iter().map(Into::into).collect())
    }
}

/// Builds the one object that a program gets, with all the answers in it.
fn report(queued: &QueuedAnswers, answers: &[MessageRecord], held: Option<String>) -> Value {
    let mut report = json!({
        "status": record::overall_status(answers),
        "session_id": queued.room_name,
        "message": queued.message,
        "answers": answers,
        "held": held,
    });
    if queued.single
        && let [only] = answers
    {
        report["participant"] = json!(only.author);
        report["result"] = json!(only.text);
        if let Some(error) = only.answer.as_ref().and_then(|answer| answer.error.as_ref()) {
            report["error"] = json!(error.message);
            report["error_kind"] = json!(error.kind);
        }
    }
    report
}
