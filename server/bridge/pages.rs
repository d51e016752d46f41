//! Splits a tool's result that its host would cut, and keeps it so that `inbox` can give the following pages.

use super::{Member, Reply, lock};
use crate::model::{Error, ErrorKind, Result, id};
use std::{collections::VecDeque, sync::Mutex};

/// How many long results are kept, for all readers together.
const RESULTS_KEPT: usize = 32;

#[derive(Default)]
pub struct Pages(Mutex<VecDeque<LongResult>>);

struct LongResult {
    id: String,
    reader: String,
    text: String,
    /// The mail in the text, which is offered with the last page.
    offered: Vec<String>,
}

impl Pages {
    /// The reply itself if it fits, and otherwise its first page.
    pub fn first(&self, member: &Member, reply: Reply) -> Reply {
        if member.capacity().holds(&reply.text) {
            return reply;
        }
        let Reply { text, offered, is_error, .. } = reply;
        let result = LongResult { id: id::random_hex::<4>(), reader: member.name.clone(), text, offered };
        let page = Reply { is_error, ..result.page(member, 0) };
        let mut results = lock(&self.0);
        results.push_front(result);
        results.truncate(RESULTS_KEPT);
        page
    }

    /// The page with the name that the footer of an earlier page gave.
    pub fn get(&self, member: &Member, name: &str) -> Result<Reply> {
        let find = || {
            let (id, start) = name.split_once('-')?;
            let start: usize = start.parse().ok()?;
            let results = lock(&self.0);
            let result = results.iter().find(|result| result.id == id && result.reader == member.name)?;
            if result.text.is_char_boundary(start) { Some(result.page(member, start)) } else { None }
        };
        find().ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "That page is no longer kept.")
                .hint("Read the same thing again. Mail and reports are in `inbox`, with `include_quiet`.")
        })
    }
}

impl LongResult {
    fn page(&self, member: &Member, start: usize) -> Reply {
        let longest_footer = self.footer(self.text.len());
        let text = member.capacity().after(&longest_footer).head(&self.text[start..]);
        let end = start + text.len();
        if end == self.text.len() {
            return Reply { offered: self.offered.clone(), ..text.into() };
        }
        format!("{text}{}", self.footer(end)).into()
    }

    fn footer(&self, end: usize) -> String {
        let id = &self.id;
        let total = self.text.len();
        format!(
            "\n\n[agent-bridge] That is {end} of {total} bytes. For the rest, call `inbox` with page=\"{id}-{end}\"."
        )
    }
}
