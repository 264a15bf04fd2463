//! Builds the digest: what each session, or chain of resumed sessions, did in a period.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use crate::model::event::{Event, EventKind};
use crate::model::ids::SessionId;
use crate::model::session::{DisplayState, Lifecycle, Session, Usage};
use crate::model::spend::{Digest, Run, SpendReport};
use crate::model::time::Timestamp;

pub struct DigestInputs {
    /// The period's spend, grouped by session.
    pub spend: SpendReport,
    pub events: Vec<Event>,
    /// How long each session waited for a person in all, leaving out a wait that is still going on.
    pub waits: HashMap<SessionId, Duration>,
    pub sessions: Vec<Session>,
    /// The chains of resumed sessions, each with its oldest session first.
    pub chains: Vec<Vec<SessionId>>,
}

pub fn tell(
    DigestInputs { spend, events, waits, sessions, chains }: DigestInputs,
    now: Timestamp,
) -> Digest {
    let since = spend.period.since.unwrap_or_default();
    let mut runs: BTreeMap<SessionId, Run> = BTreeMap::new();
    let first_of = |id: &SessionId| {
        chains.iter().find(|chain| chain.contains(id)).map_or(id, |chain| &chain[0]).clone()
    };
    let waiting = sessions
        .iter()
        .filter(|session| session.display_state.needs_person())
        .map(|session| session.session_id.clone());
    let spenders = spend.rows.iter().map(|row| SessionId::from(row.key.as_str()));
    let ids =
        spenders.chain(waiting).chain(events.iter().filter_map(|event| event.session_id.clone()));
    for first in ids.map(|id| first_of(&id)) {
        let mut session_ids = vec![first.clone()];
        for id in chains.iter().filter(|chain| chain[0] == first).flatten() {
            if !session_ids.contains(id) {
                session_ids.push(id.clone());
            }
        }
        runs.entry(first).or_insert(Run {
            session_ids,
            usage: Usage::nothing(),
            lifecycle: Lifecycle::Ended,
            display_state: DisplayState::Ended,
            ..Run::default()
        });
    }

    for run in runs.values_mut() {
        run.name = run.session_ids[0].to_string();
        for id in &run.session_ids {
            if let Some(row) = spend.rows.iter().find(|row| *row.key == **id) {
                run.name.clone_from(&row.label);
                run.turns += row.turns;
                run.usage.add(&row.usage);
            }
            let mut waited = waits.get(id).copied().unwrap_or_default();
            if let Some(session) = sessions.iter().find(|session| session.session_id == *id) {
                run.name = session.label();
                run.provider = Some(session.provider);
                run.lifecycle = session.lifecycle;
                run.display_state = session.display_state;
                run.doing = session.doing();
                run.over_limit = session.over_limit;
                if let Some(own) = session.changes.filter(|totals| totals.files > 0) {
                    let sum = run.changes.get_or_insert_default();
                    sum.files += own.files;
                    sum.added += own.added;
                    sum.removed += own.removed;
                }
                if session.lifecycle == Lifecycle::NeedsInput
                    && let Some(began) = session.lifecycle_since
                {
                    waited += now.since(began.max(since));
                }
            }
            run.waited_ms += waited.as_millis() as u64;
        }
    }

    let mut general = Vec::new();
    for event in events {
        let Some(run) = event.session_id.as_ref().and_then(|id| runs.get_mut(&first_of(id))) else {
            general.push(event);
            continue;
        };
        run.handoffs += usize::from(event.kind == EventKind::Handoff);
        if event.kind.spec().is_alert {
            *run.alerts.entry(event.kind).or_default() += 1;
        }
        run.events.push(event);
    }

    let mut runs: Vec<Run> = runs.into_values().collect();
    let calm = |run: &Run| !run.display_state.needs_person();
    runs.sort_by(|a, b| {
        calm(a).cmp(&calm(b)).then(b.usage.at_least().total_cmp(&a.usage.at_least()))
    });
    Digest {
        since,
        until: now,
        runs,
        total: spend.total,
        events: general,
        warnings: spend.warnings,
    }
}
