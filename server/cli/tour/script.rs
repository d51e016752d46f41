//! The tour's agents: an endpoint on loopback that answers each prompt with its line of the script.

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
use std::{convert::Infallible, net::Ipv4Addr, time::Duration};
use tokio_stream::{Stream, StreamExt};

pub const CHAIR: &str = "scripted-chair";
const PACE: Duration = Duration::from_millis(25);

#[derive(Clone, Deserialize)]
pub struct Script {
    pub title: String,
    pub opening: String,
    pub question: String,
    pub vote_question: String,
    synthesis: String,
    /// The answer to whatever a visitor asks.
    unscripted: String,
    members: Vec<Part>,
}

#[derive(Clone, Deserialize)]
/// The lines of one scripted agent.
struct Part {
    name: String,
    answer: String,
    /// The reply to a mention by another agent.
    reply: Option<String>,
    position: String,
    review: String,
    /// An option and the reasoning, for each round.
    ballots: Vec<[String; 2]>,
}

impl Script {
    pub fn load() -> Result<Self> {
        toml::from_str(include_str!("../../../assets/tour.toml")).map_err(Error::internal)
    }

    pub fn members(&self) -> Vec<String> {
        self.members.iter().map(|part| part.name.clone()).collect()
    }

    /// Listens, and gives `home` an agent for each part.
    pub async fn serve(self, home: &Home) -> Result<()> {
        let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(Error::internal)?;
        let address = listener.local_addr().map_err(Error::internal)?;
        for name in self.members().into_iter().chain([CHAIR.into()]) {
            let keys = format!("run-agent: openai-compat\nbase_url: http://{address}/v1\nmodel: {name}");
            files::write_private(
                &home.agents().join(format!("{name}.md")),
                &format!("---\n{keys}\n---\nReads from the tour's script.\n"),
            )?;
        }
        let routes = Router::new().route("/v1/chat/completions", post(complete)).with_state(self);
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(())
    }

    /// Returns what `agent` answers to `prompt`, if the script has a line for it.
    fn line(&self, agent: &str, prompt: &str) -> Option<String> {
        let is_council = prompt.contains(&self.question) && !prompt.contains("The council has ended");
        if prompt.contains("You chair this council") {
            return if is_council { Some(self.synthesis_for(prompt)) } else { None };
        }
        let part = self.members.iter().find(|part| part.name == agent)?;
        if prompt.starts_with("The packet of a vote") {
            let round = usize::from(!prompt.contains(r#""prior_transcript":[]"#));
            let [option, reasoning] =
                part.ballots.get(round).filter(|[option, _]| prompt.contains(&format!("\"{option}\"")))?;
            let ballot = json!({"decision": "vote", "option_id": option, "confidence": "high", "reasoning": reasoning});
            Some(json!({"ballot": ballot}).to_string())
        } else if is_council && prompt.contains("POSITION: HELD") {
            Some(part.review.clone())
        } else if is_council {
            Some(part.position.clone())
        } else if prompt.ends_with(&self.opening) {
            Some(part.answer.clone())
        } else if prompt.contains("Answer this message:") {
            part.reply.clone()
        } else {
            None
        }
    }

    /// The last member is the one that dissents, whatever number the shuffle has given it.
    fn synthesis_for(&self, prompt: &str) -> String {
        let before =
            self.members.last().and_then(|part| prompt.split_once(&part.position)).map_or("", |(before, _)| before);
        self.synthesis.replace("{dissenter}", &before.matches("title=\"Position ").count().to_string())
    }
}

async fn complete(
    State(script): State<Script>,
    Json(request): Json<Value>,
) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    let prompt = request["messages"].as_array().and_then(|messages| messages.last()?["content"].as_str());
    let line = script
        .line(request["model"].as_str().unwrap_or_default(), prompt.unwrap_or_default())
        .unwrap_or(script.unscripted);
    let words = line.split_inclusive(' ').map(|word| json!({"choices": [{"delta": {"content": word}}]}).to_string());
    let chunks: Vec<String> = words.chain(["[DONE]".into()]).collect();
    Sse::new(tokio_stream::iter(chunks).throttle(PACE).map(|chunk| Ok(Event::default().data(chunk))))
}
