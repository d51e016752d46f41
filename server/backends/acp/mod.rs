//! The Agent Client Protocol (ACP). Several built-in backends use it as a transport. This file also makes a backend of
//! any ACP program that the user names in `config.toml`.

mod driver;
mod guard;
mod reads;
mod sign_in;
mod updates;

pub use driver::AcpDriver;
pub use guard::PermissionGuard;
pub use reads::ReadGuard;
pub use sign_in::AuthPolicy;

use super::{Backend, Cli, Launch, Plan, Request, tool_server::ToolServer, transport::TierSupport};
use crate::model::{Result, Tier};
use std::sync::{Mutex, PoisonError};

/// An ACP agent asks for permission only if it chooses to, so no tier below yolo can be promised for an unknown one.
const TIERS: TierSupport = TierSupport { subprocess: &[], acp: &[Tier::Yolo] };

/// The backend for one `[acp.NAME]` table.
struct Configured {
    name: &'static str,
    command: &'static [String],
    auth_method: Option<&'static str>,
    cli: &'static Cli,
}

/// The backend for an `[acp.NAME]` table. Backends live for ever, so each version of a table is made only once.
pub fn configured(name: &str, command: &[String], auth_method: Option<&str>) -> &'static dyn Backend {
    static MADE: Mutex<Vec<&'static Configured>> = Mutex::new(Vec::new());
    let mut made = MADE.lock().unwrap_or_else(PoisonError::into_inner);
    let is_same = |made: &Configured| made.name == name && made.command == command && made.auth_method == auth_method;
    if let Some(same) = made.iter().find(|made| is_same(made)) {
        return *same;
    }
    let command: &[String] = command.to_vec().leak();
    let program = command.first().map_or("", String::as_str);
    let cli = Box::leak(Box::new(Cli { program, login: program, ..Cli::UNKNOWN }));
    let auth_method = auth_method.map(|method| &*method.to_owned().leak());
    let backend = Box::leak(Box::new(Configured { name: name.to_owned().leak(), command, auth_method, cli }));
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

    fn tier_support(&self) -> TierSupport {
        TIERS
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

    fn takes_turn_tools(&self, _tier: Tier, _args: &[String]) -> bool {
        true
    }

    fn plan(&self, request: &Request) -> Result<Plan> {
        let transport = TIERS.choose(self.name, request, true)?;
        let args = self.command.iter().skip(1).chain(request.args).cloned().collect();
        let model = request.model.map(String::from);
        let mut driver = AcpDriver::new(self.cli, request);
        driver.model.clone_from(&model);
        driver.mcp_servers.extend(request.tool_server.map(ToolServer::acp_entry));
        driver.auth_policy = self.auth_method.map_or(AuthPolicy::OnDemand, AuthPolicy::With);
        let plan = Plan::new(Launch::Process { args, env: Vec::new() }, transport, Box::new(driver));
        Ok(Plan { model, permission_flags: vec![PermissionGuard::describe(request.tier)], ..plan })
    }
}
