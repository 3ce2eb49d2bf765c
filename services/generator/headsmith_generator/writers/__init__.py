"""The write stage: from an article to draft headlines. `base.py` has the seam."""
