//! Tells a subagent's supervisor how it ended. The report is mail, which an `ask_*` call also waits for.

use super::model::{State, Subagent};
use crate::{
    bridge::{Bridge, Member, Reply, envelope, inbox, portions::Channel},
    jobs::model::Job,
    mail::model::{BODY_LIMIT, Filter, Kind, Letter, Mail, MailId, shortened},
    model::{Env, Error, ErrorKind, Result, text},
    runs::delivery::{PendingDelivery, Report, Reporter},
    store::{Db, Tx},
};
use std::sync::Arc;

/// The characters of a report that are reserved for the lines around the subagent's answer.
const RESERVED_CHARS: usize = 10_000;
/// The most changed files that a report names.
const FILES_LISTED: usize = 50;

/// Reports each subagent that an earlier server left queued or running. No pending delivery is stored for these: a
/// subagent that is still active has not been reported.
#[derive(Clone)]
pub(in crate::bridge) struct AbandonedSubagents(pub Arc<Bridge>);

impl Reporter for AbandonedSubagents {
    const SOURCE: &'static str = "subagent";
    const IS_READY_AT_START: bool = true;

    fn pending(db: &Db) -> Result<Vec<PendingDelivery>> {
        let pending = |subagent: Subagent| PendingDelivery { subject: subagent.name, recipient: subagent.supervisor };
        Ok(db.active_subagents()?.into_iter().map(pending).collect())
    }

    async fn report(&self, pending: &PendingDelivery) -> Result<Report> {
        let bridge = &self.0;
        let name = pending.subject.clone();
        let (subagent, latest) =
            bridge.store.read(move |db| Ok((db.subagent(&name)?, db.latest_job_of(&name)?))).await?;
        let Some(id) = latest.filter(|id| Some(id) != subagent.reported.as_ref()) else {
            let error = Error::new(ErrorKind::Interrupted, "The server stopped before it began.");
            return bridge.report_refusal(&subagent.name, &error, /* send_mail */ true).await;
        };
        let job = bridge.jobs.get(id.to_string()).await?;
        let env = bridge.environments.of(&subagent.project);
        let Report { mail, on_delivered } =
            bridge.report(&subagent.name, &job, &env, /* may_run_again */ false, /* note */ None).await?;
        Ok(Report { mail, on_delivered: Box::new(|tx| on_delivered(tx).map(drop)) })
    }
}

impl Bridge {
    /// Composes the report of a job that has ended. Delivering the report returns whether the subagent must run another
    /// job. It must if `may_run_again` is set, the job succeeded, and mail from one of its [`Bridge::superiors`] is
    /// unread.
    pub(super) async fn report(
        &self,
        name: &str,
        job: &Job,
        env: &Env,
        may_run_again: bool,
        note: Option<&str>,
    ) -> Result<Report<bool>> {
        let key = name.to_owned();
        let subagent = self.store.read(move |db| db.subagent(&key)).await?;
        let state = state_after(job.turn().failure());
        let id = job.id.clone();
        let body = self.report_text(&subagent, state, job, env, note).await;
        let to = self.acting_supervisor(&subagent).await?;
        let superiors = self.superiors(&subagent);
        let mail = report_mail(&subagent, &to, body);
        let mail_id = mail.id.clone();
        let on_delivered = move |tx: &Tx| {
            let name = &subagent.name;
            tx.end_leases(Some(name))?;
            let unread_instructions = tx.unread(
                name,
                /* with_quiet */ false,
                /* limit */ 1,
                |letter| superiors.contains(&letter.mail.from),
            )?;
            let runs_again = may_run_again && state == State::Done && !unread_instructions.is_empty();
            tx.change_subagent(name, |subagent| {
                subagent.reported = Some(id);
                subagent.prompt = None;
            })?;
            store_state(tx, &subagent, if runs_again { State::Running } else { state }, Some(mail_id))?;
            Ok(runs_again)
        };
        Ok(Report { mail: Some(mail), on_delivered: Box::new(on_delivered) })
    }

    /// Composes the report that ends a subagent whose job could not be launched. `send_mail` is false when the
    /// supervisor gets the error as the result of its tool call.
    pub(super) async fn report_refusal(&self, name: &str, error: &Error, send_mail: bool) -> Result<Report> {
        let key = name.to_owned();
        let subagent = self.store.read(move |db| db.subagent(&key)).await?;
        let state = state_after(Some(error));
        let body = format!(
            "Subagent {name} ({}) {state} before it began. `message_subagent` starts it again.\nCause: {error}",
            subagent.agent
        );
        let mail = if send_mail {
            Some(report_mail(&subagent, &self.acting_supervisor(&subagent).await?, body))
        } else {
            None
        };
        let mail_id = mail.as_ref().map(|mail| mail.id.clone());
        Ok(Report { mail, on_delivered: Box::new(move |tx| store_state(tx, &subagent, state, mail_id)) })
    }

    async fn report_text(&self, subagent: &Subagent, state: State, job: &Job, env: &Env, note: Option<&str>) -> String {
        let turn = job.turn();
        let id = &job.id;
        let model = turn.progress.served_model.as_deref().or(turn.receipt.model.as_deref()).unwrap_or("default");
        let seconds = job.elapsed_ms().map(|ms| format!(" after {}s", ms / 1000)).unwrap_or_default();
        let mut lines =
            vec![format!("Subagent {} ({}, model {model}) {state}{seconds}.", subagent.name, turn.receipt.backend)];
        lines.extend(note.map(String::from));
        lines.extend(job.session().map(|session| format!("session_id: {session}")));
        lines.push("`message_subagent` continues it.".into());
        lines.extend(turn.failure().map(|error| format!("Cause: {error}")));
        lines.push(format!("\n{}\n", shortened(turn.progress.answer(), BODY_LIMIT - RESERVED_CHARS)));
        match job.worktree.as_ref().zip(self.jobs.diff(job, env).await.ok()) {
            Some((_, diff)) if diff.changes.files.is_empty() => {
                lines.push("Its worktree has no changes.".into());
                lines.extend(diff.omissions());
            }
            Some((worktree, diff)) => {
                lines.push(format!(
                    "Changed {} in {}, not yet applied:",
                    text::count(diff.changes.files.len(), "file"),
                    worktree.path.display()
                ));
                let file_line = |it: &crate::model::worktree::ChangedFile| {
                    format!("  {} +{} -{}", it.path, it.added.unwrap_or(0), it.removed.unwrap_or(0))
                };
                lines.extend(diff.changes.files.iter().take(FILES_LISTED).map(file_line));
                lines.extend(diff.omissions());
                lines.push(format!(
                    "`job_diff` shows the changes, and `apply_job` applies them. Or run `convene jobs diff {id}`, then \
                     `convene jobs apply` or `discard` with that id."
                ));
            }
            None => {}
        }
        lines.extend(job.envelope().warnings());
        lines.extend(turn.progress.usage.as_ref().map(|usage| format!("Usage: {}", turn.charge().line(usage.tokens))));
        lines.push(format!("{}/jobs/{id}", self.origin));
        lines.join("\n")
    }

    /// Waits for the report of the subagent that an `ask_*` call started. Returns early if the subagent is handed to
    /// another supervisor, or if it has a question or an approval request, which a blocked caller could not answer.
    pub(in crate::bridge) async fn wait_for_answer(&self, member: Member, name: String) -> Result<Reply> {
        let name = self.controlled_subagent(&member, name).await?.name;
        let reader = member.name.clone();
        let _blocked = self.block(&reader, Filter { from: Some(name.clone()), ..Filter::default() });
        let sender = name.clone();
        let needs_answer =
            move |it: &Letter| it.mail.from == sender && matches!(it.mail.kind, Kind::Approval | Kind::Question);
        let key = name.clone();
        let wanted = needs_answer.clone();
        let has_news = move |db: &Db| {
            let subagent = db.subagent(&key)?;
            let has_news = !subagent.is_active()
                || subagent.supervisor != reader
                || !db.unread(&reader, /* with_quiet */ false, /* limit */ 1, &wanted)?.is_empty();
            if !has_news {
                return Ok(None);
            }
            Ok(Some((db.mail(subagent.report.as_deref().unwrap_or_default())?, subagent)))
        };
        match self.store.wait_for(has_news).await? {
            (_, subagent) if subagent.supervisor != member.name => {
                Ok(format!("Job: {name}\nIt is now under {}, who gets its report.", subagent.supervisor).into())
            }
            (Some(report), subagent) if !subagent.is_active() => {
                let reply = self.take_report(&member, report).await?;
                let text = format!("Job: {name}\n{}", reply.text);
                Ok(Reply { text, is_error: subagent.state != State::Done, ..reply })
            }
            _ => {
                let reply = self
                    .collect(&member, /* with_quiet */ false, /* limit */ 1, needs_answer)
                    .await?
                    .unwrap_or_default();
                let text = format!(
                    "Job: {name}\nIt is still running, and needs you. Answer, then `wait_for_message` from it.\n\n{}",
                    reply.text
                );
                Ok(Reply { text, ..reply })
            }
        }
    }

    /// Turns a report into the result of the call that waited for it. A session gets only the first part of a long one.
    pub(in crate::bridge) async fn take_report(&self, member: &Member, report: Mail) -> Result<Reply> {
        let whole = Reply::from(envelope::escape_tags(&report.body));
        let id = report.id.clone();
        if member.is_nested {
            // One of the host's own subagents made this call. The report stays unread for its session, but is made
            // quiet so that it does not wake that session.
            let reader = member.name.clone();
            self.store.write(move |tx| tx.make_quiet(&reader, &id)).await?;
            return Ok(whole);
        }
        let channel = Channel::ToolResult(member.capacity());
        let letters = self
            .take(
                &member.name,
                /* with_quiet */ false,
                /* limit */ 1,
                channel,
                move |letter| letter.mail.id == id,
            )
            .await?;
        match letters.first() {
            Some(letter) if letter.span.start == 0 && letter.has_more() => {
                let text = envelope::escape_tags(letter.text()) + &envelope::continuation(letter);
                Ok(Reply { offered: inbox::offers(&letters), ..text.into() })
            }
            _ => Ok(Reply { offered: vec![report.id.to_string()], ..whole }),
        }
    }
}

fn state_after(failure: Option<&Error>) -> State {
    match failure.map(|error| error.kind) {
        None => State::Done,
        Some(ErrorKind::Cancelled) => State::Cancelled,
        Some(ErrorKind::Interrupted | ErrorKind::ServerUnavailable) => State::Interrupted,
        Some(_) => State::Failed,
    }
}

fn report_mail(subagent: &Subagent, to: &str, body: String) -> Mail {
    let mail = Mail::new(&subagent.project, (&subagent.name, subagent.agent), to, Kind::Report, body);
    Mail { conversation_id: subagent.name.clone(), ..mail }
}

/// Stores a subagent's new state, with the id of the mail that reports it.
fn store_state(tx: &Tx, subagent: &Subagent, state: State, report_id: Option<MailId>) -> Result<()> {
    tx.withdraw_requests_of(&subagent.name)?;
    tx.change_subagent(&subagent.name, |subagent| {
        subagent.state = state;
        subagent.progress = None;
        subagent.owes_answer = false;
        subagent.report = report_id.or(subagent.report.take());
    })?;
    Ok(())
}
