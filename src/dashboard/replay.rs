//! Playing a trace to the pages, which can pause it, speed it up and move through it.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use tokio::sync::watch;

use super::feed::{Latest, servable};
use super::wire::{Playback, Steering};
use crate::api::history::Player;

const TICK: Duration = Duration::from_millis(200);
const FASTEST: u32 = 600;

pub struct Replay {
    player: Player,
    playing: bool,
    speed: u32,
    pages: watch::Sender<Latest>,
}

impl Replay {
    /// It plays only while it `is_watched`.
    pub fn start(
        player: Player,
        pages: watch::Sender<Latest>,
        is_watched: impl Fn() -> bool + Send + 'static,
    ) -> mpsc::SyncSender<Steering> {
        let mut replay = Self { player, playing: true, speed: 1, pages };
        let (sender, asked) = mpsc::sync_channel(64);
        replay.show();
        std::thread::spawn(move || {
            loop {
                match asked.recv_timeout(TICK) {
                    Ok(first) => replay.steer([first].into_iter().chain(asked.try_iter().take(64))),
                    Err(RecvTimeoutError::Timeout) if replay.playing && is_watched() => {
                        replay.player.advance(TICK * replay.speed);
                    }
                    Err(RecvTimeoutError::Timeout) => continue,
                    Err(RecvTimeoutError::Disconnected) => return,
                }
                replay.show();
            }
        });
        sender
    }

    /// Going back plays from the start, so of a scrubber's many positions only the last is sought.
    fn steer(&mut self, wishes: impl Iterator<Item = Steering>) {
        let mut wanted = None;
        for Steering { playing, speed, position } in wishes {
            let again = playing == Some(true) && wanted.is_none() && self.player.is_at_end();
            wanted = position.or(wanted).or(again.then_some(1));
            self.playing = playing.unwrap_or(self.playing && position.is_none());
            self.speed = speed.unwrap_or(self.speed).clamp(1, FASTEST);
        }
        if let Some(position) = wanted {
            self.player.seek(position);
        }
    }

    fn show(&mut self) {
        let Self { player, playing, speed, pages } = self;
        *playing &= !player.is_at_end();
        let playback = Playback {
            playing: *playing,
            speed: *speed,
            position: player.position(),
            length: player.length(),
        };
        pages.send_modify(|latest| {
            (latest.status, latest.clock, latest.playback) =
                (servable(player.status.clone()), Some(player.clock), Some(playback));
        });
    }
}
