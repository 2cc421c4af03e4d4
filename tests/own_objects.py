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


# A drawer that opens towards -y with a bar for a handle, and a knob on top.
CHEST = """\
<mujoco>
  {custom}
  <worldbody><body>
    <body name="object">
      <geom type="box" size="0.09 0.09 0.03" pos="0 0 0.03"/>
      <geom type="box" size="0.09 0.09 0.005" pos="0 0 0.145"/>
      <body name="tray" pos="0 0 0.1">
        <joint name="rail" type="slide" axis="0 1 0" range="-0.12 0" damping="20"/>
        <geom type="box" size="0.08 0.09 0.03" density="100"/>
        <geom type="box" size="0.004 0.02 0.004" pos="-0.045 -0.11 0"/>
        <geom type="box" size="0.004 0.02 0.004" pos="0.045 -0.11 0"/>
        <geom type="box" size="0.05 0.005 0.005" pos="0 -0.13 0"/>
      </body>
      <body name="knob" pos="0 0.03 0.172">
        <joint name="dial" range="0 1.5" damping="0.05"/>
        <geom type="box" size="0.03 0.008 0.02"/>
      </body>
    </body>
    <site name="bottom_site" pos="0 0 -0.04"/>
    <site name="top_site" pos="0 0 0.15"/>
    <site name="horizontal_radius_site" pos="0.09 0.09 0"/>
  </body></worldbody>
</mujoco>
"""
CHEST_TASK = """\
(define (problem LIBERO_Tabletop_Manipulation) (:domain robosuite) (:language use the chest)
  (:regions (a (:target main_table) (:ranges ((-0.01 0.24 0.01 0.26)))))
  (:fixtures main_table - table chest_1 - chest) (:objects) (:obj_of_interest chest_1)
  (:init (On chest_1 main_table_a) {init}) (:goal (And {goal})))
"""
CHEST_JOINTS = {
    "rail.open": (-0.12, -0.1),
    "rail.close": (-0.005, 0),
    "dial.turnon": (0.8, 1.5),
    "dial.turnoff": (0, 0.05),
}


def write_chest(folder, custom=""):
    (folder / "chest").mkdir(exist_ok=True)
    (folder / "chest/chest.xml").write_text(CHEST.format(custom=custom))
    return folder / "chest"


def chest_task(goal, init=""):
    return parse_task(CHEST_TASK.format(goal=goal, init=init))
