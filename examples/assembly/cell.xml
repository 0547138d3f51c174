<mujoco model="assembly cell">
  <!-- A made-up gantry with a parallel gripper, a keyed part, and its socket. -->
  <compiler angle="radian"/>
  <option timestep="0.002" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <default>
    <geom type="box" friction="0.6" solref="0.008 1" solimp="0.95 0.99 0.001"/>
    <default class="socket"><geom rgba="0.55 0.58 0.62 1"/></default>
    <default class="drawn"><geom contype="0" conaffinity="0" mass="0" rgba="0.25 0.27 0.3 1"/></default>
  </default>
  <worldbody>
    <geom name="table" type="plane" size="0.2 0.2 0.01" rgba="0.9 0.88 0.84 1"/>
    <!-- The hole is 1 mm wider than the part on every side, with a slot for the key towards +x. -->
    <geom name="back" class="socket" pos="-0.033 0.12 0.0075" size="0.02 0.013 0.0075"/>
    <geom name="far" class="socket" pos="0 0.143 0.0075" size="0.053 0.01 0.0075"/>
    <geom name="near" class="socket" pos="0 0.097 0.0075" size="0.053 0.01 0.0075"/>
    <geom name="slot_far" class="socket" pos="0.033 0.129 0.0075" size="0.02 0.004 0.0075"/>
    <geom name="slot_near" class="socket" pos="0.033 0.111 0.0075" size="0.02 0.004 0.0075"/>

    <body name="bridge" pos="0 0 0.03">
      <joint name="x" type="slide" axis="1 0 0" range="-0.1 0.1"/>
      <inertial pos="0 0 0.1" mass="0.2" diaginertia="1e-4 1e-4 1e-4"/>
      <body name="carriage">
        <joint name="y" type="slide" axis="0 1 0" range="-0.1 0.2"/>
        <inertial pos="0 0 0.1" mass="0.1" diaginertia="1e-4 1e-4 1e-4"/>
        <body name="quill">
          <joint name="z" type="slide" axis="0 0 1" range="-0.02 0.1"/>
          <inertial pos="0 0 0.08" mass="0.1" diaginertia="1e-4 1e-4 1e-4"/>
          <geom class="drawn" type="cylinder" pos="0 0 0.08" size="0.008 0.03"/>
          <body name="palm">
            <joint name="yaw" axis="0 0 1" range="-4 4" armature="5e-4"/>
            <inertial pos="0 0 0.04" mass="0.1" diaginertia="1e-4 1e-4 1e-4"/>
            <geom class="drawn" pos="0 0 0.044" size="0.012 0.045 0.006"/>
            <body name="left_finger">
              <joint name="left" type="slide" axis="0 1 0" range="0 0.04" armature="0.08"/>
              <geom name="left_pad" pos="0 0.003 0.015" size="0.01 0.003 0.023" mass="0.02"/>
            </body>
            <body name="right_finger">
              <joint name="right" type="slide" axis="0 -1 0" range="0 0.04" armature="0.08"/>
              <geom name="right_pad" pos="0 -0.003 0.015" size="0.01 0.003 0.023" mass="0.02"/>
            </body>
          </body>
        </body>
      </body>
    </body>

    <body name="part" pos="0 0 0.02">
      <freejoint name="part"/>
      <geom name="block" size="0.012 0.012 0.02" mass="0.17" rgba="0.9 0.5 0.1 1"/>
      <geom name="key" pos="0.015 0 -0.01" size="0.003 0.004 0.01" mass="0.01" rgba="0.9 0.5 0.1 1"/>
    </body>
  </worldbody>
</mujoco>
