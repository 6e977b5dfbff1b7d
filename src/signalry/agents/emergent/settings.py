"""Settings of the channel and the agents. Defaults are Mu & Goodman's."""

from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from signalry.core import Settings
from signalry.core.code import one_of

PIXEL_ENCODERS = ("conv3", "conv3-grid", "conv4", "glance")
VECTOR_ENCODERS = ("linear", "identity")
RECURRENT = ("gru", "lstm")
SEQUENTIAL = (*RECURRENT, "transformer")


class ChannelSettings(Settings):
    kind: Literal["gumbel", "reinforce", "continuous", "none"] = "gumbel"
    """gumbel or reinforce trains discrete symbols; continuous and none are controls."""
    vocabulary: int = Field(default=14, ge=1, le=4096)
    """Number of symbols, not counting the end-of-message symbol."""
    length: int = Field(default=5, ge=1, le=64)
    """Maximum message length, not counting the end-of-message symbol."""
    fixed_length: bool = False
    """Every message has `length` symbols: the teacher cannot end one early."""
    temperature: float = Field(default=1.0, gt=0)
    """Gumbel-softmax temperature. It changes the gradient, not which symbols are sent."""
    exploration: float = Field(default=0.1, ge=0, lt=1)
    """Weight of uniform noise mixed into the teacher's distribution, in training only."""
    entropy_bonus: float = Field(default=0.01, ge=0)
    """Weight of REINFORCE's entropy bonus, on the teacher's mean entropy per symbol."""
    baseline: Literal["batch", "item", "running"] = "batch"
    """REINFORCE's baseline: the mean loss of other games in the batch, on the item, or so far."""
    noise: float = Field(default=0.0, ge=0, le=1)
    """Probability that a symbol is replaced by a random one, in training only."""
    length_cost: float = Field(default=0.0, ge=0)
    """Length penalty: the amount that each symbol adds to the student's loss per image."""
    sampled_length: bool = False
    """REINFORCE learns the length penalty from the lengths that were sent, from the first step."""
    laziness: float = Field(default=0.0, ge=0)
    """The length penalty is multiplied by the batch's accuracy to this power."""
    entropy_cost: float = Field(default=0.0, ge=0)
    """Weight of the penalty on the teacher's mean entropy per symbol."""

    @property
    def discrete(self) -> bool:
        return self.kind in ("gumbel", "reinforce")

    @property
    def charges_for_length(self) -> bool:
        return self.length_cost > 0 and not self.fixed_length

    @property
    def sums_over_lengths(self) -> bool:
        return self.charges_for_length and not (self.sampled_length and self.kind == "reinforce")


class AgentSettings(Settings):
    encoder: Annotated[
        str, one_of("agents.encoder", *PIXEL_ENCODERS, *VECTOR_ENCODERS, "finetune")
    ] = "conv4"
    """conv3, conv3-grid, conv4, glance, finetune; for vectors linear, identity; module:Class."""
    teacher: Annotated[str, one_of("agents.teacher", *SEQUENTIAL, "parallel", "lexical")] = "gru"
    """gru, lstm, transformer, parallel (all at once), lexical (by category) or module:Class."""
    student: Annotated[str, one_of("agents.student", *SEQUENTIAL, "sum")] = "gru"
    """gru, lstm, transformer, sum (of a vector for each symbol and position) or module:Class."""
    hidden: int = Field(default=1024, ge=1, le=8192)
    """Hidden size of the teacher, and of a gru, lstm or transformer student."""
    embedding: int = Field(default=500, ge=1, le=8192)
    """Size of a GRU's or an LSTM's symbol embeddings."""
    student_hidden: int | None = Field(default=None, ge=1, le=8192)
    """The student's hidden size, if it is not `hidden`."""
    student_embedding: int | None = Field(default=None, ge=1, le=8192)
    """The size of the student's symbol embeddings, if it is not `embedding`."""
    layers: int = Field(default=1, ge=1, le=24)
    """Number of a Transformer's layers."""
    heads: int = Field(default=4, ge=1, le=64)
    """Number of attention heads in each. It must divide the hidden size."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """Dropout on the teacher's prototypes and the student's image features."""
    normalise_state: bool = False
    """Apply batch norm to the hidden state of any built-in teacher but the lexical one."""
    sees_distractors: bool = True
    """If false, a teacher that speaks from prototypes has only that of its targets."""
    shortcuts: bool = False
    """Under REINFORCE, a GRU or an LSTM computes equal inputs and equal prefixes only once."""
    teachers: int = Field(default=1, ge=1, le=64)
    """Number of teachers in the population. Each trains and is tested with every student."""
    students: int = Field(default=1, ge=1, le=64)
    """Number of students in the population. Each trains and is tested with every teacher."""

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        sizes = (self.teacher, self.hidden), (self.student, self.student_hidden or self.hidden)
        for network, hidden in sizes:
            if network == "transformer" and hidden % self.heads:
                raise ValueError(
                    f"agents.heads = {self.heads} should divide a Transformer's hidden size, "
                    f"which is {hidden}"
                )
        return self


class Coupling(NamedTuple):
    sharing: bool
    joint: bool


System = Literal["full", "no-ji", "no-ds", "baseline"]
SYSTEMS: dict[str, Coupling] = {
    "full": Coupling(sharing=True, joint=True),
    "no-ji": Coupling(sharing=True, joint=False),
    "no-ds": Coupling(sharing=False, joint=True),
    "baseline": Coupling(sharing=False, joint=False),
}


class CouplingSettings(Settings):
    """Gul & Artzi's coupling, between two emergent agents."""

    system: Literal["none", System] = "none"
    """Unless none, two agents swap roles; full adds joint inference and data sharing."""
    candidates: int = Field(default=10, ge=1, le=256)
    """Under joint inference, how many messages a speaker reranks, and how many sets a listener."""
    listening: float = Field(default=0.5, ge=0, le=1)
    """Lambda in joint listening: the listener's weight, where the speaker's is 1 - lambda."""

    @property
    def swaps_roles(self) -> bool:
        return self.system != "none"

    @property
    def infers_jointly(self) -> bool:
        return self.swaps_roles and SYSTEMS[self.system].joint

    @property
    def shares_data(self) -> bool:
        return self.swaps_roles and SYSTEMS[self.system].sharing
