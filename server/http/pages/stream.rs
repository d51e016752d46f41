//! A page's event stream: rendered fragments that replace elements by id.
//!
//! A fragment is always the whole of its element as it is now, and the journal says which elements changed after the
//! client's cursor. So a reconnect has no gap and no repeat, and a slow reader only skips states in between.

use crate::{
    http::{
        App,
        extract::Query,
        view::{Card, Chips, Exchange, Rail, Roll, Scene, render},
    },
    model::{
        Result,
        room::{Body, EventKind, Message},
    },
    store::Db,
};
use axum::{
    extract::State,
    http::HeaderMap,
    response::{
        IntoResponse,
        sse::{Event, KeepAlive, Sse},
    },
};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeSet, HashMap},
    convert::Infallible,
    time::{Duration, Instant},
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

/// Deltas that arrive within this time of one another go out together.
const FRAME: Duration = Duration::from_millis(40);
const BATCH: u32 = 500;

#[derive(Deserialize)]
pub struct Subscription {
    project: String,
    /// Empty on a page that is not a room's.
    room: String,
    after: i64,
}

#[derive(Serialize)]
struct Patch {
    html: String,
    /// The id of the element to append it to, if the page does not have it yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    into: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    announce: Option<String>,
}

/// What one client has been sent.
struct Follower {
    subscription: Subscription,
    /// The room and its owed answers, as of `subscription.after`.
    shown: Option<(Scene, Vec<Message>)>,
    revisions: HashMap<i64, u64>,
    rail: String,
}

pub async fn stream(
    State(app): State<App>,
    headers: HeaderMap,
    Query(mut subscription): Query<Subscription>,
) -> impl IntoResponse {
    let resumed = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    subscription.after = resumed.unwrap_or(subscription.after);
    let (sender, events) = mpsc::channel::<Result<Event, Infallible>>(1);
    let follower = Follower { subscription, shown: None, revisions: HashMap::new(), rail: String::new() };
    tokio::spawn(app.life.clients.clone().track_future(async move {
        tokio::select! {
            () = sender.closed() => {}
            () = app.life.stopping.cancelled() => {}
            Err(error) = follow(&app, follower, &sender) => tracing::warn!("a stream ended: {error}"),
        }
    }));
    Sse::new(ReceiverStream::new(events)).keep_alive(KeepAlive::default())
}

async fn follow(
    app: &App,
    mut follower: Follower,
    sender: &mpsc::Sender<Result<Event, Infallible>>,
) -> Result<Infallible> {
    let (mut journal, mut pulse) = (app.store.changes(), app.runtime.pulse());
    let mut is_first = true;
    loop {
        let is_behind = *journal.borrow_and_update() > follower.subscription.after;
        let (started, shared) = (Instant::now(), app.clone());
        let patches;
        (follower, patches) = app
            .store
            .read(move |db| {
                let mut patches = if is_behind || is_first { follower.catch_up(&shared, db)? } else { Vec::new() };
                patches.extend(follower.live_cards()?);
                Ok((follower, patches))
            })
            .await?;

        if !patches.is_empty() || is_first {
            // An answer that is slow to render is rendered less often.
            let rest = FRAME.max(started.elapsed() * 4);
            let event = Event::default().id(follower.subscription.after.to_string()).json_data(patches);
            let _ = sender.send(Ok(event.map_err(crate::model::Error::internal)?)).await;
            tokio::time::sleep(rest).await;
        }
        is_first = false;
        while *journal.borrow_and_update() <= follower.subscription.after && !follower.has_news() {
            tokio::select! {
                _ = journal.changed() => {}
                _ = pulse.changed() => {}
            }
        }
    }
}

impl Follower {
    fn catch_up(&mut self, app: &App, db: &Db) -> Result<Vec<Patch>> {
        let Subscription { project, room, after } = &mut self.subscription;
        let events = db.events_after(*after, BATCH)?;
        *after = events.last().map_or(*after, |event| event.cursor);
        let mut patches = Vec::new();
        if events.iter().any(|event| event.room.is_some()) {
            let rail = render(&Rail::read(db, app.access.base(), project, Some(room))?)?;
            if rail != self.rail {
                patches.push(Patch::replacing(rail.clone()));
                self.rail = rail;
            }
        }
        let ours: Vec<_> = events.iter().filter(|event| event.room.as_ref() == Some(room)).collect();
        if room.is_empty() || (ours.is_empty() && self.shown.is_some()) {
            return Ok(patches);
        }

        let (scene, owed) = &*self.shown.insert((Scene::read(app, db, db.room(None, room)?)?, db.owed(room)?));
        self.revisions.retain(|number, _| owed.iter().any(|answer| answer.number == *number));
        for number in ours.iter().filter_map(|event| event.message).collect::<BTreeSet<_>>() {
            let just_posted =
                ours.iter().any(|event| event.message == Some(number) && event.kind == EventKind::MessagePosted);
            patches.push(Patch::of(scene, &db.message(room, number)?, just_posted)?);
        }
        if !ours.is_empty() {
            patches.push(Patch::replacing(render(&Roll { scene, tally: db.tally(room)? })?));
            patches.push(Patch::replacing(render(&Chips { scene, owed })?));
        }
        Ok(patches)
    }

    /// The owed answers that have moved on since they were sent, each with its revision.
    fn moved(&self) -> impl Iterator<Item = (&Scene, &Message, u64)> {
        self.shown.iter().flat_map(|(scene, owed)| owed.iter().map(move |answer| (scene, answer))).filter_map(
            |(scene, answer)| {
                let revision = *scene.runtime.live(&answer.turn()?.id)?.revision().borrow();
                (self.revisions.get(&answer.number) != Some(&revision)).then_some((scene, answer, revision))
            },
        )
    }

    fn has_news(&self) -> bool {
        self.moved().next().is_some()
    }

    fn live_cards(&mut self) -> Result<Vec<Patch>> {
        let sent = self
            .moved()
            .map(|(scene, answer, revision)| Ok(((answer.number, revision), Patch::of(scene, answer, false)?)));
        let (revisions, patches): (Vec<_>, Vec<_>) = sent.collect::<Result<_>>()?;
        self.revisions.extend(revisions);
        Ok(patches)
    }
}

impl Patch {
    fn replacing(html: String) -> Self {
        Self { html, into: None, announce: None }
    }

    fn of(scene: &Scene, message: &Message, announce: bool) -> Result<Self> {
        let Body::Answer { under, turn, .. } = &message.body else {
            return Ok(Self {
                html: render(&Exchange::new(scene, message))?,
                into: Some("latest".into()),
                announce: None,
            });
        };
        let card = Card::new(scene, message.number, turn);
        Ok(Self {
            html: render(&card)?,
            into: Some(format!("a-{under}")),
            announce: card.announcement().filter(|_| announce),
        })
    }
}
