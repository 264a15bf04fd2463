//! Whole screens, driven by keys, at a fixed time.

mod driver;
mod history;
mod reading;
mod writing;

use crossterm::event::{Event, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use ratatui::layout::Rect;
use ratatui::style::Color;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use self::driver::{Driver, SIZES, held, minutes, status};
use super::keys::{BINDINGS, Scope};
use super::message::{Connection, Effect, Message, Task};
use super::view;
use crate::api::{Daemon, StatusFile};
use crate::model::action::{Action, Control, ControlRequest};
use crate::model::now::{Answer, OpenRequest};
use crate::model::session::{Lifecycle, Session};
use crate::model::spend::SpendReport;
use crate::model::status::Status;

fn colours() -> serde_json::Value {
    json!([{"question": "Which colour?", "options": [{"label": "Red", "description": "Warm"}, {"label": "Blue"}]}])
}

fn asked(whole: &str, questions: &serde_json::Value) -> Driver {
    let request = OpenRequest {
        id: "r1".into(),
        whole: whole.into(),
        questions: serde_json::from_value(questions.clone()).unwrap(),
        ..OpenRequest::default()
    };
    answering(request)
}

fn answering(request: OpenRequest) -> Driver {
    let mut driver = Driver::after("A");
    driver.effects.clear();
    driver.send(Message::Request("cccc3333".into(), Ok(request.into())));
    driver
}

fn focus(id: &str) -> Task {
    Task::Perform(Action::Focus(id.into()))
}

fn week() -> SpendReport {
    let usage = |cost: f64| json!({"inputTokens": 900, "outputTokens": 52_000, "cacheReadTokens": 4_000_000, "costUsd": cost, "pricedCostUsd": cost});
    let row = |(day, cost)| json!({"key": day, "label": day, "usage": usage(cost), "turns": 14, "coldCacheCostUsd": 0.4});
    let rows = [("2026-12-23", 4.0), ("2026-12-24", 20.5), ("2026-12-25", 12.3)].map(row);
    serde_json::from_value(json!({"by": "day", "since": minutes(-9795), "rows": rows, "total": usage(36.8), "coldCacheCostUsd": 1.2, "warnings": []})).unwrap()
}

fn scenes() -> Vec<(&'static str, Driver)> {
    let then = |mut driver: Driver, act: &dyn Fn(&mut Driver) -> &mut Driver| {
        act(&mut driver);
        driver
    };
    let receiving = |keys, message| {
        let mut driver = Driver::after(keys);
        driver.send(message);
        driver
    };
    let markdown = "# Handoff\n\n## State\n\nThe **guide** is done but for `upgrade.md`.\n\n1. Review\n2. Publish\n";
    let handoff = Message::Handoff("/code/docs/handoff-bbbb2222.md".into(), Ok(markdown.into()));
    let question = "Start this in a new pane?\nclaude 'Read the handoff' --model sonnet";
    let resume = Message::Offer(Action::Refresh, Ok((question.into(), "ticket".into())));
    let troubled = json!({"problem": {"kind": "cmux", "message": "cmux refuses this process", "fix": "choose Automation mode"}, "error": {"message": "unknown setting \"x\"", "path": "/config.json", "at": minutes(0)}});
    let troubled = Status {
        problems: vec![serde_json::from_value(troubled["problem"].clone()).unwrap()],
        config_error: serde_json::from_value(troubled["error"].clone()).unwrap(),
        stopped_at: Some(minutes(0)),
        ..status()
    };
    let empty = || {
        Driver::showing(Status { sessions: vec![], events: vec![], policies: vec![], ..status() })
    };
    vec![
        ("loading", Driver::loading()),
        ("sessions", Driver::after("j")),
        ("subagents", Driver::after("j j ")),
        ("filter", Driver::after("e/a")),
        ("sessions_empty", empty()),
        ("stopped_with_problems", Driver::showing(troubled.clone())),
        ("problems", then(Driver::showing(troubled), &|driver| driver.press("!"))),
        ("events", Driver::after("2")),
        ("events_empty", then(empty(), &|driver| driver.press("2"))),
        ("event_text", Driver::after("2 ")),
        ("handoffs", receiving("3", handoff)),
        ("handoffs_empty", then(empty(), &|driver| driver.press("3"))),
        ("resume", receiving("3r", resume)),
        ("spend", receiving("5", Message::Spend(Ok(week())))),
        ("config", Driver::after("4j")),
        ("config_error", Driver::after("4jj\nx")),
        ("config_choices", Driver::after("4jjjjjjj\n ")),
        ("help", Driver::after("?")),
        ("confirm", then(Driver::showing(held()), &|driver| driver.previewed(None))),
        (
            "confirm_refused",
            then(Driver::after("jh"), &|driver| {
                driver.previewed(Some("its input box holds a draft")).press("y")
            }),
        ),
        ("answer", asked("Bash\ncommand: rm -rf build\ndescription: Clean up", &json!([]))),
        ("answer_choices", asked("", &colours())),
        ("new", Driver::after("N↓\t")),
        ("config_filter", Driver::after("4/push\n")),
        ("compose", Driver::after("jmplease stop")),
        ("retry", Driver::after("jrgpt-6-luna")),
        ("policies", Driver::after("P")),
        ("reader", reading::opened("jji")),
        ("reader_open_calls", then(reading::opened("i"), &|driver| driver.press("o/tax\n"))),
        ("plan", writing::plan()),
        ("history", history::searched()),
        ("restore", history::after_reboot(false)),
        ("marked", then(Driver::after("jttmRebase on main\n"), &|driver| driver.previewed(None))),
    ]
}

#[test]
fn every_pane_and_dialog_at_three_sizes() {
    for (name, driver) in scenes() {
        insta::assert_snapshot!(name, SIZES.map(|size| driver.screen(size)).join("\n\n"), name);
    }
}

#[test]
fn no_size_panics_and_no_colour_is_left_without_colour() {
    for (name, mut driver) in scenes() {
        driver.app.color = false;
        for width in [0, 1, 2, 3, 5, 8, 13, 21, 34, 44, 60, 72, 96, 130, 300] {
            for height in [0, 1, 2, 3, 4, 5, 6, 8, 11, 14, 30] {
                let buffer = view::render(&driver.app, Rect::new(0, 0, width, height));
                let mut colours = buffer.content.iter().map(|cell| (cell.fg, cell.bg));
                assert!(colours.all(|pair| pair == (Color::Reset, Color::Reset)), "{name}");
            }
        }
    }
}

#[test]
fn twenty_sessions_fit_and_odd_titles_keep_the_columns_in_line() {
    let mut crowd = status();
    let titles = [
        "漢字のタイトル😀".repeat(9),
        "שלום עולם\u{202e} مرحبا".into(),
        "\x1b[2J\x1b]0;x\x07red\nline".into(),
        "e\u{301}".repeat(90),
    ];
    let template = crowd.sessions[1].clone();
    let clone = |nth: usize| Session {
        session_id: nth.to_string().into(),
        title: Some(titles[nth % 4].clone()),
        cwd: Some(format!("/{}", titles[nth % 4])),
        ..(*template).clone()
    };
    crowd.sessions = (0..20).map(clone).map(Into::into).collect();
    let screen = Driver::showing(crowd).screen(SIZES[0]);
    let columns: Vec<usize> =
        screen.lines().filter_map(|row| Some(row.split_once("opus-5-6")?.0.width())).collect();
    assert_eq!(columns, [columns[0]; 20]);
    assert!(!screen.contains(['\x1b', '\x07', '\u{202e}']));
}

#[test]
fn red_is_only_for_who_needs_you() {
    let mut calm = status();
    calm.sessions.retain(|session| session.lifecycle != Lifecycle::NeedsInput);
    calm.events.remove(1);
    let reds = |status| {
        let buffer = view::render(&Driver::showing(status).app, Rect::new(0, 0, 160, 45));
        buffer.content.iter().filter(|cell| cell.fg == Color::Red).count()
    };
    assert_eq!(reds(calm), 0);
    assert!(reds(status()) > 0);
}

#[test]
fn the_selection_follows_its_session_when_rows_move() {
    let mut driver = Driver::after("jj");
    let mut moved = status();
    std::sync::Arc::make_mut(&mut moved.sessions[1]).lifecycle = Lifecycle::NeedsInput;
    driver.send(Message::Status(moved.into())).press("\nn\nn\n");
    assert_eq!(driver.tasks(), ["bbbb2222", "cccc3333", "bbbb2222"].map(focus).each_ref());
}

#[test]
fn the_mouse_selects_a_row_and_a_tab() {
    let mut driver = Driver::after("");
    let click = |column, row| {
        Message::Input(Event::Mouse(MouseEvent {
            kind: MouseEventKind::Down(MouseButton::Left),
            column,
            row,
            modifiers: KeyModifiers::NONE,
        }))
    };
    driver.screen(SIZES[0]);
    assert_eq!(driver.send(click(30, 6)).app.selected_session().unwrap().project(), "docs");
    assert!(driver.send(click(16, 1)).shows("3 events"));
}

#[test]
fn an_event_leads_to_its_session_and_the_filters_narrow_the_list() {
    assert_eq!(Driver::after("2G\n").tasks(), [&focus("bbbb2222")]);
    assert!(Driver::after("2l").shows("2 events · warn and worse"));
    assert!(Driver::after("2s").shows("1 event · only shop"));
}

#[test]
fn only_y_sends_and_only_what_was_shown() {
    let mut driver = Driver::after("jhy");
    assert!(driver.shows("the checks are still running"));
    driver.previewed(None).press("\n Yh1").send(Message::Input(Event::Paste("y".into())));
    assert!(driver.tasks().is_empty());
    driver.press("y");
    let [Task::Send(sends)] = driver.tasks()[..] else { panic!("{:?}", driver.tasks()) };
    let [(_, Ok(ticket))] = &sends[..] else { panic!("{sends:?}") };
    let request: ControlRequest = serde_json::from_str(ticket).unwrap();
    assert_eq!(
        (&request.control, request.text.as_deref()),
        (&Control::Handoff, Some("[agent-watchdog] This context is 78% full. Save a handoff."))
    );
}

#[test]
fn an_answer_names_the_request_that_was_shown() {
    let to = |answer| Task::Answer("cccc3333".into(), "r1".into(), answer);
    assert_eq!(Driver::after("Ay").tasks(), [&Task::ReadRequest("cccc3333".into())]);
    assert!(asked("rm", &json!([])).press("\n Y").tasks().is_empty());
    assert_eq!(asked("rm", &json!([])).press("y").tasks(), [&to(Answer::Allow)]);
    assert_eq!(asked("rm", &json!([])).press("d").tasks(), [&to(Answer::Deny(None))]);
    assert!(asked("", &colours()).press("y").shows("mark a choice"));
    assert_eq!(
        asked("", &colours()).press(" j y").tasks(),
        [&to(Answer::Choose(vec!["Blue".into()]))]
    );
    let several = json!([{"question": "Which?", "multiSelect": true, "options": [{"label": "1,2"}, {"label": "3,4"}]}]);
    assert_eq!(
        asked("", &several).press(" j y").tasks(),
        [&to(Answer::Choose(vec!["1,2\n3,4".into()]))]
    );
}

#[test]
fn a_dialog_that_opens_by_itself_ignores_keys_until_the_typing_stops() {
    let mut driver = Driver::showing(held());
    driver.previewed(None);
    for key in "yes, any day".chars() {
        driver.wait(500).press(&key.to_string());
    }
    assert!(driver.tasks().is_empty() && driver.shows("keys count once you stop typing"));
    driver.wait(1_300).press("n");
    assert_eq!(driver.tasks(), [&Task::Perform(Action::Reject("1a2b3c".into()))]);
}

#[test]
fn it_does_not_open_over_typing_nor_twice_and_closes_when_its_message_lapses() {
    let mut driver = Driver::after("/");
    assert!(!driver.send(Message::Status(held().into())).shows("pending message?"));
    assert!(driver.press("\n").shows("pending message?"));
    assert!(!driver.wait(2_000).press("\x1b").send(Message::Tick).shows("pending message?"));
    assert!(driver.press("c").send(Message::Status(status().into())).shows("no longer pending"));
}

#[test]
fn typing_that_outlasts_its_dialog_is_not_taken_for_commands() {
    let mut driver = Driver::showing(held());
    driver
        .previewed(None)
        .wait(2_000)
        .press("eand also ")
        .send(Message::Status(status().into()))
        .press("say why, quickly");
    assert!(driver.app.overlay.is_none());
    assert!(driver.tasks().is_empty());
    assert!(!driver.effects.contains(&Effect::Quit));
}

#[test]
fn the_yes_in_advance_lasts_until_the_next_key() {
    let mut driver = Driver::after("a");
    assert!(driver.shows("Away"));
    assert_eq!(driver.press("q").effects[1..], [Task::Away(true).into(), Task::Away(false).into()]);
}

#[test]
fn an_action_that_cannot_work_says_why() {
    assert!(Driver::after("jx").shows("no turn is running"));
    assert!(Driver::after("4j\n").shows("it is set by a flag"));
    let mut off = status();
    off.config.settings.message_agents = false;
    assert!(Driver::showing(off).press("h").shows("turn on message-agents in the Config pane"));
    let mut driver = Driver::after("");
    driver.send(Message::Daemon(Daemon { file: StatusFile::Read, ..Daemon::default() }));
    assert!(driver.press("h").shows("the daemon has no control socket"));
    assert_eq!(driver.press("\n").tasks(), [&focus("cccc3333")]);
    driver.send(Message::Connection(Connection::Replay));
    assert!(driver.press("\n").shows("every control is off"));
}

#[test]
fn the_header_tells_each_state_of_the_daemon() {
    let mut driver = Driver::after("");
    assert!(driver.wait(75_000).send(Message::Tick).shows("daemon running · 1m ago"));
    assert!(driver.wait(1_000).send(Message::Tick).shows("daemon not responding"));
    assert!(driver.shows("Stale: from the last poll"));
    assert!(driver.send(Message::Daemon(Daemon::default())).shows("daemon not running"));
    assert!(driver.shows("Checkout rewrite"));
    let unreadable = Daemon { file: StatusFile::Unreadable("EOF".into()), ..Daemon::default() };
    assert!(driver.send(Message::Daemon(unreadable)).shows("status file unreadable"));
    assert_eq!(driver.press("T").tasks(), [&Task::TakeOver]);
}

#[test]
fn a_setting_is_saved_only_when_valid_and_a_cleared_one_is_removed() {
    assert!(Driver::after("4jj\nx\n").tasks().is_empty());
    let save = |key, value| Task::Save { key, was: None, value };
    assert_eq!(
        Driver::after("4jj\n\x08\x08\x085m\n").tasks(),
        [&save("interval", Some(json!("5m")))]
    );
    assert_eq!(Driver::after("4jj\n\x08\x08\x08\n").tasks(), [&save("interval", None)]);
    assert_eq!(Driver::after("4\n").tasks(), [&save("dry-run", Some(json!(true)))]);
}

#[test]
fn no_key_is_bound_twice_in_a_scope_or_hides_a_global_one() {
    for (nth, binding) in BINDINGS.iter().enumerate() {
        let is_tab = matches!(
            binding.scope,
            Scope::Sessions | Scope::Events | Scope::Handoffs | Scope::Config
        );
        let rivals = BINDINGS[nth + 1..].iter().filter(|other| {
            other.scope == binding.scope || (is_tab && other.scope == Scope::Global)
        });
        let clash = rivals
            .flat_map(|other| other.keys.split(' '))
            .find(|key| binding.keys.split(' ').any(|bound| bound == *key));
        assert_eq!(clash, None);
    }
}
