//! Calls about the records of all projects: search, spend, budgets and pruning.

use super::{Call, CallRouter, Route, Sender};
use crate::{
    http::App,
    model::{Result, budget::Budget, id::ProjectId, spend::Spend},
    prune::{self, Stale},
    runtime::Account,
    store::{Tx, search_query::Hit},
};
use axum::Router;
use serde::{Deserialize, Serialize};

pub(super) fn routes() -> Router<App> {
    Router::new().serve::<SearchHistory>().serve::<GetSpend>().serve::<UpdateBudget>().serve::<Prune>()
}

#[derive(Serialize, Deserialize)]
pub struct SearchHistory {
    pub query: String,
    pub limit: u32,
}

impl Call for SearchHistory {
    const ROUTE: Route = Route::Get("/search");
    type Response = Vec<Hit>;

    async fn handle(self, app: App, sender: Sender) -> Result<Vec<Hit>> {
        // A search would show a council's member or a voter what the others wrote, and any agent every other project.
        sender.must_be_owner("search")?;
        let mut hits = app.store.search(self.query, self.limit).await?;
        for hit in &mut hits {
            hit.url.insert_str(0, &app.access.origin());
        }
        Ok(hits)
    }
}

#[derive(Serialize, Deserialize)]
pub struct GetSpend {
    /// How many days the report covers, today included.
    pub days: u16,
}

impl Call for GetSpend {
    const ROUTE: Route = Route::Get("/spend");
    type Response = Account;

    async fn handle(self, app: App, _: Sender) -> Result<Account> {
        app.store.read(move |db| Account::read(db, self.days)).await
    }
}

/// Sets the limits of a room's budget, or of the daily one, as the user typed them. With neither limit, it only reads.
#[derive(Serialize, Deserialize)]
pub struct UpdateBudget {
    pub project: ProjectId,
    pub room: Option<String>,
    pub turns: Option<String>,
    pub usd: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct BudgetView {
    /// The room's name, or `None` for the daily budget.
    pub room: Option<String>,
    pub budget: Budget,
    pub spent: Spend,
}

impl Call for UpdateBudget {
    const ROUTE: Route = Route::Post("/budget");
    type Response = BudgetView;

    async fn handle(self, app: App, sender: Sender) -> Result<BudgetView> {
        let is_change = self.turns.is_some() || self.usd.is_some();
        if is_change {
            sender.must_be_owner("change a budget")?;
        }
        let update = move |tx: &Tx| {
            let room = self.room.map(|room| tx.room(Some(&self.project), &room)).transpose()?;
            let room_id = room.as_ref().map(|room| &room.id);
            let budget = tx.budget(room_id)?.with(self.turns.as_deref(), self.usd.as_deref())?;
            if is_change {
                tx.set_budget(room_id, budget)?;
            }
            let spent = match room_id {
                Some(id) => tx.spent_in(id)?,
                None => Account::read(tx, 1)?.today,
            };
            Ok(BudgetView { room: room.map(|room| room.name), budget, spent })
        };
        app.store.write(update).await
    }
}

/// Removes the jobs, read mail and raw output that are older than `age_ms`.
#[derive(Serialize, Deserialize)]
pub struct Prune {
    pub age_ms: i64,
    pub dry_run: bool,
}

impl Call for Prune {
    const ROUTE: Route = Route::Post("/prune");
    type Response = Stale;

    async fn handle(self, app: App, sender: Sender) -> Result<Stale> {
        sender.must_be_owner("prune")?;
        let lane_approvals = super::operator::fleet(&app).unexpired_approvals().await?;
        prune::prune(&app.home, &app.store, self.age_ms, self.dry_run, lane_approvals).await
    }
}
