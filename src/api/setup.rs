//! What `doctor`, `install` and `integrate` need to know of the agents and the terminals.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use strum::VariantArray;

use super::Client;
use crate::agents;
pub use crate::agents::{Part, prices_as_of};
use crate::engine::observe::Depth;
pub use crate::engine::outputs::notifier::FIX as NOTIFIER_FIX;
use crate::engine::outputs::{listeners, notifier};
use crate::model::action::Action;
use crate::model::error::ApiResult;
use crate::model::observed::{Observed, Place};
use crate::model::payload::{Payload, Route};
use crate::model::reply::{AlertTestReport, Reply};
use crate::model::request::Request;
use crate::model::session::{Provider, Session, TerminalKind};
use crate::model::settings::{DashboardUrl, Push, Settings};
use crate::model::status::Problem;
use crate::rules::delivery::gate;
use crate::system::command::{Command, Failure};
use crate::system::curl::Curl;
use crate::system::edits::Edits;
use crate::system::host::LocalHost;
use crate::system::lock::Lock;
use crate::system::process::ProcessList;
pub use crate::terminals::names as terminal_names;
use crate::terminals::{self, Terminal, TerminalInfo, Terminals};

/// How often `integrate` starts over when an agent saves its own settings in the meantime.
const ATTEMPTS: usize = 5;

/// What `doctor` reports on: the agents, sessions, terminals and notifiers that this process sees.
pub struct Diagnosis {
    pub agents: Vec<AgentFolders>,
    pub sessions: Vec<(Session, Reachability)>,
    /// The files that were skipped, each with the reason.
    pub skipped: BTreeSet<String>,
    pub problems: BTreeSet<Problem>,
    pub terminals: Vec<InstalledTerminal>,
    /// The notifiers' names, in the order in which they are tried.
    pub notifiers: Vec<String>,
}

pub struct InstalledTerminal {
    pub kind: TerminalKind,
    pub program: PathBuf,
    pub panes: usize,
    /// Why this release of it cannot be used, and the fix.
    pub shortfall: Option<(String, &'static str)>,
}

pub struct AgentFolders {
    pub provider: Provider,
    /// The agent is on `PATH`, or has a folder.
    pub is_present: bool,
    /// Whether the folders come from the settings.
    pub chosen: bool,
    /// The agent's folders, each with whether its `Part::Figures` integration is installed there.
    pub roots: Vec<(PathBuf, bool)>,
    /// Folders that a running agent uses but the settings leave out.
    pub unwatched: Vec<PathBuf>,
    /// The parts that the agent can have, and that one of its folders lacks.
    pub missing: Vec<Part>,
    /// Installed parts that differ from this release's, each with its folder.
    pub outdated: Vec<(Part, PathBuf)>,
    /// Installed parts that call this program by a path that no longer exists.
    pub dead_paths: Vec<DeadPath>,
    /// What the user gains from the agent's `Part::Figures` integration, if it has one.
    pub benefit: Option<&'static str>,
    /// The agent reports its quota only to that integration.
    pub quota_needs_integration: bool,
}

pub struct DeadPath {
    pub part: Part,
    pub root: PathBuf,
    pub program: String,
}

/// How a session could be sent a message once it is idle. The text names the pane or the channel,
/// or says why there is no way.
pub enum Reachability {
    Typing(String),
    Channel(String),
    /// Nothing can be sent, because it is not certain which process runs the session.
    Doubted(String),
    None(String),
}

impl Client {
    pub fn diagnose(&self) -> Diagnosis {
        let (host, settings, mut observer) = (self.host(), self.settings(), self.observer());
        let sessions = observer.scan(settings, Depth::WHOLE);
        let folders = |agent: &&'static dyn agents::Agent| {
            let figures = agent.integration(Part::Figures);
            let installed = |root: &Path| figures.is_some_and(|it| it.is_installed(root, host));
            let roots = observer.roots.of(*agent, host, settings);
            let (mut missing, mut outdated, mut dead_paths) = (Vec::new(), Vec::new(), Vec::new());
            let has_folder = roots.iter().any(|root| root.is_dir());
            for &part in Part::VARIANTS {
                let Some(integration) = agent.integration(part) else { continue };
                if !has_folder
                    || roots
                        .iter()
                        .any(|root| root.is_dir() && !integration.is_installed(root, host))
                {
                    missing.push(part);
                }
                for root in &roots {
                    if integration.is_outdated(root, host) {
                        outdated.push((part, root.clone()));
                    }
                    if let Some(program) = integration.installed_program(root, host)
                        && agents::is_program_missing(&program, host)
                    {
                        dead_paths.push(DeadPath { part, root: root.clone(), program });
                    }
                }
            }
            AgentFolders {
                provider: agent.provider(),
                is_present: has_folder || host.find_program(agent.program()).is_some(),
                missing,
                outdated,
                dead_paths,
                chosen: !settings.folders_of(agent.provider()).is_empty(),
                quota_needs_integration: agent.info().quota_needs_integration,
                roots: roots.iter().map(|root| (root.clone(), installed(root))).collect(),
                unwatched: observer.roots.unwatched(*agent, host, settings),
                benefit: figures.map(agents::Integration::benefit),
            }
        };
        let panes = |kind| observer.panes.iter().filter(|pane| pane.place.terminal == kind).count();
        let with_reach = |seen: &Observed| (seen.session.clone(), reach(seen, settings));
        let installed = |terminal: &Arc<dyn Terminal>| {
            let (kind, program) = (terminal.kind(), terminal.program()?.clone());
            Some(InstalledTerminal {
                kind,
                program,
                panes: panes(kind),
                shortfall: terminal.shortfall(),
            })
        };
        let notifiers = notifier::routes(host, &observer.terminals);
        Diagnosis {
            agents: agents::ALL.iter().map(folders).collect(),
            sessions: sessions.iter().map(with_reach).collect(),
            terminals: observer.terminals.iter().filter_map(installed).collect(),
            notifiers: notifiers.iter().map(notifier::Route::name).collect(),
            skipped: observer.report.skipped,
            problems: observer.report.problems,
        }
    }

    /// Asks each agent and each installed terminal for its version, and returns the output by name.
    /// An agent that is not on `PATH` has `None`.
    pub fn ask_versions(&self) -> Vec<(String, Option<Result<String, Failure>>)> {
        let ask = |program: &Path, word| Command::new(program).arg(word).run();
        let mut answers = Vec::new();
        for agent in agents::ALL {
            let program = self.host().find_program(agent.program());
            let answer = program.map(|program| ask(&program, "--version"));
            answers.push((agent.provider().to_string(), answer));
        }
        for (info, program) in terminal_programs(self.host(), self.settings()) {
            answers.push((info.kind.to_string(), Some(ask(&program, info.version_argument))));
        }
        answers
    }

    pub fn test_alerts(&self) -> ApiResult<AlertTestReport> {
        self.dispatch(Request::Perform(Action::TestAlerts))?.try_into()
    }

    /// Sends the test alerts, from the engine if one runs, since real alerts use its environment.
    pub(super) fn test_alerts_anywhere(&self) -> ApiResult<Reply> {
        if let Some(reply) = self.ask_engine(Request::Perform(Action::TestAlerts))? {
            return Ok(reply);
        }
        let checks = listeners::test(self.host(), self.settings());
        Ok(AlertTestReport { tester: "this shell".into(), checks }.into())
    }

    /// Supervises a Pi session's workers until this process's standard input ends.
    pub fn supervise_pi_workers(&self) -> Result<()> {
        agents::supervise_pi_workers(self.settings(), self.host())
    }

    /// Installs or removes these parts in every existing folder of the agent, or in its first if
    /// none exists. Returns what was done in each. After an error, changes are rolled back.
    pub fn integrate(
        &self,
        provider: Provider,
        parts: &[Part],
        remove: bool,
    ) -> Result<Vec<String>> {
        let agent = agents::of(provider).context("a shell needs no integration")?;
        let mut known = agents::Roots::default();
        known.refresh(Some(&ProcessList::default()), self.host(), None);
        let mut roots = known.of(agent, self.host(), self.settings());
        if roots.iter().any(|root| root.is_dir()) {
            roots.retain(|root| root.is_dir());
        } else {
            roots.truncate(1);
        }
        let guarded = self.host().state_dir().join("integrate");
        let _lock = Lock::wait_for(&guarded)
            .with_context(|| format!("{}.lock cannot be locked", guarded.display()))?;
        for _ in 0..ATTEMPTS {
            let (mut edits, mut done) = (Edits::default(), Vec::new());
            for integration in parts.iter().filter_map(|part| agent.integration(*part)) {
                for root in &roots {
                    done.push(if remove {
                        integration.remove(root, self.host(), &mut edits)?
                    } else {
                        integration.install(root, self.host(), &mut edits)?
                    });
                }
            }
            if edits.is_current() {
                edits.commit()?;
                return Ok(done);
            }
        }
        bail!(
            "another program keeps writing {provider}'s settings, so nothing was changed; try again"
        )
    }
}

fn reach(observed: &Observed, settings: &Settings) -> Reachability {
    let facts = &observed.facts;
    match gate::may_queue(observed, &Payload::say(String::new()), settings.delivery) {
        Ok(Route::Terminal) => {
            Reachability::Typing(facts.place.as_ref().map_or("its terminal".into(), Place::label))
        }
        Ok(Route::Channel) => Reachability::Channel(agents::channel_name(observed)),
        Err(why) if facts.identity_doubt.is_some() => Reachability::Doubted(why),
        Err(why) => Reachability::None(why),
    }
}

pub fn has_integration(provider: Provider, part: Part) -> bool {
    agents::of(provider).is_some_and(|agent| agent.integration(part).is_some())
}

/// Handles the input that an installed integration pipes to us, and returns the reply for it.
pub fn receive(provider: Provider, part: Part, root: &Path, input: &[u8]) -> Option<String> {
    agents::of(provider)?.integration(part)?.receive(root, input)
}

/// The names of the environment variables that move the agents' or the terminals' files.
pub fn path_variables() -> Vec<&'static str> {
    let mut names = Vec::new();
    for info in agents::ALL.iter().map(|agent| agent.info()) {
        names.push(info.root_variable);
        names.extend(info.path_variables);
    }
    names.extend(terminals::ALL.iter().flat_map(|info| info.path_variables));
    names
}

/// The installed terminals, each with the path of its program.
pub fn terminal_programs(
    host: &LocalHost,
    settings: &Settings,
) -> Vec<(&'static TerminalInfo, PathBuf)> {
    let terminals = Terminals::new(host, settings);
    terminals.iter().filter_map(|it| Some((it.info(), it.program()?.clone()))).collect()
}

/// Whether an ntfy server answers at the host that this push goes to.
pub fn is_ntfy_server(host: &LocalHost, push: &Push) -> bool {
    Curl::find(host)
        .is_some_and(|curl| curl.affirms(&format!("{}/v1/health", push.origin()), "healthy"))
}

pub fn is_dashboard_at(host: &LocalHost, url: &DashboardUrl) -> bool {
    Curl::find(host).is_some_and(|curl| curl.affirms(&format!("{}/health", url.origin()), "ok"))
}
