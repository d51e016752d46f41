//! `convene mcp`: speaks MCP on stdio, and leaves every rule to the server.

mod link;

use super::{Folder, Output};
use crate::{
    backends::hosts,
    bridge::{Hello, Reply, tools},
    host::{self, Home, lock},
    http::wire::ToolCall,
    model::{Error, Result, VERSION, id, mail::Host},
};
use link::Link;
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, JsonRpcMessage,
        ListToolsResult, PaginatedRequestParams, RequestId, ServerCapabilities, ServerConfig,
    },
    service::{RequestContext, RxJsonRpcMessage, TxJsonRpcMessage},
    transport::{Transport, async_rw::AsyncRwTransport},
};
use serde_json::Value;
use std::{
    collections::HashMap,
    process::ExitCode,
    sync::{Arc, Mutex},
};

/// Serve the bridge's tools to a CLI, over MCP on stdio
///
/// `convene install` sets a CLI up to run this.
#[derive(clap::Args)]
pub struct Mcp {
    /// The kind of CLI that runs it: claude, codex, opencode, gemini, antigravity or other
    #[arg(long, value_name = "KIND", default_value = "other", value_parser = super::install::host)]
    agent: Host,
    #[command(flatten)]
    folder: Folder,
}

#[derive(Clone)]
struct Front {
    link: Arc<Link>,
    /// The mail in each response that has yet to be written.
    unwritten: Arc<Mutex<HashMap<RequestId, Vec<String>>>>,
}

/// Confirms mail once the response that holds it has been written, and no sooner.
struct Confirming<T> {
    stdio: T,
    front: Front,
}

impl Mcp {
    /// Stdout is the protocol's, so an error goes to stderr.
    pub async fn run(self, home: &Home) -> ExitCode {
        self.serve(home).await.map_or_else(|error| Output::new(false, false).fail(error), |()| ExitCode::SUCCESS)
    }

    async fn serve(self, home: &Home) -> Result<()> {
        let (env, agent) = (host::own_env(), self.agent);
        let is_lazy = hosts::is_headless(agent, &env);
        let hello = Hello {
            front: id::uuid(),
            agent,
            cwd: self.folder.resolve()?,
            session: hosts::session_in(agent, &env),
            env,
        };
        let front = Front { link: Link::new(home.clone(), hello), unwritten: Arc::default() };
        if !is_lazy {
            front.link.attach_soon();
        }
        let stdio = AsyncRwTransport::new_server(tokio::io::stdin(), tokio::io::stdout());
        let service = front.clone().serve(Confirming { stdio, front: front.clone() }).await;
        service
            .map_err(|cause| Error::invalid(format!("No MCP client spoke on stdin: {cause}")))?
            .waiting()
            .await
            .map_err(Error::internal)?;
        front.link.confirm().await;
        Ok(())
    }
}

impl ServerHandler for Front {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(hosts::SERVER, VERSION))
            .with_instructions(tools::INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = serde_json::from_value(self.link.tools().await.into());
        Ok(ListToolsResult::with_all_items(tools.map_err(|cause| ErrorData::internal_error(cause.to_string(), None))?))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (arguments, session) =
            (Value::Object(request.arguments.unwrap_or_default()), hosts::session_of_call(&context.meta));
        let call = ToolCall { name: request.name.into(), arguments, session };
        let failure = |error: Error| match &*call.name {
            // A hook that fails must not disturb its host.
            "hook_event" => "{}".into(),
            _ => Reply { is_error: true, ..error.to_string().into() },
        };
        let Reply { text, is_error, offered, .. } = self.link.call(&call, &context.ct).await.unwrap_or_else(failure);
        if !offered.is_empty() && !context.ct.is_cancelled() {
            lock(&self.unwritten).insert(context.id, offered);
        }
        let content = vec![ContentBlock::text(text)];
        Ok(if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }.into())
    }
}

impl<T: Transport<RoleServer>> Transport<RoleServer> for Confirming<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let Front { link, unwritten } = self.front.clone();
        let mail = match &message {
            JsonRpcMessage::Response(response) => lock(&unwritten).remove(&response.id),
            _ => None,
        };
        let write = self.stdio.send(message);
        async move {
            match mail {
                Some(mail) => link.deliver(mail, write).await,
                None => write.await,
            }
        }
    }

    fn receive(&mut self) -> impl Future<Output = Option<RxJsonRpcMessage<RoleServer>>> + Send {
        self.stdio.receive()
    }

    fn close(&mut self) -> impl Future<Output = Result<(), T::Error>> + Send {
        self.stdio.close()
    }
}
