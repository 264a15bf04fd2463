//! The state that our plugin reports, in one file for each process.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::preferences::{Compaction, Limits};
use super::{INTEGRATE, OpenCode};
use crate::agents::Agent;
use crate::agents::shared::extension::states::{self, Report};
use crate::agents::shared::transcript::calls;
use crate::model::now::{Now, NowKind, OpenRequest, Question};
use crate::model::time::Timestamp;

pub type Sighting = states::Sighting<PluginState>;

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PluginState {
    pid: u32,
    pub socket: PathBuf,
    pub updated_at: Timestamp,
    /// The session on the screen.
    pub shown: Option<String>,
    /// That session, and any other that the process is still working on.
    pub sessions: Vec<Held>,
    /// The limits of those sessions' models, by their full names.
    pub limits: HashMap<String, Limits>,
    #[serde(default)]
    pub compaction: Compaction,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Held {
    pub id: String,
    /// What the session or any of its subagents is doing.
    pub status: Status,
    pub since: Timestamp,
    /// The prompt or the question that is on the screen, or would be if the session were.
    pub request: Option<Request>,
    /// The times of the latest prompts that came with no key press, and not from us.
    pub scripted: Vec<i64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Idle,
    Busy,
    Retry,
    Asking,
}

#[derive(Clone, Deserialize)]
pub struct Request {
    id: String,
    #[serde(rename = "sessionID")]
    session: String,
    /// The kind of right that is asked for, such as `bash` or `edit`. A question has none.
    permission: Option<String>,
    #[serde(default)]
    patterns: Vec<String>,
    #[serde(default)]
    metadata: Map<String, Value>,
    /// The input of the call that asks.
    #[serde(default)]
    input: Map<String, Value>,
    #[serde(default)]
    questions: Vec<Question>,
}

impl Report for PluginState {
    const AGENT: &dyn Agent = &OpenCode;
    const UNREADABLE: &str =
        "our OpenCode plugin's state cannot be read, so that OpenCode is watched through its files";
    const FIX: &str = INTEGRATE;

    fn writer(&self) -> (u32, Timestamp) {
        (self.pid, self.updated_at)
    }

    fn socket(&self) -> Option<&Path> {
        Some(&self.socket)
    }

    fn session_id(&self) -> Option<&str> {
        Some(self.shown.as_deref().unwrap_or("with no prompt yet"))
    }
}

impl Request {
    pub fn is_question(&self) -> bool {
        self.permission.is_none()
    }

    pub fn open(&self, held: &Held, socket: &Path) -> Option<OpenRequest> {
        let (now, whole) = match &self.permission {
            None => (Now::asking(&self.questions, None)?, calls::asked(&self.questions)),
            Some(permission) => {
                // The call's input says what will happen, and the patterns which rule it has met.
                let mut fields =
                    if self.input.is_empty() { self.metadata.clone() } else { self.input.clone() };
                fields.insert(format!("needs {permission} for"), self.patterns.join(", ").into());
                let call = calls::of_value(permission, &fields.clone().into(), None);
                (Now { kind: NowKind::Permission, ..call }, calls::whole(&fields.into()))
            }
        };
        Some(OpenRequest {
            id: self.id.clone(),
            now: Now { request_id: Some(self.id.clone()), ..now },
            whole,
            questions: self.questions.clone(),
            plan: None,
            socket: socket.to_owned(),
            subagent: (self.session != held.id).then(|| self.session.clone()),
        })
    }
}
