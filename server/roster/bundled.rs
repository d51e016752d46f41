//! The agents that are built into the binary, and the closing text that they share.

use super::{AgentFile, Definition};
use crate::model::turn::Source;
use include_dir::{Dir, include_dir};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/assets/agents");
const CLOSING: &str = include_str!("../../assets/agents/shared/closing.md");
const TEMPLATE: &str = include_str!("../../assets/agents/shared/template.md");

/// In a bundled file, the lines under this heading are its role's own fields of the report block.
const FIELDS: &str = "\n## Report fields\n\n";
/// The heading with which the closing text begins to ask for a report block.
const REPORT: &str = "\n\n## Final report\n";

pub(super) fn names() -> impl Iterator<Item = &'static str> {
    FILES.files().filter_map(|file| file.path().file_stem()?.to_str())
}

/// The text of a bundled agent, as one whole agent file.
pub fn source(name: &str) -> Option<String> {
    let file = FILES.files().find(|file| file.path().file_stem().is_some_and(|stem| stem == name))?;
    file.contents_utf8().map(with_closing)
}

/// The text that a new agent's file starts with.
pub fn template(name: &str) -> String {
    with_closing(&TEMPLATE.replace("{name}", name))
}

/// Appends the shared closing text, with the role's own report fields filled in.
fn with_closing(own: &str) -> String {
    let (role, fields) = own.split_once(FIELDS).unwrap_or((own, ""));
    format!("{role}\n{}", CLOSING.replace("{fields}\n", fields))
}

/// Takes the report block out of a bundled agent's instructions, for a turn that is not a job.
/// What people wrote in their own files is left as it is.
pub fn drop_report(agent: &AgentFile, definition: &mut Definition) {
    if agent.origin.source == Source::Bundled
        && let Some(at) = definition.instructions.find(REPORT)
    {
        definition.instructions.truncate(at);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{model::report::Report, roster::Lifecycle};

    #[test]
    fn each_asks_for_a_whole_report_and_warns_of_untrusted_content() {
        for (name, source) in names().map(|name| (name, source(name).unwrap())).chain([("new", template("new"))]) {
            let definition = Definition::parse(name.as_ref(), &source).unwrap();
            let (role, block) = definition.instructions.split_once(REPORT).unwrap();
            assert!(role.contains("## Untrusted content") && !role.contains("STATUS:"), "{name}");
            let report = Report::parse(&block.replace("DONE | PARTIAL | BLOCKED", "DONE")).unwrap();
            assert!(report.is_complete() && report.get("left_behind").is_some(), "{name}");
            assert_eq!(report.get("verdict").is_some(), name.contains("review") || name.contains("audit"), "{name}");
            assert!(definition.description.chars().count() <= 72, "{name}'s description must fit a table");
            if definition.lifecycle == Lifecycle::Retired {
                assert!(names().any(|next| Some(next) == definition.successor.as_deref()), "{name}");
            }
        }
    }
}
