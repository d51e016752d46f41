//! Questions for the owner. Agents ask and withdraw them; only the atlas answers.

use super::{
    Bridge, Member, Reply, forbidden,
    inbox::left_until,
    question_model::{Answer, Asked, Dismissal, Question, Source, Status},
};
use crate::{
    host::{files, git},
    model::{
        Error, ErrorKind, Result, id,
        mail::{CONVENE, Host, Kind, Mail, OWNER},
        now_ms, text,
    },
    store::Tx,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use std::sync::Arc;

const OPEN_LIMIT: usize = 5;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Withdrawal {
    #[schemars(extend("format" = "uuid"))]
    id: String,
    status: Closure,
    #[schemars(length(min = 1, max = 1000))]
    reason: String,
    #[schemars(extend("format" = "uuid"))]
    superseded_by: Option<String>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Closure {
    Cancelled,
    Superseded,
}

impl Bridge {
    pub(super) async fn ask_owner(self: Arc<Self>, member: Member, asked: Asked) -> Result<Reply> {
        asked.check(now_ms())?;
        let own = git::project(&member.cwd);
        let is_own = |named: &String| {
            *named == own.name
                || files::existing_folder(&member.cwd.join(named), "").is_ok_and(|it| git::project(&it).id == own.id)
        };
        if !asked.project.iter().all(is_own) {
            return Err(forbidden("You can ask only about your own project."));
        }
        if let Some(job) = asked.job.clone() {
            self.controlled(&member, job).await?;
        }
        let store = move |tx: &Tx| {
            let open = tx.open_questions()?;
            let nearby = || open.iter().filter(|other| other.project_id == member.project);
            let same = nearby().find(|other| other.asked.key() == asked.key());
            if let Some(other) = same.filter(|other| !other.asked.offers_the_same_as(&asked)) {
                let message = format!("Question {} is open on this topic, with other options or terms.", other.id);
                return Err(Error::conflict(message).hint("Withdraw it, or choose another topic."));
            }
            if same.is_none() && open.iter().filter(|other| other.askers.contains(&member.name)).count() >= OPEN_LIMIT {
                return Err(Error::conflict(format!("You have {OPEN_LIMIT} questions open, which is the most.")));
            }
            let (issues, topic) = asked.key();
            let is_similar = |other: &&Question| {
                let (its_issues, its_topic) = other.asked.key();
                (its_topic == topic || its_issues.iter().any(|issue| issues.contains(issue)))
                    && Some(&other.id) != same.map(|it| &it.id)
            };
            let similar: Vec<&String> = nearby().filter(is_similar).map(|other| &other.id).collect();
            let mut question = same.cloned().unwrap_or(Question {
                id: id::uuid(),
                asked,
                project_id: member.project.clone(),
                status: Status::Open,
                asked_at: now_ms(),
                askers: Vec::new(),
                deliveries: Vec::new(),
                answer: None,
                dismissal: None,
            });
            if !question.askers.contains(&member.name) {
                question.askers.push(member.name.clone());
            }
            tx.save_question(&question)?;
            Ok((json!({"question": question, "merged": same.is_some(), "similar": similar}), question))
        };
        let (reply, question) = self.store.write(store).await?;
        self.keep_deadline(&question);
        Ok(reply.into())
    }

    pub(super) async fn withdraw_question(self: Arc<Self>, member: Member, it: Withdrawal) -> Result<Reply> {
        if (it.status == Closure::Superseded) != it.superseded_by.is_some() || it.superseded_by.as_ref() == Some(&it.id)
        {
            return Err(Error::invalid(
                "`superseded` needs the id of another question in `supersededBy`, and nothing else takes one.",
            ));
        }
        text::check_text("reason", &it.reason, usize::MAX)?;
        let store = move |tx: &Tx| {
            let mut question = tx.question(&it.id)?;
            if !question.askers.contains(&member.name) {
                return Err(forbidden("You did not ask that question."));
            }
            must_be_open(&question)?;
            it.superseded_by.iter().try_for_each(|id| tx.question(id).map(drop))?;
            question.status = if it.superseded_by.is_some() { Status::Superseded } else { Status::Cancelled };
            let others: Vec<String> = question.askers.iter().filter(|name| **name != member.name).cloned().collect();
            if !others.is_empty() {
                let body = format!("I have withdrawn our question “{}”: {}", question.asked.title, it.reason);
                let mail = Mail { reply_to: Some(it.id), ..member.mail(&others.join(", "), Kind::Report, body) };
                tx.add_mail(&mail, &others, &[])?;
            }
            question.dismissal = Some(Dismissal { reason: it.reason, at: now_ms(), superseded_by: it.superseded_by });
            tx.save_question(&question).map(|()| json!(question))
        };
        self.store.write(store).await.map(Reply::from)
    }

    /// With an option, with words of the owner's own, or with both.
    pub async fn answer_question(
        &self,
        id: String,
        option: Option<String>,
        words: Option<String>,
        source: Source,
    ) -> Result<Question> {
        if words.as_ref().is_some_and(|words| words.chars().count() > 8000) {
            return Err(Error::invalid("An answer can have at most 8,000 characters."));
        }
        let key = id.clone();
        let project = self.store.read(move |db| db.question(&key)).await?.project_id;
        let main = self.masters(&project).into_iter().next();
        let store = move |tx: &Tx| {
            let mut question = tx.question(&id)?;
            must_be_open(&question)?;
            let find = |id| {
                question
                    .asked
                    .options
                    .iter()
                    .find(|it| it.id == id)
                    .ok_or(Error::invalid("The question has no such option."))
            };
            let chosen = option.clone().map(find).transpose()?;
            let parts: Vec<String> = chosen.map(|it| it.label.clone()).into_iter().chain(words).collect();
            if parts.is_empty() {
                return Err(Error::invalid("Choose an option, or write an answer."));
            }
            let (text, picked) =
                (parts.join("\n\n"), option.as_ref().map(|id| format!(" (option {id})")).unwrap_or_default());
            let (from, how) = match source {
                Source::Owner => (OWNER, "The owner's answer to"),
                Source::DeclaredDefault => (CONVENE, "Nobody answered in time, so your default stands for"),
            };
            question.deliveries =
                question.askers.iter().cloned().chain(main.filter(|main| !question.askers.contains(main))).collect();
            let body = format!("{how} “{}”{picked}:\n\n{text}", question.asked.title);
            let mail = Mail::new(&project, (from, Host::Other), &question.askers.join(", "), Kind::Report, body);
            tx.add_mail(&Mail { reply_to: Some(id.clone()), conversation_id: id, ..mail }, &question.deliveries, &[])?;
            (question.status, question.answer) =
                (Status::Answered, Some(Answer { option, text, source, at: now_ms() }));
            tx.save_question(&question).map(|()| question)
        };
        self.store.write(store).await
    }

    pub(super) fn keep_deadline(self: &Arc<Self>, question: &Question) {
        let (bridge, id, Some(default)) = (self.clone(), question.id.clone(), question.asked.default.clone()) else {
            return;
        };
        Self::in_background("apply a question's default", async move {
            // A timer stands still while the machine sleeps.
            while now_ms() < default.deadline {
                tokio::time::sleep(left_until(default.deadline.min(now_ms() + 60_000))).await;
            }
            match bridge.answer_question(id, Some(default.option), None, Source::DeclaredDefault).await {
                Err(error) if error.kind != ErrorKind::Conflict => Err(error),
                _ => Ok(()),
            }
        });
    }
}

fn must_be_open(question: &Question) -> Result<()> {
    match question.status {
        Status::Open => Ok(()),
        status => Err(Error::conflict(format!("That question is {status} already."))),
    }
}
