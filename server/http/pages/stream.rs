//! A page's event stream: rendered fragments that replace elements by id.
//!
//! A fragment is always the whole of its element as it is now, and the journal says which elements changed after the
//! client's cursor. So a reconnect has no gap and no repeat, and a slow reader only skips states in between.

use crate::{
    http::{
        App,
        extract::Query,
        view::{self, Card, Chips, Exchange, Rail, Roll, Scene, render},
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
    /// The room, as of `subscription.after`.
    scene: Option<Scene>,
    revisions: HashMap<i64, u64>,
    rail: String,
}

/// What the journal says has changed since the client's cursor.
#[derive(Default)]
struct Changes {
    rail: Option<Rail>,
    in_room: bool,
    /// Each with whether it is an answer that has just ended.
    messages: Vec<(Message, bool)>,
}

pub async fn stream(
    State(app): State<App>,
    headers: HeaderMap,
    Query(mut subscription): Query<Subscription>,
) -> impl IntoResponse {
    let resumed = headers.get("last-event-id").and_then(|id| id.to_str().ok()?.parse().ok());
    subscription.after = resumed.unwrap_or(subscription.after);
    let (sender, events) = mpsc::channel::<Result<Event, Infallible>>(1);
    let follower = Follower { subscription, scene: None, revisions: HashMap::new(), rail: String::new() };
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
        let mut changes = Changes::default();
        let patches;
        if is_behind || is_first {
            let read = move |db: &Db| follower.catch_up(&shared, db).map(|changes| (follower, changes));
            (follower, changes) = app.store.read(read).await?;
        }
        (follower, patches) =
            view::off_thread(move || follower.render(changes).map(|patches| (follower, patches))).await?;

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
    fn catch_up(&mut self, app: &App, db: &Db) -> Result<Changes> {
        let Subscription { project, room, after } = &mut self.subscription;
        let events = db.events_after(*after, BATCH)?;
        *after = events.last().map_or(*after, |event| event.cursor);
        let rail = events
            .iter()
            .any(|event| event.room.is_some())
            .then(|| Rail::read(db, app.access.base(), project, Some(room)));
        let ours: Vec<_> = events.iter().filter(|event| event.room.as_ref() == Some(room)).collect();
        if !ours.is_empty() || (self.scene.is_none() && !room.is_empty()) {
            let scene = self.scene.insert(Scene::read(app, db, db.room(None, room)?)?);
            self.revisions.retain(|number, _| scene.owed.iter().any(|answer| answer.number == *number));
        }
        let has_ended =
            |number| ours.iter().any(|event| event.message == Some(number) && event.kind == EventKind::MessagePosted);
        let numbers: BTreeSet<i64> = ours.iter().filter_map(|event| event.message).collect();
        let messages = numbers.into_iter().map(|number| Ok((db.message(room, number)?, has_ended(number))));
        Ok(Changes { rail: rail.transpose()?, in_room: !ours.is_empty(), messages: messages.collect::<Result<_>>()? })
    }

    fn render(&mut self, changes: Changes) -> Result<Vec<Patch>> {
        let mut patches = Vec::new();
        if let Some(rail) = changes.rail.map(|rail| render(&rail)).transpose()?.filter(|rail| *rail != self.rail) {
            self.rail.clone_from(&rail);
            patches.push(Patch::replacing(rail));
        }
        let Some(scene) = &self.scene else { return Ok(patches) };
        for (message, has_ended) in &changes.messages {
            patches.push(Patch::of(scene, message, *has_ended)?);
        }
        if changes.in_room {
            patches.extend([render(&Roll { scene })?, render(&Chips { scene })?].map(Patch::replacing));
        }
        for (answer, revision) in moved(scene, &self.revisions) {
            patches.push(Patch::of(scene, answer, false)?);
            self.revisions.insert(answer.number, revision);
        }
        Ok(patches)
    }

    fn has_news(&self) -> bool {
        self.scene.as_ref().is_some_and(|scene| !moved(scene, &self.revisions).is_empty())
    }
}

/// The owed answers that have moved on since the revision that was `sent`, each with its new one.
fn moved<'a>(scene: &'a Scene, sent: &HashMap<i64, u64>) -> Vec<(&'a Message, u64)> {
    let newer = |answer: &'a Message| {
        let revision = *scene.runtime.live(&answer.turn()?.id)?.revision().borrow();
        (sent.get(&answer.number) != Some(&revision)).then_some((answer, revision))
    };
    scene.owed.iter().filter_map(newer).collect()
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
