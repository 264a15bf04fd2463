//! Requests to other machines. Each process opens its own link to a host on first use, so a ticket
//! stays with whoever was shown its preview.

use std::sync::Arc;
use std::time::Duration;

use super::Client;
use crate::engine::hosts::link::{self, CONNECT_PATIENCE, Link};
use crate::engine::hosts::snapshot::RemoteSnapshot;
use crate::model::error::{ApiError, ApiResult, ErrorKind};
use crate::model::link::{ATTACH, HostChanges};
use crate::model::request::{Query, Request};
use crate::model::session::{Session, TerminalKind};
use crate::model::settings::RemoteHost;
use crate::model::spend::{Grouping, SpendReport};
use crate::model::status::Status;
use crate::system::jobs::locked;

/// How long a query to all hosts waits for each to connect, and again for it to answer.
pub(super) const GLANCE_PATIENCE: Duration = Duration::from_secs(3);

impl Client {
    pub(super) fn link(&self, host: &RemoteHost, patience: Duration) -> ApiResult<Arc<Link>> {
        let known = |links: &mut Vec<Arc<Link>>| {
            links.retain(|link| link.is_open() && self.settings().hosts.contains(&link.host));
            links.iter().find(|link| link.host == *host).cloned()
        };
        if let Some(link) = known(&mut locked(&self.cache.links)) {
            return Ok(link);
        }
        let new = Arc::new(Link::open(host, self.host(), patience)?);
        let mut links = locked(&self.cache.links);
        Ok(known(&mut links).unwrap_or_else(|| {
            links.push(Arc::clone(&new));
            new
        }))
    }

    /// Runs `ask` on every host's link in parallel, and returns each host with its result.
    pub(super) fn ask_each<T: Send>(
        &self,
        ask: impl Fn(&Link) -> ApiResult<T> + Sync,
    ) -> Vec<(&RemoteHost, ApiResult<T>)> {
        let failed = || Err(ApiError::failed("that failed because of a bug in agent-watchdog"));
        let answers = self.on_each_host(|host| ask(&*self.link(host, GLANCE_PATIENCE)?));
        answers.into_iter().map(|(host, answer)| (host, answer.unwrap_or_else(failed))).collect()
    }

    /// Runs `work` for all hosts in parallel. A host's result is `None` if `work` panicked.
    fn on_each_host<T: Send>(
        &self,
        work: impl Fn(&RemoteHost) -> T + Sync,
    ) -> Vec<(&RemoteHost, Option<T>)> {
        let work = &work;
        std::thread::scope(|scope| {
            let start = |host| (host, scope.spawn(move || work(host)));
            let threads: Vec<_> = self.settings().hosts.iter().map(start).collect();
            threads.into_iter().map(|(host, thread)| (host, thread.join().ok())).collect()
        })
    }

    /// As [`Self::look`], plus the hosts' sessions. Those come from a running engine, or else from
    /// asking each host.
    pub fn look_everywhere(&self, with_cost: bool) -> Status {
        if !with_cost && let Some(fresh) = self.fresh_engine_status() {
            let Status { sessions, executions, hosts, quota, restorable, .. } =
                Arc::unwrap_or_clone(fresh);
            return Status {
                quota,
                restorable,
                hosts,
                sessions,
                executions,
                ..self.blank_status()
            };
        }
        let (mut status, settings) = (self.look(with_cost), self.settings());
        if !settings.hosts.is_empty()
            && let Some(published) = self.engine_status()
            && published.config.settings.hosts == settings.hosts
            && published.config.settings.sees_as(settings)
        {
            status.take_hosts_from(&published);
            return status;
        }
        let look = Request::Query(Query::Look { with_cost });
        let ask = |link: &Link| link.call_within(&look, GLANCE_PATIENCE)?.try_into();
        for (host, changes) in self.ask_each(ask) {
            let mut snapshot = RemoteSnapshot::new(host);
            match changes {
                Ok(changes) => _ = snapshot.take(changes),
                Err(error) => snapshot.set_link(Some(&error)),
            }
            snapshot.add_to(&mut status, settings);
        }
        status
    }

    /// Connects to each host. Returns its agent-watchdog version, and its clock's lag in ms.
    pub fn try_hosts(&self) -> Vec<(&RemoteHost, ApiResult<(String, i64)>)> {
        let results = self.on_each_host(|host| {
            let link = Link::open(host, self.host(), CONNECT_PATIENCE)?;
            link.query::<HostChanges>(Query::Look { with_cost: false })?;
            Ok((link.release.clone(), link.skew()))
        });
        results.into_iter().filter_map(|(host, result)| Some((host, result?))).collect()
    }

    pub(super) fn add_hosts_spend(&self, report: &mut SpendReport) {
        if self.settings().filter_note().is_some() && !self.settings().hosts.is_empty() {
            report.warnings.push("other hosts are left out, since sessions are filtered".into());
            return;
        }
        let (period, by) = (report.period, report.by);
        let ask = |link: &Link| link.query::<SpendReport>(Query::Report { period, by });
        for (host, theirs) in self.ask_each(ask) {
            let mut theirs = match theirs {
                Ok(theirs) => theirs,
                Err(error) => {
                    report.warnings.push(format!("a host is left out. {error}"));
                    continue;
                }
            };
            theirs.rows.truncate(10_000);
            theirs.warnings.truncate(5);
            for warning in &mut theirs.warnings {
                *warning = format!("{}: {warning}", host.name);
            }
            for row in &mut theirs.rows {
                match by {
                    Grouping::Project | Grouping::Session => {
                        row.key = host.mark(&row.key);
                        row.label = host.mark(&row.label);
                    }
                    Grouping::Host => (row.key, row.label) = (host.name.clone(), host.name.clone()),
                    Grouping::Day
                    | Grouping::Week
                    | Grouping::Month
                    | Grouping::Model
                    | Grouping::Agent => {}
                }
            }
            report.add(theirs);
        }
    }

    pub fn is_remote(&self, marked: &str) -> bool {
        self.settings().host_of(marked).is_some()
    }

    /// Opens a new local pane that attaches to a remote session's tmux pane over ssh. That selects
    /// the pane for the host's other tmux clients too, so it needs the host's `control` setting.
    pub(super) fn focus_over_ssh(&self, host: &RemoteHost, remote_id: &str) -> ApiResult<String> {
        if !host.control {
            return Err(ErrorKind::Forbidden
                .because(format!("{}; `inspect --screen` shows its pane", host.view_only())));
        }
        self.refuse_in_dry_run()?;
        let session: Session = self.query(Query::Inspect(host.mark(remote_id).into()))?;
        if session.terminal != Some(TerminalKind::Tmux) {
            let why = format!("{} is in no tmux pane, so ssh cannot show it", session.label());
            return Err(ApiError::refused(why));
        }
        let argv = link::ssh(host, &[ATTACH, "--", remote_id], true, self.host())?;
        let mut observer = self.observer();
        self.starter().show(session.called(), argv, &mut observer).map_err(ApiError::failed)?;
        Ok(format!("opened {} over ssh in a new pane", session.label()))
    }
}
