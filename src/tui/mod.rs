//! The terminal interface: a message comes in, `update` changes the state and returns effects, and
//! `view` draws the state. Only effects do I/O, and slow ones run off the drawing thread.

mod app;
mod effects;
mod form;
mod job;
pub mod keys;
mod message;
mod obstacles;
mod overlay;
mod reader;
mod rows;
mod tab;
mod tty;
mod update;
mod view;

use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::Result;

use self::app::App;
use self::effects::Effects;
pub use self::effects::Source;
use self::message::{Effect, Message};
use self::tty::Tty;
use crate::model::time::Timestamp;
use crate::settings::reload::LiveSettings;

/// One tick a second is enough, because no countdown or age shows a smaller unit.
const TICK: Duration = Duration::from_secs(1);
const REPLAY_TICK: Duration = Duration::from_millis(200);

pub fn run(settings: LiveSettings, source: Source, color: bool) -> Result<()> {
    let (sender, messages) = mpsc::channel();
    let mut effects = Effects::start(settings, source, sender.clone())?;
    let mut app = App::new(effects.client.blank_status(), color);
    let outcome = Tty::open(sender)
        .and_then(|mut tty| event_loop(&mut app, &mut effects, &mut tty, &messages));
    effects.stop();
    outcome
}

fn event_loop(
    app: &mut App,
    effects: &mut Effects,
    tty: &mut Tty,
    messages: &Receiver<Message>,
) -> Result<()> {
    let mut next_tick = Instant::now();
    loop {
        let first = messages.recv_timeout(next_tick.saturating_duration_since(Instant::now())).ok();
        let mut batch: Vec<Message> = first.into_iter().chain(messages.try_iter()).collect();
        if Instant::now() >= next_tick {
            next_tick = Instant::now() + if app.replay.is_some() { REPLAY_TICK } else { TICK };
            batch.push(if tty::is_gone() { Message::Quit } else { Message::Tick });
        }
        for message in batch {
            let from_terminal = matches!(message, Message::Input(_));
            for effect in update::update(app, message, Timestamp::now()) {
                match effect {
                    Effect::Quit => return Ok(()),
                    Effect::Suspend => tty.suspend()?,
                    Effect::Edit(path) => effects.report(tty.edit(effects.client.host(), &path)?),
                    Effect::EditText(text) => {
                        effects.send(Message::Edited(tty.edit_text(effects.client.host(), &text)?));
                    }
                    Effect::Copy(text) => tty::copy(&text)?,
                    Effect::Background(task) => effects.run(task, &app.status),
                }
            }
            if from_terminal {
                tty.read_next();
            }
        }
        tty.draw(app)?;
    }
}

#[cfg(test)]
mod tests;
