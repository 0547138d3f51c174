"""What every layer needs: errors, notes, settings, files and workers."""
