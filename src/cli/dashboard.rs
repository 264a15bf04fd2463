//! `dashboard`: serves the web front end, and manages the devices that may use it.

use std::io::IsTerminal;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use anyhow::{Result, bail};
use qrcode::render::unicode::Dense1x2;
use serde_json::json;

use super::table::Column;
use super::{Context, print_json, usage_error};
use crate::api::{self, Client, Daemon, EngineLock};
use crate::dashboard::devices::{Access, Devices};
use crate::dashboard::instances::{self, Instance};
use crate::dashboard::{Server, Source};
use crate::settings::reload::LiveSettings;
use crate::system::browser;
use crate::system::logging::{self, Console};

pub const PORT: u16 = 4242;

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<DeviceCommand>,
    /// The port, or 0 for any that is free [default: 4242]
    #[arg(long)]
    port: Option<u16>,
    /// The address to listen on. There is no TLS [default: 127.0.0.1]
    #[arg(long, value_name = "ADDR")]
    bind: Option<IpAddr>,
    /// Do not open a browser
    #[arg(long)]
    no_open: bool,
    /// Let every device look, but not act or type
    #[arg(long)]
    read_only: bool,
    /// Wait for a daemon, and never run the engine here
    #[arg(long, group = "source")]
    attach: bool,
    /// Show made-up sessions in a temporary home
    #[arg(long, group = "source")]
    demo: bool,
    /// Play a trace, by its path or name, or `latest`
    #[arg(long, value_name = "FILE", group = "source")]
    replay: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
enum DeviceCommand {
    /// Print a link, a QR code and a code that pair one device within five minutes
    Pair(Grant),
    /// Print a token for a script. It is shown only this once
    Token {
        /// The name under which `dashboard devices` lists the device or the token
        name: String,
        #[command(flatten)]
        grant: Grant,
    },
    /// List the paired devices and tokens
    Devices,
    /// Revoke a device or a token, with immediate effect
    Revoke {
        /// The name under which `dashboard devices` lists the device or the token
        name: String,
    },
}

#[derive(clap::Args)]
struct Grant {
    /// Let it look, but not act or type
    #[arg(long)]
    read_only: bool,
}

pub fn run(args: &Args, context: &Context) -> Result<()> {
    let Some(command) = &args.command else { return serve(args, context) };
    let client = context.client()?;
    let devices = Devices::beside(client.state_file());
    match command {
        DeviceCommand::Pair(grant) => {
            pair(&devices, access(grant.read_only, &client)?, &client, context)?;
        }
        DeviceCommand::Token { name, grant } => {
            let token = devices.issue_token(name, access(grant.read_only, &client)?)?;
            say!("{}", json!({"token": token}));
        }
        DeviceCommand::Revoke { name } => context.done(&devices.revoke(name)?)?,
        DeviceCommand::Devices if context.json => print_json(&devices.list()?)?,
        DeviceCommand::Devices => {
            let paired = devices.list()?;
            if paired.is_empty() {
                say!("No device is paired; `agent-watchdog dashboard pair` pairs one.");
                return Ok(());
            }
            let rows = paired.into_iter().map(|device| {
                let may = if device.read_only { "look" } else { "look and act" };
                vec![device.name.into(), may.into(), device.paired_at.local("%F %R").into()]
            });
            context.print_table(&["NAME", "MAY", "PAIRED"].map(Column::new), rows);
        }
    }
    Ok(())
}

/// Returns the access to grant to a new device. An agent may not grant write access, which it could
/// use to approve its own commands.
fn access(read_only: bool, client: &Client) -> Result<Access> {
    if read_only {
        return Ok(Access::Read);
    }
    client.caller().must_be_person("pair a device that is not --read-only")?;
    Ok(Access::Write)
}

pub fn pair(devices: &Devices, access: Access, client: &Client, context: &Context) -> Result<()> {
    let code = &devices.issue_code(access)?;
    let running = instances::running(client.state_file()).pop();
    if running.is_none() {
        remark!("note: no dashboard is running; start one with `agent-watchdog dashboard`");
    }
    let engine_url =
        client.engine_status().and_then(|status| status.config.settings.dashboard_url.clone());
    let public = client.settings().dashboard_url.clone().or(engine_url);
    let local =
        running.map_or_else(|| format!("http://127.0.0.1:{PORT}"), |instance| instance.origin());
    let mut url = link(public.as_ref().map_or(&local, |url| url.origin()), code);
    // A browser that can act ignores an ordinary link, so it must be told that this one differs.
    if access == Access::Read {
        url.push_str("&read-only");
    }
    if context.json || !std::io::stdout().is_terminal() {
        say!("{}", json!({"url": url, "code": code}));
        return Ok(());
    }
    print_qr_code(&url)?;
    say!(
        "Scan this or open {url}\nor type the code {code} on the dashboard. It works once, for five minutes."
    );
    if public.is_none() {
        remark!(
            "note: a phone cannot reach that address; `agent-watchdog setup` gives it one that it can"
        );
    }
    Ok(())
}

/// Draws a QR code in black on white, whatever the terminal's colours are.
pub fn print_qr_code(url: &str) -> Result<()> {
    let qr_code = qrcode::QrCode::new(url).map_err(anyhow::Error::msg)?;
    for row in qr_code.render::<Dense1x2>().build().lines() {
        say!("\x1b[30;107m{row}\x1b[0m");
    }
    Ok(())
}

/// The pairing URL. The code is in the fragment, which a browser never sends to a server or proxy.
fn link(origin: &str, code: &str) -> String {
    format!("{origin}/#pair={code}")
}

fn serve(args: &Args, context: &Context) -> Result<()> {
    let settings = context.load()?;
    let client = Client::for_command(settings.clone());
    let state_file = client.state_file();
    let devices = Devices::beside(state_file);
    let is_live = !args.demo && args.replay.is_none();
    let is_reusable = |other: &Instance| {
        is_live
            && !args.attach
            && other.read_only == args.read_only
            && args.port.is_none_or(|port| port == other.address.port())
            && args.bind.is_none_or(|ip| ip == other.address.ip())
    };
    if let Some(running) = instances::running(state_file).into_iter().find(is_reusable) {
        remark!("A dashboard is running already.");
        announce(args, &running, &devices, &client, context);
        return Ok(());
    }

    let player =
        args.replay.as_ref().map(|trace| super::replay::open(trace, &client)).transpose()?;
    let ip = args.bind.unwrap_or(Ipv4Addr::LOCALHOST.into());
    let address = SocketAddr::new(ip, args.port.unwrap_or(PORT));
    let listener = match std::net::TcpListener::bind(address) {
        Ok(listener) => listener,
        Err(error) if error.kind() == std::io::ErrorKind::AddrNotAvailable => {
            return Err(usage_error(format!("--bind: this machine has no address {ip}")));
        }
        Err(error) => bail!("{address} cannot be listened on ({error}); choose another --port"),
    };
    if !ip.is_loopback() {
        remark!(
            "warning: there is no TLS, so anyone on the network can read tokens and conversations; prefer `tailscale serve` or `ssh -L`"
        );
    }
    let instance = Instance {
        address: listener.local_addr()?,
        read_only: args.read_only || player.is_some(),
        is_live,
    };
    let _listed = instance.list(state_file)?;
    let run = |settings: LiveSettings, source, stores: Vec<Devices>| {
        let logs = settings.origin.host.log_dir(&settings.current.state_file);
        let console =
            if std::io::stderr().is_terminal() { Console::Stderr } else { Console::ErrorsOnly };
        logging::start(console, Some(logs), settings.current.settings.verbose);
        let first = stores[0].clone();
        let server = Server::start(settings, source, stores, instance.read_only, listener)?;
        announce(args, &instance, &first, &client, context);
        server.wait();
        Ok(())
    };
    if args.demo {
        // The demo's store issues the codes, so a browser paired here cannot reach real sessions.
        return api::with_demo(|settings, lock| {
            let stores = vec![Devices::beside(&settings.current.state_file), devices];
            run(settings, Source::Demo(lock), stores)
        });
    }
    let source = match player {
        Some(player) => Source::Replay(player.into()),
        None if args.attach || Daemon::is_live(&settings.current.status_file) => Source::Attached,
        None => EngineLock::take(&settings)?.map_or(Source::Attached, Source::Embedded),
    };
    run(settings, source, vec![devices])
}

/// Prints the dashboard's address and opens a browser. A pairing code goes only to a browser or a
/// terminal, never to a log.
fn announce(
    args: &Args,
    instance: &Instance,
    devices: &Devices,
    client: &Client,
    context: &Context,
) {
    let (origin, on_terminal) = (instance.origin(), std::io::stdout().is_terminal());
    let paired_link =
        || anyhow::Ok(link(&origin, &devices.issue_code(access(instance.read_only, client)?)?));
    let shown_link = if on_terminal || args.demo { paired_link().ok() } else { None };
    match (context.json, shown_link) {
        (true, url) => say!("{}", json!({"url": url.as_ref().unwrap_or(&origin)})),
        (false, Some(url)) => say!("The dashboard is at {url}"),
        (false, None) => {
            say!("The dashboard is at {origin}; `agent-watchdog dashboard pair` pairs a browser.");
        }
    }
    let page = devices.path.with_file_name("open-dashboard.html");
    if !args.no_open
        && let Err(error) = paired_link().and_then(|url| browser::open(client.host(), &url, &page))
    {
        remark!("note: no browser was opened: {error:#}");
    }
}
