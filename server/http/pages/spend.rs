//! What has been spent, and the daily budget.

use super::{Frame, PageQuery, Place, Subject, go_to};
use crate::{
    http::{
        App,
        extract::{Fields, Query},
        view,
    },
    model::{Result, budget::Budget},
    runtime::Account,
    store::{Db, Tx},
};
use askama::Template;
use axum::{
    extract::State,
    response::{Html, Redirect},
};

#[derive(Template)]
#[template(path = "pages/spend.html")]
struct SpendPage {
    frame: Frame,
    account: Account,
}

pub async fn page(State(app): State<App>, place: Place, Query(query): Query<PageQuery>) -> Result<Html<String>> {
    let store = app.store.clone();
    let read = move |db: &Db| {
        Ok(SpendPage { frame: Frame::read(&app, db, place, Subject::Other, &query)?, account: Account::read(db, 30)? })
    };
    view::render(&store.read(read).await?).map(Html)
}

pub async fn set_budget(State(app): State<App>, place: Place, form: Fields) -> Result<Redirect> {
    let budget = BudgetEdit::read(&form)?;
    app.store.write(move |tx| budget.save(tx, None)).await?;
    Ok(go_to(&app, &place.path("/spend")))
}

/// The limits that were changed in a form, as they were typed.
pub(super) struct BudgetEdit {
    turns: Option<String>,
    usd: Option<String>,
}

impl BudgetEdit {
    /// Refuses a limit that cannot be read, so that no other part of its form is saved.
    pub fn read(form: &Fields) -> Result<Self> {
        let edit = Self { turns: form.edited("turns"), usd: form.edited("usd") };
        edit.applied_to(Budget::default())?;
        Ok(edit)
    }

    /// For a room, or else for each day.
    pub fn save(&self, tx: &Tx, room: Option<&str>) -> Result<()> {
        tx.set_budget(room, self.applied_to(tx.budget(room)?)?)
    }

    fn applied_to(&self, budget: Budget) -> Result<Budget> {
        budget.with(self.turns.as_deref(), self.usd.as_deref())
    }
}
