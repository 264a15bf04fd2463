//! Stand-in service managers. Their state, and the ways to make them misbehave, are files in the home.

use crate::support::Home;

pub const LABEL: &str = "com.wholeclove.agent-watchdog";
pub const PLIST: &str = "Library/LaunchAgents/com.wholeclove.agent-watchdog.plist";
pub const UNIT: &str = ".config/systemd/user/agent-watchdog.service";
pub const CONFIG: &str = ".config/agent-watchdog/config.json";

/// `linger` and `busy` count down: the prints that still show a job after its bootout, and the
/// bootstraps that fail. `drops`, `crashes` and `load-fails` act by being there.
const LAUNCHCTL: &str = r#"
cd "$HOME"
spend() { left=$(cat "$1" 2>/dev/null) && [ "$left" -gt 0 ] && echo $((left - 1)) >"$1"; }
take() { [ -f "$1" ] && { [ -e drops ] || echo running >"$(basename "$1" .plist).job"; }; }
for last; do :; done
job=${last##*/}.job
case $1 in
bootout) [ -e "$job" ] || exit 3; echo SIGTERMed >"$job" ;;
bootstrap)
  if spend busy || [ -e "$(basename "$last" .plist).job" ]; then
    echo 'Bootstrap failed: 5: Input/output error' >&2; exit 5
  fi
  take "$last" ;;
load)
  if [ -e load-fails ]; then echo 'Load failed: 5: Input/output error' >&2; exit 5; fi
  [ -e "$(basename "$last" .plist).job" ] || take "$last" ;;
kickstart) [ -e "$job" ] ;;
print)
  if grep -qs SIGTERMed "$job" && ! spend linger; then rm "$job"; fi
  [ -e "$job" ] || { echo 'Could not find service' >&2; exit 113; }
  if [ -e crashes ]; then printf '\tstate = spawn scheduled\n\tlast exit code = 78: EX_CONFIG\n'
  else printf '%s = {\n\tstate = %s\n\tpid = 4242\n}\n' "$last" "$(cat "$job")"; fi ;;
*) exit 64 ;;
esac"#;

/// `no-bus`, `crashes`, `drops` and `<verb>-fails` act by being there.
const SYSTEMCTL: &str = r#"
cd "$HOME"
[ "$1" = --user ] || exit 64
if [ -e no-bus ]; then echo 'Failed to connect to bus: No medium found' >&2; exit 1; fi
if [ -e "$2-fails" ]; then echo "Failed to $2 unit" >&2; exit 1; fi
for last; do :; done
case $2 in
enable) [ -f "$last" ] ;;
disable) [ -f ".config/systemd/user/$last" ] ;;
daemon-reload) ;;
start | restart) [ -e drops ] || touch "$last.job" ;;
stop) rm -f "$last.job" ;;
show)
  if [ ! -e "$last.job" ]; then printf 'MainPID=0\nActiveState=inactive\nSubState=dead\n'
  elif [ -e crashes ]; then
    printf 'MainPID=0\nResult=exit-code\nExecMainStatus=1\nActiveState=activating\nSubState=auto-restart\n'
  else printf 'MainPID=4242\nResult=success\nActiveState=active\nSubState=running\n'; fi ;;
*) exit 64 ;;
esac"#;

pub fn with_launchd(home: Home) -> Home {
    home.stand_in("launchctl", LAUNCHCTL);
    home
}

pub fn with_systemd(home: Home) -> Home {
    home.stand_in("systemctl", SYSTEMCTL);
    home
}

/// The calls since the last time of asking, without `--user`.
pub fn take_calls(home: &Home, program: &str) -> Vec<String> {
    let calls = home.calls(program);
    home.write(&format!("{program}.calls"), "");
    calls.iter().map(|call| call.join(" ").replacen("--user ", "", 1)).collect()
}

pub fn take_verbs(home: &Home, program: &str) -> Vec<String> {
    let verb = |call: &String| call.split(' ').next().unwrap().to_owned();
    take_calls(home, program).iter().map(verb).collect()
}

pub fn launchd_install<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [&["install", "--service", "launchd"], flags].concat()
}

pub fn systemd_install<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [&["install", "--service", "systemd"], flags].concat()
}

pub fn shown(home: &Home, relative: &str) -> String {
    home.path(relative).display().to_string()
}
