import io
import json
import shutil
import zipfile
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pyarrow.parquet as pq
import pytest

from srcg import load
from srcg.core.errors import UserError
from srcg.core.files import read_json
from srcg.tasks.refnet.embed import embed_file
from srcg.tasks.refnet.finetune import BaseModelDirectory
from srcg.tasks.refnet.text_encoder import Encoder
from srcg.tasks.refnet.train import train_model
from srcg.tasks.training.output import OutputConfig

library = pytest.importorskip("sentence_transformers")
WORDS = ["yes", "no", "maybe", "why"]


def build_tokenizer():
    from tokenizers import Tokenizer, models, pre_tokenizers

    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(WORDS)}, unk_token="why"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return tokenizer


def save_encoder(directory, scale=1):
    """Save a real sentence-transformers model that embeds each of `WORDS` as a one-hot vector times `scale`."""
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding

    module = StaticEmbedding(build_tokenizer(), embedding_weights=scale * np.eye(4, dtype=np.float32))
    library.SentenceTransformer(modules=[module]).save(str(directory), create_model_card=False)
    return str(directory)


@pytest.fixture
def encoder_path(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder"))


def test_text_is_embedded_once_and_stored_embeddings_are_unchanged(encoder_path, write_records, tmp_path, monkeypatch):
    data = write_records([{"tokens": [{"text": "no"}, {"text": "no", "embed": [1, 2, 3, 4]}, {"text": "yes maybe"}]}])
    embed_file(data, tmp_path / "first.parquet", Encoder(encoder_path))
    embeddings = pq.read_table(tmp_path / "first.parquet")["embed"].to_pylist()
    assert embeddings == [[0, 1, 0, 0], [1, 2, 3, 4], [0.5, 0, 0.5, 0]]
    monkeypatch.delattr(Encoder, "encode")
    embed_file(data, tmp_path / "second.parquet", Encoder(encoder_path))
    assert (tmp_path / "second.parquet").read_bytes() == (tmp_path / "first.parquet").read_bytes()


def test_a_local_encoder_is_stored_in_the_model_and_smd_is_derived(encoder_path, write_records, train_tiny, tmp_path):
    tokens = [{"text": word, "token_name": word} for word in ["yes", "yes", "no", "maybe"] * 30]
    data = write_records([{"tokens": tokens}])
    directory = train_tiny(data, encoder=encoder_path, actions=WORDS[:3], epochs=10, device="cpu")
    shutil.rmtree(encoder_path)
    assert not any(encoder_path.encode() in path.read_bytes() for path in directory.iterdir())
    predictor = load(directory)
    repeats, moves = predictor.predict([{"tokens": tokens[:9]}, {"tokens": tokens[:10]}])
    assert (repeats["next_action"], moves["next_action"]) == ("yes", "no")
    assert (repeats["smd"], moves["smd"]) == pytest.approx((0, 1), abs=0.15)
    stream = predictor.stream()
    assert [stream.push(token) for token in tokens[:9]][-1]["smd"] == pytest.approx(repeats["smd"], abs=1e-4)
    base = BaseModelDirectory(directory)
    train_model(base.merge_settings({"epochs": 1}), data, OutputConfig(tmp_path / "tuned", quiet=True), base=base)
    assert load(tmp_path / "tuned").predict({"tokens": tokens[:10]})[0]["next_action"] == "no"


def test_a_changed_local_encoder_misses_the_cache_and_fails_its_revision(encoder_path):
    original = Encoder(encoder_path)
    assert original.encode_cached(["yes"]).max() == 1
    save_encoder(encoder_path, scale=2)
    assert Encoder(encoder_path).encode_cached(["yes"]).max() == 2
    with pytest.raises(UserError, match=f"encoder_revision is {original.revision}"):
        Encoder(encoder_path, original.revision).encode(["yes"])


def test_a_hub_model_stays_at_the_saved_commit_and_device(encoder_path, write_records, train_tiny, monkeypatch):
    hub = {"main": "a" * 40}
    constructor = Mock(return_value=library.SentenceTransformer(encoder_path))
    monkeypatch.setattr(library, "SentenceTransformer", constructor)
    monkeypatch.setattr(
        "huggingface_hub.resolve_revision", lambda name, revision: SimpleNamespace(resolved=revision or hub["main"])
    )
    data = write_records([{"tokens": [{"text": word} for word in np.random.default_rng(0).choice(WORDS, 40)]}])
    directory = train_tiny(data, encoder="owner/model", device="cpu", epochs=1)
    assert read_json(directory / "model.json")["encoder_revision"] == "a" * 40
    hub["main"] = "b" * 40
    load(directory).predict(data)
    assert [call.kwargs for call in constructor.call_args_list] == [{"device": "cpu", "revision": "a" * 40}] * 2
    train_tiny(data, encoder="owner/model", device="cpu", epochs=1)
    assert constructor.call_args.kwargs["revision"] == "b" * 40  # The cache of the old commit was not used.


def test_text_beyond_the_token_limit_counts(tmp_path):
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    BertModel(BertConfig(vocab_size=4, max_position_embeddings=8, **sizes)).save_pretrained(tmp_path)
    PreTrainedTokenizerFast(tokenizer_object=build_tokenizer(), pad_token="why").save_pretrained(tmp_path)
    encoder = Encoder(str(tmp_path))
    short, first, second = encoder.encode(["yes no", "yes " * 40 + "no", "yes " * 40 + "maybe"])
    np.testing.assert_allclose(short, library.SentenceTransformer(str(tmp_path)).encode("yes no"), atol=1e-6)
    assert np.abs(first - second).max() > 1e-3
    archive = zipfile.ZipFile(io.BytesIO(encoder.build_archive()))
    assert not any(str(tmp_path).encode() in archive.read(name) for name in archive.namelist())
    assert json.loads(archive.read("config.json"))["hidden_size"] == 8


def test_mixed_widths_are_rejected(encoder_path, write_records, tmp_path):
    data = write_records([{"tokens": [{"embed": [1]}, {"text": "no"}]}])
    with pytest.raises(UserError, match=r"record 1: tokens\[1\].text: the encoder gives embeddings of width 4"):
        embed_file(data, tmp_path / "out.parquet", Encoder(encoder_path))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["model.safetensors", "tokenizer.json", "modules.json"])
def test_a_truncated_encoder_file_is_a_user_error(tmp_path, name):
    save_encoder(tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:40])
    with pytest.raises(UserError, match=r"encoder: cannot load .* complete model files"):
        Encoder(str(tmp_path)).encode(["yes"])
