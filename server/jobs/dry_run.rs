//! Describes what a dispatch would run, for `--dry-run`.

use super::{ResolvedJob, commands::CommandPlan, envelope, worktrees};
use crate::{
    backends::Launch,
    host,
    model::{Result, text},
    runtime::ReadDecisions,
};
use serde_json::{Value, json};

impl ResolvedJob {
    /// The same job, with the decisions that its turn would be given if it started now.
    pub fn with_stored_decisions(mut self, read: ReadDecisions) -> Self {
        self.warnings.extend(self.agent.peek_at_decisions(read));
        self
    }

    /// The JSON that `--dry-run` prints. It names environment variables, but never gives their values.
    pub fn dry_run(&self) -> Result<Value> {
        let Self { agent: resolved, receipt, .. } = self;
        let spec = &self.dispatch.spec;
        let (command, args, env) = match resolved.plan(&self.full_prompt, spec.resume.as_deref(), &[])?.1.launch {
            Launch::Process { args, env, .. } => {
                let names =
                    env.iter().map(|(name, _)| name.to_string()).chain(["PWD", host::TURN_VARIABLE].map(String::from));
                (json!(resolved.program()), args.iter().map(|arg| text::head(arg, 200)).collect(), names.collect())
            }
            Launch::Http { url, .. } => (json!(format!("POST {url}")), Vec::new(), Vec::new()),
            Launch::Remote => (Value::Null, Vec::new(), Vec::new()),
        };
        let gate = self
            .gate
            .as_ref()
            .map(|gate| json!({"agent": gate.agent.agent().file.name, "cli": gate.agent.agent().backend.name()}));
        Ok(json!({
            "dry_run": true,
            "agent": receipt.agent,
            "cli": receipt.backend,
            "remote": resolved.agent().remote,
            "transport": receipt.transport,
            "cwd": receipt.cwd,
            "agents_dir": receipt.agent_def.agents_dir,
            "model_requested": receipt.model,
            "model_effective": receipt.model,
            "exact_required": receipt.exact.is_some(),
            "effort": receipt.effort,
            "profile": receipt.profile,
            "billing_predicted": receipt.billing,
            "permission": receipt.tier,
            "permission_flags": receipt.permission_flags,
            "read_allowlist": envelope::read_allowlist(&receipt.read_roots),
            "extra_args": resolved.agent().definition.args,
            "timeout_ms": receipt.timeout_ms,
            "max_runtime_ms": receipt.max_runtime_ms,
            "resume": receipt.resumes,
            "worktree": spec.worktree.as_ref().map(|wanted| worktrees::preview(wanted, self)),
            "commands": self.commands.as_ref().map(CommandPlan::preview),
            "gate": gate,
            "fleet": self.origin.source.lane(),
            "role": receipt.agent_def.role,
            "context_compilation": spec.context,
            "retries": spec.second_turns.retries,
            "json_schema": spec.schema.is_some(),
            "artifacts": spec.artifacts,
            "out": spec.out,
            "system_context_chars": resolved.instructions().chars().count(),
            "agent_def": receipt.agent_def,
            "command": command,
            "args": args,
            "env_overrides": env,
            "warnings": receipt.warnings.iter().chain(&self.warnings).collect::<Vec<_>>(),
        }))
    }
}
