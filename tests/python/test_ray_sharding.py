"""Sharding on a real Ray cluster. test_sharding.py has all that needs none."""

import re

import numpy as np
import pytest
import tensord

from tests.python.ray_cluster import ROOT, in_cluster

KEYS = [f"key {number}" for number in range(40)]


@in_cluster
def test_data_parallel_training_matches_one_process(cluster):
    output = cluster.run(ROOT / "docs/examples/ray_data_parallel.py", "--steps=21")
    assert int(re.search(r"(\d+) shards", output)[1]) >= 2
    losses = [float(loss) for loss in re.findall(r"loss ([.\d]+)", output)]
    assert len(losses) == 3
    assert losses[-1] < losses[0] / 4
    assert float(output.split()[-1]) < 1e-4


@in_cluster
def test_a_task_uses_a_sharded_table_before_and_after_a_node_is_lost(cluster):
    import ray
    from tensord.ray import session, sharded_table

    @ray.remote(**cluster.on(cluster.nodes[1]))
    def double(table, keys):
        table.insert(keys, 2 * table.lookup(keys))

    spare = cluster.spare()
    table = sharded_table("counts", str, "int64")
    assert sorted(table.nodes) == sorted([*cluster.nodes, spare])
    table.insert(KEYS, range(40))
    ray.get(double.remote(table, KEYS))
    assert table.lookup(KEYS).tolist() == list(range(0, 80, 2))
    homes = np.take(table.nodes, table.shard_of(KEYS))
    for node in table.nodes:
        assert session(node).table("counts/rows").size() == (homes == node).sum() > 0

    cluster.lose(spare)
    [kept] = np.nonzero(homes != spare)
    with pytest.raises(tensord.Unavailable, match=f"of 3, on {spare}"):
        ray.get(double.remote(table, KEYS))
    ray.get(double.remote(table, np.take(KEYS, kept)))
    found = sharded_table("counts")
    assert found.lookup(np.take(KEYS, kept)).tolist() == (4 * kept).tolist()
    assert found.lost() == [table.nodes.index(spare)]
    found.delete()
    with pytest.raises(tensord.NotFound):
        sharded_table("counts")


@in_cluster
def test_the_nodes_of_a_table_can_be_chosen(cluster):
    from tensord.ray import session, sharded_embedding

    embedding = sharded_embedding("chosen", 2, nodes=[cluster.nodes[1], session()])
    assert embedding.nodes[0] == cluster.nodes[1]
    assert embedding.lost() == []
    embedding.delete()
    for nodes in cluster.nodes[0], [7], []:
        with pytest.raises(tensord.InvalidArgument):
            sharded_embedding("chosen", 2, nodes=nodes)
