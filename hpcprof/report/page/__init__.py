"""report.html: one file with the text and the tables as markup, and the charts' data and scripts inside it."""

import hashlib
import importlib.util
import json
from pathlib import Path

from hpcprof.report.layout import Report
from hpcprof.report.page.body import body
from hpcprof.report.page.chart_data import chart_data
from hpcprof.report.page.markup import text
from hpcprof.report.sections import command_line

_HERE = Path(__file__).parent
_SCRIPTS = ("format.js", "tables.js", "plot.js", "charts.js", "lanes.js", "timeline.js", "start.js")


def as_html(report: Report) -> bytes:
    content = body(report)
    data = json.dumps(chart_data(report), separators=(",", ":")).replace("<", "\\u003c")
    # Were a name ever taken for markup, it could neither run nor fetch anything: it cannot hold its own digest.
    nonce = hashlib.sha256((content + data).encode()).hexdigest()
    policy = f"default-src 'none'; style-src 'unsafe-inline'; img-src data: blob:; script-src 'nonce-{nonce}'"
    own = b"\n".join([b'"use strict";', *((_HERE / name).read_bytes() for name in _SCRIPTS)])
    scripts = (b'<script nonce="%s">%s</script>\n' % (nonce.encode(), script) for script in (_plotly(), own))
    page = f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>hpcprof: {text(command_line(report))}</title>
<style>
{(_HERE / "style.css").read_text("utf-8")}</style>
</head>
<body>
{content}
<script type="application/json" id="chart-data">{data}</script>
"""
    return b"".join([page.encode(), *scripts, b"</body>\n</html>\n"])


def _plotly() -> bytes:
    """Empty where it is not installed, and the page says so. Importing the package would take longer than a merge."""
    spec = importlib.util.find_spec("plotly")
    script = Path(spec.origin).parent / "package_data/plotly.min.js" if spec and spec.origin else None
    return script.read_bytes() if script and script.is_file() else b""
