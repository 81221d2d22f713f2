"""Whether Sardonyx is right and fast on this machine's GPU, and how it scales across the machine's cores."""
