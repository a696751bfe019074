"""The POP efficiencies."""

from typing import Any


def efficiencies(ranks: int, total_ns: int, most_ns: int, most_rank: int, elapsed_ns: int | None) -> dict[str, Any]:
    """From the ranks' useful time, of which there must be some. Without `elapsed_ns` there is only a load balance."""
    elapsed_ns = None if elapsed_ns is None else max(elapsed_ns, most_ns)
    return {
        "ranks": ranks,
        "elapsed_ns": elapsed_ns,
        "mean_useful_ns": total_ns // ranks,
        "max_useful_ns": most_ns,
        "max_rank": most_rank,
        "load_balance": round(total_ns / (ranks * most_ns), 4),
        "communication": round(most_ns / elapsed_ns, 4) if elapsed_ns else None,
        "parallel": round(total_ns / (ranks * elapsed_ns), 4) if elapsed_ns else None,
    }
