//! The one definition of the settings. Flags, the file, the schema, the reference page and the
//! TUI's form are all made from it.

mod automation;
mod choices;
mod dashboard_url;
mod push;
mod remote_host;
mod template;
mod thresholds;
mod values;

use std::path::{Path, PathBuf};
use strum::VariantNames;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::automation::{Artifacts, Hook, HookTrigger, NudgeLevel, Policy, Trigger, Workstream};
pub use self::choices::{
    CacheAction, Confirm, CriticalAction, Delivery, ErrorAction, LimitAction, NotifyOn,
};
pub use self::dashboard_url::DashboardUrl;
pub use self::push::{Push, PushFormat};
pub use self::remote_host::RemoteHost;
pub use self::template::{AT_LIMIT, MAX_MESSAGE, Placeholder, REMINDER, RETRY, Template};
pub use self::values::{Count, Dollars, ModelPrice, ModelWindow, Percent, Span};
use super::event::EventKind;
use super::session::{Provider, Session};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Group {
    General,
    Polling,
    Sessions,
    Thresholds,
    Messaging,
    Automation,
    Advanced,
}

/// How a value is typed on the command line and edited in the form.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ValueKind {
    Toggle,
    /// A number, with the name of its unit.
    Number(&'static str),
    Duration,
    Path,
    Url,
    Message,
    OneOf(&'static [&'static str]),
    /// Any of these names, separated by commas.
    AnyOf(&'static [&'static str]),
    /// A repeatable flag, with the name of one item.
    List(&'static str),
    Paths,
    /// JSON, which only the file can hold.
    Document,
}

impl ValueKind {
    pub fn is_list(self) -> bool {
        matches!(self, Self::AnyOf(_) | Self::List(_) | Self::Paths)
    }

    pub fn choices(self) -> Option<&'static [&'static str]> {
        match self {
            Self::OneOf(names) | Self::AnyOf(names) => Some(names),
            _ => None,
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Spec {
    pub key: &'static str,
    pub group: Group,
    pub kind: ValueKind,
    doc: &'static str,
}

impl Spec {
    pub fn find(key: &str) -> Option<&'static Self> {
        SPECS.iter().find(|spec| spec.key == key)
    }

    pub fn help(&self) -> &'static str {
        self.doc.trim()
    }
}

macro_rules! settings {
    ($($group:ident { $($(#[doc = $doc:literal])+ $key:literal $field:ident: $type:ty = $default:expr, $kind:expr;)+ })+) => {
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default)]
        pub struct Settings {
            $($(#[serde(rename = $key)] pub $field: $type,)+)+
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($($field: $default,)+)+ }
            }
        }

        pub const SPECS: &[Spec] = {
            use ValueKind::*;
            &[$($(Spec { key: $key, group: Group::$group, kind: $kind, doc: concat!($($doc),+) },)+)+]
        };
    };
}

settings! {
    General {
        /// Only log what would be done: notify nobody, send nothing and run no hook.
        "dry-run" dry_run: bool = false, Toggle;
        /// Log debug lines too, such as each session's figures and why a file was passed over.
        "verbose" verbose: bool = false, Toggle;
    }
    Polling {
        /// The time between two full scans of all files. Most changes are noticed at once, without waiting for a scan.
        "interval" interval: Span = Span::seconds(30), Duration;
        /// Forget a session with no live process once its transcript has been untouched this long.
        "stale-after" stale_after: Span = Span::minutes(6 * 60), Duration;
        /// Also list sessions that are known only from a recent transcript, and not from the agent's or the terminal's own records.
        "scan-transcripts" scan_transcripts: bool = true, Toggle;
    }
    Sessions {
        /// Watch only these sessions, each given as an id prefix or a short id.
        "session" session: Vec<String> = vec![], List("ID");
        /// Watch only sessions in or under these folders.
        "cwd" cwd: Vec<PathBuf> = vec![], Paths;
        /// Watch only these agents.
        "provider" provider: Vec<Provider> = vec![], AnyOf(Provider::KNOWN);
        /// The context window of a model, as MODEL=TOKENS. An entry with the model's exact id wins, and otherwise the one with the longest prefix.
        "model-window" model_window: Vec<ModelWindow> = vec![], List("MODEL=TOKENS");
        /// A model's price in dollars for a million tokens. Set this if the built-in table lacks the model or has it wrong.
        "model-price" model_price: Vec<ModelPrice> = vec![], List("MODEL=INPUT/OUTPUT/CACHE_READ");
        /// The window to assume for a model that nothing is known of.
        "context-window" context_window: Count = Count(200_000), Number("TOKENS");
        /// Claude Code's folders. If this is empty, we watch `$CLAUDE_CONFIG_DIR`, `~/.claude`, `~/.config/claude` and any folder that a running agent uses.
        "claude-dir" claude_dir: Vec<PathBuf> = vec![], Paths;
        /// Codex's folders. If this is empty, we watch `$CODEX_HOME`, `~/.codex` and any folder that a running agent uses.
        "codex-dir" codex_dir: Vec<PathBuf> = vec![], Paths;
        /// Pi's folders. If this is empty, we watch `$PI_CODING_AGENT_DIR`, `~/.pi/agent` and any folder that a running agent uses.
        "pi-dir" pi_dir: Vec<PathBuf> = vec![], Paths;
        /// OpenCode's data folders. If this is empty, we watch `$XDG_DATA_HOME/opencode`, `~/.local/share/opencode` and any folder that a running agent uses.
        "opencode-dir" opencode_dir: Vec<PathBuf> = vec![], Paths;
        /// Other machines to show too, over your own ssh, each as {"name": "box", "ssh": "dev@box"}.
        "hosts" hosts: Vec<RemoteHost> = vec![], Document;
    }
    Thresholds {
        /// Warn when the context is this full.
        "warn-context" warn_context: Percent = Percent(35.0), Number("PCT");
        /// Raise the critical alert when the context is this full. Must be above `warn-context`.
        "critical-context" critical_context: Percent = Percent(75.0), Number("PCT");
        /// Alert this long before a resting session's prompt cache expires. A cache whose whole lifetime is this short or shorter raises no alert.
        "cache-lead" cache_lead: Span = Span::minutes(10), Duration;
        /// Raise the cache alert only when the context is at least this full.
        "cache-min-context" cache_min_context: Percent = Percent(20.0), Number("PCT");
        /// Alert when a prompt has waited this long for an answer.
        "blocked-after" blocked_after: Span = Span::minutes(1), Duration;
        /// Repeat the alert about a waiting prompt this often, three times at most.
        "remind-blocked" remind_blocked: Span = Span::minutes(15), Duration;
        /// Warn when a turn has run this long with no progress in it or its subagents.
        "stall-after" stall_after: Span = Span::minutes(10), Duration;
        /// Warn when the same tool call has given the same result this many times.
        "loop-repeats" loop_repeats: Count<2> = Count(5), Number("COUNT");
        /// The most that a session may cost, in dollars at list price, together with the sessions that it was resumed from.
        "cost-limit" cost_limit: Option<Dollars> = None, Number("USD");
        /// The most that all sessions together may cost in one day.
        "daily-cost-limit" daily_cost_limit: Option<Dollars> = None, Number("USD");
        /// Warn when an account has used this much of one of its plan's usage windows.
        "warn-quota" warn_quota: Percent = Percent(80.0), Number("PCT");
        /// Once a usage window is this full, treat the account's sessions as if they were at a cost limit, until the window resets.
        "quota-limit" quota_limit: Option<Percent> = None, Number("PCT");
        /// Which alerts to raise besides those for context and cache.
        "notify-on" notify_on: Vec<NotifyOn> = vec![NotifyOn::Blocked, NotifyOn::Error, NotifyOn::Stall, NotifyOn::Loop, NotifyOn::Cost, NotifyOn::Quota, NotifyOn::Conflict], AnyOf(NotifyOn::VARIANTS);
    }
    Messaging {
        /// The master switch. While it is off, nothing is sent to any agent.
        "message-agents" message_agents: bool = false, Toggle;
        /// What to do at the critical threshold. With both `stop` and `handoff`, only the handoff is sent.
        /// `resume` asks for the handoff, and then begins a fresh session from it, in the same process.
        "on-critical" on_critical: Vec<CriticalAction> = vec![CriticalAction::Notify], AnyOf(CriticalAction::VARIANTS);
        /// How many times in a row a session may be resumed automatically.
        "max-resumes" max_resumes: Count<0> = Count(3), Number("COUNT");
        /// What to do at a cost limit or at `quota-limit`. Whatever you choose, policies stop nudging and nothing is resumed automatically.
        "on-limit" on_limit: Vec<LimitAction> = vec![LimitAction::Notify], AnyOf(LimitAction::VARIANTS);
        /// What to do when a turn has failed. `retry` tries it again when a usage limit resets, or after
        /// a growing pause in an outage.
        "on-error" on_error: Vec<ErrorAction> = vec![ErrorAction::Notify], AnyOf(ErrorAction::VARIANTS);
        /// How many times in a row a failed turn may be tried again.
        "max-retries" max_retries: Count<0> = Count(5), Number("COUNT");
        /// What to do when a cache is about to expire.
        "on-cache-expiry" on_cache_expiry: Vec<CacheAction> = vec![CacheAction::Notify], AnyOf(CacheAction::VARIANTS);
        /// When an automatic message waits for your yes. `when-attached` means while a TUI is open.
        "confirm" confirm: Confirm = Confirm::WhenAttached, OneOf(Confirm::VARIANTS);
        /// If you press no key in a TUI or a dashboard page for this long, it counts as closed, so messages no longer wait for your yes.
        "away-after" away_after: Option<Span> = None, Duration;
        /// Whether messages are typed into the `terminal`, go through the agent's own `channel`, or
        /// take whichever is safe.
        "delivery" delivery: Delivery = Delivery::Auto, OneOf(Delivery::VARIANTS);
        /// The request to stop. Takes {pct}, {minutes}, {handoffFile}, {now}, {sessionId} and {cwd}.
        "stop-message" stop_message: Template = Template(template::STOP.into()), Message;
        /// The request for a handoff, with the same placeholders.
        "handoff-message" handoff_message: Template = Template(template::HANDOFF.into()), Message;
        /// The request for a handoff before the cache expires, with the same placeholders.
        "cache-handoff-message" cache_handoff_message: Template = Template(template::CACHE_HANDOFF.into()), Message;
        /// How many times to remind an idle agent of a handoff that it has not written.
        "handoff-reminders" handoff_reminders: Count<0> = Count(1), Number("COUNT");
        /// The time from a request to its reminder, and between reminders.
        "remind-after" remind_after: Span = Span::minutes(5), Duration;
    }
    Automation {
        /// Commands to run on an event or on entering a state, each as {"on": [...], "run": [...]}.
        "hooks" hooks: Vec<Hook> = vec![], Document;
        /// Where to push alerts, each as {"to": URL, "format": "ntfy", "slack" or "json"}.
        "push" push: Vec<Push> = vec![], Document;
        /// The address at which a proxy such as `tailscale serve` offers the dashboard. The dashboard
        /// then accepts that host, and pushes link to it.
        "dashboard-url" dashboard_url: Option<DashboardUrl> = None, Url;
        /// Rules that wake, refocus or checkpoint an unattended agent, each with a name, a `when`
        /// and an owner.
        "policies" policies: Vec<Policy> = vec![], Document;
        /// How many workers a Pi session may have that are not stopped. The variable `WATCHDOG_PI_MAX_WORKERS` overrides this.
        "pi-max-workers" pi_max_workers: Count = Count(12), Number("COUNT");
        /// How many of a Pi session's workers may run at once. The variable `WATCHDOG_PI_MAX_CONCURRENT` overrides this.
        "pi-max-concurrent" pi_max_concurrent: Count = Count(4), Number("COUNT");
        /// How many levels of workers there may be. The variable `WATCHDOG_PI_MAX_DEPTH` overrides this.
        "pi-max-depth" pi_max_depth: Count = Count(3), Number("COUNT");
    }
    Advanced {
        /// Let `status.json`, traces and desktop notifications say what an agent is doing in its own words.
        "excerpts" excerpts: bool = true, Toggle;
        /// Show `ctx NN%` in cmux's sidebar, and in the tmux pane option `@watchdog`.
        "sidebar" sidebar: bool = true, Toggle;
        /// The file in which an engine keeps its state between runs. Unset means `~/.local/state/agent-watchdog/state.json`.
        /// A change needs a restart.
        "state-file" state_file: Option<PathBuf> = None, Path;
        /// Where an engine publishes what it sees. Unset means
        /// `~/.local/state/agent-watchdog/status.json`.
        "status-file" status_file: Option<PathBuf> = None, Path;
        /// The cmux command. If this is unset, we look on `PATH`, then in Homebrew's folders, then in the app bundle. `/dev/null` turns cmux off.
        "cmux-path" cmux_path: Option<PathBuf> = None, Path;
        /// How long events and traces are kept, for `events` and `replay`.
        "keep-traces" keep_traces: Span = Span::minutes(7 * 24 * 60), Duration;
        /// The tmux servers to look in, by socket path or `-L` name. Empty means all of your own.
        "tmux-socket" tmux_socket: Vec<String> = vec![], List("SOCKET");
    }
}

impl Settings {
    /// Returns a line such as `warn 35% · critical 75% · messaging off`.
    pub fn summary(&self) -> String {
        let dry_run = if self.dry_run { " · dry-run" } else { "" };
        let messaging = if self.message_agents { "on" } else { "off" };
        format!(
            "warn {}% · critical {}% · messaging {messaging}{dry_run}",
            self.warn_context.0, self.critical_context.0
        )
    }

    pub fn paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let files = [&mut self.state_file, &mut self.status_file, &mut self.cmux_path];
        files
            .into_iter()
            .flatten()
            .chain(&mut self.claude_dir)
            .chain(&mut self.codex_dir)
            .chain(&mut self.pi_dir)
            .chain(&mut self.opencode_dir)
            .chain(self.push.iter_mut().flat_map(|push| &mut push.token_file))
            .chain(self.policies.iter_mut().flat_map(Policy::paths_mut))
    }

    /// Lists the `cwd` filters of the settings, the hooks and the policies.
    pub fn folder_filters_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let of_hooks = self.hooks.iter_mut().flat_map(|hook| &mut hook.cwd);
        self.cwd
            .iter_mut()
            .chain(of_hooks)
            .chain(self.policies.iter_mut().flat_map(|policy| &mut policy.cwd))
    }

    /// Hides the push URLs, because the status document is copied into traces and bug reports.
    pub fn without_secrets(&self) -> Self {
        let push = self
            .push
            .iter()
            .map(|push| Push { to: format!("{}/…", push.origin()), ..push.clone() });
        Self { push: push.collect(), ..self.clone() }
    }

    /// The agent's folders that the user has named.
    pub fn folders_of(&self, provider: Provider) -> &[PathBuf] {
        match provider {
            Provider::Claude => &self.claude_dir,
            Provider::Codex => &self.codex_dir,
            Provider::Pi => &self.pi_dir,
            Provider::Opencode => &self.opencode_dir,
            Provider::Shell | Provider::Unknown => &[],
        }
    }

    /// Whether both settings find the same sessions and measure them alike.
    pub fn sees_as(&self, other: &Self) -> bool {
        (&self.session, &self.cwd, &self.provider) == (&other.session, &other.cwd, &other.provider)
            && Provider::AGENTS
                .iter()
                .all(|agent| self.folders_of(*agent) == other.folders_of(*agent))
            && (self.stale_after, self.scan_transcripts)
                == (other.stale_after, other.scan_transcripts)
            && (&self.model_window, self.context_window)
                == (&other.model_window, other.context_window)
            && (self.warn_context, self.critical_context)
                == (other.warn_context, other.critical_context)
    }

    /// Splits an id, a name or a path into the host that prefixes it and the rest.
    pub fn host_of<'m>(&self, marked: &'m str) -> Option<(&RemoteHost, &'m str)> {
        self.hosts.iter().find_map(|host| Some((host, host.unmark(marked)?)))
    }

    /// Whether the user wants to be notified of this kind of event.
    pub fn wants_alert(&self, kind: EventKind) -> bool {
        let chosen = |alert| self.notify_on.contains(&alert);
        match kind {
            EventKind::Critical => self.on_critical.contains(&CriticalAction::Notify),
            EventKind::CacheExpiry => self.on_cache_expiry.contains(&CacheAction::Notify),
            EventKind::Blocked => chosen(NotifyOn::Blocked),
            EventKind::Error => {
                chosen(NotifyOn::Error) && self.on_error.contains(&ErrorAction::Notify)
            }
            EventKind::Quota | EventKind::QuotaReset => chosen(NotifyOn::Quota),
            EventKind::Finished => chosen(NotifyOn::Finished),
            EventKind::Conflict => chosen(NotifyOn::Conflict),
            EventKind::Stall => chosen(NotifyOn::Stall),
            EventKind::Loop => chosen(NotifyOn::Loop),
            EventKind::Cost => {
                chosen(NotifyOn::Cost) && self.on_limit.contains(&LimitAction::Notify)
            }
            EventKind::Budget => self.on_limit.contains(&LimitAction::Notify),
            _ => true,
        }
    }

    pub fn watches_provider(&self, provider: Provider) -> bool {
        self.provider.is_empty() || self.provider.contains(&provider)
    }

    pub fn watches(&self, session: &Session) -> bool {
        selects(&self.session, &self.cwd, session)
    }

    /// Says which settings may be hiding a session, if any are set.
    pub fn filter_note(&self) -> Option<String> {
        let set = [
            ("session", self.session.len()),
            ("cwd", self.cwd.len()),
            ("provider", self.provider.len()),
        ];
        let keys: Vec<&str> =
            set.iter().filter(|(_, values)| *values > 0).map(|(key, _)| *key).collect();
        (!keys.is_empty()).then(|| {
            format!(
                "sessions are filtered by {}; see `agent-watchdog config show`",
                keys.join(" and ")
            )
        })
    }

    pub fn window_override(&self, model: &str) -> Option<u64> {
        let matching = self.model_window.iter().filter(|entry| model.starts_with(&entry.model));
        matching.max_by_key(|entry| entry.model.len()).map(|entry| entry.tokens)
    }
}

/// Whether the session matches both lists. Any one value matches, and an empty list matches all.
pub(super) fn selects(ids: &[String], folders: &[PathBuf], session: &Session) -> bool {
    let under = |folder: &PathBuf| {
        session.cwd.as_deref().is_some_and(|cwd| Path::new(cwd).starts_with(folder))
    };
    (ids.is_empty() || ids.iter().any(|id| session.answers_to(id)))
        && (folders.is_empty() || folders.iter().any(under))
}
