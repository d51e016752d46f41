//! Gives claude a schema for its answer, without letting it pay for further requests to enforce that schema.
//!
//! claude offers the model a tool whose arguments are the answer. Left alone, it asks again if the model answers in text,
//! and up to four more times if the arguments do not fit. Convene reads either kind of answer, so it stops both.

use crate::backends::Request;
use serde_json::{Value, json};

pub const TOOL: &str = "StructuredOutput";
/// The variable that limits the calls of the tool, and the subtype of the result once a last call has not fitted.
pub const MAX_ATTEMPTS: &str = "MAX_STRUCTURED_OUTPUT_RETRIES";
pub const DID_NOT_FIT: &str = "error_max_structured_output_retries";
const STOP_HOOK: &str = "end-of-answer";

/// The schema to use, if any. The hook that stops claude is answered on stdin, so that must be open.
pub fn schema<'a>(request: &Request<'a>) -> Option<&'a Value> {
    if super::is_steerable(request) { request.output_schema } else { None }
}

/// Adds the schema to an `initialize` request, with a hook that claude calls when the model has answered.
pub fn ask_for(schema: &Value, initialize: &mut Value) {
    initialize["jsonSchema"] = schema.clone();
    initialize["hooks"] = json!({"Stop": [{"hookCallbackIds": [STOP_HOOK]}]});
}

/// The reply that ends the turn, if `request` is the call of that hook.
pub fn reply_to_hook(request: &Value) -> Option<Value> {
    (request["callback_id"] == STOP_HOOK).then(|| json!({"continue": false}))
}
