"""Numbers, options and files as people type and save them."""

import io
import json

import numpy as np
import pytest

from kpugen import flows
from kpugen.cli import main
from kpugen.flows.chips.model_files import open_k3
from kpugen.flows.chips.run_plans import read_ids, read_prompts
from kpugen.flows.sweeps.spec import read_spec
from kpugen.flows.systems.calibration_files import open_calibration
from kpugen.flows.systems.measurements import read_table
from kpugen.hw import InputError, load_design
from kpugen.inputs.numerals import read_number, read_size
from kpugen.networks.presets import KIMI_K3

CONFIG = json.dumps(KIMI_K3, indent=1)
VOCABULARY = 163_840


@pytest.fixture
def saved(tmp_path):
    def save(text, name="file", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("text", "size", "number"),
    [
        ("8k", 8192, None),
        ("1 Mi", 1_048_576, None),
        ("1,5k", 1536, None),
        ("1.3k", None, None),
        ("8,192", 8192, None),
        ("8.192", None, 8.192),
        ("8.000", None, 8.0),
        ("8,0", 8, 8.0),
        ("0,125", None, 0.125),
        ("1.048.576", 1_048_576, 1_048_576.0),
        ("1\u202f024", 1024, 1024.0),
        ("1.234,5", None, 1234.5),
        ("1,234.5", None, 1234.5),
        ("1,2,3", None, None),
        ("\u22125", -5, -5.0),
        ("1E3", 1000, 1000.0),
        ("9007199254740993", 9_007_199_254_740_993, 2.0**53),
        ("10²", None, None),
        ("nan", None, None),
        ("1e999999999", None, None),
    ],
)
def test_a_count_and_a_measure(text, size, number):
    assert (read_size(text), read_number(text)) == (text if size is None else size, text if number is None else number)


def test_overrides_take_sizes_and_decimal_commas():
    assert load_design(" K3-Mini", "Cache.Positions=8k").cache_positions == 8192
    assert load_design("attnres", "eps=0,001", "width=1,024").choices.items() >= {("eps", 0.001), ("width", 1024)}
    assumed = flows.estimate("kimi-k3", "b300", "prefill_tokens=4k", "layer_us=2,5", count=8).assumptions
    assert {(each.name, each.value) for each in assumed} >= {("prefill_tokens", 4096), ("layer_us", 2.5)}


def test_options_take_the_same_forms(capsys):
    words = "Predict nano-lite --Memory SLOW --clock-mhz 62,5 --generate 2,0 --json"
    assert main(words.split()) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["memory"], result["clock_mhz"], result["tokens"]) == ("slow", 62.5, 50)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("predict mac rows=8.000", "rows=8.000 is ambiguous, as '.' may mark decimals or thousands"),
        ("predict nano weights.kept_kib=8k", "counts KiB already"),
        ("predict mac --clock-mhz 1,500", "--clock-mhz 1,500 is ambiguous, as ','"),
        ("predict mac --clock-mhz 1k", "only for counts"),
        ("run nano --generate few", "--generate"),
        ("estimate kimi-k3 --device b300 watts=1k", "only for counts"),
        ("estimate kimi-k3 --device b300 context=8.000", "is ambiguous"),
        ("predict k3-mini model=kimi-k33", "did you mean kimi-k3?"),
        ("sweep mac rows=512,1,024", "1,024, which may be one number or two"),
        ("sweep kimi-k3 device=b300 contxt=1,2", "did you mean context?"),
        ("sweep mac rows=1,2 --constraint speed>=2k", "only for counts"),
    ],
)
def test_what_is_ambiguous_or_mistyped_is_named(words, message, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(words.split()) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_design_file_needs_no_quotes_around_sizes_and_switches(saved, encoding):
    text = '# 1k is "True\rDesign = " MAC"\rformat_version = "1"\r\rRows =\u00a01k\rcols = "2"\rwide_weights = TRUE'
    design = load_design(saved(text, encoding=encoding))
    assert (design.rows, design.cols, design.wide_weights) == (1024, 2, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('desing = "mac"', "has a key desing; did you mean design"),
        ('design = "mac"\nformat-version = 2', "did you mean format_version"),
        ('design = "attnres"\neps = 0,5', "line 2, 'eps = 0,5'.*decimals after a point"),
        ('My array\ndesign = "mac"', "line 1, 'My array'.*start a remark with #"),
        ('design = "nano"\n"mac.rows" = 64\nmac.rows = 32', "mac.rows twice"),
    ],
)
def test_a_design_files_fault_is_named(saved, text, message):
    with pytest.raises(InputError, match=message):
        load_design(saved(text))


def test_a_sweep_takes_sizes_and_semicolons_with_decimal_commas(saved):
    text = 'Device = "B300"\n[Sweep]\nbudget = 1k\nconstraints = "step_ms <= 2,5"\n[Ranges]\ncontext = [8k, 1M]\n'
    spec = read_spec(saved(text + 'acceptance = "0,5; 0,75"', "a.toml"), ["layer_us=1,5;2"], {})
    assert spec.ranges == {"context": (8192, 1 << 20), "acceptance": (0.5, 0.75), "layer_us": (1.5, 2)}
    assert (spec.budget, spec.constraints[0].limit) == (1024, 2.5)
    with pytest.raises(InputError, match=r"did you mean \[ranges\]"):
        read_spec(saved(text.replace("Ranges", "range"), "a.toml"), [], {})


@pytest.mark.parametrize(
    "changes",
    [
        {"hidden_size": "Hidden_Size", 'situ"': 'SiTU"'},
        {"7168": '"7k"', "1048576": '"1M"', "896": "896.0", "1e-05": '"0,00001"'},
        {"true": '"True"', '"num_experts"': '"rope_scaling": null, "attention_bias": "false", "num_experts"'},
    ],
)
def test_a_config_is_read_alike_for_a_chip_and_for_a_system(saved, changes):
    text = CONFIG
    for old, new in changes.items():
        text = text.replace(old, new)
    file = saved(text.replace("\n", "\r\n"), "k3.JSON", "utf-16")
    assert open_k3(str(file)).network == open_k3("kimi-k3").network
    assert flows.inspect(file).parameters.active == 104_189_614_848


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("q_lora_rank", "q_lora_rnak", "has a key q_lora_rnak; did you mean q_lora_rank"),
        ("num_shared_experts", "num_shared_expert", "did you mean num_shared_experts"),
        ("attn_res_block_size", "attnResBlockSize", "did you mean attn_res_block_size"),
        ("mla_use_output_gate", "mla-use-output-gate", "did you mean mla_use_output_gate"),
        ('"hidden_size": 7168', '"hidden_size": 7168, "hidden_size": 64', "hidden_size twice"),
        ('"use_full_rank_gate": true', '"use_full_rank_gate": "maybe"', "give true or false"),
        ("1e-05", "1e300", "rms_norm_eps is 1e\\+300"),
        ("7168,", "7168, // wide", "line 6.*no comments"),
    ],
)
def test_a_configs_slip_does_not_become_a_default(saved, old, new, message):
    file = saved(CONFIG.replace(old, new), "config.json")
    for read in (flows.inspect, open_k3):
        with pytest.raises(InputError, match=message):
            read(str(file))


def savetxt(ids):
    np.savetxt(text := io.StringIO(), ids, header="ids 1")
    return text.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        "Token\r3\r14\r1590\r",
        "Prompt 7, as exported\n,,\nids,,\n3,14,1590\n,,\n",
        "sep=;\n3,0;14,0;1590,0",
        "(3, 14,\n 1590)  # 3 ids",
        savetxt([3, 14, 1590]),
        "[   3.   14. 1590.]",
        "[[3], [14], [1590]]",
        "[[3, 14, 1590]]",
        "3, 14, 1590.",
        "\t3\n\t14\t1590\n",
        "\t\n\tids\n\t3\n\t14\n\t1590\n",
        "3, 14.\n1590.\n",
    ],
)
def test_tokens_with_titles_remarks_and_decimals(saved, text):
    assert read_ids(saved(text), VOCABULARY) == (3, 14, 1590)


@pytest.mark.parametrize(
    "text",
    [
        "[[3, 14, 159], [26, 53]]",
        "[3,14,159]\n[26,53]\n",
        "[\n [\n  3,\n  14,\n  159\n ],\n [26, 53]\n]",
        "\tPrompts\n[3, 14, 159]\n[26, 53]\n",
    ],
)
def test_lists_of_tokens_are_sequences(saved, text):
    assert read_prompts(saved(text), VOCABULARY) == [(3, 14, 159), (26, 53)]


@pytest.mark.parametrize("order", "CF")
def test_so_are_an_arrays_rows(tmp_path, order):
    np.save(tmp_path / "ids.npy", rows := np.array([[3, 14, 159], [26, 53, 58]], order=order))
    for given in (tmp_path / "ids.npy", rows, rows.tolist()):
        assert read_prompts(given, VOCABULARY) == [(3, 14, 159), (26, 53, 58)]


@pytest.mark.parametrize(
    "text",
    [
        "\tToken ids\n\t3, 14\n\t159, 26\n",
        "\tToken ids\n\t3\t14\n\t159\t26\n",
        "\tPrompt\n3, 14\n159, 26\n",
        '"Hello, world",\n3,14\n159,26\n',
        "Hello, world\t\n3\t14\n159\t26\n",
        "3, 14.\n159, 26.",
    ],
)
def test_rows_of_ids_are_no_table_and_no_numbered_list(saved, text):
    assert read_ids(saved(text), VOCABULARY) == (3, 14, 159, 26)


def test_commas_part_ids_that_could_not_be_thousands(saved):
    assert read_ids(saved("300,200,100\n300,200,100"), VOCABULARY) == (300, 200, 100) * 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3\n1,590\n14", "'1,590', which may be one number or several"),
        ("1,024", "one number or several"),
        ("3,0\n14,0", "one number or several"),
        ("3,5;14,25", "one number or several"),
        ("3\n1.590", "holds '1.590'"),
        (",token\n0,3\n1,14", "several columns"),
        ('token\n""\n14', "missing id"),
        ("token\nNaN\n14", "holds 'NaN'"),
        ("token\n#DIV/0!\n14", "holds '#DIV/0!'"),
        ("1 3\n2 14\n3 15", "numbered rows"),
        ("tensor([3, 14,\n 15])", "holds 'tensor'"),
        (",0\n0,3\n1,14\n2,159\n3,26\n", "several columns"),
        (",0\n7,3\n9,14\n", "several columns"),
        ("\t0\n7\t3\n9\t14", "several columns"),
        ('""\t"0"\n7\t3\n9\t14', "several columns"),
        ("\t0\r\r\n7\t3\r\r\n9\t14\r\r\n", "several columns"),
        (",token\r\r\n7,3\r\r\n9,14\r\r\n", "several columns"),
        ("\ttoken\n7\t3\n9\t14", "several columns"),
        (",token\n7,3\n9,14", "several columns"),
        ("\ttoken\tcount\n\t3\t7\n\t14\t2\n\t159\t5\n", "several columns"),
        ("\t\t\n\tpos\ttoken\n\t10\t3\n\t11\t14\n", "several columns"),
        (",token,count\n,3,7\n,14,2\n", "several columns"),
        ("token,count,\n3,7,\n14,2,\n", "several columns"),
        (",token\n7,3,\n9,14,\n", "several columns"),
        ("\ttoken\n7\t3\t\n9\t14\n", "several columns"),
        ("\ttoken\n7\t\t3\n9\t\t14\n", "several columns"),
        ('"token,count"\n"3,7"\n"14,2"', "several columns"),
        ("1.\n3\n2.\n14", "numbered list"),
        ("0\n0 3\n1 14", "numbered rows"),
        ("0,3\n1,14", "numbered rows"),
        ("1. 3\n2. 14\n3. 159\n4. 26", "numbered"),
        ("1. 3\n2. 14\n3. 159\n4. 26.", "numbered"),
        ("1. 3.\n2. 14.\n3. 159.", "numbered"),
        ("1. 3 2. 14.", "numbered list"),
        ("1. 3 2. 14", "numbered list"),
        ("1) 3\n2) 14", "numbered"),
        ("[1] 3 14 159", "numbered list"),
        ("[(0, 3), (1, 14), (2, 159)]", "numbered rows"),
        ("[[3, 14], [26, 53]]", "holds 2 sequences"),
    ],
)
def test_tokens_that_could_be_misread_are_refused(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_ids(saved(text), VOCABULARY)


def test_an_edited_calibration(saved):
    text = '{"Format_Version": 1, "Start": {"Layer_us": "2,5"}, "factors": {"Device B300": {"LINK_US": "1,5"}}}'
    calibration = open_calibration(saved(text, encoding="utf-16"))
    assert (calibration.start.layer_us, calibration.factors) == (2.5, {"device b300": {"link_us": 1.5}})
    for old, new, message in (("Device", "Devise", "did you mean device"), ("Layer_us", "self", "no parameter self")):
        with pytest.raises(InputError, match=message):
            open_calibration(saved(text.replace(old, new)))


def test_a_short_column_with_its_letters_swapped_is_not_passed_over(saved):
    with pytest.raises(InputError, match="column pt; did you mean tp"):
        read_table(saved("device,count,pt,batch,context\nb300,8,8,1,8k"))
