"""What all of a brand's A/B tests together say about its headlines."""
