//! Serving a local port to the user's own tailnet.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::command::Command;
use super::host::LocalHost;

/// The Mac app does not put its command on `PATH`. It is in this folder, whose names ignore letter case.
const MAC_APP: &str = "/Applications/Tailscale.app/Contents/MacOS";

pub struct Tailscale(PathBuf);

impl Tailscale {
    pub fn find(host: &LocalHost) -> Option<Self> {
        host.find_program_or("tailscale", &[MAC_APP]).map(Self)
    }

    /// Serves the port over HTTPS, and returns its address. What is served there already stays.
    pub fn serve(&self, port: u16) -> Result<String> {
        let status = self.json(&["status", "--json"])?;
        let name = status["Self"]["DNSName"].as_str().unwrap_or_default().trim_end_matches('.');
        ensure!(
            status["BackendState"] == "Running" && !name.is_empty(),
            "Tailscale is not connected; run `tailscale up`, and then setup again"
        );
        let (served, site) = (self.json(&["serve", "status", "--json"])?, format!("{name}:443"));
        ensure!(
            served["AllowFunnel"][&site] != true,
            "Tailscale Funnel makes {name} public, so the dashboard is not put there; turn Funnel off first"
        );
        if served["Web"][&site]["Handlers"]["/"]["Proxy"] != format!("http://127.0.0.1:{port}") {
            ensure!(
                served["TCP"]["443"].is_null(),
                "Tailscale serves something else at {name}; serve port {port} on another HTTPS port, and set dashboard-url"
            );
            // It keeps this terminal, because it may print a link to enable HTTPS, and wait for that.
            let mut serve = std::process::Command::new(&self.0);
            let ended = serve.args(["serve", "--bg", &port.to_string()]).status()?;
            ensure!(ended.success(), "`tailscale serve` failed, for the reason above");
        }
        Ok(format!("https://{name}"))
    }

    fn json(&self, words: &[&str]) -> Result<Value> {
        let read = || anyhow::Ok(serde_json::from_str(&Command::new(&self.0).args(words).run()?)?);
        read().with_context(|| format!("`tailscale {}`", words.join(" ")))
    }
}
