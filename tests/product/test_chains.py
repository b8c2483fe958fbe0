"""What one command writes, the next reads, with the same side tables and flags."""

import json
import shlex
from pathlib import Path

import polars as pl
import pytest
from product.samples import applicants, applications, jobs, model, seekers

FORMATS = ["csv", "tsv", "csv.gz", "tsv.gz", "parquet"]
SPELLINGS = ["00{}", "={}", "'={}", "-{}x", 'a"{}', '"{}"', "{},5", "{}\t;|x", "a\n{}", "名{}"]
SIDES = "--users users --items items --user-group gender --category band -k 3"


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        done = cli(*shlex.split(line))
        assert done.status in (0, 3), done.err
        return json.loads(done.out) if "--json" in line else done

    return run


def findings(run, arguments):
    return run(f"audit {arguments} --resamples 100 --json")["findings"]


def awkward(frame, *names):
    """With ids that need quotes or an apostrophe, or that look like numbers."""

    def spelled(old):
        number = int("".join(filter(str.isdigit, str(old))))
        return SPELLINGS[number % len(SPELLINGS)].format(number)

    return frame.with_columns(pl.Series(name, map(spelled, frame[name])) for name in names)


def exposure(found):
    return {
        finding["group"]: finding["value"]
        for finding in found
        if finding["metric"] == "exposure_ratio"
    }


def test_recommended_lists_read_alike_in_every_format(run):
    awkward(applications(), "user", "item").write_parquet("ratings")
    awkward(seekers(), "user").write_parquet("users")
    awkward(jobs(), "item").write_parquet("items")
    run("train recommender ratings --users users --user-group gender -o model")
    audits = []
    for suffix in FORMATS:
        run(f"recommend model -o lists.{suffix}")
        run(f"rerank lists.{suffix} {SIDES} --equity 0.2 -o fixed.{suffix}")
        audits.append([findings(run, f"{name}.{suffix} {SIDES}") for name in ("lists", "fixed")])
    assert all(audit == audits[-1] for audit in audits)


@pytest.mark.parametrize("flag", ["--user", "--query"])
def test_recommended_lists_are_read_under_the_training_tables_names(run, cli, flag):
    model("recommender").save("model")
    run("recommend model -o lists.csv")
    tables = {"users": seekers(), "items": jobs(), "later": applications(later=True)}
    audits = []
    for names in ({}, {"user": "who", "item": "what"}):
        for name, frame in tables.items():
            frame.rename(names, strict=False).write_csv(name)
        flags = f"{SIDES} --test later" + f" {flag} who --item what" * bool(names)
        run(f"rerank lists.csv {flags} --equity 0.2 -o fixed.csv")
        audits.append(findings(run, f"fixed.csv {flags} --baseline lists.csv"))
    assert audits[0] == audits[1]
    applicants().write_csv("other")
    assert "no column 'what'" in cli("audit", "other", "--item", "what").err


@pytest.mark.parametrize(("encoding", "mark"), [("gbk", "名"), ("cp1251", "ж"), ("utf-16", "")])
def test_an_output_is_read_back_under_the_encoding_of_the_inputs(run, encoding, mark):
    rows = applicants().with_columns(pl.col("item", "gender") + mark)
    Path("in").write_bytes(rows.write_csv().encode(encoding))
    flags = f"--encoding {encoding} --group gender -k 5"
    after = run(f"rerank in {flags} --min-exposure 0.9 -o fixed.csv --json")["audit"]
    assert exposure(findings(run, f"fixed.csv {flags} --pool in")) == exposure(after["findings"])


def test_scores_go_on_to_rerank_and_audit_under_the_users_own_names(run):
    rows = awkward(applicants(), "query").rename({"query": "opening", "item": "who"})
    rows.drop("gender").write_parquet("in")
    rows.select("who", "gender").write_csv("people")
    names = "--query opening --item who --items people"
    run(f"train ranker in {names} --group gender --constraint none -o model")
    run(f"score model in {names} -o scored.tsv")
    flags = f"{names} --group gender -k 5"
    after = run(f"rerank scored.tsv {flags} --min-exposure 0.9 -o fixed.csv.gz --json")["audit"]
    again = findings(run, f"fixed.csv.gz {flags} --pool scored.tsv")
    assert exposure(again) == exposure(after["findings"]) != {}
    run(f"rerank fixed.csv.gz {flags} --min-exposure 0.9 -o twice.csv")
    assert pl.read_csv("twice.csv").height == pl.read_csv("fixed.csv.gz").height


@pytest.mark.parametrize("order", ["--score fit", "--rank place"])
def test_the_advice_of_rerank_audits_the_new_order(run, order):
    place = pl.col("fit").rank("ordinal", descending=True).over("query")
    applicants().rename({"score": "fit"}).with_columns(place=place).write_csv("all rows.csv")
    flags = f"{order} --group gender -k 5"
    line = f"rerank 'all rows.csv' {flags} --min-exposure 0.95 -o fixed.csv"
    advice = run(line).out.split("audit it later, add ")[1]
    assert "give --rank rank" in run(f"audit fixed.csv {flags}").err
    assert "give --rank rank" not in run(f"audit fixed.csv {flags} {advice}").err
    again = findings(run, f"fixed.csv {flags} {advice}")
    assert exposure(again) == exposure(run(f"{line} --json")["audit"]["findings"]) != {}


def test_ids_and_groups_that_are_floats_or_times_match_once_written_as_text(run):
    rows = applicants().with_columns(
        pl.col("query").str.slice(1).cast(int).cast(pl.Datetime("ms")),
        pl.col("item").str.slice(1).cast(float),
        (pl.col("gender") == "male").cast(float),
    )
    rows.rename({"item": "who"}).write_parquet("in")
    flags = "--item who --group gender -k 5"
    for suffix in ("csv", "parquet"):
        run(f"rerank in {flags} --min-impact 0.9 -o fixed.{suffix}")
    as_text = findings(run, f"fixed.csv {flags} --pool in")
    assert as_text == findings(run, f"fixed.parquet {flags} --pool in")


def test_a_movielens_folder_gives_the_sides_of_its_lists(run):
    def numbered(frame, *names):
        return frame.with_columns(pl.col(names).str.extract(r"(\d+)").cast(int))

    parts = {
        "ratings": numbered(applications(), "user", "item").select("user", "item", a=5, b=0),
        "users": numbered(seekers(), "user").select("user", "gender", a=1, b=1, c=1),
        "movies": numbered(jobs(), "item").select("item", pl.lit("title"), "band"),
    }
    Path("ml").mkdir()
    for name, frame in parts.items():
        lines = ("::".join(map(str, row)) + "\n" for row in frame.rows())
        Path(f"ml/{name}.dat").write_text("".join(lines))
    run("train recommender ml --user-group gender -o model")
    run("recommend model -o lists.csv")
    flags = "--users ml --items ml --user-group gender --category genres -k 3"
    run(f"rerank lists.csv {flags} --equity 0.2 -o fixed.csv")
    assert findings(run, f"fixed.csv {flags} --baseline lists.csv --history ml")


def test_recbole_files_bring_their_sides(run):
    rated = applications().with_columns(rating=pl.int_range(pl.len()) % 5 + 1)
    for kind, frame in {"inter": rated, "user": seekers(), "item": jobs()}.items():
        frame = frame.rename(
            lambda name: f"{name}_id:token" if name in ("user", "item") else f"{name}:token"
        )
        frame.write_csv(f"x.{kind}", separator="\t")
    trained = run("train recommender x.inter --user-group gender -o model --json")
    assert trained["groups"] and trained["audit"] is None  # It has no genres to compare.
    run("recommend model --history x.inter --user-group gender -o lists.csv")
    flags = "--user-group gender --category band -k 3"
    assert findings(run, f"lists.csv --users x.inter --items x.inter {flags}")
    beside = findings(run, f"x.inter --score rating {flags}")
    assert beside == findings(run, f"x.inter --score rating --users x.user --items x.item {flags}")


@pytest.mark.parametrize(
    ("table", "line"),
    [
        (applicants, "audit T --group gender --baseline T --pool T --test T --json"),
        (applicants, "rerank T --group gender -k 5 --min-impact 0.8 --test T"),
        (applicants, "train ranker T --group gender --constraint none --validation T -o m"),
        (applicants, "evaluate ranker T --group gender --constraint none --test T"),
        (applicants, "score ranker T"),
        (applications, "train recommender T --users users --user-group gender -o m"),
        (applications, "evaluate recommender T --test later"),
        (applications, "recommend recommender --history T --users users --user-group gender"),
    ],
)
def test_columns_stand_in_for_a_header(run, table, line):
    seekers().write_csv("users")
    for kind in {"ranker", "recommender"} & {line.split()[1]}:
        model(kind).save(kind)
    printed = []
    for header, flag in [(True, ""), (False, f"--columns {','.join(table().columns)}")]:
        table().write_csv("T", include_header=header)
        applications(later=True).write_csv("later", include_header=header)
        done = run(f"{line} {flag}")
        printed.append(done["findings"] if "--json" in line else done.out)
    assert printed[0] == printed[1]
