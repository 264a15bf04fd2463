//! The steps of `setup`: what each one changes, how it is undone, and how it is carried out.

use anyhow::{Context as _, Result, ensure};
use serde::Serialize;
use serde_json::{Value, json};

use super::install;
use crate::api::setup::{self, AgentFolders, Part};
use crate::api::{self, Client};
use crate::cli::{Context, dashboard, send};
use crate::dashboard::devices::{Access, Devices};
use crate::dashboard::instances;
use crate::model::session::Provider;
use crate::model::settings::{DashboardUrl, Push, PushFormat};
use crate::model::text;
use crate::system::files;
use crate::system::service::{Kind, Role, State};
use crate::system::tailscale::Tailscale;

const PUBLIC_NTFY: &str = "https://ntfy.sh";

pub enum Step {
    Service,
    Integration { provider: Provider, benefit: &'static str, done: bool },
    Messaging,
    Answers { provider: Provider, done: bool },
    Push,
    Dashboard,
    Address,
    Pairing,
    Test,
}

#[derive(Default, Serialize)]
pub struct Offer {
    pub title: String,
    pub changes: String,
    pub undo: Option<String>,
    /// The answer that Enter gives.
    pub default: bool,
    pub done: bool,
    /// What must be so before the step is offered.
    pub needs: Option<&'static str>,
}

impl Offer {
    fn new(title: impl Into<String>, changes: impl Into<String>, undo: &str) -> Self {
        let undo = (!undo.is_empty()).then(|| format!("agent-watchdog {undo}"));
        Self { title: title.into(), changes: changes.into(), undo, ..Self::default() }
    }
}

impl Step {
    pub fn all<'a>(agents: impl Iterator<Item = &'a AgentFolders>) -> Vec<Self> {
        let (mut steps, mut answers) = (vec![Self::Service], Vec::new());
        for agent @ &AgentFolders { provider, benefit, .. } in agents {
            let is_done = |part: Part| {
                !agent.missing.contains(&part)
                    && agent.dead_paths.iter().all(|dead| dead.part != part)
            };
            steps.extend(benefit.map(|benefit| Self::Integration {
                provider,
                benefit,
                done: is_done(Part::Figures),
            }));
            if setup::has_integration(provider, Part::Answers) {
                answers.push(Self::Answers { provider, done: is_done(Part::Answers) });
            }
        }
        steps.push(Self::Messaging);
        steps.extend(answers);
        steps.extend([Self::Push, Self::Dashboard, Self::Address, Self::Pairing, Self::Test]);
        steps
    }

    pub fn offer(&self, client: &Client) -> Offer {
        let (settings, manager) = (client.settings(), Kind::NATIVE.manager(client.host()));
        let runs =
            |role| manager.has(role) && matches!(manager.state(role), Ok(State::Running { .. }));
        let has_dashboard =
            || runs(Role::Dashboard) || !instances::running(client.state_file()).is_empty();
        let unless = |is_so: bool, needs| (!is_so).then_some(needs);
        match *self {
            Self::Service => {
                let changes = format!(
                    "This writes {}, and starts the daemon now and at every login.",
                    manager.file(Role::Daemon).display()
                );
                Offer {
                    default: true,
                    done: runs(Role::Daemon),
                    ..Offer::new("Watch in the background", changes, "uninstall")
                }
            }
            Self::Integration { provider, benefit, done } => {
                let changes = format!(
                    "This adds our integration to {provider}'s own settings. It {benefit}."
                );
                Offer {
                    default: true,
                    done,
                    ..Offer::new(
                        format!("Integrate {provider}"),
                        changes,
                        &format!(
                            "integrate {provider} --remove, which removes our other parts too"
                        ),
                    )
                }
            }
            Self::Messaging => {
                let changes = "This sets message-agents, so that you can prompt and answer agents from the TUI, a script or your phone. It turns on no automatic message.";
                Offer {
                    done: settings.message_agents,
                    ..Offer::new("Allow messages to agents", changes, "config unset message-agents")
                }
            }
            Self::Answers { provider, done } => {
                let changes = format!(
                    "This adds a hook to {provider}'s settings, through which your answers reach its permission prompts and questions."
                );
                let undo = format!("integrate {provider} --with answers --remove");
                let needs = unless(settings.message_agents, "messages are allowed");
                Offer {
                    default: true,
                    done,
                    needs,
                    ..Offer::new(format!("Answer {provider}'s prompts"), changes, &undo)
                }
            }
            Self::Push => {
                let changes = "This sends each alert to a new private topic on ntfy.sh, or to a URL of yours. A push has the session's name and state, and nothing that you or the agent wrote.";
                Offer {
                    done: !settings.push.is_empty(),
                    ..Offer::new("Push alerts to your phone", changes, "config unset push")
                }
            }
            Self::Dashboard => {
                let changes = format!(
                    "This keeps the dashboard running beside the daemon, on port {} of this machine alone. Only a paired device gets in.",
                    dashboard::PORT
                );
                Offer {
                    done: has_dashboard(),
                    needs: unless(runs(Role::Daemon), "the daemon runs"),
                    ..Offer::new(
                        "Run the dashboard",
                        changes,
                        "uninstall, and then install as you did before",
                    )
                }
            }
            Self::Address => Offer {
                needs: unless(has_dashboard(), "the dashboard runs"),
                ..offer_address(client)
            },
            Self::Pairing => {
                let changes = "This shows a QR code that pairs one device. That device can read, answer and start sessions.";
                let needs = unless(
                    settings.dashboard_url.is_some() && has_dashboard(),
                    "your phone can reach the dashboard",
                );
                Offer { needs, ..Offer::new("Pair a phone", changes, "dashboard revoke NAME") }
            }
            Self::Test => {
                let needs = unless(!settings.push.is_empty(), "there is a push");
                Offer {
                    needs,
                    ..Offer::new(
                        "Send a test",
                        "This sends one test alert through each push and hook.",
                        "",
                    )
                }
            }
        }
    }

    pub fn carry_out(&self, client: &Client, context: &Context) -> Result<()> {
        let integrate =
            |provider, part| context.done(&client.integrate(provider, &[part], false)?.join("; "));
        match *self {
            Self::Service => install::run(&install::Args::default(), context),
            Self::Integration { provider, .. } => integrate(provider, Part::Figures),
            Self::Messaging => save("message-agents", true.into(), context),
            Self::Answers { provider, .. } => integrate(provider, Part::Answers),
            Self::Push => add_push(context),
            Self::Dashboard => install::run(&install::Args::with_dashboard(), context),
            Self::Address => set_address(client, context),
            Self::Pairing => pair(client, context),
            Self::Test => send_test(client),
        }
    }
}

fn offer_address(client: &Client) -> Offer {
    let (changes, undo) = match Tailscale::find(client.host()) {
        Some(_) => (
            "This runs `tailscale serve`, which only your own tailnet can reach, and saves that address as dashboard-url.",
            "config unset dashboard-url; tailscale serve --https=443 off",
        ),
        None => (
            "This saves the address of your own proxy or tunnel as dashboard-url. If you have none, install Tailscale and run setup again.",
            "config unset dashboard-url",
        ),
    };
    let done = client.settings().dashboard_url.is_some();
    Offer { done, ..Offer::new("Let your phone reach the dashboard", changes, undo) }
}

fn save(key: &str, value: Value, context: &Context) -> Result<()> {
    let path =
        context.origin.file.as_ref().context("with --no-config there is no settings file")?;
    api::settings::save(path, &[(key.into(), Some(value))])?;
    context.done(&format!("set {key} in {}", path.display()))
}

fn add_push(context: &Context) -> Result<()> {
    let typed =
        send::ask("Press Enter for a new topic on ntfy.sh, or give your own server or URL:")?;
    let mut push = Push::to(if typed.is_empty() { PUBLIC_NTFY } else { &typed });
    ensure!(push.fault().is_none(), "give a whole URL, such as https://ntfy.example.com");
    if push.format() == PushFormat::Json && setup::is_ntfy_server(context.host(), &push) {
        push.format = Some(PushFormat::Ntfy);
    }
    let is_ntfy = push.format() == PushFormat::Ntfy;
    if is_ntfy && push.to.trim_end_matches('/').eq_ignore_ascii_case(&push.origin()) {
        push.to = format!("{}/watchdog-{}", push.origin(), files::random_id()?);
    }
    save("push", json!([push]), context)?;
    if is_ntfy {
        dashboard::print_qr_code(&push.to)?;
        say!(
            "Subscribe to this topic in the ntfy app. Anyone who has its name can read it.\n{}",
            push.to
        );
    }
    Ok(())
}

fn set_address(client: &Client, context: &Context) -> Result<()> {
    let running = instances::running(client.state_file()).pop();
    let port = running.map_or(dashboard::PORT, |instance| instance.address.port());
    let address = match Tailscale::find(context.host()) {
        Some(tailscale) => tailscale.serve(port)?,
        None => send::ask(&format!("The address that leads to port {port} here:"))?,
    };
    let url = DashboardUrl::try_from(address).map_err(anyhow::Error::msg)?;
    save("dashboard-url", url.origin().into(), context)
}

fn pair(client: &Client, context: &Context) -> Result<()> {
    let devices = Devices::beside(client.state_file());
    let before = devices.list()?;
    dashboard::pair(&devices, Access::Write, client, context)?;
    send::ask("Press Enter once your phone shows the dashboard.")?;
    let new = devices.list()?.into_iter().find(|device| !before.contains(device));
    let new = new.context(
        "no device has been paired; `agent-watchdog doctor` checks the dashboard's address",
    )?;
    context.done(&format!("paired {}", new.name))
}

fn send_test(client: &Client) -> Result<()> {
    for check in client.test_alerts()?.checks {
        ensure!(check.passed, check.finding);
        say!("{}", text::clean(&check.finding));
    }
    say!("Look for \"agent-watchdog test\" on your phone.");
    Ok(())
}
