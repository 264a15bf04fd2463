//! Whether each other machine can be reached, from here and from the daemon.

use std::time::Duration;

use super::findings::Section;
use crate::api::Client;
use crate::model::status::Status;
use crate::model::time::brief;
use crate::system::local_network;

pub fn check(client: &Client, published: Option<&Status>, section: &mut Section) {
    for (host, tried) in client.try_hosts() {
        let name = &host.name;
        let (release, skew) = match tried {
            Ok(found) => found,
            Err(error) => {
                section.fault(error.reason, "fix that, or remove the host from the hosts setting");
                continue;
            }
        };
        let may = if host.control { "may be controlled" } else { "is view-only" };
        section.ok(format!("{name} runs agent-watchdog {release}, and {may}"));
        if skew.abs() > 60_000 {
            let by = brief(Duration::from_millis(skew.unsigned_abs()));
            let way = if skew > 0 { "behind" } else { "ahead of" };
            section.note(
                format!("{name}'s clock is {by} {way} ours, which is allowed for"),
                "turn on time synchronisation on both",
            );
        }
        if let Some(status) = published
            && let Some(seen_by_daemon) = status.hosts.iter().find(|host| host.name == *name)
            && let Some(why) = &seen_by_daemon.problem
        {
            section.fault(
                format!("this shell reaches it, but the daemon does not. {why}"),
                fix_for_daemon(why, local_network::IS_NEEDED),
            );
        }
    }
}

/// Returns advice for a host that this shell reaches but the daemon does not. `why` is the daemon's
/// ssh error, and `needs_permission` says whether this system has macOS's Local Network permission.
fn fix_for_daemon(why: &str, needs_permission: bool) -> &'static str {
    if local_network::may_explain(why, needs_permission) {
        "it tries again within 30 s; a service needs the Local Network permission, although a terminal may not"
    } else {
        "it tries again within 30 s; a service may have no ssh agent, so give it an IdentityFile or IdentityAgent in ~/.ssh/config"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn on_macos_a_daemon_with_no_route_is_not_told_to_mend_its_ssh_agent() {
        let why = "box: ssh could not connect (No route to host)";
        assert!(fix_for_daemon(why, true).contains("Local Network"));
        assert!(fix_for_daemon(why, false).contains("ssh agent"));
    }
}
