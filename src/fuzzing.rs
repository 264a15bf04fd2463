//! What the fuzzers in `fuzz/` call. It is in no build but theirs and the tests'.

#![allow(clippy::missing_panics_doc, clippy::unwrap_used)]

use std::path::Path;

use serde_json::Value;

use crate::agents::{self, scratch, timeline};
use crate::engine::hosts::snapshot::RemoteSnapshot;
use crate::engine::hosts::untrusted;
use crate::model::action::Action;
use crate::model::execution::step::{Recorded, Step};
use crate::model::execution::{Execution, drawing};
use crate::model::observed::{Facts, Observed};
use crate::model::reply::Reply;
use crate::model::request::Request;
use crate::model::settings::{RemoteHost, Settings};
use crate::model::state::Outbox;
use crate::model::status::Status;
use crate::model::time::Timestamp;
use crate::model::timeline::Paging;
use crate::model::tokens::{CountedCharges, TranscriptFile};
use crate::model::{message, report, text};
use crate::rules::delivery::plan;
use crate::rules::{self, RuleContext, execution};
use crate::system::follow::Budget;

/// The same bytes as each agent's transcript: its row, its timeline and its spend.
pub fn transcript(bytes: &[u8]) {
    let id = "01a2ae00-0000-7000-8000-00007c41d09e";
    let names = [
        format!("{id}.jsonl"),
        format!("rollout-2026-01-01T09-00-00-{id}.jsonl"),
        format!("1_{id}.jsonl"),
    ];
    // An agent with no file of lines gets each line as one record of its store.
    for agent in &agents::ALL[names.len()..] {
        for record in bytes.split(|byte| *byte == b'\n') {
            timeline::entries(*agent, record, 0);
            agent.edits(record, &mut Vec::new());
        }
    }
    for (agent, name) in agents::ALL.iter().zip(names) {
        let mut reader = scratch::Reader::new(*agent, Path::new(&name));
        for session in reader.feed(bytes, Budget::EVERYTHING) {
            report::session(&session, Timestamp::default());
            assert!(session.doing().is_none_or(|words| words == text::clean(&words)));
        }
        let facts = Facts { transcript: Some(reader.path.clone()), ..Facts::default() };
        timeline::of(agent.provider(), &facts, None, Paging { whole: true, ..Paging::LATEST })
            .unwrap();
        if let Some(owner) = agent.owner(&reader.path) {
            let file = TranscriptFile {
                name,
                path: reader.path.clone(),
                len: 0,
                modified: Timestamp::default(),
            };
            agent.count(&file, &owner, None, &mut CountedCharges::default()).unwrap();
        }
    }
}

/// A graph, and then a step on each further line.
pub fn graph(bytes: &[u8]) {
    let mut lines = bytes.split(|byte| *byte == b'\n');
    let Some(Ok(graph)) = lines.next().map(serde_json::from_slice) else { return };
    let steps = lines.filter_map(|line| serde_json::from_slice(line).ok());
    let mut run = Execution::default();
    for step in [Step::Declare { graph, owner: None, as_loop: false }].into_iter().chain(steps) {
        let mut next = run.clone();
        let recorded = Recorded::new(Timestamp::default(), true, step);
        if execution::apply(&mut next, &recorded).is_ok() {
            execution::trim(&mut next);
            run = next;
        } else if run.nodes.is_empty() {
            return;
        }
    }
    let mut runs = [run];
    execution::review::join(
        &mut runs,
        &mut [],
        &mut Vec::new(),
        &Settings::default(),
        Timestamp::default(),
    );
    drawing::draw(&runs[0], &runs);
}

/// A request from a client, and a host's answer.
pub fn request(bytes: &[u8]) {
    let (settings, now) =
        (Settings { message_agents: true, ..Settings::default() }, Timestamp::from_millis(1 << 40));
    if let Ok(Request::Prepare(Action::Control(request))) = serde_json::from_slice(bytes) {
        let context = RuleContext {
            settings: &settings,
            now,
            started_at: now,
            presence: rules::Presence::default(),
            spent_today: None,
        };
        let _ = plan::plan(&request, &Observed::default(), &Outbox::default(), context);
        // What a person confirms must be what is sent.
        let shown = message::sendable(request.text.as_deref().unwrap_or_default());
        assert_eq!(message::sendable(&shown), shown);
    }
    let Ok(said) = serde_json::from_slice::<Value>(bytes) else { return };
    let host =
        RemoteHost { name: "box".into(), ssh: "box".into(), command: "x".into(), control: true };
    let Ok(Reply::Changes(mut changes)) = untrusted::read(&said, &host, 1) else { return };
    let (events, mut snapshot, mut status) =
        (std::mem::take(&mut changes.events), RemoteSnapshot::new(&host), Status::default());
    snapshot.take(changes);
    snapshot.add_to(&mut status, &settings);
    let told = rules::hosts::tell(
        &host,
        events,
        |_| None,
        &mut rules::hosts::EventQuota::default(),
        &settings,
        now,
    );
    assert!(
        told.iter().all(|effect| effect
            .event
            .session_id
            .as_ref()
            .is_none_or(|id| id.starts_with("box:")))
    );
    for session in &status.sessions {
        let marked = [
            Some(&*session.session_id),
            session.cwd.as_deref(),
            session.surface_id.as_deref(),
            session.handoff.as_ref().map(|handoff| &*handoff.path),
        ];
        assert!(marked.into_iter().flatten().all(|text| text.starts_with("box:")));
        report::session(session, now);
    }
    status.executions.iter().for_each(|run| _ = drawing::draw(run, &status.executions));
    serde_json::from_slice::<Status>(&serde_json::to_vec(&status).unwrap()).unwrap();
}

#[test]
fn the_seeds_and_whatever_a_fuzzer_has_found_are_taken_calmly() {
    for (name, target) in
        [("transcript", transcript as fn(&[u8])), ("graph", graph), ("request", request)]
    {
        let cases = crate::system::files::list(
            &Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/cases").join(name),
        );
        assert!(!cases.is_empty(), "{name}");
        for case in cases {
            target(&std::fs::read(case).unwrap());
        }
    }
}
