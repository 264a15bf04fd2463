//! The engine's side of an automatic resume. It is saved before it is begun, so it is never done twice.

use super::Report;
use crate::engine::launch::Starter;
use crate::engine::launch::successor::Successor;
use crate::engine::observe::Observer;
use crate::engine::{Engine, Input};
use crate::model::ids::SessionId;
use crate::model::observed::Observed;
use crate::model::time::Timestamp;
use crate::rules::Effect;
use crate::rules::delivery::{Outgoing, outbox};
use crate::system::jobs;

const RESUMING: &str = "starting a successor";

impl Engine {
    pub(super) fn resume(&mut self, outgoing: &Outgoing) {
        let (id, now) = (outgoing.session_id.clone(), Timestamp::now());
        let Some(old) =
            self.session(&id).filter(|_| !self.stopping && !self.settings.is_settling()).cloned()
        else {
            return;
        };
        let saved = self.state_file.update(|state| {
            let outbox = &mut state.memory(&id, now).outbox;
            outbox.resuming_since = Some(now);
            Ok(outgoing.id.as_ref().and_then(|queued| outbox::discharge(outbox, queued)))
        });
        if !matches!(saved, Ok(Some(_))) {
            return;
        }
        self.deliveries.due.retain(|due| due.id != outgoing.id);
        self.deliveries.resuming += 1;
        let (live, handle) = (self.settings.clone(), self.inbox.handle.clone());
        jobs::spawn(RESUMING, move || {
            let (host, settings) = (&live.origin.host, &live.current.settings);
            let starter = Starter { host, settings, state_file: &live.current.state_file };
            let start = || {
                starter.resume(
                    &Successor::of(old, host, false)?,
                    true,
                    &mut Observer::new(host, settings, None),
                )
            };
            let outcome = jobs::guarded(RESUMING, start)
                .unwrap_or_else(|| Err(anyhow::anyhow!("a bug in agent-watchdog")));
            handle.send(Input::Report(
                id,
                Report::Resumed(outcome.map(Box::new).map_err(|error| format!("{error:#}"))),
            ));
        });
    }

    pub(super) fn settle_resume(&mut self, id: &SessionId, outcome: Result<Box<Effect>, String>) {
        let (now, old) =
            (Timestamp::now(), self.session(id).cloned().unwrap_or_else(|| Observed::gone(id)));
        self.deliveries.resuming -= 1;
        self.state_file.state.memory(id, now).outbox.resuming_since = None;
        self.act(outcome.map_or_else(
            |why| outbox::not_resumed(&old, &why, now),
            |done| done.announced(&old, "Resumed"),
        ));
    }
}
