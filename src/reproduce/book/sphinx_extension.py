"""A Sphinx extension that adds source pages, downloads and search text for use over file://."""

import inspect
import json
import pkgutil
import re
import shutil
from functools import cache
from pathlib import Path
from typing import Any

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer
from sphinx.application import Sphinx

from reproduce import paths
from reproduce.report.page import get_download_name

# Plain HTML: rendering these in the book's theme would take longer than the chapters.
SOURCE_PAGE = """\
<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><title>{module}</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,"><link rel="stylesheet" href="source.css">
<link rel="stylesheet" href="dark.css" id="dark" media="(prefers-color-scheme: dark)">
<script src="theme.js"></script>
<body><nav><a href="../index.html">Front page</a></nav><h1>{module}</h1>{code}</body></html>
"""
SOURCE_STYLE = """\
:root {{ font-family: system-ui, sans-serif; }}
h1 {{ font-size: 1.2rem; overflow-wrap: anywhere; }}
pre {{ overflow-x: auto; font-size: 0.85rem; }}
pre > span {{ scroll-margin-top: 3rem; }}
pre > span:target {{ display: block; outline: 2px solid #e69f00; outline-offset: -2px; }}
{light}
:root .highlight span.linenos {{ color: inherit; background: none; }}
.linenos {{ user-select: none; margin-right: 1em; }}
"""
# The book's theme stores the state of its toggle as "mode".
SOURCE_SCRIPT = """\
const media = { dark: "all", light: "not all" }[localStorage.getItem("mode")];
if (media) document.getElementById("dark").media = media;
"""


def setup(app: Sphinx) -> dict[str, bool]:
    """Register the extra files, and the links from the API reference to the source."""
    app.setup_extension("sphinx.ext.linkcode")
    app.config.linkcode_resolve = _link_to_source
    app.connect("build-finished", _write_source_pages)
    app.connect("build-finished", _write_downloads)
    app.connect("build-finished", _write_articles)
    app.connect("html-page-context", _load_articles)
    app.connect("html-page-context", _remove_thebe, priority=900)
    return {"parallel_read_safe": True}


@cache
def render_source_pages() -> dict[str, str]:
    """Return each module's highlighted source as a page, with the anchor ``L-<n>`` on line n."""
    formatter, pages = HtmlFormatter(linenos="inline", linespans="L"), {}
    for file in paths.PACKAGE.rglob("*.py"):
        parts = file.relative_to(paths.PACKAGE.parent).with_suffix("").parts
        module = ".".join(parts).removesuffix(".__init__")
        code = highlight(file.read_text("utf-8"), PythonLexer(stripnl=False), formatter)
        pages[module] = SOURCE_PAGE.format(module=module, code=code)
    return pages


def _write_source_pages(app: Sphinx, _: Exception | None) -> None:
    """Write ``code/<module>.html`` for each module, and its style sheets and script."""
    directory = Path(app.outdir, "code")
    directory.mkdir(exist_ok=True)
    light, dark = (
        HtmlFormatter(style=style).get_style_defs(".highlight")
        for style in ("a11y-light", "a11y-dark")
    )
    (directory / "source.css").write_text(SOURCE_STYLE.format(light=light), "utf-8")
    (directory / "dark.css").write_text(f":root {{ color-scheme: dark; }}\n{dark}", "utf-8")
    (directory / "theme.js").write_text(SOURCE_SCRIPT, "utf-8")
    for module, page in render_source_pages().items():
        (directory / f"{module}.html").write_text(page, "utf-8")


def _write_downloads(app: Sphinx, _: Exception | None) -> None:
    """Copy the figures and tables under their full names: on file://, a link cannot rename one."""
    results, directory = Path(app.srcdir, "results"), Path(app.outdir, "downloads")
    directory.mkdir(exist_ok=True)
    for pattern in "*/figure-*.*", "*/figure-*/*.png", "*/table-*.*", "*/runs.csv":
        for file in results.glob(pattern):
            shutil.copyfile(
                file, directory / get_download_name(file.relative_to(results).as_posix())
            )


def _write_articles(app: Sphinx, _: Exception | None) -> None:
    """Write every page's content as a script, from which ``search.js`` takes its excerpts."""
    articles = {
        page.name: article[0]
        for page in sorted(Path(app.outdir).glob("*.html"))
        if (article := re.search("(?s)<article.*</article>", page.read_text("utf-8")))
    }
    script = f"const ARTICLES = {json.dumps(articles)};"
    Path(app.outdir, "_static", "articles.js").write_text(script, "utf-8")


def _load_articles(app: Sphinx, page: str, *_: Any) -> None:
    if page == "search":
        app.add_js_file("articles.js")


def _link_to_source(domain: str, info: dict[str, str]) -> str | None:
    try:
        target = inspect.unwrap(pkgutil.resolve_name(f"{info['module']}:{info['fullname']}"))
        line = inspect.getsourcelines(target)[1]
    except AttributeError, OSError, TypeError:
        return None  # Attributes and properties have no source of their own.
    is_internal = target.__module__.startswith("reproduce.")
    return f"code/{target.__module__}.html#L-{line}" if is_internal else None


def _remove_thebe(app: Sphinx, page: str, template: str, context: dict[str, Any], _: Any) -> None:
    """Remove the scripts for live code, which Jupyter Book always adds and which need a network."""
    context["script_files"][:] = [
        script
        for script in context["script_files"]
        if "thebe" not in f"{script.filename} {script.attributes}".lower()
    ]
