"""Files as people save them give the clean file's result, or a message that names the cause."""

import csv
import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st

from regem.io import limits
from regem.io.layout import ReadOptions
from regem.io.source import read_source, read_table, with_samples

CLEAN = "id,dose,y\na,1.5,2\nb,,-3.25\nc,1200.5,4\n"
VALUES = [[1.5, 2], [np.nan, -3.25], [1200.5, 4]]


def read(folder, content, name="table.csv", **options):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, ReadOptions(**options))


def assert_clean(table):
    assert table.names[1:] == ["dose", "y"]
    assert table.text(0) == ["a", "b", "c"]
    np.testing.assert_array_equal(table.numbers[:, 1:], VALUES)
    assert not table.words[:, 1:].any()


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": 'id,dose,y\na,"1,5",2\nb,,"-3,25"\nc,"1.200,5",4\n',
    "thousands": CLEAN.replace("1200.5", '"1,200.5"'),
    "number formats": CLEAN.replace("-3.25", "(3.25)").replace("1200.5", "$1\xa0200.50").replace("1.5", "150%"),
    "typeset minus": CLEAN.replace("-", "−"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Trial 7, second run\n\n" + CLEAN,
    "padded title": "Trial 7,,\nExported,5 May,\n,,\n" + CLEAN,
    "comments": "# made by a, b, c\n" + CLEAN,
    "error cell": CLEAN.replace("b,", "b,#DIV/0!"),
    "dashes for units": CLEAN.replace("y\n", "y\n,-,-\n"),
    "units": CLEAN.replace("y\n", "y\n,mg,(cm)\n"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "total and footnote": CLEAN + "Total,1202,2.75\n\nSource: the clinic\n",
    "summary rows": CLEAN + "Mean,601,0.9\nSD,848,3.7\nN,2,3\n",
    "printed": "    dose     y\na    1.5  2.00\nb     NA -3.25 \nc 1200.5  4.00\n",
    "spaces around a missing value": CLEAN.replace(",", " "),
    "GEO": '!Series_title\t"A"\n!Sample_taxid\t9606\t9606\n' + CLEAN.replace(",", "\t") + "!series_matrix_table_end\n",
    "spaces": CLEAN.replace(",", " , "),
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters below the header": "id,dose,y\na,1.5,2,\nb,,-3.25,\nc,1200.5,4,\n",
    "R's write.csv": '"","dose","y"\n"a",1.5,2\n"b",NA,-3.25\n"c",1200.5,4\n',
    "R's write.table": '"dose" "y"\n"a" 1.5 2\n"b" NA -3.25\n"c" 1200.5 4\n',
    **{f"missing {mark}": CLEAN.replace("b,", f"b,{mark}") for mark in ("NA", "N/A", "NaN", "null", ".", "?", "#N/A")},
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_forms_of_one_table(tmp_path, content):
    assert_clean(read(tmp_path, content))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "d,1,2,3\ne,1,2\n", "Line 5 has 4 fields"),
        ("id,dose,y\na,1,2,3\nb,1,2\nc,1,2\n", "Line 2 has 4 fields"),
        ('id,dose,y\n"a\nb",1,2\nc,1,2\nd,1,2,3\n', "Line 5 has 4 fields"),
        (CLEAN + "d,1", "Line 5 has 2 fields"),
        ('y,id\n1,"a\n2,b\n3,c\n', "quote opens at line 2"),
        (CLEAN.replace("a,", "é,").encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        ("a;b\n1.234;2\n5.678;3\n", "'1.234' at line 2.*--decimal"),
        ('a,b\n1,"1,234"\n2,"5,678"\n', "'1,234' at line 2.*--decimal"),
        ("0.5,0.1,0.7\n0.2,0.9,0.3\n", "--header-row 0"),
        ("a\tb\n1\t2.398\n2\t980\n", "'2.398' at line 2.*--decimal"),
        ("", "empty"),
        ("a,b\n", "no rows"),
    ],
)
def test_refusals_name_the_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)


def test_options_settle_what_is_ambiguous(tmp_path):
    assert read(tmp_path, "a;b\n1.234;2\n", decimal=",").numbers[0, 0] == 1234
    assert read(tmp_path, "a;b\n1.234;2\n", decimal=".").numbers[0, 0] == 1.234
    assert read(tmp_path, "0.5,0.1\n0.2,0.9\n", header_row=0).names == ["x1", "x2"]
    assert read(tmp_path, "400,402,404\n0.2,0.9,0.1\n").names == ["400", "402", "404"]
    assert_clean(read(tmp_path, CLEAN.encode("utf-16"), encoding="utf-16"))
    assert_clean(read(tmp_path, CLEAN.replace("b,", "b,-999.0"), missing=("-999",)))


def test_a_last_gene_called_max_is_no_summary(tmp_path):
    assert read(tmp_path, CLEAN + "MAX,1,2\n").text(0)[-1] == "MAX"


def test_numbers_that_describe_a_gene_are_no_sample(tmp_path):
    counts = "Geneid,Description,Start,End,Length,s1,s2,failed\na,na,10,90,80,1,2,0\nb,na,95,99,4,3,4,0\n"
    table = read(tmp_path, counts, transpose=True, skip=("fail*",))
    assert table.text(0) == ["s1", "s2"]
    assert "'Description', 'Start', 'End', 'Length'" in table.notes[-1]
    with pytest.raises(ValueError, match="use --skip"):
        table.find("s1", "--drop")


def test_names_in_a_second_header_row_point_to_the_option(tmp_path):
    (path := tmp_path / "table.csv").write_text("Who,Input,Output\n" + CLEAN)
    with pytest.raises(ValueError, match=r"at line 2.*--header-row"):
        read_table(path, ReadOptions(), ["y"]).find("y", "--target")


def test_one_column_of_decimal_commas(tmp_path):
    assert read(tmp_path, "x\n1,5\n2,25\n3\n").numbers.tolist() == [[1.5], [2.25], [3]]


def test_a_remark_of_several_paragraphs_is_one_cell(tmp_path):
    assert read(tmp_path, 'y,remark\n1,"first\n\nsecond"\n2,other\n').text(1) == ["first\n\nsecond", "other"]


def test_gzip(tmp_path):
    packed = gzip.compress(CLEAN.encode())
    assert_clean(read(tmp_path, packed, "table.csv.gz"))
    with pytest.raises(ValueError, match="damaged"):
        read(tmp_path, packed[:-12], "table.csv.gz")


@pytest.mark.parametrize("name", ["table.parquet", "table.xlsx", "table.npz", "table.npy", "table.mtx", "t.csv.gz"])
@pytest.mark.parametrize("content", [b"", CLEAN.encode()])
def test_a_file_that_is_not_what_its_name_says(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=name):
        read_source(tmp_path / name, ReadOptions())


def test_parquet_file_and_folder(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN))
    for part, row in ((1, 0), (2, 1), (10, 2)):
        frame[row : row + 1].to_parquet(tmp_path / f"part.{part}.parquet", index=False)
    assert_clean(read_table(tmp_path, ReadOptions()))
    assert_clean(read(tmp_path, frame.to_parquet(), "whole.pq"))


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_workbook_with_sheets_a_title_and_empty_rows(tmp_path):
    data = [["Trial"], [], [None, "id", "dose", "y"], [None, "a", 1.5, 2], [], [None, "b", "NA", -3.25]]
    data.append([None, "c", "1200,5", 4])
    other = [["u", "v"], [1, 2], [3, 4]]
    assert_clean(read_table(workbook(tmp_path / "a.xlsx", notes=[["Read me"]], data=data), ReadOptions()))
    path = workbook(tmp_path / "b.xlsx", other=other, data=data)
    assert_clean(read_table(path, ReadOptions(), ["Y"]))
    assert_clean(read_table(path, ReadOptions(sheet="Data")))
    with pytest.raises(ValueError, match=r"'other', 'data'.*--sheet"):
        read_table(path, ReadOptions())


def test_transpose(tmp_path):
    table = read(tmp_path, "gene,about,a,b,c\ndose,first,1.5,,1200.5\ny,second,2,-3.25,4\n", transpose=True)
    assert_clean(table)
    assert "'about'" in table.notes[-1]
    assert table.describe(2, 1) == "Column 'dose' has '1200.5' at line 2, under 'c'"


def test_arrays(tmp_path):
    X = np.arange(12.0).reshape(4, 3)
    np.savez(tmp_path / "a.npz", X=X, y=X[:, 0])
    np.save(tmp_path / "b.npy", X)
    scipy.sparse.save_npz(tmp_path / "c.npz", scipy.sparse.csc_array(X))
    scipy.io.mmwrite(tmp_path / "d.mtx", scipy.sparse.coo_array(X.T))
    a, b, c = (read_source(tmp_path / name, ReadOptions()) for name in ("a.npz", "b.npy", "c.npz"))
    d = read_source(tmp_path / "d.mtx", ReadOptions(transpose=True))
    assert isinstance(b.matrix, np.memmap)
    for matrix in (a.matrix, b.matrix, c.matrix.toarray(), d.matrix.toarray()):
        np.testing.assert_array_equal(matrix, X)
    assert a.table.names == ["y"]
    np.savez(tmp_path / "e.npz", X=np.array([[1], [1, 2]], dtype=object))
    with pytest.raises(ValueError, match="ragged"):
        read_source(tmp_path / "e.npz", ReadOptions())


def test_sample_sheet_is_matched_by_name(tmp_path):
    (tmp_path / "data.csv").write_text(CLEAN)
    source, sheet = read_source(tmp_path / "data.csv", ReadOptions()), tmp_path / "sheet.csv"
    sheet.write_text("age,sample\n3,c\n9,z\n1,a\n2,b\n")
    assert with_samples(source, sheet, ReadOptions()).table.numbers[:, 3].tolist() == [1, 2, 3]
    for content, message in [("3,c\n1,a\n", "no row for the samples 'b'"), ("1,A1\n2,B1\n3,C1\n", "sample names")]:
        sheet.write_text("age,sample\n" + content)
        with pytest.raises(ValueError, match=message):
            with_samples(source, sheet, ReadOptions())


def test_limits_refuse_before_memory_is_taken(tmp_path, monkeypatch):
    (tmp_path / "a.mtx").write_text("%%MatrixMarket matrix coordinate real general\n99999999999 5 1\n1 1 1\n")
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = 1
    book.save(tmp_path / "b.xlsx")
    with zipfile.ZipFile(tmp_path / "c.npz", "w") as archive, archive.open("X.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)})
    for name, message in [("a.mtx", "limit of 200,000,000 rows"), ("b.xlsx", "XFD1000000"), ("c.npz", "cut off")]:
        with pytest.raises(ValueError, match=message):
            read_source(tmp_path / name, ReadOptions())
    monkeypatch.setattr(limits, "TEXT_BYTES", limits.TEXT_BYTES._replace(most=10_000))
    with pytest.raises(ValueError, match="limit of 10,000 bytes"):
        read(tmp_path, gzip.compress(b"1" * 10_001), "d.csv.gz")


FUZZ = settings(max_examples=150, derandomize=True, deadline=None, database=None)
PIECES = [*',,,;\t \n\n\r"#.-%(', "1", "2.5", "1,234", "a", "b c", "NA", "Total", "é", "1e999", "\ufeff", "٣"]


@FUZZ
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join), st.booleans(), st.sampled_from([None, 0, 1, 2]))
def test_any_text_gives_a_table_or_a_message(tmp_path_factory, content, transpose, header_row):
    try:
        table = read(tmp_path_factory.getbasetemp(), content, transpose=transpose, header_row=header_row)
    except ValueError as error:
        outcome = str(error)
    else:
        assert table.numbers.shape == table.words.shape == (len(table.text(0)), len(set(table.names)))
        return
    # Every refusal is one of ours: a sentence about the file.
    assert outcome.endswith((".", "?"))


@FUZZ
@given(
    st.lists(st.tuples(st.text('ab ,;"\t', min_size=1), st.floats(allow_infinity=False)), min_size=1, max_size=6),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), ("\t", ","), (",", ",")]),
)
def test_what_a_program_writes_is_read_exactly(tmp_path_factory, rows, form):
    delimiter, mark = form
    text = io.StringIO()
    cells = [(f"s{name}.", repr(value).replace(".", mark), f"0{mark}5") for name, value in rows]
    csv.writer(text, delimiter=delimiter).writerows([("name", "value", "half"), *cells])
    table = read(tmp_path_factory.getbasetemp(), text.getvalue())
    assert table.text(0) == [row[0] for row in cells]
    np.testing.assert_array_equal(table.numbers[:, 1], [value for _, value in rows])
