//! The order that their dependencies put a manifest's jobs in.

use super::Item;
use std::collections::{HashSet, VecDeque};

/// The jobs' positions, each after those of the jobs that it depends on. Jobs that a cycle holds up are left out.
pub fn sorted(items: &[Item]) -> Vec<usize> {
    let mut dependents = vec![Vec::new(); items.len()];
    for (position, item) in items.iter().enumerate() {
        for needed in &item.depends_on {
            dependents[*needed].push(position);
        }
    }
    // For each job, this counts the jobs that it needs and that could not yet have ended.
    let mut unmet: Vec<usize> = items.iter().map(|item| item.depends_on.len()).collect();
    let mut free: VecDeque<usize> = (0..items.len()).filter(|position| unmet[*position] == 0).collect();
    let mut sorted = Vec::new();
    while let Some(position) = free.pop_front() {
        sorted.push(position);
        for dependent in &dependents[position] {
            unmet[*dependent] -= 1;
            if unmet[*dependent] == 0 {
                free.push_back(*dependent);
            }
        }
    }
    sorted
}

/// The ids along one cycle of dependencies, if there is any.
pub fn cycle(items: &[Item]) -> Option<Vec<&str>> {
    let can_run: HashSet<usize> = sorted(items).into_iter().collect();
    // Every remaining job waits for another remaining job, so following the dependencies must reach a cycle.
    let is_left = |position: &usize| !can_run.contains(position);
    let mut path = Vec::new();
    let mut place_in_path = vec![None; items.len()];
    let mut next = (0..items.len()).find(is_left)?;
    loop {
        path.push(&*items[next].id);
        if let Some(start) = place_in_path[next].replace(path.len() - 1) {
            return Some(path.split_off(start));
        }
        next = items[next].depends_on.iter().copied().find(is_left)?;
    }
}

/// The first of `others` that the job at `position` does not wait for, even indirectly.
pub fn first_not_awaited(items: &[Item], position: usize, others: &[usize]) -> Option<usize> {
    let mut missing: HashSet<usize> = others.iter().copied().collect();
    let mut seen = HashSet::new();
    let mut to_visit = VecDeque::from([position]);
    while !missing.is_empty()
        && let Some(next) = to_visit.pop_front()
    {
        for needed in &items[next].depends_on {
            missing.remove(needed);
            if seen.insert(*needed) {
                to_visit.push_back(*needed);
            }
        }
    }
    others.iter().copied().find(|other| missing.contains(other))
}
