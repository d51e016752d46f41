//! Waiting for you. Its forms are served on the atlas's port alone, so no agent's connection can answer for the owner.

use super::{Frame, PageQuery, Place, Subject, go_to};
use crate::{
    bridge::question_model::Source,
    deliberations::OwnerDecision,
    http::{
        App,
        extract::{Fields, Query},
        view::{self, Waiting},
    },
    model::{Error, Result, approval::Ruling},
    store::{Db, Tx},
};
use askama::Template;
use axum::{
    extract::{Path, State},
    response::{Html, Redirect},
};

#[derive(Template)]
#[template(path = "pages/waiting.html")]
struct WaitingPage {
    frame: Frame,
    list: Waiting,
}

pub async fn page(State(app): State<App>, place: Place, Query(query): Query<PageQuery>) -> Result<Html<String>> {
    let store = app.store.clone();
    let read = move |db: &Db| {
        let list = Waiting::read(db, app.access.base(), &place.project.id)?;
        Ok(WaitingPage { frame: Frame::read(&app, db, place, Subject::Waiting, &query)?, list })
    };
    view::render(&store.read(read).await?).map(Html)
}

/// Answers a question, or lets an interrupted turn be.
pub async fn submit(State(app): State<App>, place: Place, form: Fields) -> Result<Redirect> {
    if let Some(turn) = form.get("dismiss") {
        app.store.write(move |tx| tx.dismiss(&turn)).await?;
    } else {
        let question = app
            .bridge
            .answer_question(form.text("question"), form.get("option"), form.get("words"), Source::Owner)
            .await?;
        if let Some(answer) = question.answer.filter(|_| form.get("pin").is_some()) {
            let decision = OwnerDecision {
                id: format!("decision-{}", question.id),
                topic: question.asked.topic,
                text: answer.text,
                project: question.project_id,
                is_for_all_projects: false,
                revises: None,
            };
            app.deliberations.decide(decision).await?;
        }
    }
    Ok(go_to(&app, &place.path("/waiting")))
}

pub async fn rule(State(app): State<App>, Path(id): Path<String>, form: Fields) -> Result<Redirect> {
    let allowed = match &*form.text("decision") {
        "allow" => true,
        "deny" => false,
        _ => return Err(Error::invalid("The decision is `allow` or `deny`.")),
    };
    let ruling = Ruling { allowed, by: Some("The owner".into()), reason: form.get("reason") };
    let job = app
        .store
        .write(move |tx: &Tx| tx.rule(&id, &ruling).and_then(|()| tx.job_of_turn(&tx.approval(&id)?.turn)))
        .await?;
    Ok(go_to(&app, &job.map_or("/".into(), |job| format!("/jobs/{}", job.id))))
}
