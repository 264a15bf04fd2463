//! The loop that gives the pool input from Pi, the workers and a person, and runs its effects.

use std::collections::HashMap;
use std::io::Write;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use super::pool::{Call, Effect, Pool};
use super::roster::{self, Roster, Worker};
use super::rpc::{Rpc, WorkerEvent};
use super::wire::{FromPi, Outcome, Setup, ToPi, ToolCall};
use super::{Input, WORKER_VARIABLE, mark, tool};
use crate::agents::pi::Pi;
use crate::agents::shared::extension::channel::{Response, WorkerRequest};
use crate::agents::timeline;
use crate::model::ids::SubagentId;
use crate::model::observed::Facts;
use crate::model::session::SubagentState;
use crate::model::text::counted;
use crate::model::time::Timestamp;
use crate::system::files::{self, Durability};
use crate::system::process::Descendants;
use crate::system::{process, socket};

/// The most characters of an answer that reach the parent. The rest stays in the worker's file.
const MAX_ANSWER: usize = 30_000;
/// How often the workers' descendants are recorded. Doing so lists all processes.
const NOTE_EVERY: Duration = Duration::from_secs(1);

pub struct Supervisor {
    pub setup: Setup,
    pub pool: Pool,
    /// The roster as it was last written.
    pub roster: Roster,
    pub inbox: Sender<Input>,
    pub processes: HashMap<SubagentId, Rpc>,
    pub answers: HashMap<SubagentId, Answers>,
    pub descendants: Descendants,
}

/// The answers of a worker's latest run, after any earlier ones that no `wait` has returned.
#[derive(Default)]
pub struct Answers {
    texts: Vec<String>,
    returned: bool,
}

impl Answers {
    /// Joins as many of the newest answers as fit, and always includes the last.
    fn newest(&self) -> String {
        let mut length = 0;
        let fitting = self.texts.iter().rev().take_while(|text| {
            length += text.chars().count() + 100;
            length <= MAX_ANSWER
        });
        let left_out = self.texts.len().saturating_sub(fitting.count().max(1));
        let kept = self.texts[left_out..].join("\n\n");
        if left_out == 0 {
            return kept;
        }
        format!("({} left out)\n\n{kept}", counted(left_out, "earlier answer"))
    }
}

fn send_to_pi(message: &ToPi<'_>) {
    let Ok(line) = serde_json::to_string(message) else { return };
    // Node's readline treats U+2028 and U+2029 as line ends, so they are escaped.
    let line = line.replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029");
    // A failed write is ignored. If Pi has gone, our stdin closes and that ends the supervisor.
    let _ = writeln!(std::io::stdout(), "{line}");
}

impl Supervisor {
    /// Runs until the session's Pi has gone and every worker has exited.
    pub fn run(mut self, inputs: &Receiver<Input>) {
        let mut ending = false;
        let mut next_note = Instant::now();
        send_to_pi(&ToPi::Footer { text: &tool::count(&self.pool) });
        while !(ending && self.processes.is_empty()) {
            let deadlines = self.processes.values().flat_map(|rpc| [rpc.deadline, Some(next_note)]);
            let deadline = deadlines.flatten().min();
            let input = inputs.recv_timeout(
                deadline.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now())),
            );
            self.pool.now = Timestamp::now();
            ending |= matches!(input, Ok(Input::End) | Err(RecvTimeoutError::Disconnected));
            match input {
                Ok(Input::Pi(_) | Input::WorkerRequest(..)) if ending => {}
                Ok(input) => self.take(input),
                Err(_) => {}
            }
            if next_note <= Instant::now() {
                self.descendants.note();
                next_note = Instant::now() + NOTE_EVERY;
            }
            self.check_deadlines();
            if ending {
                self.pool.stop_all("Pi left the session");
            }
            self.run_effects();
        }
        self.descendants.note();
        let mark = mark(self.roster.supervisor, "");
        process::end_strays(WORKER_VARIABLE, &mark, &self.descendants, None);
    }

    fn take(&mut self, input: Input) {
        match input {
            Input::Pi(FromPi::Call(tool_call)) => self.call(None, tool_call),
            Input::Pi(FromPi::Cancel { id }) => self.pool.cancel(&Call { caller: None, id }),
            Input::Pi(FromPi::Answer { id, response }) => {
                let asks = |rpc: &&mut Rpc| rpc.dialogs.iter().any(|(open, _)| *open == id);
                if let Some(rpc) = self.processes.values_mut().find(asks) {
                    rpc.respond(&id, response);
                }
            }
            Input::Line(id, from, line) => {
                let event =
                    self.processes.get_mut(&id).and_then(|rpc| rpc.handle_line(from, &line));
                if let Some(event) = event {
                    self.handle_event(id, event);
                }
            }
            Input::Exited(id, how, orderly) => {
                self.descendants.note();
                if let Some(rpc) = self.processes.remove(&id) {
                    rpc.dialogs.iter().for_each(|(id, _)| send_to_pi(&ToPi::Withdraw { id }));
                    // A Pi that is killed leaves its tool running.
                    if rpc.tools_since.is_some() && !orderly {
                        let mark = mark(self.roster.supervisor, &id);
                        process::end_strays(
                            WORKER_VARIABLE,
                            &mark,
                            &self.descendants,
                            rpc.tools_since,
                        );
                    }
                }
                self.pool.exited(&id, how);
            }
            Input::WorkerRequest(order, stream) => {
                let answer = match self.handle_request(order) {
                    Ok(()) => Response::Done,
                    Err(reason) => Response::Refused { reason },
                };
                self.run_effects();
                let _ = socket::send(&stream, &answer);
            }
            Input::End => {}
        }
    }

    fn handle_event(&mut self, id: SubagentId, event: WorkerEvent) {
        let Some(worker) = self.pool.get_mut(&id) else { return };
        match event {
            WorkerEvent::Opened(file) => worker.file = Some(file),
            WorkerEvent::Began => worker.unread_task = None,
            WorkerEvent::Answered(answer) => self.answers.entry(id).or_default().texts.push(answer),
            WorkerEvent::Dialog(request) => {
                send_to_pi(&ToPi::Dialog { worker: &worker.name, request: &request });
            }
            WorkerEvent::Settled(failure) => {
                // An extension may have consumed the message with no turn. Do not send it again.
                if self.processes.get(&id).is_some_and(|rpc| rpc.took_prompt) {
                    worker.unread_task = None;
                }
                self.pool.settled(&id, failure);
            }
            WorkerEvent::Call(tool_call) => self.call(Some(id), tool_call),
        }
    }

    fn call(&mut self, caller: Option<SubagentId>, tool_call: ToolCall) {
        let ToolCall { id, arguments, options, models } = tool_call;
        if caller.is_none() {
            self.pool.models = models;
        }
        let call = Call { caller, id };
        match files::random_id() {
            Ok(salt) => tool::call(&mut self.pool, call, arguments, &options, &salt[..6]),
            Err(error) => self.reply(&call, Err(error.to_string())),
        }
    }

    fn handle_request(
        &mut self,
        WorkerRequest { worker: id, not_after, message }: WorkerRequest,
    ) -> Result<(), String> {
        let worker = self.pool.get(&id).ok_or("there is no such worker")?;
        match message {
            _ if self.pool.now.millis() > not_after => Err("the request came too late".into()),
            None if !worker.state.is_at_work() => Err("it is not running".into()),
            None => {
                self.pool.stop(&id, "by the user");
                Ok(())
            }
            Some(_) if self.processes.get(&id).is_some_and(Rpc::in_dialog) => {
                Err("it waits on a dialog in Pi; answer that first".into())
            }
            Some(message) => self.pool.say(&id, message),
        }
    }

    fn check_deadlines(&mut self) {
        for (id, rpc) in &mut self.processes {
            if rpc.deadline.is_some_and(|at| at <= Instant::now())
                && let Some(why) = rpc.overdue()
            {
                self.pool.settled(id, Some(why));
            }
        }
    }

    fn run_effects(&mut self) {
        loop {
            let saved = self.save();
            let Some(effect) = self.pool.effects.pop_front() else { return };
            match effect {
                // A worker starts only if the roster was saved, or nobody could see or stop it.
                Effect::Open(id) => {
                    if let Err(why) = saved.and_then(|()| self.open(&id)) {
                        self.pool.exited(&id, why);
                    }
                }
                Effect::Say(id, message) => {
                    _ = self.processes.get_mut(&id).map(|rpc| rpc.say(message));
                }
                Effect::Close(id) => {
                    // Record the worker's child processes now. After it exits, nothing ties them to
                    // it.
                    self.descendants.note();
                    _ = self.processes.get_mut(&id).map(Rpc::close);
                }
                Effect::Reply(call, result) => self.reply(&call, result),
                Effect::Report(call, ids) => {
                    let workers = ids.iter().filter_map(|id| self.pool.get(id));
                    let answers: Vec<String> =
                        workers.map(|worker| self.answer_of(worker)).collect();
                    self.reply(&call, Ok(answers.join("\n\n")));
                    for (id, answers) in &mut self.answers {
                        answers.returned |= ids.contains(id);
                    }
                }
                Effect::Notify(text) => send_to_pi(&ToPi::Notice { text: &text }),
            }
        }
    }

    fn open(&mut self, id: &SubagentId) -> Result<(), String> {
        let worker = self.pool.get(id).ok_or("there is no such worker")?;
        let mark = mark(self.roster.supervisor, id);
        let rpc = Rpc::open(worker, &self.setup, &mark, &self.inbox).map_err(|error| {
            format!("{} cannot be started: {error}", self.setup.program.display())
        })?;
        if let Some(process) = rpc.process {
            self.descendants.follow(process, mark);
        }
        self.processes.insert(id.clone(), rpc);
        self.answers.retain(|worker, answers| worker != id || !answers.returned);
        Ok(())
    }

    fn save(&mut self) -> Result<(), String> {
        if self.roster.workers != self.pool.workers {
            send_to_pi(&ToPi::Footer { text: &tool::count(&self.pool) });
            let mut roster = self.roster.clone();
            roster.workers.clone_from(&self.pool.workers);
            write(&self.setup, &roster)?;
            self.roster = roster;
        }
        Ok(())
    }

    fn reply(&mut self, Call { caller, id }: &Call, result: Result<String, String>) {
        let outcome = Outcome { failed: result.is_err(), text: result.unwrap_or_else(|why| why) };
        let Some(caller) = caller else { return send_to_pi(&ToPi::Result { id, outcome }) };
        if let Some(rpc) = self.processes.get_mut(caller) {
            let value = serde_json::json!(outcome).to_string();
            rpc.respond(id, [("value".to_owned(), value.into())].into_iter().collect());
        }
    }

    fn answer_of(&self, worker: &Worker) -> String {
        let head = tool::line(worker);
        let answers = self.answers.get(&worker.id);
        let Some(file) = &worker.file else { return head };
        let head = match answers {
            _ if worker.state == SubagentState::Finished => head,
            Some(answers) if !answers.returned => format!("{head}\nBefore that, it had answered:"),
            _ => return head,
        };
        let path = roster::folder(&self.setup.session_file).join(file);
        let facts = Facts { transcript: Some(path.clone()), ..Facts::default() };
        let written = || match timeline::last_reply(&Pi, &facts, None) {
            Ok(Some(reply)) if !reply.prompted_since => reply.text,
            Ok(_) => "(it gave no answer)".into(),
            Err(error) => format!("(its answer cannot be read: {error})"),
        };
        let answer = answers.map_or_else(written, Answers::newest);
        let Some((at, _)) = answer.char_indices().nth(MAX_ANSWER) else {
            return format!("{head}\n{answer}");
        };
        let (kept, path) = (&answer[..at], path.display());
        format!("{head}\n{kept}\n(cut here; all of it is at the end of {path})")
    }
}

pub fn write(setup: &Setup, roster: &Roster) -> Result<(), String> {
    let path = roster::path(&setup.session_file);
    let json = serde_json::to_vec(roster).map_err(std::io::Error::from);
    json.and_then(|json| files::write_atomic(&path, &json, Durability::Cached))
        .map_err(|error| format!("{} cannot be written: {error}", path.display()))
}
