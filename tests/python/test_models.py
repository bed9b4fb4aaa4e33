import pytest
from matching import assert_matches
from models import PUBLIC_MODELS


@pytest.mark.parametrize("arrangement", ["cpu", "emulated", "gpu", "both"])
@pytest.mark.parametrize("name", PUBLIC_MODELS)
def test_five_steps_match_pytorch(name, arrangement, arrange):
    arrange(arrangement)
    stats = assert_matches(PUBLIC_MODELS[name]())
    assert (stats["tasks"]["cpu"] > 0) == (arrangement != "gpu")
    assert (stats["tasks"]["cuda"] > 0) == (arrangement in ("gpu", "both"))
    assert sum(stats["plan"]["shards"]) == 4  # so the batch's axis was followed
    if arrangement == "emulated":
        assert (stats["plan"]["grain"], stats["plan"]["shards"]) == ("layer", [2, 2])
        assert stats["bytes_moved"] > 0
