<mujoco>
  <option timestep="0.001"/>
  <worldbody>
    <body name="arm">
      <joint name="j1" axis="0 1 0" armature="0.02" damping="0.2"/>
      <inertial pos="0 0 -0.2" mass="1" diaginertia="0.01 0.01 0.01"/>
    </body>
  </worldbody>
  <actuator>
    <position joint="j1" kp="40" kv="0.6"/>
  </actuator>
</mujoco>
