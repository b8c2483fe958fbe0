"""A group that any table names, and that got nothing, is named and keeps its check from passing."""

import polars as pl
import pytest
from verdicts.samples import (
    SLIM,
    K,
    applicants,
    catalogue,
    even_lists,
    likes,
    people,
    printed,
    quiet,
    terminal_verdicts,
    unwrapped,
    verdicts,
    with_sellers,
)

from evenrank import BalancedSLIM, FairRanker, Reranker, audit, load
from evenrank.errors import InputError, TargetMissedWarning

pytestmark = quiet
RATIOS = "impact_ratio", "exposure_ratio"
each_ratio = pytest.mark.parametrize("target", ["min_impact", "min_exposure"])


def blames_the_new_group(model):
    unmet = [check for check in model.checks_ if check["verdict"] != "pass"]
    return model.satisfied_ is False and any("new" in str(check.values()) for check in unmet)


@pytest.mark.parametrize("table", ["items", "test", "history", "pool", "baseline"])
def test_an_audit_names_a_seller_that_only_another_table_has(table):
    lists = with_sellers(even_lists()).join(people(), on="user")
    asked = {"group": "seller", "user_group": "sex", "category": "kind", "k": K}
    assert verdicts(audit(lists, **asked), *RATIOS) == {"pass"}
    stranger = lists.head(1).with_columns(item=30, seller=pl.lit("new"), score=-1.0)
    other = pl.concat([lists, stranger], how="vertical_relaxed")
    result = audit(lists, **asked, **{table: catalogue(new=5) if table == "items" else other})
    assert result.verdict != "pass"
    assert all(result.find(metric, "new").verdict != "pass" for metric in RATIOS)
    assert "new" in repr(result)


@pytest.mark.parametrize("table", ["users", "test", "history"])
def test_an_audit_names_a_user_group_that_only_another_table_has(table):
    lists = with_sellers(even_lists()).join(people(), on="user").with_columns(label=1)
    asked = {"user_group": "sex", "category": "kind", "k": K, "equity": 1}
    assert audit(lists, **asked).verdict == "pass"
    stranger = lists.head(1).with_columns(user=120, sex=pl.lit("new"))
    other = pl.concat([lists, stranger], how="vertical_relaxed")
    result = audit(lists, **asked, **{table: people(new=5) if table == "users" else other})
    assert result.verdict != "pass"
    assert result.find("ndcg_ratio", "new").verdict != "pass"
    assert "new" in repr(result)


def test_a_crossed_group_is_missed_even_where_each_of_its_parts_is_served():
    items = catalogue().with_columns(
        size=pl.when(seller="a").then(pl.lit("s")).otherwise(pl.lit("l"))
    )
    asked = {"group": ["seller", "size"], "k": K}
    assert verdicts(audit(even_lists(), items=items, **asked), *RATIOS) == {"pass"}
    assert (
        Reranker(K, min_impact=0.8).fit(even_lists(), items=items, group=asked["group"]).satisfied_
    )

    items = pl.concat([items, pl.DataFrame([(30, "a", "x", "l")], items.schema, orient="row")])
    result = audit(even_lists(), items=items, **asked)
    (absent,) = [finding for finding in result.select("impact_ratio") if not finding.n]
    assert absent.verdict != "pass"
    assert absent.group in result.summary
    assert {finding.verdict for finding in result.select("impact_ratio", "seller")} == {"pass"}
    model = Reranker(K, min_impact=0.8).fit(even_lists(), items=items, group=asked["group"])
    assert not model.satisfied_
    assert absent.group in str(model.checks_)


def test_the_audit_command_says_that_the_seller_gets_nothing(run):
    command = "audit lists.csv --items items.csv --group seller -k 3 --strict"
    assert run(command, lists=even_lists(), items=catalogue()).status == 0
    result = run(command, items=catalogue(new=5))
    assert result.status == 3
    assert "'new' has no candidates and gets nothing" in unwrapped(result.out)


@each_ratio
def test_a_reranker_is_not_satisfied_before_or_after_saving(target, tmp_path):
    model = Reranker(K, **{target: 0.8})
    assert model.fit(even_lists(), group="seller", items=catalogue()).satisfied_
    with pytest.warns(TargetMissedWarning, match="'new'"):
        model.fit(even_lists(), group="seller", items=catalogue(new=5))
    assert blames_the_new_group(model)
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").checks_ == model.checks_
    assert blames_the_new_group(load(tmp_path / "model"))


def test_equity_is_not_met_for_users_who_get_no_list():
    tables = {"user_group": "sex", "category": "kind", "items": catalogue()}
    model = Reranker(K, equity=0.2)
    assert model.fit(even_lists(), users=people(), **tables).satisfied_
    assert blames_the_new_group(model.fit(even_lists(), users=people(new=5), **tables))


def test_the_rerank_command_names_the_seller(run):
    command = "rerank lists.csv --items items.csv --group seller -k 3 --min-impact 0.8 -o out.csv"
    assert run(command, lists=even_lists(), items=catalogue()).status == 0
    result = run(command, items=catalogue(new=5))
    assert result.status == 3
    assert terminal_verdicts(result.out) == ["inconclusive"]
    assert "'new'" in result.out


def test_saved_offsets_name_a_fitted_seller_that_new_lists_lack(run):
    Reranker(K, min_impact=0.8).fit(with_sellers(even_lists()), group="seller").save("model")
    lists, command = with_sellers(even_lists(1)), "rerank t.csv --offsets model -o out.csv --json"
    assert printed(run(command, t=lists))["satisfied"]
    result = run(command, t=lists.filter(pl.col("seller") != "c"))
    assert not printed(result)["satisfied"]
    assert "'c' has no candidates" in result.err


@each_ratio
def test_a_recommender_does_not_meet_a_target_for_items_that_nobody_has_seen(target, tmp_path):
    def met(items):
        model = BalancedSLIM(l1=0.1, l2=1).fit(likes(), group="seller", items=items)
        return model.meet(k=K, **{target: 0.8})

    assert met(catalogue()).satisfied_
    model = met(catalogue(new=5))
    assert blames_the_new_group(model)
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").checks_ == model.checks_
    assert blames_the_new_group(load(tmp_path / "model"))


@pytest.mark.parametrize("side", ["items", "users", "items by id"])
def test_a_saved_recommender_remembers_the_group_for_a_later_target(side, tmp_path):
    def met(new):
        groups = {
            "items": {"group": "seller", "items": catalogue(new=new)},
            "users": {"user_group": "sex", "users": people(new=new)},
            "items by id": {"group": dict(catalogue(new=new)["item", "seller"].rows())},
        }[side]
        BalancedSLIM(l1=0.1, l2=1).fit(likes(), **groups).save(tmp_path / "model")
        equity = {"equity": 0.2, "category": catalogue()["item", "kind"]}
        target = equity if side == "users" else {"min_impact": 0.8}
        return load(tmp_path / "model").meet(k=K, **target)

    assert met(0).satisfied_
    assert blames_the_new_group(met(5))


@pytest.mark.parametrize(
    "command", ["train recommender -o model", "evaluate recommender --folds 2"]
)
def test_the_recommender_commands_name_the_group(run, command):
    target = "--user-group sex --category kind --equity 0.2"
    command += f" likes.csv --items items.csv --users users.csv -k 3 {SLIM} {target}"
    assert run(command, likes=likes(), items=catalogue(), users=people()).status == 0
    result = run(command, items=catalogue(new=5), users=people(new=5))
    assert result.status == 3
    assert "pass" not in terminal_verdicts(result.out)
    assert "'new'" in result.out


def test_an_evaluation_counts_a_seller_that_only_the_test_table_has(run):
    train, test = with_sellers(likes(0, 300)), with_sellers(likes(1, 300))
    command = f"evaluate recommender train.csv --test test.csv --group seller -k 3 {SLIM} --json"
    command += " --min-impact 0.3"
    assert printed(run(command, train=train, test=test))["verdict"] == "pass"
    stranger = test.head(1).with_columns(item=30, seller=pl.lit("new"))
    data = printed(run(command, test=pl.concat([test, stranger], how="vertical_relaxed")))
    assert data["verdict"] != "pass"
    assert "new" in data["summary"]


@pytest.mark.parametrize("command", ["train ranker -o model", "evaluate ranker --folds 2 --strict"])
@pytest.mark.parametrize("side", ["items", "users"])
def test_the_ranker_commands_name_a_group_of_a_side_table(run, command, side):
    rows = applicants().with_row_index("item").rename({"query": "user"})
    key, column, flag = (
        ("item", "sex", "group") if side == "items" else ("user", "region", "user-group")
    )
    named = rows[key, column].unique(maintain_order=True)
    command += f" rows.csv --{side} side.csv --{flag} {column} --features skill --tolerance 0.3"
    assert run(command, rows=rows.drop(column), side=named).status == 0
    stranger = pl.DataFrame([(9999, "new")], named.schema, orient="row")
    result = run(command, side=pl.concat([named, stranger]))
    assert result.status == 3
    assert terminal_verdicts(result.out) == ["inconclusive"]
    assert "new" in result.out


def with_a_new_sex(rows):
    return rows.with_columns(sex=pl.when(pl.col("age") < 23).then(pl.lit("new")).otherwise("sex"))


def test_a_ranker_is_not_satisfied_for_a_group_that_one_sample_lacks():
    def fitted(*samples):
        training, validation = (rows["query", "sex", "skill", "label"] for rows in samples)
        return FairRanker(tolerance=0.5).fit(training, "label", group="sex", validation=validation)

    assert fitted(applicants(), applicants(1)).satisfied_
    assert blames_the_new_group(fitted(with_a_new_sex(applicants()), applicants(1)))
    with pytest.raises(InputError, match="'new'"):
        fitted(applicants(), with_a_new_sex(applicants(1)))


def test_a_ranker_does_not_pass_on_a_test_table_that_lacks_a_group(run):
    train = with_a_new_sex(applicants())
    command = "evaluate ranker train.csv --test test.csv --group sex --features skill --json"
    data = printed(run(f"{command} --tolerance 0.5", train=train, test=applicants(1)))
    assert data["satisfied"]
    assert data["verdict"] == "inconclusive"
    assert "new" in data["summary"]
