#!/usr/bin/env bash
# Makes agent-watchdog-<os>-<arch>.tar.gz for this machine, with its checksum, and prints its path.
set -euo pipefail

usage() {
  echo "usage: release.sh [--binary READY_PROGRAM] [--out DIR]" >&2
  exit 2
}

repo=$(cd "$(dirname "$0")/.." && pwd)
binary='' out=$repo/dist
while (($#)); do
  (($# >= 2)) || usage
  case $1 in
  --binary) binary=$2 ;;
  --out) out=$2 ;;
  *) usage ;;
  esac
  shift 2
done

if [[ -z $binary ]]; then
  target=${CARGO_TARGET_DIR:-$repo/target}
  cargo build --release --locked --manifest-path "$repo/Cargo.toml" --target-dir "$target"
  binary=$target/release/agent-watchdog
elif [[ ! -f $binary || ! -x $binary ]]; then
  echo "release.sh: $binary is not an executable file; build it, or leave --binary out" >&2
  exit 2
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
tree=$scratch/agent-watchdog
mkdir -p "$out" "$tree"/{bin,completions,docs}
cp "$binary" "$tree/bin/agent-watchdog"
cp -R "$repo"/{scripts/install.sh,schema,README.md,LICENSE} "$tree"
cp -R "$repo"/docs/{*.md,guides,reference} "$tree/docs"
[[ ! -f $repo/CHANGELOG.md ]] || cp "$repo/CHANGELOG.md" "$tree"

watchdog() { env -i HOME="$scratch" TMUX_TMPDIR="$scratch" "$tree/bin/agent-watchdog" "$@"; }
watchdog completions bash >"$tree/completions/agent-watchdog.bash"
watchdog completions zsh >"$tree/completions/_agent-watchdog"
watchdog completions fish >"$tree/completions/agent-watchdog.fish"
watchdog man --dir "$tree/man/man1" >/dev/null
chmod -R u=rwX,go=rX "$tree"

name=agent-watchdog-$(uname -s | tr '[:upper:]' '[:lower:]')-$(uname -m | sed 's/aarch64/arm64/').tar.gz
# Without COPYFILE_DISABLE, the tar of macOS adds a ._ file for every extended attribute.
COPYFILE_DISABLE=1 tar -czf "$out/$name" -C "$scratch" agent-watchdog
cd "$out"
if command -v sha256sum >/dev/null; then sha256sum "$name"; else shasum -a 256 "$name"; fi >"$name.sha256"
echo "$PWD/$name"
