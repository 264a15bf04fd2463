//! One task that may be slow, done on a thread of its own.

use std::path::{Path, PathBuf};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};

use ansi_to_tui::IntoText;
use anyhow::{Context, Result, anyhow, bail};
use ratatui::text::Text;
use serde_json::Value;

use super::link::Line;
use super::message::{Message, Page, Task};
use super::view::pages;
use crate::engine::observe::{Depth, Observer};
use crate::engine::reach;
use crate::model::observed::{Observed, Place};
use crate::model::request::{Reply, Request};
use crate::model::status::Status;
use crate::settings::file;
use crate::system::files::{self, MIB};
use crate::system::host::Host;
use crate::system::service::{self, Verb};
use crate::system::{lines, logging};

const LOG_TAIL: u64 = 64 * 1024;

pub struct Job {
    pub host: Host,
    pub status: Status,
    pub line: Line,
    pub state_file: PathBuf,
    pub embedded: bool,
    pub sender: Sender<Message>,
    pub watched: Arc<Mutex<Option<Observed>>>,
}

impl Job {
    pub fn run(&self, task: Task) -> Message {
        fn words<T>(result: Result<T>) -> Result<T, String> {
            result.map_err(|error| format!("{error:#}"))
        }

        match task {
            Task::Request(request) => {
                Message::Outcome(words(self.line.ask(request)).and_then(Reply::outcome))
            }
            Task::Preview(number, order) => Message::Preview(
                number,
                words(self.line.ask(Request::Preview(order))).and_then(Reply::preview),
            ),
            Task::Focus(id) => Message::Outcome(words(
                self.find(&id)
                    .and_then(|(observed, observer)| reach::focus(&observed, &observer.terminals)),
            )),
            Task::Resume(id) => {
                Message::Outcome(words(self.find(&id).and_then(|(observed, observer)| {
                    reach::resume(&observed, &observer, &reach::successor(&observed, &self.host)?)
                })))
            }
            Task::Load(page) => Message::Page(page.clone(), words(self.load(page))),
            Task::ReadHandoff(path) => Message::Handoff(
                path.clone(),
                files::read_text(Path::new(&path), MIB)
                    .map_err(|error| format!("It cannot be read: {error}")),
            ),
            Task::Save { key, was, value } => {
                let outcome = words(self.save(key, was.as_ref(), value));
                let _ = self.sender.send(self.run(Task::ReadSettings));
                Message::Saved(outcome)
            }
            Task::Service(verb) => {
                let outcome = words(service::control(&self.host, verb));
                if outcome.is_ok() && verb != Verb::Stop && self.embedded {
                    let _ = self.sender.send(Message::HandOver);
                }
                Message::Outcome(outcome)
            }
            Task::Upkeep | Task::Away(_) | Task::TakeOver | Task::HandOver => {
                unreachable!("`Effects` does these itself")
            }
            Task::ReadSettings => Message::SettingsFile(
                words(self.settings_path())
                    .and_then(|path| file::read_unchecked(path).map_err(|error| error.message)),
            ),
        }
    }

    fn settings_path(&self) -> Result<&Path> {
        self.status
            .config_file
            .as_ref()
            .map(|file| Path::new(&file.path))
            .context("the engine runs with --no-config")
    }

    fn save(&self, key: &str, was: Option<&Value>, value: Option<Value>) -> Result<String> {
        let path = self.settings_path()?;
        let now = file::read_unchecked(path)?.remove(key);
        if now.as_ref() != was {
            bail!(
                "{key} was changed to {} in the file meanwhile, so nothing was saved; save again to replace that",
                now.map_or("its default".into(), |now| now.to_string())
            );
        }
        let done = if value.is_some() { "Saved" } else { "Reset" };
        file::edit(path, &[(key.to_owned(), value)]).map_err(|error| {
            error
                .downcast::<crate::settings::SettingsError>()
                .map_or_else(|other| other, |error| anyhow!(error.message))
        })?;
        Ok(format!("{done} {key} in {}", path.display()))
    }

    /// The session as this process sees it. Where only the daemon can see its process, its published place serves.
    fn find(&self, id: &str) -> Result<(Observed, Observer)> {
        let settings = &self.status.config.settings;
        let mut observer = Observer::new(&self.host, settings, None);
        let seen = observer
            .scan(settings, Depth::GLANCE)
            .into_iter()
            .find(|observed| observed.session.session_id == id);
        let published = self
            .status
            .sessions
            .iter()
            .find(|session| session.session_id == id)
            .context("that session is gone")?;
        let observed = seen.unwrap_or_else(|| {
            let named: Vec<&Place> = observer
                .panes
                .iter()
                .map(|tab| &tab.place)
                .filter(|place| Some(&place.surface) == published.surface_id.as_ref())
                .collect();
            let mut observed = Observed { session: published.clone(), ..Observed::default() };
            observed.facts.place =
                named.first().filter(|_| named.len() == 1).map(|place| (*place).clone());
            observed
        });
        Ok((observed, observer))
    }

    fn load(&self, page: Page) -> Result<Text<'static>> {
        match page {
            Page::Activity { session_id, subagent } => {
                let entries = match self.line.ask(Request::Activity {
                    session_id: session_id.clone(),
                    subagent: subagent.clone(),
                }) {
                    Ok(Reply::Activity { entries }) => entries,
                    _ => reach::activity(&self.find(&session_id)?.0, subagent.as_deref()),
                };
                Ok(pages::activity(&entries))
            }
            Page::Pane(id) => {
                let known = self
                    .watched
                    .lock()
                    .ok()
                    .and_then(|mut watched| watched.take())
                    .filter(|observed| observed.session.session_id == id);
                let observed =
                    known.map_or_else(|| self.find(&id).map(|(observed, _)| observed), Ok)?;
                let capture = reach::capture(
                    &observed,
                    &crate::terminals::Terminals::new(&self.host, &self.status.config.settings),
                )?;
                let _ = self.watched.lock().map(|mut watched| *watched = Some(observed));
                Ok(capture.trim_end().into_text()?)
            }
            Page::Log => {
                let folder = self.host.log_dir(&self.state_file);
                let log =
                    files::open_regular(&logging::newest_file(&folder).with_context(|| {
                        format!("There is no log in {} yet.", folder.display())
                    })?)?;
                let (end, mut text) = (log.metadata()?.len(), Vec::new());
                lines::Cursor::near(end.saturating_sub(LOG_TAIL)).advance(&log, end, |line| {
                    if let lines::Line::Whole(line, _) = line {
                        text.push(crate::model::text::clean(&String::from_utf8_lossy(line)));
                    }
                })?;
                Ok(Text::raw(text.join("\n")))
            }
            Page::StatusFile => Ok(Text::raw(serde_json::to_string_pretty(&self.status)?)),
        }
    }
}
