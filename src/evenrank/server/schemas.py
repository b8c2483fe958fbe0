"""What requests and answers hold, and the limits on a request."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, create_model, model_validator

from evenrank.data.ratings import LARGEST_RATING

MAX_BODY_BYTES = 4 * 2**20
MAX_K = 1_000
MAX_CANDIDATES = 10_000
MAX_ITEM_IDS = 10_000
MAX_TEXT_LENGTH = 1_000

Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]
Number = Annotated[float, Field(allow_inf_nan=False)]
Id = Text | int
Cell = Text | bool | int | Number | None
ItemIds = Annotated[list[Id], Field(max_length=MAX_ITEM_IDS, fail_fast=True)]
Ratings = Annotated[
    dict[Text, Annotated[Number, Field(ge=-LARGEST_RATING, le=LARGEST_RATING)]],
    Field(max_length=MAX_ITEM_IDS),
]


def _finite_or_masked(score: float) -> float:
    if not -math.inf <= score < math.inf:
        raise ValueError("Input should be a finite number, or minus infinity")
    return score


# Whole numbers stay whole, as large ones would tie as floats.
Rank = Number | int
Score = Annotated[float | int, AfterValidator(_finite_or_masked)]


class Request(BaseModel):
    """A mistyped field is refused, and no value is converted to another type."""

    model_config = ConfigDict(extra="forbid", strict=True)


class RecommendRequest(Request):
    """Give a known `user`, or else a `history`."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"user": "1", "k": 10}]})

    user: Id | None = None
    history: ItemIds | Ratings | None = Field(None, description="Item ids, or ratings by item id.")
    group: Id | None = Field(None, description="The group of the person whose history it is.")
    k: int | None = Field(None, ge=1, le=MAX_K, description="By default the target's k, else 10.")
    allowed: ItemIds | None = Field(None, description="With a history: offer only these items.")
    barred: ItemIds | None = Field(None, description="With a history: never offer these items.")
    unknown: Literal["popular", "error"] = Field("popular", description="For an unknown id.")

    @model_validator(mode="after")
    def _keep_histories_private(self) -> Self:
        if self.user is not None and (self.allowed is not None or self.barred is not None):
            raise ValueError(
                "allowed and barred go with a history only: for a known user, what is left out of "
                "the answer would show what they have seen"
            )
        return self


def candidates_request(required: dict[str, Any], optional: dict[str, Any]) -> type[BaseModel]:
    """The request for one list of candidates with these columns and types; others are ignored."""
    fields: dict[str, Any] = {
        f"column_{at}": (kind, Field(... if name in required else None, alias=name, title=name))
        for at, (name, kind) in enumerate((optional | required).items())
    }
    candidate: Any = create_model("Candidate", __config__=ConfigDict(strict=True), **fields)
    limits = Field(min_length=1, max_length=MAX_CANDIDATES, fail_fast=True)
    return create_model("Candidates", __base__=Request, candidates=(list[candidate], limits))


class Recommendations(BaseModel):
    """Unseen items, best first. `fallback` says that they are merely the most popular."""

    items: list[str | int | float]
    scores: list[float]
    fallback: bool


class Order(BaseModel):
    """Positions in `candidates`, from 0, best first."""

    order: list[int]


class Scores(Order):
    """`scores` follows `candidates`. `order` has their positions, from 0, best first."""

    scores: list[float]


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class ModelInfo(BaseModel):
    """The model's settings and the server's limits. Nothing here is about any one person."""

    kind: str
    version: str
    details: dict[str, Any]
    limits: dict[str, int] = {
        "body_bytes": MAX_BODY_BYTES,
        "k": MAX_K,
        "candidates": MAX_CANDIDATES,
        "item_ids": MAX_ITEM_IDS,
        "text_length": MAX_TEXT_LENGTH,
    }


class Refusal(BaseModel):
    """Why a request was refused."""

    detail: str
