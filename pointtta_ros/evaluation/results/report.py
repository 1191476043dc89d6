"""One HTML page that needs no network: tables, curves over time, and 3D views."""

import html
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.colors import qualitative
from plotly.offline import get_plotlyjs
from plotly.subplots import make_subplots

from pointtta_ros import __version__
from pointtta_ros.evaluation.results.tables import VERDICTS, Table, as_text, is_number
from pointtta_ros.io.result_files import plain
from pointtta_ros.streams.views import BACKGROUND, Layer, View

MAX_VIEWS = 8  # browsers keep only so many WebGL canvases alive
MAX_ROWS = 500
_NOT_CURVES = ("frame", "stamp_ns", "true_boxes")
_MARKED = {"FAILED": "failed", "poor": "failed", "check": "check", "good": "good"}
_FRAME_COLUMNS = {
    "latency_ms": "Time a frame",
    "new_id_share": "New ids",
    "scan_chamfer_mm": "Surface error of the scan alone",
    "scan_held_out_mm": "Withheld side, to the scan alone",
    "scene_doubt": "Mean of unexplained, doubtful, seen through and new",
    "unexplained_points": "Unexplained points",
}
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2330; max-width: 1200px; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em; overflow-wrap: anywhere } h2 { font-size: 1.15em; margin: 1.8em 0 .4em }
h3 { font-size: 1em; margin: .4em 0 } p { color: #5a6475; margin: .4em 0 }
.scroll { overflow-x: auto } table { border-collapse: collapse }
th, td { padding: .25em .7em; border-bottom: 1px solid #e2e6ec; text-align: left } th { background: #f3f5f8 }
.number { text-align: right; font-variant-numeric: tabular-nums } .failed { color: #c01c28; font-weight: 600 }
.check { color: #9a6700; font-weight: 600 } .good { color: #1a7f37; font-weight: 600 }
.views { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(480px, 100%), 1fr)); gap: 1em }
.views > div { min-width: 0 } summary { cursor: pointer; margin-top: 1.5em; font-weight: 600 }
"""


def render_report(
    title: str, tables: Sequence[Table], views: Sequence[View], compared: Sequence[str], settings: Mapping[str, Any]
) -> str:
    parts = [f"<h1>{html.escape(title)}</h1>"]
    judged = [each for each in tables if each.title == VERDICTS]
    names = _FRAME_COLUMNS | {row["column"]: row["score"] for each in judged for row in each.rows}
    parts += [_verdicts(each, compared) for each in judged]
    for table in (each for each in tables if not each.detail and each not in judged):
        heading, body = html.escape(table.title), _table(table, compared)
        is_repeat = judged and table.title == "Summary"
        parts.append(
            f"<details><summary>{heading}</summary>{body}</details>" if is_repeat else f"<h2>{heading}</h2>{body}"
        )
    plotted = [each for each in tables if each.plot_against and len(each.rows) > 1]
    curves = [_curves(each, compared, names) for each in plotted]
    if curves:
        has_crosses = any(
            trace.mode == "markers" and np.isfinite(trace.y).any() for each in curves for trace in each.data
        )
        parts.append(
            "<h2>Over time</h2>" + "<p>Crosses are refused frames, scored by their best guess.</p>" * has_crosses
        )
        parts += [_embedded(figure, f"curves-{index}") for index, figure in enumerate(curves)]
    if views:
        parts.append('<h2>Frames</h2><p>Drag to rotate. Click a name to hide it.</p><div class="views">')
        for index, view in enumerate(views[:MAX_VIEWS]):
            parts.append(f"<div><h3>{html.escape(view.title)}</h3>{_embedded(_scene(view), f'view-{index}')}</div>")
        parts.append("</div>" + f"<p>{len(views) - MAX_VIEWS} more are left out.</p>" * (len(views) > MAX_VIEWS))
    shown = html.escape("\n".join(f"{name}: {json.dumps(value)}" for name, value in plain(settings).items()))
    parts.append(f"<details><summary>Settings</summary><pre>{shown}</pre></details><p>pointtta_ros {__version__}</p>")
    script = f"<script>{get_plotlyjs()}</script>" if curves or views else ""
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<link rel="icon" href="data:,"><title>{html.escape(title)}</title><style>{_STYLE}</style>{script}</head>'
        f"<body>{''.join(parts)}</body></html>"
    )


def _verdicts(table: Table, compared: Sequence[str]) -> str:
    """Each run's answer, then its scores."""
    answers = [
        " ".join([*(f"{name}={row[name]}:" for name in compared), row["meaning"]])
        for row in table.rows
        if not row["column"]
    ]
    scores = _table(replace(table, rows=[row for row in table.rows if row["column"]]), compared)
    return "<h2>Can I use this?</h2>" + "".join(f"<h3>{html.escape(each)}.</h3>" for each in answers) + scores


def _table(table: Table, compared: Sequence[str]) -> str:
    def cell(value: Any, tag: str = "td") -> str:
        kind = "number" if is_number(value) else _MARKED.get(str(value).partition(":")[0], "") * (tag == "td")
        return f'<{tag} class="{kind}">{html.escape(as_text(value))}</{tag}>'

    head, *body = table.grid(compared)
    rows = ["".join(cell(name, "th") for name in head), *("".join(map(cell, row)) for row in body[:MAX_ROWS])]
    note = table.note + f" Only the first {MAX_ROWS} rows are shown." * (len(body) > MAX_ROWS)
    return f'<div class="scroll"><table><tr>{"</tr><tr>".join(rows)}</tr></table></div><p>{html.escape(note)}</p>'


def _embedded(figure: go.Figure, name: str) -> str:
    return figure.to_html(full_html=False, include_plotlyjs=False, div_id=name, config={"displaylogo": False})


def _curves(table: Table, compared: Sequence[str], plain_names: Mapping[str, str]) -> go.Figure:
    names = [
        name
        for name in table.columns
        if name not in (*_NOT_CURVES, table.plot_against, *compared)
        if any(is_number(value := row.get(name, np.nan)) and np.isfinite(value) for row in table.rows)
    ]
    groups: dict[str, list[dict[str, Any]]] = {}
    for row in table.rows:
        groups.setdefault(", ".join(f"{name}={row[name]}" for name in compared), []).append(row)
    count = max(1, -(-len(names) // 2))
    titles = [f"{plain_names[name]} ({name})" if name in plain_names else name for name in names]
    figure = make_subplots(count, 2, shared_xaxes="all", subplot_titles=titles, vertical_spacing=0.25 / count)
    for group, (label, rows) in enumerate(groups.items()):
        colour = qualitative.D3[group % len(qualitative.D3)]
        times = np.array([row[table.plot_against] for row in rows])
        is_ok = np.array([row.get("state", "ok") == "ok" for row in rows])
        hover = np.array([html.escape(f"frame {row.get('frame', '')} {row.get('reason', '')}") for row in rows], object)
        for index, name in enumerate(names):
            values = np.array([row.get(name, np.nan) for row in rows], float)
            shared = {"name": html.escape(label), "legendgroup": str(group), "line_color": colour}
            line = go.Scatter(x=times, y=np.where(is_ok, values, np.nan), text=hover, mode="lines+markers", **shared)
            line.update(marker_size=4, showlegend=bool(label) and index == 0)
            refused = go.Scatter(x=times[~is_ok], y=values[~is_ok], text=hover[~is_ok], mode="markers", **shared)
            refused.update(marker_symbol="x", showlegend=False)
            figure.add_traces([line, refused], rows=index // 2 + 1, cols=index % 2 + 1)
    figure.update_xaxes(title_text=table.plot_against, row=count)
    figure.update_yaxes(rangemode="tozero")
    figure.update_annotations(font_size=13)
    margin = {"l": 40, "r": 10, "t": 30, "b": 40}
    return figure.update_layout(template="plotly_white", height=80 + 170 * count, margin=margin)


def _scene(view: View) -> go.Figure:
    """Levelled and centred, because WebGL's float32 cannot hold map coordinates."""
    R_level_cloud, reach_m = view.axes(), 1.1 * view.radius_m
    traces = [
        _trace(layer, ((layer.vertices - view.centre) @ R_level_cloud.T).astype(np.float32))
        for layer in view.layers
        if len(layer.vertices)
    ]
    axis = {"visible": False, "range": [-2 * reach_m, 2 * reach_m]}
    scene = {"xaxis": axis, "yaxis": axis, "zaxis": axis, "aspectmode": "manual", "dragmode": "turntable"}
    return go.Figure(traces).update_layout(
        scene={**scene, "aspectratio": dict.fromkeys("xyz", 3), "camera": {"eye": {"x": -1.35, "y": -0.5, "z": 0.75}}},
        legend={"font_color": "white", "orientation": "h", "y": 0, "itemsizing": "constant", "bgcolor": BACKGROUND},
        margin=dict.fromkeys("lrtb", 0),
        paper_bgcolor=BACKGROUND,
        template="none",
        height=440,
    )


def _trace(layer: Layer, vertices: np.ndarray) -> go.Scatter3d | go.Mesh3d:
    shared = {"name": html.escape(layer.name), "hoverinfo": "skip", "showlegend": True}
    colours, shade = np.unique(np.reshape(layer.colour, (-1, 3)), axis=0, return_inverse=True)
    names = [f"rgb({red},{green},{blue})" for red, green, blue in (colours * 255).astype(int)]
    if layer.cells is None:
        marker: dict[str, Any] = {"size": 1.3 * layer.size, "color": names[0]}
        if len(names) > 1:  # as numbers on a scale, which takes a tenth of the room of a colour each
            marker |= {"color": shade.ravel().astype(np.uint16), "colorscale": names}
        return go.Scatter3d(**dict(zip("xyz", vertices.T, strict=True)), mode="markers", marker=marker, **shared)
    if layer.cells.shape[1] == 2:
        strokes = np.pad(vertices[layer.cells], ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 3)
        return go.Scatter3d(**dict(zip("xyz", strokes.T, strict=True)), mode="lines", line_color=names[0], **shared)
    columns = dict(zip("xyzijk", [*vertices.T, *layer.cells.T], strict=True))
    return go.Mesh3d(**columns, color=names[0], opacity=layer.opacity, **shared)
