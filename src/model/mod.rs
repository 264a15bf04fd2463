//! Plain data shared by every layer. Nothing here does I/O.

/// Declares an enum whose variants each have one public name, used in JSON, flags and text alike.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal),+ $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $(#[$meta])*
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $text)] $variant),+
        }

        impl $crate::model::Named for $name {
            const ALL: &'static [Self] = &[$(Self::$variant),+];
            const NAMES: &'static [&'static str] = &[$($text),+];

            fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad($crate::model::Named::name(*self))
            }
        }
    };
}

pub mod event;
pub mod observed;
pub mod report;
pub mod request;
pub mod screen;
pub mod session;
pub mod settings;
pub mod state;
pub mod status;
pub mod text;
pub mod time;

pub trait Named: Copy + 'static {
    const ALL: &'static [Self];
    const NAMES: &'static [&'static str];

    fn name(self) -> &'static str;

    fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|value| value.name() == name)
    }
}

/// Starts every message that we send, and tells our text from a person's in a transcript.
pub const MARKER: &str = "[agent-watchdog]";

/// An agent parks a policy by ending a reply with `[park <name>]`.
pub const PARK: &str = "[park ";
