//! Finds a cycle among the dependencies of a manifest's jobs.

use super::Item;

/// The ids along one cycle of dependencies, if there is any.
pub fn cycle(items: &[Item]) -> Option<Vec<&str>> {
    let mut dependents = vec![Vec::new(); items.len()];
    for (position, item) in items.iter().enumerate() {
        for needed in &item.depends_on {
            dependents[*needed].push(position);
        }
    }
    // For each job, this counts the jobs that it needs and that could not yet have ended.
    let mut unmet: Vec<usize> = items.iter().map(|item| item.depends_on.len()).collect();
    let mut free: Vec<usize> = (0..items.len()).filter(|position| unmet[*position] == 0).collect();
    while let Some(position) = free.pop() {
        for dependent in &dependents[position] {
            unmet[*dependent] -= 1;
            if unmet[*dependent] == 0 {
                free.push(*dependent);
            }
        }
    }
    // Every remaining job waits for another remaining job, so following the dependencies must reach a cycle.
    let is_left = |position: &usize| unmet[*position] > 0;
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
