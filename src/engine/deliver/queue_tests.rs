//! Tests of whose prompt it is when the prompt has waited in Claude Code's queue. They
//! join a transcript's reader to the rules, as the engine does.

use std::collections::HashMap;

use crate::agents::{Activity, Conversation};
use crate::model::payload::Payload;
use crate::model::session::{Lifecycle, Usage};
use crate::model::status::MessageKind;
use crate::rules::decide;
use crate::rules::delivery::author_tests::{agent_types, over_the_limit};
use crate::rules::delivery::test_world::requested;
use crate::rules::delivery::{author, receipt};
use crate::rules::tests::{World, at, context};

/// A working session that is over its limit. Each step takes a minute.
struct Queue {
    world: World,
    conversation: Conversation,
    minute: i64,
}

impl Queue {
    fn of_agents(texts: &[&str]) -> Self {
        let mut queue =
            Self { world: over_the_limit(), conversation: Conversation::default(), minute: 2 };
        queue.world.observed.session.lifecycle = Lifecycle::Running;
        for text in texts {
            agent_types(&mut queue.world, text, queue.minute);
            queue.enqueue(text);
        }
        queue
    }

    fn write(&mut self, activity: &Activity<'_>) {
        self.conversation.take(Some(at(self.minute)), activity, false);
        self.world.observed.facts.turns = self.conversation.turns.clone();
        self.world.look(self.minute);
        self.minute += 1;
    }

    fn enqueue(&mut self, text: &str) {
        self.write(&Activity::Queued(text.into()));
    }

    /// The prompt begins a turn. Returns whether that turn is stopped.
    fn is_stopped(&mut self, text: &str) -> bool {
        self.world.observed.session.lifecycle = Lifecycle::Running;
        self.write(&Activity::Prompt { text: text.into(), typed: true });
        self.world.due_kinds(self.minute) == [MessageKind::Stop]
    }

    /// The process goes on in a fresh session.
    fn clear(&mut self) {
        self.conversation = Conversation::default();
        let mut old = self.world.observed.clone();
        self.world.observed.session.usage = Some(Usage::nothing());
        old.facts.process = None;
        self.world.observed.session.session_id = format!("after-{}", self.minute).into();
        self.world.observed.facts.turns = self.conversation.turns.clone();
        let context = context(&self.world.settings, at(self.minute));
        let sessions = &mut [old, self.world.observed.clone()];
        decide(sessions, &HashMap::new(), &mut self.world.state, context);
    }

    fn stay(&mut self, lifecycle: Lifecycle) {
        self.world.observed.session.lifecycle = lifecycle;
        for _ in 0..2 {
            self.world.look(self.minute);
            self.minute += 1;
        }
    }
}

#[test]
fn what_an_agent_has_queued_stays_the_agents_with_or_without_a_clear() {
    for (text, shown) in [("/work", "/work"), ("/review", "/code-review"), ("go on", "go on")] {
        assert!(Queue::of_agents(&[text]).is_stopped(shown), "{text}");
        let mut queue = Queue::of_agents(&["/clear", "/compact", text, "/clear", text]);
        for _ in 0..2 {
            queue.clear();
            assert!(queue.is_stopped(shown), "{text}");
        }
    }
}

#[test]
fn a_person_who_speaks_before_the_queue_is_read_does_not_take_it_over() {
    for is_command in [false, true] {
        let mut queue = Queue::of_agents(&["/clear", "/work"]);
        if is_command {
            let payload = Payload::Verbatim("/model opus".into());
            queue.world.record(&requested("a", MessageKind::Message, payload, false), queue.minute);
        } else {
            assert!(!queue.is_stopped("be careful"));
        }
        queue.clear();
        assert!(queue.is_stopped("/work"));
    }
}

#[test]
fn a_persons_prompt_after_an_agents_clear_is_theirs() {
    let mut queue = Queue::of_agents(&["/clear", "/one", "/two"]);
    queue.clear();
    assert!(queue.is_stopped("/one"));
    queue.enqueue("/commit");
    assert!(queue.is_stopped("/two"));
    assert!(!queue.is_stopped("/commit"));
    assert!(!queue.is_stopped("my own words"));
    queue.stay(Lifecycle::Idle);
    assert!(!queue.is_stopped("/one"));

    let mut queue = Queue::of_agents(&["continue", "/clear"]);
    assert!(queue.is_stopped("continue"));
    queue.clear();
    assert!(!queue.is_stopped("/review"));
    assert!(!queue.is_stopped("continue"));
}

#[test]
fn the_queue_outlasts_a_long_wait_in_which_no_turn_runs() {
    for is_cleared in [false, true] {
        let mut queue = Queue::of_agents(&["/clear", "/work"]);
        if is_cleared {
            queue.clear();
        }
        queue.stay(Lifecycle::Error);
        assert!(queue.is_stopped("/work"));
    }
}

#[test]
fn a_command_whose_prompt_comes_after_a_compaction_is_still_the_agents() {
    for (between, is_stopped) in [(Lifecycle::Running, true), (Lifecycle::Idle, false)] {
        let mut queue = Queue::of_agents(&[]);
        agent_types(&mut queue.world, "/init", queue.minute);
        queue.stay(between);
        assert_eq!(queue.is_stopped("Generate a file named AGENTS.md"), is_stopped);
    }
}

#[test]
fn a_full_queue_takes_no_more_from_agents_and_all_of_it_stays_theirs() {
    let texts = ["/fix 1", "/fix 2", "/fix 3", "/fix 4", "/fix 5", "/fix 6", "/fix 7", "go on"];
    let mut queue = Queue::of_agents(&texts);
    let (observed, outbox) = (queue.world.seen(), queue.world.outbox());
    let has_room = |by_agent| {
        let payload = Payload::Verbatim("/fix 9".into());
        let outgoing = requested("a", MessageKind::Message, payload, by_agent);
        author::check_room(&observed, outbox, &outgoing).is_ok()
    };
    assert_eq!([true, false].map(has_room), [false, true]);
    for text in texts {
        assert!(queue.is_stopped(text), "{text}");
    }
}

#[test]
fn an_agents_unread_prompt_stays_the_agents_behind_many_other_messages() {
    for shows_queued in [false, true] {
        let mut queue = Queue::of_agents(&[]);
        agent_types(&mut queue.world, "go on", queue.minute);
        if shows_queued {
            queue.enqueue("go on");
        }
        for nth in 0..20 {
            let report = format!("[agent-watchdog] report {nth}");
            let outgoing = requested("a", MessageKind::Message, Payload::say(report.clone()), true);
            queue.world.record(&outgoing, queue.minute);
            receipt::commit(queue.world.outbox());
            if shows_queued {
                queue.write(&Activity::Prompt { text: report, typed: false });
            }
        }
        assert!(queue.is_stopped("go on"), "{shows_queued}");
    }
}

#[test]
fn a_command_after_a_clear_is_the_agents_when_it_is_written_as_what_it_expands_to() {
    let mut queue = Queue::of_agents(&["/clear", "/template"]);
    queue.clear();
    assert!(queue.is_stopped("The template's text"));
}

#[test]
fn an_agents_queued_prompt_is_not_taken_for_its_twin_that_a_killed_process_left() {
    for text in ["/work", "continue"] {
        let mut queue = Queue::of_agents(&[]);
        queue.enqueue(text);
        queue.stay(Lifecycle::Idle);
        queue.world.observed.session.lifecycle = Lifecycle::Running;
        for _ in 0..2 {
            agent_types(&mut queue.world, text, queue.minute);
            queue.enqueue(text);
            assert!(queue.is_stopped(text), "{text}");
        }
    }
}

#[test]
fn a_persons_prompt_stays_their_latest_when_an_agents_older_one_is_read() {
    for text in ["/work", "continue"] {
        let mut queue = Queue::of_agents(&[text]);
        let spoke_at = Some(at(queue.minute));
        assert!(!queue.is_stopped("be careful"));
        assert!(queue.is_stopped(text));
        assert_eq!(queue.world.seen().facts.turns.human_at, spoke_at, "{text}");
    }
}

#[test]
fn a_persons_prompt_counts_when_an_agents_is_read_before_the_next_scan() {
    let mut queue = Queue::of_agents(&[]);
    queue.enqueue("wait");
    agent_types(&mut queue.world, "go on", queue.minute);
    queue.enqueue("go on");
    let read_at = Some(at(queue.minute));
    queue.conversation.take(read_at, &Activity::Prompt { text: "wait".into(), typed: true }, false);
    queue.minute += 1;
    assert!(queue.is_stopped("go on"));
    assert_eq!(queue.world.seen().facts.turns.human_at, read_at);
}

#[test]
fn a_persons_message_after_an_agents_prompt_stays_the_last_word_however_often_it_is_counted() {
    let mut queue = Queue::of_agents(&["go on"]);
    assert!(queue.is_stopped("go on"));
    queue.world.person_sends(MessageKind::Message, "[agent-watchdog] mine", queue.minute);
    assert!(!queue.is_stopped("[agent-watchdog] mine"));
    let once = queue.world.seen().facts.turns;
    let mut twice = once.clone();
    author::count_persons_turn(&mut twice, queue.world.outbox());
    assert!(!once.marked_last);
    assert_eq!(once, twice);
}

#[test]
fn a_projects_own_command_is_no_switch_because_another_agent_has_one_of_that_name() {
    assert!(Queue::of_agents(&["/clone"]).is_stopped("/clone"));
}

#[test]
fn a_command_that_never_left_the_queue_changes_no_later_prompts_author() {
    let mut queue = Queue::of_agents(&["/review"]);
    queue.stay(Lifecycle::Idle);
    assert!(!queue.is_stopped("/mine"));
    for command in ["/work", "/review"] {
        agent_types(&mut queue.world, command, queue.minute);
        assert!(queue.is_stopped(command));
    }
}
