//! `convene bug-report`: writes a report that holds nothing private, and submits it through `gh` when asked.

use crate::{
    cli::Output,
    host::{self, Home, files, platform},
    model::{BUILD, Env, Error, ErrorKind, Result, VERSION, id, text},
    operator::telemetry::{self, Spool},
};
use clap::Args;
use serde_json::{Value, json};
use std::{
    io::{self, IsTerminal, Write},
    path::{Path, PathBuf},
    process::{Command, ExitCode, Stdio},
};

/// The first line of a report. No other file is submitted.
const HEADING: &str = "# Convene bug report";

/// Write a report with nothing private in it, for you to read and then submit
#[derive(Args)]
pub struct BugReport {
    /// An envelope, a telemetry file or a debug folder [default: the latest telemetry]; to submit, the report
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
    /// A new file to write it to [default: one in ~/.agents/summon-reports]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// What went wrong, in your words, which go in as they are
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    bug_description: Option<String>,
    /// Open an issue with the report that --from names, through your own `gh`
    #[arg(long)]
    submit_github: bool,
    /// Where to open it
    #[arg(long, value_name = "OWNER/REPO")]
    github_repo: Option<String>,
    /// The issue's title
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    bug_title: Option<String>,
}

impl BugReport {
    pub fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let env = host::own_env();
        if self.submit_github {
            return self.submit(&env, output);
        }
        if self.github_repo.is_some() || self.bug_title.is_some() {
            return Err(Error::invalid("--github-repo and --bug-title need --submit-github."));
        }
        let source = self.from.or(Some(Spool(home).file()).filter(|file| file.exists()));
        if source.is_none() && self.bug_description.is_none() {
            return Err(Error::invalid("There is nothing to report on.")
                .hint("Name an envelope with --from, or give a --bug-description."));
        }
        let event = source
            .as_deref()
            .map(latest)
            .transpose()?
            .map(|envelope| format!("\n## The job\n\n```json\n{:#}\n```\n", telemetry::event(&envelope, &env)));
        let report = format!(
            "{HEADING}\n\n{}\n\nConvene {VERSION} ({BUILD:.12}) on {} {}.\n{}",
            self.bug_description.as_deref().unwrap_or("(Say here what you did, and what you expected.)"),
            std::env::consts::OS,
            std::env::consts::ARCH,
            event.unwrap_or_default(),
        );
        let name = format!("bug-{}-{}.md", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"), id::random_hex::<2>());
        let file = self
            .output
            .unwrap_or(env.path("HOME").unwrap_or(home.path().into()).join(".agents/summon-reports").join(name));
        files::write_new(&file, &report)?;
        output.show(&json!({"status": "success", "report_path": file, "submitted": false}), || {
            format!("Wrote {0}. Read it, and then:\n  convene bug-report --submit-github --github-repo OWNER/REPO --from {0}", file.display())
        });
        Ok(ExitCode::SUCCESS)
    }

    fn submit(self, env: &Env, output: &Output) -> Result<ExitCode> {
        crate::cli::must_be_a_person("submit a report")?;
        let Self { from: Some(file), github_repo: Some(repo), output: None, bug_description: None, bug_title, .. } =
            self
        else {
            return Err(Error::invalid(
                "--submit-github takes a report that you have read, in --from, and --github-repo. It writes no report.",
            ));
        };
        let report = files::read_text(&file, 64 << 10)?;
        if !report.starts_with(HEADING) {
            return Err(Error::invalid(format!("A bug report begins with `{HEADING}`, so nothing was sent."))
                .in_file(&file)
                .hint("Run this without --submit-github first."));
        }
        let gh = platform::find_program("gh", env)
            .ok_or(Error::new(ErrorKind::MissingExecutable, "`gh` is not installed, or not on PATH."))?;
        if io::stdin().is_terminal() && !output.agrees(&format!("{report}\nOpen an issue in {repo} with this?")) {
            return Err(Error::new(ErrorKind::Cancelled, "Nothing was sent."));
        }
        let title = bug_title.unwrap_or("Bug report".into());
        let run = || {
            let mut command = Command::new(&gh);
            command.args(["issue", "create", &format!("--repo={repo}"), &format!("--title={title}"), "--body-file=-"]);
            let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
            // The exit code of `gh` says more than a broken pipe does.
            if let Some(mut stdin) = child.stdin.take() {
                let _ = stdin.write_all(report.as_bytes());
            }
            child.wait_with_output()
        };
        let printed = run().map_err(|cause| Error::io("run", &gh, &cause))?;
        if !printed.status.success() {
            return Err(Error::new(
                ErrorKind::BackendFailed,
                format!("`gh` failed: {}", text::head(String::from_utf8_lossy(&printed.stderr).trim(), 600)),
            ));
        }
        let url = String::from_utf8_lossy(&printed.stdout).trim().to_owned();
        output.show(&json!({"status": "success", "report_path": file, "submitted": true, "url": url}), || url.clone());
        Ok(ExitCode::SUCCESS)
    }
}

/// Reads the envelope or the last event in a file, or the newest envelope in a debug folder.
fn latest(source: &Path) -> Result<Value> {
    let dumps = std::fs::read_dir(source)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_name().to_string_lossy().ends_with(".debug.json"));
    let newest = dumps.max_by_key(|dump| dump.metadata().and_then(|meta| meta.modified()).ok()).map(|dump| dump.path());
    let text = files::read_text(newest.as_deref().unwrap_or(source), 256 << 20)?;
    let parse = |text: &str| serde_json::from_str::<Value>(text).ok();
    let last = parse(&text).or_else(|| text.lines().rev().find_map(parse)).unwrap_or_default();
    let found = [&last["envelope"], &last].into_iter().find(|object| object["execution_status"].is_string()).cloned();
    found.ok_or(Error::invalid("It holds no envelope and no event.").in_file(source))
}
