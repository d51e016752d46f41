//! Whom an address means, and who may write to whom.

use super::{
    Bridge, Member, forbidden,
    send::{Purpose, Sending},
    sessions::{CLAIM_MS, is_session_name},
    subagents::model::Subagent,
};
use crate::model::{
    Error, ErrorKind, Result,
    mail::{CONVENE, Host, OWNER, recipient_of_kind},
    network, now_ms, text,
};

/// Where a message goes.
#[derive(Default)]
pub struct Route {
    pub recipients: Vec<String>,
    /// They get it quietly.
    pub copies: Vec<String>,
    pub is_to_a_kind: bool,
    pub is_quiet: bool,
    /// Set between jobs, to the most hops that their thread may have.
    pub sibling_limit: Option<u32>,
}

impl Bridge {
    pub(super) async fn route_from_session(&self, member: &Member, to: &str) -> Result<Route> {
        let mut others = self.sessions();
        others.retain(|session| session.peer.name != member.name);
        let nobody = |why: String| Error::new(ErrorKind::NotFound, why).hint("`peers` lists who is online.");
        let mut route = Route::default();
        if to == "*" || to == "jobs:*" {
            let (jobs, seen) =
                self.store.read(|db| Ok((db.active_subagents()?, db.peers_seen_since(now_ms() - CLAIM_MS)?))).await?;
            let elsewhere = self.paired_machines().await?.into_iter().flat_map(|(_, peers)| peers).map(|it| it.name);
            let sessions =
                others.into_iter().map(|session| session.peer).chain(seen).map(|peer| peer.name).chain(elsewhere);
            let jobs = jobs.into_iter().filter(|job| job.supervisor == member.name).map(|job| job.name);
            route.recipients = sessions.filter(|name| to == "*" && *name != member.name).chain(jobs).collect();
        } else if let Some(project) = to.strip_prefix("project:") {
            others.retain(|session| session.peer.project.name == project || session.peer.project.id == project);
            if others.windows(2).any(|pair| pair[0].peer.project.id != pair[1].peer.project.id) {
                return Err(Error::invalid(format!("Two projects are called {project}. Name a session instead.")));
            }
            route.recipients = others.into_iter().filter(|it| it.is_available).map(|it| it.peer.name).collect();
        } else if network::split(to).is_some() {
            route = Route::to(self.network.resolve(to).await?.0);
        } else if let Ok(kind) = to.parse::<Host>() {
            let names: Vec<String> =
                others.into_iter().filter(|it| it.peer.agent == kind).map(|it| it.peer.name).collect();
            route = Route { is_to_a_kind: true, ..Route::to(recipient_of_kind(to, names)?) };
        } else if to == member.name || member.session.as_deref() == Some(to) {
            return Err(Error::invalid("That is you."));
        } else if let Some(session) = others.iter().find(|session| session.peer.session.as_deref() == Some(to)) {
            route = Route::to(session.peer.name.clone());
        } else if is_session_name(to) || to == OWNER {
            let known = self.store.read(|db| db.peers_seen_since(0)).await?;
            let name = to.to_owned();
            if known.iter().all(|peer| peer.name != to) && self.store.read(move |db| db.pair(&name)).await.is_ok() {
                return Err(Error::invalid(format!("{to} is a machine. Write to `{to}/PEER`.")));
            }
            let by_id = known.into_iter().find(|peer| peer.session.as_deref() == Some(to));
            route = Route::to(by_id.map_or(to.to_owned(), |peer| peer.name));
        } else {
            return Err(nobody(format!("`{}` is not the address of anyone on this machine.", text::head(to, 80))));
        }
        if route.recipients.is_empty() {
            return Err(nobody(format!("There is nobody at `{}` to take it.", text::head(to, 80))));
        }
        Ok(route)
    }

    pub(super) async fn route_from_job(&self, job: &Subagent, sending: &Sending) -> Result<Route> {
        let (to, parent, name) = (&sending.to, sending.reply_to.clone().unwrap_or_default(), job.name.clone());
        let answered = self.store.read(move |db| db.letter(&parent, &name)).await?;
        // Only those who may write to a job have, so it may answer them.
        let is_answer = answered.is_some_and(|letter| letter.mail.from == *to) && to != CONVENE;
        if to == "parent" || *to == job.supervisor && !is_answer {
            let is_quiet = !job.owes_answer && sending.message_kind != Some(Purpose::Question);
            return Ok(Route { is_quiet, ..Route::to(self.stand_in_for_supervisor(job).await?) });
        }
        if is_answer || job.send_to.contains(to) {
            let copies = Vec::from_iter(Some(job.supervisor.clone()).filter(|supervisor| supervisor != to));
            return Ok(Route { copies, ..Route::to(to.clone()) });
        }
        Err(forbidden("A job can write to `parent`, to its siblings and children, and to those in its `send_to`."))
    }

    pub(super) async fn route_to_job(&self, member: &Member, target: &Subagent) -> Result<Route> {
        let route = Route::to(target.name.clone());
        let copies =
            |more: Option<&Subagent>| [target].into_iter().chain(more).map(|job| job.supervisor.clone()).collect();
        match member.subagent() {
            _ if self.controls(member, target).await? => Ok(route),
            Some(own) if own.name == target.name => Err(Error::invalid("That is you.")),
            Some(own) if own.supervisor == target.supervisor || own.send_to.contains(&target.name) => Ok(Route {
                copies: copies(Some(own)),
                sibling_limit: Some(sibling_limit(member.settings.max_hops)),
                ..route
            }),
            None if target.send_to.contains(&member.name) => Ok(Route { copies: copies(None), ..route }),
            _ => {
                Err(forbidden(format!("{} is somebody else's job, and you have no grant to write to it.", target.name)))
            }
        }
    }
}

impl Route {
    pub fn to(recipient: String) -> Self {
        Self { recipients: vec![recipient], ..Self::default() }
    }
}

pub fn sibling_limit(max_hops: u32) -> u32 {
    if max_hops == 0 { 0 } else { max_hops.max(32) }
}
