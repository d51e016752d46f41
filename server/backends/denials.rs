//! Tells a tool use that was denied from one that merely failed, and says how to allow it.

use super::Backend;
use crate::model::{
    Tier, text,
    turn::{Step, StepKind},
};

/// What the CLIs put at the start of a tool's result when a rule or a person refused it.
const REFUSALS: [&str; 13] = [
    // claude
    "is disabled for this session",
    "requires approval",
    "has been denied",
    "denied by your permission settings",
    // gemini
    "path not in workspace",
    "denied by policy",
    // opencode
    "specified a rule which prevents",
    "rejected permission",
    // kimi
    "disabled by the active tool policy",
    "rejected the approval",
    "was denied by",
    // Convene, where it writes a file for an ACP agent
    "does not allow writing there",
    // Convene, for a path that the project's settings deny
    "the project denies",
];

/// What they say of a tool that the tier has taken away. They say the same of a name that the model made up.
const ABSENCES: [&str; 3] = ["no such tool available", "\" not found", "unavailable tool"];

/// How many distinct denials a warning names.
const NAMED: usize = 4;

/// Judges the result of a tool use that failed. Only its first line counts, since the rest may be a program's output.
pub fn is_denial(kind: StepKind, result: &str) -> bool {
    let opening = text::head(result.trim_start().lines().next().unwrap_or_default(), 300).to_lowercase();
    let says = |clues: &[&str]| clues.iter().any(|clue| opening.contains(clue));
    says(&REFUSALS) || (kind != StepKind::Other && opening.contains("tool") && says(&ABSENCES))
}

/// What a person must know of a turn that was denied something: its answer may claim what it never did.
pub fn warning(steps: &[Step], tier: Tier, backend: &dyn Backend, may_ask: bool) -> Option<String> {
    let denied: Vec<&Step> = steps.iter().filter(|step| step.denied).collect();
    if denied.is_empty() {
        return None;
    }
    let mut distinct: Vec<(String, usize)> = Vec::new();
    for step in &denied {
        let what = describe(step);
        match distinct.iter_mut().find(|(earlier, _)| *earlier == what) {
            Some((_, times)) => *times += 1,
            None => distinct.push((what, 1)),
        }
    }
    let name =
        |(what, times): &(String, usize)| if *times > 1 { format!("{what} ({times} times)") } else { what.clone() };
    let mut names: Vec<String> = distinct.iter().take(NAMED).map(name).collect();
    if distinct.len() > NAMED {
        names.push(format!("{} more", distinct.len() - NAMED));
    }
    let remedy = remedy(&denied, tier, backend, may_ask);
    Some(format!("The agent was not allowed to {}, whatever its answer says. {remedy}", names.join(", or ")))
}

fn describe(step: &Step) -> String {
    let verb = match step.kind {
        StepKind::Read => "read",
        StepKind::Search => "search",
        StepKind::Edit => "edit",
        StepKind::Run => "run",
        StepKind::Other => "use",
    };
    format!("{verb} `{}`", text::head(&step.subject.replace(['\n', '`'], " "), 80))
}

fn remedy(denied: &[&Step], tier: Tier, backend: &dyn Backend, may_ask: bool) -> String {
    const OWN_RULES: &str = "A deny rule in your own or the project's settings holds at every tier.";
    if may_ask {
        return format!("To allow it, approve the request next time. {OWN_RULES}");
    }
    if tier == Tier::Yolo {
        return OWN_RULES.to_owned();
    }
    let has = |kind| denied.iter().any(|step| step.kind == kind);
    let only_looked = !has(StepKind::Edit) && !has(StepKind::Run) && !has(StepKind::Other);
    let mut ways = Vec::new();
    if only_looked && tier == Tier::ReadOnly && backend.takes_read_roots() {
        ways.push("name its folder in `read-roots` or `--read-root`");
    }
    if has(StepKind::Edit) && tier == Tier::ReadOnly {
        ways.push("use `safe-edit`");
    }
    if backend.takes_approvals() {
        ways.push("dispatch with `--ask-approval`");
    }
    ways.push("use an agent with `permission: yolo`, best with `--worktree`");
    let remedy = format!("To allow more than {tier} does, {}.", ways.join(", or "));
    if only_looked { format!("{remedy} {OWN_RULES}") } else { remedy }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        backends::{claude::Claude, gemini::Gemini},
        model::turn::StepState,
    };

    #[test]
    fn a_programs_own_failure_is_no_denial() {
        assert!(is_denial(StepKind::Run, "Tool \"Bash\" not found"));
        assert!(!is_denial(StepKind::Other, "Tool \"Invented\" not found"));
        assert!(!is_denial(StepKind::Run, "Exit code 1\nThis pull request requires approval"));
        assert!(!is_denial(StepKind::Read, "File \"a.txt\" not found"));
    }

    #[test]
    fn the_warning_counts_repeats_and_offers_only_what_the_backend_has() {
        let step = |denied| Step {
            id: String::new(),
            kind: StepKind::Run,
            subject: "npm test".into(),
            state: StepState::Failed,
            denied,
        };
        assert_eq!(warning(&[step(false)], Tier::SafeEdit, &Claude, false), None);
        let steps = [step(true), step(false), step(true)];
        let of_claude = warning(&steps, Tier::SafeEdit, &Claude, false).unwrap();
        assert!(of_claude.contains("run `npm test` (2 times)") && of_claude.contains("--ask-approval"), "{of_claude}");
        assert!(!warning(&steps, Tier::SafeEdit, &Gemini, false).unwrap().contains("--ask-approval"));
    }
}
