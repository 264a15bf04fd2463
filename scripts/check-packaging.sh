#!/usr/bin/env bash
# Checks the scripts, the workflows, the systemd units and every way to install. Linux only.
# Needs root, and shellcheck, actionlint, systemd-analyze, ip, curl, git and cargo on PATH.
# Name steps to run only those: scripts workflows units archive git crate. The git step installs HEAD.
set -euo pipefail
cd "$(dirname "$0")/.."
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
  echo "check-packaging: $*" >&2
  exit 1
}

# A home whose PATH has only what install.sh needs, so that no real service manager is in reach.
new_home() {
  home=$scratch/$1
  mkdir -p "$home/tools"
  for tool in cat cp dirname find mkdir mktemp mv rm uname; do
    ln -s "$(command -v "$tool")" "$home/tools"
  done
}

at_home() {
  (cd "$home" && env -i HOME="$home" TMUX_TMPDIR="$home" PATH="$home/tools:$home/.local/bin" "$@")
}

stand_in() {
  printf '#!/bin/sh\necho "$*" >>~/%s.calls\n%s\n' "$1" "$2" >"$home/tools/$1"
  chmod +x "$home/tools/$1"
}

# The schemas, the table of models and the dashboard must be inside the program.
works_alone() {
  at_home "$1" config schema | cmp - schema/settings.schema.json
  at_home "$1" config schema --status | cmp - schema/status.schema.json
  mkdir -p "$home/.claude"
  cp -R tests/samples/claude/model-1m/projects "$home/.claude"
  at_home "$1" status --all --cost --json >"$scratch/status"
  grep -q '"costUsd": *[0-9]' "$scratch/status" || fail "$1 does not price a sample session"
  serves_pages "$1"
}

# In a network of its own, where no other dashboard can answer for it.
serves_pages() {
  # shellcheck disable=SC2016
  at_home /usr/bin/unshare --net --pid --fork /bin/sh -ec '
    "$1" link set lo up
    "$3" dashboard --demo --no-open >dashboard.log &
    "$2" --fail --silent --retry 20 --retry-connrefused --create-dirs --output-dir served --remote-name-all "http://127.0.0.1:4242/{$4}"
  ' - "$(command -v ip)" "$(command -v curl)" "$1" "$(find assets/web -type f ! -name scripts.in -printf '%f\n' | paste -sd ,)" ||
    fail "$1 does not serve its dashboard: $(cat "$home/dashboard.log")"
  diff --recursive --exclude scripts.in assets/web "$home/served" || fail "$1 serves other pages than those in assets/web"
}

check_scripts() {
  local file scripts=()
  while IFS= read -r -d '' file; do
    if [[ -f $file ]] && grep -qE '^#!.*[/ ](ba)?sh$' <(head -n 1 "$file"); then scripts+=("$file"); fi
  done < <(git ls-files -z --cached --others --exclude-standard)
  echo "${scripts[*]}"
  shellcheck "${scripts[@]}"
}

check_workflows() {
  actionlint .github/workflows/*.yml
}

# With the tests, so that the build of `cargo test` serves and its binary is not replaced.
build() {
  cargo build --locked --bins --tests
}

check_units() {
  build
  local name complaints
  for name in plain '100% of A & B' $'it\'s "$HOME" \\ ${x}'; do
    new_home "$name"
    at_home "$target/debug/agent-watchdog" link >/dev/null
    # Each unit begins with a comment that names it.
    at_home agent-watchdog install --print --config my.json --menubar-bin tools/cat |
      (cd "$scratch" && awk -F '[ ,]' '/^# agent-watchdog/ { unit = $2 } { print >unit }')
    # A line that it cannot use is only a warning to systemd, so it must also say nothing.
    complaints=$(env -i HOME="$scratch" XDG_RUNTIME_DIR="$scratch" "$(command -v systemd-analyze)" \
      --user --man=no verify "$scratch"/agent-watchdog{,-menubar}.service 2>&1) || fail "in $name: $complaints"
    [[ -z $complaints ]] || fail "in $name: $complaints"
  done
}

check_archive() {
  build
  local archive installed
  archive=$(scripts/release.sh --binary "$target/debug/agent-watchdog" --out "$scratch/dist")
  (cd "$scratch/dist" && sha256sum --check "$archive.sha256")
  new_home 'A & B'
  installed=$home/.local/share/agent-watchdog
  tar -xzf "$archive" -C "$home"
  stand_in xattr ''
  stand_in systemctl 'echo ActiveState=active; echo MainPID=4242'

  if at_home agent-watchdog/install.sh --message-agents 2>/dev/null; then fail "a flag before -- was taken"; fi
  [[ ! -e $installed ]] || fail "a refused install.sh still copied files"
  at_home agent-watchdog/install.sh --no-install
  [[ ! -e $home/systemctl.calls ]] || fail "--no-install started a service"
  grep -qF -- "-dr com.apple.quarantine $home/agent-watchdog" "$home/xattr.calls" || fail "quarantine was not cleared"

  touch "$installed/mine"
  at_home agent-watchdog/install.sh -- --message-agents --stop-message 'two words'
  rm -r "$home/agent-watchdog"
  at_home "$installed/install.sh"
  [[ -e $installed/mine ]] || fail "an upgrade deleted a file of the user's"
  [[ -s $installed/man/man1/agent-watchdog.1 && -s $installed/completions/_agent-watchdog ]] ||
    fail "the manual or the completions are missing"
  grep -q 'two words' "$home/.config/agent-watchdog/config.json" || fail "the flags after -- were lost"
  grep -qF "ExecStart=\"$home/.local/bin/agent-watchdog\"" "$home/.config/systemd/user/agent-watchdog.service" ||
    fail "the unit does not name the link"
  works_alone agent-watchdog
}

# Runs a `cargo install` command with no flag added. Variables turn optimisation off, which would take many minutes.
# The dependencies are kept from one install to the next, but Cargo must not reuse an earlier build of this crate.
run_install() {
  cargo clean --quiet --locked --release --package agent-watchdog --target-dir "$target/install"
  (
    cd "$scratch"
    export CARGO_INSTALL_ROOT=$home/.local CARGO_TARGET_DIR=$target/install CARGO_TERM_COLOR=never
    export CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off CARGO_PROFILE_RELEASE_CODEGEN_UNITS=16
    "$@"
  ) 2>&1 | tee "$scratch/built" || fail "$* failed"
  grep -q 'Compiling agent-watchdog' "$scratch/built" || fail "$* compiled nothing"
}

check_git() {
  local line words
  # shellcheck disable=SC2016
  line=$(grep -o '`cargo install [^`]*--git URL[^`]*`' docs/guides/getting-started.md | tr -d '`') ||
    fail "docs/guides/getting-started.md has no cargo install line with --git URL"
  [[ $line != *$'\n'* ]] || fail "docs/guides/getting-started.md has more than one cargo install line with --git URL"
  read -ra words <<<"$line"

  # Cargo wants a default branch and its whole history. This checkout may be detached or shallow, so HEAD's files
  # go into a new repository. Its path is always the same, because Cargo keeps a copy for each URL.
  local origin=$target/install-origin
  rm -rf "$origin"
  git init --quiet --initial-branch main "$origin"
  git archive HEAD | tar -x -C "$origin"
  git -C "$origin" add --all --force
  git -C "$origin" -c user.name=check -c user.email=check@example.com commit --quiet --no-gpg-sign --message HEAD

  new_home no-node
  for tool in node npm npx; do stand_in "$tool" 'exit 127'; done
  local no_node=$home/tools
  new_home git
  PATH=$no_node:$PATH run_install "${words[@]/#URL/file://$origin}"
  works_alone agent-watchdog
}

check_crate() {
  new_home crate
  cargo package --locked --no-verify --allow-dirty --target-dir "$scratch/packed"
  mkdir "$scratch/source"
  tar -xzf "$scratch"/packed/package/*.crate -C "$scratch/source" --strip-components 1
  run_install cargo install --locked --path "$scratch/source"
  rm -r "$scratch/source"
  works_alone agent-watchdog
}

(($#)) || set -- scripts workflows units archive git crate
for step; do
  declare -F "check_$step" >/dev/null || fail "there is no step $step"
  printf '\n-- %s\n' "$step"
  "check_$step"
done
