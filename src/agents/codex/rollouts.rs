//! The rollouts that are being followed, by thread.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use super::identity::{self, Identity};
use super::summary::{Spawn, Summary, Turn};
use crate::agents::ScanContext;
use crate::agents::shared::discovery::recent::RecentFiles;
use crate::model::session::Usage;
use crate::model::status::ProblemKind;
use crate::system::files::{self, Stamp};
use crate::system::follow::{Coverage, Follower};

/// The depth of the date folders in `sessions/YYYY/MM/DD`.
const DATE_FOLDERS: usize = 3;

pub struct Rollout {
    pub identity: Identity,
    pub follower: Follower<Summary>,
    /// The thread's rollouts from before each rewind, oldest first, for their usage and subagents.
    earlier: Vec<(Identity, Follower<Summary>)>,
}

#[derive(Default)]
pub struct Rollouts {
    listing: RecentFiles,
    recent: Vec<PathBuf>,
    pub by_thread: BTreeMap<String, Rollout>,
    /// Files with no readable `session_meta`, each with its stamp at the last attempt.
    unidentified: HashMap<PathBuf, Stamp>,
    /// The rollout, if a search found one, of each subagent older than `stale-after`, by thread id.
    sought: HashMap<String, Option<PathBuf>>,
}

impl Rollout {
    pub fn summary(&self) -> &Summary {
        self.follower.summary()
    }

    pub fn earlier_paths(&self) -> Vec<PathBuf> {
        self.earlier.iter().map(|(_, follower)| follower.path.clone()).collect()
    }

    fn parts(&self) -> impl Iterator<Item = &Follower<Summary>> {
        self.earlier.iter().map(|(_, follower)| follower).chain([&self.follower])
    }

    /// The subagents that this thread started, each with its thread id.
    pub fn spawns(&self) -> impl Iterator<Item = (&String, &Spawn)> {
        self.parts().flat_map(|part| &part.summary().spawns)
    }

    /// The thread's total usage, or `None` until all its files have been read.
    pub fn usage(&self, scan: &ScanContext<'_>) -> Option<Usage> {
        self.parts().try_fold(Usage::nothing(), |mut total, part| {
            total.add(&part.summary().conversation.ledger.usage(scan.settings, scan.now));
            (scan.totals && part.is_whole()).then_some(total)
        })
    }

    fn is_at_rest(&self) -> bool {
        !matches!(self.summary().turn, Turn::Open | Turn::None)
            && self.follower.is_whole()
            && self.follower.fault().is_none()
    }
}

impl Rollouts {
    pub fn scan(&mut self, root: &Path, scan: &ScanContext<'_>) {
        self.listing.by_date = true;
        self.recent = self.listing.recent([root.join("sessions")].into_iter(), DATE_FOLDERS, scan);
    }

    /// How much of a thread's rollout has been read. A thread with no rollout yet counts as whole.
    pub fn coverage(&self, id: &str) -> Coverage {
        let is_own = |path: &PathBuf| identity::thread_of(path) == Some(id);
        match self.by_thread.get(id) {
            Some(rollout) => rollout.follower.coverage(),
            None if self.unidentified.iter().any(|(path, stamp)| is_own(path) && stamp.len > 0) => {
                Coverage::Unreadable
            }
            None => Coverage::Whole,
        }
    }

    pub fn is_recent(&self, rollout: &Rollout) -> bool {
        self.recent.binary_search(&rollout.follower.path).is_ok()
    }

    /// Reads the new lines of the recent rollouts, those in `open`, and those of all their
    /// subagents. `is_active` says whether a thread is known to be working. Returns whether any
    /// file has grown.
    pub fn follow(
        &mut self,
        open: Vec<PathBuf>,
        is_active: impl Fn(&str) -> bool,
        scan: &mut ScanContext<'_>,
    ) -> bool {
        let mut last = std::mem::take(&mut self.by_thread);
        let mut paths: Vec<PathBuf> = open.into_iter().chain(self.recent.clone()).collect();
        // A thread's newest rollout goes first, because a path in `open` may predate a rewind.
        paths.sort_by(|a, b| identity::part_of(b).cmp(&identity::part_of(a)));
        for path in paths {
            self.admit(path, &mut last, scan);
        }
        let mut children: HashMap<String, Vec<String>> = HashMap::new();
        // Each entry is a thread, its session, and whether an ancestor has just written.
        let mut queue: Vec<(String, String, bool)> = Vec::new();
        for (id, Rollout { identity, .. }) in &self.by_thread {
            match &identity.parent {
                Some(parent) => children.entry(parent.clone()).or_default().push(id.clone()),
                None if identity.is_subagent => {}
                None => queue.push((id.clone(), id.clone(), true)),
            }
        }
        let (mut any_grew, mut visited) = (false, BTreeSet::new());
        while let Some((id, session, may_have_woken)) = queue.pop() {
            let Some(rollout) = self.by_thread.get_mut(&id) else { continue };
            if !visited.insert(id.clone()) {
                continue;
            }
            let before = rollout.follower.stamp;
            // A finished subagent's rollout is skipped until something could have restarted it.
            if may_have_woken || scan.thorough || !rollout.is_at_rest() || is_active(&id) {
                scan.follow(&mut rollout.follower, &session, &rollout.identity);
            }
            if scan.totals {
                for (identity, part) in &mut rollout.earlier {
                    scan.follow(part, &session, identity);
                }
            }
            let grew = before != rollout.follower.stamp;
            any_grew |= grew;
            let mut child_ids = children.remove(&id).unwrap_or_default();
            for (child, path) in self.older_children(&id) {
                self.admit(path, &mut last, scan);
                child_ids.push(child);
            }
            let may_have_woken = grew || (may_have_woken && id != session);
            queue.extend(
                child_ids.into_iter().map(|child| (child, session.clone(), may_have_woken)),
            );
        }
        // Drop the rollouts that were archived or compressed after they were listed.
        self.by_thread
            .retain(|id, rollout| rollout.follower.stamp.is_some() || !visited.contains(id));
        if scan.thorough {
            self.unidentified.retain(|path, _| self.recent.contains(path));
            self.sought.retain(|id, path| path.is_none() || self.by_thread.contains_key(id));
        }
        any_grew
    }

    /// Follows the rollouts of a session and its known subagents. Returns whether any has grown.
    pub fn follow_family(&mut self, session: &str, scan: &mut ScanContext<'_>) -> bool {
        let mut family = vec![session.to_owned()];
        let mut any_grew = false;
        let mut next = 0;
        while let Some(id) = family.get(next).cloned() {
            next += 1;
            let Some(rollout) = self.by_thread.get_mut(&id) else { continue };
            any_grew |= scan.follow(&mut rollout.follower, session, &rollout.identity);
            for (child, rollout) in &self.by_thread {
                if rollout.identity.parent.as_ref() == Some(&id) && !family.contains(child) {
                    family.push(child.clone());
                }
            }
        }
        any_grew
    }

    fn admit(
        &mut self,
        path: PathBuf,
        last: &mut BTreeMap<String, Rollout>,
        scan: &mut ScanContext<'_>,
    ) {
        let Some(id) = identity::thread_of(&path).map(str::to_owned) else { return };
        if self.by_thread.contains_key(&id) {
            return;
        }
        if last.get(&id).is_some_and(|known| known.follower.path == path) {
            self.by_thread.extend(last.remove_entry(&id));
            return;
        }
        let Ok(stamp) = Stamp::of(&path) else { return };
        let tried = self.unidentified.get(&path) == Some(&stamp);
        if !tried && let Some(identity) = Identity::read(&path) {
            let earlier = if identity.rewound { self.parts_before(&path) } else { Vec::new() };
            self.by_thread.insert(id, Rollout { identity, follower: Follower::new(path), earlier });
            return;
        }
        if let Err(error) = files::open_regular(&path) {
            scan.problem(
                ProblemKind::Transcript,
                format!("the transcript of {id} cannot be read: {error}"),
                "check the file's permissions; other sessions are not affected",
            );
        }
        scan.report.skipped.insert(format!("codex {id}: its rollout has no session_meta"));
        self.unidentified.insert(path, stamp);
    }

    /// Finds the thread's files from before `latest`, however old they are.
    fn parts_before(&self, latest: &Path) -> Vec<(Identity, Follower<Summary>)> {
        let mut paths: Vec<PathBuf> =
            self.listing.folders().flat_map(|folder| files::list(folder)).collect();
        paths.retain(|path| {
            identity::thread_of(path) == identity::thread_of(latest)
                && identity::part_of(path) < identity::part_of(latest)
        });
        paths.sort();
        let open = |path: PathBuf| Some((Identity::read(&path)?, Follower::new(path)));
        paths.into_iter().filter_map(open).collect()
    }

    /// Finds the rollouts of `parent`'s subagents that are too old to be listed. Each is sought
    /// once.
    fn older_children(&mut self, parent: &str) -> Vec<(String, PathBuf)> {
        let Some(parent) = self.by_thread.get(parent) else { return Vec::new() };
        let children = parent.spawns().map(|(id, _)| id);
        let missing: Vec<_> = children.filter(|id| !self.by_thread.contains_key(*id)).collect();
        if missing.iter().any(|id| !self.sought.contains_key(*id)) {
            self.sought.extend(missing.iter().map(|id| ((*id).clone(), None)));
            let began = parent.parts().next().and_then(|first| first.path.parent());
            let since = self.listing.folders().filter(|folder| Some(folder.as_path()) >= began);
            for path in since.flat_map(|folder| files::list(folder)) {
                if let Some(found) =
                    identity::thread_of(&path).and_then(|id| self.sought.get_mut(id))
                {
                    *found = Some(path);
                }
            }
        }
        let found = |id: &String| Some((id.clone(), self.sought.get(id)?.clone()?));
        missing.into_iter().filter_map(found).collect()
    }
}
