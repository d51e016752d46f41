//! The rules for who speaks next in a room without a person asking: agents that were mentioned, and the steps of a
//! format.
//!
//! `Relay` is stored as JSON, so a new field needs a default.

use serde::{Deserialize, Serialize};

/// A room's queue of replies between agents, with the limits on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Relay {
    /// How many mentions are answered for each message from a person.
    pub cap: usize,
    /// How many mentions have been answered since a person last asked something or told the room to continue.
    pub used: usize,
    pub paused: bool,
    /// Whether the pause is because the next turn would be billed as extra usage.
    pub awaits_credit: bool,
    pub queue: Vec<QueuedReply>,
    /// Mentions count only in answers with a higher number than this. It is the number of the latest question, or
    /// `i64::MAX` during a format, so that no mention counts.
    pub heeds_after: i64,
    /// The sides of the debate, if the latest question started one.
    pub debate: Option<Debate>,
}

/// Who has held each side of a debate, in order. A side passes on when its holder hands over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Debate {
    /// The number of the message that is debated.
    pub question: i64,
    pub proposers: Vec<String>,
    pub opposers: Vec<String>,
}

impl Debate {
    pub fn are_opponents(&self, one: &str, other: &str) -> bool {
        let proposes = |agent: &str| self.proposers.iter().any(|name| name == agent);
        let opposes = |agent: &str| self.opposers.iter().any(|name| name == agent);
        (proposes(one) && opposes(other)) || (opposes(one) && proposes(other))
    }

    /// The sentence that tells a successor which side it argues, since the question names only the original two agents.
    pub fn part_of(&self, agent: &str) -> Option<String> {
        let sides = [(&self.proposers, "for"), (&self.opposers, "against")];
        let (holders, side) = sides.into_iter().find(|(holders, _)| holders.iter().any(|name| name == agent))?;
        let first = holders.first()?;
        if first == agent {
            return None;
        }
        Some(format!("In this debate you have taken over from {first}, so you argue {side}."))
    }
}

impl Default for Relay {
    fn default() -> Self {
        Self { cap: 4, used: 0, paused: false, awaits_credit: false, queue: Vec::new(), heeds_after: 0, debate: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueuedReply {
    pub agent: String,
    /// The number of the message that the agent is to answer.
    pub question: i64,
    /// The notice that is posted when the reply begins.
    pub lead: String,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Mention,
    /// A mention by an agent at a lower tier. It waits for a person, since such an agent must not set a more powerful
    /// one to work.
    MentionFromBelow,
    Format,
}

impl Relay {
    /// The highest cap that a room can have.
    pub const MOST: usize = 50;

    /// The replies that may start once nobody is answering: one step of a format, or the mentions that fit under the
    /// cap.
    pub fn due(&self) -> &[QueuedReply] {
        let count = match self.queue.first().map(|reply| reply.cause) {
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
        if !self.due().is_empty() {
            return None;
        }
        let next = self.queue.first()?;
        Some(match next.cause {
            Cause::MentionFromBelow => {
                format!("{} may do more than the agent that asked it, so that is up to you.", next.agent)
            }
            _ if self.awaits_credit => "Paused, because going on is billed as extra usage.".into(),
            _ if self.paused => "Paused.".into(),
            _ => format!("The agents have answered each other {} times, which is this room's cap.", self.used),
        })
    }

    /// How many steps of a format are still to be taken. Mentions ask nobody during a format, so no turn is added to them.
    pub fn steps_left(&self) -> usize {
        self.queue.iter().filter(|reply| reply.cause == Cause::Format).count()
    }

    /// Queues a reply, unless mentions are off, the answer is to an earlier question, or that agent is queued already.
    pub fn mention(&mut self, reply: QueuedReply) {
        if self.cap > 0
            && reply.question > self.heeds_after
            && self.queue.iter().all(|queued| queued.agent != reply.agent)
        {
            self.queue.push(reply);
        }
    }

    /// Takes `reply` off the queue if it is the next that is due, and returns whether it was.
    pub fn take(&mut self, reply: &QueuedReply) -> bool {
        let is_due = self.due().first() == Some(reply);
        if is_due {
            self.used += usize::from(self.queue.remove(0).cause != Cause::Format);
        }
        is_due
    }

    /// Resumes the queue at a person's request. That person was told only about the first reply, so this approves a
    /// mention from a lower tier only if it is first.
    pub fn release(&mut self) {
        self.used = 0;
        self.paused = false;
        self.awaits_credit = false;
        if let Some(first) = self.queue.first_mut()
            && first.cause == Cause::MentionFromBelow
        {
            first.cause = Cause::Mention;
        }
    }

    /// The current debate, if it is about `question`.
    pub fn debate_on(&self, question: i64) -> Option<&Debate> {
        self.debate.as_ref().filter(|debate| debate.question == question)
    }

    /// Gives `successor` the leaver's part in a format, as it takes over the answer to `question`.
    pub fn hand_over(&mut self, leaver: &str, successor: &str, question: i64) {
        // Outside a debate each agent speaks once, so the successor's own later place in the queue is dropped.
        if self.debate_on(question).is_none() {
            self.queue.retain(|reply| reply.agent != successor || reply.question != question);
        }
        let mut takes_steps = true;
        if let Some(debate) = &mut self.debate {
            takes_steps = !debate.are_opponents(leaver, successor);
            for side in [&mut debate.proposers, &mut debate.opposers] {
                if takes_steps && side.iter().any(|name| name == leaver) {
                    side.push(successor.to_owned());
                }
            }
        }
        for reply in &mut self.queue {
            if takes_steps && reply.agent == leaver && reply.cause == Cause::Format {
                reply.agent = successor.to_owned();
                reply.lead = reply.lead.replacen(leaver, successor, 1);
            }
        }
    }

    /// Changes the cap. Raising it does not by itself start the replies that were waiting.
    pub fn set_cap(&mut self, cap: usize) {
        self.paused |= cap > self.cap && self.hold().is_some();
        self.cap = cap;
        self.queue.retain(|reply| cap > 0 || reply.cause == Cause::Format);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(agent: &str, cause: Cause) -> QueuedReply {
        QueuedReply { agent: agent.into(), question: 1, lead: String::new(), cause }
    }

    fn speakers(relay: &Relay) -> Vec<&str> {
        relay.queue.iter().map(|reply| &*reply.agent).collect()
    }

    #[test]
    fn a_side_of_a_debate_passes_on_but_never_to_the_other_side() {
        let debate = Debate { question: 1, proposers: vec!["a".into()], opposers: vec!["b".into()] };
        let queue = ["b", "a", "b"].map(|agent| reply(agent, Cause::Format)).into();
        let mut relay = Relay { queue, debate: Some(debate), ..Relay::default() };
        relay.hand_over("a", "c", 1);
        relay.hand_over("c", "b", 0);
        assert_eq!(speakers(&relay), ["b", "c", "b"]);
        let debate = relay.debate_on(1).unwrap();
        assert!(debate.are_opponents("b", "c") && debate.are_opponents("a", "b") && !debate.are_opponents("a", "c"));
        assert_eq!(debate.part_of("c").unwrap(), "In this debate you have taken over from a, so you argue for.");
        assert_eq!([debate.part_of("a"), debate.part_of("d")], [None, None]);
    }

    #[test]
    fn in_a_round_robin_a_successor_does_not_speak_twice() {
        let mut relay = Relay { queue: ["b", "c"].map(|agent| reply(agent, Cause::Format)).into(), ..Relay::default() };
        relay.hand_over("a", "b", 1);
        assert_eq!(speakers(&relay), ["c"]);
    }

    #[test]
    fn mentions_stop_at_the_cap_and_at_a_higher_tier() {
        let mut relay = Relay { cap: 2, ..Relay::default() };
        for agent in ["a", "a", "b", "c"] {
            relay.mention(reply(agent, Cause::Mention));
        }
        relay.mention(reply("d", Cause::MentionFromBelow));
        assert_eq!((relay.due().len(), relay.take(&reply("b", Cause::Mention))), (2, false));
        assert!(relay.due().to_vec().iter().all(|reply| relay.take(reply)) && relay.hold().unwrap().contains("cap"));
        relay.set_cap(9);
        assert!(std::mem::take(&mut relay.paused));
        assert!(relay.take(&reply("c", Cause::Mention)) && relay.hold().unwrap().contains("up to you"));
        relay.mention(reply("e", Cause::MentionFromBelow));
        relay.release();
        assert_eq!(relay.due().len(), 1);
        relay.set_cap(0);
        assert_eq!((relay.queue.len(), relay.hold()), (0, None));
        let mut superseded = Relay { heeds_after: 1, ..Relay::default() };
        superseded.mention(reply("a", Cause::Mention));
        assert_eq!(superseded.queue, []);
    }
}
