"""The report as HTML. All that comes from a run is text."""

from html import escape

import matplotlib.figure

from radnerf_ns.commands.report.pictures import Figure
from radnerf_ns.commands.report.summary import Row, Summary, class_rows, score_rows, setting_rows
from radnerf_ns.common.metrics.lpips import WHICH_LPIPS
from radnerf_ns.common.metrics.pictures import png_uri

TITLE = "<title>radnerf report</title>"
_HEAD = f"""<!doctype html><meta charset="utf-8">{TITLE}
<meta name="viewport" content="width=device-width, initial-scale=1">
<style>body {{ font: 15px system-ui; margin: 1em auto; padding: 0 1em; max-width: 70em; overflow-wrap: anywhere }}
table {{ border-collapse: collapse; display: block; overflow-x: auto }} td {{ min-width: 4em }}
th, td {{ padding: 4px 8px; border-bottom: 1px solid #ddd; text-align: left }} th {{ min-width: 7em }}
.best {{ font-weight: bold; background: #dfd }} img {{ max-width: 100% }}
img[alt*=crop] {{ image-rendering: pixelated }}
.figures {{ display: grid; gap: 1em; grid-template-columns: repeat(auto-fill, minmax(min(15em, 45%), 1fr)) }}
figure {{ margin: 0 }} figure img {{ width: 100% }} small {{ display: inline-block; margin-right: .7em }}
i {{ display: inline-block; width: .8em; height: .8em; margin-right: .3em; outline: 1px solid #888 }}</style>"""


def page_of(summaries: list[Summary]) -> str:
    scores = "<p>Arrows say which way is better. Of several runs on one capture, the best is marked.</p>"
    if any("lpips" in summary.scores for summary in summaries):
        scores += f"<p>{escape(WHICH_LPIPS)}</p>"
    sections = {
        "Test views": _table(summaries, score_rows(summaries)) + scores,
        "Settings that differ": _table(summaries, setting_rows(summaries)),
        "IoU by class": _table(summaries, class_rows(summaries)),
        "In the course of training": _curves(summaries),
        "The worst test view of each run": "".join(map(_worst, summaries)),
    }
    return _HEAD + "".join(f"<h2>{title}</h2>{content}" for title, content in sections.items() if content)


def _table(summaries: list[Summary], rows: list[Row]) -> str:
    lines = ["<th></th>" + "".join(f"<th>{escape(summary.name)}</th>" for summary in summaries)]
    for row in rows:
        cells = (f"<td{' class=best' * (run in row.best)}>{escape(cell)}</td>" for run, cell in enumerate(row.cells))
        lines.append(f"<th>{escape(row.heading)}</th>{''.join(cells)}")
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>" if rows else ""


def _curves(summaries: list[Summary]) -> str:
    """Runs of a few seconds have none, and nor do those of release 0.3.0."""
    if not (drawn := [summary for summary in summaries if len(summary.curve)]):
        return ""
    figure = matplotlib.figure.Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.add_subplot(xlabel="seconds of training", ylabel="PSNR of a sample of the test views, dB")
    lines = [axes.plot(*summary.curve.T, marker=".")[0] for summary in drawn]
    for text in axes.legend(lines, [summary.name for summary in drawn]).get_texts():
        text.set_parse_math(False)
    return f'<img alt="PSNR against time" src="{png_uri(figure.savefig)}">'


def _worst(summary: Summary) -> str:
    figures = f'<div class="figures">{"".join(map(_figure, summary.figures))}</div>'
    return f"<h3>{escape(summary.name)}: {escape(summary.worst)}</h3>{figures}" if summary.figures else ""


def _figure(figure: Figure) -> str:
    keys = (f'<small><i style="background: rgb{rgb}"></i>{escape(name)}</small>' for name, rgb in figure.legend.items())
    name = escape(figure.name)
    return f'<figure><img alt="{name}" src="{figure.uri}"><figcaption>{name}<br>{"".join(keys)}</figcaption></figure>'
