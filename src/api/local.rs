//! Work done in the caller's own process: scanning once, and reaching a session's terminal. cmux
//! admits that process even when it refuses the daemon.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};

use super::Client;
use super::client::Transport;
use crate::agents::{self, timeline};
use crate::engine::changes;
use crate::engine::executions::Executions;
use crate::engine::observe::{Depth, Observer, looks};
use crate::engine::outputs::status_file;
use crate::engine::spend::DailySpend;
use crate::engine::state_file;
use crate::model::error::{ApiError, ApiResult, ErrorKind};
use crate::model::ids::{SessionId, Target};
use crate::model::observed::{Observed, Place};
use crate::model::request::{Query, Request};
use crate::model::session::{Provider, Session};
use crate::model::settings::{Settings, Span};
use crate::model::state::SavedState;
use crate::model::status::Status;
use crate::model::time::Timestamp;
use crate::model::timeline::{Entry, LastReply, Paging, Timeline};
use crate::rules::quota;
use crate::system::files;
use crate::system::jobs::locked;
use crate::terminals::Terminals;

impl Client {
    /// Builds the status from one scan, which needs no engine and changes nothing.
    pub fn look(&self, with_cost: bool) -> Status {
        let mut observer = self.observer();
        let mut sessions =
            observer.scan(self.settings(), if with_cost { Depth::COSTED } else { Depth::GLANCE });
        let executions = Executions::default().follow(
            self.state_file(),
            &mut sessions,
            self.settings(),
            &mut observer.recalled.readings.clone(),
            observer.scanned_at,
        );
        let mut spent_today_usd = None;
        if with_cost {
            let mut today = DailySpend::as_stored(self.settings(), self.state_file());
            spent_today_usd = today.total(&sessions, Timestamp::now()).map(|sum| sum.priced_usd);
        }
        let quota = quota::current(observer.recalled.accounts.clone(), &sessions, Timestamp::now());
        let sessions = sessions
            .into_iter()
            .map(|Observed { session, .. }| Arc::new(Session { history: Vec::new(), ..session }));
        Status {
            sessions: sessions.collect(),
            spent_today_usd,
            quota,
            executions,
            ..status_file::document(&self.live, observer.report.problems)
        }
    }

    /// Reads the engine's saved state. Errors are left for the engine and `doctor` to report.
    pub(super) fn saved_state(&self) -> SavedState {
        state_file::read(self.state_file()).ok().flatten().unwrap_or_default()
    }

    /// A status with this client's settings and no sessions.
    pub fn blank_status(&self) -> Status {
        status_file::document(&self.live, [].into())
    }

    /// One session with its totals and its latest changes of state.
    pub(super) fn inspect(&self, id: &SessionId) -> ApiResult<Session> {
        let (observed, _) = self.locate(id, Depth::WHOLE)?;
        let memory = self.saved_state().sessions.remove(id);
        // Names are chosen to tell sessions apart, so finding this one takes a scan of them all.
        let named = self.glance().into_iter().find(|other| other.session.session_id == *id);
        let session = Session {
            name: named.map_or_else(|| observed.session.name.clone(), |named| named.session.name),
            changes: changes::totals(&observed),
            continued_as: memory.as_ref().and_then(|memory| memory.continued_as.clone()),
            transitions: memory.map(|memory| memory.transitions).unwrap_or_default(),
            ..observed.session.clone()
        };
        *locked(&self.cache.located) = Some(observed);
        Ok(session)
    }

    /// Lists the sessions with a handoff, even those that ended too long ago to be in the status.
    pub fn with_handoffs(&self) -> Vec<Session> {
        let sessions = self.glance_with_old().into_iter().map(|observed| observed.session);
        sessions.filter(|session| session.handoff.is_some()).collect()
    }

    /// Returns settings that list a session for at least the 30 days that Claude Code keeps it.
    fn long_memory(&self) -> Settings {
        let stale_after = Span(self.settings().stale_after.0.max(Duration::from_hours(30 * 24)));
        Settings { stale_after, ..self.settings().clone() }
    }

    pub(super) fn read_handoff(&self, id: &SessionId) -> ApiResult<String> {
        let handoff = self.glance_at(id)?.session.handoff;
        let handoff =
            handoff.ok_or_else(|| ErrorKind::NotFound.because("it has no handoff yet"))?;
        let path = PathBuf::from(handoff.path);
        // A repository could hold a symlink at the handoff's path, to any of the user's files.
        if path.is_symlink() {
            return Err(ApiError::refused("its handoff is a symbolic link, which is not followed"));
        }
        files::read_text(&path, files::MIB)
            .map_err(|error| ApiError::failed(format!("its handoff cannot be read: {error}")))
    }

    /// Clears the session's `unread` mark. A failure is ignored, since it only leaves the mark set.
    pub fn looked_at(&self, id: &SessionId) {
        if !self.settings().dry_run {
            let _ = self.query::<()>(Query::LookedAt(id.clone()));
        }
    }

    pub(super) fn note_look(&self, id: &SessionId) -> ApiResult<()> {
        looks::note(self.state_file(), id).map_err(ApiError::failed)
    }

    /// The session's label if the engine lists it, and otherwise its id.
    pub(super) fn label_of(&self, id: &SessionId) -> String {
        let session = self.published.as_ref().and_then(|status| status.session(id));
        session.map_or_else(|| id.to_string(), Session::label)
    }

    pub(super) fn read_last_reply(&self, target: &Target) -> ApiResult<Option<LastReply>> {
        let Observed { session, facts } = self.glance_at(&target.session_id)?;
        let Some(agent) = agents::of(session.provider) else { return Ok(None) };
        timeline::last_reply(agent, &facts, target.subagent.as_ref())
    }

    pub(super) fn focus(&self, id: &SessionId) -> ApiResult<String> {
        if let Some((host, remote_id)) = self.settings().host_of(id) {
            return self.focus_over_ssh(host, remote_id);
        }
        let (observed, observer) = self.locate(id, Depth::GLANCE)?;
        let message = focus(&observed, &observer.terminals).map_err(ApiError::failed)?;
        self.looked_at(id);
        Ok(message)
    }

    /// What the session's pane shows, with escape codes if its terminal gives them.
    pub(super) fn capture(&self, id: &SessionId) -> ApiResult<String> {
        self.with_located(id, |observed| {
            let place = place(observed).map_err(ApiError::failed)?;
            let terminals = Terminals::new(self.host(), self.settings());
            terminals.of(place).capture(place).map_err(ApiError::failed)
        })
    }

    /// Reads a page of a session's or subagent's timeline. A long-running front end asks its
    /// engine, which knows the transcript's path. A one-off command scans for the transcript.
    pub(super) fn read_timeline(&self, target: &Target, paging: Paging) -> ApiResult<Timeline> {
        if !matches!(self.transport, Transport::SocketOrStandalone)
            && let Ok(Some(reply)) =
                self.ask_engine(Request::Query(Query::Timeline { target: target.clone(), paging }))
        {
            return reply.try_into();
        }
        let subagent = target.subagent.as_ref();
        locked(&self.cache.located).take_if(|known| known.facts.transcript_of(subagent).is_none());
        self.with_located(&target.session_id, |Observed { session, facts }| {
            timeline::of(session.provider, facts, subagent, paging)
        })
    }

    /// Reads whole entries backwards from `before`, until there are `enough` or the transcript's
    /// start is reached.
    pub fn read_back(
        &self,
        target: &Target,
        before: Option<u64>,
        enough: &dyn Fn(&[Entry]) -> bool,
    ) -> ApiResult<Timeline> {
        // The first page is small, because a caller that follows usually finds nothing new.
        let (mut entries, mut paging) = (Vec::new(), Paging { before, limit: 1, whole: true });
        loop {
            let page: Timeline = self.query(Query::Timeline { target: target.clone(), paging })?;
            entries.splice(..0, page.entries);
            if page.before.is_none() || enough(&entries) {
                return Ok(Timeline { entries, before: page.before });
            }
            paging = Paging { before: page.before, limit: Paging::LATEST.limit, whole: true };
        }
    }

    pub(super) fn observer(&self) -> Observer {
        let mut observer = Observer::new(self.host(), self.settings(), None);
        observer.recalled = self.saved_state().into();
        observer
    }

    pub(super) fn glance(&self) -> Vec<Observed> {
        self.observer().scan(self.settings(), Depth::GLANCE)
    }

    /// As [`Self::glance`], but includes sessions that ended too long ago to be in the status.
    pub(super) fn glance_with_old(&self) -> Vec<Observed> {
        self.observer().scan(&self.long_memory(), Depth::GLANCE)
    }

    pub(super) fn glance_at(&self, id: &SessionId) -> ApiResult<Observed> {
        Ok(self.locate(id, Depth::GLANCE)?.0)
    }

    /// Runs `read` on session `id`, and scans for it only if it is not the cached one. If `read`
    /// fails, the cache is cleared, so the next call scans again.
    fn with_located<T>(
        &self,
        id: &SessionId,
        read: impl FnOnce(&Observed) -> ApiResult<T>,
    ) -> ApiResult<T> {
        let cached = locked(&self.cache.located).take();
        let observed = match cached {
            Some(cached) if cached.session.session_id == *id => cached,
            _ => self.glance_at(id)?,
        };
        let value = read(&observed)?;
        *locked(&self.cache.located) = Some(observed);
        Ok(value)
    }

    /// Scans for one session. If that fails, tries the engine's published status, for a session
    /// that only the daemon can see, and then the sessions too old to be listed.
    pub(super) fn locate(&self, id: &SessionId, depth: Depth) -> ApiResult<(Observed, Observer)> {
        let mut observer = self.observer();
        let only = |settings| Settings { session: vec![id.to_string()], ..settings };
        let is_it = |observed: &Observed| observed.session.session_id == *id;
        let seen = observer.scan(&only(self.settings().clone()), depth).into_iter().find(is_it);
        let published = || {
            let session = self.published.as_ref()?.session(id)?;
            if session.provider == Provider::Unknown || session.host.is_some() {
                return None;
            }
            let mut places: Vec<_> = observer.panes.iter().map(|pane| &pane.place).collect();
            places.retain(|place| Some(&place.surface) == session.surface_id.as_ref());
            let mut observed = Observed { session: session.clone(), ..Observed::default() };
            if let [place] = places[..] {
                observed.facts.place = Some(place.clone());
            }
            Some(observed)
        };
        let old = || {
            let settings = only(self.settings().clone());
            self.scan_with(self.transcripts_of(&[id]), &settings, depth).into_iter().find(is_it)
        };
        let found = seen.or_else(published).or_else(old);
        let observed = found.ok_or_else(|| ErrorKind::NotFound.because("that session is gone"))?;
        Ok((observed, observer))
    }
}

fn focus(observed: &Observed, terminals: &Terminals) -> Result<String> {
    let place = place(observed)?;
    terminals.of(place).focus(place)?;
    if let Some(inner) = &observed.facts.inner_place {
        terminals.of(inner).focus(inner)?;
    }
    // With tmux inside cmux, the surface around the pane must come forward too.
    if let Some(outer) = &observed.facts.recorded_place
        && outer.terminal != place.terminal
    {
        let _ = terminals.of(outer).focus(outer);
    }
    Ok(format!("focused {} in {}", observed.session.label(), place.label()))
}

pub(super) fn place(Observed { session, facts }: &Observed) -> Result<&Place> {
    facts.place.as_ref().with_context(|| {
        let why = if session.is_ended() {
            "it has ended"
        } else if facts.process.is_none() {
            "its process is not known"
        } else {
            "it runs in another terminal"
        };
        format!("{} is in no pane that can be controlled: {why}", session.label())
    })
}
