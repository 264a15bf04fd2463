//! When to tell the user. Each alert fires once, and again only after a real change.

use std::fmt::Write;

use super::{Effect, RuleContext, budget, quota, warnings};
use crate::model::event::{EventKind, Excerpt};
use crate::model::observed::Observed;
use crate::model::session::{Lifecycle, Session, WarningKind};
use crate::model::setback::Setback;
use crate::model::settings::HookTrigger;
use crate::model::state::{Cause, Memory};
use crate::model::text::{grouped, percent};
use crate::model::time::{Timestamp, brief};

/// A context or quota alert re-arms once usage is this many percentage points under its threshold.
pub const HYSTERESIS: f64 = 5.0;

const MAX_REMINDERS: u32 = 3;

struct Alerts<'a> {
    observed: &'a Observed,
    memory: &'a mut Memory,
    context: RuleContext<'a>,
    effects: &'a mut Vec<Effect>,
}

pub fn raise(
    observed: &Observed,
    memory: &mut Memory,
    context: RuleContext<'_>,
    effects: &mut Vec<Effect>,
) {
    let mut alerts = Alerts { observed, memory, context, effects };
    alerts.handoff();
    if observed.session.is_ended() {
        return;
    }
    // A resumed session's context stays full, so it gets no context or cache alerts. It is still
    // open and can be prompted again, so it gets the others.
    if observed.session.successor_id.is_none() {
        alerts.context();
        alerts.cache();
    }
    alerts.lifecycle();
    alerts.stalls_and_loops();
    alerts.cost();
}

/// Reports a failed turn. Call it once it is known whether the session will go on. If it will, the
/// failure is only recorded, and `is_new` says whether that is still to do.
pub fn raise_error(
    observed: &Observed,
    memory: &mut Memory,
    is_new: bool,
    context: RuleContext<'_>,
    effects: &mut Vec<Effect>,
) {
    let Observed { session, facts } = observed;
    if session.lifecycle != Lifecycle::Error {
        return;
    }
    let what = session.failure(context.now);
    // The account's alerts tell of a limit and of its reset, once for all of its sessions.
    let is_accounts_news = facts
        .setback
        .as_ref()
        .and_then(Setback::limit)
        .is_some_and(|window| window.resets_at > session.lifecycle_since)
        && context.settings.wants_alert(EventKind::Quota)
        && !memory.outbox.has_queued(&Cause::Retry);
    if session.continues_itself || session.retry_at.is_some() || is_accounts_news {
        effects
            .extend(is_new.then(|| Effect::record(observed, EventKind::Error, &what, context.now)));
        return;
    }
    let mut alerts = Alerts { observed, memory, context, effects };
    if alerts.is_new_occasion(EventKind::Error, session.lifecycle_since.unwrap_or_default()) {
        alerts.alert(EventKind::Error, "Agent error", &what);
    }
}

impl Alerts<'_> {
    fn context(&mut self) {
        let (session, settings) = (&self.observed.session, self.context.settings);
        let pct = session.pressure(settings);
        let compacted_at = self.observed.facts.turns.compacted_at;
        let mut crossed = None;
        for (kind, threshold) in [
            (EventKind::Warn, settings.warn_context.0),
            (EventKind::Critical, settings.critical_context.0),
        ] {
            let dropped =
                pct.map_or(session.context_estimated, |pct| pct <= threshold - HYSTERESIS);
            // A compaction re-arms the alert, even if the context has grown back since the last
            // scan.
            let compacted =
                compacted_at.is_some_and(|at| self.memory.occasions.get(&kind) != Some(&at));
            if dropped || compacted {
                self.memory.fired.remove(&kind);
                if kind == EventKind::Critical {
                    self.memory.outbox.handled.remove(&Cause::Critical);
                }
            }
            if pct.is_some_and(|pct| pct >= threshold) && self.memory.fired.insert(kind) {
                self.memory.occasions.insert(kind, compacted_at.unwrap_or_default());
                crossed = Some(kind);
            }
        }
        // A jump over both thresholds raises only the critical alert.
        match crossed {
            Some(kind @ EventKind::Critical) => {
                self.alert(kind, "Context critical", &context_words(session));
            }
            Some(kind) => self.alert(kind, "Context warning", &context_words(session)),
            None => {}
        }
    }

    fn cache(&mut self) {
        let RuleContext { settings, now, .. } = self.context;
        let (session, kind) = (&self.observed.session, EventKind::CacheExpiry);
        // A refresh is detected by the expiry time, because the clock can step back.
        let refreshed = session.cache_expires_at > self.memory.occasions.get(&kind).copied();
        let shrunk =
            session.context_pct.is_some_and(|pct| pct <= settings.cache_min_context.0 - HYSTERESIS);
        if refreshed || shrunk {
            self.memory.fired.remove(&kind);
            self.memory.outbox.handled.remove(&Cause::Cache);
        }
        if let Some(left) = self.observed.cache_at_risk(settings, now)
            && self.memory.fired.insert(kind)
        {
            self.memory.occasions.insert(kind, now + left);
            let mut what = format!(
                "prompt cache expires in {} at {} context",
                brief(left),
                percent(session.context_pct.unwrap_or_default())
            );
            if let Some(cost) = session.cold_cache_cost_usd {
                let _ = write!(what, "; a cold cache would cost about ${cost:.2}");
            }
            self.alert(kind, "Cache expiring", &what);
        }
    }

    fn lifecycle(&mut self) {
        let Observed { session, facts } = self.observed;
        let since = session.lifecycle_since.unwrap_or_default();
        let waited = self.context.now.since(since);
        let detail = session.lifecycle_detail.as_deref();
        let finished_at = facts.turns.finished_at;
        // A turn that finished before the first scan raises no alert.
        self.memory.occasions.entry(EventKind::Finished).or_insert(finished_at.unwrap_or_default());
        match session.lifecycle {
            Lifecycle::NeedsInput
                if waited >= self.context.settings.blocked_after.0
                    && !facts.in_user_menu
                    && self.is_blocked_alert_due(since) =>
            {
                let what =
                    format!("{} for {}", detail.unwrap_or("waiting for an answer"), brief(waited));
                let headline =
                    if self.memory.reminders == 0 { "Needs you" } else { "Still needs you" };
                self.alert(EventKind::Blocked, headline, &what);
            }
            Lifecycle::Idle
                if finished_at.is_some_and(|at| self.is_new_occasion(EventKind::Finished, at)) =>
            {
                self.alert(EventKind::Finished, "Finished", "finished its turn");
            }
            _ => {}
        }
    }

    fn stalls_and_loops(&mut self) {
        let session = &self.observed.session;
        for warning in &session.warnings {
            match warning.kind {
                WarningKind::Stall => {
                    let began = warnings::last_progress(session).unwrap_or_default();
                    if self.is_new_occasion(EventKind::Stall, began) {
                        self.alert(EventKind::Stall, "Stalled", &warning.message);
                    }
                }
                WarningKind::Loop => {
                    if let Some((subagent, call)) =
                        warnings::repetition(self.observed, self.context.settings)
                        && self.is_new_occasion(EventKind::Loop, call.first_at)
                    {
                        // The subagent is named by id, because its label may quote the
                        // conversation, which an event's text must not do.
                        let what =
                            warnings::loop_message(subagent.map(|subagent| &*subagent.id), call);
                        self.alert(EventKind::Loop, "Looping", &what);
                    }
                }
                _ => {}
            }
        }
    }

    fn cost(&mut self) {
        // A successor shares the limit and raises the alert itself.
        let is_left_behind =
            self.observed.session.successor_id.is_some() && !self.observed.is_working();
        if let Some(what) = budget::limit_alert(self.observed, self.memory, self.context.settings)
            && !is_left_behind
        {
            self.alert(EventKind::Cost, "Cost limit", &what);
        }
        self.effects.extend(budget::unchecked_alert(self.observed, self.memory, self.context));
        self.effects.extend(quota::unchecked_alert(self.observed, self.memory, self.context));
    }

    fn handoff(&mut self) {
        let handoff = self.observed.session.handoff.as_ref();
        if handoff.is_none() && self.observed.facts.handoff_unsure {
            return;
        }
        let path = handoff.map(|handoff| handoff.path.clone());
        if std::mem::replace(&mut self.memory.handoff_path, path) != self.memory.handoff_path
            && let Some(handoff) = handoff
        {
            let what = format!("handoff written to {}", handoff.path);
            let now = self.context.now;
            self.effects.push(Effect::record(self.observed, EventKind::Handoff, &what, now));
        }
    }

    /// Whether to alert that the session needs input: the wait is new, or a reminder is due. If so,
    /// the alert is recorded as raised.
    fn is_blocked_alert_due(&mut self, since: Timestamp) -> bool {
        let (now, pause) = (self.context.now, self.context.settings.remind_blocked.0);
        let last = self.memory.called_at;
        let reminders = match last {
            _ if self.is_new_occasion(EventKind::Blocked, since) => 0,
            Some(at) if now.since(at) >= pause && self.memory.reminders < MAX_REMINDERS => {
                self.memory.reminders + 1
            }
            _ => return false,
        };
        self.memory.reminders = reminders;
        self.memory.called_at = Some(now);
        true
    }

    fn is_new_occasion(&mut self, kind: EventKind, began: Timestamp) -> bool {
        self.memory.occasions.insert(kind, began) != Some(began)
    }

    /// Raises an alert. If the user has turned it off, it is still recorded as an event when a hook
    /// or a push listens for it, or when a message may follow.
    fn alert(&mut self, kind: EventKind, headline: &str, what: &str) {
        let RuleContext { settings, now, .. } = self.context;
        let Observed { session, facts } = self.observed;
        let (raised, trigger) = (settings.wants_alert(kind), HookTrigger::Event(kind));
        let mut effect =
            Effect::record(self.observed, kind, what, now).announced(self.observed, headline);
        let shown_already =
            kind == EventKind::Blocked && facts.announced && self.memory.reminders == 0;
        if !raised || shown_already {
            effect.notification = None;
        }
        effect.raised = raised;
        if kind.spec().has_excerpt {
            effect.excerpt = session.doing().map(Excerpt::from);
        }
        if raised
            || matches!(kind, EventKind::Critical | EventKind::CacheExpiry | EventKind::Cost)
            || settings.hooks.iter().any(|hook| hook.listens(trigger, Some(session)))
            || settings.push.iter().any(|push| push.listens(trigger))
        {
            self.effects.push(effect);
        }
    }
}

fn context_words(session: &Session) -> String {
    let figure = |tokens: Option<u64>| grouped(tokens.unwrap_or_default());
    let mut words = format!("context at {}", percent(session.context_pct.unwrap_or_default()));
    let guessed = if session.has_guessed_window() { "a guessed " } else { "" };
    let _ = write!(
        words,
        " ({} of {guessed}{} tokens)",
        figure(session.context_tokens),
        figure(session.context_window)
    );
    if session.compacts_at.is_some() {
        let _ = write!(words, "; it compacts at {}", figure(session.compacts_at));
    }
    words
}
