//! Checks the terminals and notifiers that this process and the daemon can each reach. The two can
//! differ, because cmux accepts only processes that it started.

use std::collections::BTreeSet;

use super::findings::{Area, Findings, Section};
use crate::api::Client;
use crate::api::setup::{Diagnosis, InstalledTerminal, NOTIFIER_FIX, terminal_names};
use crate::model::reply::{AlertTestReport, Check};
use crate::model::status::{Problem, ProblemKind, Status};
use crate::model::text;

fn area_of(kind: ProblemKind) -> Area {
    match kind {
        _ if kind.terminal().is_some() => Area::Terminals,
        ProblemKind::Notifications => Area::Notifications,
        ProblemKind::Transcript | ProblemKind::Registry | ProblemKind::Store => Area::Sessions,
        ProblemKind::Agent => Area::Agents,
        _ => Area::Daemon,
    }
}

pub fn check_problems(here: &BTreeSet<Problem>, daemon: Option<&Status>, findings: &mut Findings) {
    let reported = daemon.map(|status| status.problems.as_slice()).unwrap_or_default();
    // Problems with hosts are left out, because `hosts::check` reports them.
    let of_hosts: Vec<_> =
        daemon.iter().flat_map(|status| &status.hosts).flat_map(|host| &host.problem).collect();
    for problem in reported.iter().filter(|problem| !of_hosts.contains(&&problem.message)) {
        let section = findings.section(area_of(problem.kind));
        let message = format!("the daemon reports: {}", problem.message);
        // Without file events the daemon still works, and only notices changes a little later.
        if problem.kind == ProblemKind::FileEvents {
            section.note(message, &problem.fix);
        } else {
            section.fault(message, &problem.fix);
        }
    }
    for Problem { kind, message, fix } in here.iter().filter(|seen| !reported.contains(seen)) {
        let section = findings.section(area_of(*kind));
        if daemon.is_some() && area_of(*kind) == Area::Terminals {
            section.note(format!("from this shell: {message}"), fix);
        } else {
            section.fault(message, fix);
        }
    }
}

pub fn check_terminals(diagnosis: &Diagnosis, daemon: Option<&Status>, section: &mut Section) {
    if diagnosis.terminals.is_empty() {
        section.note(
            "no terminal that can be controlled is installed, so there is no focus, pill or typing",
            format!("install {} and run your agents in it; set cmux-path if cmux is in an unusual place", terminal_names()),
        );
    }
    for &InstalledTerminal { kind, ref program, panes, ref shortfall } in &diagnosis.terminals {
        if let Some((why, fix)) = shortfall {
            section.note(why, *fix);
            continue;
        }
        let is_about_it = |problem: &Problem| problem.kind.terminal() == Some(kind);
        if diagnosis.problems.iter().any(is_about_it) {
            continue;
        }
        let name = format!("{kind} ({})", program.display());
        if panes == 0 {
            section.ok(format!("{name} is installed, with nothing open"));
            continue;
        }
        let panes = text::counted(panes, "pane");
        section.ok(format!("{name} answers this shell, with {panes}"));
        match daemon {
            Some(status) if status.problems.iter().any(is_about_it) => {}
            Some(_) => section.ok(format!("the daemon reports no trouble with {kind}")),
            None => section.note(
                format!("whether {kind} also answers a daemon is unknown until one is running"),
                "start the service, then run doctor again",
            ),
        }
    }
}

pub fn check_notifications(routes: &[String], has_hooks: bool, section: &mut Section) {
    if routes.is_empty() && has_hooks {
        section.note(
            "no notifier is installed, so only your hooks and pushes tell you of alerts",
            "to see them on this desktop too, run cmux or install notify-send (libnotify)",
        );
    } else if routes.is_empty() {
        section.fault("no notifier is installed", NOTIFIER_FIX);
    } else if routes == ["tmux"] {
        section.note("only tmux can show them, and only while a client is attached", NOTIFIER_FIX);
    } else {
        let routes = routes.join(", then ");
        section.ok(format!("they go by {routes}, which --test-notification tries"));
    }
}

pub fn send_test(client: &Client, section: &mut Section) {
    if client.settings().dry_run {
        return section.note("no test was sent, since dry-run is on", "add --no-dry-run");
    }
    match client.test_alerts() {
        Ok(AlertTestReport { tester, checks }) => {
            for Check { passed, finding } in checks {
                if passed {
                    section.ok(format!("{finding} from {tester}"));
                } else {
                    section.fault(
                        format!("{finding} (from {tester})"),
                        format!("check the push or hook that it names, or {NOTIFIER_FIX}"),
                    );
                }
            }
        }
        Err(error) => section.fault(format!("no test was sent: {error}"), "check the daemon"),
    }
}
