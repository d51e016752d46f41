//! A result that can be shown to strangers: outcomes, names and digests, and no text. It proves nothing by itself.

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
    outcome: Outcome,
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
struct Outcome {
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

pub const STATUSES: &str = "success partial blocked error unknown";
pub const EXECUTIONS: &str = "success partial blocked error not_run unknown";
pub const ATTEMPTS: &str = "completed failed cancelled timed_out not_run unknown";
pub const TRANSPORTS: &str = "subprocess api acp manifest council unknown";
const VERDICTS: &str = "pass revise block conditional endorse unknown";
const EVIDENCE: &str = "reported inferred absent";

impl Portable {
    /// From the file of a dispatch's envelope, or of a background job's.
    pub fn project(surface: &str, file: &Path, repo: &Path, env: &Env) -> Result<Self> {
        if !is_one_of(surface, "dispatch job") {
            return Err(Error::new(
                ErrorKind::BackendUnsupported,
                format!("Only a dispatch or a job has one result to project, and `{surface}` is neither."),
            ));
        }
        let bytes = files::read(file, 64 << 20)?;
        let it: Value = files::parse_json(file, &files::decode(file, &bytes)?)?;
        let mut places = [&it["cwd"], &it["worktree"]["repo"]].into_iter().filter_map(Value::as_str).peekable();
        first_fault([
            (it["envelope"] == 1 && it["mode"].is_null(), "It is not the envelope of a dispatch."),
            (
                places.peek().is_none() || places.any(|place| Path::new(place).starts_with(repo)),
                "It is the result of work outside --repo-root.",
            ),
        ])
        .map_err(|error| error.in_file(file))?;
        let (secrets, word) = (Secrets::of(env), |value: &Value, words| one_of(value, words).to_owned());
        let is_untouched = it["provider_contacted"] == false;
        let files: Vec<File> = (it["artifacts"]["files"].as_array().into_iter().flatten().filter(|_| !is_untouched))
            .filter_map(|file| {
                Some(File { sha256: typed(&file["sha256"])?, bytes: typed(&file["bytes"]), media_type: None })
            })
            .collect();
        let either = |value: &Value, yes: &str, no: &str| {
            value.as_bool().filter(|_| !is_untouched).map_or("unknown", |is| if is { yes } else { no }).to_owned()
        };
        let [requested, targeted, served] =
            ["requested", "targeted", "served"].map(|key| secrets.public(&it["model"][key]));
        let served_model_evidence =
            served.as_ref().map_or("absent".into(), |_| word(&it["served_model_evidence"], EVIDENCE));
        let mut model = Model {
            requested,
            targeted,
            served,
            served_model_evidence,
            model_match: None,
            named_model_verified: false,
        };
        (model.model_match, model.named_model_verified) = model.proof();
        let fell_back = it["fallback"].is_object()
            || it["fleet"]["candidates"].as_array().into_iter().flatten().any(|it| it["outcome"] == "failed");
        let portable = Self {
            schema: SCHEMA.into(),
            source: Source {
                surface: surface.into(),
                source_schema: "summon.envelope/1".parse().map_err(Error::internal)?,
                receipt_sha256: Digest::of(&bytes),
                binding_sha256: (surface == "job").then(|| launch_record(file, &it)).transpose()?,
                relationship: "external".into(),
                native_adapter_attested: false,
            },
            contact: Contact {
                provider_contacted: it["provider_contacted"].as_bool(),
                retry_or_fallback: if is_untouched {
                    "none"
                } else if fell_back {
                    "fallback"
                } else if it["attempts"].as_u64() > Some(1) {
                    "retried"
                } else {
                    "none"
                }
                .into(),
            },
            outcome: Outcome {
                status: word(&it["status"], STATUSES),
                execution_status: word(&it["execution_status"], EXECUTIONS),
                attempts: typed(&it["attempts"]),
                attempt_status: word(&it["attempt_status"], ATTEMPTS),
                report_ok: it["report_ok"].as_bool(),
                result_usable: it["result_usable"].as_bool(),
                verdict: it["verdict"].is_string().then(|| word(&it["verdict"], VERDICTS)),
                error_kind: secrets.public(&it["error_kind"]),
                raw_backend_exit_code: typed(&it["raw_backend_exit_code"]),
                normalized_exit_code: typed(&it["normalized_exit_code"]),
            },
            model,
            artifacts: Artifacts {
                workspace_mutation: either(&it["workspace_evidence"]["mutation"], "observed", "none"),
                artifact_stability: either(&it["artifacts"]["stable_during_dispatch"], "stable", "unstable"),
                bytes: files.iter().filter_map(|file| file.bytes).reduce(u64::saturating_add),
                files,
            },
            attestation: Attestation {
                agent: secrets.public(&it["agent"]),
                provider: secrets.public(&it["provider"]["driver"]).or(secrets.public(&it["provider"])),
                backend: secrets.public(&it["cli"]),
                transport: word(&it["transport"], TRANSPORTS),
            },
            integrity: Integrity {
                summon_version: secrets.public(&it["summon"]["version"]),
                scripts_sha256: typed(&it["summon"]["scripts_sha256"]),
                projection_sha256: Digest::of(""),
            },
        };
        let projection_sha256 = digest_of(json!(portable));
        let portable = Self { integrity: Integrity { projection_sha256, ..portable.integrity }, ..portable };
        portable.check().map(|()| portable).map_err(|error| error.in_file(file))
    }

    pub fn read(file: &Path) -> Result<Self> {
        let text = files::read_input(file, 256 << 10)?;
        let portable: Self = files::parse_json(file, &text)?;
        if portable.integrity.projection_sha256 != digest_of(files::parse_json(file, &text)?) {
            return Err(Error::new(ErrorKind::SnapshotDrift, "It has been altered since it was made.").in_file(file));
        }
        portable.check().map(|()| portable).map_err(|error| error.in_file(file))
    }

    /// What a program that grants nothing on its word takes from it.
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
        let signs = [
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
                !signs.contains(&true) || !signs.contains(&false) && !has_work,
                "It says both that no provider was contacted and that one was.",
            ),
            (
                (model.model_match, model.named_model_verified) == model.proof(),
                "`model_match` and `named_model_verified` do not follow from the models that it names.",
            ),
        ])
    }
}

impl Model {
    fn proof(&self) -> (Option<bool>, bool) {
        let is_known = self.served_model_evidence == "reported" && self.requested.is_some() && self.served.is_some();
        let matches = is_known.then(|| self.requested == self.served && self.targeted == self.served);
        (matches, matches == Some(true))
    }
}

/// The digest of the record that was written at the job's launch, if the result is that launch's.
fn launch_record(result: &Path, envelope: &Value) -> Result<Digest> {
    let file = result.with_file_name(".summon-records").join(result.file_name().unwrap_or_default());
    let record: Value = files::read_json(&file, 1 << 20)
        .map_err(|error| error.hint("Only a background job's own result file has a launch record."))?;
    let is_its = record["nonce"].is_string()
        && record["nonce"] == envelope["job_nonce"]
        && record["prompt_sha256"] == envelope["prompt_sha256"];
    is_its.then(|| Digest::of_json(&record)).ok_or(
        Error::new(ErrorKind::SnapshotDrift, "It is not the result of the job that its launch record names.")
            .in_file(result),
    )
}

fn digest_of(mut document: Value) -> Digest {
    document["integrity"].as_object_mut().map(|integrity| integrity.remove("projection_sha256"));
    Digest::of_json(&document)
}

fn typed<T: DeserializeOwned>(value: &Value) -> Option<T> {
    T::deserialize(value).ok()
}

fn is_one_of(word: &str, words: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// The last of `words`, if it is none of them.
pub fn one_of(value: &Value, words: &'static str) -> &'static str {
    words.split(' ').find(|word| value == word).or(words.rsplit(' ').next()).unwrap_or_default()
}
