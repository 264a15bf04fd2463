//! Sends one payload to an agent: check, record, check again, send. It blocks, so it runs as a job.

use std::time::{Duration, Instant};

use crate::agents::{self, Agent};
use crate::engine::handle::Outcome;
use crate::engine::launch::successor::may_go_on_here;
use crate::engine::observe::{Depth, Observer};
use crate::engine::presence;
use crate::model::ids::SessionId;
use crate::model::node::Node;
use crate::model::observed::{Arrival, Channel, Facts, Observed, Place};
use crate::model::pane::Key;
use crate::model::payload::{Payload, Route};
use crate::model::settings::{Delivery, Settings};
use crate::model::time::Timestamp;
use crate::rules::delivery::gate::{self, GateResult, Inspection, Keyboard};
use crate::rules::delivery::typed::{self, TextLocation};
use crate::rules::delivery::{Outgoing, receipt};
use crate::system::command::Failure;
use crate::system::host::LocalHost;
use crate::system::process::{self, Launch};
use crate::terminals::{Terminal, Typist};

/// The pause after typing, without which an agent takes Enter for text. A paste needs none.
const SETTLE: Duration = Duration::from_millis(100);
/// How long typed text may take to appear in the input box.
pub const ECHO: Duration = Duration::from_secs(5);
/// The time for an agent to draw the keys that it got before its pane's input was blocked.
const DRAW: Duration = Duration::from_millis(80);
/// The longest that a pane's input stays blocked after Enter, until the agent submits the text.
const TAKE: Duration = Duration::from_millis(500);
/// How long after a key press a person still counts as typing.
const TYPING: Duration = Duration::from_secs(4);

const NO_AGENT: &str = "it is a plain shell, which would run the text";

/// How a send gives way to a person at the keyboard.
#[derive(Clone, Copy, PartialEq)]
pub enum SendMode {
    /// A person has just asked for this send.
    Asked,
    /// An agent has just asked for it, so a person may be typing. The tty's last input is ignored,
    /// since that may be the agent's previous message.
    AskedByAgent,
    /// The send is automatic, and can wait a moment for typing to stop.
    Patient,
    /// The send is automatic and can wait no longer, so recent input rules out typing it.
    Overdue,
}

pub struct SendJob {
    settings: Settings,
    host: LocalHost,
    observer: Observer,
    /// `None` for a plain shell.
    agent: Option<&'static dyn Agent>,
    session_id: SessionId,
    /// The facts on which the engine decided, which come from the whole transcript.
    decided_on: Facts,
    /// Whether keys go to the inner of two nested panes on the agent's tty. Decided once per send.
    goes_inside: Option<bool>,
    /// What is typed or sent. For a resume, that may be the command for a new session.
    payload: Payload,
    /// For a resume, the old session as the engine saw it. `None` for any other payload.
    resumes: Option<Observed>,
    delivery: Delivery,
    mode: SendMode,
}

pub struct Examination {
    pub target: Observed,
    pub verdict: GateResult,
    /// The payload would be typed, but the terminal has just had input.
    too_soon: bool,
}

/// A send that has passed its last check.
struct Cleared {
    route: Route,
    target: Observed,
    typist: Option<Box<dyn Typist>>,
}

impl SendJob {
    pub fn new(
        host: &LocalHost,
        settings: &Settings,
        target: &Observed,
        outgoing: &Outgoing,
        mode: SendMode,
    ) -> Self {
        let session_id = target.session.session_id.clone();
        let settings = Settings {
            session: vec![session_id.to_string()],
            provider: vec![target.session.provider],
            ..settings.clone()
        };
        let mut observer = Observer::new(host, &settings, None);
        if let Some(root) = &target.facts.root {
            observer.roots.add(target.session.provider, root.clone());
        }
        let resumes = (outgoing.payload == Payload::Resume).then(|| target.clone());
        Self {
            observer,
            agent: agents::of(target.session.provider),
            decided_on: target.facts.clone(),
            goes_inside: None,
            host: host.clone(),
            settings,
            session_id,
            payload: gate::as_sent(target, &outgoing.payload),
            resumes,
            delivery: outgoing.delivery,
            mode,
        }
    }

    /// Gathers fresh facts and returns the gate's verdict on them.
    pub fn examine(&mut self) -> Result<Examination, String> {
        if let Some(old) = &self.resumes {
            may_go_on_here(old, &self.observer.terminals)?;
        }
        let (target, inspection, used) = self.inspect(true)?;
        if self.resumes.is_some() && target.session.successor_id.is_some() {
            return Err("it has been resumed in the meantime".into());
        }
        let payload = if self.resumes.is_some() { &Payload::Resume } else { &self.payload };
        let verdict = gate::check(&target, payload, self.delivery, Some(&inspection));
        let too_soon =
            used && self.mode == SendMode::Patient && verdict.route == Ok(Route::Terminal);
        Ok(Examination { target, verdict, too_soon })
    }

    /// Sends the payload. `record` is first called with the route, and must save the send to disk.
    /// If it returns an error, nothing is sent.
    pub fn deliver(
        mut self,
        record: impl FnOnce((Route, String)) -> Result<(), String>,
    ) -> Outcome {
        let Cleared { route, target, typist } = match self.clear(record) {
            Ok(cleared) => cleared,
            Err(outcome) => return outcome,
        };
        let Some(agent) = self.agent else { return Outcome::Skipped(NO_AGENT.into()) };
        let text = self.payload.text().map(str::to_owned);
        let for_worker = is_for_worker(&target, &self.payload);
        let channel = if for_worker { &target.facts.supervisor } else { &target.facts.channel };
        match (route, channel, target.facts.place.as_ref().zip(typist), text) {
            (Route::Channel, Channel::Open(socket), ..) => {
                match agent.use_channel(socket, &self.session_id, &self.payload) {
                    Ok(Some(left)) => Outcome::Partly(left),
                    sent => outcome(sent.map(drop)),
                }
            }
            (Route::Channel, Channel::Program(program), _, Some(text)) => {
                outcome(agent.use_program(program, &target, &text))
            }
            (Route::Terminal, _, Some((_, typist)), None) => outcome(typist.press(Key::Escape)),
            (Route::Terminal, _, Some((place, typist)), Some(text)) => {
                self.type_and_submit(&*typist, place, &text, &target.facts.turns.arrivals)
            }
            _ => Outcome::Skipped("it has no route".into()),
        }
    }

    /// Checks, records the send, blocks other input to the pane, and checks again.
    fn clear(
        &mut self,
        record: impl FnOnce((Route, String)) -> Result<(), String>,
    ) -> Result<Cleared, Outcome> {
        let (route, first) = self.look()?;
        record((route, describe(route, &first, &self.payload))).map_err(Outcome::Skipped)?;
        let typist = match &first.facts.place {
            Some(place) if route == Route::Terminal => Some(self.typist(place)?),
            _ => None,
        };
        let (still, target) = self.look()?;
        if still != route || target.facts.place != first.facts.place {
            let why = "its terminal changed while the message was being prepared";
            return Err(Outcome::Skipped(why.into()));
        }
        Ok(Cleared { route, target, typist })
    }

    fn look(&mut self) -> Result<(Route, Observed), Outcome> {
        let Examination { target, verdict, too_soon } = self.examine().map_err(Outcome::Skipped)?;
        if too_soon {
            return Err(Outcome::Later);
        }
        Ok((verdict.route.map_err(Outcome::Skipped)?, target))
    }

    fn typist(&self, place: &Place) -> Result<Box<dyn Typist>, Outcome> {
        let terminal = self.terminal(place);
        let typist =
            terminal.typist(place).map_err(|failure| Outcome::Skipped(failure.to_string()))?;
        if is_recent(terminal.attended_at(place)) {
            std::thread::sleep(DRAW);
        }
        Ok(typist)
    }

    /// Waits for the input box to clear, or the agent may read Enter and the next key as a paste.
    fn await_submit(&self, place: &Place, text: &str) {
        let (terminal, began) = (self.terminal(place), Instant::now());
        let is_in_box = || match (terminal.read_screen(place), self.agent) {
            (Ok(screen), Some(agent)) => typed::holds_exactly(&agent.read_box(&screen), text),
            _ => false,
        };
        while terminal.attended_at(place).is_some() && is_in_box() && began.elapsed() < TAKE {
            std::thread::sleep(began.elapsed() / 8);
        }
    }

    /// Types the text, and presses Enter as soon as it shows in the input box. The wait is kept
    /// short because a person's keys are lost or mixed into the text until then.
    fn type_and_submit(
        &mut self,
        typist: &dyn Typist,
        place: &Place,
        text: &str,
        arrived_before: &[Arrival],
    ) -> Outcome {
        // A final `@file` or `/compact` opens a menu that would take the Enter. A space closes it.
        let spacing = if matches!(self.payload, Payload::Verbatim(_)) { " " } else { "" };
        let typed = outcome(typist.type_text(&format!("{text}{spacing}")));
        if typed != Outcome::Sent {
            return typed;
        }
        let typed_at = Instant::now();
        if !self.terminal(place).pastes() {
            std::thread::sleep(SETTLE);
        }
        loop {
            let (target, inspection, _) = match self.inspect(false) {
                Ok(seen) if seen.0.facts.place.as_ref() == Some(place) => seen,
                Ok((target, ..)) if target.facts.process.is_none() => {
                    return Outcome::Stranded(
                        TextLocation::AtShell,
                        "the session has ended".into(),
                    );
                }
                Ok(_) => return Outcome::Stranded(TextLocation::Unseen, "its pane changed".into()),
                Err(why) => return Outcome::Stranded(TextLocation::Unseen, why),
            };
            let Err(why) = gate::may_submit(&target, text, &inspection) else {
                if let Err(failure) = typist.press(Key::Enter) {
                    return Outcome::Stranded(TextLocation::Unseen, failure.to_string());
                }
                self.await_submit(place, text);
                return Outcome::Sent;
            };
            let has_arrived = || {
                let mark = self.payload.receipt();
                mark.is_some_and(|mark| receipt::has_arrived(&mark, &target, arrived_before))
            };
            match typed::whereabouts(&target, text, &inspection) {
                // A person's Enter has submitted the text. The receipt will show if it was altered.
                TextLocation::Unseen if has_arrived() => return Outcome::Sent,
                TextLocation::Unseen if typed_at.elapsed() < ECHO => {
                    std::thread::sleep(typed_at.elapsed() / 8);
                }
                found => return Outcome::Stranded(found, why),
            }
        }
    }

    /// Scans the session again, then reads its screen, last so that it is the freshest fact.
    /// `fully` adds the checks that are needed only before any key is pressed. The returned flag
    /// says whether the terminal has just had input.
    fn inspect(&mut self, fully: bool) -> Result<(Observed, Inspection, bool), String> {
        let agent = self.agent.ok_or(NO_AGENT)?;
        let depth = Depth { thorough: fully, projects: false, ..Depth::GLANCE };
        let mut sessions = self.observer.scan(&self.settings, depth).into_iter();
        let found = sessions.find(|observed| observed.session.session_id == self.session_id);
        let mut target = found.ok_or("the session is gone")?;
        let facts = &mut target.facts;
        // This scan may miss the permission mode, and does not read the project's settings.
        facts.never_prompts = self.decided_on.never_prompts;
        if let Channel::Closed(why) = &self.decided_on.channel {
            facts.channel = Channel::Closed(why.clone());
        }
        if let (Some(outer), Some(inner)) = (&facts.place, &facts.inner_place) {
            let goes_inside = self.goes_inside.unwrap_or_else(|| {
                self.terminal(inner).has_clients(inner) || !self.show_the_same(outer, inner)
            });
            self.goes_inside = Some(goes_inside);
            facts.place = Some(if goes_inside { inner } else { outer }.clone());
        }
        let variable =
            facts.place.as_ref().and_then(|place| self.terminal(place).info().place_variable);
        let launch = match (facts.process, self.decided_on.process) {
            (Some(now), Some(then)) if now.id == then.id => {
                Launch::of(now.id.pid, variable.as_slice())
            }
            _ => None,
        };
        if let (Some(variable), Some(place), None) = (variable, &facts.place, &facts.key_obstacle) {
            let told = launch.as_ref().and_then(|launch| launch.variables.get(variable));
            let recorded = facts.recorded_place.as_ref().map(|recorded| &recorded.surface);
            let is_here = |surface: &String| surface.eq_ignore_ascii_case(&place.surface);
            let vouched = told.or(recorded).is_some()
                && told.is_none_or(is_here)
                && recorded.is_none_or(is_here);
            facts.key_obstacle = (!vouched).then(|| {
                format!("{} claims its tty, but is not where the agent was started", place.label())
            });
        }
        let same_program = launch.is_some_and(|launch| agent.is_own(&launch));
        let mut inspection = Inspection {
            same_program,
            input: Err("it has no pane".into()),
            pastes: false,
            keystroke_hazard: None,
            keyboard: Keyboard::Free,
            exposed: false,
        };
        let mut used = false;
        if let Some(place) = &target.facts.place {
            let terminal = self.terminal(place);
            let will_type = fully && self.payload.text().is_some();
            if will_type && self.delivery == Delivery::Auto {
                (inspection.keyboard, used) = self.keyboard(place, &target.facts);
            }
            inspection.exposed =
                will_type && self.mode != SendMode::Asked && terminal.is_exposed(place);
            inspection.pastes = terminal.pastes();
            let screen = terminal.read_screen(place).map_err(|failure| failure.to_string());
            if !inspection.pastes
                && let Ok(screen) = &screen
            {
                inspection.keystroke_hazard = agent.keystroke_hazard(screen, &target, &self.host);
            }
            inspection.input = screen.map(|screen| agent.read_box(&screen));
        }
        Ok((target, inspection, used))
    }

    /// Returns whether we may use the keyboard, and whether the tty has just had input. tmux can
    /// tell a person's keys from a program's, but a tty's last input may have been our own.
    fn keyboard(&self, place: &Place, facts: &Facts) -> (Keyboard, bool) {
        let in_browser = match (&self.settings.state_file, facts.process) {
            (Some(state_file), Some(process)) => presence::has_keyboard(state_file, process),
            _ => false,
        };
        let attended = in_browser || is_recent(self.terminal(place).attended_at(place));
        let last_input = facts.process.and_then(|process| process::last_input(process.tty?));
        let used = is_recent(last_input.map(|span| *span.end()));
        let keyboard = match self.mode {
            SendMode::Asked if attended => Keyboard::Avoid,
            _ if attended => Keyboard::Taken,
            SendMode::Overdue if used => Keyboard::Taken,
            _ => Keyboard::Free,
        };
        (keyboard, used)
    }

    fn show_the_same(&self, one: &Place, other: &Place) -> bool {
        let shown = |place: &Place| {
            let rows = self.terminal(place).read_screen(place).ok()?.rows;
            Some(rows.iter().flat_map(|row| row.text.split_whitespace()).collect::<String>())
        };
        shown(one).is_some_and(|text| Some(text) == shown(other))
    }

    fn terminal(&self, place: &Place) -> &dyn Terminal {
        self.observer.terminals.of(place)
    }
}

fn is_recent(key_at: Option<Timestamp>) -> bool {
    key_at.is_some_and(|at| Timestamp::now().since(at) < TYPING)
}

/// Maps a send's result to an outcome. Only a failure that certainly sent nothing allows a retry.
fn outcome(result: Result<(), Failure>) -> Outcome {
    match result {
        Ok(()) => Outcome::Sent,
        Err(Failure::NotStarted(why)) => Outcome::Skipped(why),
        Err(Failure::Refused(why) | Failure::OutcomeUnknown(why)) => Outcome::Unsure(why),
    }
}

fn is_for_worker(target: &Observed, payload: &Payload) -> bool {
    Node::find(&target.session, payload.subagent()).is_some_and(Node::is_worker)
}

pub fn describe(route: Route, target: &Observed, payload: &Payload) -> String {
    match (route, &target.facts.place) {
        _ if is_for_worker(target, payload) => "through its supervisor".into(),
        (Route::Terminal, Some(place)) => format!("to {}", place.label()),
        _ => format!("through {}", agents::channel_name(target)),
    }
}

/// Returns why typed text was not submitted, in the cases where the gate's own reason would
/// mislead: the gate's advice applies only before anything is typed.
pub fn stranded_reason(whereabouts: TextLocation) -> Option<&'static str> {
    match whereabouts {
        TextLocation::InDialog => Some("a dialog opened"),
        TextLocation::AtShell => Some("the agent left its terminal"),
        _ => None,
    }
}

/// Returns a warning if Escape will put an unanswered prompt back into the input box.
pub fn after_interrupt(Observed { session, facts }: &Observed) -> &'static str {
    let is_unanswered = |prompt: &Arrival| session.last_activity_at <= prompt.at;
    if facts.turns.arrivals.last().is_some_and(is_unanswered) && !facts.abilities.channel_controls {
        "; it had not replied yet, so the prompt goes back into its input box: clear that before you send more"
    } else {
        ""
    }
}

/// Returns a headline and advice for text that was typed but not submitted.
pub fn advice(whereabouts: TextLocation) -> (&'static str, &'static str) {
    let what_to_do = match whereabouts {
        TextLocation::InBox => {
            let advice =
                "its input box holds exactly that text, so press Enter there or clear the box";
            return ("Message needs Enter", advice);
        }
        TextLocation::Joined => "it is in the input box, joined with other text; delete it there",
        TextLocation::InDialog => {
            "it may be in the dialog's answer field, or in the box behind it; delete it before you answer"
        }
        TextLocation::AtShell => {
            "it may be on the shell's command line; drop that line with Ctrl-C before anything else"
        }
        TextLocation::Unseen => {
            "it is not known where it went; look at its terminal, and delete it if it is there"
        }
    };
    ("Message left unsent", what_to_do)
}
