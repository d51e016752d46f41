//! The MCP tools that start a run. Each returns at once, and the run engine mails the outcome.

use super::{Bridge, Member, Reply};
use crate::{
    councils::{CouncilRequest, model::CouncilConfig},
    deliberations::{VotePaths, VoteRequest, policy::Choice},
    implement::{ImplementRequest, TaskInput},
    mail::model::CONVENE,
    model::{Result, worktree::StartPoint},
    runs::{Run, Workflow},
};
use schemars::JsonSchema;
use serde::Deserialize;
use std::sync::Arc;

#[derive(Deserialize, JsonSchema)]
pub struct ImplementArgs {
    task: String,
    /// One attempt each
    #[serde(default)]
    authors: Vec<String>,
    /// Start from uncommitted work
    #[serde(default)]
    with_changes: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct CouncilArgs {
    question: String,
    /// By default, one of each installed vendor
    #[serde(default)]
    members: Vec<String>,
    chairman: Option<String>,
    /// 1 skips the review
    #[schemars(range(min = 1, max = 2))]
    rounds: Option<u8>,
}

#[derive(Deserialize, JsonSchema)]
pub struct DeliberateArgs {
    question: String,
    seats: Vec<String>,
    /// Each in words, or `id: meaning`
    options: Vec<String>,
    /// A number, `all` or `2/3`
    quorum: String,
    rounds: usize,
    /// The most turns to pay for
    max_attempts: usize,
    /// As in 10m
    deadline: String,
    #[serde(default)]
    require_human_approval: bool,
}

impl Bridge {
    pub(super) async fn implement(self: Arc<Self>, member: Member, args: ImplementArgs) -> Result<Reply> {
        let request = ImplementRequest {
            cwd: member.cwd.clone(),
            task: TaskInput { text: Some(args.task), ..TaskInput::default() },
            authors: args.authors,
            start: StartPoint { base: None, with_changes: args.with_changes },
            host: Some(member.agent.to_string()),
            ..ImplementRequest::default()
        };
        let run = request.start(&self.runs, member.caller()).await?.run;
        let authors: Vec<&str> = run.config.authors.iter().map(|author| author.name()).collect();
        let plan = format!("Authors: {}. At most {}.", authors.join(", "), run.budget.line());
        Ok(self.started(&run, &[&[plan][..], &run.warnings].concat().join(" ")))
    }

    pub(super) async fn council(self: Arc<Self>, member: Member, args: CouncilArgs) -> Result<Reply> {
        let config = CouncilConfig {
            question: args.question,
            members: args.members,
            chairman: args.chairman.unwrap_or_default(),
            rounds: args.rounds.unwrap_or(2),
            cwd: member.cwd.clone(),
            ..CouncilConfig::default()
        };
        let request = CouncilRequest { config, host: Some(member.agent.to_string()), ..CouncilRequest::default() };
        let council = request.convene(&self.runs, member.caller()).await?.run;
        Ok(self.started(&council, &format!("Members: {}.", council.config.members.join(", "))))
    }

    pub(super) async fn deliberate(self: Arc<Self>, member: Member, args: DeliberateArgs) -> Result<Reply> {
        let request = VoteRequest {
            question: Some(args.question),
            options: Some(Choice::from_lines(args.options.iter().map(String::as_str))),
            seats: Some(args.seats),
            quorum: Some(args.quorum),
            rounds: Some(args.rounds),
            max_attempts: Some(args.max_attempts),
            deadline: Some(args.deadline),
            require_human_approval: args.require_human_approval,
            paths: VotePaths { cwd: member.cwd.clone(), ..VotePaths::default() },
            host: Some(member.agent.to_string()),
            ..VoteRequest::default()
        };
        let vote = request.open(&self.runs, member.caller()).await?.run;
        Ok(self.started(&vote, &format!("Seats: {}.", vote.machine().policy.voters().join(", "))))
    }

    /// The reply of a tool that has started a run of any kind. `who` is a sentence that names its agents.
    fn started<W: Workflow>(&self, run: &Run<W>, who: &str) -> Reply {
        format!("Started {}: {}\n{who} The result will come as mail from {CONVENE}.", run.id, self.runs.url(run)).into()
    }
}
