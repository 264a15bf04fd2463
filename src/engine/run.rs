//! The engine's loop: when it wakes, and how it stops.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::deliver::LONGEST_SEND;
use super::socket::ControlSocket;
use super::{Engine, Input, Mode};
use crate::model::state::{Receipt, Sent};
use crate::model::time::Timestamp;
use crate::rules::delivery::receipt;

/// The longest that a change goes unnoticed when no file event tells of it.
pub const TICK: Duration = Duration::from_secs(2);
/// Replaces `TICK` once no agent has acted for `CALM`, if no message waits and file events work.
const CALM_TICK: Duration = Duration::from_secs(5);
const CALM: Duration = Duration::from_secs(10);
/// The time between steps in a brief run, such as `watch --once`, which has no file events.
pub const BRIEF_TICK: Duration = Duration::from_millis(200);
/// An agent writes a reply as a burst of lines. Waiting this long lets one step read them all.
const GATHER: Duration = Duration::from_millis(25);
/// The least time between two steps that file events cause.
const PACE: Duration = Duration::from_millis(120);
/// The first status waits up to this long for its panes, handoffs and policies.
const WARM_UP: Duration = Duration::from_millis(250);
/// How long a stopping engine waits for notifications, hooks and pills.
const STOP_WAIT: Duration = Duration::from_secs(3);
const BRIEF_STOP_WAIT: Duration = Duration::from_mins(1);

impl Engine {
    /// Runs until it is told to stop or, in a brief mode, until nothing is under way.
    pub fn run(&mut self) -> Result<()> {
        let settings = &self.settings.current.settings;
        tracing::info!("watching every {} ({})", settings.interval, settings.summary());
        self.restore_files()?;
        let mut inputs = self.warm_up();
        let (mut stopping_since, mut first) = (None, true);
        let mut scan_due = Instant::now();
        loop {
            let stepped_at = Instant::now();
            self.stopping |= inputs.iter().any(|input| matches!(input, Input::Stop));
            if self.stopping {
                stopping_since.get_or_insert(stepped_at);
            }
            let is_whole = if std::mem::take(&mut first) {
                self.respond(inputs, true);
                true
            } else {
                self.step(inputs, stepped_at >= scan_due)
            };
            let over = match stopping_since {
                // A send job is given time to finish, so that no text is left in an input box.
                Some(since) if self.deliveries.is_sending() => since.elapsed() > LONGEST_SEND,
                Some(since) => !self.deliveries.is_busy() || since.elapsed() > STOP_WAIT,
                None => self.mode.is_brief() && !self.has_unfinished_business(),
            };
            if over {
                self.stop();
                return Ok(());
            }
            let pace = if self.mode.is_brief() || self.stopping {
                BRIEF_TICK
            } else if self.outputs.is_calm(CALM) && !self.deliveries.is_busy() {
                CALM_TICK
            } else {
                TICK
            };
            // A step that read only some sessions does not delay the next whole scan.
            let next_scan = Instant::now() + self.scan_due_in().min(pace);
            scan_due = if is_whole { next_scan } else { scan_due.min(next_scan) };
            let due = self.outputs.due_at().map_or(scan_due, |write| write.min(scan_due));
            inputs = self.wait(stepped_at, due);
            self.restore_files()?;
        }
    }

    /// Scans until the background jobs have answered, and returns the inputs that came meanwhile.
    fn warm_up(&mut self) -> Vec<Input> {
        let deadline = Instant::now() + WARM_UP;
        let mut inputs = Vec::new();
        self.observe(true, 0);
        while !self.mode.is_brief()
            && (self.observer.report.awaits_answer || self.policy_reader.is_awaited())
            && Instant::now() < deadline
        {
            inputs.extend(self.inbox.inputs.recv_timeout(Duration::from_millis(5)));
            self.inbox.take_news();
            self.observe(false, 0);
        }
        inputs.extend(self.inbox.inputs.try_iter());
        // A wake that came after the last scan must still cause a step.
        if inputs.iter().any(|input| matches!(input, Input::Wake)) {
            self.inbox.handle.send(Input::Wake);
        }
        inputs
    }

    /// Recreates the lock and the socket if someone has deleted them.
    fn restore_files(&mut self) -> Result<()> {
        if let Some(holder) = self.state_file.keep_lock() {
            bail!("the lock file was deleted, and now {holder}");
        }
        if !self.mode.is_brief() && !self.socket.is_listening() {
            // Drop the old server first, or it would remove a new socket that reused its inode.
            self.socket = ControlSocket::Off;
            self.socket =
                ControlSocket::open(&self.settings.current.state_file, self.inbox.handle.clone());
        }
        Ok(())
    }

    /// Waits until the next step is due, and returns what has come in for it.
    fn wait(&self, stepped_at: Instant, mut due: Instant) -> Vec<Input> {
        let inputs = &self.inbox.inputs;
        while let Ok(input) = inputs.recv_timeout(due.saturating_duration_since(Instant::now())) {
            match input {
                Input::Wake => due = due.min((Instant::now() + GATHER).max(stepped_at + PACE)),
                urgent => return [urgent].into_iter().chain(inputs.try_iter()).collect(),
            }
        }
        Vec::new()
    }

    /// Whether a send, hook or push is in progress. `watch --once` also waits for its messages to
    /// show in their transcripts.
    fn has_unfinished_business(&self) -> bool {
        let awaited = |sent: &Sent| {
            sent.receipt == Receipt::Awaited
                && sent.at >= self.started_at
                && Timestamp::now().since(sent.at) <= receipt::RECEIPT_WAIT + TICK
        };
        let mut sends =
            self.state_file.state.sessions.values().flat_map(|memory| memory.outbox.sends());
        self.deliveries.is_busy()
            || self.outputs.listeners.is_busy()
            || (self.mode == Mode::Once && sends.any(awaited))
    }

    fn stop(&mut self) {
        let deadline =
            Instant::now() + if self.mode.is_brief() { BRIEF_STOP_WAIT } else { STOP_WAIT };
        if !self.mode.is_brief() {
            self.outputs.pills.show(&[], &self.observer, false);
            self.state_file.state.pills = self.outputs.pills.finish(deadline);
        }
        self.outputs.finish(deadline);
        for failure in self.outputs.listeners.take_failures() {
            self.act(failure);
        }
        if self.mode.is_brief() {
            self.deliveries.jobs.finish(deadline);
        }
        if !self.mode.is_standalone() {
            // No retry goes while no engine runs, so `status` must not promise one.
            let memories = self.state_file.state.sessions.values_mut();
            for recovery in memories.filter_map(|memory| memory.outbox.recovery.as_mut()) {
                recovery.next_try = None;
            }
        }
        let _ = self.state_file.save();
        self.publish(true, Some(Timestamp::now()));
        self.outputs.journal.write(&self.settings.current.settings, STOP_WAIT);
        self.socket = ControlSocket::Off;
        self.state_file.unlock();
        tracing::info!("stopped");
    }
}
