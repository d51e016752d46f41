//! `convene deliberate verify`: checks that an exported ledger's hash chain holds, and that its outcome follows from
//! its ballots. It reads only that file, and needs no server.

use crate::{
    cli::Output,
    deliberations::ledger::Ledger,
    host::files,
    model::{Error, ErrorKind, Result},
};
use serde_json::json;
use std::{path::Path, process::ExitCode};

pub fn verify(file: &Path, head: Option<&str>, output: &Output) -> Result<ExitCode> {
    let head = head.map(|head| head.trim().to_lowercase());
    if head.as_ref().is_some_and(|head| head.len() != 64 || !head.chars().all(|c| c.is_ascii_hexdigit())) {
        return Err(Error::invalid("--head takes all 64 hex digits of a digest, since a few of them could be forged."));
    }
    let export = files::read_input(file, 256 << 20)?;
    let ledger = Ledger::verify(&export).map_err(|flaw| {
        let error = Error::from(flaw);
        if export.starts_with(['<', '#']) {
            error.hint("Only a JSON Lines export can be verified, and this looks like a page or a record.")
        } else {
            error
        }
    })?;
    let machine = &ledger.machine;
    let count = ledger.entries.len();
    if let Some(head) = head.as_ref().filter(|head| *head != ledger.head()) {
        let why = match ledger.entries.iter().find(|entry| entry.sha256 == *head) {
            Some(entry) => {
                format!("That is the digest of entry {} of {count}, so the ledger has grown since.", entry.seq)
            }
            None => "It was rewritten or cut short, or is another vote's.".into(),
        };
        return Err(Error::new(
            ErrorKind::LedgerInvalid,
            format!("The ledger's head is {}, not {head}. {why}", ledger.head()),
        ));
    }
    let verified = json!({
        "mode": "deliberation-verify",
        "status": "success",
        "run_id": machine.policy.run_id,
        "entries": count,
        "head": ledger.head(),
        "head_checked": head.is_some(),
        "state": machine.state,
        "decision_option": machine.decision(),
        "projection": machine.projection(),
    });
    output.show(&verified, || {
        format!(
            "All {count} entries hold, and the outcome follows from the ballots.\n{}: {}\nHead: {}",
            machine.state,
            machine.headline(),
            ledger.head()
        )
    });
    if head.is_none() {
        output.note(
            "Anyone can write a chain that holds. Compare this head with one that you got elsewhere, or pass --head.",
        );
    }
    Ok(ExitCode::SUCCESS)
}
