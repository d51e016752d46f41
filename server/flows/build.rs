//! Builds: an implementation that is started from a room, a council, a decision or a review, and announced in its room.

use super::{Discussion, Draft as VoteDraft};
use crate::{
    councils::model::Council,
    deliberations::{Vote, model::Decision},
    host::{
        Home,
        attachments::{self, Uploads},
    },
    implement::{ImplementRequest, model::Implementation},
    model::{
        Error, ErrorKind, Result, Tier,
        id::{self, ProjectId, RoomId},
        text,
    },
    reviews::model::Review,
    rooms::{model::Room, store::messages::Draft},
    roster::Search,
    runs::Runs,
    runtime::Caller,
    store::{Db, Tx},
};
use serde::Deserialize;
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

/// Names what a build is started from. With nothing named, the build stands alone.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct BuildSource {
    room: Option<String>,
    /// The number of a message in that room.
    message: Option<i64>,
    council: Option<String>,
    decision: Option<String>,
    review: Option<String>,
}

/// What a build takes from its source.
#[derive(Default)]
pub struct BuildDraft {
    /// The text that the form starts with.
    pub task: String,
    pub cwd: PathBuf,
    pub search: Search,
    /// The room that the build reports to.
    pub room: Option<Room>,
    pub council: Option<Council>,
    pub decision: Option<Decision>,
    pub review: Option<Review>,
    /// What the council or the vote was asked, and what came of that.
    background: Vec<String>,
}

impl BuildDraft {
    /// `folder` is where the work is done, unless the source has a folder of its own.
    pub fn read(db: &Db, source: &BuildSource, project: &ProjectId, folder: &Path) -> Result<Self> {
        let mut draft = Self { cwd: folder.to_owned(), ..Self::default() };
        if let Some(id) = &source.review {
            let review = Review::find(db, id)?;
            must_be_in(project, &review.project, "review")?;
            draft.work_in(&review.config.selection.cwd);
            draft.review = Some(review);
        } else if let Some(id) = &source.decision {
            draft.add_decision(db, id, project)?;
        } else if let Some(id) = &source.council {
            let council = Council::find(db, id)?;
            must_be_in(project, &council.project, "council")?;
            draft.task = format!("Carry out the council's answer to: {}", council.title);
            draft.add_council(db, council);
        } else if let Some(key) = &source.room {
            let room = db.room(Some(project), key)?;
            must_be_in(project, &room.project, "room")?;
            if let Some(number) = source.message {
                draft.task = db.message(&room.id, number)?.text().to_owned();
            }
            draft.add_room(room);
        }
        Ok(draft)
    }

    fn add_decision(&mut self, db: &Db, id: &str, project: &ProjectId) -> Result<()> {
        let known = db.decisions(project)?;
        let Some(decision) = known.iter().find(|decision| decision.id == id) else {
            return Err(Error::new(ErrorKind::NotFound, "This project has no such decision."));
        };
        if !decision.current || decision.is_overridden_in(project, &known) {
            return Err(Error::conflict("That decision is no longer in force.").hint("Decisions shows what holds."));
        }
        self.decision = Some(decision.clone());
        let Some(vote) = &decision.deliberation else { return Ok(()) };
        let vote = Vote::read(db, vote)?;
        // A decision for all projects may come from another one, whose discussion must stay there.
        if vote.project != *project {
            return Ok(());
        }
        let policy = &vote.data.ledger.machine.policy;
        self.background.push(format!("A vote was held on this question:\n\n{}", policy.question));
        if let Some(council) = vote.config.council.as_ref().and_then(|id| Council::find(db, id).ok()) {
            self.add_council(db, council);
        } else if let Some(room) = vote.config.room.as_ref().and_then(|key| db.room(Some(project), key).ok()) {
            self.add_room(room);
        } else {
            self.background.extend(policy.background.clone());
        }
        Ok(())
    }

    fn add_council(&mut self, db: &Db, council: Council) {
        let VoteDraft { question, background, .. } = VoteDraft::of_council(&council);
        self.background.push(format!("A council was asked:\n\n{question}\n\n{background}"));
        self.work_in(&council.config.cwd);
        self.search = Search::from(&council.config);
        // The room may have been deleted since.
        if let Some(room) = council.config.room.as_ref().and_then(|key| db.room(Some(&council.project), key).ok()) {
            self.add_room(room);
        }
        self.council = Some(council);
    }

    fn add_room(&mut self, room: Room) {
        self.work_in(&room.cwd);
        self.search = Search::from(&room);
        self.room = Some(room);
    }

    fn work_in(&mut self, folder: &Path) {
        if folder.is_dir() {
            self.cwd = folder.to_owned();
        }
    }

    /// A request with all that the source settles. Its authors are held to `safe-edit`, whatever their files say.
    pub fn request(&self) -> ImplementRequest {
        let mut request = ImplementRequest { cwd: self.cwd.clone(), ..ImplementRequest::default() };
        request.author_options.search = self.search.clone();
        request.author_options.max_permission = Some(Tier::SafeEdit);
        request.task.decision = self.decision.as_ref().map(|decision| decision.topic.clone());
        if let Some(review) = &self.review {
            request.task.review = Some(review.id.to_string());
            request.fail_on = Some(review.config.fail_on);
        }
        request
    }

    /// Starts the request with the source's background, and returns the path of the page on which to follow it.
    /// `has_discussion` adds the room's discussion to that background.
    pub async fn start(
        self,
        mut request: ImplementRequest,
        has_discussion: bool,
        runs: &Arc<Runs>,
        caller: Caller,
    ) -> Result<String> {
        let mut background = self.background;
        if let Some(room) = self.room.clone() {
            let home = runs.home().clone();
            let task = request.task.text.clone().unwrap_or_default();
            let given = runs.store().read(move |db| RoomBackground::read(db, &home, &room, &task, has_discussion));
            let RoomBackground { sections, attachments } = given.await?;
            background.extend(sections);
            request.author_options.attachments = attachments;
        }
        // The task may be published with its branch, so only the background has this machine's paths.
        request.task.text = request.task.text.as_deref().map(attachments::without_paths);
        if !background.is_empty() {
            request.task.background = Some(background.join("\n\n"));
        }
        let run = request.start(runs, caller).await?.run;
        let Some(Room { id: room, .. }) = self.room else { return Ok(run.path()) };
        let path = format!("/rooms/{room}");
        let number = runs.store().write(move |tx| announce(tx, &run, &room)).await?;
        Ok(format!("{path}#m-{number}"))
    }
}

fn must_be_in(project: &ProjectId, own: &ProjectId, noun: &str) -> Result<()> {
    if project == own {
        Ok(())
    } else {
        Err(Error::new(ErrorKind::NotFound, format!("This project has no such {noun}.")))
    }
}

/// What a room gives to the authors.
struct RoomBackground {
    /// The discussion, and the files that are attached to it or to the task.
    sections: Vec<String>,
    /// The folders of the attachments that the authors may read.
    attachments: Vec<PathBuf>,
}

impl RoomBackground {
    fn read(db: &Db, home: &Home, room: &Room, task: &str, has_discussion: bool) -> Result<Self> {
        let attached = Uploads::of(home, &room.project).sent_with(&db.owners_texts_with(&room.id, attachments::MARK)?);
        let mut discussion = String::new();
        if has_discussion {
            discussion = Discussion::of(db.posted_after(&room.id, 0)?).text;
        }
        let (inlined, others) = attached.inline([task, &discussion].into_iter(), &id::random_hex::<3>());
        let mut sections = vec![discussion, inlined.trim_end().to_owned()];
        sections.extend(others.iter().map(|file| format!("{}{}", attachments::MARK, file.display())));
        sections.retain(|section| !section.is_empty());
        Ok(Self { sections, attachments: attached.folders() })
    }
}

/// Announces a run in the room, unless that has been done. Returns the number of the notice, under which the room shows
/// the run's state.
fn announce(tx: &Tx, run: &Implementation, room: &RoomId) -> Result<i64> {
    if let Some(number) = tx.notice_of_build(&run.id)? {
        return Ok(number);
    }
    let authors: Vec<&str> = run.config.authors.iter().map(|author| author.name()).collect();
    let verb = if authors.len() == 1 { "builds" } else { "each build" };
    let text = format!("{} {verb} this in a worktree: “{}”", authors.join(" and "), text::head(&run.title, 80));
    let number = tx.post(room, &Draft::Notice { text: &text }, None)?;
    tx.add_build(&run.id, room, number)?;
    Ok(number)
}
