"""report.html: one file with the text and the tables as markup, and the charts' data and scripts inside it."""

import base64
import hashlib
import html
import importlib.util
import json
from pathlib import Path

from hpcprof.reduce.wording import printable
from hpcprof.report.layout import Report
from hpcprof.report.page.body import body
from hpcprof.report.page.chart_data import chart_data
from hpcprof.report.sections import command_line

_HERE = Path(__file__).parent
_SCRIPTS = ("format.js", "tables.js", "plot.js", "charts.js", "lanes.js", "timeline.js", "start.js")


def as_html(report: Report) -> str:
    scripts = [_plotly(), "\n".join(['"use strict";', *((_HERE / name).read_text("utf-8") for name in _SCRIPTS)])]
    digests = (base64.b64encode(hashlib.sha256(script.encode()).digest()).decode() for script in scripts)
    # Were a name ever taken for markup, it could neither run nor fetch anything.
    allowed = " ".join(f"'sha256-{digest}'" for digest in digests)
    policy = f"default-src 'none'; style-src 'unsafe-inline'; img-src data: blob:; script-src {allowed}"
    data = json.dumps(chart_data(report), separators=(",", ":")).replace("<", "\\u003c")
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>hpcprof: {html.escape(printable(command_line(report)))}</title>
<style>
{(_HERE / "style.css").read_text("utf-8")}</style>
</head>
<body>
{body(report)}
<script type="application/json" id="chart-data">{data}</script>
<script>{scripts[0]}</script>
<script>{scripts[1]}</script>
</body>
</html>
"""


def _plotly() -> str:
    """Empty where it is not installed, and the page says so. Importing the package would take longer than a merge."""
    spec = importlib.util.find_spec("plotly")
    script = Path(spec.origin).parent / "package_data/plotly.min.js" if spec and spec.origin else None
    return script.read_text("utf-8") if script and script.is_file() else ""
