//! A session's figures from its transcript, with a scan at the file's head where a tail cannot tell.

use super::preferences::{Compaction, Preferences};
use super::summary::{Reader, Summary};
use super::{cache, slug, window};
use crate::agents::ScanContext;
use crate::agents::shared::pricing::price;
use crate::model::session::Session;
use crate::system::files;
use crate::system::follow::{self, Follower};

/// Sets the context, window and cache figures. Returns how it compacts, for a window that is yet to be corrected.
pub fn measure(
    session: &mut Session,
    follower: &Follower<Summary>,
    preferences: &Preferences,
    scan: &ScanContext<'_>,
) -> Option<Compaction> {
    let summary = follower.summary();
    session.context_tokens = summary.tokens();
    session.context_estimated = summary.compacted.is_some();
    let reply = summary.reply.as_ref()?;
    session.effort.clone_from(&reply.effort);
    let overhead = overhead(follower, &session.session_id);
    let evidence = window::Evidence {
        reply,
        version: summary.version.as_deref(),
        preferences,
        peak: summary.peak,
        sustained: summary.sustained,
        overhead,
    };
    let (window, compaction) = window::resolve(&evidence, scan.settings);
    window.apply(session);
    if let Some((lifetime, expires_at)) = summary.cache.countdown() {
        (session.cache_ttl_ms, session.cache_expires_at) =
            (Some(lifetime.as_millis() as u64), Some(expires_at));
        session.cold_cache_cost_usd = price::cold_cache_cost(
            &reply.model,
            reply.tokens,
            lifetime == cache::LONG,
            scan.settings,
        );
    }
    compaction
}

/// A tail does not show the first request, so its file's head is asked, when the answer could matter.
fn overhead(follower: &Follower<Summary>, id: &str) -> u64 {
    let opening = match follower.summary().opening {
        Some(opening) if !follower.has_read_start() && !opening.after_compaction => {
            let matters = follower.summary().peak > window::RAISING_OVERHEAD;
            matters.then(|| head(follower, id, |head| head.opening.is_some()).opening).flatten()
        }
        opening => opening,
    };
    opening.map_or(0, |opening| opening.overhead)
}

/// Where the session began. Later records follow the shell's `cd`, so a tail must show that it has not.
pub fn starting_folder(follower: &Follower<Summary>, id: &str) -> Option<String> {
    let project = follower.path.parent().map(files::name_of);
    match &follower.summary().cwd {
        cwd if follower.has_read_start() || cwd.as_deref().map(slug).as_deref() == project => {
            cwd.clone()
        }
        _ => head(follower, id, |head| head.cwd.is_some()).cwd,
    }
}

fn head(follower: &Follower<Summary>, id: &str, enough: fn(&Summary) -> bool) -> Summary {
    follow::read_head(&follower.path, Reader { session_id: id, ..Reader::default() }, enough)
}
