//! The hash chain: each entry names the digest of the one before it, and must be one that the rules allow.

use super::{
    ballot::{Ballot, Binding},
    entry::{AttemptEnd, Entry, Event, Finish},
    machine::Machine,
    policy::Policy,
};
use crate::model::{
    Error, ErrorKind, id, record,
    turn::{Turn, TurnState},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const TRAILER: &str = "ledger_end";

/// As JSON, a ledger is its lines, which are checked whenever they are read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "Vec<String>", try_from = "Vec<String>")]
pub struct Ledger {
    pub entries: Vec<Entry>,
    pub machine: Machine,
}

/// The first thing that is wrong with a ledger.
#[derive(Debug, PartialEq)]
pub enum Flaw {
    /// The entry on this line, counted from 1, is bad for this reason.
    Entry(usize, String),
    Trailer(String),
}

impl Ledger {
    pub fn begin(policy: Policy, at_ms: i64) -> Result<Self, String> {
        let event = Event::RunPrepared { receipt_sha256: policy.digest(), policy: policy.into() };
        let mut ledger = Self { entries: Vec::new(), machine: Machine::begin(&event)? };
        ledger.entries.push(ledger.seal(at_ms, event));
        Ok(ledger)
    }

    /// Checks every digest, every link and every rule.
    pub fn read(lines: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, Flaw> {
        let mut read: Option<Self> = None;
        for (line, number) in lines.into_iter().zip(1..) {
            let checked = |entry: Entry| {
                if entry.seq != number {
                    return Err(format!("it is numbered {}, so an entry is missing or out of order", entry.seq));
                }
                let earlier = read.as_ref().and_then(|ledger| ledger.entries.last());
                if entry.prev.as_ref() != earlier.map(|earlier| &earlier.sha256) {
                    return Err("it does not follow from the digest of the entry before it".into());
                }
                let mut ledger = match read.take() {
                    Some(mut ledger) => ledger.machine.apply(entry.at_ms, &entry.event).map(|()| ledger)?,
                    None => Self { entries: Vec::new(), machine: Machine::begin(&entry.event)? },
                };
                if ledger.seal(ledger.entry_time(entry.at_ms), entry.event.clone()) != entry {
                    return Err("its time, its generation or its fields are not what they must be".into());
                }
                ledger.entries.push(entry);
                Ok(ledger)
            };
            read = Some(parse(line.as_ref()).and_then(checked).map_err(|why| Flaw::Entry(number, why))?);
        }
        read.ok_or(Flaw::Entry(1, "it is missing".into()))
    }

    /// Checks an export as [`Self::read`] does, and its trailer too.
    pub fn verify(export: &str) -> Result<Self, Flaw> {
        let mut lines: Vec<&str> = export.trim_end().lines().collect();
        // A last line with no digest is taken to be the trailer, even if it is damaged.
        let trailer = lines.pop_if(|line| !line.contains("\"sha256\":"));
        let ledger = Self::read(lines)?;
        let count = ledger.entries.len();
        let expected = ledger.trailer();
        let stated =
            trailer.and_then(|line| serde_json::from_str::<Value>(line).ok()).filter(|it| it["event"] == TRAILER);
        match stated.and_then(|stated| stated["count"].as_u64()) {
            _ if trailer == Some(&expected) => Ok(ledger),
            None if trailer.is_none() => Err(Flaw::Trailer(format!("is missing: the file ends at entry {count}"))),
            None => Err(Flaw::Trailer(format!("is missing: line {} is neither it nor an entry", count + 1))),
            Some(stated) if stated > count as u64 => Err(Flaw::Entry(
                count + 1,
                format!("it is missing: the trailer counts {stated}, and there are {count}"),
            )),
            Some(_) => Err(Flaw::Trailer(format!("does not match the {count} entries before it"))),
        }
    }

    /// Appends `event`, with any entries that the rules require before and after it. The error says why `event` was
    /// refused.
    pub fn record(&mut self, now_ms: i64, event: Event) -> Result<(), String> {
        self.catch_up(now_ms);
        self.append(now_ms, event)?;
        self.catch_up(now_ms);
        Ok(())
    }

    /// Appends every entry that the rules require at this time, such as a tally or a change of state.
    pub fn catch_up(&mut self, now_ms: i64) {
        while self.machine.due(self.entry_time(now_ms)).is_some_and(|due| self.append(now_ms, due).is_ok()) {}
    }

    /// Records how an attempt's turn ended, and its ballot.
    pub fn finish(&mut self, now_ms: i64, binding: &Binding, turn: &Turn) -> Result<(), String> {
        let answer = turn.progress.answer();
        let binding = || binding.clone();
        let status = match turn.state() {
            TurnState::Success => AttemptEnd::Answered,
            TurnState::Interrupted if turn.started_ms.is_some() => AttemptEnd::Indeterminate,
            TurnState::Interrupted => AttemptEnd::NotLaunched,
            _ => AttemptEnd::Failed,
        };
        let finish = Finish {
            status,
            error_kind: turn.failure().map(|failure| failure.kind.to_string()),
            served_model: turn.progress.served_model.clone(),
            answer_sha256: if status == AttemptEnd::Answered { Some(id::sha256(answer)) } else { None },
        };
        self.record(now_ms, Event::AttemptFinished { binding: binding(), finish })?;
        if status != AttemptEnd::Answered {
            return Ok(());
        }
        match Ballot::read(answer, &self.machine.policy, &binding()) {
            Ok(ballot) => self.record(now_ms, Event::BallotAccepted { binding: binding(), ballot }),
            Err(reason) => self.record(now_ms, Event::BallotInert { binding: binding(), reason }),
        }
    }

    fn append(&mut self, now_ms: i64, event: Event) -> Result<(), String> {
        let at_ms = self.entry_time(now_ms);
        self.machine.apply(at_ms, &event)?;
        self.entries.push(self.seal(at_ms, event));
        Ok(())
    }

    /// The time for the next entry. It is never before the last entry's, even if the system clock was set back.
    fn entry_time(&self, now_ms: i64) -> i64 {
        self.entries.last().map_or(now_ms, |last| last.at_ms.max(now_ms))
    }

    /// Builds the next entry, with its link to the previous one and its own digest.
    fn seal(&self, at_ms: i64, event: Event) -> Entry {
        let seq = self.entries.len() + 1;
        let prev = self.entries.last().map(|last| last.sha256.clone());
        let generation = self.machine.generation;
        let entry = Entry { seq, at_ms, ts: at_ms / 1000, generation, prev, event, sha256: String::new() };
        Entry { sha256: id::sha256_json(json!(entry)), ..entry }
    }

    /// The digest of the last entry, which identifies the whole chain.
    pub fn head(&self) -> &str {
        self.entries.last().map_or("", |last| &last.sha256)
    }

    pub fn lines(&self) -> Vec<String> {
        self.entries.iter().map(|entry| record::canonical(json!(entry))).collect()
    }

    fn trailer(&self) -> String {
        record::canonical(json!({"event": TRAILER, "count": self.entries.len(), "head": self.head()}))
    }

    pub fn export(&self) -> String {
        self.lines().into_iter().chain([self.trailer()]).map(|line| line + "\n").collect()
    }
}

fn parse(line: &str) -> Result<Entry, String> {
    let mut fields: Value = serde_json::from_str(line).map_err(|_| "it is not whole JSON")?;
    if fields["event"] == TRAILER {
        return Err("it is the trailer, which must be the last line".into());
    }
    fields.as_object_mut().and_then(|fields| fields.remove("sha256")).ok_or("it has no digest")?;
    if record::sealed(fields) != line {
        return Err("it does not match its digest".into());
    }
    serde_json::from_str(line).map_err(|cause| format!("it is no entry that this Convene knows ({cause})"))
}

impl From<Ledger> for Vec<String> {
    fn from(ledger: Ledger) -> Self {
        ledger.lines()
    }
}

impl TryFrom<Vec<String>> for Ledger {
    type Error = Error;

    fn try_from(lines: Vec<String>) -> Result<Self, Error> {
        Ok(Self::read(lines)?)
    }
}

impl From<Flaw> for Error {
    fn from(flaw: Flaw) -> Self {
        let message = match flaw {
            Flaw::Entry(number, why) => format!("Entry {number} of the ledger is bad: {why}."),
            Flaw::Trailer(why) => format!("The ledger's trailer {why}."),
        };
        Self::new(ErrorKind::LedgerInvalid, message)
    }
}
