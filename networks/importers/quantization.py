"""How a checkpoint stores its weights, by its `dtype` and the quantization schemes that publishers use."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from ...hw.formats.storage import BF16, MXFP4, NVFP4, Storage, weight_storage
from ...inputs.errors import InputError
from ...inputs.messages import show
from ..census import EMBEDDING, HEAD, LATENT, ROUTED, ROUTERS, Weights
from ..checkpoint_names import module_of
from ..config import CONFIG_FILE, MXFP4_FORMAT, Settings, config_entries
from ..counting import weights_of
from ..description import NamedTensor
from ..layers.experts import Experts
from .imported import Imported
from .module_lists import ModuleList, listed_under

QUANTIZATION_KEYS = ("quantization_config", "quantization", "compression_config")
# Files beside a config that may hold its scheme, and the method of each.
SCHEME_FILES = {"hf_quant_config.json": "modelopt", "quantize_config.json": "gptq", "quant_config.json": "awq"}
_FP8, _MXFP8 = weight_storage("fp8"), weight_storage("mxfp8")
_OR_CHOOSE = "or remove the scheme from a copy of the config, and choose --dense and --experts"
# Publishers do not keep to their own tool's name for the modules that stay wide.
_SKIP_KEYS = ("modules_to_not_convert", "ignored_layers", "exclude_modules", "ignore", "llm_int8_skip_modules")
# A scheme's other keys mostly tell how its codes were found, but those with these words tell what is stored.
_SAYS_WHAT_IS_STORED = re.compile(
    r"^(extra_config|store_dtype|modules_to_convert|quantized_layers|layer_quant_config)$"
    r"|(^|_)(experts?|moe|exclude|ignored?|skip|overrides?|mixed|sparse|sparsity)(_|$)"
)


@dataclass(frozen=True)
class Packing:
    """A matrix's format. It also takes so many bytes for each output, for each input, and once."""

    storage: Storage
    output_bytes: float = 0
    input_bytes: int = 0
    matrix_bytes: int = 0


# Gives the packing of a tensor with this module's name, or None if it stays as it was.
Rule = Callable[[NamedTensor, str], Packing | None]


@dataclass(frozen=True)
class Scheme:
    """`plain` is the format of what `rule` leaves alone. `lists` are those that the rule consults."""

    imported: Imported
    plain: Storage
    rule: Rule = lambda tensor, module: None
    lists: tuple[ModuleList, ...] = ()
    cache: Storage = BF16

    def stored(self, tensor: NamedTensor) -> Iterator[Weights]:
        if not _may_be_packed(tensor):
            yield weights_of(tensor, self.plain)
            return
        # A tied head is the embedding itself.
        is_tied = self.imported.network.tied and tensor.role.part == HEAD
        judged = tensor._replace(name="emb", role=tensor.role._replace(part=EMBEDDING)) if is_tied else tensor
        copies = tensor.role.copies
        apart = copies if any(each.tells_experts_apart for each in self.lists) else 1
        names = (judged.name.replace(".e0.", f".e{index}.") for index in range(apart))
        modules = (module_of(self.imported.network, name, self.imported.modules) for name in names)
        for packing, count in Counter(self.rule(judged, module) for module in modules).items():
            packing, (outputs, inputs) = packing or Packing(self.plain), tensor.shape
            extra_bytes = packing.output_bytes * outputs + packing.input_bytes * inputs + packing.matrix_bytes
            yield weights_of(tensor, packing.storage, count * copies // apart, extra_bytes)


def _may_be_packed(tensor: NamedTensor) -> bool:
    return tensor.is_matrix or tensor.role.part == EMBEDDING


def read_scheme(whole: Settings, text: Settings, imported: Imported) -> Scheme:
    scheme = Scheme(imported, _plain_storage(whole, text))
    found = [(each, key) for key in QUANTIZATION_KEYS for each in (text, whole) if each.has(key)]
    # MLX repeats its `quantization` under the usual key.
    if mlx := [each for each, key in found if key == "quantization"]:
        return _mlx(mlx[0].inner("quantization"), scheme)
    if found:
        settings = found[0][0].inner(found[0][1])
        return _read_method(settings, settings.get("quant_method") or _implied_method(settings), scheme)
    for name, method in SCHEME_FILES.items():
        if whole.path.name == CONFIG_FILE and (file := whole.path.with_name(name)).exists():
            settings = Settings(file, config_entries(file))
            return _read_method(settings, settings.get("quant_method", method), scheme)
    return scheme


def _plain_storage(whole: Settings, text: Settings) -> Storage:
    stated = ((each, key) for each in (text, whole) for key in ("dtype", "torch_dtype") if each.has(key))
    settings, key = next(stated, (text, "dtype"))
    name = str(settings.get(key) or "bfloat16").removeprefix("torch.")
    if name not in ("bfloat16", "float16", "float32", "bf16", "fp16", "fp32"):
        raise settings.refusal(key, "bfloat16, float16 or float32")
    return weight_storage(name)


def _implied_method(settings: Settings) -> str | None:
    keys = {"format": "compressed-tensors", "quant_algo": "modelopt", "mode": "mlx", "load_in_4bit": "bitsandbytes"}
    return next((method for key, method in keys.items() if settings.has(key)), None)


def _read_method(settings: Settings, method: object, scheme: Scheme) -> Scheme:
    if not (isinstance(method, str) and method in _METHODS):
        raise settings.refusal("quant_method", f"one of {', '.join(_METHODS)}, {_OR_CHOOSE}")
    scheme = _METHODS[method](settings, scheme)
    for key, value in settings.unread():
        if value and _SAYS_WHAT_IS_STORED.search(key):
            raise InputError(
                f"{settings.path}: kpugen does not understand {show(key)} in a scheme of {method}, and it may change "
                f"the weights' sizes; remove it if it does not, {_OR_CHOOSE}"
            )
    return scheme


def _linear_layers(scheme: Scheme, packing: Packing, skipped: ModuleList, *, with_head: bool = False) -> Scheme:
    """Engines keep routers wide, whatever a list says, and most tools do so with the head."""
    wide = (EMBEDDING, ROUTERS) if with_head else (EMBEDDING, ROUTERS, HEAD)

    def rule(tensor: NamedTensor, module: str) -> Packing | None:
        return None if tensor.role.part in wide or module in skipped else packing

    return replace(scheme, rule=rule, lists=(skipped,))


def _routed_experts(scheme: Scheme, skipped: ModuleList) -> Scheme:
    def rule(tensor: NamedTensor, module: str) -> Packing | None:
        return Packing(MXFP4) if tensor.role.part == ROUTED and module not in skipped else None

    return replace(scheme, rule=rule, lists=(skipped,))


def _integers(bits: int, group: int | None, scale_bits: float) -> Packing:
    """Without a group, each output has one scale."""
    if group:
        return Packing(Storage(f"int{bits}", bits, scale_bits, group))
    return Packing(Storage(f"int{bits}", bits), output_bytes=scale_bits / 8)


def _group(settings: Settings, key: str, default: int | None = None) -> int | None:
    return None if settings.get(key) == -1 else settings.optional_size(key) or default


def _block(settings: Settings, key: str) -> int:
    """The elements that share a scale."""
    sides = settings.items(key, "two sizes")
    if len(sides) != 2 or not all(type(side) is int and side > 0 for side in sides):
        raise settings.refusal(key, "a list of two sizes")
    return sides[0] * sides[1]


def _fp8(settings: Settings, scheme: Scheme) -> Scheme:
    packing = Packing(_FP8, output_bytes=4 * (settings.get("quant_method") == "fbgemm_fp8"))
    if settings.has("weight_block_size"):
        packing = Packing(Storage("fp8", 8, 32, _block(settings, "weight_block_size")))
    if settings.get("kv_cache_scheme") == "static":
        scheme = replace(scheme, cache=_FP8)
    return _linear_layers(scheme, packing, ModuleList.under(settings, *_SKIP_KEYS))


def _mxfp4(settings: Settings, scheme: Scheme) -> Scheme:
    if not scheme.imported.network.specs(Experts):
        raise settings.refusal("quant_method", f"it only for a model with routed experts, {_OR_CHOOSE}")
    return _routed_experts(scheme, ModuleList.under(settings, *_SKIP_KEYS))


def _gptq(settings: Settings, scheme: Scheme) -> Scheme:
    """GPTQ's files have zero points even if they are symmetric, and each input's group as an int32."""
    settings.require("modules_in_block_to_quantize", None)
    bits = settings.size("bits", high=16)
    packing = replace(_integers(bits, _group(settings, "group_size", 128), 16 + bits), input_bytes=4)
    exceptions = list(settings.inner("dynamic").entries) if settings.has("dynamic") else []
    if not all(each.startswith("-:") for each in exceptions):
        raise settings.refusal("dynamic", f"only modules to leave out, which start with -:, {_OR_CHOOSE}")
    patterns = [f"re:{each.removeprefix('-:')}" for each in exceptions]
    skipped = ModuleList(settings, "dynamic", [*patterns, *listed_under(settings, *_SKIP_KEYS)])
    return _linear_layers(scheme, packing, skipped, with_head=settings.switch("lm_head"))


def _awq(settings: Settings, scheme: Scheme) -> Scheme:
    bits = settings.size(settings.first_of("w_bit", "bits"), high=16)
    packing = _integers(bits, _group(settings, settings.first_of("q_group_size", "group_size"), 128), 16 + bits)
    return _linear_layers(scheme, packing, ModuleList.under(settings, *_SKIP_KEYS))


def _bitsandbytes(settings: Settings, scheme: Scheme) -> Scheme:
    """The 4-bit codes count as integers, since they too are widened before they multiply."""
    if settings.switch("load_in_4bit"):
        packing = _integers(4, 64, 8 + 32 / 256 if settings.switch("bnb_4bit_use_double_quant") else 32)
    elif settings.switch("load_in_8bit"):
        packing = _integers(8, None, 32)
    else:
        raise settings.refusal("load_in_4bit", "true for it or for load_in_8bit")
    return _linear_layers(scheme, packing, ModuleList.under(settings, *_SKIP_KEYS))


def _modelopt(settings: Settings, scheme: Scheme) -> Scheme:
    settings = settings.inner("quantization") if settings.has("quantization") else settings
    packings = {
        "fp8": Packing(_FP8),
        "fp8_per_channel_per_token": Packing(_FP8, output_bytes=4),
        "fp8_pb_wo": Packing(Storage("fp8", 8, 32, 128 * 128)),
        "mxfp8": Packing(_MXFP8),
        **dict.fromkeys(("nvfp4", "nvfp4_awq"), Packing(replace(NVFP4, group=_group(settings, "group_size") or 16))),
        **dict.fromkeys(("w4a16_awq", "w4a8_awq"), _integers(4, _group(settings, "group_size", 128), 32)),
    }
    if (algorithm := str(settings.get("quant_algo"))) not in packings:
        raise settings.refusal("quant_algo", f"one of {', '.join(packings).upper()}, {_OR_CHOOSE}")
    skipped = ModuleList.under(settings, *_SKIP_KEYS)
    return replace(_linear_layers(scheme, packings[algorithm], skipped), cache=_cache(settings))


def _cache(settings: Settings) -> Storage:
    key = settings.first_of("kv_cache_scheme", "kv_cache_quant_algo")
    if isinstance(stated := settings.get(key), dict):
        names = {"float": "fp8", "int": "int8"} if stated.get("num_bits") == 8 else {}
        stated = names.get(str(stated.get("type")), "unknown")
    if stated not in (None, "none", "fp8", "nvfp4", "int8"):
        raise settings.refusal(key, "FP8, NVFP4 or INT8, or remove it and choose --cache")
    return {"fp8": _FP8, "nvfp4": NVFP4, "int8": Storage("int8", 8)}.get(str(stated), BF16)


def _compressed_tensors(settings: Settings, scheme: Scheme) -> Scheme:
    settings.require("sparsity_config", {}, None)
    skipped, scheme = ModuleList.under(settings, *_SKIP_KEYS), replace(scheme, cache=_cache(settings))
    if settings.get("format") == "dense":
        return scheme
    if settings.get("format") == MXFP4_FORMAT and not settings.has("config_groups"):
        return _routed_experts(scheme, skipped)
    listed, groups = settings.inner("config_groups"), list[tuple[ModuleList, Packing]]()
    for group in map(listed.inner, listed.entries):
        if group.has("weights"):
            packing = _compressed(group.inner("weights"), group if group.has("format") else settings, scheme.plain)
            groups.append((ModuleList.under(group, "targets"), packing))

    def rule(tensor: NamedTensor, module: str) -> Packing | None:
        if module in skipped:
            return None
        # K3's list leaves out its latent projections, which its files keep wide all the same.
        kinds = {EMBEDDING: "embedding", ROUTERS: "router", LATENT: "latent"}
        # A group that names the module goes before one that names its class.
        names = (module, kinds.get(tensor.role.part, "linear"))
        return next((packing for name in names for targets, packing in groups if name in targets), None)

    return replace(scheme, rule=rule, lists=(skipped, *(targets for targets, _ in groups)))


def _compressed(weights: Settings, stating_format: Settings, plain: Storage) -> Packing:
    kinds = ("pack", "float", "int", "naive", "mxfp4-pack", "nvfp4-pack", "mxfp8")
    stating_format.require("format", *(f"{kind}-quantized" for kind in kinds), "mixed-precision")
    bits, group = weights.size("num_bits", high=16), _group(weights, "group_size")
    weights.require("strategy", "group", "tensor_group", "channel", "tensor", "block", None)
    weights.require("type", "int", "float")
    if weights.get("type") == "float" and (bits == 4 or stating_format.get("format") == "mxfp8-quantized"):
        if not (storage := {(4, 32): MXFP4, (4, 16): NVFP4, (8, 32): _MXFP8}.get((bits, group or 0))):
            raise weights.refusal("group_size", "32 for an MX format, or 16 for NVFP4")
        return Packing(storage)
    if weights.get("strategy") == "block":
        group = _block(weights, "block_structure")
    scale_bits = plain.bits + bits * (not weights.switch("symmetric", default=True))
    packing = _integers(bits, group, 0 if weights.get("strategy") == "tensor" else scale_bits)
    if weights.get("type") == "float":
        return replace(packing, storage=replace(packing.storage, name=f"fp{bits}"))
    # A packed matrix has its shape beside it, as two int64.
    is_packed = stating_format.get("format") == "pack-quantized"
    is_reordered = weights.get("actorder") in ("group", True)
    return replace(packing, matrix_bytes=16 * is_packed, input_bytes=4 * is_reordered)


def _mlx(settings: Settings, scheme: Scheme) -> Scheme:
    """MLX packs the embedding too, but no matrix whose inputs end inside a group. A module may have its own format."""

    def packing_of(stated: Settings) -> Packing:
        stated.require("mode", "affine", "mxfp4", "nvfp4", "mxfp8", None)
        if (mode := stated.get("mode") or "affine") != "affine":
            return Packing(weight_storage(mode))
        return _integers(stated.size("bits", high=16), stated.size("group_size"), 2 * scheme.plain.bits)

    usual, own = packing_of(settings), dict[str, Packing | None]()
    for key, value in settings.entries.items():
        if isinstance(value, dict | bool):
            own[_mlx_name(key)] = (
                packing_of(settings.inner(key)) if isinstance(value, dict) else (value and usual) or None
            )
    network, modules = scheme.imported.network, scheme.imported.modules
    matrices = (each.name for each in network.tensors(one_expert=True) if _may_be_packed(each))
    known = {_mlx_name(module_of(network, name, modules)) for name in matrices}
    for name in (name for name in own if name not in known and own[name] != usual and "layers." in name):
        if not re.search(r"vis(ion|ual)|_res_proj$|shared_expert_gate$", name):
            raise InputError(
                f"{settings.path}: quantization names {name[:100]}, which the model lacks; correct it, {_OR_CHOOSE}"
            )

    def rule(tensor: NamedTensor, module: str) -> Packing | None:
        packing = own.get(_mlx_name(module), usual)
        return packing if packing and tensor.shape[1] % packing.storage.group == 0 else None

    return replace(scheme, rule=rule)


def _mlx_name(module: str) -> str:
    """MLX stacks a layer's experts, and splits MLA's `kv_b_proj` in two."""
    renamed = {"block_sparse_moe": "mlp", "w1": "gate_proj", "w3": "up_proj", "w2": "down_proj"}
    renamed |= dict.fromkeys(("embed_q", "unembed_out"), "kv_b_proj")
    parts = re.sub(r"switch_mlp|\bexperts\.0", "experts", module.replace("language_model.", "")).split(".")
    return ".".join(renamed.get(part, part) for part in parts)


_METHODS: dict[str, Callable[[Settings, Scheme], Scheme]] = {
    "compressed-tensors": _compressed_tensors,
    "fp8": _fp8,
    "fbgemm_fp8": _fp8,
    "mxfp4": _mxfp4,
    "gptq": _gptq,
    "awq": _awq,
    "bitsandbytes": _bitsandbytes,
    "modelopt": _modelopt,
    "mlx": _mlx,
}
