//! `reopen`, `restore` and `close`: bringing sessions back, and ending one.

use anyhow::{Context as _, Result, ensure};

use super::send::Consent;
use super::{Context, SessionArg, join_with_dots, print_json, resume};
use crate::model::action::{Action, ResumeFlags};
use crate::model::open_session::Restorable;
use crate::model::reply::Prepared;
use crate::model::request::DRY_RUN;
use crate::model::text::{self, counted};

#[derive(clap::Args)]
pub struct Options {
    /// Print the command, and start nothing
    #[arg(long)]
    print: bool,
    /// Keep bypass, full access and the like, even if a sandbox or a restriction cannot be carried over
    #[arg(long)]
    keep_permissions: bool,
    #[command(flatten)]
    consent: Consent,
}

#[derive(clap::Args)]
pub struct ReopenArgs {
    #[command(flatten)]
    target: SessionArg,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// Restore only these sessions, each by its name or the start of its id
    #[arg(id = "targets", value_name = "SESSION")]
    sessions: Vec<String>,
    /// Take the sessions off the list, and reopen nothing. `reopen` can still open each of them
    #[arg(long, conflicts_with_all = ["print", "keep_permissions"])]
    forget: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
pub struct CloseArgs {
    #[command(flatten)]
    target: SessionArg,
    /// Also remove the worktree that `new` made for it, if that has no uncommitted changes, and its branch if that is merged
    #[arg(long)]
    remove_worktree: bool,
    #[command(flatten)]
    consent: Consent,
}

impl Options {
    fn keeping(&self) -> ResumeFlags {
        ResumeFlags::of_flags(false, self.keep_permissions)
    }
}

pub fn reopen(ReopenArgs { target, options }: &ReopenArgs, context: &Context) -> Result<()> {
    let client = context.client()?;
    let session = target.resolve(&client, None)?.session_id;
    let prepared =
        client.prepare(Action::Reopen { session, keeping: options.keeping(), focus: true })?;
    if prepared.command.is_some() {
        let heading = format!("In a new pane, opening {} again", prepared.preview.target);
        return resume::start(prepared, &heading, options.print, options.consent, &client, context);
    }
    ensure!(!options.print, "{} is open already", prepared.preview.target);
    context.done(&client.commit(prepared.ticket.unwrap_or_default())?.message)
}

pub fn restore(
    RestoreArgs { sessions, forget, options }: &RestoreArgs,
    context: &Context,
) -> Result<()> {
    let client = context.client()?;
    let mut lost = client.restorable(options.keeping());
    let is_called = |session: &Restorable, name: &str| {
        session.name == name
            || session.session_id.answers_to(&session.provider.short_id(&session.session_id), name)
    };
    for name in sessions {
        ensure!(
            lost.iter().any(|session| is_called(session, name)),
            "{name:?} is not among the sessions that `restore --print` lists"
        );
    }
    lost.retain(|session| {
        sessions.is_empty() || sessions.iter().any(|name| is_called(session, name))
    });
    let listing = lost.iter().map(describe).collect::<Vec<_>>().join("\n");
    if options.print || client.settings().dry_run || lost.is_empty() {
        let nothing =
            "No session has ended with its terminal. `agent-watchdog search` lists the latest.";
        let document = serde_json::json!({"sessions": lost});
        return context.print_line(&document, if lost.is_empty() { nothing } else { &listing });
    }
    remark!("{listing}");
    let (count, ids) =
        (counted(lost.len(), "session"), lost.into_iter().map(|session| session.session_id));
    if *forget {
        options.consent.obtain(&format!("Forget {count}?"))?;
        return context.done(
            &client.perform(Action::Dismiss { sessions: ids.collect(), forget: true })?.message,
        );
    }
    options.consent.obtain(&format!("Reopen {count}?"))?;
    let mut results = Vec::new();
    for id in ids {
        let outcome = client.restore(id.clone(), options.keeping());
        let is_done = outcome.is_ok();
        let message = outcome.unwrap_or_else(|error| format!("{id}: {error}"));
        if !context.json {
            say!("{} {}", if is_done { "✓" } else { "✗" }, text::clean(&message));
        }
        results.push((id, is_done, message));
    }
    let failures = results.iter().filter(|(_, is_done, _)| !is_done).count();
    if context.json {
        let row =
            |(id, ok, message)| serde_json::json!({"sessionId": id, "ok": ok, "message": message});
        let rows: Vec<_> = results.into_iter().map(row).collect();
        print_json(&serde_json::json!({"ok": failures == 0, "sessions": rows}))?;
    }
    ensure!(failures == 0, "{} could not be reopened", counted(failures, "session"));
    Ok(())
}

fn describe(session: &Restorable) -> String {
    let heading = join_with_dots([
        Some(format!(
            "{} ({} {})",
            session.name,
            session.provider,
            session.provider.short_id(&session.session_id)
        )),
        session.title.clone().filter(|title| *title != session.name),
        session.last_activity_at.map(|at| at.local("%a %R")),
        session.mid_turn.then(|| "was in the middle of a turn".into()),
    ]);
    let notes = session.notes.iter().map(|note| format!("note: {note}"));
    let details = session.command.iter().cloned().chain(notes).map(|line| format!("  {line}"));
    [heading]
        .into_iter()
        .chain(details)
        .map(|line| text::clean(&line))
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn close(args: &CloseArgs, context: &Context) -> Result<()> {
    let client = context.client()?;
    let session = args.target.resolve(&client, None)?.session_id;
    let Prepared { preview, ticket, .. } =
        client.prepare(Action::Close { session, remove_worktree: args.remove_worktree })?;
    remark!(
        "{}",
        text::clean(&format!("{}: {}", preview.target, preview.route.unwrap_or_default()))
    );
    for check in preview.checks {
        remark!("note: {}", text::clean(&check.finding));
    }
    ensure!(!client.settings().dry_run, DRY_RUN);
    args.consent.obtain("Close it?")?;
    context.done(&client.commit(ticket.context("it cannot be closed")?)?.message)
}
