//! Carrying one payload to an agent: look, record, look again, send. It blocks, so it runs as a job.

use std::time::{Duration, Instant};

use crate::agents::{self, Agent};
use crate::engine::observe::{Depth, Observer};
use crate::model::ids::SessionId;
use crate::model::observed::{Channel, Facts, Observed, Place};
use crate::model::request::{Payload, Route};
use crate::model::screen::InputBox;
use crate::model::settings::{Delivery, Settings};
use crate::rules::delivery::gate::{self, Inspection, Verdict};
use crate::system::command::Failure;
use crate::system::host::Host;
use crate::system::process::Launch;
use crate::terminals::{Key, Terminal};

/// An agent takes an Enter that comes sooner after the text for a part of it.
const SETTLE: Duration = Duration::from_millis(300);
/// How long the text has to appear in the box.
const ECHO: Duration = Duration::from_secs(5);

pub struct SendJob {
    settings: Settings,
    host: Host,
    observer: Observer,
    agent: &'static dyn Agent,
    session_id: SessionId,
    /// What the engine knew when it decided, from the whole transcript.
    decided_on: Facts,
    /// Whether keys go to the inner of two panes that claim its tty. It is settled once.
    goes_inside: Option<bool>,
    pub payload: Payload,
    delivery: Delivery,
}

#[derive(Debug, PartialEq)]
pub enum Outcome {
    /// Nothing went.
    Skipped(String),
    Sent,
    /// The text is, or may be, in the box.
    NeedsEnter(String),
    /// It may or may not have arrived.
    Unsure(String),
}

pub struct Examination {
    pub target: Observed,
    pub verdict: Verdict,
}

impl SendJob {
    pub fn new(
        host: &Host,
        settings: &Settings,
        target: &Observed,
        payload: Payload,
        delivery: Delivery,
    ) -> Self {
        let session_id = target.session.session_id.clone();
        let settings = Settings {
            session: vec![session_id.to_string()],
            provider: vec![target.session.provider],
            ..settings.clone()
        };
        Self {
            observer: Observer::new(host, &settings, None),
            agent: agents::of(target.session.provider),
            decided_on: target.facts.clone(),
            goes_inside: None,
            host: host.clone(),
            settings,
            session_id,
            payload,
            delivery,
        }
    }

    /// The gate's verdict on facts gathered this instant.
    pub fn examine(&mut self) -> Result<Examination, String> {
        let (target, inspection) = self.inspect()?;
        Ok(Examination {
            verdict: gate::check(&target, &self.payload, self.delivery, Some(&inspection)),
            target,
        })
    }

    /// `record` is told how the payload will go, and must have that on disk before it says yes.
    pub fn deliver(mut self, record: impl FnOnce(String) -> Result<(), String>) -> Outcome {
        let cleared = self.examine().and_then(|first| {
            let route = first.verdict.route?;
            record(describe(route, &first.target))?;
            let second = self.examine()?;
            if second.verdict.route? != route
                || second.target.facts.place != first.target.facts.place
            {
                return Err("its terminal changed while the message was being prepared".into());
            }
            Ok((route, second.target))
        });
        let (route, target) = match cleared {
            Ok(cleared) => cleared,
            Err(why) => return Outcome::Skipped(why),
        };
        match (
            route,
            &target.facts.channel,
            &target.facts.place,
            self.payload.text().map(str::to_owned),
        ) {
            (Route::Channel, Channel::Open(socket), ..) => {
                outcome(self.agent.use_channel(socket, &self.session_id, &self.payload))
            }
            (Route::Terminal, _, Some(place), None) => {
                outcome(self.terminal(place).press(place, Key::Escape))
            }
            (Route::Terminal, _, Some(place), Some(text)) => self.type_and_submit(place, &text),
            _ => Outcome::Skipped("it has no route".into()),
        }
    }

    fn type_and_submit(&mut self, place: &Place, text: &str) -> Outcome {
        let typed = outcome(self.terminal(place).type_text(place, text));
        if typed != Outcome::Sent {
            return typed;
        }
        let typed_at = Instant::now();
        std::thread::sleep(SETTLE);
        while typed_at.elapsed() < ECHO
            && !self
                .read_box(place)
                .is_ok_and(|input| gate::holds_exactly(&input, text) || input == InputBox::Dialog)
        {
            std::thread::sleep(Duration::from_millis(100));
        }
        let submitted = self.inspect().and_then(|(target, inspection)| {
            if target.facts.place.as_ref() != Some(place) {
                return Err("its pane changed".into());
            }
            gate::may_submit(&target, text, &inspection)?;
            self.terminal(place).press(place, Key::Enter).map_err(|failure| failure.to_string())
        });
        submitted.map_or_else(Outcome::NeedsEnter, |()| Outcome::Sent)
    }

    /// The screen is read last, so that it is the freshest fact of all.
    fn inspect(&mut self) -> Result<(Observed, Inspection), String> {
        let sessions = self.observer.scan(&self.settings, Depth::GLANCE);
        let mut target = sessions
            .into_iter()
            .find(|observed| observed.session.session_id == self.session_id)
            .ok_or("the session is gone")?;
        let facts = &mut target.facts;
        // The end of a transcript may not show its permission mode.
        facts.never_prompts = self.decided_on.never_prompts;
        if let Channel::Closed(why) = &self.decided_on.channel {
            facts.channel = Channel::Closed(why.clone());
        }
        if let (Some(outer), Some(inner)) = (&facts.place, &facts.inner_place) {
            let goes_inside = self.goes_inside.unwrap_or_else(|| !self.show_the_same(outer, inner));
            (self.goes_inside, facts.place) =
                (Some(goes_inside), Some(if goes_inside { inner } else { outer }.clone()));
        }
        let variable = facts.place.as_ref().and_then(|place| self.terminal(place).place_variable());
        let process = facts
            .process
            .map(|process| process.id)
            .filter(|id| Some(*id) == self.decided_on.process.map(|process| process.id));
        let launch = process.and_then(|id| Launch::of(id.pid, variable.as_slice()));
        if let (Some(variable), Some(place), None) = (variable, &facts.place, &facts.key_obstacle) {
            let told = launch.as_ref().and_then(|launch| launch.variables.get(variable));
            let recorded = facts.recorded_place.as_ref().map(|recorded| &recorded.surface);
            let vouched = told.or(recorded).is_some()
                && [told, recorded]
                    .into_iter()
                    .flatten()
                    .all(|surface| surface.eq_ignore_ascii_case(&place.surface));
            facts.key_obstacle = (!vouched).then(|| {
                format!("{} claims its tty, but is not where the agent was started", place.label())
            });
        }
        let same_program = launch.is_some_and(|launch| self.agent.is_own(&launch));
        let mut inspection = Inspection {
            same_program,
            input: Err("it has no pane".into()),
            pastes: false,
            keystroke_hazard: None,
        };
        if let Some(place) = &target.facts.place {
            inspection.pastes = self.terminal(place).pastes();
            let screen =
                self.terminal(place).read_screen(place).map_err(|failure| failure.to_string());
            let keystrokes = screen.as_ref().ok().filter(|_| !inspection.pastes);
            inspection.keystroke_hazard = keystrokes
                .and_then(|screen| self.agent.keystroke_hazard(screen, &target, &self.host));
            inspection.input = screen.map(|screen| self.agent.read_box(&screen));
        }
        Ok((target, inspection))
    }

    fn show_the_same(&self, one: &Place, other: &Place) -> bool {
        let shown = |place: &Place| {
            let rows = self.terminal(place).read_screen(place).ok()?.rows;
            Some(rows.iter().flat_map(|row| row.text.split_whitespace()).collect::<String>())
        };
        shown(one).is_some_and(|text| Some(text) == shown(other))
    }

    fn read_box(&self, place: &Place) -> Result<InputBox, Failure> {
        self.terminal(place).read_screen(place).map(|screen| self.agent.read_box(&screen))
    }

    fn terminal(&self, place: &Place) -> &dyn Terminal {
        self.observer.terminals.of(place)
    }
}

/// Only a failure that is certain to have sent nothing leaves the message to be tried again.
fn outcome(result: Result<(), Failure>) -> Outcome {
    match result {
        Ok(()) => Outcome::Sent,
        Err(Failure::NotStarted(why)) => Outcome::Skipped(why),
        Err(Failure::Refused(why) | Failure::OutcomeUnknown(why)) => Outcome::Unsure(why),
    }
}

pub fn describe(route: Route, target: &Observed) -> String {
    match (route, &target.facts.place) {
        (Route::Terminal, Some(place)) => format!("to {}", place.label()),
        _ => format!("through {}", agents::of(target.session.provider).channel_name()),
    }
}
