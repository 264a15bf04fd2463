//! Slow questions, such as those put to another program, asked without holding up the asker.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

/// Tells a sleeping loop that there is something new to look at.
pub type Waker = Arc<dyn Fn() + Send + Sync>;

/// Holds the latest answer, and has at most one question in flight.
#[derive(Default)]
pub struct Probe<T> {
    pub latest: T,
    in_flight: Option<Receiver<T>>,
}

impl<T: Clone + PartialEq + Send + 'static> Probe<T> {
    /// Without a waker the question is answered here and now. With one it is asked on a thread,
    /// which wakes the caller if the answer differs from the last.
    pub fn ask(&mut self, waker: Option<&Waker>, question: impl FnOnce() -> T + Send + 'static) {
        let Some(waker) = waker.cloned() else {
            self.latest = question();
            return;
        };
        if self.in_flight.is_some() {
            return;
        }
        let (sender, receiver) = mpsc::channel();
        let before = self.latest.clone();
        let answer = move || {
            let answer = question();
            let differs = answer != before;
            if sender.send(answer).is_ok() && differs {
                waker();
            }
        };
        self.in_flight = std::thread::Builder::new().spawn(answer).ok().map(|_| receiver);
    }

    /// Takes the answer if it comes within `patience`.
    pub fn collect(&mut self, patience: Duration) {
        match self.in_flight.as_ref().map(|receiver| receiver.recv_timeout(patience)) {
            Some(Ok(answer)) => (self.latest, self.in_flight) = (answer, None),
            Some(Err(RecvTimeoutError::Disconnected)) => self.in_flight = None,
            Some(Err(RecvTimeoutError::Timeout)) | None => {}
        }
    }

    pub fn is_asking(&self) -> bool {
        self.in_flight.is_some()
    }
}
