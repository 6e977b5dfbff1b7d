"""The student that picks from a board, the one that names, and the wrapper for a user's student."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from signalry.agents.bases import Student, own_network
from signalry.agents.emergent.channel import Channel, Messages
from signalry.agents.emergent.matching import match, per_place
from signalry.agents.emergent.settings import AgentSettings
from signalry.agents.emergent.text import READERS
from signalry.agents.encoders.build import AnyEncoder, WithEncoder, expect
from signalry.core.random import dropout_from, stream
from signalry.games.boards import Inputs


class EmergentStudent(WithEncoder):
    def __init__(self, encoder: AnyEncoder, channel: Channel) -> None:
        super().__init__(encoder)
        self.channel = channel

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
    """Scores each image independently, by a dot product with the message's embedding."""

    def __init__(self, encoder: AnyEncoder, channel: Channel, settings: AgentSettings) -> None:
        super().__init__(encoder, channel)
        self._dropout = settings.dropout
        self.reader = READERS[settings.student](channel, settings, encoder.features)

    def listen(self, boards: Inputs, messages: Messages, rng: torch.Generator) -> Tensor:
        return match(self._features(boards, rng), boards, self.reader(messages))

    def listen_after_each(self, boards: Inputs, messages: Messages, rng: torch.Generator) -> Tensor:
        queries = self.reader.after_each(messages)
        positions = len(queries) // len(boards.index)
        return match(self._features(boards, rng), boards.repeated(positions), queries)

    def _features(self, boards: Inputs, rng: torch.Generator) -> Tensor:
        return dropout_from(self.see(boards), self._dropout * self.training, rng)


class NamingStudent(EmergentStudent):
    """Scores each answer of the reconstruction game from the message alone."""

    def __init__(self, encoder: AnyEncoder, channel: Channel, settings: AgentSettings) -> None:
        super().__init__(encoder, channel)
        self.reader = READERS[settings.student](channel, settings, encoder.features)
        self.bias = nn.Parameter(torch.zeros(encoder.features))

    def listen(self, boards: Inputs, messages: Messages, rng: torch.Generator) -> Tensor:
        scores: Tensor = self.reader(messages) + self.bias
        return scores

    def listen_after_each(self, boards: Inputs, messages: Messages, rng: torch.Generator) -> Tensor:
        return self.reader.after_each(messages) + self.bias


class OwnStudent(EmergentStudent):
    """If it `names`, its board is a one-hot vector for each answer."""

    def __init__(self, encoder: AnyEncoder, channel: Channel, name: str, *, names: bool) -> None:
        super().__init__(encoder, channel)
        self._names = names
        sizes = (encoder.features, channel.width, channel.length)
        self.network = own_network("agents.student", name, Student, *sizes)
        self._name = name

    def listen(self, boards: Inputs, messages: Messages, rng: torch.Generator) -> Tensor:
        if self._names:
            games, answers = boards.index.shape
            features = torch.eye(answers, device=boards.index.device).expand(games, -1, -1)
        else:
            features = per_place(self.see(boards), boards)
        scores: Tensor = self.network(features, messages.vectors)
        expect(self._name, "scores", scores, "(games, places)", boards.index.shape)
        return scores
