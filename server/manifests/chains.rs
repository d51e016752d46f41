//! Chains: the jobs of a manifest that share one worktree, through `worktree_from`.

use super::{Item, order};
use crate::{
    host::git,
    jobs::model::Checkout,
    model::{Error, Result, worktree::WorktreeId},
};
use std::collections::{BTreeMap, HashMap, HashSet};

/// Points each job that has `worktree_from` at the first job of its chain, and gives it that job's folder.
/// `names_cwd` says for each job whether it sets `cwd` itself. The jobs' dependencies must have no cycle.
pub(super) fn link(items: &mut [Item], names_cwd: &[bool]) -> Result<()> {
    for position in order::sorted(items) {
        let Some(named) = items[position].worktree_from else { continue };
        let first = items[named].worktree_from.unwrap_or(named);
        let Item { id, spec, .. } = &items[first];
        let fault = |cause: String| items[position].blame(Error::invalid(cause));
        if spec.options.remote.is_some() {
            return Err(fault(format!("`worktree_from` cannot follow `{id}`, which runs on another machine.")));
        }
        if spec.worktree.is_none() {
            return Err(fault(format!("`worktree_from` names `{id}`, which has no worktree."))
                .hint(format!("Give `{id}` \"worktree\": true.")));
        }
        if names_cwd[position] && items[position].spec.cwd != spec.cwd {
            return Err(fault(format!("It goes on in the worktree of `{id}`, and so cannot have another `cwd`.")));
        }
        let cwd = spec.cwd.clone();
        items[first].has_followers = true;
        let follower = &mut items[position];
        follower.worktree_from = Some(first);
        follower.spec.cwd = cwd;
        // The worktree has no id until the first job has run.
        follower.spec.worktree = Some(Checkout::Existing(WorktreeId::default()));
    }
    Ok(())
}

/// Refuses jobs that give one name to their worktrees, since each would get its own and see none of the other's work.
pub(super) fn refuse_shared_names(items: &[Item]) -> Result<()> {
    let mut named = HashMap::new();
    for Item { id, spec, .. } in items {
        let (wanted, place) = match &spec.options.remote {
            Some(remote) => (&remote.worktree, format!("{} {:?}", remote.host, remote.cwd)),
            None => (&spec.worktree, git::checkout(&spec.cwd).unwrap_or(&spec.cwd).display().to_string()),
        };
        if let Some(Checkout::New(Some(name))) = wanted
            && let Some(first) = named.insert((place, name.to_lowercase()), id)
        {
            let message = format!("`{first}` and `{id}` both name the worktree `{name}`, and each would get its own.");
            return Err(Error::invalid(message).hint(format!(
                "To go on in the same one, give `{id}` \"worktree_from\": \"{first}\" instead. Otherwise use \"worktree\": true."
            )));
        }
    }
    Ok(())
}

/// The jobs of one chain that its next job may have to wait for.
#[derive(Default)]
struct Latest {
    writer: Option<usize>,
    /// The jobs since then, which only read.
    readers: Vec<usize>,
}

/// Refuses a chain in which a job could run while another writes. `writers` has the positions of the jobs that may write
/// or have a check. Jobs that only read may run together.
pub(super) fn refuse_unordered(items: &[Item], writers: &HashSet<usize>) -> Result<()> {
    let mut chains = BTreeMap::<usize, Latest>::new();
    for position in order::sorted(items) {
        let item = &items[position];
        if !item.is_in_chain() {
            continue;
        }
        let first = item.worktree_from.unwrap_or(position);
        let latest = chains.entry(first).or_default();
        let mut must_follow = Vec::from_iter(latest.writer);
        if writers.contains(&position) {
            must_follow.append(&mut latest.readers);
            latest.writer = Some(position);
        } else {
            latest.readers.push(position);
        }
        if let Some(other) = order::first_not_awaited(items, position, &must_follow) {
            let writer = if writers.contains(&position) { &item.id } else { &items[other].id };
            let message = format!(
                "`{}` and `{}` could run at once in the worktree of `{}`, and `{writer}` may write there or has a check.",
                items[other].id, item.id, items[first].id
            );
            return Err(Error::invalid(message).hint("Name one in the other's `worktree_from` or `depends_on`."));
        }
    }
    Ok(())
}
