//! Works out what a session is doing from its latest activity and its state.

use crate::model::now::{Now, NowKind};
use crate::model::observed::{Facts, Observed};
use crate::model::session::{Lifecycle, Session, SubagentState};

pub fn of(Observed { session, facts }: &Observed) -> Option<Now> {
    let (latest, since) = (session.now.clone(), session.lifecycle_since);
    match session.lifecycle {
        // `conclude` describes a failure, since that depends on what the rules will do about it.
        Lifecycle::Error => None,
        Lifecycle::NeedsInput if facts.in_user_menu && facts.setback.is_some() => {
            Some(Now::new(NowKind::Error, None, session.lifecycle_detail.as_deref()?, since))
        }
        Lifecycle::NeedsInput if facts.in_user_menu => None,
        Lifecycle::NeedsInput => match &facts.request {
            Some(request) => Some(Now { at: since, ..request.now.clone() }),
            None => blocked_call(session, facts),
        },
        Lifecycle::Running | Lifecycle::Unknown => latest,
        // A tool call that was cut off is no longer the session's activity.
        Lifecycle::Idle | Lifecycle::Ended => latest.filter(|latest| latest.kind == NowKind::Reply),
    }
}

/// Finds the tool call that a dialog is about, which is the call that has no result yet. If the
/// session only waits for its subagents, the call is one of theirs.
fn blocked_call(session: &Session, facts: &Facts) -> Option<Now> {
    let delegates = |now: &Now| {
        now.tool.as_deref().is_some_and(|tool| facts.abilities.subagent_tools.contains(&tool))
    };
    let call = match &session.now {
        Some(now) if facts.in_call && !delegates(now) => now,
        _ => {
            let mut calling = session.descendants();
            calling.retain(|child| {
                child.state == SubagentState::Running && child.current_tool.is_some()
            });
            let calls: Vec<&Now> = calling.iter().filter_map(|child| child.now.as_ref()).collect();
            let [only] = calls[..] else { return None };
            only
        }
    };
    let kind = if call.kind == NowKind::Tool { NowKind::Permission } else { call.kind };
    Some(Now { kind, ..call.clone() })
}
