"""Objects as a user would write them."""

from helpers import TASK

from libero_mjx.bddl.parser import parse_task

SHAPES = {
    "sphere": 'type="sphere" size="0.03"',
    "capsule": 'type="capsule" size="0.015 0.03" pos="0.01 0 0" euler="1 0 0"',
    "cylinder": 'type="cylinder" size="0.035 0.015"',
    "ellipsoid": 'type="ellipsoid" size="0.04 0.02 0.01"',
    "mesh": 'type="mesh" mesh="wedge"',
    "box": 'type="box" size="0.03 0.02 0.01"',
}
WEDGE = """\
v -.01 -.01 -.01
v .07 -.01 -.01
v -.01 .05 -.01
v -.01 -.01 .04
f 1 3 2
f 1 2 4
f 1 4 3
f 2 3 4
"""
OBJECT = """\
<mujoco>
  <asset><mesh name="wedge" file="meshes/wedge.obj"/></asset>
  <worldbody><body>
    <body name="object"><geom {} group="0" density="100"/></body>
    <site name="bottom_site" pos="0 0 -0.03"/>
    <site name="top_site" pos="0 0 0.03"/>
    <site name="horizontal_radius_site" pos="0.03 0.03 0"/>
  </body></worldbody>
</mujoco>
"""


def write_object(folder, name, shape="sphere", edit=("", "")):
    (folder / name / "meshes").mkdir(parents=True, exist_ok=True)
    (folder / name / "meshes/wedge.obj").write_text(WEDGE)
    (folder / name / f"{name}.xml").write_text(OBJECT.format(SHAPES[shape]).replace(*edit))
    return folder / name


def task_with(subject, target="plate"):
    return parse_task(TASK.replace("akita_black_bowl", subject).replace("- plate", f"- {target}"))
