"""One request's search settings. docs/decoding.md defines what they do."""

from pydantic import BaseModel, ConfigDict, Field

_STRICT = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Sampling(BaseModel):
    """The settings for drawing tokens at random."""

    model_config = _STRICT

    temperature: float = Field(default=1.0, ge=0.001, le=100)
    top_k: int = Field(default=0, ge=0)
    top_p: float = Field(default=1.0, gt=0, le=1)
    seed: int


class SearchSettings(BaseModel):
    """The settings of one request's search. The defaults are greedy search."""

    model_config = _STRICT

    groups: int = Field(default=1, ge=1)
    beams: int = Field(default=1, ge=1)
    diversity: float = Field(default=0.0, ge=0, le=100)
    repeat_penalty: float = Field(default=0.0, ge=0, le=100)
    decay: float = Field(default=1.0, gt=0, le=1)
    max_tokens: int = Field(default=48, ge=1)
    # With sampling, each group is one beam that draws its tokens.
    sampling: Sampling | None = None

    @property
    def width(self) -> int:
        """The most hypotheses that can be live at once."""
        return self.groups * self.beams

    @property
    def max_rows(self) -> int:
        """The most tokens that the model may have to compute, over all beams and steps."""
        return self.width * self.max_tokens


PAPER = SearchSettings(groups=4, beams=2, diversity=0.71, repeat_penalty=3.0, decay=0.87)
