"""An Idefics2, Idefics3 or SmolVLM model in both roles, adapted with LoRA."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from functools import lru_cache, partial

import torch
from PIL.Image import Image
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.utils.checkpoint import checkpoint

from signalry.agents.language.idefics_files import Pretrained, load
from signalry.agents.language.idefics_lora import AdapterSlot, Weights
from signalry.agents.language.idefics_prefix import Branches, Prefix, encode_prefix
from signalry.agents.language.idefics_prompts import LABELS, Prompts, Tokens
from signalry.agents.language.player import Board
from signalry.agents.language.settings import LoraSettings, SamplingSettings
from signalry.core import SignalryError
from signalry.core.device import Machine
from signalry.games.boards import as_places

KEPT_IMAGES = 1024  # room for all of KiloGram
BRANCHES_AT_ONCE = 16
SCORED_AT_ONCE = 256  # tokens; each has a score for the whole vocabulary


class IdeficsFamily:
    """The base model, held once. Its models take turns on it, so use them from one thread."""

    def __init__(
        self,
        name: str,
        image: Callable[[str], Image],
        lora: LoraSettings,
        machine: Machine,
        *,
        many_picks: bool = False,
    ) -> None:
        self.many_picks = many_picks
        pretrained = load(name, machine)
        self.network = pretrained.network
        self.prompts = Prompts(name, pretrained.kind, pretrained.tokenizer)
        self.slot = AdapterSlot(self.network, lora)
        self.see = partial(_see, pretrained, image)
        self.shared_features = None if lora.vision else lru_cache(KEPT_IMAGES)(self.see)
        self.banned_tokens = torch.ones(self.network.lm_head.out_features, dtype=torch.bool)
        sayable = torch.tensor([*self.prompts.ordinary, self.prompts.end])
        self.banned_tokens[sayable] = False

    def fresh(self, seed: int, words: Sequence[str]) -> "IdeficsModel":
        return IdeficsModel(self, self.slot.fresh(seed))

    def embed_board(self, features: Sequence[Tensor]) -> Tensor:
        """The part of the prompt that both roles share: (tokens, width)."""

        def embed(tokens: Tokens) -> Tensor:
            ids = torch.tensor(tokens, device=self.network.device)
            embeddings: Tensor = self.network.get_input_embeddings()(ids)
            return embeddings

        pieces = []
        for label, image in zip(self.prompts.before_images, features, strict=False):
            pieces += [embed(label), image]
        return torch.cat([*pieces, embed(self.prompts.after_board)])


class IdeficsModel:
    """One adapter, and what has been computed with its present weights."""

    boards_at_once = 1  # boards run in turn, so more would only hold more activations

    def __init__(self, family: IdeficsFamily, weights: Weights) -> None:
        self._family, self.many_picks = family, family.many_picks
        self._prompts = family.prompts
        self._text_model = family.network.model.text_model
        self._weights = weights
        self._training = False
        self._own_features = lru_cache(KEPT_IMAGES)(family.see)
        self._last_board: tuple[tuple[str, ...], Prefix] | None = None
        self._writes_seen = 0

    def listening(self, boards: Sequence[Board], utterances: Sequence[Sequence[str]]) -> Tensor:
        listen = self._judge_each if self.many_picks else self._pick_one
        with self._adapted():
            return torch.stack([listen(*row) for row in zip(boards, utterances, strict=True)]).cpu()

    def speaking(
        self, boards: Sequence[Board], targets: Tensor, utterances: Sequence[Sequence[str]]
    ) -> Tensor:
        rows = []
        with self._adapted():
            for board, sets, said in zip(boards, targets, utterances, strict=True):
                answers = [self._prompts.read(utterance) for utterance in said]
                prompts = [
                    self._prompts.speaker(places) + answer
                    for places, answer in zip(as_places(sets), answers, strict=True)
                ]
                rows.append(self._score(self._continue(board, prompts), answers))
        return torch.stack(rows).cpu()

    def sample(
        self,
        boards: Sequence[Board],
        targets: Tensor,
        settings: SamplingSettings,
        rng: torch.Generator,
    ) -> list[list[str]]:
        rows = []
        with torch.no_grad(), self._adapted():
            for board, places in zip(boards, as_places(targets), strict=True):
                prefix = self._prefix(board)
                drawn: list[Tokens] = []
                while left := settings.candidates - len(drawn):
                    drawn += self._draw(prefix, places, min(left, BRANCHES_AT_ONCE), settings, rng)
                rows.append([self._prompts.text(tokens) for tokens in drawn])
        return rows

    def tokens(self, utterance: str) -> int:
        return len(self._prompts.whole(utterance))

    def weights(self) -> Weights:
        return dict(self._weights)

    def train(self, mode: bool = True) -> None:
        if mode != self._training:
            self._clear_caches()
        self._training = mode

    def _pick_one(self, board: Board, heard: Sequence[str]) -> Tensor:
        prompts = [self._prompts.listener(utterance) for utterance in heard]
        last = torch.stack([hidden[-1] for hidden in self._continue(board, prompts)])
        return self._logits(last)[:, self._prompts.labels[: len(board)]].log_softmax(-1)

    def _judge_each(self, board: Board, heard: Sequence[str]) -> Tensor:
        asked = [self._prompts.set_listener(utterance, len(board)) for utterance in heard]
        states = zip(self._continue(board, [tokens for tokens, _ in asked]), asked, strict=True)
        logits = self._logits(torch.stack([hidden[places] for hidden, (_, places) in states]))
        no, yes = self._prompts.labels[:2]
        return logits[..., yes] - logits[..., no]

    def _adapted(self) -> AbstractContextManager[None]:
        return self._family.slot.using(self._weights, dropout=self._training)

    def _logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self._family.network.lm_head(hidden)
        return logits.float()

    def _continue(self, board: Board, prompts: Sequence[Tokens]) -> Iterator[Tensor]:
        """The hidden states of each prompt, as it follows the board."""
        prefix = self._prefix(board)
        for start in range(0, len(prompts), BRANCHES_AT_ONCE):
            group = dict(enumerate(prompts[start : start + BRANCHES_AT_ONCE]))
            yield from Branches(self._text_model, prefix).extend(group)

    def _score(self, states: Iterator[Tensor], answers: Sequence[Tokens]) -> Tensor:
        """The log-probability of the answer that ends each prompt, and then of the end mark."""
        lengths = [len(answer) + 1 for answer in answers]
        hidden = torch.cat([state[-n:] for state, n in zip(states, lengths, strict=True)])
        tokens = [token for answer in answers for token in (*answer, self._prompts.end)]
        expected = torch.tensor(tokens, device=hidden.device)
        parts = zip(hidden.split(SCORED_AT_ONCE), expected.split(SCORED_AT_ONCE), strict=True)
        surprisal = torch.cat(
            [cross_entropy(self._logits(part), ids, reduction="none") for part, ids in parts]
        )
        return -torch.stack([part.sum() for part in surprisal.split(lengths)])

    def _draw(
        self,
        prefix: Prefix,
        targets: list[int],
        count: int,
        settings: SamplingSettings,
        rng: torch.Generator,
    ) -> list[Tokens]:
        branches = Branches(self._text_model, prefix)
        drawn: list[Tokens] = [[] for _ in range(count)]
        unfinished = dict.fromkeys(range(count), self._prompts.speaker(targets))
        for step in range(settings.max_tokens):
            last = torch.stack([hidden[-1] for hidden in branches.extend(unfinished)])
            logits = self._logits(last).cpu().masked_fill(self._family.banned_tokens, -torch.inf)
            if step == 0:  # an utterance may not be empty
                logits[:, self._prompts.end] = -torch.inf
            best, ids = logits.topk(min(settings.top_k, logits.shape[-1]))
            picks = torch.multinomial((best / settings.temperature).softmax(-1), 1, generator=rng)
            unfinished = {
                branch: token
                for branch, token in zip(unfinished, ids.gather(1, picks).tolist(), strict=True)
                if token != [self._prompts.end]
            }
            if not unfinished:
                break
            for branch, token in unfinished.items():
                drawn[branch] += token
        return drawn

    def _prefix(self, board: Board) -> Prefix:
        check_board(len(board))
        if self._training or torch.is_grad_enabled():
            return self._encode(board, self._learning_features)
        # Only their version counters show that weights were restored outside training.
        writes = sum(weight._version for weight in self._weights.values())
        if writes != self._writes_seen:
            self._clear_caches()
            self._writes_seen = writes
        if self._last_board is None or self._last_board[0] != tuple(board):
            self._last_board = tuple(board), self._encode(board, self._own_features)
        return self._last_board[1]

    def _encode(self, board: Board, adapted_features: Callable[[str], Tensor]) -> Prefix:
        features = self._family.shared_features or adapted_features
        embeddings = self._family.embed_board([features(item) for item in board])
        return encode_prefix(self._text_model, embeddings)

    def _learning_features(self, item: str) -> Tensor:
        """Recomputed by the backward pass, since one image's activations take a gigabyte."""
        dropout = self._training

        def see(_: Tensor) -> Tensor:
            with self._family.slot.using(self._weights, dropout=dropout):
                return self._family.see(item)

        # The argument tells `checkpoint` which device's random state to replay for dropout.
        on_device = torch.empty(0, device=self._family.network.device)
        features: Tensor = checkpoint(see, on_device, use_reentrant=False)
        return features

    def _clear_caches(self) -> None:
        self._own_features.cache_clear()
        self._last_board = None


def _see(pretrained: Pretrained, image: Callable[[str], Image], item: str) -> Tensor:
    """One item's image tokens, under the active adapter: (tokens, width)."""
    pixels = pretrained.image_processor(image(item), do_image_splitting=False, return_tensors="pt")
    network = pretrained.network
    output = network.model.get_image_features(pixels["pixel_values"].to(network.device))
    features: Tensor = output.pooler_output[0]
    return features.reshape(-1, features.shape[-1])


def check_board(size: int) -> None:
    if not 2 <= size <= len(LABELS):
        raise SignalryError(
            f"a vision-language agent labels images with one digit, so it plays on boards of 2 to "
            f"{len(LABELS)} images, not {size}; lower board or set_size, or use agent = 'compact'"
        )
