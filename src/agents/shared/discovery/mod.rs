//! Finding sessions, and keeping what was found from one scan to the next.

pub mod cache;
pub mod context;
pub mod processes;
pub mod recent;
pub mod state;
pub mod subagents;
