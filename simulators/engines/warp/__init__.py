"""MuJoCo Warp, on a GPU if there is one."""
