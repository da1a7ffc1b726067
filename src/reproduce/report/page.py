"""Display and save a notebook's figures, tables, sliders, computed prose and verdicts."""

import base64
import inspect
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from string import ascii_lowercase
from typing import Any

import matplotlib.style
import pandas as pd
from IPython.display import HTML, Markdown, display
from matplotlib.figure import Figure

from reproduce import paths
from reproduce.papers import multiverse
from reproduce.papers.claims import Finding
from reproduce.report import charts, reference, verdicts
from reproduce.study.tables import ResultTable
from reproduce.style import STYLE

#: The columns of three-decimal scores that fit beside the row names on a page 1,280 px wide.
MAX_TABLE_COLUMNS = 12


class Page:
    """One chapter's outputs. Each is displayed, and saved in the chapter's results directory.

    Figures and tables take the paper's own number, or a name if the paper does not have them.
    Captions are plain text. `code` is the function that computed the result, and is linked.

    Parameters
    ----------
    chapter : str
        The notebook's name.
    seed, quick
        The notebook's parameters, validated here because papermill does not validate them.
    paper : bool, default=True
        Whether the chapter reproduces a paper. If so, unnumbered outputs are labelled "Ours."
    """

    def __init__(
        self, chapter: str, *, seed: int = 0, quick: bool = False, paper: bool = True
    ) -> None:
        if type(seed) is not int or seed < 0:
            raise ValueError(f"seed must be a non-negative integer, got {seed!r}.")
        if quick not in (True, False):
            raise ValueError(f"quick must be True or False, got {quick!r}.")
        self.chapter = chapter
        self._unnumbered_label = "Ours." if paper else ""
        self.output_directory = paths.get_results_directory(seed) / chapter
        self.output_directory.mkdir(parents=True, exist_ok=True)
        self._claims: dict[str, dict[str, Any]] = {}
        self._quick = quick
        self._dropdown_blocks: list[str] | None = None
        self._in_book = bool(os.environ.get("REPRODUCE_RESULTS"))
        # Under a build's further seeds, no page is shown and so no figure is rendered.
        self._claims_only = bool(os.environ.get("REPRODUCE_CLAIMS_ONLY"))
        # Apply the defaults first, so that the user's matplotlibrc cannot affect a figure.
        matplotlib.style.use(["default", STYLE])
        if not self._in_book:
            # In the book, Sphinx adds the style sheet, the script and this notice.
            css = (paths.PROJECT / "book/_static/report.css").read_text("utf-8")
            script = (paths.PROJECT / "book/_static/report.js").read_text("utf-8")
            notice = " A quick run: the grids are reduced." if quick else ""
            assets = f"<style>{css}</style><script>{script}</script>"
            self._show_html(f"{assets}<p>Seed {seed}.{notice}</p>")

    def text(self, markdown: str) -> None:
        """Show Markdown text, typically with computed values."""
        self._show_markdown(inspect.cleandoc(markdown))

    @contextmanager
    def dropdown(self, title: str) -> Iterator[None]:
        """Collect what this page shows within the ``with`` block in one closed dropdown."""
        blocks: list[str] = []
        outer_blocks, self._dropdown_blocks = self._dropdown_blocks, blocks
        try:
            yield
        finally:
            self._dropdown_blocks = outer_blocks
        start_tag = f'<details class="supporting"><summary>{escape(title)}</summary>'
        self._show_markdown("\n\n".join([start_tag, *blocks, "</details>"]))

    def show_source(self, *functions: Callable[..., Any]) -> None:
        """Show the source code of `functions`."""
        source = "\n\n".join(map(inspect.getsource, functions))
        self._show_markdown(f"```python\n{source}```")

    def show_list(self, lines: Iterable[str]) -> None:
        """Show `lines` as a bulleted list, with HTML escaped."""
        self._show_html(f"<ul>{''.join(f'<li>{escape(line)}</li>' for line in lines)}</ul>")

    def figure(
        self,
        figure: Figure,
        name: int | str,
        caption: str,
        *,
        alt: str,
        code: Callable[..., Any] | None = None,
    ) -> None:
        """Show a figure, with its PNG and PDF to download."""
        if self._claims_only:
            return
        stem = f"figure-{name}"
        files = {"PNG": f"{stem}.png", "PDF": f"{stem}.pdf"}
        _apply_layout_once(figure)
        self._save_figure(figure, stem)
        image = self._render_image(figure, files["PNG"], alt)
        figcaption = self._render_caption("Fig.", name, caption, files, code)
        self._show_html(f'<figure id="{stem}">{image}{figcaption}</figure>')

    def show_slider(
        self,
        figure: Figure,
        draw: Callable[[Any], object],
        values: Iterable[Any],
        name: str,
        caption: str,
        *,
        alt: str,
        label: str,
        code: Callable[..., Any],
        start: int = 0,
    ) -> None:
        """Show a slider over frames, where ``draw(value)`` updates the figure for one of `values`.

        `start` is the index of the initial frame, the only one that is also saved as a PDF.
        """
        if self._claims_only:
            return
        stem, frames, values = f"figure-{name}", [], list(values)
        start %= len(values)
        (self.output_directory / stem).mkdir(exist_ok=True)
        for index, value in enumerate(values):
            draw(value)
            _apply_layout_once(figure)
            file = f"{stem}/{index}.png"
            figure.savefig(self.output_directory / file, dpi=120)
            link = self._get_link_attributes(file)
            frames.append({"src": self._get_image_url(file), "text": str(value), "link": link})
            if index == start:
                self._save_figure(figure, stem)
        files = {"PNG": f"{stem}/{start}.png", f"PDF at {values[start]}": f"{stem}.pdf"}
        self._show_html(
            f'<figure id="{stem}">{self._render_image(figure, files["PNG"], alt)}'
            f'<label class="slider">{escape(label)} <input type="range" autocomplete="off" '
            f'min="0" max="{len(frames) - 1}" value="{start}" '
            f'data-frames="{escape(json.dumps(frames))}" oninput="showFrame(this)">'
            f"<output>{escape(str(values[start]))}</output></label>"
            f"{self._render_caption('Fig.', name, caption, files, code)}</figure>"
        )

    def table(
        self,
        frame: pd.DataFrame,
        name: int | str,
        caption: str,
        *,
        code: Callable[..., Any] | None = None,
        best: str | None = None,
        among: Sequence[str] | None = None,
        digits: int | Mapping[str, int] = 4,
    ) -> None:
        """Show a table, with its CSV and LaTeX to download; see `ResultTable` for the options."""
        stem, table = f"table-{name}", ResultTable(frame, best, among, digits)
        files = {"CSV": f"{stem}.csv", "LaTeX": f"{stem}.tex"}
        self._write_text(files["CSV"], table.to_csv())
        self._write_text(files["LaTeX"], table.to_latex())
        figcaption = self._render_caption("Table", name, caption, files, code)
        html = table.to_html(MAX_TABLE_COLUMNS)
        self._show_html(f'<figure id="{stem}">{figcaption}{html}</figure>')

    def save_runs(self, experiments: Mapping[str, pd.DataFrame]) -> None:
        """Save the raw runs of some experiments, by name, as ``runs.csv``, and link to it."""
        runs = pd.concat(experiments, names=["experiment"]).droplevel(1).reset_index()
        self._write_text(
            "runs.csv", runs.to_csv(index=False, float_format="%.6g", lineterminator="\n")
        )
        link = self._render_link("runs.csv", "runs.csv")
        self._show_html(f"<p>The {len(runs):,} runs behind this chapter's grids are in {link}.</p>")

    def verdict(self, finding: Finding) -> None:
        """Show a claim's verdict beside its rule, and record it for the scorecard."""
        claim = verdicts.build_claim_row(self.chapter, finding)
        self._claims[claim["number"]] = claim
        self._write_text("claims.csv", self.claims.to_csv(index=False, lineterminator="\n"))
        self._show_html(verdicts.render_card(claim))

    def show_specification_curve(
        self, number: int | str, caption: str, *, label: str, published: float | None = None
    ) -> None:
        """Show the effect of claim `number` under every recorded reading, and the paper's value."""
        readings = multiverse.load_readings(self.chapter, number).dropna()
        if readings.empty:
            self.text("The specification curve needs a record from `make multiverse`.")
            return
        figure = charts.plot_specification_curve(readings, label, published)
        alt = f"{label}, under each of {len(readings)} readings, above the choices in each reading."
        self.figure(figure, "specification-curve", caption, alt=alt)

    @property
    def claims(self) -> pd.DataFrame:
        """The verdicts recorded so far, sorted by claim number: 2, 3a, 3b, 10."""
        numbers = sorted(self._claims, key=lambda key: (int(key.rstrip(ascii_lowercase)), key))
        return pd.DataFrame([self._claims[number] for number in numbers])

    def summary(self, markdown: str) -> None:
        """Show the chapter's summary and verdict tiles, and save the summary for the front page."""
        self._write_text("summary.md", inspect.cleandoc(markdown) + "\n")
        self.text(markdown)
        if self._claims:
            self._show_html(verdicts.render_tiles(self.claims))

    def save_brief(
        self, *, claim: str, finding: str, advice: str, figure: str, caption: str, alt: str
    ) -> None:
        """Save the chapter's entry on the front page, in plain text, as ``brief.json``.

        Parameters
        ----------
        claim, finding, advice : str
            One sentence each: what the paper claims, what we found, and whether to use the method.
        figure : str
            The anchor of a figure that the page has shown, such as ``"figure-3"``.
        caption, alt : str
            That figure's caption and alternative text on the front page.
        """
        if not self._claims_only and not (self.output_directory / f"{figure}.png").is_file():
            raise ValueError(f"figure must name a figure that the page has shown, got {figure!r}.")
        brief = {"claim": claim, "finding": finding, "advice": advice}
        brief |= {"figure": figure, "caption": caption, "alt": alt}
        self._write_text("brief.json", json.dumps(brief, indent=1, ensure_ascii=False) + "\n")

    def compare_with_reference(self, headlines: Mapping[str, float]) -> None:
        """Compare the verdicts so far, and the `headlines`, with those of the recorded seeds.

        `headlines` maps the name of each of the chapter's main results to its value, or to NaN if
        this run did not measure it. They are saved as ``headlines.csv``, for ``make seeds``.
        """
        values = pd.Series(headlines, dtype=float, name="value").rename_axis("name")
        self._write_text(reference.HEADLINES_FILE, values.to_csv(lineterminator="\n"))
        record = reference.load()
        summary, disagreements = reference.compare_verdicts(self.claims, record, self._quick)
        self._show_html(f"<p>{escape(summary)}</p>")
        if disagreements:
            self.show_list(disagreements)
        if headlines:
            frame = reference.compare_headlines(self.chapter, headlines, record)
            self._show_html(ResultTable(frame).to_html())

    def _show_markdown(self, markdown: str) -> None:
        if self._dropdown_blocks is None:
            display(Markdown(markdown))
        else:
            self._dropdown_blocks.append(markdown)

    def _show_html(self, html: str) -> None:
        html = f'<div class="report">{html}</div>'
        if self._dropdown_blocks is None:
            display(HTML(html))
        else:
            # In Markdown, a blank line would end the HTML block.
            self._dropdown_blocks.append(html.replace("\n", " "))

    def _write_text(self, file: str, text: str) -> None:
        (self.output_directory / file).write_bytes(text.encode())

    def _save_figure(self, figure: Figure, stem: str) -> None:
        figure.savefig(self.output_directory / f"{stem}.png")
        figure.savefig(self.output_directory / f"{stem}.pdf", metadata={"CreationDate": None})

    def _get_link_attributes(self, file: str) -> dict[str, str]:
        """Return the attributes of a link that downloads `file`, prefixed with the chapter."""
        name = get_download_name(f"{self.chapter}/{file}")
        path = self.output_directory / file
        url = f"downloads/{name}" if self._in_book else os.path.relpath(path)
        return {"href": url, "download": name}

    def _get_image_url(self, file: str) -> str:
        """Return a relative URL in the book, or a data URL in a standalone notebook."""
        if self._in_book:
            return f"results/{self.chapter}/{file}"
        encoded = base64.b64encode((self.output_directory / file).read_bytes()).decode()
        return f"data:image/png;base64,{encoded}"

    def _render_image(self, figure: Figure, file: str, alt: str) -> str:
        # An explicit size prevents a layout shift when the image loads.
        width, height = (round(110 * inches) for inches in figure.get_size_inches())
        size = f'width="{width}" height="{height}"'
        image = f'<img src="{self._get_image_url(file)}" alt="{escape(alt)}" {size}>'
        return (
            f'<button class="zoom" title="Enlarge" onclick="enlargeFigure(this)">{image}</button>'
        )

    def _render_link(self, text: str, file: str) -> str:
        attributes = self._get_link_attributes(file)
        return '<a href="{href}" download="{download}">{}</a>'.format(escape(text), **attributes)

    def _render_caption(
        self,
        prefix: str,
        name: int | str,
        caption: str,
        files: dict[str, str],
        code: Callable[..., Any] | None,
    ) -> str:
        label = f"{prefix} {name}." if isinstance(name, int) else self._unnumbered_label
        links = [self._render_link(text, file) for text, file in files.items()]
        if code and self._in_book and code.__module__.startswith("reproduce."):
            line = inspect.getsourcelines(code)[1]
            links.append(f'<a href="code/{code.__module__}.html#L-{line}">Code</a>')
        return (
            f"<figcaption><b>{label}</b> {escape(caption)} "
            f'<span class="links">{"".join(links)}</span></figcaption>'
        )


def get_download_name(relative_path: str) -> str:
    """Return the download file name for a path relative to the results directory."""
    return relative_path.replace("/", "-")


def _apply_layout_once(figure: Figure) -> None:
    """Run the layout engine once, not for each file and frame, which halves the time to save."""
    if engine := figure.get_layout_engine():
        figure.set_dpi(matplotlib.rcParams["savefig.dpi"])  # Text widths depend on the resolution.
        engine.execute(figure)
        figure.set_layout_engine(None)
