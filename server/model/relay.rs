//! Who is to speak next in a room without a person asking: agents that were mentioned, and the steps of a format.
//!
//! `Relay` is stored as JSON, so a new field needs a default.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Relay {
    /// How many mentions are answered for each message of a person's.
    pub cap: usize,
    pub used: usize,
    pub paused: bool,
    pub queue: Vec<Cue>,
    /// Mentions count only in answers after this number: those to the latest question, and none of a format's.
    pub heeds_after: i64,
}

impl Default for Relay {
    fn default() -> Self {
        Self { cap: 4, used: 0, paused: false, queue: Vec::new(), heeds_after: 0 }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cue {
    pub agent: String,
    /// The number of the message that it is to answer.
    pub question: i64,
    /// What the room is told when it begins.
    pub lead: String,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Mention,
    /// By an agent at a lower tier, whose words must not set it to work.
    MentionFromBelow,
    Format,
}

impl Relay {
    pub const MOST: usize = 50;

    /// What may begin once nobody is answering: one step of a format, or the mentions that fit under the cap.
    pub fn due(&self) -> &[Cue] {
        let count = match self.queue.first().map(|cue| cue.cause) {
            _ if self.paused => 0,
            Some(Cause::Format) => 1,
            _ => self
                .queue
                .iter()
                .take(self.cap.saturating_sub(self.used))
                .take_while(|it| it.cause == Cause::Mention)
                .count(),
        };
        &self.queue[..count]
    }

    /// Why the queue waits for a person, if it does.
    pub fn hold(&self) -> Option<String> {
        let next = self.queue.first().filter(|_| self.due().is_empty())?;
        Some(match next.cause {
            Cause::MentionFromBelow => {
                format!("{} may do more than the agent that asked it, so that is up to you.", next.agent)
            }
            _ if self.paused => "Paused.".into(),
            _ => format!("The agents have answered each other {} times, which is this room's cap.", self.used),
        })
    }

    pub fn mention(&mut self, cue: Cue) {
        if self.cap > 0 && cue.question > self.heeds_after && self.queue.iter().all(|queued| queued.agent != cue.agent)
        {
            self.queue.push(cue);
        }
    }

    /// Says whether `cue` was due, and has now begun.
    pub fn take(&mut self, cue: &Cue) -> bool {
        let is_due = self.due().first() == Some(cue);
        if is_due {
            self.used += usize::from(self.queue.remove(0).cause != Cause::Format);
        }
        is_due
    }

    /// A person has said to go on, having been told of the first cue alone.
    pub fn release(&mut self) {
        (self.used, self.paused) = (0, false);
        self.queue
            .iter_mut()
            .take(1)
            .filter(|cue| cue.cause == Cause::MentionFromBelow)
            .for_each(|cue| cue.cause = Cause::Mention);
    }

    /// A higher one is no order to go on.
    pub fn set_cap(&mut self, cap: usize) {
        self.paused |= cap > self.cap && self.hold().is_some();
        self.cap = cap;
        self.queue.retain(|cue| cap > 0 || cue.cause == Cause::Format);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cue(agent: &str, cause: Cause) -> Cue {
        Cue { agent: agent.into(), question: 1, lead: String::new(), cause }
    }

    #[test]
    fn mentions_stop_at_the_cap_and_at_a_higher_tier() {
        let mut relay = Relay { cap: 2, ..Relay::default() };
        ["a", "a", "b", "c"].into_iter().for_each(|agent| relay.mention(cue(agent, Cause::Mention)));
        relay.mention(cue("d", Cause::MentionFromBelow));
        assert_eq!((relay.due().len(), relay.take(&cue("b", Cause::Mention))), (2, false));
        assert!(relay.due().to_vec().iter().all(|cue| relay.take(cue)) && relay.hold().unwrap().contains("cap"));
        relay.set_cap(9);
        assert!(std::mem::take(&mut relay.paused));
        assert!(relay.take(&cue("c", Cause::Mention)) && relay.hold().unwrap().contains("up to you"));
        relay.mention(cue("e", Cause::MentionFromBelow));
        relay.release();
        assert_eq!(relay.due().len(), 1);
        relay.set_cap(0);
        assert_eq!((relay.queue.len(), relay.hold()), (0, None));
        let mut superseded = Relay { heeds_after: 1, ..Relay::default() };
        superseded.mention(cue("a", Cause::Mention));
        assert_eq!(superseded.queue, []);
    }
}
