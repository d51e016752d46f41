//! The types of a question that an agent has for the owner, and the rules that a question must follow.

use crate::model::{
    Error, Result,
    id::{ProjectId, id_type},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

id_type!(
    /// A question's id: a UUID.
    QuestionId
);

/// Stored as JSON, and given to agents in the same form.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub id: QuestionId,
    #[serde(flatten)]
    pub asked: Asked,
    pub project_id: ProjectId,
    pub status: QuestionState,
    pub asked_at: i64,
    pub askers: Vec<String>,
    /// The sessions that the answer was sent to.
    pub deliveries: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<Answer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dismissal: Option<Dismissal>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Asked {
    #[schemars(length(min = 1, max = 500))]
    pub title: String,
    /// At most 10 lines
    #[schemars(length(max = 4000))]
    pub context: String,
    #[schemars(length(min = 1, max = 160))]
    pub topic: String,
    pub blocking: bool,
    /// What waits for the answer
    #[schemars(length(max = 1000))]
    pub blocks: String,
    /// What you do until then
    #[schemars(length(min = 1, max = 500))]
    pub meanwhile: String,
    /// Recommend exactly one
    #[schemars(length(min = 2, max = 4))]
    pub options: Vec<Choice>,
    #[schemars(length(min = 1, max = 4096))]
    pub project: Option<String>,
    #[schemars(length(min = 1, max = 100))]
    pub desk_project: Option<String>,
    #[schemars(length(min = 1, max = 100))]
    pub job: Option<String>,
    #[serde(default)]
    #[schemars(length(max = 10))]
    pub links: Vec<Link>,
    #[serde(default)]
    #[schemars(length(max = 20), inner(length(min = 1, max = 4096)))]
    pub affected_projects: Vec<String>,
    #[serde(default)]
    pub destructive: bool,
    /// Needs an artifact, diff or commit link
    #[serde(default)]
    pub authorization: bool,
    #[serde(default)]
    pub urgency: Urgency,
    /// Taken if nobody answers by `deadline`, in epoch ms
    pub default: Option<DefaultAnswer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Choice {
    #[schemars(regex(pattern = r"^[\w-]{1,40}$"))]
    pub id: String,
    #[schemars(length(min = 1, max = 500))]
    pub label: String,
    #[schemars(length(min = 1, max = 500))]
    pub consequence: String,
    pub recommended: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Link {
    pub kind: LinkKind,
    #[schemars(length(min = 1, max = 4096))]
    pub value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum LinkKind {
    Issue,
    File,
    Commit,
    Artifact,
    Diff,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Urgency {
    #[default]
    Normal,
    Urgent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DefaultAnswer {
    pub option: String,
    pub deadline: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum QuestionState {
    Open,
    Answered,
    Cancelled,
    Superseded,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub option: Option<String>,
    pub text: String,
    pub source: Source,
    pub at: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Owner,
    DeclaredDefault,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Dismissal {
    pub reason: String,
    pub at: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub superseded_by: Option<String>,
}

impl Asked {
    /// Checks the rules that the tool's schema cannot express.
    pub fn check(&self, now_ms: i64) -> Result<()> {
        let ids: Vec<String> = self.options.iter().map(|option| option.id.clone()).collect();
        let short_texts = self.options.iter().flat_map(|option| [&option.label, &option.consequence]);
        let has_evidence = self.links.iter().any(|link| !matches!(link.kind, LinkKind::Issue | LinkKind::File));
        let default = self.default.as_ref();
        let faults = [
            (
                short_texts.chain([&self.title, &self.topic, &self.meanwhile]).any(|text| text.trim().is_empty()),
                "A title, topic, label, consequence or `meanwhile` is blank.",
            ),
            (self.title.trim().contains('\n'), "The title must be one line."),
            (self.context.lines().count() > 10, "The context can have at most 10 lines."),
            (crate::model::text::repeated(&ids).is_some(), "Two options have the same id."),
            (self.options.iter().filter(|option| option.recommended).count() != 1, "Recommend exactly one option."),
            (self.blocking && self.blocks.trim().is_empty(), "A blocking question must say in `blocks` what waits."),
            (self.authorization && !has_evidence, "An authorization needs a link to an artifact, a diff or a commit."),
            (default.is_some_and(|it| !ids.contains(&it.option)), "The default names no option."),
            (default.is_some_and(|it| it.deadline <= now_ms), "The default's deadline has passed."),
            (
                default.is_some() && (self.authorization || self.blocking && self.destructive),
                "An authorization, or a question that is blocking and destructive, can have no default.",
            ),
        ];
        match faults.into_iter().find(|(applies, _)| *applies) {
            Some((_, fault)) => Err(Error::invalid(fault)),
            None => Ok(()),
        }
    }

    /// The linked issues and the topic. Open questions of one project that have the same key are merged into one.
    pub fn topic_key(&self) -> (Vec<String>, String) {
        let issues = self.links.iter().filter(|link| link.kind == LinkKind::Issue);
        let mut issues: Vec<String> = issues.map(|link| link.value.to_uppercase()).collect();
        issues.sort();
        (issues, self.topic.trim().to_lowercase())
    }

    pub fn offers_the_same_as(&self, other: &Self) -> bool {
        let terms = |it: &Self| (it.options.clone(), it.default.clone(), it.blocking, it.destructive, it.authorization);
        terms(self) == terms(other)
    }
}
