//! Reaching a session's terminal from the caller's own process, which cmux admits even when it
//! refuses the daemon.

use std::path::Path;

use anyhow::{Context, Result};

use crate::agents;
use crate::engine::observe::Observer;
use crate::model::observed::{Observed, Place};
use crate::model::text;
use crate::model::timeline::Entry;
use crate::system::host::Host;
use crate::terminals::{NewPane, Terminals};

pub fn focus(observed: &Observed, terminals: &Terminals) -> Result<String> {
    let place = place(observed)?;
    terminals.of(place).focus(place)?;
    if let Some(inner) = &observed.facts.inner_place {
        terminals.of(inner).focus(inner)?;
    }
    // With tmux inside cmux, the surface around the pane must come forward too.
    if let Some(outer) =
        observed.facts.recorded_place.as_ref().filter(|outer| outer.terminal != place.terminal)
    {
        let _ = terminals.of(outer).focus(outer);
    }
    Ok(format!("focused {} in {}", observed.session.label(), place.label()))
}

pub fn activity(Observed { session, facts }: &Observed, subagent: Option<&str>) -> Vec<Entry> {
    let of_subagent = |wanted: &str| {
        facts.subagent_transcripts.iter().find(|(id, _)| id == wanted).map(|(_, path)| path)
    };
    let transcript = subagent.map_or(facts.transcript.as_ref(), of_subagent);
    transcript
        .and_then(|path| {
            agents::timeline::page(
                agents::of(session.provider),
                path,
                crate::model::timeline::Paging::LATEST,
            )
            .ok()
        })
        .map(|page| page.entries)
        .unwrap_or_default()
}

/// What the session's pane shows, with escape codes if its terminal gives them.
pub fn capture(observed: &Observed, terminals: &Terminals) -> Result<String> {
    let place = place(observed)?;
    Ok(terminals.of(place).capture(place)?)
}

/// The command that starts a fresh agent on this session's handoff.
pub fn successor(Observed { session, facts }: &Observed, host: &Host) -> Result<NewPane> {
    let ask = || {
        format!(
            "{} has no handoff yet; ask for one with `agent-watchdog send {} --handoff`",
            session.label(),
            session.short_id
        )
    };
    let handoff = Path::new(&session.handoff.as_ref().with_context(ask)?.path);
    let cwd = session
        .cwd
        .clone()
        .filter(|cwd| Path::new(cwd).is_dir())
        .with_context(|| format!("the folder of {} is gone", session.label()))?;
    // By a relative path where there is one, which keeps folders' names out of the prompt.
    let levels_up = Path::new(&cwd).ancestors().position(|folder| Some(folder) == handoff.parent());
    let file = levels_up.map_or_else(
        || handoff.to_string_lossy().into_owned(),
        |levels| "../".repeat(levels) + &session.handoff_file_name(),
    );
    let prompt = text::clean(&format!(
        "An earlier session left a handoff in {file} for you. Read it, then continue with its next steps."
    ));

    let agent = agents::of(session.provider);
    let (variable, usual) = agent.root_variable();
    let own_root = facts.root.as_ref().filter(|root| **root != host.home.join(usual[0]));
    let mut argv: Vec<String> = own_root
        .into_iter()
        .flat_map(|root| ["env".into(), format!("{variable}={}", root.display())])
        .collect();
    argv.extend([agent.program().to_owned(), prompt]);
    Ok(NewPane { name: text::clean(session.project()), cwd, argv })
}

/// Opens beside the old session or, if that has no pane any more, in any terminal that is running.
pub fn resume(observed: &Observed, observer: &Observer, launch: &NewPane) -> Result<String> {
    let near =
        observed.facts.place.as_ref().or_else(|| observer.panes.first().map(|pane| &pane.place));
    let near = near.context(
        "neither cmux nor tmux is running; `resume --print` gives the command to run yourself",
    )?;
    observer.terminals.of(near).open(near, launch)?;
    Ok(format!(
        "started a fresh agent in {}, under the name {}, from the handoff of {}",
        near.terminal,
        launch.name,
        observed.session.label()
    ))
}

fn place(Observed { session, facts }: &Observed) -> Result<&Place> {
    facts.place.as_ref().with_context(|| {
        let why = if session.is_ended() {
            "it has ended"
        } else if facts.process.is_none() {
            "its process is not known"
        } else {
            "it runs in another terminal"
        };
        format!("{} has no cmux surface or tmux pane: {why}", session.label())
    })
}
