import pytest

import zoo
from reduction_support import missing_from_reduced_build


@pytest.mark.heavy
@pytest.mark.parametrize("name", zoo.WORKLOADS)
def test_a_reduced_build_would_rewrite_the_model_as_the_full_one_does(name):
    assert missing_from_reduced_build(zoo.WORKLOADS[name].model()) == set()
