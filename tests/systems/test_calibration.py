import csv
import io
import json
import statistics
from dataclasses import replace

import pytest

from kpugen import flows, reports
from kpugen.flows.systems.calibration_files import open_calibration
from kpugen.flows.systems.measurements import read_table
from kpugen.hw import InputError

HEADER = "device,count,tp,pp,engine,batch,context,step_ms"
SMALL = f"{HEADER}\nb300,8,8,1,Mine 1.0,1,8192,9.5\nh200,16,8,2,Mine 1.0,64,2048,41.25\n"


@pytest.fixture(scope="module")
def published(data):
    return flows.calibrate(data / "k3-measured.csv")


def table(folder, text, name="table.csv", encoding="utf-8"):
    (file := folder / name).write_bytes(text.encode(encoding))
    return file


def test_the_published_steps_are_predicted_when_left_out(published):
    assert len(published.rows) == 27
    assert all(row.fits and row.bound_ms < row.measured_ms for row in published.rows)
    assert published.leave_one_row_out.median <= 0.07 and published.leave_one_row_out.within_20_percent >= 0.9
    assert published.leave_one_layout_out.folds == 8 and published.leave_one_layout_out.median <= 0.2


@pytest.mark.slow
def test_the_built_in_calibration_is_the_fit_to_both_tables(data):
    result, shipped = flows.calibrate(data / "k3-measured.csv", data / "measured.csv"), open_calibration(None)
    assert (len(result.rows), len(result.first_tokens.rows), result.rows_under_bound) == (72, 20, 0)
    assert result.leave_one_row_out.median <= 0.07 and result.first_tokens.leave_one_row_out.median <= 0.12
    assert (result.leave_one_row_out.folds, result.leave_one_source_out.folds) == (72, 8)
    assert replace(shipped, factors={}) == replace(result.calibration, factors={})
    assert shipped.factors == {key: pytest.approx(own, 5e-3) for key, own in result.calibration.factors.items()}


def test_the_built_in_calibration_gives_the_published_times(data):
    errors = {"step": [], "first token": []}
    for row in read_table(data / "measured.csv").rows:
        model = row.model if row.model == "kimi-k3" else data / row.model
        (score,) = flows.score_systems(model, [{"device": row.device, **row.keys}])
        for timed, ms in row.times.items():
            expected, bound = score.step_ms, score.bound_ms
            if timed == "first token":
                expected, bound = score.first_token_ms, score.first_token_bound_ms
            assert bound < ms
            errors[timed].append(abs(expected / ms - 1))
    assert all(statistics.median(own) < 0.05 for own in errors.values())


def test_a_left_out_layout_equals_a_fit_that_never_had_it(data, published, tmp_path):
    header, *lines = (data / "k3-measured.csv").read_text().splitlines()
    rows = [row for row in published.rows if row.layout.dp == 16]
    held = [lines[row.line - 2] for row in rows]
    fitted = table(tmp_path, "\n".join([header, *(line for line in lines if line not in held)]))
    blanked = [line.replace(f",{row.measured_ms},", ",,") for line, row in zip(held, rows, strict=True)]
    asked = table(tmp_path, "\n".join([header, lines[0], *reversed(blanked)]), "asked.csv")
    predicted = [each.step_ms for each in flows.calibrate(fitted, predict=asked).predictions]
    assert predicted[::-1] == pytest.approx([row.measured_ms * (1 + row.layout_error) for row in rows], 2e-3)


def test_a_fit_recovers_the_efficiencies_that_made_its_table(tmp_path):
    truth = {"device": "b200", "layer_us": 25, "expert_efficiency": 0.5, "token_ns": 60, "network_us": 20}
    layouts = [(8, 2), (16, 1), (4, 4), (2, 8)]
    points = [truth | {"tp": tp, "pp": pp, "batch": batch} for tp, pp in layouts for batch in (1, 16, 512)]
    lines = [
        f"b200,16,{score.layout.tp},{score.layout.pp},,{score.batch},8k,{score.step_ms}"
        for score in flows.score_systems("kimi-k3", points)
    ]
    result = flows.calibrate(table(tmp_path, "\n".join([HEADER, *lines])), output=tmp_path / "mine.json")
    assert result.leave_one_row_out.median < 0.03
    assert result.pairs[0].efficiencies["expert_efficiency"] == pytest.approx(0.5, 0.1)
    again = flows.estimate("kimi-k3", "b200", tp=8, pp=2, calibration=tmp_path / "mine.json")
    assert again.step_ms == pytest.approx(result.rows[0].step_ms)
    assert json.loads((tmp_path / "mine.json").read_text())["format_version"] == 2


def test_a_measured_row_is_not_looked_up(tmp_path):
    text = f"{HEADER}\nb300,8,8,1,,1,8192,8\nb300,8,8,1,,2,8192,30\nb300,8,8,1,,3,8192,8\nb300,8,8,1,,2,8192,\n"
    (prediction,) = flows.calibrate(file := table(tmp_path, text), predict=file).predictions
    assert 7 < prediction.step_ms < 12


def test_an_unmeasured_device_or_engine_takes_after_its_relatives():
    def latency(device, engine="", **keys):
        result = flows.estimate("kimi-k3", device, count=32, tp=8, engine=engine, **keys)
        return next(each.value for each in result.assumptions if each.name == "layer_us"), " ".join(result.notes)

    (hopper, notes), (blackwell, _) = latency("h100", name="h800"), latency("b200")
    assert hopper == pytest.approx(latency("h200")[0], 0.05) and hopper > 1.1 * blackwell and "its family's" in notes
    assert latency("h200", "VLLM  2026-08 Other")[0] == latency("h200", "vllm 2026-08")[0] != latency("h200")[0]


def semicolons(text):
    saved = io.StringIO()
    rows = csv.reader(io.StringIO(text))
    csv.writer(saved, delimiter=";").writerows([*row[:-1], row[-1].replace(".", ",")] for row in rows)
    return saved.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("\n", "\r\n\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: f"Decode steps; batch, context\n,,,\n{text},,,\n# by me\n",
        lambda text: text.replace(HEADER, HEADER.title().replace("Step_Ms", "Step (ms)")).replace(",", " , "),
        lambda text: text.replace("8192", "8k").replace("2048", '"2,048"').replace("9.5", "9.5 ms"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace("\n", ",notes\n"),
        lambda text: f"sep=;\n{semicolons(text)}".replace("8192", "8.192").replace("41,25", "41,250"),
    ],
)
def test_a_table_as_people_save_it(tmp_path, change, encoding):
    rows = read_table(table(tmp_path, change(SMALL), encoding=encoding)).rows
    read = [(row.device, row.keys["pp"], row.keys["engine"], row.keys["context"], row.times["step"]) for row in rows]
    assert read == [("b300", 1, "Mine 1.0", 8192, 9.5), ("h200", 2, "Mine 1.0", 2048, 41.25)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("9.5", "fast", "line 2: step_ms is fast"),
        ("9.5", "-1", "line 2: step_ms is -1"),
        ("9.5", "inf", "line 2: step_ms is inf"),
        ("9.5", '"9,500"', "decimals or thousands"),
        ("9.5", "9,5", "9 cells for 8 columns"),
        ("h200,16", "h2000,16", "line 3.*did you mean h200"),
        ("h200,16", "h200,12", "line 3: no layout of 12"),
        ("h200,16", ",16", "line 3: device is empty"),
        ("step_ms", "first_token_ms", "no prompt"),
        ("tp", "attn_tp", "did you mean tp"),
        ("h200,16", "mac,16", "is a design"),
        ("2048", "2048x", "line 3.*context=2048x"),
        ("batch", "bacth", "did you mean batch"),
        ("batch", "users", "no column batch"),
        ("pp", "TP", "two columns named tp"),
        ("step_ms", "time", "0 rows with a step_ms"),
        (SMALL, "", "no column device"),
        ("9.5", '"' + "9" * 200_000, "save the table as CSV"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_table_is_refused_and_nothing_is_written(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        flows.calibrate(table(tmp_path, SMALL.replace(old, new)), output=tmp_path / "out.json")
    assert not (tmp_path / "out.json").exists()


def test_what_has_no_time_to_fit_is_named(tmp_path):
    holed, empty = table(tmp_path, SMALL.replace("41.25", "n/a")), table(tmp_path, HEADER, "empty.csv")
    first, second = flows.calibrate(holed, empty).notes
    assert "1 row with no time, first in line 3" in first and "empty.csv has no rows" in second
    assert flows.calibrate(holed, predict=holed).notes == ()


def test_the_table_is_not_written_over(tmp_path):
    with pytest.raises(InputError, match="also an input"):
        flows.calibrate(file := table(tmp_path, SMALL), output=file)


@pytest.mark.parametrize("name", ["mine.toml", "model/config.json", "other.json"])
def test_no_file_that_the_table_names_is_written_over(data, tmp_path, name):
    (tmp_path / "model").mkdir()
    config = (data / "configs" / "llama-3.1-8b.json").read_text()
    files = {"mine.toml": 'device = "b300"', "model/config.json": config, "other.json": config}
    for each, text in files.items():
        table(tmp_path, text, each)
    text = "model,device,count,batch,context,step_ms\nmodel,mine.toml,1,1,100,5\nother.json,h100,1,1,100,\n"
    with pytest.raises(InputError, match="also an input"):
        flows.calibrate(table(tmp_path, text), output=tmp_path / name)
    assert (tmp_path / name).read_text() == files[name]


def test_first_tokens_are_fitted_and_predicted(tmp_path):
    truth = {"device": "b300", "tp": 8, "count": 8, "launch_us": 250, "compute_efficiency": 0.3}
    *seen, unseen = flows.score_systems("kimi-k3", [truth | {"context": n} for n in (600, 2000, 8000, 60_000, 20_000)])
    lines = [f"b300,8,1,{each.context},{each.first_token_ms},{'ab'[at % 2]}/c" for at, each in enumerate(seen)]
    text = "\n".join(
        ["device,tp,batch,prompt,first_token_ms,source", *lines, "b300,8,64,600,9000,", "b300,8,1,20000,,"]
    )
    result = flows.calibrate(file := table(tmp_path, text), predict=file)
    assert [each.first_token_ms for each in result.predictions] == pytest.approx([unseen.first_token_ms], 0.04)
    assert not result.rows and result.first_tokens.leave_one_source_out.folds == 2
    assert "1 were not fitted" in result.notes[0]


def test_a_question_past_the_measurements_says_so():
    assert not flows.estimate("kimi-k3", "b300", tp=8).outside_measured
    step, first = flows.estimate("kimi-k3", "h100", tp=8, dp=4, context="1M", drafts=2).outside_measured
    assert all(words in step for words in ("32 devices", "most measured is 240,740", "drafts", "only on b200, b300"))
    assert "a prompt of 1,048,576, where the most measured is 230,008" in first
    assert "no model of this shape" in flows.estimate("k3-mini", "b300").outside_measured[0]
    assert "a pipeline of 16 stages" in flows.estimate("kimi-k3", "gb300", tp=1, pp=16, dp=1).outside_measured[-1]


def test_the_range_is_that_of_the_measured_engines():
    result = flows.estimate("kimi-k3", "b300", tp=8)
    for key, ends in result.engine_range.items():
        assert ends[0].ms < getattr(result, key) < ends[1].ms
        named = [getattr(flows.estimate("kimi-k3", "b300", tp=8, engine=each.engine), key) for each in ends]
        assert named == pytest.approx([each.ms for each in ends])
    assert list(result.engine_range) == ["step_ms", "first_token_ms"]


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"format_version": 3}, "upgrade"),
        ({"coverage": [{"timed": "step"}]}, "coverage is not valid"),
        ({"factors": []}, "not a calibration"),
        ({"factors": {"all": {"layer_us": -1}}}, "layer_us of all is -1"),
        ({"factors": {"all": {"layer": 1}}}, "did you mean layer_us"),
        ({"start": {"link_efficiency": 2}}, "too large"),
    ],
)
def test_a_bad_calibration_file(tmp_path, entries, message):
    file = table(tmp_path, json.dumps({"format_version": 1, "start": {}, "factors": {}} | entries))
    with pytest.raises(InputError, match=message):
        open_calibration(file)


def test_a_version_1_file_opens(tmp_path):
    text = '{"format_version": 1, "start": {"layer_us": 10}, "factors": {"engine mine": {"layer_us": 3}}}'
    result = flows.estimate("kimi-k3", "b300", tp=8, engine="Mine 2", calibration=table(tmp_path, text))
    assert next(part.ms for part in result.parts if part.name == "layer latency") == pytest.approx(93 * 0.03)


def test_the_first_releases_calibration_gives_the_times_that_it_gave(data):
    result = flows.estimate("kimi-k3", "b300", tp=8, calibration=data / "release-1" / "calibration.json")
    # That release's manual gives 110 tok/s and 0.457 s.
    assert (result.tokens_per_s_per_user, result.first_token_ms) == pytest.approx((110, 457), 5e-3)


def test_the_report_and_the_command(published, kpugen, tmp_path, capsys):
    reports.print_result(published)
    assert "worst rows" in capsys.readouterr().out
    file = table(tmp_path, f"{HEADER}\nb300,8,8,1,,1,8192,9.5\nH100,32,32,1,,4,1M,\n")
    result = json.loads(kpugen("calibrate", file, "--predict", file, "-o", "out.json", "--json").stdout)
    (prediction,) = result["predictions"]
    assert prediction["step_ms"] > prediction["bound_ms"] > 0 and result["leave_one_row_out"] is None
