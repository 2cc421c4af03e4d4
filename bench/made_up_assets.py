"""Stand-ins for LIBERO-Plus's assets, under its names. They are made from the stock files."""

import io
import os
import xml.etree.ElementTree as ET
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

from libero_mjx._util.files import write_atomically
from libero_mjx.assets.manifest import entries
from libero_mjx.assets.store import fetch
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.scene.arenas import arena_of, drawn_arena
from libero_mjx.scene.categories import PLUS_FILES
from libero_mjx.scene.parts import load_arena

_STOCK = "libero/assets/"
_OBJECT = """\
<mujoco model="made_up">
  <asset>
    <mesh name="shape" file="shape.obj" scale="0.02 0.02 0.03"/>
    <texture name="skin" type="2d" file="skin.png"/>
    <material name="skin" texture="skin"/>
  </asset>
  <worldbody>
    <body>
      <body name="object">
        <geom type="mesh" mesh="shape" material="skin" group="1" contype="0" conaffinity="0"/>
        <geom type="mesh" mesh="shape" group="0" density="500"/>
      </body>
      <site name="bottom_site" pos="0 0 -0.03" rgba="0 0 0 0"/>
      <site name="top_site" pos="0 0 0.03" rgba="0 0 0 0"/>
      <site name="horizontal_radius_site" pos="0.02 0.02 0" rgba="0 0 0 0"/>
    </body>
  </worldbody>
</mujoco>
"""


def make_up_assets(spec: TaskSpec, assets: Path) -> None:
    """Writes what one task needs. Files that are there stay."""
    (assets / "new_objects").mkdir(parents=True, exist_ok=True)
    for file in filter(None, map(PLUS_FILES.get, spec.entity_categories.values())):
        _keep(assets / file, _OBJECT.encode())
        _keep((assets / file).with_name("shape.obj"), _cube())
        _keep((assets / file).with_name("skin.png"), _pattern(file))
    if spec.perturbation.scenery:
        _scenery(spec, assets)


def _scenery(spec: TaskSpec, assets: Path) -> None:
    stock, drawn = arena_of(spec), drawn_arena(spec)
    folder = os.path.dirname(stock.file)  # noqa: PTH120  (a path of the manifest)
    root = ET.parse(fetch([stock.file])[0]).getroot()
    named = {os.path.normpath(f"{folder}/{x.get('file')}") for x in root.findall("asset/*[@file]")}
    textures = [f"{_STOCK}textures/{name}" for name in (drawn.floor_texture, drawn.wall_texture)]
    for file in {stock.file, *named, *textures, *load_arena(stock, True).asset_files().values()}:
        content = fetch([file])[0].read_bytes() if file in entries() else _pattern(file)
        _keep(assets / file.removeprefix(_STOCK), content)

    path = assets / ((spec.perturbation.scenery and spec.perturbation.scenery.file) or "")
    if not path.suffix:
        return
    for asset in root.findall("asset/*[@file]"):
        asset.set("file", os.path.relpath(assets / "scenes" / asset.attrib["file"], path.parent))
    rng = np.random.default_rng(zlib.crc32(path.name.encode()))
    if "light" in path.name:
        for light in root.iter("light"):
            light.set("diffuse", " ".join(map(str, rng.uniform(0.2, 0.9, 3))))
            # At the middle of the scene, since a spot casts shadows only near its axis.
            place = np.array([*rng.uniform(-2, 2, 2), 4])
            light.set("pos", " ".join(map(str, place)))
            light.set("dir", " ".join(map(str, -place)))
            light.set("castshadow", "true")
    else:
        _keep(path.with_suffix(".png"), _pattern(path.name))
        for texture in root.findall("asset/texture[@file]"):
            if texture.get("name") not in ("texplane", "tex-wall"):
                texture.set("file", path.with_suffix(".png").name)
    _keep(path, ET.tostring(root))


def _pattern(name: str) -> bytes:
    colours = np.random.default_rng(zlib.crc32(name.encode())).integers(256, size=(4, 4, 3))
    file = io.BytesIO()
    Image.fromarray(colours.astype(np.uint8)).resize((64, 64)).save(file, "PNG")
    return file.getvalue()


def _cube() -> bytes:
    corners = [f"v {x} {y} {z}" for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)]
    faces = ("1 2 4 3", "5 7 8 6", "1 5 6 2", "3 4 8 7", "1 3 7 5", "2 6 8 4")
    return "\n".join([*corners, *(f"f {face}" for face in faces), ""]).encode()


def _keep(path: Path, content: bytes) -> None:
    if not path.exists():
        write_atomically(path, content)
