import os
import subprocess
import sys

import numpy as np
import pytest

from dreamfold.projections import dense
from dreamfold.projections.blocks import GraphBuilder, open_block, quantise
from dreamfold.projections.dense import DenseIndex

SIZE, BLOCK, DIMENSIONS = 5000, 1500, 48


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def embeddings(count, seed):
    """Clustered, and all leaning one way, as real ones are."""
    topics = np.random.default_rng(0).normal(size=(40, DIMENSIONS))
    draw = np.random.default_rng(seed)
    return unit(topics[draw.integers(40, size=count)] + draw.normal(size=(count, DIMENSIONS)) + 1)


VECTORS = quantise(embeddings(SIZE, 1))[0]
QUERIES = embeddings(10, 2)


def centred_cosines(vectors, query):
    units = unit(vectors.astype(float))
    centre = units.sum(axis=0) / (len(units) + 10)
    return unit(units - centre) @ unit(unit(query) - centre)


def build(rows, vectors, folder=None, block=BLOCK):
    index = DenseIndex()
    for start in range(0, len(rows), block):
        index.add(rows[start : start + block], vectors[start : start + block])
        if folder and index.open_size == block:
            index.end_block()
            builder = GraphBuilder(index.now.centre)
            builder.add(index.now.units(np.arange(start, start + block)))
            builder.save(path := folder / str(start))
            index.merge(start, open_block(path, builder.scales.values, builder.origin))
    return index


@pytest.fixture(scope="module", params=["exact", "graphs"])
def index(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs") if request.param == "graphs" else None
    return build(np.arange(SIZE), VECTORS, folder)


@pytest.fixture(autouse=True)
def few_rows(monkeypatch):
    monkeypatch.setattr(dense, "FEW_ROWS", 200)
    monkeypatch.setattr(dense, "_SCANS_A_NEIGHBOUR", 2)


def test_cosines_are_centred_on_the_mean_of_the_bank(index):
    expected, near = centred_cosines(VECTORS, QUERIES[0]), index.query(3 * QUERIES[0])
    some = np.array([4999, 7, 7, 1500, 1499, 3200])
    assert np.allclose(near.cosines(), expected, atol=0.015)
    assert np.allclose(near.cosines(some), expected[some], atol=0.015)
    assert near.mean == pytest.approx(expected.mean(), abs=0.015)
    assert near.spread == pytest.approx(expected.std(), rel=0.1)


@pytest.mark.parametrize("share", [1, 0.6, 0.2, 0.01])
def test_the_nearest_allowed_rows_are_found(index, share):
    mask = np.random.default_rng(3).random(SIZE) < share
    overlap = []
    for query in QUERIES:
        expected = np.argsort(-np.where(mask, centred_cosines(VECTORS, query), -2))[:10]
        rows, cosines = index.query(query).top(20, mask)
        assert len(set(rows)) == 20
        assert mask[rows].all()
        assert (np.diff(cosines) <= 0).all()
        overlap.append(np.isin(expected, rows).mean())
    assert np.mean(overlap) >= 0.98


def test_a_mask_that_rules_out_everything_near_starves_nothing(index):
    expected = centred_cosines(VECTORS, QUERIES[0])
    mask = expected < np.quantile(expected, 0.7)
    rows, _ = index.query(QUERIES[0]).top(20, mask)
    assert len(rows) == 20
    assert expected[rows].min() > np.quantile(expected, 0.68)


def test_neighbours_that_all_lie_in_one_block_are_all_found(tmp_path):
    order = np.argsort(-centred_cosines(VECTORS, QUERIES[0]))
    rows, _ = build(np.arange(SIZE), VECTORS[order], tmp_path).query(QUERIES[0]).top(120)
    assert np.count_nonzero(rows < 130) >= 118


@pytest.mark.parametrize("graphs", [False, True])
def test_a_long_item_counts_once_by_its_best_chunk(tmp_path, graphs):
    index = build(np.arange(SIZE) // 10, VECTORS, tmp_path if graphs else None)
    expected = centred_cosines(VECTORS, QUERIES[1]).reshape(-1, 10).max(axis=1)
    rows, cosines = index.query(QUERIES[1]).top(300)
    assert len(set(rows)) == 300
    assert np.allclose(cosines, expected[rows], atol=0.015)
    assert rows[0] == expected.argmax()


@pytest.mark.parametrize("graphs", [False, True])
def test_a_row_embedded_again_loses_its_old_vector(tmp_path, graphs):
    index = build(np.arange(SIZE), VECTORS, tmp_path if graphs else None)
    assert index.query(VECTORS[8]).top(1)[0].tolist() == [8]
    index.add(np.array([8]), -VECTORS[8:9])
    assert 8 not in index.query(VECTORS[8]).top(50)[0]
    assert index.query(-VECTORS[8]).top(1)[0].tolist() == [8]


def test_rows_without_a_vector_have_no_cosine_and_are_never_found():
    index = DenseIndex()
    assert index.query(QUERIES[0]) is None
    index.add(np.array([3, 1]), VECTORS[:2])
    near = index.query(VECTORS[0])
    assert near.top(10)[0].tolist() == [3, 1]
    assert np.isnan(near.cosines(np.array([0, 1, 3, 99]))).tolist() == [True, False, False, True]


def test_a_single_or_empty_vector_gives_finite_figures():
    for vector in (VECTORS[:1], np.zeros((1, DIMENSIONS), np.int8)):
        near = build(np.array([0]), vector).query(vector[0])
        assert np.isfinite([near.mean, *near.cosines()]).all()
        assert near.spread > 0


def test_a_query_does_not_see_vectors_added_after_it():
    index = build(np.arange(300), VECTORS[:300])
    index.cover(400)
    earlier = index.query(VECTORS[350])
    index.add(np.arange(300, 400), VECTORS[300:400])
    assert earlier.top(400)[0].max() == 299
    assert np.isnan(earlier.cosines(np.array([350]))).all()


def test_onnxruntime_can_be_imported_after_a_graph_was_made():
    program = (
        "import numpy; from dreamfold.projections.blocks import GraphBuilder;"
        "GraphBuilder(numpy.zeros(4, 'f')).add(numpy.eye(4, dtype='f')); import onnxruntime"
    )
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == 0
