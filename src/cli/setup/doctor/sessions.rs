//! The agents' folders, the sessions found in them, and how each could be messaged.

use std::collections::BTreeSet;
use std::path::Path;

use super::findings::Section;
use crate::api::setup::{AgentFolders, DeadPath, Diagnosis, Part, Reachability, prices_as_of};
use crate::model::session::Session;
use crate::model::settings::Settings;
use crate::model::text;
use crate::system::files;

const FOREGROUND: &str = "run the agent in the foreground of a pane in a terminal that is listed below, with delivery set to auto";

/// The most skipped sessions listed without `--verbose`. Hundreds of them would bury the faults.
const MAX_SKIPPED: usize = 10;

pub fn check_agents(agents: &[AgentFolders], settings: &Settings, section: &mut Section) {
    for agent in agents {
        let provider = agent.provider;
        if settings.watches_provider(provider) {
            check_roots(agent, section);
            check_quota(agent, settings, section);
            check_answers(agent, settings, section);
        } else {
            section.ok(format!("{provider} is left out by the provider setting"));
        }
    }
}

/// Claude Code tells only its status line how much quota is left, so `quota-limit` needs the tap.
fn check_quota(agent: &AgentFolders, settings: &Settings, section: &mut Section) {
    let lacks_tap = agent.roots.iter().any(|(root, integrated)| root.is_dir() && !integrated);
    if agent.quota_needs_integration && settings.quota_limit.is_some() && lacks_tap {
        let provider = agent.provider;
        section.fault(
            format!(
                "quota-limit cannot be kept for {provider}, which reports its quota only to the tap"
            ),
            format!("agent-watchdog integrate {provider}"),
        );
    }
}

/// A missing hook is a fault only where a phone is set up, since messaging has other uses than answers.
fn check_answers(agent: &AgentFolders, settings: &Settings, section: &mut Section) {
    if !(settings.message_agents && agent.is_present && agent.missing.contains(&Part::Answers)) {
        return;
    }
    let message = format!(
        "{} has no answers hook, so its prompts can be answered only in its terminal",
        agent.provider
    );
    let fix = format!("agent-watchdog integrate {} --with answers", agent.provider);
    if settings.dashboard_url.is_some() {
        section.fault(message, fix);
    } else {
        section.note(message, fix);
    }
}

fn check_roots(agent: &AgentFolders, section: &mut Section) {
    let AgentFolders { provider, outdated, dead_paths, chosen, roots, unwatched, benefit, .. } =
        agent;
    for root in unwatched.iter().map(|root| root.display()) {
        section.note(
            format!("a running {provider} keeps its files in {root}, which is not watched"),
            format!("add it to {provider}-dir, or unset that setting"),
        );
    }
    let integrate = |part: Part| match part {
        Part::Figures => format!("agent-watchdog integrate {provider}"),
        _ => format!("agent-watchdog integrate {provider} --with {part}"),
    };
    let is_dead = |part: Part, root: &Path| {
        dead_paths.iter().any(|dead| dead.part == part && dead.root == root)
    };
    for DeadPath { part, root, program } in dead_paths {
        section.fault(
            format!("an integration in {} runs {program}, which is not there", root.display()),
            integrate(*part),
        );
    }
    for (part, root) in outdated.iter().filter(|(part, root)| !is_dead(*part, root)) {
        section.note(
            format!(
                "an extension or plugin in {} is from another release or program path",
                root.display()
            ),
            format!("{}, then /reload in Pi or start OpenCode again", integrate(*part)),
        );
    }
    let mut absent = Vec::new();
    for (root, integrated) in roots {
        let shown = root.display();
        match std::fs::read_dir(root) {
            Err(error) if files::is_absent(&error) && !chosen => absent.push(shown.to_string()),
            Err(error) => section.fault(
                format!("{provider}'s folder {shown} cannot be read: {error}"),
                format!("check its permissions, or name the right folder in {provider}-dir"),
            ),
            Ok(_) => {
                section.ok(format!("{provider} keeps its files in {shown}"));
                let Some(benefit) = benefit else { continue };
                if is_dead(Part::Figures, root) {
                    continue;
                }
                if *integrated {
                    section.ok(format!("its integration is installed, and {benefit}"));
                } else {
                    section.note(
                        format!("its optional integration, which {benefit}, is not installed"),
                        integrate(Part::Figures),
                    );
                }
            }
        }
    }
    if absent.len() == roots.len() {
        section.note(
            format!("{provider} has no folder at {}", absent.join(" or ")),
            format!("if you use it, name its folder in {provider}-dir"),
        );
    }
}

pub fn check_sessions(
    Diagnosis { sessions, skipped, .. }: &Diagnosis,
    settings: &Settings,
    section: &mut Section,
) {
    let (ended, open): (Vec<_>, Vec<_>) =
        sessions.iter().partition(|(session, _)| session.is_ended());
    let count = format!("{}, and {} ended", text::counted(open.len(), "open session"), ended.len());
    if open.is_empty() && !(settings.session.is_empty() && settings.cwd.is_empty()) {
        section.note(count, "the session and cwd settings may be hiding some");
    } else {
        section.ok(count);
    }
    for (session, reach) in &open {
        check_route(session, reach, section);
    }
    if !open.is_empty() && !settings.message_agents {
        section.note(
            "messaging is off, so no route is used",
            "agent-watchdog config set message-agents true",
        );
    }
    check_prices(sessions, section);
    let listed = if settings.verbose { skipped.len() } else { MAX_SKIPPED };
    for reason in skipped.iter().take(listed) {
        section.ok(format!("skipped {reason}"));
    }
    if skipped.len() > listed {
        let rest = skipped.len() - listed;
        section.ok(format!("skipped {rest} more, which --verbose lists"));
    }
}

fn check_prices(sessions: &[(Session, Reachability)], section: &mut Section) {
    section.ok(format!("prices are from the built-in table of {}", prices_as_of()));
    let usages = sessions.iter().filter_map(|(session, _)| session.usage.as_ref());
    for model in usages.flat_map(|usage| &usage.unpriced_models).collect::<BTreeSet<_>>() {
        section.note(
            format!("{model} has no price, so costs leave it out"),
            format!(
                "add {model}=INPUT/OUTPUT/CACHE_READ to model-price, in dollars a million tokens"
            ),
        );
    }
}

fn check_route(session: &Session, reach: &Reachability, section: &mut Section) {
    let name = format!("{} {} in {}", session.provider, session.short_id, session.project());
    let (why, fix) = match reach {
        Reachability::Typing(place) => {
            return section.ok(format!("{name} can be typed to in {place}"));
        }
        Reachability::Channel(channel) => {
            return section.ok(format!("{name} can be messaged through {channel}"));
        }
        // The reason for doubting the session's process may end with a fix, after a semicolon.
        Reachability::Doubted(why) => why
            .split_once("; ")
            .unwrap_or((why, "if that lasts, restart the agent on this session")),
        Reachability::None(why) => (why.as_str(), FOREGROUND),
    };
    section.note(format!("{name} is watched, but cannot be messaged: {why}"), fix);
}
