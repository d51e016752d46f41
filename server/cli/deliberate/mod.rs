//! Declares the flags, subcommands and help of `convene deliberate`, which holds a vote under a policy that is given
//! in full. `convene vote` fills the policy in, and has the same subcommands.

mod follow;
mod propose;
mod run;
mod verify;
mod vote;

pub use vote::Vote;

use super::{Folder, Question, RoleLookup, browser::Browser, credit::Credit};
use crate::http::Format;
use clap::{Args, Subcommand};
use std::path::PathBuf;

/// Hold a vote on fixed options, under a fixed policy, with a ledger that can be checked
///
/// The question, --seats, --options, --quorum, --rounds, --max-attempts and --deadline are all required. Exits 0 only
/// if the vote is DECIDED or WAITING_HUMAN. Ctrl-C cancels it. `convene vote` needs only the question and the options.
#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Deliberate {
    #[command(subcommand)]
    verb: Option<AnyVerb>,
    #[command(flatten)]
    new: NewVote,
    #[command(flatten)]
    folder: Folder,
}

#[derive(Args)]
struct NewVote {
    #[command(flatten)]
    question: Question,
    /// Two to ten agents
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    seats: Option<Vec<String>>,
    /// The ids of two or more options
    #[arg(long, value_name = "X,Y", value_delimiter = ',')]
    options: Option<Vec<String>>,
    /// What an option means; may be repeated
    #[arg(long, value_name = "ID=TEXT")]
    describe: Vec<String>,
    /// How many of all the seats must vote for one option: a count, a fraction such as 2/3, or `all`
    #[arg(long, value_name = "RULE", allow_hyphen_values = true)]
    quorum: Option<String>,
    /// At most this many rounds, from 1 to 10
    #[arg(long, value_name = "N")]
    rounds: Option<usize>,
    /// At most this many turns in all, whatever happens
    #[arg(long, value_name = "N")]
    max_attempts: Option<usize>,
    /// How long the whole vote may take, its approval included
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true)]
    deadline: Option<String>,
    /// How long each turn may run [default: a round's share of the time that is left]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true)]
    seat_timeout: Option<String>,
    /// An option that reaches the quorum counts only once you approve it
    #[arg(long)]
    require_human_approval: bool,
    #[command(flatten)]
    credit: Credit,
    #[command(flatten)]
    consents: Consents,
    /// What the decision is filed under [default: the question]
    #[arg(long, value_name = "TEXT")]
    topic: Option<String>,
    /// Giving the same id again waits for the first vote, and starts no other
    #[arg(long, value_name = "ID")]
    command_id: Option<String>,
    /// Keep the result in this file, from the start and after each round
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Its run folder is made in DIR/deliberations [default: $SUMMON_RUNS_DIR, or runs in Convene's folder]
    #[arg(long, alias = "results-dir", value_name = "DIR")]
    run_dir: Option<PathBuf>,
    /// Show the policy and the most turns that it allows; calls nobody
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    lookup: RoleLookup,
    #[command(flatten)]
    context: super::operator::context::ForVote,
}

#[derive(Args)]
struct Consents {
    /// Seat this agent although it has no tools; may be repeated
    #[arg(long, value_name = "SEAT", value_delimiter = ',')]
    text_only_consent: Vec<String>,
    /// Run this seat unconfined, in a throwaway worktree, if it cannot be held to read-only; may be repeated
    #[arg(long, value_name = "SEAT", value_delimiter = ',')]
    full_authority_consent: Vec<String>,
}

#[derive(Subcommand)]
enum AnyVerb {
    #[command(flatten)]
    Served(Verb),
    /// Check an exported ledger, recompute its outcome, and print its head digest; needs no server
    Verify {
        /// The JSON Lines export, or `-` for stdin
        file: PathBuf,
        /// Also require this head digest, which catches a chain that was rewritten whole
        #[arg(long, value_name = "DIGEST")]
        head: Option<String>,
    },
}

/// Those that need the server.
#[derive(Subcommand)]
enum Verb {
    /// Show a vote's state, as computed from its checked ledger; calls nobody
    Status(Which),
    /// The same, with every entry
    Replay(Which),
    /// Bring the ledger up to date after a crash; calls nobody, and exits 1 while a turn's spend is uncertain
    Recover(Which),
    /// Go on after a crash or a pause, and wait for the end
    Resume {
        #[command(flatten)]
        args: CommandArgs,
        /// Ask again the seats whose turns were cut off, although those may have been paid for
        #[arg(long)]
        retry_indeterminate: bool,
        /// Count those seats as absent
        #[arg(long, conflicts_with = "retry_indeterminate")]
        skip_indeterminate: bool,
        #[command(flatten)]
        credit: Credit,
    },
    /// Make the option that reached the quorum the decision
    Approve(CommandArgs),
    /// Reject the option that reached the quorum
    Deny(CommandArgs),
    /// End a vote with no decision
    Cancel(CommandArgs),
    /// List this project's votes, newest first
    List {
        /// How many
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: u32,
    },
    /// Show a ledger in the atlas, and print a view link, which reads that one page
    Open {
        #[command(flatten)]
        which: Which,
        /// Where to open it
        #[arg(long, value_enum, default_value_t)]
        browser: Browser,
    },
    /// Print a ledger, a page of it, or a decision record
    Export {
        #[command(flatten)]
        which: Which,
        /// What to make of it [default: as --out ends, or else jsonl]
        #[arg(long, value_enum)]
        format: Option<Format>,
        /// Write it to this file instead
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
    },
}

#[derive(Args)]
struct Which {
    /// The vote's id, or the start of its digits
    #[arg(value_name = "RUN_ID")]
    id: String,
    /// Also export its run folder to DIR/deliberations
    #[arg(long, alias = "results-dir", value_name = "DIR")]
    run_dir: Option<PathBuf>,
}

#[derive(Args)]
struct CommandArgs {
    #[command(flatten)]
    which: Which,
    /// Giving the same id again changes nothing
    #[arg(long, value_name = "ID")]
    command_id: Option<String>,
}

impl Deliberate {
    pub fn is_for_people(&self) -> bool {
        self.verb.as_ref().is_some_and(AnyVerb::is_for_people)
    }
}

impl AnyVerb {
    fn is_for_people(&self) -> bool {
        matches!(self, Self::Served(Verb::Export { out: None, .. }))
    }
}
