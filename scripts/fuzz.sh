#!/bin/sh
# Fuzzes each target for this many seconds. Needs cargo-fuzz. Move what it finds into fuzz/cases, where `cargo test` runs it.
set -eu
cd "$(dirname "$0")/.."
mkdir -p fuzz/corpus/transcript fuzz/corpus/graph fuzz/corpus/request
# A few lines each, because whole transcripts make every run slow.
find tests/samples -name '*.jsonl' -exec awk 'length < 4000' {} + | split -a 3 -l 2 - fuzz/corpus/transcript/
for target in transcript graph request; do
  cargo fuzz run --sanitizer none --codegen-units 16 "$target" "fuzz/corpus/$target" "fuzz/cases/$target" -- \
    -max_total_time="${1:-180}" -max_len=8192 -timeout=10 -print_final_stats=1
done
