"""The experts that a trained router chooses, for the cycle model. Tokens share them more often than chance would."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ...compiler.images.job import Job, Request
from ...hw.core.instructions import FIRST_INSTRUCTION
from ...models.cost.playback.walk import Picker
from ...networks.reference.decoder import Decoder
from ..chips.run_plans import Target

# The float reference takes about a second for so many.
_MOST_MULTIPLY_ADDS = 1 << 31


def reference_picker(target: Target, requests: Sequence[Request], job: Job) -> Picker | None:
    """Returns the float reference's choice of experts.

    It returns None if no tokens share a step, if the model has no weights, or if the reference would be slow.
    """
    model, compiled, tokens = target.model, target.compiled, sum(each.tokens for each in requests)
    steps = [step.rows for _, steps in job.rehearse() for step in steps]
    if not (model.has_weights and max(map(len, steps)) > 1):
        return None
    if tokens * target.network.parameter_count > _MOST_MULTIPLY_ADDS:
        return None
    parameters, chosen = model.load(None, 0, 1).parameters(), dict[tuple[str, int], np.ndarray]()
    for at, request in enumerate(requests):
        decoder, given = Decoder(target.network, parameters), list(request.prompt)
        while decoder.position < request.tokens:
            given = [int(decoder.extend(given)[-1].argmax())]
            for name, trace in decoder.traces.items():
                if name.endswith(".sel"):
                    key, picks = (name.removesuffix(".sel"), at), trace[:, 0].astype(np.int64)
                    chosen[key] = np.concatenate([chosen[key], picks]) if key in chosen else picks
    visits = Counter[int]()

    def pick(place: int, _: int, count: int) -> np.ndarray:
        part, rows = compiled.lines[place - FIRST_INSTRUCTION].part, steps[visits[place]]
        visits[place] += 1
        if (part, 0) not in chosen:
            return np.zeros((count, 1), np.int64)
        return np.array([chosen[part, sequence][position] for sequence, position in rows])

    return pick
