//! Pairing, tokens, hosts and limits.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use tungstenite::Message;

use crate::support::web::{Web, token};
use crate::support::*;

const DEVICES: &str = ".local/state/agent-watchdog/devices.json";

/// Each as `METHOD /path`, with whether it needs a token.
fn routes(web: &Web) -> Vec<(String, bool)> {
    let document = web.get("openapi.json");
    let mut routes = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            routes.push((
                format!("{} {}", method.to_uppercase(), path.replace(['{', '}'], "")),
                operation["security"].is_null(),
            ));
        }
    }
    routes
}

#[test]
fn every_route_but_two_needs_a_token_and_every_change_one_that_can_write() {
    let home = Home::new();
    let (web, reader) =
        (Web::start(&home, &[]), format!("Bearer {}", token(&home, &["tv", "--read-only"])));
    let (guarded, open): (Vec<_>, Vec<_>) =
        routes(&web).into_iter().partition(|(_, guarded)| *guarded);
    assert_eq!(
        open.iter().map(|(line, _)| line).collect::<Vec<_>>(),
        ["GET /health", "POST /api/v1/pair"]
    );
    let locked = Web::start(&home, &["--read-only"]);
    for (line, _) in guarded {
        for bad in ["", "Bearer ", "Bearer wrong", &web.token] {
            assert_eq!(web.ask(&line, &[("Authorization", bad)], "{}").code, 401, "{line}");
        }
        for code in [
            web.ask(&line, &[("Authorization", &reader)], "{}").code,
            locked.ask(&line, &[], "{}").code,
        ] {
            assert_eq!(code == 403, !line.starts_with("GET"), "{line}: {code}");
        }
    }
    assert!(web.page("wrong").is_none());
}

#[test]
fn a_foreign_host_or_origin_is_refused_with_the_setting_that_allows_it() {
    let home = Home::new();
    let web = Web::start(&home, &["--dashboard-url", "HTTPS://Box.example.ts.net:443/"]);
    let (own, public) = (format!("http://{}", web.address), "https://box.example.ts.net");
    for (host, origin, allowed) in [
        (&*web.address, &*own, true),
        ("localhost:9", "http://localhost:9", true),
        ("[::1]:9", "http://[::1]:9", true),
        ("box.example.ts.net", public, true),
        (&web.address, public, true),
        ("box.example.ts.net", "http://box.example.ts.net", false),
        ("evil.example", "http://evil.example", false),
        ("localhost.evil.example", &own, false),
        ("evil.example@localhost", &own, false),
        (&web.address, "http://127.0.0.1:9", false),
        (&web.address, "null", false),
    ] {
        for line in ["GET /", "GET /api/v1/status"] {
            let response = web.ask(line, &[("Host", host), ("Origin", origin)], "");
            assert_eq!(response.code, if allowed { 200 } else { 403 }, "{host} {origin}");
            assert!(allowed || response.body["reason"].as_str().unwrap().contains("dashboard-url"));
            assert!(
                response.head.contains("default-src 'self'")
                    && !response.head.contains("access-control")
            );
        }
    }
    assert_has(
        home.fails(2, &["config", "set", "dashboard-url", "https://box/dashboard"]),
        "no path",
    );
}

#[test]
fn a_code_works_once_as_people_type_it_and_its_token_outlives_a_restart() {
    let home = Home::new();
    let web = Web::start(&home, &[]);
    let pairing = home.json(&["dashboard", "pair", "--read-only"]);
    let code = pairing["code"].as_str().unwrap();
    assert_eq!(pairing["url"], format!("http://{}/#pair={code}&read-only", web.address));
    let typed = json!({"code": format!(" {} ", code.to_lowercase().replace('-', " ").replace('0', "o")), "name": "phone"});
    let token = web.post("pair", &typed).body["token"].as_str().unwrap().to_owned();
    assert_eq!(web.post("pair", &typed).code, 401);
    assert!(!home.read(DEVICES).contains(&token));
    assert_eq!(home.path(DEVICES).metadata().unwrap().permissions().mode() & 0o777, 0o600);

    assert_eq!(web.server.stop(Signal::TERM), Some(0));
    let web = Web { token, ..Web::start(&home, &[]) };
    assert_eq!(
        (&web.get("device")["name"], &web.get("device")["readOnly"]),
        (&json!("phone"), &json!(true))
    );
}

#[test]
fn a_code_lapses_and_guessing_is_cut_short() {
    let home = Home::new();
    let web = Web::start(&home, &[]);
    let pair = || json!({"code": home.json(&["dashboard", "pair"])["code"], "name": "phone"});
    let old = pair();
    let mut stored = read_json(&home.path(DEVICES));
    stored["codes"][0]["issuedAt"] = iso(millis_ago(301)).into();
    home.write(DEVICES, stored.to_string());
    assert_eq!([(); 10].map(|()| web.post("pair", &old).code), [401; 10]);
    assert_eq!(web.post("pair", &pair()).code, 429);
}

#[test]
fn a_revoked_or_unreadable_token_closes_its_socket() {
    let home = Home::new();
    let web = Web::start(&home, &[]);
    let (mut phone, mut script) =
        (web.page(&token(&home, &["phone"])).unwrap(), web.page(&web.token).unwrap());
    let closing = |page: &mut web::Page| loop {
        if let Message::Close(frame) = page.0.read().unwrap() {
            break u16::from(frame.unwrap().code);
        }
    };
    assert_has(home.fails(1, &["dashboard", "token", "Phone"]), "revoke it first");
    home.ok(&["dashboard", "revoke", "phone"]);
    assert_eq!(closing(&mut phone), 4401);
    script.settle();

    home.write(DEVICES, "{");
    assert_eq!((closing(&mut script), web.ask("GET /api/v1/status", &[], "").code), (4401, 503));
    assert_has(home.fails(1, &["dashboard", "token", "new"]), "restore it");
    assert_eq!(home.read(DEVICES), "{");
}

#[test]
fn bodies_and_sockets_have_their_limits() {
    let home = Home::new();
    let web = Web::start(&home, &[]);
    assert_eq!(web.ask("POST /api/v1/pair", &[], &" ".repeat((1 << 20) + 1)).code, 413);
    let mut pages: Vec<_> = (0..64).map(|_| web.page(&web.token).unwrap()).collect();
    assert!(web.page(&web.token).is_none());
    pages.pop();
    wait_until("a free seat", || web.page(&web.token).is_some());
}

#[test]
fn no_route_gives_a_hooks_or_a_pushs_secret() {
    let home = Home::new();
    Transcript::at(&home, 310_000);
    home.stand_in("hook", "echo \"$1\" >&2; exit 1");
    home.stand_in("curl", "echo 200");
    let mut settings = json!({"hooks": [{"on": ["critical"], "run": ["hook", "s3cret"]}], "push": [{"to": "https://push.example/s3cret"}]});
    home.configure(&settings);
    let web = Web::start(&home, &[]);
    wait_until("the hook's failure", || home.ok(&["events"]).contains("s3cret"));
    settings["push"] = "https://push.example/s3cret".into();
    home.configure(&settings);
    wait_until("the error", || web.get("status")["configError"].is_object());
    let served =
        [web.get("status"), web.get("events"), web.page(&web.token).unwrap().hear("status")];
    assert!(served.iter().all(|json| json.to_string().contains("hook-failed")
        && !json.to_string().contains("s3cret")
        && !json.to_string().contains("push.example")));
}

#[test]
fn a_running_one_is_opened_paired_with_no_code_on_a_command_line() {
    let home = Home::new();
    for opener in ["xdg-open", "open"] {
        home.stand_in(opener, "cp \"$1\" ~/page; mv ~/page ~/opened");
    }
    let web = Web::start(&home, &[]);
    assert_has(home.ok(&["dashboard"]), &web.address);
    wait_until("the browser", || home.path("opened").exists());
    let code = home.read("opened").split("#pair=").nth(1).unwrap()[..11].to_owned();
    assert!(!(home.read("xdg-open.calls") + &home.read("open.calls")).contains(&code));
    assert_eq!(web.post("pair", &json!({"code": code, "name": "browser"})).code, 200);
    let port = web.address.rsplit(':').next().unwrap();
    assert_has(
        home.fails(1, &["dashboard", "--read-only", "--port", port]),
        "choose another --port",
    );
}

#[test]
fn a_browser_that_is_paired_for_the_demo_gets_no_real_token() {
    let home = Home::new();
    let demo = Web::start(&home, &["--demo"]);
    wait_until("its sessions", || demo.get("status")["sessions"].as_array().unwrap().len() > 3);
    let code = home.read("daemon.log").split("#pair=").nth(1).unwrap()[..11].to_owned();
    let token = demo.post("pair", &json!({"code": code, "name": "friend"})).body["token"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(demo.page(&token).is_some() && Web::start(&home, &[]).page(&token).is_none());
    demo.server.stop(Signal::TERM);
}

#[test]
fn a_browser_that_is_a_snap_gets_the_private_page_in_its_own_folder() {
    let home = Home::new();
    for opener in ["xdg-open", "open"] {
        home.stand_in(opener, "printf %s \"$1\" >~/page; mv ~/page ~/opened");
    }
    std::fs::create_dir_all(home.path("snap/firefox/common")).unwrap();
    let _web = Web::start(&home, &[]);
    for (entry, folder) in
        [("firefox_firefox.desktop", "snap/firefox/common"), ("google-chrome.desktop", STATE_DIR)]
    {
        home.stand_in("xdg-mime", &format!("echo {entry}"));
        home.ok(&["dashboard"]);
        wait_until("the browser", || home.path("opened").exists());
        let page = home.path(folder).join("open-dashboard.html");
        assert_eq!(home.read("opened"), page.to_str().unwrap());
        assert_eq!(page.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        std::fs::remove_file(home.path("opened")).unwrap();
    }
}
