//! `focus`: go to a session's terminal.

use std::process::ExitCode;

use anyhow::Result;

use super::Context;

#[derive(clap::Args)]
pub struct Args {
    /// An id prefix, the short id that the table shows, or a folder's name
    #[arg(id = "target", value_name = "SESSION")]
    session: String,
}

pub fn run(args: &Args, context: &Context) -> Result<ExitCode> {
    let (observed, observer) = context.find(&context.settings()?, &args.session)?;
    Ok(context.done(&crate::engine::reach::focus(&observed, &observer.terminals)?))
}
