//! The settings whose values are a few names.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

macro_rules! choices {
    ($($name:ident { $($value:ident),+ })+) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[derive(strum::Display, strum::VariantNames)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        pub enum $name { $($value),+ }
    )+};
}

choices! {
    NotifyOn { Blocked, Error, Stall, Loop, Cost, Finished }
    CriticalAction { Notify, Stop, Handoff, Resume }
    CacheAction { Notify, Handoff }
    Confirm { WhenAttached, Always, Never }
    Delivery { Auto, Terminal, Channel }
    LimitAction { Notify, Stop, Interrupt }
}
