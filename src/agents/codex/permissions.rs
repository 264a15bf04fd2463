//! What a thread may do, as its rollout records it.

use std::path::PathBuf;

use serde::Deserialize;

use super::preferences::Config;
use super::record::{Choices, Record};
use crate::system::follow::Fold;
use crate::system::json::Lazy;

pub const READ_ONLY: &str = "read-only";
pub const WORKSPACE: &str = "workspace-write";
pub const FULL_ACCESS: &str = "danger-full-access";
/// The sandbox modes, from the narrowest to the widest.
pub const SANDBOXES: [&str; 3] = [READ_ONLY, WORKSPACE, FULL_ACCESS];

/// What the sandbox allows beyond the workspace. Rollouts and `config.toml` use the same keys.
#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
#[serde(default)]
pub struct SandboxAccess {
    pub network_access: Option<bool>,
    pub writable_roots: Vec<PathBuf>,
}

impl SandboxAccess {
    pub fn would_gain_network(&self, layers: &[Config]) -> bool {
        let chosen = layers.iter().find_map(|layer| layer.sandbox_workspace_write.network_access);
        chosen == Some(true) && self.network_access != Some(true)
    }

    pub fn would_gain_folders(&self, layers: &[Config]) -> bool {
        let mut roots =
            layers.iter().flat_map(|layer| &layer.sandbox_workspace_write.writable_roots);
        roots.any(|root| !self.writable_roots.contains(root))
    }
}

/// The permissions of a thread's last turn, with any later changes from `/permissions`.
#[derive(Default)]
pub struct Permissions {
    pub has_turn: bool,
    pub approval: String,
    pub sandbox: String,
    pub profile: Option<String>,
    pub reach: SandboxAccess,
    pub is_planning: bool,
    /// Who gives approvals: `user`, or a model that reviews them. Older releases record none.
    pub reviewer: String,
}

impl Fold for Permissions {
    type Context<'a> = ();

    fn feed(&mut self, line: &[u8], _: bool, (): ()) -> Option<()> {
        #[derive(Deserialize)]
        struct Profile {
            id: String,
        }
        let Record { kind, payload, .. } = Record::parse(line)?;
        if kind.name() == "turn_context" {
            *self = Self {
                has_turn: true,
                approval: payload.approval_policy.name().to_owned(),
                sandbox: sandbox(payload.sandbox_policy),
                profile: payload.active_permission_profile.get().map(|Profile { id }| id),
                reach: payload.sandbox_policy.get().unwrap_or_default(),
                is_planning: is_plan(payload.collaboration_mode),
                reviewer: payload.approvals_reviewer.name().to_owned(),
            };
        } else if payload.kind.name() == "thread_settings_applied"
            && let Some(chosen) = payload.thread_settings.get::<Choices<'_>>()
        {
            self.is_planning |= is_plan(chosen.collaboration_mode);
            let Some(Profile { id }) = chosen.active_permission_profile.get() else {
                return Some(());
            };
            let sandbox = match &*id {
                ":danger-full-access" => FULL_ACCESS,
                ":workspace" => WORKSPACE,
                _ if self.profile.as_ref() == Some(&id) => &self.sandbox,
                // Only a turn's record shows how much a custom profile allows.
                _ => READ_ONLY,
            };
            self.sandbox = sandbox.to_owned();
            self.profile = Some(id);
            chosen.approval_policy.name().clone_into(&mut self.approval);
            chosen.approvals_reviewer.name().clone_into(&mut self.reviewer);
        }
        Some(())
    }

    fn has_enough(&self) -> bool {
        self.has_turn
    }
}

pub fn sandbox(policy: Lazy<'_>) -> String {
    #[derive(Default, Deserialize)]
    struct Sandbox {
        #[serde(rename = "type", alias = "mode")]
        kind: String,
    }
    policy.get::<Sandbox>().unwrap_or_default().kind
}

pub fn is_plan(collaboration_mode: Lazy<'_>) -> bool {
    #[derive(Deserialize)]
    struct Mode {
        mode: String,
    }
    collaboration_mode.get().is_some_and(|Mode { mode }| mode == "plan")
}
