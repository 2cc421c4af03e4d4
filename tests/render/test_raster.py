"""The rasteriser beside OpenGL, in small scenes that each show one feature."""

import functools

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest

from bench.pictures import mean_error
from libero_mjx._jax.tables import stack_padded
from libero_mjx.render.camera import Camera
from libero_mjx.render.legacy_textures import compile_with_legacy_textures
from libero_mjx.render.opengl import OpenGlRenderer
from libero_mjx.render.raster import renderer
from libero_mjx.render.raster.assets import Assets
from libero_mjx.render.raster.decimation import levels_of_detail
from libero_mjx.render.raster.mipmaps import mipmaps
from libero_mjx.render.raster.renderer import RasterRenderer
from libero_mjx.render.raster.tables import scene_arrays
from libero_mjx.render.stage import Shot
from libero_mjx.render.triangles import primitive_triangles

SIZE = (90, 150)  # neither side is a whole number of regions
TETRAHEDRON = 'vertex="-.6 -.5 0 .6 -.5 0 0 .7 0 0 0 .6" face="0 2 1 0 1 3 1 2 3 2 0 3"'
SCENE = f"""
<mujoco>
  <default><geom group="1" material="it"/><light castshadow="false"/></default>
  <statistic extent="2"/>
  <asset>
    <texture type="skybox" builtin="gradient" rgb1=".9 .9 1" rgb2=".2 .3 .4" width="64"/>
    <material name="it" {{material}}/>
    <material name="mirror" reflectance=".5" rgba=".3 .3 .3 1"/>
    <material name="glass" rgba="1 0 0 .3"/>
    <material name="water" rgba="0 0 1 .5" reflectance=".5"/>
    <mesh name="plain" {TETRAHEDRON} smoothnormal="true"/>
    <mesh name="mapped" {TETRAHEDRON} smoothnormal="true" texcoord="0 0 1 0 1 1 0 1"/>
  </asset>
  <worldbody>
    <camera pos="1.2 -1.6 1.5" xyaxes="4 3 0 -1.8 2.4 4"/>
    <light pos="1 1 3" dir="0 -.15 -1" diffuse=".8 .8 .8" specular=".3 .3 .3"/>
    {{bodies}}
  </worldbody>
</mujoco>
"""
SHAPES = {
    "box": '<geom type="box" size=".7 .5 .3"/>',
    "sphere": '<geom size=".6"/>',
    "ellipsoid": '<geom type="ellipsoid" size=".7 .5 .3"/>',
    "cylinder": '<geom type="cylinder" size=".5 .3"/>',
    "capsule": '<geom type="capsule" size=".4 .3"/>',
    "mesh": '<geom type="mesh" mesh="plain"/>',
    "mapped mesh": '<geom type="mesh" mesh="mapped"/>',
}
MATERIALS = {
    "shiny": 'specular="1" shininess=".1" emission=".1"',
    "flat": 'texture="flat" texrepeat="3 2"',
    "flat in metres": 'texture="flat" texrepeat="3 2" texuniform="true"',
    "cube": 'texture="cube"',
    "cube in metres": 'texture="cube" texuniform="true"',
}
BALL = '<geom size=".3" pos="0 0 .4"/>'
FEATURES = {
    "mirror": f'{BALL}<geom type="box" size="1 1 .05" material="mirror"/>',
    "glass": f'{BALL}<geom type="box" size=".6 .02 .4" pos="0 -.5 .5" material="glass"/>',
    "glass in glass": '<geom size=".6" material="glass"/><geom size=".5" material="water"/>',
    "glass that is no mirror": f'{BALL}<geom type="box" size="1 1 .05" material="water"/>',
    "floor that passes behind the camera": '<geom type="plane" size="3 3 .125"/>',
    "geom through the near plane": '<geom type="box" size=".004 1 .004" pos="1.19 -1.6 1.49"/>',
    "directional light": f'{BALL}<light directional="true" dir="1 1 0" diffuse="0 1 0"/>',
    "narrow light": f'{BALL}<light pos="1 -1 .4" dir="-1 1 0" cutoff="9" attenuation="1 .5 0"/>',
}


def scene_of(bodies, material=MATERIALS["shiny"]):
    scene = mujoco.MjSpec.from_string(SCENE.format(bodies=bodies, material=material))
    y, x = np.indices((64, 64))
    picture = np.dstack([4 * x, 4 * y, 255 * ((x // 16 + y // 16) % 2)]).astype(np.uint8)
    for name, kind in {"flat": "mjTEXTURE_2D", "cube": "mjTEXTURE_CUBE"}.items():
        kind = getattr(mujoco.mjtTexture, kind)
        scene.add_texture(name=name, type=kind, width=64, height=64).data = picture.tobytes()
    for texture in scene.textures:
        texture.colorspace = mujoco.mjtColorSpace.mjCOLORSPACE_LINEAR
    return scene


def shot_of(model):
    """A batch of one."""
    camera = Camera(model.cam_pos[0], model.cam_quat[0], model.cam_fovy[0])
    rgba = model.mat_rgba[model.geom_matid]
    shot = Shot(model.geom_pos, model.geom_quat, rgba, camera, np.ones(3), np.ones(3))
    return jax.tree.map(lambda x: np.asarray(x, np.float32)[None], shot)


def drawn_by_both(output, *scene):
    ours, theirs = scene_of(*scene).compile(), compile_with_legacy_textures(scene_of(*scene))
    both = (RasterRenderer([scene_arrays(ours)], 1), ours), (OpenGlRenderer([theirs]), theirs)
    return [np.asarray(r.draw(np.zeros(1, int), shot_of(m), SIZE, output))[0] for r, m in both]


@pytest.mark.parametrize(
    ("shape", "material"),
    [
        pytest.param(shape, material, marks=[pytest.mark.slow] * (shape != "capsule"))
        for shape in SHAPES
        for material in MATERIALS
        if not (shape == "mapped mesh" and "cube" in material)  # an error in OpenGL
    ],
)
def test_each_shape_is_lit_and_textured_as_in_opengl(opengl, shape, material):
    ours, theirs = drawn_by_both("rgb", SHAPES[shape], MATERIALS[material])
    assert mean_error(ours, theirs) < (1.5 if "cube" in material else 0.5)


def test_a_cylinder_that_cannot_reflect_has_the_same_texture(opengl):
    ours, theirs = drawn_by_both("rgb", SHAPES["cylinder"], 'texture="flat" reflectance=".5"')
    assert mean_error(ours, theirs) < 0.5


def test_opengl_keeps_a_textured_primitive_that_is_fitted_to_a_mesh():
    scene = '<geom type="box" mesh="plain"/>', MATERIALS["flat"]
    plain, legacy = scene_of(*scene).compile(), compile_with_legacy_textures(scene_of(*scene))
    np.testing.assert_array_equal(legacy.geom_size, plain.geom_size)


@pytest.mark.parametrize("feature", FEATURES)
def test_each_feature_is_drawn_as_in_opengl(opengl, feature):
    ours, theirs = drawn_by_both("rgb", FEATURES[feature])
    assert mean_error(ours, theirs) < 0.5
    assert (abs(ours.astype(int) - theirs) > 8).mean() < 0.002


@pytest.mark.parametrize("output", ["depth", "segmentation"])
@pytest.mark.parametrize("feature", ["mirror", "glass", "floor that passes behind the camera"])
def test_depths_and_labels_are_opengls(opengl, feature, output):
    ours, theirs = drawn_by_both(output, FEATURES[feature])
    assert ours.dtype == theirs.dtype
    assert np.isclose(ours, theirs, rtol=1e-4, atol=0.002).mean() > 0.998


@functools.cache
def mixed_batch():
    bodies = FEATURES["mirror"], FEATURES["glass"] + SHAPES["mesh"]
    models = [scene_of(each, MATERIALS["flat"]).compile() for each in bodies]
    scene = np.array([0, 1, 1, 0, 1])
    shots = jax.tree.map(lambda x: x[:, 0], stack_padded([shot_of(models[i]) for i in scene]))
    shots.camera.pos[:] += np.random.default_rng(0).normal(0, 0.2, (len(scene), 3))
    return list(map(scene_arrays, models)), scene, shots


def test_batches_and_threads_change_no_bit():
    scenes, scene, shots = mixed_batch()
    together = RasterRenderer(scenes, 4).draw(scene, shots, SIZE, "rgb")
    assert len({np.asarray(picture).tobytes() for picture in together}) == len(scene)
    for env, index in enumerate(scene):
        shot = jax.tree.map(lambda x, env=env: x[env : env + 1], shots)
        alone = RasterRenderer([scenes[index]], 1).draw(np.zeros(1, int), shot, SIZE, "rgb")
        np.testing.assert_array_equal(alone[0], together[env])


def test_the_call_that_a_gpu_takes_gives_the_same_pictures(monkeypatch):
    scenes, scene, shots = mixed_batch()
    expected = RasterRenderer(scenes, 1).draw(scene, shots, SIZE, "rgb")
    monkeypatch.setattr(renderer, "on_cpu", lambda: False)
    pictures = RasterRenderer(scenes, 1).draw(scene, shots, SIZE, "rgb")
    np.testing.assert_array_equal(pictures, expected)


@pytest.mark.parametrize("value", [0, 1e-30, 1e30, -3e38, np.inf, np.nan])
def test_no_number_in_a_shot_spoils_another_picture(value):
    scenes, scene, shots = mixed_batch()
    draw = functools.partial(RasterRenderer(scenes, 1).draw, scene, size=SIZE, output="rgb")
    expected, (fields, structure) = draw(shots), jax.tree.flatten(shots)
    for index, field in enumerate(fields):
        spoilt = [*fields[:index], jnp.asarray(field).at[:2].set(value), *fields[index + 1 :]]
        np.testing.assert_array_equal(draw(structure.unflatten(spoilt))[2:], expected[2:])


def test_a_level_of_detail_knows_how_far_it_strays():
    quality = mujoco.MjSpec().visual.quality
    quality.numslices = quality.numstacks = 60
    ball = primitive_triangles(mujoco.mjtGeom.mjGEOM_SPHERE, np.ones(3), quality)
    _, *levels = levels_of_detail(ball)
    assert len(levels[-1][1].positions) < len(ball.positions) / 20
    for error, coarse in levels[1:]:
        gaps = np.linalg.norm(coarse.positions.mean(1), axis=1) - 1
        assert error / 3 < np.sqrt(np.mean(gaps**2)) < 3 * error


def test_mipmaps_average_even_sides_and_sample_odd_ones():
    levels = mipmaps(np.array([0, 40, 200, 100, 10, 30], np.uint8).reshape(6, 1, 1))
    assert [level.ravel().tolist() for level in levels[1:]] == [[20, 150, 20], [150]]


def test_an_asset_is_derived_once_for_all_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("LIBERO_MJX_CACHE", str(tmp_path))
    calls = []

    def doubled(source):
        calls.append(source.tolist())
        return 2 * source

    for assets in (Assets(), Assets()):
        numbers = [assets.add(doubled, np.int32(source)) for source in ([1], [2], [1])]
        assert [assets.words[number].tolist() for number in numbers] == [[2], [4], [2]]
    assert calls == [[1], [2]]


@pytest.mark.parametrize(
    "damage", [lambda x: b"", lambda x: x[:-8], lambda x: bytes(len(x)), lambda x: b"?" + x[1:]]
)
def test_a_damaged_asset_is_derived_again(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("LIBERO_MJX_CACHE", str(tmp_path))
    Assets().add(np.negative, source := np.arange(9, dtype=np.int32))
    (file,) = tmp_path.glob("*/*")
    file.write_bytes(damage(file.read_bytes()))
    assets = Assets()
    np.testing.assert_array_equal(assets.words[assets.add(np.negative, source)], -source)


def test_a_cache_that_cannot_be_written_only_warns(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("LIBERO_MJX_CACHE", str(tmp_path / "file"))
    assets = Assets()
    with pytest.warns(UserWarning, match="LIBERO_MJX_CACHE"):
        assert assets.words[assets.add(np.negative, np.int32([1]))].tolist() == [-1]
