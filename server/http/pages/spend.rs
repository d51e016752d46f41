//! The page that shows what has been spent, and the form that sets a budget.

use super::{Frame, PageQuery, Subject, Workspace, go_to};
use crate::{
    http::{
        App,
        extract::Query,
        form::{self, Form},
        view,
    },
    implement::{self, scores::Totals},
    model::{Result, budget::Budget, id::RoomId, now_ms},
    reviews::{self, scores::Score},
    runtime::Account,
    store::{Db, Tx},
};
use askama::Template;
use axum::{
    extract::State,
    response::{Html, Redirect},
};
use serde::Deserialize;

const DAYS: u16 = 30;
const DAY_MS: i64 = 86_400_000;

#[derive(Template)]
#[template(path = "pages/spend.html")]
struct SpendPage {
    frame: Frame,
    account: Account,
    scores: Vec<Score>,
    authors: Vec<Totals>,
}

pub async fn page(
    State(app): State<App>,
    workspace: Workspace,
    Query(query): Query<PageQuery>,
) -> Result<Html<String>> {
    let store = app.store.clone();
    let read = move |db: &Db| {
        let since_ms = now_ms() - i64::from(DAYS) * DAY_MS;
        Ok(SpendPage {
            frame: Frame::read(&app, db, workspace, Subject::Other, &query)?,
            account: Account::read(db, DAYS)?,
            scores: reviews::store::scores(db, None, since_ms)?,
            authors: implement::scores::totals(db, None, since_ms)?,
        })
    };
    view::render(&store.read(read).await?).map(Html)
}

pub async fn set_budget(
    State(app): State<App>,
    workspace: Workspace,
    Form(form): Form<BudgetForm>,
) -> Result<Redirect> {
    let budget = form.into_edit()?;
    app.store.write(move |tx| budget.save(tx, None)).await?;
    Ok(go_to(&app, &workspace.path("/spend")))
}

/// Each `shown_` field holds what the page showed in the field of that name.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct BudgetForm {
    turns: String,
    shown_turns: Option<String>,
    usd: String,
    shown_usd: Option<String>,
}

impl BudgetForm {
    /// Refuses a limit that cannot be read, so that no other part of its form is saved.
    pub(super) fn into_edit(self) -> Result<BudgetEdit> {
        let edit = BudgetEdit {
            turns: form::edited(self.turns, self.shown_turns),
            usd: form::edited(self.usd, self.shown_usd),
        };
        edit.applied_to(Budget::default())?;
        Ok(edit)
    }
}

/// The limits that were changed in a form, as they were typed.
pub(super) struct BudgetEdit {
    turns: Option<String>,
    usd: Option<String>,
}

impl BudgetEdit {
    /// Changes the room's budget or, without a room, the daily one.
    pub fn save(&self, tx: &Tx, room: Option<&RoomId>) -> Result<()> {
        tx.set_budget(room, self.applied_to(tx.budget(room)?)?)
    }

    fn applied_to(&self, budget: Budget) -> Result<Budget> {
        budget.with(self.turns.as_deref(), self.usd.as_deref())
    }
}
