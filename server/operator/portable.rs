//! Makes and checks a portable result: a job's envelope cut down to states, names and digests, so that it can be shown
//! to strangers. It proves nothing by itself.

use crate::{
    host::files,
    model::{
        Env, Error, ErrorKind, Result,
        checked::{Digest, Public, first_fault},
        privacy::Secrets,
    },
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use std::path::Path;

const SCHEMA: &str = "summon.portable-result/experimental-1";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Portable {
    schema: String,
    source: Source,
    contact: Contact,
    outcome: Ending,
    model: Model,
    artifacts: Artifacts,
    attestation: Attestation,
    integrity: Integrity,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Source {
    surface: String,
    source_schema: Public,
    receipt_sha256: Digest,
    binding_sha256: Option<Digest>,
    relationship: String,
    native_adapter_attested: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Contact {
    provider_contacted: Option<bool>,
    retry_or_fallback: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Ending {
    status: String,
    execution_status: String,
    attempts: Option<u8>,
    attempt_status: String,
    report_ok: Option<bool>,
    result_usable: Option<bool>,
    verdict: Option<String>,
    error_kind: Option<Public>,
    raw_backend_exit_code: Option<i32>,
    normalized_exit_code: Option<i32>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Model {
    requested: Option<Public>,
    targeted: Option<Public>,
    served: Option<Public>,
    served_model_evidence: String,
    model_match: Option<bool>,
    named_model_verified: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Artifacts {
    workspace_mutation: String,
    artifact_stability: String,
    bytes: Option<u64>,
    files: Vec<File>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    sha256: Digest,
    bytes: Option<u64>,
    media_type: Option<Public>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Attestation {
    agent: Option<Public>,
    provider: Option<Public>,
    backend: Option<Public>,
    transport: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Integrity {
    summon_version: Option<Public>,
    scripts_sha256: Option<Digest>,
    projection_sha256: Digest,
}

/// Each of these lists the words that one field may hold. The last word stands for any other value.
pub const STATUSES: &str = "success partial blocked error unknown";
pub const EXECUTIONS: &str = "success partial blocked error not_run unknown";
pub const ATTEMPTS: &str = "completed failed cancelled timed_out not_run unknown";
pub const TRANSPORTS: &str = "subprocess api acp manifest council unknown";
const VERDICTS: &str = "pass revise block conditional endorse unknown";
const EVIDENCE: &str = "reported inferred absent";

impl Portable {
    /// Makes a portable result from the file of a dispatch's envelope, or of a background job's.
    pub fn project(surface: &str, file: &Path, repo: &Path, env: &Env) -> Result<Self> {
        if !is_one_of(surface, "dispatch job") {
            return Err(Error::new(
                ErrorKind::BackendUnsupported,
                format!("Only a dispatch or a job has one result to project, and `{surface}` is neither."),
            ));
        }
        let bytes = files::read(file, 64 << 20)?;
        let envelope: Value = files::parse_json(file, &files::decode(file, &bytes)?)?;
        check_envelope(&envelope, repo).map_err(|error| error.in_file(file))?;
        let secrets = Secrets::of(env);
        let mut portable = Self {
            schema: SCHEMA.into(),
            source: Source {
                surface: surface.into(),
                source_schema: "summon.envelope/1".parse().map_err(Error::internal)?,
                receipt_sha256: Digest::of(&bytes),
                binding_sha256: if surface == "job" { Some(launch_record_digest(file, &envelope)?) } else { None },
                relationship: "external".into(),
                native_adapter_attested: false,
            },
            contact: Contact::of(&envelope),
            outcome: Ending::of(&envelope, &secrets),
            model: Model::of(&envelope, &secrets),
            artifacts: Artifacts::of(&envelope),
            attestation: Attestation {
                agent: secrets.public(&envelope["agent"]),
                provider: secrets.public(&envelope["provider"]["driver"]).or(secrets.public(&envelope["provider"])),
                backend: secrets.public(&envelope["cli"]),
                transport: one_of(&envelope["transport"], TRANSPORTS).into(),
            },
            integrity: Integrity {
                summon_version: secrets.public(&envelope["summon"]["version"]),
                scripts_sha256: typed(&envelope["summon"]["scripts_sha256"]),
                projection_sha256: Digest::of(""),
            },
        };
        portable.integrity.projection_sha256 = digest_of(json!(portable));
        portable.check().map_err(|error| error.in_file(file))?;
        Ok(portable)
    }

    pub fn read(file: &Path) -> Result<Self> {
        let text = files::read_input(file, 256 << 10)?;
        let portable: Self = files::parse_json(file, &text)?;
        if portable.integrity.projection_sha256 != digest_of(files::parse_json(file, &text)?) {
            return Err(Error::new(ErrorKind::SnapshotDrift, "It has been altered since it was made.").in_file(file));
        }
        portable.check().map_err(|error| error.in_file(file))?;
        Ok(portable)
    }

    /// What `result consume` prints: the facts that another program may take from the result, which grants it nothing.
    pub fn consumed(&self) -> Value {
        json!({
            "schema": "summon.portable-consumer/experimental-1", "status": "accepted", "authority_granted": false,
            "source_surface": self.source.surface, "source_receipt_sha256": self.source.receipt_sha256,
            "projection_sha256": self.integrity.projection_sha256, "execution_status": self.outcome.execution_status,
            "result_usable": self.outcome.result_usable, "named_model_verified": self.model.named_model_verified,
            "artifact_count": self.artifacts.files.len(),
        })
    }

    fn check(&self) -> Result<()> {
        let Self { source, contact, outcome, model, artifacts, .. } = self;
        let words = [
            ("surface", &source.surface, "dispatch job"),
            ("relationship", &source.relationship, "external"),
            ("retry_or_fallback", &contact.retry_or_fallback, "none retried fallback"),
            ("status", &outcome.status, STATUSES),
            ("execution_status", &outcome.execution_status, EXECUTIONS),
            ("attempt_status", &outcome.attempt_status, ATTEMPTS),
            ("served_model_evidence", &model.served_model_evidence, EVIDENCE),
            ("workspace_mutation", &artifacts.workspace_mutation, "none observed unknown"),
            ("artifact_stability", &artifacts.artifact_stability, "stable unstable unknown"),
            ("transport", &self.attestation.transport, TRANSPORTS),
        ];
        if let Some((key, _, words)) = words
            .into_iter()
            .chain(outcome.verdict.iter().map(|it| ("verdict", it, VERDICTS)))
            .find(|(_, it, words)| !is_one_of(it, words))
        {
            return Err(Error::invalid(format!("`{key}` must be one of: {words}.")));
        }
        let not_run_signs = [
            contact.provider_contacted == Some(false),
            outcome.attempts == Some(0),
            outcome.execution_status == "not_run",
            outcome.attempt_status == "not_run",
        ];
        let has_work = contact.retry_or_fallback != "none"
            || outcome.verdict.is_some()
            || model.served.is_some()
            || !artifacts.files.is_empty()
            || is_one_of(&outcome.status, "success partial");
        first_fault([
            (self.schema == SCHEMA, "Its schema must be summon.portable-result/experimental-1."),
            (
                !source.native_adapter_attested && source.binding_sha256.is_some() == (source.surface == "job"),
                "A job has a `binding_sha256`, a dispatch has none, and no adapter is attested.",
            ),
            (outcome.attempts <= Some(100) && artifacts.files.len() <= 64, "It has over 100 attempts or 64 files."),
            (
                !not_run_signs.contains(&true) || !not_run_signs.contains(&false) && !has_work,
                "It says both that no provider was contacted and that one was.",
            ),
            (
                model.model_match == model.matches() && model.named_model_verified == (model.matches() == Some(true)),
                "`model_match` and `named_model_verified` do not follow from the models that it names.",
            ),
        ])
    }
}

impl Contact {
    fn of(envelope: &Value) -> Self {
        let mut candidates = envelope["fleet"]["candidates"].as_array().into_iter().flatten();
        let retry_or_fallback = if envelope["provider_contacted"] == false {
            "none"
        } else if envelope["fallback"].is_object() || candidates.any(|candidate| candidate["outcome"] == "failed") {
            "fallback"
        } else if envelope["attempts"].as_u64() > Some(1) {
            "retried"
        } else {
            "none"
        };
        Self {
            provider_contacted: envelope["provider_contacted"].as_bool(),
            retry_or_fallback: retry_or_fallback.into(),
        }
    }
}

impl Ending {
    fn of(envelope: &Value, secrets: &Secrets) -> Self {
        let verdict = &envelope["verdict"];
        Self {
            status: one_of(&envelope["status"], STATUSES).into(),
            execution_status: one_of(&envelope["execution_status"], EXECUTIONS).into(),
            attempts: typed(&envelope["attempts"]),
            attempt_status: one_of(&envelope["attempt_status"], ATTEMPTS).into(),
            report_ok: envelope["report_ok"].as_bool(),
            result_usable: envelope["result_usable"].as_bool(),
            verdict: if verdict.is_string() { Some(one_of(verdict, VERDICTS).into()) } else { None },
            error_kind: secrets.public(&envelope["error_kind"]),
            raw_backend_exit_code: typed(&envelope["raw_backend_exit_code"]),
            normalized_exit_code: typed(&envelope["normalized_exit_code"]),
        }
    }
}

impl Artifacts {
    fn of(envelope: &Value) -> Self {
        let was_contacted = envelope["provider_contacted"] != false;
        let mut files = Vec::new();
        for file in envelope["artifacts"]["files"].as_array().into_iter().flatten() {
            if was_contacted && let Some(sha256) = typed(&file["sha256"]) {
                files.push(File { sha256, bytes: typed(&file["bytes"]), media_type: None });
            }
        }
        let either = |value: &Value, yes: &str, no: &str| match value.as_bool() {
            Some(true) if was_contacted => yes.to_owned(),
            Some(false) if was_contacted => no.to_owned(),
            _ => "unknown".to_owned(),
        };
        Self {
            workspace_mutation: either(&envelope["workspace_evidence"]["mutation"], "observed", "none"),
            artifact_stability: either(&envelope["artifacts"]["stable_during_dispatch"], "stable", "unstable"),
            bytes: files.iter().filter_map(|file| file.bytes).reduce(u64::saturating_add),
            files,
        }
    }
}

impl Model {
    fn of(envelope: &Value, secrets: &Secrets) -> Self {
        let served = secrets.public(&envelope["model"]["served"]);
        let evidence = if served.is_some() { one_of(&envelope["served_model_evidence"], EVIDENCE) } else { "absent" };
        let mut model = Self {
            requested: secrets.public(&envelope["model"]["requested"]),
            targeted: secrets.public(&envelope["model"]["targeted"]),
            served,
            served_model_evidence: evidence.into(),
            model_match: None,
            named_model_verified: false,
        };
        model.model_match = model.matches();
        model.named_model_verified = model.model_match == Some(true);
        model
    }

    /// Whether the model that was asked for is the one that served. That is unknown unless the provider reported it.
    fn matches(&self) -> Option<bool> {
        if self.served_model_evidence != "reported" || self.requested.is_none() || self.served.is_none() {
            return None;
        }
        Some(self.requested == self.served && self.targeted == self.served)
    }
}

/// Checks that `envelope` is the envelope of a dispatch that ran in `repo`.
fn check_envelope(envelope: &Value, repo: &Path) -> Result<()> {
    let places: Vec<&str> =
        [&envelope["cwd"], &envelope["worktree"]["repo"]].into_iter().filter_map(Value::as_str).collect();
    first_fault([
        (envelope["envelope"] == 1 && envelope["mode"].is_null(), "It is not the envelope of a dispatch."),
        (
            places.is_empty() || places.iter().any(|place| Path::new(place).starts_with(repo)),
            "It is the result of work outside --repo-root.",
        ),
    ])
}

/// Returns the digest of a background job's launch record, and fails if the result belongs to another launch.
fn launch_record_digest(result: &Path, envelope: &Value) -> Result<Digest> {
    let file = result.with_file_name(".summon-records").join(result.file_name().unwrap_or_default());
    let record: Value = files::read_json(&file, 1 << 20)
        .map_err(|error| error.hint("Only a background job's own result file has a launch record."))?;
    let is_same_launch = record["nonce"].is_string()
        && record["nonce"] == envelope["job_nonce"]
        && record["prompt_sha256"] == envelope["prompt_sha256"];
    if !is_same_launch {
        let message = "It is not the result of the job that its launch record names.";
        return Err(Error::new(ErrorKind::SnapshotDrift, message).in_file(result));
    }
    Ok(Digest::of_json(&record))
}

fn digest_of(mut document: Value) -> Digest {
    if let Some(integrity) = document["integrity"].as_object_mut() {
        integrity.remove("projection_sha256");
    }
    Digest::of_json(&document)
}

fn typed<T: DeserializeOwned>(value: &Value) -> Option<T> {
    T::deserialize(value).ok()
}

fn is_one_of(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// Returns `value` if it is one of the space-separated `words`, and otherwise the last of those words.
pub fn one_of(value: &Value, words: &'static str) -> &'static str {
    words.split(' ').find(|word| value == word).or(words.rsplit(' ').next()).unwrap_or_default()
}
