//! The kinds of run that a server can drive.

use crate::runs::{AnyWorkflow, register};

pub const ALL: &[&dyn AnyWorkflow] = &[
    register::<crate::councils::CouncilWorkflow>(),
    register::<crate::deliberations::VoteWorkflow>(),
    register::<crate::implement::ImplementWorkflow>(),
    register::<crate::manifests::ManifestWorkflow>(),
    register::<crate::reviews::ReviewWorkflow>(),
    #[cfg(test)]
    register::<crate::memos::MemoWorkflow>(),
];
