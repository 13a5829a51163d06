"""The retrieval and answer benchmarks, on small samples of our own in each data set's schema."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest

from benchmarks import answers, refit, retrieval
from benchmarks.baselines import fuse
from benchmarks.conversations import Question, load_beam, load_locomo, load_longmemeval
from dreamfold.recall.weights import FITTED
from tests.helpers import WordEmbedder
from tests.model_server import ModelServer


def saved(path, data):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(data))
    return path


@pytest.fixture
def conversation(tmp_path):
    talk = {"speaker_a": "Ilse", "speaker_b": "Oren"}
    for number, (month, crop) in enumerate([("March", "beans"), ("June", "leeks")], 1):
        talk[f"session_{number}_date_time"] = f"1:56 pm on 8 {month}, 2023"
        talk[f"session_{number}"] = [
            {"speaker": "Oren", "dia_id": f"D{number}:1", "text": "Look", "blip_caption": "a shed"},
            {
                "speaker": "Ilse",
                "dia_id": f"D{number}:2",
                "text": f"I planted some {crop} out back",
            },
        ]
    asked = [
        {"question": "What did Ilse plant in March?", "evidence": ["D1:2"], "category": 4},
        {"question": "What did Ilse plant in June?", "evidence": ["D2:2; D9:9"], "category": 4},
        {"question": "What did Oren plant?", "evidence": ["D2:2"], "category": 5},
        {"question": "Where?", "evidence": ["D"], "category": 1},
    ]
    sample = {
        "sample_id": "ours",
        "conversation": talk,
        "qa": [{**q, "answer": "beans"} for q in asked],
    }
    return next(load_locomo(saved(tmp_path / "locomo.json", [sample])))


def test_locomo_keeps_captions_and_the_questions_that_have_evidence(conversation):
    assert conversation.turns[0].text == "Look a shed"
    assert conversation.turns[0].at == datetime(2023, 3, 8, 13, 56, tzinfo=UTC)
    assert [question.gold for question in conversation.questions] == [{"D1:2"}, {"D2:2"}]


def test_beam_drops_labels_and_flattens_source_ids(tmp_path):
    first = {"role": "user", "id": 0, "time_anchor": "March-15-2024", "content": "Hi ->-> 1,1"}
    turns = [[first, {"role": "assistant", "id": 1, "content": "Hello"}]]
    saved(tmp_path / "1" / "chat.json", [{"batch_number": 1, "time_anchor": None, "turns": turns}])
    asked = {"update": [{"question": "Q", "source_chat_ids": {"a": [0], "b": [1]}}]}
    saved(tmp_path / "1" / "probing_questions.json", {**asked, "abstention": [{"question": "R"}]})
    (chat,) = load_beam(tmp_path)
    assert [(turn.text, turn.at.day) for turn in chat.turns] == [("Hi", 15), ("Hello", 15)]
    assert [question.gold for question in chat.questions] == [{"0", "1"}]


async def test_longmemeval_runs_from_its_official_schema(tmp_path):
    sample = {
        "question_id": "q1",
        "question_type": "single-session-user",
        "question": "What colour is my kayak?",
        "answer": "teal",
        "question_date": "2023/05/30 (Tue) 23:40",
        "haystack_session_ids": ["a", "b"],
        "haystack_dates": ["2023/05/20 (Sat) 02:21", "2023/05/21 (Sun) 09:00"],
        "haystack_sessions": [
            [{"role": "user", "content": "My kayak is teal", "has_answer": True}],
            [{"role": "user", "content": "Any soup ideas?"}, {"role": "assistant", "content": ""}],
        ],
        "answer_session_ids": ["a"],
    }
    path = saved(tmp_path / "data.json", [sample, {**sample, "question_id": "q1_abs"}])
    answerable, abstention = load_longmemeval(path)
    assert abstention.questions == []
    (trial,) = await retrieval.run(answerable, WordEmbedder())
    assert trial.rankings[retrieval.OURS] == ["a:0", "b:0"]
    assert trial.recall(retrieval.OURS, 1) == 1


async def test_the_report_shows_a_baseline_confusing_what_the_frame_tells_apart(
    conversation, tmp_path
):
    trials = await retrieval.run(conversation, WordEmbedder(), ablations=True)
    assert [trial.distractors for trial in trials] == [{"D2:2"}, {"D1:2"}]
    report = retrieval.report(trials)
    assert "| Dreamfold | 1.000 |" in report
    assert "| BM25 | 0.500 |" in report
    assert "| No context ranking | 0.500 |" in report
    assert "| Episodes and memories | 1.000 | 1.000 |" in report
    retrieval.plot(trials, "sample", tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_fusion_favours_what_both_rankings_hold():
    assert fuse([[1, 2, 3], [4, 3]])[0] == 3


async def test_refitting_reads_signals_back_and_finds_those_that_tell(conversation):
    examples = await refit.examples_of(conversation, WordEmbedder(), "LoCoMo", 0)
    person = examples[0].values[:, list(FITTED).index("person")]
    assert sorted(person.round(3)) == [0, 0, 1, 1]
    fitted = dict(zip(FITTED, refit.fit(examples), strict=True))
    assert fitted["in_window"] > 0.5
    assert fitted["standing_wish"] == 0
    source = refit.rewritten('{"words": 1.0, "you": 0.5}', np.full(len(FITTED), 2.5))
    assert source == '{"words": 2.5, "you": 0.5}'


@pytest.mark.parametrize(
    ("category", "truth", "answer", "official", "paper"),
    [
        ("single-hop", "The beans", "bean!", 1, 0),
        ("multi-hop", "beans, leeks", "leeks", 1 / 2, 2 / 3),
        ("open-domain", "Yes; she gardens", "yes", 1, 1 / 2),
    ],
)
def test_the_two_answer_scores(category, truth, answer, official, paper):
    question = Question("?", category, frozenset(), datetime.now(UTC), truth)
    assert answers.official_f1(answer, question) == pytest.approx(official)
    assert answers.paper_f1(answer, question) == pytest.approx(paper)


@pytest.mark.parametrize(("text_only", "reply"), [(False, {"answer": "beans"}), (True, "beans")])
async def test_answers_are_scored_through_litellm(conversation, text_only, reply):
    asked = conversation.questions[:1]
    with ModelServer(reply) as server:
        given = await answers.answers_to(
            conversation, asked, WordEmbedder(), server.llm(), text_only=text_only
        )
    assert ("2023-03-08" in server.chats[0].text) != text_only
    assert "| all | 1 | 1.000 | 1.000 |" in answers.report(zip(asked, given, strict=True))
