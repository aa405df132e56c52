import numpy as np

from search.strategies.cube import Cube
from tests.search.strategies.test_spaces import KERNELS, SVM, space_of


def test_a_draw_is_encoded_as_its_config_is():
    cube = Cube(space_of(KERNELS, **SVM, depth="None,8,2,4", decay="0,None,1e-5:1:log"))
    draws = cube.draw(50, np.random.default_rng(0))
    vectors = np.array([cube.encode(cube.decode(draw).shown) for draw in draws])
    np.testing.assert_allclose(vectors, cube.masked(draws))
    lengths = np.arange(1, len(cube.keys) + 1)
    summed = np.tensordot(1 / lengths**2, cube.gaps(vectors, vectors), 1)
    np.testing.assert_allclose(cube.distances(vectors, vectors, lengths), summed, atol=1e-12)


def test_numbers_keep_their_order_beside_none_which_is_no_nearer_to_any():
    cube = Cube(space_of(depth="None,8,2,4"))
    vectors = np.array([cube.encode({"depth": depth}) for depth in (None, 2, 4, 8)])
    gaps = cube.gaps(vectors, vectors).sum(axis=0)
    np.testing.assert_allclose(gaps[0, 1:], gaps[0, 1])
    assert 0 < gaps[1, 2] < gaps[1, 3]


def test_a_range_grows_finer_with_the_configs_tried():
    cube = Cube(space_of(beta="0.999:0.9999"))
    draws = np.linspace(0, 1, 30_000)[:, None]
    assert len({cube.decode(draw, tried=3000) for draw in draws[:300]}) == 300
