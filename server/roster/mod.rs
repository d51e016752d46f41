//! The roster: finds which agents exist for a folder, and reads each one's file.

pub mod bundled;
mod definition;
pub mod edit;
mod frontmatter;
pub mod profiles;
pub mod project_config;
pub mod providers;
mod tool_lists;
pub mod trust;

pub use definition::{Definition, Lifecycle};

use crate::{
    host::{Home, files},
    model::{
        Env, Error, ErrorKind, Result,
        checked::{Digest, is_plain_name},
        id, text,
        turn::{AgentDef, Source},
    },
};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::OnceLock,
};

pub const FILE_LIMIT: usize = 1 << 20;
/// How many characters of a project's memory an agent is given.
const MEMORY_CHARS: usize = 8000;
const EXTENSIONS: [&str; 4] = ["md", "txt", "MD", "TXT"];
const NAME_RULE: &str = "Use ASCII letters, digits, dots, hyphens and underscores. `all` and `human` are taken.";

/// The caller's `--agents-dir`, `--strict-agents-dir` and `--enable-roles`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    pub agents_dir: Option<PathBuf>,
    pub strict_agents_dir: bool,
    pub enable_roles: bool,
}

/// The user's own names for agents, which are looked up after the agents themselves.
pub trait Roles: Send + Sync {
    /// The agent that a role stands for, or nothing if there is no such role.
    fn resolve(&self, name: &str, roster: &Roster) -> Result<Option<AgentFile>>;
}

/// Reads the roles that apply in a working folder, for a caller's environment.
pub type RoleLoader = fn(&Path, &Env) -> Result<Box<dyn Roles>>;

/// Set when the process starts, by the module that keeps roles.
pub static ROLE_LOADER: OnceLock<RoleLoader> = OnceLock::new();

/// The places in which agents are looked for, from one working folder.
pub struct Roster {
    /// Where to look, in order. The first is always the chosen folder: `--agents-dir`, `$SUB_AGENTS_DIR` or `.agents`.
    places: Vec<Place>,
    /// The working folder, if the chosen folder's contents came with the project rather than from the user.
    project: Option<PathBuf>,
    strict: bool,
    /// The roles, if they are enabled. A fault in their file refuses only a name that is no agent's.
    roles: Option<Result<Box<dyn Roles>>>,
    warnings: Vec<String>,
}

enum Place {
    Folder(PathBuf, Source),
    /// The names of CLIs, each of which is an agent with no instructions.
    Clis(Vec<String>),
    Bundled,
}

/// An agent as the roster found it.
#[derive(Clone)]
pub struct AgentFile {
    pub name: String,
    pub origin: AgentDef,
    /// Whether the agent is a CLI under its own name, with no instructions.
    pub is_cli: bool,
    /// Whether the file came with the project, so that what it asks for may need trust.
    pub from_project: bool,
    /// Where the file really is, if it is a link out of the project.
    pub links_to: Option<PathBuf>,
    /// An error here refuses this agent and no other.
    pub definition: Result<Definition>,
}

impl Roster {
    pub fn open(search: &Search, cwd: &Path, env: &Env, home: &Home, clis: Vec<String>) -> Result<Self> {
        let mut warnings = Vec::new();
        let project = Place::Folder(cwd.join(".agents"), Source::Project);
        let chosen = match (&search.agents_dir, env.path("SUB_AGENTS_DIR").map(|dir| cwd.join(dir))) {
            (Some(dir), _) => Place::Folder(files::existing_folder(dir, "agents folder")?, Source::Explicit),
            (None, Some(dir)) if dir.is_dir() || search.strict_agents_dir => Place::Folder(dir, Source::Env),
            (None, Some(dir)) => {
                warnings.push(format!("SUB_AGENTS_DIR names {}, which is not a folder.", dir.display()));
                project
            }
            (None, None) => project,
        };
        // A relative SUB_AGENTS_DIR names a folder in whatever project it is used in.
        let is_projects = match chosen {
            Place::Folder(_, Source::Env) => env.path("SUB_AGENTS_DIR").is_some_and(|dir| dir.is_relative()),
            Place::Folder(_, source) => source == Source::Project,
            Place::Clis(_) | Place::Bundled => false,
        };
        let mut places = vec![chosen];
        if !search.strict_agents_dir {
            places.extend([Place::Folder(home.agents(), Source::User), Place::Clis(clis), Place::Bundled]);
            places.extend(packs(env).map(|dir| Place::Folder(dir, Source::Pack)));
        }
        let roles = match ROLE_LOADER.get() {
            Some(load) if search.enable_roles => Some(load(cwd, env)),
            _ => None,
        };
        Ok(Self {
            places,
            project: if is_projects { Some(cwd.to_owned()) } else { None },
            strict: search.strict_agents_dir,
            roles,
            warnings,
        })
    }

    /// The one folder, out of `--agents-dir`, `$SUB_AGENTS_DIR` and `.agents`, that is searched.
    pub fn folder(&self) -> &Path {
        match &self.places[0] {
            Place::Folder(folder, _) => folder,
            Place::Clis(_) | Place::Bundled => Path::new(""),
        }
    }

    /// Whether the chosen folder came with the project, so that its files may need trust.
    pub fn is_projects(&self) -> bool {
        self.project.is_some()
    }

    /// The agents of the chosen folder alone.
    pub fn chosen_names(&self) -> Vec<String> {
        self.places[0].names()
    }

    /// Finds an agent by its own name, or else by the name of an approved role.
    pub fn find(&self, name: &str) -> Result<AgentFile> {
        self.find_exactly(name).or_else(|unknown| match &self.roles {
            Some(roles) => roles
                .as_ref()
                .map_err(Error::clone)?
                .resolve(name, self)?
                .ok_or(unknown.hint("Nor is it an approved role: see `convene role list`.")),
            None => Err(unknown),
        })
    }

    /// Finds an agent by its own name.
    pub fn find_exactly(&self, name: &str) -> Result<AgentFile> {
        for (rank, place) in self.places.iter().enumerate() {
            let Some(mut agent) = place.load(name) else { continue };
            if rank == 0
                && let Some(project) = &self.project
            {
                let real = agent.origin.file.as_ref().and_then(|file| file.canonicalize().ok());
                agent.from_project = true;
                agent.links_to = real.filter(|real| !real.starts_with(project));
            }
            return Ok(agent);
        }
        let folder = self.folder().display();
        let error = if self.strict {
            let message = format!("{folder} has no agent `{name}`, and --strict-agents-dir allows no other place.");
            Error::new(ErrorKind::StrictAgentsDirMiss, message)
        } else {
            Error::new(ErrorKind::AgentNotFound, format!("There is no agent named `{name}`."))
        };
        Err(error
            .suggest(name, self.names().iter().map(String::as_str))
            .hint(format!("`convene list` shows the agents. To add one, write {folder}/NAME.md.")))
    }

    /// The folder whose providers.json applies to `agent`. A project's own cannot redirect the user's agents.
    pub fn providers_folder(&self, agent: &AgentFile) -> Option<&Path> {
        if self.project.is_none() || agent.from_project { Some(self.folder()) } else { None }
    }

    /// A message for each file in the chosen folder that looks like an agent, but whose name no agent can have.
    pub fn misnamed(&self) -> Vec<String> {
        let stems = entries(self.folder()).filter_map(|path| agent_stem(&path).map(String::from));
        let wrong: BTreeSet<String> =
            stems.filter(|name| !is_agent_name(name) && !is_note(name) && !name.starts_with('.')).collect();
        wrong.iter().map(|name| format!("`{name}` cannot name an agent. {NAME_RULE}")).collect()
    }

    pub fn names(&self) -> BTreeSet<String> {
        self.places.iter().flat_map(Place::names).collect()
    }

    /// Every agent, by name.
    pub fn list(&self) -> Vec<AgentFile> {
        self.names().iter().filter_map(|name| self.find(name).ok()).collect()
    }

    /// A digest that changes when any agent is added, changed or removed.
    pub fn digest(&self) -> Digest {
        Digest::of_json(&self.list().into_iter().map(|agent| (agent.name, agent.origin.sha256)).collect::<Vec<_>>())
    }

    /// Refuses a name that a new agent could not be given.
    pub fn check_free_name(&self, name: &str) -> Result<()> {
        check_name(name)?;
        let Some(taken) = self.names().into_iter().find(|taken| taken.eq_ignore_ascii_case(name)) else {
            return Ok(());
        };
        let file = self.find(&taken)?.origin.file.map(|file| format!(", or edit {}", file.display()));
        Err(Error::conflict(format!("There is already an agent named `{taken}`."))
            .hint(format!("Choose another name{}.", file.unwrap_or_default())))
    }

    /// What the caller may not expect about where `agent` was found.
    pub fn warnings(&self, agent: &AgentFile) -> Vec<String> {
        let mut warnings = self.warnings.clone();
        if let Place::Folder(folder, source @ (Source::Explicit | Source::Env)) = &self.places[0]
            && agent.origin.source != *source
        {
            let name = &agent.name;
            let source = agent.origin.source;
            warnings.push(format!("{} has no `{name}`, so the {source} one is used.", folder.display()));
        }
        let mut yours = self.places[1..].iter().filter(|place| !matches!(place, Place::Bundled));
        if agent.from_project && yours.any(|place| place.names().contains(&agent.name)) {
            warnings.push(format!("This project's own `{}` is used in place of yours.", agent.name));
        }
        warnings
    }
}

impl AgentFile {
    /// Stands for an agent that only a paired machine has.
    pub fn of_remote_agent(name: &str) -> Self {
        let origin = AgentDef::bundled(id::sha256(name));
        let definition = Ok(Definition::of_cli(name));
        Self { name: name.to_owned(), origin, is_cli: true, from_project: false, links_to: None, definition }
    }

    /// The name of the agent's own file. It differs from `name` if the agent was found through a role.
    pub fn own_name(&self) -> &str {
        self.origin.role.as_ref().map_or(&self.name, |role| &role.resolved_agent)
    }
}

impl Place {
    fn load(&self, name: &str) -> Option<AgentFile> {
        let (origin, definition) = match self {
            Self::Clis(clis) => {
                let cli = clis.iter().find(|cli| **cli == name)?;
                (AgentDef::bundled(id::sha256(cli)), Ok(Definition::of_cli(cli)))
            }
            Self::Bundled => {
                let source = bundled::source(name)?;
                (AgentDef::bundled(id::sha256(&source)), Definition::parse(Path::new(name), &source))
            }
            Self::Folder(folder, source) => {
                let spellings = EXTENSIONS.map(|extension| folder.join(format!("{name}.{extension}")));
                let file = spellings.into_iter().find(|file| is_agent_name(name) && file.is_file())?;
                let bytes = files::read(&file, FILE_LIMIT);
                let sha256 = id::sha256(bytes.as_deref().unwrap_or_default());
                let definition = bytes
                    .and_then(|bytes| Definition::parse(&file, &files::decode(&file, &bytes)?))
                    .map_err(|error| Error { kind: ErrorKind::AgentInvalid, ..error });
                (
                    AgentDef {
                        file: Some(file),
                        sha256,
                        agents_dir: Some(folder.clone()),
                        source: *source,
                        role: None,
                    },
                    definition,
                )
            }
        };
        let is_cli = matches!(self, Self::Clis(_));
        Some(AgentFile { name: name.to_owned(), origin, is_cli, from_project: false, links_to: None, definition })
    }

    fn names(&self) -> Vec<String> {
        match self {
            Self::Clis(clis) => clis.clone(),
            Self::Bundled => bundled::names().map(String::from).collect(),
            Self::Folder(folder, _) => entries(folder)
                .filter_map(|path| agent_stem(&path).filter(|name| is_agent_name(name)).map(String::from))
                .collect(),
        }
    }
}

/// Makes an agent of an OpenAI-compatible endpoint, in the user's own folder, where every project finds it.
pub fn save_endpoint_agent(home: &Home, name: &str, endpoint: &providers::Endpoint, model: &str) -> Result<()> {
    let file = home.agents().join(format!("{name}.md"));
    let url = endpoint.url("");
    let key = endpoint.key_variable.as_deref().unwrap_or_default();
    if model.contains(char::is_control) {
        return Err(Error::invalid("A model's name must be one line."));
    }
    let description = endpoint_description(model, &url);
    let source = format!(
        "---\ndescription: {description}\nrun-agent: openai-compat\nbase_url: {url}\napi_key_env: {key}\n\
         model: {model}\npermission: read-only\ncapability: text-only\n---\n"
    );
    Definition::parse(&file, &source)?;
    files::write_private(&file, &source)
}

/// The description that an agent gets when it is made from an endpoint.
pub fn endpoint_description(model: &str, url: &str) -> String {
    format!("{model} at {url}")
}

pub fn check_name(name: &str) -> Result<()> {
    if !is_agent_name(name) || name.len() > 64 {
        return Err(Error::invalid(format!("`{name}` cannot name an agent.")).hint(NAME_RULE));
    }
    Ok(())
}

fn is_agent_name(name: &str) -> bool {
    is_plain_name(name) && !["all", "human"].contains(&&*name.to_lowercase()) && !is_note(name)
}

/// Whether a file of this name is one that people keep beside their agents, and is no agent.
fn is_note(name: &str) -> bool {
    ["agents", "memory", "readme"].contains(&&*name.to_lowercase())
}

fn agent_stem(path: &Path) -> Option<&str> {
    let (name, extension) = path.file_name()?.to_str()?.rsplit_once('.')?;
    if EXTENSIONS.contains(&extension) { Some(name) } else { None }
}

/// The project's `.agents/memory.md`, which every agent is given, and a warning if any of it was left out.
pub fn memory(cwd: &Path) -> (String, Option<String>) {
    let path = cwd.join(".agents/memory.md");
    let read = match path.canonicalize() {
        Err(_) => return (String::new(), None),
        // A cloned repository could otherwise link it to any file of the user's.
        Ok(real) if !real.starts_with(cwd) => Err(Error::invalid("It links to a file outside the project.")),
        Ok(real) => files::read_text(&real, FILE_LIMIT),
    };
    match read.map(|memory| text::unix_newlines(memory.trim())) {
        Ok(memory) if memory.chars().count() <= MEMORY_CHARS => (memory, None),
        Ok(memory) => {
            let warning = format!("Only the first {MEMORY_CHARS} characters of {} were given.", path.display());
            (memory.chars().take(MEMORY_CHARS).collect(), Some(warning))
        }
        Err(error) => (String::new(), Some(format!("{} was left out. {}", path.display(), error.message))),
    }
}

/// The folders of the installed agent packs.
fn packs(env: &Env) -> impl Iterator<Item = PathBuf> {
    let installed: BTreeSet<PathBuf> =
        env.path("HOME").into_iter().flat_map(|home| entries(&home.join(".agents/packs"))).collect();
    env.path("PLUGIN_ROOT").into_iter().chain(installed).map(|pack| pack.join("com.summon.agents"))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(files: &[&str]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for file in files {
            files::write_private(&root.path().join(file), "Do the work.").unwrap();
        }
        root
    }

    fn listed(root: &Path, search: &Search, env: &[(&str, PathBuf)]) -> String {
        let env = env.iter().cloned().collect();
        let roster = Roster::open(search, root, &env, &Home::at(&root.join("home")), vec!["claude".into()]).unwrap();
        roster
            .list()
            .iter()
            .filter(|agent| agent.origin.file.is_some() || agent.is_cli)
            .map(|agent| format!("{}:{}", agent.name, agent.origin.source))
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn one_chosen_folder_is_laid_over_the_fallbacks() {
        let root = tree(&[
            ".agents/p.md",
            ".agents/claude.txt",
            ".agents/memory.md",
            ".agents/README.md",
            "env/e.md",
            "flag/f.md",
            "home/agents/u.md",
            ".agents/packs/x/com.summon.agents/k.md",
        ]);
        let root = root.path();
        let default = Search::default();
        let env = [("SUB_AGENTS_DIR", root.join("env"))];
        let flag = Search { agents_dir: Some(root.join("flag")), ..Search::default() };
        assert_eq!(listed(root, &default, &[("HOME", root.into())]), "claude:project k:pack p:project u:user");
        assert_eq!(listed(root, &default, &env), "claude:bundled e:env u:user");
        assert_eq!(listed(root, &flag, &env), "claude:bundled f:explicit u:user");
        assert_eq!(listed(root, &Search { strict_agents_dir: true, ..flag }, &env), "f:explicit");
    }

    #[test]
    fn bundled_agents_come_after_the_users_and_before_packs() {
        let root = tree(&[".agents/pair.md", "home/agents/coder.md", ".agents/packs/x/com.summon.agents/editor.md"]);
        let env = Env::from_iter([("HOME", root.path())]);
        let home = Home::at(&root.path().join("home"));
        let roster = Roster::open(&Search::default(), root.path(), &env, &home, vec![]).unwrap();
        for (name, source) in [("pair", Source::Project), ("coder", Source::User), ("editor", Source::Bundled)] {
            let agent = roster.find(name).unwrap();
            assert_eq!((agent.origin.source, roster.warnings(&agent)), (source, vec![]));
        }
    }

    #[test]
    fn a_name_cannot_leave_the_folder() {
        let root = tree(&["outside.md", ".agents/memory.md"]);
        let roster = Roster::open(&Search::default(), root.path(), &Env::default(), &Home::at(root.path()), vec![]);
        for name in ["../outside", "memory", "", "shared/closing"] {
            assert_eq!(roster.as_ref().unwrap().find(name).err().unwrap().kind, ErrorKind::AgentNotFound);
        }
    }

    #[test]
    fn memory_stays_inside_the_project() {
        let root = tree(&["secret", "project/.agents/a.md"]);
        let project = root.path().join("project").canonicalize().unwrap();
        crate::host::platform::make_link(&root.path().join("secret"), &project.join(".agents/memory.md")).unwrap();
        let (text, warning) = memory(&project);
        assert!(text.is_empty() && warning.unwrap().contains("outside the project"));
    }
}
