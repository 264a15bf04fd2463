//! Where decisions go: notifications, hooks, pills, the status file and the trace.

pub mod hooks;
pub mod notifier;
pub mod pills;
pub mod publish;
pub mod trace;
