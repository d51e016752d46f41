//! Result files: who may write one now, and whether the one that is there already answers a request.

use super::{
    envelope::Envelope,
    model::{Membership, Spec},
};
use crate::{
    host::{files, lock, outputs},
    model::{
        Error, ErrorKind, Result,
        id::{self, TurnId},
    },
};
use serde_json::{Value, json};
use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};
use tokio_util::sync::CancellationToken;

/// The files that a job is about to write. One server runs all of a user's jobs, so no lock is needed on disk.
#[derive(Clone, Default)]
pub struct Claims(Arc<Mutex<HashMap<PathBuf, Holder>>>);

#[derive(Clone)]
pub struct Holder {
    /// The [key](super::Dispatch::key) of the dispatch that holds the claim.
    key: String,
    pub job: Option<TurnId>,
    pub released: CancellationToken,
}

/// The right to write one result file. Dropping it releases the file.
pub struct Claim {
    claims: Claims,
    file: PathBuf,
}

pub enum Claimed {
    Ours(Claim),
    /// Someone else is getting the very same answer.
    Same(Holder),
}

impl Claims {
    pub fn take(&self, file: &Path, key: &str) -> Result<Claimed> {
        let mut holders = lock(&self.0);
        match holders.get(file) {
            Some(holder) if holder.key == key => Ok(Claimed::Same(holder.clone())),
            Some(_) => Err(conflict(file, "is about to be written by a job that was asked something else")),
            None => {
                holders.insert(
                    file.to_owned(),
                    Holder { key: key.to_owned(), job: None, released: CancellationToken::new() },
                );
                Ok(Claimed::Ours(Claim { claims: self.clone(), file: file.to_owned() }))
            }
        }
    }
}

impl Claim {
    pub fn give_to(&self, job: &TurnId) {
        if let Some(holder) = lock(&self.claims.0).get_mut(&self.file) {
            holder.job = Some(job.clone());
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if let Some(holder) = lock(&self.claims.0).remove(&self.file) {
            holder.released.cancel();
        }
    }
}

/// Returns the envelope in `spec.out`, marked as skipped, if it answers a request with one of these hashes. Otherwise
/// makes way for a new one.
pub fn reuse(spec: &Spec, manifest: Option<&Membership>, request_hashes: &[String]) -> Result<Option<Value>> {
    let Some(file) = &spec.out else { return Ok(None) };
    let Some(mut stored) = outputs::read_envelope(file) else { return Ok(None) };
    // An answer that came with edits stands only for as long as those edits do.
    let answered = stored.get("request_sha256_after").unwrap_or(&stored["request_sha256"]);
    let is_same_request = request_hashes.iter().any(|hash| answered == hash);
    let is_success = stored["status"] == "success";
    // After an empty answer, asking again would most likely be paid for and come back empty again.
    let is_hopeless = stored["error_kind"] == json!(ErrorKind::EmptyTerminalResult) && !spec.retry_nonretryable;
    if is_same_request && (is_hopeless || is_success && stored["suspect"] != true) {
        stored["skipped"] = true.into();
        return Ok(Some(stored));
    }
    if is_success
        && !is_same_request
        && let Some(other) = stored["manifest"]["file"].as_str()
        && Path::new(other).exists()
        && manifest.is_none_or(|own| own.file != Path::new(other))
    {
        return Err(conflict(file, &format!("holds the answer to a job of {other}")));
    }
    if let Some(manifest) = manifest
        && (is_success || stored["status"] == "partial")
    {
        archive(file, &manifest.job, &stored.to_string())?;
    }
    Ok(None)
}

/// Moves a manifest's outdated answer into the folder `.superseded` beside it.
fn archive(file: &Path, job: &str, envelope: &str) -> Result<()> {
    let name = format!("{job}.{}.json", &id::sha256(envelope)[..8]);
    files::write_private(&file.with_file_name(".superseded").join(name), envelope)?;
    std::fs::remove_file(file).map_err(|cause| Error::io("replace", file, &cause))
}

/// Writes the envelope of a request that never ran, and says whether it did.
pub fn write_refusal(file: &Path, envelope: &Envelope) -> bool {
    !envelope.details.contains_key("result_path_conflict") && outputs::write_refusal(file, &json!(envelope))
}

pub fn conflict(file: &Path, why: &str) -> Error {
    Error::new(ErrorKind::ResultPathConflict, format!("{} {why}, so this one was not run.", file.display()))
        .hint("Give each its own --results-dir or --out, or its jobs their own ids.")
}
