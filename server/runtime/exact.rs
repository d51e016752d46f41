//! The exact-model policy: an answer counts only if the provider says that the requested model wrote it.

use crate::{
    backends::Plan,
    model::{
        Error, ErrorKind, Result,
        turn::{Progress, Receipt},
    },
};

/// Refuses, before anything is paid, a turn that could never pass.
pub fn check_plan(plan: &Plan, backend: &str) -> Result<()> {
    if plan.model.is_none() {
        return Err(Error::invalid("An exact model is required, but no model is named.").hint("Pass --model."));
    }
    if !plan.reports_model {
        let message = format!("An exact model is required, and {backend} does not report which model served a turn.");
        return Err(Error::new(ErrorKind::ServedModelUnverified, message)
            .hint("Drop the requirement to run it unverified, or use another backend."));
    }
    Ok(())
}

/// Fails a turn that required an exact model, unless the provider reported that very model.
pub fn check_answer(receipt: &Receipt, progress: &Progress) -> Result<()> {
    let (Some(asked), Some(_)) = (&receipt.model, receipt.exact) else { return Ok(()) };
    let (mismatch, unverified) = match receipt.resumes {
        Some(_) => (ErrorKind::ResumeModelMismatch, ErrorKind::ResumeModelUnverified),
        None => (ErrorKind::ServedModelMismatch, ErrorKind::ServedModelUnverified),
    };
    let (kind, but) = match (&progress.targeted_model, &progress.served_model) {
        (Some(target), _) if target != asked => {
            (ErrorKind::TargetModelMismatch, format!("the CLI asked for `{target}`"))
        }
        (_, Some(served)) if served != asked => (mismatch, format!("`{served}` was served")),
        (_, None) => (unverified, "the provider did not say which model it served".to_owned()),
        _ => return Ok(()),
    };
    Err(Error::new(kind, format!("Exactly `{asked}` was required, but {but}.")).hint("Name the full id, not an alias."))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::turn::{ExactSource, Turn};

    #[test]
    fn only_the_providers_word_passes() {
        for (targeted, served, resumes, expected) in [
            (Some("m"), Some("m"), None, None),
            (Some("m-1"), Some("m-1"), None, Some(ErrorKind::TargetModelMismatch)),
            (None, Some("x"), None, Some(ErrorKind::ServedModelMismatch)),
            (Some("m"), None, None, Some(ErrorKind::ServedModelUnverified)),
            (None, Some("x"), Some("s"), Some(ErrorKind::ResumeModelMismatch)),
            (None, None, Some("s"), Some(ErrorKind::ResumeModelUnverified)),
        ] {
            let Turn { mut receipt, mut progress, .. } = Turn::example("a", "hi");
            receipt.model = Some("m".into());
            receipt.resumes = resumes.map(String::from);
            progress.targeted_model = targeted.map(String::from);
            progress.served_model = served.map(String::from);
            assert_eq!(check_answer(&receipt, &progress), Ok(()));
            receipt.exact = Some(ExactSource::Cli);
            assert_eq!(check_answer(&receipt, &progress).err().map(|error| error.kind), expected);
        }
    }
}
