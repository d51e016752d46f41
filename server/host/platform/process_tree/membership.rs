//! Decides which process tree, if any, a process belongs to.
//!
//! The process's ancestors usually say. But under `/proc`'s `hidepid`, an ancestor that is setuid or not dumpable cannot
//! be read. An agent can put such a process between itself and its warden, and the owner's `sshd` is one too. So every
//! tree also carries a mark, which its members inherit and cannot shed, and which tells those two cases apart.

use super::table::{self, Ancestry};

#[derive(Debug, PartialEq)]
pub enum Membership {
    /// The process descends from this root, which is the nearest of them.
    Inside(i32),
    Outside,
    /// The process may descend from a root, but the way there cannot be read.
    Unknown,
}

impl Membership {
    /// `roots` are the processes that each hold a [`super::ProcessTree`].
    pub fn of(pid: i32, roots: &[i32]) -> Self {
        Self::decide(&table::ancestry(pid), roots, || mark::may_be_on(pid))
    }

    fn decide(ancestry: &Ancestry, roots: &[i32], may_be_marked: impl FnOnce() -> bool) -> Self {
        if let Some(root) = ancestry.pids.iter().find(|pid| roots.contains(pid)) {
            return Self::Inside(*root);
        }
        // A whole ancestry outweighs the mark, which a process that was kept after its turn still has.
        if !ancestry.is_whole && may_be_marked() { Self::Unknown } else { Self::Outside }
    }
}

/// The mark is a lowered hard limit on file locks. Linux has not enforced that limit since 2.4.25, but it still passes
/// it on to children, and lets only root raise it.
#[cfg(target_os = "linux")]
pub(super) mod mark {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    /// Marks a process, or this one if `pid` is `None`.
    pub fn put_on(pid: Option<Pid>) {
        let limit = marked_limit();
        let current = getrlimit(Resource::Locks).current.map_or(limit, |current| current.min(limit));
        // A sandbox that emulates Linux may refuse this limit, which is no reason to refuse every turn there.
        let _ = prlimit(pid, Resource::Locks, Rlimit { current: Some(current), maximum: Some(limit) });
    }

    /// Whether a process has the mark of a tree under this process, or cannot be read.
    pub fn may_be_on(pid: i32) -> bool {
        let Ok(limits) = std::fs::read_to_string(format!("/proc/{pid}/limits")) else { return true };
        let soft_and_hard = limits.lines().find_map(|line| line.strip_prefix("Max file locks"));
        match soft_and_hard.and_then(|columns| columns.split_whitespace().nth(1)) {
            Some("unlimited") => false,
            Some(hard) => hard.parse().unwrap_or(0) <= marked_limit(),
            None => true,
        }
    }

    /// The limit is just below this process's own, so that a server which runs inside a turn can mark its own turns.
    fn marked_limit() -> u64 {
        let own = getrlimit(Resource::Locks).maximum.unwrap_or(u64::MAX);
        own.min(1 << 30).saturating_sub(1)
    }

    #[cfg(test)]
    mod tests {
        use super::*;
        use std::process::{Command, Stdio};

        #[test]
        fn a_process_has_the_mark_once_it_is_put_on_or_when_it_cannot_be_read() {
            let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
            let pid = child.id().cast_signed();
            assert!(!may_be_on(pid));
            put_on(Pid::from_raw(pid));
            assert!(may_be_on(pid));
            child.wait().unwrap();
            assert!(may_be_on(pid));
        }
    }
}

/// Other systems hide no process, so an ancestry that is cut short there is a fault, and nobody is given the benefit of
/// the doubt.
#[cfg(not(target_os = "linux"))]
mod mark {
    pub fn may_be_on(_pid: i32) -> bool {
        true
    }
}

#[cfg(test)]
mod tests {
    use super::{Membership::*, *};

    const CALLER: i32 = 9;
    const WARDEN: i32 = 5;

    /// `parents` is the process table as it can be read: each visible process with its parent.
    fn check(parents: &[(i32, i32)], is_marked: bool, expected: Membership) {
        let parent_of = |pid| parents.iter().find(|(child, _)| *child == pid).map(|(_, parent)| *parent);
        let ancestry = table::ancestry_by(CALLER, parent_of);
        assert_eq!(Membership::decide(&ancestry, &[4, WARDEN], || is_marked), expected, "{parents:?}");
    }

    #[test]
    fn a_descendant_belongs_to_its_nearest_warden_even_if_that_is_hidden() {
        check(&[(CALLER, 8), (8, WARDEN), (WARDEN, 4), (4, 1)], true, Inside(WARDEN));
        check(&[(CALLER, 8), (8, WARDEN)], true, Inside(WARDEN));
    }

    #[test]
    fn an_agent_behind_a_hidden_process_is_not_taken_for_the_owner() {
        check(&[(CALLER, 8), (WARDEN, 1)], true, Unknown);
        check(&[(CALLER, 8), (8, 7), (6, WARDEN), (WARDEN, 1)], true, Unknown);
        check(&[], true, Unknown);
    }

    #[test]
    fn an_agent_under_more_ancestors_than_are_read_is_not_taken_for_the_owner() {
        let mut parents = vec![(CALLER, 100), (5000, WARDEN)];
        parents.extend((100..5000).map(|pid| (pid, pid + 1)));
        check(&parents, true, Unknown);
    }

    #[test]
    fn the_owner_is_outside_even_under_a_hidden_sshd() {
        check(&[(CALLER, 8), (8, 1), (WARDEN, 1)], false, Outside);
        check(&[(CALLER, 8), (8, 7), (WARDEN, 1)], false, Outside);
        // A process that has entered a container from outside has no parent in it.
        check(&[(CALLER, 8), (8, 0), (WARDEN, 1)], false, Outside);
    }

    #[test]
    fn a_process_that_was_kept_after_its_turn_is_outside() {
        check(&[(CALLER, 8), (8, 1), (WARDEN, 1)], true, Outside);
    }
}
