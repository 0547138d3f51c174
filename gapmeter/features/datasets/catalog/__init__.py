"""One TOML file a public data set: its credit, its robot.toml, and its pinned files."""
