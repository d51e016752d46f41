//! Turns a request into a council, and starts it. Every refusal that costs nothing happens here.

use super::{
    CouncilWorkflow, TEXT_LIMIT, agents,
    model::{Council, CouncilConfig, CouncilData, MEMBERS, Stage},
    progress::CouncilProgress,
};
use crate::{
    host::{Home, files, git},
    model::{Error, ErrorKind, Result, id::RunId, now_ms, text},
    runs::{self, Handled, NewRun, Run, Runs, Workflow},
    runtime::{Caller, VendorLimits},
    store::Db,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{path::PathBuf, sync::Arc};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CouncilRequest {
    /// Members and a chairman that this leaves empty are chosen from what is installed.
    pub config: CouncilConfig,
    pub files: Files,
    /// The folder in which the council's run folder is made.
    pub runs_dir: Option<PathBuf>,
    pub host: Option<String>,
    /// Sending the same key again gives the first council, and convenes no other.
    pub request_key: Option<String>,
    /// The vendors that the default chair avoids. The server reads them for itself.
    #[serde(skip)]
    pub limits: VendorLimits,
}

/// The output files of a command that starts or resumes a council.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Files {
    pub out: Option<PathBuf>,
    /// The files that the command's output is redirected to. They are ignored when checking for code changes.
    pub redirections: Vec<PathBuf>,
}

impl CouncilRequest {
    /// Starts the council, or finds one that is already doing the same. A session on the bridge is mailed the outcome.
    pub async fn convene(mut self, runs: &Arc<Runs>, caller: Caller) -> Result<Handled<CouncilWorkflow>> {
        if let Some(agent) = &caller.job {
            for path in self.files.out.iter().chain(&self.runs_dir) {
                agent.may_write_in(path)?;
            }
            if let Some(folder) = &self.config.agents_dir {
                agent.may_use_agents_in(folder)?;
            }
        }
        self.limits = runs.store().read(VendorLimits::read).await?;
        let mut new = self.prepare(&caller, runs.home())?;
        if let Some(agent) = &caller.job {
            for snapshot in &new.run.data.agents {
                agent.may_grant(snapshot.tier)?;
            }
        }
        new.report_to.clone_from(&caller.peer);
        runs.start(new, caller).await
    }

    /// Returns the council as it would begin. This needs no server, and writes nothing.
    pub fn prepare(&self, caller: &Caller, home: &Home) -> Result<NewRun<CouncilWorkflow>> {
        let mut config = self.config.clone();
        text::check_text("question", &config.question, TEXT_LIMIT)?;
        let available = agents::open(&config, &caller.env, home)?;
        if config.members.is_empty() {
            config.members = agents::default_members(&available, &config)?;
        }
        check(&config)?;
        let mut members = Vec::new();
        for member in &config.members {
            members.push(agents::resolve(&available, &config, Stage::Position, member)?);
        }
        if config.chairman.is_empty() {
            config.chairman = agents::default_chair(&available, &config, &config.members, &self.limits);
        }
        if config.fallback.as_ref() == Some(&config.chairman) {
            let message = format!("`{}` is the chair, so it cannot be its own fallback.", config.chairman);
            return Err(Error::invalid(message));
        }

        let id = RunId::timestamped(CouncilWorkflow::KIND.name, now_ms());
        let mut data = CouncilData {
            chair: config.chairman.clone(),
            run_dir: self.runs_dir.clone().unwrap_or(home.runs()).join(id.as_str()),
            agents: members.iter().map(|member| member.receipt().into()).collect(),
            ..CouncilData::default()
        };
        self.files.apply(&mut data);
        for chair in [&config.chairman].into_iter().chain(&config.fallback) {
            data.note_agent(agents::resolve(&available, &config, Stage::Chair, chair)?.receipt().into());
        }
        let project = git::project(&config.cwd);
        let title = text::title(&config.question);
        let initiator = caller.initiator(self.host.as_deref());
        let mut council: Council = Run::new(id, project.id.clone(), title, initiator, config, data);
        council.warnings.extend(agents::one_vendor_warning(&members));
        council.begin_generation(council.created_ms);
        Ok(NewRun { request_key: self.request_key.clone(), ..NewRun::new(council, available, project) })
    }
}

impl Files {
    pub(super) fn apply(&self, data: &mut CouncilData) {
        if self.out.is_some() {
            data.out.clone_from(&self.out);
        }
        data.aside.extend(self.redirections.iter().cloned());
    }
}

pub(super) fn check(config: &CouncilConfig) -> Result<()> {
    let members = &config.members;
    let count = members.len();
    if let Some(twice) = text::repeated(members) {
        return Err(Error::invalid(format!("`{twice}` is named twice as a member.")));
    }
    if !MEMBERS.contains(&count) {
        return Err(Error::invalid(format!("A council has 2 to 10 members, and this one would have {count}.")));
    }
    if !(1..=2).contains(&config.rounds) {
        return Err(Error::invalid("--rounds is 1, or 2 for a blind review as well."));
    }
    for (flag, value) in [("--quorum", config.quorum), ("--min-successful-members", config.min_successful)] {
        if value.is_some_and(|value| !(2..=count).contains(&value)) {
            return Err(Error::invalid(format!("{flag} must be from 2 to the number of members, {count}.")));
        }
    }
    match config.quorum.zip(config.min_successful) {
        Some((quorum, enough)) if enough < quorum => Err(Error::invalid(format!(
            "--min-successful-members {enough} would stop the council short of its --quorum of {quorum}."
        ))),
        _ => Ok(()),
    }
}

/// Says who would run, and how many turns that makes.
pub fn dry_run(council: &Council) -> Value {
    let turns = CouncilProgress::of(council).outlook();
    let describe = |agent: &String| {
        let snapshot = council.agent(agent)?;
        Some(json!({"agent": agent, "backend": snapshot.backend, "model": snapshot.model, "permission": snapshot.tier}))
    };
    let Council { config, data, .. } = council;
    let has_chair = turns.iter().any(|(stage, _)| *stage == Stage::Chair);
    json!({
        "mode": "council",
        "status": "dry_run",
        "dry_run": true,
        "members": config.members.iter().map(describe).collect::<Vec<_>>(),
        "chairman": describe(&data.chair),
        "chairman_fallback": config.fallback.as_ref().map(describe),
        "rounds": config.rounds,
        "turns": turns.len(),
        "max_turns": turns.len() + usize::from(has_chair && config.fallback.is_some()),
        "plan": turns.iter().map(|(stage, agent)| json!({"stage": stage.noun(), "agent": agent})).collect::<Vec<_>>(),
        "warnings": council.warnings,
    })
}

pub(super) fn make_run_folder(council: &mut Council) -> Result<()> {
    council.data.run_dir = files::writable_folder(&council.data.run_dir, "run folder")?;
    Ok(())
}

/// Finds another council that is running or paused, and has the same `--out` file.
pub(super) fn other_writer_of_out(db: &Db, council: &Council) -> Result<Option<Council>> {
    if council.data.out.is_none() {
        return Ok(None);
    }
    for run in runs::open(db)? {
        if run.kind == CouncilWorkflow::KIND.name && run.id != council.id {
            let other = Council::read(db, &run.id)?;
            if other.data.out == council.data.out {
                return Ok(Some(other));
            }
        }
    }
    Ok(None)
}

pub(super) fn out_conflict_error(other: &Council) -> Error {
    Error::new(
        ErrorKind::ResultPathConflict,
        format!("{} is writing to that --out file, so nothing was run.", other.id),
    )
    .hint("Choose another file, or cancel that council.")
}
