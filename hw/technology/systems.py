"""A serving system: how many devices, how the model is spread over them, and what they are asked to do."""

from typing import Any, ClassVar, Self

from pydantic import Field as Choice
from pydantic import field_validator, model_validator

from ..formats.storage import VALUE_FORMATS, WEIGHT_FORMATS, value_storage, weight_storage
from ..params import Choices

MAX_DEVICES, MAX_BATCH, MAX_CONTEXT = 1 << 14, 1 << 20, 1 << 24
DEGREES = ("tp", "pp", "dp", "ep", "cp")


def _size(default: int | None, low: int, high: int, description: str) -> Any:
    return Choice(default=default, ge=low, le=high, examples=[f"{low} to {high:,}"], description=description)


def _format(choices: str, description: str) -> Any:
    return Choice(default=None, examples=[choices], description=description)


class SystemParams(Choices):
    """`count` is `tp × pp × dp`. `cp` regroups a tensor-parallel group's devices, and `ep` a stage's."""

    kind: ClassVar[str] = "system"

    count: int | None = _size(None, 1, MAX_DEVICES, "devices; by default, the least power of two that fits")
    nodes: int | None = _size(None, 1, MAX_DEVICES, "domains of the fast link; by default, as few as hold the devices")
    tp: int | None = _size(None, 1, MAX_DEVICES, "devices that split each matrix, and the heads")
    pp: int | None = _size(None, 1, MAX_DEVICES, "pipeline stages")
    dp: int | None = _size(None, 1, MAX_DEVICES, "groups that each take a share of the sequences")
    ep: int | None = _size(None, 1, MAX_DEVICES, "ranks that each own a share of the experts; divides tp × dp")
    cp: int | None = _size(None, 1, MAX_DEVICES, "devices that split a sequence by position; divides tp")
    batch: int = _size(1, 1, MAX_BATCH, "sequences in flight in the whole system")
    context: int = _size(8192, 1, MAX_CONTEXT, "their mean length")
    dense: str | None = _format(WEIGHT_FORMATS, "format of the matrices outside routed experts; by default, as stored")
    experts: str | None = _format(WEIGHT_FORMATS, "format of the routed experts; by default, as stored")
    state: str | None = _format(VALUE_FORMATS, "format of the recurrent state; by default, fp32")
    cache: str | None = _format(VALUE_FORMATS, "format of the attention cache; by default, bf16")
    moonep: bool = Choice(default=False, description="copy experts between ranks to even out their tokens")
    drafts: int = _size(0, 0, 64, "draft tokens that each step checks")
    acceptance: float = Choice(default=0.7, ge=0, le=1, description="chance that a draft after accepted ones is right")
    prompt: int | None = _size(None, 1, MAX_CONTEXT, "text tokens before the first answer; by default, the context")
    cached: int = _size(0, 0, MAX_CONTEXT, "leading tokens of the prompt that were seen before")
    checkpoint_every: int = _size(0, 0, MAX_CONTEXT, "tokens between saved states; 0 saves one, where `cached` ends")
    images: int = _size(0, 0, 4096, "images in the prompt")
    image_size: int = _size(896, 1, 16_384, "side of an image, in pixels")
    engine: str = Choice(default="", max_length=200, examples=["a name"], description="whose calibration to use")

    @field_validator("dense", "experts")
    @classmethod
    def _name_weights(cls, name: str | None) -> str | None:
        return None if name is None else weight_storage(name).name

    @field_validator("state", "cache")
    @classmethod
    def _name_values(cls, name: str | None) -> str | None:
        return None if name is None else value_storage(name).name

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.cached > self.prompt_tokens:
            raise ValueError(f"cached={self.cached} is more than the prompt's {self.prompt_tokens} tokens; lower it")
        if self.count and self.nodes and self.nodes > self.count:
            raise ValueError(f"nodes={self.nodes} is more than count={self.count}; lower it")
        return self

    @property
    def prompt_tokens(self) -> int:
        return self.prompt or self.context

    @property
    def degrees(self) -> tuple[int | None, ...]:
        return self.tp, self.pp, self.dp, self.ep, self.cp
