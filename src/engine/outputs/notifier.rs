//! Getting a notification in front of the user by the first route that works.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::model::observed::Notification;
use crate::model::status::{Problem, ProblemKind};
use crate::system::command::Failure;
use crate::system::desktop;
use crate::system::host::LocalHost;
use crate::system::jobs::{Jobs, locked};
use crate::terminals::{Reach, Terminal, Terminals};

pub const FIX: &str = "run cmux, install notify-send (libnotify), or set up a push";

pub struct Notifier {
    host: LocalHost,
    jobs: Jobs,
    /// Why the last notification reached nobody.
    failure: Arc<Mutex<Option<String>>>,
}

pub enum Route<'a> {
    Terminal(&'a dyn Terminal),
    Desktop(desktop::Notifier, std::path::PathBuf),
}

impl Notifier {
    pub fn new(host: &LocalHost) -> Self {
        Self { host: host.clone(), jobs: Jobs::new("notifying", 1, 200), failure: Arc::default() }
    }

    /// Shows a notification in the background. If `hooked`, a hook or push took the alert too, so a
    /// failure to show it is not reported.
    pub fn send(&self, note: Notification, terminals: Terminals, hooked: bool) {
        if self.host.is_isolated() {
            return;
        }
        let (host, failure) = (self.host.clone(), Arc::clone(&self.failure));
        let queued = self.jobs.run(move || {
            let outcome = notify(&host, &terminals, &note);
            if let Ok(route) = &outcome {
                tracing::debug!("notified through {route}: {}", note.title);
            }
            *locked(&failure) = if hooked { None } else { outcome.err() };
        });
        if !queued {
            *locked(&self.failure) =
                Some("too many are waiting for a notifier that does not answer".into());
        }
    }

    pub fn problem(&self) -> Option<Problem> {
        let message = format!("a notification reached nobody: {}", locked(&self.failure).as_ref()?);
        Some(Problem::new(ProblemKind::Notifications, message, FIX))
    }

    pub fn finish(&self, deadline: Instant) {
        self.jobs.finish(deadline);
    }
}

/// The installed routes, in the order in which they are tried.
pub fn routes<'a>(host: &LocalHost, terminals: &'a Terminals) -> Vec<Route<'a>> {
    let terminals = |reach: Reach| {
        let installed = terminals.iter().filter(move |terminal| {
            terminal.program().is_some() && terminal.info().notifies == Some(reach)
        });
        installed.map(|terminal| Route::Terminal(terminal.as_ref()))
    };
    let desktop = desktop::Notifier::ALL.into_iter().filter_map(|notifier| {
        Some(Route::Desktop(notifier, host.find_program(notifier.program())?))
    });
    terminals(Reach::Everywhere).chain(desktop).chain(terminals(Reach::InTerminal)).collect()
}

/// Returns the name of the route that showed the notification, or why each one failed.
pub fn notify(
    host: &LocalHost,
    terminals: &Terminals,
    note: &Notification,
) -> Result<String, String> {
    let mut routes = routes(host, terminals);
    // While cmux is in front, it shows a banner only for a notification about one of its surfaces.
    let is_elsewhere = |terminal: &dyn Terminal| {
        note.place.as_ref().is_none_or(|place| place.terminal != terminal.kind())
    };
    routes.sort_by_key(|route| match route {
        Route::Terminal(terminal) => !is_app(*terminal) || is_elsewhere(*terminal),
        Route::Desktop(..) => false,
    });
    let mut failures = Vec::new();
    for route in &routes {
        let name = route.name();
        if let Err(failure) = route.notify(host, note) {
            tracing::debug!("notifying through {name} failed, falling back: {failure}");
            failures.push(failure.to_string());
            continue;
        }
        if note.fleeting && matches!(route, Route::Terminal(terminal) if is_app(*terminal)) {
            let mut desktops = routes.iter().filter(|route| matches!(route, Route::Desktop(..)));
            desktops.any(|desktop| desktop.notify(host, note).is_ok());
        }
        return Ok(name);
    }
    Err(if failures.is_empty() { "no notifier is installed".into() } else { failures.join("; ") })
}

fn is_app(terminal: &dyn Terminal) -> bool {
    terminal.info().notifies == Some(Reach::Everywhere)
}

impl Route<'_> {
    pub fn name(&self) -> String {
        match self {
            Self::Terminal(terminal) => terminal.kind().to_string(),
            Self::Desktop(notifier, _) => notifier.program().into(),
        }
    }

    fn notify(&self, host: &LocalHost, note: &Notification) -> Result<(), Failure> {
        match self {
            Self::Terminal(terminal) => terminal.notify(note),
            Self::Desktop(notifier, program) => notifier.notify(host, program, note),
        }
    }
}
