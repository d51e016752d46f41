//! What spans all projects: search, spend and budgets.

use crate::{
    http::{
        App,
        extract::{Body, Query, Sender},
        pages::search::Searching,
        wire::{BudgetChange, BudgetView, Pruning},
    },
    model::{Result, search::Hit},
    runtime::Account,
    store::{Stale, Tx},
};
use axum::{
    Json,
    extract::{Path, State},
};

pub async fn search(
    State(app): State<App>,
    sender: Sender,
    Query(searching): Query<Searching>,
) -> Result<Json<Vec<Hit>>> {
    // It would show a council's member or a vote's seat what the others wrote, and any agent every other project.
    sender.must_be_owner("search")?;
    let mut hits = app.store.search(searching.q, searching.limit.unwrap_or(20)).await?;
    hits.iter_mut().for_each(|hit| hit.url.insert_str(0, &app.access.origin()));
    Ok(Json(hits))
}

pub async fn spend(State(app): State<App>, Path(days): Path<u16>) -> Result<Json<Account>> {
    app.store.read(move |db| Account::read(db, days)).await.map(Json)
}

pub async fn budget(
    State(app): State<App>,
    sender: Sender,
    Body(change): Body<BudgetChange>,
) -> Result<Json<BudgetView>> {
    let is_change = change.turns.is_some() || change.usd.is_some();
    if is_change {
        sender.must_be_owner("change a budget")?;
    }
    let apply = move |tx: &Tx| {
        let room = change.room.map(|room| tx.room(Some(&change.project), &room)).transpose()?;
        let id = room.as_ref().map(|room| &*room.id);
        let budget = tx.budget(id)?.with(change.turns.as_deref(), change.usd.as_deref())?;
        if is_change {
            tx.set_budget(id, budget)?;
        }
        let spent = id.map_or_else(|| Account::read(tx, 1).map(|account| account.today), |id| tx.spent_in(id))?;
        Ok(BudgetView { room: room.map(|room| room.name), budget, spent })
    };
    app.store.write(apply).await.map(Json)
}

pub async fn prune(State(app): State<App>, sender: Sender, Body(pruning): Body<Pruning>) -> Result<Json<Stale>> {
    sender.must_be_owner("prune")?;
    app.jobs.prune(pruning.age_ms, pruning.dry_run).await.map(Json)
}
