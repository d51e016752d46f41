//! Reads an ACP session's updates: its text, tool calls and cost.

use crate::{
    backends::{Transcript, transcript::subject_of},
    model::turn::{StepKind, StepState},
};
use agent_client_protocol_schema::v1::{
    ContentBlock, MessageId, SessionUpdate, ToolCallContent, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields,
    ToolKind,
};
use std::path::Path;

#[derive(Default)]
pub struct Updates {
    /// The message that the last chunk of text belonged to.
    message: Option<MessageId>,
    /// The cost of the whole session, in dollars.
    pub cost: Option<f64>,
}

impl Updates {
    pub fn record(&mut self, update: SessionUpdate, cwd: &Path, out: &mut Transcript) {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => {
                if self.message != chunk.message_id {
                    self.message = chunk.message_id;
                    out.abandon_passage();
                }
                if let ContentBlock::Text(content) = chunk.content {
                    out.write(&content.text);
                }
            }
            SessionUpdate::ToolCall(call) => {
                out.abandon_passage();
                step(call.into(), cwd, out);
            }
            SessionUpdate::ToolCallUpdate(update) => step(update, cwd, out),
            SessionUpdate::UsageUpdate(usage) => {
                self.cost = usage.cost.filter(|cost| cost.currency == "USD").map(|cost| cost.amount);
            }
            _ => {}
        }
    }
}

/// Records a tool call. An update names only what has changed, so the rest comes from the step as it was before.
fn step(update: ToolCallUpdate, cwd: &Path, out: &mut Transcript) {
    let id = update.tool_call_id.0;
    let ToolCallUpdateFields { kind, status, title, raw_input, content, .. } = update.fields;
    let before = out.find_step(&id).cloned();
    // kimi calls its searches reads.
    let is_search = raw_input.as_ref().is_some_and(|input| input["pattern"].is_string())
        || before.as_ref().is_some_and(|step| step.kind == StepKind::Search);
    let kind = match kind {
        Some(ToolKind::Read) if is_search => StepKind::Search,
        Some(ToolKind::Read) => StepKind::Read,
        Some(ToolKind::Search) => StepKind::Search,
        Some(ToolKind::Edit | ToolKind::Delete | ToolKind::Move) => StepKind::Edit,
        Some(ToolKind::Execute) => StepKind::Run,
        _ => before.as_ref().map_or(StepKind::Other, |step| step.kind),
    };
    let state = match status {
        Some(ToolCallStatus::Completed) => StepState::Done,
        Some(ToolCallStatus::Failed) => StepState::Failed,
        _ => before.as_ref().map_or(StepState::Running, |step| step.state),
    };
    let named = match &raw_input {
        Some(input) if kind != StepKind::Other => subject_of(input, cwd),
        _ => None,
    };
    let earlier = before.as_ref().map(|step| &*step.subject);
    // The title of a call that has ended tends to describe its result.
    let titled = if state == StepState::Running { title.as_deref().or(earlier) } else { earlier.or(title.as_deref()) };
    out.step(&id, kind, named.or(titled).unwrap_or("a tool"), state);
    if state == StepState::Failed
        && let Some([ToolCallContent::Content(result), ..]) = content.as_deref()
        && let ContentBlock::Text(result) = &result.content
    {
        out.fail_step(&id, &result.text);
    }
}
