"""Settings of the channel and the agents. Defaults are Mu & Goodman's."""

from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from signalry.core import Settings
from signalry.core.code import one_of


class ChannelSettings(Settings):
    kind: Literal["gumbel", "reinforce", "continuous", "none"] = "gumbel"
    """How messages cross: two estimators for symbols, and two controls."""
    vocabulary: int = Field(default=14, ge=1, le=4096)
    """Real symbols; the end mark is not counted."""
    length: int = Field(default=5, ge=1, le=64)
    """Most symbols in a message; the end mark is not counted."""
    temperature: float = Field(default=1.0, gt=0)
    """Of the Gumbel-softmax gradient. It does not change which symbols are sent."""
    exploration: float = Field(default=0.1, ge=0, lt=1)
    """Share of uniform noise in the teacher's distribution, in training only."""
    entropy_bonus: float = Field(default=0.01, ge=0)
    """Under REINFORCE, the reward for each nat of entropy per symbol."""
    noise: float = Field(default=0.0, ge=0, le=1)
    """Share of symbols that reach the student as random ones, in training only."""
    length_cost: float = Field(default=0.0, ge=0)
    """What each symbol costs, in nats of the student's loss per image."""
    entropy_cost: float = Field(default=0.0, ge=0)
    """What each nat of the teacher's entropy per symbol costs."""

    @property
    def discrete(self) -> bool:
        return self.kind in ("gumbel", "reinforce")


class AgentSettings(Settings):
    encoder: Annotated[str, one_of("agents.encoder", "conv4", "glance", "linear", "finetune")] = (
        "conv4"
    )
    """conv4 or glance on pixels, linear on fixed features, finetune, or module:Class."""
    teacher: Annotated[str, one_of("agents.teacher", "gru", "parallel", "lexical")] = "gru"
    """gru writes symbols in turn, parallel at once, lexical names categories; or module:Class."""
    student: Annotated[str, one_of("agents.student", "gru", "sum")] = "gru"
    """gru reads symbols in turn, and sum adds a vector for each; or module:Class."""
    hidden: int = Field(default=1024, ge=1, le=8192)
    """Size of the teacher's state and of each GRU."""
    embedding: int = Field(default=500, ge=1, le=8192)
    """Size of a GRU's symbol embeddings."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    """On a gru or parallel teacher's prototypes and the student's image features."""
    normalise_state: bool = False
    """Batch norm on the state of a gru or parallel teacher."""
    teachers: int = Field(default=1, ge=1, le=64)
    """Teachers that take turns with every student. The first is tested."""
    students: int = Field(default=1, ge=1, le=64)
    """Students that take turns with every teacher. The first is tested."""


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
    """Any but none makes two agents swap roles; full adds joint inference and data sharing."""
    candidates: int = Field(default=10, ge=1, le=256)
    """Messages that a speaker weighs under joint inference, and sets that a listener weighs."""
    listening: float = Field(default=0.5, ge=0, le=1)
    """Weight of a joint listener's own reading, against how it would speak."""

    @property
    def swaps_roles(self) -> bool:
        return self.system != "none"

    @property
    def infers_jointly(self) -> bool:
        return self.swaps_roles and SYSTEMS[self.system].joint

    @property
    def shares_data(self) -> bool:
        return self.swaps_roles and SYSTEMS[self.system].sharing
