//! Searching one transcript for words, from its end. Only the records that may match are decoded.

use std::fmt::Write;
use std::io;
use std::ops::ControlFlow;
use std::path::Path;

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};

use super::timeline;
use crate::agents::Agent;
use crate::model::search::Search;
use crate::model::text;
use crate::model::timeline::{Entry, EntryKind};
use crate::system::follow::LONGEST_HEAD;

/// How many entries with the first word are tried for one that has the other words too.
const MOST_TRIED: usize = 100;
/// How many characters of a long line are shown before the match, and in all.
const LEAD: usize = 40;
const SHOWN: usize = 200;

#[derive(Clone)]
pub struct Searcher<'s> {
    search: &'s Search,
    /// A matcher for each word, the longest first, since that is likely to be the rarest.
    words: Vec<RegexMatcher>,
}

impl<'s> Searcher<'s> {
    pub fn new(search: &'s Search) -> Result<Self, grep_regex::Error> {
        let mut words: Vec<&str> = search.words.iter().map(String::as_str).collect();
        words.sort_by_key(|word| std::cmp::Reverse(word.len()));
        // With no word, every line that is not empty matches.
        let patterns = if words.is_empty() {
            vec!["(?-u:.)".into()]
        } else {
            words.into_iter().map(pattern).collect::<Vec<_>>()
        };
        let mut builder = RegexMatcherBuilder::new();
        builder.case_insensitive(true).line_terminator(Some(b'\n'));
        let words =
            patterns.iter().map(|pattern| builder.build(pattern)).collect::<Result<_, _>>()?;
        Ok(Self { search, words })
    }

    /// If the transcript has all the words, returns the newest entry that has the most of them. Its
    /// text is cut down to the matching line.
    pub fn find(&self, agent: &dyn Agent, transcript: &Path) -> io::Result<Option<Entry>> {
        let (mut best, mut tried) = (None::<(usize, Entry)>, 0);
        self.visit(agent, transcript, &self.words[0], |entry| {
            let count = self.words.iter().filter(|word| has(word, &entry.text)).count();
            if best.as_ref().is_none_or(|(most, _)| count > *most) {
                best = Some((count, entry));
            }
            tried += 1;
            if count == self.words.len() || tried == MOST_TRIED {
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        })?;
        let Some((_, entry)) = best else { return Ok(None) };
        for word in self.words.iter().filter(|word| !has(word, &entry.text)) {
            let mut is_found = false;
            self.visit(agent, transcript, word, |_| {
                is_found = true;
                ControlFlow::Break(())
            })?;
            if !is_found {
                return Ok(None);
            }
        }
        Ok(Some(Entry { text: self.matching_line(&entry.text), ..entry }))
    }

    /// Visits the entries that say `word`, newest first.
    fn visit(
        &self,
        agent: &dyn Agent,
        transcript: &Path,
        word: &RegexMatcher,
        mut visit: impl FnMut(Entry) -> ControlFlow<()>,
    ) -> io::Result<()> {
        let matching = |record: &[u8], position| {
            if !self.search.covers(EntryKind::Result) && agent.is_tool_output(record) {
                return Vec::new();
            }
            let mut entries = timeline::entries(agent, record, position);
            entries.retain_mut(|entry| {
                if let Some(input) = entry.input.take() {
                    entry.text = format!("{}\n{input}", entry.text);
                }
                self.search.covers(entry.kind)
                    && entry.at >= self.search.since
                    && has(word, &entry.text)
            });
            entries
        };
        agent.store().read_back(transcript, u64::MAX, Some(word), &mut |record, position| {
            matching(record, position).into_iter().rev().try_for_each(&mut visit)
        })
    }

    fn matching_line(&self, whole: &str) -> String {
        let count = |line: &&str| self.words.iter().filter(|word| has(word, line)).count();
        // Of equal lines the last one wins, so they are tried backwards to get the first.
        let line = whole.lines().rev().max_by_key(count).unwrap_or_default();
        let starts = self.words.iter().filter_map(|word| word.find(line.as_bytes()).ok()?);
        let first = line.floor_char_boundary(starts.map(|found| found.start()).min().unwrap_or(0));
        match line[..first].char_indices().nth_back(LEAD) {
            Some((from, _)) => format!("…{}", text::excerpt(&line[from..], SHOWN)),
            None => text::excerpt(line, SHOWN),
        }
    }
}

fn has(word: &RegexMatcher, text: &str) -> bool {
    word.is_match(text.as_bytes()).unwrap_or_default()
}

/// Makes a pattern that matches a word as it is, and in each way that JSON may have escaped it.
fn pattern(word: &str) -> String {
    let mut pattern = String::new();
    for c in word.chars() {
        let code = u32::from(c);
        let _ = match c {
            '"' | '/' => write!(pattern, r"\\*{c}"),
            '\\' => write!(pattern, r"\\+"),
            _ if c.is_ascii() => write!(pattern, r"\x{code:02x}"),
            _ => {
                let escaped = |c: char| -> String {
                    let units = c.encode_utf16(&mut [0; 2]).to_vec();
                    units.iter().map(|unit| format!(r"\\+u{unit:04x}")).collect::<Vec<_>>().concat()
                };
                let cases =
                    [c].into_iter().chain(c.to_lowercase().take(1)).chain(c.to_uppercase().take(1));
                write!(
                    pattern,
                    r"(?:\x{{{code:x}}}|{})",
                    cases.map(escaped).collect::<Vec<_>>().join("|")
                )
            }
        };
    }
    pattern
}

/// Returns the start of a transcript's first prompt.
pub fn first_prompt(agent: &dyn Agent, transcript: &Path) -> Option<String> {
    let (mut found, mut read) = (None, 0);
    let mut take = |record: &[u8]| {
        let mut entries = timeline::entries(agent, record, 0).into_iter();
        found = entries.find(|entry| entry.kind == EntryKind::Prompt);
        read += record.len() as u64;
        if found.is_some() || read >= LONGEST_HEAD {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    };
    agent.store().read_on(transcript, 0, &mut take).ok()?;
    found.map(|prompt| text::excerpt(&prompt.text, 80))
}
