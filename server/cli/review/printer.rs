//! Decides which format goes to stdout and to the `--out` file, writes them, and turns a verdict into an exit code.

use super::{Format, ReportFlags, report::TextReport};
use crate::{
    cli::{Output, output::json_line},
    host::{files, platform},
    http::api::{Failure, reviews::ReviewView},
    model::{Error, Result, text},
    reviews::{
        json, markdown,
        model::FailOn,
        sarif,
        summary::{Summary, Verdict},
    },
};
use serde::Serialize;
use std::{
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

const CHANGES_NEEDED: u8 = 3;

pub struct Printer {
    stdout: Format,
    file: Option<ReportFile>,
    fail_on: Option<FailOn>,
}

struct ReportFile {
    path: PathBuf,
    format: Format,
}

/// What this command knows of a review that the review itself does not.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Notes {
    /// Whether the review's heading has been printed on stderr.
    #[serde(skip)]
    pub is_announced: bool,
    /// Whether this command goes on to fix the findings.
    #[serde(skip)]
    pub is_fixed_next: bool,
    /// Whether an earlier review is shown in place of a new one.
    pub is_repeat: bool,
    /// Whether the code is no longer what the review saw, if that was looked at.
    pub has_changed_since: Option<bool>,
}

#[derive(Serialize)]
struct JsonReport<'a> {
    #[serde(flatten)]
    document: json::Document<'a>,
    #[serde(flatten)]
    notes: Notes,
}

impl Printer {
    /// This cannot fail, so that even a refusal of the flags is printed in the right format.
    pub(super) fn new(flags: &ReportFlags, asks_for_json: bool) -> Self {
        Self {
            stdout: stdout_format(flags, asks_for_json, io::stdout().is_terminal()),
            file: None,
            fail_on: flags.fail_on,
        }
    }

    /// Checks the flags and the `--out` file, before anything is paid for.
    pub(super) fn prepare(&mut self, flags: &ReportFlags, asks_for_json: bool) -> Result<()> {
        match &flags.out {
            Some(path) if path == Path::new("-") => {
                return Err(Error::invalid("--out needs a file.").hint("Without it, the report goes to stdout."));
            }
            Some(path) => {
                let format = flags.format.unwrap_or_else(|| format_of(path));
                self.file = Some(ReportFile { path: files::writable_file(path)?, format });
            }
            None if asks_for_json && flags.format.is_some_and(|format| format != Format::Json) => {
                let error = Error::invalid("--json and --format ask for different formats.");
                return Err(error.hint("Drop one, or add --out for a file in that format."));
            }
            None => {}
        }
        Ok(())
    }

    /// The files that this command writes.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = platform::redirections();
        files.extend(self.file.as_ref().map(|file| file.path.clone()));
        files
    }

    /// Whether the format can hold nothing but a review's result.
    pub fn needs_findings(&self) -> bool {
        matches!(self.stdout, Format::Markdown | Format::Sarif)
    }

    /// Where to print anything that is not a report.
    pub fn output(&self) -> Output {
        Output { json: self.stdout == Format::Json }
    }

    /// Prints a review, and returns the exit code for its verdict.
    pub fn report(&self, ReviewView { run: mut review, url }: ReviewView, notes: Notes) -> ExitCode {
        review.config.fail_on = self.fail_on.unwrap_or(review.config.fail_on);
        let summary = Summary::of(&review);
        let plain = TextReport::plain(&summary, &url, notes);
        let render = |format| match format {
            Format::Text => plain.whole(),
            Format::Json => json_line(&JsonReport { document: json::document(&summary, &url), notes }),
            Format::Markdown => markdown::render(&summary, &url),
            Format::Sarif => json_line(&sarif::log(&summary, &url)),
        };
        // The findings are printed even if the file cannot be written.
        let mut written = Ok(());
        if let Some(file) = &self.file {
            written = files::write_private(&file.path, &render(file.format));
        }
        let printed = match self.stdout {
            Format::Text => TextReport::for_stdout(&summary, &url, notes).whole(),
            format => render(format),
        };
        match io::stdout().write_all(printed.as_bytes()).and_then(|()| io::stdout().flush()) {
            // A reader that has gone away, as `head` does, is not our error. A full disk is.
            Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
                written = Err(Error::io("write to", Path::new("standard output"), &cause));
            }
            _ => {}
        }
        // A person who reads the log of a hook or of CI learns the result there, whatever a program is given.
        if self.stdout != Format::Text {
            Output::alert(plain.brief().trim_end());
        }
        if let Err(error) = written {
            let hint = format!("`convene review show {}` gives the report again, at no cost.", review.short_id());
            Output::alert(&format!("error: {}", error.hint(hint)));
            return ExitCode::FAILURE;
        }
        match summary.verdict {
            Some(Verdict::Pass | Verdict::NothingToReview) => ExitCode::SUCCESS,
            Some(Verdict::ChangesNeeded) => CHANGES_NEEDED.into(),
            Some(Verdict::Incomplete) | None => ExitCode::FAILURE,
        }
    }

    pub fn fail(&self, error: Error) -> ExitCode {
        // The message may hold the name of a file in the change.
        let lines: Vec<String> = error.to_string().split('\n').map(text::visible).collect();
        Output::alert(&format!("error: {}", lines.join("\n")));
        if self.stdout == Format::Json {
            self.output().show(&Failure::from(error), String::new);
        }
        ExitCode::FAILURE
    }
}

/// With `--out`, `--format` is the file's, and stdout has text unless a program seems to be reading it.
fn stdout_format(flags: &ReportFlags, asks_for_json: bool, is_terminal: bool) -> Format {
    match flags.format {
        _ if asks_for_json => Format::Json,
        Some(format) if flags.out.is_none() => format,
        None | Some(Format::Json) if !is_terminal => Format::Json,
        _ => Format::Text,
    }
}

fn format_of(path: &Path) -> Format {
    let name = path.to_string_lossy().to_lowercase();
    let endings =
        [(".sarif", Format::Sarif), (".sarif.json", Format::Sarif), (".md", Format::Markdown), (".txt", Format::Text)];
    endings.into_iter().find(|(ending, _)| name.ends_with(ending)).map_or(Format::Json, |(_, format)| format)
}
