//! `focus`: go to a session's terminal.

use std::process::ExitCode;

use anyhow::Result;

use super::{Context, Target};

pub fn run(args: &Target, context: &Context) -> Result<ExitCode> {
    let (observed, observer) = context.find(&context.settings()?, &args.session)?;
    Ok(context.done(&crate::engine::reach::focus(&observed, &observer.terminals)?))
}
