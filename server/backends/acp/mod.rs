//! The Agent Client Protocol: a transport for several backends, and all that a configured agent needs.

mod guard;
mod session;
mod updates;

pub use guard::Guard;
pub use session::Session;

use super::{Backend, Cli, Launch, Plan, Request, route::Routes};
use crate::model::{Result, Tier};
use std::sync::{Mutex, PoisonError};

/// An agent asks for permission only if it chooses to, so no lower tier can be promised for one that is unknown.
const ROUTES: Routes = Routes { subprocess: &[], acp: &[Tier::Yolo] };

struct Configured {
    name: &'static str,
    command: &'static [String],
    cli: &'static Cli,
}

/// The backend for an `[acp.NAME]` table. Backends live for ever, so each version of a table is made only once.
pub fn configured(name: &str, command: &[String]) -> &'static dyn Backend {
    static MADE: Mutex<Vec<&'static Configured>> = Mutex::new(Vec::new());
    let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(same) = made.iter().find(|made| made.name == name && made.command == command) {
        return *same;
    }
    let command: &[String] = command.to_vec().leak();
    let program = command.first().map_or("", String::as_str);
    let cli = Box::leak(Box::new(Cli { program, login: program, ..Cli::UNKNOWN }));
    let backend = Box::leak(Box::new(Configured { name: name.to_owned().leak(), command, cli }));
    made.push(backend);
    backend
}

impl Backend for Configured {
    fn name(&self) -> &'static str {
        self.name
    }

    fn cli(&self) -> Option<&'static Cli> {
        Some(self.cli)
    }

    fn routes(&self) -> Routes {
        ROUTES
    }

    fn is_multi_vendor(&self) -> bool {
        true
    }

    fn takes_effort(&self) -> bool {
        false
    }

    fn takes_approvals(&self) -> bool {
        true
    }

    fn plan(&self, request: &Request) -> Result<Plan> {
        let transport = ROUTES.choose(self.name, request, true)?;
        let args = self.command.iter().skip(1).chain(request.args).cloned().collect();
        let model = request.model.map(String::from);
        let mut session = Session::new(self.cli, request);
        session.model.clone_from(&model);
        let plan = Plan::new(Launch::Process { args, env: Vec::new() }, transport, Box::new(session));
        Ok(Plan { model, permission_flags: vec![Guard::describe(request.tier)], ..plan })
    }
}
