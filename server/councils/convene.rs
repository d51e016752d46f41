//! From a proposal to a council. Every refusal that costs nothing happens here.

use super::{
    Councils, TEXT_LIMIT,
    bench::{self, Bench},
    check_text,
    drive::Run,
    export,
    model::{Council, CouncilConfig, CouncilState, MEMBERS, Panel, Stage, State},
    progress::CouncilProgress,
};
use crate::{
    host::{Home, files, git},
    model::{Env, Error, ErrorKind, Result, author::Initiator, now_ms, text},
    runtime::{Caller, Panelist},
    store::Db,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{path::PathBuf, sync::Arc};

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Proposal {
    /// Members and a chairman that it leaves empty are chosen from what is installed.
    pub charter: CouncilConfig,
    pub files: Files,
    /// Where its run folder is made.
    pub runs_dir: Option<PathBuf>,
    pub host: Option<String>,
    /// Sending the same one again gives the first council, and convenes no other.
    pub request_key: Option<String>,
}

/// What a command brings to a run besides the question.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Files {
    pub out: Option<PathBuf>,
    /// Where the command's own output goes, which is no change to the code.
    pub redirections: Vec<PathBuf>,
}

impl Proposal {
    /// The council as it would begin, and its agents. It needs no server, and writes nothing.
    pub fn prepare(&self, initiator: Initiator, env: &Env, home: &Home) -> Result<(Council, Bench)> {
        let mut charter = self.charter.clone();
        check_text("question", &charter.question, TEXT_LIMIT)?;
        let bench = Bench::new(&charter, env, home)?;
        if charter.members.is_empty() {
            charter.members = bench.default_members()?;
        }
        check(&charter)?;
        let members: Vec<Panelist> =
            charter.members.iter().map(|member| bench.seat(Stage::Position, member)).collect::<Result<_>>()?;
        if charter.chairman.is_empty() {
            charter.chairman = bench.default_chair(&charter.members);
        }
        if charter.fallback.as_ref() == Some(&charter.chairman) {
            return Err(Error::invalid(format!(
                "`{}` is the chair, so it cannot be its own fallback.",
                charter.chairman
            )));
        }
        let created_ms = now_ms();
        let id = Council::new_id(created_ms);
        let mut course = CouncilState {
            generation: 1,
            began_ms: created_ms,
            chair: charter.chairman.clone(),
            run_dir: self.runs_dir.clone().unwrap_or(home.runs()).join(&id),
            warnings: bench::one_vendor(&members).into_iter().collect(),
            ..CouncilState::default()
        };
        self.files.apply(&mut course);
        members.iter().for_each(|member| course.reseat(member.card()));
        for chair in [&charter.chairman].into_iter().chain(&charter.fallback) {
            course.reseat(bench.seat(Stage::Chair, chair)?.card());
        }
        let (title, project) = (text::title(&charter.question), git::project(&charter.cwd).id);
        let (state, sittings) = (State::Running, Vec::new());
        Ok((Council { id, project, title, initiator, created_ms, state, charter, course, sittings }, bench))
    }
}

impl Files {
    pub(super) fn apply(&self, course: &mut CouncilState) {
        course.out = self.out.clone().or(course.out.take());
        course.aside.extend(self.redirections.iter().cloned());
    }
}

fn check(charter: &CouncilConfig) -> Result<()> {
    let (members, count) = (&charter.members, charter.members.len());
    if let Some(twice) = text::repeated(members) {
        return Err(Error::invalid(format!("`{twice}` is named twice as a member.")));
    }
    if !MEMBERS.contains(&count) {
        return Err(Error::invalid(format!("A council has 2 to 10 members, and this one would have {count}.")));
    }
    if !(1..=2).contains(&charter.rounds) {
        return Err(Error::invalid("--rounds is 1, or 2 for a blind review as well."));
    }
    for (flag, value) in [("--quorum", charter.quorum), ("--min-successful-members", charter.min_successful)] {
        if value.is_some_and(|value| !(2..=count).contains(&value)) {
            return Err(Error::invalid(format!("{flag} must be from 2 to the number of members, {count}.")));
        }
    }
    match charter.quorum.zip(charter.min_successful) {
        Some((quorum, enough)) if enough < quorum => Err(Error::invalid(format!(
            "--min-successful-members {enough} would stop the council short of its --quorum of {quorum}."
        ))),
        _ => Ok(()),
    }
}

/// Who would run, and how many turns that makes.
pub fn dry_run(council: &Council) -> Value {
    let turns = CouncilProgress::of(council).outlook();
    let seat = |agent: &String| {
        let card = council.seat(agent)?;
        Some(json!({"agent": agent, "backend": card.backend, "model": card.model, "permission": card.tier}))
    };
    let Council { charter, course, .. } = council;
    let has_chair = turns.iter().any(|(stage, _)| *stage == Stage::Chair);
    json!({
        "mode": "council",
        "status": "dry_run",
        "dry_run": true,
        "members": charter.members.iter().map(seat).collect::<Vec<_>>(),
        "chairman": seat(&course.chair),
        "chairman_fallback": charter.fallback.as_ref().map(seat),
        "rounds": charter.rounds,
        "turns": turns.len(),
        "max_turns": turns.len() + usize::from(has_chair && charter.fallback.is_some()),
        "plan": turns.iter().map(|(stage, agent)| json!({"stage": stage.noun(), "agent": agent})).collect::<Vec<_>>(),
        "warnings": course.warnings,
    })
}

impl Councils {
    /// Also says whether the council is new, and not one that was already doing the same.
    pub async fn convene(self: &Arc<Self>, proposal: Proposal, caller: Caller) -> Result<(Council, bool)> {
        if let Some(job) = &caller.job {
            proposal.files.out.iter().chain(&proposal.runs_dir).try_for_each(|path| job.may_write_in(path))?;
            proposal.charter.agents_dir.iter().try_for_each(|folder| job.may_use_agents_in(folder))?;
        }
        let initiator = caller.initiator(proposal.host.as_deref());
        let (mut council, bench) = proposal.prepare(initiator, &caller.env, &self.home)?;
        caller.job.iter().try_for_each(|job| council.course.seats.iter().try_for_each(|it| job.may_grant(it.tier)))?;

        let one_at_a_time = self.convening.lock().await;
        let (key, proposed) = (proposal.request_key.clone(), council.clone());
        if let Some(earlier) = self.store.read(move |db| earlier(db, key.as_deref(), &proposed)).await? {
            return Ok((earlier, false));
        }
        council.course.run_dir = files::writable_folder(&council.course.run_dir, "run folder")?;
        let mut desk = self.desk(&council.id).await;
        let (stored, project) = (council.clone(), git::project(&council.charter.cwd));
        export::write(&council, &self.url(&council.id), &self.home)?;
        self.store.write(move |tx| tx.create_council(&stored, &project, proposal.request_key.as_deref())).await?;
        drop(one_at_a_time);
        *desk = Some(Run::new(self, &council, bench, caller.job));
        self.settle(&council.id, &mut desk).await;
        Ok((self.get(council.id).await?, true))
    }

    pub async fn save_panel(&self, mut panel: Panel) -> Result<Panel> {
        panel.name = text::label(Some(&panel.name), 60).ok_or(Error::invalid("A panel needs a name."))?;
        check(&CouncilConfig { members: panel.members.clone(), rounds: panel.rounds, ..CouncilConfig::default() })?;
        self.store.write(move |tx| tx.save_panel(&panel).map(|()| panel)).await
    }
}

/// The council that this request has already convened, or that is getting the same answer for the same file.
fn earlier(db: &Db, request_key: Option<&str>, proposed: &Council) -> Result<Option<Council>> {
    if let Some(sent) = request_key.map(|key| db.council_sent_with(key)).transpose()?.flatten() {
        return Ok(Some(sent));
    }
    match writer_of_out(db, proposed)? {
        Some(other) if other.charter != proposed.charter => Err(out_is_taken(&other)),
        same => Ok(same),
    }
}

pub(super) fn writer_of_out(db: &Db, council: &Council) -> Result<Option<Council>> {
    let out = &council.course.out;
    Ok(db
        .open_councils()?
        .into_iter()
        .find(|other| out.is_some() && other.course.out == *out && other.id != council.id))
}

pub(super) fn out_is_taken(other: &Council) -> Error {
    Error::new(
        ErrorKind::ResultPathConflict,
        format!("{} is writing to that --out file, so nothing was run.", other.id),
    )
    .hint("Choose another file, or cancel that council.")
}
