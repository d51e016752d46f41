//! The tour's agents: an OpenAI-compatible endpoint on loopback that answers from `assets/tour.toml`.
//!
//! The endpoint receives only a model name, which is the agent's name, and a prompt. It tells what is being asked by
//! looking for phrases that are copied from the real prompts, so a change to one of those must be made here too.

use crate::{
    host::{Home, files},
    model::{Error, Result},
};
use axum::{
    Json, Router,
    extract::State,
    response::sse::{Event, Sse},
    routing::post,
};
use serde::Deserialize;
use serde_json::{Value, json};
use std::{collections::HashMap, convert::Infallible, net::Ipv4Addr, time::Duration};
use tokio_stream::{Stream, StreamExt};

pub const CHAIR: &str = "scripted-chair";
const DELAY_PER_WORD: Duration = Duration::from_millis(25);

#[derive(Clone, Deserialize)]
pub struct Script {
    /// The room's title.
    pub title: String,
    /// The first message in the room.
    pub opening: String,
    /// The council's question.
    pub question: String,
    pub vote_question: String,
    /// The chair's answer. `{dissenter}` stands for the number of the dissenting position.
    synthesis: String,
    /// The answer to whatever a visitor asks.
    unscripted: String,
    pub change: ScriptedChange,
    pub fix: ScriptedFix,
    members: Vec<ScriptedMember>,
}

/// The commit that the tour's agents review.
#[derive(Clone, Deserialize)]
pub struct ScriptedChange {
    pub branch: String,
    pub message: String,
    pub path: String,
    pub before: String,
    pub after: String,
    /// What a verifier says of a finding, by the finding's title.
    verdicts: HashMap<String, ScriptedVerdict>,
}

/// The implementation that fixes what the review found.
#[derive(Clone, Deserialize)]
pub struct ScriptedFix {
    /// A shell script that needs no other program.
    pub check: String,
    /// What its first review finds.
    finding: Value,
    /// The author's first version, its answer to the failed check, and its answer to that finding.
    first: ScriptedVersion,
    checked: ScriptedVersion,
    reviewed: ScriptedVersion,
}

#[derive(Clone, Deserialize)]
pub struct ScriptedVersion {
    pub summary: String,
    pub code: String,
}

#[derive(Clone, Deserialize)]
struct ScriptedVerdict {
    verdict: String,
    reason: String,
}

/// Everything that one scripted agent says.
#[derive(Clone, Deserialize)]
struct ScriptedMember {
    name: String,
    /// The answer to the room's first message.
    answer: String,
    /// The reply in the room when another agent mentions this one.
    reply: Option<String>,
    /// The answer to the council's question.
    position: String,
    /// The review of the other members' positions.
    review: String,
    /// The option and the reasoning for each round of the vote.
    ballots: Vec<[String; 2]>,
    /// What it finds in the change, in the form that a review asks for.
    findings: Vec<Value>,
}

impl Script {
    pub fn load() -> Result<Self> {
        toml::from_str(include_str!("../../../assets/tour.toml")).map_err(Error::internal)
    }

    pub fn members(&self) -> Vec<String> {
        self.members.iter().map(|member| member.name.clone()).collect()
    }

    /// Starts the endpoint, and writes an agent file in `home` for each member and for the chair.
    pub async fn serve(self, home: &Home) -> Result<()> {
        let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(Error::internal)?;
        let address = listener.local_addr().map_err(Error::internal)?;
        for name in self.members().into_iter().chain([CHAIR.into()]) {
            let front_matter = format!("run-agent: openai-compat\nbase_url: http://{address}/v1\nmodel: {name}");
            files::write_private(
                &home.agents().join(format!("{name}.md")),
                &format!("---\n{front_matter}\n---\nReads from the tour's script.\n"),
            )?;
        }
        let routes = Router::new().route("/v1/chat/completions", post(complete)).with_state(self);
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(())
    }

    /// Returns what `agent` answers to `prompt`, or `None` if the script does not cover it.
    fn response_to(&self, agent: &str, prompt: &str) -> Option<String> {
        // These two phrases are from `councils/prompt.rs`, and mark a follow-up and the chair's prompt.
        let is_council = prompt.contains(&self.question) && !prompt.contains("The council has ended");
        if prompt.contains("You chair this council") {
            return if is_council { Some(self.synthesis_for(prompt)) } else { None };
        }
        let member = self.members.iter().find(|member| member.name == agent)?;
        // This line and the phrase after it are from `reviews/prompt.rs`.
        if let Some(line) = prompt.lines().find(|line| line.starts_with(r#"{"verify":"#)) {
            return self.change.verdicts_on(line);
        }
        // These two phrases are from `implement/prompt.rs`.
        if prompt.contains("The change is meant to do this task.") {
            let findings = if prompt.contains("was reviewed before") { json!([]) } else { json!([self.fix.finding]) };
            return Some(json!({"findings": findings, "files_read": [self.change.path]}).to_string());
        }
        if prompt.contains("Review the change below.") {
            return Some(json!({"findings": member.findings, "files_read": [self.change.path]}).to_string());
        }
        // This phrase and `prior_transcript`, which is empty in the first round, are from `deliberations/prompt.rs`.
        if prompt.starts_with("The packet of a vote") {
            let round = usize::from(!prompt.contains(r#""prior_transcript":[]"#));
            let [option, reasoning] =
                member.ballots.get(round).filter(|[option, _]| prompt.contains(&format!("\"{option}\"")))?;
            let ballot = json!({"decision": "vote", "option_id": option, "confidence": "high", "reasoning": reasoning});
            Some(json!({"ballot": ballot}).to_string())
        } else if is_council && prompt.contains("POSITION: HELD") {
            // Only the review prompt in `councils/prompt.rs` asks for `POSITION: HELD`.
            Some(member.review.clone())
        } else if is_council {
            Some(member.position.clone())
        } else if prompt.ends_with(&self.opening) {
            Some(member.answer.clone())
        } else if prompt.contains("Answer this message:") {
            // `rooms/prompt.rs` puts that phrase before a message that the agent is to reply to.
            member.reply.clone()
        } else {
            None
        }
    }

    /// Fills in the number of the dissenter, which is the last member. The council shuffles the positions, so this
    /// counts the `title="Position N"` tags in the prompt up to that member's text.
    fn synthesis_for(&self, prompt: &str) -> String {
        let before =
            self.members.last().and_then(|member| prompt.split_once(&member.position)).map_or("", |(before, _)| before);
        self.synthesis.replace("{dissenter}", &before.matches("title=\"Position ").count().to_string())
    }
}

impl ScriptedFix {
    /// The phrases are from `implement/prompt.rs`. Whatever a visitor says gets the last version.
    pub fn version_for(&self, prompt: &str) -> &ScriptedVersion {
        if prompt.contains("A reviewer has read your change") || prompt.contains("The owner says:") {
            &self.reviewed
        } else if prompt.contains("Convene ran the project's check") {
            &self.checked
        } else {
            &self.first
        }
    }
}

impl ScriptedChange {
    /// Answers the line of a verifier's prompt that lists the findings to verify.
    fn verdicts_on(&self, line: &str) -> Option<String> {
        let asked: Value = serde_json::from_str(line).ok()?;
        let mut verdicts = Vec::new();
        for finding in asked["verify"].as_array()? {
            let ScriptedVerdict { verdict, reason } = self.verdicts.get(finding["title"].as_str()?)?;
            verdicts.push(json!({"id": finding["id"], "verdict": verdict, "duplicate_of": null, "reason": reason}));
        }
        Some(json!({"verdicts": verdicts}).to_string())
    }
}

async fn complete(
    State(script): State<Script>,
    Json(request): Json<Value>,
) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    let prompt = request["messages"].as_array().and_then(|messages| messages.last()?["content"].as_str());
    let response = script
        .response_to(request["model"].as_str().unwrap_or_default(), prompt.unwrap_or_default())
        .unwrap_or(script.unscripted);
    let words =
        response.split_inclusive(' ').map(|word| json!({"choices": [{"delta": {"content": word}}]}).to_string());
    let chunks: Vec<String> = words.chain(["[DONE]".into()]).collect();
    Sse::new(tokio_stream::iter(chunks).throttle(DELAY_PER_WORD).map(|chunk| Ok(Event::default().data(chunk))))
}
