//! Backends that follow their vendors' documents, and have been run only against stand-ins. This file holds what they
//! share.

mod agy;
mod arkcli;
mod cursor;
mod zcode;

pub use agy::Agy;
pub use arkcli::Arkcli;
pub use cursor::Cursor;
pub use zcode::Zcode;

use super::{Cli, Driver, OutputEnd, PROMPT_LIMIT, Transcript, failure};
use crate::model::{
    Result,
    turn::{Tokens, Usage},
};
use serde_json::Value;

/// Drives a CLI that prints one JSON object, over any number of lines and perhaps after a banner.
struct JsonDocumentDriver {
    cli: &'static Cli,
    answer_key: &'static str,
    session_key: &'static str,
    /// The key under which the CLI names the model that the provider served.
    model_key: Option<&'static str>,
    printed: String,
}

impl Driver for JsonDocumentDriver {
    fn start(&mut self, out: &mut Transcript) {
        out.close_input();
    }

    fn reads_json_lines(&self) -> bool {
        false
    }

    fn line(&mut self, line: &str, _out: &mut Transcript) {
        if self.printed.len() < 2 * PROMPT_LIMIT {
            self.printed.extend(["\n", line]);
        }
    }

    fn ended(&mut self, ending: OutputEnd, stderr: &str, out: &mut Transcript) -> Result<()> {
        let object_at =
            |(start, _)| serde_json::Deserializer::from_str(&self.printed[start..]).into_iter::<Value>().next()?.ok();
        let mut objects = self.printed.match_indices("\n{").take(100).filter_map(object_at);
        let found = objects.find(|object| object[self.answer_key].is_string());
        let (Some(object), Some(0)) = (found, ending.exit_code()) else {
            return Err(failure::exited(self.cli, ending.exit_code(), stderr));
        };
        out.complete_passage(object[self.answer_key].as_str().unwrap_or_default());
        out.progress.session_id = object[self.session_key].as_str().map(String::from);
        out.progress.usage = usage(&object["usage"]);
        if let Some(model) = self.model_key.and_then(|key| object[key].as_str()) {
            out.served_by(model);
        }
        out.take_verdict().unwrap_or(Ok(()))
    }
}

/// Reads token counts under any of their usual names.
fn usage(vendor: &Value) -> Option<Usage> {
    let count = |keys: &[&str]| keys.iter().find_map(|key| vendor[key].as_u64());
    let tokens = Tokens {
        input: count(&["input_tokens", "inputTokens", "prompt_tokens"])?,
        cached: count(&["cache_read_tokens", "cacheReadTokens"]).unwrap_or(0),
        output: count(&["output_tokens", "outputTokens", "completion_tokens"])?,
    };
    Some(Usage { tokens, cost_usd: None, vendor: vendor.clone() })
}
