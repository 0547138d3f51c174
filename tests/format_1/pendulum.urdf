<robot name="p">
<link name="base"/>
<link name="arm">
<inertial>
<origin xyz="0 0 -0.2"/>
<mass value="1.0"/>
<inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/>
</inertial>
</link>
<joint name="j1" type="continuous">
<parent link="base"/>
<child link="arm"/>
<origin xyz="0 0 0.0"/>
<axis xyz="0 1 0"/>
</joint>
</robot>
