//! Runs `git`. It runs as the user and under no tier, so it is kept from starting what a repository names.

use crate::{
    host::platform,
    model::{Env, Error, ErrorKind, Result, text},
};
use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

const OUTPUT_LIMIT: usize = 64 << 20;

#[derive(Clone)]
pub struct Git {
    program: PathBuf,
    folder: PathBuf,
    env: Env,
    patience: Duration,
}

pub struct Said {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Git {
    pub fn new(folder: &Path, env: &Env) -> Result<Self> {
        let program = platform::find_program("git", env)
            .ok_or_else(|| Error::new(ErrorKind::GitFailed, "`git` is not installed, or not on PATH."))?;
        let mut env = env.clone();
        super::remove_repository_variables(&mut env);
        let git = Self { program, folder: folder.to_owned(), env, patience: Duration::from_secs(300) };
        let git = git.with("LC_ALL", "C").with("GIT_OPTIONAL_LOCKS", "0").with("GIT_TERMINAL_PROMPT", "0");
        Ok(git
            .setting("core.fsmonitor", "false")
            .setting("core.hooksPath", "/dev/null")
            .setting("core.quotePath", "false"))
    }

    /// For a look at any folder, whose repository an agent may have made: no filter of its own runs, nor a fetch.
    pub async fn wary(mut self) -> Result<Self> {
        self.patience = Duration::from_secs(10);
        let listing =
            self.try_run(["config", "-z", "--show-scope", "--name-only", "--get-regexp", "^filter[.]"], b"").await?;
        let listing = String::from_utf8(listing.stdout)
            .map_err(|_| Error::new(ErrorKind::GitFailed, "The name of a git filter is not Unicode."))?;
        for pair in listing.split('\0').collect::<Vec<_>>().chunks_exact(2) {
            if !["global", "system"].contains(&pair[0]) {
                self = self.setting(pair[1], "");
            }
        }
        Ok(self.with("GIT_ALLOW_PROTOCOL", "none").with("GIT_NO_LAZY_FETCH", "1"))
    }

    pub fn with(mut self, variable: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.set(variable, value.as_ref());
        self
    }

    pub fn setting(self, key: &str, value: &str) -> Self {
        let count: u32 = self.env.get("GIT_CONFIG_COUNT").and_then(|count| count.parse().ok()).unwrap_or(0);
        self.with(&format!("GIT_CONFIG_KEY_{count}"), key)
            .with(&format!("GIT_CONFIG_VALUE_{count}"), value)
            .with("GIT_CONFIG_COUNT", count.saturating_add(1).to_string())
    }

    /// For a command that prints one line.
    pub async fn line<const N: usize>(&self, args: [&str; N]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(args).await?).trim_end_matches('\n').to_owned())
    }

    pub async fn run<const N: usize>(&self, args: [&str; N]) -> Result<Vec<u8>> {
        self.feed(args, b"").await
    }

    pub async fn feed<const N: usize>(&self, args: [&str; N], input: &[u8]) -> Result<Vec<u8>> {
        let said = self.try_run(args, input).await?;
        if said.code == Some(0) { Ok(said.stdout) } else { Err(said.failure(args[0])) }
    }

    /// For a command whose exit code is an answer.
    pub async fn try_run<const N: usize>(&self, args: [&str; N], input: &[u8]) -> Result<Said> {
        let failed = |why: String| Error::new(ErrorKind::GitFailed, format!("`git {}` {why}.", args[0]));
        let run = async {
            let mut child = tokio::process::Command::new(&self.program)
                .args(args)
                .current_dir(&self.folder)
                .env_clear()
                .envs(self.env.iter())
                .stdin(Stdio::piped())
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .process_group(0)
                .kill_on_drop(true)
                .spawn()?;
            let mut group = ProcessGroup(child.id());
            let stdin = child.stdin.take();
            let write = async {
                if let Some(mut stdin) = stdin {
                    // Its exit code says more than a broken pipe does.
                    let _ = stdin.write_all(input).await;
                }
                Ok(())
            };
            let ((), stdout, stderr) = tokio::try_join!(write, read(child.stdout.take()), read(child.stderr.take()))?;
            let stderr = String::from_utf8_lossy(&stderr).into_owned();
            let code = child.wait().await?.code();
            group.0.take();
            std::io::Result::Ok(Said { code, stdout, stderr })
        };
        match tokio::time::timeout(self.patience, run).await {
            Ok(said) => said.map_err(|cause| failed(format!("could not be run in {}: {cause}", self.folder.display()))),
            Err(_) => Err(failed(format!("took over {} s", self.patience.as_secs()))),
        }
    }
}

/// Ends a git that was cancelled or took too long, with the other gits and the filters that it started.
struct ProcessGroup(Option<u32>);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = self.0.and_then(|pid| i32::try_from(pid).ok()) {
            platform::kill_group(leader);
        }
    }
}

impl Said {
    pub fn failure(&self, command: &str) -> Error {
        Error::new(ErrorKind::GitFailed, format!("`git {command}` failed: {}", text::head(self.stderr.trim(), 600)))
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(OUTPUT_LIMIT as u64 + 1).read_to_end(&mut bytes).await?;
    }
    if bytes.len() > OUTPUT_LIMIT {
        return Err(std::io::Error::other(format!("it printed over {} MiB", OUTPUT_LIMIT >> 20)));
    }
    Ok(bytes)
}
