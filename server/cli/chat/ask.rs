//! The `chat` actions that start turns and wait for them.

use super::{Asking, readable, run::Session};
use crate::{
    cli::client,
    host::platform::StopSignals,
    http::api::rooms::{CancelTurns, RoomRequest, SendResponse, WaitForAnswers},
    model::{Env, Error, Result, duration},
    rooms::{
        Format, Question,
        model::Body,
        record::{self, MessageRecord},
    },
    store::Store,
};
use serde_json::json;
use std::{cell::RefCell, process::ExitCode};

impl Session<'_> {
    /// With `only`, exactly `to` is asked, and the rest of the room is not waited for.
    pub(super) async fn ask(
        &self,
        room: &str,
        to: Vec<String>,
        only: bool,
        format: Option<Format>,
        asking: &Asking,
    ) -> Result<ExitCode> {
        let question = Question {
            text: if format == Some(Format::Merge) {
                asking.text.get()?.unwrap_or_default()
            } else {
                asking.text.required()?
            },
            to,
            format,
            ignore_mentions: only,
            permission: asking.permission,
            timeout_ms: asking
                .timeout
                .as_deref()
                .map(duration::parse)
                .transpose()?
                .map(|limit| limit.as_millis() as u64),
            search: asking.lookup.resolve()?,
            ..Question::default()
        };
        self.converse(room, question, asking.credit.env(), only).await
    }

    pub(super) async fn converse(
        &self,
        room: &str,
        request: impl RoomRequest<Response = SendResponse>,
        env: Env,
        single: bool,
    ) -> Result<ExitCode> {
        let signals = StopSignals::listen().map_err(Error::internal)?;
        let (session_id, room, message, owed) = match self.call_with_env(room, request, env).await? {
            SendResponse::Queued { session_id, room_id, message, answers } => {
                let agents: Vec<&str> = answers.iter().map(|answer| &*answer.author).collect();
                self.output.note(&format!("Asking {}…\n", agents.join(", ")));
                (session_id, room_id, message, answers.len())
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

        let wait = || WaitForAnswers { under: message.number, ..WaitForAnswers::default() };
        let printed = RefCell::new(Vec::new());
        // A person reads each answer as it ends. A program gets them all in one object.
        let print_new = |answers: &[MessageRecord]| {
            for answer in
                answers.iter().filter(|answer| !self.output.json && !printed.borrow().contains(&answer.number))
            {
                self.output.show(answer, || readable::messages(std::slice::from_ref(answer)));
                self.output.note("");
                printed.borrow_mut().push(answer.number);
            }
        };
        let work = async {
            for count in (1..=owed).filter(|_| !self.output.json) {
                let mut found = self.call(&room, WaitForAnswers { at_least: Some(count), ..wait() }).await?;
                found.messages.retain(|answer| answer.cursor.is_some());
                print_new(&found.messages);
            }
            self.call(&room, WaitForAnswers { quiet: !single, ..wait() }).await
        };
        let cancel = async {
            self.call(&room, CancelTurns { under: Some(message.number), participant: None }).await?;
            self.call(&room, WaitForAnswers { led_to: !single, ..wait() }).await
        };
        let (answers, held) = match client::cancellable(signals, work, cancel).await {
            Ok(found) => (found.messages, found.held),
            Err(error) => (self.last_known(&room, message.number, &error).map_err(|_| error)?, None),
        };
        print_new(&answers);
        held.iter().for_each(|held| self.output.note(&format!("{held} `convene chat continue {session_id}` goes on.")));

        let status = record::overall_status(&answers);
        let mut report =
            json!({"status": status, "session_id": session_id, "message": message, "answers": answers, "held": held});
        if let ([answer], true) = (&answers[..], single) {
            (report["participant"], report["result"]) = (json!(answer.author), json!(answer.text));
            if let Some(error) = answer.answer.as_ref().and_then(|answer| answer.error.as_ref()) {
                (report["error"], report["error_kind"]) = (json!(error.message), json!(error.kind));
            }
        }
        if self.output.json {
            self.output.show(&report, String::new);
        }
        Ok(if status == "success" { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// The answers as last stored, for when the server cannot be asked.
    fn last_known(&self, room: &str, under: i64, error: &Error) -> Result<Vec<MessageRecord>> {
        let mut answers = Store::peek(&self.home.database(), |db| db.answers_since(room, under))?;
        for answer in &mut answers {
            if let Body::Answer { turn, .. } = &mut answer.body {
                turn.abandon(error);
            }
        }
        Ok(answers.iter().map(Into::into).collect())
    }
}
