//! Prompts, marked rows, answers and the form for a new session.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers};
use serde_json::json;

use super::driver::{Driver, held, status};
use super::{answering, asked, colours};
use crate::model::action::{Action, Control, ControlRequest};
use crate::model::now::{Answer, Choice, OpenRequest, Plan};
use crate::model::session::{Lifecycle, Provider};
use crate::tui::message::{Effect, Message, Task};

pub fn plan() -> Driver {
    let modes = vec![Choice::new("default", "it asks"), Choice::new("acceptEdits", "it edits")];
    let plan = Some(Plan { markdown: "# Add a cart\n\n- Write it\n- Test it".into(), modes });
    answering(OpenRequest { id: "r1".into(), plan, ..OpenRequest::default() })
}

fn chord(driver: &mut Driver, code: KeyCode, modifiers: KeyModifiers) -> &mut Driver {
    driver.send(Message::Input(Event::Key(KeyEvent::new(code, modifiers))))
}

fn sends(driver: &Driver) -> Vec<ControlRequest> {
    let Some(Task::Send(sends)) = driver.tasks().pop() else { panic!("{:?}", driver.tasks()) };
    sends.iter().map(|(request, _)| request.clone()).collect()
}

#[test]
fn a_prompt_goes_in_the_persons_own_words() {
    let mut driver = Driver::after("jm/compact @cart.py");
    chord(&mut driver, KeyCode::Enter, KeyModifiers::ALT).press("two");
    chord(&mut driver, KeyCode::Char('j'), KeyModifiers::CONTROL)
        .send(Message::Input(Event::Paste("three\r\n\tfour".into())))
        .press("\n")
        .previewed(None)
        .press("y");
    let [request] = &sends(&driver)[..] else { panic!() };
    assert_eq!(request.control, Control::Verbatim);
    assert_eq!(request.text.as_deref(), Some("/compact @cart.py\ntwo\nthree\n\tfour"));
}

#[test]
fn each_session_keeps_its_draft_until_it_has_gone() {
    let mut driver = Driver::after("jmfor the shop\x1bjm");
    assert!(!driver.shows("for the shop"));
    assert!(driver.press("\x1bkm").shows("for the shop"));
    driver.press("\n").previewed(None).press("y");
    let request = sends(&driver).remove(0);
    driver.send(Message::Sent(vec![(request.clone(), Err("a draft is in its box".into()))]));
    assert!(driver.press("m").shows("for the shop"));
    driver.press("\x1b").send(Message::Sent(vec![(request, Ok("delivered".into()))]));
    assert!(!driver.press("m").shows("for the shop"));
}

#[test]
fn the_editor_gets_the_draft_and_gives_it_back() {
    let mut driver = Driver::after("jmshort");
    chord(&mut driver, KeyCode::Char('g'), KeyModifiers::CONTROL);
    assert!(driver.effects.contains(&Effect::EditText("short".into())));
    assert!(
        driver
            .send(Message::Edited(Ok("much longer\r\n".into())))
            .press("\x1bm")
            .shows("much longer")
    );
}

#[test]
fn one_yes_acts_on_every_marked_row_and_reports_each() {
    let mut driver = Driver::after("jttmgo on\n");
    driver.previewed(None).press("y");
    let [shop, docs] = &sends(&driver)[..] else { panic!() };
    let results =
        vec![(shop.clone(), Ok("shop: delivered".into())), (docs.clone(), Err("busy".into()))];
    driver.send(Message::Sent(results));
    assert!(driver.shows("✓ shop: delivered") && driver.shows("✗ docs (claude bbbb2222): busy"));
    assert!(driver.wait(2_000).press("q").shows("1 marked"));
    assert!(driver.press("m").shows("go on"));
}

#[test]
fn a_plan_is_approved_in_a_mode_or_sent_back_and_a_question_takes_own_words() {
    let to = |answer| Task::Answer("cccc3333".into(), "r1".into(), answer);
    assert_eq!(plan().press("y").tasks(), [&to(Answer::Approve("default".into()))]);
    assert_eq!(plan().press("\ty").tasks(), [&to(Answer::Approve("acceptEdits".into()))]);
    assert_eq!(
        plan().press("rtoo \x1brlong\n").tasks(),
        [&to(Answer::Deny(Some("too long".into())))]
    );
    assert_eq!(
        asked("rm", &json!([])).press("rno\n").tasks(),
        [&to(Answer::Deny(Some("no".into())))]
    );
    let mut question = asked("", &colours());
    assert!(question.press(" jj Mauve\n").tasks().is_empty());
    assert_eq!(question.press("y").tasks(), [&to(Answer::Write(vec!["Mauve".into()]))]);
}

#[test]
fn after_an_answer_the_next_session_that_waits_is_selected() {
    let mut two = status();
    std::sync::Arc::make_mut(&mut two.sessions[1]).lifecycle = Lifecycle::NeedsInput;
    for (outcome, selected) in [(Ok("allowed".into()), "billing"), (Err("too late".into()), "docs")]
    {
        let mut driver = Driver::showing(two.clone());
        driver.send(Message::Answered("bbbb2222".into(), outcome));
        assert_eq!(driver.app.selected_session().unwrap().project(), selected);
    }
}

#[test]
fn the_form_starts_what_was_filled_in_and_survives_a_refusal() {
    let mut driver = Driver::after("N↓\t↓\tfix\tcart/tax\tFix it\n");
    let [Task::Offer(start @ Action::Start(new))] = driver.tasks()[..] else { panic!() };
    let given = [&new.name, &new.worktree, &new.prompt].map(|field| field.as_deref().unwrap());
    assert_eq!((new.provider, &*new.folder), (Provider::Codex, "/code/docs"));
    assert_eq!(given, ["fix", "cart/tax", "Fix it"]);
    let start = start.clone();
    assert!(
        driver.send(Message::Offer(start.clone(), Err("no such folder".into()))).shows("cart/tax")
    );
    driver.send(Message::Offer(start, Ok(("codex in /code/docs".into(), "ticket".into()))));
    assert!(driver.press("nN").shows("cart/tax"));
}

#[test]
fn an_execution_can_be_stopped_and_its_failed_node_retried() {
    let mut with_run = status();
    let run = json!({"id": "ship", "sessionId": "aaaa1111", "status": "running", "nodeStates": {"test": {"status": "failed"}}});
    with_run.executions = vec![serde_json::from_value(run).unwrap()];
    let mut driver = Driver::showing(with_run);
    driver.press("Ex\nEr\n");
    let [
        Task::Offer(Action::StopExecution { execution, .. }),
        Task::Offer(Action::RetryNode { node, .. }),
    ] = driver.tasks()[..]
    else {
        panic!("{:?}", driver.tasks())
    };
    assert_eq!(
        (&*execution.id, execution.session.as_deref(), &**node),
        ("ship", Some("aaaa1111"), "test")
    );
}

#[test]
fn quitting_says_that_messages_stay_held() {
    let mut driver = Driver::showing(held());
    assert!(driver.wait(2_000).press("\x1bq").shows("Still waiting for your yes: 1 message"));
    assert!(!driver.effects.contains(&Effect::Quit));
    assert!(driver.press("y").effects.contains(&Effect::Quit));
}

#[test]
fn the_footer_offers_a_retry_on_a_failed_row() {
    let mut failed = status();
    std::sync::Arc::make_mut(&mut failed.sessions[2]).lifecycle = Lifecycle::Error;
    assert!(Driver::showing(failed).screen((80, 24)).contains(" r retry"));
    assert!(!Driver::after("").shows(" r retry"));
}
