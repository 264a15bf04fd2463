//! Sessions of any age: finding one by its id, searching them, and reading what one has changed.

use std::cmp::Reverse;
use std::path::PathBuf;

use super::Client;
use crate::agents::search::first_prompt;
use crate::agents::{Agent, Roots};
use crate::engine::changes;
use crate::engine::hosts::link::Link;
use crate::engine::observe::Depth;
use crate::engine::search::{self, Found};
use crate::engine::spend::collect::Sources;
use crate::model::changeset::Changeset;
use crate::model::error::{ApiError, ApiResult};
use crate::model::ids::SessionId;
use crate::model::observed::{Facts, Observed};
use crate::model::request::Query;
use crate::model::search::{Hit, Hits, Search};
use crate::model::session::{DisplayState, Lifecycle, Session};
use crate::model::settings::Settings;
use crate::model::tokens::TranscriptFile;
use crate::system::process::ProcessList;
use crate::system::zstd;

type Transcript = (&'static dyn Agent, PathBuf);

impl Client {
    /// Where the agents keep their transcripts, with the folders of sessions that were lost.
    pub(super) fn sources(&self) -> Sources {
        let mut roots = Roots::default();
        roots.refresh(Some(&ProcessList::default()), self.host(), None);
        for known in self.saved_state().open.into_values() {
            known.root.into_iter().for_each(|root| roots.add(known.provider, root));
        }
        Sources::new(&roots, self.host(), self.settings())
    }

    /// Scans the listed sessions, and those of any age whose transcripts' names have one of `ids`.
    pub(super) fn glance_with(&self, ids: &[&str], depth: Depth) -> Vec<Observed> {
        self.scan_with(self.transcripts_of(ids), self.settings(), depth)
    }

    pub(super) fn transcripts_of(&self, ids: &[&str]) -> Vec<Transcript> {
        let ids: Vec<String> = ids.iter().map(|id| id.to_lowercase()).collect();
        let is_named = |file: &TranscriptFile| {
            let name = file.name.to_lowercase();
            ids.iter().any(|id| name.contains(id))
        };
        let mut transcripts = self.sources().transcripts(&mut Vec::new());
        transcripts.retain(|(agent, file)| {
            is_named(file) && agent.owner(&file.path).is_some_and(|owner| !owner.is_subagent)
        });
        transcripts.into_iter().map(|(agent, file)| (agent, file.path)).collect()
    }

    /// Scans the listed sessions together with those of these transcripts, whatever their age.
    pub(super) fn scan_with(
        &self,
        old: Vec<Transcript>,
        settings: &Settings,
        depth: Depth,
    ) -> Vec<Observed> {
        let mut observer = self.observer();
        let plain = old.iter().filter(|(_, path)| !zstd::is_compressed(path));
        observer.old_files = plain.map(|(_, path)| path.clone()).collect();
        let mut sessions = observer.scan(settings, depth);
        // A finder lists no compressed transcript, and none at all without `scan-transcripts`.
        for (agent, path) in old {
            if sessions.iter().any(|known| known.facts.transcript.as_ref() == Some(&path)) {
                continue;
            }
            let Some(session) = agent.owner(&path).map(|owner| owner.session()) else { continue };
            if settings.watches(&session)
                && sessions.iter().all(|known| known.session.session_id != session.session_id)
            {
                let roots = observer.roots.of(agent, self.host(), settings);
                let root = roots.into_iter().find(|root| path.starts_with(root));
                sessions.push(Observed {
                    session: Session {
                        name: session.project().to_owned(),
                        lifecycle: Lifecycle::Ended,
                        display_state: DisplayState::Ended,
                        ..session
                    },
                    facts: Facts { transcript: Some(path), root, ready: true, ..Facts::default() },
                });
            }
        }
        sessions
    }

    /// Searches this machine and every host.
    pub(super) fn search(&self, search: &Search) -> ApiResult<Hits> {
        let ask = |link: &Link| link.query::<Hits>(Query::Search(search.clone()));
        let (ours, theirs) = std::thread::scope(|scope| {
            let theirs = scope.spawn(|| self.ask_each(ask));
            (self.search_here(search), theirs.join().unwrap_or_default())
        });
        let Hits { mut hits, mut warnings } = ours?;
        for (host, answer) in theirs {
            match answer {
                Ok(found) => hits.extend(
                    found.hits.into_iter().map(|hit| Hit { name: host.mark(&hit.name), ..hit }),
                ),
                Err(error) => warnings.push(format!("a host is left out. {error}")),
            }
        }
        hits.sort_by_key(|hit| Reverse(hit.at));
        hits.truncate(search.limit);
        Ok(Hits { hits, warnings })
    }

    fn search_here(&self, search: &Search) -> ApiResult<Hits> {
        let mut warnings = Vec::new();
        let transcripts = self.sources().transcripts(&mut warnings);
        let found = search::run(search, transcripts, self.settings(), &mut warnings)
            .map_err(ApiError::failed)?;
        if found.is_empty() {
            return Ok(Hits { hits: Vec::new(), warnings });
        }
        let files = found.iter().map(|found| (found.agent, found.path.clone())).collect();
        let sessions = self.scan_with(files, self.settings(), Depth::GLANCE);
        let hit = |Found { agent, path, owner, at, entry }: Found| {
            let observed =
                sessions.iter().find(|known| known.session.session_id == owner.session_id);
            let session =
                observed.map_or_else(|| owner.session(), |observed| observed.session.clone());
            Hit {
                name: session.called().to_owned(),
                title: session.title.or_else(|| first_prompt(agent, &path)),
                session_id: session.session_id,
                provider: session.provider,
                short_id: session.short_id,
                cwd: session.cwd,
                is_open: observed.is_some_and(|observed| observed.facts.process.is_some()),
                at,
                kind: entry.kind,
                text: entry.text,
                offset: entry.offset,
            }
        };
        Ok(Hits { hits: found.into_iter().map(hit).collect(), warnings })
    }

    pub(super) fn changeset(&self, id: &SessionId, with_diff: bool) -> ApiResult<Changeset> {
        changes::of(&self.glance_at(id)?, with_diff, Some(self.host()))
            .map_err(|error| ApiError::failed(format!("its transcript cannot be read: {error}")))
    }
}
