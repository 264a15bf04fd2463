//! The net effect of a series of edits on one file, worked out without reading the file. Hunks show
//! only some of its lines, and the rest stand as numbered gaps.

use std::fmt::Write;
use std::sync::Arc;

use similar::{Algorithm, DiffOp};

use crate::model::changeset::{FileChange, FileChangeKind};
use crate::model::text::stable_hash;

/// A hunk beyond this line is counted on its own, so that a wrong number cannot exhaust memory.
const MOST_LINES: usize = 200_000;
const CONTEXT: usize = 3;

/// One change to a file, as a transcript records it.
pub enum Patch {
    Create(String),
    /// The file gets this content, and may or may not have existed.
    Write(String),
    Update(Vec<Hunk>),
    /// The file is deleted, and had this content.
    Delete(String),
}

pub struct Hunk {
    /// Where the hunk begins, counting from 0, once the hunks before it are applied.
    pub start: usize,
    /// The lines, each beginning with a space, `-` or `+`.
    pub lines: Vec<String>,
}

#[derive(Clone, Debug)]
struct Line {
    /// A hash of the text, or for a gap its line number in the original file.
    id: u64,
    /// A hash of the text without indentation, as Claude Code's hunks turn tabs into spaces. A gap
    /// has none.
    loose: Option<u64>,
    text: Option<Arc<str>>,
}

/// A run of edits that fit together. Another begins when someone else has changed the file.
#[derive(Default)]
struct Run {
    before: Vec<Line>,
    after: Vec<Line>,
    /// `after` is the whole file, and not only its first lines.
    is_whole: bool,
}

#[derive(Default)]
pub struct PatchedFile {
    runs: Vec<Run>,
    /// Whether the file was there before the first edit, if that is known.
    existed: Option<bool>,
    is_deleted: bool,
    /// A write has replaced lines that the transcript never showed.
    has_lost_lines: bool,
}

impl Hunk {
    /// Parses the hunks of a unified diff.
    pub fn parse(diff: &str) -> Vec<Self> {
        let mut hunks: Vec<Self> = Vec::new();
        for line in diff.split_terminator('\n') {
            if let Some(ranges) = line.strip_prefix("@@ -") {
                let number =
                    ranges.split_once('+').and_then(|(_, new)| new.split([',', ' ']).next());
                let first: usize = number.and_then(|number| number.parse().ok()).unwrap_or(1);
                hunks.push(Self { start: first.saturating_sub(1), lines: Vec::new() });
            } else if let Some(hunk) = hunks.last_mut() {
                hunk.lines.push(line.to_owned());
            }
        }
        hunks
    }
}

impl Line {
    fn new(text: &str, keeps_text: bool) -> Self {
        Self {
            id: stable_hash(text.as_bytes()),
            loose: Some(stable_hash(text.trim().as_bytes())),
            text: keeps_text.then(|| text.into()),
        }
    }

    fn gap(number: usize) -> Self {
        Self { id: number as u64, loose: None, text: None }
    }
}

impl PatchedFile {
    /// Applies a change. Without `keeps_text`, only hashes are kept, and no diff can be made.
    pub fn apply(&mut self, patch: Patch, keeps_text: bool) {
        if self.runs.is_empty() {
            self.existed = match patch {
                Patch::Create(_) => Some(false),
                Patch::Write(_) => None,
                Patch::Update(_) | Patch::Delete(_) => Some(true),
            };
            self.runs.push(Run { is_whole: self.existed == Some(false), ..Run::default() });
        }
        self.is_deleted = matches!(patch, Patch::Delete(_));
        let lines_of = |content: &str| {
            let signed = content.split_inclusive('\n').map(|line| Line::new(line, keeps_text));
            signed.collect::<Vec<_>>()
        };
        match patch {
            Patch::Create(content) | Patch::Write(content) => {
                let run = self.run();
                let was_known = run.is_whole;
                (run.after, run.is_whole) = (lines_of(&content), true);
                self.has_lost_lines |= !was_known;
            }
            Patch::Delete(content) => {
                let old = lines_of(&content);
                self.edit(0, old.into_iter().map(|line| ('-', line)).collect());
                self.run().is_whole = true;
            }
            Patch::Update(hunks) => {
                for Hunk { start, lines } in hunks {
                    self.edit(start, signed_lines(&lines, keeps_text));
                }
            }
        }
    }

    fn run(&mut self) -> &mut Run {
        let last = self.runs.len() - 1;
        &mut self.runs[last]
    }

    fn edit(&mut self, start: usize, lines: Vec<(char, Line)>) {
        let old: Vec<&Line> =
            lines.iter().filter(|(sign, _)| *sign != '+').map(|(_, line)| line).collect();
        let start = self.run().locate(start, &old).unwrap_or_else(|| {
            self.runs.push(Run::default());
            if start > MOST_LINES { 0 } else { start }
        });
        self.run().replace(start, lines);
    }

    /// Returns the net change, or `None` if the edits cancel out.
    pub fn change(&self, path: String, with_diff: bool) -> Option<FileChange> {
        let (mut added, mut removed, mut diff) = (0, 0, String::new());
        for run in &self.runs {
            let ids = |lines: &[Line]| lines.iter().map(|line| line.id).collect::<Vec<_>>();
            let steps =
                similar::capture_diff_slices(Algorithm::Myers, &ids(&run.before), &ids(&run.after));
            for step in steps.iter().filter(|step| !matches!(step, DiffOp::Equal { .. })) {
                removed += step.old_range().len();
                added += step.new_range().len();
            }
            if with_diff {
                run.write_diff(steps, &mut diff);
            }
        }
        let kind = match (self.existed, self.is_deleted) {
            (Some(false), true) => return None,
            (_, true) => FileChangeKind::Deleted,
            (Some(false), false) => FileChangeKind::Added,
            _ if self.has_lost_lines => FileChangeKind::Written,
            _ if added + removed == 0 => return None,
            _ => FileChangeKind::Modified,
        };
        let removed = (kind != FileChangeKind::Written).then_some(removed);
        Some(FileChange { path, kind, added, removed, diff: with_diff.then_some(diff) })
    }
}

/// Reads a hunk's lines. Each keeps its line break, unless a `\` line says that it has none.
fn signed_lines(lines: &[String], keeps_text: bool) -> Vec<(char, Line)> {
    let mut signed = Vec::new();
    for (nth, line) in lines.iter().enumerate() {
        let mut letters = line.chars();
        let sign = letters.next().unwrap_or(' ');
        let is_unterminated = lines.get(nth + 1).is_some_and(|next| next.starts_with('\\'));
        if sign != '\\' {
            let text = format!("{}{}", letters.as_str(), if is_unterminated { "" } else { "\n" });
            signed.push((sign, Line::new(&text, keeps_text)));
        }
    }
    signed
}

impl Run {
    /// Finds where a hunk's `old` lines are: at `start`, or nearby if someone else has moved them.
    fn locate(&self, start: usize, old: &[&Line]) -> Option<usize> {
        // Counts the known lines that agree, unless one disagrees.
        let agreement = |at: usize| {
            let mut agreeing = 0;
            for (nth, line) in old.iter().enumerate() {
                match self.after.get(at + nth).map(|known| known.loose) {
                    Some(loose) if loose == line.loose => agreeing += 1,
                    Some(None) => {}
                    None if !self.is_whole => {}
                    _ => return None,
                }
            }
            Some(agreeing)
        };
        if start > MOST_LINES || (self.is_whole && start > self.after.len()) {
            return None;
        }
        let here = agreement(start);
        if here.is_some_and(|agreeing| agreeing > 0) || old.is_empty() {
            return Some(start);
        }
        // Lines in a gap can equal known ones by chance, so a gap is preferred to all but a sure match.
        let is_sure = |at: &usize| {
            agreement(*at) == Some(old.len()) && (here.is_none() || old.len() > 2 * CONTEXT)
        };
        let moved = (0..self.after.len()).filter(is_sure).min_by_key(|at| at.abs_diff(start));
        moved.or(here.map(|_| start))
    }

    fn replace(&mut self, start: usize, lines: Vec<(char, Line)>) {
        let end = start + lines.iter().filter(|(sign, _)| *sign != '+').count();
        while self.after.len() < end {
            let gap = Line::gap(self.before.len());
            self.before.push(gap.clone());
            self.after.push(gap);
        }
        let (mut new, mut at) = (Vec::new(), start);
        for (sign, line) in lines {
            if sign == '+' {
                new.push(line);
                continue;
            }
            let known = &mut self.after[at];
            if known.loose.is_none() {
                self.before[known.id as usize] = line.clone();
                *known = line;
            }
            if sign != '-' {
                new.push(known.clone());
            }
            at += 1;
        }
        self.after.splice(start..end, new);
    }

    fn write_diff(&self, steps: Vec<DiffOp>, diff: &mut String) {
        for group in similar::group_diff_ops(steps, CONTEXT) {
            let mut rows: Vec<(char, usize, usize, &Line)> = Vec::new();
            for step in group {
                let (old, new) = (step.old_range(), step.new_range());
                if matches!(step, DiffOp::Equal { .. }) {
                    rows.extend(old.zip(new).map(|(old, new)| (' ', old, new, &self.before[old])));
                } else {
                    rows.extend(old.clone().map(|at| ('-', at, new.start, &self.before[at])));
                    rows.extend(new.map(|at| ('+', old.end, at, &self.after[at])));
                }
            }
            // A gap has no text to show, so it ends a hunk.
            for hunk in rows.split(|(.., line)| line.text.is_none()) {
                let count = |other: char| hunk.iter().filter(|(sign, ..)| *sign != other).count();
                let range = |start: usize, count: usize| {
                    format!("{},{count}", start + usize::from(count > 0))
                };
                let Some((_, old, new, _)) =
                    hunk.first().filter(|_| hunk.iter().any(|row| row.0 != ' '))
                else {
                    continue;
                };
                let _ = writeln!(
                    diff,
                    "@@ -{} +{} @@",
                    range(*old, count('+')),
                    range(*new, count('-'))
                );
                for (sign, .., line) in hunk {
                    let text = line.text.as_deref().unwrap_or_default();
                    let _ = writeln!(diff, "{sign}{}", text.trim_end_matches('\n'));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use similar::TextDiff;

    use super::*;

    fn patch(old: &str, new: &str) -> Patch {
        Patch::Update(Hunk::parse(&TextDiff::from_lines(old, new).unified_diff().to_string()))
    }

    fn counts(file: &PatchedFile) -> (usize, usize) {
        let change = file.change(String::new(), true);
        change.map_or((0, 0), |change| (change.added, change.removed.unwrap()))
    }

    fn numbered(lines: std::ops::Range<usize>) -> Vec<String> {
        lines.map(|nth| format!("line {nth}\n")).collect()
    }

    #[test]
    fn someone_elses_edit_in_between_is_not_counted() {
        let (mut file, first) = (PatchedFile::default(), numbered(0..40).concat());
        let ours = first.replace("line 20\n", "ours\n");
        file.apply(patch(&first, &ours), true);
        let theirs = format!("{}{ours}", numbered(100..130).concat());
        file.apply(patch(&theirs, &theirs.replace("ours\n", "ours again\n")), true);
        assert_eq!(counts(&file), (1, 1));
        let diff = file.change(String::new(), true).unwrap().diff.unwrap();
        assert!(
            diff.starts_with("@@ -18,7 +18,7 @@\n line 17\n")
                && diff.contains("-line 20\n+ours again\n")
        );
    }

    #[test]
    fn a_file_that_is_made_and_deleted_is_no_change() {
        let mut file = PatchedFile::default();
        file.apply(Patch::Create("a\nb".into()), false);
        assert_eq!(counts(&file), (2, 0));
        file.apply(Patch::Delete("a\nb".into()), false);
        assert_eq!(file.change(String::new(), false), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn edits_add_up_to_the_difference_between_the_first_and_the_last_version(
            edits in prop::collection::vec((any::<prop::sample::Index>(), 0..4_usize, 0..4_usize), 1..12),
        ) {
            let (mut file, mut lines) = (PatchedFile::default(), numbered(0..60));
            for (nth, (at, removed, added)) in edits.into_iter().enumerate() {
                let (old, at) = (lines.concat(), at.index(lines.len() + 1));
                lines.splice(at..(at + removed).min(lines.len()), numbered(100 * (nth + 1)..100 * (nth + 1) + added));
                file.apply(patch(&old, &lines.concat()), true);
            }
            let kept = lines.iter().filter(|line| numbered(0..60).contains(line)).count();
            prop_assert_eq!(counts(&file), (lines.len() - kept, 60 - kept));
        }
    }
}
