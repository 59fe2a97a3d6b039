"""What engines and their users save, as input to `calibrate`."""

import json

import pytest

from kpugen import flows
from kpugen.hw import InputError

RUN = {"max_concurrency": 4, "completed": 10, "total_input_tokens": 2000, "total_output_tokens": 1000}
RUN |= {"median_itl_ms": 12.5, "median_ttft_ms": 150, "request_rate": "inf"}


def fitted(folder, text, **options):
    (file := folder / "result.json").write_text(text, "utf-8-sig")
    return flows.calibrate(file, **{"device": "b300", "tp": 8, **options})


def steps(result):
    return [(row.batch, row.context, row.measured_ms) for row in result.rows]


def test_vllms_result(data, kpugen):
    done = kpugen("calibrate", data / "reported" / "vllm-result.json", "--device", "h200", "--tp", 16, "--json")
    (row,) = json.loads(done.stdout)["rows"]
    assert (row["batch"], row["context"], row["measured_ms"], row["layout"]["count"]) == (8, 1500, 26.3, 16)


def test_sglangs_results(data):
    result = flows.calibrate(data / "reported" / "sglang-results.jsonl", device="b300", count=8, tp=8)
    assert steps(result) == [(16, 8704, 13.8), (32, 8704, 18.4)] and result.rows[1].engine == "SGLang"


def test_a_result_needs_its_device(data):
    with pytest.raises(InputError, match="--device b300"):
        flows.calibrate(data / "reported" / "vllm-result.json")


def test_columns_under_an_engines_names(data, tmp_path):
    file = data / "reported" / "steps-ep_size.csv"
    assert {str(row.layout) for row in flows.calibrate(file).rows} == {"tp=8 ep=8 cp=8"}
    (other := tmp_path / "steps.csv").write_text(file.read_text().replace("dcp_size", "shards"))
    assert flows.calibrate(other).notes == (f"These columns of {other} were not used: shards.",)


@pytest.mark.parametrize("form", ["{0}\n{1}\n", "{0}{1}", "[\n{0},\r\n{1}\n]"])
def test_runs_as_they_are_appended_or_listed(tmp_path, form):
    result = fitted(tmp_path, form.format(json.dumps(RUN, indent=2), json.dumps(RUN | {"max_concurrency": 1})))
    assert steps(result) == [(4, 250, 12.5), (1, 250, 12.5)]
    assert [(row.prompt, row.measured_ms) for row in result.first_tokens.rows] == [(200, 150)]


@pytest.mark.parametrize(
    ("change", "step"),
    [
        ({"random_input_len": 1024, "random_output_len": 1024}, (4, 250, 12.5)),
        ({"max_concurrency": 64}, (10, 250, 12.5)),
        ({"request_rate": 0.5, "concurrency": 1.9}, (2, 250, 12.5)),
        ({"request_rate": float("inf"), "accept_length": None}, (4, 250, 12.5)),
    ],
)
def test_what_ran_counts_and_not_what_was_asked_for(tmp_path, change, step):
    assert steps(fitted(tmp_path, json.dumps(RUN | change))) == [step]


def test_sglangs_server_gives_the_caches_format(tmp_path):
    server = {"model_path": "/models/Kimi-K3/", "speculative_algorithm": None, "kv_cache_dtype": "fp8_e4m3"}
    read = fitted(tmp_path, json.dumps(RUN | {"server_info": server})).calibration
    stated, plain = (fitted(tmp_path, json.dumps(RUN), **each).calibration for each in ({"cache": "fp8"}, {}))
    assert read == stated != plain


def test_a_model_is_named_from_the_working_folder(data, tmp_path, monkeypatch):
    monkeypatch.chdir(data / "configs")
    result = fitted(tmp_path, json.dumps(RUN | {"model_id": "meta/Llama"}), model="llama-3.1-8b.json")
    assert result.calibration.coverage[0].model == "32x4096"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(RUN | {"model_id": "meta/Llama"}), "give its config with --model"),
        (json.dumps(RUN | {"request_rate": 2}), "batch is not known"),
        (json.dumps(RUN | {"max_concurrency": None}), "batch is not known"),
        (json.dumps(RUN | {"accept_length": 2.4}), "speculative"),
        (json.dumps(RUN | {"server_info": {"model_path": "Qwen/Qwen3-32B"}}), "Qwen3-32B; give its config"),
        (json.dumps(RUN | {"server_info": {"speculative_algorithm": "EAGLE"}}), "speculative"),
        (json.dumps(RUN | {"median_tpot_ms": 2.5}), "several tokens"),
        (json.dumps(RUN | {"median_itl_ms": None}), "no median_itl_ms"),
        (json.dumps(RUN | {"completed": [1]}), "completed is"),
        (json.dumps(RUN | {"completed": 0}), "neither total_input_tokens"),
        (json.dumps(RUN) + "\n" + json.dumps(RUN)[:30], "line 2: the run is not valid JSON"),
        ('{"a":' * 100_000, "not valid JSON"),
        ("// exported\n" + json.dumps(RUN), "line 1: the run is not valid JSON"),
    ],
    ids=range(13),
)
def test_a_run_that_would_be_misread_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        fitted(tmp_path, text)
