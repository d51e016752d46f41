//! Result files: who may write one now, and whether the one that is there already answers a request.

use super::{envelope::Envelope, lock, model::Spec};
use crate::{
    host::{files, outputs},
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
    /// What it asks.
    key: String,
    pub job: Option<TurnId>,
    pub released: CancellationToken,
}

/// Held until the result is written.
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
        lock(&self.claims.0).entry(self.file.clone()).and_modify(|holder| holder.job = Some(job.clone()));
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        lock(&self.claims.0).remove(&self.file).inspect(|holder| holder.released.cancel());
    }
}

/// The envelope in `spec.out`, marked as skipped, if it settles this request. Otherwise, makes way for a new one.
pub fn reuse(spec: &Spec, request_sha256: &str) -> Result<Option<Value>> {
    let Some((file, mut stored)) = spec.out.as_ref().and_then(|file| Some((file, outputs::read_envelope(file)?)))
    else {
        return Ok(None);
    };
    // An answer that came with edits stands only while they do.
    let is_same = stored.get("request_sha256_after").unwrap_or(&stored["request_sha256"]) == request_sha256;
    let is_answer = stored["status"] == "success";
    // Asking again would most likely be paid for, and come back empty again.
    let is_hopeless = stored["error_kind"] == json!(ErrorKind::EmptyTerminalResult) && !spec.retry_nonretryable;
    if is_same && (is_hopeless || is_answer && stored["suspect"] != true) {
        stored["skipped"] = true.into();
        return Ok(Some(stored));
    }
    let is_foreign = |other: &&str| {
        is_answer
            && !is_same
            && Path::new(other).exists()
            && spec.manifest.as_ref().is_none_or(|own| own.file != Path::new(other))
    };
    if let Some(other) = stored["manifest"]["file"].as_str().filter(is_foreign) {
        return Err(conflict(file, &format!("holds the answer to a job of {other}")));
    }
    let Some(manifest) = spec.manifest.as_ref().filter(|_| is_answer || stored["status"] == "partial") else {
        return Ok(None);
    };
    let (folder, stored) = (file.with_file_name(".superseded"), stored.to_string());
    files::write_private(&folder.join(format!("{}.{}.json", manifest.job, &id::sha256(&stored)[..8])), &stored)?;
    std::fs::remove_file(file).map(|()| None).map_err(|cause| Error::io("replace", file, &cause))
}

/// Writes the envelope of a request that never ran, and says whether it did.
pub fn write_refusal(file: &Path, envelope: &Envelope) -> bool {
    !envelope.details.contains_key("result_path_conflict") && outputs::write_refusal(file, &json!(envelope))
}

pub fn conflict(file: &Path, why: &str) -> Error {
    Error::new(ErrorKind::ResultPathConflict, format!("{} {why}, so this one was not run.", file.display()))
        .hint("Give each its own --results-dir or --out, or its jobs their own ids.")
}
