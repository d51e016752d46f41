//! What a worker or a person asks of a swarm, and the frames of `summon.swarm/v1` that carry it.

use crate::model::{
    Error, Result,
    checked::{Digest, Id, Line, first_fault},
    text,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub const PROTOCOL: &str = "summon.swarm/v1";
pub const FRAME_LIMIT: usize = 64 << 10;
pub const MESSAGE_LIMIT: usize = 12_000;
const ARTIFACT_LIMIT: u64 = 64 << 20;
/// How far a frame's timestamp may be from this machine's clock.
const SKEW_MS: u64 = 5 * 60 * 1000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub verb: Verb,
    /// Repeating an order with the same id gives the first response, and changes nothing.
    pub message_id: Id,
    pub worker: Option<Id>,
    /// If given, this must be the instance that the worker registered last.
    pub instance: Option<Id>,
    /// The length of a lease from now, in place of `lease_expires_at_ms`.
    pub lease_ms: Option<i64>,
    pub payload: Payload,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Hello,
    RegisterWorker,
    Poll,
    #[serde(alias = "claim_requested", alias = "task_claimed")]
    Claim,
    #[serde(alias = "lease_renewed")]
    Renew,
    ClaimReleased,
    #[serde(alias = "message_posted")]
    SendMessage,
    #[serde(alias = "artifact_published")]
    PublishArtifact,
    CancelRequested,
    AckCancel,
    Cancelled,
    Indeterminate,
    #[serde(alias = "task_completed")]
    Complete,
    #[serde(alias = "task_failed")]
    Fail,
    TaskBlocked,
    Shutdown,
    // The remaining verbs come only from commands, and never from a frame.
    AuthorizeRetry,
    Block,
    Close,
}

/// Every field that some frame has. A command leaves out those that the server can work out.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Payload {
    pub task_id: Option<Id>,
    pub claim_id: Option<Id>,
    pub attempt: Option<usize>,
    pub lease_generation: Option<usize>,
    pub lease_expires_at_ms: Option<i64>,
    pub request_sha256: Option<Digest>,
    pub envelope_sha256: Option<Digest>,
    pub reason: Option<Line>,
    pub worker_id: Option<Id>,
    pub worker_instance_id: Option<Id>,
    pub project_root_sha256: Option<Digest>,
    pub roster_definition_sha256: Option<Digest>,
    pub capabilities: Option<Vec<Id>>,
    pub permission_ceiling: Option<String>,
    pub from: Option<Id>,
    pub to: Option<Id>,
    pub reply_to: Option<Id>,
    pub content: Option<String>,
    pub content_sha256: Option<Digest>,
    pub content_chars: Option<usize>,
    pub preview: Option<Line>,
    pub artifact_id: Option<Id>,
    pub sha256: Option<Digest>,
    pub bytes: Option<u64>,
    pub media_type: Option<Line>,
    pub relative_path: Option<Line>,
    pub opaque_uri: Option<Line>,
    pub adapter_id: Option<Id>,
    pub host_instance_nonce: Option<Id>,
    pub versions: Option<Vec<String>>,
    pub max_message_bytes: Option<usize>,
    pub max_artifact_bytes: Option<u64>,
    pub cancellation_supported: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Frame {
    protocol: String,
    run_id: Id,
    pub message_id: Id,
    #[serde(rename = "type")]
    pub verb: Verb,
    sent_at_ms: i64,
    pub payload: Payload,
}

impl Frame {
    pub fn parse(line: &[u8], run: &Id, now_ms: i64) -> Result<Self> {
        first_fault([(line.len() <= FRAME_LIMIT, "The frame is over 64 KiB.")])?;
        let frame: Self = serde_json::from_slice(line).map_err(|cause| {
            Error::invalid(format!("The frame is malformed: {}.", text::head(&cause.to_string(), 200)))
        })?;
        let (required, optional) =
            frame.verb.fields().ok_or(Error::invalid("Only a person can ask that, with a command."))?;
        let given = frame.payload.given();
        let kind = json!(frame.verb);
        let is_listed = |list: &str, key: &str| list.split(' ').any(|listed| listed == key);
        if let Some(key) = required.split_whitespace().find(|key| !given.contains_key(*key)) {
            return Err(Error::invalid(format!("A {kind} frame needs `{key}`.")));
        }
        if let Some(key) = given.keys().find(|key| !is_listed(required, key) && !is_listed(optional, key)) {
            return Err(Error::invalid(format!("A {kind} frame has no `{key}`.")));
        }
        first_fault([
            (frame.protocol == PROTOCOL, "The protocol must be summon.swarm/v1."),
            (frame.run_id == *run, "The frame is for another run."),
            (
                frame.sent_at_ms.abs_diff(now_ms) <= SKEW_MS,
                "`sent_at_ms` is over five minutes from this machine's clock.",
            ),
            (json!(given).to_string().len() <= 48 << 10, "The payload is over 48 KiB."),
        ])?;
        frame.payload.check()?;
        Ok(frame)
    }
}

impl Verb {
    pub fn is_for_a_person(self) -> bool {
        matches!(self, Self::AuthorizeRetry | Self::Block)
    }

    /// The payload fields that this verb's frame must have, and those that it may have. A verb that no frame carries
    /// has none.
    fn fields(self) -> Option<(&'static str, &'static str)> {
        Some(match self {
            Self::Hello => (
                "adapter_id host_instance_nonce versions capabilities max_message_bytes max_artifact_bytes cancellation_supported permission_ceiling",
                "",
            ),
            Self::RegisterWorker => (
                "worker_id worker_instance_id project_root_sha256 roster_definition_sha256 capabilities permission_ceiling",
                "",
            ),
            Self::Poll | Self::Shutdown => ("", ""),
            Self::Claim => ("task_id claim_id attempt lease_generation lease_expires_at_ms request_sha256", ""),
            Self::Renew => ("claim_id lease_generation lease_expires_at_ms", ""),
            Self::AckCancel => ("claim_id lease_generation", "lease_expires_at_ms"),
            Self::ClaimReleased => ("task_id claim_id attempt lease_generation request_sha256", ""),
            Self::SendMessage => ("from to content_sha256 content_chars preview", "reply_to content"),
            Self::PublishArtifact => (
                "task_id claim_id attempt lease_generation request_sha256 artifact_id sha256 bytes media_type",
                "relative_path opaque_uri",
            ),
            Self::CancelRequested | Self::Cancelled | Self::Indeterminate => ("claim_id lease_generation", "reason"),
            Self::Complete | Self::Fail | Self::TaskBlocked => {
                ("task_id claim_id attempt lease_generation request_sha256 envelope_sha256", "reason")
            }
            Self::AuthorizeRetry | Self::Block | Self::Close => return None,
        })
    }
}

impl Payload {
    /// The fields that are set.
    pub fn given(&self) -> serde_json::Map<String, serde_json::Value> {
        json!(self)
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    /// Checks the rules that the fields' types cannot express.
    pub fn check(&self) -> Result<()> {
        let is_inside =
            |path: &str| !path.contains(['\\', ':']) && path.split('/').all(|part| !["", ".", ".."].contains(&part));
        let is_inert = |uri: &str| {
            url::Url::parse(uri).is_ok_and(|url| {
                ["artifact", "https", "http", "ipfs", "s3", "gs"].contains(&url.scheme())
                    && url.username().is_empty()
                    && url.password().is_none()
            }) && !uri.contains(['?', '#', '\\'])
        };
        let is_described = |content: &String| {
            self.content_sha256 == Some(Digest::of(content)) && self.content_chars == Some(content.chars().count())
        };
        first_fault([
            (
                self.versions.iter().all(|all| all.len() <= 8 && all.iter().any(|it| it == PROTOCOL)),
                "`versions` must include summon.swarm/v1.",
            ),
            (self.capabilities.iter().all(|all| all.len() <= 32), "There can be at most 32 capabilities."),
            (
                self.permission_ceiling.iter().all(|tier| tier == "read-only" || tier == "safe-edit"),
                "`permission_ceiling` is read-only or safe-edit.",
            ),
            (
                self.content_chars
                    .iter()
                    .chain(&self.max_message_bytes)
                    .all(|count| (1..=MESSAGE_LIMIT).contains(count)),
                "A message has 1 to 12,000 characters.",
            ),
            (self.content.iter().all(is_described), "`content` does not have that digest and length."),
            (
                self.bytes.iter().chain(&self.max_artifact_bytes).all(|size| (1..=ARTIFACT_LIMIT).contains(size)),
                "An artifact has from 1 byte to 64 MiB.",
            ),
            (
                self.artifact_id.is_none() || self.relative_path.is_some() != self.opaque_uri.is_some(),
                "An artifact has either a relative path or a URI.",
            ),
            (
                self.relative_path.as_deref().is_none_or(is_inside),
                "An artifact's path must be relative, with no `.` or `..` in it.",
            ),
            (
                self.opaque_uri.as_deref().is_none_or(is_inert),
                "An artifact's URI is artifact, https, http, ipfs, s3 or gs, with no user, query or fragment.",
            ),
        ])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    crate::model::mangle::survives!(
        [
            r#"{"protocol":"summon.swarm/v1","run_id":"r","message_id":"m","type":"renew","sent_at_ms":0,"payload":{"claim_id":"c","lease_generation":1,"lease_expires_at_ms":9}}"#
        ],
        |text| Frame::parse(text.as_bytes(), &"r".parse().unwrap(), 0).is_ok()
    );
}
