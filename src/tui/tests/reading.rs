//! The reader.

use super::driver::{Driver, SIZES, minutes};
use crate::model::timeline::EntryKind::{self, Call, Prompt, Reply};
use crate::model::timeline::{Entry, Timeline};
use crate::tui::message::{Effect, Message, Task};
use crate::tui::reader::Stretch;

const REPORT: &str = "## The cart\n\n| File | Lines |\n| --- | ---: |\n| cart.py | 120 |\n\n\
    1. Move the **tax** rules out of `cart.py`, and run the tests again before each further step.\n\
    2. Keep `Vec<String>`\n\n```py\ndef total():\n    pass\n```\n\nShall I begin?";

fn entry(offset: u64, kind: EntryKind, text: &str) -> Entry {
    let at = Some(minutes(0));
    Entry { at, kind, text: text.into(), offset, call: None, input: None, interrupts: false }
}

fn turn(offset: u64, prompt: &str, reply: &str) -> Vec<Entry> {
    let (call, input) = (Some(offset.to_string()), Some("- rate = 1\n+ rate = 2".into()));
    vec![
        entry(offset, Prompt, prompt),
        Entry { call: call.clone(), input, ..entry(offset + 1, Call, "Edit: tax.py") },
        Entry { call, ..entry(offset + 2, EntryKind::Result, &format!("updated {offset}")) },
        entry(offset + 3, Reply, reply),
    ]
}

/// Answers the reader's requests from this transcript, three entries at a time.
fn serve(driver: &mut Driver, all: &[Entry]) {
    let is_read =
        |effect: &mut Effect| matches!(effect, Effect::Background(Task::ReadConversation(..)));
    loop {
        let asked = driver.effects.extract_if(.., is_read).next();
        let Some(Effect::Background(Task::ReadConversation(target, stretch))) = asked else {
            return;
        };
        let end = match stretch {
            Stretch::Before(Some(offset)) => all.partition_point(|entry| entry.offset < offset),
            _ => all.len(),
        };
        let start = if let Stretch::From(_) = stretch { 0 } else { end.saturating_sub(3) };
        let before = (start > 0).then(|| all[start].offset);
        let page = Timeline { entries: all[start..end].to_vec(), before };
        driver.send(Message::Conversation(target, stretch, Ok(page))).screen(SIZES[0]);
    }
}

pub fn opened(keys: &str) -> Driver {
    let mut driver = Driver::after(keys);
    serve(&mut driver, &turn(0, "Look at the cart.\nBe brief.", REPORT));
    driver
}

fn long() -> Vec<Entry> {
    let reply = |nth| format!("first line of {nth}\n{}last line of {nth}", "more\n".repeat(60));
    (0..30).flat_map(|nth| turn(nth * 10, &format!("prompt {nth}."), &reply(nth))).collect()
}

fn after(keys: &[&str]) -> Driver {
    let mut driver = Driver::after("");
    for keys in keys {
        serve(driver.press(keys), &long());
    }
    driver
}

#[test]
fn it_opens_at_the_first_unread_reply_and_otherwise_at_the_end() {
    let unread = after(&["jji"]);
    assert!(unread.shows("first line of 29") && !unread.shows("last line of 29"));
    assert!(unread.tasks().contains(&&Task::LookedAt("bbbb2222".into())));
    let read = after(&["i"]);
    assert!(read.shows("last line of 29") && read.shows("following"));
    assert!(read.app.reader.unwrap().blocks.len() < 10);
}

#[test]
fn it_follows_new_entries_only_while_at_the_end() {
    let mut grown = long();
    grown.extend(turn(900, "again", "the newest reply"));
    for (keys, follows) in [("", true), ("k", false), ("kG", true)] {
        let mut driver = after(&["i", keys]);
        serve(driver.send(Message::Tick), &grown);
        assert_eq!(driver.shows("the newest reply"), follows, "{keys}");
    }
}

#[test]
fn jumps_and_searches_reach_pages_that_are_not_loaded() {
    assert!(after(&["i", "g"]).shows("prompt 0."));
    assert!(after(&["i", "[", "[", "[", "[", "]"]).shows("prompt 27."));
    let folded = after(&["i", "/UPDATED 50\n"]);
    assert!(folded.shows("▌   updated 50") && folded.shows("+ rate = 2"));
    assert!(after(&["i", "/first line of 1\n", "n", "n", "N"]).shows("▌ first line of 18"));
    assert!(after(&["i", "/absent\n"]).shows("no earlier match"));
}

#[test]
fn copying_gives_the_reply_as_it_was_written() {
    assert!(opened("i").press("y").effects.contains(&Effect::Copy(REPORT.into())));
}

#[test]
fn an_entity_in_a_reply_cannot_become_a_control_character() {
    let mut driver = Driver::after("i");
    serve(&mut driver, &turn(0, "hi", "a &#27;]0;title&#7; b &#x202e;"));
    assert!(!driver.screen(SIZES[0]).contains(['\x1b', '\x07', '\u{202e}']));
}
