//! Checks a turn against its lane's approval as it is launched, and signs approvals so that an altered one is noticed.

use super::model::{Approval, refusal};
use crate::{
    host::{Home, files},
    model::{Error, ErrorKind, Result, id, lane::Selection, now_ms, record, turn::Turn},
    runtime::lanes::LaneChecks,
    store::{Db, Tx},
};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use std::path::PathBuf;
use subtle::ConstantTimeEq;

/// Checks work in a lane against the approvals in the store.
pub struct StoredApprovals;

impl LaneChecks for StoredApprovals {
    fn admit_turn(&self, tx: &Tx, home: &Home, lane: &Selection, turn: &Turn) -> Result<()> {
        let limits = active_approval(tx, home, &lane.approval_id)?.constraints;
        if turn.receipt.tier > limits.permission_ceiling {
            return Err(refusal(format!("`{}` would run above the lane's ceiling.", turn.receipt.agent)));
        }
        let is_billable = limits.spend.admit(&turn.receipt, tx.lane_use(&lane.approval_id)?)?;
        tx.add_lane_contact(&lane.approval_id, &turn.id, is_billable)
    }

    fn admit_continuation(&self, db: &Db, home: &Home, lane: &Selection) -> Result<()> {
        if !active_approval(db, home, &lane.approval_id)?.constraints.corrective.continuation {
            return Err(refusal("The job's lane allows no continuation."));
        }
        Ok(())
    }
}

/// The approval with this id, if it is unaltered and a turn may still be launched under it.
pub fn active_approval(db: &Db, home: &Home, id: &str) -> Result<Approval> {
    let (approval, mac) = find_approval(db, id)?;
    if approval.approval_id != id || !is_authentic(home, &approval, &mac) {
        return Err(refusal("The approval has been altered, or its key is gone.").hint("Approve the lane again."));
    }
    approval.must_be_active(now_ms())?;
    Ok(approval)
}

/// An approval as it is stored, with its MAC, which has not been checked.
pub fn find_approval(db: &Db, id: &str) -> Result<(Approval, String)> {
    let unknown =
        Error::new(ErrorKind::NotFound, "There is no such approval.").hint("`convene fleet approval list` shows them.");
    db.lane_approvals(Some(id))?.pop().ok_or(unknown)
}

/// The MAC to store with an approval. The key is made when it is first needed.
pub fn sign(home: &Home, approval: &Approval) -> Result<String> {
    if !key_file(home).exists() {
        files::write_private(&key_file(home), &id::random_hex::<32>())?;
    }
    mac_of(home, approval)
}

pub fn is_authentic(home: &Home, approval: &Approval, mac: &str) -> bool {
    mac_of(home, approval).is_ok_and(|own| own.as_bytes().ct_eq(mac.as_bytes()).into())
}

fn key_file(home: &Home) -> PathBuf {
    home.path().join("fleet.key")
}

fn mac_of(home: &Home, approval: &Approval) -> Result<String> {
    let mut mac =
        Hmac::<sha2::Sha256>::new_from_slice(&files::read(&key_file(home), 1 << 20)?).map_err(Error::internal)?;
    mac.update(record::canonical(json!(approval)).as_bytes());
    Ok(hex::encode(mac.finalize().into_bytes()))
}
