"""Runs a language model over many prompts, and computes what they begin with alike only once."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

Prompt = Sequence[int | str]  # tokens, and the names of items whose images stand between them
_ROOT = -1


class PromptTree:
    """A prefix tree of the prompts so far, with its tokens' keys, values and hidden states.

    All tokens share one row, and a mask lets each see only its own prompt: a batch would need
    padding, and a copy of the board in every row. Attention costs the square of the row's length,
    so keep a tree small.
    """

    def __init__(self, text_model: Any) -> None:
        from transformers import DynamicCache

        self._text_model = text_model
        self._cache = DynamicCache()
        self._children: dict[tuple[int, int | str], range] = {}  # an image takes several places
        self._hidden: list[Tensor] = []
        self._backward_passes: list[Tensor] = []
        self.size = 0

    @property
    def spent(self) -> bool:
        """Whether a backward pass has freed the graph that further prompts would build on."""
        return bool(self._backward_passes)

    def states(
        self,
        prompts: Sequence[Prompt],
        ends: Sequence[Sequence[int]],
        features: Callable[[str], Tensor],
    ) -> Tensor:
        """The hidden states at each prompt's `ends`, which count back from -1, in one matrix."""
        old, images = self.size, {}
        tokens: list[int] = []
        paths: list[list[int]] = []
        for prompt in prompts:
            path: list[int] = []
            for symbol in prompt:
                key = path[-1] if path else _ROOT, symbol
                if key not in self._children:
                    if isinstance(symbol, str):
                        images[len(tokens)] = image = features(symbol)
                        tokens += [0] * len(image)
                    else:
                        tokens.append(symbol)
                    self._children[key] = range(self.size, old + len(tokens))
                    self.size = old + len(tokens)
                path += self._children[key]
            paths.append(path)
        if tokens:
            self._run(self._embed(tokens, images), paths)
        wanted = [path[end] for path, own in zip(paths, ends, strict=True) for end in own]
        return torch.cat(self._hidden)[wanted]

    def _embed(self, tokens: list[int], images: dict[int, Tensor]) -> Tensor:
        ids = torch.tensor(tokens, device=self._text_model.device)
        embeddings: Tensor = self._text_model.get_input_embeddings()(ids)
        for start, image in images.items():
            embeddings[start : start + len(image)] = image
        return embeddings

    def _run(self, embeddings: Tensor, paths: list[list[int]]) -> None:
        """Passes the newest tokens through the model."""
        old = done = self.size - len(embeddings)
        positions = torch.empty(len(embeddings), dtype=torch.long)
        visible = torch.zeros(len(embeddings), self.size, dtype=torch.bool)
        for path in paths:
            if (new := path[-1] + 1 - done) > 0:  # a path's new tokens are its last, side by side
                rows = slice(done - old, done - old + new)
                positions[rows] = torch.arange(len(path) - new, len(path))
                visible[rows, path] = True
                done += new
        hidden: Tensor = self._text_model(
            inputs_embeds=embeddings[None],
            position_ids=positions[None].to(embeddings.device),
            attention_mask=visible.tril(old)[None, None].to(embeddings.device),
            cache=self._cache,
            use_cache=True,
        ).last_hidden_state[0]
        if hidden.requires_grad:
            # The hook must not hold the tree, or its graph would never be freed.
            hidden.register_hook(self._backward_passes.append)
        self._hidden.append(hidden)
