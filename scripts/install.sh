#!/bin/sh
# Installs the release that it was unpacked with. Running it again upgrades.
set -eu

usage() {
  cat <<'TEXT'
usage: install.sh [--no-install] [-- FLAGS]

Copies this release to ~/.local/share/agent-watchdog, links the program into
~/.local/bin, and runs `agent-watchdog install FLAGS`.

  --no-install   stop after linking, and start no service
TEXT
}

fail() {
  printf 'install.sh: %s\n' "$2" >&2
  exit "$1"
}

service=yes
while [ $# -gt 0 ]; do
  case $1 in
  --no-install) service=no ;;
  -h | --help) usage && exit ;;
  --) shift && break ;;
  *) fail 2 "unknown option $1; flags for \`agent-watchdog install\` go after --" ;;
  esac
  shift
done
[ $service = yes ] || [ $# -eq 0 ] || fail 2 "with --no-install nothing would use the flags after --"
[ -n "${HOME:-}" ] || fail 1 "HOME is not set"

release=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd -P)
destination=$HOME/.local/share/agent-watchdog
program=bin/agent-watchdog
[ -f "$release/$program" ] || fail 1 "there is no $program beside this script; run the one in a release archive"

# A browser marks what it downloads, and macOS will not run a marked program that is not notarised.
if command -v xattr >/dev/null; then
  xattr -dr com.apple.quarantine "$release" 2>/dev/null || true
fi
"$release/$program" --version ||
  fail 1 "this release does not run on $(uname -sm); download the archive for that platform"

if [ "$release" != "$(cd "$destination" 2>/dev/null && pwd -P)" ]; then
  mkdir -p "$destination"
  staged=$(mktemp -d "$destination.XXXXXX")
  trap 'rm -rf "$staged"' EXIT
  cp -R "$release/." "$staged"
  # File by file and by renaming: a running program must not be written over, and files of the
  # user's own in that folder stay.
  (cd "$staged" && find . -type f) | while IFS= read -r file; do
    mkdir -p "$destination/${file%/*}"
    mv -f "$staged/$file" "$destination/$file"
  done
  echo "copied the release to $destination"
fi

"$destination/$program" link --no-config
if [ $service = yes ]; then
  "$HOME/.local/bin/agent-watchdog" install "$@"
else
  echo "no service was started; \`agent-watchdog install\` does that"
fi
