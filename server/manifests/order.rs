//! Which jobs of a manifest have nothing left to wait for.

use super::Item;

pub struct Dependencies {
    /// For each job, how many of those that it needs have not ended.
    unmet: Vec<usize>,
    dependents: Vec<Vec<usize>>,
}

impl Dependencies {
    /// Also gives the jobs that need none.
    pub fn of(items: &[Item]) -> (Self, Vec<usize>) {
        let mut dependents = vec![Vec::new(); items.len()];
        for (position, item) in items.iter().enumerate() {
            item.depends_on.iter().for_each(|needed| dependents[*needed].push(position));
        }
        let unmet: Vec<usize> = items.iter().map(|item| item.depends_on.len()).collect();
        let free = (0..items.len()).filter(|position| unmet[*position] == 0).collect();
        (Self { unmet, dependents }, free)
    }

    /// Gives the jobs that were waiting for this one alone.
    pub fn end(&mut self, position: usize) -> Vec<usize> {
        let mut freed = std::mem::take(&mut self.dependents[position]);
        freed.retain(|dependent| {
            self.unmet[*dependent] -= 1;
            self.unmet[*dependent] == 0
        });
        freed
    }
}

/// The ids along one cycle of dependencies, if there is any.
pub fn cycle(items: &[Item]) -> Option<Vec<&str>> {
    let (mut dependencies, mut free) = Dependencies::of(items);
    while let Some(position) = free.pop() {
        free.extend(dependencies.end(position));
    }
    // Every job that is left waits for another that is left, so following them comes round.
    let is_left = |position: &usize| dependencies.unmet[*position] > 0;
    let (mut path, mut place_in_path) = (Vec::new(), vec![None; items.len()]);
    let mut next = (0..items.len()).find(is_left)?;
    loop {
        path.push(&*items[next].id);
        if let Some(start) = place_in_path[next].replace(path.len() - 1) {
            return Some(path.split_off(start));
        }
        next = items[next].depends_on.iter().copied().find(is_left)?;
    }
}
