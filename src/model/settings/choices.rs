//! The value types of the settings that choose among a few names.

macro_rules! choices {
    ($($name:ident { $($value:ident),+ })+) => {$(
        named_enums! {
            #[derive(strum::VariantNames)]
            pub enum $name { $($value),+ }
        }
    )+};
}

choices! {
    NotifyOn { Blocked, Error, Stall, Loop, Cost, Quota, Conflict, Finished }
    CriticalAction { Notify, Stop, Handoff, Resume }
    CacheAction { Notify, Handoff }
    Confirm { WhenAttached, Always, Never }
    Delivery { Auto, Terminal, Channel }
    LimitAction { Notify, Stop, Interrupt }
    ErrorAction { Notify, Retry }
}
