//! Lists the user's toolchains and package caches, for a vendor's own sandbox that hides the home folder as this one does.

use super::{caches::CACHES, layout::Mount, rules, toolchains};
use crate::model::Env;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct UserTools {
    pub readable: Vec<PathBuf>,
    /// The credentials within those paths.
    pub secrets: Vec<PathBuf>,
}

impl UserTools {
    /// `workspace` is the folder that sandboxed code may write in. No link in it is followed.
    pub fn find(env: &Env, workspace: &Path) -> Self {
        let mut layout = rules::empty_layout(env, Path::new(""));
        layout.set(workspace, Mount::Writable);
        for prefix in toolchains::show_originals(&mut layout, env) {
            layout.hide(&prefix.join("etc/npmrc"));
        }
        for cache in CACHES {
            let folder = cache.place.locate(env, &layout.home);
            layout.show(&folder);
        }
        let mut tools = Self::default();
        for (path, mount) in &layout.mounts {
            match mount {
                Mount::ReadOnly => tools.readable.push(path.clone()),
                Mount::HiddenFile | Mount::HiddenFolder => tools.secrets.push(path.clone()),
                _ => {}
            }
        }
        // A folder on PATH may be a link that is itself in a hidden folder.
        for link in layout.links.keys() {
            let leads_to_tools = link.canonicalize().is_ok_and(|real| layout.rule(&real) == Some(&Mount::ReadOnly));
            if leads_to_tools && !layout.is_shown(link) {
                tools.readable.push(link.clone());
            }
        }
        tools
    }
}
