//! `convene spend` and `convene budget`: print what turns have cost, and set limits on that.

use super::{Folder, Output, output, starter};
use crate::{
    host::{Home, git},
    http::api::records::{GetSpend, UpdateBudget},
    model::Result,
    runtime::Share,
};
use std::process::ExitCode;

/// Show what was spent, by billing, day, project, agent and model
#[derive(clap::Args)]
pub struct Spend {
    /// How far back to look, today included
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..=3660))]
    days: u16,
}

/// Show or set the daily budget, or a room's
///
/// It is checked before each launch. Dollars count only what vendors report, and only once a turn has ended.
/// A turn that a subscription covers counts as no dollars.
#[derive(clap::Args)]
pub struct Budget {
    /// The budget for this room's whole life, instead of the daily one for everything
    #[arg(long)]
    room: Option<String>,
    /// At most this many turns, or `none`
    #[arg(long, value_name = "N", allow_hyphen_values = true)]
    turns: Option<String>,
    /// Launch nothing once this many dollars are spent, or `none`
    #[arg(long, value_name = "AMOUNT", allow_hyphen_values = true)]
    usd: Option<String>,
    #[command(flatten)]
    folder: Folder,
}

impl Spend {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let account = starter::server(home).await?.call(&GetSpend { days: self.days }).await?;
        output.show(&account, || {
            let rows = |(name, shares): (&str, &[Share])| {
                let rows = shares.iter().map(|share| vec![format!("  {}", share.name), share.spend.line()]);
                [vec![name.to_owned(), String::new()]].into_iter().chain(rows).collect::<Vec<_>>()
            };
            let tables = output::table(&account.tables().into_iter().flat_map(rows).collect::<Vec<_>>());
            format!("{tables}\nToday: {}. Daily budget: {}.", account.today.line(), account.daily_budget.line())
        });
        Ok(ExitCode::SUCCESS)
    }
}

impl Budget {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let cwd = self.folder.resolve()?;
        let client = starter::server_for(home, &cwd).await?;
        let project = git::project(&cwd).id;
        let change = UpdateBudget { project, room: self.room, turns: self.turns, usd: self.usd };
        let view = client.call(&change).await?;
        let whose = view.room.as_deref().unwrap_or("each day");
        let spent = view.spent;
        output.show(&view, || {
            format!("Budget for {whose}: {}. Spent: {} turns, cost {}.", view.budget.line(), spent.turns, spent.cost())
        });
        Ok(ExitCode::SUCCESS)
    }
}
