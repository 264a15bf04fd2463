//! What one session's messages add up to. Only the messages that can still change are read again.

use std::collections::{HashSet, VecDeque};
use std::io;

use super::database::{Database, MessageRow, SessionRow};
use super::decode;
use super::message::{CallStatus, Message, ModelName, Part, Role};
use crate::agents::shared::pricing::ledger::Charge;
use crate::agents::shared::pricing::price::Prices;
use crate::agents::shared::transcript::activity::{Activity, Decoded};
use crate::agents::shared::transcript::conversation::{Conversation, Turn};
use crate::model::observed::ReplyCost;
use crate::model::setback::Setback;
use crate::model::settings::Settings;
use crate::model::time::Timestamp;

/// Calls and their output are read only for this many of the latest messages. That is enough to
/// see a loop, and it keeps a long session as cheap to read as a short one.
const DETAILED: usize = 40;
const MAX_PROMPTS: usize = 64;

#[derive(Default)]
pub struct Summary {
    pub conversation: Conversation,
    pub turn: Turn,
    pub turn_since: Option<Timestamp>,
    /// The latest turn failed in a way that time may cure.
    pub is_outage: bool,
    pub is_compacting: bool,
    /// The size and the model of the latest request that has output, which OpenCode's footer shows.
    pub context: Option<(u64, ModelName)>,
    /// When the model last got a request that it did not refuse.
    pub asked_at: Option<Timestamp>,
    pub uses_cache: bool,
    /// When the latest request began, if a call of its shows no sign yet of having been allowed.
    pub may_be_asking_since: Option<Timestamp>,
    /// The times of the latest prompts that have no marker of ours, oldest first.
    pub prompts: VecDeque<Timestamp>,
    pub replies: Vec<ReplyCost>,
    /// The time and the id of the message from which the next read begins.
    resume_at: Option<(i64, String)>,
    /// The records of that message and of later ones that have been taken in already.
    taken: HashSet<(String, usize)>,
}

impl Summary {
    pub fn refresh(
        &mut self,
        database: &Database,
        session: &SessionRow,
        settings: &Settings,
    ) -> io::Result<()> {
        let since = self.resume_at.as_ref().map_or(0, |(created, _)| *created);
        let mut rows = database.messages(&session.id, since)?;
        if let Some((_, id)) = &self.resume_at {
            if let Some(first) = rows.iter().position(|row| row.id == *id) {
                rows.drain(..first);
            } else {
                // An undo has deleted messages that were counted.
                *self = Self::default();
                rows = database.messages(&session.id, 0)?;
            }
        }
        let mut ended_at = None;
        for (nth, MessageRow { id, created, data }) in rows.iter().enumerate() {
            let message = Message::parse(data)?;
            let is_detailed = message.role == Role::User || nth + DETAILED >= rows.len();
            let parts = if is_detailed { database.parts(id)? } else { Vec::new() };
            if message.role == Role::Assistant || self.resume_at.is_none() {
                self.resume_at = Some((*created, id.clone()));
                self.taken.retain(|(message, _)| message >= id);
            }
            let is_copy = message.created_at() < session.created_at;
            for (index, record) in message.records(data, &parts).into_iter().enumerate() {
                if let Some(record) = record
                    && self.taken.insert((id.clone(), index))
                {
                    let decoded = decode::record(record.as_bytes()).unwrap_or_default();
                    self.take(decoded, is_copy, settings);
                }
            }
            match message.role {
                Role::Assistant => {
                    self.note_request(&message, &parts);
                    ended_at = message.time.completed;
                }
                // An interrupt or a failure also drops the prompts that waited behind the request.
                Role::User
                    if ended_at > Some(*created)
                        && matches!(self.turn, Turn::Interrupted | Turn::Failed(_)) => {}
                Role::User => self.set_turn(Turn::Open, message.created_at()),
            }
        }
        if self.turn != Turn::Open {
            self.conversation.end_turn();
        }
        Ok(())
    }

    fn take(
        &mut self,
        Decoded { at, activities }: Decoded<'_>,
        is_copy: bool,
        settings: &Settings,
    ) {
        self.conversation.active(at);
        let read_at = self.conversation.turns.marked_read_at;
        for activity in &activities {
            let Activity::Charge(charge) = activity else {
                self.conversation.take(at, activity, false);
                continue;
            };
            // What a fork has copied was paid for by its source.
            if !is_copy {
                self.note_reply(at.unwrap_or_default(), charge, settings);
                self.conversation.take(at, activity, false);
            }
            self.conversation.context(at, charge.tokens.prompt() + charge.tokens.output);
        }
        // OpenCode stores a prompt at once, but the model gets it only with the next request.
        self.conversation.turns.marked_read_at = read_at;
        let human_at = self.conversation.turns.human_at;
        if human_at > self.prompts.back().copied() {
            self.prompts.extend(human_at);
            self.prompts.drain(..self.prompts.len().saturating_sub(MAX_PROMPTS));
        }
    }

    fn note_reply(&mut self, at: Timestamp, charge: &Charge<'_>, settings: &Settings) {
        let ledger = &mut self.conversation.ledger;
        if !charge.id.is_some_and(|id| ledger.has_counted(id)) {
            let usage = Prices::of(ledger.rate_of(charge), settings).usage(charge.tokens);
            let (output_tokens, usd) = (usage.output_tokens, usage.spend().usd());
            self.replies.push(ReplyCost { at, output_tokens, fed_tokens: usage.fed_tokens(), usd });
        }
    }

    fn note_request(&mut self, message: &Message<'_>, parts: &[String]) {
        let created_at = Some(message.created_at());
        self.conversation.active(created_at);
        let turns = &mut self.conversation.turns;
        if turns.marked_read_at < turns.marked_at && turns.marked_at <= created_at {
            turns.marked_read_at = created_at;
        }
        let parts: Vec<Part<'_>> = parts.iter().map(|raw| Part::parse(raw)).collect();
        let calls: Vec<&Part<'_>> =
            parts.iter().filter(|part| part.kind.name() == "tool").collect();
        let is_unconfirmed = |call: &&Part<'_>| {
            call.state.status == CallStatus::Running && !call.state.metadata.is_present()
        };
        self.may_be_asking_since = calls.iter().any(is_unconfirmed).then(|| message.created_at());
        self.is_compacting = message.is_open() && message.summary.is_true();
        if let Some(counts) = message.tokens.filter(|counts| counts.total() > 0) {
            self.uses_cache = counts.cache.read > 0 || counts.cache.write > 0;
            self.asked_at = Some(message.created_at());
            if counts.output > 0
                && let Some((provider, id)) = message.provider.clone().zip(message.model.clone())
            {
                self.context = Some((counts.total(), ModelName { provider, id, variant: None }));
            }
        } else if parts.iter().any(|part| part.kind.name() == "step-start") {
            self.asked_at = Some(message.created_at());
        }
        let Some(completed) = message.time.completed.map(Timestamp::from_millis) else {
            return self.set_turn(Turn::Open, message.created_at());
        };
        self.is_outage = message.error.as_ref().is_some_and(|failure| {
            failure.data.status_code.map_or(failure.data.is_retryable, Setback::is_transient)
        });
        let turn = ending(message, &calls);
        if turn == Turn::Finished {
            self.conversation.turns.finished_at = Some(completed);
        }
        self.set_turn(turn, completed);
    }

    fn set_turn(&mut self, turn: Turn, at: Timestamp) {
        if turn != Turn::Open || self.turn != Turn::Open {
            self.turn_since = Some(at);
        }
        self.turn = turn;
    }
}

/// The state in which a request that has ended leaves its turn.
fn ending(message: &Message<'_>, calls: &[&Part<'_>]) -> Turn {
    match (&message.error, message.finish.as_deref()) {
        (Some(failure), _) if failure.is_interrupt() => Turn::Interrupted,
        (Some(failure), _) => Turn::Failed(match failure.data.status_code {
            Some(status) => format!("API error {status}"),
            None => crate::model::text::excerpt(&failure.name, 60),
        }),
        (None, Some(_)) if calls.iter().any(|call| decode::ends_turn(call)) => Turn::Interrupted,
        // Some providers say `stop` after a call, and OpenCode goes on all the same.
        (None, Some(finish)) if finish == "tool-calls" || !calls.is_empty() => Turn::Open,
        // A person's own shell command has a call and no finish. An interrupt between retries has neither.
        (None, None) if calls.is_empty() => Turn::Interrupted,
        (None, _) => Turn::Finished,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_message_is_read_by_the_first_request_that_follows_it() {
        let mut summary = Summary::default();
        let activities =
            vec![Activity::Prompt { text: "[agent-watchdog] stop".into(), typed: true }];
        let at = Some(Timestamp::from_millis(2_000));
        summary.take(Decoded { at, activities }, false, &Settings::default());
        let tokens = serde_json::json!({"input": 0, "output": 0, "reasoning": 0, "cache": {"read": 0, "write": 0}});
        for (created, read) in [(1_000, None), (3_000, Some(3_000)), (4_000, Some(3_000))] {
            let data =
                serde_json::json!({"role": "assistant", "providerID": "p", "modelID": "m", "cost": 0, "tokens": tokens, "time": {"created": created}}).to_string();
            summary.note_request(&Message::parse(&data).unwrap(), &[]);
            assert_eq!(summary.conversation.turns.marked_read_at, read.map(Timestamp::from_millis));
        }
    }
}
