"""Reads one of upstream's MJCF files the way robosuite does, into an `MjSpec`."""

import posixpath
import xml.etree.ElementTree as ET

import mujoco

from libero_mjx.assets.store import fetch


class Part:
    """An arena, robot or object file. Without `visuals`, it keeps only what physics needs."""

    def __init__(self, file: str, path_to_xml: str, visuals: bool) -> None:
        self.file = file
        self.root = ET.parse(path_to_xml).getroot()
        self._inline_defaults()
        for parent in list(self.root.iter()):
            for child in list(parent):
                if not _is_kept(child, visuals):
                    parent.remove(child)
        if not visuals:
            for element in self.root.iter():
                element.attrib.pop("material", None)

    def find(self, path: str) -> ET.Element:
        element = self.root.find(path)
        assert element is not None, f"{self.file} has no {path}"
        return element

    def asset_files(self) -> dict[ET.Element, str]:
        """The manifest path of each mesh and texture in use."""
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
        local = dict(zip(files, fetch(files.values()), strict=True))
        for asset in self._used_assets():
            copy = ET.SubElement(assets, asset.tag, asset.attrib)
            if asset in local:
                copy.set("file", str(local[asset].resolve()))
        model.extend(self.root.findall("worldbody") + self.root.findall("actuator"))
        return mujoco.MjSpec.from_string(ET.tostring(model, encoding="unicode"))

    def _inline_defaults(self) -> None:
        classes = {
            default.get("class"): default for default in self.root.findall("default/default")
        }
        for element in self.find("worldbody").iter():
            element.attrib.pop("childclass", None)
            if "class" in element.attrib:
                for template in classes[element.attrib.pop("class")].findall(element.tag):
                    element.attrib = template.attrib | element.attrib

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
    return [Part(file, str(path), visuals) for file, path in zip(files, fetch(files), strict=True)]


def _is_kept(element: ET.Element, visuals: bool) -> bool:
    if element.tag == "region":  # not MJCF; the fridge's file has one beside its object
        return False
    if visuals:
        return True
    if element.tag == "geom":
        collides = element.get("contype") != "0" or element.get("conaffinity") != "0"
        return collides or element.get("group", "0") == "0"
    return element.tag not in ("light", "camera", "texture", "material")
