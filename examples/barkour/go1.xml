<!-- A Unitree Go1 in plain shapes, all of which collide. Its lengths, masses and limits are
     Unitree's, as MuJoCo Menagerie gives them, and its joints' losses are MuJoCo Playground's. -->
<mujoco model="go1">
  <compiler angle="radian"/>
  <option timestep="0.005" cone="elliptic" impratio="10"/>
  <default>
    <joint axis="0 1 0" armature="0.005" damping="0.02" frictionloss="0.3"
           actuatorfrcrange="-23.7 23.7"/>
    <geom conaffinity="0" solref="0.01 1"/>
    <default class="hip">
      <joint axis="1 0 0" range="-0.863 0.863"/>
    </default>
    <default class="thigh">
      <joint range="-0.686 4.501"/>
      <geom type="capsule" size="0.02" fromto="-0.01 0 0 -0.005 0 -0.2"/>
    </default>
    <default class="calf">
      <joint range="-2.818 -0.888" frictionloss="1" actuatorfrcrange="-35.55 35.55"/>
      <geom type="capsule" size="0.01" fromto="0 0 0 0.005 0 -0.19"/>
    </default>
  </default>
  <worldbody>
    <body name="trunk" pos="0 0 0.45">
      <freejoint/>
      <inertial pos="0.0223 0.002 -0.0005" mass="5.204" diaginertia="0.0168 0.063 0.0717"/>
      <geom type="box" size="0.235 0.095 0.057" pos="0.045 0 0"/>
      <body name="FR_hip" pos="0.1881 -0.04675 0">
        <inertial pos="-0.0049 0.0076 0" mass="0.68" diaginertia="4e-4 7.3e-4 4.7e-4"/>
        <joint name="FR_hip_joint" class="hip"/>
        <geom size="0.046" pos="0 -0.045 0"/>
        <body name="FR_thigh" pos="0 -0.08 0">
          <inertial pos="-0.003 0.0193 -0.0305" mass="1.009" diaginertia="47e-4 46e-4 8e-4"/>
          <joint name="FR_thigh_joint" class="thigh"/>
          <geom class="thigh"/>
          <body name="FR_calf" pos="0 0 -0.213">
            <inertial pos="0.0043 0 -0.1462" mass="0.196" diaginertia="15e-4 15e-4 4e-5"/>
            <joint name="FR_calf_joint" class="calf"/>
            <geom class="calf"/>
            <geom name="FR_foot" size="0.023" pos="0 0 -0.213"/>
            <site name="FR_knee"/>
            <site name="FR_foot" pos="0 0 -0.213"/>
          </body>
        </body>
      </body>
      <body name="FL_hip" pos="0.1881 0.04675 0">
        <inertial pos="-0.0049 -0.0076 0" mass="0.68" diaginertia="4e-4 7.3e-4 4.7e-4"/>
        <joint name="FL_hip_joint" class="hip"/>
        <geom size="0.046" pos="0 0.045 0"/>
        <body name="FL_thigh" pos="0 0.08 0">
          <inertial pos="-0.003 -0.0193 -0.0305" mass="1.009" diaginertia="47e-4 46e-4 8e-4"/>
          <joint name="FL_thigh_joint" class="thigh"/>
          <geom class="thigh"/>
          <body name="FL_calf" pos="0 0 -0.213">
            <inertial pos="0.0043 0 -0.1462" mass="0.196" diaginertia="15e-4 15e-4 4e-5"/>
            <joint name="FL_calf_joint" class="calf"/>
            <geom class="calf"/>
            <geom name="FL_foot" size="0.023" pos="0 0 -0.213"/>
            <site name="FL_knee"/>
            <site name="FL_foot" pos="0 0 -0.213"/>
          </body>
        </body>
      </body>
      <body name="RR_hip" pos="-0.1881 -0.04675 0">
        <inertial pos="0.0049 0.0076 0" mass="0.68" diaginertia="4e-4 7.3e-4 4.7e-4"/>
        <joint name="RR_hip_joint" class="hip"/>
        <geom size="0.046" pos="0 -0.045 0"/>
        <body name="RR_thigh" pos="0 -0.08 0">
          <inertial pos="-0.003 0.0193 -0.0305" mass="1.009" diaginertia="47e-4 46e-4 8e-4"/>
          <joint name="RR_thigh_joint" class="thigh"/>
          <geom class="thigh"/>
          <body name="RR_calf" pos="0 0 -0.213">
            <inertial pos="0.0043 0 -0.1462" mass="0.196" diaginertia="15e-4 15e-4 4e-5"/>
            <joint name="RR_calf_joint" class="calf"/>
            <geom class="calf"/>
            <geom name="RR_foot" size="0.023" pos="0 0 -0.213"/>
            <site name="RR_knee"/>
            <site name="RR_foot" pos="0 0 -0.213"/>
          </body>
        </body>
      </body>
      <body name="RL_hip" pos="-0.1881 0.04675 0">
        <inertial pos="0.0049 -0.0076 0" mass="0.68" diaginertia="4e-4 7.3e-4 4.7e-4"/>
        <joint name="RL_hip_joint" class="hip"/>
        <geom size="0.046" pos="0 0.045 0"/>
        <body name="RL_thigh" pos="0 0.08 0">
          <inertial pos="-0.003 -0.0193 -0.0305" mass="1.009" diaginertia="47e-4 46e-4 8e-4"/>
          <joint name="RL_thigh_joint" class="thigh"/>
          <geom class="thigh"/>
          <body name="RL_calf" pos="0 0 -0.213">
            <inertial pos="0.0043 0 -0.1462" mass="0.196" diaginertia="15e-4 15e-4 4e-5"/>
            <joint name="RL_calf_joint" class="calf"/>
            <geom class="calf"/>
            <geom name="RL_foot" size="0.023" pos="0 0 -0.213"/>
            <site name="RL_knee"/>
            <site name="RL_foot" pos="0 0 -0.213"/>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
</mujoco>
