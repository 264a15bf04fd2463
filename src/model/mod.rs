//! Plain data shared by every layer. Nothing here does I/O.

/// Declares enums whose variants have the same kebab-case name in JSON, the schema and `Display`.
macro_rules! named_enums {
    ($($(#[$attribute:meta])* pub enum $name:ident $variants:tt)+) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $(#[$attribute])*
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        pub enum $name $variants
    )+};
}

pub mod action;
pub mod caller;
pub mod chain;
pub mod change;
pub mod changeset;
pub mod error;
pub mod event;
pub mod execution;
pub mod ids;
pub mod later;
pub mod link;
pub mod message;
pub mod new_pane;
pub mod node;
pub mod now;
pub mod observed;
pub mod open_session;
pub mod origin;
pub mod pane;
pub mod payload;
pub mod quota;
pub mod reply;
pub mod report;
pub mod request;
pub mod screen;
pub mod search;
pub mod session;
pub mod setback;
pub mod settings;
pub mod spend;
pub mod state;
pub mod status;
pub mod text;
pub mod time;
pub mod timeline;
pub mod tokens;
pub mod usage;

/// Starts every message that we send, and tells our text from a person's in a transcript.
pub const MARKER: &str = "[agent-watchdog]";

/// An agent parks a policy by ending a reply with `[park <name>]`.
pub const PARK: &str = "[park ";
