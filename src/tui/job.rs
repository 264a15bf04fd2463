//! One task that may be slow, done in the background.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use ansi_to_tui::IntoText;
use anyhow::{Context, Result, bail};
use ratatui::text::Text;

use super::message::{Content, Message, Outcome, Page, Task};
use super::reader::Stretch;
use crate::api::Client;
use crate::model::action::{Action, ControlRequest, ResumeFlags};
use crate::model::error::ApiResult;
use crate::model::ids::{Target, Ticket};
use crate::model::open_session::Restorable;
use crate::model::reply::{ActionOutcome, Prepared};
use crate::model::request::Query;
use crate::model::session::Session;
use crate::model::status::Status;
use crate::model::text;
use crate::model::timeline::{Entry, Paging, Timeline};
use crate::system::files::{self, MIB};
use crate::system::service::{self, ServiceOperation};
use crate::system::{lines, logging};

const LOG_TAIL: u64 = 64 * 1024;

pub struct Job {
    pub client: Client,
    pub status: Arc<Status>,
    pub embedded: bool,
    pub sender: Sender<Message>,
}

impl Job {
    pub fn run(&self, task: Task) -> Message {
        let client = &self.client;
        match task {
            Task::Perform(action) => outcome(client.perform(action)),
            Task::Prepare(number, requests) => {
                let prepare = |request| readable(client.prepare(Action::Control(request)));
                Message::Prepared(number, requests.into_iter().map(prepare).collect())
            }
            Task::Send(requests) => Message::Sent(self.send_all(requests)),
            Task::Offer(action) => Message::Offer(action.clone(), readable(self.offer(action))),
            Task::Commit(ticket) => {
                let done = self.commit(ticket);
                if let Ok(ActionOutcome { session: Some(session), .. }) = &done {
                    let _ = self.sender.send(Message::Started(session.session_id.clone()));
                }
                outcome(done)
            }
            Task::ReadConversation(target, stretch) => {
                let page = readable(self.read_conversation(&target, stretch));
                Message::Conversation(target, stretch, page)
            }
            Task::ReadSpend(period, by) => {
                let mut last_percent = None;
                Message::Spend(readable(client.report(period, by, &mut |progress| {
                    if last_percent.replace(progress.percent()) != last_percent {
                        let _ = self.sender.send(Message::SpendProgress(progress.to_string()));
                    }
                })))
            }
            Task::Search(search) => Message::Hits(readable(client.query(Query::Search(search)))),
            Task::ListRestorable(is_asked) => Message::Restorable(self.list_restorable(), is_asked),
            Task::Restore(ids) => {
                let restore =
                    |id| (Target::from(&id), readable(client.restore(id, ResumeFlags::WhatIsSafe)));
                Message::Restored(ids.into_iter().map(restore).collect())
            }
            Task::ReadRequest(id) => {
                Message::Request(id.clone(), readable(client.query(Query::OpenRequest(id))))
            }
            // The answer dialog has already shown this request, so it is committed with no preview.
            Task::Answer(session, request_id, answer) => {
                let request_id = Some(request_id);
                let action = Action::Answer { session: session.clone(), request_id, answer };
                let ticket =
                    client.prepare(action).map(|prepared| prepared.ticket.unwrap_or_default());
                let done = ticket.and_then(|ticket| self.commit(ticket));
                Message::Answered(session, readable(done).map(|done| done.message))
            }
            Task::LookedAt(id) => {
                client.looked_at(&id);
                Message::Tick
            }
            Task::ReadTimeline(target) => {
                Message::Timeline(target.clone(), readable(self.latest_entries(target)))
            }
            Task::FindHandoffs => Message::WithHandoffs(client.with_handoffs()),
            Task::Load(page) => Message::Page(page.clone(), readable(self.load(page))),
            Task::ReadHandoff(path) => Message::Handoff(
                path.clone(),
                self.handoff(&path).map_err(|error| format!("It cannot be read: {error}")),
            ),
            Task::ReadSettings => Message::SettingsFile(readable(client.saved_settings())),
            Task::Save { key, was, value } => {
                let outcome = readable(client.save_setting(key, was.as_ref(), value));
                let _ = self.sender.send(self.run(Task::ReadSettings));
                Message::Saved(outcome)
            }
            Task::Service(verb) => {
                let outcome = readable(service::control(client.host(), verb));
                if outcome.is_ok() && verb != ServiceOperation::Stop && self.embedded {
                    let _ = self.sender.send(Message::HandOver);
                }
                Message::Outcome(outcome)
            }
            Task::Upkeep | Task::Away(_) | Task::Untouched(_) | Task::TakeOver | Task::HandOver => {
                unreachable!("`Effects` does these itself")
            }
        }
    }

    fn list_restorable(&self) -> Vec<Restorable> {
        let lost = self.client.restorable(ResumeFlags::WhatIsSafe);
        let sessions = lost.iter().map(|session| session.session_id.clone()).collect();
        // If this fails, the list is only offered once more at the next start.
        let _ = self.client.perform(Action::Dismiss { sessions, forget: false });
        lost
    }

    /// Commits an action that runs in this process. The engine's status will not list its event, so
    /// that is read back from the history.
    fn commit(&self, ticket: Ticket) -> ApiResult<ActionOutcome> {
        let done = self.client.commit(ticket)?;
        let _ = self.sender.send(Message::History(self.client.latest_events(20)));
        Ok(done)
    }

    /// Commits the tickets side by side, because each send waits for its receipt.
    fn send_all(
        &self,
        requests: Vec<(ControlRequest, Result<Ticket, String>)>,
    ) -> Vec<(ControlRequest, Outcome)> {
        let commit =
            |ticket: Result<Ticket, String>| Ok(readable(self.client.commit(ticket?))?.message);
        std::thread::scope(|scope| {
            let start = |(request, ticket)| (request, scope.spawn(move || commit(ticket)));
            let sends: Vec<_> = requests.into_iter().map(start).collect();
            let unknown = || Err("it is not known whether it was sent".into());
            sends
                .into_iter()
                .map(|(request, send)| (request, send.join().unwrap_or_else(|_| unknown())))
                .collect()
        })
    }

    /// Returns the question to ask, and the ticket to commit on a yes.
    fn offer(&self, mut action: Action) -> Result<(String, Ticket)> {
        if let Action::Start(new) = &mut action {
            new.folder = self.client.folder(&new.folder);
        }
        let Prepared { preview, ticket, .. } = self.client.prepare(action.clone())?;
        let ticket = ticket.with_context(|| preview.refusal.clone().unwrap_or_default())?;
        let (target, route) = (&preview.target, preview.route.as_deref().unwrap_or_default());
        let mut paragraphs = vec![match action {
            Action::Resume { .. } => {
                format!("Start this in a new pane? {target} is left as it is.")
            }
            _ => format!("{target}\n{route}"),
        }];
        paragraphs.extend(preview.text);
        let cautions = preview.checks.into_iter().filter(|check| !check.passed);
        paragraphs.extend(cautions.map(|check| check.finding));
        Ok((paragraphs.join("\n\n"), ticket))
    }

    fn read_conversation(&self, target: &Target, stretch: Stretch) -> ApiResult<Timeline> {
        match stretch {
            Stretch::Before(end) => self.client.read_back(target, end, &|read| read.len() > 40),
            Stretch::From(offset) => self.client.read_back(target, None, &|read| {
                read.first().is_some_and(|first| first.offset <= offset)
            }),
        }
    }

    fn latest_entries(&self, target: Target) -> ApiResult<Vec<Entry>> {
        let query = Query::Timeline { target, paging: Paging::LATEST };
        Ok(self.client.query::<Timeline>(query)?.entries)
    }

    fn handoff(&self, path: &str) -> Result<String> {
        let is_remote_owner = |session: &&Arc<Session>| {
            session.host.is_some()
                && session.handoff.as_ref().is_some_and(|handoff| handoff.path == path)
        };
        match self.status.sessions.iter().find(is_remote_owner) {
            Some(remote) => Ok(self.client.query(Query::Handoff(remote.session_id.clone()))?),
            None if Path::new(path).is_absolute() => Ok(files::read_text(Path::new(path), MIB)?),
            None => bail!("its session is no longer listed"),
        }
    }

    fn load(&self, page: Page) -> Result<Content> {
        Ok(match page {
            Page::Pane(id) => Content::Text(
                self.client.query::<String>(Query::Capture(id))?.trim_end().into_text()?,
            ),
            Page::Changes(session) => {
                Content::Changes(self.client.query(Query::Changeset { session, with_diff: true })?)
            }
            Page::Log => Content::Text(Text::raw(end_of_log(&self.client.log_folder())?)),
            Page::StatusFile => {
                Content::Text(Text::raw(serde_json::to_string_pretty(&self.status)?))
            }
        })
    }
}

fn outcome(result: ApiResult<ActionOutcome>) -> Message {
    Message::Outcome(readable(result).map(|done| done.message))
}

fn readable<T>(result: Result<T, impl Display>) -> Result<T, String> {
    result.map_err(|error| format!("{error:#}"))
}

fn end_of_log(folder: &Path) -> Result<String> {
    let newest = logging::newest_file(folder)
        .with_context(|| format!("There is no log in {} yet.", folder.display()))?;
    let log = files::open_regular(&newest)?;
    let (end, mut shown) = (log.metadata()?.len(), Vec::new());
    lines::Cursor::near(end.saturating_sub(LOG_TAIL)).advance(&log, end, |line| {
        if let lines::Line::Whole(line, _) = line {
            shown.push(text::clean(&String::from_utf8_lossy(line)));
        }
    })?;
    Ok(shown.join("\n"))
}
