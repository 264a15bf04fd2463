//! `setup`: offers each step from the service to a phone, and changes nothing before a yes.

use std::io::IsTerminal;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::steps::{Offer, Step};
use crate::api;
use crate::cli::{Context, print_json, send, usage_error};
use crate::model::request::DRY_RUN;
use crate::model::text::{self, counted};

#[derive(clap::Args)]
pub struct Args {
    /// Show the steps, and change nothing
    #[arg(long)]
    print: bool,
    /// Take each step's default without asking. That turns on no messaging, push or dashboard
    #[arg(long, short, conflicts_with = "print")]
    yes: bool,
}

#[derive(Serialize)]
struct Plan {
    agents: Vec<String>,
    terminals: Vec<String>,
    steps: Vec<Offer>,
}

pub fn run(args: &Args, context: &Context) -> Result<()> {
    let client = context.client()?;
    let diagnosis = client.diagnose();
    let present = || diagnosis.agents.iter().filter(|agent| agent.is_present);
    let steps = Step::all(present());
    let plan = Plan {
        agents: present().map(|agent| agent.provider.to_string()).collect(),
        terminals: diagnosis.terminals.iter().map(|terminal| terminal.kind.to_string()).collect(),
        steps: steps.iter().map(|step| step.offer(&client)).collect(),
    };
    if context.json {
        return if args.print {
            print_json(&plan)
        } else {
            Err(usage_error("setup prints JSON only with --print"))
        };
    }
    if !args.print {
        api::settings::may_change(context.host())?;
        ensure!(!client.settings().dry_run, DRY_RUN);
        if !args.yes && !std::io::stdin().is_terminal() {
            return Err(usage_error(
                "there is no terminal to ask on, so nothing was done; pass --print or --yes",
            ));
        }
    }
    let listed =
        |names: &[String]| if names.is_empty() { "none found".into() } else { names.join(", ") };
    say!("Agents: {}. Terminals: {}.", listed(&plan.agents), listed(&plan.terminals));
    if args.print {
        plan.steps.iter().for_each(|offer| say!("\n{}", describe(offer)));
        return Ok(());
    }
    let mut failures = 0;
    for step in &steps {
        // Each step sees the settings that the steps before it have saved.
        let client = context.client()?;
        let offer = step.offer(&client);
        if offer.needs.is_some() {
            continue;
        }
        say!("\n{}", describe(&offer));
        if offer.done || !(if args.yes { offer.default } else { is_wanted(&offer)? }) {
            continue;
        }
        if let Err(error) = step.carry_out(&client, context) {
            remark!("That failed: {}", text::clean(&format!("{error:#}")));
            failures += 1;
        }
    }
    ensure!(
        failures == 0,
        "{} failed; fix the cause above, and run setup again",
        counted(failures, "step")
    );
    say!(
        "\nSetup has ended. You can run it again at any time, and `agent-watchdog doctor` checks the result."
    );
    Ok(())
}

fn describe(Offer { title, changes, undo, done, needs, .. }: &Offer) -> String {
    let mut paragraphs = Vec::from_iter((!done).then(|| changes.clone()));
    paragraphs.extend(needs.filter(|_| !done).map(|needs| format!("It is offered once {needs}.")));
    paragraphs.extend(undo.iter().map(|undo| format!("To undo: {undo}")));
    let options = textwrap::Options::new(80)
        .initial_indent("  ")
        .subsequent_indent("  ")
        .break_words(false)
        .word_separator(textwrap::WordSeparator::AsciiSpace)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    let body = paragraphs.iter().map(|paragraph| textwrap::fill(&text::clean(paragraph), &options));
    let heading = format!("{title}{}", if *done { ": done" } else { "" });
    [heading].into_iter().chain(body).collect::<Vec<_>>().join("\n")
}

fn is_wanted(offer: &Offer) -> Result<bool> {
    let question = format!("{}? {}", offer.title, if offer.default { "[Y/n]" } else { "[y/N]" });
    loop {
        match send::ask(&question)?.to_lowercase().as_str() {
            "" => return Ok(offer.default),
            "y" | "yes" => return Ok(true),
            "n" | "no" => return Ok(false),
            _ => remark!("Answer y or n."),
        }
    }
}
