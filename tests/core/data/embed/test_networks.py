import io
from importlib.util import find_spec

import numpy as np
import pytest
from typer.testing import CliRunner

from kinscore.data.embed import pinning
from kinscore.data.mapping import SiteMapping
from kinscore.errors import InputError
from kinscore_cli.main import app

pytestmark = pytest.mark.skipif(
    not all(map(find_spec, ("torch", "timm", "safetensors"))), reason="the embed extra is not installed"
)


def two_kinds(shape, count=32):
    random = np.random.default_rng(0)
    y = np.arange(count) % 2
    ramp = np.linspace(0, 1, shape[-1]) * np.ones(shape)
    return np.stack([ramp if kind else 1 - ramp for kind in y]) + random.normal(0, 0.05, (count, *shape)), y


def trained(source, schema, epochs):
    return pinning.train(
        {"public": source},
        schema,
        SiteMapping(),
        dimensions=4,
        epochs=epochs,
        seed=0,
        progress=lambda *_: None,
    )


@pytest.mark.parametrize("shape", [(12,), (9, 10), (5, 6, 7)])
def test_an_autoencoder_learns_and_embeds_each_row_alone(shape, drafted, read, tmp_path):
    x, y = two_kinds(shape, 16)
    schema, _, kept = trained((x, y), drafted((x, y))[0], epochs=15)
    assert kept > 0.6
    embedded = read((x, y), schema).x
    assert embedded.shape == (16, 4)
    assert np.linalg.norm(embedded[0] - embedded[1]) > 2 * np.linalg.norm(embedded[0] - embedded[2])
    np.testing.assert_allclose(
        read((x[:2], y[:2]), schema, f"cache = '{tmp_path}'").x, embedded[:2], atol=1e-5
    )


def test_only_new_rows_reach_the_encoder_again(drafted, read, monkeypatch):
    from kinscore.data.embed import networks

    x, y = two_kinds((12,))
    schema, weights, _ = trained((x, y), drafted((x, y))[0], epochs=1)
    assert trained((x, y), schema, epochs=1)[1] == weights
    first, sizes = read((x[:30], y[:30]), schema).x, []
    encode = networks.load(schema, schema.embedding, weights)
    monkeypatch.setattr(networks, "load", lambda *_: lambda rows: sizes.append(len(rows)) or encode(rows))
    np.testing.assert_array_equal(read((x, y), schema).x[:30], first)
    assert sizes == [2]


def test_a_backbone_from_a_local_file_embeds_as_timm_does(drafted, read, tmp_path):
    import timm
    import torch
    from safetensors.torch import save_file

    from kinscore.data.embed.projection import signs

    torch.manual_seed(0)
    model = timm.create_model("test_resnet").eval()
    save_file(model.state_dict(), tmp_path / "model.safetensors")
    x, y = np.random.default_rng(0).integers(0, 256, (4, 32, 32), dtype=np.uint8), [0, 1, 0, 1]
    choices = {"file": tmp_path / "model.safetensors", "dimensions": 8, "size": 32}
    schema, _ = pinning.pretrained("test_resnet", drafted((x, y))[0], **choices)

    mean, deviation = (np.reshape(model.pretrained_cfg[key], (3, 1, 1)) for key in ("mean", "std"))
    inputs = torch.tensor((x[:, None] / 255 - mean) / deviation, dtype=torch.float32)
    pooled = model.forward_head(model.forward_features(inputs), pre_logits=True).detach().numpy()
    unit = pooled / np.linalg.norm(pooled, axis=1, keepdims=True)
    expected = unit @ signs([str(at) for at in range(unit.shape[1])], 8, 0)
    np.testing.assert_allclose(read((x, y), schema).x, expected, atol=1e-4)
    for name, message in (("test_vit", "do not fit"), ("resnet19", "no model")):
        with pytest.raises(InputError, match=message):
            pinning.pretrained(name, schema, **choices)


def test_cached_embeddings_cannot_be_read_from_the_disk(drafted, read, tmp_path, monkeypatch):
    x, y = two_kinds((12,))
    schema = trained((x, y), drafted((x, y))[0], epochs=1)[0]
    (older := tmp_path / f"embeddings-{'0' * 32}.sqlite").touch()
    monkeypatch.setattr("kinscore.data.encode.spool.MEMORY", 0)
    with (tmp_path / "disk").open("w+b") as disk:
        files = iter([disk, io.BytesIO(), io.BytesIO()])
        monkeypatch.setattr("tempfile.TemporaryFile", lambda dir: next(files))
        first, again = (read((x, y), schema, f"cache = '{tmp_path}'").x for _ in range(2))
    np.testing.assert_array_equal(first, again)
    written = (tmp_path / "disk").read_bytes()
    assert len(written) >= first.nbytes and not any(value.tobytes() in written for value in first.ravel())
    assert not older.exists()


def test_training_needs_the_word_that_the_data_is_public(drafted, saved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = saved("a;b\n" + "".join(f"{at % 17},5;{at % 13}\n" for at in range(40)))
    schema = saved(drafted(rows, no_label=True)[0].to_toml(), "schema.toml")
    command = ["embed", "train", str(rows), "--schema", str(schema), "--epochs", "1", "--dimensions", "2"]
    assert "--public" in str(CliRunner().invoke(app, command).exception)
    assert not (tmp_path / "encoder.safetensors").exists()
    assert CliRunner().invoke(app, [*command, "--public"]).exit_code == 0
    assert (tmp_path / "encoder.safetensors").exists()
