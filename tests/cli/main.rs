//! The real binary, run in scratch homes with stand-ins for every program that it calls.

#![allow(clippy::unwrap_used, reason = "helpers fail their test by panicking")]

mod alerts;
mod answers;
mod api;
mod changes;
mod claude_cache;
mod claude_compaction;
mod claude_context;
mod claude_discovery;
mod claude_state;
mod codex;
mod consent;
mod copies;
mod cost;
mod dashboard;
mod delivery;
mod executions;
mod faults;
mod generated;
mod history;
mod hooks;
mod hosts;
mod integrate;
mod layers;
mod limits;
mod load;
mod messages;
mod never_lost;
mod now;
mod pi;
mod policies;
mod push;
mod quota;
mod released;
mod resume;
mod roots;
mod scripts;
mod settings;
mod setup;
mod standalone;
mod status;
mod support;
mod traces;
mod tui;
mod verdict;
