"""Findings about steps and links that were slower than their like."""

from collections.abc import Iterator

from hpcprof.reduce.findings.finding import LEAST_COST_NS, LEAST_SHARE, finding
from hpcprof.reduce.results import Report
from hpcprof.reduce.wording import counted, duration, shortened, size

_LEAST_STEP_SHARE = 0.1  # a busy node makes some steps slow
_UNNAMED_WAITING = ("slow_host", "slow_ranks", "scattered_waiting")


def find(report: Report) -> list[Report]:
    return [*_slow_steps(report), *_slow_link(report)]


def without_echoes(found: list[Report], report: Report) -> list[Report]:
    """The rank at the end of a slow link is late for the others, through no fault of its own."""
    link = next((entry for entry in found if entry["kind"] == "slow_link"), None)
    if not link:
        return found
    worst = report["communication"]["slow_links"][0]
    ends = {worst["source"], worst["target"]}
    if None in ends:
        ends = {
            rank["rank"] for rank in report["ranks"] if rank["host"] in (worst["source_host"], worst["target_host"])
        }

    def is_echo(entry: Report) -> bool:
        at_link = entry["rank"] in ends if entry["kind"] == "straggler" else entry["kind"] in _UNNAMED_WAITING
        return at_link and entry["cost_ns"] <= 2 * link["cost_ns"]

    return [entry for entry in found if not is_echo(entry)]


def link_name(link: Report) -> str:
    if link["source"] is not None:
        return f"from rank {link['source']} to rank {link['target']}"
    source, target = link["source_host"], link["target_host"]
    return f"within {source}" if source == target else f"from {source} to {target}"


def link_evidence(link: Report) -> str:
    return (
        f"the fastest of {counted(link['messages'], 'message')} of up to {size(link['up_to_bytes'])} took "
        f"{duration(link['fastest_ns'])}, against {duration(link['typical_ns'])} on like links"
    )


def _slow_steps(report: Report) -> Iterator[Report]:
    """Only those in which every rank worked longer: the others are a late rank's or an idle device's loss."""
    steps = report["steps"]
    if not steps or not (slow := steps["slow_by_cause"].get("all_ranks")):
        return
    if slow["excess_ns"] < max(LEAST_COST_NS, _LEAST_STEP_SHARE * report["recorded_ns"]):
        return
    worst = next((entry for entry in steps["slow"] if entry["cause"] == "all_ranks"), steps["slow"][0])
    count, several = slow["steps"], steps["ranks"] > 1
    title = f"Step {worst['step']} was slow" if count == 1 else f"{count:,} of {steps['count']:,} steps were slow"
    evidence = [
        f"step {worst['step']} of '{shortened(steps['name'])}' took {duration(worst['length_ns'])}, against a median "
        f"of {duration(steps['median_ns'])}",
        *(["every rank worked longer, so none was waited for"] if several else []),
        *([f"one step in every {steps['slow_every']} is slow"] if (steps["slow_every"] or 0) > 1 else []),
    ]
    advice = (
        "Look for what the program does only in such a step, such as output, a checkpoint or rebalancing. Do it less "
        "often, or beside the computation."
    )
    title += " on every rank" if several else ""
    yield finding("slow_steps", title, slow["excess_ns"], evidence, advice, at_ns=worst["start_ns"])


def _slow_link(report: Report) -> Iterator[Report]:
    """Links work side by side, so the cost is the worst one's."""
    links = report["communication"]["slow_links"] if report["communication"] else []
    if not links or (worst := links[0])["excess_ns"] < max(LEAST_COST_NS, LEAST_SHARE * report["recorded_ns"]):
        return
    evidence = [link_evidence(worst)]
    if len(links) > 1:
        evidence.append(f"the next slowest is the link {link_name(links[1])}")
    source, target = worst["source_host"], worst["target_host"]
    advice = (
        f"Check on which cores and memory of {source} these ranks run, and whether they send from device memory."
        if source == target
        else f"Measure the bandwidth from {source} to {target} alone, and check their adapters' speed and errors."
    )
    title = f"Messages {link_name(worst)} were slow"
    yield finding("slow_link", title, worst["excess_ns"], evidence, advice, at_ns=worst["at_ns"])
