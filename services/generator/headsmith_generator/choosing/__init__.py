"""Which of the true headlines a brand would put first. `retrain` learns that from its picks."""
