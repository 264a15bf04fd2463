//! Slow jobs, run off the engine's thread with a bound on how many run and how many wait.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

type Job = Box<dyn FnOnce() + Send>;

/// Its threads exist only while there is work.
pub struct Worker {
    shared: Arc<(Mutex<Queue>, Condvar)>,
    threads: usize,
    backlog: usize,
}

#[derive(Default)]
struct Queue {
    waiting: VecDeque<Job>,
    running: usize,
}

impl Worker {
    pub fn new(threads: usize, backlog: usize) -> Self {
        Self { shared: Arc::default(), threads, backlog }
    }

    /// Returns false, and drops the job, if too many are waiting.
    pub fn run(&self, job: impl FnOnce() + Send + 'static) -> bool {
        let mut queue = locked(&self.shared.0);
        if queue.waiting.len() >= self.backlog {
            return false;
        }
        queue.waiting.push_back(Box::new(job));
        let shared = Arc::clone(&self.shared);
        if queue.running < self.threads
            && std::thread::Builder::new().spawn(move || drain(&shared)).is_ok()
        {
            queue.running += 1;
        }
        true
    }

    pub fn is_idle(&self) -> bool {
        locked(&self.shared.0).running == 0
    }

    /// Waits for every job to end, or for the deadline.
    pub fn finish(&self, deadline: Instant) {
        let (queue, emptied) = &*self.shared;
        let patience = deadline.saturating_duration_since(Instant::now());
        drop(emptied.wait_timeout_while(locked(queue), patience, |queue| queue.running > 0));
    }
}

fn drain((queue, emptied): &(Mutex<Queue>, Condvar)) {
    loop {
        let mut queue = locked(queue);
        let Some(job) = queue.waiting.pop_front() else {
            queue.running -= 1;
            return emptied.notify_all();
        };
        drop(queue);
        job();
    }
}

/// What our mutexes guard is valid at every point, so another thread's panic need not spread.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
