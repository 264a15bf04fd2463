//! All that a front end may use. It reaches the engine, the agents, the terminals and the rules
//! through here alone.

mod answer;
mod attendance;
mod client;
mod daemon;
mod demo;
mod embedded;
pub mod history;
mod local;
mod resolve;
pub mod settings;
pub mod setup;
mod socket;
mod standalone;
mod start;
mod subscription;
mod wait;

pub use self::answer::PreparedAnswer;
pub use self::attendance::Attendance;
pub use self::client::{Client, Waiting};
pub use self::daemon::{Daemon, StatusFile};
pub use self::demo::{DEMO_AGENT, with_demo};
pub use self::embedded::{Embedded, EngineLock, WatchOptions, watch};
pub use self::start::{LAUNCHER, NewSession, run_launcher};
pub use self::subscription::{Subscription, Update};
pub use self::wait::Wait;
pub use crate::engine::Snapshot;
pub use crate::rules::Effect;
