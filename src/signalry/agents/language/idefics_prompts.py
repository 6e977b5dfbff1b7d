"""A vision-language agent's prompts in both roles: their words, and their tokens."""

from collections.abc import Sequence
from typing import Any

from signalry.agents.language.player import Board
from signalry.core import SignalryError

LABELS = "0123456789"
MAX_TOKENS = 256  # longer utterances are truncated; sampled ones are never longer
MAX_CHARACTERS = 32 * MAX_TOKENS  # so that a huge text is not tokenized only to be cut
AROUND_IMAGE = "<fake_token_around_image>"
END_OF_TURN = "<end_of_utterance>"

Tokens = list[int]
Prompt = Sequence[int | str]  # tokens, and the names of items whose images stand between them


# Stored models have learned these words and those in `Prompts`, so they must not change.
TASKS = (
    "You are the speaker in a reference game. Your partner sees the images below in another order, "
    "without their numbers. Describe what you are asked about, so that your partner can tell it "
    "from the rest.\n",
    "You are the listener in a reference game. Your partner saw the images below in another order, "
    "and wrote the description that follows them. Work out what your partner meant.\n",
)
_DESCRIBE = "\nDescribe image {} in a few words."
_DESCRIBE_SET = "\nDescribe what only images {} share in a few words."
_PICK = "\nWhich image fits the description?"
_JUDGE = "\nAnswer 1 for each image that fits the description, or else 0."


class Prompts:
    """Builds prompts in the chat format that the whole family shares."""

    def __init__(self, name: str, kind: str, tokenizer: Any, style: str) -> None:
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
        self.ordinary = set(vocabulary.values()) - set(tokenizer.added_tokens_decoder)

        self.literal = style == "literal"
        self._answer = f"{end}\nAssistant:"
        opening = AROUND_IMAGE if kind == "idefics2" else f"{AROUND_IMAGE}<global-img>"
        first = "" if self.literal else f" {{task}}Image {LABELS[0]}:{opening}"
        self._speaker_opening, self._listener_opening = (
            self._encode(f"{tokenizer.bos_token}User:{first.format(task=task)}")
            for task in (TASKS if style == "instructed" else ("", ""))
        )
        self._between_images = [
            self._encode(f"{AROUND_IMAGE}\nImage {label}:{opening}") for label in LABELS[1:]
        ]
        self._after_board: Tokens = [vocabulary[AROUND_IMAGE]]
        self._before_description = self._continuation("\n" if self.literal else "\nDescription:")
        pick = ":" if self.literal else f"{_PICK}{self._answer} Image "
        self._after_description = self._continuation(pick)
        self._after_set_description = self._continuation(_JUDGE + self._answer)
        self._questions = [self._continuation(f"\nImage {label}: ") for label in LABELS]

    def speaker(self, board: Board, targets: Sequence[int]) -> Prompt:
        """What comes before the utterance."""
        if self.literal:
            return [*self._speaker_opening, *(board[n] for n in targets), *self._continuation(":")]
        shown, request = self._board(board), _DESCRIBE if len(targets) == 1 else _DESCRIBE_SET
        text = request.format(", ".join(LABELS[place] for place in targets) or "none")
        return [*self._speaker_opening, *shown, *self._continuation(text + self._answer)]

    def listener(self, board: Board, utterance: str) -> Prompt:
        """The next token is the label of the pick, unless the prompt is literal."""
        return [*self._heard(board, utterance), *self._after_description]

    def set_listener(self, board: Board, utterance: str) -> tuple[Prompt, list[int]]:
        """Also returns where each place's 1 or 0 would come next, counted back from the end.

        No answer is filled in, so one pass judges every place, each apart from the others' answers.
        """
        prompt = [*self._heard(board, utterance), *self._after_set_description]
        positions = []
        for question in self._questions[: len(board)]:
            prompt += question
            positions.append(len(prompt) - 1)
        return prompt, [position - len(prompt) for position in positions]

    def read(self, utterance: str) -> Tokens:
        return self.whole(utterance[:MAX_CHARACTERS])[:MAX_TOKENS]

    def whole(self, utterance: str) -> Tokens:
        """Tokenizes it as if after a colon. Text that spells a special token stays text."""
        text = _tidy(utterance).encode(errors="replace").decode()  # tokenizers refuse surrogates
        tokens = self._encode(f": {text}".rstrip(), split_special_tokens=True)
        return tokens[len(self._encode(":")) :]

    def text(self, tokens: Tokens) -> str:
        return _tidy(self._tokenizer.decode(tokens))

    def _heard(self, board: Board, utterance: str) -> Prompt:
        shown = [] if self.literal else self._board(board)
        return [*self._listener_opening, *shown, *self._before_description, *self.read(utterance)]

    def _board(self, board: Board) -> Prompt:
        check_board(len(board))
        prompt: list[int | str] = [board[0]]
        for label, item in zip(self._between_images, board[1:], strict=False):
            prompt += [*label, item]
        return [*prompt, *self._after_board]

    def _continuation(self, text: str) -> Tokens:
        """Tokenizes mid-prompt text, without the leading space that some tokenizers would add."""
        return self._encode(AROUND_IMAGE + text)[1:]

    def _encode(self, text: str, *, split_special_tokens: bool = False) -> Tokens:
        tokens: Tokens = self._tokenizer.encode(
            text, add_special_tokens=False, split_special_tokens=split_special_tokens, verbose=False
        )
        return tokens


def check_board(size: int) -> None:
    if not 2 <= size <= len(LABELS):
        raise SignalryError(
            f"a vision-language agent labels images with one digit, so it plays on boards of 2 to "
            f"{len(LABELS)} images, not {size}; lower board or set_size, or use agent = 'compact'"
        )


def _tidy(text: str) -> str:
    return " ".join(text.lower().split())
