"""MAUVE (Pillutla et al., 2021): how close a system's utterances are to people's."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from signalry.core import SignalryError, needing
from signalry.metrics.labels import UndefinedError

CLUSTERS = 200
UTTERANCES_PER_CLUSTER = 10  # of the smaller sample, as mauve-text advises
LONGEST = 256  # tokens; the rest of an utterance is not read
TOKENS_PER_BATCH = 512
SEED = 25


class Mauve:
    """Compares utterances with `people`'s, by the last hidden state of a GPT-2 `model`."""

    def __init__(self, people: Sequence[str], model: str) -> None:
        with needing("mauve", "MAUVE"):
            from mauve import compute_mauve
            from transformers import AutoModel, AutoTokenizer

        try:
            self._tokenizer = AutoTokenizer.from_pretrained(model)
            self._model = AutoModel.from_pretrained(
                model, dtype=torch.float32, use_safetensors=True
            )
        except (OSError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            raise SignalryError(
                f"cannot load {model} for MAUVE; check its name and the network: {cause}"
            ) from error
        self._compute = compute_mauve
        self._people = [text for text in people if text.strip()]
        self._features: dict[str, NDArray[np.float32]] = {}

    def score(self, utterances: Sequence[str]) -> float:
        """From 0 (nothing alike) to 1 (the same distribution). Blank utterances do not count."""
        spoken = [text for text in utterances if text.strip()]
        if (fewest := min(len(spoken), len(self._people))) < 2:
            raise UndefinedError("MAUVE needs two utterances from the system and two from people")
        if len({*spoken, *self._people}) < 2:
            raise UndefinedError("MAUVE needs two utterances that differ")
        people, system = self._featurise(self._people), self._featurise(spoken)
        result = self._compute(
            p_features=people,
            q_features=system,
            num_buckets=min(CLUSTERS, max(2, round(fewest / UTTERANCES_PER_CLUSTER))),
            seed=SEED,
        )
        # Equal histograms shrink the curve to a point, whose area mauve-text can misjudge.
        return 1.0 if np.array_equal(result.p_hist, result.q_hist) else float(result.mauve)

    @torch.inference_mode()
    def _featurise(self, texts: list[str]) -> NDArray[np.float32]:
        by_length: dict[int, dict[str, list[int]]] = {}
        for text in sorted(set(texts) - self._features.keys()):
            tokens = self._tokenizer.encode(text, truncation=True, max_length=LONGEST)
            by_length.setdefault(len(tokens), {})[text] = tokens
        # A batch has texts of one length, so nothing is padded.
        for length, encoded in sorted(by_length.items()):
            waiting, size = list(encoded), TOKENS_PER_BATCH // length
            for start in range(0, len(waiting), size):
                batch = waiting[start : start + size]
                ids = torch.tensor([encoded[text] for text in batch])
                states = self._model(input_ids=ids, use_cache=False).last_hidden_state
                self._features.update(zip(batch, states[:, -1].clone().numpy(), strict=True))
        return np.stack([self._features[text] for text in texts])
