//! Turning a record into activity.

use serde::Deserialize;

use super::message::{CallStatus, Counts, Message, Part, Record, Stage};
use crate::agents::shared::pricing::ledger::Charge;
use crate::agents::shared::transcript::activity::{
    Activity, CallOutcome, Content, Decoded, Notice,
};
use crate::model::text::{stable_hash, stable_mix};
use crate::model::time::Timestamp;
use crate::model::tokens::Tokens;
use crate::system::json::Lazy;

/// How the error of a call begins that a person or a rule did not allow.
const REFUSALS: [&str; 3] = [REJECTED, DISMISSED, "The user has specified a rule"];
const REJECTED: &str = "The user rejected permission";
const DISMISSED: &str = "The user dismissed";
const FEEDBACK: &str = "with the following feedback: ";

pub fn record(bytes: &[u8]) -> Option<Decoded<'_>> {
    let Record { stage, at, parts, message } = serde_json::from_slice(bytes).ok()?;
    let activities = match (stage, parts.first()) {
        (Stage::Prompt, _) => {
            let texts: Vec<String> = parts.iter().filter_map(Part::typed).collect();
            vec![Activity::Prompt { text: texts.join("\n"), typed: true }]
        }
        (Stage::Remark | Stage::Reply, part) => {
            vec![Activity::Reply { text: Content(part?.text), last: stage == Stage::Reply }]
        }
        (Stage::Call, part) => {
            let Part { call, tool, state, .. } = part?;
            let input = Content(state.input);
            vec![Activity::ToolStart { id: call.name(), tool: tool.name(), input, may_loop: true }]
        }
        (Stage::Result, part) => vec![result(part?)],
        (Stage::End, _) => end(&message?),
    };
    Some(Decoded { at: Some(Timestamp::from_millis(at)), activities })
}

fn result<'a>(Part { call, state, .. }: &Part<'a>) -> Activity<'a> {
    #[derive(Deserialize)]
    struct Command {
        exit: i64,
    }

    let error = state.error.name();
    let (output, outcome) = if state.status == CallStatus::Completed {
        let has_failed = state.metadata.get().is_some_and(|Command { exit }| exit != 0);
        (state.output, CallOutcome::failed_if(has_failed))
    } else if REFUSALS.iter().any(|refusal| error.starts_with(refusal)) {
        // The stock sentence says no more than "denied", unless a reason is part of it.
        (if error.contains(FEEDBACK) { state.error } else { Lazy::default() }, CallOutcome::Denied)
    } else {
        (state.error, CallOutcome::Failed)
    };
    Activity::ToolEnd { id: call.name(), output: Content(output), outcome }
}

/// Whether a person has refused the call and given no reason, after which OpenCode waits for them.
pub fn ends_turn(call: &Part<'_>) -> bool {
    let error = call.state.error.name();
    (error.starts_with(REJECTED) || error.starts_with(DISMISSED)) && !error.contains(FEEDBACK)
}

fn end<'a>(message: &Message<'_>) -> Vec<Activity<'a>> {
    let mut activities = Vec::from_iter(charge(message).map(Activity::Charge));
    match &message.error {
        Some(failure) if failure.is_interrupt() => {
            activities.push(Activity::Notice(Notice::Interrupted, "Interrupted".into()));
        }
        Some(failure) if failure.data.message.is_empty() => {
            activities.push(Activity::Error(failure.name.clone()));
        }
        Some(failure) => activities.push(Activity::Error(failure.data.message.clone())),
        None if message.summary.is_true() => {
            activities.push(Activity::Notice(Notice::Compacted, "Conversation compacted".into()));
        }
        None => {}
    }
    activities
}

/// A fork gives its copies new ids, so a charge is known by its time and its size.
pub fn charge<'a>(message: &Message<'_>) -> Option<Charge<'a>> {
    let counts = message.tokens.filter(|counts| counts.total() > 0)?;
    let Counts { input, output, reasoning, cache } = counts;
    let model = message.model.clone().unwrap_or_default();
    let tokens = Tokens {
        input: input.into(),
        output: u64::from(output) + u64::from(reasoning),
        cache_read: cache.read.into(),
        short_write: cache.write.into(),
        cost: message.cost,
        ..Tokens::default()
    };
    let created = message.time.created.cast_unsigned();
    let id = stable_mix([created, counts.total(), stable_hash(model.as_bytes())]);
    Some(Charge::self_priced(Some(id), model.into(), tokens))
}
