//! The server's executor. It launches a vendor's CLI under a warden, or calls its API, and feeds the output to the
//! backend's driver until there is a verdict or the turn's time is up.

use super::{
    ResolvedAgent, TurnHandle, endpoint,
    executor::{ExecutedTurn, Execution, Executor, PlannedTurn, TurnContext},
    lines::{Lines, Tail},
    process::{Process, Standby},
    prose::Prose,
    scratch,
};
use crate::{
    backends::{self, Cli, Driver, Launch, OutputEnd, Watcher},
    model::{Env, Error, ErrorKind, Result, now_ms, text, turn::Ending},
};
use std::time::Duration;
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
};

/// How long a CLI may take to save its session and exit by itself, once it has answered or failed.
const GRACE_AFTER_ANSWER: Duration = Duration::from_secs(2);
const GRACE_AFTER_FAILURE: Duration = Duration::from_millis(300);
/// How long an agent that is told to stop may take to say that it has.
const GRACE_AFTER_INTERRUPT: Duration = Duration::from_secs(1);
/// How long a CLI may take to print anything before its driver is told.
const FIRST_WORDS: Duration = Duration::from_secs(5);
const OPEN_REQUESTS: usize = 32;
const RAW_OUTPUT_LIMIT: usize = 256 << 10;

pub struct VendorExecutor;

impl Executor for VendorExecutor {
    fn warm_up(&self, agent: &ResolvedAgent) -> Option<Standby> {
        agent.program()?;
        Standby::start().ok()
    }

    fn execute<'a>(&'a self, turn: PlannedTurn<'a>) -> Execution<'a> {
        Box::pin(execute(turn))
    }
}

async fn execute(turn: PlannedTurn<'_>) -> ExecutedTurn {
    let PlannedTurn { context, plan, standby, .. } = turn;
    let TurnContext { handle: live, agent: resolved, .. } = context;
    let _scratch = match plan.scratch.as_ref().map(scratch::lay_out).transpose() {
        Ok(folder) => folder,
        Err(error) => return ExecutedTurn::failed(error),
    };
    live.update(|out| out.progress.details.extend(plan.details));
    let (listener, diagnostics) = mpsc::channel(256);
    let listener = plan.watcher.is_some().then_some(listener);
    let (driver, watcher) = (plan.driver, plan.watcher);
    let mut reader = Reader {
        context,
        live,
        driver,
        watcher,
        diagnostics,
        lines: Lines::default(),
        raw: Tail::default(),
        prose: Prose::default(),
    };
    let mut ending = Ending::default();
    let mut stderr = String::new();
    let (mut secret, mut leftovers) = (None, None);
    let verdict = match plan.launch {
        Launch::Http { url, key, body } => {
            live.mark_launched(None);
            secret.clone_from(&key);
            context.supervise(reader.read_response(&url, key.as_deref(), &body, resolved.env())).await.flatten()
        }
        Launch::Remote => reader.ended(OutputEnd::Exited(None), ""),
        Launch::Process { args, env } => {
            let command = resolved.command(&live.id, args, &env, (&plan.withheld, &plan.blanked));
            match Process::start(standby, live, &command, listener).await {
                Err(error) => Err(error),
                Ok(mut process) => {
                    let heard = context.supervise(reader.read_process(&mut process)).await;
                    if heard.is_err() {
                        reader.interrupt(&mut process).await;
                    }
                    let grace = match heard {
                        Ok(Some(Err(_))) => GRACE_AFTER_FAILURE,
                        Ok(_) => GRACE_AFTER_ANSWER,
                        Err(_) => Duration::ZERO,
                    };
                    let remains = process.end(grace).await;
                    (ending.exit_code, ending.ended_processes, stderr) =
                        (remains.exit_code, remains.ended, remains.stderr);
                    leftovers = remains.leftovers;
                    let silent = || match remains.was_signalled {
                        true => Err(Error::new(
                            ErrorKind::Cancelled,
                            "The turn was ended by a signal from outside Convene.",
                        )),
                        false => reader.exited(ending.exit_code, &stderr, resolved.agent().backend.cli()),
                    };
                    remains.failure.map_or(heard, Err).and_then(|verdict| verdict.unwrap_or_else(silent))
                }
            }
        }
    };

    let verdict = reader.closed(verdict, &stderr);
    ending.failure = context.judge(verdict).err();
    match leftovers {
        Some(leftovers) if ending.failure.is_none() => ending.kept_processes = leftovers.keep().await,
        Some(leftovers) => ending.ended_processes = leftovers.end().await,
        None => {}
    }
    ending.at_ms = Some(now_ms());
    let hide = |text: &str| endpoint::without_key(text, secret.as_deref());
    ending.failure.iter_mut().for_each(|failure| failure.message = hide(&failure.message));
    let mut raw = hide(&reader.raw.into_text());
    if !stderr.trim().is_empty() {
        raw.extend(["\n--- stderr ---\n", &stderr]);
    }
    ExecutedTurn { ending, raw_output: raw }
}

struct Reader<'a> {
    context: TurnContext<'a>,
    live: &'a TurnHandle,
    driver: Box<dyn Driver>,
    watcher: Option<Box<dyn Watcher>>,
    /// Lines of stderr, for the watcher.
    diagnostics: mpsc::Receiver<String>,
    lines: Lines,
    raw: Tail<RAW_OUTPUT_LIMIT>,
    prose: Prose,
}

impl Reader<'_> {
    /// `None` means that the output ended without a verdict.
    async fn read_process(&mut self, process: &mut Process) -> Option<Result<()>> {
        // One steering message is with the vendor at a time.
        let (mut steering, mut awaited) = (self.live.accept_steering(), None::<oneshot::Sender<bool>>);
        self.start();
        let (mut buffer, mut is_silent) = (vec![0; 64 << 10], true);
        let long_silence = tokio::time::Instant::now() + FIRST_WORDS;
        let mut approvals = JoinSet::new();
        let mut slow_messages = JoinSet::new();
        loop {
            for (token, request) in self.live.update(|out| out.take_requests()) {
                if approvals.len() >= OPEN_REQUESTS {
                    return Some(Err(Error::new(
                        ErrorKind::BackendFailed,
                        "The agent asked for too many approvals at once.",
                    )));
                }
                self.live.update(|out| out.delayed(&format!("it waits for approval of {}", request.tool)));
                let ruling = self.context.ask_approval(request);
                approvals.spawn(async { (token, ruling.await) });
            }
            let (input, steered) = self.live.update(|out| {
                for write in out.take_slow_messages() {
                    slow_messages.spawn_blocking(write);
                }
                (out.take_input(), out.take_steered())
            });
            input.into_iter().for_each(|input| process.send(input));
            if let Some((taken, reply)) = steered.and_then(|taken| Some((taken, awaited.take()?))) {
                let _ = reply.send(taken);
            }
            let due_at = self.driver.reply_due_at().map(tokio::time::Instant::from_std);
            tokio::select! {
                () = tokio::time::sleep_until(due_at.unwrap_or(long_silence)), if due_at.is_some() => {
                    return Some(Err(self.driver.overdue()));
                }
                Some((message, reply)) = steering.recv(), if awaited.is_none() => {
                    awaited = Some(reply);
                    self.live.update(|out| self.driver.steer(&message, out));
                }
                Some(Ok((token, ruling))) = approvals.join_next() => self.live.update(|out| {
                    out.progress.delay.take_if(|_| approvals.is_empty());
                    self.driver.answer_approval(token, &ruling, out);
                }),
                Some(written) = slow_messages.join_next() => match written {
                    Ok(written) => self.live.update(|out| out.send_written(&written)),
                    Err(cause) => return Some(Err(Error::internal(cause))),
                },
                Some(line) = self.diagnostics.recv() => {
                    let verdict = self.live.update(|out| {
                        self.watcher.iter_mut().for_each(|watcher| watcher.diagnostic(&line, out));
                        out.take_verdict()
                    });
                    if verdict.is_some() {
                        return verdict;
                    }
                }
                () = tokio::time::sleep_until(long_silence), if is_silent => {
                    is_silent = false;
                    self.live.update(|out| self.driver.on_silence(out));
                }
                length = process.read(&mut buffer) => {
                    is_silent = false;
                    let verdict = self.feed(if length == 0 { b"\n" } else { &buffer[..length] });
                    if verdict.is_some() || length == 0 {
                        let _ = awaited.zip(self.live.update(|out| out.take_steered())).map(|(reply, taken)| reply.send(taken));
                        return verdict;
                    }
                }
            }
        }
    }

    /// Tells the agent to stop, if its protocol has a way to, and reads what it says until it has.
    async fn interrupt(&mut self, process: &mut Process) {
        if !self.live.update(|out| self.driver.interrupt(out)) {
            return;
        }
        let wind_down = async {
            let mut buffer = vec![0; 64 << 10];
            loop {
                for input in self.live.update(|out| out.take_input()) {
                    process.send(input);
                }
                let length = process.read(&mut buffer).await;
                if length == 0 || self.feed(&buffer[..length]).is_some() {
                    return;
                }
            }
        };
        // The warden ends an agent that does not answer.
        let _ = tokio::time::timeout(GRACE_AFTER_INTERRUPT, wind_down).await;
    }

    async fn read_response(&mut self, url: &str, key: Option<&str>, body: &serde_json::Value, env: &Env) -> Result<()> {
        self.start();
        let mut response = endpoint::post(url, key, body, env).await?;
        let status = response.status();
        if !status.is_success() {
            let retry_after = endpoint::retry_after(&response);
            let body = endpoint::short_body(response).await;
            self.raw.push(body.as_bytes());
            let verdict = self.ended(OutputEnd::HttpStatus(status.as_u16()), &body);
            return verdict.map_err(|error| retry_after.into_iter().fold(error, Error::hint));
        }
        // A connection that breaks is an end like any other: the driver knows whether the answer was whole.
        while let Ok(Some(chunk)) = response.chunk().await {
            if let Some(verdict) = self.feed(&chunk) {
                return verdict;
            }
        }
        self.feed(b"\n").unwrap_or_else(|| self.ended(OutputEnd::HttpStatus(status.as_u16()), ""))
    }

    fn start(&mut self) {
        self.live.update(|out| self.driver.start(out));
    }

    fn feed(&mut self, chunk: &[u8]) -> Option<Result<()>> {
        let json_lines = self.driver.reads_json_lines();
        self.live.update(|out| {
            let mut verdict = None;
            self.lines.feed(chunk, |line| {
                let clean = line.contains('\x1b').then(|| text::strip_escapes(line));
                let line = clean.as_deref().unwrap_or(line);
                if verdict.is_none() {
                    self.driver.line(&line[line.find('{').filter(|_| json_lines).unwrap_or(0)..], out);
                    verdict = out.take_verdict();
                }
                let is_private = out.take_line_is_private();
                if is_private || out.progress.session_id.is_some() || !out.progress.text.is_empty() {
                    self.prose.supersede();
                }
                self.prose.push(line);
                if !is_private && !line.is_empty() {
                    self.raw.push(line.as_bytes());
                    self.raw.push(b"\n");
                }
            });
            verdict
        })
    }

    fn closed(&mut self, verdict: Result<()>, stderr: &str) -> Result<()> {
        self.live.update(|out| {
            if verdict.as_ref().is_err_and(|error| error.kind == ErrorKind::BackendFailed) {
                backends::missing_tool(stderr).into_iter().for_each(|tool| out.detail("tool_failure", tool));
            }
            match &mut self.watcher {
                Some(watcher) => watcher.closed(verdict, out),
                None => verdict,
            }
        })
    }

    /// The program exited without a verdict. If it printed prose in place of its protocol, that is not thrown away.
    fn exited(&mut self, code: Option<i32>, stderr: &str, cli: Option<&Cli>) -> Result<()> {
        let Some(prose) = self.prose.text().map(String::from) else {
            return self.ended(OutputEnd::Exited(code), stderr);
        };
        if let Some(failure) = backends::notice(&prose, cli) {
            return Err(failure);
        }
        let verdict = self.ended(OutputEnd::Exited(code), &format!("{prose}\n{stderr}"));
        let lacks_only_an_answer =
            verdict.as_ref().err().is_none_or(|error| error.kind == ErrorKind::EmptyTerminalResult);
        let was_asked = !self.driver.begins_with_handshake();
        if code != Some(0) || !lacks_only_an_answer || !was_asked {
            return verdict;
        }
        self.live.update(|out| {
            if out.progress.text.is_empty() {
                out.complete_passage(&prose);
                out.progress.is_unstructured = true;
                out.warn(
                    "The CLI printed plain text in place of its usual output, so its tool uses and tokens are unknown.",
                );
            }
        });
        Ok(())
    }

    fn ended(&mut self, output_end: OutputEnd, diagnostics: &str) -> Result<()> {
        self.live.update(|out| self.driver.ended(output_end, diagnostics, out))
    }
}
