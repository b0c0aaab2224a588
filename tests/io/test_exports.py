"""Tables as survey tools, sequencing pipelines, pandas and Excel write them."""

import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from regem.io.dataset import Input, read_for_fitting
from regem.io.layout import ReadOptions
from regem.io.recipe import Choices


@pytest.fixture
def read(tmp_path):
    def read(content, sheet=None, ids=(), target=None, on_workers=False, **options):
        path = content
        if isinstance(content, str):
            (path := tmp_path / "data.txt").write_text(content)
        if sheet is not None:
            (tmp_path / "sheet.csv").write_text(sheet)
        given = Input(path, ReadOptions(**options), sheet and tmp_path / "sheet.csv", on_workers, ids)
        return read_for_fitting(given, Choices({"target": target} if target else {}, identifiers=ids))

    return read


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize("ticks", [["1", "2", "3", "1,3", "2,3"], ["1", "4,2", "1,2,4", "2", "2"]])
def test_ticked_options_are_categories_and_change_no_other_column(read, delimiter, ticks):
    frame = pd.DataFrame({"ticked": ticks * 2, "x": 3.125 + np.arange(10)})
    data = read(frame.to_csv(sep=delimiter, index=False))
    assert data.X["x"].tolist() == frame["x"].tolist()
    assert set(data.recipe.features.levels["ticked"]) == set(ticks)


def test_each_column_keeps_its_own_decimal_mark(read):
    assert read("a\tb\n0,5\t3.125\n2,75\t0.25\n").X.to_numpy().tolist() == [[0.5, 3.125], [2.75, 0.25]]
    assert read("a;b\n0,5;3.125\n2,75;980\n").X["b"].tolist() == [3125, 980]
    for content in ('a,b\n"0,5",3.125\n"2,75",4.250\n', "a;b\n1,3;3.125\n2,3;4.250\n3;1.000\n"):
        with pytest.raises(ValueError, match=r"'b' has '3.125' at line 2.*Column 'a'.*--decimal"):
            read(content)


ORDER = [3, 0, 4, 1, 5, 2]


def sheet(heading, names):
    return f"{heading},y\n" + "".join(f"{names[row]},{row}.5\n" for row in ORDER)


@pytest.mark.parametrize(
    ("ours", "theirs", "ids"), [("eid", "eid", ()), ("eid", "eid", ["eid"]), ("eid", "person", ["eid"]), ("", "id", ())]
)
def test_a_sheet_is_joined_by_numbers(read, ours, theirs, ids):
    names = [1007, 1001, 1300, 1004, 1002, 1010]
    table = f"{ours},x\n" + "".join(f"{name},0.{row}\n" for row, name in enumerate(names))
    data = read(table, sheet(theirs, names), ids, "y")
    assert data.y.tolist() == [row + 0.5 for row in range(6)]
    assert list(data.X) == ["x"]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("X100{}", "100{}"),
        ("100{}", "100{}.0"),
        ("{}", "00{}"),
        ("TCGA.A{}.01", "TCGA-A{}-01"),
        ("aligned/s{}.sorted.bam", "S{}"),
        ("LFQ intensity wt_{}", "wt_{}"),
    ],
)
def test_a_sheet_is_joined_by_headings_that_a_program_has_changed(read, ours, theirs):
    table = "gene," + ",".join(map(ours.format, range(2, 8))) + "\na,1,5,2,6,3,7\nb,4,2,9,1,1,3\n"
    data = read(table, sheet("code", list(map(theirs.format, range(2, 8)))), target="y", transpose=True)
    assert data.y.tolist() == [row + 0.5 for row in range(6)]


def test_row_numbers_in_both_files_give_way_to_names(read):
    table = "index,name,x\n" + "".join(f"{row},s{row},0.{row}\n" for row in range(6))
    samples = "index,code,y\n" + "".join(f"{at},s{row},{row}\n" for at, row in enumerate(ORDER))
    assert read(table, samples, target="y").y.tolist() == list(range(6))


def test_position_joins_only_files_without_names_unless_it_is_asked_for(read):
    named, plain = "name,x\n" + "".join(f"s{row},0.{row}\n" for row in range(6)), "x\n" + "0.5\n0.25\n" * 3
    bare = "y\n" + "".join(f"{row}.5\n" for row in ORDER)
    for table, samples in (named, bare), (plain, sheet("id", "abcdef")), (named, sheet("id", "abcdef")):
        with pytest.raises(ValueError, match="--by-position"):
            read(table, samples, target="y")
        assert read(table, samples, target="y", by_position=True).y[0] == 3.5
    assert read(plain, bare, target="y").y[0] == 3.5
    with_row_numbers = [pd.read_csv(io.StringIO(text)).to_csv() for text in (plain, bare)]
    assert read(*with_row_numbers, target="y").y[0] == 3.5


COUNTS = pd.DataFrame(np.random.default_rng(0).poisson(50, (8, 6)), [f"g{j}" for j in range(8)], list("ABCDEF"))


@pytest.mark.parametrize("top", [True, False])
@pytest.mark.parametrize(
    "labels",
    [
        ["__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique"],
        ["no_feature", "ambiguous"],
        ["N_unmapped", "N_multimapping", "N_noFeature", "N_ambiguous"],
        ["Unassigned_NoFeatures"],
        ["Total"],
        ["Mean", "SD"],
    ],
)
def test_counters_and_totals_are_left_out_and_named(read, tmp_path, labels, top):
    extra = pd.DataFrame(12345, labels, COUNTS.columns)
    frame = pd.concat([extra, COUNTS] if top else [COUNTS, extra])
    frame.to_parquet(tmp_path / "counts.parquet")
    for content in frame.to_csv(sep="\t"), tmp_path / "counts.parquet":
        data = read(content, transpose=True)
        np.testing.assert_array_equal(data.X, COUNTS.T)
        assert repr(labels[0]) in data.notes[0]
    if "_" in labels[0]:
        np.testing.assert_array_equal(read(frame.T.to_csv()).X, COUNTS.T)


def test_a_total_is_known_by_its_sum_under_any_name(read):
    frame = pd.concat([COUNTS.sum().to_frame("All regions").T, COUNTS])
    np.testing.assert_array_equal(read(frame.to_csv()).X, COUNTS)
    np.testing.assert_array_equal(read(frame.assign(all=frame.sum(axis=1)).to_csv(), transpose=True).X, COUNTS.T)


@pytest.mark.parametrize(
    ("names", "block"),
    [
        (["Peptides {}", "Razor + unique peptides {}", "Intensity {}", "LFQ intensity {}"], "LFQ intensity"),
        (["{}_expected_count", "{}_FPKM", "{}_TPM"], "TPM"),
        (["abundance.{}", "length.{}", "counts.{}"], "counts"),
        (["{} MaxLFQ Intensity", "{} Spectral Count", "{} Intensity"], "Intensity"),
    ],
)
def test_one_of_several_blocks_is_chosen(read, names, block):
    blocks = [(COUNTS * (len(names) - at)).rename(columns=name.format) for at, name in enumerate(names)]
    content = pd.concat(blocks, axis=1).assign(Score=0.5, Intensity=7, Reverse="").to_csv(sep="\t")
    with pytest.raises(ValueError, match=f"blocks.*'{block}'.*--block"):
        read(content, transpose=True)
    data = read(content, transpose=True, block=block)
    np.testing.assert_array_equal(data.X, COUNTS.T)
    assert data.carried["sample"] == list(COUNTS)


def test_blocks_of_unknown_names_show_in_their_numbers(read):
    content = pd.concat([COUNTS.add_suffix("_k"), (COUNTS / 7).add_suffix("_f")], axis=1).to_csv()
    with pytest.raises(ValueError, match="blocks 'k', 'f'"):
        read(content, transpose=True)
    assert len(read(content, transpose=True, block="none").X) == 12


def test_columns_beside_one_block_that_are_no_samples(read):
    content = COUNTS.add_prefix("iBAQ ").assign(id=range(8), **{"Unique peptides": 3, "Q-value": 0.01}).to_csv()
    np.testing.assert_array_equal(read(content, transpose=True).X, COUNTS.T)


def test_the_names_of_genes_may_come_last(read):
    np.testing.assert_array_equal(
        read(COUNTS.cumsum().assign(gene=COUNTS.index).to_csv(index=False), transpose=True).X, COUNTS.cumsum().T
    )


def test_the_arms_of_a_design_are_no_blocks(read):
    names = [f"{tissue}_P{patient}" for tissue in ("normal", "tumour") for patient in range(3)]
    assert read(COUNTS.set_axis(names, axis=1).to_csv(), transpose=True).carried["sample"] == names


@pytest.mark.parametrize(
    "head",
    [
        "#Patient\tAge\n#STRING\tNUMBER\n#1\t1\nid\tage\n",
        "#1\t1\n# made\ttoday\nid\tage\n",
        "% exported\tby hand\nid\tage\n",
        "# made by biom\tv2\n#OTU ID\tage\n",
    ],
)
def test_comments_as_wide_as_the_header(read, head):
    assert read(head + "a\t30\nb\t41\nc\t35\n").X["age"].tolist() == [30, 41, 35]


def test_a_header_that_begins_as_a_comment_does(read):
    assert list(read("#SampleID\tsite\na\tgut\nb\tskin\nc\tgut\n").X) == ["site=skin"]


FRAME = pd.DataFrame({"x": np.arange(12) / 4, "y": np.arange(12) ** 2 / 2})


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(12) ** 2, name="eid"),
        pd.RangeIndex(100, 112, name="eid"),
        pd.Index(np.arange(12) ** 2),
        pd.MultiIndex.from_product([["a", "b"], range(6)], names=["eid", "visit"]),
    ],
)
def test_a_stored_index_identifies_the_rows(read, tmp_path, index):
    FRAME.set_axis(index).to_parquet(tmp_path / "a.parquet")
    data = read(tmp_path / "a.parquet", target="y")
    assert list(data.X) == ["x"]
    assert data.carried[index.names[0] or "unnamed"] == list(map(str, index.get_level_values(0)))


def test_parquet_columns_of_other_types(read, tmp_path):
    site, wait = pd.Categorical([1, 2, 3] * 4), pd.to_timedelta([None, *range(11)], "min")
    FRAME.assign(site=site, wait=wait, tags=[[1, 2]] * 12).to_parquet(tmp_path / "a.parquet")
    data = read(tmp_path / "a.parquet", target="y")
    assert list(data.X) == ["x", "site=2", "site=3", "wait"]
    np.testing.assert_array_equal(data.X["wait"], wait.total_seconds())
    assert any("'tags'" in note for note in data.notes)
    assert read(tmp_path / "a.parquet", target="site").y.tolist() == list(site)


@pytest.mark.parametrize("on_workers", [False, True])
def test_subfolders_and_hive_partitions(read, tmp_path, on_workers):
    pytest.importorskip("dask")
    FRAME.assign(site=np.repeat(["east", "north", "w"], 4)).to_parquet(tmp_path / "hive", partition_cols=["site"])
    data = read(tmp_path / "hive", target="y", on_workers=on_workers)
    assert data.y.tolist() == FRAME["y"].tolist()
    np.testing.assert_array_equal(data.X, np.c_[FRAME["x"], np.repeat(np.eye(3)[:, 1:], 4, axis=0)])

    (tmp_path / "parts" / "later").mkdir(parents=True)
    for at, name in enumerate(["april.parquet", "b.parquet", "later/p.9.parquet", "later/p.10.parquet"]):
        FRAME.rename_axis("eid")[3 * at : 3 * at + 3].to_parquet(tmp_path / "parts" / name)
    (tmp_path / "parts" / "_SUCCESS").touch()
    data = read(tmp_path / "parts", target="y", on_workers=on_workers)
    np.testing.assert_array_equal(data.X, FRAME[["x"]])
    assert data.carried["eid"] == list(map(str, range(12)))


def test_merged_cells_and_a_formatted_cell_far_away(read, tmp_path):
    book = openpyxl.Workbook()
    for row in ["Our trial"], ["site", "dose", "x"], ["a", 5, 0.1], [None, None, 0.2], ["b", None, 0.3], [None, 6, 0.4]:
        book.active.append(row)
    for cells in "A1:C1", "A3:A4", "A5:A6", "B3:B5":
        book.active.merge_cells(cells)
    book.active["XFD1000000"].font = openpyxl.styles.Font(bold=True)
    book.save(tmp_path / "a.xlsx")
    assert read(tmp_path / "a.xlsx").X.to_numpy().tolist() == [[0, 5, 0.1], [0, 5, 0.2], [1, 5, 0.3], [1, 6, 0.4]]
