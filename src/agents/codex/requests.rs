//! Reading and answering a thread's open request, which the server repeats to each joining client.

use std::path::Path;
use std::time::Duration;

use serde_json::{Map, Value, json};

use super::channel::{self, not_sent};
use super::rpc::{Connection, Fault, ServerMessage};
use crate::agents::shared::transcript::calls;
use crate::model::now::{Answer, Now, NowKind, OpenRequest};
use crate::model::payload::Payload;
use crate::model::text;
use crate::system::command::Failure;

/// How long to wait, after joining a thread, for the server to repeat its open request.
const REPLAY_TIMEOUT: Duration = Duration::from_millis(700);
const TIMEOUT: Duration = Duration::from_secs(5);
const COMMAND: &str = "item/commandExecution/requestApproval";
const FILE_CHANGE: &str = "item/fileChange/requestApproval";
const PERMISSIONS: &str = "item/permissions/requestApproval";
const QUESTION: &str = "item/tool/requestUserInput";
const TOOL: &str = "mcpServer/elicitation/request";
const COMMAND_DETAILS: [&str; 6] =
    ["kind", "command", "cwd", "reason", "additionalPermissions", "networkApprovalContext"];

/// Fetches the thread's open request. `None` if there is none, or if it cannot be shown in full.
pub fn open(socket: &Path, thread: &str, subagent: bool) -> Option<OpenRequest> {
    let (mut connection, asked) = join(socket, thread).ok()?;
    let asked = asked?;
    let params = &asked.params;
    let permission = |tool, words: &str| Now::new(NowKind::Permission, Some(tool), words, None);
    let only = |names: &[&str]| {
        let given = names.iter().filter(|name| !params[name].is_null());
        calls::whole(&given.map(|name| (*name, params[name].clone())).collect())
    };
    let questions = if asked.method == QUESTION { calls::questions(params) } else { Vec::new() };
    let (now, whole) = match asked.method.as_str() {
        COMMAND => {
            let line = params["command"].as_str()?;
            let command = match shlex::split(line).as_deref() {
                Some([shell, flag, script]) if shell.ends_with("sh") && flag.starts_with('-') => {
                    calls::command_line(&[shell.as_str(), flag.as_str(), script.as_str()])
                }
                _ => line.to_owned(),
            };
            let tool = match params["kind"].as_str() {
                None | Some("command") => "shell",
                Some("writeStdin") => "write_stdin",
                // Other kinds, such as an administrator's checkpoint, are left to Codex's screen.
                Some(_) => return None,
            };
            (permission(tool, &command), only(&COMMAND_DETAILS))
        }
        FILE_CHANGE => {
            let changes = changes(&mut connection, thread, &params["itemId"])?;
            let paths: Vec<&str> =
                changes.iter().filter_map(|change| change["path"].as_str()).collect();
            let diffs: Vec<String> =
                changes.iter().map(calls::whole).chain([only(&["reason", "grantRoot"])]).collect();
            (permission("apply_patch", &paths.join(", ")), diffs.join("\n"))
        }
        PERMISSIONS => {
            let mut wanted = params["permissions"].as_object()?.clone();
            wanted.retain(|_, value| !value.is_null());
            let details = only(&["permissions", "cwd", "reason"]);
            let now = permission("request_permissions", &calls::whole(&wanted.into()));
            (now, format!("{details}\nThey are granted until this turn ends."))
        }
        QUESTION => (Now::asking(&questions, None)?, calls::asked(&questions)),
        TOOL => {
            let tool = params["_meta"]["tool_name"].as_str()?;
            let input = &params["_meta"]["tool_params"];
            let call = Now { kind: NowKind::Permission, ..calls::of_value(tool, input, None) };
            (call, format!("{}\n{}", params["message"].as_str()?, calls::whole(input)))
        }
        _ => return None,
    };
    let id = id_of(&asked);
    Some(OpenRequest {
        now: Now { request_id: Some(id.clone()), ..now },
        id,
        whole,
        questions,
        plan: None,
        socket: socket.to_owned(),
        subagent: subagent.then(|| thread.to_owned()),
    })
}

pub fn answer(
    session_id: &str,
    request: &OpenRequest,
    answer: &Answer,
) -> Result<Option<&'static str>, Failure> {
    let thread = request.subagent.as_deref().unwrap_or(session_id);
    let (mut connection, asked) = join(&request.socket, thread).map_err(not_sent)?;
    let asked = asked.filter(|asked| id_of(asked) == request.id);
    let Some(ServerMessage { id: Some(id), method, params }) = asked else {
        return Err(not_sent("that request has been answered or withdrawn in the meantime"));
    };
    let word = if *answer == Answer::Allow { "accept" } else { "decline" };
    let result = match (method.as_str(), answer) {
        (QUESTION, Answer::Choose(labels)) => {
            let pairs = request.questions.iter().zip(labels);
            let answers =
                pairs.map(|(asked, label)| (asked.id.clone(), json!({"answers": [label]})));
            json!({"answers": answers.collect::<Map<_, _>>()})
        }
        (QUESTION, _) => json!({"answers": {}}),
        (PERMISSIONS, Answer::Allow) => {
            json!({"permissions": params["permissions"], "scope": "turn"})
        }
        (PERMISSIONS, _) => json!({"permissions": {}, "scope": "turn"}),
        (TOOL, _) => json!({"action": word, "content": {}}),
        _ => json!({"decision": word}),
    };
    connection.respond(&id, &result).map_err(|fault| Failure::OutcomeUnknown(fault.to_string()))?;
    connection
        .messages_for(TIMEOUT)
        .find(|message| {
            message.method == "serverRequest/resolved" && message.params["requestId"] == id
        })
        .ok_or_else(|| {
            Failure::OutcomeUnknown("Codex's app server did not say that it took the answer".into())
        })?;
    if matches!(method.as_str(), COMMAND | FILE_CHANGE) {
        check_winner(&mut connection, &params["itemId"], answer)?;
    }
    if request.subagent.is_some() {
        return Ok(Some(match answer {
            Answer::Deny(Some(_)) => "a subagent takes no reason, so give yours to its session",
            _ => "Codex may leave the dead dialog on its screen until a key dismisses it",
        }));
    }
    // Codex takes no reason with a denial, so the reason follows as a prompt.
    if let Answer::Deny(Some(why)) = answer
        && channel::send(&request.socket, thread, &Payload::Verbatim(why.clone())).is_err()
    {
        return Ok(Some("your reason may not have reached it"));
    }
    Ok(None)
}

/// Checks that our answer won. The server reports a request as resolved whoever answered it, so
/// only the outcome of the call shows this.
fn check_winner(connection: &mut Connection, item: &Value, answer: &Answer) -> Result<(), Failure> {
    let allows = *answer == Answer::Allow;
    // A call that is declined ends at once, and one that is allowed may run for long.
    let timeout = if allows { REPLAY_TIMEOUT } else { TIMEOUT };
    let declined =
        connection.messages_for(timeout).find_map(|message| match message.method.as_str() {
            "item/completed" if message.params["item"]["id"] == *item => {
                Some(message.params["item"]["status"] == "declined")
            }
            "turn/completed" if message.params["turn"]["status"] == "interrupted" => Some(true),
            _ => None,
        });
    match (allows, declined) {
        (true, Some(true)) => Err(not_sent("it was denied in its terminal first")),
        (false, Some(false)) => Err(not_sent("it was allowed in its terminal first")),
        (false, None) => Err(Failure::OutcomeUnknown(
            "Codex has not reported the call as declined; look at its terminal".into(),
        )),
        _ => Ok(()),
    }
}

/// Joins a thread that is waiting for a person, without changing its settings, and returns its open
/// request. A thread that is not waiting is not joined.
fn join(socket: &Path, thread: &str) -> Result<(Connection, Option<ServerMessage>), Fault> {
    let mut connection = Connection::open(socket, TIMEOUT)?;
    if super::server::read(&mut connection, thread)?.status.awaited().is_none() {
        return Ok((connection, None));
    }
    let params = json!({"threadId": thread, "excludeTurns": true});
    connection.call::<serde::de::IgnoredAny>("thread/resume", &params)?;
    let is_request =
        |message: &ServerMessage| message.id.is_some() && message.params["threadId"] == thread;
    let asked = connection.messages_for(REPLAY_TIMEOUT).find(is_request);
    Ok((connection, asked))
}

/// Our id for a request. It hashes the parameters too, because a restarted server reuses ids.
fn id_of(asked: &ServerMessage) -> String {
    let hash = text::stable_hash(json!([asked.id, asked.params]).to_string().as_bytes());
    format!("{:012x}", hash >> 16)
}

/// Fetches the diffs of an edit, which only the thread's full history has.
fn changes(connection: &mut Connection, thread: &str, item_id: &Value) -> Option<Vec<Value>> {
    let resumed: Value = connection.call("thread/resume", &json!({"threadId": thread})).ok()?;
    let items = resumed["thread"]["turns"].as_array()?.last()?["items"].as_array()?;
    items.iter().find(|item| item["id"] == *item_id)?["changes"].as_array().cloned()
}
