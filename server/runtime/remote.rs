//! This machine's side of a turn that runs on a paired one: resolves its agent, and follows it as if it ran here.

use super::{Agent, Inner, ResolvedAgent, TurnHandle, TurnSetup, approval, supervise::supervise};
use crate::{
    host::Home,
    model::{
        Error, ErrorKind, Result,
        approval::ApprovalId,
        id::TurnId,
        network, now_ms,
        remote_turn::{Control, RemoteTurnOptions, RemoteTurnRequest, Update},
        turn::{Billing, BillingSource, Ending, Receipt},
        turn_options::{Isolation, TextSeat},
    },
    store::Store,
};
use std::{collections::HashMap, convert::Infallible, pin::Pin, sync::Arc, time::Duration};
use tokio::{sync::mpsc, task::JoinSet};
use tokio_util::sync::{CancellationToken, DropGuard};

/// How long a cancelled turn waits for the other machine to confirm that it has stopped.
const STOP_PATIENCE: Duration = Duration::from_secs(5);

pub type Reply<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

/// The way to paired machines, while the network is on.
pub trait Uplink: Send + Sync {
    /// Asks the machine `host` how it would run the turn. Nothing is launched.
    fn validate<'a>(&'a self, host: &'a str, turn_request: &'a RemoteTurnRequest) -> Reply<'a, Receipt>;

    /// Has the turn launched once, and passes on its news until it ends, however often the link breaks.
    fn follow<'a>(
        &'a self,
        host: &'a str,
        turn_request: &'a RemoteTurnRequest,
        news: mpsc::Sender<News>,
    ) -> Reply<'a, Ending>;

    /// Says whether the control took effect. Any control but steering waits for a broken link to come back.
    fn control<'a>(&'a self, host: &'a str, turn: &'a TurnId, control: Control) -> Reply<'a, bool>;
}

/// What is heard of a remote turn while it runs.
pub enum News {
    Update(Box<Update>),
    /// Why nothing is arriving.
    Delay(String),
}

impl Agent {
    /// The name of the agent's backend, or for a remote agent where it runs.
    pub fn label(&self) -> String {
        match (&self.remote, self.definition.backends.first()) {
            (Some(remote), Some(agent)) => format!("{agent} on {}", remote.host),
            _ => self.backend.name().to_owned(),
        }
    }

    /// Refuses a remote agent whose machine is not paired with this one. This needs no server.
    pub fn must_be_paired(&self, home: &Home) -> Result<()> {
        let Some(remote) = &self.remote else { return Ok(()) };
        network::must_be_built()?;
        let pairs = Store::peek(&home.database(), |db| db.pairs()).unwrap_or_default();
        network::find(pairs, &remote.host).map(drop)
    }

    /// Resolves an agent for a paired machine, which itself decides all that depends on the CLI, its login and its folder.
    pub(super) fn resolve_remote(self, host: &str, mut setup: TurnSetup, home: &Home) -> Result<ResolvedAgent> {
        self.must_be_paired(home)?;
        let options = &mut setup.options;
        let definition = &self.definition;
        let local_only = [
            (!definition.args.is_empty(), "`args`"),
            (definition.bill_api, "`billing: api`"),
            (definition.openrouter_options.is_some(), "`openrouter_options`"),
            (options.profile.is_some() || definition.profile.is_some(), "a profile"),
            (!options.read_roots.is_empty() || !definition.read_roots.is_empty(), "read roots"),
            (!options.allow_tools.is_empty(), "`allow_tools`"),
            (options.keep_processes, "--keep-processes"),
            (options.isolation != Isolation::default(), "your word on isolation"),
        ];
        if let Some((_, what)) = local_only.into_iter().find(|(is_given, _)| *is_given) {
            let message = format!("`{}` runs on {host}, and cannot be given {what} from here.", self.file.name);
            return Err(Error::new(ErrorKind::BackendUnsupported, message));
        }
        options.model = options.model.take().or(definition.model.clone());
        options.effort = options.effort.or(definition.effort);
        options.transport = options.transport.or(definition.transport);
        options.text_seat = match options.text_seat {
            _ if setup.env.is_on("SUMMON_REQUIRE_TOOLS") => TextSeat::Refused,
            TextSeat::IfDeclared | TextSeat::IfExported if setup.env.is_on("SUMMON_ALLOW_TEXT_ONLY") => {
                TextSeat::Allowed
            }
            TextSeat::IfDeclared if definition.text_only => TextSeat::Allowed,
            other => other,
        };
        let exact = self.exact_source(options);
        options.require_exact_model = exact.is_some();
        let billing = Billing { source: BillingSource::Unknown, note: format!("{host} decides, with its own logins.") };
        Ok(ResolvedAgent {
            agent: self,
            origin: setup.cwd.clone(),
            setup,
            program: None,
            billing,
            exact,
            profile: None,
            memory: String::new(),
            rules: None,
            decisions: Default::default(),
            tool_sources: Default::default(),
            home: home.clone(),
        })
    }
}

/// A turn that the other machine has agreed to.
pub(super) struct RemoteTurn {
    uplink: Arc<dyn Uplink>,
    host: String,
    turn_request: RemoteTurnRequest,
}

impl RemoteTurn {
    /// Asks the other machine to agree to the turn, and updates `receipt` with how it will run it.
    ///
    /// Returns `None` for an agent that runs on this machine.
    pub async fn negotiate(
        runtime: &Inner,
        handle: &TurnHandle,
        resolved: &ResolvedAgent,
        prompt: &str,
        receipt: &mut Receipt,
    ) -> Result<Option<Self>> {
        let ResolvedAgent { agent: Agent { remote: Some(remote), definition, .. }, setup, .. } = resolved else {
            return Ok(None);
        };
        let uplink = runtime.uplink.borrow().clone().ok_or_else(network::is_off)?;
        let host = remote.host.clone();
        let TurnSetup { tier, watched, steerable, system_suffix, .. } = setup.clone();
        let mut turn_request = RemoteTurnRequest {
            turn: handle.id.clone(),
            agents: definition.backends.clone(),
            cwd: remote.cwd.clone().unwrap_or(setup.cwd.clone()),
            worktree: remote.worktree.clone(),
            launch: RemoteTurnOptions {
                tier,
                instructions: definition.instructions.clone(),
                system_suffix,
                watched,
                steerable,
            },
            options: setup.options.clone(),
            prompt: prompt.to_owned(),
            resume: receipt.resumes.clone(),
        };
        turn_request.options.timeout = *handle.timeout.borrow();
        let validated = handle.cancel.run_until_cancelled(uplink.validate(&host, &turn_request));
        let theirs = validated.await.ok_or_else(super::cancelled)??;
        if setup.attachments.iter().any(|folder| prompt.contains(&*folder.to_string_lossy())) {
            receipt.warnings.push(format!("Attachments stay on this machine, so {host} cannot read them."));
        }
        receipt.warnings.extend(theirs.warnings);
        receipt.backend = theirs.backend;
        receipt.text_only = theirs.text_only;
        receipt.transport = theirs.transport;
        receipt.tier = theirs.tier;
        receipt.permission_flags = theirs.permission_flags;
        receipt.model = theirs.model;
        receipt.effort = theirs.effort;
        receipt.billing = theirs.billing;
        receipt.git_head = theirs.git_head;
        Ok(Some(Self { uplink, host, turn_request }))
    }

    /// Has the turn launched there, and follows it to its end under this machine's deadline and cancel.
    pub async fn execute(self, runtime: &Inner, handle: &TurnHandle) -> Ending {
        handle.mark_launched(None);
        let remote_turn = Arc::new(self);
        let (sender, news) = mpsc::channel(8);
        let mut work = std::pin::pin!(async {
            let Self { uplink, host, turn_request } = &*remote_turn;
            let relayed = async {
                tokio::join!(uplink.follow(host, turn_request, sender), remote_turn.mirror(runtime, handle, news))
            };
            tokio::select! {
                (ending, ()) = relayed => ending,
                never = remote_turn.pass_on_steering(handle) => match never {},
                never = remote_turn.pass_on_extensions(handle) => match never {},
            }
        });
        let ending = match supervise(&runtime.store, handle, &mut work).await {
            Ok(heard) => heard.unwrap_or_else(Ending::failed),
            Err(reason) => {
                let stopped = async { tokio::join!(remote_turn.control(Control::Stop), work).1 };
                let heard = tokio::time::timeout(STOP_PATIENCE, stopped).await.ok().and_then(Result::ok);
                if heard.is_none() {
                    let warning =
                        "has not confirmed the stop. It is told when the link is back, and may spend until then.";
                    handle.update(|out| out.warn(&format!("{} {warning}", remote_turn.host)));
                }
                Ending { failure: Some(reason), ..heard.unwrap_or_default() }
            }
        };
        Ending { at_ms: Some(now_ms()), ..ending }
    }

    /// Copies the turn's progress into its transcript here, and puts its requests for approval before the owner.
    async fn mirror(self: &Arc<Self>, runtime: &Inner, handle: &TurnHandle, mut news: mpsc::Receiver<News>) {
        // Dropping a guard withdraws its request.
        let mut open = HashMap::<ApprovalId, DropGuard>::new();
        let mut rulings = JoinSet::new();
        while let Some(news) = news.recv().await {
            let Update { kept, mut progress, requests, .. } = match news {
                News::Update(update) => *update,
                News::Delay(why) => {
                    handle.update(|out| out.delayed(&why));
                    continue;
                }
            };
            if let Some(serde_json::Value::Object(remote)) = progress.details.get_mut("remote") {
                remote.insert("host".into(), self.host.clone().into());
            }
            handle.update(|out| Update::apply(kept, progress, &mut out.progress));
            open.retain(|id, _| requests.iter().any(|(still, _)| still == id));
            for (id, request) in requests {
                open.entry(id.clone()).or_insert_with(|| {
                    let withdrawn = CancellationToken::new();
                    let remote_turn = self.clone();
                    let ruling = approval::seek(
                        runtime.store.clone(),
                        handle.id.clone(),
                        request,
                        runtime.approval_timeout,
                        withdrawn.clone(),
                    );
                    rulings.spawn(async move { remote_turn.control(Control::Rule(id, ruling.await)).await });
                    withdrawn.drop_guard()
                });
            }
        }
    }

    async fn pass_on_steering(&self, handle: &TurnHandle) -> Infallible {
        let mut steering = handle.accept_steering();
        while let Some((message, reply)) = steering.recv().await {
            let _ = reply.send(self.control(Control::Steer(message)).await);
        }
        std::future::pending().await
    }

    async fn pass_on_extensions(&self, handle: &TurnHandle) -> Infallible {
        let mut limits = handle.timeout.subscribe();
        let mut told = self.turn_request.options.timeout;
        loop {
            let limit = *limits.borrow_and_update();
            if limit > told && self.control(Control::Limit(limit)).await {
                told = limit;
            }
            // The other machine may not have launched the turn yet, so an extension that it refused is sent again.
            let _ =
                tokio::time::timeout(if limit > told { STOP_PATIENCE } else { Duration::MAX }, limits.changed()).await;
        }
    }

    async fn control(&self, control: Control) -> bool {
        self.uplink.control(&self.host, &self.turn_request.turn, control).await.unwrap_or(false)
    }
}
