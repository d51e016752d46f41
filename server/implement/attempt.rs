//! One attempt's history, and the questions that the rules and the summary ask of it.

use super::{
    model::{ImplementStep, Implementation, Message, Purpose, Stage},
    work::{ActionResult, AuthorTurn, Committed, DismissedFinding, Inspection, OpenFinding, ReviewResult},
};
use crate::model::{check::Check, spend::Spend, worktree::Worktree};

/// One author's work on the task, in one worktree.
pub struct Attempt<'a> {
    pub run: &'a Implementation,
    pub index: usize,
    /// Its steps, oldest first.
    pub steps: Vec<&'a ImplementStep>,
}

/// A step that is a turn of an author.
#[derive(Clone, Copy)]
pub struct Write<'a> {
    pub step: &'a ImplementStep,
    pub agent: &'a str,
    pub purpose: Purpose,
    pub is_retry: bool,
}

/// A finding that the author answered with a reason in place of a fix.
pub struct DisputedFinding<'a> {
    pub finding: &'a OpenFinding,
    pub reason: &'a str,
    /// The number of the step in which the author said so.
    pub step: i64,
}

impl Implementation {
    pub fn attempt(&self, index: usize) -> Attempt<'_> {
        let steps = self.steps.iter().filter(|step| step.key.attempt == Some(index)).collect();
        Attempt { run: self, index, steps }
    }

    pub fn attempts(&self) -> Vec<Attempt<'_>> {
        (0..self.config.authors.len()).map(|index| self.attempt(index)).collect()
    }

    pub fn spend(&self) -> Spend {
        spend_of(&self.steps)
    }

    /// The step that checked the code which the attempts started from. One that could not run is tried again on a resume.
    pub fn base_check(&self) -> Option<&ImplementStep> {
        let step = self.steps.iter().rfind(|step| step.key.stage == Stage::CheckBase)?;
        let has_verdict = step.work.check().is_some_and(|check| check.passed() || check.run.has_found_fault());
        if self.is_set_aside(step) && !has_verdict { None } else { Some(step) }
    }

    pub fn fails_on_base(&self) -> bool {
        self.base_check().and_then(|step| step.work.check()).is_some_and(|check| check.run.has_found_fault())
    }
}

pub(super) fn spend_of<'a>(steps: impl IntoIterator<Item = &'a ImplementStep>) -> Spend {
    steps.into_iter().map(|step| step.work.spend()).fold(Spend::default(), Spend::plus)
}

impl<'a> Attempt<'a> {
    pub fn writes(&self) -> impl DoubleEndedIterator<Item = Write<'a>> {
        self.steps.iter().copied().filter_map(|step| match &step.key.stage {
            Stage::Write { agent, purpose, is_retry } => {
                Some(Write { step, agent, purpose: *purpose, is_retry: *is_retry })
            }
            _ => None,
        })
    }

    /// The newest step that is as `is_wanted` says.
    pub fn last(&self, is_wanted: impl Fn(&ImplementStep) -> bool) -> Option<&'a ImplementStep> {
        self.steps.iter().copied().rfind(|step| is_wanted(step))
    }

    /// The agent that takes the next turn.
    pub fn author(&self) -> &'a str {
        let last = self.writes().next_back();
        let chosen = self.run.data.hand_overs.iter().rfind(|hand_over| hand_over.attempt == self.index);
        match (chosen, last) {
            (Some(chosen), last) if last.is_none_or(|last| last.step.number <= chosen.after_step) => &chosen.agent,
            (_, Some(last)) => last.agent,
            _ => self.run.config.authors[self.index].name(),
        }
    }

    /// Whether the vendor has written any of the attempt's code.
    pub fn is_written_by(&self, vendor: &str) -> bool {
        self.writes().any(|write| write.step.work.spend().turns > 0 && self.run.config.vendor_of(write.agent) == vendor)
    }

    /// The newest job that has the attempt's worktree.
    pub fn latest_job(&self) -> Option<&'a AuthorTurn> {
        self.jobs().next_back()
    }

    pub fn first_job(&self) -> Option<&'a AuthorTurn> {
        self.jobs().next()
    }

    fn jobs(&self) -> impl DoubleEndedIterator<Item = &'a AuthorTurn> {
        self.writes().filter_map(|write| write.step.work.author_turn()).filter(|turn| turn.worktree.is_some())
    }

    pub fn worktree(&self) -> Option<&'a Worktree> {
        self.latest_job()?.worktree.as_ref()
    }

    pub fn is_discarded(&self) -> bool {
        self.worktree().is_some_and(|worktree| worktree.discarded.is_some())
    }

    /// Whether some version of the work has been brought into the user's checkout, by the run or by the owner.
    pub fn is_applied(&self) -> bool {
        let has_applied = |step: &&ImplementStep| matches!(step.work.action(), Some(ActionResult::Applied { .. }));
        self.steps.iter().any(has_applied) || self.worktree().is_some_and(|worktree| worktree.applied.is_some())
    }

    /// The address of the attempt's pull request, if it has one.
    pub fn pull_request(&self) -> Option<&'a str> {
        let opened = self.steps.iter().rev().find_map(|step| match step.work.action()? {
            ActionResult::PullRequestOpened { url } => Some(url.as_str()),
            _ => None,
        });
        opened.or_else(|| Some(self.worktree()?.pull_request.as_ref()?.url.as_str()))
    }

    /// Whether some version of the work has been applied or pushed.
    pub fn is_delivered(&self) -> bool {
        self.is_applied() || self.pull_request().is_some()
    }

    pub fn rounds_used(&self) -> usize {
        self.writes().filter(|write| write.purpose.is_fix() && !write.is_retry).count()
    }

    pub fn spend(&self) -> Spend {
        spend_of(self.steps.iter().copied())
    }

    /// All that the owner has told this attempt since the start.
    pub fn messages(&self) -> impl Iterator<Item = &'a Message> {
        self.run.data.messages.iter().filter(|message| message.to.contains(&self.index))
    }

    /// The messages that no turn has been given.
    pub fn unheard_messages(&self) -> impl Iterator<Item = &'a Message> {
        let last_write = self.writes().next_back().map_or(0, |write| write.step.number);
        self.messages()
            .filter(move |message| message.after_step >= last_write && !message.heard_live.contains(&self.index))
    }

    /// The step that read the worktree after the last turn and the last resume, if one has.
    pub fn current_inspection(&self) -> Option<&'a ImplementStep> {
        let step = self.last(|step| matches!(step.key.stage, Stage::Inspect | Stage::Write { .. }))?;
        if step.key.stage == Stage::Inspect && !self.run.is_set_aside(step) { Some(step) } else { None }
    }

    /// What the worktree held when it was last read.
    pub fn latest_inspection(&self) -> Option<&'a Inspection> {
        self.steps.iter().rev().find_map(|step| step.work.inspection())
    }

    /// The trees that the worktree held before the step with this number, oldest first.
    pub fn trees_before(&self, number: i64) -> Vec<&'a str> {
        let earlier = self.steps.iter().filter(|step| step.number < number);
        earlier.filter_map(|step| Some(step.work.inspection()?.tree.as_str())).collect()
    }

    /// The step that checked this tree. One that did not pass is run again on a resume, which costs nothing.
    pub fn check_of(&self, tree: &str) -> Option<&'a ImplementStep> {
        let step = self.last(|step| matches!(&step.key.stage, Stage::Check { tree: checked } if checked == tree))?;
        let has_passed = step.work.check().is_some_and(|check| check.passed() && check.tree.as_deref() == Some(tree));
        if self.run.is_set_aside(step) && !has_passed { None } else { Some(step) }
    }

    /// The newest check of the tree that the worktree holds, or else of any tree.
    pub fn latest_check(&self) -> Option<&'a Check> {
        let checks = || self.steps.iter().rev().filter_map(|step| step.work.check());
        let tree = self.latest_inspection().map(|inspection| &inspection.tree);
        checks().find(|check| check.tree.as_ref() == tree).or_else(|| checks().next())
    }

    /// The steps that were to review this tree, oldest first.
    pub fn reviews_of(&self, tree: &str) -> Vec<&'a ImplementStep> {
        let is_of_tree =
            |step: &&ImplementStep| matches!(&step.key.stage, Stage::Review { tree: reviewed, .. } if reviewed == tree);
        self.steps.iter().copied().filter(is_of_tree).collect()
    }

    /// The newest step before `number` whose review reached a verdict. If the worktree had gone back to an earlier tree by
    /// then, the verdict on that tree comes first.
    pub fn conclusive_review_before(&self, number: i64) -> Option<&'a ImplementStep> {
        let has_verdict = |step: &ImplementStep| {
            step.number < number && step.work.review().is_some_and(|review| review.is_conclusive)
        };
        let of_tree = self.trees_before(number).pop().map(|tree| self.reviews_of(tree)).unwrap_or_default();
        of_tree.into_iter().rfind(|step| has_verdict(step)).or_else(|| self.last(has_verdict))
    }

    pub fn latest_review(&self) -> Option<&'a ReviewResult> {
        self.conclusive_review_before(i64::MAX)?.work.review()
    }

    /// The verdict on the very tree that the worktree held when it was last read, if there is one.
    pub fn current_review(&self) -> Option<&'a ReviewResult> {
        let steps = self.reviews_of(&self.latest_inspection()?.tree);
        steps.into_iter().filter_map(|step| step.work.review()).rfind(|review| review.is_conclusive)
    }

    /// Every finding that the owner has dismissed in any of the attempt's reviews, each once, oldest first.
    pub fn dismissed_findings(&self) -> Vec<&'a DismissedFinding> {
        let mut dismissed: Vec<&DismissedFinding> = Vec::new();
        for review in self.steps.iter().copied().filter_map(|step| step.work.review()) {
            for finding in &review.dismissed {
                if dismissed.iter().all(|earlier| earlier.origin != finding.origin) {
                    dismissed.push(finding);
                }
            }
        }
        dismissed
    }

    /// Every finding that an author has disputed, oldest first.
    pub fn disputes(&self) -> Vec<DisputedFinding<'a>> {
        let mut disputed = Vec::new();
        for write in self.writes() {
            let Some(turn) = write.step.work.author_turn() else { continue };
            let Some(review) = self.conclusive_review_before(write.step.number).and_then(|step| step.work.review())
            else {
                continue;
            };
            for dispute in &turn.answer.disputes {
                if let Some(finding) = review.findings.iter().find(|finding| finding.id == dispute.finding) {
                    disputed.push(DisputedFinding { finding, reason: &dispute.reason, step: write.step.number });
                }
            }
        }
        disputed
    }

    /// The author's reason for leaving a finding of the latest review, if the reviewer has heard it and stands firm.
    pub fn dispute_of(&self, finding: &OpenFinding) -> Option<&'a str> {
        let ruling = self.conclusive_review_before(i64::MAX)?.number;
        // Each review names a fault in its own words, so its titles are followed back from one review to the one before.
        let mut titles: Vec<&String> = finding.earlier_titles.iter().collect();
        for review in self.steps.iter().rev().filter(|step| step.number < ruling).filter_map(|step| step.work.review())
        {
            for earlier in &review.findings {
                if titles.contains(&&earlier.title) {
                    titles.extend(&earlier.earlier_titles);
                }
            }
        }
        let is_same = |dispute: &DisputedFinding| dispute.step < ruling && titles.contains(&&dispute.finding.title);
        self.disputes().into_iter().rfind(is_same).map(|dispute| dispute.reason)
    }

    /// The step that last committed the worktree, or that failed to since the last resume.
    pub fn last_commit(&self) -> Option<&'a ImplementStep> {
        self.last(|step| {
            matches!(step.key.stage, Stage::Commit { .. })
                && (step.work.committed().is_some() || !self.run.is_set_aside(step))
        })
    }

    /// The commit that holds the worktree as it was last read.
    pub fn commit(&self) -> Option<&'a Committed> {
        let step = self.last_commit()?;
        let is_current = step.key.stage == Stage::Commit { tree: self.latest_inspection()?.tree.clone() };
        if is_current { step.work.committed() } else { None }
    }
}
