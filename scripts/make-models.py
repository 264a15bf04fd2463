#!/usr/bin/env python3
"""Makes assets/models.json from LiteLLM's table of prices and our own scripts/models.json.

pip download --no-deps litellm && scripts/make-models.py litellm-*.whl
"""

import datetime
import json
import re
import sys
import zipfile
from pathlib import Path
from typing import Any

Entry = dict[str, Any]

REPO = Path(__file__).resolve().parents[1]
TABLE = "litellm/model_prices_and_context_window_backup.json"
# Each model at its maker's price. The first maker to list a name keeps it.
MAKERS = {
    "anthropic": "claude-",
    "openai": r"gpt-(4\.1|4o|[5-9])|o[1-9]|codex",
    "gemini": "gemini-[2-9]",
    "zai": "glm-",
    "moonshot": "kimi-",
    "deepseek": "deepseek-",
    "minimax": "minimax-",
    "dashscope": "qwen",
    "xai": r"grok-(code|build|[4-9][.\d]*$)",
    "mistral": "(dev|code)stral",
}
NOT_FOR_CODING = re.compile("audio|tts|image|vision|search|omni|computer-use|-vl-|healthcare|-law|rosalind")
SPEEDS = {"fast": "priority", "flex": "flex", "ultrafast": "ultrafast"}


def short(number: float) -> float:
    rounded = round(number, 6)
    return int(rounded) if rounded == int(rounded) else rounded


def bands(listed: Entry) -> list[tuple[int, Entry]]:
    """The prices from each length of prompt on."""
    if "tiered_pricing" in listed:
        return [(int(band["range"][0]), band) for band in listed["tiered_pricing"]]
    found = [(0, listed)]
    for key in listed:
        if above := re.fullmatch(r"input_cost_per_token(_above_(\d+)k_tokens)", key):
            prices = {name.removesuffix(above[1]): cost for name, cost in listed.items() if name.endswith(above[1])}
            found.append((int(above[2]) * 1000, prices))
    return sorted(found, key=lambda band: band[0])


def convert(listed: Entry) -> Entry | None:
    (_, base), *longer = bands(listed)
    fresh, output = base.get("input_cost_per_token"), base.get("output_cost_per_token")
    if not fresh or not output:
        return None
    written = base.get("cache_creation_input_token_cost") or fresh
    model = {
        "input": short(fresh * 1e6),
        "output": short(output * 1e6),
        "cacheRead": short(base.get("cache_read_input_token_cost", fresh) * 1e6),
        "cacheWrite": [
            short(written / fresh),
            short(base.get("cache_creation_input_token_cost_above_1hr", written) / fresh),
        ],
        "maxInput": listed.get("max_input_tokens"),
        "search": listed.get("search_context_cost_per_query", {}).get("search_context_size_medium"),
        "fast": listed.get("provider_specific_entry", {}).get("fast"),
        "longPrompt": [
            {
                "above": above,
                "input": short(band["input_cost_per_token"] / fresh),
                "output": short(band.get("output_cost_per_token", output) / output),
            }
            for above, band in longer
        ],
    }
    for speed, tier in SPEEDS.items():
        if cost := listed.get(f"input_cost_per_token_{tier}"):
            model[speed] = short(cost / fresh)
    return {field: value for field, value in model.items() if value not in (None, [])}


def from_litellm(table: dict[str, Entry]) -> dict[str, Entry]:
    models: dict[str, Entry] = {}
    for maker, names in MAKERS.items():
        # Sorted, so that a model comes before its dated snapshots.
        for key, listed in sorted(table.items(), key=lambda item: item[0].split("/")[-1]):
            name = re.sub(r"-(\d{8}|\d{4}-\d\d-\d\d|latest)$", "", key.split("/")[-1].lower())
            wanted = listed.get("litellm_provider") == maker and listed.get("mode") in ("chat", "responses")
            if wanted and re.match(names, name) and not NOT_FOR_CODING.search(name) and (model := convert(listed)):
                models.setdefault(name, model)
    return models


def main(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as package:
        table = json.loads(package.read(TABLE))
    models, own = from_litellm(table), json.loads((REPO / "scripts/models.json").read_text())
    for group in own:
        for name in group["models"]:
            like = group.get("like", name)
            known = models.get(name) or models.get(like) or convert(table[like])
            models[name] = known | group.get("set", {})
    head = {
        "asOf": datetime.date.today().isoformat(),
        "about": f"Made by scripts/make-models.py from LiteLLM {wheel.name.split('-')[1]} "
        "(MIT licence, copyright Berri AI) and scripts/models.json. Do not edit it by hand.",
    }
    rows = ",\n".join(f"    {json.dumps(name)}: {json.dumps(model)}" for name, model in sorted(models.items()))
    text = json.dumps(head, indent=2).removesuffix("\n}") + f',\n  "models": {{\n{rows}\n  }}\n}}\n'
    (REPO / "assets/models.json").write_text(text)
    print(f"{len(models)} models")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
