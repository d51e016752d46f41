//! Counts hops for mail that names no `reply_to`: what a session sends in a turn that mail gave it follows that mail.

use super::subagents::model::is_job_name;
use crate::model::mail::{CONVENE, Kind, Letter, Mail};

/// Where no hook reports the end of a turn, one that mail began is taken to last this long.
const UNOBSERVED_TURN_MS: i64 = 10 * 60 * 1000;

/// What led to a session's latest turn.
#[derive(Clone, Default)]
pub struct TurnCause {
    /// The hop of that mail. `None` if a person began the turn.
    hop: Option<u32>,
    /// When mail began the turn, for as long as that turn lasts.
    began_ms: Option<i64>,
}

impl TurnCause {
    /// The session is woken by `letters`, or kept from stopping.
    pub fn begin(&mut self, letters: &[Letter], now_ms: i64) {
        self.hop = fewest_hops(letters).or(self.hop);
        self.began_ms = Some(now_ms);
    }

    /// The session reads `letters`. In a turn that mail began, those that came since then raise the count, or else a
    /// session that waits for each answer could wake the other for ever.
    pub fn read(&mut self, letters: &[Letter]) {
        let Some(began_ms) = self.began_ms else { return };
        self.hop = self.hop.max(fewest_hops(letters.iter().filter(|letter| letter.mail.created_at > began_ms)));
    }

    /// The session's model has finished its turn.
    pub fn end(&mut self) {
        if self.began_ms.take().is_none() {
            self.hop = None;
        }
    }

    /// The fewest hops that mail sent now has.
    pub fn next_hop(&self, has_hooks: bool, now_ms: i64) -> u32 {
        match (self.hop, self.began_ms) {
            (Some(hop), Some(began_ms)) if has_hooks || now_ms - began_ms < UNOBSERVED_TURN_MS => hop + 1,
            _ => 0,
        }
    }
}

/// The result of the session's own work is left out: it neither adds a hop nor starts the count afresh.
fn fewest_hops<'a>(letters: impl IntoIterator<Item = &'a Letter>) -> Option<u32> {
    let is_a_result = |mail: &Mail| mail.kind == Kind::Report || mail.from == CONVENE || is_job_name(&mail.from);
    letters.into_iter().filter(|letter| !is_a_result(&letter.mail)).map(|letter| letter.mail.hop).min()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::mail::Host;

    fn mail(from: &str, hop: u32) -> [Letter; 1] {
        [Letter::unread(Mail { hop, ..Mail::new("p", (from, Host::Codex), "me", Kind::Message, String::new()) })]
    }

    #[test]
    fn the_count_runs_through_a_job_and_ends_with_a_persons_turn() {
        let mut cause = TurnCause::default();
        cause.begin(&mail("ann", 3), 0);
        assert_eq!(cause.next_hop(true, 0), 4);
        cause.end();
        cause.begin(&mail("codex-job-0123abcd", 0), 0);
        assert_eq!(cause.next_hop(true, 0), 4);

        cause.end();
        assert_eq!(cause.next_hop(true, 0), 0);
        cause.end();
        cause.begin(&mail("codex-job-0123abcd", 0), 0);
        assert_eq!(cause.next_hop(true, 0), 0);
    }

    #[test]
    fn without_hooks_the_count_lapses() {
        let mut cause = TurnCause::default();
        cause.begin(&mail("ann", 3), 0);
        let later = UNOBSERVED_TURN_MS;
        assert_eq!([cause.next_hop(false, 1), cause.next_hop(false, later), cause.next_hop(true, later)], [4, 0, 4]);
    }
}
