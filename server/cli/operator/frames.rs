//! `convene swarm stdio`: reads a worker's JSON frames from stdin, and writes one frame in reply to each.
//!
//! A frame that is refused does not end the connection.

use crate::{
    host::Home,
    model::{Error, ErrorKind, Result, checked::Id, now_ms},
    operator::swarms::order::{FRAME_LIMIT, Frame, Order, PROTOCOL, Verb},
};
use serde_json::{Value, json};
use std::{
    io::{self, BufRead, Read, Write},
    process::ExitCode,
};

pub async fn serve(home: &Home, swarm: &str, run: &Id) -> Result<ExitCode> {
    // The worker and its instance, once it has registered.
    let mut identity = None;
    while let Some(line) = next_line().map_err(|cause| Error::io("read", "standard input".as_ref(), &cause))? {
        if line.trim_ascii().is_empty() {
            continue;
        }
        let frame = Frame::parse(line.trim_ascii_end(), run, now_ms());
        let verb = frame.as_ref().ok().map(|frame| frame.verb);
        let (kind, payload) = match async { answer(home, swarm, frame?, &mut identity).await }.await {
            Ok(payload) => (if verb == Some(Verb::Hello) { "hello_ack" } else { "ack" }, payload),
            Err(error) => ("error", json!(error)),
        };
        let message_id = serde_json::from_slice::<Value>(&line)
            .ok()
            .and_then(|sent| sent["message_id"].as_str()?.parse::<Id>().ok());
        let reply = json!({"protocol": PROTOCOL, "run_id": run, "message_id": message_id, "type": kind, "sent_at_ms": now_ms(), "payload": payload});
        if writeln!(io::stdout(), "{reply}").is_err() || verb == Some(Verb::Shutdown) {
            break;
        }
    }
    Ok(ExitCode::SUCCESS)
}

async fn answer(home: &Home, swarm: &str, frame: Frame, identity: &mut Option<(Id, Id)>) -> Result<Value> {
    let Frame { verb, message_id, payload, .. } = frame;
    let named = payload.worker_id.clone().zip(payload.worker_instance_id.clone());
    let speaker = match (verb, named, identity.clone()) {
        (Verb::Hello, ..) => {
            let capabilities = payload.capabilities;
            let ceiling = payload.permission_ceiling;
            return Ok(
                json!({"selected_version": PROTOCOL, "coordinator_id": "convene", "capabilities": capabilities, "permission_ceiling": ceiling}),
            );
        }
        (Verb::Shutdown, ..) => return Ok(json!({"status": "shutdown"})),
        (_, Some(named), Some(own)) if named != own => {
            return Err(Error::conflict("A connection is one worker's."));
        }
        (_, named, own) => own.or(named).ok_or(Error::new(ErrorKind::Forbidden, "Send `register_worker` first."))?,
    };
    let (worker, instance) = Some(speaker.clone()).unzip();
    let response =
        super::swarm::send(home, swarm, &Order { verb, message_id, worker, instance, lease_ms: None, payload }).await?;
    *identity = Some(speaker);
    Ok(response)
}

/// Reads a line from stdin. Of a line that is too long for a frame, it keeps just enough to show that.
fn next_line() -> io::Result<Option<Vec<u8>>> {
    let mut stdin = io::stdin().lock();
    let mut line = Vec::new();
    stdin.by_ref().take(FRAME_LIMIT as u64 + 3).read_until(b'\n', &mut line)?;
    if !line.ends_with(b"\n") {
        stdin.skip_until(b'\n')?;
    }
    Ok(Some(line).filter(|line| !line.is_empty()))
}
