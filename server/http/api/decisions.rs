//! Calls that list, add, withdraw and export a project's decisions. They are the owner's alone.

use super::{Call, CallRouter, Route, Sender};
use crate::{
    deliberations::{
        OwnerDecision, decision,
        decision_record::{self, DecisionSummary},
    },
    host::git,
    http::App,
    model::{Result, id::ProjectId},
    store::Db,
};
use axum::Router;
use serde::{Deserialize, Serialize};
use std::{collections::HashSet, path::PathBuf};

pub(super) fn routes() -> Router<App> {
    Router::new().serve::<ListDecisions>().serve::<AddDecision>().serve::<WithdrawDecision>().serve::<ExportDecisions>()
}

/// Lists every revision that applies to a project, newest first.
#[derive(Serialize, Deserialize)]
pub struct ListDecisions {
    pub project: ProjectId,
}

impl Call for ListDecisions {
    const ROUTE: Route = Route::Get("/decisions/list");
    type Response = Vec<DecisionSummary>;

    async fn handle(self, app: App, sender: Sender) -> Result<Self::Response> {
        sender.must_be_owner("list the decisions")?;
        app.store.read(move |db| decision_record::summaries(db, &self.project)).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct AddDecision {
    pub id: String,
    pub cwd: PathBuf,
    pub topic: String,
    pub text: String,
    pub is_for_all_projects: bool,
}

impl Call for AddDecision {
    const ROUTE: Route = Route::Post("/decisions/add");
    type Response = ();

    async fn handle(self, app: App, sender: Sender) -> Result<()> {
        sender.must_be_owner("write a decision of the owner's")?;
        let Self { id, cwd, topic, text, is_for_all_projects } = self;
        let project = git::project(&cwd);
        let written =
            OwnerDecision { id, topic, text, project: project.id.clone(), is_for_all_projects, revises: None };
        app.store.write(move |tx| tx.note_project(&project)).await?;
        decision::decide(&app.store, written).await
    }
}

#[derive(Serialize, Deserialize)]
pub struct WithdrawDecision {
    pub id: String,
    pub project: ProjectId,
}

impl Call for WithdrawDecision {
    const ROUTE: Route = Route::Post("/decisions/withdraw");
    type Response = ();

    async fn handle(self, app: App, sender: Sender) -> Result<()> {
        sender.must_be_owner("withdraw a decision")?;
        decision::withdraw(&app.store, self.id, self.project).await
    }
}

/// Asks for the records of these decisions in Markdown, newest first.
#[derive(Serialize, Deserialize)]
pub struct ExportDecisions {
    pub project: ProjectId,
    pub ids: HashSet<String>,
}

#[derive(Serialize, Deserialize)]
pub struct DecisionRecord {
    pub decision: DecisionSummary,
    pub markdown: String,
}

impl Call for ExportDecisions {
    const ROUTE: Route = Route::Get("/decisions/export");
    type Response = Vec<DecisionRecord>;

    async fn handle(self, app: App, sender: Sender) -> Result<Self::Response> {
        sender.must_be_owner("export the decisions")?;
        let export = move |db: &Db| {
            let mut records = Vec::new();
            for decision in decision_record::summaries(db, &self.project)? {
                if self.ids.contains(&decision.id) {
                    records.push(DecisionRecord { markdown: decision.record(db)?, decision });
                }
            }
            Ok(records)
        };
        app.store.read(export).await
    }
}
