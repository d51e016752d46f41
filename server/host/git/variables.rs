//! The environment variables that tie a git process to one repository, or to one command that is under way.
//!
//! Git exports them to its hooks and aliases. A program that inherits them and then runs git somewhere else would
//! read and write the first repository's index, objects or refs.

use crate::model::Env;

/// What `git rev-parse --local-env-vars` prints in any supported version, and what git passes on from its own options.
///
/// `GIT_CONFIG_COUNT` is left out on purpose: git never sets it, so whoever did meant it for every repository.
pub const REPOSITORY_VARIABLES: [&str; 23] = [
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_ATTR_SOURCE",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_CONFIG_PARAMETERS",
    "GIT_DIR",
    "GIT_GLOB_PATHSPECS",
    "GIT_GRAFT_FILE",
    "GIT_ICASE_PATHSPECS",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_INTERNAL_SUPER_PREFIX",
    "GIT_LITERAL_PATHSPECS",
    "GIT_NAMESPACE",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_REFLOG_ACTION",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

/// Makes any git that is run with `env` find its repository from its working folder.
pub fn remove_repository_variables(env: &mut Env) {
    for name in REPOSITORY_VARIABLES {
        env.remove(name);
    }
}
