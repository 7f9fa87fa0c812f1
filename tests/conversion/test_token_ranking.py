"""The rows that a little text chooses from Qwen's vocabulary, held against the real tokenizer's view of other text."""

from pathlib import Path

import pytest
from tokenizers import Tokenizer

from specdec.conversion import token_ranking
from specdec.conversion.token_ranking import Tokens
from tests.support import vocabularies
from tests.support.models import ROOT, header_of

ROWS = 65536
# For each language: what the rows are chosen from, and an unrelated text.
TEXTS = {
    "Japanese": (
        "今日は天気が良いので、駅の近くの公園を散歩しました。帰りにスーパーで野菜を買って、カレーを作る予定です。",
        "新しい情報が必要な場合は、他の部署に連絡してください。例えば、多くの会社では電話の代わりにメールを使っています。",
    ),
    "Chinese": (
        "今天天气很好，我们去车站附近的公园散步，回来的时候买了一些蔬菜，准备晚上做饭。",
        "随着经济的发展，越来越多的企业开始重视环境保护，政府也出台了相关政策来鼓励技术创新。",
    ),
    "Korean": (
        "오늘은 날씨가 좋아서 역 근처 공원을 산책했습니다. 돌아오는 길에 채소를 샀습니다.",
        "경제가 발전하면서 많은 기업이 환경 보호에 관심을 가지기 시작했고, 정부도 새로운 정책을 내놓았다.",
    ),
    "Russian": (
        "Сегодня хорошая погода, и мы гуляли в парке возле вокзала, а потом купили овощей.",
        "С развитием экономики всё больше предприятий заботится об окружающей среде, и правительство их поддерживает.",
    ),
}


@pytest.fixture(scope="module")
def qwen(llama_tree, tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen")
    size = vocabularies.make_target(llama_tree, "qwen2", folder)
    tokens = Tokens(header_of(vocabularies.vocabulary_gguf(llama_tree, "qwen2")).vocabulary())
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def coverage_by(*texts, rows=ROWS):
        kept = set(tokens.ranked(tokens.count(texts), range(size))[:rows])

        def coverage(text):
            ids = tokenizer.encode(text).ids
            return sum(token in kept for token in ids) / len(ids)

        return coverage

    return coverage_by


@pytest.mark.parametrize("language", TEXTS)
def test_a_little_text_keeps_its_script_with_english_and_code(qwen, language):
    sample, unrelated = TEXTS[language]
    coverage = qwen(sample)
    assert coverage(unrelated) >= 0.98
    assert coverage((ROOT / "recipes" / "demo" / "answers.jsonl").read_text(encoding="utf-8")) >= 0.95
    assert coverage(Path(token_ranking.__file__).with_name("model_card.py").read_text(encoding="utf-8")) >= 0.9


def test_english_rows_would_ruin_other_scripts_and_rows_for_no_text_do_not(qwen):
    english, generic = qwen("Just a few English words."), qwen()
    for _, text in TEXTS.values():
        assert english(text) < 0.5 < 0.8 < generic(text)


def test_special_tokens_bytes_and_the_texts_own_tokens_come_first(qwen):
    coverage = qwen("photosynthesis 経済", rows=600)
    assert coverage("<|im_start|>\x07<|im_end|>") == coverage("photosynthesis 経済") == 1
