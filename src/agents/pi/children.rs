//! Children that an extension keeps in a folder named after the session's file, such as
//! `<session>/<run>/run-0/session.jsonl`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::branch::Turn;
use super::summary::Summary;
use crate::agents::ScanContext;
use crate::agents::shared::discovery::subagents::{Child, Family};
use crate::model::observed::Observed;
use crate::model::session::{Lifecycle, Subagent, SubagentState};
use crate::model::text;
use crate::system::files;
use crate::system::follow::Follower;

const DEPTH: usize = 6;

#[derive(Default)]
pub struct Children(BTreeMap<PathBuf, Follower<Summary>>);

impl Children {
    pub fn attach(
        &mut self,
        observed: &mut Observed,
        parent: &Follower<Summary>,
        scan: &mut ScanContext<'_>,
    ) {
        let folder = parent.path.with_extension("");
        if scan.thorough || parent.summary().branch.turn == Turn::Open {
            let mut last = std::mem::take(&mut self.0);
            for path in files::logs_under(&folder, DEPTH) {
                let follower = last.remove(&path).unwrap_or_else(|| Follower::new(path.clone()));
                self.0.insert(path, follower);
            }
        }
        let alive =
            observed.facts.process.is_some() || observed.session.lifecycle == Lifecycle::Running;
        let mut children = Vec::new();
        for follower in self.0.values_mut() {
            scan.follow(follower, &observed.session.session_id, ());
            // An extension may keep other logs there too.
            if follower.summary().branch.model.is_some() {
                children.push(describe(follower, &folder, alive, scan));
            }
        }
        let mut family = Family::new(children);
        family.count_at_least(parent.summary().delegated.usage(scan.settings, scan.now));
        family.attach(observed);
    }
}

fn describe(
    follower: &Follower<Summary>,
    folder: &Path,
    parent_alive: bool,
    scan: &ScanContext<'_>,
) -> Child {
    let Summary { conversation, title, branch, .. } = follower.summary();
    let state = match branch.turn {
        Turn::Open | Turn::Retrying if parent_alive => SubagentState::Running,
        Turn::Over => SubagentState::Finished,
        Turn::Interrupted => SubagentState::Stopped,
        Turn::Failed(_) => SubagentState::Error,
        Turn::Open | Turn::Retrying | Turn::Unknown => SubagentState::Unknown,
    };
    let place = follower.path.strip_prefix(folder).unwrap_or(&follower.path).with_extension("");
    let subagent = Subagent {
        id: text::clean(place.to_string_lossy().trim_end_matches("/session")).into(),
        name: title.clone(),
        state,
        current_tool: conversation
            .current_tool()
            .filter(|_| state == SubagentState::Running)
            .map(str::to_owned),
        now: conversation.now(),
        repeated: conversation.repeated(),
        model: branch.model.as_ref().map(|model| model.id.clone()),
        effort: branch.effort.as_deref().map(str::to_owned),
        context_tokens: branch.size.tokens(),
        last_activity_at: conversation.last_activity,
        usage: (scan.totals && follower.is_whole())
            .then(|| conversation.ledger.usage(scan.settings, scan.now)),
        ..Subagent::default()
    };
    Child { parent: None, subagent, transcript: Some(follower.path.clone()), listed: true }
}
