"""A check's reason: its words, its public words, and its stored form."""

import json
import re
from dataclasses import FrozenInstanceError, replace
from pathlib import Path

import pytest
from verdicts.samples import K, tilted_lists

from evenrank import audit, reasons
from evenrank.errors import InputError, naming_flags
from evenrank.reasons import Reason

# Every name but a target's column holds "secret", and every number holds a 7.
GROUP, RIVAL = ("secret's", "secret column"), ("77", "secret column")
MANY = [f"secret {number}" for number in range(19)]
ABSENT = reasons.got_nothing(["secret"], True)
WITH_VALUES = [
    reasons.recorded("group 'secret' has 7 rows"),
    reasons.recorded_never_shown("7% of the rows of “secret” were never shown"),
    reasons.by_definition("no score is above the median"),
    reasons.no_upper_bound(ABSENT),
    reasons.in_segment(ABSENT, "secret"),
    reasons.there(ABSENT),
    reasons.among_other_groups(ABSENT, 0.7),
    *(reasons.got_nothing(names, ranked) for names in (MANY[:1], MANY) for ranked in (True, False)),
    reasons.too_few_rows(MANY[:2], 70),
    reasons.other_relevance("secret"),
    reasons.raw_clicks("clicked"),
    reasons.barely_seen(0.7),
    reasons.mostly_unknown(0.87),
    reasons.diluted_share(0.7),
    reasons.unknown_differ(0.07, 0.7),
    reasons.reference_has_no_rate("secret"),
    reasons.reference_is_behind(GROUP, RIVAL, 0.7),
    reasons.shown_to_trail(GROUP, 0.7, RIVAL, 7),
    reasons.shown_to_trail(None, 0.7, RIVAL, None),
    reasons.could_trail(0.7, RIVAL, 7),
    reasons.gap_within_lists(GROUP, RIVAL, 0.7),
    *(reasons.gap_against_rest(GROUP, 0.7, leads=leads) for leads in (True, False)),
    reasons.unknown_keep_gap(0.7),
    reasons.opposed_gaps(GROUP, RIVAL),
    reasons.small_group_is_highest(GROUP, 7, RIVAL, 0.7),
    reasons.ratio_in_complete_lists(0.7),
    reasons.looks_truncated(7000),
    reasons.not_shown_in_complete_lists(7),
    reasons.not_shown_in_complete_lists(7, takes_pool=False),
    reasons.cut_hides_pool(7, takes_pool=True),
    reasons.cut_hides_pool(7, takes_pool=False),
    reasons.cut_hides_providers(7),
    reasons.barely_seen(0.7),
    reasons.raw_clicks("secret"),
    reasons.never_shown(0.7, None),
    reasons.never_shown(0.7, GROUP),
    reasons.no_pairs([("cross_group", name, "secret") for name in MANY[:11]], False),
    reasons.no_pairs([("marginal", "secret", None)], True),
    reasons.too_few_lists_to_hold_out(7),
    reasons.gives_label_away(["secret"]),
    reasons.too_few_pairs([("cross_group", "secret", "secret")]),
    reasons.too_few_places("secret", 7),
    reasons.held_out_were_seen(0.7),
    reasons.clicks_too_rough(0.7),
    reasons.too_few_units([GROUP, RIVAL], 7, 70, True),
    reasons.too_few_units([GROUP], 7, 70, False),
    reasons.no_row_has_segment("region"),
    reasons.no_chosen_capacity("stock"),
    reasons.no_figures_yet(30),
    reasons.unplaced_items("seller", 7),
    reasons.stray_groups(MANY),
    reasons.left_short(7),
]
CONSTANTS = [value for value in vars(reasons).values() if isinstance(value, Reason)]
EVERY = pytest.mark.parametrize("reason", WITH_VALUES + CONSTANTS, ids=lambda reason: reason.code)


def codes_in(reason):
    nested = [value for value in reason.values.values() if isinstance(value, Reason)]
    return {reason.code}.union(*map(codes_in, nested))


def test_every_code_has_an_example_here():
    source = "".join(path.read_text() for path in Path(reasons.__file__).parent.glob("*.py"))
    declared = set(re.findall(r'declare\(\s*"(\w+)"', source))
    assert set().union(*map(codes_in, WITH_VALUES + CONSTANTS)) == declared


@EVERY
def test_the_public_words_hold_no_name_and_no_number(reason):
    assert not re.search("secret|7", reason.public())


@EVERY
def test_a_reason_survives_json(reason):
    read = Reason.from_dict(json.loads(json.dumps(reason.to_dict())))
    assert (read, hash(read), str(read)) == (reason, hash(reason), str(reason))


@pytest.mark.parametrize(
    ("reason", "full", "public"),
    [
        (
            reasons.among_other_groups(reasons.got_nothing(["a", "b"], True), 0.123456789),
            "groups 'a', 'b' have no candidates and get nothing; among the other groups it is "
            "0.123457",
            "groups 'a', (withheld) have no candidates and get nothing",
        ),
        (
            reasons.not_shown_in_complete_lists(1200),
            "1,200 lists may have been cut to their top k, and the others alone do not show it; "
            "give all candidates with pool=",
            "some lists may have been cut to their top k, and the others alone do not show it; "
            "give all candidates with pool=",
        ),
        (
            reasons.no_pairs([("cross_group", "a", "b")], False),
            "there are no pairs for cross_group 'a' over 'b'",
            "there are no pairs for cross_group 'a' over (withheld)",
        ),
        (
            reasons.too_few_units([("a", "sex"), ("1", "sex")], 3, 20, False),
            "the rate of “a” over “sex 1” rests on the weight of 3 queries, and a test needs 20",
            "the rate of “a” over (withheld) rests on the weight of some queries, and a test needs "
            "some",
        ),
    ],
)
def test_only_the_names_that_are_allowed_are_public(reason, full, public):
    assert (str(reason), reason.public(["a"])) == (full, public)


def test_an_option_is_spelt_for_whoever_reads_the_reason():
    reason = reasons.looks_truncated(3)
    assert str(reason).endswith("say whole_pool=True")
    with naming_flags({}):
        assert str(reason).endswith("say --whole-pool")


@pytest.mark.parametrize(
    "stored",
    [
        "no list holds a row",
        {"code": "no_rows"},
        {"code": "no such code", "values": {}},
        {"code": ["no_rows"], "values": {}},
        {"code": "looks_truncated", "values": {}},
        {"code": "looks_truncated", "values": {"lists": "many"}},
        {"code": "too_few_lists_to_hold_out", "values": {"k": 0.5}},
        {"code": "there", "values": {"cause": "text"}},
        {"code": "there", "values": {"cause": {"code": "there", "values": {}}}},
        {"code": "no_pairs", "values": {"rates": [["marginal"]]}},
        {"code": "no_row_has_segment", "values": {"column": 5}},
    ],
)
def test_a_damaged_reason_is_refused(stored):
    with pytest.raises(InputError, match="reason"):
        Reason.from_dict(stored)


def test_findings_of_two_segments_differ():
    finding = audit(tilted_lists(), group="seller", k=K).find("impact_ratio", "b")
    north, south = replace(finding, segment="north"), replace(finding, segment="south")
    assert len({finding, north, south}) == 3
    assert north.to_dict() == finding.to_dict() | {"segment": "north"}
    assert "segment" not in finding.to_dict()
    with pytest.raises(FrozenInstanceError):
        finding.segment = "north"
