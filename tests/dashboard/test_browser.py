"""The dashboard in Chromium. Every test also fails on a console error, or a request to anywhere else."""

import csv
import os
import re
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.dashboard import synthetic
from tests.dashboard.served import CHROMIUM, PATIENCE_SECONDS, dashboard, eventually, plot, wait_for_plot
from tests.job.processes import DATA, igl, rank_pids, start, tiny

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Debian's chromium")
expect.set_options(timeout=1000 * PATIENCE_SECONDS)

MARKUP = "=1+1<img src=x onerror=alert(1)><b>%{x}&amp;"
QUESTIONS = "**/_dash-update-component*"
RANGES = "plot => [plot._fullLayout.xaxis.range, plot._fullLayout.yaxis.range]"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as chromium:
        yield chromium


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """One server for all, under a base path."""
    root = tmp_path_factory.mktemp("runs")
    with dashboard(root, "--base-path", "/proxy/igl") as (url, _):
        yield root, url


@pytest.fixture
def root(served):
    yield served[0]
    for entry in served[0].iterdir():
        shutil.rmtree(entry)


@pytest.fixture
def url(served):
    return served[1]


@pytest.fixture
def page(browser, url):
    with browser.new_context(viewport={"width": 1366, "height": 768}) as context:
        context.set_default_timeout(1000 * PATIENCE_SECONDS)
        page, complaints, requests = context.new_page(), [], []
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        context.on("request", lambda request: requests.append(request.url))
        yield page
    assert complaints == []
    assert requests
    assert [request for request in requests if not request.startswith((url, "blob:", "data:"))] == []


def go_to(page, view):
    page.locator("nav").get_by_role("button", name=view).click()
    expect(page.locator("h1")).to_have_text(view)


def point_at(page, key, x, y):
    """Moves the mouse to a place inside the axes. The box is read in one step, since a redraw replaces it."""
    wait_for_plot(page, key, "plot.querySelector('.nsewdrag')")
    box = plot(page, key).evaluate("plot => plot.querySelector('.nsewdrag').getBoundingClientRect().toJSON()")
    page.mouse.move(box["x"] + x, box["y"] + y, steps=4)


def hover_until(page, key, selector, label):
    """Plotly shows a label only when the mouse moves, and a redraw takes it away."""

    def is_labelled():
        plot(page, key).locator(selector).first.hover(force=True)
        return label in plot(page, key).locator(".hoverlayer").text_content()

    eventually(is_labelled)


def begin_zoom(page, key):
    point_at(page, key, 60, 30)
    page.mouse.down()
    point_at(page, key, 160, 100)


def end_zoom(page, key):
    """The ranges that the chart then has."""
    point_at(page, key, 240, 130)
    page.mouse.up()
    wait_for_plot(page, key, "plot._fullLayout.xaxis.autorange === false")
    return plot(page, key).evaluate(RANGES)


def wait_until_offline(page):
    """Needs `page.clock`, with which it skips the page's wait for an answer."""
    eventually(lambda: page.clock.fast_forward(60_000) or page.get_by_text("No connection").is_visible())


def download(page, key, kind):
    with page.expect_download() as started:
        page.locator(f"[data-card='{key}']").get_by_role("button", name=kind).click()
    return started.value.path()


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


def test_watching_a_real_two_rank_run(page, root, url):
    page.goto(url)
    expect(page.get_by_text("No runs here yet")).to_be_visible()
    endless = tiny({"stop.sweeps": 1_000_000, "model.trees": 12})
    # Ranks spin while they wait, and would starve the browser.
    polite = {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1", "OMP_NUM_THREADS": "1"}
    with start("train", "digits", "--out", root / "live", *endless, ranks=2, environment=polite) as job:
        row = page.locator("table.runs tbody tr")
        expect(row.locator(".badge")).to_have_text("running")
        expect(row).to_contain_text("2 ranks")
        expect(row.locator("td").nth(4)).to_contain_text(re.compile(r"\d"))  # time left

        go_to(page, "Training")
        wait_for_plot(page, "training-loss", "plot.data[0].x.length > 3")
        wait_for_plot(page, "errors", "plot.data[0].z.length === 10")
        loss = plot(page, "training-loss")
        begin_zoom(page, "training-loss")
        zoomed = end_zoom(page, "training-loss")
        reached = loss.evaluate("plot => plot.data[0].x.at(-1)")
        wait_for_plot(page, "training-loss", f"plot.data[0].x.at(-1) > {reached} + 1")
        assert loss.evaluate(RANGES) == zoomed

        go_to(page, "Search")
        for key in ("evaluation-rate", "sample-rate", "acceptance", "gain", "chain-size", "cache-reuse"):
            wait_for_plot(page, key, "plot.data[0].y.some((value) => value > 0)")
        wait_for_plot(page, "stages", "plot.data.some((stage) => stage.name === 'communication')")

        go_to(page, "Ranks")
        expect(page.locator("[data-card='ranks'] tbody tr")).to_have_count(2)
        expect(page.locator(".tile", has_text="Digests")).to_contain_text("Agree")
        expect(page.locator(".tile", has_text="Power").locator(".value")).to_have_text("—")
        wait_for_plot(page, "memory", "plot.data.length === 2")

        go_to(page, "Model")
        wait_for_plot(page, "input-use", "plot.data[0].z.length === 8")
        os.kill(rank_pids(job, root / "live")[0], signal.SIGKILL)
    expect(page.locator(".title .badge")).to_have_text("crashed")


def test_a_node_is_chosen_by_number_or_by_a_click(page, root, url):
    trained = igl("train", DATA, "--out", root / "run", *tiny())
    assert trained.returncode == 0, trained.stderr
    page.goto(f"{url}?view=model")
    wait_for_plot(page, "chain", "plot.data.at(-2).name === 'Recomputed'")
    reader, first = plot(page, "chain").evaluate(
        "plot => plot.data.slice(-2).map((dots) => dots.customdata[0])"
    )
    chain = page.locator("[data-card='chain']")
    hover_until(page, "chain", ".scatterlayer .trace:nth-last-child(2) .point", f"node {reader}")
    page.mouse.down()
    page.mouse.up()
    expect(chain.get_by_label("Node")).to_have_value(str(reader))
    wait_for_plot(page, "chain", f"plot.data.at(-1).customdata[0] === {reader}")
    chain.get_by_label("Node").fill(str(first))
    expect(chain).to_contain_text(f"A change to node {first} recomputes 2 of")


def test_a_zoom_survives_an_answer_in_mid_drag_and_a_lost_one(page, root, url):
    run = synthetic.write_run(root / "run")
    page.clock.install()
    page.goto(f"{url}?view=training&x=step")
    wait_for_plot(page, "training-loss", "plot.data[0].x.at(-1) === 50")
    begin_zoom(page, "training-loss")
    synthetic.append(run, synthetic.progress(51))
    wait_for_plot(page, "training-loss", "plot.data[0].x.at(-1) === 51")
    zoomed = end_zoom(page, "training-loss")
    assert 0 < zoomed[0][0] < zoomed[0][1] < 40

    page.route(QUESTIONS, lambda route: None)  # never answered
    wait_until_offline(page)
    synthetic.append(run, synthetic.progress(52))
    page.unroute_all()
    page.clock.fast_forward(60_000)
    wait_for_plot(page, "training-loss", "plot.data[0].x.at(-1) === 52")
    assert plot(page, "training-loss").evaluate(RANGES) == zoomed


def test_the_table_sorts_filters_and_compares(page, root, url):
    synthetic.write_run(root / "small", waves=20, trees=16)
    synthetic.write_run(root / "large", waves=80, trees=256)
    synthetic.write_run(root / "group" / "paused", waves=40, state="stopped", trees=16)
    page.goto(url)
    names = page.locator("table.runs .name")
    expect(names).to_have_text(["group/paused", "large", "small"])
    page.get_by_role("button", name="Trained").click()
    expect(names).to_have_text(["large", "group/paused", "small"])
    expect(page.locator(".options tbody td")).to_have_text(["model.trees", "16", "256", "16"])

    page.locator("table.runs").get_by_role("checkbox", name="large").click()
    expect(page.get_by_text("The configs are the same.")).to_be_visible()
    page.get_by_placeholder("Filter runs").press_sequentially("model.trees=16", delay=60)
    expect(names).to_have_text(["group/paused", "small"])
    page.get_by_role("button", name="Stopped 1").click()
    expect(names).to_have_text(["group/paused"])
    page.get_by_placeholder("Filter runs").fill("nothing")
    page.get_by_role("button", name="Show all runs").click()
    expect(names).to_have_count(3)
    expect(page.get_by_placeholder("Filter runs")).to_have_value("")


def test_the_url_keeps_the_view(page, root, url):
    synthetic.write_run(root / "one")
    (root / "study").mkdir()
    (root / "study" / "scaling.csv").write_text(synthetic.STUDY)
    page.goto(url)
    go_to(page, "Training")
    for name in ("Evaluations", "Log y", "Switch light and dark"):
        page.get_by_role("button", name=name).click()
    page.get_by_label("Smoothing").fill("60")
    chosen = """plot.data.length === 2 && plot.data[1].x.at(-1) === 2e8 && plot.layout.yaxis.type === "log"
        && plot.layout.paper_bgcolor !== "#ffffff" """
    wait_for_plot(page, "training-loss", chosen)

    page.evaluate("localStorage.clear()")
    page.reload()
    wait_for_plot(page, "training-loss", chosen)
    expect(page.get_by_label("Smoothing")).to_have_value("60")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")

    go_to(page, "Scaling")
    wait_for_plot(page, "speedup", "plot.data.length === 3")
    drawn = plot(page, "speedup").evaluate(
        "plot => plot.data.slice(1).map((trace) => [trace.x, trace.line.dash])"
    )
    assert drawn == [[[1, 2, 4], "solid"], [[8, 64], "5px,4px"]]
    page.go_back()
    wait_for_plot(page, "training-loss", chosen)


def test_names_and_labels_stay_text(page, root, url):
    synthetic.write_run(root / MARKUP, labels=[MARKUP[:9], "@<b>dog</b>"], data=MARKUP)
    page.goto(url)
    expect(page.locator("table.runs .name")).to_have_text([MARKUP])
    assert read_csv(download(page, "runs", "CSV"))[1][0] == f"'{MARKUP}"

    page.locator("table.runs .name").click()
    expect(plot(page, "errors").locator(".ytick text")).to_have_text([MARKUP[:9], "@<b>dog</b>"])
    hover_until(page, "training-loss", ".nsewdrag", MARKUP)
    assert read_csv(download(page, "errors", "CSV"))[0] == ["true", f"'{MARKUP[:9]}", "'@<b>dog</b>"]
    with Image.open(download(page, "training-loss", "PNG")) as image:
        assert image.size == (2000, 1120)
        assert len(image.convert("RGB").getcolors(1 << 16)) > 10
    expect(page.locator("main img, aside img")).to_have_count(0)


def test_damage_does_not_break_the_page(page, root, url):
    torn, doomed, damaged = (synthetic.write_run(root / name) for name in ("torn", "doomed", "damaged"))
    page.goto(f"{url}?{urlencode({'view': 'training', 'run': ['torn', 'doomed', 'damaged']}, doseq=True)}")
    wait_for_plot(page, "training-loss", "plot.data.length === 3")

    synthetic.append(torn, {"kind": "from a later version", "wave": 51}, synthetic.progress(52))
    with (torn / "metrics.jsonl").open("a") as file:
        file.write('{"kind": "progress", "wave": 53, "train_sec')
    shutil.rmtree(doomed)
    for file in damaged.iterdir():
        file.write_bytes(b"\xff\x00{\n" * 3)
    wait_for_plot(page, "training-loss", "plot.data.length === 1 && plot.data[0].x.length === 51")
    expect(page.locator(".notices")).to_contain_text("doomed is no longer in this folder")
    expect(page.locator(".notices")).to_contain_text("damaged: skipped 3 damaged lines")

    with (torn / "metrics.jsonl").open("a") as file:
        file.write('onds": 20, "loss": 0.125}\n')
    wait_for_plot(page, "training-loss", "Math.abs(plot.data[0].y.at(-1) - 0.125) < 1e-6")
    go_to(page, "Runs")
    expect(page.locator("table.runs .badge")).to_have_text(["finished", "damaged"])


def test_the_page_says_when_the_server_is_gone_and_recovers(browser, tmp_path):
    with browser.new_page() as page, reserved_port() as port:
        page.set_default_timeout(1000 * PATIENCE_SECONDS)
        page.clock.install()
        with dashboard(tmp_path, port=port) as (url, _):
            page.goto(url)
            expect(page.get_by_text("No runs here yet")).to_be_visible()
        wait_until_offline(page)
        synthetic.write_run(tmp_path / "later")
        with dashboard(tmp_path, port=port):
            page.clock.fast_forward(60_000)
            expect(page.locator("table.runs .name")).to_have_text("later")
            expect(page.get_by_text("No connection")).to_be_hidden()


@pytest.mark.skipif(not all(map(shutil.which, ("Xvfb", "xdotool"))), reason="needs Debian's xvfb and xdotool")
def test_the_desktop_window_opens_and_closes(tmp_path):
    with virtual_screen() as display, dashboard(tmp_path, "--desktop", **display) as (_, server):

        def has_window():
            search = ["xdotool", "search", "--onlyvisible", "--name", "^IGL dashboard$"]
            return subprocess.run(search, env=os.environ | display, capture_output=True).returncode == 0

        eventually(has_window)
        server.terminate()
        assert server.wait(PATIENCE_SECONDS) == 0
        eventually(lambda: not has_window())


@contextmanager
def reserved_port():
    """A server may listen on it, and the system gives it to nobody else."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


@contextmanager
def virtual_screen():
    with subprocess.Popen(["Xvfb", "-displayfd", "1"], stdout=subprocess.PIPE, text=True) as screen:
        try:
            yield {"DISPLAY": f":{screen.stdout.readline().strip()}"}
        finally:
            screen.terminate()
