//! `convene fleet`: drafts and checks lanes of agents, and has the server approve or revoke them.

use super::Receipt;
use crate::{
    cli::{
        Folder, Lookup, Output,
        output::{cell, table},
        starter,
    },
    host::{self, Home, files},
    http::api::operator::{ListLaneApprovals, RevokeLaneApproval},
    jobs::Dispatch,
    model::{Error, ErrorKind, Result, Tier, checked::Id, duration, lane::Corrective, text},
    operator::fleet::{
        self, Approving, Draft, Plan, Register,
        model::{Boundary, Candidate, Capability, Constraints, Lane, Spend, Used},
    },
};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    process::ExitCode,
};

/// Declare lanes of agents with limits, and approve them for `dispatch --lane`
#[derive(Args)]
pub struct Fleet {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    folder: Folder,
}

#[derive(Subcommand)]
enum Action {
    /// Seal a draft of one lane; its limits are no approval
    Propose(Box<ProposeArgs>),
    /// Check a draft against this project and its agents
    Validate(DraftArgs),
    /// Show a draft as it was declared
    Inspect {
        /// The draft
        file: PathBuf,
        #[command(flatten)]
        out: Receipt,
    },
    /// Say why each candidate of a lane could or could not run
    Explain(LaneArgs),
    /// Approve lanes, and see or revoke approvals
    #[command(subcommand)]
    Approval(Approval),
}

#[derive(Subcommand)]
enum Approval {
    /// Show the generation that a change must name
    Status,
    /// List every approval, newest first
    List,
    /// Approve one lane, for this folder and its agents as they are now
    Approve {
        #[command(flatten)]
        lane: LaneArgs,
        /// From 60s to 30d
        #[arg(long, alias = "fleet-expires-in", value_name = "DURATION", value_parser = duration::parse_lifetime_ms)]
        expires_in: i64,
        #[command(flatten)]
        expected: ExpectedGeneration,
    },
    /// Show one approval, and how much of it is used
    Inspect {
        /// Its id
        approval_id: String,
    },
    /// End an approval; turns that are running go on
    Revoke {
        /// Its id
        approval_id: String,
        #[command(flatten)]
        expected: ExpectedGeneration,
        #[command(flatten)]
        out: Receipt,
    },
}

#[derive(Args)]
struct ExpectedGeneration {
    /// The generation that `status` shows; if another change has come since, this one is refused
    #[arg(long, alias = "fleet-expect-generation", value_name = "N")]
    expect_generation: i64,
}

#[derive(Args)]
struct DraftArgs {
    /// The draft
    file: PathBuf,
    #[command(flatten)]
    lookup: Lookup,
    #[command(flatten)]
    out: Receipt,
}

#[derive(Args)]
struct LaneArgs {
    #[command(flatten)]
    fleet: DraftArgs,
    /// The lane's name
    lane: String,
}

#[derive(Args)]
struct ProposeArgs {
    /// The lane's name
    lane: Id,
    /// Its candidates, the preferred one first
    #[arg(long, alias = "fleet-seats", value_name = "A,B", value_delimiter = ',', required = true)]
    seats: Vec<String>,
    /// Allow only these providers, such as anthropic or openai; repeatable
    #[arg(long, alias = "fleet-provider-allowlist", value_name = "NAME", value_delimiter = ',')]
    provider: Vec<String>,
    /// Allow only these models; repeatable
    #[arg(long, alias = "fleet-model-allowlist", value_name = "NAME", value_delimiter = ',')]
    model: Vec<String>,
    /// What a candidate must have; repeatable
    #[arg(long, alias = "fleet-required-capabilities", value_delimiter = ',')]
    capability: Vec<Capability>,
    /// read-only, safe-edit or yolo
    #[arg(long, alias = "fleet-permission-ceiling", value_name = "TIER", default_value = "read-only")]
    permission_ceiling: Tier,
    /// What its prompts may hold; private_local admits only models on this machine
    #[arg(long, alias = "fleet-data-boundary", value_name = "KIND", default_value = "local_sanitized")]
    data_boundary: Boundary,
    /// Allow a turn that repairs a report or JSON
    #[arg(long, alias = "fleet-allow-contract-repair")]
    allow_contract_repair: bool,
    /// Allow --retries and --transient-retries
    #[arg(long, alias = "fleet-allow-retry")]
    allow_retry: bool,
    /// Go on to the next candidate when one fails
    #[arg(long, alias = "fleet-allow-fallback")]
    allow_fallback: bool,
    /// Allow `jobs resume`
    #[arg(long, alias = "fleet-allow-continuation")]
    allow_continuation: bool,
    /// Allow candidates that use a subscription
    #[arg(long, alias = "fleet-allow-subscription")]
    allow_subscription: bool,
    /// Allow a subscription's extra usage, once its plan has reached a limit
    #[arg(long, alias = "fleet-allow-credit")]
    allow_credit: bool,
    /// Allow candidates that are metered, or whose billing is unknown
    #[arg(long, alias = "fleet-allow-payg")]
    allow_payg: bool,
    /// How many turns one approval allows in all
    #[arg(long, alias = "fleet-max-provider-contacts", value_name = "N", default_value_t = 1)]
    max_provider_contacts: u32,
    /// How many of those may be metered, or extra usage
    #[arg(long, alias = "fleet-max-billable-attempts", value_name = "N", default_value_t = 1)]
    max_billable_attempts: u32,
    /// How many may run at once
    #[arg(long, alias = "fleet-max-parallel", value_name = "N", default_value_t = 1)]
    max_parallel: u32,
    #[command(flatten)]
    lookup: Lookup,
    /// Write the draft to this new file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
}

impl Fleet {
    pub async fn run(self, home: &Home, output: &Output) -> Result<ExitCode> {
        let cwd = self.folder.resolve()?;
        let (mut answer, out) = match self.action {
            Action::Approval(approval) => return approval.run(cwd, home, output).await.map(|()| ExitCode::SUCCESS),
            Action::Propose(propose) => {
                let draft = Draft::of(propose.lane())?;
                let (plan, _) = compile(&draft, &propose.lookup, cwd, home)?;
                if let Some(file) = &propose.out {
                    files::write_new(file, &format!("{:#}\n", json!(draft)))?;
                }
                let warnings = propose.warnings();
                for warning in &warnings {
                    output.warn(warning);
                }
                (
                    json!({"action": "propose", "fleet": draft, "plan": plan.document, "warnings": warnings}),
                    Receipt::default(),
                )
            }
            Action::Validate(DraftArgs { file, lookup, out }) => {
                (json!({"action": "validate", "plan": compile(&read(&file)?, &lookup, cwd, home)?.0.document}), out)
            }
            Action::Inspect { file, out } => (json!({"action": "inspect", "fleet": read(&file)?}), out),
            Action::Explain(LaneArgs { fleet: DraftArgs { file, lookup, out }, lane }) => {
                let draft = read(&file)?;
                let (plan, sample) = compile(&draft, &lookup, cwd, home)?;
                let verdicts = fleet::explain(draft.lane(&lane)?, &sample, Used::default(), home)?;
                let candidates: Vec<_> = verdicts.into_iter().map(|(verdict, _)| verdict).collect();
                let selection = json!({"status": "not_authorized", "seat": null});
                (
                    json!({"action": "explain", "lane": lane, "plan": plan.document, "candidates": candidates, "selection": selection}),
                    out,
                )
            }
        };
        answer["status"] = "success".into();
        answer["provider_contacted"] = false.into();
        answer["dispatch_available"] = false.into();
        out.write(&answer)?;
        output.show(&answer, || readable(&answer));
        Ok(ExitCode::SUCCESS)
    }
}

impl Approval {
    async fn run(self, cwd: PathBuf, home: &Home, output: &Output) -> Result<()> {
        let env = host::own_env();
        let client = starter::server(home).await?;
        let register = async || client.call(&ListLaneApprovals).await;
        let mut answer = match self {
            Self::Approve { lane: LaneArgs { fleet, lane }, expires_in, expected } => {
                let draft = read(&fleet.file)?;
                let search = fleet.lookup.resolve()?;
                let expected_generation = expected.expect_generation;
                let approving = Approving {
                    draft,
                    lane,
                    cwd,
                    search,
                    env: env.clone(),
                    lifetime_ms: expires_in,
                    expected_generation,
                };
                fleet.out.around(client.call(&approving)).await?
            }
            Self::Revoke { approval_id, expected, out } => {
                let revoke = RevokeLaneApproval { approval_id, expected_generation: expected.expect_generation };
                out.around(client.call(&revoke)).await?
            }
            Self::Inspect { approval_id } => {
                let found =
                    register().await?.receipts.into_iter().find(|item| item["approval"]["approval_id"] == *approval_id);
                found.ok_or(Error::new(ErrorKind::NotFound, "There is no such approval."))?
            }
            Self::Status | Self::List => {
                let Register { generation, receipts } = register().await?;
                let count = |state: &str| receipts.iter().filter(|item| item["approval"]["state"] == state).count();
                let mut answer = json!({
                    "status": "success", "action": "approval-status", "provider_contacted": false, "initialized": generation > 0,
                    "generation": generation, "counts": {"active": count("active"), "expired": count("expired"), "revoked": count("revoked")},
                });
                if matches!(self, Self::List) {
                    answer["action"] = "approval-list".into();
                    answer["approvals"] = receipts.iter().map(|item| item["approval"].clone()).collect();
                }
                answer
            }
        };
        if ["SUMMON_FLEET_APPROVAL_STORE", "SUMMON_FLEET_APPROVAL_KEY"].iter().any(|name| env.get_os(name).is_some()) {
            let warning = "SUMMON_FLEET_APPROVAL_STORE and _KEY are not used. Approvals are kept in CONVENE_HOME.";
            output.warn(warning);
            answer["warnings"] = json!([warning]);
        }
        output.show(&answer, || {
            let all = answer["approvals"].as_array().into_iter().flatten().chain(answer.get("approval"));
            let row = |item: &Value| {
                let used = format!(
                    "{} used, {} metered",
                    item["used"]["provider_contacts"], item["used"]["billable_attempts"]
                );
                ["approval_id", "lane", "state", "expires_at"]
                    .iter()
                    .map(|key| cell(&item[key]))
                    .chain([used])
                    .collect()
            };
            let rows: Vec<_> = all.map(row).collect();
            format!(
                "{}Generation {}.",
                table(&rows),
                answer.get("generation").unwrap_or(&answer["approval"]["store_generation"])
            )
        });
        Ok(())
    }
}

impl ProposeArgs {
    fn warnings(&self) -> Vec<&'static str> {
        let idle = [
            (
                self.allow_fallback && self.max_provider_contacts < 2,
                "--allow-fallback needs --max-provider-contacts above 1.",
            ),
            (
                self.allow_payg && self.max_billable_attempts < self.max_provider_contacts,
                "Metered turns stop at --max-billable-attempts, which is below the contacts.",
            ),
            (
                self.data_boundary == Boundary::Unspecified,
                "Nothing can be dispatched in a lane whose data boundary is unspecified.",
            ),
        ];
        idle.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning).collect()
    }

    fn lane(&self) -> Lane {
        let set = |names: &[String]| text::names(names).into_iter().collect::<BTreeSet<_>>().into_iter().collect();
        Lane {
            name: self.lane.clone(),
            candidates: text::names(&self.seats)
                .into_iter()
                .zip(0..)
                .map(|(seat, priority)| Candidate { seat, priority })
                .collect(),
            constraints: Constraints {
                provider_allowlist: set(&self.provider.iter().map(|name| name.to_lowercase()).collect::<Vec<_>>()),
                model_allowlist: set(&self.model),
                required_capabilities: self.capability.iter().copied().collect::<BTreeSet<_>>().into_iter().collect(),
                permission_ceiling: self.permission_ceiling,
                data_boundary: self.data_boundary,
                corrective: Corrective {
                    contract_repair: self.allow_contract_repair,
                    retry: self.allow_retry,
                    fallback: self.allow_fallback,
                    continuation: self.allow_continuation,
                },
                spend: Spend {
                    subscription: self.allow_subscription,
                    credit: self.allow_credit,
                    payg: self.allow_payg,
                    max_provider_contacts: self.max_provider_contacts,
                    max_billable_attempts: self.max_billable_attempts,
                    max_parallel: self.max_parallel,
                },
            },
        }
    }
}

pub fn read(file: &Path) -> Result<Draft> {
    let draft: Draft = files::read_json(file, 2 << 20)?;
    draft.check().map(|()| draft).map_err(|error| error.in_file(file))
}

/// Checks a draft against the project. It also returns a sample dispatch, by which candidates are judged.
fn compile(draft: &Draft, lookup: &Lookup, cwd: PathBuf, home: &Home) -> Result<(Plan, Dispatch)> {
    let mut sample = Dispatch::new(String::new(), String::new(), cwd, host::own_env());
    lookup.resolve()?.apply(&mut sample.spec);
    Ok((Plan::compile(draft, &sample.catalog(home)?, &sample.spec.cwd, &sample.env)?, sample))
}

fn readable(answer: &Value) -> String {
    let row = |item: &Value, keys: &[&str]| keys.iter().map(|key| cell(&item[key])).collect::<Vec<_>>();
    let rows = |list: &Value, keys: &[&str]| {
        table(&list.as_array().into_iter().flatten().map(|item| row(item, keys)).collect::<Vec<_>>())
    };
    if answer["action"] == "explain" {
        return rows(&answer["candidates"], &["seat", "outcome", "reasons"]);
    }
    let lanes = answer.get("plan").unwrap_or(&answer["fleet"])["lanes"].as_array().into_iter().flatten();
    let lane = |item: &Value| {
        let limits =
            item["constraints"].as_object().into_iter().flatten().map(|(name, limit)| format!("  {name}: {limit}\n"));
        format!(
            "{}\n{}{}",
            cell(&item["name"]),
            rows(&item["candidates"], &["priority", "seat", "backend", "model", "permission"]),
            limits.collect::<String>()
        )
    };
    lanes.map(lane).collect::<String>() + "This approves nothing."
}
