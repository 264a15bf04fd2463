//! Reading the folders and files that policies watch.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::front_matter::{self, FrontMatter};
use crate::model::settings::{Artifacts, Policy, Workstream};
use crate::model::status::{Problem, ProblemKind};
use crate::model::text;
use crate::rules::policy::{Freshness, PolicyInputs};
use crate::system::files::{self, Cached, MIB};
use crate::system::probe::{Probe, Waker};

const HUNG: Duration = Duration::from_secs(30);
/// Parts of a key are matched only within this many characters, the limit for a file name.
const LONGEST_KEY: usize = 255;

#[derive(Default)]
pub struct PolicyReader {
    /// What each policy's folders hold. Like `readings`, this is keyed by policy name.
    pub inputs: HashMap<String, PolicyInputs>,
    readings: HashMap<String, PolicyProbe>,
}

struct PolicyProbe {
    policy: Policy,
    probe: Probe<Scan>,
    asked_at: Option<Instant>,
    /// The last scan was started because a decision waits for it.
    urgent: bool,
}

/// What one scan of a policy's folders found.
#[derive(Clone, Default)]
struct Scan {
    waiting: Vec<String>,
    workstream: u64,
    files: Arc<HashMap<PathBuf, Cached<FrontMatter>>>,
    problems: BTreeSet<Problem>,
    urgent: bool,
}

/// An urgent scan never equals an earlier one, so it wakes the engine even if nothing changed.
impl PartialEq for Scan {
    fn eq(&self, earlier: &Self) -> bool {
        !self.urgent
            && (&self.waiting, self.workstream, &self.problems)
                == (&earlier.waiting, earlier.workstream, &earlier.problems)
    }
}

struct Scanner<'a> {
    policy: &'a Policy,
    known: &'a HashMap<PathBuf, Cached<FrontMatter>>,
    files: HashMap<PathBuf, Cached<FrontMatter>>,
    problems: BTreeSet<Problem>,
}

struct Artifact {
    name: String,
    /// The `key` in the front matter, or else the file's name without its extension.
    key: String,
}

impl PolicyReader {
    /// Collects finished scans. Only an urgent scan that has just finished counts as fresh.
    pub fn collect(&mut self, policies: &[Policy]) {
        self.readings.retain(|_, reading| policies.contains(&reading.policy));
        self.inputs.retain(|name, _| self.readings.contains_key(name));
        for policy in policies {
            let reading = self.readings.entry(policy.name.clone()).or_insert_with(|| PolicyProbe {
                policy: policy.clone(),
                probe: Probe::default(),
                asked_at: None,
                urgent: false,
            });
            let came = reading.probe.collect();
            let inputs = self.inputs.entry(policy.name.clone()).or_default();
            reading.update(inputs, came, came && reading.urgent);
        }
    }

    /// Starts a scan for each policy that is urgent, or whose `scan-every` has passed.
    pub fn ask(&mut self, waker: Option<&Waker>, is_urgent: impl Fn(&Policy) -> bool) {
        for (name, reading) in &mut self.readings {
            let Some(inputs) = self.inputs.get_mut(name) else { continue };
            let urgent = inputs.freshness != Freshness::Fresh && is_urgent(&reading.policy);
            let due = reading.asked_at.is_none_or(|at| at.elapsed() >= reading.policy.scan_every.0);
            if reading.probe.is_asking() || !(urgent || due) {
                continue;
            }
            // The engine also waits for a policy's first scan.
            let awaited = urgent || !reading.probe.has_answered();
            reading.asked_at = Some(Instant::now());
            reading.urgent = urgent;
            let (policy, known) = (reading.policy.clone(), Arc::clone(&reading.probe.latest.files));
            let scan = move || Scan { urgent: awaited, ..Scan::take(&policy, &known) };
            reading.probe.ask(waker, scan);
            if waker.is_none() {
                reading.update(inputs, true, true);
            }
        }
    }

    pub fn is_fresh(&self, name: &str) -> bool {
        self.inputs.get(name).is_some_and(|inputs| inputs.freshness == Freshness::Fresh)
    }

    pub fn is_awaited(&self) -> bool {
        self.inputs.values().any(|inputs| inputs.freshness == Freshness::Unread)
    }

    pub fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        for PolicyProbe { policy: Policy { name, .. }, probe, asked_at, .. } in
            self.readings.values()
        {
            problems.extend(probe.latest.problems.iter().cloned());
            if probe.is_asking() && asked_at.is_some_and(|at| at.elapsed() > HUNG) {
                let message =
                    format!("policy {name}: its folders do not answer, so it wakes nobody");
                let fix = "check the disk that they are on";
                problems.push(Problem::new(ProblemKind::Policy, message, fix));
            }
        }
        problems
    }
}

impl PolicyProbe {
    fn update(&self, inputs: &mut PolicyInputs, changed: bool, fresh: bool) {
        if changed {
            inputs.waiting.clone_from(&self.probe.latest.waiting);
            inputs.workstream = self.probe.latest.workstream;
        }
        inputs.freshness = match self.probe.has_answered() {
            false => Freshness::Unread,
            true if fresh => Freshness::Fresh,
            true => Freshness::Earlier,
        };
    }
}

impl Scan {
    fn take(policy: &Policy, known: &HashMap<PathBuf, Cached<FrontMatter>>) -> Self {
        let mut scanner =
            Scanner { policy, known, files: HashMap::new(), problems: BTreeSet::new() };
        let pool = scanner.artifacts(policy.pool.as_ref());
        let sources = scanner.artifacts(policy.source.as_ref());
        let targets = scanner.artifacts(policy.target.as_ref());
        let keys: HashSet<&str> = sources.iter().map(|source| source.key.as_str()).collect();
        // A target answers only the longest source key within its own key, so a target `task-1-b`
        // that answers the source `task-1-b` does not also answer `task-1`.
        let source_of =
            |key| whole_parts(key).filter(|part| keys.contains(part)).max_by_key(|part| part.len());
        let answered: HashSet<&str> =
            targets.iter().filter_map(|target| source_of(&target.key)).collect();
        let unanswered = sources.iter().filter(|source| !answered.contains(source.key.as_str()));
        Self {
            waiting: pool.iter().chain(unanswered).map(|artifact| artifact.name.clone()).collect(),
            workstream: scanner.workstream(),
            files: Arc::new(scanner.files),
            problems: scanner.problems,
            urgent: false,
        }
    }
}

impl Scanner<'_> {
    /// Returns the folder's files whose front matter has a status in `folder.status`, or all its
    /// files if that list is empty. A missing folder has no files.
    fn artifacts(&mut self, folder: Option<&Artifacts>) -> Vec<Artifact> {
        let Some(folder) = folder else { return Vec::new() };
        let mut found = Vec::new();
        for path in files::list(&folder.path) {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            // Skip hidden files, and editors' backup and autosave files.
            if name.starts_with(['.', '#']) || name.ends_with('~') || !path.is_file() {
                continue;
            }
            let mut file = self.known.get(&path).cloned().unwrap_or_default();
            let mut front = file.refresh(&path, front_matter::read).cloned().unwrap_or_default();
            if let Some(error) = &file.error {
                front = FrontMatter::default();
                if self.problems.len() < 10 {
                    let fix =
                        "correct the lines between its two --- lines; until then it wakes nobody";
                    self.problem(&path, error, fix);
                }
            }
            let matches = |wanted: &String| Some(wanted.trim().to_lowercase()) == front.status;
            if folder.status.is_empty() || folder.status.iter().any(matches) {
                let stem = path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
                found.push(Artifact { name, key: front.key.unwrap_or(stem) });
            }
            self.files.insert(path, file);
        }
        found
    }

    /// Hashes the workstream's text, ignoring whitespace so that reformatting is not a change.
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
        let name = &self.policy.name;
        let message = format!("policy {name}: {} cannot be read: {error}", path.display());
        self.problems.insert(Problem::new(ProblemKind::Policy, message, fix));
    }
}

/// Returns the parts of a key that could be another file's whole key. `task-1-report` holds
/// `task-1`, but `task-10` and `task-1.5` do not.
fn whole_parts(key: &str) -> impl Iterator<Item = &str> {
    let cuts = || key.char_indices().map(|(at, _)| at).chain([key.len()]).take(LONGEST_KEY + 1);
    let starts = cuts().filter(|at| !key[..*at].ends_with(char::is_alphanumeric));
    let ends: Vec<usize> = cuts()
        .filter(|at| {
            let after = &key[*at..];
            let numbered_on = after
                .strip_prefix(['.', '-', '_'])
                .is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
            !after.starts_with(char::is_alphanumeric) && !numbered_on
        })
        .collect();
    let parts = starts.flat_map(move |start| {
        ends.clone().into_iter().filter(move |end| *end > start).map(move |end| &key[start..end])
    });
    parts.chain([key])
}
