"""The dashboard in Chromium. Every test also fails on a console error, or a request to anywhere else."""

import csv
import html
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import psutil
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import igl_dist
from tests.dashboard import synthetic
from tests.dashboard.proxy import tls_proxy
from tests.dashboard.served import CHROMIUM, PATIENCE_SECONDS, dashboard, eventually, plot, wait_for_plot
from tests.job.processes import DATA, SETTINGS, has_ended, rank_pids, start, tiny

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs Debian's chromium")
expect.set_options(timeout=1000 * PATIENCE_SECONDS)

MARKUP = "=1+1<img src=x onerror=alert(1)><b>%{x}&amp;"
QUESTIONS = "**/_dash-update-component*"
SPY_ON_IMAGES = """() => {
    const { toImage } = Plotly;
    Plotly.toImage = (plot, size) => (window.pictured = structuredClone(plot.layout)) && toImage(plot, size);
}"""
RANGES = "plot => [plot._fullLayout.xaxis.range, plot._fullLayout.yaxis.range]"


@pytest.fixture(scope="module")
def browser():
    flags = ["--ignore-certificate-errors"]  # Downloads would refuse the proxy's self-signed certificate.
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=flags) as chromium,
    ):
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
    # At full speed the ranks would starve the browser.
    command = ["all", "dawdle:0.1", "train", "digits", "--out", root / "live", *endless]
    with start(*command, ranks=2, module="tests.job.faulty") as job:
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
        expect(page.locator(".tile", has_text="Checksums")).to_contain_text("Agree")
        expect(page.locator(".tile", has_text="Power").locator(".value")).to_have_text("—")
        wait_for_plot(page, "memory", "plot.data.length === 2")

        go_to(page, "Model")
        wait_for_plot(page, "input-use", "plot.data[0].z.length === 8")
        os.kill(rank_pids(job, root / "live")[0], signal.SIGKILL)
    expect(page.locator(".title .badge")).to_have_text("crashed")


def test_a_node_is_chosen_by_number_or_by_a_click(page, root, url):
    igl_dist.train(DATA, root / "run", settings=SETTINGS, quiet=True)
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
    chain.get_by_label("Node").fill("first")
    expect(chain).to_contain_text("No node “first”")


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
    assert page.url.endswith("?run=group%2Fpaused&run=large&run=small")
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

    trials = synthetic.trials(14)
    sweep = synthetic.write_sweep(root / "sweep", trials[:13])
    for trial in trials:
        synthetic.write_run(sweep / "trials" / f"{trial.number:04}", waves=1 + trial.number)
    go_to(page, "Sweep")
    expect(page.locator(".pager")).to_contain_text("of 13")
    synthetic.add_trial(sweep, trials[13])
    page.get_by_role("button", name="Trial", exact=True).click()
    page.get_by_role("button", name="Next").click()
    expect(page.locator("table.trials .link")).to_have_text(["Trial 12", "Trial 13"])
    page.get_by_role("button", name="Trial 13").last.click()
    wait_for_plot(page, "training-loss", "plot.data.length === 1 && plot.data[0].x.length === 14")
    page.go_back()
    winner = max(trials, key=lambda trial: trial.score).number
    hover_until(page, "front", ".scatterlayer .trace:last-child .point", f"Trial {winner:04}")
    page.mouse.down()
    page.mouse.up()
    wait_for_plot(page, "training-loss", f"plot.data[0].name === 'sweep/trials/{winner:04}'")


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
    page.evaluate(SPY_ON_IMAGES)
    with Image.open(download(page, "training-loss", "PNG")) as image:
        assert image.size == (2000, 1120)
        assert len(image.convert("RGB").getcolors(1 << 16)) > 10
    caption = html.unescape(page.evaluate("window.pictured.title.subtitle.text"))
    assert caption.startswith(f"{MARKUP} at wave 50<br>") and "<img" not in page.evaluate(
        "JSON.stringify(pictured)"
    )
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


def test_a_dashboard_beside_a_job_shows_how_it_ended(browser, tmp_path):
    run = synthetic.write_run(tmp_path / "run")
    synthetic.beat(run)
    # This job ends in the instant in which its run does.
    script = (
        "import sys, igl_dashboard; print(igl_dashboard.start_beside(sys.argv[1])); sys.stdin.read()\n"
        "open(sys.argv[1] + '/heartbeat.json', 'w').write('{\"state\": \"finished\"}')"
    )
    command = [sys.executable, "-u", "-c", script, run]
    with (
        browser.new_page() as page,
        psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job,
    ):
        page.goto(f"{job.stdout.readline().strip()}?run=")
        (server,) = job.children()
        expect(page.locator("table.runs .name")).to_have_text("run")
        job.stdin.close()
        expect(page.get_by_text("Job ended")).to_be_visible()
        expect(page.locator("table.runs tbody")).to_contain_text(re.compile("finished.*90.00%"))
        expect(page.locator(".notices")).to_contain_text("run: finished, test 90.00%")
        eventually(lambda: has_ended(server))


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_the_token_on_another_address_behind_a_tls_proxy(browser, url, tmp_path):
    synthetic.write_run(tmp_path / "run")
    with (
        dashboard(tmp_path, "--host", own_address(), "--base-path", "/igl") as (printed, _),
        tls_proxy(tmp_path, {"igl": printed, "unannounced": url}) as proxy,
        browser.new_page(ignore_https_errors=True) as page,
    ):
        _, server, path, token, _ = urlsplit(printed)
        for address, status in ((path, 401), (f"{path}download/runs.csv", 401), (f"{path}?{token}", 302)):
            with closing(HTTPConnection(server)) as direct:
                direct.request("GET", address, headers={"Host": "localhost"})
                assert direct.getresponse().status == status

        page.goto(f"{proxy}/unannounced/")
        expect(page.get_by_text("start igl dashboard with --base-path")).to_be_visible()
        assert page.request.get(f"{proxy}/igl/?{token}").url == f"{proxy}/igl/"
        assert [cookie["secure"] for cookie in page.context.cookies()] == [True]
        page.clock.install()
        page.goto(f"{proxy}/igl?run=")
        expect(page.locator("table.runs .name")).to_have_text("run")
        expect(page.get_by_text("--base-path")).to_be_hidden()
        assert read_csv(download(page, "runs", "CSV"))[1][:2] == ["run", "finished"]
        page.context.clear_cookies()
        wait_until_offline(page)
        expect(page.locator("body")).to_have_attribute("data-refusal", re.compile("token in a cookie"))


def own_address():
    """One of this machine's own, other than loopback."""
    for name, entries in psutil.net_if_addrs().items():
        for entry in entries:
            usable = entry.family == socket.AF_INET and psutil.net_if_stats()[name].isup
            if usable and not entry.address.startswith("127."):
                return entry.address
    pytest.skip("this machine has no address but loopback")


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
