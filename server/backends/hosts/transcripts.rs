//! Finds the transcripts that the CLIs keep as JSON Lines, and reads the conversation out of each line.

use crate::model::Env;
use serde_json::Value;
use std::path::{Path, PathBuf};

/// The folders of transcripts, each with the name of the backend that writes there.
pub fn folders(env: &Env) -> Vec<(&'static str, PathBuf)> {
    let below = [("claude", "projects"), ("codex", "sessions"), ("gemini", "tmp"), ("kimi", "sessions")];
    let folder = |(name, below): (&'static str, &str)| {
        let own = crate::backends::clis().find(|cli| cli.program == name)?.config_dir(env)?;
        let own = if name == "gemini" && !own.ends_with(".gemini") { own.join(".gemini") } else { own };
        Some((name, own.join(below)))
    };
    below.into_iter().filter_map(folder).collect()
}

/// The session that a file is the transcript of, as far as its path tells.
pub fn session_of(backend: &str, file: &Path) -> String {
    let name = |path: &Path| path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let above = |levels: usize| file.ancestors().nth(levels).map(name).unwrap_or_default();
    match backend {
        "codex" => crate::model::text::tail(&name(file), 36).to_owned(),
        "kimi" if above(1) == "main" => above(3),
        "kimi" => format!("{}:native:{}", above(3), above(1)),
        "claude" if above(1) == "subagents" => format!("{}:native:{}", above(2), name(file)),
        _ => name(file),
    }
}

/// The conversation in one line of a transcript.
#[derive(Default)]
pub struct TranscriptLine {
    pub text: String,
    pub at_ms: Option<i64>,
    pub cwd: Option<String>,
}

/// Reads what the person and the model wrote, without tool output or the CLI's own bookkeeping.
pub fn read(line: &[u8]) -> TranscriptLine {
    let Ok(line) = serde_json::from_slice::<Value>(line) else { return TranscriptLine::default() };
    let is_spoken = |message: &&Value| {
        [&message["role"], &message["type"]]
            .iter()
            .any(|who| ["user", "assistant", "gemini"].iter().any(|known| *who == known))
    };
    let message = [&line["message"], &line["payload"], &line].into_iter().find(is_spoken);
    let mut parts: Vec<&Value> = match message.map(|message| &message["content"]) {
        Some(Value::Array(parts)) => parts.iter().map(|part| &part["text"]).collect(),
        other => Vec::from_iter(other),
    };
    // kimi records an answer piece by piece.
    parts.push(&line["event"]["part"]["text"]);
    let at = line["timestamp"].as_str().and_then(|at| at.parse::<jiff::Timestamp>().ok());
    TranscriptLine {
        text: parts.into_iter().filter_map(Value::as_str).collect::<Vec<_>>().join("\n"),
        at_ms: at.map(|at| at.as_millisecond()).or(line["time"].as_i64()),
        cwd: line["cwd"].as_str().or(line["payload"]["cwd"].as_str()).map(String::from),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    crate::model::mangle::survives!(
        [
            r#"{"type":"user","cwd":"/a","timestamp":"2026-01-01T00:00:00Z","message":{"role":"user","content":[{"type":"text","text":"a"}]}}"#
        ],
        |text| drop(read(text.as_bytes()))
    );
}
