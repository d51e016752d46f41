//! An agent that speaks claude's protocol and costs almost nothing to start, for the tests and the benchmarks.
//!
//! - `stand-in --shell` runs its prompt's first line as a shell command, and answers with the output.
//! - `stand-in --time COMMAND…` is the benchmarks' stopwatch: it runs a command and prints its milliseconds. Node's own
//!   cost of starting a process would flatter every ratio.
//! - Otherwise `STAND_IN_PLAY` chooses what it does before it answers: `hold`, `tick` or `flood MEGABYTES`.

use serde_json::{Value, json};
use std::{
    env,
    io::{self, BufRead, BufWriter, Write},
    process::{self, Command, Stdio},
    thread::{self, sleep},
    time::{Duration, Instant, SystemTime},
};

fn main() -> io::Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    match &args[..] {
        [flag, program, rest @ ..] if flag == "--time" => time(Command::new(program).args(rest)),
        [flag, ..] if flag == "--shell" => run_prompt(),
        _ => play(&env::var("STAND_IN_PLAY").unwrap_or_default()),
    }
}

/// The command gets the whole prompt as its input. If it fails, the stand-in exits with its code and no answer.
fn run_prompt() -> io::Result<()> {
    let prompt = read_prompt()?;
    let command = prompt.lines().next().unwrap_or_default();
    let mut shell = Command::new("sh")
        .args(["-c", command])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    if let Some(mut input) = shell.stdin.take() {
        // A command need not read its input, so the write may block or fail.
        thread::spawn(move || input.write_all(prompt.as_bytes()));
    }
    let output = shell.wait_with_output()?;
    if let Some(code @ 1..) = output.status.code() {
        process::exit(code);
    }
    let printed = String::from_utf8_lossy(&output.stdout);
    answer(&mut io::stdout(), if printed.is_empty() { "Done." } else { &printed })
}

/// Reads the text of the first message. Instructions, if there are any, come on a line before it.
fn read_prompt() -> io::Result<String> {
    for line in io::stdin().lines() {
        let event: Value = serde_json::from_str(&line?)?;
        let text = match &event["message"]["content"] {
            Value::Array(blocks) => blocks.last().and_then(|block| block["text"].as_str()),
            content => content.as_str(),
        };
        if let Some(text) = text {
            return Ok(text.to_owned());
        }
    }
    Err(io::Error::other("the input holds no message"))
}

fn play(script: &str) -> io::Result<()> {
    io::stdin().lock().skip_until(b'\n')?;
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout());
    match script.split_once(' ').unwrap_or((script, "")) {
        ("hold", _) => {
            say(&mut out, "Holding.")?;
            sleep(Duration::from_secs(600));
        }
        ("tick", _) => loop {
            let now = SystemTime::UNIX_EPOCH.elapsed().map_err(io::Error::other)?;
            say(&mut out, &format!("t{} ", now.as_micros()))?;
            sleep(Duration::from_millis(20));
        },
        ("flood", megabytes) => flood(&mut out, megabytes.parse().map_err(io::Error::other)?)?,
        _ => {}
    }
    answer(&mut out, "Done.")
}

/// Prints that many megabytes of tool results.
fn flood(out: &mut impl Write, megabytes: usize) -> io::Result<()> {
    let block = json!({"type": "tool_result", "tool_use_id": "t", "content": "a line of output\n".repeat(216)});
    let line = format!("{}\n", json!({"type": "user", "message": {"content": [block]}}));
    for _ in 0..megabytes * 1_000_000 / line.len() {
        out.write_all(line.as_bytes())?;
    }
    Ok(())
}

fn say(out: &mut impl Write, text: &str) -> io::Result<()> {
    let event = json!({"type": "content_block_delta", "delta": {"type": "text_delta", "text": text}});
    print(out, &json!({"type": "stream_event", "event": event}))
}

fn answer(out: &mut impl Write, text: &str) -> io::Result<()> {
    print(out, &json!({"type": "result", "is_error": false, "result": text, "session_id": "stand-in"}))
}

fn print(out: &mut impl Write, event: &Value) -> io::Result<()> {
    out.write_all(format!("{event}\n").as_bytes())?;
    out.flush()
}

fn time(command: &mut Command) -> io::Result<()> {
    let started = Instant::now();
    let done = command.stdin(Stdio::null()).output()?;
    let elapsed = started.elapsed();
    if !done.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&[done.stdout, done.stderr].concat())));
    }
    writeln!(io::stdout(), "{}", elapsed.as_secs_f64() * 1000.0)
}
