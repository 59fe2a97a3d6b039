"""The sizes of a vision encoder, Moonshot's or Qwen's. It is counted and not run."""

from ..census import Vision
from ..config import MAX_LAYERS, Settings

_COLOURS = 3


def read_vision(vision: Settings, text_hidden: int) -> Vision:
    return (_read_qwen if vision.has("spatial_merge_size") else _read_moonshot)(vision, text_hidden)


def _read_qwen(vision: Settings, text_hidden: int) -> Vision:
    """Every matrix and norm has a bias. A still image fills all the frames of a patch."""
    vision.require("deepstack_visual_indexes", [], None)
    layers = vision.size("depth", high=MAX_LAYERS)
    hidden = vision.size("hidden_size")
    inner = vision.size("intermediate_size")
    pixels, merged = vision.size("patch_size") ** 2, vision.size("spatial_merge_size") ** 2
    patch_weights = _COLOURS * pixels * vision.size("temporal_patch_size") * hidden
    patch_weights += layers * hidden * (4 * hidden + 2 * inner)
    token_weights = merged * hidden * (merged * hidden + text_hidden)
    others = (
        (vision.size("num_position_embeddings") + 3 + merged) * hidden + layers * (9 * hidden + inner) + text_hidden
    )
    return Vision(
        parameters=patch_weights + token_weights + others,
        layers=layers,
        patch_pixels=pixels,
        merged=merged,
        attention_width=hidden,
        patch_weights=patch_weights,
        token_weights=token_weights,
    )


def _read_moonshot(vision: Settings, text_hidden: int) -> Vision:
    layers, hidden = vision.size("vt_num_hidden_layers", high=MAX_LAYERS), vision.size("vt_hidden_size")
    attended, inner = vision.optional_size("qkv_hidden_size") or hidden, vision.size("vt_intermediate_size")
    patch, kernel = vision.size("patch_size"), vision.get("merge_kernel_size")
    if not (isinstance(kernel, list) and len(kernel) == 2 and all(type(n) is int and 0 < n <= 64 for n in kernel)):
        raise vision.refusal("merge_kernel_size", "two whole numbers from 1 to 64")
    merged = kernel[0] * kernel[1]
    patch_weights = _COLOURS * patch**2 * hidden + layers * hidden * (4 * attended + 2 * inner)
    token_weights = merged * hidden * (merged * hidden + text_hidden)

    norm = hidden if vision.get("norm_type") == "rmsnorm" else 2 * hidden
    others = (2 * layers + 1) * norm + vision.size("init_pos_emb_height") * vision.size("init_pos_emb_width") * hidden
    if not vision.has("linear_bias") or vision.switch("linear_bias"):
        others += hidden + layers * (3 * attended + 2 * hidden + inner)
    # The later projector norms its output; the earlier one norms its input, and has biases.
    is_later = vision.get("mm_projector_type") == "patchmergerv2"
    others += text_hidden if is_later else 2 * hidden + merged * hidden + text_hidden
    return Vision(
        parameters=patch_weights + token_weights + others,
        layers=layers,
        patch_pixels=patch**2,
        merged=merged,
        attention_width=attended,
        patch_weights=patch_weights,
        token_weights=token_weights,
    )
