"""Teachers and students: the networks between an encoder's features and the channel."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from signalry.agents.bases import Student, Teacher, expect, own_network
from signalry.agents.emergent.channel import (
    END,
    Channel,
    ForcedChannel,
    GreedyChannel,
    Messages,
    Signal,
)
from signalry.agents.emergent.settings import AgentSettings
from signalry.agents.emergent.text import READERS, WRITERS, RecurrentWriter, distinct_rows
from signalry.agents.encoders.networks import AnyEncoder
from signalry.core import SignalryError
from signalry.core.random import dropout_from, stream
from signalry.games.boards import Inputs
from signalry.worlds.inputs.pictures import Pictures
from signalry.worlds.inputs.sources import LazyImages

_IMAGES_AT_ONCE = 64
_FEWEST_CATEGORIES = 14
_GAIN = 3.0  # scores must change more than weights do, in the same number of updates
_CONTRAST_GAIN = 4.0
_END_BIAS = -2.0  # the end mark's initial bias, so that early messages are seldom cut short


def prototypes(features: Tensor, boards: Inputs, targets: Tensor) -> Tensor:
    """(games, 2, features): the mean over each board's targets, and over its distractors."""
    groups = torch.stack([targets, ~targets], 1)
    shares = groups / groups.sum(2, keepdim=True).clamp_min(1)  # a candidate set may be empty
    if not _is_pooled(boards):
        return shares @ per_place(features, boards)
    index = boards.index[:, None].expand_as(shares)
    return shares.new_zeros(len(shares), 2, len(features)).scatter_add(2, index, shares) @ features


def match(features: Tensor, boards: Inputs, query: Tensor) -> Tensor:
    """(games, places): the dot product of each game's query with each image on its board."""
    if _is_pooled(boards):
        return (query @ features.T).gather(1, boards.index)
    return (per_place(features, boards) * query[:, None]).sum(2)


def leave_one_out(features: Tensor, boards: Inputs, targets: Tensor) -> Tensor:
    """(games, places): how much more each image is like its board's targets than its distractors.

    An image and its copies are left out of the prototypes, or it could be recognised as itself.
    """
    features = features.float() - features.mean(0)
    signs = 2 * targets.float() - 1
    towards, away = prototypes(features, boards, targets).unbind(1)
    copies = (boards.index[:, :, None] == boards.index[:, None]).sum(2)
    peers = torch.where(targets, targets.sum(1, keepdim=True), (~targets).sum(1, keepdim=True))
    own = signs * copies / peers * features.square().sum(1)[boards.index]
    scores = match(features, boards, towards - away) - own
    return scores - scores.mean(1, keepdim=True)


def per_place(features: Tensor, boards: Inputs) -> Tensor:
    return features.index_select(0, boards.index.flatten()).view(*boards.index.shape, -1)


def _is_pooled(boards: Inputs) -> bool:
    """With few pictures on many boards, one product over all pictures beats copying them."""
    return len(boards.pictures) <= 16 * boards.index.shape[1]


class Role(nn.Module):
    """The base of teachers and students. In evaluation, it encodes each image file only once."""

    def __init__(self, encoder: AnyEncoder, channel: Channel) -> None:
        super().__init__()
        self.encoder, self.channel = encoder, channel
        self._feature_cache: dict[int, Tensor] = {}

    def train(self, mode: bool = True) -> Self:
        self._feature_cache.clear()  # evaluation begins with `eval`, and weights may have changed
        return super().train(mode)

    def _plain_inputs(self, boards: Tensor) -> Inputs:
        """Wraps (games, places, features) vectors or (games, places, 3, side, side) pixels."""
        items = boards.flatten(0, 1)
        index = torch.arange(len(items), device=items.device).view(boards.shape[:2])
        corners = index.new_zeros(len(items), 2)
        return Inputs(Pictures(items, corners, items.shape[-1]) if items.ndim > 2 else items, index)

    def see(self, boards: Inputs) -> Tensor:
        """Encodes the boards' pictures: (pictures, features)."""
        if boards.features is not None:
            return boards.features
        if not isinstance(views := boards.pictures, LazyImages):
            features: Tensor = self.encoder(views)
            return features
        numbers = views.numbers.tolist()
        new = sorted(set(numbers) - self._feature_cache.keys())
        for start in range(0, len(new), _IMAGES_AT_ONCE):
            some = new[start : start + _IMAGES_AT_ONCE]
            self._feature_cache.update(zip(some, self.encoder(views.read(some)), strict=True))
        return torch.stack([self._feature_cache[number] for number in numbers])


class TeacherOutput(NamedTuple):
    messages: Messages
    own_scores: Tensor | None = None  # (games, places): its target logits for its own board
    complexity: Tensor | None = None  # (games,): the L1 norm of the weights behind those logits


class EmergentTeacher(Role):
    def speak(
        self, boards: Inputs, targets: Tensor, rng: torch.Generator, *, greedy: bool = False
    ) -> Messages:
        channel = GreedyChannel(self.channel) if greedy else self.channel
        return self(boards, targets, channel, rng).messages  # type: ignore[no-any-return]

    def messages(
        self, boards: Tensor, targets: Tensor, *, seed: int = 0, greedy: bool = False
    ) -> list[list[int]]:
        """Its messages for (games, places, ...) inputs with (games, places) boolean targets."""
        rng = stream(boards.device, seed)
        said = self.speak(self._plain_inputs(boards), targets, rng, greedy=greedy)
        return list(map(list, said.symbols()))

    def log_probability(
        self, boards: Inputs, targets: Tensor, messages: Messages, rng: torch.Generator
    ) -> Tensor:
        """The log-probability that it sends each of these messages: (games,)."""
        speech: TeacherOutput = self(boards, targets, ForcedChannel(self.channel, messages), rng)
        return speech.messages.log_probability

    def forward(
        self, boards: Inputs, targets: Tensor, channel: Channel, rng: torch.Generator
    ) -> TeacherOutput:
        raise NotImplementedError


class PrototypeTeacher(EmergentTeacher):
    """Speaks from the mean features of its targets and, if it sees them, of its distractors."""

    def __init__(
        self, encoder: AnyEncoder, channel: Channel, settings: AgentSettings, *, judges: bool
    ) -> None:
        super().__init__(encoder, channel)
        self._dropout, self._prototypes = settings.dropout, 1 + settings.sees_distractors
        self._shortcuts = settings.shortcuts and channel.settings.kind == "reinforce"
        self.state = nn.Sequential(nn.Linear(self._prototypes * encoder.features, settings.hidden))
        if settings.normalise_state:
            self.state.append(nn.BatchNorm1d(settings.hidden))
        self.writer = WRITERS[settings.teacher](channel, settings)
        self.judge = nn.Linear(settings.hidden, encoder.features) if judges else None

    def forward(
        self, boards: Inputs, targets: Tensor, channel: Channel, rng: torch.Generator
    ) -> TeacherOutput:
        features = self.see(boards)
        means = prototypes(features, boards, targets)[:, : self._prototypes].flatten(1)
        means = dropout_from(means, self._dropout * self.training, rng)
        state = self.state(means)
        if self._shortcuts and isinstance(self.writer, RecurrentWriter):
            distinct, rows = distinct_rows(means)
            signal = self.writer.by_prefix(state.index_select(0, distinct), rows, channel, rng)
        else:
            signal = self.writer(state, channel, rng)
        messages = channel.truncate_at_end(signal)
        if self.judge is None or not self.training:
            return TeacherOutput(messages)
        return TeacherOutput(messages, match(features, boards, self.judge(state)))


class OwnTeacher(EmergentTeacher):
    """A user's teacher, which gets only tensors and can speak only through the channel."""

    def __init__(self, encoder: AnyEncoder, channel: Channel, name: str) -> None:
        super().__init__(encoder, channel)
        sizes = (encoder.features, channel.width, channel.length)
        self.network = own_network("agents.teacher", name, Teacher, *sizes)
        self._name, self.gives_scores = name, False

    def forward(
        self, boards: Inputs, targets: Tensor, channel: Channel, rng: torch.Generator
    ) -> TeacherOutput:
        signals: list[Signal] = []

        def send(logits: Tensor) -> Tensor:
            sizes = (len(targets), None, channel.width)
            expect(self._name, "logits", logits, "(games, positions, symbols)", sizes)
            signals.append(channel.send(logits, rng))
            return signals[-1].vector

        scores = self.network(per_place(self.see(boards), boards), targets, send)
        if (sent := sum(signal.vector.shape[1] for signal in signals)) != channel.length:
            raise SignalryError(
                f"{self._name} sent {sent} positions; it should send channel.length, which is "
                f"{channel.length}. Symbol 0 ends a message early"
            )
        if scores is not None:
            self.gives_scores = True
            expect(self._name, "scores", scores, "(games, places)", targets.shape)
        whole = Signal(*(torch.cat(field, 1) for field in zip(*signals, strict=True)))
        return TeacherOutput(channel.truncate_at_end(whole), scores)


class _Comparison(nn.Module):
    """A network shared by all categories. Each also gets the max-pooled features of them all."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.own = nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, hidden))
        self.others = nn.Linear(hidden, hidden)

    def forward(self, evidence: Tensor) -> Tensor:
        own: Tensor = self.own(evidence)
        return torch.relu(own + self.others(own.amax(1, keepdim=True)))


class LexicalTeacher(EmergentTeacher):
    """Finds a rule over its categories that fits its board, and names the categories in it.

    There is a category for each symbol, and each half of the encoder's features sorts an image
    into half of them. What the categories are, and what it means to name one at each position,
    is learned. Since all categories pass through the same networks, what it learns to say of one
    pair of them it can say of any pair.
    """

    def __init__(self, encoder: AnyEncoder, channel: Channel, settings: AgentSettings) -> None:
        super().__init__(encoder, channel)
        symbols = channel.width - 1
        categories = max(symbols, _FEWEST_CATEGORIES)
        self._shares = _halves(encoder.features)
        self.sortings = nn.ModuleList(map(nn.Linear, self._shares, _halves(categories)))
        self.names: Tensor
        self.register_buffer("names", _names(categories, symbols, channel.length), persistent=False)
        hidden = settings.hidden
        self.judging, self.wording = _Comparison(3, hidden), _Comparison(4, hidden)
        self.weight, self.threshold = nn.Linear(hidden, 1), nn.Linear(hidden, 1)
        self.naming = nn.Linear(hidden, channel.length)
        self.habit = nn.Linear(hidden, channel.length * channel.width)
        self.repetition = nn.Parameter(-torch.ones(channel.length))
        with torch.no_grad():
            self.habit.bias.view(channel.length, -1)[:, END] = _END_BIAS

    def forward(
        self, boards: Inputs, targets: Tensor, channel: Channel, rng: torch.Generator
    ) -> TeacherOutput:
        parts = zip(self.sortings, self.see(boards).split(self._shares, 1), strict=True)
        categories = torch.cat([sorting(part).softmax(1) for sorting, part in parts], 1)
        means = prototypes(categories, boards, targets).mT
        contrast = _CONTRAST_GAIN * (means[..., :1] - means[..., 1:])
        evidence = torch.cat([2 * means, contrast], 2)
        judged = self.judging(evidence)
        weights = self.weight(judged)
        messages = channel.truncate_at_end(
            self._write(torch.cat([evidence, weights], 2), channel, rng)
        )
        if not self.training:
            return TeacherOutput(messages)
        rule = _GAIN * weights[..., 0]
        scores = match(categories, boards, rule) + _GAIN * self.threshold(judged.mean(1))
        return TeacherOutput(messages, scores, rule.abs().sum(1))

    def _write(self, evidence: Tensor, channel: Channel, rng: torch.Generator) -> Signal:
        states = self.wording(evidence)
        # Logits that belong to no category: they decide when to end, and break ties.
        base_logits = self.habit(states.amax(1)).unflatten(1, (channel.length, channel.width))
        naming = (_GAIN * self.naming(states).mT).to(base_logits.dtype)
        logits = base_logits.scatter_add(2, self.names.expand_as(naming), naming)
        said = torch.zeros_like(logits[:, 0])
        signals = []
        for own, repetition in zip(logits.unbind(1), self.repetition, strict=True):
            signals.append(channel.send(own + _GAIN * repetition * said, rng))
            if channel.settings.discrete:  # continuous vectors would feed back and explode
                said = said + signals[-1].vector
        return Signal.stacked(signals)


def _halves(total: int) -> list[int]:
    return [total // 2, total - total // 2]


def _names(categories: int, symbols: int, length: int) -> Tensor:
    """(length, categories): each one's symbol. With too few, positions spell out its digits."""
    digits = next((count for count in range(1, length) if symbols**count >= categories), length)
    units = symbols ** (torch.arange(length) % digits)
    return 1 + torch.arange(categories) // units[:, None] % symbols


class EmergentStudent(Role):
    def scores(self, boards: Tensor | None, messages: Sequence[Sequence[int]]) -> Tensor:
        """(games, places) scores for (games, places, ...) inputs. Above 0 is a pick.

        In the reconstruction game `boards` is None, and there is a score for each answer.
        """
        if boards is None:
            boards = next(self.parameters()).new_empty(len(messages), self.encoder.features, 0)
        heard = self.channel.encode(messages, boards.device)
        return self.listen(self._plain_inputs(boards), heard, stream(boards.device))

    def listen(self, boards: Inputs, messages: Messages, rng: torch.Generator) -> Tensor:
        raise NotImplementedError

    def listen_after_each(self, boards: Inputs, messages: Messages, rng: torch.Generator) -> Tensor:
        """Its scores for `messages.prefixes()`, at least as far as the longest message goes."""
        return self.listen(boards.repeated(self.channel.length), messages.prefixes(), rng)


class DotProductStudent(EmergentStudent):
    """Scores each image independently, by a dot product with the message's embedding.

    If it `names`, that embedding holds a score for each answer of the reconstruction game.
    """

    def __init__(
        self, encoder: AnyEncoder, channel: Channel, settings: AgentSettings, *, names: bool
    ) -> None:
        super().__init__(encoder, channel)
        self._dropout = settings.dropout
        self.reader = READERS[settings.student](channel, settings, encoder.features)
        self.bias = nn.Parameter(torch.zeros(encoder.features)) if names else None

    def listen(self, boards: Inputs, messages: Messages, rng: torch.Generator) -> Tensor:
        return self._match(self.reader(messages), boards, rng)

    def listen_after_each(self, boards: Inputs, messages: Messages, rng: torch.Generator) -> Tensor:
        queries = self.reader.after_each(messages)
        return self._match(queries, boards.repeated(len(queries) // len(boards.index)), rng)

    def _match(self, queries: Tensor, boards: Inputs, rng: torch.Generator) -> Tensor:
        if self.bias is not None:
            return queries + self.bias
        if not (self._dropout and self.training):
            return match(self.see(boards), boards, queries)
        # A mask for each place, so that games which share an image do not share its dropout.
        features = dropout_from(per_place(self.see(boards), boards), self._dropout, rng)
        return (features * queries[:, None].float()).sum(2)


class OwnStudent(EmergentStudent):
    """If it `names`, its board is a one-hot vector for each answer."""

    def __init__(self, encoder: AnyEncoder, channel: Channel, name: str, *, names: bool) -> None:
        super().__init__(encoder, channel)
        sizes = (encoder.features, channel.width, channel.length)
        self.network = own_network("agents.student", name, Student, *sizes)
        self._name, self._names = name, names

    def listen(self, boards: Inputs, messages: Messages, rng: torch.Generator) -> Tensor:
        if self._names:
            games, answers = boards.index.shape
            features = torch.eye(answers, device=boards.index.device).expand(games, -1, -1)
        else:
            features = per_place(self.see(boards), boards)
        scores: Tensor = self.network(features, messages.vectors)
        expect(self._name, "scores", scores, "(games, places)", boards.index.shape)
        return scores
