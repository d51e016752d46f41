//! Keeps the index of the vendors' transcripts up to date, newest first and within a budget, and reads the originals.

use super::{
    Member, Settings,
    conversation::{PAGE_SIZE, Record},
    lock,
    store::transcripts::{Line, Transcript, TranscriptIndex},
};
use crate::{
    backends::hosts::transcripts as vendors,
    host::{Home, git, off_thread},
    model::{
        Env, Error, Result, id,
        search::{self, Passage},
    },
};
use serde_json::{Value, json};
use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

/// How long a search indexes before it answers from what there is.
const SLICE: Duration = Duration::from_secs(2);
/// A longer line is an attachment or a tool's output.
const LINE_LIMIT: u64 = 4 << 20;
/// In bytes of a transcript, between two looks at the clock and the budget.
const STEP: i64 = 256 << 10;

#[derive(Clone)]
pub struct Transcripts {
    file: PathBuf,
    /// Held while the index is open.
    in_use: Arc<Mutex<()>>,
    coverage: Arc<Mutex<Coverage>>,
}

/// As of the latest pass, in bytes of transcript.
#[derive(Clone, Copy, Default)]
struct Coverage {
    phase: Phase,
    indexed: i64,
    total: i64,
}

#[derive(Clone, Copy, Default, PartialEq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
enum Phase {
    #[default]
    Idle,
    Indexing,
    Complete,
    AtBudget,
}

impl Transcripts {
    pub fn new(home: &Home) -> Self {
        Self { file: home.path().join("transcripts.db"), in_use: Arc::default(), coverage: Arc::default() }
    }

    pub fn state(&self, is_on: bool) -> Value {
        let Coverage { phase, indexed, total } = *lock(&self.coverage);
        if is_on {
            json!({"phase": phase.to_string(), "percent": (indexed * 100).checked_div(total)})
        } else {
            json!({"phase": "off"})
        }
    }

    pub async fn search(
        &self,
        member: &Member,
        matching: String,
        limit: usize,
        keep: impl Fn(&Passage) -> bool + Send + 'static,
    ) -> Result<Vec<Passage>> {
        let (env, budget) = (member.env.clone(), budget(&member.settings));
        let was_indexing = lock(&self.coverage).phase == Phase::Indexing;
        if !was_indexing && self.advance(env.clone(), budget).await? == Phase::Indexing {
            let transcripts = self.clone();
            super::Bridge::in_background("index transcripts", async move { transcripts.finish(env, budget).await });
        }
        let find = move |file: Transcript, line: Line, rank| {
            let passage = Passage { at_ms: line.at_ms, cursor: line.offset, rank, ..passage(&file) };
            let mut bytes = Vec::new();
            keep(&passage)
                .then(|| {
                    open_at(&file.path, line.offset.cast_unsigned())?.take(LINE_LIMIT).read_until(b'\n', &mut bytes)
                })?
                .ok()?;
            Some(Passage {
                id: format!("transcript:{}:{}", passage.conversation, line.offset),
                text: vendors::read(&bytes).text,
                ..passage
            })
        };
        self.with_index(move |index| index.search(&matching, limit, find)).await
    }

    /// A record's id is the offset of its end. Also says whether there is more.
    pub async fn page(&self, id: String, mut offset: u64, limit: u32) -> Result<Option<(Passage, Vec<Record>, bool)>> {
        self.with_index(move |index| {
            let (agent, session) = id.split_once(':').unwrap_or_default();
            let Some(file) = index.file_of(agent, session)? else { return Ok(None) };
            let mut read = || -> io::Result<_> {
                let (mut page, mut records) = (open_at(&file.path, offset)?.take(PAGE_SIZE as u64), Vec::new());
                let mut bytes = Vec::new();
                while records.len() < limit as usize && page.read_until(b'\n', &mut bytes)? > 0 {
                    let end = offset + bytes.len() as u64;
                    records.push(Record::new(
                        end,
                        file.path.display().to_string(),
                        offset,
                        vendors::read(&bytes).at_ms,
                        &bytes,
                    ));
                    (offset, bytes) = (end, Vec::new());
                }
                Ok((passage(&file), records, offset < fs::metadata(&file.path)?.len()))
            };
            read().map(Some).map_err(|cause| Error::io("read", &file.path, &cause))
        })
        .await
    }

    /// With transcripts turned off, this only removes the index.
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
            // Lets a search in.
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

/// Works for one [`SLICE`]. Once the budget is reached, older transcripts make way for newer ones.
fn catch_up(index: &mut TranscriptIndex, env: &Env, budget: i64) -> Result<Coverage> {
    let mut found = Vec::new();
    vendors::folders(env).iter().for_each(|(agent, folder)| walk(agent, folder, 6, &mut found));
    found.sort_by_key(|(file, _)| -file.modified_ms);
    let mut known: HashMap<PathBuf, Transcript> =
        index.files()?.into_iter().map(|file| (file.path.clone(), file)).collect();
    known.extract_if(|path, _| !path.exists()).try_for_each(|(path, _)| index.forget(&path))?;
    let (began, mut phase) = (Instant::now(), Phase::Complete);
    'files: for (fresh, size) in &found {
        let earlier = known.remove(&fresh.path);
        if earlier.as_ref().is_some_and(|it| it.modified_ms == fresh.modified_ms && it.indexed == *size) {
            continue;
        }
        let mut first = Vec::new();
        if open_at(&fresh.path, 0).and_then(|file| file.take(LINE_LIMIT).read_until(b'\n', &mut first)).is_err() {
            continue;
        }
        let mut file = Transcript { opening: id::sha256(first), ..fresh.clone() };
        match earlier.filter(|it| it.opening == file.opening && it.indexed <= *size) {
            Some(earlier) => (file.indexed, file.cwd) = (earlier.indexed, earlier.cwd),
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
            if file.indexed - from < STEP {
                break;
            } else if began.elapsed() > SLICE {
                phase = Phase::Indexing;
                break 'files;
            }
        }
        if began.elapsed() > SLICE {
            phase = Phase::Indexing;
            break;
        }
    }
    let indexed = index.files()?.iter().map(|file| file.indexed).sum();
    Ok(Coverage { phase, indexed, total: found.iter().map(|(_, size)| size).sum::<i64>().max(indexed) })
}

/// Forgets transcripts from before `modified_ms` until one more step fits. Says whether it does.
fn make_room(
    index: &mut TranscriptIndex,
    budget: i64,
    modified_ms: i64,
    known: &mut HashMap<PathBuf, Transcript>,
) -> Result<bool> {
    while index.size()? + 2 * STEP > budget {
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

/// About one [`STEP`] of whole lines. One that is still being written is left for later.
fn next_lines(file: &mut Transcript) -> io::Result<Vec<(Line, String)>> {
    let (mut reader, end, mut lines) =
        (open_at(&file.path, file.indexed.cast_unsigned())?, file.indexed + STEP, Vec::new());
    while file.indexed < end {
        let mut bytes = Vec::new();
        let length = reader.by_ref().take(LINE_LIMIT).read_until(b'\n', &mut bytes)?;
        if !bytes.ends_with(b"\n") && (length as u64) < LINE_LIMIT {
            break;
        }
        let said = vendors::read(&bytes);
        file.cwd = file.cwd.take().or(said.cwd);
        if !said.text.trim().is_empty() {
            lines.push((
                Line { offset: file.indexed, at_ms: said.at_ms.unwrap_or(file.modified_ms) },
                search::spaced(&said.text),
            ));
        }
        file.indexed += length as i64;
    }
    Ok(lines)
}

/// Adds each transcript with its size. Links are not followed.
fn walk(agent: &str, folder: &Path, depth: u8, found: &mut Vec<(Transcript, i64)>) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let (path, Ok(meta)) = (entry.path(), entry.metadata()) else { continue };
        if meta.is_dir() && depth > 0 {
            walk(agent, &path, depth - 1, found);
        } else if meta.is_file() && path.to_str().is_some_and(|path| path.ends_with(".jsonl")) {
            let modified_ms = meta
                .modified()
                .ok()
                .and_then(|at| jiff::Timestamp::try_from(at).ok())
                .map_or(0, |at| at.as_millisecond());
            let (agent, session) = (agent.to_owned(), vendors::session_of(agent, &path));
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
