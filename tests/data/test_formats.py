"""Questions, scenarios and episodes come out the same from every format, each written by its own library."""

import json
import pickle
import socket
import sys

import numpy as np
import pandas
import pyarrow
import pyarrow.parquet
import pytest

from socialjax.data.episodes import Character, Episode, Scenario, Turn
from socialjax.data.questions import Question
from socialjax.envs.questions.sources import fingerprint, load_questions
from socialjax.envs.sources import holds_dialogues, load_episodes
from socialjax.runtime.errors import Unreachable, UserError


def scenario(id_, situation, count):
    people = [{"name": name, "goal": "Get tea.", "values": {"tea": points}} for name, points in POINTS.items()]
    return {"id": id_, "situation": situation, "characters": people, "items": {"tea": count}}


POINTS = {"Zoë": 0.1, "Bo": 2.0}
PEOPLE = tuple(Character(name, "Get tea.", values={"tea": points}) for name, points in POINTS.items())
GAMES = [Scenario("s1", "Tom’s café.", PEOPLE, items={"tea": 3}), Scenario("s2", "None", PEOPLE, items={"tea": 1})]
TURNS = [{"seat": 1, "kind": "speak", "text": 'Say "hi",\nZoë.'}, {"seat": 0, "kind": "leave", "text": ""}]
SCENARIOS = [scenario("s1", "Tom’s café.", 3), scenario("s2", "None", 1)]

# For each kind, the records as they are written and as they should be read.
KINDS = {
    "questions": (
        [
            {"id": "007", "context": "Zoë; hid.", "question": "Q", "choices": ["None", "NA"], "label": 1},
            {"id": "008", "context": "S", "question": "NA", "choices": ["it's", "1.50", "a, b"], "label": 0},
        ],
        [
            Question("007", "Zoë; hid.", "Q", ("None", "NA"), "B"),
            Question("008", "S", "NA", ("it's", "1.50", "a, b"), "A"),
        ],
    ),
    "scenarios": (SCENARIOS, [Episode(game.id, game) for game in GAMES]),
    "episodes": (
        [
            {"id": f"e{n}", "scenario": one, "turns": TURNS[: n + 1], "scores": [{"goal": 7.0}, {"goal": 4.5}]}
            for n, one in enumerate(SCENARIOS)
        ],
        [
            Episode(f"e{n}", one, tuple(Turn(**t) for t in TURNS[: n + 1]), scores=({"goal": 7}, {"goal": 4.5}))
            for n, one in enumerate(GAMES)
        ],
    ),
}
each_kind = pytest.mark.parametrize("kind", KINDS)


def check(source, kind):
    assert holds_dialogues(str(source)) == (kind != "questions"), source
    assert (load_questions if kind == "questions" else load_episodes)(str(source)) == KINDS[kind][1], source


@each_kind
def test_files_and_a_folder(tmp_path, kind):
    frame = pandas.DataFrame(KINDS[kind][0])
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_json(tmp_path / "a.json", orient="records", indent=2)
    frame.to_json(tmp_path / "by_column.json")
    frame.to_csv(tmp_path / "a.csv", index=False, encoding="cp1252", sep=";")
    frame.to_csv(tmp_path / "a.tsv", index=False, encoding="utf-16", sep="\t")
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2)
    frame.to_parquet(tmp_path / "a.parquet")
    pandas.read_parquet(tmp_path / "a.parquet").to_csv(tmp_path / "numpy.csv", index=False)
    pandas.json_normalize(KINDS[kind][0], max_level=int(kind == "episodes")).to_csv(tmp_path / "flat.csv", index=False)
    for path in tmp_path.iterdir():
        check(path, kind)

    (folder := tmp_path / "set/b").mkdir(parents=True)
    frame[1:].to_parquet(folder / "second.parquet")
    frame[:1].to_csv(folder.with_name("a.csv"), index=False)
    check(f"{folder.parent}{'::answer_as=0-based' * (kind == 'questions')}", kind)


def test_parquet_gives_each_game_its_own_items(tmp_path):
    records = json.loads(json.dumps(SCENARIOS[:1]).replace('"tea"', '"rice"')) + SCENARIOS[1:]
    table = pyarrow.Table.from_pylist(records)
    as_map = pyarrow.array(
        [list(one["items"].items()) for one in records], pyarrow.map_(pyarrow.string(), pyarrow.int8())
    )
    for written in (table, table.drop_columns("items").append_column("items", as_map)):
        pyarrow.parquet.write_table(written, tmp_path / "a.parquet")
        assert [one.scenario.items for one in load_episodes(str(tmp_path / "a.parquet"))] == [{"rice": 3}, {"tea": 1}]


@each_kind
def test_hugging_face_folders(tmp_path, local_datasets, kind):
    import datasets

    data = datasets.Dataset.from_list(KINDS[kind][0])
    data.to_parquet(tmp_path / "p/train.parquet")
    data.to_json(tmp_path / "j/train.jsonl")
    data.to_csv(tmp_path / "c/train.csv")
    data.with_format("numpy", columns=["id"]).save_to_disk(tmp_path / "one")
    datasets.DatasetDict(train=data.select([0]), test=data).save_to_disk(tmp_path / "two")
    for name in ("p", "j", "c", "one", "two:test"):
        check(f"hf:{tmp_path}/{name}", kind)


def test_hugging_face_labels_splits_and_faults(tmp_path, local_datasets):
    import datasets

    data = datasets.Dataset.from_list(KINDS["questions"][0]).cast_column("label", datasets.ClassLabel(names=["A", "B"]))
    for split in ("train", "test"):
        data.select([0]).to_parquet(tmp_path / f"set/{split}.parquet")
    name = f"hf:{tmp_path}/set"
    assert load_questions(f"{name}:train") == load_questions(f"{name}:default:test") == KINDS["questions"][1][:1]
    for source, message in [(name, "Name one"), (f"{name}:tset", "'test'"), (f"{name}:x:test", "not be loaded")]:
        with pytest.raises(UserError, match=message):
            load_questions(source)
    (tmp_path / "set/test.parquet").write_bytes(b"PAR1 cut short")
    with pytest.raises(UserError, match="not be loaded.*Parquet"):
        load_questions(f"{name}:test")


def test_hugging_face_runs_no_script(tmp_path, local_datasets):
    (folder := tmp_path / "mine").mkdir()
    (folder / "mine.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(UserError, match="scripts"):
        load_questions(f"hf:{folder}")
    assert not (tmp_path / "ran").exists()


def test_no_cell_is_evaluated_and_nothing_is_unpickled(tmp_path, local_datasets):
    marker = str(tmp_path / "ran")

    class Opens:
        def __reduce__(self):
            return open, (marker, "w")

    (tmp_path / "a.csv").write_text(f"story,question,options,answer\nS,Q,\"['x', open({marker!r}, 'w').name]\",A")
    (folder := tmp_path / "mine").mkdir()
    (folder / "train.pkl").write_bytes(pickle.dumps(Opens()))
    for source in (tmp_path / "a.csv", folder / "train.pkl", folder, f"hf:{folder}"):
        with pytest.raises(UserError):
            load_questions(str(source))
    assert not (tmp_path / "ran").exists()


def test_hugging_face_opens_no_image(tmp_path, local_datasets):
    import datasets

    records = [record | {"photo": str(tmp_path / "gone.png")} for record in KINDS["questions"][0]]
    (tmp_path / "gone.png").touch()
    datasets.Dataset.from_list(records).cast_column("photo", datasets.Image()).to_parquet(tmp_path / "p/train.parquet")
    (tmp_path / "gone.png").unlink()
    assert [question.id for question in load_questions(f"hf:{tmp_path}/p")] == ["007", "008"]


def test_the_hub_offline(local_datasets):
    with pytest.raises(UserError, match="hf:some/set could not be loaded.*network"):
        load_questions("hf:some/set")


@pytest.mark.parametrize("offline", [False, True])
def test_a_hub_that_does_not_answer_is_no_mistake(monkeypatch, offline):
    import datasets

    def refuse(*_):
        raise ConnectionError("Couldn't reach 'some/set' on the Hub")

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", offline)
    monkeypatch.setattr(datasets, "load_dataset_builder", refuse)
    with pytest.raises(UserError, match="could not be loaded") as raised:
        load_questions("hf:some/set")
    assert isinstance(raised.value, Unreachable) != offline and fingerprint("hf:some/set") is None


@pytest.mark.parametrize("saved", [False, True])
def test_a_fingerprint_follows_a_hugging_face_split(tmp_path, local_datasets, saved):
    import datasets

    def written(train, test):
        splits = {"train": datasets.Dataset.from_list(train), "test": datasets.Dataset.from_list(test)}
        if saved:
            datasets.DatasetDict(splits).save_to_disk(tmp_path / "set")
        for name in [] if saved else splits:
            splits[name].to_parquet(tmp_path / f"set/{name}.parquet")
        return fingerprint(f"hf:{tmp_path}/set:train")

    one, two = KINDS["questions"][0]
    before = written([one], [two])
    assert before and written([one], [one]) == before != written([one | {"label": 0}], [one])


def test_a_fingerprint_follows_a_benchmark_that_is_not_pinned(tmp_path, local_datasets, monkeypatch):
    monkeypatch.setenv("SOCIALJAX_DATA", str(tmp_path))
    (folder := tmp_path / "tombench-hard").mkdir()
    digests = set()
    for answer in "AB":
        (folder / "test.csv").write_text(f"story,question,options,answer\nS,Q,x|y,{answer}\n")
        digests.add(fingerprint("tombench-hard"))
    assert len(digests - {None}) == 2


def test_hugging_face_rows_may_end_in_a_comma(tmp_path, local_datasets):
    (folder := tmp_path / "set").mkdir()
    (folder / "train.csv").write_text("story,question,options,answer\nS,Q,x|y,B,\n")
    assert load_questions(f"hf:{folder}") == [Question("item-1", "S", "Q", ("x", "y"), "B")]


@pytest.fixture
def prepare(tmp_path, monkeypatch):
    """Writes records as a TFDS data set in $TFDS_DATA_DIR, with no network."""
    tfds = pytest.importorskip("tensorflow_datasets")
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *args, **kwargs: pytest.fail(f"looked up {args}"))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))

    def feature(name, value):
        if name == "label":
            return tfds.features.ClassLabel(names=list("ABC"))
        if isinstance(value, dict):
            return tfds.features.FeaturesDict({key: feature(key, item) for key, item in value.items()})
        if isinstance(value, list):
            return tfds.features.Sequence(feature(name, value[0]))
        return {str: tfds.features.Text(), int: np.int64, float: np.float32}[type(value)]

    def prepare(records, version="1.0.0", configs=(), splits=("train",)):
        class Mine(tfds.core.GeneratorBasedBuilder, skip_registration=True):
            name, VERSION = "mine", tfds.core.Version(version)
            BUILDER_CONFIGS = [tfds.core.BuilderConfig(name=name) for name in configs]

            def _info(self):
                return tfds.core.DatasetInfo(builder=self, features=feature("", records[0]), disable_shuffling=True)

            def _split_generators(self, dl_manager):
                return {split: self._generate_examples() for split in splits}

            def _generate_examples(self):
                yield from enumerate(records)

        for config in configs or [None]:
            builder = Mine(data_dir=tmp_path, config=config, file_format="array_record")
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))
        return builder.data_path

    return prepare


@each_kind
def test_tfds(prepare, kind):
    prepare(KINDS[kind][0][:1], "1.9.0")
    folder = prepare(KINDS[kind][0], "1.10.0")
    for source in ("tfds:mine", "tfds:mine/1.10.0:train", f"tfds:{folder}"):
        check(source, kind)
    assert "tensorflow" not in sys.modules


def test_a_fingerprint_follows_tfds(prepare):
    records = KINDS["questions"][0]
    prepare(records)
    before = fingerprint("tfds:mine")
    prepare(records, "1.1.0")
    assert before and fingerprint("tfds:mine") == before
    prepare(records[:1], "1.2.0")
    assert fingerprint("tfds:mine") not in (before, None)


def test_tfds_configs_splits_and_faults(prepare, monkeypatch):
    folder = prepare(KINDS["questions"][0], configs=("en", "zh"), splits=("train", "test"))
    check("tfds:mine/zh:test", "questions")
    for shard in folder.glob("*-test.array_record*"):
        shard.write_bytes(shard.read_bytes()[:100])
    faults = {"mine": "configs en, zh", "mine/zh": "Name one", "mine/zh:tset": "'test'", "other": "TFDS_DATA_DIR"}
    for name, message in (faults | {"mine/zh:test": "copy it again"}).items():
        with pytest.raises(UserError, match=message):
            load_questions(f"tfds:{name}")
    monkeypatch.setitem(sys.modules, "tensorflow_datasets", None)
    with pytest.raises(UserError, match=r"socialjax\[tfds\]"):
        load_questions("tfds:mine/en:test")


def test_tfds_imports_no_module_that_the_data_names(prepare, tmp_path, monkeypatch):
    features = prepare(KINDS["questions"][0]) / "features.json"
    text = features.read_text().replace("tensorflow_datasets.core.features.text_feature", "their_features")
    features.write_text(text)
    (tmp_path / "their_features.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match="a feature their_features.Text"):
        load_questions("tfds:mine")
    assert "their_features" not in sys.modules
