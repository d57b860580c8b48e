import signal

from kinscore_site.config import Offer, SiteConfig

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"


def test_an_endless_query_holds_up_neither_the_start_nor_the_end(federation, tmp_path):
    fed = federation(["a", "b"])
    (tmp_path / "a.db").touch()
    offer = Offer(schema=fed.schema_path, url=f"sqlite:///{tmp_path}/a.db", query=ENDLESS)
    config = SiteConfig.load(fed.folders["a"]).model_copy(update={"datasets": {"data": offer}})
    (fed.folders["a"] / "site.toml").write_text(config.commented())
    assert fed.start("coordinator", "a").online() == {"a"}
    assert fed.kill("a", signal.SIGTERM) == 0
