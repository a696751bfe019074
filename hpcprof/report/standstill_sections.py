"""A hang, and where the ranks were last seen."""

from hpcprof.reduce.wording import counted, duration, rank_list, sentence, shortened
from hpcprof.report.layout import MOST_ROWS, Report, Section, heading, paragraph, rest

_WORTH_SAYING_NS = 10**8
_MOST_REGIONS = 4
_LAST_EVENTS = 3
_MOST_COMMUNICATORS = 4


def standstill_sections(report: Report) -> Section:
    if not report["endings"][0]["normal"]:
        for section in (_hang, _endings, _communicators):
            yield from section(report)


def _hang(report: Report) -> Section:
    if found := report["hang"] or report["waiting"]:
        yield heading("The hang" if report["hang"] else "Who waited for whom (too early to call it a hang)")
        for line in found["account"]:
            yield paragraph(line)
        if report["hang"]:
            yield paragraph(f"Next: {found['advice']}")


def _endings(report: Report) -> Section:
    endings = report["endings"]
    running = any(rank["end_state"] == "running" for rank in report["ranks"])
    yield heading("Where the ranks are" if running else "How it ended")
    # However many places there are, those of the first to end and of the ranks that never came are shown.
    missing = set((report["hang"] or report["waiting"] or {}).get("missing_ranks", ()))
    shown = sorted(range(len(endings)), key=lambda at: at > 0 and missing.isdisjoint(endings[at]["ranks"]))
    for at in sorted(shown[:MOST_ROWS]):
        yield from _ending(endings[at])
    yield from rest(len(endings) - MOST_ROWS)


def _ending(ending: Report) -> Section:
    when = duration(ending["first_end_ns"])
    ended = f"{ending['how']}{', after recording stopped' if ending.get('recording_stopped') else ''} at {when}"
    how = {"running": [], "lost": [f"last seen at {when}"]}.get(ending["end_state"], [ended])
    where = [ending["doing"]] if "doing" in ending else []
    if where and ending["least_still_ns"] >= _WORTH_SAYING_NS:
        where[0] += f" for {duration(ending['least_still_ns'])}"
    yield paragraph(sentence(f"{rank_list(ending['ranks'])}: {', '.join([*how, *where])}"))
    if not where:
        return
    details = []
    if ending["site"]:
        details.append(f"from     {shortened(ending['site'], 66)}")
    if regions := [shortened(name, 30) for name in ending["regions"]]:
        details.append(f"regions  {'... > ' * (len(regions) > _MOST_REGIONS)}{' > '.join(regions[-_MOST_REGIONS:])}")
    around = dict.fromkeys(call["name"] for call in ending["open_calls"] if call["name"] != ending["inside"])
    if around:
        details.append(f"also in  {shortened(', '.join(around), 66)}")
    if events := ending["last_events"][-_LAST_EVENTS:]:
        details.append(f"last     {', '.join(shortened(event['name'], 21) for event in events)}")
    for detail in details:
        yield paragraph(detail, "dim", indent=4)


def _communicators(report: Report) -> Section:
    unfinished = [
        entry
        for entry in report["device_communicators"]
        if any(alike["completed"] < alike["enqueued"] for alike in entry["members"])
    ]
    if unfinished and (report["hang"] or report["waiting"]):
        yield heading("RCCL and NCCL collectives")
        for entry in sorted(unfinished, key=lambda entry: -len(entry["members"]))[:_MOST_COMMUNICATORS]:
            yield paragraph(f"Communicator {entry['id'][:6]}, of {counted(entry['size'], 'member')}")
            for alike in entry["members"][:_MOST_COMMUNICATORS]:
                last = f" (last: {alike['call']})" if alike["call"] else ""
                counts = f"{alike['enqueued']:,} enqueued{last}, at least {alike['completed']:,} ended"
                yield paragraph(f"{rank_list(alike['ranks'])}: {counts}", indent=4)
            yield from rest(len(entry["members"]) - _MOST_COMMUNICATORS)
        yield from rest(len(unfinished) - _MOST_COMMUNICATORS)
