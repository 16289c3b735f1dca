import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from MotionModelsLib.errors import InputError
from MotionModelsLib.io.results import PointsWriter
from MotionModelsLib.io.tables import read_signal
from MotionModelsLib.io.targets import Points, read_points, write_points


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "table.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        "time_s,surrogate\n0,-1.5\n0.25,2\n",
        "\ufeffTIME_S;Surrogate\r\n0;-1,5\r\n0,25;2\r\n",
        "sep=;\ntime_s;surrogate\n0;-1.5\n0.25;2",
        "Breathing, run 2\nExported 2024-01-02\n\ntime_s,surrogate,\n,,\n0,-1.5,\n\n0.25,2,\n,,\n",
        'time_s,surrogate\r"0","-1,5"\r"0,25","2"\r',
        "Time (ms)\tBelt\n0\t−1,5\n250\t+2\n",
        "# time_s surrogate\n0   -1.5e0\n# a remark\n  .25\t2\n",
        "0, -1.5\n0.25, 2\n",
        "0 -1,5\n0,25 2\n",
        "A title\n0;-1,5\n0,25;2\n0;0\n",
        "surrogate,note,time_s\n-1.5,in,0\nsurrogate,note,time_s\n2,out,0.25\n",
        ",time_s,belt\n0,0,-1.5\n1,0.25,2\n",
        "time,surrogate\n23:59:59.9,-1.5\n00:00:00.15,2\n",
        "timestamp,value\n2024-12-31T23:59:59.9Z,-1.5\n2025-01-01 00:00:00.15Z,2\n",
        "time,surrogate\nms,cm\n0,-0.15\n250,0.2\nTotal,0.05\n",
        "time_s,surrogate\n0 s,-1.5mm\n0.25 s,2mm\n",
        "t [s];Gurt\n0;-1,5\n0,25;2\n",
    ],
)
def test_every_spelling_gives_the_same_signal(saved, text):
    times, values = read_signal(saved(text))
    assert (times.tolist(), values.tolist()) == ([0, 0.25], [-1.5, 2])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows"),
        ("time_s,surrogate\n", "no rows"),
        ("time_s,surrogate\n0,1\n1,\n", "line 3: column 'surrogate' is empty"),
        ("time_s,surrogate\n0,1\n1,nan\n", "line 3.*'nan'"),
        ("0,oops\n1,2\n2,3\n", "line 1.*'oops'"),
        ("time_s,surrogate\n0,1,5\n1,2,5\n", "line 2: has 3 cells"),
        ('time_s,surrogate\n0,"1,234"\n1,"2,345"\n', "line 2.*decimals or thousands"),
        ("time_s;surrogate\n0;1.234\n1;2,5\n", "line 2.*decimals or thousands"),
        ("time_s,surrogate\n1,1\n0,2\n", "line 3: the time goes back"),
        ("time_s,x,y\n0,1,2\n", "name the column.*x, y"),
        ("surrogate\n1\n2\n", "no time column"),
        ("time_s,surrogate\n0,1\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_an_ambiguous_or_faulty_signal_is_explained(saved, text, cause):
    with pytest.raises(InputError, match=f"table.csv.*{cause}"):
        read_signal(saved(text))


def test_thousands_are_read_where_the_file_leaves_no_doubt(saved):
    assert read_signal(saved("time_s;surrogate\n0;1.234,5\n1;2.000\n"))[1].tolist() == [1234.5, 2000]
    assert read_signal(saved('time_s,surrogate\n0,"1,234.5"\n1,"2,000"\n'))[1].tolist() == [1234.5, 2000]


def test_times_without_a_unit_are_not_changed_silently(saved, caplog):
    path = saved("time,surrogate\n0,1\n100,2\n200,3\n")
    assert read_signal(path, time_unit="s")[0].tolist() == [0, 100, 200]
    assert not caplog.text
    assert read_signal(path)[0].tolist() == [0, 0.1, 0.2]
    assert "read as ms" in caplog.text


def test_a_declared_unit_is_not_converted_twice(saved):
    assert read_signal(saved("time_s,surrogate_cm\n0,1\n1,2\n"), unit="cm")[1].tolist() == [1, 2]


def test_every_real_trace(shared):
    paths = sorted((shared / "real/traces").glob("liver-*.txt"))
    assert len(paths) == 8
    for path in paths:
        truth = np.loadtxt(path)
        assert np.allclose(
            read_signal(path, None if "external" in path.name else 2), truth[:, [0, min(truth.shape[1] - 1, 2)]].T
        )
    times, values = read_signal(shared / "real/traces/chest-marker.csv", "Z")
    assert (times[[0, 1, -1]].tolist(), values[[0, -1]].tolist()) == ([0, 0.117, 221.95], [64.7, 66.9])


@pytest.mark.parametrize(
    "text",
    [
        "label,r,a,s\ntip 1,-1.5,20,3\n#2,4,5,6.125\n",
        "\ufeffTargets\r\n\r\nLabel;R (mm);A (mm);S (mm)\r\ntip 1;-1,5;20;3\r\n;;;\r\n#2;4;5;6,125\r\n",
        "label,l,p,s,defined,selected\ntip 1,1.5,-20,3,1,1\nunplaced,,,,0,1\n#2,-4,-5,6.125,1,1\n",
        "label,r,a,s\n-,mm,(cm),mm\ntip 1,-1.5,2,3\n#2,4,.5,6.125\nTotal,2.5,2.5,9.125\n",
        "s_cm\tname\ta_cm\tr_cm\n0.3\ttip 1\t2\t-0.15\n0.6125\t#2\t.5\t.4\n",
    ],
)
def test_every_spelling_gives_the_same_points(saved, text):
    points = read_points(saved(text))
    assert points.labels == ["tip 1", "#2"]
    assert np.allclose(points.ras, [[-1.5, 20, 3], [4, 5, 6.125]])


@pytest.mark.parametrize("text", ["label,x,y,z\np,1,2,3\n", "p,1,2,3\n"])
def test_points_whose_axes_are_not_named_are_refused(saved, text):
    with pytest.raises(InputError, match="which way the axes point"):
        read_points(saved(text))


def test_labels_are_made_unique_and_numbers_stay_text(saved):
    labels = ["007", "a", "a", "", "a (2)", "a", "1e3", "NA"]
    points = read_points(saved("label,r,a,s\n" + "".join(f"{label},1,2,3\n" for label in labels)))
    assert points.labels == ["007", "a", "a (3)", "point 4", "a (2)", "a (4)", "1e3", "NA"]


@given(
    st.lists(st.text("ab=+-@#,;|\"' é<1", min_size=1).map(str.strip).filter(bool), min_size=1, max_size=4, unique=True)
)
def test_labels_survive_a_round_trip(tmp_path_factory, labels):
    for name in ("points.csv", "points.mrk.json"):
        path = tmp_path_factory.getbasetemp() / name
        write_points(Points(labels, np.full((len(labels), 3), -1.25)), path)
        assert read_points(path).labels == labels


def test_result_rows_keep_labels_as_text_and_unknowns_empty(tmp_path):
    labels, path = ["=1+1", 'a,"b"', "nan 100%"], tmp_path / "points.csv"
    positions = np.array([[1, 2, 3], [4, 5, 6.12345], [np.nan] * 3])
    with PointsWriter(path, labels) as writer:
        writer.write(0, 0.1, None, None, "calibrating")
    with path.open("a") as file:
        file.write("1,0.3,torn")
    with PointsWriter(path, labels, append=True) as writer:
        writer.write(1, 0.1 + 0.2, positions, np.array([0.5, np.inf, 1]), ["ok", "ok", "outside"])
        rows = list(csv.reader(path.read_text().splitlines()))
    assert rows[:2] == [
        ["frame", "time_s", "label", "r", "a", "s", "radius95_mm", "status"],
        ["0", "0.1", "'=1+1", "", "", "", "", "calibrating"],
    ]
    assert rows[5:] == [
        ["1", "0.3", 'a,"b"', "4.000", "5.000", "6.123", "", "ok"],
        ["1", "0.3", "nan 100%", "", "", "", "1.000", "outside"],
    ]
