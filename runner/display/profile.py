"""A profile as a table of layers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich.console import Group
from rich.table import Table
from rich.text import Text

from runner.display.tables import Column, table
from runner.display.text import count, duration

if TYPE_CHECKING:
    from runner.results import LayerProfile, Profile

_HOT_SHARE = 0.1


def _does_work(layer: LayerProfile) -> bool:
    return layer.kernel != "view"


def profile_table(profile: Profile, is_device: bool = False) -> Table:
    total = profile.seconds
    unit, scale = ("ms", 1e3) if total >= 0.1 else ("us", 1e6)
    rate_unit, per_unit = ("MMAC/s", 1e6) if is_device else ("GMAC/s", 1e9)

    def figures(macs: int, seconds: float) -> tuple[str, str, str]:
        rate = f"{macs / seconds / per_unit:.1f}" if macs and seconds else ""
        return count(macs) if macs else "", f"{seconds * scale:,.2f}", rate

    rows = []
    for layer in filter(_does_work, profile.layers):
        macs, time, rate = figures(layer.macs, layer.seconds)
        share = layer.seconds / total if total else 0
        shape = "x".join(map(str, layer.shape))
        marked = Text(f"{share:.0%}", "bold yellow" if share >= _HOT_SHARE else "")
        live = f"{layer.live_bytes:,}"
        rows.append((layer.label, layer.ops, layer.kernel, shape, macs, time, marked, rate, live))
    macs, time, rate = figures(sum(layer.macs for layer in profile.layers), total)
    columns = [
        Column("layer", elastic=True),
        Column("op", elastic=True, keeps_start=True),
        Column("kernel", elastic=True, keeps_start=True),
        Column("shape", optional=True),
        Column("MACs", numeric=True, optional=True),
        *(Column(title, numeric=True) for title in (unit, "share", rate_unit, "live B")),
    ]
    peak = f"{max((layer.live_bytes for layer in profile.layers), default=0):,}"
    return table(columns, rows, ("total", "", "", "", macs, time, "", rate, peak))


def profile_view(profile: Profile) -> Group:
    summary = f"{duration(profile.seconds)} in kernels on one thread"
    summary += f", in an arena of {profile.arena_bytes:,} bytes"
    if views := sum(not _does_work(layer) for layer in profile.layers):
        summary += f"\nNot listed: {views:,} layer(s) that only view another's bytes"
    return Group(profile_table(profile), summary)
