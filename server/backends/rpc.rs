//! Parses JSON-RPC with one message to a line, as ACP and codex's app server both speak it.

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

pub enum Message<'a> {
    Request { id: Value, method: String, params: Params<'a> },
    Notification { method: String, params: Params<'a> },
    Reply { id: Value, result: Result<Value, RpcError> },
}

/// A message's parameters. They are left unparsed until the method is known to matter, since tool output can be large.
#[derive(Default, Deserialize)]
pub struct Params<'a>(#[serde(borrow)] Option<&'a RawValue>);

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

impl<'a> Message<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        #[derive(Deserialize)]
        struct Wire<'a> {
            id: Option<Value>,
            method: Option<String>,
            #[serde(borrow, default)]
            params: Params<'a>,
            #[serde(default)]
            result: Value,
            error: Option<RpcError>,
        }
        let Wire { id, method, params, result, error } = serde_json::from_str(line).ok()?;
        match (id, method) {
            (Some(id), Some(method)) => Some(Self::Request { id, method, params }),
            (None, Some(method)) => Some(Self::Notification { method, params }),
            (Some(id), None) => Some(Self::Reply { id, result: error.map_or(Ok(result), Err) }),
            (None, None) => None,
        }
    }
}

impl Params<'_> {
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.0?.get()).ok()
    }
}

impl RpcError {
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: Value::Null }
    }

    /// The reply to a request that Convene does not serve. With no reply, the turn would hang.
    pub fn unanswerable() -> Self {
        Self::new(-32601, "Nobody can answer this during the turn.")
    }
}
