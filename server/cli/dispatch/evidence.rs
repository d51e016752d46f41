//! The flags that add a context packet to a dispatch, and usage to its dry run.

use crate::{
    host::{self, Home, files},
    jobs::Dispatch,
    model::{Error, Result, checked::first_fault},
    operator::context_packet::{self, Packet, Profile, Targets},
    runtime::project,
    setup::usage::UsagePaths,
};
use serde_json::Value;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(next_help_heading = "Context packets (an operator control)")]
pub struct Evidence {
    /// Append a summon.context-input/v1 packet from under the working folder or a read root; see `convene context`
    #[arg(long, value_name = "FILE")]
    context_input_file: Option<PathBuf>,
    /// How to compile it [default: safe]
    #[arg(long, value_name = "PROFILE")]
    context_profile: Option<Profile>,
    /// The file that holds an externalized block, as FILE or sha256:DIGEST=FILE; repeatable
    #[arg(long, value_name = "FILE")]
    context_reference: Vec<String>,
    /// With --dry-run, count the observations in this cache of `convene usage`
    #[arg(long, value_name = "FILE")]
    usage_cache: Option<PathBuf>,
    /// The same, for its live store
    #[arg(long, value_name = "FILE")]
    usage_live_store: Option<PathBuf>,
}

impl Evidence {
    pub fn add_context(&self, Dispatch { spec, prompt, .. }: &mut Dispatch) -> Result<()> {
        let has_references = !self.context_reference.is_empty();
        let Some(file) = &self.context_input_file else {
            return first_fault([(
                self.context_profile.is_none() && !has_references,
                "--context-profile and --context-reference need --context-input-file.",
            )]);
        };
        let real = file.canonicalize().map_err(|cause| Error::io("read", file, &cause))?;
        let mut roots =
            spec.options.read_roots.iter().filter_map(|root| root.canonicalize().ok()).chain([spec.cwd.clone()]);
        first_fault([
            (!prompt.trim().is_empty(), "The prompt is empty."),
            (
                roots.any(|root| real.starts_with(root)),
                "A context packet must be under the working folder, or under a --read-root.",
            ),
            (
                !has_references || spec.worktree.is_none(),
                "--context-reference cannot go with --worktree, which may not have that file.",
            ),
        ])?;
        let targets: Targets = self
            .context_reference
            .iter()
            .map(|typed| context_packet::target(typed, &spec.cwd))
            .collect::<Result<_>>()?;
        let named = targets.values().map(PathBuf::as_path).chain([real.as_path()]);
        project::check_readable(named, &spec.cwd, &host::own_env())?;
        let source = files::read_text(&real, context_packet::FILE_LIMIT)?;
        let packet: Packet = files::parse_json(file, &source)?;
        let (text, account) = packet
            .compile(&source, self.context_profile.unwrap_or_default(), &targets)
            .map_err(|error| error.in_file(file))?;
        prompt.push_str(&text);
        spec.context = Some(account);
        spec.needs_files = has_references;
        Ok(())
    }

    pub fn usage(&self, request: &Dispatch, is_dry: bool, home: &Home) -> Result<Option<Value>> {
        let is_wanted = self.usage_cache.is_some() || self.usage_live_store.is_some();
        if !is_wanted {
            return Ok(None);
        }
        if !is_dry {
            return Err(Error::invalid("--usage-cache and --usage-live-store need --dry-run."));
        }
        UsagePaths::of(self.usage_cache.clone(), self.usage_live_store.clone(), &request.env, home).summary().map(Some)
    }
}
