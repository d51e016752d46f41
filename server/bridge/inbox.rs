//! The tools that read mail and wait for it.
//!
//! Whatever hands mail over only offers it. It counts as read once the front confirms that the text reached its host.

use super::{Bridge, Member, Pending, Reply, envelope, lock, portions::Channel, subagents::model::Subagent};
use crate::{
    mail::{
        model::{Filter, Letter, MailId, OWNER, Wait},
        store::LEASE_MS,
    },
    model::{Error, ErrorKind, Result, now_ms},
    store::{Db, Tx},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use std::{ops::Range, sync::Arc, time::Duration};

/// How many messages are delivered at a time, unless the reader gives a limit.
pub const BATCH: usize = 10;
const NO_MAIL: &str = "There is no unread mail.";
const LEFT_FOR_SESSION: &str = "\nYou are a subagent, so this mail stays unread for the session that started you.";
/// The longest that one call blocks. Hosts give up on a call soon after this.
pub(super) const LONGEST_WAIT_SEC: u32 = 110;

#[derive(Deserialize, JsonSchema)]
pub struct InboxArgs {
    /// Also notes and copies
    include_quiet: Option<bool>,
    /// false only looks
    mark_read: Option<bool>,
    #[schemars(range(min = 1, max = 100))]
    limit: Option<usize>,
    /// Continues a long result that named it
    page: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct WaitArgs {
    mode: Option<Mode>,
    /// Implies block; cut to 110
    #[schemars(range(min = 1, max = 1800))]
    timeout_sec: Option<u32>,
    /// A name or an agent kind
    from: Option<String>,
    reply_to: Option<String>,
    conversation_id: Option<String>,
    /// Block until a message of yours is read
    #[schemars(extend("format" = "uuid"))]
    read_receipt_of: Option<String>,
    /// A saved wait
    #[schemars(extend("format" = "uuid"))]
    resume_id: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Notify,
    Block,
    Cancel,
}

/// A call that is blocked until mail that matches `filter` comes for `reader`.
pub(super) struct BlockingWait {
    reader: String,
    filter: Filter,
}

impl Bridge {
    /// Leases and returns up to `limit` of the oldest unread messages that `keep` accepts, as far as they fit
    /// `channel`. Quiet mail is included only if `with_quiet` is set.
    pub(super) async fn take(
        &self,
        reader: &str,
        with_quiet: bool,
        limit: usize,
        channel: Channel,
        keep: impl Fn(&Letter) -> bool + Clone + Send + 'static,
    ) -> Result<Vec<Letter>> {
        let reader = reader.to_owned();
        let name = reader.clone();
        let wanted = keep.clone();
        // There is usually no mail, so a read comes first and avoids waiting for the writer.
        if self.store.read(move |db| db.unread(&name, with_quiet, 1, wanted)).await?.is_empty() {
            return Ok(Vec::new());
        }
        let offer = self.store.write_unsynced(move |tx| {
            let letters = channel.fill(tx.unread(&reader, with_quiet, limit, keep)?);
            tx.offer(&reader, &letters)?;
            Ok(letters)
        });
        offer.await
    }

    /// Reads whole messages, and leaves them unread.
    async fn peek(
        &self,
        reader: &str,
        with_quiet: bool,
        limit: usize,
        keep: impl Fn(&Letter) -> bool + Send + 'static,
    ) -> Result<Vec<Letter>> {
        let reader = reader.to_owned();
        let mut letters = self.store.read(move |db| db.unread(&reader, with_quiet, limit, keep)).await?;
        for letter in &mut letters {
            letter.span.start = 0;
        }
        Ok(Channel::Unlimited.fill(letters))
    }

    /// The mail for a tool's result, if there is any. One of the host's own subagents sees it, but leaves it unread.
    pub(super) async fn collect(
        &self,
        member: &Member,
        with_quiet: bool,
        limit: usize,
        keep: impl Fn(&Letter) -> bool + Clone + Send + 'static,
    ) -> Result<Option<Reply>> {
        if member.is_nested {
            let letters = self.peek(&member.name, with_quiet, limit, keep).await?;
            if letters.is_empty() {
                return Ok(None);
            }
            return Ok(Some((self.render_offer(member, &letters).await?.text + LEFT_FOR_SESSION).into()));
        }
        let letters = self.take(&member.name, with_quiet, limit, Channel::ToolResult(member.capacity()), keep).await?;
        if letters.is_empty() {
            return Ok(None);
        }
        self.render_offer(member, &letters).await.map(Some)
    }

    /// Marks offered mail as read, now that its text has reached the host. `offered` is what [`offers`] gave.
    pub async fn confirm(&self, member: Member, offered: Vec<String>) -> Result<()> {
        let confirm = move |tx: &Tx| {
            let mut whole = Vec::new();
            for offer in offered {
                match parse_partial_offer(&offer) {
                    Some((id, span)) => tx.mark_part_given(&member.name, id, span)?,
                    None => whole.push(MailId::from(offer)),
                }
            }
            tx.mark_read(&member.name, &whole)
        };
        self.store.write_unsynced(confirm).await
    }

    pub(super) async fn inbox(self: Arc<Self>, member: Member, args: InboxArgs) -> Result<Reply> {
        if let Some(page) = args.page.filter(|page| !page.is_empty()) {
            return self.pages.get(&member, &page);
        }
        let limit = args.limit.unwrap_or(BATCH);
        if args.mark_read != Some(false) {
            let reply = self.collect(&member, args.include_quiet.unwrap_or(false), limit, |_| true).await?;
            return Ok(reply.unwrap_or_else(|| NO_MAIL.into()));
        }
        let letters = self.peek(&member.name, args.include_quiet.unwrap_or(true), limit, |_| true).await?;
        if letters.is_empty() {
            return Ok(NO_MAIL.into());
        }
        Ok(self.render_offer(&member, &letters).await?.text.into())
    }

    /// Renders `letters` as a reply that offers them, and says how much more mail is unread.
    pub(super) async fn render_offer(&self, member: &Member, letters: &[Letter]) -> Result<Reply> {
        self.with_session(&member.name, |session| session.turn_cause.read(letters));
        let name = member.name.clone();
        let unread = self.store.read(move |db| db.unread_count(&name)).await?;
        let more = (unread as usize).saturating_sub(letters.iter().filter(|letter| !letter.is_quiet).count());
        let more = if more > 0 { format!("\n{more} more unread: see `inbox`.") } else { String::new() };
        let superiors = member.subagent().map(|subagent| self.superiors(subagent)).unwrap_or_default();
        Ok(Reply { offered: offers(letters), ..Reply::from(envelope::batch(letters, &superiors) + &more) })
    }

    /// The senders whose mail may change a subagent's task.
    pub(super) fn superiors(&self, subagent: &Subagent) -> Vec<String> {
        let own = [subagent.supervisor.clone(), subagent.root.clone(), OWNER.into()];
        own.into_iter().chain(subagent.former.iter().cloned()).collect()
    }

    pub(super) async fn wait_for_message(self: Arc<Self>, member: Member, args: WaitArgs) -> Result<Reply> {
        let WaitArgs { mode, timeout_sec, from, reply_to, conversation_id, read_receipt_of, resume_id } = args;
        let until_ms = now_ms() + 1000 * i64::from(timeout_sec.unwrap_or(u32::MAX).min(LONGEST_WAIT_SEC));
        let mut filter = Filter { from, reply_to, conversation_id };
        let mut blocks = timeout_sec.is_some();
        if let Some(id) = read_receipt_of {
            if filter != Filter::default() || resume_id.is_some() || mode.is_some_and(|mode| mode != Mode::Block) {
                return Err(Error::invalid("`read_receipt_of` takes no other filter, and can only block."));
            }
            return Ok(Reply::later(Pending::Receipt { id, until_ms }));
        }
        if let Some(id) = resume_id {
            let saved = self.saved_wait(&member, &id, &filter).await?;
            if mode == Some(Mode::Cancel) {
                self.store.write(move |tx| tx.remove_wait(&id)).await?;
                return Ok("The wait is cancelled.".into());
            }
            filter = saved.filter;
            blocks |= saved.blocks;
        } else if mode == Some(Mode::Cancel) {
            return Err(Error::invalid("Name the wait to cancel in `resume_id`."));
        }
        // A subagent, whether Convene's or the host's, ends when its turn does, so it can only block.
        let blocks = member.job.is_some() || member.is_nested || mode.map_or(blocks, |mode| mode == Mode::Block);
        if let Some(reply) = self.take_matching(&member, &filter).await? {
            return Ok(reply);
        }
        if member.is_nested {
            return Ok(Reply::later(Pending::Mail { filter, until_ms }));
        }
        let id = self.save_wait(&member, &filter, blocks).await?;
        if blocks {
            return Ok(Reply::later(Pending::Mail { filter, until_ms }));
        }
        Ok(format!("Wait {id} is armed. Go on working or end your turn; do not poll.").into())
    }

    /// The member's saved wait with this id. A `filter` that is given with the id must be that wait's own.
    async fn saved_wait(&self, member: &Member, id: &str, filter: &Filter) -> Result<Wait> {
        let name = member.name.clone();
        let saved = self.store.read(move |db| db.waits(&name)).await?.into_iter().find(|wait| wait.id == id);
        let saved =
            saved.ok_or(Error::new(ErrorKind::NotFound, "You have no such wait; it may have been answered."))?;
        if *filter != Filter::default() && *filter != saved.filter {
            return Err(Error::invalid("A saved wait keeps its own filters."));
        }
        Ok(saved)
    }

    pub(super) async fn wait_for_mail(&self, member: Member, filter: Filter, until_ms: i64) -> Result<Reply> {
        let _blocked = if member.is_nested { None } else { Some(self.block(&member.name, filter.clone())) };
        let mut changes = self.store.changes();
        while now_ms() < until_ms {
            changes.mark_unchanged();
            if let Some(reply) = self.take_matching(&member, &filter).await? {
                return Ok(reply);
            }
            // No journal event says that a lease has expired, so this also polls.
            let changed = tokio::time::timeout(time_until(until_ms.min(now_ms() + LEASE_MS)), changes.changed());
            let steered = async {
                match member.live() {
                    Some(live) => live.steering_is_held_up().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                _ = changed => {}
                () = steered => {
                    return Ok("A message follows in your conversation. Call again if you still need to wait.".into());
                }
            }
        }
        if member.job.is_some() || member.is_nested {
            return Ok(
                "Timed out with no matching mail. Call again to go on waiting: ending your turn ends your job.".into()
            );
        }
        let id = self.save_wait(&member, &filter, false).await?;
        Ok(format!("Timed out with no matching mail. Wait {id} is armed, so you need not call again.").into())
    }

    pub(super) async fn wait_for_receipt(&self, member: Member, id: String, until_ms: i64) -> Result<Reply> {
        let mail = self.store.read(move |db| db.mail(&id)).await?.filter(|mail| mail.from == member.name);
        let seq = mail.ok_or(Error::new(ErrorKind::NotFound, "You have sent no message with that id."))?.seq;
        let all_read = move |db: &Db| Ok(db.receipts(seq)?.iter().all(|it| it.read_at.is_some()).then_some(()));
        let timed_out = tokio::time::timeout(time_until(until_ms), self.store.wait_for(all_read)).await.is_err();
        let lines = self.store.read(move |db| db.receipts(seq)).await?.into_iter().map(|receipt| {
            let state = receipt.read_at.map_or("not read yet".into(), |at| format!("read at {at}"));
            format!("\n- {}: {state}", receipt.recipient)
        });
        Ok(format!("{}{}", if timed_out { "Timed out." } else { "It has been read." }, lines.collect::<String>())
            .into())
    }

    /// Reserves the mail that matches `filter` for a call that waits for it, until the result is dropped.
    pub(super) fn block(&self, reader: &str, filter: Filter) -> Arc<BlockingWait> {
        let wait = Arc::new(BlockingWait { reader: reader.to_owned(), filter });
        let mut blocked = lock(&self.blocked);
        blocked.retain(|other| other.strong_count() > 0);
        blocked.push(Arc::downgrade(&wait));
        wait
    }

    /// The filters of the calls that `reader` is blocked in at this moment.
    pub(super) fn blocking_filters(&self, reader: &str) -> Vec<Filter> {
        let blocked = lock(&self.blocked);
        let waits = blocked.iter().filter_map(|wait| wait.upgrade());
        waits.filter(|wait| wait.reader == reader).map(|wait| wait.filter.clone()).collect()
    }

    async fn take_matching(&self, member: &Member, filter: &Filter) -> Result<Option<Reply>> {
        let filter = filter.clone();
        self.collect(member, /* with_quiet */ false, /* limit */ 1, move |letter| filter.admits(&letter.mail)).await
    }

    async fn save_wait(&self, member: &Member, filter: &Filter, blocks: bool) -> Result<String> {
        let name = member.name.clone();
        let filter = filter.clone();
        if json!(filter).to_string().len() > 1000 {
            return Err(Error::invalid("No mail has a sender, an id or a conversation that long."));
        }
        let add = move |tx: &Tx| tx.add_wait(&name, &filter, blocks);
        // A blocking wait's id is given to nobody, so it need not outlive a power cut.
        if blocks { self.store.write_unsynced(add).await } else { self.store.write(add).await }
    }
}

pub fn ids(letters: &[Letter]) -> Vec<MailId> {
    letters.iter().map(|letter| letter.mail.id.clone()).collect()
}

/// What a front confirms: a message's id, or `id:start:end` for a part of one.
pub fn offers(letters: &[Letter]) -> Vec<String> {
    let offer = |letter: &Letter| {
        let Letter { mail, span, .. } = letter;
        if letter.is_whole() { mail.id.to_string() } else { format!("{}:{}:{}", mail.id, span.start, span.end) }
    };
    letters.iter().map(offer).collect()
}

/// Parses an offer of the form `id:start:end`.
fn parse_partial_offer(offer: &str) -> Option<(&str, Range<usize>)> {
    let (id, span) = offer.split_once(':')?;
    let (start, end) = span.split_once(':')?;
    Some((id, start.parse().ok()?..end.parse().ok()?))
}

pub fn time_until(ms: i64) -> Duration {
    Duration::from_millis(ms.saturating_sub(now_ms()).max(0).cast_unsigned())
}
