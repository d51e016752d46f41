//! The backend of an agent that runs on a paired machine. That machine chooses the real backend, and refuses what it
//! cannot do.

use super::{Backend, Cli, Driver, Launch, OutputEnd, Plan, Request, Transcript};
use crate::model::{Error, Result, turn_options::Transport};

pub struct RemoteBackend;

impl RemoteBackend {
    pub const NAME: &str = "remote";
}

impl Backend for RemoteBackend {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn cli(&self) -> Option<&'static Cli> {
        None
    }

    fn is_text_only(&self) -> bool {
        false
    }

    fn takes_approvals(&self) -> bool {
        true
    }

    fn plan(&self, request: &Request) -> Result<Plan> {
        let plan = Plan::new(Launch::Remote, request.transport.unwrap_or(Transport::Subprocess), Box::new(Self));
        Ok(Plan { model: request.model.map(String::from), reports_model: true, ..plan })
    }
}

/// The vendor's output is read on the other machine.
impl Driver for RemoteBackend {
    fn line(&mut self, _line: &str, _out: &mut Transcript) {}

    fn ended(&mut self, _ending: OutputEnd, _diagnostics: &str, _out: &mut Transcript) -> Result<()> {
        Err(Error::internal("a turn for another machine was launched on this one"))
    }
}
