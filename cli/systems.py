"""The commands for whole models on many devices. They start without the generators and the simulators."""

from pathlib import Path
from typing import Annotated, Any

import typer

from .. import flows, reports
from ..hw.params import Choices
from ..hw.technology.devices import GPUS
from ..hw.technology.systems import SystemParams
from ..hw.technology.targets import Target
from .output import AsJson, show_result

Model = Annotated[
    str, typer.Argument(metavar="MODEL", help="kimi-k3, k3-mini, nano, a config.json, a checkpoint folder or an image.")
]


def _option(key: str, metavar: str = "N", kind: type[Choices] = SystemParams) -> Any:
    """Sizes come as text, so that `8k` and `1M` are read like any other."""
    field = kind.model_fields[key]
    text = field.description or ""
    default = f" [default: {field.default}]" if field.default and not field.is_required() else ""
    return typer.Option(f"--{key.replace('_', '-')}", metavar=metavar, help=f"{text[0].upper()}{text[1:]}.{default}")


Batch = Annotated[str | None, _option("batch")]
Context = Annotated[str | None, _option("context")]
Dense = Annotated[str | None, _option("dense", "FORMAT")]
Experts = Annotated[str | None, _option("experts", "FORMAT")]
State = Annotated[str | None, _option("state", "FORMAT")]
Cache = Annotated[str | None, _option("cache", "FORMAT")]
CalibrationFile = Annotated[Path | None, typer.Option(help="A file from calibrate. [default: the built-in one]")]
ShowsAssumptions = Annotated[bool, typer.Option("--assumptions", help="Show every figure with its source.")]


def _given(options: typer.Context) -> dict[str, Any]:
    """The options that are a `SystemParams`'s keys, and were not left out."""
    given = {key: value for key, value in options.params.items() if value is not None and value is not False}
    return {key: value for key, value in given.items() if key in SystemParams.model_fields}


def inspect(
    options: typer.Context,
    model: Model,
    batch: Batch = None,
    context: Context = None,
    dense: Dense = None,
    experts: Experts = None,
    state: State = None,
    cache: Cache = None,
    as_json: AsJson = False,
) -> None:
    """Count what a model holds, and what a token reads and computes."""
    show_result(flows.inspect(model, **_given(options)), as_json)


def estimate(
    options: typer.Context,
    model: Model,
    device: Annotated[str, typer.Option(metavar="D", help=f"{', '.join(GPUS)}, a design, or a TOML file of either.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Figures to change, such as layer_us=20.")
    ] = None,
    count: Annotated[str | None, _option("count")] = None,
    nodes: Annotated[str | None, _option("nodes")] = None,
    tp: Annotated[str | None, _option("tp")] = None,
    pp: Annotated[str | None, _option("pp")] = None,
    dp: Annotated[str | None, _option("dp")] = None,
    ep: Annotated[str | None, _option("ep")] = None,
    cp: Annotated[str | None, _option("cp")] = None,
    batch: Batch = None,
    context: Context = None,
    dense: Dense = None,
    experts: Experts = None,
    state: State = None,
    cache: Cache = None,
    moonep: Annotated[bool, _option("moonep")] = False,
    drafts: Annotated[str | None, _option("drafts")] = None,
    acceptance: Annotated[float | None, _option("acceptance", "P")] = None,
    prompt: Annotated[str | None, _option("prompt")] = None,
    cached: Annotated[str | None, _option("cached")] = None,
    checkpoint_every: Annotated[str | None, _option("checkpoint_every")] = None,
    images: Annotated[str | None, _option("images")] = None,
    image_size: Annotated[str | None, _option("image_size")] = None,
    engine: Annotated[str | None, _option("engine", "NAME")] = None,
    calibration: CalibrationFile = None,
    plots: Annotated[Path | None, typer.Option(help="Write five plots to this folder, as PNG and SVG.")] = None,
    assumptions: ShowsAssumptions = False,
    as_json: AsJson = False,
) -> None:
    """Model a system's speed, memory and power. Without a layout, find the fastest that fits."""
    result = flows.estimate(
        model, device, *overrides or (), calibration=calibration, curves=plots is not None, **_given(options)
    )
    files = [] if plots is None else reports.write_plots(result, plots)
    show_result(result, as_json, assumptions=assumptions, plots=files)
    if files and not as_json:
        print(f"Plots: {files[0].parent}")


def calibrate(
    options: typer.Context,
    tables: Annotated[
        list[Path], typer.Argument(metavar="FIT.csv...", help="Measured times: tables, or results of vLLM or SGLang.")
    ],
    predict: Annotated[
        Path | None, typer.Option(metavar="ROWS.csv", help="Predict its rows that have no time.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the calibration, for estimate.")] = None,
    model: Annotated[str | None, typer.Option(metavar="M", help="The model, where a file does not say.")] = None,
    device: Annotated[str | None, typer.Option(metavar="D", help="The device, where a file does not say.")] = None,
    count: Annotated[str | None, typer.Option(metavar="N", help="Devices; by default, tp × pp × dp.")] = None,
    nodes: Annotated[str | None, _option("nodes")] = None,
    tp: Annotated[str | None, _option("tp")] = None,
    pp: Annotated[str | None, _option("pp")] = None,
    dp: Annotated[str | None, _option("dp")] = None,
    ep: Annotated[str | None, _option("ep")] = None,
    cp: Annotated[str | None, _option("cp")] = None,
    dense: Dense = None,
    experts: Experts = None,
    state: State = None,
    cache: Cache = None,
    engine: Annotated[str | None, typer.Option(metavar="NAME", help="The engine, from general to particular.")] = None,
    as_json: AsJson = False,
) -> None:
    """Fit estimate to measured times. The error is reported on rows that are left out."""
    stated = {"model": model, "device": device, **_given(options)}
    show_result(flows.calibrate(*tables, predict=predict, output=output, **stated), as_json)


def plan(
    options: typer.Context,
    model: Model,
    device: Annotated[list[str], typer.Option(metavar="D...", help=f"{', '.join(GPUS)}, designs or their files.")],
    users: Annotated[str, _option("users", kind=Target)],
    speed: Annotated[str, _option("speed", "TOK_S", Target)],
    first_token: Annotated[str, _option("first_token", "SECONDS", Target)],
    prompt: Annotated[str, _option("prompt", kind=Target)],
    output: Annotated[str, _option("output", kind=Target)],
    words: Annotated[
        list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Figures to change, such as price.kwh=0.2.")
    ] = None,
    pools: Annotated[str | None, _option("pools", "any|shared|separate", Target)] = None,
    max_count: Annotated[str | None, _option("max_count", kind=Target)] = None,
    dense: Dense = None,
    experts: Experts = None,
    state: State = None,
    cache: Cache = None,
    drafts: Annotated[str | None, _option("drafts")] = None,
    acceptance: Annotated[float | None, _option("acceptance", "P")] = None,
    cached: Annotated[str | None, _option("cached")] = None,
    engine: Annotated[str | None, _option("engine", "NAME")] = None,
    calibration: CalibrationFile = None,
    keep_core: Annotated[bool, typer.Option("--keep-core", help="Take a die's core as given, with no search.")] = False,
    folder: Annotated[
        Path | None, typer.Option("--plots", "-o", metavar="DIR", help="Write the plot and the winning cores here.")
    ] = None,
    assumptions: ShowsAssumptions = False,
    as_json: AsJson = False,
) -> None:
    """Find each device's cheapest fleet for a service's targets."""
    from .progress import shown_progress

    # An option takes one word, so the devices after the first arrive among the overrides.
    overrides = [word for word in words or () if "=" in word]
    named = [*device, *(word for word in words or () if word not in overrides)]
    devices = [each for word in named for each in ([word] if Path(word).exists() else word.split(",")) if each]
    keys = _given(options) | {key: options.params[key] for key in Target.model_fields}
    with shown_progress() as progress:
        result = flows.plan(
            model, devices, *overrides, calibration=calibration, search_core=not keep_core, progress=progress, **keys
        )
    files = [] if folder is None else reports.write_plan(result, folder)
    show_result(result, as_json, assumptions=assumptions, files=files)
    if files and not as_json:
        print(f"Wrote {', '.join(each.name for each in files)} to {files[0].parent}")
