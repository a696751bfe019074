"""One small MPI job, by which an install of hpcprof is judged."""

import json

ARGUMENTS = (1, 5)  # of late_rank.c: rank 1 is late, in each of 5 steps
CALLS = 2 + 5 * 4


def check_report(folder, printed):
    """`folder` has been merged, and the merge has `printed` this."""
    report = json.loads((folder / "report.json").read_text())
    endings = [(rank["rank"], rank["end_state"], rank["events"], rank["dropped"]) for rank in report["ranks"]]
    assert endings == [(0, "exited", CALLS, 0), (1, "exited", CALLS, 0)]
    assert report["stragglers"][0]["rank"] == 1
    assert "MPI_Allreduce" in printed
    assert "plotly.js v" in (folder / "report.html").read_text()
