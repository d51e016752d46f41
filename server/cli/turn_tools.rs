//! The hidden modes in which a turn's CLI runs this binary for the turn's own tools. They hold no rule: each call goes
//! to the server, which knows the turn by this process's id.

use super::{client::Client, mcp::send_progress};
use crate::{
    backends::tool_server::{GEMINI_HOME_VARIABLE, LIST_MODE, MODE, NAME},
    bridge::schema,
    host::Home,
    http::api::turn_tools::CallTurnTool,
    model::{
        Error, ErrorKind, Result, VERSION,
        turn_tool::{BlameArguments, DiffArguments, LogArguments, NoArguments, ShowArguments, TurnTool},
    },
};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig,
    },
    service::RequestContext,
};
use serde_json::{Value, json};
use std::{
    ffi::OsString,
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

/// The argument that gemini adds to every tool, and reads itself.
const GEMINI_ORDERING: &str = "wait_for_previous";

struct TurnTools {
    home: Home,
    tools: Vec<TurnTool>,
}

/// Runs the mode that `args` select, if they select one.
pub fn main(args: &[OsString]) -> Option<ExitCode> {
    let first = args.get(1)?.to_str()?;
    let outcome = match first {
        MODE => block_on(TurnTools::named_in(args)?.serve_mcp()),
        LIST_MODE => TurnTools::named_in(args)?.list_for_gemini(),
        _ => {
            let tool = first.parse().ok()?;
            call_for_gemini(&Home::at(Path::new(&std::env::var_os(GEMINI_HOME_VARIABLE)?)), tool)
        }
    };
    let Err(error) = outcome else { return Some(ExitCode::SUCCESS) };
    // The exit code reports the failure, whether or not the reason arrives.
    let _ = writeln!(io::stderr(), "{error}");
    Some(ExitCode::FAILURE)
}

impl TurnTools {
    fn named_in(args: &[OsString]) -> Option<Self> {
        let [_, _, home, names @ ..] = args else { return None };
        let tools = names.iter().filter_map(|name| name.to_str()?.parse().ok()).collect();
        Some(Self { home: Home::at(Path::new(home)), tools })
    }

    async fn serve_mcp(self) -> Result<()> {
        let service = self.serve((tokio::io::stdin(), tokio::io::stdout())).await.map_err(Error::internal)?;
        service.waiting().await.map_err(Error::internal)?;
        Ok(())
    }

    fn list_for_gemini(&self) -> Result<()> {
        let declare = |tool: &TurnTool| json!({"name": tool, "description": tool.description(), "parametersJsonSchema": schema_of(*tool)});
        write!(io::stdout(), "{}", Value::from_iter(self.tools.iter().map(declare))).map_err(Error::internal)
    }
}

impl ServerHandler for TurnTools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(NAME, VERSION))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let declare = |tool: &TurnTool| {
            json!({
                "name": tool,
                "description": tool.description(),
                "inputSchema": schema_of(*tool),
                "annotations": {"readOnlyHint": *tool != TurnTool::RunCheck},
            })
        };
        let tools = serde_json::from_value(self.tools.iter().map(declare).collect());
        Ok(ListToolsResult::with_all_items(tools.map_err(|cause| ErrorData::internal_error(cause.to_string(), None))?))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = request.name.parse().map_err(|_| ErrorData::invalid_params("There is no such tool.", None))?;
        let arguments = request.arguments.unwrap_or_default().into();
        let reply = tokio::select! {
            reply = call(&self.home, tool, arguments) => reply,
            () = context.ct.cancelled() => Err(Error::new(ErrorKind::Cancelled, "The call was cancelled.")),
            never = send_progress(&context) => match never {},
        };
        let result = match reply {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]),
        };
        Ok(result.into())
    }
}

/// gemini gives the arguments on stdin, and reads the result from stdout.
fn call_for_gemini(home: &Home, tool: TurnTool) -> Result<()> {
    let mut arguments: Value = serde_json::from_reader(io::stdin().lock()).map_err(Error::internal)?;
    if let Some(fields) = arguments.as_object_mut() {
        fields.shift_remove(GEMINI_ORDERING);
    }
    write!(io::stdout(), "{}", block_on(call(home, tool, arguments))?).map_err(Error::internal)
}

/// A turn ends with its server, so no other server is ever started for it.
async fn call(home: &Home, tool: TurnTool, arguments: Value) -> Result<String> {
    let stopped = || Error::new(ErrorKind::ServerUnavailable, "Convene's server has stopped.");
    let (client, _) = Client::connect(home).await?.ok_or_else(stopped)?;
    client.call(&CallTurnTool { tool, arguments }).await
}

fn schema_of(tool: TurnTool) -> Value {
    match tool {
        TurnTool::RunCheck => schema::of::<NoArguments>(),
        TurnTool::GitLog => schema::of::<LogArguments>(),
        TurnTool::GitDiff => schema::of::<DiffArguments>(),
        TurnTool::GitBlame => schema::of::<BlameArguments>(),
        TurnTool::GitShow => schema::of::<ShowArguments>(),
    }
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    super::install_crypto_provider();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::internal)?;
    let result = runtime.block_on(work);
    // A read of stdin cannot be interrupted, and must not keep the process alive.
    runtime.shutdown_background();
    result
}
