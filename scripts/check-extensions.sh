#!/bin/sh
# Lints our scripts for Pi and OpenCode, and checks their types against those of the lab's agents.
set -eu
repo=$(cd "$(dirname "$0")/.." && pwd)
"$repo/tests/lab/lab" install
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"
cp "$repo"/assets/*.js .
ln -s "${LAB_CACHE:-$HOME/.cache/agent-watchdog-lab}/node_modules" .
echo '{"type": "module"}' >package.json
tools=$repo/web/node_modules/.bin
"$tools/tsc" --noEmit --strict --checkJs --skipLibCheck --module nodenext --target es2024 --types node ./*.js
"$tools/eslint" --config "$repo/web/eslint.config.js" ./*.js
"$tools/prettier" --config "$repo/web/.prettierrc" --check ./*.js
