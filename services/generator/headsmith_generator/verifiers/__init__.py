"""The verify stage: holding headlines against their article. `base.py` has the seam."""
