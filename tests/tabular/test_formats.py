"""Reading and writing each supported format, and the errors for unsupported ones."""

import base64
import csv
import gzip
import io
import json
import zipfile
from datetime import date, timedelta

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from reproduce.commands.output import get_table_writer, open_output, spool_cells
from reproduce.study.tables import ResultTable
from reproduce.tabular import ReadOptions, readers
from reproduce.tabular.classes import encode_classes
from reproduce.tabular.formulas import escape_formula
from reproduce.tabular.numbers import parse_number
from tests.tabular.test_readers import (
    CLEAN,
    NAMES,
    ROWS,
    X,
    build_npy,
    build_workbook,
    format_csv,
    prepend_column,
)

FORMULAS = [
    "-2-3",
    "=1+1",
    "=1",
    " =A1",
    "\t=A1",
    "@SUM(A1)",
    "-2+3",
    "+A1",
    "+cmd|' /C calc'!A0",
    "-A1,",
    "-1 -A1",
    "-1 kg -B2",
]
SAFE_CELLS = ["-5", "-1e-5", "-", "+/-", "-5 kg", "+44 20 7946 0958", "+1 (555) 010-9999", "@ann_b"]


def build_parquet(frame, **options):
    file = io.BytesIO()
    frame.write_parquet(file, **options)
    return file.getvalue()


def build_edited_workbook(edit_sheet):
    """Return a workbook with a title in row 1, names in row 2, and the codes 7, 14, ... in A."""
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [["Parts"], ["kind", *NAMES], *([7 * i, *r] for i, r in enumerate(X.tolist(), 1))]:
        book.active.append(row)
    edit_sheet(book.active)
    book.save(file)
    return file.getvalue()


def edit_archive(content, edit_member):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            new.writestr(name, edit_member(name, old.read(name)))
    return file.getvalue()


def to_strict_xml(_, xml):
    for part in b"spreadsheetml/%bmain", b"officeDocument/%brelationships":
        ordinary = b"schemas.openxmlformats.org/" + part % b"2006/"
        xml = xml.replace(ordinary, b"purl.oclc.org/ooxml/" + part % b"")
    return xml


def truncate_sheet(name, xml):
    return xml[:-300] if name.endswith("sheet1.xml") else xml


FRAME = pl.DataFrame(X, NAMES)
WORKBOOK = build_workbook([NAMES, *X.tolist()])
DOUBLED_TABS = "".join("\t\t"[: 1 + (i % 9 == 0)].join(row) + "\n" for i, row in enumerate(ROWS))


@pytest.fixture
def load_table(tmp_path):
    def load_content(content, **options):
        (tmp_path / "in").write_bytes(content.encode() if isinstance(content, str) else content)
        return ReadOptions(scale="none", **options).load(tmp_path / "in")

    return load_content


@pytest.fixture
def convert_table(load_table, tmp_path):
    def convert_content(content, name):
        table = load_table(content)[0]
        write_table = get_table_writer(tmp_path / name)
        with open_output(tmp_path / name, tmp_path / "in") as file:
            labels = pl.Series("cluster", [None, *[1] * (table.cells.height - 1)])
            write_table(file, *spool_cells(table, io.BytesIO()), labels)
        return (tmp_path / name).read_bytes()

    return convert_content


VARIANTS = {
    "parquet": build_parquet(FRAME),
    "parquet with pandas' index": build_parquet(
        FRAME.with_columns(__index_level_0__=np.arange(60) ** 2)
    ),
    "gzip": gzip.compress(CLEAN.encode()),
    "doubled tabs": DOUBLED_TABS,
    "doubled and trailing tabs": DOUBLED_TABS.replace("\n", "\t\n"),
    "units in brackets": format_csv([["[mm]", "[g]", "[cm]"], *ROWS]),
    "a blank line below the header": CLEAN.replace("\n", "\n\n", 1),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_load_format_variants(load_table, variant):
    assert_allclose(load_table(VARIANTS[variant])[1].X, X)


def test_load_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(VARIANTS["gzip"])))
    assert_allclose(ReadOptions(scale="none").load("-")[1].X, X)


@pytest.mark.parametrize("title", ["Trial 7, spring", "Trial 7, 2024", "Trial, A\nBy us, today"])
def test_load_title_as_wide_as_table(load_table, title):
    features = load_table(f"{title}\n\n" + format_csv(row[:2] for row in [NAMES, *ROWS]))[1]
    assert features.names == NAMES[:2]
    assert_allclose(features.X, X[:, :2])


INVALID_FILES = {
    "JSON Lines of arrays": ("".join(f"{row}\n" for row in X.tolist()), "is JSON"),
    "JSON Lines of objects": (FRAME.write_ndjson(), "is JSON"),
    "JSON": (json.dumps(X.tolist(), indent=1), "is JSON"),
    "ARFF": ("% Parts\n\n@RELATION parts\n@data\n" + format_csv(ROWS), "is ARFF"),
    "xls": (b"\xd0\xcf\x11\xe0" + bytes(99), "old xls"),
    "strict": (edit_archive(WORKBOOK, to_strict_xml), "Strict Open XML"),
    "truncated sheet": (edit_archive(WORKBOOK, truncate_sheet), "damaged workbook"),
    "truncated gzip": (VARIANTS["gzip"][:-20], "gzip file cannot be read"),
    "truncated parquet": (VARIANTS["parquet"][:-20], "Parquet file cannot be read"),
    "unsaved formula": (build_workbook([NAMES, [1, 2, "=A2*B2"]]), "C2 has no saved value; open"),
    "nested array": (build_npy(np.zeros(9, [("a", [("b", "f8"), ("c", "f8")])])), "'a' is nested"),
    "array of vectors": (build_npy(np.zeros(9, [("a", "f8", 3)])), "'a' is nested"),
}


@pytest.mark.parametrize("case", INVALID_FILES)
def test_load_rejects_invalid_format(load_table, case):
    content, message = INVALID_FILES[case]
    with pytest.raises(ValueError, match=message):
        load_table(content)


@pytest.mark.parametrize(
    "format_value", [np.ndarray.tolist, str, lambda row: ";".join(map(str, row))]
)
def test_notes_report_vector_columns(load_table, format_value):
    assert "vectors in 'v'" in load_table(prepend_column("v", map(format_value, X)))[1].notes[0]
    assert "vectors in 'v'" in load_table(build_parquet(FRAME.with_columns(v=X)))[1].notes[0]


def test_notes_report_unit_columns(load_table):
    assert (
        "units in 'm'" in load_table(prepend_column("m", [f"{x} kg" for x in X[:, 0]]))[1].notes[0]
    )
    assert "units" not in load_table(prepend_column("street", ["12 High St"] * 60))[1].notes[0]
    assert (
        "units" not in load_table(prepend_column("insured", ["1. Yes", "2. No"] * 30))[1].notes[0]
    )


def test_load_workbook_merged_cells_and_formats(load_table):
    def edit_sheet(sheet):
        hidden = sheet.parent.create_sheet("lists", 0)
        hidden["A1"], hidden.sheet_state = "yes", "hidden"
        sheet.merge_cells("A1:D1")
        sheet.merge_cells("B3:C4")
        sheet["E2"], sheet["E3"] = "note", "two_x000D_\nlines"
        for cell in sheet["A"]:
            cell.number_format = "00000"

    table, features = load_table(build_edited_workbook(edit_sheet))
    expected = X.copy()
    expected[:2, :2] = X[0, 0]
    assert_allclose(features.X, expected)
    assert (table.get_cells(0, [1]), table.get_cells(4, [0])) == (["00014"], ["two\r\nlines"])


@pytest.mark.parametrize("cell", FORMULAS + SAFE_CELLS)
def test_escape_formula_only_changes_formulas(convert_table, monkeypatch, capsys, cell):
    expected = f"'{cell}" if cell in FORMULAS else cell
    assert escape_formula(cell) == escape_formula(expected) == expected
    monkeypatch.setattr("reproduce.commands.output.BATCH_ROWS", 25)
    output = convert_table(prepend_column("note", [cell, "a", "b", ""] * 15), "out.csv").decode()
    rows = list(csv.reader(io.StringIO(output)))[1:]
    assert [row[0] for row in rows] == [expected, "a", "b", ""] * 15
    assert [row[1:-1] for row in rows] == ROWS
    assert '""' not in output
    assert ("In 15 of the rows" in capsys.readouterr().err) == (cell in FORMULAS)


def test_writer_escapes_text_output_of_every_input_format(convert_table):
    cells = ["=1+1", "@ann", "+44 20 7946 0958"] * 20
    for content in [
        prepend_column("-a+b", cells),
        build_parquet(pl.DataFrame({"-a+b": cells}).hstack(FRAME)),
        build_npy(np.rec.fromarrays([cells, *X.T], names=["-a+b", *NAMES])),
    ]:
        lines = convert_table(content, "out.csv").decode().splitlines()
        assert [line.split(",")[0] for line in lines[:4]] == ["'-a+b", "'=1+1", *cells[1:3]]
        assert pl.read_parquet(convert_table(content, "out.parquet"))["-a+b"].to_list() == cells


def test_result_table_csv_escapes_formulas():
    table = ResultTable(pd.DataFrame({"=m": [-0.5]}, ["@SUM(1)"]), digits=1)
    assert table.to_csv() == ",'=m\n'@SUM(1),-0.5\n"


def test_writer_format_follows_suffix(convert_table):
    content = prepend_column("code", ["007", 'a\t"b",\nc', "1"] * 20)
    plain = convert_table(content, "out.csv")
    rows = list(csv.reader(io.StringIO(plain.decode())))
    assert gzip.decompress(convert_table(content, "out.csv.gz")) == plain
    assert (
        list(csv.reader(io.StringIO(convert_table(content, "OUT.TSV").decode()), "excel-tab"))
        == rows
    )
    frame = pl.read_parquet(convert_table(content, "out.parquet"))
    assert frame.row(0) == ("007", *X[0], None)
    assert frame.row(1) == (rows[2][0], *X[1], 1)


def test_parquet_output_keeps_dtypes_and_empty_rows(convert_table):
    frame = FRAME.cast(pl.Float32).with_columns(day=date(2024, 3, 1), v=X)
    frame = pl.concat([frame.clear(1), frame])
    actual = pl.read_parquet(convert_table(build_parquet(frame), "out.parquet"))
    assert actual.schema == {**frame.schema, "cluster": pl.Int64}
    assert actual.drop("cluster").equals(frame)


@pytest.mark.parametrize("name", ["out.xlsx", "out.json", "out.csv.zip", "out.parquet.gz"])
def test_writer_rejects_unknown_suffix(convert_table, tmp_path, name):
    with pytest.raises(ValueError, match="end its name in"):
        convert_table(CLEAN, name)
    assert not (tmp_path / name).exists()


MULTIROW_HEADERS = {
    "units": ([["customer_id", *NAMES], ["", "cm", "g", "cm"]], NAMES),
    "survey": ([["customer_id", *NAMES], ["Who?", "A?", "B?", "C?"], ["{1}"] * 4], NAMES),
    "levels": (
        [["customer_id", "size", "size", "mass"], ["", "min", "max", "min"]],
        ["size min", "size max", "mass min"],
    ),
    "levels and index name": (
        [["", "size", "size", "mass"], ["", "min", "max", "min"], ["customer_id", "", "", ""]],
        ["size min", "size max", "mass min"],
    ),
    "named numeric level": (
        [["", "a", "a", "b"], ["year", "2019", "2020", "2019"], ["customer_id", "", "", ""]],
        ["a 2019", "a 2020", "b 2019"],
    ),
}


@pytest.mark.parametrize("case", MULTIROW_HEADERS)
def test_multirow_header_round_trip(load_table, convert_table, case):
    header, names = MULTIROW_HEADERS[case]
    rows = [*header, *([str(1000 + i * i), *row] for i, row in enumerate(ROWS))]
    features = load_table(format_csv(rows))[1]
    assert features.names == names
    assert_allclose(features.X, X)
    output = list(csv.reader(io.StringIO(convert_table(format_csv(rows), "out.csv").decode())))
    assert [row[:-1] for row in output] == rows
    assert [row[-1] for row in output[: len(header)]] == ["cluster"] + [""] * (len(header) - 1)
    metadata = pl.read_parquet_metadata(convert_table(format_csv(rows), "out.parquet"))
    assert json.loads(metadata["header_rows"]) == header


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("($5,000.00)", -5000),
        ("$ (7.5)", -7.5),
        ("₹3,00,000", 300_000),
        ("1,23,45,678.5", 12_345_678.5),
        ("₦12", 12),
        ("1,200.70-", -1200.7),
        ("1990-", np.nan),
        ("(-5)", np.nan),
        ("3,00", np.nan),
        ("A12", np.nan),
    ],
)
def test_parse_number_amounts(cell, expected):
    assert_allclose(parse_number(cell, "."), expected)


@pytest.mark.parametrize("sign", "£€¥")
@pytest.mark.parametrize("guess", [None, "cp1250", "cp1251", "cp1252", "cp1254"])
def test_legacy_encoding_keeps_values_and_bytes(
    load_table, convert_table, monkeypatch, guess, sign
):
    if guess:
        monkeypatch.setattr("chardet.detect", lambda *_, **__: {"encoding": guess})
    rows = [["m²", "Größe", "coût"], *([sign + a, b, c] for a, b, c in ROWS)]
    content = format_csv(rows).encode("cp1252")
    assert_allclose(load_table(content)[1].X, X)
    output = convert_table(content, "out.csv")
    assert [line.rpartition(b",")[0] for line in output.splitlines()] == content.splitlines()
    with pytest.raises(ValueError, match="only a guess; set --encoding"):
        convert_table(content, "out.parquet")


def test_load_rejects_irreversible_encoding_guess(load_table, monkeypatch):
    monkeypatch.setattr("chardet.detect", lambda *_, **__: {"encoding": "cp932"})
    with pytest.raises(ValueError, match="set --encoding"):
        load_table(prepend_column("número", range(60)).encode("cp1252"))


def test_encode_classes_only_empty_cell_is_missing(load_table, capsys):
    table, features = load_table(prepend_column("region", ["NA", "EU", "?", ""] * 15))
    assert encode_classes(table, features, "region").tolist() == [2, 1, 0, -1] * 15
    assert "15 of the rows have an empty 'region'" in capsys.readouterr().err


def test_load_durations(load_table):
    durations = [timedelta(hours=29, minutes=44), timedelta(seconds=-90)] * 30
    workbook = build_workbook([["lap", *NAMES], *zip(durations, *X.T, strict=True)])
    for content in workbook, build_parquet(pl.DataFrame({"lap": durations}).hstack(FRAME)):
        assert load_table(content)[0].get_cells(0, [0, 1]) == ["29:44:00", "-0:01:30"]


def test_load_workbook_ignores_formatted_empty_cells(load_table):
    def edit_sheet(sheet):
        sheet["XFD1"].number_format = sheet["A1048576"].number_format = "0.00"

    table = load_table(build_edited_workbook(edit_sheet))[0]
    assert (table.names, table.cells.height) == (["kind", *NAMES], 60)


def test_parquet_pandas_metadata_round_trip(load_table, convert_table):
    index = {"kind": "range", "name": "id", "start": 10, "stop": 130, "step": 2}
    schema = {
        "index_columns": [index],
        "columns": [{"field_name": "month", "numpy_type": "period[M]"}],
    }
    period = pl.Extension("pandas.period", pl.Int64, '{"freq": "M"}')
    frame = FRAME.with_columns(month=pl.Series(range(648, 708)).ext.to(period))
    content = build_parquet(frame, metadata={"pandas": json.dumps(schema)})
    table, features = load_table(content)
    assert features.names == NAMES
    assert table.names == ["id", *NAMES, "month"]
    assert table.cells.row(1)[::4] == ("12", "2024-02")
    output = convert_table(content, "out.parquet")
    arrow_schema = base64.b64decode(pl.read_parquet_metadata(output)["ARROW:schema"])
    assert json.dumps(schema | {"column_indexes": []}).encode() in arrow_schema
    assert pl.read_parquet(output).drop("cluster").schema == frame.schema
    assert load_table(output)[0].cells[:, :-1].equals(table.cells)


def test_load_parquet_fractional_utc_offset(load_table, monkeypatch):
    def replace_time_zone(context):
        schema = base64.b64decode(context.arrow_schema).replace(b"Poland", b"+05:30")
        return {"ARROW:schema": base64.b64encode(schema).decode()}

    times = pl.Series(range(60)).cast(pl.Datetime("us", "Poland"))
    content = build_parquet(FRAME.with_columns(time=times), metadata=replace_time_zone)
    monkeypatch.delenv("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", raising=False)
    assert load_table(content)[0].get_cells(3, [0]) == ["1970-01-01 05:30:00+05:30"]


@pytest.mark.parametrize("content", [CLEAN, CLEAN.replace("\n", ",")], ids=["rows", "one line"])
def test_load_rejects_cell_count_before_decoding(load_table, monkeypatch, content):
    monkeypatch.setattr("reproduce.tabular.table.MAX_CELLS", 100)
    monkeypatch.delattr(readers, "_decode_text")
    with pytest.raises(ValueError, match="100 million cells"):
        load_table(gzip.compress(content.encode()))


def test_load_cell_count_excludes_quoted_separators(load_table, monkeypatch):
    monkeypatch.setattr("reproduce.tabular.table.MAX_CELLS", 61 * 4)
    monkeypatch.setattr(readers, "_BLOCK_BYTES", 301)
    assert_allclose(load_table(prepend_column("note", ["a,b,c,d,e,f"] * 60))[1].X, X)


def test_load_rejects_npy_shape_before_loading(load_table, monkeypatch):
    monkeypatch.setattr("reproduce.tabular.table.MAX_CELLS", 100)
    with pytest.raises(ValueError, match="100 million cells"):
        load_table(build_npy(X)[:200])


@pytest.mark.parametrize("first_cell", ["Ann", "17"])
def test_load_duplicate_names_keep_first_data_row(load_table, first_cell):
    rows = [[first_cell, *row] for row in ROWS]
    table = load_table(format_csv([["id", "a", "a", "b"], rows[0], ["Bob", "", "", ""], *rows]))[0]
    assert table.cells.height == 62
