//! A vote's durable context: what was agreed at some state of the code, and whether that still holds.

use crate::{
    host::{files, git::source},
    model::{
        Env, Error, ErrorKind, Result,
        checked::{Digest, Label, Reference, first_fault},
        id::{self, VOTE_PREFIX, is_vote_id},
        now_ms,
    },
};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

pub const SCHEMA: &str = "summon.deliberation-context/v1";
pub const FILE_LIMIT: usize = 256 << 10;
const ACCEPTANCE_SCHEMA: &str = "summon.accept-stale-intent/v2";
const SCOPE_USE: &str = "deliberation_prompt";
const DAY_MS: i64 = 86_400_000;
/// How far in the future a packet's time may be, to allow for clocks that differ.
const CLOCK_SKEW_MS: i64 = 300_000;

/// A context packet, as its file has it. [`Packet::seal`] fills in the optional fields.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Packet {
    schema: String,
    source: Option<Source>,
    freshness_policy: Option<Freshness>,
    entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    kind: SourceKind,
    revision: String,
    source_digest: String,
    captured_at_unix_ms: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum SourceKind {
    GitCommit,
    RevisionManifest,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Freshness {
    fresh_max_age_ms: i64,
    hard_max_age_ms: i64,
    hard_max_revision_delta: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    id: Label,
    kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    artifact_ref: Option<Reference>,
    provenance: Option<Provenance>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Provenance {
    kind: String,
    source_sha256: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    schema: String,
    packet_sha256: Digest,
    source_revision_sha256: Digest,
    runs_root_sha256: Digest,
    pub run_id: String,
    pub decision_id: Label,
    actor: Actor,
    reason: String,
    scope: Scope,
    pub expires_at_unix_ms: i64,
    max_age_ms: i64,
    max_revision_delta: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Actor {
    kind: String,
    id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Scope {
    entry_ids: Vec<Label>,
    r#use: String,
}

/// A packet that was found fit for one vote. It is part of that vote's policy, and so of its ledger.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    /// `fresh` or `accepted_stale`.
    pub state: String,
    pub packet_sha256: Digest,
    pub source: Source,
    pub entries: Vec<Entry>,
    pub acceptance: Option<Acceptance>,
}

/// Where to read the present state of a packet's source.
pub struct SourceLocation<'a> {
    pub cwd: &'a Path,
    pub env: &'a Env,
    /// The revision manifest, for a source that is not git.
    pub manifest: Option<&'a Path>,
    /// The packet's own files, which are ignored when checking whether the code has changed.
    pub aside: Vec<PathBuf>,
    /// The folder that holds the folders of votes.
    pub runs_root: PathBuf,
}

/// How stale a packet is. A packet that is past its hard limits gets an error instead.
struct Distance {
    age_ms: i64,
    commits: u32,
    is_fresh: bool,
}

impl Packet {
    pub async fn seal(&mut self, location: &SourceLocation<'_>) -> Result<()> {
        self.source = Some(location.observe().await?);
        self.freshness_policy.get_or_insert(Freshness {
            fresh_max_age_ms: DAY_MS,
            hard_max_age_ms: 30 * DAY_MS,
            hard_max_revision_delta: 50,
        });
        for entry in &mut self.entries {
            let source_sha256 = Digest::of(entry.body.as_deref().or(entry.artifact_ref.as_deref()).unwrap_or_default());
            entry.provenance.get_or_insert(Provenance { kind: "authored".into(), source_sha256 });
        }
        self.sealed().map(drop)
    }

    /// Accepts a stale packet for one vote that begins within `lifetime_ms`, with the code where it is now.
    pub async fn accept(&self, location: &SourceLocation<'_>, reason: String, lifetime_ms: i64) -> Result<Acceptance> {
        let distance = self.distance(location).await?;
        let (source, _) = self.sealed()?;
        let hex = id::random_hex::<16>();
        first_fault([(!distance.is_fresh, "The packet is fresh, and needs no acceptance.")])?;
        let agent = crate::backends::caller(location.env)
            .map(|cli| cli.program)
            .or(location.env.get(crate::host::TURN_VARIABLE).map(|_| "agent"));
        let acceptance = Acceptance {
            schema: ACCEPTANCE_SCHEMA.into(),
            packet_sha256: Digest::of_json(self),
            source_revision_sha256: Digest::of(&source.revision),
            runs_root_sha256: location.runs_root_digest(),
            run_id: format!("{VOTE_PREFIX}{hex}"),
            decision_id: format!("decision-{hex}").parse().map_err(Error::internal)?,
            actor: Actor {
                kind: agent.map_or("human", |_| "calling_agent").into(),
                id: agent.unwrap_or("owner").into(),
            },
            reason,
            scope: Scope {
                entry_ids: self.entries.iter().map(|entry| entry.id.clone()).collect(),
                r#use: SCOPE_USE.into(),
            },
            expires_at_unix_ms: now_ms() + lifetime_ms,
            max_age_ms: distance.age_ms + lifetime_ms,
            max_revision_delta: distance.commits,
        };
        acceptance.check(self, location, &distance).map(|()| acceptance)
    }

    pub async fn bind(self, location: &SourceLocation<'_>, acceptance: Option<Acceptance>) -> Result<Binding> {
        let distance = self.distance(location).await?;
        let state = match &acceptance {
            None if distance.is_fresh => "fresh",
            None => {
                let how = if distance.commits > 0 {
                    format!("the code is {} further", crate::model::text::count(distance.commits as usize, "commit"))
                } else {
                    "it is older than its policy calls fresh".into()
                };
                return Err(stale(&how).hint("`convene context accept` lets one vote use it all the same."));
            }
            Some(_) if distance.is_fresh => {
                return Err(Error::invalid("The packet is fresh, and needs no acceptance."));
            }
            Some(acceptance) => acceptance.check(&self, location, &distance).map(|()| "accepted_stale")?,
        };
        let packet_sha256 = Digest::of_json(&self);
        let source = self.sealed()?.0.clone();
        Ok(Binding { state: state.into(), packet_sha256, source, entries: self.entries, acceptance })
    }

    async fn distance(&self, location: &SourceLocation<'_>) -> Result<Distance> {
        let (source, policy) = self.sealed()?;
        first_fault([(
            (source.kind == SourceKind::RevisionManifest) == location.manifest.is_some(),
            "--context-observation-file goes with a packet whose source is a revision manifest, and with no other.",
        )])?;
        let now = location.observe().await?;
        let age_ms = now_ms().saturating_sub(source.captured_at_unix_ms);
        let commits = match source.kind {
            _ if now.revision == source.revision && now.source_digest == source.source_digest => Ok(0),
            _ if now.revision == source.revision => {
                Err("files have changed since it was sealed, or untracked ones have come or gone")
            }
            SourceKind::GitCommit => source::commits_since(location.cwd, &source.revision, location.env)
                .await?
                .ok_or("its commit is not an ancestor of this one"),
            SourceKind::RevisionManifest => Err("its manifest has changed"),
        };
        let refusal_reason = match commits {
            Err(why) => why,
            Ok(_) if age_ms < -CLOCK_SKEW_MS => "it was sealed in the future",
            Ok(commits) if age_ms > policy.hard_max_age_ms || commits > policy.hard_max_revision_delta => {
                "it is past its hard limits"
            }
            Ok(commits) => {
                return Ok(Distance { age_ms, commits, is_fresh: commits == 0 && age_ms <= policy.fresh_max_age_ms });
            }
        };
        Err(stale(refusal_reason)
            .hint("That cannot be accepted. Check its entries, and run `convene context seal` again."))
    }

    /// Checks that the packet is sealed and well formed, and returns its source and its freshness policy.
    fn sealed(&self) -> Result<(&Source, Freshness)> {
        let unsealed = Error::invalid("The packet is not sealed.")
            .hint("`convene context seal` fills in its source and its digests.");
        let (source, policy) = self.source.as_ref().zip(self.freshness_policy).ok_or(unsealed.clone())?;
        let is_commit =
            [40, 64].contains(&source.revision.len()) && source.revision.chars().all(|c| c.is_ascii_hexdigit());
        first_fault([
            (self.schema == SCHEMA, "Its schema must be summon.deliberation-context/v1."),
            (is_commit || source.kind != SourceKind::GitCommit, "Its revision is not a whole commit id."),
            (
                (0..=policy.hard_max_age_ms).contains(&policy.fresh_max_age_ms),
                "Its fresh age must be from 0 to its hard age.",
            ),
            ((1..=64).contains(&self.entries.len()), "A packet has from 1 to 64 entries."),
            (
                self.entries.iter().map(|it| &it.id).collect::<BTreeSet<_>>().len() == self.entries.len(),
                "Two entries have the same id.",
            ),
            (
                self.entries.iter().flat_map(|it| &it.body).map(String::len).sum::<usize>() <= 24 << 10,
                "Its entries are over 24 KiB in all.",
            ),
        ])?;
        for entry in &self.entries {
            entry.check(entry.provenance.as_ref().ok_or(unsealed.clone())?).map_err(|error| error.about(&entry.id))?;
        }
        Ok((source, policy))
    }
}

impl Entry {
    fn check(&self, provenance: &Provenance) -> Result<()> {
        let is_reference = self.kind == "artifact_reference";
        first_fault([
            (
                is_reference || ["decision", "constraint", "rationale"].contains(&&*self.kind),
                "Its kind is decision, constraint, rationale or artifact_reference.",
            ),
            (
                self.artifact_ref.is_some() == is_reference && self.body.is_some() != is_reference,
                "An artifact_reference has an `artifact_ref`, and any other kind a `body`.",
            ),
            (
                self.body.iter().all(|body| (1..=8 << 10).contains(&body.len())),
                "Its body must have from 1 byte to 8 KiB.",
            ),
            (
                ["authored", "explicit_promotion"].contains(&&*provenance.kind),
                "Its provenance is authored or explicit_promotion.",
            ),
        ])?;
        let own = Digest::of(self.body.as_deref().or(self.artifact_ref.as_deref()).unwrap_or_default());
        if provenance.kind == "authored" && provenance.source_sha256 != own {
            let error = Error::new(
                ErrorKind::SnapshotDrift,
                "It has been altered: an authored entry's `source_sha256` is the digest of its text.",
            );
            return Err(error.hint("Remove its `provenance`, and run `convene context seal` again."));
        }
        Ok(())
    }
}

impl Acceptance {
    fn check(&self, packet: &Packet, location: &SourceLocation, distance: &Distance) -> Result<()> {
        let ids = packet.entries.iter().map(|entry| &entry.id);
        let revision = &packet.sealed()?.0.revision;
        let checked = first_fault([
            (self.schema == ACCEPTANCE_SCHEMA, "its schema must be summon.accept-stale-intent/v2"),
            (
                self.packet_sha256 == Digest::of_json(packet) && self.source_revision_sha256 == Digest::of(revision),
                "it is for another packet",
            ),
            (self.runs_root_sha256 == location.runs_root_digest(), "it is for another --run-dir"),
            (is_vote_id(&self.run_id), "its `run_id` must be `deliberation-` and 32 hex digits"),
            (
                ["human", "calling_agent"].contains(&&*self.actor.kind) && !self.reason.trim().is_empty(),
                "it needs an actor and a reason",
            ),
            (
                self.scope.r#use == SCOPE_USE && ids.collect::<BTreeSet<_>>() == self.scope.entry_ids.iter().collect(),
                "its scope must be every entry, for deliberation_prompt",
            ),
            (now_ms() < self.expires_at_unix_ms, "it has expired"),
            (
                distance.age_ms <= self.max_age_ms && distance.commits <= self.max_revision_delta,
                "the packet is staler than it allows",
            ),
        ]);
        checked.map_err(|error| {
            Error::new(ErrorKind::SnapshotDrift, format!("The acceptance does not hold: {}.", error.message))
        })
    }
}

impl SourceLocation<'_> {
    async fn observe(&self) -> Result<Source> {
        let (kind, (revision, source_digest)) = match self.manifest {
            Some(file) => {
                let digest = id::sha256(files::read(file, FILE_LIMIT)?);
                (SourceKind::RevisionManifest, (format!("sha256:{digest}"), digest))
            }
            None => (SourceKind::GitCommit, source::digest(self.cwd, &self.aside, self.env).await?),
        };
        Ok(Source { kind, revision, source_digest, captured_at_unix_ms: now_ms() })
    }

    fn runs_root_digest(&self) -> Digest {
        Digest::of(files::resolved(&self.runs_root).as_os_str().as_encoded_bytes())
    }
}

fn stale(why: &str) -> Error {
    Error::new(ErrorKind::SnapshotDrift, format!("stale_refused: the context packet is stale, since {why}."))
}
