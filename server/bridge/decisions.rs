//! The `decide` and `decisions` tools. They use the same record of decisions that votes and the owner write to.

use super::{Bridge, Member, Reply, forbidden, subagents::Verdict};
use crate::{
    deliberations::model::{AgentNote, Decision},
    host::{files, git},
    mail::model::{Kind, Mail, NEVER_WAKES},
    model::{
        Error, Result,
        id::{self, ProjectId},
        now_ms,
        project::Project,
        text,
    },
    store::{Db, Tx},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use std::{collections::HashMap, path::PathBuf, sync::Arc};

#[derive(Deserialize, JsonSchema)]
pub struct DecideArgs {
    #[schemars(extend("format" = "uuid"))]
    approval_id: Option<String>,
    decision: Option<Verdict>,
    #[schemars(length(max = 4000))]
    reason: Option<String>,
    #[schemars(length(min = 1, max = 160))]
    topic: Option<String>,
    #[schemars(length(min = 1, max = 198_976))]
    text: Option<String>,
    scope: Option<Scope>,
    source_message_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct DecisionsArgs {
    query: Option<String>,
    scope: Option<Scope>,
    /// Also earlier revisions
    #[serde(default)]
    history: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum All {
    All,
}

/// This project by default
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Scope {
    All(All),
    Project {
        project: PathBuf,
    },
    Sessions {
        #[schemars(length(min = 1, max = 100))]
        sessions: Vec<String>,
    },
}

/// A scope, with its folder or its names looked up.
enum ResolvedScope {
    Everywhere,
    Project(Project),
    Sessions(Vec<String>),
}

impl Bridge {
    pub(super) async fn decide(self: Arc<Self>, member: Member, args: DecideArgs) -> Result<Reply> {
        match args {
            DecideArgs {
                approval_id: Some(id),
                decision: Some(verdict),
                reason,
                topic: None,
                text: None,
                scope: None,
                source_message_id: None,
            } => self.answer_request(member, id, verdict, reason).await,
            DecideArgs {
                approval_id: None,
                decision: None,
                reason: None,
                topic: Some(topic),
                text: Some(text),
                scope,
                source_message_id,
            } => self.record_decision(member, &topic, text, scope, source_message_id).await,
            _ => Err(Error::invalid("Give either `approval_id` and `decision`, or `topic` and `text`.")),
        }
    }

    async fn record_decision(
        &self,
        member: Member,
        topic: &str,
        text: String,
        scope: Option<Scope>,
        source: Option<String>,
    ) -> Result<Reply> {
        if member.job.is_some() {
            return Err(forbidden("A job cannot record a decision. Tell your supervisor."));
        }
        let topic = match text::label(Some(topic), usize::MAX) {
            Some(topic) if !text.trim().is_empty() => topic,
            _ => return Err(Error::invalid("The topic or the text is blank.")),
        };
        let (project, sessions) = match self.resolve_scope(&member, scope)? {
            ResolvedScope::Everywhere => (None, Vec::new()),
            ResolvedScope::Project(project) => (Some(project), Vec::new()),
            ResolvedScope::Sessions(names) => (Some(git::project(&member.cwd)), names),
        };
        let decision = Decision {
            id: id::uuid(),
            topic,
            text: text.trim().to_owned(),
            project: project.as_ref().map(|project| project.id.clone()),
            author: member.name.clone(),
            ratified: false,
            deliberation: None,
            created_ms: now_ms(),
            current: true,
            note: Some(AgentNote { agent: member.agent, sessions, source_message: source.clone() }),
            withdrawn_ms: None,
            replaced_by: None,
        };
        let online = self.sessions().into_iter().map(|session| session.peer);
        let affected: Vec<_> = online
            .filter(|it| it.name != member.name && applies_to(&decision, &it.name, Some(&it.project.id)))
            .collect();
        let store = move |tx: &Tx| {
            if let Some(id) = source
                && tx.mail(&id)?.is_none()
            {
                return Err(Error::invalid("`source_message_id` is not the id of a message."));
            }
            let mut earlier = tx.decisions_in(decision.project.as_ref())?;
            earlier.retain(|it| it.topic_key() == decision.topic_key());
            if earlier.iter().any(|it| it.current && it.ratified) {
                return Err(forbidden(
                    "The owner has ratified a decision on that topic, and only the owner can replace it.",
                )
                .hint("Use `ask_owner`."));
            }
            if let Some(project) = &project {
                tx.note_project(project)?;
            }
            tx.add_decision(&decision)?;
            let body = format!("I have recorded a decision on “{}”:\n\n{}", decision.topic, decision.text);
            let recipients: Vec<String> = affected
                .into_iter()
                .filter(|peer| !decision.is_overridden_in(&peer.project.id, &earlier))
                .map(|peer| peer.name)
                .collect();
            if !recipients.is_empty() {
                tx.add_mail(&Mail { hop: NEVER_WAKES, ..member.mail("*", Kind::Decision, body) }, &recipients, &[])?;
            }
            Ok(json!({"decision": decision_json(tx, &decision, earlier.iter())?, "deliveredTo": recipients}))
        };
        self.store.write(store).await.map(Reply::from)
    }

    pub(super) async fn decisions(
        self: Arc<Self>,
        member: Member,
        DecisionsArgs { query, scope, history }: DecisionsArgs,
    ) -> Result<Reply> {
        let scope = scope.map(|scope| self.resolve_scope(&member, Some(scope))).transpose()?;
        let query = query.unwrap_or_default().to_lowercase();
        let is_wanted = move |it: &Decision, known: &[Decision]| {
            let is_overridden = match &scope {
                None => it.is_overridden_in(&member.project, known),
                Some(ResolvedScope::Project(project)) => it.is_overridden_in(&project.id, known),
                Some(ResolvedScope::Everywhere | ResolvedScope::Sessions(_)) => false,
            };
            let is_in_scope = match &scope {
                None => applies_to(it, &member.name, Some(&member.project)),
                Some(ResolvedScope::Everywhere) => it.project.is_none(),
                Some(ResolvedScope::Project(project)) => applies_to(it, "", Some(&project.id)),
                Some(ResolvedScope::Sessions(names)) => names.iter().any(|name| applies_to(it, name, None)),
            };
            is_in_scope
                && (history || (it.current && !is_overridden))
                && (it.topic_key().contains(&query) || it.text.to_lowercase().contains(&query))
        };
        let read = move |db: &Db| {
            let mut by_topic = HashMap::<String, Vec<Decision>>::new();
            let mut records = Vec::new();
            let known = db.decisions_in(None)?;
            for decision in known.iter().rev().cloned() {
                let earlier = by_topic.entry(decision.topic_key()).or_default();
                if is_wanted(&decision, &known) {
                    records.push(decision_json(db, &decision, earlier.iter().rev())?);
                }
                earlier.push(decision);
            }
            Ok(records.into_iter().rev().collect::<Value>())
        };
        self.store.read(read).await.map(Reply::from)
    }

    fn resolve_scope(&self, member: &Member, scope: Option<Scope>) -> Result<ResolvedScope> {
        let name_of = |typed: String| {
            let online = self.sessions().into_iter().find(|session| session.peer.session.as_ref() == Some(&typed));
            online.map_or(typed, |session| session.peer.name)
        };
        Ok(match scope {
            None => ResolvedScope::Project(git::project(&member.cwd)),
            Some(Scope::All(All::All)) => ResolvedScope::Everywhere,
            Some(Scope::Project { project }) => ResolvedScope::Project(git::project(&files::existing_folder(
                &member.cwd.join(project),
                "project folder",
            )?)),
            Some(Scope::Sessions { sessions }) => ResolvedScope::Sessions(sessions.into_iter().map(name_of).collect()),
        })
    }
}

/// Whether a decision applies to the session with this name, in this project.
pub fn applies_to(decision: &Decision, session: &str, project: Option<&ProjectId>) -> bool {
    match decision.sessions() {
        [] => decision.project.as_ref().is_none_or(|own| Some(own) == project),
        names => names.iter().any(|name| name == session),
    }
}

/// A decision as the tools give it. `earlier` are the decisions on the same topic, newest first.
fn decision_json<'a>(db: &Db, decision: &Decision, mut earlier: impl Iterator<Item = &'a Decision>) -> Result<Value> {
    let note = decision.note.as_ref();
    let scope = match (decision.sessions(), &decision.project) {
        ([], Some(project)) => json!({"project": db.project(project)?.root}),
        ([], None) => json!("all"),
        (names, _) => json!({"sessions": names}),
    };
    Ok(json!({
        "id": decision.id, "topic": decision.topic_key(), "text": decision.text, "scope": scope,
        "author": {"id": decision.author, "name": decision.author, "agent": note.map(|note| note.agent)},
        "createdAt": decision.created_ms, "sourceMessageId": note.and_then(|note| note.source_message.as_ref()),
        "supersedes": earlier.find(|it| decision.covers(it)).map(|it| &it.id), "current": decision.current,
        "ratified": decision.ratified, "withdrawnAt": decision.withdrawn_ms,
    }))
}
