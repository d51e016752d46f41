//! Seats a council's agents, and chooses them where nobody has.

use super::{prompt, ranking::FEWEST};
use crate::{
    host::Home,
    model::{
        Env, Error, ErrorKind, Result, Tier,
        council::{Charter, MEMBERS, Stage},
        turn::Source,
    },
    runtime::{self, Cast, Lineup, Panelist, Table},
};
use std::collections::BTreeSet;

/// They make up the numbers where few CLIs are installed.
const ROLES: [&str; 3] = ["planner", "reviewer", "adversarial-reviewer"];
const CHAIR: &str = "architect";

pub struct Bench {
    lineup: Lineup,
    charter: Charter,
    env: Env,
    home: Home,
}

impl Bench {
    pub fn new(charter: &Charter, env: &Env, home: &Home) -> Result<Self> {
        if !charter.cwd.is_dir() {
            return Err(Error::invalid(format!("This council's folder, {}, is gone.", charter.cwd.display())));
        }
        let lineup = runtime::roster(&charter.into(), &charter.cwd, env, home)?;
        Ok(Self { lineup, charter: charter.clone(), env: env.clone(), home: home.clone() })
    }

    pub fn env(&self) -> &Env {
        &self.env
    }

    /// A chair is always read-only.
    pub fn seat(&self, stage: Stage, agent: &str) -> Result<Panelist> {
        let Self { charter, env, home, .. } = self;
        let table = Table { cwd: &charter.cwd, env, home, setting: prompt::SETTING, text_seat: charter.text_seat };
        let cast = Cast::find(&self.lineup, agent, env)?;
        let seated = if stage == Stage::Chair { table.read_only(&cast) } else { table.contained(&cast) };
        seated.map_err(|error| error.about(agent))
    }

    /// Those of `wanted` that can be held to read-only. While that is fewer than a ranking needs, it adds every installed
    /// CLI that can; then bundled roles; then the user's own agents.
    pub fn fill_members(&self, wanted: &[String]) -> Vec<String> {
        let clis = self.lineup.backends().iter().filter(|it| !it.is_text_only() && it.offers(Tier::ReadOnly));
        let clis = clis.map(|backend| backend.name().to_owned()).collect();
        let own = self.lineup.list().into_iter().filter(|agent| agent.origin.source != Source::Bundled);
        let (most, roles) = (*MEMBERS.end(), ROLES.map(String::from).to_vec());
        let mut members: Vec<String> = Vec::new();
        for (names, limit) in
            [(wanted.to_vec(), most), (clis, most), (roles, FEWEST), (own.map(|it| it.name).collect(), FEWEST)]
        {
            let limit = if members.len() < FEWEST { limit } else { 0 };
            for name in names {
                if members.len() < limit && !members.contains(&name) && self.seat(Stage::Chair, &name).is_ok() {
                    members.push(name);
                }
            }
        }
        members
    }

    pub fn default_members(&self) -> Result<Vec<String>> {
        Some(self.fill_members(&[])).filter(|members| MEMBERS.contains(&members.len())).ok_or_else(|| {
            let message = "A council needs two agents that can be held to read-only, and this machine has fewer.";
            Error::new(ErrorKind::AgentNotFound, message)
                .hint("`convene doctor` shows what is installed, and --members names others.")
        })
    }

    pub fn default_chair(&self, members: &[String]) -> String {
        let mut candidates = [CHAIR].into_iter().chain(members.iter().map(String::as_str));
        candidates.find(|name| self.seat(Stage::Chair, name).is_ok()).unwrap_or(CHAIR).to_owned()
    }
}

pub fn one_vendor(members: &[Panelist]) -> Option<String> {
    let vendors: BTreeSet<String> = members.iter().map(Panelist::vendor).collect();
    let only = vendors.first().filter(|_| vendors.len() == 1)?;
    Some(format!("Every member runs on one vendor, {only}, so they may share its blind spots."))
}
