//! What has changed here since another machine last asked.

use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::api::{Client, Daemon, Embedded, EngineLock, Subscription, Update};
use crate::model::change::Change;
use crate::model::error::{ApiError, ApiResult, ErrorKind};
use crate::model::event::{self, Event, EventKind};
use crate::model::link::HostChanges;
use crate::model::request::Query;
use crate::model::session::Lifecycle;
use crate::model::status::{Health, Status};
use crate::model::time::Timestamp;
use crate::settings::reload::LiveSettings;
use crate::system::jobs::locked;

/// The longest that a call waits for a change. The reply also serves as the link's heartbeat.
const HEARTBEAT: Duration = Duration::from_secs(10);
const MOST_EVENTS: usize = 200;

pub struct ChangeFeed {
    client: Client,
    /// The engine that this process started because no daemon runs.
    engine: Option<Embedded>,
    latest: Arc<Mutex<Arc<Status>>>,
    woken: Receiver<()>,
    last_sent: Option<Arc<Status>>,
    _subscription: Subscription,
}

/// Fails if a daemon runs on another state file, since neither engine would know what the other sent.
fn refuse_second_engine(LiveSettings { current, .. }: &LiveSettings) -> ApiResult<()> {
    if Daemon::state_file_in_use(&current.status_file).is_some_and(|it| it != current.state_file) {
        let why = "its daemon uses another state file; set that as state-file in its settings file";
        return Err(ApiError::refused(why));
    }
    Ok(())
}

impl ChangeFeed {
    pub fn start(client: &Client) -> ApiResult<Self> {
        let settings =
            LiveSettings::load(client.live.origin.clone(), true).map_err(ApiError::failed)?;
        let (engine, client) = match EngineLock::take(&settings).map_err(ApiError::failed)? {
            Ok(lock) => {
                refuse_second_engine(&settings)?;
                let started = Embedded::start(settings, lock, false, |_| ());
                let (engine, client) = started.map_err(ApiError::failed)?;
                (Some(engine), client)
            }
            Err(_) => (None, client.clone()),
        };
        let latest = Arc::new(Mutex::new(status_of(&client)?));
        let (wake, woken) = mpsc::sync_channel(1);
        let shared = Arc::clone(&latest);
        let subscription = client.subscribe(None, move |update| {
            if let Update::Status(status) = update {
                let mut latest = locked(&shared);
                // A subscription starts from the status file, which may be an earlier engine's.
                if status.started_at == latest.started_at {
                    *latest = status;
                }
            }
            let _ = wake.try_send(());
        })?;
        Ok(Self { client, engine, latest, woken, last_sent: None, _subscription: subscription })
    }

    pub fn stop(self) {
        self.engine.into_iter().for_each(Embedded::stop);
    }

    /// Waits up to `HEARTBEAT` for changes. Fails once the engine has stopped or hangs, so that the
    /// other machine reconnects, and its new link finds another engine or starts one.
    pub fn next(&mut self, cursor: Option<i64>) -> ApiResult<HostChanges> {
        let woken = self.last_sent.is_none() || self.woken.recv_timeout(HEARTBEAT).is_ok();
        let status = Arc::clone(&locked(&self.latest));
        let is_same =
            || status_of(&self.client).is_ok_and(|now| now.started_at == status.started_at);
        let is_news = woken
            && self.last_sent.as_ref().is_none_or(|last_sent| !Arc::ptr_eq(last_sent, &status));
        let is_late = status.health(Timestamp::now()) != Health::Running;
        if status.stopped_at.is_some() || (!is_news && (is_late || !is_same())) {
            let why = "its daemon has stopped, or does not respond";
            return Err(ErrorKind::Unavailable.because(why));
        }
        let mut changes = local_state(&status);
        let (events, cursor) = self.events(&status, cursor.map(Timestamp::from_millis));
        changes.events = events;
        changes.cursor = cursor.millis();
        if let Some(last_sent) = self.last_sent.replace(Arc::clone(&status)) {
            changes.sessions = Change::between(&last_sent, &status).status.sessions;
            changes.sessions.retain(|session| session.host.is_none());
            let sent_runs = last_sent.executions.iter().filter(|run| run.host.is_none());
            if changes.executions.iter().flatten().eq(sent_runs) {
                changes.executions = None;
            }
        }
        Ok(changes)
    }

    /// Returns the events later than `after`, and the cursor for the next call. Without `after`, it
    /// returns only the `Blocked` events of sessions that still wait for input.
    fn events(&self, status: &Status, after: Option<Timestamp>) -> (Vec<Event>, Timestamp) {
        // After the clock is set back, a cursor may lie in the future and would hide new events.
        let after = after.filter(|after| *after <= Timestamp::now());
        let mut events = status.events.clone();
        if self.last_sent.is_none()
            && let Some(after) = after
        {
            events.extend(self.client.events(after).take());
        }
        let settings = &status.config.settings;
        events.retain(|event| {
            event.host.is_none()
                && event.at <= status.at
                && event.session_id.as_ref().is_none_or(|id| settings.host_of(id).is_none())
        });
        event::merge(&mut events);
        let newest = events.iter().map(|event| event.at).max();
        let cursor = newest.max(after).unwrap_or(status.at - Duration::from_millis(1));
        let still_waits = |event: &Event| {
            event.kind == EventKind::Blocked
                && status.sessions.iter().any(|session| {
                    Some(&session.session_id) == event.session_id.as_ref()
                        && session.lifecycle == Lifecycle::NeedsInput
                        && session.lifecycle_since <= Some(event.at)
                })
        };
        events.retain(|event| after.map_or_else(|| still_waits(event), |after| event.at > after));
        events.retain(|event| event.kind.spec().redacted.is_none());
        events.drain(..events.len().saturating_sub(MOST_EVENTS));
        (events, cursor)
    }
}

fn status_of(client: &Client) -> ApiResult<Arc<Status>> {
    let silent =
        |_| ErrorKind::Unavailable.because("its daemon does not answer on its control socket");
    client.query(Query::Status { fresh: false }).map_err(silent)
}

/// The part of `status` that is about this machine, without what came from other hosts.
pub fn local_state(status: &Status) -> HostChanges {
    let sessions: Vec<_> =
        status.sessions.iter().filter(|session| session.host.is_none()).cloned().collect();
    let session_ids: Vec<_> = sessions.iter().map(|session| session.session_id.clone()).collect();
    let pending = status.pending.iter().filter(|message| session_ids.contains(&message.session_id));
    let executions = status.executions.iter().filter(|run| run.host.is_none());
    let spent_elsewhere: f64 = status.hosts.iter().filter_map(|host| host.spent_today_usd).sum();
    HostChanges {
        pending: pending.cloned().collect(),
        executions: Some(executions.cloned().collect()),
        spent_today_usd: status.spent_today_usd.map(|all| all - spent_elsewhere),
        sessions,
        session_ids,
        ..HostChanges::default()
    }
}
