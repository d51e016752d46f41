//! The agents that a form can offer, and why any of them cannot be used.

use super::Place;
use crate::{
    backends::{self, Cli},
    host::platform,
    http::App,
    model::{Env, Error, Result, Tier, turn::Source},
    roster::{Agent, Search},
    runtime::{self, Cast, Lineup},
};
use std::path::PathBuf;

pub struct Choice {
    pub name: String,
    pub description: String,
    pub source: Source,
    pub file: Option<PathBuf>,
    /// Its backend and model.
    pub detail: String,
    pub text_only: bool,
    pub problem: Option<Error>,
}

/// The roster of a folder, and the environment that its agents would run with.
pub fn roster_at(app: &App, place: &Place) -> Result<(Lineup, Env)> {
    let env = app.env_of(&place.project.id);
    Ok((runtime::roster(&Search::default(), &place.folder, &env, &app.home)?, env))
}

pub fn usable(roster: &Lineup, env: &Env) -> Vec<Choice> {
    of(roster, env).into_iter().filter(|choice| choice.problem.is_none()).collect()
}

pub fn of(roster: &Lineup, env: &Env) -> Vec<Choice> {
    let choice = |agent: Agent| {
        let cast = Cast::find(roster, &agent.name, env);
        let usable =
            cast.as_ref().map_err(Clone::clone).and_then(|cast| cast.check(Tier::ReadOnly).and(cast.program(env)));
        let detail = cast.as_ref().map(|cast| match &cast.definition.model {
            Some(model) => format!("{} · {model}", cast.backend.name()),
            None => cast.backend.name().to_owned(),
        });
        Choice {
            description: agent.definition.map(|definition| definition.description).unwrap_or_default(),
            name: agent.name,
            source: agent.origin.source,
            file: agent.origin.file,
            detail: detail.unwrap_or_default(),
            text_only: cast.is_ok_and(|cast| cast.backend.is_text_only()),
            problem: usable.err(),
        }
    };
    roster.list().into_iter().map(choice).collect()
}

/// What was looked for on this machine.
pub struct Survey {
    pub clis: Vec<(&'static Cli, Option<PathBuf>)>,
    pub path: Vec<PathBuf>,
}

impl Survey {
    pub fn of(env: &Env) -> Self {
        let mut clis: Vec<_> = backends::clis().map(|cli| (cli, platform::find_program(cli.program, env))).collect();
        clis.sort_by_key(|(cli, _)| cli.program);
        Self { clis, path: env.get_os("PATH").into_iter().flat_map(std::env::split_paths).collect() }
    }
}
