//! Warns once when two live sessions have uncommitted edits in one file.

use super::{Effect, RuleContext};
use crate::model::event::EventKind;
use crate::model::ids::SessionId;
use crate::model::observed::Observed;
use crate::model::state::SavedState;
use crate::model::text::{counted, stable_hash};

#[derive(Clone, Debug, PartialEq)]
pub struct Conflict {
    /// The session that edited the file last.
    pub session: SessionId,
    pub other: SessionId,
    /// The file's path in the checkout.
    pub file: String,
}

/// Returns one alert for each pair of sessions that has files which were not reported before.
pub fn alerts(
    conflicts: &[Conflict],
    sessions: &[Observed],
    state: &mut SavedState,
    context: RuleContext<'_>,
) -> Vec<Effect> {
    let mut new = Vec::new();
    for conflict @ Conflict { session, other, file } in conflicts {
        // Either session may edit next, so the pair is remembered under the first of their ids.
        let (first, second) = (session.min(other), session.max(other));
        let mark = stable_hash(format!("{second} {file}").as_bytes());
        if state.memory(first, context.now).conflicts.insert(mark) {
            new.push(conflict);
        }
    }
    new.sort_by_key(|conflict| (&conflict.session, &conflict.other));
    let find = |id: &SessionId| sessions.iter().find(|observed| observed.session.session_id == *id);
    let alert = |of_pair: &[&Conflict]| {
        let (observed, other) = (find(&of_pair[0].session)?, find(&of_pair[0].other)?);
        let (count, other) = (counted(of_pair.len(), "file"), other.session.label());
        let what = format!("has edited {count} in which {other} has uncommitted edits too");
        let files: Vec<&str> = of_pair.iter().take(5).map(|conflict| &*conflict.file).collect();
        let effect = Effect::record(observed, EventKind::Conflict, &what, context.now);
        let effect = Effect { excerpt: Some(files.join(", ").into()), ..effect };
        let is_wanted = context.settings.wants_alert(EventKind::Conflict);
        Some(if is_wanted { effect.announced(observed, "Edit conflict") } else { effect })
    };
    new.chunk_by(|a, b| (&a.session, &a.other) == (&b.session, &b.other))
        .filter_map(alert)
        .collect()
}
