//! Says in which files each CLI looks for a project's instructions, such as `CLAUDE.md`.

use crate::model::Tier;

/// The files that one CLI reads in each folder, from the top of the checkout down to the working folder.
pub struct InstructionFiles {
    /// The first of these groups that a folder has a file of is read. The last ones are other vendors' files.
    pub main: &'static [&'static [&'static str]],
    /// A folder whose Markdown files are all read.
    pub folder: Option<&'static str>,
    /// A file of the user's own, which is read last.
    pub local: Option<&'static str>,
    /// Whether the CLI reads the files that an `@path` names.
    pub follows_imports: bool,
    /// The files that the CLI reads by itself even as Convene runs it.
    pub loaded_by_cli: &'static [&'static str],
    /// Words in an agent's `args` that ask the CLI to read none.
    pub turned_off_by: &'static [&'static str],
}

const AGENTS: &[&str] = &["AGENTS.md"];
const CLAUDE: &[&str] = &["CLAUDE.md", ".claude/CLAUDE.md"];
const GEMINI: &[&str] = &["GEMINI.md"];
const KIMI: &[&str] = &[".kimi-code/AGENTS.md", "AGENTS.md"];
const CURSOR: &[&str] = &["AGENTS.md", "CLAUDE.md"];
const AGY: &[&str] = &["GEMINI.md", "AGENTS.md"];

const COMMON: InstructionFiles = InstructionFiles {
    main: &[AGENTS, CLAUDE],
    folder: None,
    local: None,
    follows_imports: false,
    loaded_by_cli: &[],
    turned_off_by: &[],
};

impl InstructionFiles {
    pub fn of(backend: &str, tier: Tier) -> Self {
        match backend {
            "claude" => Self {
                main: &[CLAUDE, AGENTS],
                folder: Some(".claude/rules"),
                local: Some("CLAUDE.local.md"),
                follows_imports: true,
                turned_off_by: &["--bare", "--safe-mode"],
                ..COMMON
            },
            "codex" => Self {
                main: &[&["AGENTS.override.md"], AGENTS, CLAUDE],
                turned_off_by: &["project_doc_max_bytes=0"],
                ..COMMON
            },
            "gemini" => Self {
                main: &[GEMINI, AGENTS, CLAUDE],
                follows_imports: true,
                // Below yolo, gemini is told that the folder is untrusted.
                loaded_by_cli: if tier == Tier::Yolo { GEMINI } else { &[] },
                ..COMMON
            },
            "kimi" => Self { main: &[KIMI, CLAUDE], loaded_by_cli: KIMI, ..COMMON },
            "cursor-agent" => Self { main: &[CURSOR], loaded_by_cli: CURSOR, ..COMMON },
            "agy" => Self { main: &[AGY, CLAUDE], loaded_by_cli: AGY, ..COMMON },
            "zcode" => Self { loaded_by_cli: AGENTS, ..COMMON },
            _ => COMMON,
        }
    }

    /// The name by which the CLI's users know its file.
    pub fn usual_name(&self) -> &'static str {
        let mut names = self.main.iter().copied().flatten().copied();
        names.find(|name| !name.contains('/') && !name.contains(".override.")).unwrap_or(AGENTS[0])
    }

    /// Whether an `@path` in this file names another to read. It does in a `CLAUDE.md`, whoever is given that.
    pub fn has_imports(&self, name: &str) -> bool {
        self.follows_imports || CLAUDE.contains(&name)
    }
}
