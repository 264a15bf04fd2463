//! The History pane, and the offer to restore sessions.

use serde_json::json;

use super::driver::{Driver, SIZES, minutes, status};
use crate::model::open_session::Restorable;
use crate::model::status::Status;
use crate::tui::message::{Message, Task};

fn answer(driver: &mut Driver) -> &mut Driver {
    let hit = |id: &str, name: &str, days: i64, text: &str| {
        json!({"sessionId": id, "provider": "claude", "shortId": id, "name": name, "title": "Fix the invoices",
            "cwd": format!("/code/{name}"), "isOpen": days == 0, "at": minutes(-days * 1440), "kind": "prompt", "text": text, "offset": 7})
    };
    let hits = [
        hit("aaaa1111", "shop", 0, "Round the tax down"),
        hit("eeee5555", "ledger", 40, "Is the TAX right?"),
    ];
    driver.send(Message::Hits(Ok(serde_json::from_value(json!({"hits": hits})).unwrap())))
}

pub fn searched() -> Driver {
    let mut driver = Driver::after("6/tax\n");
    answer(answer(&mut driver));
    driver
}

pub fn after_reboot(was_offered: bool) -> Driver {
    let lost = |name: &str, mid_turn, command: Option<&str>| Restorable {
        session_id: name.into(),
        name: name.into(),
        last_activity_at: Some(minutes(-90)),
        mid_turn,
        command: command.map(Into::into),
        was_offered,
        ..Restorable::default()
    };
    let command = Some("cd /code/shop && claude --resume aaaa1111");
    let sessions =
        vec![lost("shop", true, command), lost("docs", false, command), lost("gone", false, None)];
    let mut driver = Driver::showing(Status { restorable: 3, ..status() });
    driver.send(Message::Restorable(sessions, false));
    driver
}

#[test]
fn typing_runs_one_search_at_a_time_and_ends_with_the_last_words() {
    let driver = searched();
    let words = |task: &&Task| match task {
        Task::Search(search) => Some(search.words.concat()),
        _ => None,
    };
    assert_eq!(driver.tasks().iter().filter_map(words).collect::<Vec<_>>(), ["", "tax"]);
    assert!(driver.screen(SIZES[2]).contains("Is the TAX right?"));
}

#[test]
fn one_key_restores_those_that_can_be_reopened_and_the_offer_comes_once() {
    let mut driver = after_reboot(false);
    assert!(!driver.tasks().iter().any(|task| matches!(task, Task::Restore(_))));
    driver.press("y");
    let Some(Task::Restore(ids)) = driver.tasks().pop() else { panic!("nothing is restored") };
    assert_eq!(*ids, ["shop".into(), "docs".into()]);
    assert!(after_reboot(true).app.overlay.is_none());
}
