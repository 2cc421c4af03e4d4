"""Helpers of upstream's that scripts import from here."""

from libero.libero.utils.utils import postprocess_model_xml

__all__ = ["postprocess_model_xml"]
