#!/bin/sh
# Checks the dashboard's source in web/, and that the bundle committed in assets/web is the one that it builds.
set -eu
cd "$(dirname "$0")/.."
(cd web && npm ci --ignore-scripts && npm run build && npm run check && npm test)
git diff --exit-code --stat assets/web
test -z "$(git ls-files --others assets/web)"
