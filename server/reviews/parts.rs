//! Splits a change into parts that each fit one turn. What fits in none is marked as too large, and never cut silently.

use super::{
    change::{Change, Material, Omission},
    diff::{FileDiff, Line},
    model::{Part, Piece},
};
use std::collections::HashSet;

/// The most bytes of diff in one turn. Models take more, but find less in it.
pub const PART_BYTES: usize = 100_000;
/// The most parts of one review, which bounds what it can cost.
pub const PARTS_LIMIT: usize = 20;
/// What a line's numbers and marker, and a file's heading, add to a prompt.
const LINE_OVERHEAD: usize = 14;
const FILE_OVERHEAD: usize = 100;

/// Fills parts of `budget` bytes in the order of the files' paths, which keeps a folder together.
pub fn split(change: &mut Change, material: &mut Material, budget: usize) -> Vec<Part> {
    let mut parts: Vec<Part> = Vec::new();
    let mut room = 0;
    let mut too_large = HashSet::new();
    for diff in &material.diffs {
        let pieces = pieces_of(diff, budget).unwrap_or_default();
        let shares_last_part = pieces.first().is_some_and(|(_, bytes)| *bytes <= room);
        if pieces.is_empty() || parts.len() + pieces.len() - usize::from(shares_last_part) > PARTS_LIMIT {
            too_large.insert(diff.path.clone());
            continue;
        }
        for (piece, bytes) in pieces {
            match parts.last_mut() {
                Some(part) if bytes <= room => part.pieces.push(piece),
                _ => {
                    parts.push(Part { pieces: vec![piece] });
                    room = budget;
                }
            }
            room -= bytes;
        }
    }
    material.diffs.retain(|diff| !too_large.contains(&diff.path));
    for file in change.files.iter_mut().filter(|file| too_large.contains(&file.path)) {
        file.omission = Some(Omission::TooLarge);
    }
    parts
}

/// Cuts a file's diff between lines, and gives each piece with its size. `None` if one line alone is too long.
fn pieces_of(diff: &FileDiff, budget: usize) -> Option<Vec<(Piece, usize)>> {
    let heading = FILE_OVERHEAD + diff.path.len();
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut bytes = heading;
    for (index, line) in diff.lines.iter().enumerate() {
        if heading + size_of(line) > budget {
            return None;
        }
        if bytes + size_of(line) > budget {
            pieces.push((Piece { path: diff.path.clone(), lines: start..index }, bytes));
            start = index;
            bytes = heading;
        }
        bytes += size_of(line);
    }
    pieces.push((Piece { path: diff.path.clone(), lines: start..diff.lines.len() }, bytes));
    Some(pieces)
}

/// The bytes that a line takes in a prompt.
pub fn size_of(line: &Line) -> usize {
    LINE_OVERHEAD + line.text.len()
}
