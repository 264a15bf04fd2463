//! Why an action cannot work now. The footer dims such an action, and its key shows the reason.

use crate::model::session::{Availability, Controls, Lifecycle, Provider, Session};
use crate::model::status::SettingSource;
use crate::tui::app::App;
use crate::tui::keys::KeyAction;
use crate::tui::message::Connection;
use crate::tui::rows::SessionRow;
use crate::tui::tab::Tab;

const MESSAGING_OFF: &str = "messaging is off; turn on message-agents in the Config pane (4)";

pub fn obstacle(app: &App, action: KeyAction) -> Option<String> {
    check(app, action).err()
}

fn check(app: &App, action: KeyAction) -> Result<(), String> {
    let session = || app.selected_session().ok_or("no session is selected");
    let (live, real) = (|| check_live(app), || check_real(app));
    let engine = || app.engine_obstacle().map_or(Ok(()), Err);
    let messaging = || {
        engine().map_err(str::to_owned).and(unless(!app.settings().message_agents, MESSAGING_OFF))
    };
    let control = |pick: fn(&Controls) -> &Availability| {
        messaging()?;
        // The confirm dialog says which of the marked rows cannot take it.
        if !app.marked_rows().is_empty() {
            return Ok(());
        }
        let row = app.selected_row().ok_or("no session is selected")?;
        pick(row.node.controls()).reason.clone().map_or(Ok(()), Err)
    };
    match action {
        KeyAction::Copy | KeyAction::Page(_) if app.reader.is_some() => Ok(()),
        KeyAction::Focus if app.tab == Tab::Events => {
            session().map(drop).map_err(|_| "this event's session is no longer listed".into())
        }
        KeyAction::Focus if session().is_ok_and(Session::is_ended) => real(),
        KeyAction::Changes if app.reader.is_some() => live(),
        KeyAction::Inspect | KeyAction::Changes | KeyAction::Reopen if app.tab == Tab::History => {
            let allowed = if action == KeyAction::Reopen { real() } else { live() };
            allowed.and(unless(app.selected_hit().is_none(), "no session is selected"))
        }
        KeyAction::CloseSession => real()
            .and(unless(!app.settings().message_agents, MESSAGING_OFF))
            .and(unless(!session()?.is_between_turns(), "it is not idle")),
        KeyAction::Focus | KeyAction::ViewPane => real().and(unless(
            session()?.terminal.is_none(),
            "this session is in no pane that can be controlled",
        )),
        KeyAction::NextNeedingYou => unless(
            !app.session_rows().iter().any(|row| super::rows::needs_you(row.node.session)),
            "nobody needs you",
        ),
        KeyAction::Handoff => control(|controls| &controls.send).and(unless(
            app.marked_rows().is_empty()
                && app.selected_row().is_some_and(|row| row.node.subagent.is_some()),
            "a subagent writes no handoff; select its session",
        )),
        // A prompt can be written while the session cannot take it. The confirm dialog then says why.
        KeyAction::Message | KeyAction::FollowUp
            if app.selected_row().is_some_and(|SessionRow { node, .. }| {
                node.subagent.is_none()
                    && node.session.provider != Provider::Shell
                    && !node.session.is_ended()
            }) =>
        {
            messaging()
        }
        KeyAction::Message => control(|controls| &controls.send),
        KeyAction::Stop => control(|controls| &controls.stop),
        KeyAction::FollowUp => control(|controls| &controls.after_turn),
        KeyAction::Interrupt => control(|controls| &controls.interrupt),
        KeyAction::Retry => control(|controls| &controls.retry),
        KeyAction::OpenPending => {
            messaging().and(unless(app.status.pending.is_empty(), "no message is pending"))
        }
        KeyAction::Answer => real()
            .and(unless(!app.settings().message_agents, MESSAGING_OFF))
            .and(unless(session()?.lifecycle != Lifecycle::NeedsInput, "it waits for no answer")),
        KeyAction::Away => messaging(),
        KeyAction::Refresh => Ok(engine()?),
        KeyAction::Inspect | KeyAction::Changes => {
            live().and(session().map(drop).map_err(Into::into))
        }
        KeyAction::Fold(_) => unless(
            app.selected_row().is_none_or(|row| row.node.is_leaf() && row.node.subagent.is_none()),
            "it has no subagents",
        ),
        KeyAction::FullText => unless(app.selected_event().is_none(), "no event is selected"),
        KeyAction::OnlySession => unless(
            app.event_session.is_none()
                && app.selected_event().is_none_or(|event| event.session_id.is_none()),
            "this event is about no session",
        ),
        KeyAction::OpenInEditor if app.tab == Tab::Config => {
            live().and(unless(app.status.config_file.is_none(), "the engine runs with --no-config"))
        }
        KeyAction::OpenInEditor if session().is_ok_and(|session| session.host.is_some()) => {
            Err("that file is on another host".into())
        }
        KeyAction::OpenInEditor | KeyAction::Copy | KeyAction::Page(_) => {
            unless(app.selected_session().is_none(), "there is no handoff yet")
        }
        KeyAction::Resume => {
            real().and(unless(app.selected_session().is_none(), "there is no handoff yet"))
        }
        KeyAction::EditSetting | KeyAction::ResetSetting => check_setting(app, action),
        KeyAction::TakeOver => {
            real()?;
            unless(app.connection == Connection::Embedded, "the engine runs here already")
                .and(unless(!app.is_stale(), "the daemon is running"))
        }
        KeyAction::Service(_) | KeyAction::New | KeyAction::Restore => real(),
        KeyAction::Log | KeyAction::GroupBy | KeyAction::NextPeriod => live(),
        _ => Ok(()),
    }
}

fn check_live(app: &App) -> Result<(), String> {
    unless(app.connection == Connection::Replay, "this is a replay, so every control is off")
}

fn check_real(app: &App) -> Result<(), String> {
    check_live(app)?;
    unless(app.connection == Connection::Demo, "this is a demo, which touches nothing real")
}

fn check_setting(app: &App, action: KeyAction) -> Result<(), String> {
    check(app, KeyAction::OpenInEditor)?;
    let key = app.selected_setting().ok_or("no setting matches the filter")?.key;
    unless(
        app.status.config_sources.get(key) == Some(&SettingSource::Cli),
        "it is set by a flag; restart without that flag, or run `agent-watchdog install` again",
    )?;
    let file = app
        .settings_file
        .as_ref()
        .ok_or("the settings file is still being read")?
        .as_ref()
        .map_err(|error| format!("{error}; press e to mend it"))?;
    unless(
        action == KeyAction::ResetSetting && !file.contains_key(key),
        "it is at its default already",
    )
}

fn unless(blocked: bool, why: &str) -> Result<(), String> {
    if blocked { Err(why.to_owned()) } else { Ok(()) }
}
