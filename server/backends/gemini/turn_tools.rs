//! Gives gemini a turn's own tools through its tool discovery commands.
//!
//! gemini starts no MCP server in a folder that it distrusts, and trust would also start the repository's servers and hooks.

use crate::{
    backends::{
        jsonc,
        tool_server::{GEMINI_HOME_VARIABLE, GEMINI_PREFIX, LIST_MODE, ToolServer},
    },
    model::{Error, Result},
};
use serde_json::Value;

/// Adds the tools to settings that list gemini's tools already. Returns the variable that their calls need.
pub fn add(server: &ToolServer, settings: &mut Value) -> Result<(&'static str, String)> {
    let program = server.program.display().to_string();
    let words = [vec![program.clone()], server.args(LIST_MODE)].concat();
    let list = shlex::try_join(words.iter().map(String::as_str)).map_err(Error::internal)?;
    jsonc::set(settings, "tools.discoveryCommand", list);
    // gemini takes this for a program's path, and passes it the tool's name alone.
    jsonc::set(settings, "tools.callCommand", program);
    if let Some(allowed) = settings["tools"]["core"].as_array_mut() {
        allowed.extend(server.names(GEMINI_PREFIX).into_iter().map(Value::from));
    }
    Ok((GEMINI_HOME_VARIABLE, server.home.display().to_string()))
}
