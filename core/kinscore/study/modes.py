"""What a mode costs in traffic, where that is enough to need saying."""

from kinscore.rows import Layout
from kinscore.score.weights import solves
from kinscore.settings import Settings
from kinscore.smpc.blind import protocol as blind
from kinscore.smpc.shape import PairShape


def expected_traffic(layout: Layout, settings: Settings, pairs: int) -> str:
    """An upper bound, as a site may have fewer rows than the sample asks for. A masked pair moves nothing."""
    if settings.mode != "blind" or not pairs:
        return ""
    shape = PairShape(settings.rows, settings.rows, len(layout.features), len(layout.classes))
    each = blind.traffic(shape, solves(layout, settings), settings.effort)
    return (
        f"Blind mode moves up to {each.bytes / 1e6:,.0f} MB a pair, in {each.round_trips:,} round trips: "
        f"{pairs * each.bytes / 1e9:,.2f} GB for {pairs} {'pair' if pairs == 1 else 'pairs'}."
    )
