//! The part of a summary that all agents share: who spoke, what ran, and how the context grew.

use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use super::activity::{Activity, CallOutcome, Notice};
use super::calls;
use crate::agents::ScanContext;
use crate::agents::shared::pricing::ledger::Ledger;
use crate::model::now::{Now, NowKind};
use crate::model::observed::{Arrival, Observed, RepeatedCall, Turns};
use crate::model::session::ContextPoint;
use crate::model::settings::MAX_MESSAGE;
use crate::model::time::Timestamp;
use crate::model::{MARKER, PARK, message, text};
use crate::system::follow::Coverage;

const MAX_POINTS: usize = 48;
const MAX_ARRIVALS: usize = 32;
const MAX_EXCERPT: usize = 100;
const MAX_OPEN_CALLS: usize = 32;
/// How many distinct calls are kept to detect a loop, which may alternate, say, an edit and a test.
const LOOP_MEMORY: usize = 4;

#[derive(Debug, Default)]
pub struct Conversation {
    pub last_activity: Option<Timestamp>,
    pub turns: Turns,
    pub ledger: Ledger,
    /// The latest call or reply since the last prompt.
    latest: Option<Now>,
    history: Vec<ContextPoint>,
    compaction_unplotted: bool,
    /// The last turn has ended, so the agent's next activity begins another.
    resting: bool,
    open_calls: VecDeque<Call>,
    /// The latest distinct calls, newest last: a digest of each call and result, and its repeats.
    outcomes: VecDeque<(u64, RepeatedCall)>,
}

/// The state of the latest turn.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Turn {
    #[default]
    None,
    Open,
    Finished,
    Interrupted,
    Failed(String),
}

#[derive(Debug)]
struct Call {
    id: u64,
    tool: String,
    /// A digest of the input, or `None` for a call whose repeats are not a loop.
    input: Option<u64>,
    now: Option<Now>,
}

pub fn digest(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

impl Conversation {
    /// Updates `last_activity`. A time in the future, from a wrong clock, loses to any other time.
    pub fn active(&mut self, at: Option<Timestamp>) {
        let now = Timestamp::now();
        let rank = |at: &Timestamp| (!at.is_ahead_of(now), *at);
        self.last_activity = self.last_activity.into_iter().chain(at).max_by_key(rank);
    }

    /// Adds an activity. If it is `far_back` in the file, it is not shown as the current one.
    pub fn take(&mut self, at: Option<Timestamp>, activity: &Activity<'_>, far_back: bool) {
        if !far_back {
            self.note_latest(at, activity);
        }
        self.note_turn(at, activity);
        let mut arrived_at = at;
        if let Activity::Prompt { text, .. } | Activity::Queued(text) = activity {
            let (line, queued) =
                (message::fingerprint(text), matches!(activity, Activity::Queued(_)));
            let excerpt = text::excerpt(text.trim_start_matches(MARKER), MAX_EXCERPT);
            arrived_at = self.add_arrival(Arrival {
                at,
                line,
                excerpt,
                alone: true,
                queued,
                was_queued: false,
            });
        }
        match activity {
            Activity::Prompt { text, .. } | Activity::Queued(text) if text.contains(MARKER) => {
                self.note_marked(at, text, matches!(activity, Activity::Queued(_)));
            }
            Activity::Prompt { typed: true, .. } => self.note_person(at, arrived_at),
            Activity::Reply { text, last: true } if text.raw().contains(PARK) => {
                self.note_park(at, &text.text().unwrap_or_default());
            }
            Activity::ToolStart { id, tool, input, may_loop } => {
                if self.open_calls.len() == MAX_OPEN_CALLS {
                    self.open_calls.pop_front();
                }
                self.open_calls.push_back(Call {
                    id: digest(id),
                    tool: text::excerpt(tool, 60),
                    input: may_loop.then(|| digest(input.raw())),
                    now: if far_back { None } else { self.latest.clone() },
                });
            }
            Activity::ToolEnd { id, output, outcome } => {
                let id = digest(id);
                let open = self.open_calls.iter().position(|call| call.id == id);
                if let Some(Call { tool, input: Some(input), .. }) =
                    open.and_then(|at| self.open_calls.remove(at))
                {
                    self.call_ended(at, tool, digest((input, output.raw())), *outcome);
                }
            }
            Activity::ToolRun { tool, input, output, outcome } => {
                let exchange = digest((input.raw(), output.raw()));
                self.call_ended(at, text::excerpt(tool, 60), exchange, *outcome);
            }
            Activity::Notice(Notice::Compacted, _) => {
                self.turns.compacted_at = at;
                self.compaction_unplotted = true;
            }
            // A scheduled poll repeats its calls on purpose, so only repeats within one run count.
            Activity::Notice(Notice::Scheduled, _) => self.restart_repeat_counts(at),
            Activity::Notice(Notice::Command, text) => {
                self.dequeue(&message::fingerprint(text));
            }
            Activity::Withdrawn => {
                for arrival in Arc::make_mut(&mut self.turns.arrivals) {
                    arrival.queued = false;
                }
            }
            Activity::Charge(charge) => _ = self.ledger.count(at, charge),
            Activity::Prompt { .. }
            | Activity::Queued(_)
            | Activity::Reply { .. }
            | Activity::Notice(..)
            | Activity::Inherited(_)
            | Activity::Delegated(_)
            | Activity::Error(_) => {}
        }
    }

    /// Records a person's prompt. It `arrived_at` an earlier time than `at` if it was queued.
    pub fn note_person(&mut self, at: Option<Timestamp>, arrived_at: Option<Timestamp>) {
        self.turns.earlier_prompt_at = self.turns.human_at.max(self.turns.marked_at);
        self.turns.earlier_human = self.turns.human_arrival.zip(self.turns.human_at);
        self.turns.human_at = at;
        self.turns.marked_last = false;
        self.turns.human_arrival = arrived_at;
        self.outcomes.clear();
    }

    fn note_turn(&mut self, at: Option<Timestamp>, activity: &Activity<'_>) {
        match activity {
            // Pi writes a failed request as a reply with no content.
            Activity::Reply { text, .. } if text.raw() == "[]" => {}
            Activity::Reply { .. } | Activity::ToolStart { .. } => self.turns.answered_at = at,
            _ => {}
        }
        match activity {
            Activity::Prompt { .. } => self.begin_turn(at),
            // A background task, a hook or a goal can set an agent going with no prompt.
            Activity::Notice(Notice::Task, _) | Activity::ToolStart { .. } if self.resting => {
                self.begin_turn(at);
            }
            _ => {}
        }
    }

    pub fn begin_turn(&mut self, at: Option<Timestamp>) {
        self.turns.began_at = at;
        self.resting = false;
    }

    /// Records that the turn has ended, in whatever way. Each agent has its own signs of that.
    pub fn end_turn(&mut self) {
        self.resting = true;
        self.open_calls.clear();
    }

    fn note_latest(&mut self, at: Option<Timestamp>, activity: &Activity<'_>) {
        match activity {
            Activity::Prompt { .. } => self.latest = None,
            Activity::Reply { text, .. } => self.show_reply(at, &text.text().unwrap_or_default()),
            Activity::ToolStart { tool, input, .. } => {
                self.latest = Some(calls::now(tool, *input, at));
            }
            _ => {}
        }
    }

    /// Makes a reply the latest activity, unless it is blank.
    pub fn show_reply(&mut self, at: Option<Timestamp>, text: &str) {
        let reply = Now::new(NowKind::Reply, None, text, at);
        if reply.text.is_some() {
            self.latest = Some(reply);
        }
    }

    /// Records a message, and returns when it first appeared, which may be when it was queued.
    fn add_arrival(&mut self, arrival: Arrival) -> Option<Timestamp> {
        if !arrival.queued
            && let Some(queued_at) = self.dequeue(&arrival.line)
        {
            return Some(queued_at);
        }
        let (at, arrivals) = (arrival.at, Arc::make_mut(&mut self.turns.arrivals));
        arrivals.push(arrival);
        if arrivals.len() > MAX_ARRIVALS {
            // A queued message stays if it can, since its author is known by when it was queued.
            let read = arrivals[..MAX_ARRIVALS / 2].iter().position(|known| !known.queued);
            arrivals.remove(read.unwrap_or(0));
        }
        at
    }

    /// Marks the oldest queued message with this line as read, and returns when it was queued.
    pub fn dequeue(&mut self, line: &str) -> Option<Timestamp> {
        let nth =
            self.turns.arrivals.iter().position(|known| known.queued && known.line == line)?;
        let waiting = &mut Arc::make_mut(&mut self.turns.arrivals)[nth];
        (waiting.queued, waiting.was_queued) = (false, true);
        waiting.at
    }

    /// What the agent is doing: its oldest unfinished call, or else its latest call or reply.
    pub fn now(&self) -> Option<Now> {
        let open = self.open_calls.front().and_then(|call| call.now.clone());
        open.or_else(|| self.latest.clone().filter(|latest| latest.kind != NowKind::Question))
    }

    /// Records a message that we sent. Only its marker tells it from a message that a person typed.
    fn note_marked(&mut self, at: Option<Timestamp>, text: &str, queued: bool) {
        self.turns.marked_at = at;
        if !queued {
            // Claude Code dates a message that it reads in mid-turn by when it was queued.
            self.turns.marked_read_at = at.max(self.last_activity);
        }
        self.turns.marked_last = true;
        let alone = !text.trim().contains('\n');
        for line in text.lines().filter(|line| line.contains(MARKER)).take(MAX_ARRIVALS) {
            let line = text::excerpt(line, 2 * MAX_MESSAGE);
            let excerpt = text::excerpt(line.trim_start_matches(MARKER), MAX_EXCERPT);
            self.turns.last_arrival =
                self.add_arrival(Arrival { at, line, excerpt, alone, queued, was_queued: false });
        }
    }

    /// Records that the agent asks to park a policy, if its reply ends with the `PARK` tag. A tag
    /// earlier in the reply is ignored.
    fn note_park(&mut self, at: Option<Timestamp>, text: &str) {
        let ending = text.trim_end_matches(|c: char| c.is_whitespace() || "`*_.".contains(c));
        if let Some(at) = at
            && let Some((_, name)) =
                ending.strip_suffix(']').and_then(|text| text.rsplit_once(PARK))
        {
            self.turns.parked = Some((at, text::excerpt(name, 100)));
        }
    }

    /// Counts a finished call. `exchange` is a digest of its input and its result.
    fn call_ended(
        &mut self,
        at: Option<Timestamp>,
        tool: String,
        exchange: u64,
        ending: CallOutcome,
    ) {
        let outcome = digest((&tool, exchange));
        let index = self.outcomes.iter().position(|(known, _)| *known == outcome);
        let earlier = index.and_then(|index| self.outcomes.remove(index));
        let repeated = if let Some((_, earlier)) = earlier {
            RepeatedCall { times: earlier.times + 1, ..earlier }
        } else {
            // Something new has happened, so whatever was repeating starts its count again.
            self.restart_repeat_counts(at);
            if ending == CallOutcome::Done {
                self.turns.worked_at = at;
            }
            RepeatedCall { tool, times: 1, first_at: at.unwrap_or_default() }
        };
        if self.outcomes.len() == LOOP_MEMORY {
            self.outcomes.pop_front();
        }
        self.outcomes.push_back((outcome, repeated));
    }

    fn restart_repeat_counts(&mut self, at: Option<Timestamp>) {
        for (_, call) in &mut self.outcomes {
            call.times = 0;
            call.first_at = at.unwrap_or_default();
        }
    }

    pub fn forget_open_calls(&mut self) {
        self.open_calls.clear();
    }

    pub fn current_tool(&self) -> Option<&str> {
        self.open_calls.back().map(|call| call.tool.as_str())
    }

    pub fn context(&mut self, at: Option<Timestamp>, tokens: u64) {
        let Some(at) = at else { return };
        let compacted = std::mem::take(&mut self.compaction_unplotted);
        if !compacted && self.history.last().is_some_and(|last| last.tokens == tokens) {
            return;
        }
        self.history.push(ContextPoint { at, tokens, compacted });
        if self.history.len() > MAX_POINTS {
            self.history.remove(self.least_telling_point());
        }
    }

    /// The index of the history point to drop: the one whose neighbours are closest in time. Both
    /// sides of a compaction are kept, as are the latest points, which give the growth rate. With
    /// many compactions, the oldest point is dropped.
    fn least_telling_point(&self) -> usize {
        let older = &self.history[..MAX_POINTS - 8];
        if older.iter().filter(|point| point.compacted).count() > 4 {
            return 0;
        }
        (1..older.len() - 1)
            .filter(|&nth| !older[nth].compacted && !older[nth + 1].compacted)
            .min_by_key(|&nth| older[nth + 1].at.millis() - older[nth - 1].at.millis())
            .unwrap_or(0)
    }

    pub fn repeated(&self) -> Option<RepeatedCall> {
        let (_, call) = self.outcomes.iter().max_by_key(|(_, call)| call.times)?;
        (call.times > 1).then(|| call.clone())
    }

    /// Fills in the fields that are computed in the same way for every agent.
    pub fn describe(&self, observed: &mut Observed, coverage: Coverage, scan: &ScanContext<'_>) {
        observed.facts.turns = Turns { repeated: self.repeated(), ..self.turns.clone() };
        observed.facts.ready = coverage != Coverage::Partial;
        observed.facts.unreadable = coverage == Coverage::Unreadable;
        observed.session.last_activity_at = self.last_activity;
        observed.session.now = self.now();
        observed.facts.in_call = self.current_tool().is_some();
        if coverage == Coverage::Whole && scan.totals {
            observed.session.usage = Some(self.ledger.usage(scan.settings, scan.now));
            observed.session.history.clone_from(&self.history);
        }
    }
}
