"""The pydantic schemas of requests and responses, and the limits on a request.

A schema's docstring is also its description in /openapi.json.
"""

import math
from typing import Annotated, Any, Literal, NotRequired, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    create_model,
    model_validator,
    with_config,
)
from pydantic_core import PydanticCustomError
from typing_extensions import TypedDict

from evenrank.data.ratings import LARGEST_RATING
from evenrank.models.slim.single import TopItems

MAX_BODY_BYTES = 4 * 2**20
MAX_K = 1_000
MAX_CANDIDATES = 10_000
MAX_ITEM_IDS = 10_000
MAX_TEXT_LENGTH = 1_000
MAX_CHANGED_ITEMS = 1_000
MAX_PROVIDERS_NAMED = 1_000

Text = Annotated[str, Field(max_length=MAX_TEXT_LENGTH)]
Number = Annotated[float, Field(allow_inf_nan=False)]
# No value is converted, so the first type that fits is right, and trying the rest only takes time.
Id = Annotated[Text | int, Field(union_mode="left_to_right")]
Cell = Annotated[Text | bool | int | Number | None, Field(union_mode="left_to_right")]
ItemIds = Annotated[list[Id], Field(max_length=MAX_ITEM_IDS, fail_fast=True)]
Ratings = Annotated[
    dict[Text, Annotated[Number, Field(ge=-LARGEST_RATING, le=LARGEST_RATING)]],
    Field(max_length=MAX_ITEM_IDS),
]


# One validated row of `candidates`. The type under each key depends on the model's columns.
Candidate = dict[str, Any]


def _finite_or_masked(score: float) -> float:
    if not -math.inf <= score < math.inf:
        raise PydanticCustomError("score", "Input should be a finite number, or minus infinity")
    return score


def _finite_or_masked_high(score: float) -> float:
    if not -math.inf < score <= math.inf:
        raise PydanticCustomError("score", "Input should be a finite number, or infinity")
    return score


# Integers stay integers, since large ones would tie as floats.
Rank = Number | int
Capacity = Annotated[float, Field(ge=0, le=2**53, multiple_of=1)] | None
Score = Rank | Annotated[float, AfterValidator(_finite_or_masked)]
LowScore = Rank | Annotated[float, AfterValidator(_finite_or_masked_high)]  # Lower is better.


class Request(BaseModel):
    """A mistyped field is refused, and no value is converted to another type."""

    model_config = ConfigDict(extra="forbid", strict=True)


class ListRequest(Request):
    """A request for a list, which a live server counts."""

    k: int | None = Field(None, ge=1, le=MAX_K, description="By default the target's k, else 10.")
    request_id: Id | None = Field(None, description="A live server counts a retry with it once.")


class RecommendRequest(ListRequest):
    """Give a known `user`, a `history`, or a user with what they did since the model was fitted."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"user": "1", "k": 10}]})

    user: Id | None = None
    history: ItemIds | Ratings | None = Field(None, description="Item ids, or ratings by item id.")
    group: Id | None = Field(None, description="With a history: its owner's, if not known.")
    allowed: ItemIds | None = Field(None, description="Offer only these items.")
    barred: ItemIds | None = Field(None, description="Never offer these items.")
    unknown: Literal["popular", "error"] = Field("popular", description="For an unknown id.")

    @model_validator(mode="after")
    def _says_for_whom(self) -> Self:
        if self.history is None and self.user is None:
            raise PydanticCustomError("whom", "give either a user or a history, or both")
        if self.history is None and self.group is not None:
            raise PydanticCustomError(
                "whom", "a group goes with a history; the model has its own users' groups"
            )
        return self


class ForgetRequest(Request):
    """Give a `group`, or `small` for all whose names are withheld."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"group": "femal"}]})

    group: Id | bool | None = Field(None, description="A stray group or user group, by its name.")
    small: bool = Field(False, description="Forget each stray of fewer than 30 rows or lists.")

    @model_validator(mode="after")
    def _says_which(self) -> Self:
        if (self.group is None) != self.small:
            raise PydanticCustomError("which", "give either a group, or small as true")
        return self


def candidates_request(
    required: dict[str, object], optional: dict[str, object], base: type[Request] = Request
) -> type[Request]:
    """Build the schema of a request for one list, whose columns depend on the model.

    Args:
        required: The type of each key that every candidate must have.
        optional: The type of each key that a candidate may have. Other keys are ignored.
        base: The schema with the request's other fields.
    """
    candidate: Any = _row("Candidate", required, optional)
    limits = Field(min_length=1, max_length=MAX_CANDIDATES, fail_fast=True)
    return create_model("Candidates", __base__=base, candidates=(list[candidate], limits))


class CatalogueRequest(Request):
    """Items to put on offer or to change, and the ids of those to take off it."""

    remove: list[Id] = Field([], max_length=MAX_CHANGED_ITEMS, fail_fast=True)


def catalogue_request(required: dict[str, object], optional: dict[str, object]) -> type[Request]:
    """Build the schema of a change whose items have keys of these types. Others are kept."""
    item: Any = _row("Item", required, optional, "allow")
    limits: Any = Field([], max_length=MAX_CHANGED_ITEMS, fail_fast=True)
    return create_model("CatalogueUpdate", __base__=CatalogueRequest, items=(list[item], limits))


def _row(
    name: str,
    required: dict[str, object],
    optional: dict[str, object],
    extra: Literal["allow", "ignore"] = "ignore",
) -> Any:
    """The type of an object with these keys, of these types. `extra` is for any other key."""
    fields = {key: NotRequired[kind] for key, kind in optional.items()} | required
    # Dicts are validated several times as fast as models.
    row = TypedDict(name, fields)  # type: ignore[misc]
    return with_config(ConfigDict(strict=True, extra=extra))(row)


class Recommendations(BaseModel):
    """Unseen items, best first. `fallback` says that they are merely the most popular."""

    items: list[str | int | float]
    scores: list[float]
    fallback: bool

    @classmethod
    def of(cls, top: TopItems) -> Self:
        """The response for a recommender's list."""
        return cls(**top._asdict())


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
    checksum: str | None = Field(description="The SHA-256 of the model's file.")
    details: dict[str, object]
    limits: dict[str, int] = {
        "body_bytes": MAX_BODY_BYTES,
        "k": MAX_K,
        "candidates": MAX_CANDIDATES,
        "item_ids": MAX_ITEM_IDS,
        "text_length": MAX_TEXT_LENGTH,
        "changed_items": MAX_CHANGED_ITEMS,
    }


class PublicCheck(BaseModel):
    """A finding's fields, and the bound that is `required`. What is withheld is null."""

    metric: str
    verdict: str | None
    value: float | None
    required: float | None
    low: float | None
    high: float | None
    attribute: str | None
    group: str | None
    versus: str | None
    category: str | None
    segment: str | None
    n: int | None
    small: bool
    note: str | None
    out_of_reach: bool = Field(False, description="It fails, and steering hard did not mend it.")


class CheckWithLeavers(PublicCheck):
    """A floor's check, once a provider has left while short of it."""

    left_short: int = Field(description="How many have. The verdict leaves them out.")


class Stray(BaseModel):
    """A group that may be a mistake, since the fit or the side table does not name it."""

    attribute: str
    group: str | None = Field(description="Null if it has had fewer than 30 rows or lists.")
    resembles: str | None = Field(description="A large group that is spelled much like it.")


class Strays(BaseModel):
    """The groups that can keep the checks from passing until they are forgotten, largest first."""

    strays: list[Stray]


class Checks(BaseModel):
    """The target's checks. `satisfied` says that all pass.

    It is null if there is no target, or if a fit met it and its answers are not being counted.
    """

    source: Literal["fitted", "running"]
    about: str = Field(description="What was measured.")
    requests: int | None = Field(description="How many the running figures have counted.")
    satisfied: bool | None
    checks: list[CheckWithLeavers | PublicCheck]


class StateChange(BaseModel):
    """The change is in force in this process."""

    stored: bool | None = Field(
        description="Whether the store has it yet. Null if this server keeps no state."
    )


class Forgotten(StateChange):
    """The groups are forgotten in this process."""

    forgotten: int = Field(description="How many. If 0, there was no such group to forget.")


class CatalogueChange(StateChange):
    """The catalogue has changed in this process."""

    columns: list[str] = Field(description="The items' keys that were read. Others were ignored.")


class ProviderShortfall(BaseModel):
    """One provider's slots, and those that it is due."""

    provider: str
    got: float
    due: float
    segment: str | None = Field(None, description="Under segments, where it fares worst.")


class Shortfalls(BaseModel):
    """The providers that are short of their floor or near it, the worst served first."""

    providers: list[ProviderShortfall]


class Refusal(BaseModel):
    """Why a request was refused."""

    detail: str
