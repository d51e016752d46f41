//! Turns a request into a policy and its voters, and starts the vote. Nothing is inferred, and every refusal that
//! costs nothing happens here.

use super::{
    Vote, VotePaths, VoteWorkflow,
    context::Binding,
    ledger::Ledger,
    model::Decision,
    policy::{self, Choice, Policy},
    prompt,
    vote::VoteData,
};
use crate::{
    host::{Home, files, git},
    jobs::{SealedJob, SealedJobs},
    model::{
        Env, Error, ErrorKind, Result, Tier, duration,
        id::{self, VOTE_PREFIX, is_vote_id},
        now_ms, text,
        turn::Receipt,
        turn_options::TextSeat,
    },
    runs::{AgentSnapshot, Handled, NewRun, PlanScope, Run, Runs},
    runtime::{self, Caller},
};
use serde::{Deserialize, Serialize};
use std::{path::PathBuf, sync::Arc};

/// A vote as it was typed.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct VoteRequest {
    pub question: Option<String>,
    pub background: Option<String>,
    pub topic: Option<String>,
    /// The names of the voters, as `--seats` gives them.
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
    pub paths: VotePaths,
    /// The vote's run folder is made in `deliberations` in this folder.
    pub runs_dir: Option<PathBuf>,
    pub host: Option<String>,
    /// Sending the same key again gives the first vote, and starts no other.
    pub request_key: Option<String>,
}

/// The job of each voter, in the policy's order, as it was resolved when it was checked against the policy.
pub struct Voters(Vec<SealedJob>);

impl VoteRequest {
    /// Starts the vote, or finds the one that the same request began. A session on the bridge is mailed the outcome.
    pub async fn open(self, runs: &Arc<Runs>, caller: Caller) -> Result<Handled<VoteWorkflow>> {
        if let Some(agent) = &caller.job {
            for path in self.paths.out.iter().chain(&self.runs_dir) {
                agent.may_write_in(path)?;
            }
            if let Some(folder) = &self.paths.agents_dir {
                agent.may_use_agents_in(folder)?;
            }
        }
        let mut new = self.prepare(&caller, runs.home())?;
        if let Some(agent) = &caller.job {
            for voter in &new.run.machine().policy.seats {
                agent.may_grant(voter.tier)?;
            }
        }
        if let Some(folder) = new.run.config.run_dir.parent() {
            files::writable_folder(folder, "run folder")?;
        }
        new.report_to.clone_from(&caller.peer);
        let asked = comparable_policy(&new.run);
        let started = runs.start(new, caller).await?;
        if comparable_policy(&started.run) != asked {
            return Err(Error::conflict(format!("That command id began {}, under another policy.", started.run.id)));
        }
        Ok(started)
    }

    /// Returns the vote as it would begin. This needs no server, and writes nothing.
    pub fn prepare(&self, caller: &Caller, home: &Home) -> Result<NewRun<VoteWorkflow>> {
        let created_ms = now_ms();
        let (mut policy, names) = self.policy(created_ms)?;
        let voters = Voters::resolve(names, &policy, &self.paths, &caller.env, home)?;
        policy.seats = voters.snapshots().collect();
        policy.check()?;

        let run_dir = self.runs_dir.clone().unwrap_or(home.runs()).join("deliberations").join(&policy.run_id);
        let project = git::project(&self.paths.cwd);
        let mut vote: Vote = Run::new(
            policy.run_id.clone().into(),
            project.id.clone(),
            text::title(&policy.question),
            caller.initiator(self.host.as_deref()),
            VotePaths { run_dir, ..self.paths.clone() },
            VoteData { ledger: Ledger::begin(policy.clone(), created_ms).map_err(Error::invalid)?, not_in_force: None },
        );
        vote.created_ms = created_ms;
        vote.deadline_ms = Some(policy.deadline_unix_ms);
        vote.budget.turns = Some(policy.max_attempts as u32);
        vote.warnings = warnings(&policy);
        Ok(NewRun { request_key: self.request_key.clone(), ..NewRun::new(vote, voters, project) })
    }

    /// Returns the policy without its voters, and their names.
    fn policy(&self, created_ms: i64) -> Result<(Policy, &[String])> {
        let Self {
            question: Some(question),
            seats: Some(names),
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
        if let Some(key) = &self.request_key {
            policy::check_command_id(key)?;
        }
        policy::check_ids("seat", names, policy::MAX_SEATS)?;
        let milliseconds = |typed: &String| duration::parse(typed).map(|limit| limit.as_millis() as i64);
        let hex = id::random_hex::<16>();
        let mut policy = Policy {
            schema_version: policy::VERSION,
            run_id: format!("{VOTE_PREFIX}{hex}"),
            decision_id: format!("decision-{hex}"),
            question: question.clone(),
            background: self.background.clone(),
            topic: Decision::check_topic(self.topic.as_deref())?.unwrap_or_else(|| topic_of(question)),
            seats: Vec::new(),
            options: options.clone(),
            quorum_rule: rule.trim().to_owned(),
            quorum: policy::quorum(rule.trim(), names.len())?,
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
            if !is_vote_id(&acceptance.run_id) {
                return Err(Error::invalid("The acceptance names no vote."));
            }
            policy.run_id.clone_from(&acceptance.run_id);
            policy.decision_id = acceptance.decision_id.to_string();
            policy.deadline_unix_ms = policy.deadline_unix_ms.min(acceptance.expires_at_unix_ms);
        }
        if let Some(stray) =
            self.text_only_consent.iter().chain(&self.full_authority_consent).find(|it| !names.contains(it))
        {
            return Err(Error::invalid(format!("Consent is given for `{stray}`, which has no seat.")));
        }
        Ok((policy, names))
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

/// Derives a topic from a question. A long one is shortened and given a digest, so that topics stay distinct.
fn topic_of(question: &str) -> String {
    let whole = text::label(Some(question.trim_start_matches(['#', ' '])), usize::MAX).unwrap_or_default();
    match whole.chars().count() {
        ..=Decision::TOPIC_LIMIT => whole,
        _ => format!("{} ({})", text::head(&whole, 140), &id::sha256(&whole)[..8]),
    }
}

fn warnings(policy: &Policy) -> Vec<String> {
    let mut warnings = Vec::new();
    for voter in &policy.seats {
        let agent = &voter.agent;
        if voter.tier == Tier::ReadOnly && policy.full_authority_consent.contains(agent) {
            warnings.push(format!("`{agent}` can be held to read-only, so it is, and needs no consent."));
        }
        if !voter.text_only
            && voter.backend != crate::backends::RemoteBackend::NAME
            && policy.text_only_consent.contains(agent)
        {
            warnings.push(format!("`{agent}` has tools, so it needs no text-only consent."));
        }
    }
    let voter_count = policy.seats.len();
    let attempts = policy.max_attempts;
    if attempts < policy.quorum {
        warnings.push(format!("A budget of {attempts} cannot make a quorum of {}, so nobody is asked.", policy.quorum));
    } else if attempts < voter_count * policy.rounds {
        let rounds = text::count(policy.rounds, "round");
        warnings.push(format!(
            "A budget of {attempts} is short of {rounds} of {voter_count} seats, so some seats may not be asked."
        ));
    }
    warnings
}

/// The vote's policy without its ids and its start, which differ between two requests that ask the same.
fn comparable_policy(vote: &Vote) -> Policy {
    let policy = vote.machine().policy.clone();
    let acceptance = policy.context.as_ref().and_then(|context| context.acceptance.as_ref());
    let deadline_unix_ms = acceptance.map_or(policy.deadline_unix_ms - vote.created_ms, |it| it.expires_at_unix_ms);
    Policy { run_id: String::new(), decision_id: String::new(), deadline_unix_ms, ..policy }
}

impl Voters {
    fn resolve(names: &[String], policy: &Policy, paths: &VotePaths, env: &Env, home: &Home) -> Result<Self> {
        let jobs = SealedJobs::open(paths.into(), &paths.cwd, prompt::SYSTEM_SUFFIX, env, home)?;
        let voters = names.iter().map(|name| resolve_voter(&jobs, name, policy).map_err(|error| error.about(name)));
        voters.collect::<Result<_>>().map(Self)
    }

    /// Resolves the voters again for a resume, and refuses any that is no longer set up as the policy says.
    pub(super) fn as_in_policy(vote: &Vote, env: &Env, home: &Home) -> Result<Self> {
        let policy = &vote.machine().policy;
        let voters = Self::resolve(&policy.voters(), policy, &vote.config, env, home)?;
        let changed = voters.snapshots().zip(&policy.seats).find(|(now, then)| now != *then);
        let Some((now, then)) = changed else { return Ok(voters) };
        let message = format!(
            "`{}` is not the seat in the policy, {} with the definition {}.",
            now.agent,
            then.line(),
            text::head(&then.definition_sha256, 8)
        );
        Err(Error::new(ErrorKind::SnapshotDrift, message)
            .hint("Restore its file, and resume with the PATH and the variables that the vote began with."))
    }

    /// Fails if a voter's file is no longer the one in the policy. Where the agents' folders cannot be read, the
    /// voters go on as they were checked.
    pub(super) fn check_unchanged(&self, vote: &Vote, scope: &PlanScope<VoteWorkflow>) -> Result<()> {
        let paths = &vote.config;
        let Ok(catalog) = runtime::roster(&paths.into(), &paths.cwd, &scope.caller.env, scope.home) else {
            return Ok(());
        };
        for voter in self.snapshots() {
            if !catalog.find(&voter.agent).is_ok_and(|file| file.origin.sha256 == voter.definition_sha256) {
                let message = format!("The definition of `{}` changed after the policy was fixed.", voter.agent);
                return Err(Error::new(ErrorKind::SnapshotDrift, message));
            }
        }
        Ok(())
    }

    pub(super) fn job_of(&self, voter: &str) -> Result<SealedJob> {
        let job = self.0.iter().find(|job| job.receipt().agent == voter);
        job.cloned().ok_or_else(|| Error::internal(format!("`{voter}` is not among the voters")))
    }

    /// How each voter would be launched, which includes how it is billed.
    pub fn receipts(&self) -> impl Iterator<Item = &Receipt> {
        self.0.iter().map(SealedJob::receipt)
    }

    fn snapshots(&self) -> impl Iterator<Item = AgentSnapshot> {
        self.receipts().map(AgentSnapshot::from)
    }
}

fn resolve_voter(jobs: &SealedJobs, name: &String, policy: &Policy) -> Result<SealedJob> {
    let agent = jobs.find(name)?;
    let may_lack_tools = policy.text_only_consent.contains(name);
    if !may_lack_tools && (agent.backend.is_text_only() || agent.remote.is_some() && agent.definition.text_only) {
        let message = format!("`{name}` is text-only: it has no tools and cannot see your files.");
        return Err(Error::new(ErrorKind::TextSeatNoTools, message)
            .hint(format!("To seat it all the same, consent to that: --text-only-consent {name}")));
    }
    // Only the machine that runs a remote voter knows whether it has tools, so the consent goes with the job.
    let text_only = if may_lack_tools { TextSeat::Allowed } else { TextSeat::Refused };
    if policy.full_authority_consent.contains(name) {
        return jobs.contained(name, text_only);
    }
    jobs.read_only(name, text_only).map_err(|error| match error.kind {
        ErrorKind::PermissionUnsupported => error.hint(format!(
            "To run it unconfined in a throwaway worktree, consent to that: --full-authority-consent {name}"
        )),
        _ => error,
    })
}
