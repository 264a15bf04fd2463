//! Recording and reading executions. This runs in the caller's process, so it needs no engine.

mod caller;
mod controls;

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;

pub use self::caller::{Author, CallOrigin};
pub(super) use self::controls::Plan;
use super::{Client, Daemon};
use crate::engine::executions::record;
use crate::engine::hosts::link::Link;
use crate::engine::observe::Depth;
use crate::history::{self, ExecutionRow, History};
use crate::model::action::ExecutionName;
use crate::model::error::{ApiError, ApiResult, ErrorKind};
use crate::model::execution::Execution;
use crate::model::execution::graph::{Graph, Patch};
use crate::model::execution::step::{Recorded, Step};
use crate::model::ids::{SessionId, Target};
use crate::model::observed::Observed;
use crate::model::request::Query;
use crate::model::settings::Settings;
use crate::model::state::{Readings, SavedState};
use crate::model::time::Timestamp;
use crate::rules::execution::{self, readings, review};

/// How long an execution is kept after its last step.
const KEPT_FOR: Duration = Duration::from_hours(30 * 24);

/// The executions that one author can name.
#[derive(Clone)]
pub struct Executions {
    client: Client,
    author: Author,
    /// The session whose executions these are: the calling agent's, or one that a person named. An
    /// unwatched agent has `process PID` here, and `None` means every session.
    scope: Option<String>,
}

/// Some agents' sessions as a scan has just found them, and what an engine remembers.
#[derive(Default)]
struct Scan {
    sessions: Vec<Observed>,
    state: Arc<SavedState>,
    totals: Readings,
}

impl Scan {
    /// Lists the sessions that the session `scope` was resumed from, or has replaced in its process.
    fn predecessors(&self, scope: &str) -> Vec<String> {
        let id = SessionId::from(scope);
        let scanned = self.sessions.iter().filter(|observed| observed.session.session_id == id);
        let remembered = self.state.sessions.get(&id).map(|memory| &memory.chain);
        let chains = scanned.map(|observed| &*observed.facts.chain).chain(remembered);
        chains.flat_map(|chain| &chain.earlier).map(|link| link.session_id.to_string()).collect()
    }
}

impl Client {
    /// Returns the executions that `author` can name. A person can pass `session` to see only that
    /// session's. For an agent, `session` is ignored.
    pub fn executions(&self, author: Author, session: Option<&str>) -> ApiResult<Executions> {
        let mut scope = author.scope();
        if scope.is_none()
            && let Some(name) = session
        {
            scope = Some(self.resolve(name)?.to_string());
        }
        let mut client = self.clone();
        // An agent may not see or change the executions of other machines.
        if author != Author::Person {
            client.live.current.settings.hosts.clear();
        }
        Ok(Executions { client, author, scope })
    }
}

impl Executions {
    /// Resolves an agent's name. `root` is the calling session, or the one that a person named. An
    /// agent can name only itself and its subagents.
    pub fn agent(&self, name: &str) -> ApiResult<Option<Target>> {
        let is_stranger = matches!(self.author, Author::Stranger(_));
        let session = if is_stranger { None } else { self.scope.as_deref() };
        if name == "root" {
            return Ok(session.map(|id| Target { session_id: id.into(), subagent: None }));
        }
        let subagent = session.and_then(|id| self.client.resolve_target(id, Some(name)).ok());
        let agent = subagent.map_or_else(|| self.client.resolve_target(name, None), Ok)?;
        if self.author != Author::Person && Some(&*agent.session_id) != session {
            return Err(ErrorKind::Forbidden.because(format!(
                "{name:?} is another session; an agent may name only itself and its subagents"
            )));
        }
        Ok(Some(agent))
    }

    /// The calling agent, if it is a watched session or one of its subagents.
    pub fn caller(&self) -> Option<Target> {
        if let Author::Agent(agent) = &self.author { Some(agent.clone()) } else { None }
    }

    pub fn declare(&self, graph: Graph) -> ApiResult<Execution> {
        let owner = match (graph.owner_thread_id.as_deref(), self.caller()) {
            (None, Some(caller)) => Some(caller),
            (name, _) => self.agent(name.unwrap_or("root"))?,
        };
        self.begin(graph, owner, false)
    }

    /// Starts a loop with this id. If an execution with this id is open, applies `patch` to it.
    pub fn set_loop(&self, id: &str, owner: Option<Target>, patch: Patch) -> ApiResult<Execution> {
        let scoped = self.of(owner.as_ref());
        match scoped.with_history(|history| Ok(scoped.find(history, id).ok()))? {
            Some(listed) if listed.is_open => scoped.record(id, &Step::Update(patch)),
            _ => scoped.begin(Graph::of_loop(id, patch), owner, true),
        }
    }

    /// Narrows the scope to this agent's session.
    #[must_use]
    pub fn of(&self, agent: Option<&Target>) -> Self {
        let scope = agent.map(|agent| agent.session_id.to_string()).or(self.scope.clone());
        Self { scope, ..self.clone() }
    }

    fn begin(&self, graph: Graph, owner: Option<Target>, as_loop: bool) -> ApiResult<Execution> {
        let (id, scope) = (graph.id.clone(), self.of(owner.as_ref()).scope.unwrap_or_default());
        self.must_be_here(&[&id, &scope])?;
        let agents = owner.as_slice().to_vec();
        let step = Step::Declare { graph: graph.into(), owner, as_loop };
        let (step, scan) = self.timestamped(step, &Execution::default(), &agents);
        let predecessors = scan.predecessors(&scope);
        let declare = |history: &History| {
            history.forget_executions(step.at - KEPT_FOR)?;
            let all = history.executions()?;
            let listed = all.iter().filter(|listed| listed.scope == scope);
            let mut others: Vec<Execution> = listed
                .map(|listed| history.execution(listed.run))
                .collect::<anyhow::Result<_>>()?;
            let last = others.extract_if(.., |other| other.id == id).next();
            if last.as_ref().is_some_and(Execution::is_open) {
                bail!(ApiError::refused(format!(
                    "execution {id:?} is open already; finish it first, or choose another id"
                )));
            }
            // A person's budget also binds the session that goes on with the work.
            let is_earlier = |row: &ExecutionRow| row.id == id && predecessors.contains(&row.scope);
            let last = match (last, all.into_iter().rfind(is_earlier)) {
                (None, Some(earlier)) => Some(history.execution(earlier.run)?),
                (last, _) => last,
            };
            if !step.by_person && last.as_ref().is_some_and(review::has_reached_ceiling) {
                bail!(ApiError::refused(format!(
                    "execution {id:?} has used up a budget that a person set, and only a person may start it again"
                )));
            }
            let ceiling = last.unwrap_or_default().ceiling;
            let run =
                record(history, &scope, Execution { ceiling, ..Execution::default() }, &step)?;
            execution::nesting(&run, &others).map_err(ApiError::refused)?;
            Ok(run)
        };
        self.client.refuse_in_dry_run()?;
        Ok(self.with_totals(self.with_history(|history| history.exclusively(declare))?, scan))
    }

    pub fn record(&self, id: &str, step: &Step) -> ApiResult<Execution> {
        self.client.refuse_in_dry_run()?;
        self.must_be_here(&[id, self.scope.as_deref().unwrap_or_default()])?;
        self.record_in(&self.load(id)?, step)
    }

    fn load(&self, id: &str) -> ApiResult<Execution> {
        self.with_history(|history| history.execution(self.find(history, id)?.run))
    }

    /// Records a step in the execution `known`. Transcripts are read before the history database is
    /// locked, so that other writers wait only briefly.
    fn record_in(&self, known: &Execution, step: &Step) -> ApiResult<Execution> {
        let named = if let Step::Start { agents, .. } = step { agents.clone() } else { Vec::new() };
        let (step, scan) = self.timestamped(step.clone(), known, &[known.agents(), named].concat());
        let change = |history: &History| {
            let listed = history.executions()?.into_iter().find(|listed| listed.run == known.run);
            let scope =
                listed.map(|listed| listed.scope).or(self.author.scope()).unwrap_or_default();
            record(history, &scope, history.execution(known.run)?, &step)
        };
        Ok(self.with_totals(self.with_history(|history| history.exclusively(change))?, scan))
    }

    /// Lists the latest run of each execution id, oldest first. A person also gets other hosts'.
    pub fn list(&self) -> ApiResult<Vec<Execution>> {
        let mut runs = self.stored()?;
        let scan = self.scan(&runs.iter().flat_map(Execution::agents).collect::<Vec<_>>());
        self.add_totals(&mut runs, scan);
        if self.author == Author::Person {
            let ask = |link: &Link| {
                let session = match self.scope.as_deref().map(|scope| link.host.unmark(scope)) {
                    // The named session is not on this host.
                    Some(None) => return Ok(Vec::new()),
                    session => session.flatten().map(str::to_owned),
                };
                link.query(Query::Executions { session })
            };
            for (_, remote_runs) in self.client.ask_each(ask) {
                runs.extend(remote_runs.unwrap_or_default());
            }
        }
        Ok(runs)
    }

    /// Builds the name by which a request refers to the execution `id` in this scope.
    pub fn name(&self, id: &str) -> ExecutionName {
        ExecutionName { id: id.to_owned(), session: self.scope.clone() }
    }

    fn must_be_here(&self, names: &[&str]) -> ApiResult<()> {
        if let Some((host, _)) = names.iter().find_map(|name| self.client.settings().host_of(name))
        {
            let why = format!("steps are recorded where the work runs; run this on {}", host.name);
            return Err(ApiError::refused(why));
        }
        Ok(())
    }

    /// Returns the execution with every attempt, traversal and note, by replaying all its steps.
    pub fn show(&self, id: &str) -> ApiResult<Execution> {
        let is_remote = |name: &str| self.client.is_remote(name);
        if is_remote(id) || self.scope.as_deref().is_some_and(is_remote) {
            return self.client.query(Query::Execution(self.name(id)));
        }
        let run = self.with_history(|history| {
            let stored = history.execution(self.find(history, id)?.run)?;
            let mut whole = Execution::default();
            for step in history.steps(stored.run)? {
                execution::apply(&mut whole, &Recorded { by_person: true, ..step })
                    .map_err(ApiError::failed)?;
            }
            let Execution { activations, traversals, evidence, .. } = whole;
            Ok(Execution { activations, traversals, evidence, ..stored })
        })?;
        let scan = self.scan(&run.agents());
        Ok(self.with_totals(run, scan))
    }

    fn stored(&self) -> ApiResult<Vec<Execution>> {
        if !history::path(self.client.state_file()).exists() {
            return Ok(Vec::new());
        }
        self.with_history(|history| {
            self.listed(history)?.iter().map(|listed| history.execution(listed.run)).collect()
        })
    }

    fn listed(&self, history: &History) -> anyhow::Result<Vec<ExecutionRow>> {
        let mut all = history.executions()?;
        all.retain(|listed| self.scope.as_ref().is_none_or(|scope| *scope == listed.scope));
        Ok(all)
    }

    /// Finds the execution `id` in this scope. An open one is preferred, and otherwise the latest.
    /// If several are open, the id is ambiguous unless one of them belongs to no session.
    fn find(&self, history: &History, id: &str) -> anyhow::Result<ExecutionRow> {
        let mut found = self.listed(history)?;
        found.retain(|listed| listed.id == id);
        let open: Vec<&ExecutionRow> = found.iter().filter(|listed| listed.is_open).collect();
        match open[..] {
            [only] => Ok(only.clone()),
            [] => Ok(found.pop().ok_or_else(|| {
                ErrorKind::NotFound.because(format!(
                    "there is no execution {id:?}; begin it with `execution declare` or `loop set`, or see `execution list`"
                ))
            })?),
            _ if let Some(&unowned) = open.iter().find(|listed| listed.scope.is_empty()) => {
                Ok(unowned.clone())
            }
            _ => bail!(ErrorKind::Ambiguous.because(format!(
                "{} sessions have an execution {id:?} open; name one of those in `execution list` with --session",
                open.len()
            ))),
        }
    }

    fn timestamped(&self, step: Step, run: &Execution, agents: &[Target]) -> (Recorded, Scan) {
        let mut scan = self.scan(agents);
        readings::catch_up(&mut scan.totals, &scan.sessions, run);
        let step = Recorded::new(Timestamp::now(), self.author == Author::Person, step);
        (readings::add_to(step, &mut scan.totals, &scan.sessions, agents), scan)
    }

    /// Scans the agents' sessions for current totals, which an engine's status may not have yet.
    fn scan(&self, agents: &[Target]) -> Scan {
        if agents.is_empty() {
            return Scan::default();
        }
        let session = agents.iter().map(|agent| agent.session_id.to_string()).collect();
        let mut only = Settings { session, ..self.client.settings().clone() };
        // A running engine goes on from these totals, so they must be at its prices.
        if let Some((status, _)) = Daemon::present(&self.client.live.current.status_file) {
            only.model_price = status.config.settings.model_price;
        }
        let mut observer = self.client.observer();
        // If an engine has noted whose these sessions are, the other agents' files are not read.
        let provider =
            |agent: &Target| Some(observer.recalled.open.get(&agent.session_id)?.provider);
        if let Some(providers) = agents.iter().map(provider).collect() {
            only.provider = providers;
        }
        let depth = Depth { projects: false, ..Depth::COSTED };
        let mut sessions = observer.scan(&only, depth);
        let is_old =
            |agent: &&Target| review::node(&sessions, &Target::from(&agent.session_id)).is_none();
        let old: Vec<&str> = agents.iter().filter(is_old).map(|agent| &*agent.session_id).collect();
        if !old.is_empty() {
            sessions = self.client.scan_with(self.client.transcripts_of(&old), &only, depth);
        }
        Scan { sessions, totals: observer.recalled.readings.clone(), state: observer.recalled }
    }

    fn add_totals(&self, runs: &mut [Execution], Scan { mut sessions, mut totals, .. }: Scan) {
        review::join(runs, &mut sessions, &mut totals, self.client.settings(), Timestamp::now());
    }

    fn with_totals(&self, mut run: Execution, scan: Scan) -> Execution {
        self.add_totals(std::slice::from_mut(&mut run), scan);
        run
    }

    fn with_history<T>(&self, mut work: impl FnMut(&History) -> anyhow::Result<T>) -> ApiResult<T> {
        History::with(self.client.state_file(), history::PATIENCE, |history| work(history))
            .map_err(|error| error.downcast().unwrap_or_else(ApiError::failed))
    }
}
