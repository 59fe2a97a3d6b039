"""Reads what `vllm bench serve` and SGLang's `bench_serving` save: a JSON object for each run."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ...inputs.errors import InputError
from ...inputs.messages import show

_ENGINES = {"sglang": "SGLang", "vllm": "vLLM"}
_BETWEEN_RUNS = re.compile(r"[\s,\[\]]*")


def is_result_file(text: str) -> bool:
    return re.match(r"\s*(\[\s*)?\{", text) is not None


def read_runs(path: Path, text: str, has_model: bool) -> Iterator[tuple[int, dict[str, str]]]:
    """Each run's first line, and its cells as a table would have them. Runs follow one another, or are in a list."""
    decoder, at, line = json.JSONDecoder(), 0, 1
    while (gap := _BETWEEN_RUNS.match(text, at)) and gap.end() < len(text):
        line += gap[0].count("\n")
        try:
            run, at = decoder.raw_decode(text, gap.end())
            if not isinstance(run, dict):
                raise InputError("it holds no run; give the file that the benchmark saved")
            yield line, _cells(run, has_model)
        except InputError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
        except (ValueError, RecursionError):
            raise InputError(f"{path}, line {line}: the run is not valid JSON; copy the file again") from None
        line += text.count("\n", gap.end(), at)


def _cells(run: Mapping[str, Any], has_model: bool) -> dict[str, str]:
    """The median gap between tokens is a step. The means also hold the stalls for other requests' prompts."""
    # SGLang writes its server's arguments here.
    server = info if isinstance(info := run.get("server_info"), dict) else {}
    name = str(run.get("model_id") or run.get("model") or server.get("model_path") or "kimi-k3")
    if not has_model and not re.search(r"kimi[-_ ]?k3$", name.rstrip("/"), re.I):
        raise InputError(f"the run is of {show(name)}; give its config with --model")
    accepted = _number(run, "accept_length") or _number(run, "spec_decode_acceptance_length")
    if accepted > 1 or str(server.get("speculative_algorithm")).lower() != "none":
        raise InputError("the run used speculative decoding, so its gaps are not steps; measure without drafts")
    # A median of gaps is never over twice their mean.
    if 0 < 2 * _number(run, "median_tpot_ms") < _number(run, "median_itl_ms"):
        raise InputError("the run's gaps each hold several tokens; measure without drafts, at a stream interval of 1")
    batch, prompt, output = _batch(run), _length(run, "input"), _length(run, "output")
    cells = {"batch": batch, "context": round(prompt + output / 2), "prompt": round(prompt)}
    times = {"step_ms": _number(run, "median_itl_ms") or _number(run, "median_tpot_ms")}
    if batch == 1:
        times["first_token_ms"] = _number(run, "median_ttft_ms")
    if not any(times.values()):
        raise InputError(
            "the run has no median_itl_ms; give a result of vllm bench serve, or of SGLang's bench_serving"
        )
    engine = _ENGINES.get(str(run.get("backend")).partition("-")[0])
    words = {"engine": engine, "kv_dtype": "fp8" * str(server.get("kv_cache_dtype")).startswith("fp8")}
    return {key: str(value) for key, value in {**cells, **times, **words}.items() if value}


def _batch(run: Mapping[str, Any]) -> int:
    """A limit on concurrency is reached only if requests are sent as fast as they are taken."""
    if (most := _number(run, "max_concurrency")) and (most == 1 or not _number(run, "request_rate")):
        return round(min(most, _number(run, "completed") or most))
    if mean := _number(run, "concurrency"):
        return max(1, round(mean))
    raise InputError("the run's batch is not known; measure with --max-concurrency and with no --request-rate")


def _length(run: Mapping[str, Any], side: str) -> float:
    """The totals come first, since SGLang writes the lengths that were asked for whatever the data set."""
    if (total := _number(run, f"total_{side}_tokens")) and (completed := _number(run, "completed")):
        return total / completed
    if run.get("dataset_name", "random") == "random" and (length := _number(run, f"random_{side}_len")):
        return length
    raise InputError(f"the run has neither total_{side}_tokens and completed, nor random_{side}_len; check the file")


def _number(run: Mapping[str, Any], key: str) -> float:
    """Returns a figure of the run, or 0 if it is absent, null or infinite."""
    try:
        value = float(run.get(key) or 0)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{key} is {show(run[key])}; give a number") from None
    return value if math.isfinite(value) else 0
