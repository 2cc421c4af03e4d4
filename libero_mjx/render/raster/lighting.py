"""OpenGL's fixed-function lighting, which is worked out at a triangle's corners."""

import warp as wp

from libero_mjx.render.raster.arithmetic import inverse_sqrt, most, power, unit
from libero_mjx.render.raster.data import Light, Work
from libero_mjx.render.raster.geometry import frame_of
from libero_mjx.render.raster.lanes import inlined


@wp.struct
class Surface:
    """A corner, in the camera's frame."""

    pos: wp.vec3
    normal: wp.vec3
    rgb: wp.vec3
    specular: float
    shininess: float


@inlined
def light_in_shot(work: wp.ref[Work], index: int) -> Light:
    """In the camera's frame, and as bright as the variation makes it."""
    light = work.scene.lights[index]
    factors = wp.where(light.is_headlight != 0, work.shot.headlight, work.shot.light)
    if light.is_headlight != 0:
        light.pos = frame_of(work.shot.camera).rot @ light.pos
    to_camera = work.layer.to_camera
    light.pos = to_camera.rot @ light.pos + light.has_place * to_camera.offset
    light.direction = to_camera.rot @ light.direction
    light.ambient = wp.cw_mul(light.ambient, factors)
    light.diffuse = wp.cw_mul(light.diffuse, factors)
    light.specular = wp.cw_mul(light.specular, factors)
    return light


@inlined
def reflected(light: Light, surface: Surface) -> wp.vec3:
    """The colour that one light adds."""
    way = light.pos - light.has_place * surface.pos
    nearness = inverse_sqrt(wp.length_sq(way) + 1e-20)
    towards, distance = way * nearness, wp.length_sq(way) * nearness
    cosine = -wp.dot(towards, light.direction)
    fading = wp.dot(light.attenuation, wp.vec3(1.0, distance, distance * distance))
    spot = power(cosine, light.spot_exponent) / fading
    strength = wp.where(cosine >= light.spot_cosine, spot, 0.0)
    incidence = wp.dot(surface.normal, towards)
    halfway = unit(towards - unit(surface.pos))
    highlight = surface.specular * power(wp.dot(surface.normal, halfway), surface.shininess)
    scattered = wp.cw_mul(light.ambient + most(incidence, 0.0) * light.diffuse, surface.rgb)
    return strength * (scattered + wp.where(incidence > 0.0, highlight, 0.0) * light.specular)
