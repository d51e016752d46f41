//! Declares the flags, subcommands and help of `convene review`.

mod post;
mod printer;
mod progress;
mod report;
mod start;
mod verbs;

use super::{Folder, Output, credit::Credit, implement::FixFlags};
use crate::{host::Home, model::Result, reviews::model::FailOn};
use clap::{ArgGroup, Args, Subcommand, ValueEnum};
use printer::Printer;
use std::{path::PathBuf, process::ExitCode};

const EXAMPLES: &str = "Examples:
  convene review
  convene review --uncommitted --with claude,codex
  convene review --pr 42 --post
  convene review -- src/orders";

/// Have several vendors review a change, and get one checked list of findings
///
/// With no flags, it reviews this branch against its base, with uncommitted and untracked files. Exits 0 for a pass or
/// nothing to review, 3 if changes are needed, and 1 if the review is incomplete or fails. Ctrl-C cancels the review.
/// The `[review]` table of .agents/convene.toml can change the defaults.
#[derive(Args)]
#[command(args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
pub struct Review {
    #[command(subcommand)]
    verb: Option<Verb>,
    #[command(flatten)]
    new: NewReview,
    #[command(flatten)]
    folder: Folder,
}

#[derive(Args)]
#[command(group(ArgGroup::new("target").args(["diff", "staged", "uncommitted", "base", "commit", "job", "pr", "file"])))]
struct NewReview {
    /// Review the diff that is piped in
    #[arg(value_name = "-")]
    diff: Option<String>,
    /// Review only these files and folders
    #[arg(last = true, conflicts_with = "file")]
    paths: Vec<String>,
    /// Review what is staged
    #[arg(long)]
    staged: bool,
    /// Review what is not committed, with untracked files
    #[arg(long)]
    uncommitted: bool,
    /// Review this branch against its merge base with REF
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Review one commit, or a range such as A..B
    #[arg(long, value_name = "REV")]
    commit: Option<String>,
    /// Review what a job changed in its worktree
    #[arg(long, value_name = "ID")]
    job: Option<String>,
    /// Review a GitHub pull request, through your `gh`
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    pr: Option<u64>,
    /// Review a plan or another document against the code
    #[arg(long, value_name = "FILE")]
    file: Option<PathBuf>,
    /// The agents to ask [default: up to three installed vendors that can be read-only]
    #[arg(long, visible_alias = "with", value_name = "A,B", value_delimiter = ',')]
    reviewers: Option<Vec<String>>,
    /// What the reviewers should look at most
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    focus: Option<String>,
    /// Do not have another vendor check what only one reviewer found
    #[arg(long)]
    no_verify: bool,
    /// Have that checked, although the project's settings turn it off
    #[arg(long, conflicts_with = "no_verify")]
    verify: bool,
    /// Ask again, even if these reviewers have reviewed this very change
    #[arg(long)]
    fresh: bool,
    /// How long each turn may run [default: 20m]
    #[arg(long, value_name = "DURATION", allow_hyphen_values = true)]
    timeout: Option<String>,
    #[command(flatten)]
    credit: Credit,
    #[command(flatten)]
    report: ReportFlags,
    /// Post the result on the pull request, through your `gh`
    #[arg(long, conflicts_with = "background")]
    post: bool,
    /// Then fix its findings on a new branch, as `convene implement --from-review` does
    #[arg(long, conflicts_with_all = ["background", "dry_run", "post", "format", "out"])]
    fix: bool,
    #[command(flatten)]
    fix_flags: FixFlags,
    /// Start the review and exit 0 at once; `review show --wait` gives the result
    #[arg(long, conflicts_with = "out")]
    background: bool,
    /// Show the files, the reviewers and the turns; calls nobody
    #[arg(long, conflicts_with_all = ["out", "background"])]
    dry_run: bool,
}

/// How a review's result is judged and printed.
#[derive(Args, Default)]
struct ReportFlags {
    /// The least severity that needs changes [default: high, or what the review was started with]
    #[arg(long, value_enum, value_name = "SEVERITY")]
    fail_on: Option<FailOn>,
    /// The report's format [default: text on a terminal, else json; for --out, by the file's extension]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write the report to this file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
    Sarif,
}

#[derive(Subcommand)]
enum Verb {
    /// List this project's reviews, newest first
    List {
        /// How many
        #[arg(long, value_name = "N", default_value_t = 20)]
        limit: u32,
    },
    /// Print a review, and exit as it did; calls nobody
    Show {
        #[command(flatten)]
        which: Which,
        /// Wait for a review that is running; without this, one that is running exits 1
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        report: ReportFlags,
    },
    /// Ask again for what failed or was cut off, and wait for the end; no finished turn is repeated
    Resume {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        credit: Credit,
        #[command(flatten)]
        report: ReportFlags,
    },
    /// Stop a review; what has been answered is kept for a resume
    Cancel(Which),
    /// Stop a finding from counting, in this review and in later ones of its branch
    #[command(allow_missing_positional = true)]
    Dismiss {
        #[command(flatten)]
        which: Which,
        /// The finding's id, such as f2
        finding: String,
        /// Why it does not count
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true, required_unless_present = "undo")]
        reason: Option<String>,
        /// Make a dismissed finding count again
        #[arg(long, conflicts_with = "reason")]
        undo: bool,
    },
    /// Post a review on its GitHub pull request, through your `gh`; what is there already is not posted again
    Post {
        #[command(flatten)]
        which: Which,
        /// The pull request [default: the review's own, or that of its branch]
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
        pr: Option<u64>,
        /// Show what would be posted; posts nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Show what each reviewer has found in this project, and what it has cost
    Stats {
        /// Count only the reviews of the last N days
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
        days: Option<u16>,
        /// Count the reviews of every project
        #[arg(long)]
        all: bool,
    },
}

#[derive(Args)]
struct Which {
    /// The review's id, the start of it, or its last four digits [default: the latest in this checkout]
    #[arg(value_name = "REVIEW_ID")]
    id: Option<String>,
}

impl Review {
    /// `output` is JSON only if `--json` was given. The printer decides what a pipe gets.
    pub async fn run(self, home: &Home, output: &Output) -> ExitCode {
        let flags = match &self.verb {
            None => &self.new.report,
            Some(Verb::Show { report, .. } | Verb::Resume { report, .. }) => report,
            Some(_) => &ReportFlags::default(),
        };
        let mut printer = Printer::new(flags, output.json);
        let ran = match printer.prepare(flags, output.json) {
            Ok(()) => self.carry_out(home, &printer).await,
            Err(error) => Err(error),
        };
        ran.unwrap_or_else(|error| printer.fail(error))
    }

    async fn carry_out(self, home: &Home, printer: &Printer) -> Result<ExitCode> {
        let cwd = self.folder.resolve()?;
        match self.verb {
            None => self.new.run(cwd, home, printer).await,
            Some(verb) => verb.run(cwd, home, printer).await,
        }
    }
}
