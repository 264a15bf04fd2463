//! The agents by name, with what every front end must know of each.

use serde::{Deserialize, Deserializer};
use strum::{VariantArray, VariantNames};

use crate::model::text;

named_enums! {
    #[derive(Default, PartialOrd, Ord, Hash, strum::EnumString, VariantArray, VariantNames)]
    pub enum Provider {
        #[default]
        Claude,
        Codex,
        Pi,
        Opencode,
        /// A plain shell that `new` has started.
        Shell,
        // Settings refuse this value. It stands for a name in a later release's document.
        #[serde(skip_deserializing)]
        #[schemars(skip)]
        Unknown,
    }
}

impl Provider {
    /// Every name but the last, `unknown`.
    pub const KNOWN: &[&str] = <Self as VariantNames>::VARIANTS.split_at(Self::Unknown as usize).0;
    /// The coding agents, which are the variants before `Shell`.
    pub const AGENTS: &[Self] = <Self as VariantArray>::VARIANTS.split_at(Self::Shell as usize).0;

    /// Deserializes a provider. A name that only a later release knows becomes `Unknown`.
    pub fn known_or_unknown<'de, D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self::deserialize(serde_json::Value::deserialize(from)?).unwrap_or(Self::Unknown))
    }

    /// The name as the agent's makers write it.
    pub fn title(self) -> &'static str {
        match self {
            Self::Claude => "Claude Code",
            Self::Codex => "Codex",
            Self::Pi => "Pi",
            Self::Opencode => "OpenCode",
            Self::Shell => "a shell",
            Self::Unknown => "an unknown agent",
        }
    }

    /// The part of a session's id that tables show. Some agents' ids begin with a timestamp, so only
    /// their ends tell sessions apart. A short id that a person chose for a Pi session stays whole.
    pub fn short_id(self, id: &str) -> String {
        let length = id.chars().count();
        let short: String = match self {
            Self::Pi if length <= 12 => id.into(),
            Self::Codex | Self::Pi | Self::Opencode => {
                id.chars().skip(length.saturating_sub(8)).collect()
            }
            Self::Claude | Self::Shell | Self::Unknown => id.chars().take(8).collect(),
        };
        text::clean(&short)
    }

    /// The permission mode in which the agent may do anything on this machine without asking.
    pub fn bypass_mode(self) -> Option<&'static str> {
        match self {
            Self::Claude => Some("bypassPermissions"),
            Self::Codex => Some("danger-full-access"),
            Self::Pi | Self::Opencode | Self::Shell | Self::Unknown => None,
        }
    }
}
