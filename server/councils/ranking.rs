//! Counts the judges' rankings: mean Borda points, in which ties stay ties.

use super::{
    progress::{CouncilProgress, Slot, SlotState},
    review::Review,
};
use serde::Serialize;

/// The fewest positions that can be ranked. With two, each judge would have only one other position to rank.
pub const MIN_POSITIONS: usize = 3;

pub struct Ranking<'a> {
    /// The scores are best first, and those that tie are in the order of the members.
    pub scores: Vec<Score<'a>>,
    pub ballots: Vec<Ballot<'a>>,
}

#[derive(Serialize)]
pub struct Score<'a> {
    pub agent: &'a str,
    /// A judge gives its last choice 0 points, and each better one a point more.
    pub score: Option<f64>,
    pub votes: usize,
    /// The rank counts from 1, and is shared in a tie.
    pub rank: Option<usize>,
    pub tied: bool,
    pub mean_rank: Option<f64>,
}

#[derive(Serialize)]
pub struct Ballot<'a> {
    pub judge: &'a str,
    /// The authors of its Advisors A, B, and so on.
    pub shown: Vec<&'a str>,
    /// The authors, best first. This is empty in an abstention.
    pub ranking: Vec<&'a str>,
    pub abstention: Option<&'static str>,
}

impl<'a> Ranking<'a> {
    /// Returns `None` until the reviews are in, and if there were too few positions to rank.
    pub fn of(progress: &CouncilProgress<'a>) -> Option<Self> {
        let judges = &progress.reviews.0;
        if judges.len() < MIN_POSITIONS || progress.reviews.is_open() {
            return None;
        }
        let ballots: Vec<Ballot> = judges.iter().map(|slot| Ballot::of(progress, slot)).collect();
        let places = |agent: &str| {
            let places = ballots.iter().filter_map(|ballot| ballot.place_of(agent));
            places.fold((0, 0), |(sum, votes), place| (sum + place, votes + 1))
        };
        let score = |slot: &Slot<'a>| {
            let (sum, votes) = places(slot.agent);
            let others = || judges.iter().map(|other| places(other.agent)).filter(|(_, votes)| *votes > 0);
            // The mean places are compared by cross-multiplying, so that rounding cannot break a tie.
            let ahead = others().filter(|(theirs, of)| theirs * votes < sum * of).count();
            let level = others().filter(|(theirs, of)| theirs * votes == sum * of).count();
            let mean = if votes > 0 { Some(sum as f64 / votes as f64) } else { None };
            let round = |value: f64| (value * 100.0).round() / 100.0;
            Score {
                agent: slot.agent,
                score: mean.map(|mean| round((judges.len() - 1) as f64 - mean)),
                votes,
                rank: mean.map(|_| ahead + 1),
                tied: votes > 0 && level > 1,
                mean_rank: mean.map(round),
            }
        };
        let mut scores: Vec<Score> = judges.iter().map(score).collect();
        scores.sort_by_key(|score| score.rank.unwrap_or(usize::MAX));
        Some(Self { scores, ballots })
    }

    /// Whether every judge gave a ranking. Only then was each position shown equally often in each place.
    pub fn is_balanced(&self) -> bool {
        self.ballots.iter().all(|ballot| ballot.abstention.is_none())
    }

    /// Lists the agents with their mean ranks, as in `a (1.0), then b = c (2.5)`.
    pub fn line(&self, name: impl Fn(&str) -> String) -> String {
        let level = |tied: &[Score]| {
            let names: Vec<String> = tied.iter().map(|score| name(score.agent)).collect();
            let mean = tied.first().and_then(|score| score.mean_rank);
            format!("{} ({})", names.join(" = "), mean.map_or("unranked".into(), |mean| format!("{mean:.1}")))
        };
        self.scores.chunk_by(|a, b| a.rank == b.rank).map(level).collect::<Vec<_>>().join(", then ")
    }

    /// What a reader must know before trusting the order.
    pub fn caveat(&self) -> Option<String> {
        let absent = |ballot: &Ballot| Some(format!("{} abstained ({})", ballot.judge, ballot.abstention?));
        let absent: Vec<String> = self.ballots.iter().filter_map(absent).collect();
        if absent.is_empty() {
            return None;
        }
        Some(format!("The ranking is unbalanced, so the order shown may have swayed it: {}.", absent.join(", ")))
    }
}

impl<'a> Ballot<'a> {
    fn of(progress: &CouncilProgress<'a>, slot: &Slot<'a>) -> Self {
        let shown: Vec<&str> = progress.council.given(&slot.inputs).skip(1).map(|step| step.agent()).collect();
        let order = match (slot.answer(), slot.state) {
            (Some(step), _) => Review::read(step.text(), shown.len()).ranking,
            (None, SlotState::Failed) => Err("its review failed"),
            (None, _) => Err("it was not waited for"),
        };
        let ranking = order.iter().flatten().map(|index| shown[*index]).collect();
        Self { judge: slot.agent, shown, ranking, abstention: order.err() }
    }

    /// The place that the judge gave an agent, from 1.
    pub fn place_of(&self, agent: &str) -> Option<usize> {
        self.ranking.iter().position(|ranked| *ranked == agent).map(|index| index + 1)
    }
}
