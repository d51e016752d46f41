//! The tools with which a supervisor steers, continues, stops and hands over its subagents, and `report_progress`.

use super::{
    access::LaunchArgs,
    chain, has_capacity,
    model::{Disposition, Progress, State, Subagent, Verdict},
};
use crate::{
    bridge::{Bridge, Member, Reply, Settings, forbidden},
    mail::model::{Kind, Mail},
    model::{Error, ErrorKind, Result, now_ms, text},
    store::{Db, Tx},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use std::{sync::Arc, time::Duration};

#[derive(Deserialize, JsonSchema)]
pub struct MessageSubagentArgs {
    job: String,
    /// By default, to go on and finish
    #[schemars(length(max = 200_000))]
    message: Option<String>,
    #[schemars(length(min = 1, max = 80))]
    title: Option<String>,
    #[serde(flatten)]
    launch: LaunchArgs,
}

#[derive(Deserialize, JsonSchema)]
pub struct CancelSubagentArgs {
    job: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct ReportProgressArgs {
    #[schemars(range(min = 0, max = 100))]
    percent: f64,
    #[schemars(range(min = 0, max = 1440))]
    eta_minutes: Option<f64>,
    #[schemars(length(max = 200))]
    note: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct MaxSubagentsArgs {
    #[schemars(range(min = 1, max = 50))]
    count: usize,
    /// Also for new sessions
    #[serde(default)]
    save: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct SetJobOutcomeArgs {
    job: String,
    state: Verdict,
    #[schemars(length(max = 2000))]
    reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct HandoffArgs {
    #[schemars(length(min = 1, max = 64))]
    to: String,
    jobs: Option<Selection>,
    #[schemars(length(max = 4000))]
    note: Option<String>,
    #[serde(default)]
    switch_project_main: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Selection {
    All(crate::bridge::decisions::All),
    Named(#[schemars(length(min = 1, max = 1000))] Vec<String>),
}

impl Bridge {
    pub(in crate::bridge) async fn message_subagent(
        self: Arc<Self>,
        member: Member,
        args: MessageSubagentArgs,
    ) -> Result<Reply> {
        let MessageSubagentArgs { job: name, message, title, launch } = args;
        let mut subagent = self.controlled_subagent(&member, name).await?;
        let message = message.filter(|text| !text.trim().is_empty());
        launch.apply(&mut subagent)?;
        self.validate(&member, &subagent, String::new())?;
        let mail = message.map(|text| Mail {
            conversation_id: subagent.name.clone(),
            ..member.mail(&subagent.name, Kind::Message, text)
        });
        let may_queue = member.job.is_none();
        let limit = member.settings.max_jobs;
        let sender = member.name.clone();
        let store = move |tx: &Tx| {
            let before = tx.subagent(&subagent.name)?;
            let mut subagent = before.clone();
            let was_active = before.is_active();
            launch.apply(&mut subagent)?;
            if !was_active {
                subagent.state = if has_capacity(tx, &subagent.root, limit)? { State::Running } else { State::Queued };
                subagent.outcome = None;
            }
            if !was_active && subagent.state == State::Queued && !may_queue {
                return Err(Error::conflict("As many jobs are running as may."));
            }
            if sender != subagent.supervisor
                && sender != subagent.root
                && may_queue
                && !subagent.former.contains(&sender)
            {
                subagent.former.push(sender);
            }
            subagent.title = title.unwrap_or(subagent.title);
            subagent.owes_answer |= was_active && mail.is_some();
            let seq = mail.map(|mail| tx.add_mail(&mail, std::slice::from_ref(&subagent.name), &[])).transpose()?;
            tx.save_subagent(&subagent)?;
            Ok((subagent, before, seq))
        };
        let (subagent, before, seq) = self.store.write(store).await?;
        let name = &subagent.name;
        let mut text = match seq {
            _ if !before.is_active() => match self.start_driver(&subagent, member).await {
                Ok(Some(id)) => format!("Started {name} again: {}/jobs/{id}", self.origin),
                Ok(None) => format!("{name} is waiting for a slot, and starts by itself."),
                Err(refusal) => {
                    let undo = move |tx: &Tx| {
                        if let Some(seq) = seq {
                            tx.withdraw_mail(seq)?;
                        }
                        tx.save_subagent(&before)
                    };
                    return self.store.write(undo).await.and(Err(refusal));
                }
            },
            None => format!("{name} is {} already.", subagent.state),
            Some(seq) if subagent.state == State::Running && self.is_read_soon(seq).await => {
                format!("Delivered live to {name}.")
            }
            Some(_) => format!("Queued for {name}, which gets it as soon as it can, or else in a next turn."),
        };
        let model = subagent.spec.options.model.as_deref().unwrap_or("default");
        text += &format!("\nFor new turns: {}, model {model}.", subagent.access());
        for request in self.requests_of(name).await? {
            text += &format!("\nIt still waits for `decide` on approval_id {}.", request.id);
        }
        Ok(text.into())
    }

    async fn is_read_soon(&self, seq: i64) -> bool {
        let is_read = move |db: &Db| Ok(db.receipts(seq)?.first().and_then(|receipt| receipt.read_at));
        tokio::time::timeout(Duration::from_secs(3), self.store.wait_for(is_read)).await.is_ok()
    }

    pub(in crate::bridge) async fn cancel_subagent(
        self: Arc<Self>,
        member: Member,
        CancelSubagentArgs { job: name }: CancelSubagentArgs,
    ) -> Result<Reply> {
        let subagent = self.controlled_subagent(&member, name).await?;
        let name = subagent.name.clone();
        let under = self.store.read(move |db| active_under(db, &name)).await?;
        for name in under.iter().chain([&subagent.name]) {
            self.stop(name);
        }
        if !subagent.is_active() {
            let mut text = format!("{} has ended already: {}.", subagent.name, subagent.state);
            if !under.is_empty() {
                text += &format!(" The jobs under it are being stopped: {}.", under.join(", "));
            }
            return Ok(text.into());
        }
        let name = subagent.name.clone();
        let reader = member.name;
        let ended =
            self.store.wait_for(move |db| Ok(Some(db.subagent(&name)?).filter(|subagent| !subagent.is_active())));
        let timed_out = |_| Error::new(ErrorKind::Timeout, "It has been told to stop, and has not yet.");
        let subagent = tokio::time::timeout(Duration::from_secs(30), ended).await.map_err(timed_out)??;
        let text = format!("{} is {}. `message_subagent` continues it.", subagent.name, subagent.state);
        // The caller knows that it cancelled the subagent, so the report need not wake it.
        if let (State::Cancelled, Some(report)) = (subagent.state, subagent.report) {
            self.store.write(move |tx| tx.make_quiet(&reader, &report)).await?;
        }
        Ok(text.into())
    }

    pub(in crate::bridge) async fn report_progress(
        self: Arc<Self>,
        member: Member,
        args: ReportProgressArgs,
    ) -> Result<Reply> {
        let due_ms = args.eta_minutes.map(|minutes| now_ms() + (minutes * 60_000.0) as i64);
        let progress = Progress { percent: args.percent, due_ms, note: text::label(args.note.as_deref(), 200) };
        let store = move |tx: &Tx| {
            let subagent = tx.change_subagent(&member.name, |subagent| subagent.progress = Some(progress))?;
            let mail = member.mail(&subagent.supervisor, Kind::Progress, subagent.status());
            tx.add_mail(&Mail { conversation_id: format!("{}:note", subagent.name), ..mail }, &[], &[])
        };
        self.store.write_unsynced(store).await.map(|_| "Noted.".into())
    }

    pub(in crate::bridge) async fn max_subagents(
        self: Arc<Self>,
        member: Member,
        MaxSubagentsArgs { count, save }: MaxSubagentsArgs,
    ) -> Result<Reply> {
        if save {
            Settings::save_max_jobs(&self.home, count)?;
        }
        self.change_session(&member.name, |session| session.peer.max_jobs = Some(count)).await?;
        let saved = if save { format!(" That is saved in {}.", self.home.config().display()) } else { String::new() };
        Ok(format!("Up to {} may run at once.{saved}", text::count(count, "job")).into())
    }

    pub(in crate::bridge) async fn set_job_outcome(
        self: Arc<Self>,
        member: Member,
        args: SetJobOutcomeArgs,
    ) -> Result<Reply> {
        let reason = args.reason.filter(|reason| !reason.trim().is_empty());
        if args.state == Verdict::Held && reason.is_none() {
            return Err(Error::invalid("Give the reason that it is held."));
        }
        let outcome = Disposition { state: args.state, reason, by: member.name, at_ms: now_ms() };
        let store = move |tx: &Tx| {
            let subagent = tx.subagent(&args.job)?;
            if subagent.root != outcome.by {
                return Err(forbidden(format!("Only {} can set its outcome.", subagent.root)));
            }
            if subagent.is_active() {
                return Err(Error::conflict(format!("{} is still {}.", subagent.name, subagent.state)));
            }
            let delivery = report_delivery(tx, &subagent)?;
            let worktree = tx
                .latest_job_of(&subagent.name)?
                .map(|id| tx.job(id.as_str()))
                .transpose()?
                .and_then(|job| job.worktree);
            let merge = json!({
                "state": outcome.state, "branch": worktree.map(|worktree| worktree.branch), "reason": outcome.reason,
                "checkedAt": outcome.at_ms, "decisionAt": outcome.at_ms, "decisionBy": outcome.by,
            });
            tx.change_subagent(&subagent.name, |subagent| subagent.outcome = Some(outcome))?;
            Ok(json!({"job": subagent.name, "outcome": {"delivery": delivery, "merge": merge}}))
        };
        self.store.write(store).await.map(Reply::from)
    }

    pub(in crate::bridge) async fn handoff(self: Arc<Self>, member: Member, args: HandoffArgs) -> Result<Reply> {
        let HandoffArgs { to, jobs, note, switch_project_main } = args;
        let named = match jobs {
            Some(Selection::Named(names)) => Some(names),
            _ => None,
        };
        let target = self.online(&to)?.peer;
        if to == member.name {
            return Err(Error::invalid("That is you."));
        }
        if switch_project_main && (named.is_some() || target.project.id != member.project) {
            return Err(Error::invalid("`switch_project_main` goes with all jobs, and a session of this project."));
        }
        let store = move |tx: &Tx| {
            let from = &member.name;
            let all = tx.subagents(Some(from), u32::MAX)?;
            let is_own =
                |name: &String| all.iter().any(|subagent| subagent.name == *name && subagent.supervisor == *from);
            if let Some(foreign) = named.iter().flatten().find(|name| !is_own(name)) {
                return Err(forbidden(format!(
                    "Nothing was moved, since `{}` is not a job of yours.",
                    text::head(foreign, 80)
                )));
            }
            let mut moved: Vec<Subagent> = Vec::new();
            for subagent in &all {
                let top = chain(tx, subagent.clone())?.pop().map(|top| top.name).unwrap_or_default();
                if named.as_ref().is_none_or(|names| names.contains(&top)) {
                    tx.forward_mail(from, &target.name, Some(&subagent.name))?;
                    moved.push(tx.change_subagent(&subagent.name, |subagent| subagent.hand_to(&target.name))?);
                }
            }
            let lines: String = moved
                .iter()
                .take(200)
                .map(|subagent| format!("\n- {} “{}”: {}", subagent.name, subagent.title, subagent.status()))
                .collect();
            let count = text::count(moved.len(), "job");
            let body = format!("You now supervise {count} of mine.{lines}\n\n{}", note.unwrap_or_default());
            if !moved.is_empty() {
                tx.add_mail(&member.mail(&target.name, Kind::Report, body.trim_end().into()), &[target.name], &[])?;
            }
            Ok(count)
        };
        let count = self.store.write(store).await?;
        if switch_project_main {
            self.make_main(&to).await?;
        }
        Ok(format!("Handed {count} to {to}.").into())
    }
}

/// The names of the active subagents below `name`, at any depth.
fn active_under(db: &Db, name: &str) -> Result<Vec<String>> {
    let mut under = Vec::new();
    for subagent in db.active_subagents()? {
        if chain(db, subagent.clone())?.iter().any(|above| above.supervisor == name) {
            under.push(subagent.name);
        }
    }
    Ok(under)
}

/// The delivery status of a subagent's last report, in agent-bridge's JSON format.
fn report_delivery(db: &Db, subagent: &Subagent) -> Result<serde_json::Value> {
    let report = db.mail(subagent.report.as_deref().unwrap_or_default())?;
    let receipt = match &report {
        Some(mail) => db.receipts(mail.seq)?.pop(),
        None => None,
    };
    let read_at = receipt.as_ref().and_then(|receipt| receipt.read_at);
    let status = match (&report, read_at) {
        (_, Some(_)) => "read",
        (Some(_), None) => "delivered",
        (None, None) => "unknown",
    };
    Ok(json!({
        "status": status, "messageId": subagent.report, "recipient": receipt.map(|receipt| receipt.recipient),
        "deliveredAt": report.map(|mail| mail.created_at), "readAt": read_at,
    }))
}
