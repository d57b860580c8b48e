"""A site's part. It reads the site's export, and sends sums over its rows but never a row."""

import json
from typing import Any

import numpy as np
import polars as pl
from flwr.app import Array, ArrayRecord, ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp
from numpy.typing import NDArray

FOLDS = 10
app = ClientApp()

Floats = NDArray[np.float64]


def folds(context: Context) -> tuple[dict[str, Any], list[tuple[Floats, Floats]]]:
    """What the export says of itself, and its rows in folds: a 1 and the features, then the targets."""
    path = str(context.node_config["export"])
    about = json.loads(pl.read_parquet_metadata(path)["kinscore"])
    if about["target"] is None:
        raise ValueError(f"{path} has no label, so there is nothing to train on.")
    rows = pl.read_parquet(path, glob=False).drop_nulls(about["target"])
    x = np.column_stack([np.ones(len(rows)), rows[about["features"]].to_numpy()])
    y = rows[about["target"]].to_numpy()
    y = np.eye(len(about["classes"]))[y] if about["classes"] else y[:, None]
    if about["weight"]:
        root = np.sqrt(rows[about["weight"]].to_numpy())[:, None]
        x, y = x * root, y * root
    parts = np.array_split(np.random.default_rng(0).permutation(len(rows)), FOLDS)
    return about, [(x[part], y[part]) for part in parts]


@app.train()
def train(message: Message, context: Context) -> Message:
    """For each fold, all that least squares needs of the other folds."""
    about, parts = folds(context)
    scatters = np.array([rows.T @ rows for rows in map(np.hstack, parts)])
    content = {
        "site": ConfigRecord({"name": about["site"], "study": about["study"], "width": parts[0][0].shape[1]}),
        "sums": ArrayRecord({"scatters": Array(scatters.sum(axis=0) - scatters)}),
    }
    return Message(RecordDict(content), reply_to=message)


@app.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    """Each model's squared error, with every row judged by the version that never saw it."""
    models = message.content.array_records["models"]["coefficients"].numpy()
    parts = folds(context)[1]
    errors = sum(((x @ models[:, fold] - y) ** 2).sum(axis=(1, 2)) for fold, (x, y) in enumerate(parts))
    return Message(RecordDict({"sums": ArrayRecord({"errors": Array(np.asarray(errors))})}), reply_to=message)
