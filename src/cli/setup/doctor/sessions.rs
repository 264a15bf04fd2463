//! The agents' folders, the sessions found in them, and how each could be messaged.

use std::collections::BTreeSet;

use super::findings::{Area, Findings};
use crate::agents::{self, Agent};
use crate::model::observed::{Observed, Place};
use crate::model::request::Route;
use crate::model::settings::Settings;
use crate::model::text;
use crate::rules::delivery::gate;
use crate::system::files;
use crate::system::host::Host;

const FOREGROUND: &str =
    "run the agent in the foreground of a cmux surface or tmux pane, with delivery set to auto";

/// A store can remember hundreds of old sessions, which would bury the faults.
const MAX_SKIPPED: usize = 10;

pub fn check_agents(host: &Host, settings: &Settings, findings: &mut Findings) {
    for agent in agents::ALL {
        let provider = agent.provider();
        if settings.watches_provider(provider) {
            check_roots(*agent, host, settings, findings);
        } else {
            findings.ok(Area::Agents, format!("{provider} is left out by the provider setting"));
        }
    }
}

fn check_roots(agent: &dyn Agent, host: &Host, settings: &Settings, findings: &mut Findings) {
    let (provider, roots) = (agent.provider(), agents::roots(agent, host, settings));
    let chosen = !agent.chosen_roots(settings).is_empty();
    let mut absent = Vec::new();
    for root in &roots {
        let shown = root.display();
        match std::fs::read_dir(root) {
            Err(error) if files::is_absent(&error) && !chosen => absent.push(shown.to_string()),
            Err(error) => findings.fault(
                Area::Agents,
                format!("{provider}'s folder {shown} cannot be read: {error}"),
                format!("check its permissions, or name the right folder in {provider}-dir"),
            ),
            Ok(_) => {
                findings.ok(Area::Agents, format!("{provider} keeps its files in {shown}"));
                let Some(integration) = agent.integration() else { continue };
                let benefit = integration.benefit();
                if integration.is_installed(root) {
                    findings
                        .ok(Area::Agents, format!("its integration is installed, and {benefit}"));
                } else {
                    findings.note(
                        Area::Agents,
                        format!("its optional integration, which {benefit}, is not installed"),
                        format!("agent-watchdog integrate {provider}"),
                    );
                }
            }
        }
    }
    if absent.len() == roots.len() {
        findings.note(
            Area::Agents,
            format!("{provider} has no folder at {}", absent.join(" or ")),
            format!("if you use it, name its folder in {provider}-dir"),
        );
    }
}

pub fn check_sessions(
    sessions: &[Observed],
    skipped: &BTreeSet<String>,
    settings: &Settings,
    findings: &mut Findings,
) {
    let (ended, open): (Vec<_>, Vec<_>) =
        sessions.iter().partition(|observed| observed.session.is_ended());
    let count = format!("{}, and {} ended", text::counted(open.len(), "open session"), ended.len());
    if open.is_empty() && !(settings.session.is_empty() && settings.cwd.is_empty()) {
        findings.note(Area::Sessions, count, "the session and cwd settings may be hiding some");
    } else {
        findings.ok(Area::Sessions, count);
    }
    for observed in &open {
        check_route(observed, settings, findings);
    }
    if !open.is_empty() && !settings.message_agents {
        findings.note(
            Area::Sessions,
            "messaging is off, so no route is used",
            "agent-watchdog config set message-agents true",
        );
    }
    let listed = if settings.verbose { skipped.len() } else { MAX_SKIPPED };
    for reason in skipped.iter().take(listed) {
        findings.ok(Area::Sessions, format!("skipped {reason}"));
    }
    if skipped.len() > listed {
        let rest = skipped.len() - listed;
        findings.ok(Area::Sessions, format!("skipped {rest} more, which --verbose lists"));
    }
}

fn check_route(observed: &Observed, settings: &Settings, findings: &mut Findings) {
    let Observed { session, facts } = observed;
    let name = format!("{} {} in {}", session.provider, session.short_id, session.project());
    match gate::may_queue(observed, settings.delivery) {
        Ok(Route::Terminal) => {
            let place = facts.place.as_ref().map_or("its terminal".into(), Place::label);
            findings.ok(Area::Sessions, format!("{name} can be typed to in {place}"));
        }
        Ok(Route::Channel) => {
            let channel = agents::of(session.provider).channel_name();
            findings.ok(Area::Sessions, format!("{name} can be messaged through {channel}"));
        }
        Err(why) => {
            // A doubt that can be mended ends in its own fix.
            let (why, fix) = match (&facts.identity_doubt, why.split_once("; ")) {
                (Some(_), Some(cause_and_fix)) => cause_and_fix,
                (Some(_), None) => (&*why, "if that lasts, restart the agent on this session"),
                (None, _) => (&*why, FOREGROUND),
            };
            findings.note(
                Area::Sessions,
                format!("{name} is watched, but cannot be messaged: {why}"),
                fix,
            );
        }
    }
}
