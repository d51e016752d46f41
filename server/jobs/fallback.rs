//! The two other routes that a failed job may take, each only with its own consent.

use super::model::Spec;
use crate::{
    host::files,
    model::{Env, ErrorKind, turn::Turn, turn_options::Transport},
    runtime::{Agent, TurnSetup},
};

pub struct Route {
    pub agent: Agent,
    pub setup: TurnSetup,
    pub from: &'static str,
    pub to: &'static str,
}

/// Another way to do what `failed` could not, if the caller has agreed to one.
pub fn route(spec: &Spec, agent: &Agent, setup: &TurnSetup, failed: &Turn) -> Option<Route> {
    let (kind, env, mut agent, mut setup) = (failed.failure()?.kind, &setup.env, agent.clone(), setup.clone());
    if is_coding_plan(&agent) && (spec.second_turns.pay_as_you_go || consents_to_pay(env)) {
        let outside_plan =
            matches!(kind, ErrorKind::RateLimited | ErrorKind::ProviderForbidden | ErrorKind::ModelNotFound);
        let url = &mut agent.endpoint.as_mut().filter(|_| outside_plan)?.base_url;
        url.set_path(&url.path().replace("/api/coding", "/api"));
        // The first turn passed the trust check, and this is the same host and key.
        agent.file.from_project = false;
        return Some(Route { agent, setup, from: "coding_plan", to: "payg" });
    }
    let allowed = (spec.second_turns.kimi_over_acp || env.is_on("SUMMON_KIMI_ACP_FALLBACK"))
        && !setup.options.no_acp_fallback
        && env.get("SUMMON_ACP_FALLBACK") != Some("0");
    let might_help = matches!(kind, ErrorKind::Timeout | ErrorKind::BackendFailed | ErrorKind::ProviderError);
    setup.options.transport = Some(Transport::Acp);
    (is_kimi(&agent) && allowed && might_help && failed.receipt.transport == Transport::Subprocess).then_some(Route {
        agent,
        setup,
        from: "subprocess",
        to: "acp",
    })
}

/// A warning for each consent that has nothing to allow with this agent.
pub fn idle_consents(spec: &Spec, agent: &Agent) -> Vec<String> {
    let idle = [
        (spec.second_turns.pay_as_you_go && !is_coding_plan(agent), "--allow-payg applies only to byteplus-coding."),
        (spec.second_turns.kimi_over_acp && !is_kimi(agent), "--allow-kimi-acp-fallback applies only to kimi."),
    ];
    idle.into_iter().filter(|(is_idle, _)| *is_idle).map(|(_, warning)| warning.to_owned()).collect()
}

fn is_kimi(agent: &Agent) -> bool {
    agent.backend.name() == "kimi"
}

fn is_coding_plan(agent: &Agent) -> bool {
    agent.endpoint.is_some()
        && agent.definition.provider.as_ref().is_some_and(|name| name.eq_ignore_ascii_case("byteplus-coding"))
}

fn consents_to_pay(env: &Env) -> bool {
    let saved = || {
        let preferences = files::read_text(&env.path("HOME")?.join(".agents/summon.json"), 1 << 20).ok()?;
        serde_json::from_str::<serde_json::Value>(&preferences).ok()?["allow_byteplus_payg"].as_bool()
    };
    env.is_on("SUMMON_ALLOW_BYTEPLUS_PAYG") || saved() == Some(true)
}
