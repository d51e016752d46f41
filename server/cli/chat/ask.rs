//! The `chat` actions that start turns and wait for them.

use super::{Asking, readable, run::Session};
use crate::{
    host::{self, platform::StopSignals},
    http::wire::{Messages, Sent, Target, WithEnv},
    model::{Error, Result, duration, room::Body, turn::TurnState},
    rooms::{Question, record::MessageRecord},
    store::Store,
};
use serde::Serialize;
use serde_json::json;
use std::process::ExitCode;

impl Session<'_> {
    /// With `only`, exactly `to` is asked, and the rest of the room is not waited for.
    pub(super) async fn ask(&self, room: &str, to: Vec<String>, only: bool, asking: &Asking) -> Result<ExitCode> {
        let question = Question {
            text: asking.text.required()?,
            to,
            ignore_mentions: only,
            permission: asking.permission,
            timeout_ms: asking
                .timeout
                .as_deref()
                .map(duration::parse)
                .transpose()?
                .map(|limit| limit.as_millis() as u64),
            search: asking.lookup.resolve()?,
            message_id: None,
        };
        self.converse(&self.path(room, "/turns"), question, only).await
    }

    pub(super) async fn retry(&self, room: &str, agent: String, fresh: bool) -> Result<ExitCode> {
        self.converse(&self.path(room, "/retry"), Target { participant: Some(agent), under: None, fresh }, true).await
    }

    async fn converse(&self, path: &str, request: impl Serialize, single: bool) -> Result<ExitCode> {
        let signals = StopSignals::listen().map_err(Error::internal)?;
        let (session_id, room, message) = match self
            .client
            .post(path, &WithEnv { env: host::own_env(), request })
            .await?
        {
            Sent::Queued { session_id, room_id, message, answers } => {
                let agents: Vec<&str> = answers.iter().map(|answer| &*answer.author).collect();
                self.output.note(&format!("Asking {}…\n", agents.join(", ")));
                (session_id, room_id, message)
            }
            Sent::Posted { session_id, message } => {
                let note =
                    "Nobody was asked, so the message is there as context. Mention an agent or @all, or pass --to.";
                let report = json!({"status": "posted", "session_id": session_id, "message": message, "answers": [], "warnings": [note]});
                self.output.show(&report, || note.into());
                return Ok(ExitCode::SUCCESS);
            }
            forked @ Sent::Forked { .. } => {
                self.report(&forked);
                return Ok(ExitCode::FAILURE);
            }
        };

        let wait = format!("{}&under={}&quiet={}", self.path(&session_id, "/answers"), message.number, !single);
        let (cancel, ours) =
            (self.path(&session_id, "/cancel"), Target { under: Some(message.number), ..Target::default() });
        let answers = match self.client.wait::<Messages>(&wait, signals, self.client.post(&cancel, &ours)).await {
            Ok(found) => found.messages,
            Err(error) => self.last_known(&room, message.number, &error).map_err(|_| error)?,
        };

        let states: Vec<TurnState> =
            answers.iter().filter_map(|message| Some(message.answer.as_ref()?.status)).collect();
        let status = match states.first() {
            Some(first) if states.iter().all(|state| state == first) => first.to_string(),
            _ if states.contains(&TurnState::Success) => "partial".into(),
            _ => "error".into(),
        };
        let mut report = json!({"status": status, "session_id": session_id, "message": message, "answers": answers});
        if let ([answer], true) = (&answers[..], single) {
            (report["participant"], report["result"]) = (json!(answer.author), json!(answer.text));
            if let Some(error) = answer.answer.as_ref().and_then(|answer| answer.error.as_ref()) {
                (report["error"], report["error_kind"]) = (json!(error.message), json!(error.kind));
            }
        }
        self.output.show(&report, || readable::messages(&answers));
        Ok(if status == "success" { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    /// The answers as last stored, for when the server cannot be asked.
    fn last_known(&self, room: &str, under: i64, error: &Error) -> Result<Vec<MessageRecord>> {
        let mut answers = Store::peek(&self.home.database(), |db| db.answers_under(room, under))?;
        for answer in &mut answers {
            if let Body::Answer { turn, .. } = &mut answer.body {
                turn.abandon(error);
            }
        }
        Ok(answers.iter().map(Into::into).collect())
    }
}
