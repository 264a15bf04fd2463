//! The kinds of event, and each kind's level, priority and fallback texts.

use strum::VariantNames;

named_enums! {
    #[derive(PartialOrd, Ord)]
    pub enum EventLevel {
        Info,
        Warn,
        Critical,
        Error,
        #[serde(other)]
        #[schemars(skip)]
        Unknown,
    }

    #[derive(PartialOrd, Ord, strum::EnumString, strum::VariantNames)]
    pub enum EventKind {
        Warn,
        Critical,
        CacheExpiry,
        Blocked,
        Error,
        Finished,
        Stall,
        Loop,
        Cost,
        Handoff,
        MessageHeld,
        MessageSent,
        MessageSkipped,
        MessageUnconfirmed,
        Control,
        Policy,
        Transition,
        HookFailed,
        Config,
        PushFailed,
        Test,
        Resume,
        Runaway,
        NoVerifier,
        NoEvidence,
        Budget,
        RepeatedFailure,
        NoRecovery,
        BlockedJoin,
        Incomplete,
        Quota,
        QuotaReset,
        Conflict,
        #[serde(other)]
        #[schemars(skip)]
        Unknown,
    }
}

pub struct EventSpec {
    pub level: EventLevel,
    /// The event reports trouble with a session, and is counted in digests and metrics.
    pub is_alert: bool,
    /// Replaces the event's text in a push without `details`. `None` if that text quotes nobody.
    pub outline: Option<&'static str>,
    /// The priority of the event's push, on ntfy's scale from 1 to 5.
    pub priority: u8,
    /// The event comes with an excerpt of what the agent is doing.
    pub has_excerpt: bool,
    /// Replaces a text that can quote a hook or a URL, for the dashboard and other machines.
    pub redacted: Option<&'static str>,
}

pub const BROKEN_SETTINGS: &str =
    "the settings file has an error; `agent-watchdog config validate` says what";
const LISTENER_FAILED: &str = "a hook or a push failed; `agent-watchdog events` says why";

impl EventKind {
    /// Every name but the last, `unknown`.
    pub const KNOWN: &[&str] = Self::VARIANTS.split_at(Self::Unknown as usize).0;

    pub fn spec(self) -> EventSpec {
        let info = |outline| EventSpec {
            level: EventLevel::Info,
            is_alert: false,
            outline,
            priority: 3,
            has_excerpt: false,
            redacted: None,
        };
        let warning = |outline| EventSpec { level: EventLevel::Warn, ..info(outline) };
        let alert = |outline| EventSpec { is_alert: true, ..warning(outline) };
        let urgent = |spec| EventSpec { priority: 4, ..spec };
        let quoting = |spec| EventSpec { has_excerpt: true, ..spec };
        let failure = |outline, redacted| EventSpec {
            level: EventLevel::Error,
            redacted: Some(redacted),
            ..info(Some(outline))
        };
        match self {
            Self::Warn | Self::CacheExpiry | Self::Conflict => alert(None),
            Self::Critical => EventSpec { level: EventLevel::Critical, priority: 5, ..alert(None) },
            Self::Blocked => quoting(urgent(alert(Some("it waits for your answer")))),
            Self::Error => {
                urgent(EventSpec { level: EventLevel::Error, ..alert(Some("its turn failed")) })
            }
            Self::Finished => quoting(info(None)),
            Self::Stall => quoting(alert(Some("it makes no progress"))),
            Self::Loop => quoting(alert(Some("it repeats one call, with the same result"))),
            Self::Cost | Self::Quota => urgent(alert(None)),
            Self::Handoff => info(Some("its handoff is written")),
            Self::MessageHeld => urgent(warning(None)),
            Self::MessageSent | Self::Test | Self::QuotaReset => info(None),
            Self::MessageSkipped => warning(Some("a message has not been sent")),
            Self::MessageUnconfirmed => urgent(warning(Some("a message may not have arrived"))),
            Self::Control => info(Some("it was interrupted, answered, closed or given a command")),
            Self::Policy => info(Some("there is news of its policy")),
            Self::Transition => quoting(info(Some("its state has changed"))),
            Self::HookFailed => failure("a hook failed", LISTENER_FAILED),
            Self::PushFailed => failure("a push failed", LISTENER_FAILED),
            Self::Config => failure("the settings file cannot be used", BROKEN_SETTINGS),
            Self::Resume => info(Some("there is news of its resume")),
            Self::Runaway => alert(Some("its execution goes on after a failed verification")),
            Self::NoVerifier => warning(Some("its execution has no verifier")),
            Self::NoEvidence => warning(Some("its execution has no evidence")),
            Self::Budget => urgent(alert(Some("its execution is at or near a budget"))),
            Self::RepeatedFailure => alert(Some("a node of its execution has failed again")),
            Self::NoRecovery => {
                warning(Some("a verifier of its execution failed, and nothing followed"))
            }
            Self::BlockedJoin => alert(Some("a node of its execution waits on one that failed")),
            Self::Incomplete => alert(Some("its execution was left with an attempt open")),
            Self::Unknown => info(Some("something has happened")),
        }
    }
}
