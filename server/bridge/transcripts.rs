//! Keeps the index of the vendors' transcripts up to date, newest first and within a budget, and reads the originals.

use super::{
    Member, Settings,
    conversation::{ConversationPage, PAGE_SIZE, Record},
    history::Passage,
    lock,
    store::transcripts::{IndexedLine, Transcript, TranscriptIndex},
};
use crate::{
    backends::hosts::transcripts as vendors,
    host::{Home, git, off_thread},
    model::{Env, Error, Result, id},
    store::search_query,
};
use serde::{Deserialize, Serialize};
use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

/// How long a search spends on indexing before it answers from the index as it stands.
const TIME_SLICE: Duration = Duration::from_secs(2);
/// The longest line that is read. A longer one is an attachment or a tool's output.
const LINE_LIMIT: u64 = 4 << 20;
/// How many bytes of a transcript are indexed between two checks of the time and the size budget.
const STEP_BYTES: i64 = 256 << 10;
/// How many levels of subfolders are searched for transcripts.
const FOLDER_DEPTH: u8 = 6;

#[derive(Clone)]
pub struct Transcripts {
    file: PathBuf,
    /// Held while the index is open.
    in_use: Arc<Mutex<()>>,
    coverage: Arc<Mutex<Coverage>>,
}

/// How many bytes of transcript were indexed, and how many there were, as of the latest pass.
#[derive(Clone, Copy, Default)]
struct Coverage {
    phase: Phase,
    indexed: i64,
    total: i64,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Idle,
    Indexing,
    Complete,
    AtBudget,
}

/// How far the index of transcripts has come, as tools and `convene reindex` report it.
#[derive(Serialize, Deserialize)]
#[serde(tag = "phase", rename_all = "kebab-case")]
pub enum IndexState {
    Off,
    Idle {
        percent: Option<i64>,
    },
    Indexing {
        percent: Option<i64>,
    },
    Complete {
        percent: Option<i64>,
    },
    /// The index has reached its size limit, and holds only the newest transcripts.
    AtBudget {
        percent: Option<i64>,
    },
}

impl Transcripts {
    pub fn new(home: &Home) -> Self {
        Self { file: home.path().join("transcripts.db"), in_use: Arc::default(), coverage: Arc::default() }
    }

    pub fn state(&self, is_on: bool) -> IndexState {
        if !is_on {
            return IndexState::Off;
        }
        let Coverage { phase, indexed, total } = *lock(&self.coverage);
        let percent = (indexed * 100).checked_div(total);
        match phase {
            Phase::Idle => IndexState::Idle { percent },
            Phase::Indexing => IndexState::Indexing { percent },
            Phase::Complete => IndexState::Complete { percent },
            Phase::AtBudget => IndexState::AtBudget { percent },
        }
    }

    pub async fn search(
        &self,
        member: &Member,
        matching: String,
        limit: usize,
        keep: impl Fn(&Passage) -> bool + Send + 'static,
    ) -> Result<Vec<Passage>> {
        let env = member.env.clone();
        let budget = budget(&member.settings);
        let was_indexing = lock(&self.coverage).phase == Phase::Indexing;
        if !was_indexing && self.advance(env.clone(), budget).await? == Phase::Indexing {
            let transcripts = self.clone();
            super::Bridge::in_background("index transcripts", async move { transcripts.finish(env, budget).await });
        }
        let find = move |file: Transcript, line: IndexedLine, rank| {
            let passage = Passage { at_ms: line.at_ms, cursor: line.offset, rank, ..passage(&file) };
            if !keep(&passage) {
                return None;
            }
            let bytes = line_at(&file.path, line.offset.cast_unsigned()).ok()?;
            Some(Passage {
                id: format!("transcript:{}:{}", passage.conversation, line.offset),
                text: vendors::read(&bytes).text,
                ..passage
            })
        };
        self.with_index(move |index| index.search(&matching, limit, find)).await
    }

    /// A page of the transcript with this id, from `offset` on.
    pub async fn page(&self, id: String, offset: u64, limit: u32) -> Result<Option<ConversationPage>> {
        self.with_index(move |index| {
            let (agent, session) = id.split_once(':').unwrap_or_default();
            let Some(file) = index.file_of(agent, session)? else { return Ok(None) };
            read_page(&file, offset, limit).map(Some).map_err(|cause| Error::io("read", &file.path, &cause))
        })
        .await
    }

    /// Deletes the index, and builds it again unless transcripts are turned off.
    pub async fn rebuild(&self, settings: &Settings, env: Env) -> Result<()> {
        let transcripts = self.clone();
        let remove = move || {
            let _alone = lock(&transcripts.in_use);
            fs::remove_file(&transcripts.file).or_else(|cause| match cause.kind() {
                io::ErrorKind::NotFound => Ok(()),
                _ => Err(Error::io("remove", &transcripts.file, &cause)),
            })
        };
        off_thread(remove).await?;
        if settings.transcripts { self.finish(env, budget(settings)).await } else { Ok(()) }
    }

    async fn finish(&self, env: Env, budget: i64) -> Result<()> {
        while self.advance(env.clone(), budget).await? == Phase::Indexing {
            // The pause gives a waiting search the chance to lock the index.
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    async fn advance(&self, env: Env, budget: i64) -> Result<Phase> {
        let coverage = self.with_index(move |index| catch_up(index, &env, budget)).await;
        *lock(&self.coverage) = coverage.clone().unwrap_or_default();
        Ok(coverage?.phase)
    }

    async fn with_index<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut TranscriptIndex) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Self { file, in_use, .. } = self.clone();
        let work = move || {
            let _alone = lock(&in_use);
            work(&mut TranscriptIndex::open(&file)?)
        };
        off_thread(work).await
    }
}

fn budget(settings: &Settings) -> i64 {
    i64::from(settings.transcripts_mib) << 20
}

/// Indexes what is new for one [`TIME_SLICE`]. Once the budget is reached, older transcripts make way for newer
/// ones.
fn catch_up(index: &mut TranscriptIndex, env: &Env, budget: i64) -> Result<Coverage> {
    let mut found = Vec::new();
    for (agent, folder) in &vendors::folders(env) {
        walk(agent, folder, FOLDER_DEPTH, &mut found);
    }
    found.sort_by_key(|(file, _)| -file.modified_ms);
    let mut known: HashMap<PathBuf, Transcript> =
        index.files()?.into_iter().map(|file| (file.path.clone(), file)).collect();
    for (path, _) in known.extract_if(|path, _| !path.exists()) {
        index.forget(&path)?;
    }
    let began = Instant::now();
    let mut phase = Phase::Complete;
    'files: for (fresh, size) in &found {
        let earlier = known.remove(&fresh.path);
        if earlier.as_ref().is_some_and(|it| it.modified_ms == fresh.modified_ms && it.indexed == *size) {
            continue;
        }
        let Ok(first) = line_at(&fresh.path, 0) else { continue };
        let mut file = Transcript { opening: id::sha256(first), ..fresh.clone() };
        match earlier.filter(|it| it.opening == file.opening && it.indexed <= *size) {
            Some(earlier) => {
                file.indexed = earlier.indexed;
                file.cwd = earlier.cwd;
            }
            None => index.forget(&file.path)?,
        }
        loop {
            if !make_room(index, budget, file.modified_ms, &mut known)? {
                phase = Phase::AtBudget;
                break 'files;
            }
            let from = file.indexed;
            let lines = next_lines(&mut file).unwrap_or_default();
            index.add(&file, &lines)?;
            if file.indexed - from < STEP_BYTES {
                break;
            } else if began.elapsed() > TIME_SLICE {
                phase = Phase::Indexing;
                break 'files;
            }
        }
        if began.elapsed() > TIME_SLICE {
            phase = Phase::Indexing;
            break;
        }
    }
    let indexed = index.files()?.iter().map(|file| file.indexed).sum();
    Ok(Coverage { phase, indexed, total: found.iter().map(|(_, size)| size).sum::<i64>().max(indexed) })
}

/// Drops transcripts older than `modified_ms` from the index until one more step fits the budget. Returns whether it
/// fits.
fn make_room(
    index: &mut TranscriptIndex,
    budget: i64,
    modified_ms: i64,
    known: &mut HashMap<PathBuf, Transcript>,
) -> Result<bool> {
    while index.size()? + 2 * STEP_BYTES > budget {
        let older: Vec<Transcript> = index.files()?.into_iter().filter(|file| file.modified_ms < modified_ms).collect();
        if older.is_empty() {
            return Ok(false);
        }
        // Compacting is slow, so it is done for a tenth of them at a time.
        for file in &older[..older.len().div_ceil(10)] {
            known.remove(&file.path);
            index.forget(&file.path)?;
        }
        index.compact()?;
    }
    Ok(true)
}

/// Reads about [`STEP_BYTES`] of whole lines, each with its text. A line that is still being written is left for later.
fn next_lines(file: &mut Transcript) -> io::Result<Vec<(IndexedLine, String)>> {
    let mut reader = open_at(&file.path, file.indexed.cast_unsigned())?;
    let end = file.indexed + STEP_BYTES;
    let mut lines = Vec::new();
    while file.indexed < end {
        let mut bytes = Vec::new();
        let length = reader.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut bytes)?;
        if !bytes.ends_with(b"\n") && (length as u64) < LINE_LIMIT {
            break;
        }
        let entry = vendors::read(&bytes);
        file.cwd = file.cwd.take().or(entry.cwd);
        if !entry.text.trim().is_empty() {
            lines.push((
                IndexedLine { offset: file.indexed, at_ms: entry.at_ms.unwrap_or(file.modified_ms) },
                search_query::spaced(&entry.text),
            ));
        }
        file.indexed += length as i64;
    }
    Ok(lines)
}

/// Adds each transcript under `folder` to `found`, with its size. Links are not followed.
fn walk(agent: &str, folder: &Path, depth: u8, found: &mut Vec<(Transcript, i64)>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok(meta) = entry.metadata() else { continue };
        let path = entry.path();
        if meta.is_dir() && depth > 0 {
            walk(agent, &path, depth - 1, found);
        } else if meta.is_file() && path.to_str().is_some_and(|path| path.ends_with(".jsonl")) {
            let modified_ms = meta
                .modified()
                .ok()
                .and_then(|at| jiff::Timestamp::try_from(at).ok())
                .map_or(0, |at| at.as_millisecond());
            let session = vendors::session_of(agent, &path);
            let agent = agent.to_owned();
            let file = Transcript { path, agent, session, cwd: None, modified_ms, opening: String::new(), indexed: 0 };
            found.push((file, meta.len().cast_signed()));
        }
    }
}

fn passage(file: &Transcript) -> Passage {
    Passage {
        kind: "transcript".into(),
        author: file.agent.clone(),
        backend: file.agent.clone(),
        path: file.path.display().to_string(),
        session: Some(file.session.clone()),
        conversation: format!("{}:{}", file.agent, file.session),
        project: file.cwd.as_ref().map(|cwd| git::project(cwd.as_ref()).root),
        ..Passage::default()
    }
}

fn open_at(path: &Path, offset: u64) -> io::Result<BufReader<File>> {
    let mut file = File::open(path)?;
    file.seek(io::SeekFrom::Start(offset)).map(|_| BufReader::new(file))
}

/// Reads a page of a transcript. Each record is one line, and its id is the offset of that line's end.
fn read_page(file: &Transcript, mut offset: u64, limit: u32) -> io::Result<ConversationPage> {
    let mut reader = open_at(&file.path, offset)?.take(PAGE_SIZE as u64);
    let mut records = Vec::new();
    let mut line = Vec::new();
    while records.len() < limit as usize && reader.read_until(b'\n', &mut line)? > 0 {
        let end = offset + line.len() as u64;
        records.push(Record::new(end, file.path.display().to_string(), offset, vendors::read(&line).at_ms, &line));
        offset = end;
        line.clear();
    }
    Ok(ConversationPage { first: passage(file), records, has_more: offset < fs::metadata(&file.path)?.len() })
}

fn line_at(path: &Path, offset: u64) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    open_at(path, offset)?.take(LINE_LIMIT).read_until(b'\n', &mut line)?;
    Ok(line)
}
