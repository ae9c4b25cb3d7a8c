"""The Dash app: one callback turns the URL and the folder into the page, and one route gives CSV."""

import math
import threading
from pathlib import Path
from typing import Any

import flask
from dash import ALL, ClientsideFunction, Dash, Input, Output, State, ctx, dcc, html, no_update

from .downloads import csv_chunks
from .query import parse_query
from .reading.folder import Folder
from .reading.values import mapping
from .slots import changes, slot_name
from .views.page import Page
from .views.shell import shell

POLL_MILLISECONDS = 500
# A refresh spends this long on unread records at most, then shows what it has.
READING_SECONDS = 0.75
INDEX = """<!DOCTYPE html>
<html lang="en">
<head>{%metas%}<title>{%title%}</title><link rel="icon" href="assets/icon.svg">{%css%}</head>
<body>{%app_entry%}<footer>{%config%}{%scripts%}{%renderer%}</footer></body>
</html>"""


def create_app(root: Path, base_path: str = "/") -> Dash:
    folder, lock = Folder(root), threading.Lock()
    app = Dash(
        __name__,
        assets_folder=str(Path(__file__).parent / "assets"),
        routes_pathname_prefix="/",  # the guard takes the base path off
        requests_pathname_prefix=base_path,
        index_string=INDEX.replace("assets/", f"{base_path}assets/"),
        title="IGL dashboard",
        update_title=None,
        suppress_callback_exceptions=True,
        add_log_handler=False,
        shared_storage=None,
        enable_mcp=False,
    )
    app.layout = html.Div(
        [
            dcc.Store(id="browser"),
            dcc.Store(id="shown"),
            dcc.Interval(id="poll", interval=POLL_MILLISECONDS),
            html.Div(id={"slot": "page"}),
        ]
    )
    app.clientside_callback(
        ClientsideFunction("igl", "start"), Output("browser", "data"), Input("poll", "id")
    )
    app.clientside_callback(ClientsideFunction("igl", "zoomed"), Input({"chart": ALL}, "relayoutData"))
    app.clientside_callback(ClientsideFunction("igl", "clicked"), Input({"chart": ALL}, "clickData"))

    @app.callback(
        Output({"slot": ALL}, "children"),
        Output({"chart": ALL}, "figure"),
        Output("shown", "data"),
        Input("browser", "data"),
        Input("poll", "n_intervals"),
        State("shown", "data"),
        # Dash drops an answer once the next poll has begun, so a slow refresh would never show.
        running=[(Output("poll", "disabled"), True, False)],
    )
    def refresh(browser: Any, _polls: Any, shown: Any) -> tuple[list[Any], list[Any], Any]:
        with lock:
            folder.refresh()
            page = Page(folder, parse_query(mapping(browser)), READING_SECONDS)
            updates, hashes = changes(shell(page), mapping(shown))
        slots, charts = (
            [updates.get(slot_name(output["id"]) or "", no_update) for output in outputs]
            for outputs in ctx.outputs_list[:2]
        )
        return slots, charts, hashes if updates else no_update

    @app.server.get("/download/<key>.csv")
    def download(key: str) -> flask.Response:
        with lock:
            folder.refresh()
            page = Page(
                folder, parse_query({"search": flask.request.query_string.decode("latin-1")}), math.inf
            )
            shell(page)
            if key not in page.tables:
                flask.abort(404)
            rows = page.tables[key]()
        disposition = {"Content-Disposition": f'attachment; filename="{key}.csv"'}
        return flask.Response(csv_chunks(rows), mimetype="text/csv", headers=disposition)

    policy = (
        f"default-src 'self'; script-src 'self' {' '.join(app.csp_hashes())}; "
        "style-src 'self' 'unsafe-inline'; "
        "img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
    )

    @app.server.after_request
    def confine_page(response: flask.Response) -> flask.Response:
        response.headers["Content-Security-Policy"] = policy
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Referrer-Policy"] = "no-referrer"
        return response

    return app
