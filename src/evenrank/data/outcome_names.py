"""What a column's name says of the outcome that it records: that a yes is good, or that it is bad.

A name never turns a figure round. It only decides whether the user has to say which value is good.
"""

import re

from evenrank.data.column_names import header_words

_GOOD = (
    "select(ed|s)?|selections?|hired?|hires|admit(ted|s)?|admissions?|accept(ed|s|ances?)?|approved?"
    "|approvals?|advanced|offered|pass(ed|es)?(?! over)|granted|shortlisted|invited|interviewed"
    "|promoted|funded|qualified|eligible|relevant|relevance|repaid|paid|success(ful)?|good"
    "|favou?rable|retained|graduated|released|cleared|creditworthy|suitable"
)
_BAD_EVENTS = (
    "reject(ed|s|ions?)?|den(y|ied|ials?)|declined?|declines|refus(ed|als?)|fail(ed|s|ures?)?"
    "|flagged|defaulted|defaulters?|recid[a-z]*|reoffen[a-z]+|(re)?arrest(ed)?|detained|churn(ed)?"
    "|fired|terminated|dismissed|suspended|banned|blocked|blacklisted|eliminated|excluded"
    "|(screened|knocked|filtered|dropped|drop|knock) ?out|turned ?down|charged? ?offs?"
    "|(un|dis)qualified|un(selected|successful|favou?rable|suitable|paid)|ineligible|irrelevant"
    "|disapproved|disliked?|skipped|downvoted|bad|adverse|passed over"
    "|laid ?off|layoffs?|terminations?|demoted|disciplined|expelled|evicted|overdue|no ?show"
)
# These also name a thing's kind, as in `default_relevance` or `fraud_check_passed`.
_BAD_TOPICS = (
    "defaults?|fraud(ulent)?|risky?|spam|toxic|abuse|suspicious|delinquen(t|cy)|bankrupt(cy)?"
    "|foreclos(ed|ure)|attrition|toxicity|violen(t|ce)|danger(ous)?|hazard|threat|anomal(y|ous)"
)
BAD_OUTCOMES = f"{_BAD_EVENTS}|{_BAD_TOPICS}"
# A yes to these is bad news, but a `dq_score` or an `archived_score` need be no risk.
_BAD_MARKS = "dq(e?d)?|regret(s|ted)?|archived|dispositioned|rescinded|revoked"
# A prefix may be glued on, as in `ISREJECTED` or `nothired`.
_OUTCOME = re.compile(
    r"\b(is|was|has|high)?(?P<negation>(not|non|no|never|without|low) ?)?"
    f"((?P<good>{_GOOD})|(?P<event>{_BAD_EVENTS})|(?P<topic>{_BAD_TOPICS}|{_BAD_MARKS}))"
    r"(?P<undoing> ?(free|overturned|reversed))?\b"
)
_HARMLESS = re.compile(
    r"\b(risk (adjusted|weighted)|by default"
    "|(default|risk|fraud) (model|ranker|policy|team|analyst|manager|officer)s?"
    # Both outcomes, as in `pass_fail`.
    "|(pass|accept|approve?|hire?|admit)(t?ed)? (or )?(fail|reject|den[yi]|decline?|not?( hire?)?)"
    "(ed)?"
    # The number, as in `No. hired`.
    r"|no(?= \w+(ed|s)\b))\b"
)
_PURPOSE = re.compile(r"\b(for|as)\b")
_STATUS = re.compile(r"\b(status|action|decision|outcome|result|disposition|stage|code)\b")


def is_bad_outcome(column: str) -> bool:
    """Whether a yes in a column of this name is bad news, as in `rejected` or `not_hired`."""
    return _direction(column) < 0


def is_good_outcome(column: str) -> bool:
    """Whether a yes in a column of this name is good news, as in `qualified` or `no_default`."""
    return _direction(column) > 0


def is_status(column: str) -> bool:
    """Whether it is named like one of several states, such as `action_taken`, and not a number."""
    return bool(_STATUS.search(header_words(column))) and not _direction(column)


def _direction(column: str) -> int:
    """1 if a yes is good, −1 if it is bad, and 0 if the name does not say."""
    words = _HARMLESS.sub("", header_words(column))
    is_good = is_bad = has_bad_topic = False
    for match in _OUTCOME.finditer(words):
        is_negated = bool(match["negation"] or match["undoing"])
        if bool(match["good"]) != is_negated:
            is_good = True
        elif match["topic"]:
            has_bad_topic = True
        else:
            is_bad = True
    # To be `selected_for_fraud_review` is no good news.
    if is_bad or (has_bad_topic and (not is_good or _PURPOSE.search(words))):
        return -1
    return int(is_good)
