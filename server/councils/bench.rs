//! Seats a council's agents, and chooses them where nobody has.

use super::{
    model::{CouncilConfig, MEMBERS, Stage},
    prompt,
    ranking::FEWEST,
};
use crate::{
    host::Home,
    model::{Env, Error, ErrorKind, Result, Tier, turn::Source},
    runtime::{self, Agent, AgentCatalog, Panelist, Table},
};
use std::collections::BTreeSet;

/// They make up the numbers where few CLIs are installed.
const ROLES: [&str; 3] = ["planner", "reviewer", "adversarial-reviewer"];
const CHAIR: &str = "architect";

pub struct Bench {
    catalog: AgentCatalog,
    charter: CouncilConfig,
    env: Env,
    home: Home,
}

impl Bench {
    pub fn new(charter: &CouncilConfig, env: &Env, home: &Home) -> Result<Self> {
        if !charter.cwd.is_dir() {
            return Err(Error::invalid(format!("This council's folder, {}, is gone.", charter.cwd.display())));
        }
        let catalog = runtime::roster(&charter.into(), &charter.cwd, env, home)?;
        Ok(Self { catalog, charter: charter.clone(), env: env.clone(), home: home.clone() })
    }

    pub fn env(&self) -> &Env {
        &self.env
    }

    /// A chair is always read-only.
    pub fn seat(&self, stage: Stage, name: &str) -> Result<Panelist> {
        let Self { charter, env, home, .. } = self;
        let table =
            Table { cwd: &charter.cwd, env, home, system_suffix: prompt::SETTING, text_seat: charter.text_seat };
        let agent = Agent::find(&self.catalog, name, env)?;
        let seated = if stage == Stage::Chair { table.read_only(&agent) } else { table.contained(&agent) };
        seated.map_err(|error| error.about(name))
    }

    /// Those of `wanted` that can be held to read-only. While that is fewer than a ranking needs, it adds every installed
    /// CLI that can; then bundled roles; then the user's own agents.
    pub fn fill_members(&self, wanted: &[String]) -> Vec<String> {
        let clis = self.catalog.backends().iter().filter(|it| !it.is_text_only() && it.offers(Tier::ReadOnly));
        let clis = clis.map(|backend| backend.name().to_owned()).collect();
        let own = self.catalog.list().into_iter().filter(|agent| agent.origin.source != Source::Bundled);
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
