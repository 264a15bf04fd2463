//! Opening the user's browser.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use super::files::{self, Durability};
use super::host::Host;

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

/// It goes through `page`, a private file, since other users can read a command line.
pub fn open(host: &Host, url: &str, page: &Path) -> Result<()> {
    let opener = host.find_program(OPENER).with_context(|| format!("{OPENER} is not installed"))?;
    let redirect = format!(
        r#"<!doctype html><meta http-equiv="refresh" content="0;url={url}"><a href="{url}">Open the dashboard</a>"#
    );
    files::write_atomic(page, redirect.as_bytes(), Durability::Cached)?;
    // It may become the browser, which must outlive us and our Ctrl-C.
    let mut child = Command::new(opener)
        .arg(page)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()?;
    std::thread::spawn(move || child.wait());
    Ok(())
}
