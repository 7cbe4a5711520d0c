"""A view's memory seen through other layouts."""

import numpy as np
import pytest

from support.api import core

View = core.utils.StridedMemoryView
FLOAT = np.dtype("f4")


@pytest.fixture
def layout():
    return View.from_dlpack(np.zeros((2, 3, 4), FLOAT), -1)._layout


@pytest.mark.both
@pytest.mark.parametrize(
    ("of_layout", "of_array"),
    [
        (lambda layout: layout[1, ::-2], lambda array: array[1, ::-2]),
        (lambda layout: layout.sliced((slice(1, 2), 1)).squeezed(), lambda array: array[1, 1]),
        (lambda layout: layout.permuted((2, 0, 1)).reshaped((4, -1)), lambda array: array.reshape(6, 4).T),
        (lambda layout: layout[:, :, ::2].reshaped((3, 4)), lambda array: array[:, :, ::2].reshape(3, 4)),
        (lambda layout: layout[:, :1].broadcast_to((5, 2, 3, 4)), lambda array: np.tile(array[:, :1], (5, 1, 3, 1))),
        (lambda layout: layout[:, 1:].flattened(), lambda array: array[:, 1:].reshape(2, 8)),
        (lambda layout: layout.flattened(0, -2), lambda array: array.reshape(6, 4)),
        (lambda layout: layout.flattened(mask=0b100), lambda array: array.reshape(2, 12)),
        (lambda layout: layout[1, 2, 3].flattened(), lambda array: array[1, 2, 3:]),
        (lambda layout: layout[::-1].unsqueezed((0, -2)), lambda array: array[None, ::-1, :, None]),
        (lambda layout: layout[:, 3:].squeezed(), lambda array: array.ravel()[:0]),
        (lambda layout: layout.dense_like(layout[1].permuted((1, 0))), lambda array: array[0].T),
        (lambda layout: layout.to_dense("F"), lambda array: array.reshape(4, 3, 2).T),
        (lambda layout: type(layout)((4, 6), (4, 16), 4, True), lambda array: array.reshape(6, 4).T),
    ],
)
def test_another_layout(of_layout, of_array):
    array = np.arange(24, dtype=FLOAT).reshape(2, 3, 4)
    view = View.from_dlpack(array, -1)
    changed = view.view(of_layout(view._layout))
    np.testing.assert_array_equal(np.from_dlpack(changed), of_array(array), strict=True)
    assert changed.view(view._layout).ptr == view.ptr


@pytest.mark.both
def test_another_dtype():
    array = np.arange(8, dtype=FLOAT).reshape(2, 4)
    view = View.from_dlpack(array, -1)
    assert view.view() is view
    assert np.array_equal(np.from_dlpack(view.view(dtype=np.dtype("i4"))), array.view("i4"))
    assert np.array_equal(np.from_dlpack(view.view(view._layout.repacked(8), np.dtype("u8"))), array.view("u8"))
    for wrong in ({"dtype": np.dtype("i2")}, {"layout": view._layout.repacked(2)}):
        with pytest.raises(ValueError):
            view.view(**wrong)


@pytest.mark.both
def test_what_a_layout_says_and_refuses():
    def layout_of(array):
        return View.from_dlpack(array, -1)._layout

    array = np.zeros((2, 3, 4), FLOAT)
    for each, is_dense in ((array, True), (array.T, True), (array.transpose(1, 0, 2), True), (array[:, ::-1], False)):
        layout = layout_of(each)
        assert (layout.strides_in_bytes, layout.ndim, layout.volume) == (each.strides, 3, 24)
        assert (layout.is_contiguous_c, layout.is_contiguous_f) == (each.flags.c_contiguous, each.flags.f_contiguous)
        assert layout.is_contiguous_any == layout.is_dense == is_dense
    layout = layout_of(array)
    assert layout == layout.to_dense() != layout[1]
    assert (layout[1].offset_bounds, layout[1].slice_offset_in_bytes) == ((12, 23), 48)
    for wrong in (lambda: layout[2], lambda: layout[:, :2].reshaped((16,)), lambda: layout.broadcast_to((2, 6, 4))):
        with pytest.raises(ValueError):
            wrong()


def test_a_new_layout_stays_in_the_memory():
    view = View.from_dlpack(np.zeros(24, FLOAT))
    for shape, strides in (((25,), None), ((2,), (-1,))):
        with pytest.raises(ValueError, match="of memory that has 96"):
            view.view(type(view._layout)(shape, strides, 4))


@pytest.mark.both
def test_a_subclass_has_views_of_its_own_class():
    class Own(View):
        pass

    assert type(Own.from_dlpack(np.zeros(2, FLOAT), -1).view(dtype=np.dtype("i4"))) is Own


@pytest.mark.both
def test_which_elements_are_apart_and_which_axes_merge(layout):
    assert layout.is_unique and layout[::-1, ::2].is_unique and layout[:0].broadcast_to((2, 0, 3, 4)).is_unique
    assert not layout.broadcast_to((2, 2, 3, 4)).is_unique and not type(layout)((2, 2), (1, 1), 4).is_unique
    assert [each.flattened_axis_mask() for each in (layout, layout[:, :2], layout[:, :, :2])] == [0b110, 0b100, 0b010]
    assert (layout[::-1, 1:].min_offset, layout[::-1, 1:].max_offset) == (4, 23)
    for wrong in (lambda: layout.flattened(3), lambda: layout.unsqueezed(4), lambda: layout.unsqueezed((1, 1))):
        with pytest.raises(ValueError, match=r"[aA]x[ie]s"):
            wrong()


@pytest.mark.both
def test_repacking(layout):
    packed = layout[1].permuted((1, 0)).repacked(16, 32, axis=0, keep_dim=False)
    assert (packed.shape, packed.strides, packed.itemsize, packed.slice_offset) == ((3,), (1,), 16, 3)
    assert (layout.repacked(16).shape, layout.repacked(1).strides) == ((2, 3, 1), (48, 16, 1))
    assert layout[:, :, ::2].repacked(4) == layout[:, :, ::2]
    assert [each.max_compatible_itemsize() for each in (layout, layout[:, :, 2:], layout[:, :, ::2])] == [16, 8, 4]
    assert [layout.max_compatible_itemsize(*given) for given in ((64,), (8,), (16, 4), (16, 0, 0))] == [16, 8, 4, 4]
    for wrong in ((8, 4), (12,), (8, 0, 0)):
        with pytest.raises(ValueError):
            layout.repacked(*wrong)
    with pytest.raises(ValueError, match="less than"):
        layout.max_compatible_itemsize(2)
