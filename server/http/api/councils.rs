//! Calls for the `council` commands.

use super::{Call, CallRouter, Route, Sender};
use crate::{
    councils::{Proposal, Steering, envelope, model::Council},
    host::git,
    http::App,
    model::{Env, Error, ErrorKind, Result},
};
use axum::Router;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(super) fn routes() -> Router<App> {
    Router::new()
        .serve::<StartCouncil>()
        .serve::<ListCouncils>()
        .serve::<GetCouncil>()
        .serve::<SteerCouncil>()
        .serve::<CancelCouncil>()
        .serve::<AskFollowUp>()
}

#[derive(Serialize, Deserialize)]
pub struct CouncilView {
    pub council: Council,
    /// A link to the council's page, without the secret.
    pub url: String,
}

impl CouncilView {
    fn of(app: &App, council: Council) -> Self {
        Self { url: app.councils.url(&council.id), council }
    }
}

#[derive(Serialize, Deserialize)]
pub struct StartCouncil {
    pub proposal: Proposal,
    pub env: Env,
}

#[derive(Serialize, Deserialize)]
pub struct CouncilStarted {
    pub view: CouncilView,
    /// This is false when the request repeats an earlier one, whose council this is.
    pub is_new: bool,
}

impl Call for StartCouncil {
    const ROUTE: Route = Route::Post("/councils/start");
    type Response = CouncilStarted;

    async fn handle(self, app: App, sender: Sender) -> Result<CouncilStarted> {
        let caller = sender.caller(&app, &git::project(&self.proposal.charter.cwd).id, self.env);
        let (council, is_new) = app.councils.convene(self.proposal, caller).await?;
        Ok(CouncilStarted { view: CouncilView::of(&app, council), is_new })
    }
}

/// Lists a project's councils, each as the document that `council status` prints.
#[derive(Serialize, Deserialize)]
pub struct ListCouncils {
    pub project: String,
    pub limit: u32,
}

impl Call for ListCouncils {
    const ROUTE: Route = Route::Get("/councils/list");
    type Response = Vec<Value>;

    async fn handle(self, app: App, _: Sender) -> Result<Vec<Value>> {
        let councils = app.store.read(move |db| db.councils(&self.project, self.limit)).await?;
        Ok(councils.iter().map(|council| envelope::status(council, &app.councils.url(&council.id))).collect())
    }
}

#[derive(Serialize, Deserialize)]
pub struct GetCouncil {
    pub id: String,
    /// If this is set, the call waits until the council's revision is another.
    pub seen: Option<String>,
}

impl Call for GetCouncil {
    const ROUTE: Route = Route::Get("/councils/get");
    type Response = CouncilView;

    async fn handle(self, app: App, sender: Sender) -> Result<CouncilView> {
        let mut council = find(&app, &sender, self.id).await?;
        if let Some(seen) = self.seen {
            council = app.councils.wait(council.id, move |council| council.revision() != seen).await?;
        }
        Ok(CouncilView::of(&app, council))
    }
}

#[derive(Serialize, Deserialize)]
pub struct SteerCouncil {
    pub id: String,
    pub steering: Steering,
    pub env: Env,
}

impl Call for SteerCouncil {
    const ROUTE: Route = Route::Post("/councils/steer");
    type Response = CouncilView;

    async fn handle(self, app: App, sender: Sender) -> Result<CouncilView> {
        let council = find(&app, &sender, self.id).await?;
        sender.must_be_owner("steer or resume a council")?;
        let council = app.councils.steer(&council.id, self.steering, &self.env).await?;
        Ok(CouncilView::of(&app, council))
    }
}

#[derive(Serialize, Deserialize)]
pub struct CancelCouncil {
    pub id: String,
}

impl Call for CancelCouncil {
    const ROUTE: Route = Route::Post("/councils/cancel");
    type Response = CouncilView;

    async fn handle(self, app: App, sender: Sender) -> Result<CouncilView> {
        let council = find(&app, &sender, self.id).await?;
        let council = app.councils.cancel(&council.id, sender.job.as_deref()).await?;
        Ok(CouncilView::of(&app, council))
    }
}

#[derive(Serialize, Deserialize)]
pub struct AskFollowUp {
    pub id: String,
    pub text: String,
    pub to: Option<String>,
    pub env: Env,
}

#[derive(Serialize, Deserialize)]
pub struct FollowUpAsked {
    pub view: CouncilView,
    /// The position of this question among the council's follow-ups.
    pub index: usize,
}

impl Call for AskFollowUp {
    const ROUTE: Route = Route::Post("/councils/ask");
    type Response = FollowUpAsked;

    async fn handle(self, app: App, sender: Sender) -> Result<FollowUpAsked> {
        let council = find(&app, &sender, self.id).await?;
        sender.must_be_owner("ask a council a follow-up")?;
        let (council, index) = app.councils.ask(&council.id, self.text, self.to, &self.env).await?;
        Ok(FollowUpAsked { view: CouncilView::of(&app, council), index })
    }
}

/// Looks a council up. Its own turns may not read it, since its positions are sealed and its review is blind.
pub(in crate::http) async fn find(app: &App, sender: &Sender, id: String) -> Result<Council> {
    let council = app.councils.get(id).await?;
    if sender.is_within(council.sittings.iter().map(|step| &step.turn)) {
        return Err(Error::new(ErrorKind::Forbidden, "An agent cannot look into a council that it sits on."));
    }
    Ok(council)
}
