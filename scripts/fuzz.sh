#!/bin/sh
# Fuzzes each target for this many seconds. Needs cargo-fuzz. Move what it finds into fuzz/cases, where `cargo test` runs it.
set -eu
cd "$(dirname "$0")/.."
mkdir -p fuzz/corpus/transcript fuzz/corpus/graph fuzz/corpus/request
find tests/samples -name '*.jsonl' -size -64k -exec sh -c 'cp "$1" "fuzz/corpus/transcript/$(cksum <"$1" | tr -d " ")"' - {} \;
for target in transcript graph request; do
  cargo fuzz run --sanitizer none --codegen-units 16 "$target" "fuzz/corpus/$target" "fuzz/cases/$target" -- \
    -max_total_time="${1:-180}" -timeout=10 -print_final_stats=1
done
