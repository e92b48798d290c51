"""`fce encoders`."""

from fce_cli import options
from fce_cli.output import print_json, print_table, print_wrapped, say

_JSON_FIELDS = (
    "name",
    "aliases",
    "repo",
    "image_size",
    "mpp",
    "pooling",
    "mean",
    "std",
    "licence",
    "gated",
)


def encoders(json: options.Json = False) -> None:
    """List the foundation models that can be used by name, with their licences."""
    from fce_core.encoders.presets import PRESETS

    if json:
        listed = [
            {field: getattr(preset, field) for field in _JSON_FIELDS} for preset in PRESETS.values()
        ]
        print_json({"encoders": listed})
        return
    rows = [["Name", "Pixels", "µm/pixel", "Pooling", "Licence", "Gated", "Repository"]]
    for preset in PRESETS.values():
        size = str(preset.image_size)
        scale = f"{preset.mpp:g}" if preset.mpp else "any"
        gated = "yes" if preset.gated else "no"
        rows.append([preset.name, size, scale, preset.pooling, preset.licence, gated, preset.repo])
    print_table(rows)
    say()
    print_wrapped(
        "Use one with `fce run DATA --recipe NAME`. For a gated one, ask for access on "
        "huggingface.co and set HF_TOKEN."
    )
