//! The flags of `convene dispatch`, and the request that they make.

use super::{evidence::Evidence, lane::Lane, worktree_flags::WorktreeFlags};
use crate::{
    backends::PROMPT_LIMIT,
    cli::{Folder, RoleLookup, credit::Credit, text_input},
    host::{Home, files, platform},
    jobs::{
        self,
        model::{Gate, SecondTurns},
        schema,
    },
    model::{
        Error, Result, Tier, duration,
        remote::Remote,
        turn_options::{Isolation, TextSeat, TurnOptions},
    },
};
use clap::Args;
use std::{path::PathBuf, time::Duration};

/// Without --max-runtime, an adaptive turn may run for this many times its timeout.
const ADAPTIVE_FACTOR: u32 = 4;

const EXAMPLES: &str = "Examples:
  convene dispatch --agent reviewer --prompt \"Is src/orders safe to retry?\"
  convene dispatch --agent codex --prompt \"Add a retry\" --worktree --check
  convene dispatch --agent claude --prompt-file task.md --background";

/// Run one agent on one prompt, and print the result
///
/// Prints one JSON envelope, or just the answer on a terminal. Exits 0 on success, 127 if the agent's CLI is not
/// installed, and 1 otherwise. Ctrl-C cancels the turn. Only --agent and a prompt are needed. A CLI under its own name
/// may edit your files, unless you add --worktree or --max-permission read-only.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Dispatch {
    /// The agent to run, from `convene list`
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// What to ask
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Read the prompt from a file, or from stdin with `-`, which may follow --prompt
    #[arg(long, value_name = "FILE")]
    prompt_file: Option<PathBuf>,
    /// Show what would be run, and run nothing
    #[arg(long)]
    pub(super) dry_run: bool,
    /// Return a handle at once, and leave the job running; see `convene jobs`
    #[arg(long)]
    pub(super) background: bool,
    #[command(flatten)]
    pub(super) folder: Folder,
    #[command(flatten)]
    worktree: WorktreeFlags,
    #[command(flatten)]
    model: Model,
    #[command(flatten)]
    authority: Authority,
    #[command(flatten)]
    time: Time,
    #[command(flatten)]
    session: Session,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    spend: Spend,
    #[command(flatten)]
    results: Results,
    #[command(flatten)]
    pub(super) evidence: Evidence,
    #[command(flatten)]
    pub(super) lane: Lane,
}

#[derive(Args)]
#[command(next_help_heading = "Model")]
struct Model {
    /// Use this backend instead of the agent's own
    #[arg(long, value_name = "BACKEND")]
    cli: Option<String>,
    /// Use this model instead of the agent's own
    #[arg(long)]
    model: Option<String>,
    /// Block the answer unless the provider reports that very model
    #[arg(long)]
    require_exact_model: bool,
    /// low, medium, high, xhigh, max, or none to leave it to the vendor [default: high]
    #[arg(long)]
    effort: Option<String>,
    /// Use a login from ~/.agents/summon-profiles.json
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// subprocess, or acp for the Agent Client Protocol
    #[arg(long)]
    transport: Option<String>,
    /// Use ACP only where it is asked for, or where nothing else holds the tier
    #[arg(long)]
    no_acp_fallback: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Permissions")]
struct Authority {
    /// Run at no more than read-only or safe-edit, and without the agent's `args`
    #[arg(long, value_name = "TIER")]
    max_permission: Option<String>,
    /// Ask you about what its tier does not allow, instead of refusing it; prints a link to each request
    #[arg(long)]
    ask_approval: bool,
    /// Another folder that a read-only agent may read; repeatable
    #[arg(long, value_name = "DIR")]
    read_root: Vec<PathBuf>,
    /// Run only if this agent, read-only, approves the request
    #[arg(long, value_name = "AGENT")]
    gate_with: Option<String>,
    /// How long the gate may take [default: --timeout]
    #[arg(long, value_name = "DURATION")]
    gate_timeout: Option<String>,
    /// Accept an agent that has no tools and cannot see your files
    #[arg(long)]
    allow_text_only: bool,
    /// Refuse such an agent, whatever else allows it
    #[arg(long)]
    require_tools: bool,
    /// State that the folder or machine is disposable, as opencode and zcode need at yolo
    #[arg(long)]
    isolated_lane: bool,
    /// Let their tools see provider keys at yolo
    #[arg(long)]
    allow_tool_credentials: bool,
    /// After a success, leave running what the agent started
    #[arg(long)]
    keep_processes: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Time")]
struct Time {
    /// How long each turn may run, from its launch, as in 90s or 1h [default: 10m]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true)]
    timeout: Option<String>,
    /// Allow that time again whenever the agent has made progress in it
    #[arg(long)]
    adaptive_timeout: bool,
    /// The most that an adaptive turn may run; implies --adaptive-timeout [default: 4 times --timeout]
    #[arg(long, value_name = "DURATION")]
    max_runtime: Option<String>,
    /// Keep the deadline fixed, as it is by default
    #[arg(long)]
    hard_timeout: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Continuing a session")]
struct Session {
    /// Continue the session that an earlier envelope gave as `resume.session_id`
    #[arg(long, value_name = "SESSION")]
    resume: Option<String>,
    /// With `--resume latest` on agy: the earlier envelope's `resume.profile`
    #[arg(long, value_name = "PROFILE")]
    resume_profile: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Where the agent is")]
struct Place {
    /// Run it on this paired machine; --cwd is then a folder there, by default the same path as here
    #[arg(long, value_name = "NAME[:DIR]")]
    host: Option<String>,
    #[command(flatten)]
    lookup: RoleLookup,
}

#[derive(Args)]
#[command(next_help_heading = "Further turns and spend")]
struct Spend {
    /// Try up to N more times after an error or a partial result
    #[arg(long, value_name = "N", default_value_t = 0)]
    retries: u8,
    /// Try once more after a rate limit or a broken connection
    #[arg(long)]
    transient_retries: bool,
    /// Do not pay for a turn that asks for a missing report block
    #[arg(long)]
    no_contract_repair: bool,
    /// Try once more over ACP when kimi times out or breaks off
    #[arg(long)]
    allow_kimi_acp_fallback: bool,
    /// Try once more at pay-as-you-go prices when the BytePlus coding plan refuses
    #[arg(long)]
    allow_payg: bool,
    #[command(flatten)]
    credit: Credit,
}

#[derive(Args)]
#[command(next_help_heading = "Results")]
struct Results {
    /// Ask for JSON that fits this schema, with one corrective turn if it does not
    #[arg(long, value_name = "FILE")]
    json_schema: Option<PathBuf>,
    /// Write the envelope here, and run nothing if it already holds a success for this request
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Run again even though that file says the answer was empty
    #[arg(long)]
    retry_nonretryable: bool,
    /// Record an input file's digest, and check it afterwards; repeatable
    #[arg(long, value_name = "FILE")]
    artifact: Vec<PathBuf>,
    /// Where a background job's record and result are written [default: $SUMMON_JOBS_DIR, or Convene's own folder]
    #[arg(long, value_name = "DIR")]
    job_dir: Option<PathBuf>,
    /// Write each turn's command, prompt and raw output to a file here
    #[arg(long, value_name = "DIR")]
    debug_dir: Option<PathBuf>,
    /// Leave runs of encoded data this long out of `output_tail` [default: 512]
    #[arg(long, value_name = "N")]
    max_tool_output_bytes: Option<usize>,
}

impl Dispatch {
    pub(super) fn request(&self, home: &Home) -> Result<jobs::Dispatch> {
        self.check_combinations()?;
        let Self { authority, spend, results, .. } = self;
        let agent = self
            .agent
            .clone()
            .or(self.lane.is_wanted().then(String::new))
            .ok_or(Error::invalid("--agent is missing.").hint("`convene list` shows the agents."))?;
        let prompt = text_input::read("prompt", self.prompt.as_deref(), self.prompt_file.as_deref(), PROMPT_LIMIT)?
            .ok_or(Error::invalid("Give exactly one of --prompt and --prompt-file."))?;
        let remote =
            self.place.host.as_ref().map(|host| host.parse::<Remote>()?.at(self.folder.cwd.clone())).transpose()?;
        let cwd = if remote.is_some() { Folder::default().resolve() } else { self.folder.resolve() };
        let mut request = jobs::Dispatch::new(agent, prompt, cwd?, spend.credit.env());
        let spec = &mut request.spec;
        self.place.lookup.resolve()?.apply(spec);
        spec.cli = self.model.cli.clone();
        spec.options = self.options()?;
        spec.resume = self.session.resume_profile.clone().or(self.session.resume.clone());
        let timeout = authority.gate_timeout.as_deref().map_or(Ok(spec.options.timeout), duration::parse)?;
        spec.gate = authority.gate_with.clone().map(|agent| Gate { agent, timeout });
        self.worktree.apply(spec)?;
        if let Some(remote) = remote {
            spec.place_on(remote);
        }
        spec.second_turns = SecondTurns {
            retries: spend.retries,
            transient_retry: spend.transient_retries,
            no_repair: spend.no_contract_repair,
            kimi_over_acp: spend.allow_kimi_acp_fallback,
            pay_as_you_go: spend.allow_payg,
        };
        spec.retry_nonretryable = results.retry_nonretryable;
        spec.schema = results.json_schema.as_deref().map(schema::load).transpose()?;
        spec.artifacts.clone_from(&results.artifact);
        spec.redirections = platform::redirections();
        self.evidence.add_context(&mut request)?;
        let spec = &mut request.spec;
        // A dry run makes no folder.
        if self.dry_run {
            spec.out.clone_from(&results.out);
            return Ok(request);
        }
        spec.out = results.out.as_deref().map(files::writable_file).transpose()?;
        spec.debug_dir =
            results.debug_dir.as_ref().map(|dir| files::writable_folder(dir, "debug folder")).transpose()?;
        if self.background {
            let named = results.job_dir.clone().or(request.env.path("SUMMON_JOBS_DIR"));
            spec.job_dir = Some(named.map_or(Ok(home.jobs()), |dir| files::writable_folder(&dir, "job folder"))?);
        }
        Ok(request)
    }

    fn check_combinations(&self) -> Result<()> {
        let Self { authority, time, results, background, .. } = self;
        let wrong = [
            (
                self.lane.is_wanted() && (*background || results.out.is_some()),
                "--lane cannot go with --background or --out.",
            ),
            (
                self.lane.is_wanted() && self.spend.credit.allow_credit,
                "--lane cannot go with --allow-credit: the lane's approval decides that.",
            ),
            (*background && self.dry_run, "--dry-run cannot go with --background."),
            (
                *background && results.out.is_some(),
                "--out cannot go with --background, whose handle names a result file.",
            ),
            (!background && results.job_dir.is_some(), "--job-dir needs --background."),
            (results.retry_nonretryable && results.out.is_none(), "--retry-nonretryable needs --out."),
            (authority.gate_timeout.is_some() && authority.gate_with.is_none(), "--gate-timeout needs --gate-with."),
            (
                time.hard_timeout && (time.adaptive_timeout || time.max_runtime.is_some()),
                "--hard-timeout cannot go with --adaptive-timeout or --max-runtime.",
            ),
            (
                self.model.no_acp_fallback && self.spend.allow_kimi_acp_fallback,
                "--no-acp-fallback cannot go with --allow-kimi-acp-fallback.",
            ),
            (
                self.session.resume_profile.is_some()
                    && self.session.resume.as_deref() != Some("latest")
                    && self.session.resume != self.session.resume_profile,
                "--resume-profile needs `--resume latest`, and is for agy.",
            ),
        ];
        wrong.into_iter().find(|(is_wrong, _)| *is_wrong).map_or(Ok(()), |(_, why)| Err(Error::invalid(why)))
    }

    fn options(&self) -> Result<TurnOptions> {
        let Self { model, authority, time, .. } = self;
        let timeout = time.timeout.as_deref().map_or(Ok(duration::DEFAULT_TIMEOUT), duration::parse)?;
        let max_permission = authority.max_permission.as_deref().map(str::parse).transpose()?;
        if max_permission == Some(Tier::Yolo) {
            return Err(Error::invalid("--max-permission only lowers a tier; use read-only or safe-edit."));
        }
        Ok(TurnOptions {
            model: model.model.clone(),
            effort: model.effort.as_deref().map(str::parse).transpose()?,
            timeout,
            max_runtime: time.max_runtime(timeout)?,
            max_permission,
            transport: model.transport.as_deref().map(str::parse).transpose()?,
            no_acp_fallback: model.no_acp_fallback,
            read_roots: authority
                .read_root
                .iter()
                .map(|root| std::path::absolute(root).unwrap_or(root.clone()))
                .collect(),
            asks: authority.ask_approval,
            profile: model.profile.clone(),
            require_exact_model: model.require_exact_model,
            text_seat: match (authority.require_tools, authority.allow_text_only) {
                (true, _) => TextSeat::Refused,
                (false, true) => TextSeat::Allowed,
                (false, false) => TextSeat::IfDeclared,
            },
            isolation: Isolation {
                worktree: false,
                lane: authority.isolated_lane,
                tool_credentials: authority.allow_tool_credentials,
            },
            keep_processes: authority.keep_processes,
            max_tool_output_bytes: self
                .results
                .max_tool_output_bytes
                .unwrap_or(TurnOptions::default().max_tool_output_bytes),
            ..TurnOptions::default()
        })
    }
}

impl Time {
    fn max_runtime(&self, timeout: Duration) -> Result<Option<Duration>> {
        match self.max_runtime.as_deref().map(duration::parse).transpose()? {
            Some(limit) if limit < timeout => {
                let timeout = duration::display(timeout.as_millis() as i64);
                Err(Error::invalid(format!("--max-runtime is shorter than the timeout, which is {timeout}."))
                    .hint("Lower --timeout."))
            }
            None if self.adaptive_timeout => Ok(Some((timeout * ADAPTIVE_FACTOR).min(duration::LONGEST))),
            limit => Ok(limit),
        }
    }
}
