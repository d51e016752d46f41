//! The requests that cross a link, and their framing. Each request has a stream of its own, and each message is a
//! length and then JSON.

use crate::{
    model::{
        Error, ErrorKind, Result,
        id::TurnId,
        network::{self, Machine},
        remote_turn::{Control, RemoteTurnRequest},
    },
    network::{
        model::{Note, Visitor},
        transfer::TransferId,
    },
};
use iroh::endpoint::{Connection, RecvStream, SendStream, VarInt};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

/// The name of the protocol between paired machines. A change that an older Convene could misread needs a new name.
pub const LINK: &[u8] = b"convene/link/1";
pub const PAIRING: &[u8] = b"convene/pairing/1";
/// The error code with which a connection from an unpaired machine is closed.
pub const STRANGER: VarInt = VarInt::from_u32(1);
pub const TIMEOUT: Duration = Duration::from_secs(10);
/// The longest message. It holds the longest prompt, even if JSON has to escape every byte of that.
pub const MESSAGE_LIMIT: usize = 7 * crate::backends::PROMPT_LIMIT;

/// What one machine asks of another. Each request is answered with a `Result`.
#[derive(Serialize, Deserialize)]
pub enum Request {
    Hello(Hello),
    /// The answer has a `Result` for each note.
    Deliver(Vec<Note>),
    /// Checks that a turn could be launched, without launching it. The answer is the turn's receipt.
    #[serde(rename = "Rehearse")]
    Validate(Box<RemoteTurnRequest>),
    /// Runs a turn, and is answered once for each update. With `has_begun`, it can only join a job, and never launch
    /// one.
    Run {
        #[serde(rename = "commission")]
        turn_request: Box<RemoteTurnRequest>,
        has_begun: bool,
    },
    Control(TurnId, Control),
    /// From here on, the stream speaks iroh-blobs.
    Blob {
        transfer: TransferId,
    },
}

/// What a machine says about itself, whenever that changes and every few seconds.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Hello {
    pub machine: Machine,
    pub peers: Vec<Visitor>,
    /// How many bytes of each incoming transfer have arrived.
    pub received: Vec<(TransferId, u64)>,
}

/// Sends a request and reads its answer. The outer error is the link's, and the inner one the other machine's.
pub async fn call<T: DeserializeOwned>(connection: &Connection, request: &impl Serialize) -> Result<Result<T>> {
    read(&mut open(connection, request).await?.1, MESSAGE_LIMIT).await
}

pub async fn open(connection: &Connection, request: &impl Serialize) -> Result<(SendStream, RecvStream)> {
    let (mut send, receive) = connection.open_bi().await.map_err(broken)?;
    write(&mut send, request).await?;
    Ok((send, receive))
}

pub async fn write(stream: &mut SendStream, message: &impl Serialize) -> Result<()> {
    let json = serde_json::to_vec(message).map_err(Error::internal)?;
    stream.write_u32(json.len().try_into().map_err(Error::internal)?).await.map_err(broken)?;
    stream.write_all(&json).await.map_err(broken)
}

pub async fn read<T: DeserializeOwned>(stream: &mut RecvStream, limit: usize) -> Result<T> {
    let length = stream.read_u32().await.map_err(broken)? as usize;
    let mut json = Vec::new();
    let unreadable = |cause: &dyn std::fmt::Display| {
        Error::new(ErrorKind::ServerIncompatible, format!("The other machine's message cannot be read: {cause}"))
    };
    if length > limit {
        return Err(unreadable(&"it is too long"));
    }
    if stream.take(length as u64).read_to_end(&mut json).await.map_err(broken)? < length {
        return Err(broken("a message was cut off"));
    }
    serde_json::from_slice(&json).map_err(|cause| unreadable(&cause))
}

pub fn broken(cause: impl std::fmt::Display) -> Error {
    network::unreachable(format!("The link broke: {cause}."))
}
