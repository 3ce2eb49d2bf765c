"""The trainer service: from an archive to a corpus."""
