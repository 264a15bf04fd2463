//! Reading the folders and files that policies watch.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::front_matter::{self, FrontMatter};
use crate::model::settings::{Artifacts, Policy, Workstream};
use crate::model::status::{Problem, ProblemKind};
use crate::model::text;
use crate::rules::policy::PolicyInputs;
use crate::system::files::{self, Cached, MIB};

#[derive(Default)]
pub struct PolicyReader {
    pub policy_inputs: HashMap<String, PolicyInputs>,
    scans: HashMap<String, Scan>,
}

struct Scan {
    policy: Policy,
    at: Instant,
    files: HashMap<PathBuf, Cached<FrontMatter>>,
    problems: BTreeSet<Problem>,
}

struct Artifact {
    name: String,
    /// Its `key`, or else its name without the ending.
    key: String,
}

impl PolicyReader {
    /// Reads for each policy whose `scan-every` has passed, or that cannot wait for it.
    pub fn refresh(&mut self, policies: &[Policy], is_urgent: impl Fn(&Policy) -> bool) {
        self.scans.retain(|_, scan| policies.contains(&scan.policy));
        self.policy_inputs.retain(|name, _| self.scans.contains_key(name));
        for policy in policies {
            if self
                .scans
                .get(&policy.name)
                .is_some_and(|scan| scan.at.elapsed() < policy.scan_every.0 && !is_urgent(policy))
            {
                continue;
            }
            let mut known =
                self.scans.remove(&policy.name).map(|scan| scan.files).unwrap_or_default();
            let mut scan = Scan {
                policy: policy.clone(),
                at: Instant::now(),
                files: HashMap::new(),
                problems: BTreeSet::new(),
            };
            let mut read = |folder: &Option<Artifacts>| {
                folder.as_ref().map(|folder| scan.artifacts(folder, &mut known)).unwrap_or_default()
            };
            let (pool, sources, targets) =
                (read(&policy.pool), read(&policy.source), read(&policy.target));
            // A target belongs to the longest key that it holds, so `task-1-b` is not also `task-1`'s.
            let owner = |target: &Artifact| {
                sources
                    .iter()
                    .filter(|source| holds_whole(&target.key, &source.key))
                    .map(|source| &source.key)
                    .max_by_key(|key| key.len())
            };
            let answered: BTreeSet<&String> = targets.iter().filter_map(owner).collect();
            let waiting = pool
                .iter()
                .chain(sources.iter().filter(|source| !answered.contains(&source.key)))
                .map(|artifact| artifact.name.clone())
                .collect();
            self.policy_inputs.insert(
                policy.name.clone(),
                PolicyInputs { waiting, workstream: scan.workstream() },
            );
            self.scans.insert(policy.name.clone(), scan);
        }
    }

    pub fn problems(&self) -> impl Iterator<Item = Problem> {
        self.scans.values().flat_map(|scan| scan.problems.iter().cloned())
    }
}

impl Scan {
    /// The files whose status counts; with no status listed, all. A missing folder has none.
    fn artifacts(
        &mut self,
        folder: &Artifacts,
        known: &mut HashMap<PathBuf, Cached<FrontMatter>>,
    ) -> Vec<Artifact> {
        let mut found = Vec::new();
        for path in files::list(&folder.path) {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            // Hidden files, and what editors leave beside the real one.
            if name.starts_with(['.', '#']) || name.ends_with('~') || !path.is_file() {
                continue;
            }
            let mut file = known.remove(&path).unwrap_or_default();
            let front = file
                .refresh(&path, front_matter::read)
                .cloned()
                .filter(|_| file.error.is_none())
                .unwrap_or_default();
            if let Some(error) = file.error.as_ref().filter(|_| self.problems.len() < 10) {
                self.problem(
                    &path,
                    error,
                    "mend the lines between its two --- lines; until then it wakes nobody",
                );
            }
            if folder.status.is_empty()
                || folder
                    .status
                    .iter()
                    .any(|wanted| Some(wanted.trim().to_lowercase()) == front.status)
            {
                let stem = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
                found.push(Artifact { name, key: front.key.unwrap_or(stem) });
            }
            self.files.insert(path, file);
        }
        found
    }

    /// Spacing and line ends aside, so that saving the file again is no change.
    fn workstream(&mut self) -> u64 {
        let words = match self.policy.workstream.clone() {
            None => String::new(),
            Some(Workstream::Text(text)) => text,
            Some(Workstream::File { file }) => files::read_text(&file, MIB)
                .inspect_err(|error| {
                    self.problem(&file, error, "create it, or correct the policy's workstream");
                })
                .unwrap_or_default(),
        };
        text::stable_hash(words.split_whitespace().collect::<Vec<_>>().join(" ").as_bytes())
    }

    fn problem(&mut self, path: &Path, error: &dyn std::fmt::Display, fix: &str) {
        self.problems.insert(Problem::new(
            ProblemKind::Policy,
            format!("policy {}: {} cannot be read: {error}", self.policy.name, path.display()),
            fix,
        ));
    }
}

/// `task-1-report` holds `task-1`; `task-10` and `task-1.5` do not.
fn holds_whole(text: &str, key: &str) -> bool {
    text.match_indices(key).any(|(at, _)| {
        let (before, after) = (&text[..at], &text[at + key.len()..]);
        let numbered_on = after
            .strip_prefix(['.', '-', '_'])
            .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
        !before.ends_with(char::is_alphanumeric)
            && !after.starts_with(char::is_alphanumeric)
            && !numbered_on
    })
}
