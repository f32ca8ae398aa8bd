"""Trains and runs the neural systems for real, on a tiny random encoder that is made here."""

import json
import random
import shutil
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from filelock import FileLock

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
# ruff: noqa: E402

from streamer.errors import InputError, SettingsError, StateError
from streamer.qa.answering import Answerer
from streamer.qa.answers import Scored
from streamer.qa.encoder import SIGNALS, Encoder
from streamer.qa.features import tabulate
from streamer.qa.folder import Folder
from streamer.qa.judge import Judge, prompt
from streamer.qa.measures import quality
from streamer.qa.passages import Passage, Span
from streamer.qa.questions import Question
from streamer.qa.ranker import variants
from streamer.qa.reader import FEATURES, Batch, Example, Found, Reader, read
from streamer.qa.supervision import gold_spans
from streamer.qa.system import System
from streamer.qa.training import Trainer, train

EPOCHS = 3
WORDS = "[PAD] [UNK] [CLS] [SEP] [MASK] what is blocked by it spares blocks and but , . ? g"


def parsed(questions):
    return msgspec.convert(questions, list[Question])


def make_encoder(folder, architecture):
    pieces = [*WORDS.split(), *(f"##{digit}" for digit in range(10))]
    (folder / "vocab.txt").write_text("\n".join(pieces))
    transformers.BertTokenizerFast.from_pretrained(folder).save_pretrained(folder)
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(pieces),
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=16,
        max_position_embeddings=64,
    )
    architecture(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    torch.set_num_threads(1)
    return make_encoder(tmp_path_factory.mktemp("encoder"), transformers.BertForQuestionAnswering)


@pytest.fixture(scope="module")
def judge(tmp_path_factory, encoder):
    folder = tmp_path_factory.mktemp("judge")
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    tokenizer.save_pretrained(folder)
    sizes = {"d_model": 16, "d_kv": 8, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **sizes)
    transformers.T5ForConditionalGeneration(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def run(planted, knowledge, encoder, judge):
    def train_into(folder, epochs=EPOCHS, **options):
        general = [q for q in parsed(planted(40, 2)) if q.type == "factoid"]
        return train(
            parsed(planted(40, 0)), general, knowledge, folder, encoder, judge, epochs, **options
        )

    return train_into


@pytest.fixture(scope="module")
def model(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("model")
    run(folder)
    return folder


def mean_quality(model, system, questions):
    found = Answerer(model, system).answer(questions)
    pairs = zip(questions, found, strict=True)
    return np.mean([quality(q, [item.answer for item in answers]) for q, answers in pairs])


@pytest.mark.parametrize("system", [System.SINGLE, System.ENSEMBLE, System.COMBINED])
def test_learns_what_counting_cannot(model, planted, system):
    unseen = parsed(planted(30, 1))
    assert mean_quality(model, System.SCORERS, unseen) < 0.7
    assert mean_quality(model, system, unseen) > 0.95


def test_an_interrupted_run_resumes_to_the_same_weights(model, run, tmp_path):
    def stop(stage, share):
        if "reader 4" in stage:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, progress=stop)
    with pytest.raises(StateError, match="training is unfinished"):
        Answerer(tmp_path)
    stages = set()
    run(tmp_path, progress=lambda stage, share: stages.add(stage))
    assert stages == {"training reader 4 of 5", "training reader 5 of 5", "ranker", "judge"}
    assert len(list(model.glob("*.safetensors"))) == 7
    for path in model.glob("*.safetensors"):
        assert (tmp_path / path.name).read_bytes() == path.read_bytes()
    assert not list(tmp_path.glob("vectors-*"))


def test_a_folder_takes_one_run(model, run):
    with pytest.raises(StateError, match="other data or options"):
        run(model, epochs=1)
    with FileLock(model / "training.lock"), pytest.raises(StateError, match="another training"):
        run(model)


def test_too_few_questions_or_no_encoder_leave_no_model(planted, knowledge, encoder, tmp_path):
    with pytest.raises(InputError, match="found 3"):
        train(parsed(planted(3, 0)), [], knowledge, tmp_path / "model", encoder, None, 1)
    with pytest.raises(SettingsError, match="cannot use the encoder"):
        train(parsed(planted(10, 0)), [], knowledge, tmp_path / "model", str(tmp_path), None, 1)
    assert not (tmp_path / "model" / "plan.json").exists()


@pytest.mark.parametrize("name", ["reader-2.safetensors", "knowledge.json"])
def test_a_damaged_file_is_named(model, tmp_path, name):
    copy = shutil.copytree(model, tmp_path / "copy")
    (copy / name).write_bytes((model / name).read_bytes()[:100])
    with pytest.raises(StateError, match=f"{name} is missing or damaged"):
        Answerer(copy)


@pytest.mark.parametrize("system", [System.ENSEMBLE, System.COMBINED])
def test_odd_questions_do_not_stop_the_run(model, system):
    snippets = [None, [], [" . "], ["g101"], ["g1 \u200b blocks 🧬 g102, " * 2000], ["x" * 9000]]
    questions = [Question(n, "list", "what is blocked? " * 40, s) for n, s in enumerate(snippets)]
    questions.append(Question("wordless", "factoid", "<i></i>", ["g101"]))
    found = list(Answerer(model, system).answer(questions))
    assert [n for n, answers in enumerate(found) if answers] == [3, 4, 6]


def test_the_commands_work_with_an_encoder_that_has_no_span_layer(
    streamer, planted, write, tmp_path
):
    encoder, model = make_encoder(tmp_path, transformers.BertModel), tmp_path / "model"
    options = "--model", model, "--encoder", encoder, "--epochs", EPOCHS
    assert "reader 5 of 5" in streamer("qa", "train", write(*planted(40, 0)), *options).stderr
    gold = write(*planted(20, 1), name="gold.json")
    done = streamer("qa", "answer", gold, "--model", model)
    assert done.stderr == "Answered 20 of 20 questions with the combined system.\n"
    figures = json.loads(streamer("qa", "evaluate", gold, "-", "--json", input=done.stdout).stdout)
    assert min(figures["factoidMRR"], figures["listF1"]) > 0.9


def test_a_word_is_the_mean_of_its_first_and_last_piece(encoder, monkeypatch):
    monkeypatch.setattr("streamer.qa.encoder.fastest_dtype", lambda: torch.float32)
    frozen, texts = Encoder(encoder), ("what?", "it blocks g123.")
    longer = Passage.of("what is it?"), Passage.of("it spares g1 and g2 and g3 and g4.")
    rows = frozen.encode([longer, tuple(map(Passage.of, texts))])[1]
    # [CLS] what ? [SEP] it blocks g ##1 ##2 ##3 . [SEP]
    inputs = frozen.tokenizer(*texts, return_tensors="pt").to(frozen.device)
    with torch.no_grad():
        output = frozen.model(**inputs, output_hidden_states=True)
    states = torch.cat(output.hidden_states[1:], -1)[0].cpu()
    assert rows[3, :-SIGNALS] == pytest.approx(states[[6, 9]].mean(0).numpy(), abs=0.005)
    expected = [output.start_logits[0, 6].item(), output.end_logits[0, 9].item()]
    assert rows[3, -2:] == pytest.approx(expected, abs=0.001)


def test_the_judge_matches_the_plain_likelihood(judge, case, monkeypatch):
    monkeypatch.setattr("streamer.qa.judge.fastest_dtype", lambda: torch.float32)
    evidence, opinion = case("what is blocked?", "it blocks g1 and g234."), Judge(judge)
    ranked = [Scored(Span(0, start, end), 0.3) for start, end in ((2, 2), (4, 4), (1, 4))]

    def plain(span):
        asked, reply = (
            opinion.tokenizer(text, return_tensors="pt").input_ids.to(opinion.model.device)
            for text in (prompt(evidence, ranked), evidence.text(span))
        )
        return -opinion.model(input_ids=asked, labels=reply).loss.item() * reply.numel()

    expected = [plain(span) for span, _ in ranked]
    assert opinion.likelihoods(evidence, ranked) == pytest.approx(expected, abs=1e-3)


def test_a_judge_gets_weight_only_if_it_helps(planted, knowledge, tmp_path):
    trainer = Trainer(parsed(planted(10, 0)), [], knowledge, Folder(tmp_path), lambda *_: None)
    evidence = trainer.cases[0]
    ranked = [Scored(Span(1, 2, 2), 0.5), Scored(gold_spans(evidence)[0], 0.25)]

    def weigh(*opinion):
        judge = SimpleNamespace(likelihoods=lambda *_: opinion)
        return trainer.weigh(judge, [(evidence, ranked)] * 20)

    assert weigh(0, -4)[0] == 0
    weight, [(_, judged), *_] = weigh(-4, 0)
    # The same penalised likelihood, on a grid: each contest is log(1/2) by one and 4 by the other.
    ranker, judge = np.meshgrid(np.arange(0.1, 2, 0.002), np.arange(0, 2, 0.002))
    loss = (
        20 * np.log1p(np.exp(np.log(2) * ranker - 4 * judge)) + ((ranker - 1) ** 2 + judge**2) / 2
    )
    assert weight == pytest.approx((judge / ranker).flat[loss.argmin()], abs=0.02)
    assert judged[0].span == ranked[1].span
    assert sum(score for _, score in judged) == pytest.approx(0.75)


def test_thinning_a_question_is_like_asking_it_with_fewer_snippets(case):
    texts = [f"it blocks g{n % 3} and g{n + 5}, but spares g4." for n in range(6)]

    def spans(evidence):
        places = enumerate(evidence.passages)
        return [Found(Span(n, 2, 2), int(p.words[4][1:]) / 20, 0.9) for n, p in places]

    whole = case("what is blocked?", *texts)
    _, *thinned = variants(whole, spans(whole), spans(whole), random.Random(0))
    assert thinned
    for thin, table, _ in thinned:
        plain = case("what is blocked?", *(passage.text for passage in thin.passages))
        assert len(plain.passages) < len(texts)
        assert np.array_equal(table.rows, tabulate(plain, spans(plain), spans(plain)).rows)


def test_the_judge_reorders_factoids_only(model, planted):
    answerer, questions = Answerer(model), parsed(planted(2, 1))
    before = list(answerer.answer(questions))
    answerer.model.outcome = msgspec.structs.replace(answerer.model.outcome, judge_weight=1)
    answerer.model.judge = SimpleNamespace(
        likelihoods=lambda _, ranked: [-99, 0] + [-99] * (len(ranked[:8]) - 2)
    )
    after = list(answerer.answer(questions))
    assert after[0][0].answer == before[0][1].answer
    assert after[1] == before[1]


def example(length):
    rng = np.random.default_rng(length)
    vectors, features = rng.normal(size=(1 + length, 8)), rng.random((length, FEATURES))
    return Example(vectors.astype("f2"), features.astype("f4"))


@torch.no_grad()
def start_scores(reader, examples):
    batch = Batch.of(examples, torch.device("cpu"))
    return reader.start_scores(batch, reader.eval()(batch))


def test_padding_changes_no_score():
    reader = Reader(8)
    padded = start_scores(reader, [example(5), example(30)])
    assert torch.allclose(padded[0, :5], start_scores(reader, [example(5)])[0], atol=1e-5)


def test_the_ensemble_averages_before_the_sigmoid():
    readers = [Reader(8), Reader(8)]
    readers[0].start[2].bias.data += 6
    expected = sum(start_scores(reader, [example(5)])[0] / 2 for reader in readers).sigmoid()
    starts = {found.span.start: found.start for found in read(readers, [example(5)])}
    assert starts == pytest.approx(dict(enumerate(expected.tolist())), abs=1e-5)
