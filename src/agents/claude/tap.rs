//! The optional status-line tap, which saves the figures that Claude Code gives its status line.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::preferences::Compaction;
use crate::model::quota::{FIVE_HOURS, WEEK};
use crate::model::session::{RateLimit, Session, WindowSource};
use crate::model::settings::Span;
use crate::model::time::Timestamp;
use crate::system::files::{self, Durability, MIB, Stamp};

const KEPT_FOR: std::time::Duration = std::time::Duration::from_hours(7 * 24);

/// The parts of the status line's input that are kept. None of it is conversation.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StatusLine {
    session_id: String,
    context_window: Option<ContextWindow>,
    prompt_cache: Option<PromptCache>,
    rate_limits: Option<RateLimits>,
    /// When these figures first appeared.
    at: Timestamp,
    /// When `rate_limits` last came with a reply. The status line repeats them between replies.
    limits_at: Option<Timestamp>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct ContextWindow {
    total_input_tokens: Option<u32>,
    context_window_size: Option<u32>,
    used_percentage: Option<f64>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct PromptCache {
    ttl: Option<String>,
    expires_at: Option<f64>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct RateLimits {
    five_hour: Option<Limit>,
    seven_day: Option<Limit>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct Limit {
    used_percentage: Option<f64>,
    resets_at: Option<f64>,
}

/// Where the status-line tap saves its figures. This is inside Claude Code's folder, so any engine
/// finds it whatever its environment.
pub fn folder(root: &Path) -> PathBuf {
    root.join("agent-watchdog")
}

pub fn reading_path(root: &Path, session_id: &str) -> PathBuf {
    folder(root).join(format!("{session_id}.json"))
}

/// The files in `folder` that the tap or the hook wrote. A file not named by an id is the user's.
pub fn our_files(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    files::list(folder).into_iter().filter(|path| {
        let Some((id, "json" | "subagent")) = files::name_of(path).split_once('.') else {
            return false;
        };
        id.len() >= 12 && is_id(id)
    })
}

fn is_id(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
}

pub fn record(root: &Path, input: &[u8]) -> Result<()> {
    let mut reading: StatusLine = serde_json::from_slice(input)?;
    if !is_id(&reading.session_id) {
        bail!("the status line's input names no session");
    }
    let path = reading_path(root, &reading.session_id);
    let last = files::read_json::<StatusLine>(&path, MIB).ok();
    if last.is_none() {
        let old = |path: &PathBuf| {
            Stamp::of(path).is_ok_and(|stamp| Timestamp::now().since(stamp.modified) > KEPT_FOR)
        };
        our_files(&folder(root)).filter(old).try_for_each(std::fs::remove_file)?;
    }
    reading.at = last.as_ref().map(|last| last.at).unwrap_or_default();
    reading.limits_at = last.as_ref().and_then(|last| last.limits_at);
    if last.as_ref() != Some(&reading) {
        reading.at = Timestamp::now();
        let is_same_reply = last.is_some_and(|last| {
            last.rate_limits == reading.rate_limits && last.tokens() == reading.tokens()
        });
        if !is_same_reply {
            reading.limits_at = Some(reading.at);
        }
        files::write_atomic(&path, &serde_json::to_vec(&reading)?, Durability::Cached)?;
    }
    Ok(())
}

impl StatusLine {
    fn tokens(&self) -> Option<u32> {
        self.context_window.as_ref()?.total_input_tokens
    }

    /// When the rate limits were reported, if there are any.
    pub fn limits_at(&self) -> Option<Timestamp> {
        self.rate_limits.as_ref().map(|_| self.limits_at.unwrap_or(self.at))
    }

    /// Replaces our estimates with Claude Code's figures, if those describe the latest reply.
    /// `has_replied` says whether the session's present process has had a reply.
    pub fn correct(
        &self,
        session: &mut Session,
        compaction: Option<Compaction>,
        last_activity: Option<Timestamp>,
        has_replied: bool,
    ) {
        let limit = |minutes: u64, limit: &Option<Limit>| {
            let limit = limit.as_ref()?;
            Some(RateLimit {
                window_minutes: Some(minutes),
                used_pct: limit.used_percentage?,
                resets_at: limit.resets_at.map(Timestamp::from_seconds),
            })
        };
        let both = |limits: &RateLimits| {
            [limit(FIVE_HOURS, &limits.five_hour), limit(WEEK, &limits.seven_day)]
        };
        session.rate_limits = self.rate_limits.iter().flat_map(both).flatten().collect();

        let Some(ContextWindow {
            total_input_tokens: Some(tokens @ 1..),
            context_window_size,
            used_percentage: Some(pct),
        }) = self.context_window
        else {
            return;
        };
        let (tokens, model) = (u64::from(tokens), context_window_size.map(u64::from));
        // Skip figures that may be out of date. Newer ones win even if they differ, because a
        // rewind shrinks the context in the status line and writes nothing to the transcript.
        if session.context_estimated
            || (session.context_tokens != Some(tokens) && Some(self.at) <= last_activity)
        {
            return;
        }
        // Until a reopened session's first reply, the percentage is of the model's whole window, which
        // is not the one that Claude Code measures against. It then reports no cache either.
        if !has_replied && self.prompt_cache.is_none() && session.context_tokens == Some(tokens) {
            return;
        }
        session.context_tokens = Some(tokens);
        // The status line gives the percentage and the model's window, but not the window that the
        // percentage is of. Take a known size that explains it, or else compute the size from it.
        let explains = |size: &u64| {
            (tokens as f64 * 100.0 / *size as f64).min(100.0).round() - pct.round() == 0.0
        };
        let solved = (pct >= 1.0).then(|| (tokens as f64 * 100.0 / pct) as u64);
        let ours = session.context_window.filter(|size| model.is_none_or(|model| *size <= model));
        let size = [ours, model].into_iter().flatten().find(explains).or(solved);
        let (size, source) = match (session.window_source, session.context_window) {
            (Some(source @ WindowSource::Override), Some(chosen)) => (Some(chosen), source),
            _ => (size, WindowSource::Agent),
        };
        if let Some(size) = size {
            super::window::sized(size, source, model.unwrap_or(size), compaction).apply(session);
        }
        if let Some(PromptCache { ttl: Some(ttl), expires_at: Some(expires_at) }) =
            &self.prompt_cache
            && let (Ok(Span(lifetime)), Some(ours)) =
                (Span::try_from(Value::from(ttl.as_str())), session.cache_expires_at)
            && (Some(self.at) > last_activity || Timestamp::from_seconds(*expires_at) >= ours)
        {
            session.cache_ttl_ms = Some(lifetime.as_millis() as u64);
            session.cache_expires_at = Some(Timestamp::from_seconds(*expires_at));
        }
    }
}
