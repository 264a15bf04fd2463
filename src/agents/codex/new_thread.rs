//! Checking that the thread which `/clear` starts would have no more permissions than the current
//! one. `/clear` keeps the flags and what `/permissions` chose in this process. But it reads the
//! settings files again, drops the permissions that a resumed thread brought, and leaves Plan mode.

use super::permissions::{FULL_ACCESS, Permissions, SANDBOXES, WORKSPACE};
use super::preferences::{self, Config};
use super::successor::{APPROVE_FOR_ME, BYPASS, KEPT};
use crate::agents::shared::flags;
use crate::model::observed::Observed;
use crate::system::follow;
use crate::system::process::Launch;

const WIDER: &str = "a new Codex thread would take its permissions from the settings, which may allow more than this one has";

pub fn check(Observed { session, facts }: &Observed, launch: &Launch) -> Result<(), &'static str> {
    let (Some(rollout), Some(root), Some(_)) = (&facts.transcript, &facts.root, facts.process)
    else {
        return Err("its permissions are not known");
    };
    let held: Permissions = follow::read_end(rollout, ());
    if !held.has_turn {
        return Err("its permissions are not known");
    }
    if held.is_planning {
        return Err("it is in Plan mode, which a new Codex thread would leave");
    }
    let (layers, is_readable) = preferences::for_new_thread(root, session.cwd.as_deref(), launch);
    if is_readable && !allows_more(&held, launch, &layers) { Ok(()) } else { Err(WIDER) }
}

/// Whether `launch`'s flags and these settings may give a new thread more permissions than `held`.
fn allows_more(held: &Permissions, launch: &Launch, layers: &[Config]) -> bool {
    let flags = flags::kept(&launch.arguments, KEPT);
    let has = |name: &str| flags.iter().any(|flag| flag.name == name);
    let given =
        |name: &str| Some(flags.iter().rfind(|flag| flag.name == name)?.values.first()?.as_str());
    if held.sandbox == FULL_ACCESS && held.approval == "never" {
        return false;
    }
    // Only Codex can tell what a named profile allows.
    let has_own_profile = held.profile.as_ref().is_some_and(|id| !id.starts_with(':'));
    if has(BYPASS)
        || has_own_profile
        || layers.iter().any(|layer| layer.default_permissions.is_some())
    {
        return true;
    }
    let rank = |sandbox: &str| SANDBOXES.iter().position(|known| *known == sandbox);
    let sandbox = given("--sandbox")
        .or_else(|| layers.iter().find_map(|layer| layer.sandbox_mode.as_deref()))
        .unwrap_or(WORKSPACE);
    let approval = given("--ask-for-approval").or_else(|| {
        let chosen = layers.iter().find_map(|layer| layer.approval_policy.as_ref());
        chosen.map_or(Some("on-request"), toml::Value::as_str)
    });
    let reviewer = layers.iter().find_map(|layer| layer.approvals_reviewer.as_deref());
    let asks_user = !has(APPROVE_FOR_ME) && reviewer.is_none_or(|reviewer| reviewer == "user");
    let reaches_further =
        held.reach.would_gain_network(layers) || held.reach.would_gain_folders(layers);
    rank(sandbox).is_none()
        || rank(sandbox) > rank(&held.sandbox)
        || (held.sandbox == WORKSPACE && reaches_further)
        || approval != Some(&held.approval)
        || (held.reviewer == "user" && !asks_user)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn settings_pass_only_if_the_strongest_sandbox_among_them_is_no_wider(
            held in 0..3_usize,
            flag in prop::option::of(0..3_usize),
            files in prop::collection::vec(prop::option::of(0..3_usize), 0..4),
            approval in select(vec!["on-request", "never"]),
        ) {
            let layer = |sandbox: &Option<usize>| {
                let sandbox = sandbox.map(|at| format!("sandbox_mode = {:?}", SANDBOXES[at]));
                toml::from_str(&format!("approval_policy = {approval:?}\n{}", sandbox.unwrap_or_default())).unwrap()
            };
            let layers: Vec<Config> = files.iter().chain([&None]).map(layer).collect();
            let arguments = ["codex"].into_iter().chain(flag.into_iter().flat_map(|at| ["-s", SANDBOXES[at]]));
            let launch = Launch { arguments: arguments.map(str::to_owned).collect(), ..Launch::default() };
            let thread = Permissions { sandbox: SANDBOXES[held].into(), approval: "on-request".into(), ..Permissions::default() };
            let next = flag.or(files.into_iter().flatten().next()).unwrap_or(1);
            prop_assert_eq!(allows_more(&thread, &launch, &layers), next > held || approval == "never");
        }
    }
}
