//! `convene jobs open`: hands the terminal to the vendor's own interface, in a job's session.

use crate::{
    cli::{Output, client::Client},
    host::{self, platform},
    http::api::sessions::OpenJob,
    jobs::{Opening, model::Job},
    model::{Error, ErrorKind, Result, text, worktree},
};
use serde_json::json;
use std::{
    io::{self, IsTerminal},
    process::Command,
};

/// Returns only if it printed the command, or could not run it.
pub async fn run(client: &Client, job: &Job, only_prints: bool, output: &Output) -> Result<()> {
    let opening = client.call(&OpenJob { id: job.id.clone(), env: host::own_env() }).await?;
    let Opening { command, cwd, changed_settings } = &opening;
    let warning = settings_warning(changed_settings, &job.first.receipt.backend);
    if only_prints || output.json {
        let report = json!({
            "job_id": job.id,
            "cwd": cwd,
            "program": command.program,
            "args": command.args,
            "set_env": command.set_env,
            "unset_env": command.unset_env,
            "changed_settings": changed_settings,
        });
        let line = shell_line(&opening)?;
        output.show(&report, || line.clone());
        if let Some(warning) = warning {
            output.warn(warning);
        }
        return Ok(());
    }
    if !io::stdin().is_terminal() || !io::stdout().is_terminal() {
        let message = format!("Opening a session needs a terminal. {}", warning.unwrap_or_default());
        return Err(Error::invalid(message.trim_end()).hint("--print shows the command."));
    }
    if let Some(warning) = warning
        && !output.agrees(&format!("{warning}\nThey are in {}. Open it all the same?", cwd.display()))
    {
        return Err(Error::new(ErrorKind::Cancelled, "The session was not opened."));
    }
    let mut interface = Command::new(&command.program);
    interface.args(&command.args).current_dir(cwd).env("PWD", cwd).envs(&command.set_env);
    for name in &command.unset_env {
        interface.env_remove(name);
    }
    Err(Error::io("run", &command.program, &platform::replace_this_process(interface)))
}

fn settings_warning(files: &[String], backend: &str) -> Option<String> {
    if files.is_empty() {
        return None;
    }
    let names: Vec<String> = files.iter().map(|file| text::visible(file)).collect();
    Some(format!(
        "{backend} loads these files and may run them as you, and an agent or a check may have changed them: {}.",
        worktree::list(&names)
    ))
}

/// The same command, for a shell.
fn shell_line(Opening { command, cwd, .. }: &Opening) -> Result<String> {
    let mut words = Vec::new();
    if !command.set_env.is_empty() || !command.unset_env.is_empty() {
        words.push("env".to_owned());
    }
    words.extend(command.unset_env.iter().flat_map(|name| ["-u".to_owned(), name.clone()]));
    words.extend(command.set_env.iter().map(|(name, value)| format!("{name}={value}")));
    words.push(command.program.display().to_string());
    words.extend(command.args.iter().cloned());
    let folder = shlex::try_join([&*cwd.to_string_lossy()]).map_err(Error::internal)?;
    Ok(format!("cd {folder} && {}", shlex::try_join(words.iter().map(String::as_str)).map_err(Error::internal)?))
}
