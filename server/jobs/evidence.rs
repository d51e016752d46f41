//! What a job did to its repository, as far as a look before and a look after can prove.

use crate::{
    host::git::{self, Snapshot},
    model::{
        Env, Tier,
        findings::{Attribution, Coverage, WorkspaceEvidence},
        job::Spec,
        turn::Receipt,
    },
};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

/// A look at the repository that a folder is in.
#[derive(Clone, Default)]
pub struct Look {
    snapshot: Option<Snapshot>,
    /// Stands for the state of the code in a request's hash. It is empty outside a repository.
    pub digest: String,
    pub warning: Option<String>,
}

/// Where a running job works.
#[derive(Clone)]
pub struct Footprint {
    checkout: Option<PathBuf>,
    writes: bool,
    /// Another job could write to the same checkout at some point.
    is_shared: bool,
}

impl Look {
    pub async fn at(folder: &Path, spec: &Spec, env: &Env) -> Self {
        Self::apart_from(&spec.redirections.iter().cloned().collect(), folder, env).await
    }

    /// This machine's folder says nothing of a turn that runs on another.
    pub async fn for_turn(receipt: &Receipt, spec: &Spec, env: &Env) -> Self {
        if receipt.host.is_some() { Self::default() } else { Self::at(&receipt.cwd, spec, env).await }
    }

    pub async fn apart_from(aside: &BTreeSet<PathBuf>, folder: &Path, env: &Env) -> Self {
        match Snapshot::take(folder, aside, env).await {
            Ok(snapshot) => Self {
                digest: snapshot.as_ref().map(|it| it.digest.clone()).unwrap_or_default(),
                snapshot,
                warning: None,
            },
            Err(error) => Self {
                snapshot: None,
                digest: git::head(folder).unwrap_or_default(),
                warning: Some(format!("Uncommitted changes could not be checked. {}", error.message)),
            },
        }
    }

    pub fn head(&self) -> Option<String> {
        self.snapshot.as_ref()?.status.head.clone()
    }

    pub fn is_dirty(&self) -> bool {
        self.snapshot.as_ref().is_some_and(|snapshot| !snapshot.is_clean())
    }
}

impl Footprint {
    pub fn of(receipt: &Receipt) -> Self {
        let writes = receipt.tier > Tier::ReadOnly && !receipt.text_only && receipt.host.is_none();
        Self { checkout: git::checkout(&receipt.cwd).map(Path::to_owned), writes, is_shared: false }
    }

    /// The two jobs are running at the same time.
    pub fn meet(&mut self, other: &mut Self) {
        if self.checkout == other.checkout {
            self.is_shared |= other.writes;
            other.is_shared |= self.writes;
        }
    }

    pub fn evidence(&self, before: &Look, after: &Look) -> WorkspaceEvidence {
        let both = before.snapshot.as_ref().zip(after.snapshot.as_ref());
        let mutation =
            both.map(|(before, after)| before.digest != after.digest || before.status.branch != after.status.branch);
        let own = |changed: &bool| !changed || !self.is_shared;
        WorkspaceEvidence {
            before: before.snapshot.as_ref().map(|snapshot| snapshot.status.clone()),
            after: after.snapshot.as_ref().map(|snapshot| snapshot.status.clone()),
            coverage: match both {
                None => Coverage::Unavailable,
                Some((before, after)) if before.is_abridged || after.is_abridged => Coverage::Incomplete,
                Some(_) => Coverage::Complete,
            },
            child_commit: both.map(|(before, after)| before.status.head != after.status.head).filter(own),
            mutation,
            read_only_violation: mutation.map(|mutated| mutated && !self.writes).filter(own),
            attribution: match both {
                None => Attribution::Unavailable,
                Some(_) if self.is_shared || before.is_dirty() => Attribution::Ambiguous,
                Some(_) => Attribution::Exact,
            },
        }
    }
}
