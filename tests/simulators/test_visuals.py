"""How a robot looks, against plain MuJoCo and against meshes with known corners."""

from pathlib import Path

import mujoco
import numpy as np
import pybullet_data
import pytest

import gapmeter
from gapmeter.simulators.loading.mesh_files import read_mesh
from gapmeter.simulators.loading.visuals import load_visuals

SQUARE = np.array([[0, 0, 0], [1, 0, 0], [1, 2, 0], [0, 2, 0]])
TRIANGLES = SQUARE[[[0, 1, 2], [0, 2, 3]]]
FACETS = "".join(
    "facet normal 0 0 1\nouter loop\n" + "vertex {} {} {}\n" * 3 + "endloop\nendfacet\n"
    for _ in TRIANGLES
).format(*TRIANGLES.ravel())
FACES = b"".join(np.r_[0, 0, 1, x.ravel()].astype("<f4").tobytes() + b"  " for x in TRIANGLES)
# In millimetres, 1 m along x from the square, and turned a quarter about z.
COLLADA = """<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema">
<asset><unit meter="0.001"/></asset><library_geometries><geometry id="g"><mesh>
<source id="s"><float_array>0 1 0  0 0 0  2 0 0  2 1 0</float_array></source>
<vertices id="v"><input semantic="POSITION" source="#s"/></vertices>
<{0}><input semantic="NORMAL" offset="0"/><input semantic="VERTEX" source="#v" offset="1"/>{1}</{0}>
</mesh></geometry></library_geometries><library_visual_scenes><visual_scene>
<node><matrix>1 0 0 400  0 1 0 0  0 0 1 0  0 0 0 1</matrix>
<node><translate>600 0 0</translate><rotate>0 0 1 90</rotate><scale>1000 1000 1000</scale>
<instance_geometry url="#g"/></node></node></visual_scene></library_visual_scenes></COLLADA>"""
FILES = {
    "text.stl": f"solid s\n{FACETS}endsolid s\n".encode(),
    "binary.STL": b"solid".ljust(80) + b"\2\0\0\0" + FACES,
    "quad.obj": b"v 0 0 0\r\nv 1 0 0\nvn 0 0 1\nv 1 2 0 1\nv 0 2 0\nf 1//1 2//1 -2 -1 # a\n",
    "quad.dae": COLLADA.format("polylist", "<vcount>4</vcount><p>9 0 9 1 9 2 9 3</p>").encode(),
    "two.dae": COLLADA.format("triangles", "<p>9 0 9 1 9 2 9 0 9 2 9 3</p>").encode(),
}


@pytest.mark.parametrize("name", FILES)
def test_each_format_gives_the_same_square(tmp_path, name):
    (tmp_path / name).write_bytes(FILES[name])
    mesh = read_mesh(tmp_path / name, np.array([1, -2, 1]))
    assert len(mesh.vertices) == 4
    assert mesh.vertices[mesh.faces] == pytest.approx(TRIANGLES * [1, -2, 1])


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_no_error(tmp_path, name):
    data, path = FILES[name], tmp_path / name
    for place in range(0, len(data), 3):
        for damaged in (data[:place], data[:place] + b"9" + data[place + 1 :]):
            path.write_bytes(damaged)
            mesh = read_mesh(path, np.ones(3))
            assert mesh is None or np.isfinite(mesh.vertices[mesh.faces]).all()


@pytest.mark.slow
def test_a_urdfs_visual_meshes_are_where_mujoco_puts_them():
    path = Path(pybullet_data.getDataPath(), "kuka_iiwa/model.urdf")
    text = path.read_text().replace('filename="', f'filename="{path.parent}/')
    keep = '<mujoco><compiler discardvisual="false" strippath="false"/></mujoco></robot>'
    model = mujoco.MjModel.from_xml_string(text.replace("</robot>", keep))
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    visuals = next(load_visuals(gapmeter.load_robot(path).mechanism))
    assert len(visuals) == 8
    for geom, own in zip(np.flatnonzero(model.geom_contype == 0), visuals, strict=True):
        mesh = model.mesh(model.geom_dataid[geom])
        local = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
        theirs = data.geom_xpos[geom] + local @ data.geom_xmat[geom].reshape(3, 3).T
        ours = own.position + own.mesh.vertices @ own.rotation.T
        for pick in (np.min, np.max):
            assert pick(ours, axis=0) == pytest.approx(pick(theirs, axis=0), abs=1e-5)


def test_a_small_file_cannot_place_its_mesh_without_end(tmp_path):
    one = '<instance_geometry url="#g"/>'
    text = COLLADA.format("triangles", f"<p>{'9 0 9 1 9 2 ' * 5000}</p>")
    (tmp_path / "many.dae").write_text(text.replace(one, one * 1000))
    assert read_mesh(tmp_path / "many.dae", np.ones(3)) is None
