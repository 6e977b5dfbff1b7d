"""The two roles' prompts, as tokens. Both begin with the board, so one encoding serves both."""

from collections.abc import Sequence
from typing import Any

from signalry.core import SignalryError

LABELS = "0123456789"
MAX_TOKENS = 256  # longer utterances are truncated; sampled ones are never longer
MAX_CHARACTERS = 32 * MAX_TOKENS  # so that a huge text is not tokenized only to be cut
AROUND_IMAGE = "<fake_token_around_image>"
END_OF_TURN = "<end_of_utterance>"

Tokens = list[int]


class Prompts:
    """Builds prompts in the chat format that the whole family shares."""

    def __init__(self, name: str, kind: str, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        vocabulary = tokenizer.get_vocab()
        # Models that were never tuned to chat have no mark for the end of a turn.
        end = END_OF_TURN if END_OF_TURN in vocabulary else tokenizer.eos_token
        for token in (AROUND_IMAGE, tokenizer.bos_token, end, *LABELS):
            if token not in vocabulary:
                raise SignalryError(
                    f"agent = {name!r}: its tokenizer lacks {token!r}; "
                    "save the model's own processor beside it"
                )
        self.end: int = vocabulary[end]
        self.labels: Tokens = [vocabulary[label] for label in LABELS]
        self.ordinary: Tokens = sorted(
            set(vocabulary.values()) - set(tokenizer.added_tokens_decoder)
        )

        opening = AROUND_IMAGE if kind == "idefics2" else f"{AROUND_IMAGE}<global-img>"
        self.before_images = [
            self._encode(f"{tokenizer.bos_token}User: Image {LABELS[0]}:{opening}"),
            *(self._encode(f"{AROUND_IMAGE}\nImage {label}:{opening}") for label in LABELS[1:]),
        ]
        self.after_board: Tokens = [vocabulary[AROUND_IMAGE]]
        self._end_of_turn = end
        self._before_description = self._continuation("\nDescription:")
        self._after_description = self._continuation(
            f"\nWhich image fits the description?{end}\nAssistant: Image "
        )
        self._after_set_description = self._continuation(
            f"\nAnswer 1 for each image that fits the description, or else 0.{end}\nAssistant:"
        )
        self._questions = [self._continuation(f"\nImage {label}: ") for label in LABELS]

    def speaker(self, targets: Sequence[int]) -> Tokens:
        """What follows the board, and comes before the utterance."""
        labels = ", ".join(LABELS[place] for place in targets) or "none"
        what = f"image {labels}" if len(targets) == 1 else f"what only images {labels} share"
        return self._continuation(
            f"\nDescribe {what} in a few words.{self._end_of_turn}\nAssistant:"
        )

    def listener(self, utterance: str) -> Tokens:
        """What follows the board. The next token is the label of the pick."""
        return [*self._before_description, *self.read(utterance), *self._after_description]

    def set_listener(self, utterance: str, places: int) -> tuple[Tokens, list[int]]:
        """What follows the board, and the position at which each place's 1 or 0 would come next.

        No answer is filled in, so one pass judges every place, each apart from the others' answers.
        """
        tokens = [*self._before_description, *self.read(utterance), *self._after_set_description]
        positions = []
        for question in self._questions[:places]:
            tokens += question
            positions.append(len(tokens) - 1)
        return tokens, positions

    def read(self, utterance: str) -> Tokens:
        return self.whole(utterance[:MAX_CHARACTERS])[:MAX_TOKENS]

    def whole(self, utterance: str) -> Tokens:
        """Tokenizes it as if after a colon. Text that spells a special token stays text."""
        text = _tidy(utterance).encode(errors="replace").decode()  # tokenizers refuse surrogates
        tokens = self._encode(f": {text}".rstrip(), split_special_tokens=True)
        return tokens[len(self._encode(":")) :]

    def text(self, tokens: Tokens) -> str:
        return _tidy(self._tokenizer.decode(tokens))

    def _continuation(self, text: str) -> Tokens:
        """Tokenizes mid-prompt text, without the leading space that some tokenizers would add."""
        return self._encode(AROUND_IMAGE + text)[1:]

    def _encode(self, text: str, *, split_special_tokens: bool = False) -> Tokens:
        tokens: Tokens = self._tokenizer.encode(
            text, add_special_tokens=False, split_special_tokens=split_special_tokens, verbose=False
        )
        return tokens


def _tidy(text: str) -> str:
    return " ".join(text.lower().split())
