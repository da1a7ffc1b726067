"""The real book, opened from disk in headless Chromium."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urldefrag, urlsplit
from urllib.request import url2pathname

import pytest
from playwright.sync_api import expect, sync_playwright

from reproduce import cluster, paths
from reproduce.book.render import QUICK_NOTICE
from reproduce.book.settings import Settings
from tests.book import tiny

PAGES = [page.stem for page in Settings().list_pages()]
WITH_MATHS = {"dpc_nlp", "global_center", "lof_kfsc", "auto_cluster", "scale", "scores"}
FIND_LOW_CONTRAST = Path(__file__).with_name("contrast.js").read_text("utf-8")
READ_PROSE = """() => [...document.querySelectorAll("article p")]
    .flatMap(paragraph => [...paragraph.childNodes].filter(node => node.nodeName != "CODE"))
    .map(node => node.textContent).join("")"""
FIND_CLIPPED_CONTENT = """() => [...document.querySelectorAll(".scroll, .math, .math > *, table")]
    .filter(box => box.clientWidth && box.scrollWidth > box.clientWidth + 2)
    .filter(box => getComputedStyle(box).overflowX != "visible")
    .filter(box => !getComputedStyle(box, "::before").content.includes("Scroll"))
    .map(box => box.textContent)"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        stop = pytest.fail if os.environ.get("REQUIRE_TOOLS") else pytest.skip
        stop("the browser tests need Chromium, and there is none on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, real_book):
    """Open pages at a phone's width, and fail on any error or any network request."""
    context, problems = browser.new_context(viewport={"width": 390, "height": 800}), []
    context.grant_permissions(["clipboard-read", "clipboard-write"])
    page = context.new_page()
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    # Chromium reports a download as an aborted request.
    page.on("requestfailed", lambda r: "ERR_ABORTED" in r.failure or problems.append(r.url))
    context.route("http*://**", lambda route: route.abort())

    def open_page(name, directory=real_book / "html"):
        page.goto(f"{directory.as_uri()}/{name}")
        page.evaluate("window.MathJax?.startup.promise")
        return page

    yield open_page
    context.close()
    assert not problems


def read_url(address):
    return Path(url2pathname(urlsplit(address).path)).read_bytes()


@pytest.mark.parametrize("name", PAGES)
def test_page_complete_at_phone_width(visit, name):
    page = visit(f"{name}.html")
    expect(page.get_by_text(QUICK_NOTICE)).to_be_visible()
    if name in WITH_MATHS:
        assert page.locator("mjx-container").count() == page.locator(".math").count() > 0
        assert not page.locator("mjx-merror").count()
    assert "$" not in page.evaluate(READ_PROSE)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth && image.alt)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.evaluate("document.querySelectorAll('article details').forEach(fold => fold.open = true)")
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    assert not page.evaluate(FIND_CLIPPED_CONTENT)
    for link in set(page.evaluate("[...document.links].map(link => link.href)")):
        address, anchor = urldefrag(link)
        if address.startswith("file:"):
            content = read_url(address)
            assert not anchor or f'id="{anchor}"'.encode() in content, link


def assert_readable(page):
    for scheme in "light", "dark":
        page.emulate_media(color_scheme=scheme)
        # The theme's change listener runs before the next frame.
        page.evaluate("new Promise(requestAnimationFrame)")
        assert not page.evaluate(FIND_LOW_CONTRAST), scheme


@pytest.mark.parametrize(
    "name",
    [
        *(f"{page}.html" for page in PAGES),
        "search.html?q=purity",
        "api.html?highlight=cluster#reproduce.cluster.DPC",
        "py-modindex.html",
        "code/reproduce.metrics.html#L-1",
    ],
)
def test_text_contrast_system_themes(visit, name):
    page = visit(name)
    page.set_viewport_size({"width": 1400, "height": 800})
    if name.startswith("search"):
        expect(page.get_by_text("Search finished")).to_be_visible()
    assert_readable(page)


@pytest.mark.parametrize(("system", "selected"), [("light", "dark"), ("dark", "light")])
def test_text_contrast_selected_theme(visit, system, selected):
    page = visit("global_center.html")
    page.emulate_media(color_scheme=system)
    page.reload()
    page.locator(".theme-switch-button:visible").click()
    expect(page.locator("html")).to_have_attribute("data-theme", selected)
    assert not page.evaluate(FIND_LOW_CONTRAST)


def test_contrast_check_detects_low_contrast(visit):
    page = visit("index.html")
    page.add_style_tag(content=".statement { opacity: 0.3; }")
    assert any("p.statement" in violation for violation in page.evaluate(FIND_LOW_CONTRAST))


def test_compare_page_ignores_matplotlibrc(visit, tmp_path):
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\ntext.latex.preamble: \\broken")
    command = [tiny.COMMAND, "compare", paths.DATA / "flame.csv", "-k", "2", "--out", "page.html"]
    environment = {**os.environ, "MATPLOTLIBRC": str(tmp_path)}
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    page = visit("page.html", tmp_path)
    assert_readable(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    # A figure is drawn for a phone: shrinking it to the screen leaves its text legible.
    scales = page.evaluate("[...document.images].map(i => i.clientWidth / i.getAttribute('width'))")
    assert 0.7 < min(scales) <= max(scales) <= 1


def test_wide_table_sticky_first_column(visit):
    table = visit("dpc_nlp.html").locator(".scroll.overflows").first
    cells = table.locator("tbody tr").first.locator("td")
    cells.last.evaluate("cell => cell.scrollIntoView({block: 'center', behavior: 'instant'})")
    assert table.evaluate("table => table.scrollLeft") > 0
    expect(cells.first).to_be_in_viewport(ratio=0.95)
    expect(cells.last).to_be_in_viewport(ratio=0.95)


def test_figure_dialog_opens_and_closes(visit):
    page = visit("global_center.html")
    page.locator("figure img[width='792']").first.click()
    large = page.locator("dialog.enlarged img")
    assert large.bounding_box()["width"] > 2 * 390
    page.get_by_role("button", name="Close").click()
    expect(large).to_have_count(0)


@pytest.mark.parametrize("name", ["dpc_nlp", "lof_kfsc"])
def test_slider_updates_image_and_download(visit, name):
    figures = visit(f"{name}.html").locator("figure:has(input[type=range])").all()
    assert figures
    for figure in figures:
        image, link = figure.locator("img"), figure.get_by_text("PNG")
        before = image.screenshot(), figure.locator("output").inner_text()
        figure.locator("input").press("End")
        expect(figure.locator("output")).not_to_have_text(before[1])
        assert image.screenshot() != before[0]
        assert read_url(link.evaluate("link => link.href")) == read_url(
            image.evaluate("i => i.src")
        )


def test_search_excerpt_and_highlight(visit):
    page = visit("search.html?q=purity")
    result = page.locator("#search-results li:has(a[href*='global_center.html?'])")
    expect(result.locator(".context")).to_contain_text("purit", ignore_case=True)
    result.locator("a").click()
    # The highlight waits for MathJax, which can exceed the default 5 s on a busy machine.
    expect(page.locator(".found")).to_contain_text("purit", ignore_case=True, timeout=30_000)
    expect(page.locator(".found")).to_be_in_viewport()


def test_table_download_filename(visit, real_book):
    page = visit("global_center.html")
    with page.expect_download() as download:
        page.locator("#table-4").get_by_text("CSV").click()
    assert download.value.suggested_filename == "global_center-table-4.csv"
    saved = real_book / "results/global_center/table-4.csv"
    assert download.value.path().read_bytes() == saved.read_bytes()


def test_api_attributes_links_and_predict(visit):
    page = visit("api.html")
    for name in cluster.__all__:
        if hasattr(estimator := getattr(cluster, name), "fit"):
            entry = page.locator(f"dl:has(> [id='reproduce.cluster.{name}'])")
            expect(entry.locator(".field-list").first).to_contain_text("labels_")
            assert entry.locator("[id$='.predict']").count() == hasattr(estimator, "predict")
    assert page.locator(".field-list a[href='#reproduce.cluster.DPCKNN']").count()


def test_tutorial_copied_code_runs(visit, tmp_path):
    page, script = visit("own_data.html"), ["import subprocess"]
    for button in page.locator(":is(.cell_input, .highlight-console) .copybtn").all():
        button.click()
        code = page.evaluate("navigator.clipboard.readText()")
        is_shell = button.evaluate("button => !!button.closest('.highlight-console')")
        script.append(f"subprocess.check_call(['sh', '-ec', {code!r}])" if is_shell else code)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": tmp_path, "env": {**os.environ, "PATH": path, "MPLBACKEND": "agg"}}
    subprocess.run([sys.executable, "-c", "\n".join(script)], check=True, **options)
    assert (tmp_path / "clustered.csv").exists()


def test_phone_menu_and_code_toggle(visit):
    page = visit("index.html")
    page.locator(".primary-toggle:visible").first.click()
    page.locator("a.reference[href='lof_kfsc.html']:visible").first.click()
    code = page.locator("details.hide .highlight").first
    expect(code).to_be_hidden()
    page.get_by_text("Show the code").first.click()
    expect(code).to_be_visible()


@pytest.mark.parametrize("name", PAGES)
def test_tables_fit_at_desktop_width(visit, name):
    page = visit(f"{name}.html")
    page.set_viewport_size({"width": 1280, "height": 800})
    page.evaluate("document.querySelectorAll('article details').forEach(fold => fold.open = true)")
    page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    expect(page.locator(".overflows:has(table)")).to_have_count(0)


def test_wide_table_two_sticky_columns(visit):
    page = visit("scale.html")
    page.evaluate("document.querySelectorAll('article details').forEach(fold => fold.open = true)")
    cells = page.locator(".scroll.overflows.two-keys").first.locator("tbody tr").first.locator("td")
    cells.last.evaluate("cell => cell.scrollIntoView({block: 'center', behavior: 'instant'})")
    first, second, last = (cells.nth(index).bounding_box() for index in (0, 1, -1))
    assert first["x"] >= 0
    assert second["x"] == pytest.approx(first["x"] + first["width"], abs=1)
    assert second["x"] + second["width"] <= last["x"] + 1


@pytest.mark.parametrize("text", ["PNG", "PDF", "LaTeX"])
def test_download_link_keeps_page(visit, text):
    page = visit("global_center.html")
    with page.context.expect_page():
        page.locator(".links a:visible", has_text=text).first.click()
    assert page.url.endswith("global_center.html")


def test_slider_frames_preloaded(visit):
    page, urls = visit("index.html"), set()
    page.on("request", lambda request: urls.add(request.url))
    slider = visit("lof_kfsc.html").locator("input[data-frames]").first
    page.wait_for_load_state("networkidle")
    frames = slider.evaluate("input => JSON.parse(input.dataset.frames)")
    assert all(any(url.endswith(frame["src"]) for url in urls) for frame in frames)


@pytest.mark.parametrize(("system", "selected"), [("light", "dark"), ("dark", "light")])
def test_source_page_follows_selected_theme(visit, system, selected):
    page = visit("index.html")
    page.emulate_media(color_scheme=system)
    page.locator(".theme-switch-button:visible").click()
    visit("code/reproduce.metrics.html")
    expect(page.locator("html")).to_have_css("color-scheme", selected.replace("light", "normal"))
    assert not page.evaluate(FIND_LOW_CONTRAST)


def test_phone_contents_close_on_link(visit):
    page = visit("commands.html")
    page.locator(".secondary-toggle:visible").first.click()
    page.locator("dialog[open] a[href='#clustering-a-table']").click()
    expect(page.locator("dialog[open]")).to_have_count(0)
    expect(page.locator("#clustering-a-table > h2")).to_be_in_viewport()


def test_command_options_on_one_line(visit):
    page = visit("commands.html")
    options = page.locator("pre .option")
    assert {"--scheduler", "--fit-on", "-k"} <= set(options.all_inner_texts())
    assert options.evaluate_all("spans => spans.every(span => span.getClientRects().length == 1)")


def test_link_target_opens_collapsed_section(visit):
    page = visit("global_center.html")
    page.locator(".claim details .facts").first.evaluate("element => element.id = 'collapsed'")
    expect(page.locator("#collapsed")).to_be_hidden()
    page.evaluate("location.hash = 'collapsed'")
    expect(page.locator("#collapsed")).to_be_in_viewport()


def test_api_documents_page_and_properties(visit):
    page = visit("api.html")
    expect(page.locator("[id='reproduce.report.Page.compare_with_reference']")).to_be_visible()
    entry = page.locator("[id='reproduce.datasets.Dataset.widest_range'] + dd")
    expect(entry).to_contain_text("The largest range")
    expect(entry.locator(".field-list")).to_have_count(0)
