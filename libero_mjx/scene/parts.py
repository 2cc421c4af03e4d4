"""Reads an MJCF file, upstream's or a user's, the way robosuite does, into an `MjSpec`."""

import copy
import posixpath
import xml.etree.ElementTree as ET
from collections.abc import Iterable
from pathlib import Path

import mujoco

from libero_mjx.assets.store import fetch
from libero_mjx.errors import InvalidValueError, MissingFileError
from libero_mjx.scene.arenas import Arena


class Part:
    """An arena, robot or object file. Without `visuals`, it keeps only what physics needs."""

    def __init__(self, file: str, path_to_xml: str, visuals: bool) -> None:
        self.file = file
        try:
            self.root = ET.parse(path_to_xml).getroot()
        except (ET.ParseError, ValueError, LookupError) as error:  # the last two: its encoding
            raise InvalidValueError(f"{file} is not valid XML: {error}.") from None
        self._inline_defaults()
        self._name_geoms_and_joints()
        if visuals and is_users(file):
            self._draw_if_invisible()
        for parent in list(self.root.iter()):
            for child in list(parent):
                if not _is_kept(child, visuals):
                    parent.remove(child)
        if not visuals:
            for element in self.root.iter():
                element.attrib.pop("material", None)

    def find(self, path: str) -> ET.Element:
        element = self.root.find(path)
        if element is None:
            raise InvalidValueError(f"{self.file} has no <{path}>.")
        return element

    def asset_files(self) -> dict[ET.Element, str]:
        """The path, as `local_files` takes it, of each mesh and texture in use."""
        folder = posixpath.dirname(self.file)
        return {
            asset: posixpath.normpath(posixpath.join(folder, asset.attrib["file"]))
            for asset in self._used_assets()
            if "file" in asset.attrib
        }

    def to_spec(self) -> mujoco.MjSpec:
        files = self.asset_files()
        model = ET.Element("mujoco")
        # robosuite's settings hold for every part, whatever the part's own file says.
        ET.SubElement(model, "compiler", angle="radian", inertiagrouprange="0 0")
        assets = ET.SubElement(model, "asset")
        local = dict(zip(files, local_files(files.values()), strict=True))
        for asset in self._used_assets():
            element = ET.SubElement(assets, asset.tag, asset.attrib)
            if asset in local:
                element.set("file", str(local[asset].resolve()))
        model.extend(self.root.findall("worldbody") + self.root.findall("actuator"))
        return mujoco.MjSpec.from_string(ET.tostring(model, encoding="unicode"))

    def _inline_defaults(self) -> None:
        classes = {
            default.get("class"): default for default in self.root.findall("default/default")
        }
        for element in self.find("worldbody").iter():
            element.attrib.pop("childclass", None)
            if (name := element.attrib.pop("class", None)) is not None:
                if name not in classes:
                    raise InvalidValueError(f"{self.file} has no <default class={name!r}>.")
                for template in classes[name].findall(element.tag):
                    element.attrib = template.attrib | element.attrib

    def _name_geoms_and_joints(self) -> None:
        """robosuite numbers an object's geoms, drawn ones included, and scripts look them up."""
        geoms = self.root.findall("worldbody//body[@name='object']//geom")
        taken = {geom.get("name") for geom in self.root.iter("geom")}
        for index, geom in enumerate(geoms):
            if f"g{index}" not in taken:
                geom.attrib.setdefault("name", f"g{index}")
        joints = self.root.findall("worldbody//body[@name='object']//joint")
        for index, joint in enumerate(joints, start=1):  # the scene's free joint is the 0th
            joint.attrib.setdefault("name", f"joint{index}")

    def _draw_if_invisible(self) -> None:
        """Cameras see group 1 only, so a file without it shows its collision geoms."""
        if self.root.find(".//geom[@group='1']") is not None:
            return
        for body in self.root.iter("body"):
            for geom in body.findall("geom"):
                twin = copy.copy(geom)
                twin.attrib = {key: value for key, value in geom.items() if key != "name"}
                twin.attrib |= {"group": "1", "contype": "0", "conaffinity": "0"}
                body.append(twin)

    def _used_assets(self) -> list[ET.Element]:
        # Some files define a name twice, and robosuite keeps the first.
        defined: dict[tuple[str, str | None], ET.Element] = {}
        for asset in self.root.findall("asset/*"):
            defined.setdefault((asset.tag, asset.get("name")), asset)
        users = list(self.find("worldbody").iter())
        used = {(tag, user.get(tag)) for user in users for tag in ("mesh", "material")}
        used |= {("texture", defined[key].get("texture")) for key in used if key in defined}
        return [
            asset for key, asset in defined.items() if key in used or asset.get("type") == "skybox"
        ]


def load_parts(files: list[str], visuals: bool) -> list[Part]:
    paths = local_files(files)
    return [Part(file, str(path), visuals) for file, path in zip(files, paths, strict=True)]


def load_arena(arena: Arena, visuals: bool) -> Part:
    (part,) = load_parts([arena.file], visuals)
    if visuals:
        for name, image in (("texplane", arena.floor_texture), ("tex-wall", arena.wall_texture)):
            texture = part.find(f"asset/texture[@name='{name}']")
            texture.set("file", posixpath.join(posixpath.dirname(texture.attrib["file"]), image))
    return part


def is_users(file: str) -> bool:
    """A user's file goes by its absolute path, and upstream's by its path in the manifest."""
    return Path(file).is_absolute()


def local_files(files: Iterable[str]) -> list[Path]:
    files = list(files)
    for file in filter(is_users, files):
        if not Path(file).is_file():
            raise MissingFileError(f"The scene needs the file {file}, which does not exist.")
    stock = iter(fetch(file for file in files if not is_users(file)))
    return [Path(file) if is_users(file) else next(stock) for file in files]


def _is_kept(element: ET.Element, visuals: bool) -> bool:
    if element.tag == "region":  # not MJCF; the fridge's file has one beside its object
        return False
    if visuals:
        return True
    if element.tag == "geom":
        collides = element.get("contype") != "0" or element.get("conaffinity") != "0"
        return collides or element.get("group", "0") == "0"
    return element.tag not in ("light", "camera", "texture", "material")
