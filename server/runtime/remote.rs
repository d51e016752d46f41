//! This machine's side of a turn that runs on a paired one: seating it, and following it as if it ran here.

use super::{Agent, Inner, ResolvedAgent, TurnHandle, TurnSetup, approval, supervise::supervise};
use crate::{
    host::Home,
    model::{
        Error, ErrorKind, Result,
        id::TurnId,
        network, now_ms,
        remote_turn::{Control, RemoteTurnOptions, RemoteTurnRequest, Update},
        turn::{Billing, BillingSource, Ending, ExactSource, Receipt},
        turn_options::{Isolation, TextSeat},
    },
    store::Store,
};
use std::{collections::HashMap, convert::Infallible, pin::Pin, sync::Arc, time::Duration};
use tokio::{sync::mpsc, task::JoinSet};
use tokio_util::sync::{CancellationToken, DropGuard};

/// How long a turn that is stopped waits to hear that it has.
const STOP_PATIENCE: Duration = Duration::from_secs(5);

pub type Reply<'a, T> = Pin<Box<dyn Future<Output = Result<T>> + Send + 'a>>;

/// The way to paired machines, while the network is on.
pub trait Uplink: Send + Sync {
    /// How `host` would run it. Nothing is launched.
    fn validate<'a>(&'a self, host: &'a str, turn_request: &'a RemoteTurnRequest) -> Reply<'a, Receipt>;

    /// Has it launched once, and passes on its news until it ends, however often the link breaks.
    fn follow<'a>(
        &'a self,
        host: &'a str,
        turn_request: &'a RemoteTurnRequest,
        news: mpsc::Sender<News>,
    ) -> Reply<'a, Ending>;

    /// Says whether it took effect. All but steering waits for the link.
    fn control<'a>(&'a self, host: &'a str, turn: &'a TurnId, control: Control) -> Reply<'a, bool>;
}

pub enum News {
    Update(Box<Update>),
    Delay(String),
}

impl Agent {
    /// Its backend, or for a remote one where it runs.
    pub fn label(&self) -> String {
        match (&self.remote, self.definition.backends.first()) {
            (Some(remote), Some(agent)) => format!("{agent} on {}", remote.host),
            _ => self.backend.name().to_owned(),
        }
    }

    /// It needs no server.
    pub fn must_be_paired(&self, home: &Home) -> Result<()> {
        let Some(remote) = &self.remote else { return Ok(()) };
        network::must_be_built()?;
        let pairs = Store::peek(&home.database(), |db| db.pairs()).unwrap_or_default();
        network::find(pairs, &remote.host).map(drop)
    }

    /// What depends on the CLI, its login and its folder is settled by the other machine.
    pub(super) fn resolve_remote(self, host: &str, mut setup: TurnSetup, home: &Home) -> Result<ResolvedAgent> {
        self.must_be_paired(home)?;
        let (options, definition) = (&mut setup.options, &self.definition);
        let local = [
            (!definition.args.is_empty(), "`args`"),
            (definition.bill_api, "`billing: api`"),
            (definition.openrouter_options.is_some(), "`openrouter_options`"),
            (options.profile.is_some() || definition.profile.is_some(), "a profile"),
            (!options.read_roots.is_empty() || !definition.read_roots.is_empty(), "read roots"),
            (!options.allow_tools.is_empty(), "`allow_tools`"),
            (options.keep_processes, "--keep-processes"),
            (options.isolation != Isolation::default(), "your word on isolation"),
        ];
        if let Some((_, what)) = local.into_iter().find(|(is_given, _)| *is_given) {
            let message = format!("`{}` runs on {host}, and cannot be given {what} from here.", self.file.name);
            return Err(Error::new(ErrorKind::BackendUnsupported, message));
        }
        (options.model, options.effort) =
            (options.model.take().or(definition.model.clone()), options.effort.or(definition.effort));
        options.transport = options.transport.or(definition.transport);
        options.text_seat = match options.text_seat {
            _ if setup.env.is_on("SUMMON_REQUIRE_TOOLS") => TextSeat::Refused,
            TextSeat::IfDeclared | TextSeat::IfExported if setup.env.is_on("SUMMON_ALLOW_TEXT_ONLY") => {
                TextSeat::Allowed
            }
            TextSeat::IfDeclared if definition.text_only => TextSeat::Allowed,
            other => other,
        };
        let exact = (options.require_exact_model.then_some(ExactSource::Cli))
            .or(definition.exact_model.then_some(ExactSource::Frontmatter));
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
            home: home.clone(),
        })
    }
}

/// A turn that the other machine has agreed to.
pub(super) struct Engagement {
    uplink: Arc<dyn Uplink>,
    host: String,
    turn_request: RemoteTurnRequest,
}

impl Engagement {
    /// Nothing, for a seat on this machine. Otherwise `receipt` comes to say how the other one will run it.
    pub async fn make(
        runtime: &Inner,
        live: &TurnHandle,
        resolved: &ResolvedAgent,
        prompt: &str,
        receipt: &mut Receipt,
    ) -> Result<Option<Self>> {
        let ResolvedAgent { agent: Agent { remote: Some(remote), definition, .. }, setup, .. } = resolved else {
            return Ok(None);
        };
        let (uplink, host) = (runtime.uplink.borrow().clone().ok_or_else(network::is_off)?, remote.host.clone());
        let TurnSetup { tier, watched, steerable, system_suffix, .. } = setup.clone();
        let mut turn_request = RemoteTurnRequest {
            turn: live.id.clone(),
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
        turn_request.options.timeout = *live.timeout.borrow();
        let rehearsal = live.cancel.run_until_cancelled(uplink.validate(&host, &turn_request));
        let theirs = rehearsal.await.ok_or_else(super::cancelled)??;
        if setup.attachments.iter().any(|folder| prompt.contains(&*folder.to_string_lossy())) {
            receipt.warnings.push(format!("Attachments stay on this machine, so {host} cannot read them."));
        }
        receipt.warnings.extend(theirs.warnings);
        (receipt.backend, receipt.text_only, receipt.transport) = (theirs.backend, theirs.text_only, theirs.transport);
        (receipt.tier, receipt.permission_flags) = (theirs.tier, theirs.permission_flags);
        (receipt.model, receipt.effort) = (theirs.model, theirs.effort);
        (receipt.billing, receipt.git_head) = (theirs.billing, theirs.git_head);
        Ok(Some(Self { uplink, host, turn_request }))
    }

    pub async fn execute(self, runtime: &Inner, live: &TurnHandle) -> Ending {
        live.mark_launched(None);
        let engagement = Arc::new(self);
        let (sender, news) = mpsc::channel(8);
        let mut work = std::pin::pin!(async {
            let Self { uplink, host, turn_request } = &*engagement;
            let relayed = async {
                tokio::join!(uplink.follow(host, turn_request, sender), engagement.mirror(runtime, live, news))
            };
            tokio::select! {
                (ending, ()) = relayed => ending,
                never = engagement.pass_on_steering(live) => match never {},
                never = engagement.pass_on_extensions(live) => match never {},
            }
        });
        let ending = match supervise(&runtime.store, live, &mut work).await {
            Ok(heard) => heard.unwrap_or_else(Ending::failed),
            Err(reason) => {
                let stopped = async { tokio::join!(engagement.control(Control::Stop), work).1 };
                let heard = tokio::time::timeout(STOP_PATIENCE, stopped).await.ok().and_then(Result::ok);
                if heard.is_none() {
                    let warning =
                        "has not confirmed the stop. It is told when the link is back, and may spend until then.";
                    live.update(|out| out.warn(&format!("{} {warning}", engagement.host)));
                }
                Ending { failure: Some(reason), ..heard.unwrap_or_default() }
            }
        };
        Ending { at_ms: Some(now_ms()), ..ending }
    }

    async fn mirror(self: &Arc<Self>, runtime: &Inner, live: &TurnHandle, mut news: mpsc::Receiver<News>) {
        // Dropping a guard withdraws its request.
        let (mut open, mut rulings) = (HashMap::<String, DropGuard>::new(), JoinSet::new());
        while let Some(news) = news.recv().await {
            let Update { kept, mut progress, requests, .. } = match news {
                News::Update(update) => *update,
                News::Delay(why) => {
                    live.update(|out| out.delayed(&why));
                    continue;
                }
            };
            let about = progress.details.get_mut("remote").and_then(|it| it.as_object_mut());
            about.map(|it| it.insert("host".into(), self.host.clone().into()));
            live.update(|out| Update::apply(kept, progress, &mut out.progress));
            open.retain(|id, _| requests.iter().any(|(still, _)| still == id));
            for (id, request) in requests {
                open.entry(id.clone()).or_insert_with(|| {
                    let (withdrawn, engagement) = (CancellationToken::new(), self.clone());
                    let ruling = approval::seek(
                        runtime.store.clone(),
                        live.id.clone(),
                        request,
                        runtime.approval_timeout,
                        withdrawn.clone(),
                    );
                    rulings.spawn(async move { engagement.control(Control::Rule(id, ruling.await)).await });
                    withdrawn.drop_guard()
                });
            }
        }
    }

    async fn pass_on_steering(&self, live: &TurnHandle) -> Infallible {
        let mut steering = live.accept_steering();
        while let Some((message, reply)) = steering.recv().await {
            let _ = reply.send(self.control(Control::Steer(message)).await);
        }
        std::future::pending().await
    }

    async fn pass_on_extensions(&self, live: &TurnHandle) -> Infallible {
        let (mut limits, mut told) = (live.timeout.subscribe(), self.turn_request.options.timeout);
        loop {
            let limit = *limits.borrow_and_update();
            if limit > told && self.control(Control::Limit(limit)).await {
                told = limit;
            }
            // The other machine may not have launched it yet.
            let _ =
                tokio::time::timeout(if limit > told { STOP_PATIENCE } else { Duration::MAX }, limits.changed()).await;
        }
    }

    async fn control(&self, control: Control) -> bool {
        self.uplink.control(&self.host, &self.turn_request.turn, control).await.unwrap_or(false)
    }
}
