//! What a session is doing: its latest activity, read in the light of its state.

use crate::model::now::{Now, NowKind};
use crate::model::observed::Observed;
use crate::model::session::{Lifecycle, SubagentState};

pub fn of(Observed { session, facts }: &Observed) -> Option<Now> {
    let (latest, since) = (session.now.clone(), session.lifecycle_since);
    let said = |kind| {
        Some(Now::new(kind, None, session.lifecycle_detail.as_deref().unwrap_or_default(), since))
    };
    match session.lifecycle {
        Lifecycle::Error => said(NowKind::Error),
        Lifecycle::NeedsInput if facts.in_user_menu => None,
        Lifecycle::NeedsInput => facts
            .request
            .as_ref()
            .map(|request| Now { at: since, ..request.now.clone() })
            .or_else(|| {
                // A call that has no result is what a dialog is about. A subagent's holds up its parent's.
                let subagents = session.descendants();
                let running =
                    subagents.iter().filter(|child| child.state == SubagentState::Running);
                let mut calling = running
                    .filter(|child| child.current_tool.is_some())
                    .filter_map(|child| child.now.clone());
                let own = latest.filter(|own| {
                    facts.in_call
                        && !matches!(
                            own.tool.as_deref(),
                            Some(
                                "Agent" | "Task" | "wait_agent" | "subagent" | "watchdog_subagent"
                            )
                        )
                });
                let call = own.or_else(|| calling.next().filter(|_| calling.next().is_none()))?;
                Some(Now {
                    kind: if call.kind == NowKind::Tool { NowKind::Permission } else { call.kind },
                    ..call
                })
            }),
        Lifecycle::Running | Lifecycle::Unknown => latest,
        // A call that was cut off is not what it is doing.
        Lifecycle::Idle | Lifecycle::Ended => latest.filter(|latest| latest.kind == NowKind::Reply),
    }
}
