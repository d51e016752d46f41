//! Tells the run engine how a review goes. The rules themselves are in [`super::progress`].

use super::{
    ReviewCommand, answer,
    change::Material,
    freeze::Snapshot,
    intake, markdown,
    model::{Fitness, Question, Review, ReviewConfig, ReviewData, StepKey},
    progress,
    prompt::Prompts,
    request, store,
    summary::Summary,
};
use crate::{
    jobs::SealedJob,
    model::{Error, Result, id::RunId, turn::Turn},
    runs::{self, Applied, Consent, Kind, Listing, Next, PlanScope, RunState, Runs, Task, Workflow},
    runtime::Caller,
    store::{Db, Tx},
};
use std::sync::Arc;

#[derive(Clone)]
pub struct ReviewWorkflow;

/// What a running review holds in memory.
pub struct Context {
    /// A review that has nothing to ask has no snapshot.
    pub(super) snapshot: Option<Snapshot>,
    pub(super) material: Arc<Material>,
    /// Each reviewer as it was resolved when the review began or was resumed, so that no later edit reaches it.
    pub(super) jobs: Vec<SealedJob>,
}

impl Workflow for ReviewWorkflow {
    const KIND: Kind = Kind {
        name: "review",
        noun: "review",
        listing: Some(Listing { step_noun: "review_turn", waiting_note: "review to resume" }),
        sealed: Some("An agent cannot look into a review that it takes part in."),
    };

    type Config = ReviewConfig;
    type Data = ReviewData;
    type Key = StepKey;
    type Work = Turn;
    type Command = ReviewCommand;
    type Context = Context;

    fn next(review: &Review) -> Next<StepKey> {
        let keys = progress::due(review);
        if keys.is_empty() {
            return if review.has_live_steps() { Next::Wait } else { Next::End(RunState::Finished) };
        }
        let was_asked_for = |key: &StepKey| matches!(key.question, Question::Review(_)) && key.corrects.is_none();
        if review.data.may_use_credit || keys.iter().all(was_asked_for) {
            Next::Launch(keys, Consent::Given)
        } else {
            Next::Launch(keys, Consent::UnlessExtraUsage)
        }
    }

    fn plan(review: &Review, key: &StepKey, scope: &PlanScope<Self>) -> Result<Task> {
        let Context { snapshot, material, jobs } = scope.context;
        let job = jobs.iter().find(|job| job.receipt().agent == key.agent);
        let (Some(job), Some(reviewer), Some(snapshot)) = (job, review.reviewer(&key.agent), snapshot) else {
            return Err(Error::internal("a review's step has no reviewer"));
        };
        let schema = match key.question {
            Question::Review(_) => answer::review_schema(),
            Question::Verify(_) => answer::verdicts_schema(),
        };
        let mut job = job.clone().in_copy(snapshot.root())?.answering_in(schema);
        if let Some(history) = snapshot.history(&review.config.change) {
            job = job.with_history(history);
        }
        let prompts = Prompts::new(review, material);
        let prompt = match corrected(review, key) {
            None => prompts.ask(reviewer, &key.question),
            Some((turn, fault)) => match &turn.progress.session_id {
                // A vendor keeps a session with its folder, and a resumed review may have been given another.
                Some(session) if turn.receipt.cwd == snapshot.root() => {
                    job = job.resuming(session.clone());
                    Prompts::correct(&key.question, fault)
                }
                _ => prompts.correct_in_new_session(reviewer, &key.question, &turn.progress.text, fault),
            },
        };
        Ok(Task::Sealed(job.asked(prompt, review.config.timeout)))
    }

    async fn take_in(review: &mut Review, context: &Context) -> bool {
        intake::take_in(review, context).await
    }

    async fn apply(review: &mut Review, command: ReviewCommand, runs: &Runs, caller: &Caller) -> Result<Applied<Self>> {
        command.apply(review, runs, caller).await
    }

    fn outcome(review: &Review, url: &str) -> String {
        markdown::render(&Summary::of(review), url)
    }

    fn find(db: &Db, typed: &str) -> Result<RunId> {
        runs::find_abbreviated::<Self>(db, typed)
    }

    fn admit(db: &Db, new: &mut Review) -> Result<Option<RunId>> {
        request::admit(db, new)
    }

    fn write_data(tx: &Tx, review: &Review) -> Result<()> {
        runs::write_data(tx, &review.id, &review.data)?;
        store::write(tx, review)
    }
}

/// The turn whose answer the step is to correct, and what is wrong with that answer.
fn corrected<'a>(review: &'a Review, key: &StepKey) -> Option<(&'a Turn, &'a str)> {
    let step = review.steps.iter().find(|step| Some(step.number) == key.corrects)?;
    let Fitness::Malformed(fault) = review.data.fitness(step.number)? else { return None };
    Some((&step.work, fault))
}
