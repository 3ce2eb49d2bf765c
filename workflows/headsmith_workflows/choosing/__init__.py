"""Learning to choose: a round that fits which true headline a brand would put first."""
