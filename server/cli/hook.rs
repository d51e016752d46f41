//! `convene hook`. Whatever goes wrong, it leaves its host undisturbed and the mail unread.

use super::client::Client;
use crate::{
    backends::hosts::{self, Hook},
    bridge::Origin,
    host::{self, Home, files, platform},
    http::api::bridge::{ConfirmMail, HookReply, RunHook, WaitToWake},
    model::{ErrorKind, mcp_host::Host},
};
use serde_json::Value;
use std::{
    io::{self, Write},
    process::ExitCode,
    time::Duration,
};

const PATIENCE: Duration = Duration::from_millis(1500);
/// How many seconds a waiter gives its session's front to attach.
const LINK_ATTEMPTS: u32 = 30;

/// Give a CLI's model its mail; run by the hooks that `convene install` sets up
///
/// It reads the hook's JSON on stdin and prints the reply. For the event `Wait`, it waits until there is mail worth
/// waking for, says so on stderr and exits with 2.
#[derive(clap::Args)]
pub struct HookCommand {
    /// The kind of CLI
    #[arg(value_parser = super::install::host)]
    host: Host,
    /// The event, by the CLI's name for it
    event: String,
}

impl HookCommand {
    pub async fn run(self, home: &Home) -> ExitCode {
        let input = files::read_input("-".as_ref(), 64 << 20).ok().and_then(|text| serde_json::from_str(&text).ok());
        let fields = input.as_ref().unwrap_or(&Value::Null);
        if self.event == "PreToolUse" {
            let _ = writeln!(io::stdout(), "{}", hosts::mark_subagent_call(fields));
            return ExitCode::SUCCESS;
        }
        let env = host::own_env();
        let hook = Hook::read(self.host, &self.event, fields);
        let origin = Origin {
            agent: self.host,
            session: hook.session.clone(),
            is_headless: hosts::is_headless(self.host, &env),
        };
        let is_for_us = input.is_some() && !hook.is_nested && env.get(host::TURN_VARIABLE).is_none();
        if self.event == "Wait" {
            let nudge = if is_for_us && !origin.is_headless { wait(home, &origin).await } else { None };
            return nudge
                .and_then(|nudge| writeln!(io::stderr(), "{nudge}").ok())
                .map_or(ExitCode::SUCCESS, |()| 2.into());
        }
        let ask = async {
            let (client, _) = Client::connect(home).await.ok().flatten().filter(|_| is_for_us)?;
            Some((client.call(&RunHook { origin, hook }).await.ok()?, client))
        };
        let answer = tokio::time::timeout(PATIENCE, ask).await.ok().flatten();
        let written = writeln!(io::stdout(), "{}", answer.as_ref().map_or("{}", |(answer, _)| &answer.reply.text));
        if let Some((HookReply { front, reply }, client)) = answer
            && written.is_ok()
            && !reply.offered.is_empty()
        {
            let _ = tokio::time::timeout(PATIENCE, client.call(&ConfirmMail { front, offered: reply.offered })).await;
        }
        ExitCode::SUCCESS
    }
}

/// It outlasts a server, but not its host.
async fn wait(home: &Home, origin: &Origin) -> Option<String> {
    let lineage = || platform::ancestors(std::process::id().cast_signed()).into_iter().take(3).collect::<Vec<_>>();
    let began_under = lineage();
    let request = WaitToWake { origin: origin.clone() };
    let mut unlinked = 0;
    while unlinked < LINK_ATTEMPTS && lineage() == began_under {
        if let Ok(Some((client, _))) = Client::connect(home).await {
            match client.call(&request).await {
                Ok(nudge) => return nudge,
                Err(error) if matches!(error.kind, ErrorKind::Interrupted | ErrorKind::ServerUnavailable) => {
                    unlinked = 0
                }
                Err(_) => unlinked += 1,
            }
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    None
}
