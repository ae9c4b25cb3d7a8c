"""The tables of options that training reads."""

from typing import Literal

from pydantic import Field

from igl_dist.config.section import Section

MAX_BATCH = 1 << 20


class ModelOptions(Section):
    topology: str = "forest"
    base: str | None = Field(None, description="A trained model, or its run folder, to add the new trees to.")
    trees: int = Field(1024, ge=1, le=1 << 17, description="Trees, or the width of a layered graph.")
    depth: int = Field(3, ge=1, le=5, description="Levels of nodes in a tree. Layers go by `graph.layers`.")
    scale: int = Field(3, ge=1, le=255, description="P: inputs and node outputs lie in [0, P].")
    shift: int = Field(2, ge=0, le=14, description="A node's weighted sum is shifted right by this.")
    parameter_bits: Literal[8, 16] = Field(8, description="Width of a node's weights and bias.")
    max_weight: int = Field(8, ge=1, le=32767, description="Weights lie within plus or minus this.")
    weight_step: int = Field(2, ge=1, le=32767, description="Weights are multiples of this.")
    max_readout: int = Field(2, ge=1, le=127, description="Readout weights lie within plus or minus this.")
    seed_readout: int = Field(2, ge=1, le=127, description="Size of a new feature's readout weights.")
    final_seed_readout: int | None = Field(
        None, ge=1, le=127, description="What that size has fallen to by the last feature. Unset, it stays."
    )
    max_bytes: int | None = Field(None, ge=1, description="Bound on `packed_bytes`.")
    max_ram: int | None = Field(None, ge=1, description="Bound on the C export's working memory, in bytes.")


class LossOptions(Section):
    objective: Literal["cross-entropy", "errors", "squared", "absolute"] = Field(
        "cross-entropy", description="What the search lowers. The last two are for regression."
    )
    strength: float = Field(
        0.07,
        gt=0,
        le=4,
        description="Logits (for regression, standard deviations) per unit of readout weight at full output.",
    )
    margin: float = Field(
        2.0, ge=0, le=12, description="Logits taken off the true class in training. `errors` defaults to 0."
    )
    class_weights: Literal["none", "balanced"] | list[float] = Field(
        "none",
        description="`balanced` weighs classes by the inverse of their size; a list is in label order. "
        "They multiply the rows' own weights.",
    )
    strangers: float = Field(
        0.0,
        ge=0,
        le=0.5,
        description="Synthetic rows of no class for each real one, so that the model doubts such input. "
        "For a forest or a stack on sound without a background class, 0.05 unless set.",
    )


class AugmentOptions(Section):
    share: float = Field(1.0, ge=0, le=1, description="Share of images that are shifted, turned or warped.")
    shift: float = Field(
        0.0, ge=0, le=64, description="Largest image shift, in pixels. Without a warp, in whole pixels."
    )
    rotate: float = Field(0.0, ge=0, le=0.5, description="Largest image rotation, in radians.")
    stretch: float = Field(0.0, ge=0, le=0.5, description="Largest relative change of width and height.")
    elastic: float = Field(0.0, ge=0, le=16, description="Largest local image warp, in pixels.")
    mirror: bool = Field(False, description="Mirror half of the images left to right.")
    noise: int = Field(0, ge=0, le=255, description="Largest change to a measurement, on its 0 to 255 scale.")
    dropout: float = Field(0.0, ge=0, lt=1, description="Share of measurements set to zero.")
    copies: int = Field(
        1,
        ge=1,
        le=1024,
        description="Mapped sound and stacks: copies of each clip or image, all but one of them varied.",
    )
    pitch: float = Field(0.0, ge=0, le=16, description="Mapped sound only: a copy's largest shift, in bands.")


class SearchOptions(Section):
    evaluator: Literal["tabulated", "direct"] = Field(
        "tabulated", description="How a forest's candidates are scored. `tabulated` serves P up to 7."
    )
    rounding: Literal["int8", "none"] = Field(
        "int8", description="Whether the tabulated evaluator rounds its tables. Commits are always exact."
    )
    wave: int = Field(32, ge=1, le=1024, description="Trees, or for the direct evaluator nodes, in a wave.")
    rewirings: int = Field(
        119, ge=0, le=1 << 12, description="Tabulated only: other channels tried for each input."
    )
    patch: int | None = Field(
        None,
        ge=1,
        le=4096,
        description="Tabulated only: a tree looks for pixels in a square this wide. Unset, anywhere.",
    )
    quick_growth: bool = Field(
        False,
        description="Tabulated only: the first sweep rewires one input of each leaf, in a third fewer steps.",
    )
    seeding: Literal["confusion", "random"] = Field(
        "confusion",
        description="Tabulated only: a new tree starts on two classes that are confused, or on any two.",
    )
    grow_sweeps: int = Field(
        2, ge=0, description="Tabulated only: sweeps in which a subtree may be swapped for a channel."
    )
    commit_rounds: int = Field(
        1, ge=1, le=8, description="Times that a wave's proposals are offered for commit."
    )
    readout_rounds: int = Field(1, ge=0, le=8, description="Readout searches at the end of each wave.")
    readout_caution: int = Field(
        3,
        ge=0,
        le=64,
        description="Higher admits fewer readout moves: a gain must exceed this many times the mean rise "
        "in loss of the move and its opposite.",
    )
    min_gain: float = Field(
        0.0, ge=0, le=1, description="Least fall of the mean batch loss for a proposal to count."
    )
    pool: int = Field(60000, ge=1, le=1 << 25, description="Samples that batches are drawn from.")
    pool_waves: int = Field(4, ge=1, description="Waves between fresh pools.")
    batch: int = Field(16384, ge=1, le=MAX_BATCH, description="Most samples in the first wave's batch.")
    final_batch: int = Field(
        16384,
        ge=1,
        le=MAX_BATCH,
        description="The size that the batch grows to. For a forest, `search.batch` unless set.",
    )
    batch_sweeps: int = Field(4, ge=1, description="Sweeps that the batch takes to grow.")
    validations: int = Field(2, ge=1, description="Validations in each sweep.")


class StopOptions(Section):
    sweeps: int = Field(4, ge=1, description="Passes over the whole model.")
    waves: int | None = Field(None, ge=1, description="Stop after this many waves. A timed run records it.")
    max_seconds: float | None = Field(None, gt=0, description="Stop after this much training time.")
    target: float | None = Field(
        None, description="Stop once validation is this good by `metric`; without one, by accuracy or R2."
    )
    patience: int | None = Field(None, ge=1, description="Stop after this many validations with no new best.")
