//! Plans a turn that is never launched.

use super::disk::RealDisk;
use crate::{
    backends::{Backend, Request},
    model::{Env, Result, Tier, terms::Isolation},
    roster::{Definition, providers::Endpoint},
};
use std::path::Path;

/// Whether the backend would take this agent at `tier`, in no project in particular. Nothing is launched.
pub fn rehearse(
    backend: &dyn Backend,
    definition: &Definition,
    endpoint: Option<&Endpoint>,
    tier: Tier,
    isolation: Isolation,
    env: &Env,
) -> Result<()> {
    let request = Request {
        program: None,
        prompt: "A rehearsal.",
        instructions: "",
        cwd: Path::new("/rehearsal/project"),
        tier,
        tier_is_declared: definition.ceiling == Some(tier),
        isolation,
        transport: definition.transport.filter(|transport| backend.speaks(*transport)),
        may_choose_acp: true,
        watched: false,
        read_roots: &[],
        attachments: None,
        asks: false,
        allow_tools: &[],
        native_subagents: None,
        front: None,
        openrouter_options: definition.openrouter_options.as_ref(),
        model: definition.model.as_deref(),
        effort: None,
        args: &definition.args,
        resume: None,
        history: &[],
        endpoint,
        steerable: false,
        env,
        database: Path::new("/rehearsal/database"),
        scratch: Path::new("/rehearsal/scratch"),
        disk: &RealDisk,
    };
    backend.plan(&request).map(drop)
}
