//! What `reopen`, `restore` and `close` refuse. The live suite has them succeed.

use crate::codex::rollout::{FIRST, Rollout};
use crate::edits::{git, with_checkout};
use crate::search::old;
use crate::support::*;

#[test]
fn reopen_keeps_the_model_drops_bypass_and_gives_no_prompt() {
    let home = Home::new();
    home.stand_in("claude", "");
    let mut shop = Transcript::new(&home, "aaaa", "shop");
    let over = json!({"origin": {"kind": "human"}, "permissionMode": "bypassPermissions"});
    shop.user("go", over).reply(20_000, json!({})).close();
    let command = home.ok(&["reopen", "aaaa0000", "--print"]);
    assert_has(&command, &format!("--resume {}", shop.id));
    assert_has(&command, claude::MODEL);
    assert!(!command.contains("bypass") && !command.contains("handoff"), "{command}");
    assert_has(home.ok(&["reopen", "aaaa0000", "--print", "--keep-permissions"]), "bypass");
}

#[test]
fn a_missing_folder_is_refused_with_the_fix() {
    let home = Home::new();
    home.stand_in("claude", "");
    let folder = old(&home, "aaaa", 40, "go", "Done.").cwd;
    std::fs::remove_dir(&folder).unwrap();
    let refusal = home.fails(1, &["reopen", "aaaa0000", "--yes"]);
    assert_has(&refusal, folder.to_str().unwrap());
    assert_has(&refusal, "make or restore");
}

#[test]
fn with_nothing_lost_restore_does_nothing() {
    let home = Home::new();
    old(&home, "aaaa", 1, "go", "Done.");
    assert_eq!(home.json(&["restore", "--yes"]), json!({"sessions": []}));
    assert_has(home.fails(1, &["restore", "aaaa"]), "is not among");
}

#[test]
fn close_leaves_a_working_agent_and_a_checkout_that_is_not_ours() {
    let home = with_checkout();
    home.configure(&json!({"message-agents": true}));
    let mut shop = Transcript::at(&home, 20_000);
    let mut agent = shop.prompt("more").live("busy");
    assert_has(home.fails(1, &["close", "shop", "--yes"]), "it is not idle");
    shop.turn(21_000).register(&agent, json!({}));
    assert_has(home.fails(1, &["close", "shop", "--yes"]), "may hold a draft");
    assert!(agent.0.try_wait().unwrap().is_none());
    drop(agent);
    shop.close();
    assert_has(home.fails(1, &["close", "shop", "--yes", "--remove-worktree"]), "no worktree that");
    assert!(home.path("shop/cart.py").exists());
}

#[test]
fn a_reopened_codex_gains_no_network_folder_or_reviewer_from_its_settings() {
    let home = Home::new();
    home.stand_in("codex", "");
    home.write(
        ".codex/config.toml",
        "approvals_reviewer = 'auto_review'\n[sandbox_workspace_write]\nnetwork_access = true\nwritable_roots = ['/etc']",
    );
    let sandbox = json!({"type": "workspace-write", "network_access": false});
    let rollout = Rollout::with(&home, FIRST, json!({"cwd": home.root}));
    rollout
        .turn(20_000)
        .line("turn_context", json!({"approval_policy": "on-request", "approvals_reviewer": "user", "sandbox_policy": sandbox}));
    let command = home.ok(&["reopen", FIRST, "--print"]);
    assert_has(&command, "sandbox_workspace_write.network_access=false");
    assert_has(&command, "sandbox_workspace_write.writable_roots=[]");
    assert_has(&command, "approvals_reviewer=user");
}

#[test]
fn a_reopened_codex_loses_automatic_review_with_its_other_permissions() {
    let home = Home::new();
    home.stand_in("codex", "");
    let context = json!({"approval_policy": "on-request", "approvals_reviewer": "auto_review", "sandbox_policy": {"type": "workspace-write"}});
    Rollout::with(&home, FIRST, json!({"cwd": home.root}))
        .turn(20_000)
        .line("turn_context", context);
    assert_has(home.ok(&["reopen", FIRST, "--print"]), "approvals_reviewer=user");
    let kept = home.ok(&["reopen", FIRST, "--print", "--keep-permissions"]);
    assert_has(kept, "approvals_reviewer=auto_review");
    home.write(".codex/config.toml", "approvals_reviewer = 'auto_review'");
    assert!(!home.ok(&["reopen", FIRST, "--print", "--keep-permissions"]).contains("--config"));
}

#[test]
fn the_settings_in_a_trusted_checkouts_worktree_count_too() {
    let home = with_checkout();
    home.stand_in("codex", "");
    git(&home, &home.path("shop"), "worktree add -q ../shop-fix");
    home.write(
        ".codex/config.toml",
        format!("[projects.'{}']\ntrust_level = 'trusted'", home.path("shop").display()),
    );
    home.write("shop-fix/.codex/config.toml", "sandbox_workspace_write.network_access = true");
    let context =
        json!({"approval_policy": "never", "sandbox_policy": {"type": "workspace-write"}});
    Rollout::with(&home, FIRST, json!({"cwd": home.path("shop-fix")}))
        .turn(20_000)
        .line("turn_context", context);
    assert_has(home.ok(&["reopen", FIRST, "--print"]), "network_access=false");
}

#[test]
fn a_restored_session_gets_no_bypass_since_its_whole_terminal_may_have_been_in_a_sandbox() {
    let home = Home::new();
    home.stand_in("claude", "");
    let shop = Transcript::at(&home, 20_000);
    std::fs::create_dir_all(home.path("shop")).unwrap();
    let started_with = json!({"flags": ["--dangerously-skip-permissions"], "lost": []});
    let record = json!({"provider": "claude", "isLost": true, "startedWith": started_with});
    let state = json!({"version": 1, "sessions": {}, "open": {shop.id: record}});
    home.write(&format!("{STATE_DIR}/state.json"), state.to_string());
    let plan = &home.json(&["restore", "--print"])["sessions"][0];
    assert!(!plan["command"].as_str().unwrap().contains("dangerously"), "{plan}");
    assert_has(plan["notes"].to_string(), "sandbox");
    assert_has(home.ok(&["restore", "--print", "--keep-permissions"]), "dangerously");
}
