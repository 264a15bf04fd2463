//! Answering a proposed plan. Codex asks about one only in its terminal's menu, so the answer is a
//! new turn, which the app server starts as the menu would.

use std::path::Path;
use std::time::Duration;

use serde::de::IgnoredAny;
use serde_json::json;

use super::channel::not_sent;
use super::identity::Identity;
use super::rpc::Connection;
use super::server::{self, Status};
use super::summary::Summary;
use crate::model::now::{Answer, Choice, Now, NowKind, OpenRequest, PLAN, Plan};
use crate::model::observed::Observed;
use crate::model::text;
use crate::system::command::Failure;
use crate::system::follow::{Budget, Follower};

const TIMEOUT: Duration = Duration::from_secs(10);
const APPROVAL: &str = "Implement the plan.";
const STALE_MENU: &str = "its terminal shows the old menu until you press Escape there";

pub fn request(summary: &Summary, socket: &Path) -> Option<OpenRequest> {
    let markdown = summary.proposed_plan.clone()?;
    let hash = text::stable_hash(format!("{} {markdown}", summary.turn_at?).as_bytes());
    let id = format!("{:012x}", hash >> 16);
    let now = Now::new(NowKind::Permission, Some(PLAN), &markdown, None);
    let mode = Choice::new("default", "it leaves Plan mode, and keeps its sandbox and approvals");
    Some(OpenRequest {
        now: Now { request_id: Some(id.clone()), ..now },
        id,
        whole: markdown.clone(),
        plan: Some(Plan { markdown, modes: vec![mode] }),
        socket: socket.to_owned(),
        ..OpenRequest::default()
    })
}

pub fn answer(
    target: &Observed,
    request: &OpenRequest,
    answer: &Answer,
) -> Result<Option<&'static str>, Failure> {
    let id = &*target.session.session_id;
    let mut connection =
        Connection::open_experimental(&request.socket, TIMEOUT).map_err(not_sent)?;
    let thread = server::read(&mut connection, id).map_err(not_sent)?;
    if !matches!(thread.status, Status::Idle) {
        return Err(not_sent("it was answered in its terminal first"));
    }
    let input = |words: &str| json!([{"type": "text", "text": words}]);
    let params = match answer {
        Answer::Approve(mode) => {
            let model = target.session.model.as_ref().or(thread.model.as_ref());
            let settings = json!({"model": model, "reasoning_effort": working_effort(target)});
            let mode = json!({"mode": mode, "settings": settings});
            json!({"threadId": id, "input": input(APPROVAL), "collaborationMode": mode})
        }
        Answer::Deny(Some(feedback)) => json!({"threadId": id, "input": input(feedback)}),
        _ => {
            return Err(not_sent(
                "Codex takes a plan back only with words that say what to change",
            ));
        }
    };
    match connection.call::<IgnoredAny>("turn/start", &params) {
        Ok(_) => Ok(Some(STALE_MENU)),
        Err(fault) => Err(Failure::OutcomeUnknown(fault.to_string())),
    }
}

/// The effort from before Plan mode. It takes the whole rollout, since planning may have been long.
fn working_effort(target: &Observed) -> Option<String> {
    let mut rollout = Follower::<Summary>::new(target.facts.transcript.clone()?);
    rollout.refresh(&mut { Budget::EVERYTHING }, &Identity::default());
    rollout.summary().working_effort.clone()
}
