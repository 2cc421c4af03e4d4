import dataclasses
import os
import subprocess
import sys
import weakref

import jax
import numpy as np
import pytest
from helpers import DATA, TASK, pick, shared_env
from PIL import Image

import libero_mjx as lm
from bench.pictures import CAMERAS, mean_error, reference_state
from libero_mjx.bddl.parser import parse_task
from libero_mjx.cli import main
from libero_mjx.render import gl_context

FRAMES = sorted((DATA / "images").rglob("*.npz"))
STOVE = "KITCHEN_SCENE3_turn_on_the_stove_and_put_the_moka_pot_on_it"
NO_OPENGL = {"MUJOCO_GL": "disable"}


def available(renderer):
    if renderer.startswith("opengl") and gl_context.backend() is None:
        pytest.skip("no OpenGL here: install libosmesa6")
    return renderer


@pytest.fixture(
    params=["raster", *(pytest.param(x, marks=pytest.mark.slow) for x in ("opengl", "warp_fast"))]
)
def env(request):
    return shared_env(STOVE, renderer=available(request.param))


@pytest.mark.parametrize(
    "file",
    [pytest.param(file, marks=[pytest.mark.slow] * (file.stem != STOVE)) for file in FRAMES],
    ids=lambda file: file.stem[:20],
)
@pytest.mark.parametrize(
    ("renderer", "bar"),
    [
        ("raster", 1),
        ("opengl", 0.15),  # only the stove differs at all
        *(
            pytest.param(*x, marks=pytest.mark.slow)
            for x in (("opengl_fast", 3), ("warp", 5), ("warp_fast", 5))
        ),
    ],
)
def test_pictures_match_upstreams(renderer, bar, file):
    env, state, frame = reference_state(file, available(renderer))
    for name in CAMERAS:
        assert mean_error(env.render(state, name, 256), frame[f"{name}_image"][::-1]) <= bar
        camera = env.camera(state, name)
        np.testing.assert_allclose(camera.pos, frame[f"{name}_cam_pos"], atol=1e-5)
        np.testing.assert_allclose(
            camera.axes().T, frame[f"{name}_cam_mat"].reshape(3, 3), atol=1e-5
        )
        assert camera.fovy == frame[f"{name}_fovy"]
        if file.stem == STOVE:
            error = (
                env.render(state, name, 256, output="depth") - frame[f"{name}_depth_m"][::-1, :, 0]
            )
            assert np.median(abs(error)) < 0.002


def test_depth_and_calibration_put_each_instance_where_it_is(env):
    state, size = env.reset_to(0), (96, 160)
    depth, labels = (
        np.asarray(env.render(state, size=size, output=kind)) for kind in ("depth", "segmentation")
    )
    camera = env.camera(state)
    rows, columns = np.indices(size)
    rays = np.stack([columns, rows, np.ones(size)], -1) @ np.linalg.inv(camera.intrinsics(size)).T
    points = (
        np.dstack([rays * depth[..., None], np.ones(size)]) @ np.linalg.inv(camera.extrinsics()).T
    )

    assert set(labels.ravel()) == set(range(len(env.instance_names)))
    assert np.median(points[70:][labels[70:] == 0][:, 2]) == pytest.approx(0.9, abs=0.003)
    pot = env.object_names.index("moka_pot_1")
    on_pot = labels == env.instance_names.index("moka_pot_1")
    assert np.linalg.norm(np.median(points[on_pot][:, :3], 0) - state.obs["object_pos"][pot]) < 0.05
    u, v, w = (
        camera.intrinsics(size)
        @ (camera.extrinsics() @ np.append(state.obs["object_pos"][pot], [1]))[:3]
    )
    assert on_pot[round(v / w), round(u / w)]


def test_labels_by_geom_divide_those_by_instance(env):
    state = env.reset_to(0)
    geoms, instances = (env.render(state, output=x) for x in ("geom_segmentation", "segmentation"))
    names = np.array(env.geom_names)[geoms]
    assert len(set(env.geom_names)) == len(env.geom_names)
    assert names[-1, 64] == "table_visual" and "gripper0_hand_visual" in names
    on_pot = instances == env.instance_names.index("moka_pot_1")
    np.testing.assert_array_equal(np.char.startswith(names, "moka_pot_1"), on_pot)


def test_each_env_has_its_own_burner_fixtures_camera_light_and_colours(env):
    def red_pixels(picture):
        return ((picture[..., 0] > 150) & (picture[..., 1:].max(-1) < 60)).sum()

    def picture(knob, shift, fovy, light, tint):
        state = env.reset_to(0)
        state = dataclasses.replace(
            state,
            qpos=state.qpos.at[-1].set(knob),
            fixture_poses=state.fixture_poses.at[0, 0].add(shift),
        )
        camera = env.camera(state).replace(fovy=fovy)
        return env.render(state, camera, light=light, tint={"moka_pot_1": tint})

    changes = np.tile(np.float32([0.49, 0, 45, 1, 1]), (6, 1))
    changes[range(1, 6), range(5)] = 0.5, 0.1, 60, 0.3, 0.2
    plain, lit, moved, wide, dim, tinted = np.asarray(jax.jit(jax.vmap(picture))(*changes.T), int)
    np.testing.assert_array_equal(plain, picture(*changes[0]))
    assert red_pixels(plain) == 0 < red_pixels(lit)
    assert mean_error(moved, plain) > 1 and mean_error(wide, plain) > 1
    assert 0.25 < dim.mean() / plain.mean() < 0.6
    on_pot = env.render(env.reset_to(0), output="segmentation") == env.instance_names.index(
        "moka_pot_1"
    )
    assert (
        tinted[on_pot].mean() < 0.5 * plain[on_pot].mean()
        and mean_error(tinted[~on_pot], plain[~on_pot]) < 0.5
    )


@pytest.mark.slow
def test_cameras_put_pictures_in_the_observation_of_a_scanned_rollout(env):
    seeing = lm.make(STOVE, engine="fused", renderer=env.renderer, cameras=True)
    state = jax.vmap(seeing.reset_to)(np.arange(2))

    def advance(state, action):
        return jax.vmap(seeing.step)(state, action), state.obs["eye_in_hand_rgb"]

    last, pictures = jax.lax.scan(advance, state, np.ones((2, 2, 7), np.float32))
    assert (pictures.shape, pictures.dtype) == ((2, 2, 128, 128, 3), np.uint8)
    assert mean_error(pictures[0], pictures[1]) > 1
    np.testing.assert_array_equal(last.obs["agentview_rgb"][1], env.render(pick(last, 1)))


@pytest.mark.slow
def test_a_suite_draws_each_env_in_its_own_scene(env):
    suite = lm.make_suite(["libero_object/0", STOVE], engine="fused", renderer=env.renderer)
    pictures = jax.vmap(suite.render)(
        jax.vmap(suite.reset_to)(np.zeros(3, int), np.array([1, 0, 1]))
    )
    assert mean_error(pictures[::2], np.asarray(env.render(env.reset_to(0)))) < 0.05
    assert mean_error(pictures[1], pictures[0]) > 20


def test_every_camera_gives_a_picture_and_a_faulted_env_does_no_harm(env):
    state = env.reset_to(0)
    pictures = {np.asarray(env.render(state, name)).tobytes() for name in env.camera_names}
    assert len(pictures) == len(env.camera_names) == 8
    assert env.render(env.reset_from(env.flatten(state) * np.nan), "robot0_eye_in_hand").shape == (
        128,
        128,
        3,
    )


@pytest.mark.slow
def test_a_dropped_env_frees_its_models(env):
    dropped = lm.make(
        STOVE, engine="fused", protocol="raw", renderer=env.renderer, cameras="agentview"
    )
    jax.block_until_ready(jax.jit(dropped.step)(dropped.reset_to(0), np.zeros(7)))
    renderer = weakref.ref(dropped.simulator.cameras._loaded[1])
    del dropped
    assert renderer() is None


def test_bad_arguments_are_refused_before_anything_is_loaded(monkeypatch):
    monkeypatch.setattr("libero_mjx.render.loading.visual_scene", None)
    env = lm.make(STOVE, engine="fused", protocol="raw")
    state = env.reset_to(0)
    with pytest.raises(KeyError, match="agentview, frontview, birdview, sideview, eye_in_hand"):
        env.render(state, "wrist")
    for size in (0, -1, 100_000, 1.5, (1, 2, 3), "128", None):
        with pytest.raises(ValueError, match="from 1 to 4096"):
            env.render(state, size=size)
    for arguments, message in (
        ({"output": "normals"}, "Unknown output 'normals'"),
        ({"light": [1, 1]}, "light is one factor or three"),
        ({"tint": {"moka_pot": 1}}, "Unknown instance 'moka_pot'"),
        ({"camera": lm.Camera(np.zeros(3), np.ones(4), 180)}, "fovy must lie between 0 and 180"),
    ):
        with pytest.raises(lm.LiberoError, match=message):
            env.render(state, **arguments)
    for settings, message in (
        ({"cameras": ["wrist"]}, "Unknown camera 'wrist'"),
        ({"image_size": 0}, "from 1 to 4096"),
        ({"renderer": "vulkan"}, "Unknown renderer 'vulkan'"),
    ):
        with pytest.raises(lm.LiberoError, match=message):
            lm.make(STOVE, protocol="raw", **settings)


@pytest.mark.slow
def test_without_opengl_the_default_draws_and_says_how(tmp_path):
    def smoke(*words):
        command = [
            sys.executable,
            "-m",
            "libero_mjx",
            "smoke",
            "--task",
            STOVE,
            "--steps",
            "2",
            *words,
        ]
        return subprocess.run(command, env=os.environ | NO_OPENGL, capture_output=True, text=True)

    assert "libosmesa6" in smoke("--renderer", "opengl").stderr
    result = smoke("--video", tmp_path / "a.gif", "--size", "128", "--num-envs", "3")
    assert result.returncode == 0 and "rendering with 'raster'" in result.stderr
    with Image.open(tmp_path / "a.gif") as video:
        assert (video.size, video.n_frames) == ((256, 256), 3)


@pytest.mark.slow
def test_replay_writes_an_mp4(tmp_path):
    import imageio_ffmpeg

    episode, video = (
        DATA / "episodes/libero_90/KITCHEN_SCENE6_close_the_microwave",
        tmp_path / "a b.mp4",
    )
    assert (
        main(["replay", str(episode), "--video", str(video), "--size", "64", "--engine", "fused"])
        == 0
    )
    assert imageio_ffmpeg.count_frames_and_secs(video)[0] == 1 + len(
        np.load(*episode.iterdir())["actions"]
    )


@pytest.mark.parametrize("renderer", ["raster", "opengl", "warp_fast"])
@pytest.mark.slow
def test_each_task_of_a_suite_shows_its_own_regions(renderer):
    # In the kitchen, upstream's regions lie inside the table.
    plain = TASK.replace("Kitchen_", "").replace("- kitchen_table", "- table")
    plain = plain.replace("kitchen_table", "main_table")
    red = plain.replace("0.0 -0.1)))", "0.0 -0.1))) (:rgba (1 0 0 1))")
    specs = [parse_task(plain, "a"), parse_task(red, "b"), parse_task(plain, "c")]
    suite = lm.make_suite(specs, protocol="raw", num_starts=1, renderer=available(renderer))
    state = suite.reset_to(0, 0)

    def red_pixels(task_id):
        picture = suite.render(dataclasses.replace(state, task_id=task_id), size=64)
        return (picture[..., 0] > 4.0 * picture[..., 1] + 50).sum()

    first, marked, last = jax.vmap(red_pixels)(np.arange(3, dtype=np.int32))
    assert first == last < marked - 10
