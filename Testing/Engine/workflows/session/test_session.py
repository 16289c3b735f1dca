import json
from dataclasses import asdict
from html.parser import HTMLParser

import numpy as np
import pytest
import SimpleITK

from MotionModelsLib.clinic.targets import Targets
from MotionModelsLib.errors import InputError
from MotionModelsLib.geometry import Frame, Grid, Image
from MotionModelsLib.io.targets import Points, Structure
from MotionModelsLib.workflows.session import Session, TrackingOptions

DRAWN = np.array([[0, 5, 10], [4, -20, -8]])


def run(bench, frames, **options):
    session = Session(TrackingOptions(**options), bench.out)
    return bench.feed(session, frames), session.close(report=False), session


def test_options_survive_json(tmp_path):
    options = TrackingOptions(reference=tmp_path, gate=["a"], ahead_ms=300)
    assert TrackingOptions(**json.loads(json.dumps(asdict(options)))) == options


def test_points_csv_and_the_summary_follow_the_interface(bench):
    _, summary, _ = run(bench, bench.frames(150), **bench.given)
    rows = bench.rows()
    assert list(rows[0]) == ["frame", "time_s", "label", "r", "a", "s", "radius95_mm", "status"]
    assert [(int(row["frame"]), row["label"]) for row in rows] == [
        (n, k) for n in range(150) for k in ("tumour", "vessel")
    ]
    assert {(row["r"], row["radius95_mm"], row["status"]) for row in rows[:10]} == {("", "", "calibrating")}
    assert [float(row["s"]) for row in rows[10::2]] == pytest.approx(
        10 - bench.depth(np.arange(5, 150) * 0.2), abs=0.002
    )
    assert summary == json.loads((bench.out / "summary.json").read_text())
    assert [summary[key] for key in ("frames", "planes", "dropped", "method")] == [150, 1, 0, "lowrank"]
    assert 0 < summary["latency_ms"]["median"] <= summary["latency_ms"]["p99"]
    assert summary["breathing"] == pytest.approx({"amplitude_mm": 12, "period_s": 4.1}, rel=0.03)
    assert summary["targets"][1]["amplitude_mm"] == pytest.approx(12, rel=0.04)
    assert bench.folder.name not in json.dumps(summary)


@pytest.mark.parametrize("points_frame", [0, 12])
def test_without_a_reference_points_lie_on_their_frame_however_the_model_changes(bench, points_frame):
    updates, _, _ = run(bench, bench.frames(30), points=bench.points, points_frame=points_frame)
    first = max(points_frame, 5)
    assert {(update.status, update.positions) for update in updates[:first]} == {("calibrating", None)}
    for update in updates[first:]:
        descent = bench.depth(update.time_s) - bench.depth(0.2 * points_frame)
        assert update.positions == pytest.approx(DRAWN - [0, 0, descent], abs=0.01)


def test_a_saved_model_remembers_the_frame_that_its_targets_were_drawn_on(bench):
    run(bench, bench.frames(10), points=bench.points)
    other = bench.folder / "other.csv"
    other.write_text("label,r,a,s\nnew,0,0,30\n")
    for points, expected in [(bench.points, 10 - bench.depth(7) + bench.depth(0)), (other, 30)]:
        session = Session(TrackingOptions(points=points, prior=bench.out / "model.mmodel"), bench.folder / points.stem)
        assert session.process(bench.frame(7)).positions[0, 2] == pytest.approx(expected, abs=0.01)
        session.abandon()


def test_targets_can_be_drawn_on_the_reference_that_a_saved_model_built(bench):
    run(bench, bench.frames(10), points=bench.points)
    options = TrackingOptions(points=bench.points, prior=bench.out / "model.mmodel", on_reference=True)
    session = Session(options, bench.folder / "next")
    assert session.process(bench.frame(7)).positions[0, 2] == pytest.approx(10 - bench.depth(7) - np.sin(10), abs=0.01)
    session.abandon()


def test_points_cannot_lie_on_a_blank_frame(bench):
    with (
        pytest.raises(InputError, match=r"frame 0.*blank"),
        Session(TrackingOptions(points=bench.points), bench.out) as s,
    ):
        s.process(bench.frame(0, blank=True))
    assert not bench.out.exists()


@pytest.mark.parametrize(("gate", "reason"), [((), "outside"), (("in",), "ok")])
def test_a_point_beyond_the_grid_or_without_a_radius_is_not_ok(bench, gate, reason):
    bench.points.write_text("label,r,a,s\nin,0,0,0\nbeyond,0,300,0\nunsure,55,0,0\n")
    updates, summary, _ = run(bench, bench.frames(16), gate=gate, **bench.given)
    assert updates[-1].gate.reason == reason
    assert [(row["status"], row["radius95_mm"]) for row in bench.rows()[-3:]] == [
        ("ok", "1.000"),
        *[("outside", "")] * 2,
    ]
    assert [target["outside"] for target in summary["targets"]] == [False, True, True]


def test_the_duty_cycle_is_the_share_of_a_breath_within_the_margin_less_the_radius(bench):
    updates, summary, _ = run(bench, bench.frames(416), **bench.given)
    assert [update.gate.open for update in updates[5:]] == [bench.depth(update.time_s) <= 4 for update in updates[5:]]
    assert summary["gate"]["duty_cycle"] == pytest.approx(
        2 / np.pi * np.arcsin(np.sqrt(4 / 12)), abs=1 / 41
    )  # 41 phases


def test_the_gate_acts_on_the_forecast(bench):
    updates, _, _ = run(bench, bench.frames(250), ahead_ms=400, **bench.given)
    assert {update.gate.reason for update in updates[:30]} == {"calibrating"}
    for update in updates[120:]:
        coming = bench.depth(update.time_s + 0.4)
        assert update.forecast.positions[0, 2] == pytest.approx(10 - coming, abs=0.2)
        assert update.gate.open == (coming < 4) or abs(coming - 4) < 0.25
    last = bench.rows("forecast.csv")[-1]
    assert (last["frame"], float(last["time_s"]), last["status"]) == ("249", pytest.approx(50.2), "ok")


def test_sparse_frames_give_no_forecast_and_keep_the_gate_closed(bench):
    _, summary, _ = run(bench, [bench.frame(time_s) for time_s in range(40)], ahead_ms=400, **bench.given)
    assert {(row["s"], row["status"]) for row in bench.rows("forecast.csv")[14:]} == {("", "sparse")}
    assert summary["gate"]["duty_cycle"] == 0


def test_a_flagged_frame_closes_the_gate(bench):
    updates, _, _ = run(bench, [*bench.frames(15), bench.frame(3, blank=True), bench.frame(3.2)], **bench.given)
    assert [update.gate[:2] for update in updates[-3:]] == [(True, "ok"), (False, "blank"), (True, "ok")]


def test_a_gap_in_the_times_is_a_stall_within_two_periods_and_is_not_learnt(bench):
    frames = [*bench.frames(15), bench.frame(23.6), bench.frame(23.8)]
    updates, summary, session = run(bench, frames, **bench.given)
    assert [(update.status, update.gate.open) for update in updates[-3:]] == [
        ("ok", True),
        ("stalled", False),
        ("ok", True),
    ]
    assert 23.6 not in session.tracker.taught
    (stall,) = (row for row in bench.rows("frames.csv") if not row["plane"])
    assert 2.8 < float(stall["time_s"]) <= 3.2
    assert summary["gate"]["duty_cycle"] < 0.06
    assert (summary["stalls"], summary["frames"]) == (1, 17)


def test_a_pause_after_every_sweep_closes_the_gate_but_the_first_plane_is_still_learnt(bench):
    frames = []
    for index in range(80):
        image, time_s = bench.frame(0).image, 0.2 * index + 2 * (index // 20)
        grid = Grid(image.grid.size, image.grid.origin + np.array([index % 20, 0, 0]), image.grid.axes)
        frames.append(Frame(Image(grid, image.array), time_s))
    updates, summary, session = run(bench, frames, **bench.given)
    assert [update.frame for update in updates if update.status == "stalled"] == [20]
    assert (summary["planes"], summary["stalls"], len(session.tracker.taught)) == (20, 3, 79)


def test_a_live_stall_closes_the_gate_and_is_counted_once(bench):
    session = Session(TrackingOptions(**bench.given), bench.out)
    assert session.stall_after_s is None
    assert bench.feed(session, bench.frames(15))[-1].gate.open
    assert 0.2 < session.stall_after_s < 0.4
    for time_s in (3.18, 4.0):
        update = session.stall(time_s)
        assert (update.status, update.gate.open, update.positions) == ("stalled", False, None)
    bench.feed(session, [bench.frame(9)])
    assert session.close(report=False)["stalls"] == 1


def test_skipped_slices_keep_their_numbers_and_are_counted(bench):
    session, frames = Session(TrackingOptions(points=bench.points), bench.out), bench.frames(12)
    session.skip(frames[0])
    bench.feed(session, frames[1:10])
    session.skip(frames[10])
    update = session.process(frames[11])
    assert (update.frame, update.positions[0, 2]) == (
        11,
        pytest.approx(10 - bench.depth(2.2) + bench.depth(0), abs=0.01),
    )
    assert session.close(report=False)["dropped"] == 2
    assert [row["status"] for row in bench.rows()[-6::2]] == ["ok", "skipped", "ok"]


@pytest.mark.parametrize("with_points", [True, False])
def test_drift_raises_the_alarm_and_leaves_the_amplitude_alone(bench, with_points):
    frames = [bench.frame(t, drift_mm=np.interp(t, [40, 90], [0, 5])) for t in np.arange(0, 125, 0.4)]
    updates, summary, _ = run(bench, frames, reference=bench.reference, points=bench.points if with_points else None)
    assert 70 < summary["drift"]["first_alarm_s"] < 100
    assert updates[-1].drift_alarm
    assert updates[-1].drift_mm == pytest.approx(5, abs=0.2)
    assert summary["breathing"]["amplitude_mm"] == pytest.approx(12, rel=0.1)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_structures_get_traces_and_envelopes_and_labels_stay_text(bench):
    grid = Grid.around([[0, 0, 0]], 1.0, margin_mm=10)
    cube = Image(grid, (np.abs(grid.points()).max(-1) <= 5).astype(np.uint8))
    labels = ["<script>alert(1)</script>", "=1+1", r'$\broken{$ "肝",' + "\n3,x"]
    targets = Targets(Points(labels[1:], DRAWN), [Structure(labels[0], cube)])
    with Session(TrackingOptions(reference=bench.reference, ahead_ms=400), bench.out, targets=targets) as session:
        bench.feed(session, bench.frames(87))
    entry = session.close()["targets"][2]
    assert (entry["volume_ml"], entry["envelope_ml"]) == pytest.approx((1.331, 11 * 11 * 23 / 1000), rel=0.01)
    assert float(bench.rows("structures.csv")[-1]["s"]) == pytest.approx(-bench.depth(17.2), abs=0.01)
    assert [row["label"] for row in bench.rows()[:2]] == ["'=1+1", labels[2]]
    for name, superior_mm in [("reference.nrrd", 0), ("mid-position.nrrd", -6), (entry["envelope"], -6)]:
        image = SimpleITK.ReadImage(bench.out / name)
        profile = SimpleITK.GetArrayFromImage(image).sum((1, 2))
        centre = (
            np.average(np.arange(len(profile)), weights=profile**6.0) * image.GetSpacing()[2] + image.GetOrigin()[2]
        )
        assert centre == pytest.approx(superior_mm, abs=0.3)
    page = Page(bench.out / "report.html")
    assert "script" not in page.tags
    assert all(label in page.text for label in [*labels, "not a medical device"])
    assert len(page.sources) == 5
    assert all(source.startswith("data:image/") for source in page.sources)


def test_frames_that_the_model_no_longer_fits_still_place_the_targets_and_count_in_the_envelope(bench, monkeypatch):
    cube = Image(Grid((10, 10, 10), [-4.5] * 3, np.eye(3)), np.ones((10, 10, 10), np.uint8))
    targets = Targets(None, [Structure("GTV", cube)])
    session = Session(TrackingOptions(), bench.out, targets=targets)
    monkeypatch.setattr(type(session.tracker), "learn", lambda tracker: setattr(tracker, "version", 5))
    bench.feed(session, bench.frames(42))
    session.close(finished=False, report=False)
    revisit = type(session.tracker).revisit
    monkeypatch.setattr(
        type(session.tracker), "revisit", lambda t, frame: revisit(t, frame) if frame.time_s > 9 else None
    )
    with Session(TrackingOptions(), bench.out, targets=targets) as session:
        (update,) = bench.feed(session, [bench.frame(10)])
    assert update.positions[0, 2] == pytest.approx(bench.depth(0) - bench.depth(10), abs=0.01)
    assert session.close()["targets"][0]["envelope_ml"] == pytest.approx(2.2, rel=0.05)


def test_a_stream_too_short_to_calibrate_gets_a_report_that_says_so(bench):
    with Session(TrackingOptions(**bench.given), bench.out) as session:
        bench.feed(session, bench.frames(1))
    assert "No slice has a trusted estimate" in Page(bench.out / "report.html").text


def test_a_short_stream_is_not_blamed_on_the_frame_of_the_points(bench):
    with Session(TrackingOptions(points=bench.points), bench.out) as session:
        bench.feed(session, bench.frames(2))
    text = Page(bench.out / "report.html").text
    assert "ended before the model was calibrated" in text and "Try another --points-frame" not in text


def test_a_session_that_saw_nothing_leaves_nothing(bench):
    assert Session(TrackingOptions(**bench.given), bench.out).close()["frames"] == 0
    assert not bench.out.exists()
