//! Rooms: a person and several agents in one conversation.

mod answer;
mod ask;
mod drift;
mod fork;
pub mod mentions;
mod prompt;
pub mod record;

pub use ask::{Asked, Question};

use crate::{
    host::{Home, files, git},
    model::{
        Env, Error, ErrorKind, Result, Tier, id, now_ms,
        room::{Author, Body, EventKind, HUMAN, Message, Participant, Room},
    },
    roster::{Roster, Search},
    runtime::{self, Cast, Live, Runtime},
    store::{Db, Draft, Store, Tx},
};
use serde::{Deserialize, Serialize};
use std::{path::PathBuf, sync::Arc};

pub const MESSAGE_LIMIT: usize = 1 << 20;
const LABEL_LIMIT: usize = 120;
const PARTICIPANT_LIMIT: usize = 16;

pub struct Rooms {
    home: Home,
    store: Store,
    runtime: Runtime,
    /// Held from deciding whom to ask until their turns are in line, so that lines keep the order of the feed.
    lines: tokio::sync::Mutex<answer::Lines>,
}

/// Who is acting, and with what environment.
pub struct Caller {
    pub env: Env,
    /// Set when the caller is an agent inside a turn.
    pub job: Option<Arc<Live>>,
}

/// A request to make a room, or to add to one that exists.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Opening {
    /// Without one, a free name is made from the title.
    pub name: Option<String>,
    pub title: Option<String>,
    pub cwd: PathBuf,
    /// Move a room that exists to `cwd`.
    pub relocate: bool,
    pub project_label: Option<String>,
    pub initiator_host: Option<String>,
    pub initiator_agent: Option<String>,
    pub mode: Option<String>,
    pub participants: Vec<String>,
    /// For the participants named here. Without it, new ones are read-only.
    pub permission: Option<Tier>,
    pub search: Search,
}

/// A message that asks nobody.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Note {
    #[serde(rename = "message")]
    pub text: String,
    /// A participant to speak for. The default is the caller.
    pub from: Option<String>,
    pub to: Option<String>,
    pub message_id: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Until {
    /// This many of the answers are posted, or all of them.
    Posted(usize),
    /// No answer to anything is owed.
    Quiet,
}

impl Rooms {
    /// Posts the answers of turns that ended with an earlier server.
    pub async fn start(home: Home, store: Store, runtime: Runtime) -> Result<Self> {
        store
            .write(|tx| tx.unposted_answers()?.iter().try_for_each(|(room, number)| answer::settle(tx, room, *number)))
            .await?;
        Ok(Self { home, store, runtime, lines: Default::default() })
    }

    /// Returns the room, and whether it is new.
    pub async fn open(&self, opening: Opening, caller: &Caller) -> Result<(Room, bool)> {
        let cwd = files::existing_folder(&opening.cwd, "project folder")?;
        let project = git::project(&cwd);
        let name = opening.name.as_deref().map(check_name).transpose()?;
        let title = label(opening.title.as_deref(), LABEL_LIMIT);
        let _in_order = self.lines.lock().await;

        let (key, wanted) = (project.id.clone(), name.clone().unwrap_or_else(|| slug(title.as_deref())));
        let taken = self.store.read({
            let wanted = wanted.clone();
            move |db| db.room_named(&key, &wanted)
        });
        let taken = taken.await?;
        let is_new = name.is_none() || taken.is_none();
        let mut room = match taken {
            Some(room) if !is_new => check_reopening(room, &opening)?,
            taken => Room {
                id: id::random_hex::<8>(),
                title: name.clone().unwrap_or_else(|| "Untitled room".into()),
                name: if taken.is_some() { format!("{wanted}-{}", id::random_hex::<3>()) } else { wanted },
                project: project.id.clone(),
                project_label: label(opening.project_label.as_deref(), LABEL_LIMIT).unwrap_or(project.name.clone()),
                cwd: cwd.clone(),
                initiator_host: label(opening.initiator_host.as_deref(), LABEL_LIMIT).unwrap_or_else(|| {
                    crate::backends::caller(&caller.env).map_or("terminal", |cli| cli.program).into()
                }),
                initiator_agent: label(opening.initiator_agent.as_deref(), LABEL_LIMIT)
                    .unwrap_or(caller.author().name().into()),
                mode: opening.mode.unwrap_or("chat".into()),
                agents_dir: None,
                strict_agents_dir: false,
                created_ms: now_ms(),
            },
        };
        room.title = title.unwrap_or(room.title);
        if opening.relocate && room.cwd != cwd {
            if caller.job.is_some() {
                return Err(Error::new(ErrorKind::Forbidden, "An agent cannot move a room to another folder."));
            }
            room.cwd = cwd;
        }
        caller.set_search(&mut room, opening.search)?;
        let seats = self.admit(&room, &opening.participants, opening.permission, caller).await?;
        let store = move |tx: &Tx| {
            tx.note_project(&project)?;
            if is_new { tx.create_room(&room) } else { tx.update_room(&room) }?;
            seats.iter().try_for_each(|(agent, tier)| tx.seat(&room.id, agent, *tier))?;
            Ok((room, is_new))
        };
        self.store.write(store).await
    }

    /// Adds an agent, or changes its tier.
    pub async fn add(&self, room: Room, agent: String, tier: Option<Tier>, caller: &Caller) -> Result<()> {
        let _in_order = self.lines.lock().await;
        let seats = self.admit(&room, &[agent], tier, caller).await?;
        self.store.write(move |tx| seats.iter().try_for_each(|(agent, tier)| tx.seat(&room.id, agent, *tier))).await
    }

    pub async fn post(&self, room: Room, note: Note, caller: &Caller) -> Result<Message> {
        check_text(&note.text)?;
        let author = match (note.from.as_deref(), caller.author()) {
            (None, author) => author,
            (Some(from), author) if from == author.name() => author,
            (Some(from), Author::Human) => Author::Agent(from.to_owned()),
            (Some(from), Author::Agent(own)) => {
                return Err(Error::new(ErrorKind::Forbidden, format!("`{own}` cannot write as `{from}`.")));
            }
        };
        let post = move |tx: &Tx| {
            let participants = tx.participants(&room.id)?;
            for name in [&note.from, &note.to].into_iter().flatten().filter(|name| *name != HUMAN) {
                participant(&participants, name)?;
            }
            let key = note.message_id.as_deref();
            let number = match key.map(|key| tx.sent_with(&room.id, key)).transpose()?.flatten() {
                Some(number) => number,
                None => {
                    tx.post(&room.id, &Draft::Note { author: &author, to: note.to.as_deref(), text: &note.text }, key)?
                }
            };
            tx.message(&room.id, number)
        };
        self.store.write(post).await
    }

    /// Stops the owed answers that `which` picks, and returns their numbers.
    pub async fn cancel(&self, room: Room, which: impl Fn(&Message) -> bool, by: Option<&Live>) -> Result<Vec<i64>> {
        let mut owed = self.store.read(move |db| db.owed(&room.id)).await?;
        owed.retain(which);
        self.runtime.cancel(owed.iter().filter_map(Message::turn).map(|turn| turn.id.clone()).collect(), by).await?;
        Ok(owed.iter().map(|message| message.number).collect())
    }

    /// Records that the owner accepts the unknown cost of `agent`'s last interrupted turn.
    /// Returns its answer, and whether that is news.
    pub async fn recover(&self, room: Room, agent: String) -> Result<(Message, bool)> {
        let recover = move |tx: &Tx| {
            participant(&tx.participants(&room.id)?, &agent)?;
            if tx.owed(&room.id)?.iter().any(|answer| answer.author() == agent) {
                return Err(Error::new(
                    ErrorKind::Conflict,
                    format!("`{agent}` has a live turn, which needs no recovery."),
                )
                .hint(format!("To end it: `convene chat cancel {} {agent}`.", room.name)));
            }
            let answer = tx.last_interrupted(&room.id, &agent)?;
            let answer =
                answer.ok_or(Error::new(ErrorKind::Conflict, format!("`{agent}` has no interrupted turn here.")))?;
            let is_news = !tx.has_event(&room.id, answer.number, EventKind::TurnRecovered)?;
            if is_news {
                tx.record_act(EventKind::TurnRecovered, &room.id, Some(answer.number), Some(HUMAN))?;
                let text = format!("{agent}'s interrupted turn was closed by you. Its cost stays unknown.");
                tx.post(&room.id, &Draft::Notice { text: &text }, None)?;
            }
            Ok((answer, is_news))
        };
        self.store.write(recover).await
    }

    /// Returns the answers under message `number`, once `until` holds.
    pub async fn wait(&self, room: Room, number: i64, until: Until) -> Result<Vec<Message>> {
        let settled = move |db: &Db| {
            if matches!(until, Until::Quiet) && !db.is_quiet(&room.id)? {
                return Ok(None);
            }
            let answers = db.answers_under(&room.id, number)?;
            let wanted = if let Until::Posted(count) = until { count.min(answers.len()) } else { answers.len() };
            Ok((answers.iter().filter(|answer| answer.posted.is_some()).count() >= wanted).then_some(answers))
        };
        self.store.wait_for(settled).await
    }

    /// The messages that were left for `reader` after a cursor.
    pub async fn inbox(&self, room: Room, reader: String, after: i64) -> Result<(Vec<Message>, i64)> {
        let inbox = move |db: &Db| {
            if reader != HUMAN {
                participant(&db.participants(&room.id)?, &reader)?;
            }
            let mut found = db.posted_after(&room.id, after)?;
            found.retain(|message| matches!(&message.body, Body::Note { to: Some(to), .. } if *to == reader));
            Ok((found, db.room_cursor(&room.id)?))
        };
        self.store.read(inbox).await
    }

    pub fn roster(&self, room: &Room, env: &Env) -> Result<Roster> {
        if !room.cwd.is_dir() {
            return Err(Error::invalid(format!("This room's folder, {}, is gone.", room.cwd.display()))
                .hint(format!("Move the room with `convene chat open {} --project-root DIR`.", room.name)));
        }
        let search = Search { agents_dir: room.agents_dir.clone(), strict_agents_dir: room.strict_agents_dir };
        runtime::roster(&search, &room.cwd, env, &self.home)
    }

    /// Checks that each of `agents` may sit in the room, and gives its tier: `tier`, else its own, else read-only.
    async fn admit(
        &self,
        room: &Room,
        agents: &[String],
        tier: Option<Tier>,
        caller: &Caller,
    ) -> Result<Vec<(String, Tier)>> {
        let (roster, id) = (self.roster(room, &caller.env)?, room.id.clone());
        let present = self.store.read(move |db| db.participants(&id)).await?;
        let mut seats: Vec<(String, Tier)> = Vec::new();
        for agent in agents {
            let tier = tier.or(participant(&present, agent).ok().map(|seated| seated.tier)).unwrap_or(Tier::ReadOnly);
            caller.job.iter().try_for_each(|job| job.may_grant(tier))?;
            let usable = Cast::find(&roster, agent, &caller.env).and_then(|cast| cast.check(tier));
            let without =
                |error: Error| error.hint(format!("To go on without `{agent}`, untick it or mention the others."));
            usable.map_err(|error| if agents.len() > 1 { without(error) } else { error })?;
            if !seats.iter().any(|(seated, _)| seated == agent) {
                seats.push((agent.clone(), tier));
            }
        }
        let joining = seats.iter().filter(|(agent, _)| participant(&present, agent).is_err()).count();
        if present.len() + joining > PARTICIPANT_LIMIT {
            return Err(Error::invalid(format!("A room holds at most {PARTICIPANT_LIMIT} agents.")));
        }
        Ok(seats)
    }
}

impl Caller {
    pub fn author(&self) -> Author {
        self.job.as_ref().map_or(Author::Human, |job| Author::Agent(job.agent.clone()))
    }

    /// A room remembers where to look for agents. An explicit folder is trusted, so only the owner may name one.
    fn set_search(&self, room: &mut Room, search: Search) -> Result<()> {
        if let Some(dir) = search.agents_dir {
            if self.job.is_some() {
                return Err(Error::new(ErrorKind::Forbidden, "An agent cannot choose a room's agents folder."));
            }
            room.agents_dir = Some(files::existing_folder(&dir, "agents folder")?);
        }
        room.strict_agents_dir |= search.strict_agents_dir;
        Ok(())
    }
}

pub fn participant<'a>(participants: &'a [Participant], name: &str) -> Result<&'a Participant> {
    participants.iter().find(|participant| participant.agent == name).ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("`{name}` is not in this room."))
            .suggest(name, participants.iter().map(|participant| &*participant.agent))
            .hint("`convene chat show ROOM` says who is, and `convene chat open ROOM --participants NAME` adds one.")
    })
}

/// What is fixed when a room is made cannot be asked for differently later.
fn check_reopening(room: Room, opening: &Opening) -> Result<Room> {
    for (what, asked, has) in [
        ("project id", &opening.project_label, &room.project_label),
        ("initiator host", &opening.initiator_host, &room.initiator_host),
        ("initiator agent", &opening.initiator_agent, &room.initiator_agent),
        ("mode", &opening.mode, &room.mode),
    ] {
        if label(asked.as_deref(), LABEL_LIMIT).is_some_and(|asked| asked != *has) {
            let message = format!("The room `{}` exists, and its {what} is `{has}`.", room.name);
            return Err(Error::new(ErrorKind::Conflict, message).hint("Leave that flag out, or choose another name."));
        }
    }
    Ok(room)
}

fn check_name(name: &str) -> Result<String> {
    let lower = name.to_lowercase();
    let is_valid = lower.len() <= 64
        && lower.starts_with(|c: char| c.is_ascii_alphanumeric())
        && lower.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if is_valid {
        return Ok(lower);
    }
    Err(Error::invalid(format!(
        "`{name}` cannot name a room: use up to 64 letters, digits, dots, hyphens and underscores."
    ))
    .hint(format!("Try `{}`, and put the full wording in --title.", slug(Some(name)))))
}

fn check_text(text: &str) -> Result<()> {
    if text.trim().is_empty() {
        return Err(Error::invalid("The message is empty."));
    }
    if text.len() > MESSAGE_LIMIT {
        return Err(Error::new(ErrorKind::PromptTooLarge, "A message can be at most 1 MiB.")
            .hint("Save the material in the project, and ask an agent to read it there."));
    }
    Ok(())
}

/// One short line, or nothing.
fn label(text: Option<&str>, limit: usize) -> Option<String> {
    let words: Vec<&str> =
        text?.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()).collect();
    (!words.is_empty()).then(|| crate::model::text::head(&words.join(" "), limit))
}

fn slug(title: Option<&str>) -> String {
    let lower = title.unwrap_or_default().to_lowercase();
    let words: Vec<&str> = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    if words.is_empty() { "room".into() } else { words.join("-").chars().take(40).collect() }
}
