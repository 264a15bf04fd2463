//! Checks the way to a phone: the pushes, and the dashboard that they link to.

use super::findings::Section;
use crate::api::{Client, setup};
use crate::dashboard::instances;
use crate::model::settings::PushFormat;

pub fn check(client: &Client, section: &mut Section) {
    let (host, settings) = (client.host(), client.settings());
    for push in settings.push.iter().filter(|push| push.format() == PushFormat::Json) {
        if setup::is_ntfy_server(host, push) {
            section.fault(
                format!("{} is an ntfy server, and is sent raw JSON", push.origin()),
                r#"set "format": "ntfy" in that push"#,
            );
        }
    }
    let Some(url) = &settings.dashboard_url else { return };
    let origin = url.origin();
    if setup::is_dashboard_at(host, url) {
        return section.ok(format!("a dashboard answers at {origin}"));
    }
    let fix = match instances::running(client.state_file()).pop() {
        None => {
            "no dashboard is running; `agent-watchdog install --dashboard` keeps one running".into()
        }
        Some(running) => format!(
            "the dashboard runs at {}; point your proxy or tunnel there, or correct dashboard-url",
            running.origin()
        ),
    };
    section.fault(format!("no dashboard answers at {origin}, which pushes link to"), fix);
}
