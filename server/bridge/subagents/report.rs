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

/// Reports each subagent that an earlier server left queued or running. Its own state says that its report is still to be sent.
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
            return bridge.report_refusal(&subagent.name, &error, true).await;
        };
        let job = bridge.jobs.get(id.to_string()).await?;
        let env = bridge.environments.of(&subagent.project);
        let Report { mail, strike_off } = bridge.report(&subagent.name, &job, &env, false, None).await?;
        Ok(Report { mail, strike_off: Box::new(|tx| strike_off(tx).map(drop)) })
    }
}

impl Bridge {
    /// Composes the report of a job that has ended. Delivering it says whether the subagent goes on with another job, which it does
    /// if `may_go_on`, it has succeeded, and it has mail from above that it never saw.
    pub(super) async fn report(
        &self,
        name: &str,
        job: &Job,
        env: &Env,
        may_go_on: bool,
        note: Option<&str>,
    ) -> Result<Report<bool>> {
        let key = name.to_owned();
        let subagent = self.store.read(move |db| db.subagent(&key)).await?;
        let state = state_after(job.turn().failure());
        let id = job.id.clone();
        let body = self.report_text(&subagent, state, job, env, note).await;
        let to = self.stand_in_for_supervisor(&subagent).await?;
        let superiors = self.superiors(&subagent);
        let mail = report_mail(&subagent, &to, body);
        let mail_id = mail.id.clone();
        let strike_off = move |tx: &Tx| {
            let name = &subagent.name;
            tx.end_leases(Some(name))?;
            let unheard = tx.unread(name, false, 1, |letter| superiors.contains(&letter.mail.from))?;
            let goes_on = may_go_on && state == State::Done && !unheard.is_empty();
            tx.change_subagent(name, |subagent| {
                subagent.reported = Some(id);
                subagent.prompt = None;
            })?;
            close(tx, &subagent, if goes_on { State::Running } else { state }, Some(mail_id))?;
            Ok(goes_on)
        };
        Ok(Report { mail: Some(mail), strike_off: Box::new(strike_off) })
    }

    /// Composes the report that ends a subagent whose job could not be launched. No mail is needed if its caller is told the error.
    pub(super) async fn report_refusal(&self, name: &str, error: &Error, by_mail: bool) -> Result<Report> {
        let key = name.to_owned();
        let subagent = self.store.read(move |db| db.subagent(&key)).await?;
        let state = state_after(Some(error));
        let body = format!(
            "Subagent {name} ({}) {state} before it began. `message_subagent` starts it again.\nCause: {error}",
            subagent.agent
        );
        let mail = if by_mail {
            Some(report_mail(&subagent, &self.stand_in_for_supervisor(&subagent).await?, body))
        } else {
            None
        };
        let mail_id = mail.as_ref().map(|mail| mail.id.clone());
        Ok(Report { mail, strike_off: Box::new(move |tx| close(tx, &subagent, state, mail_id)) })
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
        lines.push(format!("\n{}\n", shortened(turn.progress.answer(), BODY_LIMIT - 10_000)));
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
                let counts = |it: &crate::model::worktree::ChangedFile| {
                    format!("  {} +{} -{}", it.path, it.added.unwrap_or(0), it.removed.unwrap_or(0))
                };
                lines.extend(diff.changes.files.iter().take(50).map(counts));
                lines.extend(diff.omissions());
                lines.push(format!(
                    "Run `convene jobs diff {id}`, then `convene jobs apply` or `discard` with that id."
                ));
            }
            None => {}
        }
        lines.extend(job.envelope().warnings());
        lines.extend(turn.progress.usage.as_ref().map(|usage| format!("Usage: {}", turn.charge().line(usage.tokens))));
        lines.push(format!("{}/jobs/{id}", self.origin));
        lines.join("\n")
    }

    /// Waits for the report of the subagent that an `ask_*` call started. Returns early if that subagent needs
    /// something of its caller, who could not otherwise answer.
    pub(in crate::bridge) async fn wait_for_answer(&self, member: Member, name: String) -> Result<Reply> {
        let name = self.controlled(&member, name).await?.name;
        let reader = member.name.clone();
        let _blocked = self.block(&reader, Filter { from: Some(name.clone()), ..Filter::default() });
        let sender = name.clone();
        let needs_answer =
            move |it: &Letter| it.mail.from == sender && matches!(it.mail.kind, Kind::Approval | Kind::Question);
        let key = name.clone();
        let wanted = needs_answer.clone();
        let has_news = move |db: &Db| {
            let job = db.subagent(&key)?;
            let has_news =
                !job.is_active() || job.supervisor != reader || !db.unread(&reader, false, 1, &wanted)?.is_empty();
            if !has_news {
                return Ok(None);
            }
            Ok(Some((db.mail(job.report.as_deref().unwrap_or_default())?, job)))
        };
        match self.store.wait_for(has_news).await? {
            (_, job) if job.supervisor != member.name => {
                Ok(format!("Job: {name}\nIt is now under {}, who gets its report.", job.supervisor).into())
            }
            (Some(report), job) if !job.is_active() => {
                let reply = self.take_report(&member, report).await?;
                let text = format!("Job: {name}\n{}", reply.text);
                Ok(Reply { text, is_error: job.state != State::Done, ..reply })
            }
            _ => {
                let reply = self.collect(&member, false, 1, needs_answer).await?.unwrap_or_default();
                let text = format!(
                    "Job: {name}\nIt is still running, and needs you. Answer, then `wait_for_message` from it.\n\n{}",
                    reply.text
                );
                Ok(Reply { text, ..reply })
            }
        }
    }

    /// A report as the result of the call that waited for it, or its first part.
    async fn take_report(&self, member: &Member, report: Mail) -> Result<Reply> {
        let whole = Reply::from(envelope::defused(&report.body));
        let id = report.id.clone();
        if member.is_nested {
            // The session did not ask, so it is not interrupted. It has not read the report either.
            let reader = member.name.clone();
            self.store.write(move |tx| tx.make_quiet(&reader, &id)).await?;
            return Ok(whole);
        }
        let channel = Channel::ToolResult(member.capacity());
        let letters = self.take(&member.name, false, 1, channel, move |letter| letter.mail.id == id).await?;
        match letters.first() {
            Some(letter) if letter.span.start == 0 && letter.goes_on() => {
                let text = envelope::defused(letter.text()) + &envelope::continuation(letter);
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
fn close(tx: &Tx, subagent: &Subagent, state: State, report_id: Option<MailId>) -> Result<()> {
    tx.withdraw_requests_of(&subagent.name)?;
    tx.change_subagent(&subagent.name, |subagent| {
        subagent.state = state;
        subagent.progress = None;
        subagent.owes_answer = false;
        subagent.report = report_id.or(subagent.report.take());
    })?;
    Ok(())
}
