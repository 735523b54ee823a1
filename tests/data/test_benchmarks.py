"""The loaders against the counts of the published files, and the download against a server on loopback."""

import collections
import hashlib
import http.server
import json
import shutil
import threading

import pytest

from socialjax.data.benchmarks import files
from socialjax.data.questions import LETTERS
from socialjax.envs.questions.sources import check_trainable, load_questions
from socialjax.runtime.errors import UserError


def need(benchmark):
    folder = files.local_folder(benchmark)
    if not folder or not all((folder / f.name).exists() for f in files.manifest() if f.benchmark == benchmark):
        pytest.skip(f"$SOCIALJAX_DATA/{benchmark}/ does not hold the published files")
    return folder


def load(source):
    need(source.partition(":")[0])
    return load_questions(source)


def gold_counts(questions):
    counts = collections.Counter(question.answer for question in questions)
    return [counts[letter] for letter in LETTERS[: len(counts)]]


@pytest.mark.parametrize(
    ("source", "count", "clusters", "gold"),
    [
        ("tombench", 2860, 1381, [768, 967, 619, 506]),
        ("tombench:zh", 2860, 1322, [768, 967, 619, 506]),
        ("hitom", 600, 120, [51, 58, 34, 35, 31, 53, 43, 25, 22, 10, 44, 93, 25, 27, 49]),
        ("emobench", 600, 340, None),
        ("emobench:zh", 600, 337, None),
        ("socialiqa:train", 33410, 33000, [11274, 11176, 10960]),
        ("socialiqa:dev", 1954, 1930, [643, 654, 657]),
        ("motivebench", 600, 200, [129, 213, 133, 63, 32, 30]),
        ("tactfultom", 4254, 100, None),
    ],
)
def test_counts(source, count, clusters, gold):
    questions = load(source)
    assert len(questions) == len({question.id for question in questions}) == count
    assert len({question.cluster for question in questions}) == clusters
    assert gold is None or gold_counts(questions) == gold
    for q in questions:
        assert q.story and q.question and q.category and q.cluster and all(q.options)
        assert q.gold and q.gold <= set(LETTERS[: len(q.options)])
        assert not q.options[0].startswith(("A.", "A:"))


def test_tombench_dimensions_and_two_option_rows():
    questions = load("tombench")
    assert collections.Counter(question.category for question in questions) == {
        "belief": 882,
        "non-literal communication": 748,
        "emotion": 420,
        "intention": 340,
        "knowledge": 290,
        "desire": 180,
    }
    assert collections.Counter(len(question.options) for question in questions) == {2: 483, 4: 2377}


def test_hitom_copies_differ_only_in_their_answers():
    default, other = ({(q.story, q.question, q.options): q.answer for q in load(s)} for s in ("hitom", "hitom:vp"))
    assert default.keys() == other.keys()
    assert sum(default[key] != other[key] for key in default) == 138
    assert all(len(options) == 15 and story.startswith("1 ") for story, _, options in default)


def test_emobench_parts():
    questions = load("emobench")
    assert gold_counts(q for q in questions if q.category == "application") == [27, 55, 74, 44]
    assert gold_counts(q for q in questions if q.meta["part"] == "emotion") == [72, 31, 20, 21, 23, 33]
    assert gold_counts(q for q in questions if q.meta["part"] == "cause") == [53, 55, 51, 21, 8, 12]
    assert list(collections.Counter(q.group for q in questions if q.group).values()) == [2] * 200


def test_motivebench_parts_story_from_question():
    question = next(q for q in load("motivebench") if q.id == "motivebench/persona/0/2")
    assert question.question.startswith("Faced with this opportunity") and "Dr. Carter" in question.question


def test_tactfultom_forms_and_shuffle():
    questions = load("tactfultom")
    forms = collections.defaultdict(list)
    for q in questions:
        form = "list" if isinstance(q.answer, tuple) else "yes/no" if "yes" in q.options else len(q.options)
        forms[form].append(q)
    assert {form: len(same) for form, same in forms.items()} == {4: 2414, 2: 168, "yes/no": 1250, "list": 422}
    assert all(abs(count / 2414 - 0.25) < 0.03 for count in gold_counts(forms[4]))
    assert all(q.question.startswith(("Information: ", "Question: ")) for q in forms["list"] + forms["yes/no"])
    assert {forms["list"][0].options[LETTERS.index(x)] for x in forms["list"][0].answer} == {"Jamey", "Marithza"}
    assert questions == load("tactfultom")


def test_a_renamed_copy_is_not_trainable(tmp_path):
    shutil.copy(need("emobench") / "EA.jsonl", tmp_path / "mine.jsonl")
    for source in (tmp_path, tmp_path / "mine.jsonl"):
        with pytest.raises(UserError, match="evaluation only.*emobench"):
            check_trainable(str(source))


def test_simpletom_from_a_folder(tmp_path, monkeypatch, local_datasets):
    monkeypatch.setenv("SOCIALJAX_DATA", str(tmp_path))
    (folder := tmp_path / "simpletom").mkdir()
    kinds, card = ["mental-state", "behavior", "judgment"], "---\nconfigs:\n"
    for kind in kinds:
        card += f"- config_name: {kind}-qa\n  data_files:\n  - split: test\n    path: {kind}.jsonl\n"
        choices = {"text": ["Yes", "No"], "label": ["A", "B"]}
        row = {"id": "1", "story": "S", "question": kind, "scenario_name": "shop", "choices": choices, "answerKey": "B"}
        (folder / f"{kind}.jsonl").write_text(json.dumps(row))
    (folder / "README.md").write_text(card + "---\n")
    questions = load_questions("simpletom")
    assert [(q.category, q.question, q.options, q.answer) for q in questions] == [
        (kind, kind, ("Yes", "No"), "B") for kind in kinds
    ]
    assert len({q.id for q in questions}) == 3 and len({q.cluster for q in questions}) == 1
    assert load_questions(f"hf:{folder}:behavior-qa")[0].question == "behavior"


def test_tombench_hard_from_a_folder(tmp_path, monkeypatch, local_datasets):
    monkeypatch.setenv("SOCIALJAX_DATA", str(tmp_path))
    (folder := tmp_path / "tombench-hard").mkdir()
    (folder / "test.csv").write_text("STORY,QUESTION,OPTION-A,OPTION-B,ANSWER,ABILITY\nS,Q,None,NA,B,Belief: Second\n")
    (question,) = load_questions("tombench-hard")
    assert (question.options, question.answer, question.category) == (("None", "NA"), "B", "belief")


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Publishes one file, "toy/a b.txt", that should read b"right". Replies are taken from `server.replies`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, body = self.server.replies.pop(0) if self.path == "/repo/a%20b.txt" else (404, b"")
            self.send_response(status)
            self.send_header("Content-Length", "5")
            self.end_headers()
            self.wfile.write(body)

    published = files.PublishedFile("toy", "a b.txt", 5, hashlib.sha256(b"right").hexdigest(), "repo/a%20b.txt")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setattr(files, "HOST", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(files, "manifest", lambda: [published])
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        monkeypatch.setenv("SOCIALJAX_DATA", str(tmp_path / "data"))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_downloads_once_and_again_if_damaged(server):
    server.replies = [(200, b"right")] * 2
    (path,) = files.fetch("toy")
    assert files.fetch("toy") == [path] and len(server.replies) == 1
    path.write_bytes(b"rigXt")
    assert files.fetch("toy")[0].read_bytes() == b"right"
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("reply", [(200, b"wrong"), (200, b"ri"), (500, b"right")])
def test_a_failed_download_leaves_nothing(server, tmp_path, reply):
    server.replies = [reply]
    with pytest.raises(UserError, match=r"\$SOCIALJAX_DATA/toy"):
        files.fetch("toy")
    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_a_local_folder_is_used_and_checked(server, tmp_path):
    (path := tmp_path / "data/toy/a b.txt").parent.mkdir(parents=True)
    path.write_bytes(b"right")
    assert files.fetch("toy") == [path]
    path.write_bytes(b"wrong")
    with pytest.raises(UserError, match="differs from the published file"):
        files.fetch("toy")
