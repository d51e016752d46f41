//! `convene manifest`.

use super::{
    Folder, Output, RoleLookup,
    client::{self, Client},
    credit::Credit,
    output, starter,
};
use crate::{
    host::{
        Home, files, outputs,
        platform::{self, StopSignals},
    },
    http::api::manifests::{CancelManifest, ManifestStarted, WatchManifest},
    jobs::model::Spec,
    manifests::{
        self, Limits,
        model::{Entry, Outcome, Run},
    },
    model::{Error, Result, text, turn_options::TextSeat},
    runtime,
    store::Store,
};
use indicatif::{ProgressBar, ProgressStyle};
use std::{
    cell::RefCell,
    collections::HashSet,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    time::Duration,
};

/// Run all the jobs in a JSON file
///
/// Each job's envelope goes to RESULTS_DIR/ID.json, and a job whose answer is already there is skipped. Prints a
/// summary, and exits 0 if every job succeeded. Ctrl-C stops the run.
#[derive(clap::Args)]
pub struct Manifest {
    /// The manifest
    file: PathBuf,
    /// How many jobs run at once on each backend, as in codex=2,default=4 [default: 3]
    #[arg(long, value_name = "LIMITS")]
    concurrency: Option<String>,
    /// Where the envelopes go [default: .agents/results in the project folder]
    #[arg(long, value_name = "DIR")]
    results_dir: Option<PathBuf>,
    /// Retries for each job that sets none itself
    #[arg(long, value_name = "N", default_value_t = 0)]
    retries: u8,
    /// Run again the jobs whose answer was empty
    #[arg(long)]
    retry_nonretryable: bool,
    /// Skip the jobs that have an answer, even if the code has changed since the last run
    #[arg(long)]
    keep_results: bool,
    #[command(flatten)]
    credit: Credit,
    #[command(flatten)]
    folder: Folder,
    #[command(flatten)]
    lookup: RoleLookup,
}

impl Manifest {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let request = self.request(home)?;
        let client = starter::server(home).await?;
        for folder in request.items.iter().map(|item| &item.spec.cwd).chain([&request.cwd]).collect::<HashSet<_>>() {
            starter::visit(&client, folder).await;
        }
        let signals = StopSignals::listen().map_err(Error::internal)?;
        let ManifestStarted { run, url, warnings } = client.call(&request).await?;
        let progress = Progress::new(&run, &url);
        warnings.iter().for_each(|warning| progress.say(warning));
        let stop = async {
            client.call(&CancelManifest { id: run.id.clone() }).await?;
            progress.follow(&client, &run.id).await
        };
        let ended = client::cancellable(signals, progress.follow(&client, &run.id), stop).await;
        progress.bar.finish_and_clear();
        let run = ended.unwrap_or_else(|_| last_known(run, home));

        let mut summary = run.summary();
        (summary["url"], summary["warnings"]) = (url.into(), warnings.into());
        output.show(&summary, || readable(&run));
        Ok(if run.succeeded() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn request(&self, home: &Home) -> Result<manifests::Manifest> {
        let (cwd, env) = (self.folder.resolve()?, self.credit.env());
        let catalog = runtime::roster(&self.lookup.resolve()?, &cwd, &env, home)?;
        let backends: Vec<&str> = catalog.backends().iter().map(|backend| backend.name()).collect();
        let limits = Limits::parse(self.concurrency.as_deref().unwrap_or_default(), &backends)?;

        let mut base = Spec { cwd: cwd.clone(), retry_nonretryable: self.retry_nonretryable, ..Spec::default() };
        (base.second_turns.retries, base.options.text_seat) = (self.retries, TextSeat::IfExported);
        self.lookup.resolve()?.apply(&mut base);
        base.redirections = platform::redirections();
        let items = manifests::read(&self.file, &base)?;
        let file = self.file.canonicalize().unwrap_or(self.file.clone()).to_string_lossy().into_owned().into();
        let default_dir = cwd.join(".agents/results");
        let results_dir = files::writable_folder(self.results_dir.as_ref().unwrap_or(&default_dir), "results folder")?;
        if self.results_dir.is_none() {
            outputs::hide_from_git(&results_dir)?;
        }
        Ok(manifests::Manifest { file, cwd, results_dir, limits, keep_results: self.keep_results, items, env })
    }
}

/// A line on stderr for each job that runs or fails, above a bar where that is a terminal.
struct Progress {
    bar: ProgressBar,
    shown: RefCell<HashSet<String>>,
}

impl Progress {
    fn new(run: &Run, url: &str) -> Self {
        let style =
            ProgressStyle::with_template("{bar:24} {elapsed} · {wide_msg}").unwrap_or(ProgressStyle::default_bar());
        let progress =
            Self { bar: ProgressBar::new(run.entries.len() as u64).with_style(style), shown: RefCell::default() };
        progress.say(&format!("Running {}. Watch them at {url}", text::count(run.entries.len(), "job")));
        progress.bar.set_message(run.progress());
        progress.bar.enable_steady_tick(Duration::from_secs(1));
        progress
    }

    async fn follow(&self, client: &Client, id: &str) -> Result<Run> {
        loop {
            let seen = self.shown.borrow().len();
            let run = client.call(&WatchManifest { id: id.to_owned(), seen }).await?;
            self.show(&run);
            if run.ended_ms.is_some() {
                return Ok(run);
            }
            // Each look brings the whole run, so a long one is looked at less often.
            tokio::time::sleep(Duration::from_micros(100 * run.entries.len() as u64)).await;
        }
    }

    fn show(&self, run: &Run) {
        let mut shown = self.shown.borrow_mut();
        for (Entry { id, .. }, outcome) in ended(run) {
            if shown.insert(id.clone()) && !(outcome.skipped && outcome.succeeded()) {
                let why = outcome.problem().map(|problem| format!(". {problem}")).unwrap_or_default();
                self.say(&format!("[{}/{}] {id}: {}{why}", shown.len(), run.entries.len(), outcome.word()));
            }
        }
        self.bar.set_position(shown.len() as u64);
        self.bar.set_message(run.progress());
    }

    fn say(&self, line: &str) {
        let _ = self.bar.suspend(|| writeln!(io::stderr(), "{}", text::strip_escapes(line)));
    }
}

fn ended(run: &Run) -> impl Iterator<Item = (&Entry, &Outcome)> {
    run.entries.iter().filter_map(|entry| Some((entry, entry.outcome.as_ref()?)))
}

/// What the database says of a run whose end was not heard.
fn last_known(run: Run, home: &Home) -> Run {
    let database = home.database();
    let mut run = Store::peek(&database, |db| db.manifest(&run.id)).unwrap_or(run);
    manifests::abandon(&mut run, |entry| {
        Store::peek(&database, |db| entry.job.as_ref().map(|id| db.job(id.as_str())).transpose()).ok()?
    });
    run
}

fn readable(run: &Run) -> String {
    let problem = |(entry, outcome): (&Entry, &Outcome)| {
        let why = outcome.problem();
        let job = entry.job.as_ref().filter(|_| outcome.in_worktree).and_then(|job| job.as_str().get(..8));
        let next = job.map(|job| format!("Its changes wait in a worktree: `convene jobs diff {job}`."));
        why.or(next).map(|said| vec![entry.id.clone(), outcome.word(), said])
    };
    let problems = output::table(&ended(run).filter_map(problem).collect::<Vec<_>>());
    format!("{problems}{}\nThe results are in {}.", run.progress(), run.results_dir.display())
}
