"""Small helpers for demonstrations."""

from __future__ import annotations

import xml.etree.ElementTree as ET
from typing import Any, Mapping


def postprocess_model_xml(
    xml_str: str | bytes,
    cameras_dict: Mapping[str, Mapping[str, str]] | None = None,
    demo_generation: bool = False,
) -> str:
    """Moves the cameras that are named. The paths of files stay, since we read none of them."""
    root = ET.fromstring(xml_str)
    for camera in root.iter("camera"):
        if pose := (cameras_dict or {}).get(camera.get("name", "")):
            camera.attrib.update(pos=pose["pos"], quat=pose["quat"])
    return ET.tostring(root, encoding="unicode")


def process_image_input(img_tensor: Any) -> Any:
    return img_tensor / 255.0


def reconstruct_image_output(img_array: Any) -> Any:
    return img_array * 255.0


def update_env_kwargs(env_kwargs: dict[str, Any], **kwargs: Any) -> None:
    env_kwargs.update(kwargs)
