//! `get_conversation`: a page of one of Convene's own records, or of a vendor's transcript.

use super::{Bridge, Member, Reply};
use crate::model::{Result, mail::Host, search::Passage};
use base64::{Engine, engine::general_purpose::STANDARD};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::sync::Arc;

/// In bytes. A page holds its text twice, once in base64, and should still fit into one tool result.
pub const PAGE_SIZE: usize = 12 << 10;

#[derive(Deserialize, JsonSchema)]
pub struct Paging {
    #[schemars(length(min = 1, max = 512))]
    id: String,
    after: Option<u64>,
    #[schemars(range(min = 1, max = 100))]
    limit: Option<u32>,
}

/// One piece of a conversation.
#[derive(Serialize)]
pub struct Record {
    /// What `after` takes.
    id: u64,
    source: String,
    generation: u8,
    offset: u64,
    at: Option<i64>,
    author: Option<String>,
    text: String,
    raw: String,
    part: u8,
}

impl Record {
    pub fn new(id: u64, source: String, offset: u64, at: Option<i64>, bytes: &[u8]) -> Self {
        let (text, raw) = (String::from_utf8_lossy(bytes).into_owned(), STANDARD.encode(bytes));
        Self { id, source, generation: 0, offset, at, author: None, text, raw, part: 0 }
    }
}

impl Bridge {
    pub(super) async fn get_conversation(
        self: Arc<Self>,
        member: Member,
        Paging { id, after, limit }: Paging,
    ) -> Result<Reply> {
        let (after, limit) = (after.unwrap_or(0), limit.unwrap_or(20));
        let page = match id.strip_prefix("bridge:").and_then(|rest| rest.split_once(':')) {
            Some((_, venue)) => self.own_conversation(venue.to_owned(), after, limit).await?,
            None if member.settings.transcripts => self.transcripts.page(id.clone(), after, limit).await?,
            None => None,
        };
        let Some((first, records, has_more)) = page else {
            return Ok(json!({"conversation": null, "records": [], "next": null}).into());
        };
        let conversation = json!({
            "id": id, "agent": Host::of_backend(&first.backend), "session": first.session,
            "parent": id.split_once(":native:").map(|(parent, _)| parent), "project": first.project, "job": first.job, "kind": first.kind,
        });
        let next = records.last().filter(|_| has_more).map(|record| record.id);
        Ok(json!({"conversation": conversation, "records": records, "next": next}).into())
    }

    async fn own_conversation(
        &self,
        venue: String,
        after: u64,
        limit: u32,
    ) -> Result<Option<(Passage, Vec<Record>, bool)>> {
        let skip = u32::try_from(after).unwrap_or(u32::MAX);
        let read = self
            .store
            .read(move |db| Ok((db.passages_in(&venue, 0, 1)?.pop(), db.passages_in(&venue, skip, limit + 1)?)));
        let ((first, passages), mut size) = (read.await?, 0);
        let fits = |passage: &&Passage| {
            let is_first = size == 0;
            size += passage.text.len();
            is_first || size <= PAGE_SIZE
        };
        let record = |(it, id): (&Passage, u64)| Record {
            author: Some(it.author.clone()),
            ..Record::new(id, it.id.clone(), 0, Some(it.at_ms), it.text.as_bytes())
        };
        let records: Vec<Record> =
            passages.iter().take(limit as usize).take_while(fits).zip(u64::from(skip) + 1..).map(record).collect();
        let has_more = records.len() < passages.len();
        Ok(first.map(|first| (first, records, has_more)))
    }
}
