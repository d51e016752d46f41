//! Checks a dispatch without launching it. The client does this too, so a dry run or a refusal needs no server.

use crate::{
    backends::{self, Launch, Plan},
    host::{self, Home, files, platform},
    model::{
        Effort, Env, Error, ErrorKind, Result,
        envelope::{self, Envelope},
        text,
        turn::Receipt,
    },
    roster::Search,
    runtime::{self, Cast, Order, Seat},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::{path::PathBuf, time::Duration};

pub const TEXT_SEAT: &str = "TEXT SEAT: this agent has no tools, and sees nothing but the prompt.";

#[derive(Serialize, Deserialize)]
pub struct Dispatch {
    pub agent: String,
    pub prompt: String,
    pub cwd: PathBuf,
    pub search: Search,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub timeout: Duration,
    pub resume: Option<String>,
    pub allow_text_only: bool,
    /// Set for a background job: where its record and result are written.
    pub job_dir: Option<PathBuf>,
    pub env: Env,
}

pub struct Prepared {
    pub seat: Seat,
    pub receipt: Receipt,
    plan: Plan,
}

/// An error, with whatever was known by then.
pub struct Refusal {
    pub error: Error,
    details: Box<Map<String, Value>>,
}

impl Dispatch {
    pub fn prepare(&self, home: &Home) -> Result<Prepared, Refusal> {
        let mut details = Map::new();
        self.try_prepare(home, &mut details).map_err(|error| Refusal { error, details: details.into() })
    }

    fn try_prepare(&self, home: &Home, details: &mut Map<String, Value>) -> Result<Prepared> {
        details.insert("agent".into(), json!(self.agent));
        if self.prompt.trim().is_empty() {
            return Err(Error::invalid("The prompt is empty."));
        }
        let cwd = files::existing_folder(&self.cwd, "working folder")?;
        details.insert("cwd".into(), json!(cwd));
        let cast = Cast::find(&runtime::roster(&self.search, &cwd, &self.env, home)?, &self.agent, &self.env)?;
        let (tier, backend) = (cast.definition.tier(), cast.backend);
        details.insert("cli".into(), json!(backend.name()));
        details.insert("permission".into(), json!(tier));
        details.insert("agent_def".into(), json!(cast.agent.origin));

        let order = Order {
            cwd,
            env: self.env.clone(),
            tier,
            terms: crate::model::terms::Terms {
                model: self.model.clone(),
                effort: self.effort,
                timeout: self.timeout,
                text_seat: if self.allow_text_only {
                    crate::model::terms::TextSeat::Allowed
                } else {
                    Default::default()
                },
                ..Default::default()
            },
            watched: false,
            steerable: self.job_dir.is_some(),
            setting: None,
        };
        let seat = cast.seat(order, home).inspect_err(|error| {
            let installed = backends::clis().filter(|cli| platform::find_program(cli.program, &self.env).is_some());
            let usable: Vec<_> = installed.map(|cli| cli.program).collect();
            if let (ErrorKind::MissingExecutable, Some(cli)) = (error.kind, backend.cli()) {
                let setup = json!({"backend": cli.program, "install": cli.install, "auth": cli.login, "usable_backends": usable});
                details.insert("setup".into(), setup);
            } else if error.kind == ErrorKind::TextSeatNoTools {
                details.insert("blocked_reason".into(), json!(error.kind));
                let mut seat = envelope::text_seat(false);
                (seat["suggested_reroutes"], seat["hint"]) = (json!(usable), json!(error.hints.first()));
                details.insert("text_seat".into(), seat);
            }
        })?;
        let (receipt, plan) = seat.plan(&self.prompt, self.resume.as_deref(), &[])?;
        Ok(Prepared { seat, receipt, plan })
    }
}

impl Refusal {
    pub fn into_envelope(self) -> Envelope {
        let mut envelope = Envelope::refusal(self.error);
        envelope.details.extend(*self.details);
        envelope
    }
}

impl Prepared {
    /// What would be run. Variables are given by name only.
    pub fn dry_run(&self) -> Value {
        let Self { seat, receipt, plan } = self;
        let (command, args, env) = match &plan.launch {
            Launch::Process { args, env } => {
                let names = env.iter().map(|(name, _)| *name).chain(["PWD", host::TURN_VARIABLE]);
                (json!(seat.program()), args.iter().map(|arg| text::head(arg, 200)).collect(), names.collect())
            }
            Launch::Http { url, .. } => (json!(format!("POST {url}")), Vec::new(), Vec::new()),
        };
        let warnings = receipt.warnings.iter().map(String::as_str).chain(receipt.text_only.then_some(TEXT_SEAT));
        json!({
            "dry_run": true,
            "agent": receipt.agent,
            "cli": receipt.backend,
            "cwd": receipt.cwd,
            "agents_dir": receipt.agent_def.agents_dir,
            "model_requested": receipt.model,
            "model_effective": receipt.model,
            "effort": receipt.effort,
            "billing_predicted": receipt.billing,
            "permission": receipt.tier,
            "permission_flags": receipt.permission_flags,
            "extra_args": seat.cast().definition.args,
            "timeout_ms": receipt.timeout_ms,
            "resume": receipt.resumes,
            "system_context_chars": seat.instructions().chars().count(),
            "agent_def": receipt.agent_def,
            "command": command,
            "args": args,
            "env_overrides": env,
            "warnings": warnings.collect::<Vec<_>>(),
        })
    }
}
