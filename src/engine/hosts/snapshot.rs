//! The last known state of one remote host, and how its rows are added to our status.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::Serialize;

use crate::model::error::ApiError;
use crate::model::execution::Execution;
use crate::model::ids::SessionId;
use crate::model::link::HostChanges;
use crate::model::reply::{ActionOutcome, Reply, WaitOutcome};
use crate::model::request::{Query, Request};
use crate::model::session::{Attention, Controls, Session, Subagent};
use crate::model::settings::{RemoteHost, Settings};
use crate::model::status::{HostStatus, Pending, Problem, ProblemKind, Status};
use crate::model::text;
use crate::model::time::Timestamp;
use crate::model::timeline::{Entry, Timeline};

/// The most bytes of JSON that we keep of a host's sessions, and separately of its executions. This
/// bounds the size of our status.
const ROOM: usize = 1024 * 1024;
const MOST_SESSIONS: usize = 500;
const MOST_EXECUTIONS: usize = 200;
const FIX: &str = "see `agent-watchdog doctor`; the link is tried again by itself";

#[derive(Clone)]
pub struct RemoteSnapshot {
    pub host: RemoteHost,
    /// Each session is stored with the size of its JSON.
    sessions: BTreeMap<SessionId, (Arc<Session>, usize)>,
    pending: Vec<Pending>,
    executions: Vec<Execution>,
    spent_today: Option<(Timestamp, f64)>,
    pub connected: bool,
    since: Timestamp,
    problem: Option<String>,
    /// The host has sent more sessions than there is room for.
    overfull: bool,
}

fn size(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(usize::MAX, |json| json.len())
}

/// Keeps, in order, each item whose JSON still fits in `room` bytes.
fn within_size<T: Serialize>(mut items: Vec<T>, mut room: usize) -> Vec<T> {
    items.retain(|item| room.checked_sub(size(item)).map(|left| room = left).is_some());
    items
}

impl RemoteSnapshot {
    pub fn new(host: &RemoteHost) -> Self {
        Self {
            host: host.clone(),
            sessions: BTreeMap::new(),
            pending: Vec::new(),
            executions: Vec::new(),
            spent_today: None,
            connected: false,
            since: Timestamp::now(),
            problem: None,
            overfull: false,
        }
    }

    /// Applies the host's changes to this snapshot, and returns whether anything has changed.
    pub fn take(&mut self, changes: HostChanges) -> bool {
        let HostChanges { sessions, session_ids, pending, executions, spent_today_usd, .. } =
            changes;
        let listed: HashSet<SessionId> = session_ids.into_iter().take(MOST_SESSIONS).collect();
        let count = self.sessions.len();
        self.sessions.retain(|id, _| listed.contains(id));
        let mut changed = !self.connected
            || count != self.sessions.len()
            || !sessions.is_empty()
            || executions.is_some();
        self.overfull &= self.connected;
        self.overfull |= sessions.len() > MOST_SESSIONS;
        for session in sessions.into_iter().take(MOST_SESSIONS) {
            self.sessions.remove(&session.session_id);
            let needed = size(&session);
            let used: usize = self.sessions.values().map(|(_, size)| size).sum();
            if listed.contains(&session.session_id) && needed <= ROOM - used {
                let session = adopted(Arc::unwrap_or_clone(session), &self.host);
                self.sessions.insert(session.session_id.clone(), (session.into(), needed));
            } else {
                self.overfull = true;
            }
        }
        if let Some(runs) = executions {
            let runs = within_size(runs, ROOM).into_iter().take(MOST_EXECUTIONS);
            self.executions = runs.map(|run| adopted_run(run, &self.host)).collect();
        }
        let mut pending = within_size(pending, ROOM / 8);
        pending.retain(|message| self.sessions.contains_key(&message.session_id));
        for message in &mut pending {
            message.needs_confirmation &= self.host.control;
        }
        let spent = spent_today_usd
            .filter(|cost| *cost >= 0.0)
            .map(|cost| (Timestamp::now().day().start, cost));
        changed |= (&pending, spent) != (&self.pending, self.spent_today);
        self.pending = pending;
        self.spent_today = spent;
        self.set_link(None);
        changed
    }

    pub fn set_link(&mut self, fault: Option<&ApiError>) {
        if std::mem::replace(&mut self.connected, fault.is_none()) != fault.is_none() {
            self.since = Timestamp::now();
        }
        self.problem = fault.map(|error| text::clean(&error.reason));
        if fault.is_some() {
            let why = format!("the link to {} is down", self.host.name);
            for (session, _) in self.sessions.values_mut() {
                let session = Arc::make_mut(session);
                session.stale = true;
                disable(session, &why);
            }
            self.pending.clear();
            self.executions.iter_mut().for_each(|run| run.stop = Controls::none(&why).stop);
        }
    }

    pub fn session(&self, id: &SessionId) -> Option<&Session> {
        self.sessions.get(id).map(|(session, _)| &**session)
    }

    pub fn add_to(&self, status: &mut Status, settings: &Settings) {
        let name = &self.host.name;
        let is_watched = |session: &&Arc<Session>| {
            settings.watches_provider(session.provider) && settings.watches(session)
        };
        let sessions = self.sessions.values().map(|(session, _)| session);
        status.sessions.extend(sessions.filter(is_watched).cloned());
        status.sort_sessions();
        status
            .quota
            .add_host(name, self.sessions.values().map(|(session, _)| &**session).collect());
        status.pending.extend(self.pending.iter().cloned());
        status.executions.extend(self.executions.iter().cloned());
        let spent =
            self.spent_today.filter(|(day, _)| *day == status.at.day().start).map(|(_, cost)| cost);
        status.spent_today_usd = status.spent_today_usd.map(|sum| sum + spent.unwrap_or_default());
        if let Some(why) = &self.problem {
            status.problems.push(Problem::new(ProblemKind::Host, why, FIX));
        }
        if self.overfull {
            let message = format!("{name} has more sessions than can be shown here");
            let fix = "narrow its own session, cwd or stale-after settings";
            status.problems.push(Problem::new(ProblemKind::Host, message, fix));
        }
        status.hosts.push(HostStatus {
            name: name.clone(),
            connected: self.connected,
            since: self.since,
            problem: self.problem.clone(),
            spent_today_usd: spent,
        });
    }
}

/// Converts a host's reply to `request` for use on this machine.
pub fn adopt_reply(reply: Reply, request: &Request, host: &RemoteHost) -> Reply {
    match reply {
        Reply::Session(session) => adopted(session, host).into(),
        Reply::Waited(waited) => {
            WaitOutcome { session: adopted(waited.session, host), ..waited }.into()
        }
        Reply::Done(ActionOutcome { session: Some(session), .. }) => {
            ActionOutcome::started(adopted(*session, host)).into()
        }
        Reply::Done(done) => Reply::done(host.mark(&done.message)),
        Reply::Execution(run) => adopted_run(run, host).into(),
        Reply::Executions(runs) => {
            Reply::Executions(runs.into_iter().map(|run| adopted_run(run, host)).collect())
        }
        Reply::Prepared(mut prepared) => {
            prepared.preview.target = host.mark(&prepared.preview.target);
            prepared.preview.checks.truncate(50);
            prepared.into()
        }
        Reply::Frame(mut frame) => {
            frame.rows.truncate(1_000);
            frame.into()
        }
        Reply::Timeline(page) if let Request::Query(Query::Timeline { paging, .. }) = request => {
            let bound = if paging.whole { Entry::bounded } else { Entry::cut };
            // A page that does not lead further back would be followed for ever.
            let leads_back = !page.entries.is_empty()
                && paging.before.is_none_or(|last| page.before < Some(last));
            let before = if leads_back { page.before } else { None };
            Timeline { entries: page.entries.into_iter().take(2_000).map(bound).collect(), before }
                .into()
        }
        other => other,
    }
}

/// Marks a session with its host's name, and disables its controls if the host is view-only.
fn adopted(session: Session, host: &RemoteHost) -> Session {
    let mut session = Session {
        name: host.mark(session.called()),
        host: Some(host.name.clone()),
        stale: false,
        workspace_id: None,
        ..session
    };
    if !host.control {
        disable(&mut session, &host.view_only());
    }
    session
}

fn disable(session: &mut Session, why: &str) {
    fn disable_subagents(subagents: &mut [Subagent], none: &Arc<Controls>) {
        for subagent in subagents {
            subagent.controls = Arc::clone(none);
            disable_subagents(&mut subagent.subagents, none);
        }
    }
    session.judge(false, session.attention.contains(&Attention::Cache));
    session.controls = Controls::none(why);
    session.now.iter_mut().for_each(|now| now.request_id = None);
    disable_subagents(Arc::make_mut(&mut session.subagents), &Arc::new(Controls::none(why)));
}

/// Marks an execution with its host's name, and bounds its graph. Its new run number is negative,
/// unlike any local one, and is a safe integer in JavaScript.
fn adopted_run(mut run: Execution, host: &RemoteHost) -> Execution {
    run.run = -1 - (text::stable_hash(host.mark(&run.run.to_string()).as_bytes()) >> 12) as i64;
    run.id = host.mark(&run.id);
    run.host = Some(host.name.clone());
    run.label = run.label.map(|label| host.mark(&label));
    run.parent_execution_id = run.parent_execution_id.map(|id| host.mark(&id));
    let mut ids = HashSet::new();
    let mut nodes = run.nodes.to_vec();
    nodes.retain(|node| ids.len() < 500 && ids.insert(node.id.clone()));
    for id in nodes.iter_mut().filter_map(|node| node.subgraph_id.as_mut()) {
        *id = host.mark(id);
    }
    let edges = run.edges.iter().filter(|edge| ids.contains(&edge.from) && ids.contains(&edge.to));
    run.edges = edges.take(2_000).cloned().collect();
    run.nodes = nodes.into();
    if !host.control {
        run.stop = Controls::none(&host.view_only()).stop;
    }
    run
}
