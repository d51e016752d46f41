//! The benchmarks' agent, which speaks claude's protocol and costs almost nothing; and their stopwatch.
//!
//! `stand-in --time COMMAND…` runs a command and prints its milliseconds. Node's own cost of starting a process would
//! flatter every ratio. Otherwise `STAND_IN_PLAY` chooses what it does: `hold`, `tick` or `flood MEGABYTES`.

use std::{
    env,
    io::{self, BufRead, BufWriter, Write},
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant, SystemTime},
};

fn main() -> io::Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    if let [flag, program, rest @ ..] = &args[..]
        && flag == "--time"
    {
        return time(Command::new(program).args(rest));
    }
    io::stdin().lock().skip_until(b'\n')?;
    let (play, mut out) =
        (env::var("STAND_IN_PLAY").unwrap_or_default(), BufWriter::with_capacity(64 << 10, io::stdout()));
    match play.split_once(' ').unwrap_or((&play, "")) {
        ("hold", _) => say(&mut out, "Holding.").map(|()| sleep(Duration::from_secs(600)))?,
        ("tick", _) => loop {
            let now = SystemTime::UNIX_EPOCH.elapsed().map_err(io::Error::other)?;
            say(&mut out, &format!("t{} ", now.as_micros()))?;
            sleep(Duration::from_millis(20));
        },
        ("flood", megabytes) => {
            let block = format!(
                r#"{{"type":"tool_result","tool_use_id":"t","content":"{}"}}"#,
                r"a line of output\n".repeat(216)
            );
            let line = format!("{{\"type\":\"user\",\"message\":{{\"content\":[{block}]}}}}\n");
            let bytes = megabytes.parse::<usize>().map_err(io::Error::other)? * 1_000_000;
            (0..bytes / line.len()).try_for_each(|_| out.write_all(line.as_bytes()))?;
        }
        _ => {}
    }
    writeln!(out, r#"{{"type":"result","is_error":false,"result":"Done.","session_id":"stand-in"}}"#)?;
    out.flush()
}

fn say(out: &mut impl Write, text: &str) -> io::Result<()> {
    let delta = format!(r#"{{"type":"content_block_delta","delta":{{"type":"text_delta","text":"{text}"}}}}"#);
    writeln!(out, r#"{{"type":"stream_event","event":{delta}}}"#).and_then(|()| out.flush())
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
