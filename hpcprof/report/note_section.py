"""The faults that have no measured cost."""

from hpcprof.report.layout import Report, Section, heading, paragraph


def note_section(report: Report) -> Section:
    if report["notes"]:
        yield heading("Notes, with no measured cost")
    for note in report["notes"]:
        yield paragraph(note["title"], "bold")
        yield paragraph(note["evidence"], indent=5)
        yield paragraph(f"Next: {note['advice']}", indent=5)
