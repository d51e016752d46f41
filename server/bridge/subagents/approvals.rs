//! Carries a subagent's requests for approval to its supervisor, and the supervisor's answers back.

use super::model::Subagent;
use crate::{
    bridge::{Bridge, Member, Reply, forbidden},
    mail::model::{Kind, Mail},
    model::{
        Error, Result,
        approval::{Approval, ApprovalId, Ruling},
        duration, now_ms,
    },
    store::Tx,
};
use schemars::JsonSchema;
use serde::Deserialize;
use std::collections::HashSet;

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Allow,
    Deny,
    Escalate,
}

impl Bridge {
    /// The pending requests of the subagent's running turn.
    pub(in crate::bridge) async fn requests_of(&self, name: &str) -> Result<Vec<Approval>> {
        let turn = self.turn_of(name);
        let mut pending = self.store.read(|db| db.pending_approvals()).await?;
        pending.retain(|approval| turn.as_ref().is_some_and(|turn| turn.id == approval.turn));
        Ok(pending)
    }

    /// Mails each new request, and withdraws the mail of those that have been answered. `mailed` is kept between calls.
    pub(super) async fn pass_on_requests(&self, name: &str, mailed: &mut HashSet<ApprovalId>) -> Result<()> {
        let pending = self.requests_of(name).await?;
        let key = name.to_owned();
        let ids: HashSet<ApprovalId> = pending.iter().map(|approval| approval.id.clone()).collect();
        if ids == *mailed {
            return Ok(());
        }
        let subagent = self.store.read(move |db| db.subagent(&key)).await?;
        let to = self.acting_supervisor(&subagent).await?;
        let new: Vec<Mail> =
            pending.iter().filter(|it| !mailed.contains(&it.id)).map(|it| request_mail(&subagent, it, &to)).collect();
        let store = move |tx: &Tx| {
            for mail in &new {
                tx.add_mail(mail, std::slice::from_ref(&to), &[])?;
            }
            tx.withdraw_requests_of(&subagent.name)
        };
        self.store.write(store).await?;
        *mailed = ids;
        Ok(())
    }

    pub(in crate::bridge) async fn answer_request(
        &self,
        member: Member,
        id: String,
        verdict: Verdict,
        reason: Option<String>,
    ) -> Result<Reply> {
        let read = self.store.read(move |db| {
            let approval = db.approval(&id)?;
            Ok((db.job_of_turn(&approval.turn)?.and_then(|job| job.source.subagent().cloned()), approval))
        });
        let (delegated, approval) = read.await?;
        let name = delegated.ok_or(forbidden("That request is for the owner, in the atlas."))?.name;
        if name == member.name {
            return Err(forbidden("A job cannot answer its own request."));
        }
        let subagent = self.controlled_subagent(&member, name).await?;
        if verdict == Verdict::Escalate {
            if !self.requests_of(&subagent.name).await?.iter().any(|pending| pending.id == approval.id) {
                return Err(Error::conflict("That request has been answered, or has expired."));
            }
            let Some(own) = member.subagent() else {
                return Ok("Escalated: it waits for the owner, in the atlas.".into());
            };
            let to = self.acting_supervisor(own).await?;
            let mut mail = request_mail(&subagent, &approval, &to);
            mail.body += &format!("\n\n{} passed this up. {}", member.name, reason.unwrap_or_default());
            let text = format!("Escalated to {to}. It is still pending.");
            return self.store.write(move |tx| tx.add_mail(&mail, &[to], &[])).await.map(|_| text.into());
        }
        if verdict == Verdict::Allow
            && let Some(live) = member.live()
        {
            live.must_be_unconfined("allow more than that").map_err(|error| error.hint("Deny it, or escalate it."))?;
        }
        let ruling = Ruling { allowed: verdict == Verdict::Allow, by: Some(member.name), reason };
        let text =
            format!("Answered: {}'s request is {}.", subagent.name, if ruling.allowed { "allowed" } else { "denied" });
        self.store.write(move |tx| tx.rule(&approval.id, &ruling)).await.map(|()| text.into())
    }
}

/// The message that asks `to` for approval. Its conversation id is the request's id.
fn request_mail(subagent: &Subagent, Approval { id, request, deadline_ms, .. }: &Approval, to: &str) -> Mail {
    let body = format!(
        "{} asks for approval. Answer with `decide` within {}, or it is denied.\napproval_id: {id}\nTool: {}\nReason: {}\n\n{}",
        subagent.name,
        duration::display((deadline_ms - now_ms() + 999) / 1000 * 1000),
        request.tool,
        request.reason.as_deref().unwrap_or("none given"),
        request.command,
    );
    Mail {
        conversation_id: id.to_string(),
        ..Mail::new(&subagent.project, (&subagent.name, subagent.agent), to, Kind::Approval, body)
    }
}
