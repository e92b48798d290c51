"""Foundation models by name. Importing this needs no torch, timm or numpy."""

from fce_core.encoders.presets import bioptimus, kaiko, lunit, mahmood_lab, meta, owkin, paige
from fce_core.encoders.presets.preset import Preset

__all__ = ["PRESETS", "Preset", "find_preset", "preset_names"]

PRESETS: dict[str, Preset] = {
    preset.name: preset
    for preset in (
        *mahmood_lab.PRESETS,
        *paige.PRESETS,
        *bioptimus.PRESETS,
        *owkin.PRESETS,
        *kaiko.PRESETS,
        *lunit.PRESETS,
        *meta.PRESETS,
    )
}


def find_preset(name: str) -> Preset | None:
    """By its name or an alias, in any case."""
    for preset in PRESETS.values():
        if name.lower() in (preset.name, *preset.aliases):
            return preset
    return None


def preset_names() -> list[str]:
    """Every name that `find_preset` knows, to suggest from."""
    return [name for preset in PRESETS.values() for name in (preset.name, *preset.aliases)]
