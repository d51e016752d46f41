//! The requests that wait for a room's turns, and that retry, cancel, recover, pause or continue them.

use super::{MessageList, RoomContext, RoomRequest, SendResponse, messages::records, record_of};
use crate::{
    http::api::Route,
    model::{Error, Result},
    rooms::{
        self, OnDrift, Recovery, Until,
        model::Message,
        record::{MessageRecord, RoomRecord},
    },
    store::Db,
};
use serde::{Deserialize, Serialize};

/// Waits for the answers to one message.
#[derive(Default, Serialize, Deserialize)]
pub struct WaitForAnswers {
    /// The number of the message.
    pub under: i64,
    /// The wait ends once this many of the answers are in.
    pub at_least: Option<usize>,
    /// The wait includes the further answers that these led to.
    #[serde(default)]
    pub led_to: bool,
    /// The wait lasts until nobody in the room is left to speak.
    #[serde(default)]
    pub quiet: bool,
}

impl RoomRequest for WaitForAnswers {
    const ROUTE: Route = Route::Get("/rooms/answers");
    type Response = MessageList;

    async fn handle(self, RoomContext { app, room, sender, .. }: RoomContext) -> Result<MessageList> {
        // An agent cannot wait for quiet, since its own turn may be what keeps the room busy.
        let until = if self.quiet && sender.job.is_none() {
            Until::Quiet
        } else if self.led_to {
            Until::AllPosted
        } else {
            Until::Posted(self.at_least.unwrap_or(usize::MAX))
        };
        let answers = app.rooms.wait(room.clone(), self.under, until).await?;
        let read = move |db: &Db| {
            Ok(MessageList {
                held: db.relay(&room.id)?.hold(),
                cursor: db.room_cursor(&room.id)?,
                room_name: room.name,
                messages: records(&answers),
            })
        };
        app.store.read(read).await
    }
}

/// Repeats a participant's last finished turn.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RetryTurn {
    pub participant: Option<String>,
    /// The turn starts a new session instead of resuming the agent's last one.
    pub fresh: bool,
    /// This agent is asked instead, and takes the participant's place in the room.
    pub hand_to: Option<String>,
}

impl RoomRequest for RetryTurn {
    const ROUTE: Route = Route::Post("/rooms/retry");
    type Response = SendResponse;

    async fn handle(self, context: RoomContext) -> Result<SendResponse> {
        let RoomContext { app, room, .. } = &context;
        let agent = required(self.participant)?;
        let room_id = room.id.clone();
        let last_answer = app.store.read(move |db| {
            rooms::participant(&db.participants(&room_id)?, &agent)?;
            db.last_answer(&room_id, &agent)?
                .ok_or(Error::conflict(format!("`{agent}` has no finished turn to repeat.")))
        });
        let number = last_answer.await?.number;
        let caller = context.caller();
        let asked = match self.hand_to {
            Some(successor) => app.rooms.hand_over(room.clone(), number, successor, OnDrift::Fork, &caller).await?,
            None => app.rooms.retry(room.clone(), number, self.fresh, OnDrift::Fork, &caller).await?,
        };
        Ok(SendResponse::of(asked, context))
    }
}

/// Stops the turns that match both fields. With neither, it stops every turn in the room.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CancelTurns {
    pub participant: Option<String>,
    /// The number of a message. Only its answers, and those that they led to, are stopped.
    pub under: Option<i64>,
}

#[derive(Serialize, Deserialize)]
pub struct TurnsCancelled {
    /// `cancelled`, or `idle` if there was nothing to stop.
    pub status: String,
    #[serde(rename = "session_id")]
    pub room_name: String,
    /// The numbers of the answers that were stopped.
    pub cancelled: Vec<i64>,
}

impl RoomRequest for CancelTurns {
    const ROUTE: Route = Route::Post("/rooms/cancel");
    type Response = TurnsCancelled;

    async fn handle(self, RoomContext { app, room, sender, .. }: RoomContext) -> Result<TurnsCancelled> {
        let room_id = room.id.clone();
        let participant = self.participant.clone();
        let read_thread = move |db: &Db| {
            if let Some(agent) = &participant {
                rooms::participant(&db.participants(&room_id)?, agent)?;
            }
            self.under.map(|number| db.answers_since(&room_id, number)).transpose()
        };
        let thread = app.store.read(read_thread).await?;
        let is_target = |answer: &Message| {
            self.participant.as_ref().is_none_or(|agent| agent == answer.author())
                && thread.as_ref().is_none_or(|thread| thread.iter().any(|other| other.number == answer.number))
        };
        let room_name = room.name.clone();
        let cancelled = app.rooms.cancel(room, is_target, sender.job.as_deref()).await?;
        let status = if cancelled.is_empty() { "idle" } else { "cancelled" };
        Ok(TurnsCancelled { status: status.into(), room_name, cancelled })
    }
}

/// Records that the owner has checked a participant's interrupted turn. The turn is not run again.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RecoverTurn {
    pub participant: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct TurnRecovered {
    /// `recovered` or `already_recovered`.
    pub status: String,
    #[serde(rename = "session_id")]
    pub room_name: String,
    pub participant: String,
    pub recovery_kind: String,
    pub message: MessageRecord,
}

impl RoomRequest for RecoverTurn {
    const ROUTE: Route = Route::Post("/rooms/recover");
    type Response = TurnRecovered;

    async fn handle(self, RoomContext { app, room, sender, .. }: RoomContext) -> Result<TurnRecovered> {
        sender.must_be_owner("vouch for an interrupted turn")?;
        let participant = required(self.participant)?;
        let room_name = room.name.clone();
        let Recovery { answer: message, is_new } = app.rooms.recover(room, participant.clone()).await?;
        Ok(TurnRecovered {
            status: if is_new { "recovered" } else { "already_recovered" }.into(),
            room_name,
            participant,
            recovery_kind: "human_attested_indeterminate".into(),
            message: (&message).into(),
        })
    }
}

/// Holds back the replies between agents. It has braces because its documented body is `{}`.
#[derive(Serialize, Deserialize)]
pub struct PauseRoom {}

impl RoomRequest for PauseRoom {
    const ROUTE: Route = Route::Post("/rooms/pause");
    type Response = RoomRecord;

    async fn handle(self, RoomContext { app, room, .. }: RoomContext) -> Result<RoomRecord> {
        app.rooms.pause(room.clone()).await?;
        record_of(&app, room).await
    }
}

/// Lets the replies that were held back go on.
#[derive(Serialize, Deserialize)]
pub struct ContinueRoom {}

impl RoomRequest for ContinueRoom {
    const ROUTE: Route = Route::Post("/rooms/continue");
    type Response = SendResponse;

    async fn handle(self, context: RoomContext) -> Result<SendResponse> {
        context.sender.must_be_owner("tell a room to continue")?;
        let asked = context.app.rooms.go_on(context.room.clone(), &context.caller()).await?;
        Ok(match asked {
            Some(asked) => SendResponse::of(asked, context),
            None => SendResponse::Idle { session_id: context.room.name },
        })
    }
}

fn required(participant: Option<String>) -> Result<String> {
    participant.ok_or(Error::invalid("`participant` is missing."))
}
