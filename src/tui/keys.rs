//! The key table, which drives dispatch, the footer, the help screen and the key reference.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::tab::Tab;
use crate::system::service::ServiceOperation;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Sessions,
    Events,
    Handoffs,
    Config,
    Spend,
    History,
    Restore,
    Replay,
    Global,
    Moving,
    Confirm,
    Reader,
    Writing,
    Form,
    Answer,
    Plan,
    Executions,
    Pick,
    Question,
    Line,
    Lines,
    Choices,
    Policies,
    Pager,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyAction {
    Move(isize),
    Page(isize),
    Show(Tab),
    CycleTab(usize),
    Quit,
    Suspend,
    Help,
    Problems,
    Refresh,
    TakeOver,
    Service(ServiceOperation),
    Log,
    StatusFile,
    Away,
    OpenPending,
    Answer,
    New,
    Policies,
    Focus,
    NextNeedingYou,
    Filter,
    ClearFilter,
    Sort,
    ShowEnded,
    Fold(Option<bool>),
    Handoff,
    Stop,
    Message,
    FollowUp,
    Interrupt,
    Retry,
    Inspect,
    ViewPane,
    Executions,
    Level,
    OnlySession,
    FullText,
    OpenInEditor,
    Copy,
    Mark,
    Turn(isize),
    Match(isize),
    ToggleAll,
    NextField(isize),
    NewLine,
    GiveReason,
    Resume,
    Reopen,
    Restore,
    CloseSession,
    Changes,
    SearchTools,
    EditSetting,
    ResetSetting,
    GroupBy,
    NextPeriod,
    Play,
    Step(isize),
    Speed(bool),
    Yes,
    No,
    Deny,
    EditText,
    ClearLine,
    Toggle,
    Submit,
    Close,
}

pub struct Binding {
    pub scope: Scope,
    /// The names of the keys, separated by spaces. The footer shows the first.
    pub keys: &'static str,
    pub action: KeyAction,
    /// The label in the footer. A binding with an empty label is not shown there.
    pub label: &'static str,
    pub help: &'static str,
}

macro_rules! bindings {
    ($($scope:ident { $($keys:literal $action:expr, $label:literal, $help:literal;)+ })+) => {
        pub const BINDINGS: &[Binding] = {
            use KeyAction::*;
            &[$($(Binding { scope: Scope::$scope, keys: $keys, action: $action, label: $label, help: $help },)+)+]
        };
    };
}

bindings! {
    Sessions {
        "Enter" Focus, "focus", "Go to the session's terminal, or reopen it if it has ended";
        "A" Answer, "answer", "Answer its permission prompt, question or plan";
        "r" Retry, "retry", "Have it try again, if you like with another model or effort";
        "i" Inspect, "read", "Read its conversation, which marks it as read";
        "m" Message, "message", "Write it a prompt, which starts a turn or steers the running one";
        "N" New, "new", "Start an agent or a shell";
        "n" NextNeedingYou, "next", "Select the next session that needs you";
        "x" Interrupt, "interrupt", "Interrupt the turn, or the selected subagent";
        "h" Handoff, "handoff", "Ask for a handoff";
        "t" Mark, "mark", "Mark or unmark the row. m, f, r, h, s and x then act on every marked row";
        "/" Filter, "filter", "Filter by name, folder, branch, title, model, agent, state or id";
        "s" Stop, "stop", "Ask it to stop at a safe point. For a Claude Code subagent, ask its parent to stop it";
        "f" FollowUp, "", "Write it a prompt for when the running turn ends";
        "Esc" ClearFilter, "", "Clear the filter and the marks";
        "v" ViewPane, "view", "Watch its pane, read-only";
        "d" Changes, "", "Show the files that it has changed, with their diffs";
        "K" CloseSession, "", "Close it, if it is idle";
        "E" Executions, "", "Draw the executions, its own first, to stop one or retry a node";
        "Space" Fold(None), "subagents", "Show or hide its subagents";
        "Right" Fold(Some(true)), "", "Show its subagents";
        "Left" Fold(Some(false)), "", "Hide its subagents";
        "o" Sort, "sort", "Sort by urgency, context, cache, activity, cost or name";
        "e" ShowEnded, "ended", "Show or hide ended sessions";
    }
    Events {
        "Enter" Focus, "go to session", "Select the event's session and go to its terminal";
        "Space" FullText, "full text", "Show the whole event";
        "l" Level, "level", "Show all events, warnings and worse, or only the worst";
        "s" OnlySession, "session", "Show only this session's events, or everyone's";
        "/" Filter, "filter", "Filter by text";
        "Esc" ClearFilter, "", "Clear the filters";
    }
    Handoffs {
        "PgDn J" Page(1), "scroll", "Scroll the document down";
        "PgUp K" Page(-1), "", "Scroll the document up";
        "r" Resume, "resume", "Start a fresh agent from it in a new pane";
        "e" OpenInEditor, "edit", "Open it in $VISUAL or $EDITOR";
        "p" Copy, "copy path", "Copy its path to the clipboard";
        "Enter" Focus, "focus", "Go to its session's terminal";
    }
    Config {
        "Enter Space" EditSetting, "edit", "Edit the setting, or flip a switch";
        "d" ResetSetting, "default", "Remove it from the file, so that its default applies";
        "e" OpenInEditor, "open file", "Open the settings file in $VISUAL or $EDITOR";
        "/" Filter, "filter", "Filter by name or description";
        "Esc" ClearFilter, "", "Clear the filter";
    }
    Spend {
        "b" GroupBy, "group", "Group by day, project, model, agent, session, host, week or month";
        "p" NextPeriod, "period", "Show 7 days, 30 days, all of the history or today";
    }
    History {
        "/" Filter, "search", "Search every session, of any age, as you type";
        "Enter i" Inspect, "read", "Read the conversation from that place";
        "r" Reopen, "reopen", "Open the conversation again in a new pane, or go to it if it is open";
        "d" Changes, "changes", "Show the files that it has changed, with their diffs";
        "t" SearchTools, "tools", "Search tool calls and their output too, or stop doing so";
        "Esc" ClearFilter, "", "Clear the search";
    }
    Replay {
        "Space" Play, "play/pause", "Play or pause";
        "." Step(1), "step", "Step to the next change";
        "," Step(-1), "back", "Step to the change before";
        "+ =" Speed(true), "faster", "Play faster";
        "-" Speed(false), "slower", "Play slower";
    }
    Global {
        "1" Show(Tab::Sessions), "", "Sessions";
        "2" Show(Tab::Events), "", "Events";
        "3" Show(Tab::Handoffs), "", "Handoffs";
        "4" Show(Tab::Config), "", "Config";
        "5" Show(Tab::Spend), "", "Spend";
        "6" Show(Tab::History), "", "History";
        "Tab" CycleTab(1), "", "The next pane";
        "Shift-Tab" CycleTab(Tab::ALL.len() - 1), "", "The pane before";
        "c" OpenPending, "", "Open a pending message, to confirm or reject it";
        "a" Away, "away", "Say yes in advance to every automatic message, until the next key";
        "U" Restore, "", "Restore the sessions that a reboot or a dead terminal has ended";
        "P" Policies, "", "Show the policies and their last decisions";
        "!" Problems, "", "Show every problem with its fix";
        "R" Refresh, "", "Scan everything now";
        "T" TakeOver, "", "Run the engine here, when no daemon is";
        "S" Service(ServiceOperation::Start), "", "Start the service, and hand over to it";
        "X" Service(ServiceOperation::Stop), "", "Stop the service";
        "B" Service(ServiceOperation::Restart), "", "Restart the service";
        "L" Log, "", "Read the log";
        "O" StatusFile, "", "Read the status document";
        "?" Help, "help", "Show the keys";
        "Ctrl-Z" Suspend, "", "Suspend";
        "q Ctrl-C" Quit, "quit", "Quit";
    }
    Moving {
        "Down j" Move(1), "", "Down";
        "Up k" Move(-1), "", "Up";
        "PgDn" Move(10), "", "Ten down";
        "PgUp" Move(-10), "", "Ten up";
        "Home g" Move(isize::MIN), "", "To the top";
        "End G" Move(isize::MAX), "", "To the bottom";
    }
    Reader {
        "Esc q Ctrl-C" Close, "close", "Close the reader";
        "m" Message, "reply", "Write a prompt";
        "A" Answer, "answer", "Answer its permission prompt, question or plan";
        "Enter" Toggle, "open call", "Open or close the tool call under the cursor";
        "[" Turn(-1), "turn up", "Go to the prompt before";
        "]" Turn(1), "turn down", "Go to the next prompt";
        "/" Filter, "search", "Search the whole conversation, in any letter case";
        "y" Copy, "copy", "Copy the prompt, reply or call under the cursor";
        "n" Match(-1), "", "Go to an earlier match";
        "N" Match(1), "", "Go to a later match";
        "d" Changes, "", "Show the files that it has changed, with their diffs";
        "o" ToggleAll, "", "Open or close every tool call";
        "PgDn Space" Page(1), "", "A page down";
        "PgUp b" Page(-1), "", "A page up";
        "f" FollowUp, "", "Write a prompt for when the running turn ends";
        "x" Interrupt, "", "Interrupt the turn";
        "?" Help, "help", "Show the keys";
        "Ctrl-Z" Suspend, "", "Suspend";
    }
    Writing {
        "Enter" Submit, "done", "Finish. A prompt goes on to the confirm dialog";
        "Alt-Enter Ctrl-J" NewLine, "new line", "Start a new line";
        "Ctrl-G" OpenInEditor, "editor", "Go on in $VISUAL or $EDITOR";
        "Ctrl-U" ClearLine, "", "Delete to the start of the line";
        "Esc Ctrl-C" Close, "close", "Close. A prompt's draft is kept";
    }
    Form {
        "Enter" Submit, "review", "Check it, and ask whether to start";
        "Tab" NextField(1), "next field", "The next field";
        "Shift-Tab" NextField(-1), "", "The field before";
        "Down" Move(1), "choose", "The next agent, or the next recent folder";
        "Up" Move(-1), "", "The agent or the folder before";
        "Esc Ctrl-C" Close, "close", "Close. With a prompt in it, the form is kept";
        "Alt-Enter Ctrl-J" NewLine, "new line", "Start a new line of the prompt";
        "Ctrl-G" OpenInEditor, "editor", "Write the prompt in $VISUAL or $EDITOR";
        "Ctrl-U" ClearLine, "", "Delete to the start of the line";
    }
    Confirm {
        "y" Yes, "send", "Send it. No other key does";
        "n" No, "no", "Do not send it. A pending message is rejected";
        "e" EditText, "edit", "Edit the text";
        "Esc Ctrl-C" Close, "close", "Close. A pending message goes on waiting";
    }
    Answer {
        "y" Yes, "yes", "Allow it this once, or give the choices that are marked";
        "d" Deny, "deny", "Deny it";
        "Space Enter" Toggle, "mark", "Mark a choice, or write your own answer";
        "r" GiveReason, "deny with reason", "Deny it, and say why";
        "Esc n Ctrl-C" Close, "close", "Close, and leave it waiting";
    }
    Plan {
        "y" Yes, "approve", "Approve it, in the chosen mode";
        "Tab Space" Toggle, "mode", "Choose the permission mode that follows";
        "r d" GiveReason, "send back", "Send it back, with your feedback";
        "Esc n Ctrl-C" Close, "close", "Close, and leave it waiting";
    }
    Executions {
        "x" Stop, "stop", "Stop an execution, and interrupt its agents";
        "r" Retry, "retry", "Retry a node that failed or was stopped";
    }
    Restore {
        "y" Yes, "restore", "Reopen the sessions that are ticked";
        "Space" Toggle, "tick", "Tick or untick";
        "f" Deny, "forget", "Take the sessions that are ticked off the list";
        "Esc n q Ctrl-C" Close, "later", "Close. U opens the list again";
    }
    Pick {
        "Enter" Submit, "pick", "Pick it";
        "Esc q Ctrl-C" Close, "cancel", "Cancel";
    }
    Question {
        "y" Yes, "yes", "Do it";
        "n Esc Ctrl-C" Close, "no", "Leave it";
    }
    Line {
        "Enter" Submit, "done", "Accept";
        "Ctrl-U" ClearLine, "", "Delete to the start of the line";
        "Esc Ctrl-C" Close, "cancel", "Cancel";
    }
    Lines {
        "Ctrl-S" Submit, "save", "Save. Enter starts a new line";
        "Ctrl-U" ClearLine, "", "Delete to the start of the line";
        "Esc Ctrl-C" Close, "cancel", "Cancel";
    }
    Choices {
        "Space" Toggle, "tick", "Tick or untick";
        "Enter" Submit, "save", "Save";
        "Esc Ctrl-C" Close, "cancel", "Cancel";
    }
    Policies {
        "Space p" Toggle, "pause/resume", "Pause the policy, or set it going again";
        "Esc q Ctrl-C" Close, "close", "Close";
    }
    Pager {
        "Esc q Enter ? Ctrl-C" Close, "close", "Close";
    }
}

impl Scope {
    pub fn title(self) -> &'static str {
        match self {
            Self::Sessions => "Sessions",
            Self::Events => "Events",
            Self::Handoffs => "Handoffs",
            Self::Config => "Config",
            Self::Spend => "Spend",
            Self::History => "History",
            Self::Restore => "Restoring sessions",
            Self::Replay => "Replay",
            Self::Global => "Everywhere",
            Self::Moving => "Moving",
            Self::Confirm => "Confirm dialog",
            Self::Answer => "Answering",
            Self::Question => "Questions",
            Self::Line => "Editing a line",
            Self::Lines => "Editing a list",
            Self::Choices => "Choosing",
            Self::Policies => "Policies",
            Self::Pager => "Pages",
            Self::Reader => "The reader",
            Self::Writing => "Writing a prompt, a reason or an answer",
            Self::Form => "New session",
            Self::Plan => "Approving a plan",
            Self::Executions => "Executions",
            Self::Pick => "Picking from a list",
        }
    }
}

/// Returns the key's action in the first scope that binds it.
pub fn lookup(scopes: &[Scope], key: KeyEvent) -> Option<KeyAction> {
    let name = name_of(key)?;
    in_scopes(scopes)
        .find(|binding| binding.keys.split(' ').any(|listed| listed == name))
        .map(|binding| binding.action)
}

pub fn in_scopes(scopes: &[Scope]) -> impl Iterator<Item = &'static Binding> {
    scopes.iter().flat_map(|scope| BINDINGS.iter().filter(move |binding| binding.scope == *scope))
}

fn name_of(key: KeyEvent) -> Option<String> {
    let name = match key.code {
        KeyCode::Enter if key.modifiers.intersects(KeyModifiers::ALT | KeyModifiers::SHIFT) => {
            "Alt-Enter"
        }
        _ if key.modifiers.intersects(KeyModifiers::ALT | KeyModifiers::SUPER) => return None,
        KeyCode::Char(c) if key.modifiers.contains(KeyModifiers::CONTROL) => {
            return Some(format!("Ctrl-{}", c.to_ascii_uppercase()));
        }
        KeyCode::Char(' ') => "Space",
        KeyCode::Char(c) => return Some(c.into()),
        KeyCode::Enter => "Enter",
        KeyCode::Esc => "Esc",
        KeyCode::Tab => "Tab",
        KeyCode::BackTab => "Shift-Tab",
        KeyCode::Up => "Up",
        KeyCode::Down => "Down",
        KeyCode::Left => "Left",
        KeyCode::Right => "Right",
        KeyCode::Home => "Home",
        KeyCode::End => "End",
        KeyCode::PageUp => "PgUp",
        KeyCode::PageDown => "PgDn",
        _ => return None,
    };
    Some(name.to_owned())
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use super::*;

    #[test]
    fn the_key_reference_is_current() {
        let mut page = "# Keys\n\nThis page is made from the TUI's key table. `?` shows the keys that apply where you are.\n".to_owned();
        for group in BINDINGS.chunk_by(|a, b| a.scope == b.scope) {
            writeln!(page, "\n## {}\n\n| Keys | Does |\n| --- | --- |", group[0].scope.title())
                .unwrap();
            for binding in group {
                writeln!(page, "| `{}` | {} |", binding.keys.replace(' ', "` `"), binding.help)
                    .unwrap();
            }
        }
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/keys.md");
        if std::env::var_os("UPDATE").is_some() {
            std::fs::write(path, &page).unwrap();
        }
        assert!(
            std::fs::read_to_string(path).unwrap() == page,
            "docs/reference/keys.md is out of date; run UPDATE=1 cargo test"
        );
    }
}
