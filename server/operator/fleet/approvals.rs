//! Gives, lists and revokes the owner's approvals of lanes.
//!
//! Each change names the generation that it expects, so that nobody acts on an outdated list of approvals. Each record
//! carries a MAC, so that tampering is detected.

use super::{
    Draft, Fleet, Plan,
    launch_check::{find_approval, is_authentic, sign},
    model::Approval,
};
use crate::{
    host::Home,
    model::{Env, Error, Result, checked::first_fault, id, now_ms},
    roster::Search,
    runtime,
    store::{Db, Tx},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::path::PathBuf;

#[derive(Serialize, Deserialize)]
pub struct Approving {
    pub draft: Draft,
    pub lane: String,
    pub cwd: PathBuf,
    pub search: Search,
    pub env: Env,
    pub lifetime_ms: i64,
    pub expected_generation: i64,
}

#[derive(Serialize, Deserialize)]
pub struct Register {
    pub generation: i64,
    /// The receipt of each approval, newest first.
    pub receipts: Vec<Value>,
}

impl Fleet {
    pub async fn register(self) -> Result<Register> {
        let read = move |db: &Db| {
            let receipts = db.lane_approvals(None)?.into_iter().map(|(approval, mac)| {
                let mut receipt = receipt(db, &approval, "approval-inspect")?;
                if !is_authentic(&self.home, &approval, &mac) {
                    receipt["approval"]["state"] = "invalid".into();
                }
                Ok(receipt)
            });
            Ok(Register { generation: db.lane_generation()?, receipts: receipts.collect::<Result<_>>()? })
        };
        self.store.clone().read(read).await
    }

    /// Approves a lane. Repeating the request returns the approval that is active, and does not extend it. Once that
    /// approval has been used, a request that names the current generation makes a new one.
    pub async fn approve(self, request: Approving) -> Result<Value> {
        first_fault([(
            (60_000..=30 * 86_400_000).contains(&request.lifetime_ms),
            "An approval lasts from 60 seconds to 30 days.",
        )])?;
        let plan = Plan::compile(
            &request.draft,
            &runtime::roster(&request.search, &request.cwd, &request.env, &self.home)?,
            &request.cwd,
            &request.env,
        )?;
        let lane = request.draft.lane(&request.lane)?;
        let scope = plan.scope(lane);
        let constraints = lane.constraints.clone();
        let store = move |tx: &Tx| {
            let is_same = |(other, mac): &(Approval, String)| {
                other.scope == scope
                    && other.expires_ms - other.issued_ms == request.lifetime_ms
                    && other.state(now_ms()) == "active"
                    && is_authentic(&self.home, other, mac)
            };
            if let Some((approval, _)) = tx.lane_approvals(None)?.into_iter().find(is_same)
                && (request.expected_generation != tx.lane_generation()?
                    || tx.lane_use(&approval.approval_id)?.provider_contacts == 0)
            {
                return receipt(tx, &approval, "approval-approve");
            }
            let generation = next_generation(tx, request.expected_generation)?;
            let issued_ms = now_ms();
            let approval_id = id::random_hex::<32>();
            let expires_ms = issued_ms + request.lifetime_ms;
            let approval =
                Approval { approval_id, scope, constraints, generation, issued_ms, expires_ms, is_revoked: false };
            save(tx, &self.home, &approval, "approval-approve")
        };
        self.store.clone().write(store).await
    }

    /// The ids of the approvals that have not expired. Their jobs are still counted, and so must not be pruned.
    pub async fn unexpired_approvals(self) -> Result<Vec<String>> {
        let approvals = self.store.read(|db| db.lane_approvals(None)).await?.into_iter().map(|(approval, _)| approval);
        Ok(approvals.filter(|approval| approval.expires_ms > now_ms()).map(|approval| approval.approval_id).collect())
    }

    pub async fn revoke(self, id: String, expected_generation: i64) -> Result<Value> {
        let store = move |tx: &Tx| {
            let (approval, _) = find_approval(tx, &id)?;
            if approval.is_revoked {
                return receipt(tx, &approval, "approval-revoke");
            }
            next_generation(tx, expected_generation)?;
            save(tx, &self.home, &Approval { is_revoked: true, ..approval }, "approval-revoke")
        };
        self.store.clone().write(store).await
    }
}

fn next_generation(db: &Db, expected: i64) -> Result<i64> {
    match db.lane_generation()? {
        generation if generation == expected => Ok(generation + 1),
        generation => Err(Error::conflict(format!("The approvals are at generation {generation}, not {expected}."))
            .hint("See what changed with `convene fleet approval list`, and then name that generation.")),
    }
}

fn save(tx: &Tx, home: &Home, approval: &Approval, action: &str) -> Result<Value> {
    tx.save_lane_approval(approval, &sign(home, approval)?)?;
    receipt(tx, approval, action)
}

fn receipt(db: &Db, approval: &Approval, action: &str) -> Result<Value> {
    let limits = &approval.constraints;
    let time = |ms| jiff::Timestamp::from_millisecond(ms).unwrap_or_default().to_string();
    let mut public = json!({
        "approval_id": approval.approval_id, "state": approval.state(now_ms()), "operation": "fleet_dispatch",
        "generation": approval.generation, "store_generation": db.lane_generation()?,
        "issued_at": time(approval.issued_ms), "expires_at": time(approval.expires_ms), "used": db.lane_use(&approval.approval_id)?,
    });
    for (key, value) in json!(approval.scope).as_object().into_iter().flatten() {
        public[key] = value.clone();
    }
    Ok(json!({
        "status": "success", "action": action, "provider_contacted": false, "authorization": "recorded_not_activated",
        "selection": null, "dispatch_available": false, "approval": public,
        "authority": {"permission_ceiling": limits.permission_ceiling, "data_boundary": limits.data_boundary, "corrective": limits.corrective, "spend": limits.spend},
    }))
}
