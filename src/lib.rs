//! Watches coding agents and warns before a context fills, a prompt cache goes cold or an agent
//! sits stuck.
//!
//! The product is the `agent-watchdog` command; [`run`] is the only public item. Inside, a module
//! imports only from the rows below its own:
//!
//! ```text
//! cli tui dashboard mcp    front ends; of the next three rows they import only `api`
//! api        the one `Client`: in process, over the socket or with no engine running
//! engine     observe -> decide -> act -> publish
//! agents     terminals     rules (pure)     history
//! settings   flags, file and schema from the one definition
//! system     files, processes, child commands
//! model      plain data
//! ```

mod agents;
mod api;
mod cli;
mod dashboard;
mod engine;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod history;
mod mcp;
mod model;
mod rules;
mod settings;
mod system;
mod terminals;
mod tui;

pub use cli::run;
