//! A local record of how jobs ended, which the user may turn on. It holds listed fields only, and is sent nowhere.

use super::portable::{ATTEMPTS, EXECUTIONS, STATUSES, TRANSPORTS, one_of};
use crate::{
    backends,
    host::{Home, files},
    model::{Env, Error, ErrorKind, Result, now_ms, privacy::Secrets},
};
use serde::Deserialize;
use serde_json::{Value, json};
use std::{fs, io::Write, path::PathBuf};

const BYTE_LIMIT: usize = 2 << 20;

/// The telemetry file in a state folder.
pub struct Spool<'a>(pub &'a Home);

/// Whether telemetry is on, and where that setting comes from.
struct Choice {
    enabled: bool,
    source: &'static str,
}

impl Spool<'_> {
    /// Records how a job ended, if telemetry is on. A failure is only logged, so that it never fails the job.
    pub fn record(&self, env: &Env, envelope: impl FnOnce() -> Value) {
        if self.choice(env).enabled {
            let mut event = event(&envelope(), env);
            event["at_ms"] = now_ms().into();
            self.append(&format!("{event}\n"))
                .unwrap_or_else(|error| tracing::warn!("could not record telemetry: {error}"));
        }
    }

    pub fn set(&self, is_on: bool) -> Result<()> {
        self.0.create()?;
        if is_on { files::write_private(&self.switch(), "") } else { files::remove(&self.switch()) }
    }

    pub fn clear(&self) -> Result<()> {
        let _guard = self.0.lock_for("telemetry")?;
        files::remove(&self.file())
    }

    pub fn status(&self, env: &Env) -> Result<Value> {
        let Choice { enabled, source } = self.choice(env);
        let text = self.text()?;
        Ok(json!({
            "status": "success", "enabled": enabled, "source": source, "file": self.file(),
            "event_count": text.lines().count(), "bytes": text.len(), "max_bytes": BYTE_LIMIT,
        }))
    }

    pub fn file(&self) -> PathBuf {
        self.0.path().join("telemetry.jsonl")
    }

    fn choice(&self, env: &Env) -> Choice {
        match env.get("SUMMON_TELEMETRY") {
            Some(_) => Choice { enabled: env.is_on("SUMMON_TELEMETRY"), source: "environment" },
            None if self.switch().exists() => Choice { enabled: true, source: "saved" },
            None => Choice { enabled: false, source: "default" },
        }
    }

    fn switch(&self) -> PathBuf {
        self.0.path().join("telemetry.on")
    }

    fn text(&self) -> Result<String> {
        if self.file().exists() { files::read_text(&self.file(), 8 * BYTE_LIMIT) } else { Ok(String::new()) }
    }

    /// Adds a line. When the file is full, its older half is dropped first.
    fn append(&self, line: &str) -> Result<()> {
        let _guard = self.0.lock_for("telemetry")?;
        let file = self.file();
        if file.metadata().is_ok_and(|meta| meta.len() as usize + line.len() > BYTE_LIMIT) {
            let text = self.text()?;
            let newer = &text[text.ceil_char_boundary(text.len().saturating_sub(BYTE_LIMIT / 2))..];
            files::write_private(&file, newer.split_once('\n').unwrap_or_default().1)?;
        }
        let appended = fs::File::options()
            .create(true)
            .append(true)
            .open(&file)
            .and_then(|mut file| file.write_all(line.as_bytes()));
        appended.map_err(|cause| Error::io("write", &file, &cause))
    }
}

/// Makes an event from an envelope, or from an earlier event. Every string in it comes from a fixed list, except the
/// model's name and the version, which are screened for secrets.
pub fn event(envelope: &Value, env: &Env) -> Value {
    let secrets = Secrets::of(env);
    let backend = backends::ALL.iter().map(|backend| backend.name()).find(|name| envelope["cli"] == *name);
    json!({
        "status": one_of(&envelope["status"], STATUSES),
        "execution_status": one_of(&envelope["execution_status"], EXECUTIONS),
        "attempt_status": one_of(&envelope["attempt_status"], ATTEMPTS),
        "error_kind": ErrorKind::deserialize(&envelope["error_kind"]).ok(),
        "cli": backend,
        "transport": one_of(&envelope["transport"], TRANSPORTS),
        "permission": one_of(&envelope["permission"], "read-only safe-edit yolo unknown"),
        "model": {"requested": secrets.public(&envelope["model"]["requested"])},
        "attempts": envelope["attempts"].as_u64(),
        "exit_code": envelope["exit_code"].as_i64(),
        "elapsed_ms": envelope["elapsed_ms"].as_u64(),
        "report_ok": envelope["report_ok"].as_bool(),
        "summon": {"version": secrets.public(&envelope["summon"]["version"])},
    })
}
