"""The words of a vision-language agent's prompts, for each value of `vision.prompts`."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Wording:
    """Stored models have learned these words, so they must not change."""

    speaker_task: str = ""
    listener_task: str = ""
    describe: str = "\nDescribe image {labels} in a few words.{end}\nAssistant:"
    describe_set: str = (
        "\nDescribe what only images {labels} share in a few words.{end}\nAssistant:"
    )
    description: str = "\nDescription:"
    pick: str = "\nWhich image fits the description?{end}\nAssistant: Image "
    judge: str = "\nAnswer 1 for each image that fits the description, or else 0.{end}\nAssistant:"


_PLAIN = Wording()
WORDINGS = {
    "plain": _PLAIN,
    "instructed": replace(
        _PLAIN,
        speaker_task=(
            "You are the speaker in a reference game. Your partner sees the images below in "
            "another order, without their numbers. Describe what you are asked about, so that "
            "your partner can tell it from the rest.\n"
        ),
        listener_task=(
            "You are the listener in a reference game. Your partner saw the images below in "
            "another order, and wrote the description that follows them. Work out what your "
            "partner meant.\n"
        ),
    ),
    "literal": replace(_PLAIN, describe=":", describe_set=":", description="\n", pick=":"),
}
