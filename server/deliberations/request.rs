//! From a request to a policy and its seats. Nothing is inferred, and every refusal that costs nothing happens here.

use super::{
    Vote,
    context::Binding,
    ledger::Ledger,
    model::{Decision, Deliberation, VotePaths},
    policy::{self, Choice, Policy},
    prompt,
};
use crate::{
    host::{Home, git},
    model::{
        Env, Error, ErrorKind, Result, Tier, author::Initiator, checked::first_fault, duration, id, now_ms, text,
        turn_options::TextSeat,
    },
    runtime::{self, Agent, AgentCatalog, Panelist, Table},
};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// As it was typed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct VoteRequest {
    pub question: Option<String>,
    pub background: Option<String>,
    pub topic: Option<String>,
    pub seats: Option<Vec<String>>,
    pub options: Option<Vec<Choice>>,
    pub quorum: Option<String>,
    pub rounds: Option<usize>,
    pub max_attempts: Option<usize>,
    pub deadline: Option<String>,
    pub seat_timeout: Option<String>,
    pub require_human_approval: bool,
    pub text_only_consent: Vec<String>,
    pub full_authority_consent: Vec<String>,
    pub context: Option<Binding>,
    pub venue: VotePaths,
    /// Its run folder is made in `deliberations` there.
    pub runs_dir: Option<PathBuf>,
    pub host: Option<String>,
    /// Sending the same one again gives the first vote, and starts no other.
    pub request_key: Option<String>,
}

impl VoteRequest {
    /// The vote as it would begin, and its seats. It needs no server, and writes nothing.
    pub fn prepare(&self, initiator: Initiator, env: &Env, home: &Home) -> Result<(Vote, Vec<Panelist>)> {
        let Self {
            question: Some(question),
            seats: Some(seats),
            options: Some(options),
            quorum: Some(rule),
            rounds: Some(rounds),
            max_attempts: Some(max_attempts),
            deadline: Some(deadline),
            ..
        } = self
        else {
            return Err(self.what_is_missing());
        };
        self.request_key.as_deref().map(policy::check_command_id).transpose()?;
        policy::check_ids("seat", seats, 10)?;
        let milliseconds = |typed: &String| duration::parse(typed).map(|limit| limit.as_millis() as i64);
        let (hex, title, created_ms) = (id::random_hex::<16>(), text::title(question), now_ms());
        let mut policy = Policy {
            schema_version: policy::VERSION,
            run_id: format!("{}{hex}", Deliberation::PREFIX),
            decision_id: format!("decision-{hex}"),
            question: question.clone(),
            background: self.background.clone(),
            topic: Decision::check_topic(self.topic.as_deref())?.unwrap_or_else(|| topic_of(question)),
            seats: Vec::new(),
            options: options.clone(),
            quorum_rule: rule.trim().to_owned(),
            quorum: policy::quorum(rule.trim(), seats.len())?,
            rounds: *rounds,
            max_attempts: *max_attempts,
            require_human_approval: self.require_human_approval,
            deadline_unix_ms: created_ms + milliseconds(deadline)?,
            seat_timeout_ms: self.seat_timeout.as_ref().map(milliseconds).transpose()?,
            text_only_consent: self.text_only_consent.clone(),
            full_authority_consent: self.full_authority_consent.clone(),
            context: self.context.clone(),
        };
        if let Some(acceptance) = self.context.as_ref().and_then(|context| context.acceptance.as_ref()) {
            first_fault([(Deliberation::is_id(&acceptance.run_id), "The acceptance names no vote.")])?;
            (policy.run_id, policy.decision_id) = (acceptance.run_id.clone(), acceptance.decision_id.to_string());
            policy.deadline_unix_ms = policy.deadline_unix_ms.min(acceptance.expires_at_unix_ms);
        }
        if let Some(stray) =
            self.text_only_consent.iter().chain(&self.full_authority_consent).find(|it| !seats.contains(it))
        {
            return Err(Error::invalid(format!("Consent is given for `{stray}`, which has no seat.")));
        }
        let panelists = seat(seats, &policy, &self.venue, env, home)?;
        policy.seats = panelists.iter().map(Panelist::card).collect();
        policy.check()?;

        let run_dir = self.runs_dir.clone().unwrap_or(home.runs()).join("deliberations").join(&policy.run_id);
        let venue = VotePaths { run_dir, warnings: warnings(&policy), ..self.venue.clone() };
        let (id, project) = (policy.run_id.clone(), git::project(&venue.cwd).id);
        let run = Deliberation {
            id,
            project,
            title,
            initiator,
            created_ms,
            venue,
            lines: Vec::new(),
            turns: Vec::new(),
            not_in_force: None,
        };
        Ok((Vote { run, ledger: Ledger::begin(policy, created_ms).map_err(Error::invalid)? }, panelists))
    }

    fn what_is_missing(&self) -> Error {
        let fields = [
            (self.question.is_none(), "--question", "\"Queue or outbox?\""),
            (self.seats.is_none(), "--seats", "claude,codex,gemini"),
            (self.options.is_none(), "--options", "queue,outbox"),
            (self.quorum.is_none(), "--quorum", "2/3"),
            (self.rounds.is_none(), "--rounds", "2"),
            (self.max_attempts.is_none(), "--max-attempts", "6"),
            (self.deadline.is_none(), "--deadline", "30m"),
        ];
        let missing = || fields.iter().filter(|(is_missing, ..)| *is_missing);
        let names: Vec<&str> = missing().map(|(_, flag, _)| *flag).collect();
        let example: Vec<String> = missing().map(|(_, flag, value)| format!("{flag} {value}")).collect();
        let verb = if names.len() == 1 { "is" } else { "are" };
        Error::invalid(format!("{} {verb} missing, and a vote infers nothing.", names.join(", ")))
            .hint(format!("For example: {}", example.join(" ")))
    }
}

/// Two questions have the same one only if they are the same question.
fn topic_of(question: &str) -> String {
    let whole = text::label(Some(question.trim_start_matches(['#', ' '])), usize::MAX).unwrap_or_default();
    match whole.chars().count() {
        ..=Decision::TOPIC_LIMIT => whole,
        _ => format!("{} ({})", text::head(&whole, 140), &id::sha256(&whole)[..8]),
    }
}

fn warnings(policy: &Policy) -> Vec<String> {
    let mut warnings = Vec::new();
    for seat in &policy.seats {
        let agent = &seat.agent;
        if seat.tier == Tier::ReadOnly && policy.full_authority_consent.contains(agent) {
            warnings.push(format!("`{agent}` can be held to read-only, so it is, and needs no consent."));
        }
        if !seat.text_only
            && seat.backend != crate::backends::RemoteBackend::NAME
            && policy.text_only_consent.contains(agent)
        {
            warnings.push(format!("`{agent}` has tools, so it needs no text-only consent."));
        }
    }
    let (seats, attempts) = (policy.seats.len(), policy.max_attempts);
    if attempts < policy.quorum {
        warnings.push(format!("A budget of {attempts} cannot make a quorum of {}, so nobody is asked.", policy.quorum));
    } else if attempts < seats * policy.rounds {
        let rounds = text::count(policy.rounds, "round");
        warnings.push(format!(
            "A budget of {attempts} is short of {rounds} of {seats} seats, so some seats may not be asked."
        ));
    }
    warnings
}

pub(super) fn catalog(venue: &VotePaths, env: &Env, home: &Home) -> Result<AgentCatalog> {
    runtime::roster(&venue.into(), &venue.cwd, env, home)
}

pub(super) fn seat(
    names: &[String],
    policy: &Policy,
    venue: &VotePaths,
    env: &Env,
    home: &Home,
) -> Result<Vec<Panelist>> {
    let catalog = catalog(venue, env, home)?;
    let seat = |name: &String| {
        // Only the machine that runs a remote seat knows whether it has tools.
        let text_seat = if policy.text_only_consent.contains(name) { TextSeat::Allowed } else { TextSeat::Refused };
        let table = Table { cwd: &venue.cwd, env, home, system_suffix: prompt::SETTING, text_seat };
        let agent = Agent::find(&catalog, name, env)?;
        let is_text_only = agent.backend.is_text_only() || agent.remote.is_some() && agent.definition.text_only;
        if is_text_only && !policy.text_only_consent.contains(name) {
            let message = format!("`{name}` is text-only: it has no tools and cannot see your files.");
            return Err(Error::new(ErrorKind::TextSeatNoTools, message)
                .hint(format!("To seat it all the same, consent to that: --text-only-consent {name}")));
        }
        if policy.full_authority_consent.contains(name) {
            return table.contained(&agent);
        }
        table.read_only(&agent).map_err(|error| match error.kind {
            ErrorKind::PermissionUnsupported => error.hint(format!(
                "To run it unconfined in a throwaway worktree, consent to that: --full-authority-consent {name}"
            )),
            _ => error,
        })
    };
    names.iter().map(|name| seat(name).map_err(|error| error.about(name))).collect()
}
