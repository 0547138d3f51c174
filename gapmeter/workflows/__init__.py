"""Jobs that join several layers."""
