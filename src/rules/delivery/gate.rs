//! The gate decides whether anything may be sent to an agent now, and by which route. When in
//! doubt, it refuses.

use unicode_width::UnicodeWidthStr;

pub use super::typed::{Inspection, Keyboard};
use super::typed::{MAX_TYPED, holds_exactly};
use crate::model::message;
use crate::model::node::Node;
use crate::model::observed::{Channel, Observed, TurnState};
use crate::model::payload::{Payload, Route};
use crate::model::reply::Check;
use crate::model::request::{DRY_RUN, MESSAGING_OFF};
use crate::model::screen::InputBox;
use crate::model::session::{Lifecycle, Session};
use crate::model::settings::{Delivery, Settings};

const MAX_TYPED_LINES: usize = 5;
const NOT_RUNNING: &str = "it is not running";
const NO_SUBAGENT: &str = "no such subagent is running";
pub const SESSION_ONLY: &str = "this subagent takes no messages; select its session";

#[derive(Debug)]
pub struct GateResult {
    pub checks: Vec<Check>,
    pub route: Result<Route, String>,
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn require(&mut self, finding: &str, fault: Option<impl Into<String>>) {
        self.0.push(Check {
            passed: fault.is_none(),
            finding: fault.map_or_else(|| finding.to_owned(), Into::into),
        });
    }

    /// Adds a check that is listed only if it fails.
    fn forbid(&mut self, failed: bool, fault: impl Into<String>) {
        self.0.extend(failed.then(|| Check { passed: false, finding: fault.into() }));
    }

    fn fault(&self) -> Option<String> {
        self.0.iter().find(|check| !check.passed).map(|check| check.finding.clone())
    }
}

/// Runs the gate's checks and chooses a route. Without `inspection`, the screen is not checked, so
/// a pass means only that the pane is worth inspecting.
pub fn check(
    target: &Observed,
    payload: &Payload,
    delivery: Delivery,
    inspection: Option<&Inspection>,
) -> GateResult {
    if *payload == Payload::Resume {
        // During a turn, Claude Code would queue the new-session command and run it afterwards,
        // although someone has prompted the session meanwhile.
        if !target.session.is_between_turns() {
            return GateResult {
                checks: Vec::new(),
                route: Err("it is in the middle of a turn".into()),
            };
        }
    }
    let payload = &as_sent(target, payload);
    match node_for(target, payload) {
        Ok(node) => check_node(target, node, payload, delivery, inspection),
        Err(why) => GateResult { checks: Vec::new(), route: Err(why) },
    }
}

/// Returns the payload as the agent gets it. A resume becomes a command, if the agent has one.
pub fn as_sent(target: &Observed, payload: &Payload) -> Payload {
    match (payload, target.facts.abilities.new_session_command) {
        (Payload::Resume, Some(command)) => Payload::Verbatim(command.to_owned()),
        _ => payload.clone(),
    }
}

/// Repeats the checks that all routes share. Facts about the terminal may be out of date by now, so
/// these checks use none.
pub fn recheck(target: &Observed, payload: &Payload) -> Result<(), String> {
    common_checks(target, node_for(target, payload)?, payload, None).fault().map_or(Ok(()), Err)
}

fn node_for<'a>(target: &'a Observed, payload: &Payload) -> Result<Node<'a>, String> {
    Node::find(&target.session, payload.subagent()).ok_or_else(|| NO_SUBAGENT.into())
}

/// The checks for a worker. Its supervisor reaches it by id, so the terminal is not checked.
fn worker_checks(
    Observed { session, facts }: &Observed,
    node: Node<'_>,
    payload: &Payload,
) -> Checks {
    let mut checks = Checks::default();
    checks.forbid(session.is_ended(), "the session has ended");
    checks.require("its supervisor is running, so no key is pressed", facts.supervisor.fault());
    let at_work = node.subagent.is_some_and(|worker| worker.state.is_at_work());
    checks.forbid(payload.text().is_none() && !at_work, NOT_RUNNING);
    checks
}

fn common_checks(
    target: &Observed,
    node: Node<'_>,
    payload: &Payload,
    inspection: Option<&Inspection>,
) -> Checks {
    if node.is_worker() {
        return worker_checks(target, node, payload);
    }
    let by_server =
        target.facts.abilities.runs_in_server && matches!(payload, Payload::Interrupt { .. });
    let mut checks = Checks::default();
    // An agent's server is sent an interrupt by thread id, so the process need not be checked.
    if !by_server {
        check_process(target, inspection, &mut checks);
    }
    // An open dialog does not block a subagent's interrupt. The interrupt cannot answer the dialog,
    // and may be the right response to what the subagent asks.
    if node.subagent.is_none() {
        // A server knows what its thread waits for, so a menu on the screen only blocks typing.
        let screen = if target.facts.abilities.runs_in_server { None } else { inspection };
        check_no_dialog(&target.session, screen, &mut checks);
    }
    check_payload(target, node, payload, &mut checks);
    checks
}

pub fn check_node(
    target: &Observed,
    node: Node<'_>,
    payload: &Payload,
    delivery: Delivery,
    inspection: Option<&Inspection>,
) -> GateResult {
    let mut checks = common_checks(target, node, payload, inspection);
    if let Some(fault) = checks.fault() {
        return GateResult { checks: checks.0, route: Err(fault) };
    }
    if node.is_worker() {
        return GateResult { checks: checks.0, route: Ok(Route::Channel) };
    }
    let keyboard = match inspection {
        Some(seen) if delivery == Delivery::Auto => seen.keyboard,
        _ => Keyboard::Free,
    };
    let Observed { session, facts } = target;
    let dialog_may_open = session.lifecycle == Lifecycle::Running && !facts.never_prompts;
    let spare_keys = payload.text().is_some() && (dialog_may_open || keyboard != Keyboard::Free);
    let routes: &[Route] = match delivery {
        Delivery::Terminal => &[Route::Terminal],
        Delivery::Channel => &[Route::Channel],
        Delivery::Auto if payload.is_command() => &[Route::Terminal],
        Delivery::Auto if facts.abilities.channel_first || spare_keys => {
            &[Route::Channel, Route::Terminal]
        }
        Delivery::Auto => &[Route::Terminal, Route::Channel],
    };
    let mut faults = Vec::new();
    for &route in routes {
        let (route_checks, failure) = match route {
            Route::Terminal => {
                let mut typing = typing_checks(target, payload, inspection);
                typing.forbid(keyboard == Keyboard::Taken, "someone is typing in its terminal");
                (typing, "it cannot be typed to")
            }
            Route::Channel => (channel_checks(target, payload), "its channel cannot be used"),
        };
        let Some(fault) = route_checks.fault() else {
            checks.0.extend(route_checks.0);
            return GateResult { checks: checks.0, route: Ok(route) };
        };
        let fault = format!("{failure}: {fault}");
        checks.forbid(true, &fault);
        faults.push(fault);
    }
    GateResult { checks: checks.0, route: Err(faults.join("; ")) }
}

/// Whether Enter may follow the text that was just typed.
pub fn may_submit(target: &Observed, text: &str, inspection: &Inspection) -> Result<(), String> {
    let mut checks = Checks::default();
    check_process(target, Some(inspection), &mut checks);
    check_no_dialog(&target.session, Some(inspection), &mut checks);
    check_keys_arrive(target, &mut checks);
    let fault = match &inspection.input {
        Ok(input) if holds_exactly(input, text) => None,
        Ok(InputBox::Holds(_) | InputBox::Empty { .. }) => {
            Some("the input box does not hold exactly our text".into())
        }
        other => box_fault(other),
    };
    checks.fault().or(fault).map_or(Ok(()), Err)
}

fn check_process(
    Observed { session, facts }: &Observed,
    inspection: Option<&Inspection>,
    checks: &mut Checks,
) {
    let process_fault = match facts.process {
        _ if session.is_ended() => Some("the session has ended"),
        None => Some("no live process is known to hold this session"),
        Some(_) if inspection.is_some_and(|seen| !seen.same_program) => {
            Some("its process is no longer the agent that it was")
        }
        Some(process) if process.suspended => {
            Some("its process is suspended; bring it back with `fg`")
        }
        Some(_) => None,
    };
    checks.require("the same live process, not suspended", process_fault);
    checks.require(
        "the process has this session open, and no other process has",
        facts.identity_doubt.as_ref(),
    );
    checks.forbid(facts.unreadable, "its transcript cannot be read; see `agent-watchdog doctor`");
}

fn check_no_dialog(session: &Session, inspection: Option<&Inspection>, checks: &mut Checks) {
    let state_fault = match session.lifecycle {
        Lifecycle::NeedsInput => Some(format!(
            "it needs input ({}); answer that first",
            session.lifecycle_detail.as_deref().unwrap_or("a dialog")
        )),
        Lifecycle::Unknown => Some("its state is unknown".into()),
        // Escape would cancel the wait, and a message would be refused and stay in the conversation.
        _ if session.waits_for_reset() => Some(format!(
            "it is {} and continues by itself; a message can wait for that with --after-turn",
            session.lifecycle_detail.as_deref().unwrap_or("at its usage limit")
        )),
        _ if inspection.is_some_and(|seen| seen.input == Ok(InputBox::Dialog)) => {
            Some("a dialog is open; close it first".into())
        }
        _ => None,
    };
    checks.require("it is not waiting for an answer", state_fault);
}

fn check_payload(
    Observed { session, facts }: &Observed,
    node: Node<'_>,
    payload: &Payload,
    checks: &mut Checks,
) {
    let running = node.is_running();
    match payload {
        Payload::Interrupt { subagent: None } => {
            // A session at a permission prompt is still in its turn. `check_no_dialog` has already
            // refused it, with a better reason.
            let prompting = session.lifecycle == Lifecycle::NeedsInput;
            let why = if running && facts.only_subagents_run() {
                "its own turn is over, and only its subagents are running"
            } else {
                "no turn is running"
            };
            checks.forbid(!prompting && (!running || facts.turn != TurnState::Open), why);
        }
        Payload::Interrupt { subagent: Some(child) } => {
            let why = "this agent gives no way to interrupt one subagent from outside";
            let instead =
                if facts.abilities.stops_subagents { "; ask its parent to stop it" } else { "" };
            let told = message::child_interrupted(child);
            checks.require(
                &format!("its command is ended too, and a parent that is working is told: {told}"),
                (!facts.abilities.interrupts_subagents).then(|| format!("{why}{instead}")),
            );
            checks.forbid(!running, NO_SUBAGENT);
        }
        Payload::ToWorker { .. } => checks.forbid(true, SESSION_ONLY),
        Payload::Say { model, effort, .. } if model.is_some() || effort.is_some() => {
            checks.forbid(
                !facts.abilities.channel_controls,
                "this agent cannot safely be given another model or effort from outside; \
                 switch in its own terminal",
            );
        }
        Payload::Say { .. } | Payload::Verbatim(_) | Payload::Resume => {}
    }
}

fn channel_checks(Observed { facts, .. }: &Observed, payload: &Payload) -> Checks {
    let mut checks = Checks::default();
    checks.forbid(
        payload.text().is_none() && !facts.abilities.channel_controls,
        "its channel carries only messages",
    );
    if let Payload::Verbatim(text) = payload {
        checks.forbid(
            !facts.abilities.channel_first && !matches!(facts.channel, Channel::Program(_)),
            "this agent would take it for another session's message, and not for your own prompt",
        );
        checks.forbid(message::is_command(text), "its channel runs no slash commands");
    }
    checks.require("its channel is open, so no key is pressed", facts.channel.fault());
    checks
}

fn check_keys_arrive(Observed { session, facts }: &Observed, checks: &mut Checks) {
    let is_foreground = facts.process.is_some_and(|process| process.foreground);
    let behind = (!is_foreground).then_some("it is not in the foreground of its terminal");
    checks.require(
        "it is in the foreground of its own pane, which takes keys",
        facts.key_obstacle.as_deref().or(behind),
    );
    checks.forbid(
        session.lifecycle == Lifecycle::Running && !facts.abilities.keys_while_running,
        "this agent takes keys from us only while it is idle",
    );
}

fn typing_checks(target: &Observed, payload: &Payload, inspection: Option<&Inspection>) -> Checks {
    let Observed { session, facts } = target;
    let running = session.lifecycle == Lifecycle::Running;
    let mut checks = Checks::default();
    let only_by_channel = matches!(
        payload,
        Payload::Interrupt { subagent: Some(_) }
            | Payload::Say { model: Some(_), .. }
            | Payload::Say { effort: Some(_), .. }
    );
    checks.forbid(
        facts.abilities.takes_no_keys,
        "this agent could mistake typed keys for a command, so it gets none",
    );
    checks.forbid(only_by_channel, "keys cannot do that");
    checks.forbid(
        facts.abilities.runs_in_server && payload.text().is_none(),
        "only its server can interrupt it",
    );
    check_keys_arrive(target, &mut checks);
    let text = payload.text().unwrap_or_default();
    let verbatim = matches!(payload, Payload::Verbatim(_));
    let folded =
        verbatim && facts.abilities.folds_pastes && inspection.is_none_or(|seen| seen.pastes);
    checks
        .forbid(text.starts_with('!'), "a text that begins with ! would be run as a shell command");
    checks.forbid(
        !facts.abilities.folds_pastes && text.lines().count() > MAX_TYPED_LINES,
        format!("the message is over {MAX_TYPED_LINES} lines"),
    );
    checks.forbid(
        !folded && text.encode_utf16().count() > MAX_TYPED,
        format!("the message is over {MAX_TYPED} characters"),
    );
    let Some(seen) = inspection else { return checks };

    checks.forbid(
        seen.exposed,
        "its pane has the focus or gets a copy of your keys, so they could join ours; go to another pane or tab",
    );
    checks.require("its input box is empty", box_fault(&seen.input));
    if let Ok(InputBox::Empty { room }) = seen.input {
        checks.forbid(
            text.width() > room && !(folded && text.encode_utf16().count() > MAX_TYPED),
            "its pane is too small to show the whole message",
        );
    }
    if payload.text().is_some() && !seen.pastes {
        checks.forbid(
            verbatim && text.contains(['\n', '\t', '@']),
            "its terminal cannot paste, and a line break, a tab or an @ would act as a key",
        );
        checks.forbid(
            running && !facts.never_prompts,
            "its terminal cannot paste, and a keystroke could answer a prompt that opens mid-turn",
        );
        checks.forbid(seen.keystroke_hazard.is_some(), seen.keystroke_hazard.unwrap_or_default());
    }
    checks
}

fn box_fault(input: &Result<InputBox, String>) -> Option<String> {
    match input {
        Ok(InputBox::Empty { .. }) => None,
        Ok(InputBox::Holds(_)) => Some(
            "its input box holds a draft (or, where the terminal shows no styles, a suggestion)"
                .into(),
        ),
        Ok(InputBox::Dialog) => Some("a dialog is open".into()),
        Ok(InputBox::Unrecognised) => Some("its input box is not on the screen".into()),
        Err(error) => Some(format!("its screen cannot be read: {error}")),
    }
}

/// Returns the reason if the settings forbid sending to any session.
pub fn switched_off(settings: &Settings, message_agents: Option<bool>) -> Option<&'static str> {
    if !message_agents.unwrap_or(settings.message_agents) {
        return Some(MESSAGING_OFF);
    }
    settings.dry_run.then_some(DRY_RUN)
}

pub fn may_retry(target: &Observed, node: Node<'_>) -> Result<(), String> {
    let running = node
        .subagent
        .map_or(node.is_running() && !target.is_at_rest(), |subagent| subagent.state.is_at_work());
    if running { Err("a turn is running; interrupt it first".into()) } else { Ok(()) }
}

/// Checks that a subagent can be asked to stop. A worker is asked directly. For any other subagent,
/// the request goes to the session that started it.
pub fn may_ask_to_stop(target: &Observed, subagent: Node<'_>) -> Result<(), String> {
    let is_sessions_own =
        Node::of(subagent.session).children().any(|child| child.target() == subagent.target());
    match () {
        () if !subagent.is_running() => Err(NOT_RUNNING.into()),
        () if subagent.is_worker() => Ok(()),
        () if target.facts.abilities.interrupts_subagents => {
            Err("this subagent takes no messages; interrupt it".into())
        }
        () if !target.facts.abilities.stops_subagents => Err(SESSION_ONLY.into()),
        () if !is_sessions_own => {
            Err("another subagent started it, and takes no messages; stop that one".into())
        }
        () => Ok(()),
    }
}

/// Returns the route that a message would take once the session is idle, or why it would have none.
pub fn may_queue(
    target: &Observed,
    payload: &Payload,
    delivery: Delivery,
) -> Result<Route, String> {
    let lifecycle = if target.session.is_ended() { Lifecycle::Ended } else { Lifecycle::Idle };
    let at_rest = Observed {
        session: Session { lifecycle, ..Default::default() },
        facts: target.facts.clone(),
    };
    check(&at_rest, payload, delivery, None).route
}
