"""The ``reproduce`` command. Each subcommand imports what it needs only when it runs."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import NoReturn

from reproduce.commands.options import add_table_commands, parse_integer

OPTIONAL_DOWNLOAD_SECONDS = 5


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    options = make_parser().parse_args(arguments)
    # By default, polars' allocator keeps freed memory for 1.5 s, which adds to the peak of a fit.
    os.environ["_RJEM_MALLOC_CONF"] = "dirty_decay_ms:100,muzzy_decay_ms:0"
    # SIGTERM raises KeyboardInterrupt, so that it triggers the same cleanup as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        options.run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("reproduce: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The pipe is closed. Redirect stdout, or the flush at exit raises the error again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, OSError) as error:
        details = getattr(error, "__notes__", [])
        print(*details, f"reproduce: error: {error}", sep="\n", file=sys.stderr)
        return 1
    return 0


def make_parser() -> argparse.ArgumentParser:
    """Return the parser of the command and its subcommands."""
    parser = _Parser(
        prog="reproduce", description="Three clustering papers, runnable and checkable."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    book = commands.add_parser("book", help="run the experiments and build the book")
    _add_build_options(book)
    book.set_defaults(run=_run_build, seeds=[])

    seeds = commands.add_parser("seeds", help="build the book, with its verdicts under other seeds")
    seeds.add_argument("seeds", nargs="+", type=parse_integer, metavar="SEED")
    _add_build_options(seeds)
    seeds.set_defaults(run=_run_build)

    readings = commands.add_parser("multiverse", help="record the verdicts under every reading")
    readings.add_argument("--only", nargs="+", metavar="PAGE", help="renew only these papers")
    _add_worker_options(readings)
    readings.set_defaults(run=_run_multiverse)

    data = commands.add_parser("data", help="download the data sets that may not be bundled")
    data.add_argument("--mirror", metavar="URL", help="fetch the same files from this address")
    data.add_argument(
        "--optional",
        action="store_true",
        help="fetch only what the book needs, with a short timeout, and do not fail",
    )
    data.set_defaults(run=_run_download)

    add_table_commands(commands)
    return parser


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"reproduce: error: {message} (see {self.prog} --help)\n")


def _add_build_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, default="_build", metavar="DIR", help="default: _build")
    add("--seed", type=parse_integer, metavar="N", help="the random seed; default: 0")
    add("--quick", action="store_true", help="reduce the grids and the numbers of runs")
    add("--fresh", action="store_true", help="reuse no result of an earlier build")
    add("--only", nargs="+", metavar="PAGE", help="run only these pages, such as dpc_nlp")
    add("--datasets", nargs="+", metavar="SET", help="names or files, in place of a paper's")
    add("--methods", nargs="+", metavar="MODULE:NAME", help="add your own to head_to_head")
    add("--n-runs", type=_parse_count, metavar="N", help="use this many runs in place of a paper's")
    add("--project", type=Path, metavar="DIR", help="build the _toc.yml in this directory")
    _add_worker_options(parser)


def _add_worker_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--workers", type=_parse_count, metavar="N", help="local processes; default: one per core")
    add("--scheduler", metavar="ADDRESS", help="send the experiments to this Dask scheduler")


def _parse_count(text: str) -> int:
    return parse_integer(text, minimum=1)


def _run_build(options: argparse.Namespace) -> None:
    from reproduce.book.build import build_book
    from reproduce.book.settings import Settings

    values = {field.name: getattr(options, field.name) for field in fields(Settings)}
    settings = Settings(**{name: value for name, value in values.items() if value is not None})
    build_book(settings, options.out, options.seeds)


def _run_multiverse(options: argparse.Namespace) -> None:
    from reproduce.cache import hash_code
    from reproduce.papers.multiverse import record_multiverses

    # The digest lets `run_all` cache the jobs, so that an interrupted run resumes.
    values = {
        "WORKERS": options.workers,
        "SCHEDULER": options.scheduler,
        "CODE_DIGEST": hash_code(),
    }
    os.environ.update({f"REPRODUCE_{name}": str(value) for name, value in values.items() if value})
    record_multiverses(options.only)


def _run_download(options: argparse.Namespace) -> None:
    from reproduce.datasets import download_missing
    from reproduce.paths import get_external_directory

    if not options.optional:
        download_missing(options.mirror)
        print(f"All the files are in {get_external_directory()}")
        return
    try:
        download_missing(options.mirror, timeout=OPTIONAL_DOWNLOAD_SECONDS, include_on_demand=False)
    except OSError as error:
        print(f"reproduce: {error}; continuing without these data sets", file=sys.stderr)
